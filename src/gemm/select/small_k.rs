//! The choice among the kernels that have no loop over k. They give the bits of tiles, so it may
//! depend on the batch.

use super::{Facts, PAGE, SMALL_SIDE, blocks::ROW_BLOCK};
use crate::{
    gemm::{
        family::{Factor, Family, Kernels},
        kernel::{KernelArgs, LaneMap},
        strategy::{AccessToB, Driver, MicroKernel, Strategy},
    },
    number::{Number, Stored},
};

/// Down a strip, each row of C is a stream of stores. The hardware keeps up with this many from
/// memory, and from L3.
const FEW_STRIP_ROWS: usize = 12;
const MOST_STRIP_ROWS: usize = 48;
/// With fewer rows than this in a run of items, permutes cannot earn their indices.
const FEWEST_PERMUTED_ROWS: usize = SMALL_SIDE + 1;

/// Whether so many `rows` of C fall into the same few sets of L1, and k is too short to hide that from a
/// kernel that goes down them.
#[cfg_attr(optimised, inline(always))]
pub(super) fn rows_collide<W>(args: &KernelArgs<W>, rows: usize) -> bool {
    (rows > FEW_STRIP_ROWS && args.depth <= 8)
        && args.row.c.unsigned_abs().is_multiple_of(PAGE / 2 / size_of::<W>())
}

impl<F: Family> Facts<'_, F> {
    /// A small-k kernel goes down each strip in turn, which suits only short rows or few of them.
    #[cfg_attr(optimised, inline(always))]
    fn suits_strips<B: Stored>(&self, kernels: &Kernels<B>) -> bool {
        let &Self { m, n, k, problem, machine, .. } = self;
        let vectors = kernels.vectors(n);
        // Strips take two whole vectors, where a tile could take one or a half. Only a tile needs a
        // copy of a transposed B, though.
        let has_half = kernels.ends_in_half(n) && kernels.lanes * Self::SIZE > machine.datapath;
        let is_wasteful = matches!(vectors, 3 | 5 | 7) || (vectors == 2 && has_half && k > 4);
        if is_wasteful && (problem.cols.strides.b == 1 || m > FEW_STRIP_ROWS) {
            return false;
        }
        // B then fills twelve of AVX2's sixteen registers, and leaves too few for adding an input.
        let is_crowded = [kernels.lanes * Self::SIZE, vectors, k] == [32, 2, 6];
        if is_crowded && problem.epilogue.reads_input() && problem.cols.strides.b == 1 {
            return false;
        }
        if n < kernels.lanes && self.stalls_on_masks(kernels) {
            return false;
        }
        // The longer k is, the less a tile's stores weigh against its better use of loads.
        let c_is_near = m.saturating_mul(n) <= machine.l3 / 6 / Self::SIZE;
        (vectors <= 2 || m <= FEW_STRIP_ROWS)
            || (k <= 8 && vectors <= 8)
            || (k <= 8 && m <= MOST_STRIP_ROWS && c_is_near && !rows_collide(&self.args(), m))
    }

    /// A load waits for a masked store whose whole vector it would overlap, as a row of the input does
    /// the row of C before it. A tile reads all its rows first.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn stalls_on_masks<B: Stored>(&self, kernels: &Kernels<B>) -> bool {
        (kernels.lanes * Self::SIZE == 64 && self.problem.epilogue.reads_input())
            && self.problem.rows.strides.c.unsigned_abs() < kernels.lanes
    }

    /// Takes a kernel that keeps B in registers and needs no copy of anything, if there is one.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn take_small_k_in_place(&self, strategy: &mut Strategy) -> bool {
        let (&Self { m, n, k, problem, widest, .. }, args) = (self, self.args());
        let is_plain = (F::A::IS_LANE && F::B::IS_LANE && F::Out::IS_LANE)
            && !strategy.defers_epilogue
            && (args.has_contiguous_output() && args.is_simple_but_for_bias())
            && (args.step.a == 1 && (args.col.b == 1 || args.step.b == 1) && !args.packed)
            && !self.must_pack_a(MicroKernel::SmallK)
            && (self.is_small() || (problem.summed.len == 1 && !problem.epilogue.activates()));
        let kernels = self.fitting;
        if !(is_plain && kernels.small_k([n, k], false).is_some() && self.suits_strips(kernels)) {
            return false;
        }
        strategy.kernel = match self.square(kernels, &args) {
            Some(square) if args.col.b == 1 && !problem.epilogue.activates() => square,
            _ if m.saturating_mul(problem.batch.inner.len) >= FEWEST_PERMUTED_ROWS
                // Listed items come one at a time.
                && (args.item.c != 0 || problem.batch.items == 1)
                && k <= widest.permuted.len()
                && LaneMap::exists(&args, n, widest.lanes)
                && self.permutes_pay(kernels) =>
            {
                MicroKernel::Permuted
            }
            _ if !args.is_simple_but_for_a_row() => return false,
            _ => MicroKernel::SmallK,
        };
        // Without blocks of rows, each further strip would be a pass over all of A and C.
        if !self.is_small() && kernels.vectors(n) > 2 {
            strategy.blocks.mc = m.min(ROW_BLOCK);
        }
        true
    }

    #[cfg_attr(optimised, inline(always))]
    fn square<B: Stored>(
        &self,
        kernels: &Kernels<B>,
        args: &KernelArgs<F::Sum>,
    ) -> Option<MicroKernel> {
        let is_dense = [args.row.a, args.row.c] == [self.k as isize; 2];
        match [self.m, self.n, self.k] {
            _ if kernels.squares.is_none() || !is_dense || self.problem.epilogue.bias => None,
            [2, 2, 2] if args.step.b == 2 => Some(MicroKernel::Square2),
            [m, 4, 4] if m >= 4 => Some(MicroKernel::Square4),
            _ => None,
        }
    }

    /// Whether the small-k kernel may store a row that is narrower than its vector as a whole one.
    /// With masks that gains nothing, unless B has to be transposed.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn may_spill(&self, strategy: &Strategy) -> bool {
        let (args, m, n, k) = (self.args(), self.m as isize, self.n as isize, self.k as isize);
        let is_transposed = [args.step.b, args.col.b] == [1, k];
        (self.problem.batch.items > 1 && strategy.kernel == MicroKernel::SmallK)
            && (strategy.b == AccessToB::InPlace
                && !args.linear.reads_input()
                && !args.linear.has_bias())
            && self.n < strategy.lanes
            && (is_transposed
                || ([args.step.b, args.col.b] == [n, 1] && strategy.lanes * Self::SIZE <= 32))
            && [args.item.b, args.row.c, args.item.c] == [k * n, n, m * n]
    }

    /// Replaces tiles that work on copies or in blocks with the small-k kernel, where it takes
    /// them.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn drop_loop_over_k(&self, strategy: &mut Strategy) {
        let (kernels, args) = (F::Sum::kernels(strategy.isa).fitting(strategy.lanes), self.args());
        let has_simple_epilogue = match strategy.driver {
            Driver::Staged(_) => !(F::Sum::IS_COMPLEX && self.problem.conjugate_b),
            _ => args.is_simple_but_for_a_row(),
        };
        if kernels.small_k([self.n, self.k], strategy.b.is_in_panels()).is_some()
            && (self.suits_strips(kernels) && has_simple_epilogue)
            && (F::B::IS_LANE || strategy.b == AccessToB::Packed)
            && (args.step.a == 1 || strategy.pack_a)
        {
            strategy.kernel = MicroKernel::SmallK;
        }
    }
}
