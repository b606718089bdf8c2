//! How the output of a problem is cut into parts for threads.

use core::ops::Range;

use crate::{backend::Part, problem::Problem};

/// More parts than threads, so that a late or slow thread leaves its share to the others.
const PARTS_PER_THREAD: usize = 4;
/// Columns are cut first, down to this width, since each cut between rows packs B once more.
const WIDE: usize = 256;

/// Roughly the cycles that a problem takes on one core: its arithmetic or its memory traffic.
#[inline(always)]
pub(super) fn cycles<W>(problem: &Problem<W>) -> usize {
    let [m, n, k] = [problem.rows.len, problem.cols.len, problem.depth.len].map(|len| len as f32);
    let k = k * problem.summed.len as f32;
    let bytes = size_of::<W>() as f32 * (m * n * k / 64.0 + (m * k + k * n + m * n) / 24.0);
    (bytes * problem.batch.items as f32) as usize
}

/// A length, cut into near-equal pieces at multiples of a grain. The last piece takes the rest.
#[derive(Clone, Copy, Debug)]
struct Cut {
    len: usize,
    grain: usize,
    pieces: usize,
}

impl Cut {
    fn new(len: usize, grain: usize) -> Self {
        Self { len, grain, pieces: 1 }
    }

    fn piece_len(&self) -> usize {
        self.len / self.pieces
    }

    fn can_grow(&self) -> bool {
        self.pieces < self.len / self.grain
    }

    fn piece(&self, index: usize) -> Range<usize> {
        let grains = self.len / self.grain;
        let start = |index: usize| match index == self.pieces {
            true => self.len,
            false => {
                self.grain * (index * (grains / self.pieces) + index.min(grains % self.pieces))
            }
        };
        start(index)..start(index + 1)
    }
}

/// Parts that cover an output without overlapping: runs of whole items or, where items are too
/// few, rectangles of single ones.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    items: Cut,
    rows: Cut,
    cols: Cut,
}

impl Split {
    /// `problem` is not empty.
    pub fn new<W>(
        problem: &Problem<W>,
        [row_grain, col_grain]: [usize; 2],
        threads: usize,
    ) -> Self {
        let mut items = Cut::new(problem.batch.items, 1);
        let mut rows = Cut::new(problem.rows.len, row_grain);
        let mut cols = Cut::new(problem.cols.len, col_grain);
        let wanted = threads * PARTS_PER_THREAD;
        items.pieces = items.len.min(wanted);
        loop {
            let parts = items.pieces * rows.pieces * cols.pieces;
            // Cuts inside an item cost a little each, so an even share for all is enough.
            if parts >= wanted || (parts.is_multiple_of(threads) && cols.piece_len() < 2 * WIDE) {
                break;
            }
            let prefer_cols = cols.piece_len() >= (2 * WIDE).min(rows.piece_len());
            match (cols.can_grow(), rows.can_grow()) {
                (true, can_cut_rows) if prefer_cols || !can_cut_rows => cols.pieces += 1,
                (_, true) => rows.pieces += 1,
                _ => break,
            }
        }
        Self { items, rows, cols }
    }

    pub fn count(&self) -> usize {
        self.items.pieces * self.rows.pieces * self.cols.pieces
    }

    pub fn part(&self, index: usize) -> Part {
        let (rest, col) = (index / self.cols.pieces, index % self.cols.pieces);
        Part {
            items: self.items.piece(rest / self.rows.pieces),
            rows: self.rows.piece(rest % self.rows.pieces),
            cols: self.cols.piece(col),
        }
    }
}
