//! The driver for a small output and a long k on several threads, in two rounds. The first forms each
//! partial sum of each item in a matrix of its own. The second adds them in turn, as the staged driver
//! does on one thread, so the bits are the same.

use super::{
    blocked::{self, Blocked},
    staged::add_rows,
};
use crate::{
    gemm::{
        epilogue::{Pass, Sums},
        family::{Family, SourceOf},
        kernel::KernelArgs,
        strategy::Strategy,
    },
    parallel::{
        Task,
        scratch::{Room, bytes_for, pitch},
    },
    problem::{Part, Pointers, Problem, Runs},
    simd::CACHE_LINE,
};

/// The matrices lie by item, and then by partial sum. All is in elements.
pub(crate) struct PartialSums<'a, F: Family> {
    strategy: &'a Strategy,
    problem: &'a Problem<F::Sum>,
    /// Of each item.
    pub count: usize,
    /// Between the matrices, and between their rows.
    strides: [usize; 2],
}

impl<'a, F: Family> PartialSums<'a, F> {
    /// If threads may share them out.
    pub fn new(strategy: &'a Strategy, problem: &'a Problem<F::Sum>) -> Option<Self> {
        let (summation, row) = (&strategy.summation, pitch::<F::Sum>(problem.cols.len));
        let count = summation.blocks(problem).div_ceil(summation.blocks_per_piece);
        (summation.is_shared_out && count > 1).then(|| {
            // No two matrices share a cache line.
            let matrix =
                (problem.rows.len * row).next_multiple_of(CACHE_LINE / size_of::<F::Sum>());
            Self { strategy, problem, count, strides: [matrix, row] }
        })
    }

    /// The elements of all matrices, saturating.
    pub fn len(&self) -> usize {
        self.problem.batch.items.saturating_mul(self.count * self.strides[0])
    }

    /// What a task of the first round needs besides.
    pub fn scratch_bytes(&self) -> usize {
        bytes_for::<F::Sum, 2>(blocked::copy_lens::<F>(self.strategy, self.problem.shape()))
    }

    /// The corner of `part` in the first partial sum of each of its items.
    fn corners(&self, part: &Part, matrices: *mut F::Sum) -> impl Iterator<Item = *mut F::Sum> {
        let (corner, item) =
            (part.rows.start * self.strides[1] + part.cols.start, self.count * self.strides[0]);
        part.items.clone().map(move |index| matrices.wrapping_add(index * item + corner))
    }

    /// Forms the partial sums of a task.
    ///
    /// # Safety
    /// As [`Strategy::run`], but that tasks with different sums may have the same part. `matrices`
    /// must have room for [all](Self::len).
    pub unsafe fn form(
        &self,
        source: &SourceOf<F>,
        Task { part, sums }: Task,
        matrices: *mut F::Sum,
        mut room: Room<'_>,
    ) {
        let (&Self { strategy, problem, strides, .. }, shape) = (self, part.shape());
        let args = KernelArgs::new(problem, strategy.prefetch).into_scratch(strides);
        let (mut driver, blocks) = (
            Blocked::<F>::new(strategy, problem, args, shape, &mut room),
            strategy.summation.blocks_per_piece,
        );
        // SAFETY: each partial sum has terms, and its matrix holds the part.
        unsafe {
            for (at, corner) in
                Runs::new(problem, source, part.clone()).items().zip(self.corners(&part, matrices))
            {
                for sum in sums.clone() {
                    let at = Pointers::in_place(at.a, at.b, corner.add(sum * strides[0]));
                    driver.run(at, 1, shape, sum * blocks..(sum + 1) * blocks);
                }
            }
        }
    }

    /// Adds up all partial sums of `part`, and gives them their epilogue.
    ///
    /// # Safety
    /// As [`Strategy::run`], once all have been formed.
    pub unsafe fn merge(&self, source: &SourceOf<F>, part: Part, matrices: *mut F::Sum) {
        let (&Self { strategy, problem, count, strides }, shape) = (self, part.shape());
        // SAFETY: each matrix has been written in all of the part.
        unsafe {
            for (at, total) in
                Runs::new(problem, source, part.clone()).items().zip(self.corners(&part, matrices))
            {
                (1..count).for_each(|sum| {
                    add_rows(total, total.add(sum * strides[0]), shape, strides[1])
                });
                Pass::new(problem, problem.epilogue, 1, shape).run(
                    strategy.isa,
                    Sums::Apart(total, strides),
                    at,
                );
            }
        }
    }
}
