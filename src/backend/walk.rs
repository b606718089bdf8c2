//! The walk over a share of a batch.

use core::ops::Range;

use crate::problem::{List, Pointers, Problem, Source};

/// A share of a problem's output: the same rectangle in each of some items.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Part {
    pub items: Range<usize>,
    pub rows: Range<usize>,
    pub cols: Range<usize>,
}

impl Part {
    #[inline(always)]
    pub fn whole<W>(problem: &Problem<W>) -> Self {
        Self { items: 0..problem.batch.items, rows: 0..problem.rows.len, cols: 0..problem.cols.len }
    }
}

impl<T> List<T> {
    /// # Safety
    /// The list must have an entry at `index`.
    #[inline(always)]
    unsafe fn get(self, index: usize) -> *const T {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Pointers(list) => *list.add(index),
                Self::Slices(list) => (*list.add(index)).cast(),
            }
        }
    }
}

/// Calls `visit` for each run of `items` that lie evenly along the batch's inner axis, with the
/// run's first item and its length. Listed items are runs of one.
///
/// # Safety
/// `source` must be valid for `problem`, and `items` among the problem's.
#[inline(always)]
pub(crate) unsafe fn for_each_run<T: Copy, W>(
    problem: &Problem<W>,
    source: &Source<T>,
    items: Range<usize>,
    mut visit: impl FnMut(&Pointers<T>, usize),
) {
    let batch = &problem.batch;
    let mut item = items.start;
    while item < items.end {
        let (first, count) = match *source {
            Source::Strided(origin) if batch.outer.is_empty() => {
                (origin.advanced(&batch.inner.strides, item), items.end - item)
            }
            Source::Strided(origin) => {
                let (mut rest, index) = (item / batch.inner.len, item % batch.inner.len);
                let mut first = origin.advanced(&batch.inner.strides, index);
                for axis in &batch.outer {
                    first = first.advanced(&axis.strides, rest % axis.len);
                    rest /= axis.len;
                }
                (first, (batch.inner.len - index).min(items.end - item))
            }
            Source::Lists { a, b, c } => {
                // SAFETY: valid lists have an entry for each item.
                let (a, b, c) = unsafe { (a.get(item), b.get(item), c.get(item)) };
                (Pointers::in_place(a, b, c.cast_mut()), 1)
            }
        };
        visit(&first, count);
        item += count;
    }
}
