//! How a product is taken apart: which kernel, what is packed, and the size of each block.
//! Every threshold of the direct way is here, in terms of the cache that it serves.

use core::ops::Range;

use super::{kernel::Ahead, simd::CACHE_LINE, table::Table};
use crate::problem::{Problem, Strides};

/// An item with no longer side is always one block.
pub(super) const SMALL_SIDE: usize = 32;
/// A B up to this size is not worth a copy: it is cached after the first strip of A.
const IN_PLACE_BYTES: usize = 112 << 10;
/// A block of packed B stays in the second-level cache, beside the A and C that stream through.
const B_BLOCK_BYTES: usize = 256 << 10;
/// The length of a block along k: a tile's rows of A then stay in the first-level cache.
const DEPTH_BYTES: usize = 2 << 10;
/// The same for dot products, where it is a tile's columns of B that stay.
const DOT_DEPTH_BYTES: usize = 1536;
/// The rows of A that pass by those columns, in the same cache.
const DOT_ROWS_BYTES: usize = 24 << 10;
/// With more rows than this, dot products lose to packing however long k is.
const DOT_ROWS: usize = 48;
/// Where no cache asks for blocks along k, accuracy does: one running `f32` sum stalls at 2^24.
const LONGEST_SUM: usize = 4096;
/// About this many columns of C get all of k before the next ones do, so that few rows stay cached.
const SPAN: usize = 4096;
/// The rows of A that are packed at once, or that are covered before the next columns are.
const ROW_BLOCK: usize = 96;
/// Up to this many rows, a large B is read once, where it lies.
const FEW_ROWS: usize = 24;
/// The rows of such a B that are read side by side, each a stream for the prefetcher.
const STREAMS: usize = 16;
/// How much of each is read before the next rows are: a page.
const STREAM_BYTES: usize = 4 << 10;
/// Small items are taken as many at a time as fit this, so that a second kernel finds them in the
/// first-level cache.
const CHUNK_BYTES: usize = 8 << 10;
/// A batch above this size is taken to come from memory and not from a cache.
const MEMORY_BYTES: usize = 24 << 20;
/// How far ahead of a stream its cache lines are asked for.
const AHEAD_BYTES: usize = 2 << 10;

/// What the kernels do to get at B.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    /// Tiles read its rows where they lie, or where they were packed before the call.
    Tiles,
    /// Tiles read a copy.
    PackedTiles,
    /// A single row of A sweeps along its rows.
    Sweep,
    /// Dot products read its columns where they lie.
    Dots,
    /// It is one column, and A is one row.
    Dot,
}

impl Method {
    #[inline(always)]
    pub fn runs_along_k(self) -> bool {
        matches!(self, Self::Dots | Self::Dot)
    }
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
        let (step, size) = (problem.depth.strides, size_of::<L>());
        let packed = problem.packed_for.is_some();
        let has_rows = problem.cols.strides.b == 1 || packed;
        let has_columns = step.b == 1 && !packed;
        let method = match has_rows {
            _ if has_columns && (n == 1 || !has_rows) && dots_pay(m, n, k, widest.lanes) => {
                if m == 1 && n == 1 { Method::Dot } else { Method::Dots }
            }
            true => Method::Tiles,
            false => Method::PackedTiles,
        };
        let pack_a = method.runs_along_k() && step.a != 1;
        let whole = Self { method, pack_a, rows: m, cols: n, depth: k };
        // Settled first, and without a division, since here the choice can outweigh the product.
        if is_small(problem) {
            return whole;
        }

        if method.runs_along_k() {
            // Few rows use each column so briefly that only the length of the sums sets a limit.
            let most = if m <= 3 { 8 * DOT_DEPTH_BYTES } else { DOT_DEPTH_BYTES };
            let depth = even_block(k, most / size, widest.lanes);
            let cols =
                (B_BLOCK_BYTES / 2 / size / depth).max(1).next_multiple_of(4 * table.width());
            let rows = even_block(m, (DOT_ROWS_BYTES / size / depth).max(3), 1);
            return Self { rows, cols, depth, ..whole };
        }
        // Rows that straddle cache lines cost more to fetch, for each strip of A anew.
        let straddles =
            m > ROW_BLOCK / 2 && !step.b.unsigned_abs().is_multiple_of(CACHE_LINE / size);
        let b_is_small =
            k.saturating_mul(n) <= IN_PLACE_BYTES / size / (1 + usize::from(straddles));
        // Read down its columns, A would use a sliver of each cache line, many times over.
        let pack_a = step.a.unsigned_abs() >= 256 / size && n >= 6 * table.width();
        let one_tile_wide = n <= 8 * table.lanes;
        if has_rows && !packed && !one_tile_wide && m == 1 && k > 8 {
            return Self { method: Method::Sweep, depth: LONGEST_SUM, ..whole };
        }
        if has_rows && b_is_small && m <= 2 * ROW_BLOCK && !pack_a {
            return whole;
        }
        if has_rows && !packed && !one_tile_wide && m <= FEW_ROWS {
            return Self { cols: STREAM_BYTES / size, depth: STREAMS, ..whole };
        }
        // One strip of A reads B once: there is nothing to keep in a cache.
        if has_rows && m <= 6 {
            return Self { depth: LONGEST_SUM, ..whole };
        }
        // A B that is packed already has no copy to keep small, and longer blocks save passes over
        // C.
        let depth =
            even_block(k, (if packed { 3 * DEPTH_BYTES / 2 } else { DEPTH_BYTES }) / size, 16);
        let in_place = packed || (has_rows && (b_is_small || n <= table.lanes));
        Self {
            method: if in_place { Method::Tiles } else { Method::PackedTiles },
            pack_a,
            rows: ROW_BLOCK,
            cols: even_block(n, B_BLOCK_BYTES / size / depth, 2 * table.width()),
            depth,
        }
    }

    /// What the kernels ask for ahead of its use, where the processor would not do so in time.
    #[inline(always)]
    pub fn ahead<L, W>(&self, problem: &Problem<W>, table: &Table<L>) -> Ahead {
        let (m, n, k) = (problem.rows.len, problem.cols.len, problem.depth.len);
        let (batch, size) = (&problem.batch, size_of::<L>());
        if self.method == Method::Dots {
            // Four long columns are four steady streams already, unless many rows hold them up.
            let helps = problem.cols.strides.b == k as isize && (k <= 1024 / size || m > 2);
            let b = if helps { (AHEAD_BYTES / size).max(k.saturating_mul(4)) } else { 0 };
            return Ahead { b: b as isize, ..Ahead::default() };
        }
        if batch.items == 1 && is_small(problem) {
            return Ahead::default();
        }
        let item_bytes = (m + n).saturating_mul(k).saturating_add(m * n).saturating_mul(size);
        let a_lines = || {
            let tiles = n.min(self.cols).div_ceil(table.width());
            k.min(self.depth).div_ceil(CACHE_LINE / size * tiles).min(8)
        };
        if item_bytes > B_BLOCK_BYTES / 2 {
            // The next strip of A, and the tile's own C.
            let a = problem.rows.strides.a.wrapping_mul(6);
            return Ahead {
                a,
                b: 0,
                c: 0,
                rows: self.depth >= 64 && m > 8,
                a_lines: a_lines(),
                b_rows: 0,
            };
        }
        if item_bytes <= 2 * CHUNK_BYTES
            && item_bytes.saturating_mul(batch.items) > MEMORY_BYTES
            && self.method == Method::Tiles
        {
            let items = (3 * AHEAD_BYTES).div_ceil(item_bytes) as isize;
            let Strides { a, b, c, .. } = batch.inner.strides.map(|item| item.wrapping_mul(items));
            return Ahead { a, b, c, rows: true, a_lines: a_lines(), b_rows: k.div_ceil(m) };
        }
        Ahead::default()
    }

    /// The columns that get all of k before the next ones do: a whole number of blocks.
    #[inline]
    pub fn span(&self) -> usize {
        self.cols.max(SPAN / self.cols * self.cols)
    }

    /// How many items to take at a time, when each is visited more than once.
    #[inline]
    pub fn chunk<L>(rows: usize, cols: usize, depth: usize) -> usize {
        let elements = (rows + cols).saturating_mul(depth).saturating_add(rows * cols);
        (CHUNK_BYTES / size_of::<L>() / elements).max(1)
    }
}

/// No side is above [`SMALL_SIDE`].
#[inline(always)]
pub(super) fn is_small<W>(problem: &Problem<W>) -> bool {
    problem.rows.len <= SMALL_SIDE
        && problem.cols.len <= SMALL_SIDE
        && problem.depth.len <= SMALL_SIDE
}

/// Dot products end in a sum across lanes for each result, and tiles start with a transposition
/// of each element of B: the first is cheaper for few rows and a long k.
#[inline(always)]
fn dots_pay(m: usize, n: usize, k: usize, lanes: usize) -> bool {
    match m {
        1 => k >= lanes,
        _ => k >= 4 * lanes && (n <= 4 || (m <= DOT_ROWS && m * lanes <= k)),
    }
}

/// Between the few rows that suit dot products and the many that repay packing B, as in a linear
/// layer on a short sequence, it is cheaper to pack A and to transpose the result. The rows then
/// run along the vectors, and must fill them well.
#[inline(always)]
pub(super) fn flipping_pays<L, W>(problem: &Problem<W>, widest: &Table<L>) -> bool {
    let (m, n, k) = (problem.rows.len, problem.cols.len, problem.depth.len);
    let packed_once = problem.batch.items > 1 && problem.batch.inner.strides.b == 0;
    let a_fits_dots = m.saturating_mul(k) <= DOT_ROWS_BYTES / size_of::<L>();
    (2 * widest.lanes + usize::from(a_fits_dots)..=ROW_BLOCK).contains(&m)
        && (problem.depth.strides.b == 1 && problem.cols.strides.b != 1)
        && (problem.packed_for.is_none() && !packed_once)
        && (n >= 4 * m && k >= 4 * m && !is_small(problem))
        && widest.vectors(m) * widest.lanes - m <= m / 10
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
