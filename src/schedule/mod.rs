//! Which backend and kernel compute a problem, on how many threads; and the one hand-over from a
//! checked problem to a backend.

#[cfg(feature = "math")]
pub(crate) mod attention;
#[cfg(feature = "mixed")]
pub(crate) mod bytes;
pub(crate) mod chain;
mod computed;
mod contraction;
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
mod split;
pub(crate) mod threads;

pub(crate) use computed::Computed;
pub(crate) use contraction::Contracting;
use engine::Engine;
pub(crate) use entry::Compiled;
pub(crate) use outline::Outline;
pub(crate) use prepared::{Buffers, Prepared};
pub use route::Route;
pub(crate) use settings::Settings;
pub(crate) use sparse::CompiledSparse;
use split::Split;

use crate::{
    backend::{
        Part,
        native::{self, Family, Native, SourceOf, Strategy},
    },
    problem::{Checked, CheckedSingle, Problem, Source},
};

/// What is decided about a problem before it runs. Only the number of threads is left open, since
/// that depends on the pool that it runs in.
#[derive(Clone, Copy)]
pub(crate) struct Schedule<T: Native> {
    engine: Engine<T>,
    max_threads: usize,
}

impl<T: Compiled> Schedule<T> {
    #[inline(always)]
    fn new(problem: &Problem<T::Wide>, settings: Settings) -> Self {
        Self { engine: Engine::choose(problem, settings), max_threads: settings.max_threads() }
    }

    /// How many threads `problem` is worth now.
    #[inline(always)]
    fn threads(&self, problem: &Problem<T::Wide>) -> usize {
        match self.max_threads.min(self.engine.max_callers()) {
            1 => 1,
            cap => threads::worth(split::cycles(problem), cap),
        }
    }

    /// # Safety
    /// This must be the schedule of `problem`, and `source` must be valid for it.
    #[inline(always)]
    unsafe fn run(&self, problem: &Problem<T::Wide>, source: &Source<T>) {
        if problem.is_empty() {
            return;
        }
        // SAFETY: the caller's promise. Settings and panels name only instruction sets that the
        // processor has, and the one part is the whole output.
        unsafe {
            match (self.threads(problem), self.engine.native()) {
                (threads, Some(strategy)) if gram::is_gram(strategy, problem, source) => {
                    gram::run(strategy, problem, source, threads);
                }
                (1, _) => self.engine.run(problem, source, Part::whole(problem)),
                (threads, _) => self.run_split(problem, source, threads),
            }
        }
    }

    /// # Safety
    /// As [`Self::run`], for a problem that is not empty.
    #[inline(never)]
    unsafe fn run_split(&self, problem: &Problem<T::Wide>, source: &Source<T>, threads: usize) {
        // SAFETY: the caller's promise. The parts do not overlap, are not empty and respect the
        // grain, and each is run once.
        unsafe {
            match self.engine.native() {
                Some(strategy) => run_native::<(T, T, T)>(strategy, problem, source, threads),
                None => split(problem, (1, self.engine.grain()), threads)
                    .run(threads, |part| self.engine.run(problem, source, part)),
            }
        }
    }
}

fn split<W>(problem: &Problem<W>, grain: (usize, [usize; 2]), threads: usize) -> Split {
    let sizes = [problem.batch.items, problem.rows.len, problem.cols.len];
    Split::new(sizes, split::cycles(problem), grain, threads)
}

/// Computes a problem that is not empty on several threads.
///
/// # Safety
/// `strategy` must be that of `problem` and `F`, and `source` must be valid for them.
unsafe fn run_native<F: Family>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    source: &SourceOf<F>,
    threads: usize,
) {
    if strategy.splits_k() && !split::items_suffice(problem.batch.items, threads) {
        let spread = |tasks, task: &(dyn Fn(usize) + Sync)| threads::spread(threads, tasks, task);
        // SAFETY: the strategy is the problem's, and splits k.
        return unsafe { strategy.run_in_pieces::<F>(problem, source, &spread) };
    }
    // SAFETY: the parts do not overlap, are not empty and respect the grain, and each is run once.
    split(problem, (strategy.item_grain(), strategy.grain()), threads)
        .run(threads, |part| unsafe { strategy.run::<F>(problem, source, part) });
}

/// Computes a checked problem.
#[inline(never)]
fn execute<T: Compiled>(checked: &Checked<'_, T>, settings: Settings) {
    let problem = checked.problem();
    // SAFETY: a checked problem's source is valid for it.
    unsafe { Schedule::new(problem, settings).run(problem, checked.source()) }
}

/// Computes a single product. A small one costs less than its schedule would, and goes without.
fn execute_single<T: Compiled>(single: &CheckedSingle<'_, T>, settings: &Settings) {
    #[inline(never)]
    fn select_and_run<T: Compiled>(single: &CheckedSingle<'_, T>, settings: Settings) {
        let checked = single.expand();
        let is_done = match *checked.source() {
            Source::Strided(at) if !engine::wants_vendor(checked.problem(), settings) => {
                // SAFETY: it is one checked product, and the processor has the instruction set.
                unsafe { native::run_small(checked.problem(), at, settings.isa()) }
            }
            _ => false,
        };
        if !is_done {
            execute(&single.expand(), settings);
        }
    }

    #[cfg(feature = "std")]
    if T::IS_LANE && T::run_recent(single, settings) {
        return;
    }
    select_and_run(single, *settings);
}
