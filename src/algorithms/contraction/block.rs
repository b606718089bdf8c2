//! Where a block lies in a contraction, and its matrices in scratch memory.

use super::{Blocking, PerLoop};
use crate::{
    parallel::{
        self, Extent, Work,
        scratch::{bytes_for, pitch},
    },
    problem::{
        Axis, Part, Pointers, Strides,
        contraction::{MOST_LOOPS, Role},
    },
};

/// For the copies of A and of B, and for the sums: the loops along a row, and across rows.
const MATRICES: [[Role; 2]; 3] =
    [[Role::Depth, Role::Row], [Role::Col, Role::Depth], [Role::Col, Role::Row]];
pub(super) const LONE: [Role; 2] = [Role::LoneA, Role::LoneB];
pub(super) const SUMS: usize = 2;
/// Where elements lie side by side, threads that copy keep this many together.
const SLAB_GRAIN: usize = 16;
/// Roughly, for each element.
const COPY_CYCLES: f32 = 1.0;

/// For each loop: which of its pieces the block has, and how long that is.
#[derive(Clone, Copy)]
pub(super) struct Block {
    pub pieces: PerLoop,
    pub lens: PerLoop,
}

/// Where a block's matrices lie in scratch memory.
pub(super) struct Layout {
    pub strides: [isize; MOST_LOOPS],
    pub len: usize,
}

impl Layout {
    /// To copy all of it.
    fn cycles(&self) -> f32 {
        self.len as f32 * COPY_CYCLES
    }
}

impl<W> Blocking<W> {
    /// What a task needs.
    pub fn scratch_bytes(&self) -> usize {
        bytes_for::<W, 4>(self.buffer_lens())
    }

    /// Of the [`MATRICES`], and of the terms of a factor's own sums.
    pub(super) fn buffer_lens(&self) -> [usize; 4] {
        let [a, b, sums] = [0, 1, SUMS].map(|matrix| self.layout(matrix, &self.lens).len);
        let terms = [(0, a), (1, b)].into_iter().filter(|&(side, _)| self.is_reduced(side));
        let terms = terms.map(|(side, len)| len * self.side(LONE[side], &self.lens)).max();
        [a, b, if self.is_staged { sums } else { 0 }, terms.unwrap_or(0)]
    }

    /// The elements that the sums of a block take.
    pub fn sums_len(&self) -> usize {
        self.layout(SUMS, &self.lens).len
    }

    /// A block of the output, at the start of the depth.
    pub(super) fn block(&self, number: usize) -> Block {
        let mut block = Block { pieces: [0; MOST_LOOPS], lens: self.lens };
        self.go_along(&mut block, self.order.iter().copied(), number);
        block
    }

    /// Goes to step `number` of the pieces of some loops, which are given from the inside out.
    pub(super) fn go_along(
        &self,
        block: &mut Block,
        loops: impl Iterator<Item = usize>,
        mut number: usize,
    ) {
        for index in loops {
            self.go_to(block, index, number % self.pieces(index));
            number /= self.pieces(index);
        }
    }

    /// A or B has loops of its own, and is summed along them as it is gathered.
    pub(super) fn is_reduced(&self, side: usize) -> bool {
        self.loops_of(LONE[side]).next().is_some()
    }

    pub(super) fn axes(&self, lens: &PerLoop) -> impl Iterator<Item = Axis> {
        self.contraction.loops.iter().zip(lens).map(|(each, &len)| Axis { len, ..each.axis })
    }

    pub(super) fn corner<T>(&self, origin: Pointers<T>, block: &Block) -> Pointers<T> {
        let axes = self.axes(&self.lens).zip(block.pieces);
        axes.fold(origin, |at, (axis, piece)| at.advanced(&axis.strides, piece * axis.len))
    }

    fn go_to(&self, block: &mut Block, index: usize, piece: usize) {
        let left = self.contraction.loops[index].axis.len - piece * self.lens[index];
        (block.pieces[index], block.lens[index]) = (piece, left.min(self.lens[index]));
    }

    /// Moves on along the loops of `role`. At their end it starts over, and returns false.
    pub(super) fn step(&self, block: &mut Block, role: Role) -> bool {
        self.loops_of(role).any(|index| {
            let next = (block.pieces[index] + 1) % self.pieces(index);
            self.go_to(block, index, next);
            next != 0
        })
    }

    /// One of [`MATRICES`] for each item. Its length does not fall as `lens` grow.
    pub(super) fn layout(&self, matrix: usize, lens: &PerLoop) -> Layout {
        let ([along, across], mut strides) = (MATRICES[matrix], [0; MOST_LOOPS]);
        let row = self.stack(&mut strides, along, lens, 1);
        let row = if matrix != SUMS && self.is_reduced(matrix) { row } else { pitch::<W>(row) };
        let item = self.stack(&mut strides, across, lens, row);
        let len = self.stack(&mut strides, Role::Batch, lens, item);
        Layout { strides, len }
    }

    /// The copying of one of [`MATRICES`] as work for a team, and the two loops that are its rows and
    /// columns: those that can be cut most finely.
    fn copying(
        &self,
        matrix: usize,
        lens: &PerLoop,
        layout: &Layout,
    ) -> (Work, [Option<usize>; 2]) {
        let extent = |index: usize| {
            let Strides { a, b, c, .. } = self.contraction.loops[index].axis.strides;
            let is_unit = layout.strides[index] == 1 || [a, b, c][matrix].unsigned_abs() == 1;
            Extent { grain: if is_unit { SLAB_GRAIN } else { 1 }, ..Extent::new(lens[index]) }
        };
        let finest_but = |taken| {
            (0..self.contraction.loops.len())
                .filter(|&index| layout.strides[index] != 0 && Some(index) != taken)
                .max_by_key(|&index| extent(index).grains())
        };
        let first = finest_but(None);
        let loops = [finest_but(first), first];
        let [rows, cols] = loops.map(|index| index.map_or(Extent::WHOLE, extent));
        (Work { rows, cols, ..Work::of_items(Extent::WHOLE, layout.cycles()) }, loops)
    }

    /// That of each matrix that a whole block has.
    #[cfg(test)]
    pub fn copies(&self) -> impl Iterator<Item = Work> {
        (0..2 + usize::from(self.is_staged))
            .map(|matrix| self.copying(matrix, &self.lens, &self.layout(matrix, &self.lens)).0)
    }

    /// Has up to `threads` call `copy` for the slabs of a block's matrix: with the slab's corner, its
    /// offset in the `layout`, and its lengths.
    #[inline(never)]
    pub(super) fn in_slabs<T: Send + Sync>(
        &self,
        (matrix, layout): (usize, &Layout),
        (origin, block): (Pointers<T>, &Block),
        threads: usize,
        copy: &(dyn Fn(Pointers<T>, usize, &PerLoop) + Sync),
    ) {
        let corner = self.corner(origin, block);
        if !parallel::may_pay(layout.cycles(), threads) {
            return copy(corner, 0, &block.lens);
        }
        let (work, cut) = self.copying(matrix, &block.lens, layout);
        let loops = &self.contraction.loops;
        parallel::for_each_part(work, threads, &|Part { rows, cols, .. }| {
            let (mut corner, mut offset, mut lens) = (corner, 0, block.lens);
            for (index, steps) in cut.into_iter().zip([rows, cols]) {
                let Some(index) = index else { continue };
                corner = corner.advanced(&loops[index].axis.strides, steps.start);
                offset += layout.strides[index] as usize * steps.start;
                lens[index] = steps.len();
            }
            copy(corner, offset, &lens);
        });
    }

    /// Lays the loops of `role` around `len` elements, and returns how many that makes.
    pub(super) fn stack(
        &self,
        strides: &mut [isize],
        role: Role,
        lens: &PerLoop,
        len: usize,
    ) -> usize {
        self.loops_of(role).fold(len, |len, index| {
            strides[index] = len as isize;
            len * lens[index]
        })
    }
}
