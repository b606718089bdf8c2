//! Normalises the columns of a matrix, with one in each lane of a vector. They take the steps of a
//! [`Line`] in the same order.

use core::{mem::MaybeUninit, ops::Range, slice};

use super::{
    Norm,
    line::{BLOCK, Line, sound_squares},
};
use crate::{
    number::Number,
    options::Isa,
    problem::blocks,
    simd::{
        Aligned, MOST_LANES, end_of_step,
        float::{Fma, Real, at_least},
        rows::{Lanes, each},
        series::decay,
        target::{enter, enter_with_fma},
    },
    view::grid::Grid,
};

/// Each step on short lines is taken for so many vectors of them, since the next one has to wait for it.
const VECTORS: usize = 8;
const SHORT_LINE: usize = 32;

/// Lines of `len` elements as the columns of two matrices with contiguous rows. It is valid if the processor
/// has `isa`, and both reach to the end of the vector that has the last column. `x` must be written so far, and
/// the output be ours alone. They are the same, or lie apart.
#[derive(Clone, Copy)]
pub(super) struct Abreast<T> {
    pub isa: Isa,
    pub len: usize,
    pub width: usize,
    pub x: Grid<T>,
    pub out: Grid<T>,
}

/// Each method needs this to be valid.
impl<T: Real + Number> Abreast<T> {
    pub unsafe fn normalize(self, norm: Norm) {
        // Long lines go a vector at a time, which stays in a cache from step to step.
        let vectors = if self.len <= SHORT_LINE { VECTORS } else { 1 };
        // SAFETY: each vector of columns is valid.
        unsafe {
            enter_with_fma(
                self.isa,
                #[inline(always)]
                move |fma| {
                    let Aligned(moments) = &mut Aligned([[[T::ZERO; MOST_LANES]; VECTORS]; 3]);
                    for cols in blocks(0..self.width, vectors * MOST_LANES, 0) {
                        let some = self.columns(cols);
                        match norm {
                            Norm::Softmax => {
                                for (_, lanes) in some.vectors() {
                                    lanes.softmax(fma);
                                }
                            }
                            Norm::Deviation { centres, epsilon } => {
                                some.standardize(centres, epsilon, moments)
                            }
                        }
                    }
                },
            );
        }
    }

    /// The same, a line at a time. Nothing beyond the last column is touched.
    pub unsafe fn in_turn(self, norm: Norm) {
        for col in 0..self.width {
            let [x, out] = [self.x, self.out].map(|grid| grid.starting_at(0, col).transposed());
            // SAFETY: a column is a line.
            unsafe {
                Line { isa: self.isa, len: self.len, x, out, weight: None, bias: None }
                    .normalize(norm)
            }
        }
    }

    /// Sets each element of the output to `function` of it and of that in `x`.
    pub unsafe fn combine(self, function: impl Fn(T, T) -> T) {
        // SAFETY: both have these rows and columns.
        unsafe {
            enter(
                self.isa,
                #[inline(always)]
                move || {
                    for row in 0..self.len {
                        let (from, to) = (self.x.at(row, 0), self.out.at(row, 0));
                        for col in 0..self.width {
                            *to.add(col) = function(*to.add(col), *from.add(col));
                        }
                    }
                },
            );
        }
    }

    #[inline(always)]
    pub fn columns(self, cols: Range<usize>) -> Self {
        let from = |grid: Grid<T>| Grid { origin: grid.origin.wrapping_add(cols.start), ..grid };
        Self { x: from(self.x), out: from(self.out), width: cols.len(), ..self }
    }

    /// Of the first vector of columns.
    #[inline(always)]
    unsafe fn softmax(self, fma: Fma) {
        // SAFETY: the conditions are the same.
        unsafe {
            let mut peaks = [T::NEG_INFINITY; MOST_LANES];
            for row in 0..self.len {
                let vector = *self.vector(row);
                peaks = each(|lane| at_least(peaks[lane], vector[lane]));
                end_of_step();
            }
            self.map(
                #[inline(always)]
                |x, lane| decay(fma, x - peaks[lane]),
            );
            let weights = Self { x: self.out, ..self };
            let totals = weights.sum(|weight, _| weight, |total| total);
            weights.map(|weight, lane| weight / totals[lane]);
        }
    }

    /// Of at most [`VECTORS`] of columns. The parts of their means must be zero, unless it `centres`.
    #[inline(always)]
    unsafe fn standardize(
        self,
        centres: bool,
        epsilon: f64,
        [high, low, squares]: &mut [[Lanes<T>; VECTORS]; 3],
    ) {
        // As values of `T`, they let the compiler stay in that type. No panel is so long that its length rounds.
        let [len, share] = [self.len as f64, (self.len as f64).recip()].map(<T as Real>::narrow);
        // SAFETY: the conditions are the same, and a column is a line.
        unsafe {
            if centres {
                for (index, lanes) in self.vectors() {
                    high[index] = lanes.sum(|x, _| x, |total| total * share.into());
                }
                for (index, lanes) in self.vectors() {
                    let high = high[index];
                    low[index] = lanes.sum(|x, lane| x - high[lane], |total| total / len.into());
                }
            }
            for (index, lanes) in self.vectors() {
                let (high, low) = (high[index], low[index]);
                let square = |x: T, lane: usize| {
                    let deviation = x - high[lane] - low[lane];
                    deviation * deviation
                };
                let means = lanes.sum(square, |total| total * share.into());
                squares[index] = each(|lane| means[lane] + <T as Real>::narrow(epsilon));
            }
            let Range { start, end } = sound_squares();
            let all = squares.as_flattened()[..self.width].iter();
            if !all.fold(true, |all, &square| all & (square >= start) & (square < end)) {
                return self.in_turn(Norm::Deviation { centres, epsilon });
            }
            for (index, lanes) in self.vectors() {
                let (high, low) = (high[index], low[index]);
                let inverse = each(|lane| T::ONE / squares[index][lane].sqrt());
                lanes.map(|x, lane| (x - high[lane] - low[lane]) * inverse[lane]);
            }
        }
    }

    /// Each vector of columns, and its place.
    #[inline(always)]
    fn vectors(self) -> impl Iterator<Item = (usize, Self)> {
        (0..self.width.div_ceil(MOST_LANES))
            .map(move |index| (index, self.columns(index * MOST_LANES..self.width)))
    }

    /// The first of a row of `x`. The methods below work on those.
    #[inline(always)]
    fn vector(self, row: usize) -> *mut Lanes<T> {
        self.x.at(row, 0).cast()
    }

    #[inline(always)]
    unsafe fn map(self, function: impl Fn(T, usize) -> T) {
        for row in 0..self.len {
            // SAFETY: the row has a vector.
            unsafe {
                let vector = *self.vector(row);
                self.out.at(row, 0).cast::<Lanes<T>>().write(each(
                    #[inline(always)]
                    |lane| function(vector[lane], lane),
                ));
            }
            end_of_step();
        }
    }

    /// Of a term for each element of each lane, in the order of [`rows::fold`](crate::simd::rows::fold)
    /// for each block. `finish` comes before it is rounded.
    #[inline(always)]
    unsafe fn sum(self, term: impl Fn(T, usize) -> T, finish: impl Fn(f64) -> f64) -> Lanes<T> {
        let (mut totals, zeros) = ([0.0; MOST_LANES], [T::ZERO; MOST_LANES]);
        // SAFETY: only its own rows are asked for.
        let vector = |row: usize| unsafe { *self.vector(row) };
        if self.len < MOST_LANES {
            let mut sums = zeros;
            for row in 0..self.len {
                sums = add_terms(sums, vector(row), &term);
            }
            return each(|lane| <T as Real>::narrow(finish(sums[lane].into())));
        }
        for Range { start, end } in blocks(0..self.len, BLOCK, 0) {
            let (whole, mut sums) = (end - (end - start) % MOST_LANES, zeros);
            for row in whole..end {
                sums = add_terms(sums, vector(row), &term);
            }
            if whole > start {
                let Aligned(branches) = &mut Aligned([MaybeUninit::uninit(); 2 * MOST_LANES]);
                let mut count = branches.len().min(whole - start);
                for (row, branch) in (start..whole).zip(&mut *branches) {
                    branch.write(add_terms(zeros, vector(row), &term));
                }
                // SAFETY: so many have just been written.
                let branches: &mut [Lanes<T>] =
                    unsafe { slice::from_raw_parts_mut(branches.as_mut_ptr().cast(), count) };
                for rows in blocks(start + count..whole, count, 0) {
                    for (row, branch) in rows.zip(&mut *branches) {
                        *branch = add_terms(*branch, vector(row), &term);
                    }
                }
                while count > 1 {
                    count /= 2;
                    let (low, high) = branches.split_at_mut(count);
                    for (low, high) in low.iter_mut().zip(high) {
                        *low = add(*low, *high);
                    }
                }
                sums = add(branches[0], sums);
            }
            totals = each(|lane| totals[lane] + sums[lane].into());
        }
        each(|lane| <T as Real>::narrow(finish(totals[lane])))
    }
}

#[inline(always)]
fn add<T: Real>(left: Lanes<T>, right: Lanes<T>) -> Lanes<T> {
    end_of_step();
    each(|lane| left[lane] + right[lane])
}

#[inline(always)]
fn add_terms<T: Real>(sums: Lanes<T>, vector: Lanes<T>, term: &impl Fn(T, usize) -> T) -> Lanes<T> {
    add(sums, each(|lane| term(vector[lane], lane)))
}
