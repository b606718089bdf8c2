//! The one place that decides how a product is computed: a pure function of the problem, the
//! instruction set and the processor's [`Machine`]. `docs/architecture.md` has it as a table.

mod blocks;
mod cost;
#[cfg(jit)]
mod generated;
#[cfg(feature = "mixed")]
mod narrow;
mod orientation;
mod prefetch;
mod small_k;
mod summation;
#[cfg(test)]
mod tests;

pub(crate) use blocks::even_block;
#[cfg(jit)]
pub(super) use generated::{FEWEST_SLABS, Slabs};
pub(super) use orientation::is_better_transposed;
pub(crate) use orientation::is_dotted;

use super::{
    family::{Factor, Family, Kernels, PanelLayout},
    kernel::{KernelArgs, Prefetch},
    strategy::{AccessToB, Blocks, Driver, MicroKernel, STACK_PANEL_BYTES, Strategy, Summation},
};
use crate::{
    machine::Machine,
    number::{Number, Stored},
    options::Isa,
    problem::{Epilogue, Problem},
    simd::MOST_LANES,
};

/// In bytes.
const PAGE: usize = 4 << 10;
/// An item with no longer side is always one block.
const SMALL_SIDE: usize = 32;

/// What every step of the choice looks at.
struct Facts<'a, F: Family> {
    problem: &'a Problem<F::Sum>,
    machine: &'a Machine,
    m: usize,
    n: usize,
    k: usize,

    /// The instruction set's widest kernels for B as it is stored.
    widest: &'static Kernels<F::B>,
    /// Those that fit the columns.
    fitting: &'static Kernels<F::B>,
}

/// `isa` is the one that B is packed for, if it is.
#[inline(never)]
pub(crate) fn select<F: Family>(
    problem: &Problem<F::Sum>,
    isa: Isa,
    machine: &Machine,
) -> Strategy {
    let [m, n, k] = [problem.rows.len, problem.cols.len, problem.depth.len];
    let widest = F::B::kernels(isa);
    let facts = Facts::<F> { problem, machine, m, n, k, widest, fitting: widest.fitting(n) };
    let mut strategy = Strategy {
        isa,

        driver: Driver::EpilogueOnly,
        kernel: MicroKernel::Tile,
        lanes: facts.fitting.lanes,
        col_grain: (2 * facts.fitting.width()).max(4),
        part_cols: facts.fitting.width().max(4),
        b: AccessToB::InPlace,
        most_rows_in_place: 0,
        pack_a: false,
        // No kernel applies a scale. And kernels differ in how they round alpha and the addends, so a
        // batch-invariant product leaves those to the one pass too.
        defers_epilogue: problem.epilogue.scale || problem.is_batch_invariant,
        blocks: Blocks { items: 1, mc: m, nc: n, cached_cols: n, per_pass: 1 },
        summation: Summation::in_blocks_of(k),
        prefetch: Prefetch::default(),
    };
    if problem.is_empty() || problem.lacks_product() {
        return strategy;
    }

    let is_batch = problem.batch.items > 1;
    if is_batch && !problem.is_batch_invariant && facts.suits_interleaving() {
        strategy.kernel = MicroKernel::Interleaved;
    } else if !facts.take_small_k_in_place(&mut strategy) {
        (strategy.kernel, strategy.b) = facts.kernel();
        strategy.pack_a = facts.must_pack_a(strategy.kernel);
        if strategy.kernel == MicroKernel::Tile {
            facts.pack_what_aliases(&mut strategy);
        }
        if !facts.is_small() {
            facts.cut_into_blocks(&mut strategy);
        }
    }
    // A B that is packed already can be entered only at the start of a panel.
    if problem.packed_for.is_none() {
        let narrowest =
            if strategy.kernel.runs_along_k() { MOST_LANES } else { 2 * strategy.lanes };
        strategy.part_cols = strategy.part_cols.min(narrowest).max(4);
    }
    if is_batch {
        strategy.blocks.items = facts.items_in_l1(&strategy);
    }
    strategy.driver = facts.driver(&mut strategy);
    if strategy.kernel == MicroKernel::Tile {
        facts.drop_loop_over_k(&mut strategy);
    }
    if is_batch || !facts.is_small() {
        strategy.prefetch = facts.prefetch(&strategy);
    }
    strategy
}

impl<F: Family> Facts<'_, F> {
    const SIZE: usize = size_of::<F::Sum>();

    #[cfg_attr(optimised, inline(always))]
    fn is_small(&self) -> bool {
        self.m.max(self.n).max(self.k) <= SMALL_SIDE && self.problem.summed.len == 1
    }

    /// The items lie side by side in every operand, and are enough for half a vector. Fewer will do if a
    /// factor is used once in a long sum, and would have to be gathered for that. Staged sums would not lie so.
    #[cfg_attr(optimised, inline(always))]
    fn suits_interleaving(&self) -> bool {
        let problem = self.problem;
        (problem.batch.inner.len >= self.widest.lanes / 2 || (self.m == 1 && self.k >= 12))
            && self.args().has_interleaved_items()
            && (self.widest.interleaved.is_some() && F::Out::IS_LANE)
            && !(problem.epilogue.scale && problem.epilogue.reads_input())
            && !self.must_pack_a(MicroKernel::Interleaved)
            && (self.k <= blocks::LONGEST_BLOCK && problem.summed.len == 1)
    }

    /// The kind of kernel, and how it gets at a B that fits the caches.
    #[cfg_attr(optimised, inline(always))]
    fn kernel(&self) -> (MicroKernel, AccessToB) {
        let problem = self.problem;
        let in_place = F::B::IS_LANE || self.m <= self.most_rows_that_widen();
        let (has_rows, has_columns) = (problem.cols.strides.b == 1, problem.depth.strides.b == 1);
        if problem.packed_for.is_some() {
            (MicroKernel::Tile, if in_place { AccessToB::Prepacked } else { AccessToB::Packed })
        } else if !problem.is_batch_invariant
            && has_columns
            && (self.n == 1 || !has_rows)
            && let Some(kernel) = self.cheaper_along_k()
        {
            (kernel, AccessToB::InPlace)
        } else if !problem.is_batch_invariant && has_rows && self.suits_gemv(in_place) {
            (MicroKernel::Gemv, AccessToB::InPlace)
        } else {
            (
                MicroKernel::Tile,
                if has_rows && in_place { AccessToB::InPlace } else { AccessToB::Packed },
            )
        }
    }

    /// Widening in registers is done anew for each strip of rows, and by packing only once. Whole
    /// panels hide most of it behind their FMAs.
    #[cfg_attr(optimised, inline(always))]
    fn most_rows_that_widen(&self) -> usize {
        let strip = self.fitting.tiles.get(self.fitting.panel - 1).map_or(0, |tiles| tiles.len());
        match self.fitting.width() {
            width if self.n < width => 2 * strip,
            width if width * Self::SIZE < 256 => 4 * strip,
            _ => 20 * strip,
        }
    }

    /// Lines that lie a multiple of a page apart share one set of L1, and those at half of that two. An operand
    /// that tiles read again and again down such a stride is copied, if it would otherwise have stayed there.
    #[cfg_attr(optimised, inline(always))]
    fn pack_what_aliases(&self, strategy: &mut Strategy) {
        let (&Self { m, n, k, machine, .. }, step) = (self, self.problem.depth.strides);
        let sets = |stride: isize, size: usize| match stride {
            0 => PAGE,
            _ => (PAGE / size).unbounded_shr(stride.trailing_zeros()).max(1),
        };
        let b_sets = sets(step.b, size_of::<F::B>());
        let b_is_crowded = match b_sets {
            1 => k > 2 * blocks::WAYS && m > 12,
            _ => {
                k >= b_sets * blocks::WAYS && m > blocks::ROWS_IN_PLACE && step.b.unsigned_abs() > n
            }
        };
        let b_fits = k.saturating_mul(n) <= machine.l1 / Self::SIZE;
        if b_is_crowded && b_fits && strategy.b == AccessToB::InPlace {
            strategy.b = AccessToB::Packed;
        }
        strategy.pack_a |= (sets(step.a, size_of::<F::A>()) == 1 && k > 2 * blocks::WAYS)
            && n > self.fitting.width();
    }

    /// One row that is too wide for a tile, or for which there is none.
    #[cfg_attr(optimised, inline(always))]
    fn suits_gemv(&self, has_tile: bool) -> bool {
        let is_wide = self.n > 8 * self.widest.lanes && self.k > 8 && !self.is_small();
        self.m == 1 && (is_wide || (!has_tile && self.n >= self.widest.lanes))
    }

    #[cfg_attr(optimised, inline(always))]
    fn must_pack_a(&self, kernel: MicroKernel) -> bool {
        let problem = self.problem;
        // With B conjugated, the kernels conjugate their sums: conj(a) b = conj(a conj(b)).
        (F::Sum::IS_COMPLEX && problem.conjugate_a != problem.conjugate_b)
            || !F::A::IS_LANE
            || kernel == MicroKernel::QuadDots
            || (kernel.runs_along_k() && problem.depth.strides.a != 1)
    }

    /// The simplest loops that can run `strategy`.
    #[cfg_attr(optimised, inline(always))]
    fn driver(&self, strategy: &mut Strategy) -> Driver {
        let (problem, Strategy { blocks, summation, .. }) = (self.problem, *strategy);
        let stores_directly = F::Out::IS_LANE
            && summation.blocks_per_sum == usize::MAX
            && !self.would_take_turns(strategy)
            // The input may be the output, which bare sums would overwrite.
            && !(strategy.defers_epilogue && problem.epilogue.reads_input())
            && (!strategy.kernel.stores_rows() || self.args().has_contiguous_output());
        if !stores_directly {
            debug_assert_ne!(strategy.kernel, MicroKernel::Interleaved);
            return Driver::Staged(self.staging(strategy));
        }
        let is_one_block = blocks.mc >= self.m && blocks.nc >= self.n && summation.kc >= self.k;
        let has_pass = problem.epilogue.activates()
            || (strategy.defers_epilogue && problem.epilogue != Epilogue::IDENTITY);
        if !is_one_block || problem.summed.len > 1 || strategy.pack_a || has_pass {
            return Driver::Blocked;
        }
        if strategy.b == AccessToB::Packed {
            let bytes = PanelLayout::new(self.fitting, self.k, self.n).len() * Self::SIZE;
            if bytes > STACK_PANEL_BYTES || problem.packed_for.is_some() {
                return Driver::Blocked;
            }
            if blocks.items > 1 {
                strategy.blocks.items = blocks.items.min(STACK_PANEL_BYTES / bytes);
            }
        }
        Driver::Direct { spills: self.may_spill(strategy) }
    }

    #[cfg_attr(optimised, inline(always))]
    fn args(&self) -> KernelArgs<F::Sum> {
        KernelArgs::new(self.problem, Prefetch::default())
    }
}
