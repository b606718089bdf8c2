//! What the kernels ask for ahead of its use, where the processor would not do so in time.

use super::Facts;
use crate::{
    backend::native::{
        family::Family,
        kernel::{DOT_COLS, Prefetch},
        strategy::{AccessToB, MicroKernel, Strategy},
    },
    problem::Strides,
    simd::CACHE_LINE,
};

/// How far ahead of a stream its cache lines are asked for, in bytes.
const DISTANCE: usize = 2 << 10;

impl<F: Family> Facts<'_, F> {
    pub(super) fn prefetch(&self, strategy: &Strategy) -> Prefetch {
        let &Self { m, n, k, problem, tuning, .. } = self;
        if matches!(strategy.kernel, MicroKernel::Dots | MicroKernel::QuadDots) {
            // The hardware follows four long columns by itself, unless many rows slow the loop.
            let size = size_of::<F::B>();
            let helps = problem.cols.strides.b == k as isize && (k <= 1024 / size || m > 2);
            let b = if helps { (DISTANCE / size).max(k.saturating_mul(DOT_COLS)) } else { 0 };
            return Prefetch { b: b as isize, ..Prefetch::default() };
        }
        let item_bytes = (m + n).saturating_mul(k).saturating_add(m * n).saturating_mul(Self::SIZE);
        let a_lines = || {
            let tiles = n.min(strategy.blocks.nc).div_ceil(self.fitting.width());
            strategy.summation.kc.div_ceil(CACHE_LINE / Self::SIZE * tiles).min(8)
        };
        if item_bytes > tuning.l2 / 4 {
            // The next strip of A, and the tile's own C.
            let a = problem.rows.strides.a.wrapping_mul(6);
            let rows = strategy.summation.kc >= 64 && m > 8;
            return Prefetch { a, rows, a_lines: a_lines(), ..Prefetch::default() };
        }
        let comes_from_memory = item_bytes.saturating_mul(problem.batch.items) > tuning.l3 / 4 * 3;
        if comes_from_memory && item_bytes <= tuning.l1 / 2 && strategy.b != AccessToB::Packed {
            let items = (3 * DISTANCE).div_ceil(item_bytes);
            let Strides { a, b, c, .. } = problem.batch.inner.strides.wrapping_mul(items);
            return Prefetch { a, b, c, rows: true, a_lines: a_lines(), b_rows: k.div_ceil(m) };
        }
        Prefetch::default()
    }
}
