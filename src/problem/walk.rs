//! The walk over a share of a batch, and over the blocks of a range.

use core::ops::Range;

use super::{List, Pointers, Problem, Source, position};
use crate::number::Stored;

/// A share of a problem's output: the same rectangle in each of some items.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub items: Range<usize>,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Part {
    #[cfg_attr(optimised, inline(always))]
    pub fn whole<W>(problem: &Problem<W>) -> Self {
        Self { items: 0..problem.batch.items, rows: 0..problem.rows.len, cols: 0..problem.cols.len }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn shape(&self) -> [usize; 2] {
        [self.rows.len(), self.cols.len()]
    }

    /// The rectangle's first element, in the item that starts `at`.
    #[cfg_attr(optimised, inline(always))]
    pub fn corner<W, A, B, C>(
        &self,
        problem: &Problem<W>,
        at: Pointers<A, B, C>,
    ) -> Pointers<A, B, C> {
        at.advanced(&problem.rows.strides, self.rows.start)
            .advanced(&problem.cols.strides, self.cols.start)
    }
}

impl<T> List<T> {
    /// # Safety
    /// The list must have an entry at `index`.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn get(self, index: usize) -> *const T {
        // SAFETY: the entry exists.
        unsafe {
            match self {
                Self::Pointers(list) => *list.add(index),
                Self::Slices(list) => (*list.add(index)).cast(),
            }
        }
    }
}

/// The items of a part in runs that lie evenly along the batch's inner axis: the part's corner in
/// each run's first item, and the run's length. Listed items are runs of one.
pub(crate) struct Runs<'a, A, B, T: Stored> {
    problem: &'a Problem<T::Wide>,
    source: &'a Source<A, B, T>,
    part: Part,
}

impl<'a, A, B, T: Stored> Runs<'a, A, B, T> {
    /// # Safety
    /// `source` must be valid for `problem`, and the part's items among the problem's.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn new(
        problem: &'a Problem<T::Wide>,
        source: &'a Source<A, B, T>,
        part: Part,
    ) -> Self {
        Self { problem, source, part }
    }
}

impl<A: Copy, B: Copy, T: Stored> Runs<'_, A, B, T> {
    /// The part's corner in each of its items.
    pub fn items(self) -> impl Iterator<Item = Pointers<A, B, T>> {
        let strides = &self.problem.batch.inner.strides;
        self.flat_map(move |(first, items)| {
            (0..items).map(move |item| first.advanced(strides, item))
        })
    }
}

impl<A: Copy, B: Copy, T: Stored> Iterator for Runs<'_, A, B, T> {
    type Item = (Pointers<A, B, T>, usize);

    #[cfg_attr(optimised, inline(always))]
    fn next(&mut self) -> Option<Self::Item> {
        let (batch, part) = (&self.problem.batch, &mut self.part);
        let (item, left) = (part.items.start, part.items.len());
        if left == 0 {
            return None;
        }
        let (first, count) = match *self.source {
            Source::Strided(origin) if batch.outer.is_empty() => {
                (origin.advanced(&batch.inner.strides, item), left)
            }
            Source::Strided(origin) => {
                let (rest, index) = (item / batch.inner.len, item % batch.inner.len);
                let first = origin.advanced(&batch.inner.strides, index);
                let first = position(first, batch.outer.iter().copied(), rest);
                (first, left.min(batch.inner.len - index))
            }
            Source::Lists { a, b, c } => {
                // SAFETY: valid lists have an entry for each item.
                let (a, b, c) = unsafe { (a.get(item), b.get(item), c.get(item)) };
                (Pointers::in_place(a, b, c.cast_mut()), 1)
            }
        };
        part.items.start += count;
        Some((part.corner(self.problem, first), count))
    }
}

/// Cuts `range` into blocks of `size`. A rest below `least` joins the block before it.
#[inline]
pub(crate) fn blocks(
    range: Range<usize>,
    size: usize,
    least: usize,
) -> impl Iterator<Item = Range<usize>> {
    let Range { mut start, end } = range;
    core::iter::from_fn(move || {
        let left = end - start;
        let len = if left < size.saturating_add(least) { left } else { size };
        start += len;
        (len > 0).then(|| start - len..start)
    })
}
