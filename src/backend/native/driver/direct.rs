//! The driver for items that are one block: the kernels run on the operands themselves, or on a
//! copy of B that fits the stack.

use core::mem::MaybeUninit;

use super::plan;
use crate::{
    backend::native::{
        family::{Factor, PanelLayout, TilePlan},
        kernel::{Area, KernelArgs, Operands},
        strategy::{AccessToB, Driver, STACK_PANEL_BYTES, Strategy},
    },
    number::Stored,
    problem::{Pointers, Problem, blocks},
};

#[repr(align(64))]
struct StackPanels(MaybeUninit<[u8; STACK_PANEL_BYTES]>);

/// # Safety
/// As [`super::run`], with the direct driver and the problem's `args`. `A` and `Out` must be lanes.
#[cfg_attr(optimised, inline(always))]
pub(super) unsafe fn run<A, B: Factor<Wide: Factor<Wide = B::Wide>>, Out>(
    strategy: &Strategy,
    args: &KernelArgs<B::Wide>,
    shape @ [rows, cols]: [usize; 2],
    runs: impl Iterator<Item = (Pointers<A, B, Out>, usize)>,
) {
    if strategy.b == AccessToB::Packed {
        let runs = runs.map(|(at, items)| (at.cast(), items));
        // SAFETY: the conditions are the same.
        return unsafe { run_on_copies::<B>(strategy, args, shape, runs) };
    }
    let plan = plan::<B>(strategy, shape, args.depth);
    let chunk = if plan.is_single() { usize::MAX } else { strategy.blocks.items };
    // What is spilled past an item's last row must land in an item that is ours, and still to come.
    let spills =
        strategy.driver == Driver::Direct { spills: true } && args.item.c == (rows * cols) as isize;
    let spilling = spills
        .then(|| {
            B::kernels(strategy.isa).fitting(cols).small_k([strategy.lanes, args.depth], false)
        })
        .flatten();
    for (at, items) in runs {
        // Not by `map`, whose `next` the compiler may leave as a call.
        let at: Operands<B> = at.cast();
        let mut done = 0;
        if let Some(kernel) = spilling.filter(|_| items > 1) {
            done = items - 1;
            // SAFETY: B and C have no gaps, so a whole vector ends in the next item of the run at
            // the latest.
            unsafe { kernel(args, &at, &Area::whole(rows, strategy.lanes), done) };
        }
        for items in blocks(done..items, chunk, 0) {
            // SAFETY: these are some of the run's items.
            unsafe { plan.run(args, &at.advanced(&args.item, items.start), items.len()) };
        }
    }
}

/// [`run`] for one item, with nothing that only a batch needs.
///
/// # Safety
/// As [`run`].
#[cfg_attr(optimised, inline(always))]
pub(super) unsafe fn run_one<B: Factor<Wide: Factor<Wide = B::Wide>>>(
    strategy: &Strategy,
    args: KernelArgs<B::Wide>,
    shape: [usize; 2],
    at: Operands<B>,
) {
    // SAFETY: the conditions are the same.
    unsafe {
        match strategy.b {
            AccessToB::Packed => {
                run_on_copies::<B>(&{ *strategy }, &args, shape, core::iter::once((at, 1)));
            }
            _ => plan::<B>(strategy, shape, args.depth).run(&args, &at, 1),
        }
    }
}

/// # Safety
/// As [`run`].
#[inline(never)]
unsafe fn run_on_copies<B: Factor<Wide: Factor<Wide = B::Wide>>>(
    strategy: &Strategy,
    args: &KernelArgs<B::Wide>,
    shape @ [_, cols]: [usize; 2],
    runs: impl Iterator<Item = (Operands<B>, usize)>,
) {
    let kernels = B::kernels(strategy.isa).fitting(strategy.lanes);
    let layout = PanelLayout::new(kernels, args.depth, cols);
    debug_assert!(strategy.blocks.items * layout.len() * size_of::<B::Wide>() <= STACK_PANEL_BYTES);
    let mut panels = StackPanels(MaybeUninit::uninit());
    let buffer: *mut B::Wide = panels.0.as_mut_ptr().cast();
    let mut on_copy = *args;
    layout.read_by(&mut on_copy);
    let plan = plan::<B::Wide>(strategy, shape, args.depth);

    let (is_shared, mut held) = (args.item.b == 0, core::ptr::null());
    let mut copy = layout.pack_args([args.step.b, args.col.b, args.item.b], 1, false);
    for (at, items) in runs {
        for items in blocks(0..items, strategy.blocks.items, 0) {
            let at = at.advanced(&args.item, items.start);
            // SAFETY: these are some of the run's items, and the selector made them few enough for
            // the panels.
            unsafe {
                if !is_shared || held != at.b {
                    copy.items = if is_shared { 1 } else { items.len() };
                    kernels.copy(&copy, at.b, buffer);
                    held = at.b;
                }
                plan.run(&on_copy, &at.with_factors(at.a, buffer), items.len());
            }
        }
    }
}

/// A whole problem as one call of one kernel, or of a few for one item.
#[derive(Clone, Copy)]
pub(crate) struct SingleCall<B: Stored> {
    plan: TilePlan<B>,
    args: KernelArgs<B::Wide>,
    items: usize,
}

impl<B: Factor> SingleCall<B> {
    /// The call that is all that `strategy` would do, if there is one.
    #[cfg_attr(optimised, inline(always))]
    pub fn new(strategy: &Strategy, problem: &Problem<B::Wide>) -> Option<Self> {
        let is_bare = strategy.driver == Driver::Direct { spills: false }
            && strategy.b != AccessToB::Packed
            && (problem.batch.outer.is_empty() && !strategy.swaps_operands);
        let plan = is_bare.then(|| plan::<B>(strategy, problem.shape(), problem.depth.len))?;
        let args = KernelArgs::new(problem, strategy.prefetch);
        let items = problem.batch.items;
        (items == 1 || plan.is_single()).then_some(Self { plan, args, items })
    }

    /// Takes other scalars, which are zero and one where the problem's were.
    #[cfg(feature = "std")]
    #[cfg_attr(optimised, inline(always))]
    pub fn rescale(&mut self, alpha: B::Wide, beta: B::Wide) {
        self.args.linear.rescale(alpha, beta);
    }

    /// # Safety
    /// The processor must have the strategy's instruction set, and `at` be valid for the problem and
    /// of the types that the strategy was selected for.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run<A, Out>(&self, at: Pointers<A, B, Out>) {
        // SAFETY: the selector names the direct driver only where A and the output hold lanes.
        unsafe { self.plan.run(&self.args, &at.cast(), self.items) }
    }
}
