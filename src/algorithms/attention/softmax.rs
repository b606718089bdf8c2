//! The online softmax of some queries, as they pass over the keys a block at a time.
//!
//! A hidden key has the weight zero, which removes its value from the sums only if that is finite.
//! Testing the values would cost one query as much as using them. So the sums are tested instead,
//! and if one is not finite the rows pass again, with such values set apart.

use core::{ops::Range, slice};

use super::{
    blocking::{Blocking, STRIP},
    matrix::{Block, Kept, Matrix},
    sums::Sums,
};
use crate::{
    gemm::{
        Factor,
        epilogue::{gather, view},
        family::PanelLayout,
    },
    number::Number,
    options::Isa,
    parallel::scratch::{self, Room},
    problem::{advance, attention::Attention, blocks},
    simd::{
        MOST_LANES, end_of_step,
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

/// The elements in the buffers of a [`Pass`] of `rows`, in the order of its fields.
pub(super) fn buffer_lens<T: Copy, K: Factor>(
    attention: &Attention<'_, T, K>,
    blocking: &Blocking,
    rows: usize,
    isa: Isa,
) -> [usize; 6] {
    let (&Attention { dim, value_dim, .. }, block) = (attention, blocking.keys);
    let [keys, values] =
        [[dim, block], [block, value_dim]].map(|[depth, cols]| match blocking.packs {
            true => PanelLayout::new(K::kernels(isa), depth, cols).len(),
            false => 0,
        });
    let finite = if attention.hides_keys() { block * value_dim } else { 0 };
    [rows * dim, rows.min(STRIP) * pitch::<T>(block), block, keys, values, finite]
}

/// Some rows of a group. All buffers are scratch memory.
pub(super) struct Pass<'a, T, K> {
    group: &'a Attention<'a, T, K>,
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
    /// Room for a block of keys and for one of values, if they are packed.
    panels: Option<[*mut T; 2]>,
    /// Room for the finite part of a block of values, if a key may be hidden.
    finite: *mut K,
}

/// Each method needs the conditions of `new`, and sums that are valid for the rows and ours alone.
impl<'a, T, K> Pass<'a, T, K>
where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    /// # Safety
    /// The processor must have `isa`. `rows` must be some of the group's, start at a multiple of
    /// [`STRIP`], and end at one or with the group.
    pub unsafe fn new(
        group: &'a Attention<'a, T, K>,
        blocking: &Blocking,
        scale: T,
        rows: Range<usize>,
        isa: Isa,
        room: &mut Room<'_>,
    ) -> Self {
        let [queries, scores, mask, keys, values, finite] =
            room.carve::<T, 6>(buffer_lens(group, blocking, rows.len(), isa));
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
        let (pitch, panels) = (pitch::<T>(block), blocking.packs.then_some([keys, values]));
        Self {
            group,
            isa,
            rows,
            block,
            queries,
            scores,
            pitch,
            mask,
            panels,
            finite: finite.cast(),
        }
    }

    /// Sets `sums` to what the rows make of `keys`, which start at a block. `kept` is for the two
    /// products of this call.
    pub unsafe fn over(&self, keys: Range<usize>, sums: Sums<T>, kept: &mut [Kept<K>; 2]) {
        // SAFETY: the conditions are the same.
        unsafe {
            self.pass(keys.clone(), sums, kept, false);
            if self.group.hides_keys() && !sums.are_finite(self.isa) {
                self.pass(keys, sums, kept, true);
            }
        }
    }

    /// If it `sets_apart` the values that are not finite, it multiplies by the others, and adds
    /// those only to the rows that see them.
    #[inline(never)]
    unsafe fn pass(
        &self,
        all: Range<usize>,
        sums: Sums<T>,
        [for_keys, for_values]: &mut [Kept<K>; 2],
        sets_apart: bool,
    ) {
        let (group @ &Attention { dim, value_dim, .. }, isa) = (self.group, self.isa);
        // Whole vectors, so that a packed block can be cut short.
        let reach = |rows: &Range<usize>| {
            let visible = group.visible((rows.end - 1) / group.group_size);
            visible.next_multiple_of(MOST_LANES).clamp(all.start, all.end)
        };
        // SAFETY: the blocks lie within the keys, and the strips within the rows. Each buffer has
        // room for what it gets, and the first product writes the scores.
        unsafe {
            sums.clear();
            for keys in blocks(all.start..reach(&self.rows), self.block, 0) {
                let k = Matrix::transposed(&group.k, keys.start);
                let v = Matrix::of(&group.v, keys.start);
                let v = if sets_apart {
                    v.finite_part([keys.len(), value_dim], self.finite)
                } else {
                    v
                };
                let k = Block::new(k, [dim, keys.len()], self.panels.map(|[keys, _]| keys), isa);
                let v = Block::new(
                    v,
                    [keys.len(), value_dim],
                    self.panels.map(|[_, values]| values),
                    isa,
                );
                for strip in blocks(self.rows.clone(), STRIP, 0) {
                    let seen = keys.start..keys.end.min(reach(&strip));
                    if seen.is_empty() {
                        continue;
                    }
                    let (first, count) = (strip.start - self.rows.start, strip.len());
                    let (sums, scores) = (sums.of(first..first + count), (self.scores, self.pitch));
                    k.multiply(
                        for_keys,
                        isa,
                        [count, seen.len(), dim],
                        (self.queries.add(first * dim), dim),
                        T::ZERO,
                        scores,
                    );
                    self.weigh(strip.start, seen.clone(), sums, keys.start > all.start);
                    v.multiply(
                        for_values,
                        isa,
                        [count, value_dim, seen.len()],
                        scores,
                        T::ONE,
                        (sums.values, value_dim),
                    );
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
                    let mut lanes = [[T::ZERO; MOST_LANES]; STRIP];
                    for row in 0..count {
                        lanes[row] = rows::peaks(scores_of(row), peaks[row]);
                    }
                    let mut shrinks = [T::ZERO; STRIP];
                    for (row, &peak) in
                        rows::merge_each(&mut lanes, count, at_least).iter().enumerate()
                    {
                        (shrinks[row], peaks[row]) = (peaks[row] - peak, peak);
                    }
                    for row in 0..count {
                        lanes[row] = rows::exponentiate(fma, scores_of(row), peaks[row]);
                    }
                    let added = rows::merge_each(&mut lanes, count, |x, y| x + y);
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
        let seen = group.visible(token).clamp(keys.start, keys.end) - keys.start;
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

    /// Adds the terms that a [finite part](Matrix::finite_part) leaves out, with the weights that
    /// `weigh` has just left, unless their keys are hidden.
    #[cold]
    unsafe fn add_what_is_not_finite(&self, first: usize, keys: Range<usize>, sums: Sums<T>) {
        let group @ &Attention { v, value_dim, .. } = self.group;
        for (index, key) in keys.enumerate() {
            // SAFETY: the key has these values, the mask has this key, and each row of the strip
            // has a weight for it.
            unsafe {
                let value = |col| (*advance(v.row(0, key), v.element, col)).widen();
                if (0..value_dim).all(|col| value(col).is_finite()) {
                    continue;
                }
                for (row, (head, token)) in (0..sums.rows).zip(group.queries_from(first)) {
                    let term =
                        group.mask.map(|mask| *advance(mask.row(head, token), mask.element, key));
                    if key >= group.visible(token) || term == Some(T::NEG_INFINITY) {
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
