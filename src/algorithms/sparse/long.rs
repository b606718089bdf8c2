//! Long sums, which are formed as partial sums: one running `f32` sum stalls at 2^24.
//!
//! A gather sees the length of each row. A scatter's sums are the columns of `S`, whose lengths
//! would take a pass of their own to count, so the long ones are found in a sample of the entries.

use alloc::vec::Vec;
use core::ops::Range;

use crate::{
    heap::{self, NoMemory},
    number::Number,
    problem::{blocks, sparse::Compressed},
    view::grid::Grid,
};

/// The terms that one running sum may have, as in a dense product.
pub(super) const LONGEST_RUN: usize = 4096;
/// A column is long if it has this many of the samples. One of four times [`LONGEST_RUN`] entries is
/// missed with a chance of 10^-7, and one of eight times with 10^-19.
const SAMPLES_PER_RUN: usize = 8;
/// A partial sum of a scatter spans at least this many entries for each sum that is carried after it.
const ENTRIES_PER_CARRY: usize = 32;

/// The entries of each partial sum of a long row. They grow with the row, so that there are never
/// more partial sums than each has terms.
#[inline(always)]
pub(super) fn partial_sums(entries: Range<usize>) -> impl Iterator<Item = Range<usize>> {
    let terms = partial_sum_len(entries.len());
    blocks(entries, terms, 0)
}

#[cold]
fn partial_sum_len(terms: usize) -> usize {
    terms.isqrt().max(LONGEST_RUN)
}

/// The rows of a scatter's output that have long sums. After every so many entries of `S`, those
/// rows hold partial sums, which are carried into totals and start over.
#[derive(Default)]
pub(super) struct LongSums {
    /// In order.
    pub rows: Vec<usize>,
    /// The entries from one carry to the next.
    pub entries: usize,
}

impl LongSums {
    /// Finds them by sampling. The samples depend on the matrix alone, and so do the bits.
    pub fn of_columns<T: Copy>(sparse: &Compressed<'_, T>) -> Result<Self, NoMemory> {
        const SPACING: usize = LONGEST_RUN / SAMPLES_PER_RUN;
        let entries = sparse.entries();
        if entries <= LONGEST_RUN {
            return Ok(Self::default());
        }
        // One sample from each stretch of entries, at a place that no regular pattern of columns follows.
        let sample =
            |stretch: usize| sparse.column(stretch * SPACING + scramble(stretch) % SPACING);
        let mut samples = heap::with_capacity(entries / SPACING)?;
        samples.extend((0..entries / SPACING).map(sample));
        samples.sort_unstable();
        let long = samples.chunk_by(usize::eq).filter(|equal| equal.len() >= SAMPLES_PER_RUN);
        let mut rows = heap::with_capacity(long.clone().count())?;
        rows.extend(long.map(|equal| equal[0]));
        Ok(Self { entries: partial_sum_len(entries).max(ENTRIES_PER_CARRY * rows.len()), rows })
    }

    /// Those that lie in `window`.
    pub fn within(&self, window: &Range<usize>) -> &[usize] {
        let before = |end: usize| self.rows.partition_point(|&row| row < end);
        &self.rows[before(window.start)..before(window.end)]
    }
}

/// Bits that show no trace of the pattern in consecutive numbers.
fn scramble(number: usize) -> usize {
    const ODD: u64 = 0x9E37_79B9_7F4A_7C15;
    let mixed = (number as u64).wrapping_mul(ODD);
    ((mixed ^ mixed >> 32).wrapping_mul(ODD) >> 32) as usize
}

/// The totals of some rows of the output, one after another.
pub(super) struct Totals<'a, W> {
    pub rows: &'a [usize],
    pub out: Grid<W>,
    pub totals: *mut W,
    pub width: usize,
}

/// Each method needs the rows of `out` and their totals to be valid, and ours alone.
impl<W: Number> Totals<'_, W> {
    unsafe fn each(&self, visit: impl Fn(*mut W, *mut W)) {
        for (index, &row) in self.rows.iter().enumerate() {
            for col in 0..self.width {
                // SAFETY: each of the rows has a total for each column.
                visit(self.out.at(row, col), unsafe { self.totals.add(index * self.width + col) });
            }
        }
    }

    pub unsafe fn start(&self) {
        // SAFETY: the conditions are the same.
        unsafe { self.each(|_, total| total.write(W::EMPTY_SUM)) }
    }

    pub unsafe fn carry(&self) {
        // SAFETY: the conditions are the same, and `start` has written the totals.
        unsafe { self.each(|sum, total| *total = (*total).plus(sum.replace(W::EMPTY_SUM))) }
    }

    pub unsafe fn finish(&self) {
        // SAFETY: as for `carry`.
        unsafe { self.each(|sum, total| *sum = (*total).plus(*sum)) }
    }
}
