//! The driver for items that are one block: the kernels run on the operands themselves, or on a
//! copy of B that fits the stack.

use core::iter;

use super::plan;
#[cfg(jit)]
use crate::gemm::generated::Generated;
use crate::{
    gemm::{
        family::{Kernels, Native, PanelLayout, TilePlan},
        kernel::{Area, Kernel, KernelArgs, Operands, PackArgs},
        strategy::{AccessToB, Driver, STACK_PANEL_BYTES, Strategy},
    },
    number::Stored,
    problem::{Pointers, Problem, Strides, blocks},
    simd::Stage,
};

/// The kernels of a product and their arguments. It needs no scratch memory, so whoever repeats a
/// small product keeps it, and pays for nothing but the kernels.
#[derive(Clone, Copy)]
pub(crate) struct Direct<B: Stored> {
    args: KernelArgs<B::Wide>,
    calls: Calls<B>,
    /// The most items that one kernel takes before the next one does.
    together: usize,
}

#[derive(Clone, Copy)]
enum Calls<B: Stored> {
    /// With the kernel that [spills](Driver::Direct), for all items of a run but the last.
    InPlace(TilePlan<B>, Option<(Kernel<B>, Area)>),
    OnCopies(TilePlan<B::Wide>, &'static Kernels<B>, PackArgs),
    #[cfg(jit)]
    Generated(Generated),
}

impl<B: Native> Direct<B> {
    /// For `rows` by `cols` of each item. `strategy` has the direct driver.
    #[cfg_attr(optimised, inline(always))]
    pub fn new(
        strategy: &Strategy,
        problem: &Problem<B::Wide>,
        shape @ [rows, cols]: [usize; 2],
    ) -> Self {
        let (mut args, together) =
            (KernelArgs::new(problem, strategy.prefetch), strategy.blocks.items);
        if strategy.b == AccessToB::Packed {
            let kernels = B::kernels(strategy.isa).fitting(strategy.lanes);
            let layout = PanelLayout::new(kernels, args.depth, cols);
            debug_assert!(together * layout.len() * size_of::<B::Wide>() <= STACK_PANEL_BYTES);
            let copy = layout.pack_args([args.step.b, args.col.b, args.item.b], 1, false);
            layout.read_by(&mut args);
            let calls = Calls::OnCopies(plan(strategy, shape, args.depth), kernels, copy);
            return Self { args, calls, together };
        }
        // What is spilled past an item's last row must land in an item that is ours, and still to come.
        let spills = strategy.driver == Driver::Direct { spills: true }
            && args.item.c == (rows * cols) as isize;
        let whole_vector =
            || B::kernels(strategy.isa).fitting(cols).small_k([strategy.lanes, args.depth], false);
        let spilling =
            spills.then(whole_vector).flatten().zip(Some(Area::whole(rows, strategy.lanes)));
        let plan = plan(strategy, shape, args.depth);
        let together = if plan.is_single() { usize::MAX } else { together };
        Self { args, calls: Calls::InPlace(plan, spilling), together }
    }

    /// For all of `problem`, if its items are one run, and `strategy` has the direct driver or a
    /// generated kernel for all of an item. It will be run about so many `times`. A and the
    /// output hold lanes.
    #[inline(never)]
    #[cfg_attr(not(jit), expect(unused_variables))]
    pub fn of_all(strategy: &Strategy, problem: &Problem<B::Wide>, times: f32) -> Option<Self> {
        if !problem.batch.outer.is_empty() {
            return None;
        }
        #[cfg(jit)]
        if B::IS_LANE {
            let in_slabs = problem.in_slabs();
            if (in_slabs.is_none() || problem.is_better_whole(strategy.lanes))
                && let Some(kernel) =
                    strategy.generated(problem, times * problem.batch.items as f32)
            {
                let args = KernelArgs::new(problem, strategy.prefetch);
                return Some(Self { args, calls: Calls::Generated(kernel), together: usize::MAX });
            }
            if in_slabs.is_some_and(|slabs| {
                strategy.generated(&slabs.all, times * slabs.all.batch.items as f32).is_some()
            }) {
                return None;
            }
        }
        Self::of_static_kernels(strategy, problem)
    }

    /// The same, but never with a generated kernel.
    #[cfg_attr(optimised, inline(always))]
    pub fn of_static_kernels(strategy: &Strategy, problem: &Problem<B::Wide>) -> Option<Self> {
        (problem.batch.outer.is_empty() && matches!(strategy.driver, Driver::Direct { .. }))
            .then(|| Self::new(strategy, problem, problem.shape()))
    }

    pub fn is_generated(&self) -> bool {
        !matches!(self.calls, Calls::InPlace(..) | Calls::OnCopies(..))
    }

    /// Has the kernels, whose problem has these `rows`, ask for the B that lies `distance` beyond their own.
    #[cfg(feature = "math")]
    #[inline]
    pub fn prefetch_b(&mut self, distance: isize, rows: usize) {
        (self.args.prefetch.b, self.args.prefetch.period) = (distance, rows);
    }

    /// Takes other scalars, which are zero and one where the problem's were.
    #[cfg(feature = "std")]
    #[cfg_attr(optimised, inline(always))]
    pub fn rescale(&mut self, alpha: B::Wide, beta: B::Wide) {
        match &mut self.calls {
            #[cfg(jit)]
            Calls::Generated(kernel) => kernel.rescale(alpha, beta),
            _ => self.args.linear.rescale(alpha, beta),
        }
    }

    /// [`Self::run_all`], for one run.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run(&self, at: Operands<B>, items: usize) {
        #[inline(never)]
        unsafe fn in_steps<B: Native>(direct: &Direct<B>, at: &Operands<B>, items: usize) {
            // SAFETY: the conditions are the same.
            unsafe { direct.run_all(iter::once((*at, items))) }
        }
        // SAFETY: the conditions are the same.
        unsafe {
            match &self.calls {
                Calls::InPlace(plan, None) if items <= self.together => {
                    plan.run(&self.args, &at, items)
                }
                #[cfg(jit)]
                Calls::Generated(kernel) => kernel.run(&at, items),
                _ => in_steps(self, &at, items),
            }
        }
    }

    /// # Safety
    /// As [`Strategy::run`], for each of the runs. `A` and `Out` must be lanes.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run_all<A, Out>(&self, runs: impl Iterator<Item = (Pointers<A, B, Out>, usize)>) {
        let (args, plan, spilling) = match &self.calls {
            Calls::InPlace(plan, spilling) => (&self.args, plan, spilling),
            Calls::OnCopies(plan, kernels, copy) => {
                // SAFETY: the conditions are the same.
                return unsafe { self.on_copies(plan, kernels, *copy, runs) };
            }
            #[cfg(jit)]
            Calls::Generated(kernel) => {
                // SAFETY: the conditions are the same.
                return runs.for_each(|(at, items)| unsafe { kernel.run(&at, items) });
            }
        };
        for (at, items) in runs {
            // Not by `map`, whose `next` the compiler may leave as a call.
            let at: Operands<B> = at.cast();
            let mut done = 0;
            if let Some((kernel, area)) = spilling.as_ref().filter(|_| items > 1) {
                done = items - 1;
                // SAFETY: B and C have no gaps, so a whole vector ends in the next item of the run at
                // the latest.
                unsafe { kernel(args, &at, area, done) };
            }
            for items in blocks(done..items, self.together, 0) {
                // SAFETY: these are some of the run's items.
                unsafe { plan.run(args, &at.advanced(&args.item, items.start), items.len()) };
            }
        }
    }

    /// # Safety
    /// As [`Self::run_all`], with the parts of its calls.
    #[inline(never)]
    unsafe fn on_copies<A, Out>(
        &self,
        plan: &TilePlan<B::Wide>,
        kernels: &Kernels<B>,
        mut copy: PackArgs,
        runs: impl Iterator<Item = (Pointers<A, B, Out>, usize)>,
    ) {
        let mut panels = Stage::<u8, STACK_PANEL_BYTES>::new();
        let buffer: *mut B::Wide = panels.as_mut_ptr().cast();
        let (item, mut held) = (Strides { b: copy.from[2], ..self.args.item }, core::ptr::null());
        for (at, items) in runs {
            for items in blocks(0..items, self.together, 0) {
                let at = at.cast::<B::Wide, B, B::Wide>().advanced(&item, items.start);
                // SAFETY: these are some of the run's items, and the selector made them few enough
                // for the panels.
                unsafe {
                    if item.b != 0 || held != at.b {
                        copy.items = if item.b == 0 { 1 } else { items.len() };
                        kernels.copy(&copy, at.b, buffer);
                        held = at.b;
                    }
                    plan.run(&self.args, &at.with_factors(at.a, buffer), items.len());
                }
            }
        }
    }
}
