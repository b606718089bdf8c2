//! Folds runs of elements into sums of `f64`.

// Indexed loops over constant ranges unroll into registers, where closures might stay calls.
#![allow(clippy::needless_range_loop)]

use core::{array, hint::black_box, slice};

use super::runs::{Runs, Sink, Vectors};
use crate::{
    options::Isa,
    problem::blocks,
    simd::{
        Aligned, MOST_LANES, end_of_step,
        float::{Real, at_least, at_most},
        opaque,
        rows::{self, each},
        target::enter,
    },
    view::walk::{Axis, advance},
};

/// The most elements that one accumulator takes.
const CHAIN: usize = 32;
/// With vectors along them, runs of up to so many elements take four accumulators each, and then a vector of
/// them. Those of several runs are merged together.
const SHORT_RUNS: [usize; 2] = [48, 256];

/// A term for each element, and a way to merge two terms. All but three are sums.
#[derive(Clone, Copy)]
pub(super) enum Fold {
    Sum,
    Max,
    Min,
    MaxMagnitude,
    NonZeros,
    Magnitudes,
    Squares,
    /// Of each element divided by its line's scale.
    ScaledSquares,
    /// Of each magnitude divided by its line's scale.
    ScaledPowers(f64),
}

impl Fold {
    /// Sets each of `sums` to what it makes together with one from the `left`.
    ///
    /// # Safety
    /// The processor must have `isa`.
    #[inline]
    pub unsafe fn merge(self, isa: Isa, left: &[f64], sums: &mut [f64]) {
        let pairs = sums.iter_mut().zip(left);
        // SAFETY: the conditions are the same.
        unsafe {
            enter(
                isa,
                #[inline(always)]
                || match self {
                    Self::Max | Self::MaxMagnitude => {
                        pairs.for_each(|(sum, &left)| *sum = greater(left, *sum))
                    }
                    Self::Min => pairs.for_each(|(sum, &left)| *sum = lesser(left, *sum)),
                    _ => pairs.for_each(|(sum, &left)| *sum += left),
                },
            );
        }
    }

    /// Gives `sink` the folds of `runs`.
    ///
    /// # Safety
    /// The processor must have `isa`, and the runs must be valid. Each must have a scale, and room in the sink.
    #[inline]
    pub unsafe fn apply<T: Real>(self, isa: Isa, runs: &Runs<T>, scales: &[f64], sink: Sink<T>) {
        // SAFETY: the conditions are the same.
        unsafe {
            if runs.are_woven() {
                return self.apply_to_woven(isa, runs, scales, sink);
            }
            enter(
                isa,
                #[inline(always)]
                move || Pass { runs, scales, sink }.run(self),
            )
        }
    }

    /// Takes several steps of all runs as one step of more runs, which fill vectors.
    ///
    /// # Safety
    /// As [`Self::apply`], for runs that [are woven](Runs::are_woven).
    #[inline(never)]
    unsafe fn apply_to_woven<T: Real>(
        self,
        isa: Isa,
        runs: &Runs<T>,
        scales: &[f64],
        sink: Sink<T>,
    ) {
        let Runs { along, lines: [Axis { len: count, .. }, outer], .. } = *runs;
        let (copies, mut sums) = (2 * MOST_LANES / count, [[0.0; 2 * MOST_LANES]; 2]);
        let [sums, rest] = &mut sums;
        for (index, scales) in scales.chunks_exact(count).take(outer.len).enumerate() {
            let scales: [f64; 2 * MOST_LANES] = array::from_fn(|lane| scales[lane % count]);
            let (first, whole) = (advance(runs.first, outer.strides, index), along.len / copies);
            let fold = |first, [len, width]: [usize; 2], sums: &mut [f64]| {
                let along = Axis { len, strides: width as isize };
                let lines = [Axis { len: width, strides: 1 }, Axis::UNIT];
                let runs = Runs { first, along, lines, vectors: Vectors::Across };
                // SAFETY: these are elements of the runs, in no more lanes than there are sums.
                unsafe { self.apply(isa, &runs, &scales, Sink::Sums(sums.as_mut_ptr())) }
            };
            let left = along.len % copies * count;
            fold(first, [whole, copies * count], sums);
            // SAFETY: the processor has `isa`, the steps that are left follow, and the sink has room.
            unsafe {
                if left > 0 {
                    fold(first.add(whole * copies * count), [1, left], rest);
                    self.merge(isa, &rest[..left], sums);
                }
                let mut copies = copies;
                while copies > 1 {
                    let (low, high) =
                        sums[..copies * count].split_at_mut(copies.div_ceil(2) * count);
                    self.merge(isa, high, low);
                    copies = copies.div_ceil(2);
                }
                sink.starting_at(index * count).put(&sums[..count]);
            }
        }
    }
}

#[inline(always)]
fn greater<T: Real>(best: T, x: T) -> T {
    or_nan(at_least(best, x), x)
}

#[inline(always)]
fn lesser<T: Real>(best: T, x: T) -> T {
    or_nan(at_most(best, x), x)
}

/// `best`, unless `x` is NaN. It sets bits, since the compiler would merge a second choice with the one
/// before it, which would then no longer be a single instruction.
#[inline(always)]
fn or_nan<T: Real>(best: T, x: T) -> T {
    T::from_word(
        best.word() | if x.is_nan() { !T::narrow(0.0).word() } else { T::narrow(0.0).word() },
    )
}

struct Pass<'a, T> {
    runs: &'a Runs<T>,
    scales: &'a [f64],
    sink: Sink<T>,
}

/// Each method needs the runs to be valid, and the sink to have room for them.
impl<T: Real> Pass<'_, T> {
    #[inline(always)]
    unsafe fn run(self, fold: Fold) {
        // An extreme is exact in the elements' own type.
        // SAFETY: the conditions are the same.
        unsafe {
            match fold {
                Fold::Max => self.over((T::NEG_INFINITY, usize::MAX), |x, _| x, greater),
                Fold::Min => self.over((-T::NEG_INFINITY, usize::MAX), |x, _| x, lesser),
                Fold::MaxMagnitude => {
                    self.over((T::narrow(0.0), usize::MAX), |x, _| x.abs(), greater)
                }
                Fold::Sum => self.sum(|x, _| x),
                Fold::NonZeros => self.sum(|x, _| if x == 0.0 { 0.0 } else { 1.0 }),
                Fold::Magnitudes => self.sum(|x, _| x.abs()),
                Fold::Squares => self.sum(|x, _| x * x),
                Fold::ScaledSquares => self.sum(|x, scale| (x / scale) * (x / scale)),
                Fold::ScaledPowers(p) => self.sum(|x, scale| (x.abs() / scale).powf(p)),
            }
        }
    }

    #[inline(always)]
    unsafe fn sum(self, term: impl Fn(f64, f64) -> f64) {
        // SAFETY: the conditions are the same.
        unsafe {
            self.over(
                (0.0, 2 * MOST_LANES * CHAIN),
                |x, scale| term(x.into(), scale),
                |sum, term| sum + term,
            )
        }
    }

    /// Merges a `term` for each element and its scale. The accumulators of a long run start anew after each
    /// `stretch`.
    #[inline(always)]
    unsafe fn over<S: Real>(
        self,
        (start, stretch): (S, usize),
        term: impl Fn(T, f64) -> S,
        merge: impl Fn(S, S) -> S + Copy,
    ) {
        let Runs { first, along, lines: [inner, outer], vectors } = *self.runs;
        let terms = (start, &term, merge);
        for (index, scales) in self.scales.chunks_exact(inner.len).take(outer.len).enumerate() {
            let (first, sink) =
                (advance(first, outer.strides, index), self.sink.starting_at(index * inner.len));
            let (side_by_side, apart) = ((first, along), (first, inner.strides, along.len));
            // SAFETY: the runs lie as `vectors` says, and are enough, or long enough, for each vector.
            unsafe {
                match (vectors, inner.len, along.len) {
                    (Vectors::Across, MOST_LANES.., _) => {
                        across::<_, _, MOST_LANES, 2>(side_by_side, terms, scales, sink)
                    }
                    (Vectors::Across, 4.., _) => {
                        across::<_, _, 4, 4>(side_by_side, terms, scales, sink)
                    }
                    (Vectors::Across, 2.., _) => {
                        across::<_, _, 2, 4>(side_by_side, terms, scales, sink)
                    }
                    (Vectors::Across, ..) => {
                        across::<_, _, 1, 1>(side_by_side, terms, scales, sink)
                    }
                    (_, MOST_LANES.., len @ 4..) if len <= SHORT_RUNS[0] => {
                        short::<_, _, 4>(apart, terms, scales, sink)
                    }
                    (_, MOST_LANES.., len @ MOST_LANES..) if len <= SHORT_RUNS[1] => {
                        short::<_, _, MOST_LANES>(apart, terms, scales, sink)
                    }
                    (.., len) => {
                        for (line, &scale) in scales.iter().enumerate() {
                            let run =
                                slice::from_raw_parts(advance(first, inner.strides, line), len);
                            let mut total = start;
                            for stretch in run.chunks(stretch) {
                                let fold = rows::fold(stretch, start, |x| term(x, scale), merge);
                                total = merge(total, fold);
                            }
                            sink.starting_at(line).put(&[total]);
                        }
                    }
                }
            }
        }
    }
}

/// Folds contiguous runs that lie `stride` apart, each in `SPAN` lanes of a vector.
///
/// # Safety
/// There must be a run for each of `scales`, at least a vector's, and room for it in the `sink`. It must have
/// at least `SPAN` elements.
#[inline(always)]
unsafe fn short<T: Real, S: Real, const SPAN: usize>(
    (first, stride, len): (*const T, isize, usize),
    (start, term, merge): (S, &impl Fn(T, f64) -> S, impl Fn(S, S) -> S + Copy),
    scales: &[f64],
    sink: Sink<T>,
) {
    // The end of a run overlaps the span before it, and a sum must not count those terms twice.
    let (whole, none) = ((len - 1) / SPAN * SPAN, S::narrow(0.0).word());
    let is_new = |lane: usize| len - SPAN + lane % SPAN >= whole;
    // If the compiler knows these, it treats the lanes unalike.
    let masks = black_box(each(|lane| if is_new(lane) { !none } else { none }));
    let Aligned(vectors) = &mut Aligned([[start; MOST_LANES]; SPAN]);
    // The last lines overlap those before them.
    for top in (0..scales.len()).step_by(MOST_LANES).map(|top| top.min(scales.len() - MOST_LANES)) {
        let (mut first, scales) = (advance(first, stride, top), &scales[top..][..MOST_LANES]);
        for (vector, scales) in vectors.iter_mut().zip(scales.chunks_exact(MOST_LANES / SPAN)) {
            // SAFETY: a span from this offset on lies in each run.
            let term = |lane: usize, offset: usize| unsafe {
                term(
                    *advance(first, stride, lane / SPAN).add(offset + lane % SPAN),
                    scales[lane / SPAN],
                )
            };
            let mut folds = [start; MOST_LANES];
            for lane in 0..MOST_LANES {
                let term = term(lane, len - SPAN);
                folds[lane] = match start.is_finite() {
                    true => S::from_word(term.word() & masks[lane]),
                    false => merge(start, term),
                };
            }
            for offset in (0..whole).step_by(SPAN) {
                end_of_step();
                for lane in 0..MOST_LANES {
                    folds[lane] = merge(folds[lane], term(lane, offset));
                }
            }
            *vector = folds;
            first = opaque(advance(first, stride, MOST_LANES / SPAN));
        }
        let totals = rows::merge_each(black_box(&mut *vectors), [SPAN; 2], merge);
        // SAFETY: the sink has room for these lines.
        unsafe { sink.starting_at(top).put(totals) };
    }
}

/// Folds runs that lie side by side, one in each of `LANES` lanes. `CHAINS` accumulators take turns
/// on the steps, so that none waits for itself.
///
/// # Safety
/// There must be a run for each of `scales`, at least `LANES`, and room for it in the `sink`.
#[inline(always)]
unsafe fn across<T: Real, S: Real, const LANES: usize, const CHAINS: usize>(
    (first, along): (*const T, Axis<isize>),
    (start, term, merge): (S, &impl Fn(T, f64) -> S, impl Fn(S, S) -> S),
    scales: &[f64],
    sink: Sink<T>,
) {
    // The last vector overlaps the one before it.
    for line in (0..scales.len()).step_by(LANES).map(|line| line.min(scales.len() - LANES)) {
        let (scales, mut totals) = (&scales[line..][..LANES], [start; LANES]);
        // SAFETY: this is one element of each of these runs.
        let row = |step| unsafe {
            advance(first.add(line), along.strides, step).cast::<[T; LANES]>().read()
        };
        let whole = if along.len < 2 * CHAINS { 0 } else { along.len - along.len % CHAINS };
        for steps in blocks(0..whole, CHAINS * CHAIN, 0) {
            let mut chains = [[start; LANES]; CHAINS];
            for step in steps.step_by(CHAINS) {
                for chain in 0..CHAINS {
                    let row = row(step + chain);
                    for lane in 0..LANES {
                        chains[chain][lane] =
                            merge(chains[chain][lane], term(row[lane], scales[lane]));
                    }
                }
                end_of_step();
            }
            for chain in chains {
                for lane in 0..LANES {
                    totals[lane] = merge(totals[lane], chain[lane]);
                }
            }
        }
        for row in (whole..along.len).map(row) {
            for lane in 0..LANES {
                totals[lane] = merge(totals[lane], term(row[lane], scales[lane]));
            }
            end_of_step();
        }
        // SAFETY: the sink has room for these lines.
        unsafe { sink.starting_at(line).put(&totals) };
    }
}
