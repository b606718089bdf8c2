//! How an attention is taken apart: into blocks for the caches, and into work for threads.

use core::ops::Range;

use super::{few_keys, sums};
use crate::{
    machine::Machine,
    number::Stored,
    parallel::{Extent, Work, from_both_ends, scratch::MOST_SHARED_BYTES},
    problem::{attention::Attention, blocks},
};

/// The queries whose scores are formed together, and stay in L1. It suits every tile's height.
pub(super) const STRIP: usize = 24;
/// The keys in a block. A group of one strip does not pack them, and reads longer runs.
const PACKED_KEYS: usize = 256;
const PLAIN_KEYS: usize = 512;
/// A strip skips the first keys of a block in multiples of this, which are whole panels.
pub(super) const SKIPPED_KEYS: usize = 64;
/// Smaller pages are not worth a product each.
const SMALLEST_RUN: usize = 8;
/// Key heads that lie side by side take turns on blocks of so few keys, and so read memory in order.
const MOST_HEADS: usize = 8;
const KEYS_OF_A_TURN: usize = 32;
/// With more dimensions in a key and a value together, their packed block would take megabytes.
const WIDEST_PACKED: usize = 2048;
/// The most elements in a block of values, which may have to be copied.
const MOST_VALUES: usize = PACKED_KEYS * WIDEST_PACKED;
/// Few queries have partial sums over their keys, so that all strips have up to this many.
const ENOUGH_TASKS: usize = 512;
/// Reading a key takes as long as this many rows of FMAs with it, and packing it as long as these.
const READING: f32 = 3.0;
const PACKING: f32 = 10.0;
/// Cycles beside the FMAs, and on short heads far more than those: to set up a group, to start and
/// finish a row's softmax, and to weigh a score.
const OVERHEADS: [f32; 3] = [800.0, 200.0, 1.0];
const OVERHEADS_ON_FEW_KEYS: [f32; 3] = [150.0, 40.0, 40.0];

/// How the products get at a block of keys or of values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Access {
    Whole,
    /// Where it lies too, but a page or a turn at a time.
    InRuns,
    /// Its pages are copied into one matrix.
    Gathered,
}

/// All but `rows` follow from the layouts and the longest sequence alone, and the bits of the result follow from them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Blocking {
    /// There are no products: see [`few_keys`].
    pub(super) has_few_keys: bool,
    /// Blocks of keys and of values are packed.
    pub(super) packs: bool,
    pub(super) access: Access,
    /// The groups in an item of the work, which are neighbouring key heads of one sequence.
    pub(super) heads: usize,
    /// In a block, and in a partial sum.
    pub(super) keys: usize,
    summed_keys: usize,
    pub(super) partial_sums: usize,
    /// The most to take at a time: with their sums, they fill a quarter of L2.
    pub(super) rows: usize,
}

impl Blocking {
    /// For an attention that has results.
    pub fn new<T: Copy, K: Stored>(attention: &Attention<'_, T, K>, machine: &Machine) -> Self {
        let (&Attention { dim, value_dim, pages, k, v, .. }, rows) = (attention, attention.rows());
        let (width, all) = (dim + value_dim, attention.seen.len());
        let packs = rows > STRIP && dim > 0 && width <= WIDEST_PACKED;
        let (key_heads, is_long) = (attention.key_heads, all > PACKED_KEYS && rows <= STRIP);
        let heads = match is_long
            && k.has_heads_side_by_side(dim)
            && v.has_heads_side_by_side(value_dim)
        {
            true => (1..=MOST_HEADS).rfind(|&heads| key_heads.is_multiple_of(heads)).unwrap_or(1),
            false => 1,
        };
        let (access, heads) = match pages {
            Some(pages) if packs || pages.len < SMALLEST_RUN => (Access::Gathered, 1),
            _ if width <= WIDEST_PACKED && heads > 1 => (Access::InRuns, heads),
            Some(_) => (Access::InRuns, 1),
            None => (Access::Whole, 1),
        };
        let copied = if access == Access::Gathered { dim.max(value_dim) } else { value_dim };
        let keys = if packs {
            PACKED_KEYS
        } else if heads > 1 {
            KEYS_OF_A_TURN
        } else {
            PLAIN_KEYS.min(1 << (MOST_VALUES / copied).ilog2())
        }
        .min(all)
        .max(1);
        let most_sums = if all / 2 >= rows {
            (ENOUGH_TASKS / rows.div_ceil(STRIP) / (attention.groups / heads)).max(1)
        } else {
            1
        };
        let fewest_blocks = if heads > 1 { PLAIN_KEYS.div_ceil(keys) } else { 1 };
        let summed_keys = all.div_ceil(keys).div_ceil(most_sums).max(fewest_blocks) * keys;
        let partial_sums = all.div_ceil(summed_keys).max(1);
        // Several strips repay the packing.
        let fewest = if width <= WIDEST_PACKED { 4 } else { 1 };
        let strips = (machine.l2 / 4 / (width * size_of::<T>())).div_ceil(STRIP).clamp(fewest, 32);
        Self {
            has_few_keys: partial_sums == 1 && few_keys::suits(attention),
            packs,
            access,
            heads,
            keys,
            summed_keys,
            partial_sums,
            rows: rows.min(strips * STRIP),
        }
    }

    /// The group that has a number. Those of an item of the work follow each other.
    pub(super) fn group<'a, T: Copy, K: Copy>(
        &self,
        attention: &Attention<'a, T, K>,
        number: usize,
    ) -> Attention<'a, T, K> {
        let (sequences, item) = (&attention.sequences, number / self.heads);
        let each = attention.key_heads / self.heads;
        // Sequences of unequal lengths alternate, so that equally many items are about equal work.
        let (sequence, first) = match sequences.have_lengths() {
            true => (item % sequences.count, item / sequences.count),
            false => (item / each, item % each),
        };
        attention.group(sequence, first * self.heads + number % self.heads)
    }

    /// Those of a partial sum, out of `all`. A short sequence leaves none to the last sums.
    pub(super) fn keys_of(&self, sum: usize, all: &Range<usize>) -> Range<usize> {
        let start = |sum: usize| all.start + all.len().min(sum * self.summed_keys);
        start(sum)..start(sum + 1)
    }

    /// Its items are groups, or those that take turns. Its rows are strips, or pairs of them: see [`Self::rows_of`].
    pub fn work<T: Copy, K: Copy>(&self, attention: &Attention<'_, T, K>) -> Work {
        let (&Attention { groups, tokens, dim, value_dim, window, .. }, rows) =
            (attention, attention.rows());
        let strips = rows.div_ceil(STRIP);
        let len = if window.is_some() { strips.div_ceil(2) } else { strips };
        let spans = attention.sequences.spans();
        let count = spans.len() as f32;
        let span = spans.map(|span| span as f32).sum::<f32>() / count;
        let seen = window.map_or(span, |window| {
            ((span + (span + 1.0 - tokens as f32).max(0.0)) / 2.0).min(window as f32)
        });
        let fmas = seen * ((dim + value_dim) * size_of::<T>()) as f32 / 64.0;
        let [group, row, score] = if self.has_few_keys { OVERHEADS_ON_FEW_KEYS } else { OVERHEADS };
        let row_cycles = fmas + seen * score + row;
        let setup = (group + fmas * if self.packs { PACKING } else { READING }) / row_cycles;
        let mut work = Work {
            rows: Extent { setup: setup * len as f32 / rows as f32, ..Extent::new(len) },
            ..Work::of_items(
                Extent::new(groups / self.heads),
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
        let ranges = if attention.window.is_some() {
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
