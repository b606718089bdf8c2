//! Attention with an online softmax, on the dense engine.
//!
//! Some queries of one group pass over the keys a block at a time. Each keeps its greatest score so
//! far, and the sums of its weights and of its weighted values, which shrink whenever that peak
//! grows. So only the scores of one strip of queries against one block ever exist.

use core::{ops::Range, slice};

use super::{
    Factor, Strategy,
    family::PanelLayout,
    scratch::{self, Purpose, Scratch},
};
use crate::{
    backend::{
        Part, blocks,
        epilogue::{gather, scatter, view},
    },
    cpu::Tuning,
    number::Number,
    options::Isa,
    problem::{
        Axis, Epilogue, Pointers, Problem, Source, Strides, advance,
        attention::{Attention, Heads},
    },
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

/// The most rows to take at a time: with their sums, they fill a quarter of L2.
pub(crate) fn most_rows<T, K>(attention: &Attention<'_, T, K>) -> usize {
    let width = attention.dim + attention.value_dim;
    // Several strips repay the packing.
    let fewest = if width <= WIDEST_PACKED { 4 * STRIP } else { STRIP };
    (Tuning::host().l2 / 4 / (width * size_of::<T>())).clamp(fewest, 32 * STRIP)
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
) where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    let &Attention { dim, value_dim, .. } = group;
    let packs = group.rows() > STRIP && dim > 0 && dim + value_dim <= WIDEST_PACKED;
    let block = if packs { PACKED_KEYS } else { PLAIN_KEYS }.min(group.keys);
    let pitch = scratch::pitch::<T>(block);
    let panels = |depth, cols| match packs {
        true => PanelLayout::new(K::kernels(isa), depth, cols).len(),
        false => 0,
    };
    let (count, strip) = (rows.len(), rows.len().min(STRIP));
    let [keys, values] = [panels(dim, block), panels(block, value_dim)];
    let lens = [count * dim, count * value_dim, count, count, strip * pitch, block, keys, values];
    let (_scratch, [queries, sums, peaks, totals, scores, mask, key_panels, value_panels]) =
        Scratch::take::<T, 8>(Purpose::Staging, lens);
    let state =
        State { group, isa, rows: rows.clone(), queries, sums, peaks, totals, scores, pitch, mask };

    // Whole vectors, so that a packed block can be cut short.
    let reach = |rows: &Range<usize>| {
        let visible = group.visible((rows.end - 1) / group.group_size);
        visible.next_multiple_of(MOST_LANES).min(group.keys)
    };
    // SAFETY: each buffer has room for what it gets, and is written before it is read. The blocks
    // lie within the keys, and the strips within the rows.
    unsafe {
        state.start(scale);
        for keys in blocks(0..reach(&rows), block, 0) {
            let (k, v) =
                (Matrix::of(&group.k, keys.start).transposed(), Matrix::of(&group.v, keys.start));
            let packed = packs.then(|| {
                let k = k.pack([dim, keys.len()], key_panels, isa);
                (k, v.pack([keys.len(), value_dim], value_panels, isa))
            });
            for strip in blocks(rows.clone(), STRIP, 0) {
                let seen = keys.start..keys.end.min(reach(&strip));
                match packed {
                    _ if seen.is_empty() => {}
                    Some((k, v)) => state.absorb(strip, seen, k, v),
                    None => state.absorb(strip, seen, k, v),
                }
            }
        }
        state.finish();
    }
}

/// Some rows of a group, part of the way through the keys. All buffers are scratch memory.
struct State<'a, T, K> {
    group: &'a Attention<'a, T, K>,
    isa: Isa,
    rows: Range<usize>,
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
}

/// Each method needs the conditions of [`attend`], and `start` to come first.
impl<T, K> State<'_, T, K>
where
    T: Real + Number + Factor<Wide = T>,
    K: Copy,
{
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
    unsafe fn absorb<B: Factor<Wide = T>>(
        &self,
        strip: Range<usize>,
        keys: Range<usize>,
        k: Matrix<B>,
        v: Matrix<B>,
    ) {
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
                    let mut shrinks = [T::ZERO; STRIP];
                    for (row, (head, token)) in (0..count).zip(group.queries_from(strip.start)) {
                        let scores = row_of(self.scores, row * self.pitch, keys.len());
                        if let Some(mask) = &group.mask {
                            let from = advance(mask.row(head, token), mask.element, keys.start);
                            let terms = view(self.isa, from, mask.element, self.mask, keys.len());
                            scores
                                .iter_mut()
                                .zip(terms)
                                .for_each(|(score, &term)| *score = *score + term);
                        }
                        let seen = group.visible(token).clamp(keys.start, keys.end) - keys.start;
                        scores[seen..].fill(<T as Real>::narrow(f64::NEG_INFINITY));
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
                        match *self.totals.add(row) {
                            total if total == T::ZERO => sums.fill(T::ZERO),
                            total => sums.iter_mut().for_each(|sum| *sum = *sum / total),
                        }
                        scatter(self.isa, sums, out.row(head, token).cast_mut(), out.element);
                    }
                },
            );
        }
    }
}

/// The right operand of a product.
#[derive(Clone, Copy)]
struct Matrix<B> {
    first: *const B,
    /// Along k and along n.
    strides: [isize; 2],
    is_packed: bool,
}

impl<B: Factor<Wide: Factor<Wide = B::Wide>>> Matrix<B> {
    /// A row for each token from `first` on.
    fn of(heads: &Heads<B>, first: usize) -> Self {
        Self { first: heads.row(0, first), strides: [heads.token, heads.element], is_packed: false }
    }

    fn transposed(self) -> Self {
        Self { strides: [self.strides[1], self.strides[0]], ..self }
    }

    /// # Safety
    /// The processor must have `isa`. The matrix must have this shape, which is not empty, and `to`
    /// room for its panels.
    unsafe fn pack(self, [depth, cols]: [usize; 2], to: *mut B::Wide, isa: Isa) -> Matrix<B::Wide> {
        let kernels = B::kernels(isa).fitting(cols);
        let layout = PanelLayout::new(kernels, depth, cols);
        let copy = layout.pack_args([self.strides[0], self.strides[1], 0], 1, true);
        // SAFETY: the kernels fit the columns.
        unsafe { kernels.copy(&copy, self.first, to) };
        Matrix { first: to, strides: layout.strides(), is_packed: true }
    }

    /// `C = A self + beta C`, where A and C are given with the distances between their rows.
    ///
    /// # Safety
    /// The processor must have `isa`, and the matrices be valid and apart. `m` and `n` must not be
    /// zero. Of panels, `n` must be all columns or a multiple of [`MOST_LANES`].
    #[inline(never)]
    unsafe fn multiply(
        self,
        isa: Isa,
        [m, n, k]: [usize; 3],
        (a, a_pitch): (*mut B::Wide, usize),
        beta: B::Wide,
        (c, c_pitch): (*mut B::Wide, usize),
    ) {
        let axis = |len, a, b, c| Axis { len, strides: Strides::in_place(a, b, c) };
        let rows = axis(m, a_pitch as isize, 0, c_pitch as isize);
        let (cols, depth) = (axis(n, 0, self.strides[1], 1), axis(k, 1, self.strides[0], 0));
        let mut problem = Problem::new(rows, cols, depth, Epilogue::linear(Number::ONE, beta));
        problem.packed_for = self.is_packed.then_some(isa);
        problem.orient();
        let (source, whole) =
            (Source::Strided(Pointers::in_place(a, self.first, c)), Part::whole(&problem));
        // SAFETY: each strategy is that of the problem and of the types as they then lie.
        unsafe {
            if problem.transposed {
                let strategy = Strategy::select::<(B, B::Wide, B::Wide)>(&problem, isa);
                strategy.run::<(B, B::Wide, B::Wide)>(&problem, &source.swapped(), whole);
            } else {
                let strategy = Strategy::select::<(B::Wide, B, B::Wide)>(&problem, isa);
                strategy.run::<(B::Wide, B, B::Wide)>(&problem, &source, whole);
            }
        }
    }
}
