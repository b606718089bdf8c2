//! What an operation says of itself, so that it can be cut among threads.

use core::ops::Range;

use crate::problem::Part;

/// One of the directions in which work can be cut.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extent {
    pub len: usize,
    /// Cuts fall on multiples of this. What is left over joins the last whole grain.
    pub grain: usize,
    /// What each cut makes a task do over again, such as packing the other factor: as long as this
    /// many steps along the extent take.
    pub setup: f32,
    /// What a cut costs besides if different threads work on its two sides, in the same unit: they take turns
    /// on the cache lines that it runs through.
    pub border: f32,
}

impl Extent {
    /// It cannot be cut.
    pub const WHOLE: Self = Self::new(1);

    /// It can be cut anywhere, at no cost.
    pub const fn new(len: usize) -> Self {
        Self { len, grain: 1, setup: 0.0, border: 0.0 }
    }

    pub fn grains(&self) -> usize {
        (self.len / self.grain).max(1)
    }

    /// The steps in `parts`, which are some of `count` near-equal ones.
    pub(super) fn steps(&self, parts: Range<usize>, count: usize) -> Range<usize> {
        let start = |part| match part == count {
            true => self.len,
            false => self.grain * proportion(self.grains(), part, count),
        };
        start(parts.start)..start(parts.end)
    }
}

/// `len * part / whole` to the nearest integer, for a part that is at most the whole.
pub(crate) fn proportion(len: usize, part: usize, whole: usize) -> usize {
    match len.checked_mul(part).and_then(|product| product.checked_add(whole / 2)) {
        Some(product) => product / whole,
        None => ((len as u128 * part as u128 + whole as u128 / 2) / whole as u128) as usize,
    }
}

/// An operation as the cutter sees it. None of its extents is empty.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Work {
    pub items: Extent,
    pub rows: Extent,
    pub cols: Extent,
    /// The partial sums of each result. They follow from the shape, and so the bits do too.
    pub sums: Extent,
    /// Roughly what all of it takes on one core, uncut.
    pub cycles: f32,
    /// What it takes besides to make, ahead of the tasks, what they all read.
    pub preparing: f32,
    /// What it takes besides to store and add the partial sums, if tasks share them out.
    pub merging: f32,
}

impl Work {
    /// Independent items that take equally long.
    pub fn of_items(items: Extent, cycles: f32) -> Self {
        let [rows, cols, sums] = [Extent::WHOLE; 3];
        Self { items, rows, cols, sums, cycles, preparing: 0.0, merging: 0.0 }
    }

    /// All of it, as one task.
    #[inline]
    pub fn whole(&self) -> Task {
        self.extents().map(|extent| 0..extent.len).into()
    }

    #[inline]
    pub(super) fn extents(&self) -> [Extent; 4] {
        [self.items, self.rows, self.cols, self.sums]
    }
}

/// What a thread does in one go: some partial sums of a part of the results.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Task {
    pub part: Part,
    pub sums: Range<usize>,
}

impl From<[Range<usize>; 4]> for Task {
    #[inline]
    fn from([items, rows, cols, sums]: [Range<usize>; 4]) -> Self {
        Self { part: Part { items, rows, cols }, sums }
    }
}

/// For `count` things whose cost grows evenly from first to last: each pair of one from the front
/// and one from the back costs the same. These are the things of some such `pairs`.
pub(crate) fn from_both_ends(pairs: Range<usize>, count: usize) -> [Range<usize>; 2] {
    match count - pairs.end > pairs.end {
        true => [count - pairs.end..count - pairs.start, pairs],
        false => [pairs.start..count - pairs.start, 0..0],
    }
}
