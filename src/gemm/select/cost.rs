//! Estimated cycles, for the choices that no single threshold makes. The weights count each
//! kernel's loads, shuffles and FMAs, rounded to what the kernels measure.

use super::Facts;
use crate::{
    gemm::{
        family::{Family, Kernels},
        kernel::{DOT_COLS, Gather, LaneMap},
        strategy::MicroKernel,
    },
    number::Number,
};

/// Above this many rows, a copy of A in quads would not stay in L2.
const MOST_QUAD_ROWS: usize = 128;
/// Above this many, wide dot products beside a slow L3 wait for A longer than a copy of B takes.
const MOST_WAITING_ROWS: usize = 32;
/// Above this many, even fast dot products lose more by fetching A from L2 than a copy of B takes.
const MOST_FAST_ROWS: usize = 64;

impl<F: Family> Facts<'_, F> {
    /// The cycles that a core takes for each FMA, load or shuffle of these kernels' vector.
    #[cfg_attr(optimised, inline(always))]
    fn slot(&self, kernels: &Kernels<F::B>) -> f32 {
        if kernels.lanes * Self::SIZE > self.machine.datapath { 1.0 } else { 0.5 }
    }

    /// Wide vectors that straddle cache lines come from L1 as fast as dot products use them.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn has_fast_dots(&self) -> bool {
        self.widest.lanes * Self::SIZE == 64
            && self.machine.datapath == 64
            && !self.machine.straddles_slowly
    }

    /// For a B whose columns are contiguous: the dot-product kernel that beats packing it, if any.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn cheaper_along_k(&self) -> Option<MicroKernel> {
        let (&Self { m, n, k, .. }, lanes) = (self, self.widest.lanes);
        match (m, n) {
            (1, 1) => (k >= lanes).then_some(MicroKernel::Dot),
            (1, _) => (k >= lanes).then_some(MicroKernel::Dots),
            // With a short k, adding across the lanes costs more than the products do. For a small item,
            // making the estimate would take longer than it could save.
            _ if k < 16 || self.is_small() => None,
            // Generated tiles run down the columns of such an A, which dot products would copy.
            _ if (cfg!(x86_simd) && self.problem.rows.strides.a == 1 && m >= 4)
                && (2..=2 * m).contains(&n)
                && self.args().has_contiguous_output() =>
            {
                None
            }
            _ => self.cheapest_for_columns(),
        }
    }

    fn cheapest_for_columns(&self) -> Option<MicroKernel> {
        let (&Self { m, n, k, widest, fitting, machine, .. }, slot) =
            (self, self.slot(self.widest));
        let [rows, cols, depth] = [m as f32, n.next_multiple_of(DOT_COLS) as f32, k as f32];
        let (steps, group) = (widest.vectors(k) as f32, widest.lanes.div_ceil(4));
        // A complex product is two FMAs, beside which all else counts for less.
        let product = if F::Sum::IS_COMPLEX { 2.0 } else { 1.0 };

        // Such vectors come with 32 registers, and take more shuffles to transpose.
        let is_wide = widest.lanes * Self::SIZE == 64;
        let waits = (m > MOST_WAITING_ROWS && n >= 2 * widest.lanes)
            || (m > MOST_QUAD_ROWS && n >= widest.lanes);
        let outgrows_l1 = self.has_fast_dots() && m > MOST_FAST_ROWS && n >= 2 * widest.lanes;
        if (is_wide && machine.has_slow_l3 && waits) || outgrows_l1 {
            return None;
        }
        // Packing is the one phase in which nothing hides the wait for B.
        let transposition = match k.saturating_mul(n).saturating_mul(size_of::<F::B>()) {
            bytes if bytes > machine.l2 / 2 => 10.0,
            _ if is_wide => 4.2,
            _ => 3.5,
        };
        // One copy serves all items that share B.
        let inner = &self.problem.batch.inner;
        let is_shared = inner.strides.b == 0 && inner.strides.c != 0;
        let transposition =
            if is_shared { transposition / inner.len as f32 } else { transposition };
        // A tile of one vector has a load for each FMA.
        let half = if fitting.ends_in_half(n) && slot == 1.0 { 0.4 } else { 0.0 };
        let vectors = (fitting.vectors(n) as f32 - half).max(1.3);
        let tiles = depth * vectors * self.slot(fitting) * (rows * product + transposition) + 40.0;

        let copy_of_a =
            if self.problem.depth.strides.a == 1 { 0.0 } else { rows * steps * 5.0 * slot };
        // With more rows than one tile has, A's vectors come from L2. Narrow vectors have low
        // tiles.
        let step = product
            + match widest.lanes * Self::SIZE {
                ..=16 => 0.8,
                _ if m <= 6 || (!is_wide && m.saturating_mul(k) <= machine.l1 / 2 / Self::SIZE) => {
                    0.1
                }
                _ => 0.25,
            };
        let reduction = product * widest.lanes.ilog2().clamp(1, 3) as f32;
        // Narrow vectors have tiles for the columns that are left over.
        let exact = if self.has_narrow_tiles() { cols.min(n as f32 + 0.5) } else { cols };
        let dots = rows * exact * slot * (steps * step + reduction) + copy_of_a;

        let has_quads = widest.few_rows().quad_dots.is_some() && size_of::<F::A>() == Self::SIZE;
        // Four rows to a vector still save passes over the lanes, where k takes several blocks.
        let quads_help = !self.has_fast_dots() || (group == 4 && m > 6 && k >= 1024);
        let quads = if has_quads && quads_help && (4..=MOST_QUAD_ROWS).contains(&m) {
            let copy_of_a =
                rows * depth * if self.problem.depth.strides.a == 1 { 0.35 } else { 1.5 };
            let (step, result) = if is_wide { (1.03, 1.3) } else { (1.15, 3.5) };
            let steps = k.div_ceil(4) as f32 / group as f32;
            m.next_multiple_of(group) as f32 * cols * slot * (steps * step + result)
                + copy_of_a
                + 150.0
        } else {
            f32::INFINITY
        };
        (dots.min(quads) < tiles).then_some(if dots <= quads {
            MicroKernel::Dots
        } else {
            MicroKernel::QuadDots
        })
    }

    /// Whether permutes beat the small-k kernel of `kernels`, which must both take the problem.
    pub(super) fn permutes_pay(&self, kernels: &Kernels<F::B>) -> bool {
        let (&Self { m, n, k, widest, .. }, args) = (self, self.args());
        let items = self.problem.batch.inner.len;
        let map = LaneMap::new(&args, [items, m, n], widest.lanes);
        // The kernel reads each vector's input before it stores the one before, but after all others. An
        // item's last rows overlap more.
        let is_clear = 2 * map.rows * n >= widest.lanes && map.groups >= 8;
        if self.stalls_on_masks(widest) && !is_clear {
            return false;
        }
        let (depth, [wide, narrow]) = (k as f32, [self.slot(widest), self.slot(kernels)]);

        let vectors_of_c = (map.groups + usize::from(map.last_rows > 0)) as f32;
        let picking_b = match map.gather {
            Gather::Rows => 2.6 * depth,
            Gather::Windows => map.windows as f32 * (1.4 * depth + 2.5),
        };
        let round = wide * (vectors_of_c * (1.7 * depth + 3.0) + picking_b) + 4.0;

        let (block, lanes) = (16 / Self::SIZE, kernels.lanes as f32);
        let loading_b = match args.col.b {
            1 => 1.4 * depth * narrow,
            _ if k < block => 0.75 * depth * lanes,
            _ => k.div_ceil(block) as f32 * (0.75 * lanes + 2.0 * block as f32 * narrow),
        };
        let small_k = m as f32 * narrow * (depth + 2.6) + loading_b + 2.0;

        // The indices and masks are made anew for each run of items.
        items as f32 * (small_k - round / map.items as f32) > 400.0
    }
}
