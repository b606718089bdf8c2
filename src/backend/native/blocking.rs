//! How a product is taken apart: which kernel, what is packed, and the size of each block.
//! Every threshold of the direct way is here, in terms of the cache that it serves.

use core::ops::Range;

use super::table::Table;
use crate::problem::Problem;

/// A B up to this size stays in the first-level cache while the rows of A pass by.
const L1_BYTES: usize = 32 << 10;
/// A block of packed B stays in the second-level cache, beside the A and C that stream through.
const L2_BLOCK_BYTES: usize = 256 << 10;
/// The length of a block along k: a tile's rows of A then stay in the first-level cache.
const DEPTH_BYTES: usize = 1536;
/// Small items are taken as many at a time as fit this, so that a second kernel finds them cached.
const CHUNK_BYTES: usize = 8 << 10;
/// The rows of A that are packed at once, or that are covered before the next columns are.
const ROW_BLOCK: usize = 96;
/// Up to this many rows, a large B is read once, where it lies.
const FEW_ROWS: usize = 8;
/// The rows of such a B that are read side by side, each as a stream of its own.
const STREAMS: usize = 8;

/// What the kernels do to get at B.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// Tiles read its rows where they lie, or where they were packed before the call.
    Tiles,
    /// Tiles read a copy.
    PackedTiles,
    /// Dot products read its columns where they lie.
    Dots,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Blocking {
    pub method: Method,
    pub pack_a: bool,
    pub rows: usize,
    pub cols: usize,
    pub depth: usize,
}

impl Blocking {
    /// `widest` is the instruction set's table, and `table` the one that fits the columns.
    #[inline(always)]
    pub fn choose<L, W>(problem: &Problem<W>, widest: &Table<L>, table: &Table<L>) -> Self {
        let (m, n, k) = (problem.rows.len, problem.cols.len, problem.depth.len);
        let (step, b_col) = (problem.depth.strides, problem.cols.strides.b);
        let size = size_of::<L>();
        let whole = Self { method: Method::Tiles, pack_a: false, rows: m, cols: n, depth: k };
        let b_is_small = k.saturating_mul(n) <= L1_BYTES / size;
        let has_rows = b_col == 1 || problem.packed_for.is_some();

        let has_columns = step.b == 1 && problem.packed_for.is_none();
        if has_columns && (n == 1 || !has_rows) && dots_pay(m, n, k, widest.lanes) {
            let depth = even_block(k, 8 * DEPTH_BYTES / size, widest.lanes);
            let lines = |bytes: usize| (bytes / size / depth).max(1).next_multiple_of(12);
            return Self {
                method: Method::Dots,
                pack_a: step.a != 1,
                rows: lines(2 * L1_BYTES),
                cols: lines(L2_BLOCK_BYTES).max(2 * table.width()).next_multiple_of(table.width()),
                depth,
            };
        }
        if has_rows && b_is_small && m <= 2 * ROW_BLOCK {
            return whole;
        }
        if b_col == 1 && problem.packed_for.is_none() && m <= FEW_ROWS {
            if n <= 8 * table.lanes {
                return whole;
            }
            let cols = (L1_BYTES / 2 / size / m).next_multiple_of(8 * table.width());
            return Self { cols, depth: STREAMS * m.min(2), ..whole };
        }

        let depth = even_block(k, DEPTH_BYTES / size, 16);
        let in_place =
            problem.packed_for.is_some() || (has_rows && (b_is_small || n <= table.lanes));
        Self {
            method: if in_place { Method::Tiles } else { Method::PackedTiles },
            // Read down its columns, A would use a sliver of each cache line, many times over.
            pack_a: step.a.unsigned_abs() * size > 256 && n > 4 * table.width(),
            rows: ROW_BLOCK,
            cols: even_block(n, L2_BLOCK_BYTES / size / depth, 4 * table.width()),
            depth,
        }
    }

    /// How many items to take at a time, when each is visited more than once.
    #[inline]
    pub fn chunk<L>(rows: usize, cols: usize, depth: usize) -> usize {
        let elements = (rows + cols).saturating_mul(depth).saturating_add(rows * cols);
        (CHUNK_BYTES / size_of::<L>() / elements).max(1)
    }
}

/// Dot products end in a sum across lanes for each result, and tiles start with a transposition
/// of each element of B: the first is cheaper for few rows and a long k.
#[inline(always)]
fn dots_pay(m: usize, n: usize, k: usize, lanes: usize) -> bool {
    k >= lanes && (m <= 2 || m.saturating_mul(lanes) <= k || (n <= 4 && k >= 4 * lanes))
}

/// The size, a multiple of `grain`, of the fewest equal blocks of about `most` that make `len`.
#[inline]
fn even_block(len: usize, most: usize, grain: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(grain) }
}

/// Cuts `range` into blocks of `size`. A rest below `least` joins the block before it.
#[inline]
pub(super) fn blocks(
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
