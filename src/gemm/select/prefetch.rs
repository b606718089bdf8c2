//! What the kernels ask for ahead of its use, where the processor would not do so in time.

use super::Facts;
use crate::{
    gemm::{
        family::Family,
        kernel::{DOT_COLS, Prefetch},
        strategy::{AccessToB, Blocks, MicroKernel, Strategy},
    },
    problem::Strides,
    simd::CACHE_LINE,
};

/// How far ahead of a stream its cache lines are asked for, in bytes.
const DISTANCE: usize = 2 << 10;

impl<F: Family> Facts<'_, F> {
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn prefetch(&self, strategy: &Strategy) -> Prefetch {
        // It has no such instruction, and the loops would be cut up for nothing.
        if cfg!(target_family = "wasm") {
            return Prefetch::default();
        }
        let &Self { m, n, k, problem, machine, .. } = self;
        if matches!(strategy.kernel, MicroKernel::Dots | MicroKernel::QuadDots) {
            // The hardware follows long columns by itself, and loses its way among short ones.
            let size = size_of::<F::B>();
            let helps = problem.cols.strides.b == k as isize && k <= 1024 / size;
            let b = if helps { (DISTANCE / size).max(2 * DOT_COLS * k) } else { 0 };
            return Prefetch { b: b as isize, ..Prefetch::default() };
        }
        let Blocks { mc, nc, .. } = strategy.blocks;
        if matches!(strategy.b, AccessToB::Streamed | AccessToB::Prepacked) && mc >= m && nc < n {
            // The next block of B. From a near cache, one strip of rows is better off without.
            let helps = (m > 8 && k >= 128)
                || (self.b_is_far() && (m > 6 || strategy.b == AccessToB::Streamed));
            // The hardware follows a wide panel by itself, if not in time from a slow L3. Two would stay
            // only in a large L2.
            let is_late = self.waits_on_l3() && machine.l2 >= 2 << 20;
            let helps = (helps && !self.is_followed())
                && (strategy.b == AccessToB::Streamed
                    || self.fitting.width() * Self::SIZE < 256
                    || is_late);
            let b = problem.cols.strides.b.wrapping_mul(nc as isize);
            return Prefetch {
                b,
                period: if helps && strategy.summation.kc > self.streams() { m } else { 0 },
                ..Prefetch::default()
            };
        }
        let item_bytes = (m + n).saturating_mul(k).saturating_add(m * n).saturating_mul(Self::SIZE);
        let a_lines = || {
            let tiles = n.min(nc).div_ceil(self.fitting.width());
            let most = if self.waits_on_l3() { 4 } else { 8 };
            strategy.summation.kc.div_ceil(CACHE_LINE / Self::SIZE * tiles).min(most)
        };
        if item_bytes > machine.l2 / 4 {
            // The next strip of A, and the tile's own C.
            let a = problem.rows.strides.a.wrapping_mul(6);
            let rows = strategy.summation.kc >= 64 && m > 8;
            return Prefetch { a, rows, a_lines: a_lines(), ..Prefetch::default() };
        }
        let comes_from_memory = item_bytes.saturating_mul(problem.batch.items) > machine.l3 / 4 * 3;
        if comes_from_memory && item_bytes <= machine.l1 / 2 && strategy.b != AccessToB::Packed {
            let items = (3 * DISTANCE).div_ceil(item_bytes);
            let Strides { a, b, c, .. } = problem.batch.inner.strides.wrapping_mul(items);
            return Prefetch { a, b, c, rows: true, a_lines: a_lines(), period: m };
        }
        Prefetch::default()
    }
}
