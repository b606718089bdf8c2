//! What a fold reads, and where it writes.

use crate::{
    simd::{MOST_LANES, float::Real, rows},
    view::walk::{Axis, advance},
};

/// Woven runs have at least so many elements together.
const WOVEN: usize = 1024;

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

    /// They are too few for half a vector, but long, and their elements take turns without gaps.
    pub fn are_woven(&self) -> bool {
        let (count, Axis { len, strides }) = (self.lines[0].len, self.along);
        (self.vectors == Vectors::Across && (2..MOST_LANES / 2).contains(&count))
            && (strides == count as isize && len * count >= WOVEN)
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

/// Where the fold of each line goes.
#[derive(Clone, Copy)]
pub(super) enum Sink<T> {
    Sums(*mut f64),
    /// Rounded, since nothing else is to be done with it.
    Results(*mut T),
    /// Likewise, and then its root.
    Roots(*mut T),
}

impl<T: Real> Sink<T> {
    /// That of the lines from this one on.
    #[inline(always)]
    pub fn starting_at(self, line: usize) -> Self {
        match self {
            Self::Sums(first) => Self::Sums(first.wrapping_add(line)),
            Self::Results(first) => Self::Results(first.wrapping_add(line)),
            Self::Roots(first) => Self::Roots(first.wrapping_add(line)),
        }
    }

    /// # Safety
    /// It must have room for so many.
    #[inline(always)]
    pub unsafe fn put<S: Real>(self, folds: &[S]) {
        let (from, len) = (folds.as_ptr(), folds.len());
        // SAFETY: the conditions are the same.
        unsafe {
            match self {
                Self::Sums(to) => rows::map_raw(from, to, len, S::into),
                Self::Results(to) => rows::map_raw(from, to, len, |fold| T::narrow(fold.into())),
                Self::Roots(to) => rows::map_raw(from, to, len, |sum| T::narrow(sum.into()).sqrt()),
            }
        }
    }
}
