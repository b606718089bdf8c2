//! Folds runs of elements into sums of `f64`.

// Indexed loops over constant ranges unroll into registers, where closures might stay calls.
#![allow(clippy::needless_range_loop)]

use core::{ops::RangeInclusive, slice};

use crate::{
    options::Isa,
    problem::blocks,
    simd::{
        Aligned, MOST_LANES, end_of_step,
        float::{Real, at_least, at_most},
        rows,
        target::enter,
    },
    view::walk::{Axis, advance},
};

/// The most elements that one accumulator takes.
const CHAIN: usize = 32;
/// With vectors along them, such runs take one vector of accumulators each, and those of several are merged together.
const SHORT_RUNS: RangeInclusive<usize> = MOST_LANES..=256;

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

    /// Sets the first of `sums` to the folds of `runs`. Each has a scale.
    ///
    /// # Safety
    /// The processor must have `isa`, and the runs must be valid.
    #[inline]
    pub unsafe fn apply<T: Real>(self, isa: Isa, runs: &Runs<T>, scales: &[f64], sums: &mut [f64]) {
        // SAFETY: the conditions are the same.
        unsafe {
            enter(
                isa,
                #[inline(always)]
                move || Pass { runs, scales, sums }.run(self),
            )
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
    T::from_word(best.word() | T::narrow(if x.is_nan() { f64::NAN } else { 0.0 }).word())
}

/// Which way vectors lie. It decides the order of a sum's terms.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Vectors {
    Along,
    /// One line in each lane.
    Across,
}

/// A run of elements from each of some lines. They are valid if all can be read, and the loop that
/// the vectors lie along is contiguous: `along`, or else the first over the `lines`.
#[derive(Clone, Copy)]
pub(super) struct Runs<T> {
    pub first: *const T,
    pub along: Axis<isize>,
    pub lines: [Axis<isize>; 2],
    pub vectors: Vectors,
}

impl<T: Copy> Runs<T> {
    pub fn count(&self) -> usize {
        self.lines[0].len * self.lines[1].len
    }

    /// The elements of one run.
    ///
    /// # Safety
    /// The runs must be valid, and have this one.
    #[inline]
    pub unsafe fn elements(&self, line: usize) -> impl Iterator<Item = T> {
        let [inner, outer] = self.lines;
        let first = advance(self.first, inner.strides, line % inner.len);
        let (first, along) = (advance(first, outer.strides, line / inner.len), self.along);
        // SAFETY: the conditions are the same.
        (0..along.len).map(move |step| unsafe { *advance(first, along.strides, step) })
    }
}

struct Pass<'a, T> {
    runs: &'a Runs<T>,
    scales: &'a [f64],
    sums: &'a mut [f64],
}

/// Each method needs the runs to be valid.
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
        let groups = self.sums.chunks_exact_mut(inner.len).zip(self.scales.chunks_exact(inner.len));
        for (index, (sums, scales)) in groups.take(outer.len).enumerate() {
            let first = advance(first, outer.strides, index);
            if vectors == Vectors::Across {
                let (runs, terms) = ((first, along), (start, &term, merge));
                // SAFETY: the runs lie side by side, and there are enough for a vector.
                unsafe {
                    match inner.len {
                        MOST_LANES.. => across::<_, _, MOST_LANES, 2>(runs, terms, scales, sums),
                        4.. => across::<_, _, 4, 4>(runs, terms, scales, sums),
                        2.. => across::<_, _, 2, 4>(runs, terms, scales, sums),
                        _ => across::<_, _, 1, 1>(runs, terms, scales, sums),
                    }
                }
                continue;
            }
            if SHORT_RUNS.contains(&along.len) {
                let each = sums.chunks_mut(MOST_LANES).zip(scales.chunks(MOST_LANES));
                let Aligned(lanes) = &mut Aligned([[start; MOST_LANES]; MOST_LANES]);
                for (top, (sums, scales)) in (0..).step_by(MOST_LANES).zip(each) {
                    for (line, (lanes, &scale)) in (top..).zip(lanes.iter_mut().zip(scales)) {
                        // SAFETY: these are the elements of one run.
                        let run = unsafe {
                            slice::from_raw_parts(advance(first, inner.strides, line), along.len)
                        };
                        *lanes = rows::fold_lanes(run, start, |x| term(x, scale), merge);
                    }
                    let totals = rows::merge_each(lanes, sums.len(), merge);
                    sums.iter_mut().zip(totals).for_each(|(sum, &total)| *sum = total.into());
                }
                continue;
            }
            for (line, (sum, &scale)) in sums.iter_mut().zip(scales).enumerate() {
                // SAFETY: these are the elements of one run.
                let run = unsafe {
                    slice::from_raw_parts(advance(first, inner.strides, line), along.len)
                };
                let mut total = start;
                for stretch in run.chunks(stretch) {
                    total = merge(total, rows::fold(stretch, start, |x| term(x, scale), merge));
                }
                *sum = total.into();
            }
        }
    }
}

/// Folds runs that lie side by side, one in each of `LANES` lanes. `CHAINS` accumulators take turns
/// on the steps, so that none waits for itself.
///
/// # Safety
/// There must be a run for each of `sums`, and at least `LANES`.
#[inline(always)]
unsafe fn across<T: Real, S: Real, const LANES: usize, const CHAINS: usize>(
    (first, along): (*const T, Axis<isize>),
    (start, term, merge): (S, &impl Fn(T, f64) -> S, impl Fn(S, S) -> S),
    scales: &[f64],
    sums: &mut [f64],
) {
    // The last vector overlaps the one before it.
    for line in (0..sums.len()).step_by(LANES).map(|line| line.min(scales.len() - LANES)) {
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
        for (sum, total) in sums[line..][..LANES].iter_mut().zip(totals) {
            *sum = total.into();
        }
    }
}
