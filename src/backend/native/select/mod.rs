//! The one place that decides how a product is computed: a pure function of the problem, the
//! instruction set and the processor's [`Tuning`]. `docs/architecture.md` has it as a table.

mod blocks;
mod cost;
mod prefetch;
#[cfg(test)]
mod tests;

use super::{
    family::{Factor, Family, Kernels, PanelLayout},
    kernel::{KernelArgs, Prefetch},
    strategy::{AccessToB, Blocks, Driver, MicroKernel, STACK_PANEL_BYTES, Strategy, Summation},
};
use crate::{
    cpu::Tuning,
    number::{Number, Stored},
    options::Isa,
    problem::Problem,
};

/// An item with no longer side is always one block.
const SMALL_SIDE: usize = 32;

/// A single item this small is decided without a division, since the choice can outweigh it.
#[inline(always)]
pub(super) fn is_small<W>(problem: &Problem<W>) -> bool {
    problem.rows.len.max(problem.cols.len).max(problem.depth.len) <= SMALL_SIDE
        && problem.summed.len == 1
}

/// What every step of the choice looks at.
struct Facts<'a, F: Family> {
    problem: &'a Problem<F::Sum>,
    tuning: &'a Tuning,
    m: usize,
    n: usize,
    k: usize,
    /// The instruction set's widest kernels for B as it is stored.
    widest: &'static Kernels<F::B>,
    /// Those that fit the columns.
    fitting: &'static Kernels<F::B>,
}

/// `isa` is the one that B is packed for, if it is.
#[inline(always)]
pub(super) fn select<F: Family>(problem: &Problem<F::Sum>, isa: Isa, tuning: &Tuning) -> Strategy {
    let [m, n, k] = [problem.rows.len, problem.cols.len, problem.depth.len];
    let widest = F::B::kernels(isa);
    let facts = Facts::<F> { problem, tuning, m, n, k, widest, fitting: widest.fitting(n) };
    let mut strategy = Strategy {
        isa,
        driver: Driver::EpilogueOnly,
        kernel: MicroKernel::Tile,
        lanes: facts.fitting.lanes,
        col_grain: (2 * facts.fitting.width()).max(4),
        b: AccessToB::InPlace,
        pack_a: false,
        blocks: Blocks { items: 1, mc: m, nc: n, span: n },
        summation: Summation { kc: k, blocks_per_piece: usize::MAX },
        prefetch: Prefetch::default(),
    };
    if problem.is_empty() || problem.lacks_product() {
        return strategy;
    }

    (strategy.kernel, strategy.b) = facts.kernel();
    strategy.pack_a = facts.must_pack_a(strategy.kernel);
    if !is_small(problem) {
        facts.cut_into_blocks(&mut strategy);
    }
    if problem.batch.items > 1 {
        strategy.blocks.items = facts.items_in_l1(&strategy);
    }
    strategy.driver = facts.driver(&mut strategy);
    if strategy.kernel == MicroKernel::Tile {
        facts.drop_loop_over_k(&mut strategy);
    }
    if problem.batch.items > 1 || !is_small(problem) {
        strategy.prefetch = facts.prefetch(&strategy);
    }
    strategy
}

impl<F: Family> Facts<'_, F> {
    const SIZE: usize = size_of::<F::Sum>();

    /// The kind of kernel, and how it gets at a B that fits the caches.
    #[inline(always)]
    fn kernel(&self) -> (MicroKernel, AccessToB) {
        let problem = self.problem;
        // Widening in registers is done anew for each strip of rows, and by packing only once.
        let strip = self.fitting.tiles.get(self.fitting.panel - 1).map_or(0, |tiles| tiles.len());
        let in_place = F::B::IS_LANE || self.m <= 2 * strip;
        let (has_rows, has_columns) = (problem.cols.strides.b == 1, problem.depth.strides.b == 1);
        if problem.packed_for.is_some() {
            (MicroKernel::Tile, if in_place { AccessToB::Prepacked } else { AccessToB::Packed })
        } else if has_columns
            && (self.n == 1 || !has_rows)
            && let Some(kernel) = self.cheaper_along_k()
        {
            (kernel, AccessToB::InPlace)
        } else if has_rows && self.suits_gemv(in_place) {
            (MicroKernel::Gemv, AccessToB::InPlace)
        } else {
            (
                MicroKernel::Tile,
                if has_rows && in_place { AccessToB::InPlace } else { AccessToB::Packed },
            )
        }
    }

    /// One row that is too wide for a tile, or for which there is none.
    #[inline(always)]
    fn suits_gemv(&self, has_tile: bool) -> bool {
        let is_wide = self.n > 8 * self.widest.lanes && self.k > 8 && !is_small(self.problem);
        self.m == 1 && (is_wide || (!has_tile && self.n >= self.widest.lanes))
    }

    #[inline(always)]
    fn must_pack_a(&self, kernel: MicroKernel) -> bool {
        let problem = self.problem;
        // With B conjugated, the kernels conjugate their sums: conj(a) b = conj(a conj(b)).
        (F::Sum::IS_COMPLEX && problem.conjugate_a != problem.conjugate_b)
            || !F::A::IS_LANE
            || kernel == MicroKernel::QuadDots
            || (kernel.runs_along_k() && problem.depth.strides.a != 1)
    }

    /// The simplest loops that can run `strategy`.
    #[inline(always)]
    fn driver(&self, strategy: &mut Strategy) -> Driver {
        let (problem, Strategy { blocks, summation, .. }) = (self.problem, *strategy);
        let stores_directly = F::Out::IS_LANE
            && summation.blocks_per_piece == usize::MAX
            && (strategy.kernel.runs_along_k() || self.args().has_contiguous_output());
        if !stores_directly {
            return Driver::Staged(self.staging(strategy));
        }
        let is_one_block = blocks.mc >= self.m && blocks.nc >= self.n && summation.kc >= self.k;
        if !is_one_block || problem.summed.len > 1 || strategy.pack_a || problem.epilogue.relu {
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
        Driver::Direct { spills: false }
    }

    /// Replaces tiles with a kernel that keeps B in registers, where there is one.
    #[inline(always)]
    fn drop_loop_over_k(&self, strategy: &mut Strategy) {
        let (&Self { m, n, k, .. }, args) = (self, self.args());
        let kernels = F::Sum::kernels(strategy.isa).fitting(n);
        let has_simple_epilogue = match strategy.driver {
            Driver::Staged(_) => !(F::Sum::IS_COMPLEX && self.problem.conjugate_b),
            _ => args.has_simple_epilogue(),
        };
        // It goes down each strip in turn, which suits only short rows or few of them.
        let is_short = kernels.vectors(n) <= (if kernels.panel == 2 { 8 } else { 2 }) || m <= 4;
        if kernels.small_k(n, k).is_none()
            || !(is_short && has_simple_epilogue)
            || !(F::B::IS_LANE || strategy.b == AccessToB::Packed)
            || !(args.step.a == 1 || strategy.pack_a)
        {
            return;
        }
        strategy.kernel = MicroKernel::SmallK;
        let Driver::Direct { spills } = &mut strategy.driver else { return };

        let (in_place, side) = (strategy.b == AccessToB::InPlace, k as isize);
        if kernels.squares.is_some() && n == k && args.row.a == side && args.row.c == side {
            if (m, k, args.step.b) == (2, 2, 2) && in_place {
                strategy.kernel = MicroKernel::Square2;
            } else if m >= 4 && k == 4 {
                strategy.kernel = MicroKernel::Square4;
            }
        }
        *spills = self.problem.batch.items > 1
            && (strategy.kernel == MicroKernel::SmallK && in_place && !args.linear.reads_input())
            && (n < kernels.lanes && kernels.lanes * Self::SIZE <= 32)
            && [args.step.b, args.item.b, args.row.c, args.item.c]
                == [n, k * n, n, m * n].map(|len| len as isize);
    }

    #[inline(always)]
    fn args(&self) -> KernelArgs<F::Sum> {
        KernelArgs::new(self.problem, Prefetch::default())
    }
}
