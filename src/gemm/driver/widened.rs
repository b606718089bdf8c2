//! The stages of the families whose factors are widened to the type of their sums: the blocked loops
//! sum into scratch memory, and a pass of the epilogue rounds each result once.

use core::{ops::Range, ptr};

use super::{
    blocked::{self, Blocked},
    staged::{Accumulator, Staged, Stages},
};
use crate::{
    gemm::{
        epilogue::{Pass, Sums},
        family::{Family, SourceOf},
        kernel::KernelArgs,
        strategy::Strategy,
    },
    options::Isa,
    parallel::scratch::{Room, bytes_for},
    problem::{Part, Pointers, Problem, Runs},
};

pub(crate) struct Widened<'a, F: Family> {
    isa: Isa,
    problem: &'a Problem<F::Sum>,
    source: &'a SourceOf<F>,
    blocked: Blocked<'a, F>,
    /// The first of the current items.
    at: Pointers<F::A, F::B, F::Out>,
}

impl<'a, F: Family> Widened<'a, F> {
    /// What [`Self::new`] carves.
    pub fn scratch_bytes(strategy: &Strategy, staged: &Staged) -> usize {
        bytes_for::<F::Sum, 2>(blocked::copy_lens::<F>(strategy, staged.block()))
    }

    pub fn new(
        strategy: &'a Strategy,
        staged: &Staged,
        problem: &'a Problem<F::Sum>,
        source: &'a SourceOf<F>,
        room: &mut Room<'_>,
    ) -> Self {
        let blocked = Blocked::new(
            strategy,
            problem,
            KernelArgs::new(problem, strategy.prefetch),
            staged.block(),
            room,
        );
        Self {
            isa: strategy.isa,
            problem,
            source,
            blocked,
            at: Pointers::in_place(ptr::null(), ptr::null(), ptr::null_mut()),
        }
    }
}

impl<F: Family> Stages for Widened<'_, F> {
    type Sum = F::Sum;

    unsafe fn go_to(&mut self, items: Range<usize>) -> usize {
        // SAFETY: the source is valid, and these are some of its items.
        let mut runs = unsafe {
            Runs::new(self.problem, self.source, Part { items, ..Part::whole(self.problem) })
        };
        let taken;
        (self.at, taken) = runs.next().expect("there are items");
        taken
    }

    unsafe fn sum(&mut self, block: &Part, terms: Range<usize>, sums: Accumulator<F::Sum>) {
        let at = block.corner(self.problem, self.at);
        self.blocked.args = self.blocked.args.into_scratch(sums.strides);
        // SAFETY: the block lies in the items, and the copies were sized for it.
        unsafe {
            self.blocked.run(
                Pointers::in_place(at.a, at.b, sums.first),
                block.items.len(),
                block.shape(),
                terms,
            )
        }
    }

    unsafe fn sum_each(&mut self, block: &Part, terms: Range<usize>, sums: Accumulator<F::Sum>) {
        let at = block.corner(self.problem, self.at);
        self.blocked.args = self.blocked.args.into_scratch(sums.strides);
        // SAFETY: the block lies in the item, and a strategy whose sums go abreast copies nothing.
        unsafe {
            self.blocked.abreast(Pointers::in_place(at.a, at.b, sums.first), block.shape(), terms)
        }
    }

    unsafe fn finish(&mut self, block: &Part, sums: Accumulator<F::Sum>) {
        let pass = Pass::new(self.problem, self.problem.epilogue, block.items.len(), block.shape());
        // SAFETY: the block lies in the items. A product without terms has another driver.
        unsafe {
            pass.run(
                self.isa,
                Sums::Apart(sums.first, sums.strides),
                block.corner(self.problem, self.at),
            )
        }
    }
}
