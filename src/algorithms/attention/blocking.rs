//! How an attention is taken apart: into blocks for the caches, and into work for threads.

use core::ops::Range;

use super::sums;
use crate::{
    machine::Machine,
    parallel::{Extent, Work, from_both_ends, scratch::MOST_SHARED_BYTES},
    problem::{attention::Attention, blocks},
};

/// The queries whose scores are formed together, and stay in L1. It suits every tile's height.
pub(super) const STRIP: usize = 24;
/// The keys in a block. A group of one strip does not pack them, and reads longer runs.
const PACKED_KEYS: usize = 256;
const PLAIN_KEYS: usize = 512;
/// With more dimensions in a key and a value together, their packed block would take megabytes.
const WIDEST_PACKED: usize = 2048;
/// The most elements in a block of values, which may have to be copied.
const MOST_VALUES: usize = PACKED_KEYS * WIDEST_PACKED;
/// Few queries have partial sums over their keys, so that all strips have up to this many.
const ENOUGH_TASKS: usize = 512;
/// Reading a key takes as long as this many rows of FMAs with it, and packing it as long as these.
const READING: f32 = 3.0;
const PACKING: f32 = 10.0;
/// Beside the FMAs, and on short heads far more than those: to set up a group's two products, to
/// start and finish a row's softmax, and to weigh a score.
const GROUP_CYCLES: f32 = 800.0;
const ROW_CYCLES: f32 = 200.0;
const SCORE_CYCLES: f32 = 1.0;

/// All but `rows` follow from the shape alone, and the bits of the result follow from them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocking {
    /// Blocks of keys and of values are packed.
    pub(super) packs: bool,
    /// In a block, and in a partial sum.
    pub(super) keys: usize,
    summed_keys: usize,
    pub(super) partial_sums: usize,
    /// The most to take at a time: with their sums, they fill a quarter of L2.
    pub(super) rows: usize,
}

impl Blocking {
    /// For an attention that has results.
    pub fn new<T: Copy, K: Copy>(attention: &Attention<'_, T, K>, machine: &Machine) -> Self {
        let (&Attention { dim, value_dim, keys: all, .. }, rows) = (attention, attention.rows());
        let width = dim + value_dim;
        let packs = rows > STRIP && dim > 0 && width <= WIDEST_PACKED;
        let keys = if packs { PACKED_KEYS } else { PLAIN_KEYS.min(MOST_VALUES / value_dim) }
            .min(all)
            .max(1);
        let most_sums = if all / 2 >= rows {
            (ENOUGH_TASKS / rows.div_ceil(STRIP) / attention.groups).max(1)
        } else {
            1
        };
        let summed_keys = all.div_ceil(keys).div_ceil(most_sums).max(1) * keys;
        // Several strips repay the packing.
        let fewest = if width <= WIDEST_PACKED { 4 } else { 1 };
        let strips = (machine.l2 / 4 / (width * size_of::<T>())).div_ceil(STRIP).clamp(fewest, 32);
        Self {
            packs,
            keys,
            summed_keys,
            partial_sums: all.div_ceil(summed_keys).max(1),
            rows: rows.min(strips * STRIP),
        }
    }

    /// Those of a partial sum, out of `all`.
    pub(super) fn keys_of(&self, sum: usize, all: usize) -> Range<usize> {
        sum * self.summed_keys..all.min((sum + 1) * self.summed_keys)
    }

    /// Its items are the groups. Its rows are strips, or pairs of them: see [`Self::rows_of`].
    pub fn work<T: Copy, K: Copy>(&self, attention: &Attention<'_, T, K>) -> Work {
        let (&Attention { groups, keys, dim, value_dim, .. }, rows) = (attention, attention.rows());
        let strips = rows.div_ceil(STRIP);
        let len = if attention.is_causal { strips.div_ceil(2) } else { strips };
        let seen = (attention.visible(0) as f32 + keys as f32) / 2.0;
        let fmas = seen * ((dim + value_dim) * size_of::<T>()) as f32 / 64.0;
        let row_cycles = fmas + seen * SCORE_CYCLES + ROW_CYCLES;
        let setup = (GROUP_CYCLES + fmas * if self.packs { PACKING } else { READING }) / row_cycles;
        let mut work = Work {
            rows: Extent { setup: setup * len as f32 / rows as f32, ..Extent::new(len) },
            ..Work::of_items(
                Extent::new(groups),
                groups as f32 * (rows as f32 + setup) * row_cycles,
            )
        };
        let bytes = [groups, self.partial_sums, size_of::<T>()]
            .into_iter()
            .fold(sums::len(rows, value_dim), usize::saturating_mul);
        if bytes <= MOST_SHARED_BYTES {
            (work.sums, work.merging) = (Extent::new(self.partial_sums), bytes as f32 / 4.0);
        }
        work
    }

    /// The rows of a group that some rows of the work stand for, in even blocks. Later queries see
    /// more keys if the attention is causal, so there a strip from each end makes a pair.
    pub(super) fn rows_of<T: Copy, K: Copy>(
        &self,
        attention: &Attention<'_, T, K>,
        strips: Range<usize>,
    ) -> impl Iterator<Item = Range<usize>> + use<T, K> {
        let (all, most) = (attention.rows(), self.rows);
        let ranges = if attention.is_causal {
            from_both_ends(strips, all.div_ceil(STRIP))
        } else {
            [strips, 0..0]
        };
        ranges.into_iter().filter(|strips| !strips.is_empty()).flat_map(move |strips| {
            let rows = strips.start * STRIP..all.min(strips.end * STRIP);
            let size = match rows.len() {
                len if len <= most => len,
                len => len.div_ceil(len.div_ceil(most)).next_multiple_of(STRIP),
            };
            blocks(rows, size, 0)
        })
    }
}
