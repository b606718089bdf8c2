//! The loops, the packing and the scratch memory around the micro-kernels. A driver carries out a
//! [`Strategy`], and changes none of its bits.

mod blocked;
mod direct;
#[cfg(jit)]
mod generated;
#[cfg(feature = "mixed")]
pub(super) mod narrow;
pub(crate) mod plain;
mod staged;
mod widened;

pub(crate) use direct::Direct;
pub(super) use {
    staged::{Staged, Stages},
    widened::Widened,
};

use super::{
    epilogue::{Pass, Sums},
    family::{Factor, Family, SourceOf, TilePlan},
    strategy::{AccessToB, Driver, MicroKernel, Staging, Strategy},
};
use crate::{
    number::{Number, Stored},
    parallel::scratch::{Room, bytes_for},
    problem::{Part, Problem, Runs},
};

impl Strategy {
    /// What any part of `problem` needs.
    #[inline]
    pub fn scratch_bytes<F: Family>(&self, problem: &Problem<F::Sum>) -> usize {
        let bytes = match self.driver {
            Driver::EpilogueOnly | Driver::Direct { .. } => 0,
            Driver::Blocked => {
                bytes_for::<F::Sum, 2>(blocked::copy_lens::<F>(self, problem.shape()))
            }
            Driver::Staged(staging) => {
                let staged = self.staged(staging, problem);
                Widened::<F>::scratch_bytes(self, &staged) + staged.scratch_bytes::<F::Sum>()
            }
        };
        #[cfg(jit)]
        let bytes = bytes.max(generated::scratch_bytes::<F>(problem));
        bytes
    }

    pub(super) fn staged<W: Number>(&self, staging: Staging, problem: &Problem<W>) -> Staged {
        Staged::new(staging, self.summation, self.summation.blocks(problem), problem.shape())
    }

    /// Computes one part of the output.
    ///
    /// # Safety
    /// This must have been selected for `problem` and `F`, with an instruction set that the
    /// processor has. `source` must be valid for `problem`. `part` must lie in the output, respect
    /// [`Self::grain`], not be empty, and be touched by no other thread.
    #[inline(never)]
    pub unsafe fn run<F: Family>(
        &self,
        problem: &Problem<F::Sum>,
        source: &SourceOf<F>,
        part: Part,
        mut room: Room<'_>,
    ) {
        let is_low = self.b == AccessToB::Packed && part.rows.len() <= self.most_rows_in_place;
        let strategy = if is_low { &Self { b: AccessToB::InPlace, ..*self } } else { self };
        // SAFETY: the runs are those of a valid source, from the corner of a part that is ours. The
        // selector names the direct driver only where A and the output hold lanes, and the blocked
        // one only where the output does.
        unsafe {
            #[cfg(jit)]
            let Some(part) = strategy.run_generated::<F>(problem, source, part, room.reborrow())
            else {
                return;
            };
            let (shape, runs) = (part.shape(), Runs::new(problem, source, part.clone()));
            match strategy.driver {
                Driver::Direct { .. } if F::A::IS_LANE && F::Out::IS_LANE => {
                    Direct::<F::B>::new(strategy, problem, shape).run_all(runs);
                }
                Driver::EpilogueOnly => runs.for_each(|(at, items)| {
                    Pass::new(problem, problem.epilogue, items, shape).run(
                        strategy.isa,
                        Sums::None,
                        at,
                    );
                }),
                Driver::Staged(staging) => {
                    let staged = strategy.staged(staging, problem);
                    staged.run(
                        &mut Widened::<F>::new(strategy, &staged, problem, source, &mut room),
                        part,
                        room,
                    );
                }
                _ => {
                    debug_assert!(F::Out::IS_LANE);
                    let mut driver =
                        blocked::Blocked::<F>::in_place(strategy, problem, shape, &mut room);
                    runs.for_each(|(at, items)| driver.run(at.cast(), items, shape, 0..usize::MAX));
                }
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
        // A task's share of the columns of a packed B may have a width that it does not take.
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
