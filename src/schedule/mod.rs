//! Which backend and kernel compute a problem, on how many threads; and the one hand-over from a
//! checked problem to a backend.

#[cfg(feature = "math")]
pub(crate) mod attention;
#[cfg(feature = "mixed")]
pub(crate) mod bytes;
pub(crate) mod chain;
mod computed;
mod contraction;
mod decision;
mod engine;
mod entry;
mod gram;
mod groups;
#[cfg(feature = "mixed")]
mod mixed;
mod outline;
mod prepared;
#[cfg(feature = "std")]
mod recent;
mod route;
mod settings;
mod sparse;
mod tasks;
#[cfg(test)]
mod tests;

pub(crate) use computed::Computed;
pub(crate) use contraction::Contracting;
use engine::{Engine, Sum};
pub(crate) use entry::Compiled;
pub(crate) use outline::Outline;
pub(crate) use prepared::{Buffers, Prepared};
pub use route::Route;
pub(crate) use settings::Settings;
pub(crate) use sparse::CompiledSparse;

use crate::{
    backend::native::{self, Family, SourceOf},
    heap::NoMemory,
    parallel::{
        self,
        scratch::{Purpose, Scratch},
    },
    problem::{Checked, CheckedSingle, Part, Problem, Source},
};

/// What is decided about a problem before it runs. Only the number of threads is left open, since
/// that depends on the pool that it runs in.
#[derive(Clone, Copy)]
pub(crate) struct Schedule<W: Sum> {
    engine: Engine<W>,
    max_threads: usize,
}

impl<W: Sum> Schedule<W> {
    #[cfg_attr(optimised, inline(always))]
    fn new<F: Family<Sum = W>>(problem: &Problem<W>, settings: Settings) -> Self {
        Self { engine: Engine::choose::<F>(problem, settings), max_threads: settings.max_threads() }
    }

    /// How many threads `problem` is worth now.
    #[cfg_attr(optimised, inline(always))]
    fn threads(&self, problem: &Problem<W>) -> usize {
        match self.max_threads.min(self.engine.max_callers()) {
            1 => 1,
            cap => parallel::worth(tasks::cycles(problem), cap),
        }
    }

    /// # Safety
    /// This must be the schedule of `problem` and `F`, and `source` must be valid for them.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run<F: Family<Sum = W>>(
        &self,
        problem: &Problem<W>,
        source: &SourceOf<F>,
    ) -> Result<(), NoMemory> {
        if problem.is_empty() {
            return Ok(());
        }
        let (threads, native) = (self.threads(problem), self.engine.native());
        // SAFETY: the caller's promise. Settings and panels name only instruction sets that the
        // processor has, and the one part is the whole output.
        unsafe {
            if threads > 1
                || native.is_some_and(|strategy| gram::is_gram::<F>(strategy, problem, source))
            {
                return tasks::run::<F>(&self.engine, problem, source, threads);
            }
            let bytes = native.map_or(0, |strategy| strategy.scratch_bytes::<F>(problem));
            self.engine.run::<F>(
                problem,
                source,
                Part::whole(problem),
                Scratch::take(Purpose::Task, bytes)?.room(),
            );
        }
        Ok(())
    }

    /// [`Self::run`], in a function of its own.
    #[inline(never)]
    unsafe fn run_apart<F: Family<Sum = W>>(
        &self,
        problem: &Problem<W>,
        source: &SourceOf<F>,
    ) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe { self.run::<F>(problem, source) }
    }
}

/// Computes a checked problem.
#[inline(never)]
fn execute<T: Compiled>(checked: &Checked<'_, T>, settings: Settings) -> Result<(), NoMemory> {
    let problem = checked.problem();
    // SAFETY: a checked problem's source is valid for it.
    unsafe {
        Schedule::new::<(T, T, T)>(problem, settings).run::<(T, T, T)>(problem, checked.source())
    }
}

/// Computes a checked problem that was refused for lack of memory, for a caller who cannot pass
/// that on. Its B is not packed.
#[cold]
pub(crate) fn execute_plainly<T: Compiled>(checked: &Checked<'_, T>) {
    assert!(checked.problem().packed_for.is_none());
    // SAFETY: a checked problem's source is valid for it.
    unsafe { native::plain::run(checked.problem(), checked.source()) }
}

/// Computes a single product. A small one costs less than its schedule would, and goes without.
fn execute_single<T: Compiled>(
    single: &CheckedSingle<'_, T>,
    settings: &Settings,
) -> Result<(), NoMemory> {
    #[inline(never)]
    fn select_and_run<T: Compiled>(
        single: &CheckedSingle<'_, T>,
        settings: Settings,
    ) -> Result<(), NoMemory> {
        let checked = single.expand();
        let is_done = match *checked.source() {
            Source::Strided(at) if !engine::wants_vendor(checked.problem(), settings) => {
                // SAFETY: it is one checked product, and the processor has the instruction set.
                unsafe { native::run_small(checked.problem(), at, settings.isa()) }
            }
            _ => false,
        };
        if is_done { Ok(()) } else { execute(&single.expand(), settings) }
    }

    #[cfg(feature = "std")]
    if T::IS_LANE && T::run_recent(single, settings) {
        return Ok(());
    }
    select_and_run(single, *settings)
}
