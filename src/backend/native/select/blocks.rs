//! The size of each block, from the cache that it has to stay in.

use super::Facts;
use crate::{
    backend::native::{
        family::Family,
        strategy::{AccessToB, MicroKernel, Staging, Strategy},
    },
    simd::CACHE_LINE,
};

/// Where no cache asks for blocks along k, accuracy does: one running `f32` sum stalls at 2^24.
const LONGEST_BLOCK: usize = 4096;
/// For the same reason, more blocks than this are added in pieces.
const MOST_BLOCKS: usize = 256;
const MOST_PIECES: usize = 64;
/// About this many columns of C get all of k before the next ones do, so that few rows stay cached.
const SPAN: usize = 4096;
/// The rows of A that are packed at once, or that are covered before the next columns are.
const ROW_BLOCK: usize = 96;
/// Up to this many rows, a large B is read once, where it lies.
const FEW_ROWS: usize = 24;
/// The rows of such a B that are read side by side, each a stream for the hardware prefetcher.
const STREAMS: usize = 16;
/// Hardware prefetchers stop at the end of one, in bytes.
const PAGE: usize = 4 << 10;

impl<F: Family> Facts<'_, F> {
    /// Sets the order of summation and then the blocks, and packs what they show to be worth it.
    pub(super) fn cut_into_blocks(&self, strategy: &mut Strategy) {
        match strategy.kernel {
            MicroKernel::Gemv => strategy.summation.kc = LONGEST_BLOCK,
            kernel if kernel.runs_along_k() => self.blocks_for_dots(strategy),
            _ => self.blocks_for_tiles(strategy),
        }
        let Strategy { blocks, summation, .. } = strategy;
        summation.kc = summation.kc.min(self.k);
        if strategy.pack_a {
            let most = self.tuning.l2 / 2 / Self::SIZE / summation.kc;
            blocks.mc = blocks.mc.min(most.max(1));
        }
        blocks.nc = blocks.nc.next_multiple_of(strategy.col_grain);
        blocks.span = blocks.nc.max(SPAN / blocks.nc * blocks.nc);

        let count = self.k.div_ceil(summation.kc).saturating_mul(self.problem.summed.len);
        if count > MOST_BLOCKS {
            summation.blocks_per_piece = count.div_ceil(MOST_PIECES).max(MOST_BLOCKS / 4);
        }
    }

    /// A block of A stays in L1 while columns of B pass by.
    fn blocks_for_dots(&self, strategy: &mut Strategy) {
        let a_block = self.tuning.l1 * 3 / 4 / Self::SIZE;
        // Few rows use each column so briefly that only the length of the sums sets a limit.
        let most = if self.m <= 3 { a_block / 2 } else { a_block / 16 };
        let kc = even_block(self.k, most, self.widest.lanes);
        strategy.summation.kc = kc;
        if strategy.kernel != MicroKernel::QuadDots {
            strategy.blocks.mc = even_block(self.m, (a_block / kc).max(3), 1);
            strategy.blocks.nc = (self.tuning.l2 / 4 / Self::SIZE / kc).max(1);
        }
    }

    /// A block of B stays in L2 while strips of A, each in L1, cross it.
    fn blocks_for_tiles(&self, strategy: &mut Strategy) {
        let (&Self { m, n, k, fitting, tuning, .. }, step) = (self, self.problem.depth.strides);
        let Strategy { blocks, summation, b, pack_a, .. } = strategy;
        let in_place = *b == AccessToB::InPlace;
        let has_rows = *b != AccessToB::Packed;

        // Rows that straddle cache lines cost more to fetch, for each strip of A anew.
        let straddles =
            m > ROW_BLOCK / 2 && !step.b.unsigned_abs().is_multiple_of(CACHE_LINE / Self::SIZE);
        let most = tuning.l2 * 7 / 32 / size_of::<F::B>() / (1 + usize::from(straddles));
        let b_is_small = k.saturating_mul(n) <= most;
        // Read down its columns, A would use a sliver of each cache line, many times over.
        let a_is_scattered = step.a.unsigned_abs() >= 256 / Self::SIZE && n >= 6 * fitting.width();

        if has_rows && b_is_small && m <= 2 * ROW_BLOCK && !a_is_scattered {
            summation.kc = even_block(k, LONGEST_BLOCK, 16);
        } else if in_place && n > 8 * fitting.lanes && m <= FEW_ROWS {
            (*b, blocks.nc, summation.kc) =
                (AccessToB::Streamed, PAGE / size_of::<F::B>(), STREAMS);
        } else if has_rows && m <= 6 {
            // One strip of A reads B once: there is nothing to keep in a cache.
            summation.kc = LONGEST_BLOCK;
        } else {
            // A B that is packed already has no copy to keep small, and longer blocks save passes
            // over C.
            let bytes = tuning.l1 / 32 * if *b == AccessToB::Prepacked { 3 } else { 2 };
            summation.kc = even_block(k, bytes / Self::SIZE, 16);
            let cols = tuning.l2 / 2 / Self::SIZE / summation.kc;
            blocks.nc = even_block(n, cols.max(1), strategy.col_grain);
            blocks.mc = ROW_BLOCK;
            *pack_a |= a_is_scattered;
            if in_place && !b_is_small && n > fitting.lanes {
                *b = AccessToB::Packed;
            }
        }
    }

    /// How many items to take at a time, so that a second kernel finds them in L1.
    #[inline]
    pub(super) fn items_in_l1(&self, strategy: &Strategy) -> usize {
        let (m, n) = (self.m.min(strategy.blocks.mc), self.n.min(strategy.blocks.nc));
        let elements = (m + n).saturating_mul(strategy.summation.kc).saturating_add(m * n);
        (self.tuning.l1 / 4 / Self::SIZE / elements).max(1)
    }

    /// The sums stay in L2. Each block of rows packs B again, and each block of columns A.
    #[inline]
    pub(super) fn staging(&self, strategy: &Strategy) -> Staging {
        let room = self.tuning.l2 / 2 / Self::SIZE;
        let rows = even_block(self.m, 4 * ROW_BLOCK, 12);
        let widest = (room / rows).min(SPAN);
        // Whole blocks of B, where those are narrower.
        let grain = if strategy.blocks.nc <= widest { strategy.blocks.nc } else { 1 };
        let cols = (widest / grain * grain).max(1).next_multiple_of(strategy.col_grain);
        let items = room / (rows * cols.min(self.n));
        Staging { items: items.clamp(1, strategy.blocks.items), rows, cols }
    }
}

/// The size, a multiple of `grain`, of the fewest equal blocks of about `most` that make `len`.
#[inline]
fn even_block(len: usize, most: usize, grain: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(grain) }
}
