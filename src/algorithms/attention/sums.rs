//! What some queries have made of some keys.

use core::{ops::Range, slice};

use crate::{
    gemm::epilogue::scatter,
    number::Number,
    options::Isa,
    problem::attention::Attention,
    simd::{
        float::Real,
        rows,
        series::decay,
        target::{enter, enter_with_fma},
    },
};

/// For each row: its greatest score, and under that peak the sums of its weights and of its weighted
/// values.
#[derive(Clone, Copy)]
pub(super) struct Sums<T> {
    pub rows: usize,
    width: usize,
    pub values: *mut T,
    pub peaks: *mut T,
    pub totals: *mut T,
}

/// The elements that the sums of `rows` take, with values of this `width`, saturating.
pub(super) fn len(rows: usize, width: usize) -> usize {
    rows.saturating_mul(width + 2)
}

/// The peak of no scores. It is finite, so that a hidden score can be taken from it.
#[inline(always)]
pub(super) fn floor<T: Real>() -> T {
    T::narrow(T::either(f32::MIN.into(), f64::MIN))
}

/// Each unsafe method needs the sums to be valid and ours alone, and the processor to have `isa`.
/// All but `clear` need them written.
impl<T: Real + Number> Sums<T> {
    pub fn new(start: *mut T, rows: usize, width: usize) -> Self {
        let peaks = start.wrapping_add(rows * width);
        Self { rows, width, values: start, peaks, totals: peaks.wrapping_add(rows) }
    }

    /// Those of some of the rows.
    pub fn of(self, rows: Range<usize>) -> Self {
        let [peaks, totals] = [self.peaks, self.totals].map(|start| start.wrapping_add(rows.start));
        Self {
            rows: rows.len(),
            values: self.values.wrapping_add(rows.start * self.width),
            peaks,
            totals,
            ..self
        }
    }

    /// The weighted values of a row, which must not be viewed twice at once.
    #[inline(always)]
    pub unsafe fn row<'a>(&self, row: usize) -> &'a mut [T] {
        // SAFETY: the conditions are the same.
        unsafe { slice::from_raw_parts_mut(self.values.add(row * self.width), self.width) }
    }

    /// Makes them those of no keys.
    pub unsafe fn clear(&self) {
        // SAFETY: zero bytes are a zero.
        unsafe {
            self.values.write_bytes(0, self.rows * self.width);
            self.totals.write_bytes(0, self.rows);
            (0..self.rows).for_each(|row| self.peaks.add(row).write(floor()));
        }
    }

    pub unsafe fn are_finite(&self, isa: Isa) -> bool {
        let mut are_finite = true;
        // SAFETY: the conditions are the same.
        unsafe {
            let values = slice::from_raw_parts(self.values, self.rows * self.width);
            enter(
                isa,
                #[inline(always)]
                || are_finite = values.iter().fold(true, |all, sum| all & sum.is_finite()),
            );
        }
        are_finite
    }

    /// Takes in the sums of the same rows over `later` keys, which lie apart from these.
    pub unsafe fn merge(&self, later: &Self, isa: Isa) {
        // SAFETY: both have each row.
        unsafe {
            enter_with_fma(
                isa,
                #[inline(always)]
                |fma| {
                    for row in 0..self.rows {
                        let peaks = [*self.peaks.add(row), *later.peaks.add(row)];
                        let peak = if peaks[1] > peaks[0] { peaks[1] } else { peaks[0] };
                        let (ours, theirs) =
                            (decay(fma, peaks[0] - peak), decay(fma, peaks[1] - peak));
                        let merged = |sum: T, more: T| sum * ours + more * theirs;
                        *self.peaks.add(row) = peak;
                        *self.totals.add(row) =
                            merged(*self.totals.add(row), *later.totals.add(row));
                        for (sum, &more) in self.row(row).iter_mut().zip(&*later.row(row)) {
                            *sum = merged(*sum, more);
                        }
                    }
                },
            );
        }
    }

    /// Writes the results of a group's rows from `first` on, which must be ours alone.
    pub unsafe fn finish<K: Copy>(&self, group: &Attention<'_, T, K>, first: usize, isa: Isa) {
        // SAFETY: the conditions are the same.
        unsafe {
            enter(
                isa,
                #[inline(always)]
                || {
                    for (row, (head, token)) in (0..self.rows).zip(group.queries_from(first)) {
                        let (sums, total) = (self.row(row), *self.totals.add(row));
                        let to = group.out.row(head, token).cast_mut();
                        // A query that sees no key keeps its zeros.
                        let total = if total == T::ZERO { T::ONE } else { total };
                        if group.out.element == 1 {
                            let to = slice::from_raw_parts_mut(to.cast(), self.width);
                            rows::map(sums, to, |sum| sum / total);
                        } else {
                            sums.iter_mut().for_each(|sum| *sum = *sum / total);
                            scatter(isa, sums, to, group.out.element);
                        }
                    }
                },
            );
        }
    }
}
