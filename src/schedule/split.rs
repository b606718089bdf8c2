//! How the output of a problem is cut into parts for threads.

use core::ops::Range;

use super::{
    Settings,
    threads::{self, CYCLES_PER_THREAD},
};
use crate::{
    backend::{
        Part,
        native::scratch::{Purpose, Room},
    },
    heap::NoMemory,
    problem::Problem,
};

/// More parts than threads, so that a late or slow thread leaves its share to the others.
pub(super) const PARTS_PER_THREAD: usize = 4;
/// What a part spends on its copy of B, in rows of its output; and on reading A, in columns.
const SET_UP: [usize; 2] = [10, 8];

/// Roughly the cycles that a problem takes on one core: its arithmetic or its memory traffic.
#[inline(always)]
pub(super) fn cycles<W>(problem: &Problem<W>) -> usize {
    let [m, n, k] = [problem.rows.len, problem.cols.len, problem.depth.len].map(|len| len as f32);
    let k = k * problem.summed.len as f32;
    let bytes = size_of::<W>() as f32 * (m * n * k / 64.0 + (m * k + k * n + m * n) * (1.0 / 24.0));
    (bytes * problem.batch.items as f32) as usize
}

/// Whole items share out evenly enough.
pub(super) fn items_suffice(items: usize, threads: usize) -> bool {
    items.is_multiple_of(threads) || items >= PARTS_PER_THREAD * threads
}

/// Calls `task` with ranges that cover `blocks` once, which take about `cycles` in all. They run
/// side by side if they are enough for the threads; otherwise the one call may use the threads.
pub(super) fn share_out(
    blocks: usize,
    cycles: usize,
    settings: Settings,
    bytes: usize,
    task: impl Fn(Range<usize>, Settings, Room<'_>) + Sync,
) -> Result<(), NoMemory> {
    let (threads, settings) = match threads::worth(cycles, settings.max_threads()) {
        threads @ 2.. if !items_suffice(blocks, threads) => (1, settings),
        threads => (threads, settings.serial()),
    };
    let cut =
        Cut::new(blocks, 1).into_pieces(if threads > 1 { threads * PARTS_PER_THREAD } else { 1 });
    threads::spread(threads, cut.pieces, (Purpose::Operands, bytes), &|piece, room| {
        task(cut.piece(piece), settings, room)
    })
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

    /// In `pieces` pieces, or as near to that as the grain allows.
    fn into_pieces(self, pieces: usize) -> Self {
        Self { pieces: pieces.min(self.len / self.grain).max(1), ..self }
    }

    fn longest(&self) -> usize {
        self.piece(0).len().max(self.piece(self.pieces - 1).len())
    }

    fn piece(&self, index: usize) -> Range<usize> {
        let grains = self.len / self.grain;
        // The longer pieces are spread out, so that neighbouring ones add up to even shares too.
        let (each, more) = (grains / self.pieces, grains % self.pieces);
        let start = |index: usize| match index == self.pieces {
            true => self.len,
            false => self.grain * (index * each + (index * more).div_ceil(self.pieces)),
        };
        start(index)..start(index + 1)
    }
}

/// Parts that cover an output without overlapping: runs of whole items or, where items are too
/// few, rectangles of single ones, or of single grains of them.
#[derive(Clone, Copy, Debug)]
pub(super) struct Split {
    items: Cut,
    rows: Cut,
    cols: Cut,
}

impl Split {
    /// For an output of `items` by `m` by `n`, which is not empty and takes about `cycles`.
    pub fn new(
        [items, m, n]: [usize; 3],
        cycles: usize,
        (item_grain, [row_grain, col_grain]): (usize, [usize; 2]),
        threads: usize,
    ) -> Self {
        // Each part has its own set-up, which a short call would notice.
        let per_thread = (cycles / threads / CYCLES_PER_THREAD).clamp(1, PARTS_PER_THREAD);
        let items = Cut::new(items, item_grain).into_pieces(items);
        let (rows, cols) = (Cut::new(m, row_grain), Cut::new(n, col_grain));
        if items_suffice(items.pieces, threads) {
            return Self { items: items.into_pieces(threads * per_thread), rows, cols };
        }
        let grids = (1..=per_thread).flat_map(|per_thread| {
            let most = (threads * per_thread).div_ceil(items.pieces);
            (1..=cols.into_pieces(most).pieces).map(move |across| Self {
                items,
                rows: rows.into_pieces(most / across),
                cols: cols.into_pieces(across),
            })
        });
        grids.min_by_key(|split| split.duration(threads)).expect("one piece is always possible")
    }

    /// For parts of single items: how long they take, if one thread is a quarter of a part late.
    fn duration(&self, threads: usize) -> usize {
        let part =
            (self.rows.longest() + SET_UP[0]).saturating_mul(self.cols.longest() + SET_UP[1]);
        part.saturating_mul(4 * self.count().div_ceil(threads) + 1)
    }

    /// Calls `task` once for each part, on at most `threads` threads and with `bytes` of scratch.
    pub fn run(
        &self,
        threads: usize,
        bytes: usize,
        task: impl Fn(Part, Room<'_>) + Sync,
    ) -> Result<(), NoMemory> {
        threads::spread(threads, self.count(), (Purpose::Task, bytes), &|index, room| {
            task(self.part(index), room)
        })
    }

    fn count(&self) -> usize {
        self.items.pieces * self.rows.pieces * self.cols.pieces
    }

    fn part(&self, index: usize) -> Part {
        let (rest, col) = (index / self.cols.pieces, index % self.cols.pieces);
        Part {
            items: self.items.piece(rest / self.rows.pieces),
            rows: self.rows.piece(rest % self.rows.pieces),
            cols: self.cols.piece(col),
        }
    }
}

#[cfg(test)]
mod tests {
    use alloc::vec::Vec;

    use super::*;
    use crate::problem::{Axis, Single, Strides};

    fn split([items, m, n, k]: [usize; 4], threads: usize) -> Split {
        let mut problem = Single::<f32>::new([m, n, k], [[1; 2]; 3]).problem();
        problem.repeat_once(Axis { len: items, strides: Strides::in_place(1, 1, 1) });
        Split::new([items, m, n], cycles(&problem), (1, [12, 64]), threads)
    }

    const SIZES: [[usize; 4]; 9] = [
        [100_000, 8, 8, 8],
        [12, 512, 512, 64],
        [100, 256, 256, 256],
        [3, 1000, 1000, 1000],
        [1, 4096, 4096, 4096],
        [1, 1500, 1100, 900],
        [1, 128, 11_008, 4096],
        [1, 100_000, 64, 64],
        [1, 1, 32_000, 4096],
    ];

    #[test]
    fn many_threads_get_even_shares() {
        for (size @ [items, m, n, _], threads) in
            SIZES.map(|size| [(size, 16), (size, 64)]).concat()
        {
            let split = split(size, threads);
            let parts = (0..split.count()).map(|index| split.part(index));
            let work: Vec<_> =
                parts.map(|part| part.items.len() * part.rows.len() * part.cols.len()).collect();
            assert_eq!(work.iter().sum::<usize>(), items * m * n);
            // Each part goes to the thread that is free first.
            let mut loads = alloc::vec![0; threads];
            work.iter().for_each(|work| *loads.iter_mut().min().unwrap() += work);
            let longest = loads.into_iter().max().unwrap() * threads;
            assert!(longest * 4 <= items * m * n * 5, "{size:?} on {threads}: {split:?}");
        }
    }

    #[test]
    fn interleaved_items_stay_in_whole_vectors() {
        for items in [9, 16, 40, 1000] {
            let split = Split::new([items, 64, 64], 1 << 30, (16, [12, 8]), 4);
            assert!(split.count() >= 4, "{split:?}");
            assert!((0..split.count()).all(|index| split.part(index).items.len() >= items.min(16)));
        }
    }

    /// Each piece of the rows packs B once more, and each piece of the columns reads A once more.
    #[test]
    fn many_threads_use_each_copy_long_enough() {
        for (size @ [items, m, n, _], threads) in
            SIZES.map(|size| [(size, 16), (size, 64)]).concat()
        {
            let Split { rows, cols, .. } = split(size, threads);
            let copies = [rows.pieces, cols.pieces];
            assert!(items < 4 * threads || copies == [1, 1], "{size:?} on {threads}: {copies:?}");
            assert!(m / rows.pieces >= m.min(64), "{size:?} on {threads}: {copies:?}");
            assert!(n / cols.pieces >= n.min(64), "{size:?} on {threads}: {copies:?}");
        }
    }
}
