//! A schedule that is kept, for a problem that runs more than once or whose types differ.

use super::{Route, Schedule, Settings, Sum, engine::is_uniform, tasks};
use crate::{
    backend::native::{Factor, SingleCall, plain},
    heap::NoMemory,
    number::Stored,
    problem::{Pointers, Problem, Source},
};

#[derive(Clone, Copy)]
pub(crate) struct Decision<W: Sum> {
    schedule: Schedule<W>,
    /// Set where one thread and one kernel call do everything.
    shortcut: Option<SingleCall<W>>,
}

impl<W: Sum> Decision<W> {
    pub fn route(&self) -> Route {
        self.schedule.engine.route()
    }
}

type Decide<W> = fn(&Problem<W>, Settings) -> Decision<W>;
type RunScheduled<W, A, B, Out> =
    unsafe fn(&Schedule<W>, &Problem<W>, Pointers<A, B, Out>) -> Result<(), NoMemory>;

/// The engine for an `A` times a `B` into an `Out`, in the caller's order. It is compiled where this
/// table is made.
pub(crate) struct Gemm<A, B, Out: Stored<Wide: Sum>> {
    pub decide: Decide<Out::Wide>,
    run_scheduled: RunScheduled<Out::Wide, A, B, Out>,
}

impl<W: Sum, A: Factor<Wide = W>, B: Factor<Wide = W>, Out: Stored<Wide = W>> Gemm<A, B, Out> {
    pub const fn new() -> Self {
        Self { decide: Self::decide, run_scheduled: Self::run_scheduled }
    }

    fn decide(problem: &Problem<W>, settings: Settings) -> Decision<W> {
        let schedule = match problem.transposed {
            true => Schedule::new::<(B, A, Out)>(problem, settings),
            false => Schedule::new::<(A, B, Out)>(problem, settings),
        };
        let is_serial = !crate::parallel::may_pay(tasks::cycles(problem), settings.max_threads());
        let native = schedule.engine.native().filter(|_| is_serial && is_uniform::<(A, B, Out)>());
        Decision {
            shortcut: native.and_then(|strategy| SingleCall::new(strategy, problem)),
            schedule,
        }
    }

    unsafe fn run_scheduled(
        schedule: &Schedule<W>,
        problem: &Problem<W>,
        at: Pointers<A, B, Out>,
    ) -> Result<(), NoMemory> {
        // SAFETY: each arm has the types that it was decided for, in the problem's order.
        unsafe {
            match problem.transposed {
                true => schedule.run_apart::<(B, A, Out)>(problem, &Source::Strided(at.swapped())),
                false => schedule.run_apart::<(A, B, Out)>(problem, &Source::Strided(at)),
            }
        }
    }

    /// # Safety
    /// This table must have made `decision` for `problem`, and `at` must be valid for that.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run(
        &self,
        decision: &Decision<W>,
        problem: &Problem<W>,
        at: Pointers<A, B, Out>,
    ) -> Result<(), NoMemory> {
        // SAFETY: only operands that are all of `W` have a shortcut.
        unsafe {
            let Some(call) = &decision.shortcut else {
                return (self.run_scheduled)(&decision.schedule, problem, at);
            };
            let at = at.cast::<W, W, W>();
            call.run(if problem.transposed { at.swapped() } else { at });
        }
        Ok(())
    }

    /// The same for a step of an operation that has begun to write, and so cannot be refused.
    ///
    /// # Safety
    /// As [`Self::run`], for a B that is not packed.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run_step(
        &self,
        decision: &Decision<W>,
        problem: &Problem<W>,
        at: Pointers<A, B, Out>,
    ) {
        // SAFETY: the conditions are the same, and a product that was refused has written nothing.
        unsafe {
            match self.run(decision, problem, at) {
                Ok(()) => {}
                Err(NoMemory) if problem.transposed => {
                    plain::run(problem, &Source::Strided(at.swapped()))
                }
                Err(NoMemory) => plain::run(problem, &Source::Strided(at)),
            }
        }
    }
}
