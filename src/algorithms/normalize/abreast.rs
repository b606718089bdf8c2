//! Normalises the columns of a panel, with one in each lane of a vector. They take the steps of a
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
        rows::Lanes,
        series::decay,
        target::{enter, enter_with_fma},
    },
    view::grid::Grid,
};

/// Lines of `len` elements as the columns of a panel. It is valid if the processor has `isa`, and the
/// panel is ours alone and written up to the end of the vector that has the last column.
#[derive(Clone, Copy)]
pub(super) struct Abreast<T> {
    pub isa: Isa,
    pub len: usize,
    pub width: usize,
    pub panel: *mut T,
    /// From row to row.
    pub pitch: usize,
}

#[inline(always)]
fn each<S: Copy>(value: impl Fn(usize) -> S) -> Lanes<S> {
    // `array::from_fn` may stay a call, which would not have the caller's instructions.
    let mut lanes = [value(0); MOST_LANES];
    for (lane, slot) in lanes.iter_mut().enumerate() {
        *slot = value(lane);
    }
    lanes
}

/// Each method needs this to be valid. All but the first two work on the first vector of each row.
impl<T: Real + Number> Abreast<T> {
    pub unsafe fn normalize(self, norm: Norm) {
        // SAFETY: each vector of columns is valid.
        unsafe {
            enter_with_fma(
                self.isa,
                #[inline(always)]
                move |fma| {
                    for cols in blocks(0..self.width, MOST_LANES, 0) {
                        let lanes =
                            Self { panel: self.panel.add(cols.start), width: cols.len(), ..self };
                        match norm {
                            Norm::Softmax => lanes.softmax(fma),
                            Norm::Deviation { centres, epsilon } => {
                                lanes.standardize(centres, epsilon)
                            }
                        }
                    }
                },
            );
        }
    }

    /// Sets each element to `function` of it and of that in `other`, a panel of the same form.
    pub unsafe fn combine(self, other: *const T, function: impl Fn(T, T) -> T) {
        // SAFETY: both have these rows and columns.
        unsafe {
            enter(
                self.isa,
                #[inline(always)]
                move || {
                    for row in (0..self.len).map(|row| row * self.pitch) {
                        for index in row..row + self.width {
                            *self.panel.add(index) =
                                function(*self.panel.add(index), *other.add(index));
                        }
                    }
                },
            );
        }
    }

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
            let totals = self.sum(|weight, _| weight);
            let totals = each(|lane| <T as Real>::narrow(totals[lane]));
            self.map(|weight, lane| weight / totals[lane]);
        }
    }

    #[inline(always)]
    unsafe fn standardize(self, centres: bool, epsilon: f64) {
        let mean_of = |sums: Lanes<f64>| each(|lane| sums[lane] / self.len as f64);
        // SAFETY: the conditions are the same, and a lane of the panel is a line.
        unsafe {
            let mean = match centres {
                true => mean_of(self.sum(|x, _| -> f64 { x.into() })),
                false => [0.0; MOST_LANES],
            };
            let mut high = each(|lane| <T as Real>::narrow(mean[lane]));
            let low = match centres && T::either(false, true) {
                true => mean_of(self.sum(|x, lane| x - high[lane])),
                false => each(|lane| mean[lane] - high[lane].into()),
            };
            let mut low = each(|lane| <T as Real>::narrow(low[lane]));
            let squares = mean_of(self.sum(|x, lane| {
                let deviation = x - high[lane] - low[lane];
                deviation * deviation
            }));
            let mut inverse =
                each(|lane| <T as Real>::narrow((squares[lane] + epsilon).sqrt().recip()));
            let is_sound = |lane: usize| sound_squares::<T>().contains(&(squares[lane] + epsilon));
            if !(0..MOST_LANES).fold(true, |all, lane| all & is_sound(lane)) {
                for lane in (0..self.width).filter(|&lane| !is_sound(lane)) {
                    let x = Grid { origin: self.panel.add(lane), row: 0, col: self.pitch as isize };
                    let line =
                        Line { isa: self.isa, len: self.len, x, out: x, weight: None, bias: None };
                    line.normalize(Norm::Deviation { centres, epsilon });
                    (high[lane], low[lane], inverse[lane]) = (T::ZERO, T::ZERO, T::ONE);
                }
            }
            self.map(|x, lane| (x - high[lane] - low[lane]) * inverse[lane]);
        }
    }

    #[inline(always)]
    fn vector(self, row: usize) -> *mut Lanes<T> {
        self.panel.wrapping_add(row * self.pitch).cast()
    }

    #[inline(always)]
    unsafe fn map(self, function: impl Fn(T, usize) -> T) {
        for row in 0..self.len {
            // SAFETY: the row has a vector.
            unsafe {
                let vector = *self.vector(row);
                self.vector(row).write(each(
                    #[inline(always)]
                    |lane| function(vector[lane], lane),
                ));
            }
            end_of_step();
        }
    }

    /// Of a term for each element of each lane, in the order of [`rows::fold`](crate::simd::rows::fold)
    /// for each block.
    #[inline(always)]
    unsafe fn sum<S: Real>(self, term: impl Fn(T, usize) -> S) -> Lanes<f64> {
        let (mut totals, zeros) = ([0.0; MOST_LANES], [S::narrow(0.0); MOST_LANES]);
        // SAFETY: only rows of the panel are asked for.
        let vector = |row: usize| unsafe { *self.vector(row) };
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
                let branches: &mut [Lanes<S>] =
                    unsafe { slice::from_raw_parts_mut(branches.as_mut_ptr().cast(), count) };
                for rows in blocks(start + count..whole, count, 0) {
                    for (row, branch) in rows.zip(&mut *branches) {
                        *branch = add_terms(*branch, vector(row), &term);
                    }
                }
                while count > 1 {
                    count /= 2;
                    let (low, high) = branches.split_at_mut(count);
                    low.iter_mut().zip(high).for_each(|(low, high)| *low = add(*low, *high));
                }
                sums = add(branches[0], sums);
            }
            totals = each(|lane| totals[lane] + sums[lane].into());
        }
        totals
    }
}

#[inline(always)]
fn add<S: Real>(left: Lanes<S>, right: Lanes<S>) -> Lanes<S> {
    end_of_step();
    each(|lane| left[lane] + right[lane])
}

#[inline(always)]
fn add_terms<T: Copy, S: Real>(
    sums: Lanes<S>,
    vector: Lanes<T>,
    term: &impl Fn(T, usize) -> S,
) -> Lanes<S> {
    add(sums, each(|lane| term(vector[lane], lane)))
}
