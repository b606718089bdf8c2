//! The pure-Rust backend. From the top down:
//!
//! - `select` turns a problem into a `strategy`, and is the only place that decides;
//! - `driver` has the loops that carry one out;
//! - `family` lists the kernels of each type and instruction set;
//! - `kernel` has their source, over [`crate::simd`].

mod driver;
mod family;
mod kernel;
mod prepack;
pub(crate) mod scratch;
mod select;
pub(crate) mod sparse;
mod strategy;

pub(crate) use driver::SingleCall;
use driver::Spread;
use family::Factor;
pub(crate) use prepack::prepack;
pub(crate) use strategy::Strategy;

use super::{Part, Runs};
use crate::{
    cpu::Tuning,
    options::Isa,
    problem::{Pointers, Problem, Source},
};

/// A type that A, B and the output of one product can all have.
pub(crate) trait Native: Factor<Wide: Factor<Wide = Self::Wide>> {}

impl<T: Factor<Wide: Factor<Wide = T::Wide>>> Native for T {}

impl Strategy {
    /// For this processor. `isa` is the one that B is packed for, if it is.
    #[inline(always)]
    pub fn select<T: Native>(problem: &Problem<T::Wide>, isa: Isa) -> Self {
        select::select::<(T, T, T)>(problem, isa, Tuning::host())
    }

    /// Computes one part of the output.
    ///
    /// # Safety
    /// This must have been selected for `problem` and `T`, with an instruction set that the
    /// processor has. `source` must be valid for `problem`. `part` must lie in the output, respect
    /// [`Self::grain`], not be empty, and be touched by no other thread.
    #[inline(always)]
    pub unsafe fn run<T: Native>(
        &self,
        problem: &Problem<T::Wide>,
        source: &Source<T>,
        part: Part,
    ) {
        #[inline(never)]
        unsafe fn swapped<T: Native>(
            strategy: &Strategy,
            problem: &Problem<T::Wide>,
            source: &Source<T>,
            part: Part,
        ) {
            let part = Part { items: part.items, rows: part.cols, cols: part.rows };
            // SAFETY: the source, the part and the strategy are all those of the swapped problem.
            unsafe { strategy.run_as_it_lies(&problem.swapped(), &source.swapped(), part) }
        }

        // SAFETY: the conditions are the same.
        unsafe {
            match self.swaps_operands {
                true => swapped(self, problem, source, part),
                false => self.run_as_it_lies(problem, source, part),
            }
        }
    }

    /// # Safety
    /// As [`Self::run`], for operands that are swapped if they have to be.
    #[inline(always)]
    unsafe fn run_as_it_lies<T: Native>(
        &self,
        problem: &Problem<T::Wide>,
        source: &Source<T>,
        part: Part,
    ) {
        let shape = [part.rows.len(), part.cols.len()];
        // SAFETY: the runs are those of a valid source, from the corner of a part that is ours.
        unsafe { driver::run::<(T, T, T)>(self, problem, shape, Runs::new(problem, source, part)) }
    }

    /// Computes all of the output, with the pieces of each item's sums as the tasks of `spread`.
    ///
    /// # Safety
    /// As [`Self::run`], for a strategy that [splits k](Self::splits_k).
    pub unsafe fn run_in_pieces<T: Native>(
        &self,
        problem: &Problem<T::Wide>,
        source: &Source<T>,
        spread: Spread<'_>,
    ) {
        let swapped = self.swaps_operands.then(|| (problem.swapped(), source.swapped()));
        let (problem, source) =
            swapped.as_ref().map_or((problem, source), |both| (&both.0, &both.1));
        // SAFETY: the runs are those of a valid source.
        unsafe {
            let runs = Runs::new(problem, source, Part::whole(problem));
            driver::run_in_pieces::<(T, T, T)>(self, problem, runs, spread);
        }
    }
}

/// The call that is all of `problem`, which has one item, if that is small and needs no more.
#[cfg(feature = "std")]
#[inline(always)]
pub(crate) fn small_call<T: Native>(problem: &Problem<T::Wide>, isa: Isa) -> Option<SingleCall<T>> {
    let problem = Some(problem).filter(|problem| select::is_small(problem))?;
    SingleCall::new(&select::select_lone::<(T, T, T)>(problem, isa, Tuning::host()), problem)
}

/// Selects and runs in one inlined piece, in which a small product's strategy stays in registers.
/// Returns false, having done nothing, for a product that needs more than the direct driver.
///
/// # Safety
/// The processor must have `isa`. `problem` must have one item, and `at` must be valid for it.
#[inline(always)]
pub(crate) unsafe fn run_small<T: Native>(
    problem: &Problem<T::Wide>,
    at: Pointers<T>,
    isa: Isa,
) -> bool {
    if !(T::IS_LANE && select::is_small(problem)) {
        return false;
    }
    let strategy = select::select_lone::<(T, T, T)>(problem, isa, Tuning::host());
    // SAFETY: the strategy is the problem's, and the one item is all of it.
    unsafe { driver::run_if_direct::<(T, T, T)>(&strategy, problem, at) }
}
