//! The driver for sums that the kernels cannot store where they belong: a narrow output, one
//! without contiguous rows, or a sum that is formed in pieces.
//!
//! A block of the output is summed in scratch memory over all of k, and then gets its epilogue and
//! is rounded once.

use core::slice;

use super::blocked::{self, Blocked};
use crate::{
    gemm::{
        epilogue::{Pass, Sums},
        family::Family,
        kernel::KernelArgs,
        strategy::{Staging, Strategy},
    },
    number::Number,
    parallel::scratch::{Room, bytes_for, pitch},
    problem::{Pointers, Problem, blocks},
};

/// The largest block of a rectangle, and its buffers.
struct Stage {
    shape: [usize; 2],
    strides: [usize; 2],
    /// Of the sums, and of a piece.
    lens: [usize; 2],
}

impl Stage {
    #[inline]
    fn new<W>(
        strategy: &Strategy,
        staging: Staging,
        problem: &Problem<W>,
        [rows, cols]: [usize; 2],
    ) -> Self {
        let shape = [rows.min(staging.rows), cols.min(staging.cols + strategy.col_grain)];
        let row = pitch::<W>(shape[1]);
        let len = staging.items * shape[0] * row;
        let has_pieces = strategy.summation.blocks(problem) > strategy.summation.blocks_per_piece;
        Self {
            shape,
            strides: [shape[0] * row, row],
            lens: [len, if has_pieces { len } else { 0 }],
        }
    }
}

pub(super) fn scratch_bytes<F: Family>(
    strategy: &Strategy,
    staging: Staging,
    problem: &Problem<F::Sum>,
) -> usize {
    let Stage { shape, lens: [sums, piece], .. } =
        Stage::new(strategy, staging, problem, problem.shape());
    let [a, b] = blocked::copy_lens::<F>(strategy, shape);
    bytes_for::<F::Sum, 4>([a, b, sums, piece])
}

pub(super) struct Staged<'a, F: Family> {
    strategy: &'a Strategy,
    staging: Staging,
    problem: &'a Problem<F::Sum>,
    blocked: Blocked<'a, F>,

    sums: *mut F::Sum,
    /// The sums of each piece after the first.
    piece: *mut F::Sum,
    /// Of both: between items, and between rows.
    strides: [usize; 2],
}

impl<'a, F: Family> Staged<'a, F> {
    /// For rectangles of `rows` by `cols`.
    pub fn new(
        strategy: &'a Strategy,
        staging: Staging,
        problem: &'a Problem<F::Sum>,
        shape: [usize; 2],
        room: &mut Room<'_>,
    ) -> Self {
        let Stage { shape, strides, lens } = Stage::new(strategy, staging, problem, shape);
        let args = KernelArgs::new(problem, strategy.prefetch).into_scratch(strides);
        let blocked = Blocked::new(strategy, problem, args, shape, room);
        let [sums, piece] = room.carve(lens);
        Self { strategy, staging, problem, blocked, sums, piece, strides }
    }

    /// # Safety
    /// As [`Strategy::run`], for one run, and for the rectangle that this was made for.
    pub unsafe fn run(
        &mut self,
        at: Pointers<F::A, F::B, F::Out>,
        items: usize,
        [rows, cols]: [usize; 2],
    ) {
        let Self { strategy, staging, problem, .. } = *self;
        for items in blocks(0..items, staging.items, 0) {
            for rows in blocks(0..rows, staging.rows, 0) {
                for cols in blocks(0..cols, staging.cols, strategy.col_grain) {
                    let at = at
                        .advanced(&problem.batch.inner.strides, items.start)
                        .advanced(&problem.rows.strides, rows.start)
                        .advanced(&problem.cols.strides, cols.start);
                    let shape = [rows.len(), cols.len()];
                    let sums = Sums::Apart(self.sums, self.strides);
                    // SAFETY: the block lies in the rectangle, and the buffers were sized for it.
                    unsafe {
                        self.sum(at.a, at.b, items.len(), shape);
                        Pass::new(problem, problem.epilogue, items.len(), shape).run(
                            strategy.isa,
                            sums,
                            at,
                        );
                    }
                }
            }
        }
    }

    /// Leaves the plain products of a block in `sums`.
    ///
    /// # Safety
    /// The block must be valid, and fit the buffers.
    unsafe fn sum(&mut self, a: *const F::A, b: *const F::B, items: usize, shape: [usize; 2]) {
        let pieces = 0..self.strategy.summation.blocks(self.problem);
        for terms in blocks(pieces, self.strategy.summation.blocks_per_piece, 0) {
            let to = if terms.start == 0 { self.sums } else { self.piece };
            // SAFETY: the blocked loops write every row of the block before it is viewed.
            unsafe {
                self.blocked.run(Pointers::in_place(a, b, to), items, shape, terms.clone());
                for item in 0..if terms.start == 0 { 0 } else { items } {
                    let [sums, piece] =
                        [self.sums, self.piece].map(|to| to.add(item * self.strides[0]));
                    add_rows(sums, piece, shape, self.strides[1]);
                }
            }
        }
    }
}

/// Adds `rows` by `cols` of `piece` to `sums`. The rows of both are `pitch` apart.
///
/// # Safety
/// Both must be initialised, apart and ours alone.
pub(super) unsafe fn add_rows<W: Number>(
    sums: *mut W,
    piece: *const W,
    [rows, cols]: [usize; 2],
    pitch: usize,
) {
    for start in (0..rows).map(|row| row * pitch) {
        // SAFETY: this is one of the rows.
        let (sums, piece) = unsafe {
            (
                slice::from_raw_parts_mut(sums.add(start), cols),
                slice::from_raw_parts(piece.add(start), cols),
            )
        };
        sums.iter_mut().zip(piece).for_each(|(sum, term)| *sum = sum.plus(*term));
    }
}
