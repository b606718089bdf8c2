//! Attention with an online softmax, on the dense engine.
//!
//! Some queries of one group pass over the keys a block at a time. Each keeps its greatest score so
//! far, and the sums of its weights and of its weighted values, which shrink whenever that peak
//! grows. So only the scores of one strip of queries against one block ever exist.
//!
//! A hidden key has the weight zero, which removes its value from the sums only if that is finite.
//! Testing the values would cost one query as much as using them. So the sums are tested instead,
//! and if one is not finite the rows pass again, with such values set apart.

mod matrix;

use core::{ops::Range, slice};

use self::matrix::{Block, Matrix};
use super::{
    Factor,
    family::PanelLayout,
    scratch::{self, Room, bytes_for},
};
use crate::{
    backend::{
        blocks,
        epilogue::{gather, scatter, view},
    },
    cpu::Tuning,
    number::Number,
    options::Isa,
    problem::{advance, attention::Attention},
    simd::{
        MOST_LANES,
        float::Real,
        rows,
        series::decay,
        target::{enter, enter_with_fma},
    },
};

/// The queries whose scores are formed together, and stay in L1. It suits every tile's height.
pub(crate) const STRIP: usize = 24;
/// The keys in a block. A group of one strip does not pack them, and reads longer runs.
const PACKED_KEYS: usize = 256;
const PLAIN_KEYS: usize = 512;
/// With more dimensions in a key and a value together, their packed block would take megabytes.
const WIDEST_PACKED: usize = 2048;
/// The most elements in a block of values, which may have to be copied.
const MOST_VALUES: usize = PACKED_KEYS * WIDEST_PACKED;

/// The most rows to take at a time: with their sums, they fill a quarter of L2.
pub(crate) fn most_rows<T, K>(attention: &Attention<'_, T, K>) -> usize {
    let width = attention.dim + attention.value_dim;
    // Several strips repay the packing.
    let fewest = if width <= WIDEST_PACKED { 4 * STRIP } else { STRIP };
    (Tuning::host().l2 / 4 / (width * size_of::<T>())).clamp(fewest, 32 * STRIP)
}

/// Whether blocks of keys and values are packed, and how many keys they have.
fn blocking<T: Copy, K: Copy>(attention: &Attention<'_, T, K>) -> (bool, usize) {
    let &Attention { dim, value_dim, keys, .. } = attention;
    let packs = attention.rows() > STRIP && dim > 0 && dim + value_dim <= WIDEST_PACKED;
    (packs, keys.min(if packs { PACKED_KEYS } else { PLAIN_KEYS.min(MOST_VALUES / value_dim) }))
}

/// The elements in the buffers of a [`State`] of `rows`, and then in the finite part of a block.
fn buffer_lens<T: Copy, K: Factor>(
    attention: &Attention<'_, T, K>,
    rows: usize,
    isa: Isa,
) -> [usize; 9] {
    let (&Attention { dim, value_dim, .. }, (packs, block)) = (attention, blocking(attention));
    let [keys, values] = [[dim, block], [block, value_dim]].map(|[depth, cols]| match packs {
        true => PanelLayout::new(K::kernels(isa), depth, cols).len(),
        false => 0,
    });
    let scores = rows.min(STRIP) * scratch::pitch::<T>(block);
    let finite = if attention.hides_keys() { block * value_dim } else { 0 };
    [rows * dim, rows * value_dim, rows, rows, scores, block, keys, values, finite]
}

/// What [`attend`] needs for up to `rows`.
pub(crate) fn scratch_bytes<T: Copy, K: Factor>(
    attention: &Attention<'_, T, K>,
    rows: usize,
    isa: Isa,
) -> usize {
    bytes_for::<T, 9>(buffer_lens(attention, rows, isa))
}

/// Computes some rows of one group. A row's bits do not depend on which others are among them.
///
/// # Safety
/// The processor must have `isa`. `rows` must be some of the group's and start at a multiple of
/// [`STRIP`], end at one or with the group, and be written by no other thread.
pub(crate) unsafe fn attend<T, K>(
    group: &Attention<'_, T, K>,
    scale: T,
    rows: Range<usize>,
    isa: Isa,
    mut room: Room<'_>,
) where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    let [queries, sums, peaks, totals, scores, mask, key_panels, value_panels, finite] =
        room.carve(buffer_lens(group, rows.len(), isa));
    let (packs, block) = blocking(group);
    let pitch = scratch::pitch::<T>(block);
    let panels = packs.then_some([key_panels, value_panels]);
    let state = State {
        group,
        isa,
        rows,
        block,
        queries,
        sums,
        peaks,
        totals,
        scores,
        pitch,
        mask,
        panels,
    };

    // SAFETY: each buffer has room for what it gets, and is written before it is read.
    unsafe {
        state.pass(scale, None);
        if group.hides_keys() && !state.has_finite_sums() {
            state.pass(scale, Some(finite.cast()));
        }
        state.finish();
    }
}

/// Some rows of a group, part of the way through the keys. All buffers are scratch memory.
struct State<'a, T, K> {
    group: &'a Attention<'a, T, K>,
    isa: Isa,
    rows: Range<usize>,
    /// The keys that are taken at a time.
    block: usize,
    /// For each row: its scaled query, its weighted values, its peak, and the sum of its weights.
    queries: *mut T,
    sums: *mut T,
    peaks: *mut T,
    totals: *mut T,
    /// Of one strip against one block, in rows that lie `pitch` apart.
    scores: *mut T,
    pitch: usize,
    /// Room for one row of a block's mask.
    mask: *mut T,
    /// Room for a block of keys and for one of values, if they are packed.
    panels: Option<[*mut T; 2]>,
}

/// Each method needs the conditions of [`attend`], and `start` to come first.
impl<T, K> State<'_, T, K>
where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    /// Starts anew, and takes in all keys. Given room for the `finite` part of a block of values,
    /// it multiplies by that part, and adds the rest only to the rows that see it.
    #[inline(never)]
    unsafe fn pass(&self, scale: T, finite: Option<*mut K>) {
        let (group @ &Attention { dim, value_dim, .. }, isa) = (self.group, self.isa);
        // Whole vectors, so that a packed block can be cut short.
        let reach = |rows: &Range<usize>| {
            let visible = group.visible((rows.end - 1) / group.group_size);
            visible.next_multiple_of(MOST_LANES).min(group.keys)
        };
        // SAFETY: the blocks lie within the keys, and the strips within the rows.
        unsafe {
            self.start(scale);
            for keys in blocks(0..reach(&self.rows), self.block, 0) {
                let k = Matrix::transposed(&group.k, keys.start);
                let v = Matrix::of(&group.v, keys.start);
                let v = finite.map_or(v, |room| v.finite_part([keys.len(), value_dim], room));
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
                    self.absorb(strip.clone(), seen.clone(), &k, &v);
                    if finite.is_some() {
                        self.add_what_is_not_finite(strip, seen);
                    }
                }
            }
        }
    }

    unsafe fn start(&self, scale: T) {
        let (&Attention { dim, value_dim, q, .. }, count) = (self.group, self.rows.len());
        // Finite, so that a masked score can be taken from it.
        let floor = <T as Real>::narrow(T::either(f32::MIN.into(), f64::MIN));
        // SAFETY: the queries are the group's, and zero bytes are a zero.
        unsafe {
            self.sums.write_bytes(0, count * value_dim);
            self.totals.write_bytes(0, count);
            enter(
                self.isa,
                #[inline(always)]
                || {
                    for (row, (head, token)) in
                        (0..count).zip(self.group.queries_from(self.rows.start))
                    {
                        let to = self.queries.add(row * dim);
                        if dim > 0 {
                            for element in gather(self.isa, q.row(head, token), q.element, to, dim)
                            {
                                *element = *element * scale;
                            }
                        }
                        self.peaks.add(row).write(floor);
                    }
                },
            );
        }
    }

    /// Takes `keys`, whose transpose is `k` and whose values are `v`, into at most a strip of rows.
    unsafe fn absorb(&self, strip: Range<usize>, keys: Range<usize>, k: &Block<K>, v: &Block<K>) {
        let (&Attention { dim, value_dim, .. }, first) =
            (self.group, strip.start - self.rows.start);
        let (count, width, scores) = (strip.len(), keys.len(), (self.scores, self.pitch));
        debug_assert!(count <= STRIP && width <= self.pitch);
        // SAFETY: the strip's rows of each buffer have these shapes, and the first product writes
        // the scores.
        unsafe {
            let (queries, sums) = (self.queries.add(first * dim), self.sums.add(first * value_dim));
            k.multiply(self.isa, [count, width, dim], (queries, dim), T::ZERO, scores);
            self.weigh(strip, keys);
            v.multiply(self.isa, [count, value_dim, width], scores, T::ONE, (sums, value_dim));
        }
    }

    /// Turns the scores into weights under the new peaks, and brings the sums under those too.
    #[inline(never)]
    unsafe fn weigh(&self, strip: Range<usize>, keys: Range<usize>) {
        let (group, first, count) = (self.group, strip.start - self.rows.start, strip.len());
        // SAFETY: the buffers are apart and written, and only one row of each is viewed at a time.
        // The mask has these rows and keys.
        unsafe {
            let peaks = slice::from_raw_parts_mut(self.peaks.add(first), count);
            let totals = slice::from_raw_parts_mut(self.totals.add(first), count);
            let row_of =
                |buffer: *mut T, start, len| slice::from_raw_parts_mut(buffer.add(start), len);
            enter_with_fma(
                self.isa,
                #[inline(always)]
                |fma| {
                    // A loop for each step, so that the processor overlaps the rows.
                    let (mut shrinks, hidden) = ([T::ZERO; STRIP], T::NEG_INFINITY);
                    for (row, (head, token)) in (0..count).zip(group.queries_from(strip.start)) {
                        let scores = row_of(self.scores, row * self.pitch, keys.len());
                        if let Some(mask) = &group.mask {
                            let from = advance(mask.row(head, token), mask.element, keys.start);
                            let terms = view(self.isa, from, mask.element, self.mask, keys.len());
                            for (score, &term) in scores.iter_mut().zip(terms) {
                                *score = if term == hidden { hidden } else { *score + term };
                            }
                        }
                        let seen = group.visible(token).clamp(keys.start, keys.end) - keys.start;
                        scores[seen..].fill(hidden);
                        let peak = rows::peak(scores, peaks[row]);
                        (shrinks[row], peaks[row]) = (peaks[row] - peak, peak);
                    }
                    shrinks.iter_mut().for_each(|shrink| *shrink = decay(fma, *shrink));
                    for (row, &shrink) in shrinks[..count].iter().enumerate() {
                        let scores = row_of(self.scores, row * self.pitch, keys.len());
                        totals[row] =
                            totals[row] * shrink + rows::exponentiate(fma, scores, peaks[row]);
                        if keys.start > 0 {
                            let sums =
                                row_of(self.sums, (first + row) * group.value_dim, group.value_dim);
                            sums.iter_mut().for_each(|sum| *sum = *sum * shrink);
                        }
                    }
                },
            );
        }
    }

    /// Adds the terms that a [finite part](Matrix::finite_part) leaves out, with the weights of the
    /// last call of `absorb`, unless their keys are hidden.
    #[cold]
    unsafe fn add_what_is_not_finite(&self, strip: Range<usize>, keys: Range<usize>) {
        let (group @ &Attention { v, value_dim, .. }, first) =
            (self.group, strip.start - self.rows.start);
        for (index, key) in keys.enumerate() {
            // SAFETY: the key has these values, the mask has this key, and each row of the strip
            // has a weight for it.
            unsafe {
                let value = |col| (*advance(v.row(0, key), v.element, col)).widen();
                if (0..value_dim).all(|col| value(col).is_finite()) {
                    continue;
                }
                for (row, (head, token)) in (0..strip.len()).zip(group.queries_from(strip.start)) {
                    let term =
                        group.mask.map(|mask| *advance(mask.row(head, token), mask.element, key));
                    if key >= group.visible(token) || term == Some(T::NEG_INFINITY) {
                        continue;
                    }
                    let weight = *self.scores.add(row * self.pitch + index);
                    for col in (0..value_dim).filter(|&col| !value(col).is_finite()) {
                        let sum = self.sums.add((first + row) * value_dim + col);
                        *sum = *sum + weight * value(col);
                    }
                }
            }
        }
    }

    unsafe fn has_finite_sums(&self) -> bool {
        let mut are_finite = true;
        // SAFETY: the sums are written.
        unsafe {
            let sums = slice::from_raw_parts(self.sums, self.rows.len() * self.group.value_dim);
            enter(
                self.isa,
                #[inline(always)]
                || are_finite = sums.iter().fold(true, |all, sum| all & sum.is_finite()),
            );
        }
        are_finite
    }

    unsafe fn finish(&self) {
        let &Attention { value_dim, out, .. } = self.group;
        // SAFETY: the sums and totals are written, and these rows of the output are ours.
        unsafe {
            enter(
                self.isa,
                #[inline(always)]
                || {
                    let queries = self.group.queries_from(self.rows.start);
                    for (row, (head, token)) in (0..self.rows.len()).zip(queries) {
                        let sums =
                            slice::from_raw_parts_mut(self.sums.add(row * value_dim), value_dim);
                        // A query that sees no key keeps its zeros.
                        let total = *self.totals.add(row);
                        if total != T::ZERO {
                            sums.iter_mut().for_each(|sum| *sum = *sum / total);
                        }
                        scatter(self.isa, sums, out.row(head, token).cast_mut(), out.element);
                    }
                },
            );
        }
    }
}
