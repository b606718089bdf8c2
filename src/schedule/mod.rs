//! Which backend and kernel compute a problem, on how many threads; and the one hand-over from a
//! checked problem to a backend.

mod entry;
mod groups;
mod prepared;
mod route;
mod settings;
mod split;
pub(crate) mod threads;

pub(crate) use entry::Compiled;
pub(crate) use prepared::{Buffers, Prepared};
pub use route::Route;
pub(crate) use settings::Settings;
use split::Split;

use crate::{
    backend::{
        Part,
        native::{Native, Way},
    },
    options::{Backend, Isa},
    problem::{Checked, Problem, Source},
};

/// What is decided about a problem before it runs. Only the number of threads is left open, since
/// that depends on the pool that it runs in.
#[derive(Clone, Copy)]
pub(crate) struct Schedule<T: Native> {
    way: Way<T>,
    isa: Isa,
    max_threads: usize,
}

impl<T: Native> Schedule<T> {
    #[inline(always)]
    fn new(problem: &Problem<T::Wide>, settings: Settings) -> Self {
        let isa = problem.packed_for.unwrap_or(settings.isa());
        Self { way: Way::choose(problem, isa), isa, max_threads: settings.max_threads() }
    }

    fn route(&self) -> Route {
        Route { backend: Backend::Native, isa: Some(self.isa), kernel: self.way.name() }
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
            match threads::worth(split::cycles(problem), self.max_threads) {
                1 => self.way.run(problem, source, Part::whole(problem)),
                threads => self.run_split(problem, source, threads),
            }
        }
    }

    /// # Safety
    /// As [`Self::run`], for a problem that is not empty.
    #[inline(never)]
    unsafe fn run_split(&self, problem: &Problem<T::Wide>, source: &Source<T>, threads: usize) {
        let split = Split::new(problem, self.way.grain(), threads);
        threads::spread(threads, split.count(), &|index| {
            // SAFETY: the caller's promise. The parts do not overlap, are not empty and respect
            // the grain, and each is run once.
            unsafe { self.way.run(problem, source, split.part(index)) }
        });
    }
}

/// Computes a checked problem.
fn execute<T: Native>(checked: &Checked<'_, T>, settings: Settings) {
    let problem = checked.problem();
    // SAFETY: a checked problem's source is valid for it.
    unsafe { Schedule::new(problem, settings).run(problem, checked.source()) }
}
