//! Partial sums. They let threads share a small output, and keep a very long sum accurate. Their
//! number depends on the item's shape and strides alone.

use core::ops::Range;

use super::blocks::LONGEST_BLOCK;
use crate::{gemm::strategy::Summation, problem::Problem};

/// For accuracy, this many blocks or more are never one running sum.
const MOST_BLOCKS: usize = 256;
const MOST_SUMS: usize = 64;
/// An output with no more elements is too small for many threads to share.
const SMALL_OUTPUT: usize = 1 << 16;
/// The least that a partial sum of such an output reads, in bytes, and the most that all write.
const READ_BYTES: usize = 128 << 10;
const WRITTEN_BYTES: usize = 2 << 20;
/// The fewest terms of a partial sum: for the smallest outputs, and for those that threads could cut
/// instead, where adding the sums must cost one thread next to nothing.
const FEWEST_TERMS: [usize; 2] = [512, 2048];
/// So many partial sums of a tile with very few sums of its own keep its FMAs from waiting on each other.
const ABREAST: usize = 4;
/// The depths that have them. A longer one would have too many to be added accurately one after another.
pub(super) const DEPTHS_ABREAST: Range<usize> = ABREAST * FEWEST_TERMS[0]..1 << 22;

/// Of a partial sum that is there for threads.
fn fewest_terms<W>(problem: &Problem<W>) -> usize {
    let ([m, n], [few, many]) = ([problem.rows.len, problem.cols.len], FEWEST_TERMS);
    let (k, is_plain) = (problem.depth.len, problem.packed_for.is_none());
    let has_rows = is_plain && problem.cols.strides.b == 1;
    let has_columns = is_plain && problem.depth.strides.b == 1;
    match k >= many {
        // Few rows wait for B, which each thread reads fastest in whole rows or in whole columns.
        true if m <= 32 && n >= 64 && has_rows => few / 2,
        true if m <= 32 && n >= 1024 && has_columns && k < 2 * LONGEST_BLOCK => k,
        true if m <= 32 && n > 256 => many,
        true if m.saturating_mul(n) <= SMALL_OUTPUT / 2 => few,
        _ => m.max(n).saturating_mul(8).clamp(few, many),
    }
}

impl Summation {
    /// Equal partial sums that go abreast, and one more for the rest of `k`.
    pub(super) fn abreast(k: usize) -> Self {
        let sums = (1 << (k / FEWEST_TERMS[0]).ilog2()).min(ABREAST * MOST_SUMS);
        let sums = sums.max(k.div_ceil(LONGEST_BLOCK).next_multiple_of(ABREAST));
        Self { kc: k / sums, blocks_per_sum: 1, is_shared_out: true, abreast: ABREAST }
    }

    /// Gives `problem` the partial sums that it needs. If `kc` changes, it is a multiple of `grain`.
    pub(super) fn split<W>(&mut self, problem: &Problem<W>, grain: usize) {
        let [m, n, k] = [problem.rows.len, problem.cols.len, problem.depth.len];
        let room = match m.saturating_mul(n) {
            elements @ 1..=SMALL_OUTPUT => WRITTEN_BYTES / (elements * size_of::<W>()),
            _ => 0,
        };

        let terms = k.saturating_mul(problem.summed.len);
        let sums = (terms / fewest_terms(problem))
            .min(terms.saturating_mul(m + n).saturating_mul(size_of::<W>()) / READ_BYTES)
            .min(room.min(MOST_SUMS));
        // A power of two shares out evenly.
        let sums = (sums >= 2 && !problem.is_batch_invariant).then(|| 1_usize << sums.ilog2());
        if let Some(sums) = sums
            && problem.summed.len == 1
        {
            let blocks_per_sum = k.div_ceil(sums).div_ceil(self.kc);
            let kc = k.div_ceil(sums * blocks_per_sum).next_multiple_of(grain);
            *self = Self { kc, blocks_per_sum, is_shared_out: true, abreast: 1 };
            return;
        }
        let blocks = self.blocks(problem);
        let for_threads = sums.map(|sums| blocks.div_ceil(sums));
        let for_accuracy =
            (blocks >= MOST_BLOCKS).then(|| blocks.div_ceil(MOST_SUMS).max(MOST_BLOCKS / 4));
        if let Some(blocks_per_sum) = for_threads.into_iter().chain(for_accuracy).min() {
            self.blocks_per_sum = blocks_per_sum;
            self.is_shared_out = blocks.div_ceil(blocks_per_sum) <= room;
        }
    }
}
