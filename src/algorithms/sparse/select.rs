//! Chooses the loops, the panels and the blocks of a sparse product, and describes its work.

use core::ops::Range;

use super::{CompiledSparse, long::LongSums, vector::Kernel};
use crate::{
    heap::NoMemory,
    number::Stored,
    options::Isa,
    parallel::{Extent, Work},
    problem::sparse::SparseProblem,
    view::grid::Grid,
};

/// The width of a panel is a multiple of this, in bytes: enough vectors to hide a sum's latency.
const GRAIN_BYTES: usize = 128;
/// A panel is no wider than this, in bytes, however few its rows.
const WIDEST_BYTES: usize = 2048;
/// A panel whose rows are visited at random should fit in this: half of a small L2 cache.
const CACHED_BYTES: usize = 256 << 10;
/// No panel is larger than this.
const LARGEST_BYTES: usize = 8 << 20;
/// The rows of a panel whose rows are visited in order, and so only once.
pub(super) const STREAMED_ROWS: usize = 64;
/// From this many entries in a column of `S`, on average, a compact copy of the row that they name
/// pays for itself.
const REUSE: usize = 16;
/// A panel is cheaper than strided rows if there is an entry for this many bytes of one of its columns.
const SPARSEST_PANEL: usize = 16;
/// A gather by columns needs this many entries in a row, on average, to repay passing over the rows.
const LONG_ROW: usize = 4;
/// With this many rows of `S` for each entry, most rows are empty. A scatter then skips them, and
/// does not pack `D`, most of which it would not use.
const MOSTLY_EMPTY: usize = 4;
/// The columns that such a scatter takes at a time if they lie far apart. Each is then a stream of
/// its own through the cache, so they are as many as L1 has ways.
const STREAMS: usize = 8;

/// The innermost loops.
#[derive(Clone, Copy)]
pub(super) enum Loops<T: Stored> {
    Vector(Kernel<T>),
    PlainByRows,
    PlainByColumns,
}

/// How one sparse problem is computed. It is fixed before the threads are, and with it the bits of
/// the result.
pub(super) struct Strategy<T: Stored> {
    pub loops: Loops<T>,
    pub isa: Isa,
    /// `D` is read from a panel. Only with a vector kernel.
    pub packs: bool,
    /// The sums are formed in a panel.
    pub stages: bool,
    /// If a scatter skips the empty rows of `S`: how many rows it takes from each occupied one on,
    /// before it searches again. Such a scatter never packs.
    pub skipping: Option<usize>,
    /// The rows and columns of the output that are computed at a time.
    pub block: [usize; 2],
    pub long_sums: LongSums,
}

impl<T: CompiledSparse> Strategy<T> {
    /// The columns that a cut should leave together.
    const GRAIN: usize = GRAIN_BYTES / size_of::<T::Wide>();

    pub fn choose(problem: &SparseProblem<'_, T>, isa: Isa) -> Result<Self, NoMemory> {
        let SparseProblem { sparse, scatters, cols, dense, out, .. } = *problem;
        // The dense rows that the columns of `S` name.
        let named = sparse.shape()[1].max(1);
        let reuse = sparse.entries() / named;
        let fits = named <= LARGEST_BYTES / GRAIN_BYTES;
        let width =
            Self::GRAIN * (CACHED_BYTES / GRAIN_BYTES / named).clamp(1, WIDEST_BYTES / GRAIN_BYTES);

        let usable = |grid: Grid<T>| T::IS_LANE && grid.col == 1;
        let visited_at_random = if scatters { out } else { dense };
        // Narrow elements cannot hold a scatter's running sums, so those always have a panel.
        let must_copy = scatters && !T::IS_LANE;
        let suits_vectors = must_copy
            || usable(visited_at_random)
            || (fits && sparse.entries() >= named * size_of::<T::Wide>() / SPARSEST_PANEL);
        let is_column_major = !must_copy
            && visited_at_random.col.unsigned_abs() > visited_at_random.row.unsigned_abs();
        let skips_most = scatters && sparse.entries() < sparse.shape()[0] / MOSTLY_EMPTY;
        let loops = match T::kernel(isa) {
            _ if cols == 1 => Loops::PlainByColumns,
            Some(kernel) if suits_vectors && (usable(dense) || !skips_most) => {
                Loops::Vector(kernel)
            }
            _ if skips_most => Loops::PlainByRows,
            _ if is_column_major && (scatters || sparse.entries() / LONG_ROW >= problem.rows) => {
                Loops::PlainByColumns
            }
            _ => Loops::PlainByRows,
        };
        let compacts = fits && reuse >= REUSE && cols > width && !skips_most;
        let (packs, stages) = match loops {
            Loops::Vector(_) => {
                (!usable(dense) || (compacts && !scatters), !usable(out) || (compacts && scatters))
            }
            _ => (false, !T::IS_LANE),
        };

        // A vector kernel loads a row of `D` even for an empty row of `S`, so it skips them all. For
        // the plain loops an empty row is cheaper than a search, unless nearly all rows are empty.
        let is_rare = sparse.entries() < sparse.shape()[0] / STREAMED_ROWS;
        let takes_one = is_rare || matches!(loops, Loops::Vector(_));
        let skipping = skips_most.then_some(if takes_one { 1 } else { STREAMED_ROWS });
        let long_sums = if scatters && !problem.lacks_product() {
            LongSums::of_columns(&sparse)?
        } else {
            LongSums::default()
        };
        let width = match loops {
            // Rare entries never come back to a cache line of `D`, so its eviction costs nothing.
            Loops::PlainByRows if skips_most && (dense.col != 1 || is_column_major) => {
                if is_rare {
                    8 * STREAMS
                } else {
                    STREAMS
                }
            }
            Loops::PlainByRows if is_column_major => Self::GRAIN,
            _ if packs || stages => width,
            _ => (LARGEST_BYTES / GRAIN_BYTES / long_sums.rows.len().max(1)).max(1) * Self::GRAIN,
        }
        .min(cols);
        let rows = match (stages, scatters) {
            (false, _) => usize::MAX,
            (true, false) => STREAMED_ROWS,
            (true, true) => LARGEST_BYTES / (width * size_of::<T::Wide>()),
        };
        Ok(Self {
            loops,
            isa,
            packs,
            stages,
            skipping,
            block: [rows.min(problem.rows), width],
            long_sums,
        })
    }

    /// For a gather with enough entries, the `rows` of the work count entries and not rows of the
    /// output. [`Self::output_rows`] translates them.
    pub fn work(&self, problem: &SparseProblem<'_, T>) -> Work {
        /// To read an entry takes as long as to move this many bytes of a dense row.
        const ENTRY_BYTES: usize = 32;
        const BYTES_PER_CYCLE: f32 = 16.0;

        let SparseProblem { sparse, scatters, rows, cols, .. } = *problem;
        let entry = (ENTRY_BYTES / size_of::<T::Wide>()) as f32;
        let row_cycles = (cols as f32 + entry) * size_of::<T::Wide>() as f32 / BYTES_PER_CYCLE;
        let copies = if self.packs { sparse.shape()[1] as f32 } else { 0.0 };
        let row_extent = match Self::counts_entries(problem) {
            true => Extent {
                grain: sparse.entries() / rows,
                setup: copies,
                ..Extent::new(sparse.entries())
            },
            // Each task of a scatter passes over all entries, and its test for those that fall in its
            // own rows is a branch that cannot be predicted.
            false if scatters && cols < 2 * Self::GRAIN => {
                Extent { grain: rows, ..Extent::new(rows) }
            }
            false if scatters => {
                Extent { setup: rows as f32 * 2.0 * entry / cols as f32, ..Extent::new(rows) }
            }
            false => Extent { setup: copies, ..Extent::new(rows) },
        };
        // Each block of columns reads the entries anyway, so a cut between two costs nothing.
        let within_blocks = (1.0 - Self::GRAIN as f32 / self.block[1] as f32).max(0.0);
        Work {
            rows: row_extent,
            cols: Extent { grain: Self::GRAIN, setup: entry * within_blocks, ..Extent::new(cols) },
            ..Work::of_items(Extent::WHOLE, (sparse.entries() as f32 + rows as f32) * row_cycles)
        }
    }

    /// A gather is cut by its entries, since a few rows may hold most of them.
    fn counts_entries(problem: &SparseProblem<'_, T>) -> bool {
        !problem.scatters && problem.sparse.entries() >= problem.rows
    }

    /// The rows of the output that some rows of the [work](Self::work) stand for. There may be none.
    pub fn output_rows(problem: &SparseProblem<'_, T>, rows: Range<usize>) -> Range<usize> {
        let row = |entry| match entry == problem.sparse.entries() {
            true => problem.rows,
            false => problem.sparse.rows_before(entry),
        };
        if Self::counts_entries(problem) { row(rows.start)..row(rows.end) } else { rows }
    }
}
