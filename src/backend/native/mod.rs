//! The pure-Rust backend. From the top down:
//!
//! - `select` turns a problem into a `strategy`, and is the only place that decides;
//! - `driver` has the loops that carry one out;
//! - `family` lists the kernels of each type and instruction set;
//! - `kernel` has their source, over [`crate::simd`].
//!
//! `narrow` and `sparse` are engines of their own, beside this dense one, and `attention` and
//! `gathered` are built on it.

#[cfg(feature = "math")]
pub(crate) mod attention;
mod driver;
mod family;
pub(crate) mod gathered;
mod kernel;
#[cfg(feature = "mixed")]
pub(crate) mod narrow;
mod prepack;

mod select;
pub(crate) mod sparse;
mod strategy;

pub(crate) use driver::{Round, SingleCall, plain};
pub(crate) use family::{Factor, Family};
pub(crate) use prepack::{SharedPanels, prepack};
pub(crate) use strategy::Strategy;

use crate::{
    machine::Machine,
    options::Isa,
    parallel::scratch::Room,
    problem::{Part, Pointers, Problem, Runs, Source},
};

/// A type that A, B and the output of one product can all have.
pub(crate) trait Native: Factor<Wide: Factor<Wide = Self::Wide>> {}

impl<T: Factor<Wide: Factor<Wide = T::Wide>>> Native for T {}

/// The matrices of a product of these types.
pub(crate) type SourceOf<F> = Source<<F as Family>::A, <F as Family>::B, <F as Family>::Out>;
/// The types of `C' = B' A'`.
type Swapped<F> = (<F as Family>::B, <F as Family>::A, <F as Family>::Out);

impl Strategy {
    /// For this processor. `isa` is the one that B is packed for, if it is.
    #[cfg_attr(optimised, inline(always))]
    pub fn select<F: Family>(problem: &Problem<F::Sum>, isa: Isa) -> Self {
        select::select::<F>(problem, isa, Machine::host())
    }

    #[cfg(test)]
    pub fn select_for<F: Family>(problem: &Problem<F::Sum>, isa: Isa, machine: &Machine) -> Self {
        select::select::<F>(problem, isa, machine)
    }

    /// What any part of `problem` needs.
    #[inline]
    pub fn scratch_bytes<F: Family>(&self, problem: &Problem<F::Sum>) -> usize {
        let [rows, cols] = problem.shape();
        match self.swaps_operands {
            true => driver::scratch_bytes::<Swapped<F>>(self, problem, [cols, rows]),
            false => driver::scratch_bytes::<F>(self, problem, [rows, cols]),
        }
    }

    /// Computes one part of the output.
    ///
    /// # Safety
    /// This must have been selected for `problem` and `F`, with an instruction set that the
    /// processor has. `source` must be valid for `problem`. `part` must lie in the output, respect
    /// [`Self::grain`], not be empty, and be touched by no other thread.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run<F: Family>(
        &self,
        problem: &Problem<F::Sum>,
        source: &SourceOf<F>,
        part: Part,
        room: Room<'_>,
    ) {
        #[inline(never)]
        unsafe fn swapped<F: Family>(
            strategy: &Strategy,
            problem: &Problem<F::Sum>,
            source: &SourceOf<F>,
            part: Part,
            room: Room<'_>,
        ) {
            let part = Part { items: part.items, rows: part.cols, cols: part.rows };
            // SAFETY: the source, the part and the strategy are all those of the swapped problem.
            unsafe {
                strategy.run_as_it_lies::<Swapped<F>>(
                    &problem.swapped(),
                    &source.swapped(),
                    part,
                    room,
                )
            }
        }

        // SAFETY: the conditions are the same.
        unsafe {
            match self.swaps_operands {
                true => swapped::<F>(self, problem, source, part, room),
                false => self.run_as_it_lies::<F>(problem, source, part, room),
            }
        }
    }

    /// # Safety
    /// As [`Self::run`], for operands that are swapped if they have to be.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run_as_it_lies<F: Family>(
        &self,
        problem: &Problem<F::Sum>,
        source: &SourceOf<F>,
        part: Part,
        room: Room<'_>,
    ) {
        let shape = [part.rows.len(), part.cols.len()];
        // SAFETY: the runs are those of a valid source, from the corner of a part that is ours.
        unsafe { driver::run::<F>(self, problem, shape, Runs::new(problem, source, part), room) }
    }

    /// For [`Self::run_round`]: the elements in the partial sums of one item, and the bytes of
    /// scratch memory that any part needs.
    pub fn round_needs<F: Family>(&self, problem: &Problem<F::Sum>) -> [usize; 2] {
        let [rows, cols] = problem.shape();
        let (shape, bytes) = match self.swaps_operands {
            true => ([cols, rows], driver::round_bytes::<Swapped<F>>(self, [cols, rows])),
            false => ([rows, cols], driver::round_bytes::<F>(self, [rows, cols])),
        };
        [driver::partial_sums_len(self, problem, shape), bytes]
    }

    /// Does a round's work on one part of the output.
    ///
    /// # Safety
    /// As [`Self::run`], but that parts which form different sums may overlap. There must be several
    /// [partial sums](Self::partial_sums), and room for those of all items. Merging needs all formed.
    pub unsafe fn run_round<F: Family>(
        &self,
        (problem, source): (&Problem<F::Sum>, &SourceOf<F>),
        (part, round): (Part, Round),
        partial_sums: *mut F::Sum,
        room: Room<'_>,
    ) {
        // SAFETY: the source and the part are swapped if the strategy is.
        unsafe {
            if self.swaps_operands {
                let product = (&problem.swapped(), &source.swapped());
                let part = Part { items: part.items, rows: part.cols, cols: part.rows };
                return driver::run_round::<Swapped<F>>(
                    self,
                    product,
                    (part, round),
                    partial_sums,
                    room,
                );
            }
            driver::run_round::<F>(self, (problem, source), (part, round), partial_sums, room);
        }
    }
}

/// The call that is all of `problem`, which has one item, if that is small and needs no more.
#[cfg(feature = "std")]
#[cfg_attr(optimised, inline(always))]
pub(crate) fn small_call<T: Native>(problem: &Problem<T::Wide>, isa: Isa) -> Option<SingleCall<T>> {
    let problem = Some(problem).filter(|problem| select::is_small(problem))?;
    SingleCall::new(&select::select_lone::<(T, T, T)>(problem, isa, Machine::host()), problem)
}

/// Selects and runs in one inlined piece, in which a small product's strategy stays in registers.
/// Returns false, having done nothing, for a product that needs more than the direct driver.
///
/// # Safety
/// The processor must have `isa`. `problem` must have one item, and `at` must be valid for it.
#[cfg_attr(optimised, inline(always))]
pub(crate) unsafe fn run_small<T: Native>(
    problem: &Problem<T::Wide>,
    at: Pointers<T>,
    isa: Isa,
) -> bool {
    if !(T::IS_LANE && select::is_small(problem)) {
        return false;
    }
    let strategy = select::select_lone::<(T, T, T)>(problem, isa, Machine::host());
    // SAFETY: the strategy is the problem's, and the one item is all of it.
    unsafe { driver::run_if_direct::<(T, T, T)>(&strategy, problem, at) }
}
