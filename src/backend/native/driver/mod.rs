//! The loops, the packing and the scratch memory around the micro-kernels. A driver carries out a
//! [`Strategy`], and decides nothing.

mod blocked;
mod direct;
mod partial_sums;
pub(crate) mod plain;
mod staged;

use core::ops::Range;

pub(crate) use direct::SingleCall;

use super::{
    SourceOf,
    family::{Factor, Family, TilePlan},
    kernel::KernelArgs,
    strategy::{AccessToB, Driver, MicroKernel, Strategy},
};
use crate::{
    backend::epilogue::{self, Sums},
    number::Stored,
    parallel::scratch::{Room, bytes_for},
    problem::{Part, Pointers, Problem},
};

/// The first of some items that lie evenly along the batch's inner axis, and how many they are.
pub(super) type Run<F> = (Pointers<<F as Family>::A, <F as Family>::B, <F as Family>::Out>, usize);

/// What [`run`] carves for rectangles of up to `shape`.
#[inline]
pub(super) fn scratch_bytes<F: Family>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    shape: [usize; 2],
) -> usize {
    match strategy.driver {
        Driver::EpilogueOnly | Driver::Direct { .. } => 0,
        Driver::Blocked => bytes_for::<F::Sum, 2>(blocked::copy_lens::<F>(strategy, shape)),
        Driver::Staged(staging) => staged::scratch_bytes::<F>(strategy, staging, problem, shape),
    }
}

/// Computes `shape`, some rows by some columns, from where each of `runs` starts.
///
/// # Safety
/// `strategy` must have been selected for `problem` and `F`, on an instruction set that the
/// processor has. Each run must be valid for `problem` over that rectangle, which is not empty,
/// respects [`Strategy::grain`], and is touched by no other thread.
#[cfg_attr(optimised, inline(always))]
pub(super) unsafe fn run<F: Family>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    shape: [usize; 2],
    runs: impl Iterator<Item = Run<F>>,
    room: Room<'_>,
) {
    // SAFETY: the selector names the direct driver only where A and the output hold lanes.
    unsafe {
        match strategy.driver {
            Driver::Direct { .. } if F::A::IS_LANE && F::Out::IS_LANE => {
                let args = KernelArgs::new(problem, strategy.prefetch);
                direct::run::<F::A, F::B, F::Out>(strategy, &args, shape, runs);
            }
            _ if strategy.b == AccessToB::Packed => {
                run_in_blocks::<F, F::Sum>(strategy, problem, shape, runs, room);
            }
            _ => run_in_blocks::<F, F::B>(strategy, problem, shape, runs, room),
        }
    }
}

/// One of the two rounds of a product whose tasks share out the partial sums.
#[derive(Clone)]
pub(crate) enum Round {
    /// Forms these partial sums.
    Form(Range<usize>),
    Merge,
}

/// The elements in the partial sums of one item of `shape`.
pub(super) fn partial_sums_len<W>(
    strategy: &Strategy,
    problem: &Problem<W>,
    shape: [usize; 2],
) -> usize {
    partial_sums::Matrices::new(strategy, problem, shape).len()
}

/// What [`run_round`] carves.
pub(super) fn round_bytes<F: Family>(strategy: &Strategy, shape: [usize; 2]) -> usize {
    bytes_for::<F::Sum, 2>(blocked::copy_lens::<F>(strategy, shape))
}

/// # Safety
/// As [`Strategy::run_round`], for operands that are swapped if they have to be.
pub(super) unsafe fn run_round<F: Family>(
    strategy: &Strategy,
    product: (&Problem<F::Sum>, &SourceOf<F>),
    (part, round): (Part, Round),
    partial_sums: *mut F::Sum,
    room: Room<'_>,
) {
    // SAFETY: the conditions are the same.
    unsafe {
        match (round, strategy.b) {
            (Round::Form(sums), AccessToB::Packed) => {
                partial_sums::form::<F, F::Sum>(strategy, product, (part, sums), partial_sums, room)
            }
            (Round::Form(sums), _) => {
                partial_sums::form::<F, F::B>(strategy, product, (part, sums), partial_sums, room)
            }
            (Round::Merge, _) => partial_sums::merge::<F>(strategy, product, part, partial_sums),
        }
    }
}

/// As [`run`] for one item, if `strategy` has the direct driver. Returns whether it has.
///
/// # Safety
/// As [`run`], for all of the item.
#[cfg_attr(optimised, inline(always))]
pub(super) unsafe fn run_if_direct<F: Family>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    at: Pointers<F::A, F::B, F::Out>,
) -> bool {
    let is_direct = matches!(strategy.driver, Driver::Direct { .. });
    if is_direct {
        let (args, shape) = (KernelArgs::new(problem, strategy.prefetch), problem.shape());
        // SAFETY: the selector names the direct driver only where A and the output hold lanes.
        unsafe { direct::run_one::<F::B>(strategy, args, shape, at.cast()) };
    }
    is_direct
}

/// # Safety
/// As [`run`], for any driver but the direct one. The kernels read B as `Read`.
#[inline(never)]
unsafe fn run_in_blocks<F: Family, Read: Factor<Wide = F::Sum>>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    shape: [usize; 2],
    runs: impl Iterator<Item = Run<F>>,
    mut room: Room<'_>,
) {
    // SAFETY: the selector names the blocked driver only where the output holds lanes.
    unsafe {
        match strategy.driver {
            Driver::EpilogueOnly => runs.for_each(|(at, items)| {
                let pass = epilogue::Pass::new(problem, problem.epilogue, items, shape);
                pass.run(strategy.isa, Sums::None, at);
            }),
            Driver::Staged(staging) => {
                let mut driver =
                    staged::Staged::<F, Read>::new(strategy, staging, problem, shape, &mut room);
                runs.for_each(|(at, items)| driver.run(at, items, shape));
            }
            _ => {
                debug_assert!(F::Out::IS_LANE);
                let mut driver =
                    blocked::Blocked::<F, Read>::in_place(strategy, problem, shape, &mut room);
                runs.for_each(|(at, items)| driver.run(at.cast(), items, shape, 0..usize::MAX));
            }
        }
    }
}

/// The kernels of `strategy` for a block of `rows` by `cols` by `depth`, whose B they read as `B`.
#[cfg_attr(optimised, inline(always))]
fn plan<B: Factor>(strategy: &Strategy, [rows, cols]: [usize; 2], depth: usize) -> TilePlan<B> {
    let widest = B::kernels(strategy.isa);
    let kernels = widest.fitting(strategy.lanes);
    let kernel = match strategy.kernel {
        MicroKernel::Tile => None,
        // A piece of the columns of a packed B may have a width that it does not take.
        MicroKernel::SmallK => kernels.small_k([cols, depth], strategy.b.is_in_panels()),
        MicroKernel::Permuted => Some(widest.permuted[depth - 1]),
        MicroKernel::Square2 => kernels.squares.map(|squares| squares[0]),
        MicroKernel::Square4 => kernels.squares.map(|squares| squares[1]),
        MicroKernel::Interleaved => Some(widest.interleaved.expect("it was selected")),
        MicroKernel::Gemv => Some(widest.few_rows().gemv),
        MicroKernel::Dot => Some(widest.few_rows().dot),
        MicroKernel::Dots => Some(widest.few_rows().dots[usize::from(rows > 1)]),
        MicroKernel::QuadDots => Some(widest.quad_dots().0),
    };
    match kernel {
        Some(kernel) => TilePlan::uniform(kernel, rows, cols),
        None => TilePlan::tiled(kernels, [rows, cols], depth),
    }
}
