//! Which backend computes a problem, and on how many threads: the one hand-over from a checked
//! problem to the code that trusts it.

mod engine;
mod gram;
pub(crate) mod groups;
#[cfg(feature = "mixed")]
pub(crate) mod narrow;
#[cfg(feature = "std")]
mod recent;
mod route;
mod settings;
pub(crate) mod step;
mod tables;
pub(crate) mod tasks;

pub(crate) use engine::Engine;
pub(crate) use engine::Sum;
use engine::is_uniform;
pub(crate) use route::Order;
pub use route::Route;
pub(crate) use settings::Settings;
pub(crate) use tables::{Compiled, CompiledFor};

use super::{Factor, Native, driver::Direct, plain};
use crate::{
    heap::NoMemory,
    number::Stored,
    parallel,
    problem::{Checked, Pointers, Problem, Source},
};

/// Computes a checked problem, which it may leave transposed.
#[inline(never)]
fn execute<T: Native<Wide: Sum>>(
    checked: &mut Checked<'_, T>,
    settings: Settings,
) -> Result<(), NoMemory> {
    let engine = Engine::for_checked(checked, settings);
    // SAFETY: a checked problem's source is valid for it.
    unsafe { engine.run::<(T, T, T)>(checked.problem(), checked.source(), settings.max_threads()) }
}

/// Computes a checked problem that was refused for lack of memory, for a caller who cannot pass
/// that on. Its B is not packed.
#[cold]
pub(crate) fn execute_plainly<T: Native<Wide: Sum>>(checked: &Checked<'_, T>) {
    assert!(checked.problem().packed_for.is_none());
    // SAFETY: a checked problem's source is valid for it.
    unsafe { plain::run(checked.problem(), checked.source()) }
}

/// A problem with all that is decided about it, to be run later or many times. Only the number of
/// threads is left open, since that depends on the pool that it runs in.
#[derive(Clone)]
pub(crate) struct Schedule<W: Sum> {
    problem: Problem<W>,
    runner: Runner<W>,
    max_threads: usize,
    pub route: Route,
}

#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
enum Runner<W: Sum> {
    /// For operands that are all of `W`, and too small for threads.
    Direct(Direct<W>),
    Engine(Engine<W>),
    #[cfg(feature = "mixed")]
    Narrow(super::strategy::narrow::Strategy),
}

/// The engine for an `A` times a `B` into an `Out`, in the caller's order. It is compiled where this
/// table is made.
pub(crate) struct Gemm<A, B, Out: Stored<Wide: Sum>> {
    pub schedule: fn(Problem<Out::Wide>, Settings) -> Schedule<Out::Wide>,
    run_engine: RunEngine<Out::Wide, A, B, Out>,
}

type RunEngine<W, A, B, Out> =
    unsafe fn(&Schedule<W>, &Engine<W>, Pointers<A, B, Out>) -> Result<(), NoMemory>;

impl<W: Sum, A: Factor<Wide = W>, B: Factor<Wide = W>, Out: Stored<Wide = W>> Gemm<A, B, Out> {
    const fn new() -> Self {
        Self { schedule: Self::schedule, run_engine: Self::run_engine }
    }

    fn schedule(mut problem: Problem<W>, settings: Settings) -> Schedule<W> {
        if Engine::prefers_transposed::<(A, B, Out)>(&problem, settings) {
            problem.transpose();
        }
        let engine = match problem.transposed {
            true => Engine::choose::<(B, A, Out)>(&problem, settings),
            false => Engine::choose::<(A, B, Out)>(&problem, settings),
        };
        let max_threads = settings.max_threads();
        let is_small =
            is_uniform::<(A, B, Out)>() && !parallel::may_pay(tasks::cycles(&problem), max_threads);
        let direct = engine
            .native()
            .filter(|_| is_small)
            .and_then(|strategy| Direct::of_all(strategy, &problem, settings.runs()));
        let runner = direct.map_or(Runner::Engine(engine), Runner::Direct);
        #[allow(unused_mut)]
        let mut route = Route {
            is_generated: direct.is_some_and(|direct| direct.is_generated()),
            ..engine.route()
        };
        #[cfg(jit)]
        if let Some(strategy) =
            engine.native().filter(|_| is_uniform::<(A, B, Out)>() && direct.is_none())
        {
            let in_slabs = problem.in_slabs();
            let problem = in_slabs.as_ref().map_or(&problem, |slabs| &slabs.all);
            route.is_generated =
                strategy.generated(problem, settings.runs() * problem.batch.items as f32).is_some();
        }
        Schedule { problem, runner, max_threads, route }
    }

    unsafe fn run_engine(
        schedule: &Schedule<W>,
        engine: &Engine<W>,
        at: Pointers<A, B, Out>,
    ) -> Result<(), NoMemory> {
        let &Schedule { ref problem, max_threads, .. } = schedule;
        // SAFETY: each arm has the types that it was scheduled for, in the problem's order.
        unsafe {
            match problem.transposed {
                true => {
                    engine.run::<(B, A, Out)>(problem, &Source::Strided(at.swapped()), max_threads)
                }
                false => engine.run::<(A, B, Out)>(problem, &Source::Strided(at), max_threads),
            }
        }
    }

    /// # Safety
    /// This table must have made `schedule`, and `at` must be valid for its problem.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run(
        &self,
        schedule: &Schedule<W>,
        at: Pointers<A, B, Out>,
    ) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe {
            match &schedule.runner {
                Runner::Direct(direct) => {
                    let (Problem { transposed, batch, .. }, at) =
                        (&schedule.problem, at.cast::<W, W, W>());
                    direct.run(if *transposed { at.swapped() } else { at }, batch.items);
                    Ok(())
                }
                Runner::Engine(engine) => (self.run_engine)(schedule, engine, at),
                #[cfg(feature = "mixed")]
                Runner::Narrow(_) => unreachable!("no table makes one"),
            }
        }
    }

    /// The same for a step of an operation that has begun to write, and so cannot be refused.
    ///
    /// # Safety
    /// As [`Self::run`], for a B that is not packed.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run_step(&self, schedule: &Schedule<W>, at: Pointers<A, B, Out>) {
        let problem = &schedule.problem;
        // SAFETY: the conditions are the same, and a product that was refused has written nothing.
        unsafe {
            match self.run(schedule, at) {
                Ok(()) => {}
                Err(NoMemory) if problem.transposed => {
                    plain::run(problem, &Source::Strided(at.swapped()))
                }
                Err(NoMemory) => plain::run(problem, &Source::Strided(at)),
            }
        }
    }
}
