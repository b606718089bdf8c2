//! Which element of a tiny item each lane stands for, in [`Permuted`](super::Permuted).
//!
//! A *window* is two vectors' worth of consecutive elements, from which a permute can pick any.

use super::KernelArgs;
use crate::{number::Number, problem::advance, simd::MOST_LANES};

/// How the lanes get their elements of B.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Gather {
    /// From each contiguous row in turn.
    Rows,
    /// From windows of whole columns.
    Windows,
}

/// A vector of C holds `items` by `rows` by `cols` elements. Items share one only if it holds all
/// of their rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct LaneMap {
    pub items: usize,
    pub rows: usize,
    pub cols: usize,
    /// An item has this many vectors of `rows` rows. If `last_rows` are left, one more moves back
    /// until it ends with them.
    pub groups: usize,
    pub last_rows: usize,
    pub gather: Gather,
    pub windows: usize,
    pub window_cols: usize,
}

/// The indices of the first step along k, and the masks.
pub(super) struct Masks {
    pub from_a: [u8; MOST_LANES],
    pub from_b: [u8; MOST_LANES],
    /// The elements of A's window.
    pub a: u32,
    /// The lanes of C that are stored: for a whole group, and for the last rows.
    pub c: [u16; 2],
    /// The elements of each window of B, or of a row, and the lanes that it serves.
    pub b: [(u32, u16); MOST_LANES],
}

impl LaneMap {
    /// A row of C fits a vector, one of A is contiguous and fits a window, and B has contiguous
    /// rows or columns.
    #[cfg_attr(optimised, inline(always))]
    pub fn exists<L: Number>(args: &KernelArgs<L>, cols: usize, lanes: usize) -> bool {
        (cols <= lanes && args.col.c == 1 && !args.packed)
            && (args.step.a == 1 && args.depth <= 2 * lanes)
            && (args.col.b == 1 || args.step.b == 1)
    }

    /// The fullest map for up to `items` items, which must [exist](Self::exists).
    pub fn new<L>(args: &KernelArgs<L>, [items, height, cols]: [usize; 3], lanes: usize) -> Self {
        // How many runs of `len` elements, `stride` apart, fit a window. A stride that goes back
        // counts as very long.
        let fitting = |len: usize, stride: isize| match (2 * lanes).checked_sub(len) {
            Some(room) => room.checked_div(stride as usize).map_or(usize::MAX, |more| more + 1),
            None => 0,
        };
        let extent = |len: usize, stride: isize, count: usize| len + (count - 1) * stride as usize;
        let depth = args.depth;

        let dense = if args.row.c == cols as isize { lanes / cols } else { 1 };
        let most = dense.min(fitting(depth, args.row.a));
        // Near-equal groups, whose windows are no longer than need be.
        let rows = height.div_ceil(height.div_ceil(most));

        let (gather, window_cols, [len, stride], lines) = if args.col.b != 1 {
            let window_cols = fitting(depth, args.col.b).min(cols);
            (Gather::Windows, window_cols, [depth as isize, args.col.b], window_cols)
        } else if fitting(cols, args.step.b) >= depth {
            (Gather::Windows, cols, [cols as isize, args.step.b], depth)
        } else {
            (Gather::Rows, cols, [0; 2], 0)
        };
        let is_whole = rows == height && gather == Gather::Windows && window_cols == cols;
        let items = match is_whole && args.item.c == (rows * cols) as isize {
            true => (lanes / (rows * cols))
                .min(fitting(extent(depth, args.row.a, rows), args.item.a))
                .min(fitting(extent(len as usize, stride, lines), args.item.b))
                .min(items),
            false => 1,
        };
        let (groups, last_rows) = (height / rows, height % rows);
        let windows = cols.div_ceil(window_cols);
        Self { items, rows, cols, groups, last_rows, gather, windows, window_cols }
    }

    /// For each lane, its column's element of a row.
    ///
    /// # Safety
    /// The row must have the columns, `stride` apart.
    #[inline(never)]
    pub(super) unsafe fn columns<L: Number>(
        &self,
        row: *const L,
        stride: isize,
    ) -> [L; MOST_LANES] {
        let (mut lanes, mut col) = ([L::ZERO; MOST_LANES], 0);
        for lane in &mut lanes {
            // SAFETY: this is one of the columns.
            *lane = unsafe { *advance(row, stride, col) };
            col = if col + 1 < self.cols { col + 1 } else { 0 };
        }
        lanes
    }

    /// For the `args` that this was made from.
    #[inline(never)]
    pub(super) fn masks<L>(&self, args: &KernelArgs<L>) -> Masks {
        let lanes = |rows: usize| ((1_u32 << (rows * self.cols)) - 1) as u16;
        let whole = lanes(self.items * self.rows);
        let mut masks = Masks {
            from_a: [0; MOST_LANES],
            from_b: [0; MOST_LANES],
            a: 0,
            c: [whole, whole & !lanes(self.rows - self.last_rows)],
            b: [(0, 0); MOST_LANES],
        };
        let along_k = |stride: isize, steps: usize| {
            (0..steps).fold(0_u32, |bits, step| bits | 1 << (step * stride as usize))
        };
        let row_of_a = along_k(1, args.depth);
        let column_of_b =
            along_k(args.step.b, if self.gather == Gather::Rows { 1 } else { args.depth });
        let mut lane = 0;
        for item in 0..self.items {
            for row in 0..self.rows {
                let in_a = item * args.item.a as usize + row * args.row.a as usize;
                masks.a |= row_of_a << in_a;
                let (mut window, mut col) = (0, 0);
                for _ in 0..self.cols {
                    let in_b = item * args.item.b as usize + col * args.col.b as usize;
                    (masks.from_a[lane], masks.from_b[lane]) = (in_a as u8, in_b as u8);
                    masks.b[window].0 |= column_of_b << in_b;
                    masks.b[window].1 |= 1 << lane;
                    (lane, col) = (lane + 1, col + 1);
                    if col == self.window_cols {
                        (window, col) = (window + 1, 0);
                    }
                }
            }
        }
        // Lanes that stand for nothing must not keep their indices, which as numbers are subnormal
        // and slow.
        masks.b[0].1 |= !whole;
        masks
    }
}
