//! The loops over the blocks of a contraction.

use core::{ops::Range, ptr, slice};

use super::{
    Blocking, PerLoop,
    block::{Block, LONE, Layout, SUMS},
};
use crate::{
    gemm::{
        Compiled, Factor, Settings,
        epilogue::{Pass, Sums},
        kernel::PackArgs,
        schedule::tasks,
    },
    number::Number,
    options::Isa,
    parallel::{self, Extent, proportion, scratch::Room},
    problem::{
        Axis, Batch, Epilogue, Pointers, Problem, Strides,
        contraction::{MOST_LOOPS, Role},
    },
    view::{MAX_RANK, grid::Grid, relayout, walk::Nest},
};

/// A packer is slow on rows of fewer elements, and on runs of the source of under half as many.
const SHORT_ROW: usize = 8;

/// A type whose blocks can be gathered as its wide type, and multiplied as that.
pub(crate) trait Gatherable: Compiled<Wide: Compiled<Wide = Self::Wide>> {}

impl<T: Compiled<Wide: Compiled<Wide = T::Wide>>> Gatherable for T {}

pub(super) struct Driver<'a, T: Gatherable> {
    blocking: &'a Blocking<T::Wide>,
    settings: Settings,
    /// The buffers of A, of B and of the sums.
    matrices: [*mut T::Wide; 3],
    /// For a factor that is summed along loops of its own: a copy of its block for each step of them.
    terms: *mut T::Wide,
    /// The pieces that the copies of A and of B hold.
    held: [Option<PerLoop>; 2],
}

impl<'a, T: Gatherable> Driver<'a, T> {
    pub fn new(blocking: &'a Blocking<T::Wide>, settings: Settings, mut room: Room<'a>) -> Self {
        let [a, b, sums, terms] = room.carve(blocking.buffer_lens());
        Self { blocking, settings, matrices: [a, b, sums], terms, held: [None; 2] }
    }

    /// Computes some of the output's [blocks](Blocking::blocks).
    ///
    /// # Safety
    /// `origin` must be valid for the contraction, and no other thread may touch those blocks.
    pub unsafe fn run(&mut self, origin: Pointers<T>, blocks: Range<usize>) {
        for number in blocks {
            // SAFETY: the block is ours, and its sums are written before they are read.
            unsafe {
                self.sum(origin, number, 0..self.blocking.depth_blocks());
                if self.blocking.is_staged {
                    self.scatter(origin, number);
                }
            }
        }
    }

    /// Forms some partial sums, which are numbered block by block, each in its place in `shared`.
    ///
    /// # Safety
    /// `origin` must be valid. `shared` must have room for all, and these must be ours alone.
    pub unsafe fn form(
        &mut self,
        origin: Pointers<T>,
        numbers: Range<usize>,
        shared: *mut T::Wide,
    ) {
        let (count, len, all) =
            (self.blocking.partial_sums, self.blocking.sums_len(), self.blocking.depth_blocks());
        for number in numbers {
            let [first, end] = [0, 1].map(|next| proportion(all, number % count + next, count));
            // SAFETY: the place holds a block's sums. Its gaps are zeroed, so that all of it can be added.
            unsafe {
                self.matrices[SUMS] = shared.add(number * len);
                self.matrices[SUMS].write_bytes(0, len);
                self.sum(origin, number / count, first..end);
            }
        }
    }

    /// Adds up the partial sums of some blocks in their order, and finishes those.
    ///
    /// # Safety
    /// As [`Self::run`], once all have been formed in `shared`.
    pub unsafe fn merge(
        &mut self,
        origin: Pointers<T>,
        blocks: Range<usize>,
        shared: *mut T::Wide,
    ) {
        let (count, len) = (self.blocking.partial_sums, self.blocking.sums_len());
        for number in blocks {
            // SAFETY: these are the block's partial sums, which are ours.
            unsafe {
                let (total, rest) =
                    slice::from_raw_parts_mut(shared.add(number * count * len), count * len)
                        .split_at_mut(len);
                for next in rest.chunks(len) {
                    total.iter_mut().zip(next).for_each(|(sum, term)| *sum = sum.plus(*term));
                }
                self.matrices[SUMS] = total.as_mut_ptr();
                self.scatter(origin, number);
            }
        }
    }

    /// Sums a block of the output over some of the blocks along the depth.
    ///
    /// # Safety
    /// As [`Self::run`], for this block.
    unsafe fn sum(&mut self, origin: Pointers<T>, number: usize, depths: Range<usize>) {
        let (blocking, mut block) = (self.blocking, self.blocking.block(number));
        for depth in depths.clone() {
            blocking.go_along(&mut block, blocking.loops_of(Role::Depth), depth);
            // SAFETY: the block lies in the contraction, and both factors are gathered before they are
            // multiplied.
            unsafe {
                self.gather(0, origin, block);
                self.gather(1, origin, block);
                self.multiply(blocking.corner(origin, &block), &block.lens, depth == depths.start);
            }
        }
    }

    /// Brings the block's elements of A or of B into their matrix, unless it holds them.
    ///
    /// # Safety
    /// As [`Self::run`], for a block that is at the start of the lone loops.
    unsafe fn gather(&mut self, side: usize, origin: Pointers<T>, mut block: Block) {
        let (blocking, to) = (self.blocking, self.matrices[side]);
        let mut pieces = block.pieces;
        blocking.loops_of([Role::Col, Role::Row][side]).for_each(|index| pieces[index] = 0);
        if self.held[side].replace(pieces) == Some(pieces) {
            return;
        }
        let mut layout = blocking.layout(side, &block.lens);
        let (isa, threads) = (self.settings.isa(), self.settings.max_threads());
        let copy_to = |to, block: &Block, layout: &Layout| {
            let to = Grid::<T::Wide>::dense(to, 0);
            blocking.in_slabs((side, layout), (origin, block), threads, &|corner, offset, lens| {
                let axes = blocking.axes(lens).zip(layout.strides).filter(|&(_, to)| to != 0);
                let axes = axes.map(|(Axis { len, strides }, to)| Axis {
                    len,
                    strides: [[strides.a, strides.b][side], to],
                });
                // SAFETY: the factor moves along just these loops, the room is a whole block's, and slabs lie apart.
                unsafe { copy(isa, axes, [corner.a, corner.b][side], to.at(0, offset)) }
            })
        };
        if !blocking.is_reduced(side) {
            return copy_to(to, &block, &layout);
        }

        // The copies are the rows of a matrix, which a row of ones adds up.
        let (one, mut beta) = (T::Wide::ONE, T::Wide::ZERO);
        while beta == T::Wide::ZERO || blocking.step(&mut block, LONE[side]) {
            let len = layout.len;
            let copies = blocking.stack(&mut layout.strides, LONE[side], &block.lens, len) / len;
            copy_to(self.terms, &block, &layout);
            let cols = Axis { len, strides: Strides::in_place(0, 1, 1) };
            let depth = Axis { len: copies, strides: Strides::in_place(0, len as isize, 0) };
            let mut problem = Problem::new(Axis::UNIT, cols, depth, Epilogue::linear(one, beta));
            problem.orient();
            let at = Pointers::in_place(&one, self.terms, to);
            // SAFETY: a reduced factor's layout has no gaps, so each of the terms was just written.
            unsafe { self.compute(problem, &Nest::new([].into_iter()), at) };
            beta = one;
        }
    }

    /// Multiplies the copies: into the sums, or into the output at `corner`.
    ///
    /// # Safety
    /// The copies must hold a block of these lengths, and so must the sums unless it `is_first`.
    #[inline(never)]
    unsafe fn multiply(&self, corner: Pointers<T>, lens: &PerLoop, is_first: bool) {
        let (blocking, [a, b, sums]) = (self.blocking, self.matrices);
        let layouts = [0, 1, SUMS].map(|matrix| blocking.layout(matrix, lens).strides);
        let axes = blocking.axes(lens).enumerate().map(|(index, Axis { len, strides })| {
            let [a, b, c] = [0, 1, SUMS].map(|matrix| layouts[matrix][index]);
            let strides = if blocking.is_staged {
                Strides::in_place(a, b, c)
            } else {
                Strides { a, b, ..strides }
            };
            Axis { len, strides }
        });
        // The lone loops are summed by now.
        let axes = axes.filter(|axis| axis.strides.a != 0 || axis.strides.b != 0);
        let mut nest = in_output_order(axes);
        let depth = nest.take(|axis| axis.strides.c == 0);
        let cols = nest.take(|axis| axis.strides.a == 0);
        let rows = nest.take(|axis| axis.strides.b == 0);

        let (epilogue, at) = if blocking.is_staged {
            let beta = if is_first { Number::ZERO } else { Number::ONE };
            (Epilogue::linear(Number::ONE, beta), Pointers::in_place(a, b, sums))
        } else {
            debug_assert!(T::IS_LANE);
            (blocking.contraction.epilogue, corner.with_factors(a, b).cast())
        };
        let mut problem = Problem::new(rows, cols, depth, epilogue);
        [problem.conjugate_a, problem.conjugate_b] = blocking.contraction.conjugate;
        problem.batch = Batch::along(nest.take(|_| true));
        problem.orient();
        // SAFETY: the depth lies evenly in both copies, so it was one loop, and those that are left
        // name each element of the output once. An output that is not staged holds lanes.
        unsafe { self.compute(problem, &nest, at) }
    }

    /// Has the dense engine compute `problem` at each position of a `nest`. A team shares out the
    /// positions if there are enough, and otherwise each product.
    ///
    /// # Safety
    /// Each must be valid for the problem, with its factors in the caller's order, and have outputs of
    /// its own.
    unsafe fn compute(
        &self,
        problem: Problem<T::Wide>,
        nest: &Nest<Strides, MOST_LOOPS>,
        origin: Pointers<T::Wide>,
    ) {
        let (gemm, count, threads) =
            (&T::Wide::planning().gemm, nest.count(), self.settings.max_threads());
        let [across, within] = if count >= 2 * threads { [threads, 1] } else { [1, threads] };
        let cycles = tasks::cycles(&problem) * count as f32;
        let schedule =
            (gemm.schedule)(problem, self.settings.with_threads(within).repeated(count as f32));
        // SAFETY: the schedule is the problem's, and each position is valid for it and run once.
        let run = |at| unsafe { gemm.run_step(&schedule, at) };
        match across {
            1 => nest.positions(origin).for_each(run),
            _ => share_out(count, cycles, across, &|index| run(nest.position(origin, index))),
        }
    }

    /// Gives the sums their epilogue, on their way to this block of the output.
    ///
    /// # Safety
    /// The sums must hold the block, which must be ours in the output.
    #[inline(never)]
    unsafe fn scatter(&self, origin: Pointers<T>, number: usize) {
        let (blocking, block) = (self.blocking, self.blocking.block(number));
        let (layout, sums) =
            (blocking.layout(SUMS, &block.lens), Grid::dense(self.matrices[SUMS], 0));
        let (isa, threads) = (self.settings.isa(), self.settings.max_threads());
        blocking.in_slabs((SUMS, &layout), (origin, &block), threads, &|corner, offset, lens| {
            let axes = blocking.axes(lens).zip(layout.strides);
            let axes = axes.filter(|&(_, a)| a != 0).map(|(Axis { len, strides }, a)| Axis {
                len,
                strides: Strides { a, b: 0, ..strides },
            });
            let mut nest = in_output_order(axes);
            let (first, epilogue) = (sums.at(0, offset), blocking.contraction.epilogue);
            // A pass would take each element singly where the sums and the output lie across each other.
            let is_turned = T::IS_LANE && nest[0].strides.a != 1 && !epilogue.reads_input();
            if is_turned {
                let moves = nest
                    .iter()
                    .map(|&Axis { len, strides }| Axis { len, strides: [strides.a, strides.c] });
                // SAFETY: the slab is ours, lies in its sums, and holds lanes.
                unsafe { relayout::copy(first, corner.c.cast_mut().cast(), &mut Nest::new(moves)) };
                if epilogue == Epilogue::IDENTITY {
                    return;
                }
            }
            let cols = nest.take(|axis| is_turned || axis.strides.a == 1);
            let [rows, items] = [(); 2].map(|()| nest.take(|_| true));
            let strides = [items, rows].map(|axis| axis.strides.a as usize);
            for at in nest.positions(corner.with_factors(first, ptr::null::<T>())) {
                let pass = Pass::along(epilogue, [items, rows, cols]);
                let sums =
                    if is_turned { Sums::InOutput } else { Sums::Apart(at.a.cast_mut(), strides) };
                // SAFETY: these three loops lie in the slab, which is ours, and in its sums.
                unsafe { (T::planning().pass)(pass, isa, sums, at.cast()) };
            }
        });
    }
}

/// A frame of its own, which one thread never has on its stack.
#[inline(never)]
fn share_out(count: usize, cycles: f32, threads: usize, task: &(dyn Fn(usize) + Sync)) {
    parallel::for_each(Extent::new(count), cycles, threads, &|range| range.for_each(task));
}

fn in_output_order(axes: impl Iterator<Item = Axis>) -> Nest<Strides, MOST_LOOPS> {
    Nest::reordered(axes, |axis| axis.strides.c.unsigned_abs())
}

/// Widens a tensor into another, in the order of the source's addresses as far as vectors allow.
/// `axes` have the strides of the source and of the target.
///
/// # Safety
/// The processor must have `isa`. Both tensors must be valid and apart, and the target must have a
/// stride of one unless it is a single element.
unsafe fn copy<T: Factor>(
    isa: Isa,
    axes: impl Iterator<Item = Axis<[isize; 2]>>,
    from: *const T,
    to: *mut T::Wide,
) {
    let mut nest = Nest::<_, MOST_LOOPS>::reordered(axes, |axis| axis.strides[0].unsigned_abs());
    let (inner, all) = (nest[0], nest);
    let cols = nest.take(|axis| axis.strides[1] == 1);
    // A copy of A also has the loops along which neither factor moves.
    if T::IS_LANE && all.len() <= MAX_RANK && (cols.len < SHORT_ROW || inner.len < SHORT_ROW / 2) {
        // SAFETY: the conditions are the same.
        return unsafe { relayout::copy(from.cast(), to, &mut Nest::new(all.iter().copied())) };
    }
    let [rows, items] = [(); 2].map(|()| nest.take(|_| true));
    let args = PackArgs {
        rows: rows.len,
        cols: cols.len,
        items: items.len,
        from: [rows, cols, items].map(|axis| axis.strides[0]),
        to: [rows.strides[1], 1, items.strides[1]],
        whole_vectors: false,
        prefetch: true,
    };
    let kernels = T::kernels(isa).fitting(cols.len);
    for [source, target] in nest.positions([0; 2]) {
        // SAFETY: the kernels fit the columns, and these three loops lie in both tensors.
        unsafe { kernels.copy(&args, from.offset(source), to.offset(target)) };
    }
}
