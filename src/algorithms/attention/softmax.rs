//! The online softmax of some queries, as they pass over the keys a block at a time.
//!
//! A hidden key has the weight zero, which removes its value from the sums only if that is finite.
//! Testing the values would cost one query as much as using them. So the sums are tested instead,
//! and if one is not finite the rows pass again, with such values set apart.

use core::{ops::Range, slice};

use super::{
    blocking::{Access, Blocking, STRIP},
    cache::Cache,
    matrix::Kept,
    sums::Sums,
    visible,
};
use crate::{
    gemm::{
        Factor,
        epilogue::{gather, view},
        family::PanelLayout,
        kernel::DOT_COLS,
    },
    number::Number,
    options::Isa,
    parallel::scratch::{self, Room},
    problem::{
        advance,
        attention::{Attention, Heads},
        blocks,
    },
    simd::{
        Aligned, MOST_LANES, end_of_step,
        float::{Real, at_least},
        rows::{self, Lanes},
        series::decay,
        target::{enter, enter_with_fma},
    },
};

/// Of the rows of scores, which have room for a vector after a `block` of keys.
fn pitch<T>(block: usize) -> usize {
    scratch::pitch::<T>(block + MOST_LANES)
}

/// The elements in the buffers of a [`Pass`] of `rows`: for the queries, the scores and the mask, and for
/// the panels and the copies of keys and of values.
pub(super) fn buffer_lens<T: Copy, K: Factor>(
    attention: &Attention<'_, T, K>,
    blocking: &Blocking,
    rows: usize,
    isa: Isa,
) -> [usize; 7] {
    let (&Attention { dim, value_dim, .. }, block) = (attention, blocking.keys);
    let [keys, values] =
        [[dim, block], [block, value_dim]].map(|[depth, cols]| match blocking.packs {
            true => PanelLayout::new(K::kernels(isa), depth, cols).len(),
            false => 0,
        });
    let gathers = blocking.access == Access::Gathered;
    let copied_keys = if gathers { block * dim } else { 0 };
    let copied_values = if gathers || attention.hides_keys() { block * value_dim } else { 0 };
    [
        rows * dim,
        rows.min(STRIP) * pitch::<T>(block),
        block,
        keys,
        values,
        copied_keys,
        copied_values,
    ]
}

/// Some rows of a group. All buffers are scratch memory.
pub(super) struct Pass<'a, T, K> {
    pub group: &'a Attention<'a, T, K>,
    isa: Isa,
    rows: Range<usize>,
    /// The keys that are taken at a time.
    block: usize,
    /// Scaled.
    queries: *mut T,
    /// Of one strip against one block, in rows that lie `pitch` apart.
    scores: *mut T,
    pitch: usize,
    /// Room for one row of a block's mask.
    mask: *mut T,
    keys: Cache<'a, T, K>,
    values: Cache<'a, T, K>,
}

/// Each method needs the conditions of `new`, and sums that are valid for the rows and ours alone.
impl<'a, T, K> Pass<'a, T, K>
where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    /// # Safety
    /// The processor must have `isa`. `rows` must be some of the group's, start at a multiple of
    /// [`STRIP`], and end at one or with the group. `turn` is its place among those of an item.
    pub unsafe fn new(
        group: &'a Attention<'a, T, K>,
        blocking: &Blocking,
        scale: T,
        (turn, rows): (usize, Range<usize>),
        isa: Isa,
        room: &mut Room<'_>,
    ) -> Self {
        let [queries, scores, mask, key_panels, value_panels, copied_keys, copied_values] =
            room.carve::<T, 7>(buffer_lens(group, blocking, rows.len(), isa));
        let (&Attention { dim, q, .. }, block) = (group, blocking.keys);
        // SAFETY: the queries are the group's, and their buffer has room for them.
        unsafe {
            enter(
                isa,
                #[inline(always)]
                || {
                    let count = if dim > 0 { rows.len() } else { 0 };
                    for (row, (head, token)) in (0..count).zip(group.queries_from(rows.start)) {
                        let (from, to) = (q.row(head, token), queries.add(row * dim));
                        if q.element == 1 {
                            let to = slice::from_raw_parts_mut(to.cast(), dim);
                            rows::map(slice::from_raw_parts(from, dim), to, |x| x * scale);
                        } else {
                            let query = gather(isa, from, q.element, to, dim);
                            query.iter_mut().for_each(|element| *element = *element * scale);
                        }
                    }
                },
            );
        }
        let cache = |heads: Heads<K>, width, is_transposed, panels, copy: *mut T| {
            // Dot products ask for as many bytes in a row as four keys have, so the turns share out whole
            // tokens. Tiles ask for their own head.
            let (first, count) = (DOT_COLS * turn, blocking.heads);
            let shift = (heads.token.wrapping_mul((first / count) as isize))
                .wrapping_add(((first % count) as isize - turn as isize) * width as isize);
            let lead = (count > 1).then_some((block, if is_transposed { shift } else { 0 }));
            let (access, panels) = (blocking.access, blocking.packs.then_some(panels));
            Cache { group, heads, width, is_transposed, access, lead, copy: copy.cast(), panels }
        };
        let keys = cache(group.k, dim, true, key_panels, copied_keys);
        let values = cache(group.v, group.value_dim, false, value_panels, copied_values);
        Self {
            group,
            isa,
            rows,
            block,
            queries,
            scores,
            pitch: pitch::<T>(block),
            mask,
            keys,
            values,
        }
    }

    /// Sets the sums of each of `passes`, which are those of an item, to what its rows make of `keys`. These
    /// start at a block. `kept` is for the two products of this call.
    pub unsafe fn over<'p>(
        passes: impl Iterator<Item = (&'p Self, Sums<T>)> + Clone,
        (keys, blocking): (Range<usize>, &Blocking),
        kept: &mut [Kept<K>; 2],
    ) where
        Self: 'p,
    {
        let turn = if blocking.heads > 1 { blocking.keys } else { usize::MAX };
        // SAFETY: the conditions are the same.
        unsafe {
            passes.clone().for_each(|(_, sums)| sums.clear());
            for some in blocks(keys.clone(), turn, 0) {
                passes.clone().for_each(|(this, sums)| {
                    this.pass((keys.start, some.clone()), sums, kept, false)
                });
            }
            for (this, sums) in passes {
                if this.group.hides_keys() && !sums.are_finite(this.isa) {
                    sums.clear();
                    this.pass((keys.start, keys.clone()), sums, kept, true);
                }
            }
        }
    }

    /// Adds `all` of some keys to sums that began with the key `origin`.
    ///
    /// If it `sets_apart` the values that are not finite, it multiplies by the others, and adds
    /// those only to the rows that see them.
    #[inline(never)]
    unsafe fn pass(
        &self,
        (origin, all): (usize, Range<usize>),
        sums: Sums<T>,
        [for_keys, for_values]: &mut [Kept<K>; 2],
        sets_apart: bool,
    ) {
        let (group @ &Attention { dim, value_dim, .. }, isa) = (self.group, self.isa);
        let reach = visible::within_reach(group, &self.rows, &all);
        let first_block = reach.start - (reach.start - all.start) % self.block;
        // SAFETY: the blocks lie within the keys, and the strips within the rows. Each buffer has
        // room for what it gets, and the first product writes the scores.
        unsafe {
            for keys in blocks(first_block..reach.end, self.block, 0) {
                // A block that no strip sees is not read.
                let mut whole = None;
                for strip in blocks(self.rows.clone(), STRIP, 0) {
                    let seen = visible::to_multiply(group, &strip, &keys);
                    if seen.is_empty() {
                        continue;
                    }
                    if whole.is_none() && self.keys.access != Access::InRuns {
                        let values = self.values.block(keys.clone(), sets_apart, isa);
                        whole = Some((self.keys.block(keys.clone(), false, isa), values));
                    }
                    let (first, count) = (strip.start - self.rows.start, strip.len());
                    let (sums, skipped) = (sums.of(first..first + count), seen.start - keys.start);
                    let scores_of =
                        |run: &Range<usize>| (self.scores.add(run.start - seen.start), self.pitch);
                    for run in self.keys.runs(seen.clone()) {
                        let block = match &whole {
                            Some((keys, _)) => keys.from([0, skipped]),
                            None => self.keys.block(run.clone(), false, isa),
                        };
                        let (sizes, queries) =
                            ([count, run.len(), dim], (self.queries.add(first * dim), dim));
                        block.multiply(for_keys, isa, sizes, queries, T::ZERO, scores_of(&run));
                    }
                    self.weigh(strip.start, seen.clone(), sums, keys.start > origin);
                    for run in self.values.runs(seen.clone()) {
                        let block = match &whole {
                            Some((_, values)) => values.from([skipped, 0]),
                            None => self.values.block(run.clone(), sets_apart, isa),
                        };
                        let (sizes, sums) =
                            ([count, value_dim, run.len()], (sums.values, value_dim));
                        block.multiply(for_values, isa, sizes, scores_of(&run), T::ONE, sums);
                    }
                    if sets_apart {
                        self.add_what_is_not_finite(strip.start, seen, sums);
                    }
                }
            }
        }
    }

    /// Turns the scores of a strip, which starts at row `first`, into weights under the new peaks.
    /// If the sums `have_terms`, it brings them under those too.
    #[inline(never)]
    unsafe fn weigh(&self, first: usize, keys: Range<usize>, sums: Sums<T>, have_terms: bool) {
        let (group, count) = (self.group, sums.rows);
        // SAFETY: the buffers are apart and written, and only one row of each is viewed at a time.
        // The mask has these rows and keys.
        unsafe {
            let [peaks, totals] =
                [sums.peaks, sums.totals].map(|start| slice::from_raw_parts_mut(start, count));
            enter_with_fma(
                self.isa,
                #[inline(always)]
                |fma| {
                    // A loop for each step, so that the processor overlaps the rows.
                    let mut seen = [0; STRIP];
                    for (row, query) in (0..count).zip(group.queries_from(first)) {
                        seen[row] = self.hide(row, query, &keys);
                    }
                    let scores_of = |row: usize| -> &mut [Lanes<T>] {
                        let start = self.scores.add(row * self.pitch);
                        slice::from_raw_parts_mut(start.cast(), seen[row])
                    };
                    let Aligned(lanes) = &mut Aligned([[T::ZERO; MOST_LANES]; STRIP]);
                    for row in 0..count {
                        lanes[row] = rows::peaks(scores_of(row), peaks[row]);
                    }
                    let mut shrinks = [T::ZERO; STRIP];
                    for (row, &peak) in
                        rows::merge_each(lanes, [count, MOST_LANES], at_least).iter().enumerate()
                    {
                        (shrinks[row], peaks[row]) = (peaks[row] - peak, peak);
                    }
                    for row in 0..count {
                        lanes[row] = rows::exponentiate(fma, scores_of(row), peaks[row]);
                    }
                    let added = rows::merge_each(lanes, [count, MOST_LANES], |x, y| x + y);
                    if !have_terms {
                        return totals.copy_from_slice(added);
                    }
                    shrinks.iter_mut().for_each(|shrink| *shrink = decay(fma, *shrink));
                    for (row, (&shrink, &added)) in shrinks.iter().zip(added).enumerate() {
                        totals[row] = totals[row] * shrink + added;
                        if shrink != T::ONE {
                            sums.row(row).iter_mut().for_each(|sum| *sum = *sum * shrink);
                        }
                    }
                },
            );
        }
    }

    /// Applies the mask to the scores of a `row` of the strip. Returns how many whole vectors hold
    /// those that its token may see: the rest of these is hidden, and later ones have the weight zero.
    #[inline(always)]
    unsafe fn hide(&self, row: usize, (head, token): (usize, usize), keys: &Range<usize>) -> usize {
        let (group, hidden) = (self.group, T::NEG_INFINITY);
        let (visible, within) =
            (group.visible(token), |key: usize| key.clamp(keys.start, keys.end) - keys.start);
        let (passed, seen) = (within(visible.start), within(visible.end));
        let vectors = seen.div_ceil(MOST_LANES);
        // SAFETY: the row is written for these keys and has room for a vector more. The mask has it.
        unsafe {
            let scores = self.scores.add(row * self.pitch);
            if let Some(mask) = &group.mask {
                let from = advance(mask.row(head, token), mask.element, keys.start);
                let terms = view(self.isa, from, mask.element, self.mask, seen);
                for (score, &term) in slice::from_raw_parts_mut(scores, seen).iter_mut().zip(terms)
                {
                    *score = if term == hidden { hidden } else { *score + term };
                }
            }
            slice::from_raw_parts_mut(scores, passed).fill(hidden);
            if seen < vectors * MOST_LANES {
                scores.add(seen).cast::<Lanes<T>>().write([hidden; MOST_LANES]);
            }
            for vector in vectors..keys.len().div_ceil(MOST_LANES) {
                scores.cast::<Lanes<T>>().add(vector).write([T::ZERO; MOST_LANES]);
                end_of_step();
            }
        }
        vectors
    }

    /// Adds the terms that a [finite part](super::matrix::Matrix::finite_part) leaves out, with the weights that
    /// `weigh` has just left, unless their keys are hidden.
    #[cold]
    unsafe fn add_what_is_not_finite(&self, first: usize, keys: Range<usize>, sums: Sums<T>) {
        let group @ &Attention { v, value_dim, .. } = self.group;
        for (index, key) in keys.enumerate() {
            // SAFETY: the key has these values, the mask has this key, and each row of the strip
            // has a weight for it.
            unsafe {
                let value = |col| (*advance(group.token(&v, key), v.element, col)).widen();
                if (0..value_dim).all(|col| value(col).is_finite()) {
                    continue;
                }
                for (row, (head, token)) in (0..sums.rows).zip(group.queries_from(first)) {
                    let term =
                        group.mask.map(|mask| *advance(mask.row(head, token), mask.element, key));
                    if !group.visible(token).contains(&key) || term == Some(T::NEG_INFINITY) {
                        continue;
                    }
                    let (weight, sums) =
                        (*self.scores.add(row * self.pitch + index), sums.row(row));
                    for col in (0..value_dim).filter(|&col| !value(col).is_finite()) {
                        sums[col] = sums[col] + weight * value(col);
                    }
                }
            }
        }
    }
}
