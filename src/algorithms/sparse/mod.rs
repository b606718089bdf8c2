//! Sparse times dense.
//!
//! `S D` *gathers*: a row of the output sums the rows of `D` that its entries name. `S' D`
//! *scatters*: a row of `D` is added to the rows of the output that its entries name. Either way
//! vectors run along the dense rows, and the entries alone decide the order of an element's terms,
//! so no cut of the output changes a bit of it.
//!
//! A dense matrix that a kernel cannot use as it lies, or would use many times from far away,
//! passes through a panel of scratch.

mod entry;
mod long;
mod panel;
mod plain;
mod vector;

use core::ops::Range;

pub(crate) use entry::CompiledSparse;
pub(crate) use vector::Vectorised;

use self::long::{LongSums, Totals};
use crate::{
    heap::NoMemory,
    number::{Number, Stored},
    options::Isa,
    parallel::{
        Extent, Work,
        scratch::{Room, bytes_for},
    },
    problem::{
        blocks,
        sparse::{Compressed, SparseProblem},
    },
    view::grid::Grid,
};

/// The width of a panel is a multiple of this, in bytes: enough vectors to hide a sum's latency.
const GRAIN_BYTES: usize = 128;
/// A panel is no wider than this, in bytes, however few its rows.
const WIDEST_BYTES: usize = 2048;
/// What a panel whose rows are visited at random should fit: half of a small second-level cache.
const CACHED_BYTES: usize = 256 << 10;
/// What such a panel must fit.
const LARGEST_BYTES: usize = 8 << 20;
/// The rows of a panel whose rows are visited in order, and so only once.
const STREAMED_ROWS: usize = 64;
/// From this many entries in a column of `S`, on average, a compact copy of the row that they name
/// pays for itself.
const REUSE: usize = 16;
/// With this many rows of `S` for each entry, most of a scatter's copy of `D` would go unused.
const MOSTLY_EMPTY: usize = 4;
/// The columns that such a scatter takes at a time if each is a stream: as many as L1 has ways.
const STREAMS: usize = 8;

/// One call of a kernel: some rows of `S`, applied to the first `width` columns of `D` and `out`.
/// Both are indexed by the row numbers of the whole problem.
///
/// A gather sets `out = alpha * S D + beta * out` in rows `lines`. A scatter adds
/// `alpha * S' D` to the rows `window` of `out`, from rows `lines` of `S` and `D`, as far as
/// `entries` has them.
///
/// Each kernel works on a clone, which no store to the output can be suspected of changing.
#[derive(Clone)]
pub(crate) struct Tile<'a, T: Stored> {
    sparse: Compressed<'a, T>,
    scatters: bool,
    lines: Range<usize>,
    entries: Range<usize>,
    window: Range<usize>,
    width: usize,
    out: Grid<T::Wide>,
    alpha: T::Wide,
    beta: T::Wide,
}

impl<T: Stored> Tile<'_, T> {
    /// The entries that a scatter takes from a row.
    ///
    /// # Safety
    /// The row must exist.
    #[inline(always)]
    unsafe fn scattered(&self, row: usize) -> Range<usize> {
        // SAFETY: the conditions are the same.
        let Range { start, end } = unsafe { self.sparse.row(row) };
        start.max(self.entries.start)..end.min(self.entries.end)
    }

    /// What a gather scales the sum of these entries by. Without entries there is no term, and an
    /// infinite `alpha` must not make one.
    #[inline(always)]
    fn alpha_for(&self, entries: &Range<usize>) -> T::Wide {
        if entries.is_empty() { Number::ONE } else { self.alpha }
    }
}

/// The innermost loops.
#[derive(Clone, Copy)]
enum Loops<T: Stored> {
    Vector(vector::Kernel<T>),
    PlainByRows,
    PlainByColumns,
}

/// How one sparse problem is computed. It is fixed before the threads are, and with it the bits of
/// the result.
pub(crate) struct Strategy<T: Stored> {
    loops: Loops<T>,
    isa: Isa,
    /// `D` is read from a panel. Only with a vector kernel.
    packs: bool,
    /// The sums are formed in a panel.
    stages: bool,
    /// A scatter that searches for the rows of `S` with entries takes this many from each that it
    /// finds. It never packs.
    skipping: Option<usize>,
    /// The rows and columns of the output that are computed at a time.
    block: [usize; 2],
    long_sums: LongSums,
}

impl<T: Vectorised> Strategy<T> {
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
        let suits_vectors = must_copy || usable(visited_at_random) || (fits && reuse > 0);
        let is_column_major = !must_copy
            && visited_at_random.col.unsigned_abs() > visited_at_random.row.unsigned_abs();
        let skips_most = scatters && sparse.entries() < sparse.shape()[0] / MOSTLY_EMPTY;
        let loops = match T::kernel(isa) {
            _ if cols == 1 => Loops::PlainByColumns,
            Some(kernel) if suits_vectors && (usable(dense) || !skips_most) => {
                Loops::Vector(kernel)
            }
            _ if skips_most => Loops::PlainByRows,
            _ if is_column_major => Loops::PlainByColumns,
            _ => Loops::PlainByRows,
        };
        let compacts = fits && reuse >= REUSE && cols > width && !skips_most;
        let (packs, stages) = match loops {
            Loops::Vector(_) => {
                (!usable(dense) || (compacts && !scatters), !usable(out) || (compacts && scatters))
            }
            _ => (false, !T::IS_LANE),
        };

        // An empty row costs a vector kernel a row of `D`, and a plain one less than a search.
        let is_rare = sparse.entries() < sparse.shape()[0] / STREAMED_ROWS;
        let takes_one = is_rare || matches!(loops, Loops::Vector(_));
        let skipping = skips_most.then_some(if takes_one { 1 } else { STREAMED_ROWS });
        let long_sums = if scatters && !problem.lacks_product() {
            LongSums::of_columns(&sparse)?
        } else {
            LongSums::default()
        };
        let width = match loops {
            // Rare entries share no cache lines of `D`, so more streams evict nothing.
            Loops::PlainByRows if skips_most && (dense.col != 1 || is_column_major) => {
                if is_rare {
                    8 * STREAMS
                } else {
                    STREAMS
                }
            }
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

    /// What any rectangle of the output needs.
    pub fn scratch_bytes(&self, problem: &SparseProblem<'_, T>) -> usize {
        if problem.lacks_product() { 0 } else { bytes_for::<T::Wide, 3>(self.buffer_lens(problem)) }
    }

    /// The rows of `D` that are taken at a time.
    fn depth_block(&self, problem: &SparseProblem<'_, T>) -> usize {
        let depth = problem.sparse.shape()[usize::from(!problem.scatters)];
        self.skipping.unwrap_or(if problem.scatters && self.packs { STREAMED_ROWS } else { depth })
    }

    /// Of the panel of `D`, of that of the sums, and of the totals of long sums.
    fn buffer_lens(&self, problem: &SparseProblem<'_, T>) -> [usize; 3] {
        [
            (self.packs, self.depth_block(problem)),
            (self.stages, self.block[0]),
            (true, self.long_sums.rows.len()),
        ]
        .map(|(needed, rows)| if needed { rows * self.block[1] } else { 0 })
    }

    /// Its rows are those of the output, or else count the entries: see [`Self::output_rows`].
    pub fn work(&self, problem: &SparseProblem<'_, T>) -> Work {
        /// To read an entry takes as long as to move this many bytes of a dense row.
        const ENTRY_BYTES: usize = 32;
        const BYTES_PER_CYCLE: f32 = 16.0;

        let SparseProblem { sparse, scatters, rows, cols, .. } = *problem;
        let entry = (ENTRY_BYTES / size_of::<T::Wide>()) as f32;
        let row_cycles = (cols as f32 + entry) * size_of::<T::Wide>() as f32 / BYTES_PER_CYCLE;
        let copies = if self.packs { sparse.shape()[1] as f32 } else { 0.0 };
        let row_extent = match Self::counts_entries(problem) {
            true => Extent { len: sparse.entries(), grain: sparse.entries() / rows, setup: copies },
            // Each part of a scatter's output takes a pass over all entries, and cannot predict which are its own.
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
            cols: Extent { len: cols, grain: Self::GRAIN, setup: entry * within_blocks },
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

    /// Computes `rows` by `cols` of the output.
    ///
    /// # Safety
    /// This strategy must have been chosen for `problem`, with an instruction set that the
    /// processor has. The rectangle must lie in the output, and be touched by no other thread.
    pub unsafe fn run(
        &self,
        problem: &SparseProblem<'_, T>,
        rows: Range<usize>,
        cols: Range<usize>,
        mut room: Room<'_>,
    ) {
        let SparseProblem { sparse, scatters, alpha, beta, .. } = *problem;
        if problem.lacks_product() {
            let out = problem.out.starting_at(rows.start, cols.start);
            // SAFETY: the caller's promise.
            return unsafe { panel::scale(out, [rows.len(), cols.len()], beta) };
        }
        let depth = sparse.shape()[usize::from(!scatters)];
        let depth_block = self.depth_block(problem);
        let [packed, staged, totals] = room.carve::<T::Wide, 3>(self.buffer_lens(problem));

        for cols in blocks(cols, self.block[1], 0) {
            let width = cols.len();
            let [dense, out] =
                [problem.dense, problem.out].map(|grid| grid.starting_at(0, cols.start));
            let mut in_panel = 0..0;
            for rows in blocks(rows.clone(), self.block[0], 0) {
                let (corner, shape) = (out.starting_at(rows.start, 0), [rows.len(), width]);
                let mut tile = Tile {
                    sparse,
                    scatters,
                    lines: rows.clone(),
                    entries: 0..sparse.entries(),
                    window: rows.clone(),
                    width,
                    out: if self.stages {
                        panel::holding(staged, &rows, width)
                    } else {
                        out.cast()
                    },
                    alpha,
                    beta: if self.stages { Number::ZERO } else { beta },
                };
                // SAFETY: the block lies in the caller's rectangle, and each panel has room for a
                // block. A matrix that bypasses its panel is cast only if `T` is its own wide type,
                // and meets a vector kernel only if its rows are contiguous. Zero bytes are zero in
                // every wide type.
                unsafe {
                    match (scatters, self.stages) {
                        (true, true) => staged.write_bytes(0, rows.len() * width),
                        (true, false) => panel::scale(corner, shape, beta),
                        (false, _) => {}
                    }
                    let totals =
                        Totals { rows: self.long_sums.within(&rows), out: tile.out, totals, width };
                    totals.start();
                    let mut next = 0;
                    loop {
                        if self.skipping.is_some() {
                            next = sparse.first_occupied(next..depth);
                        }
                        let lines = next..next + depth_block.min(depth - next);
                        if lines.is_empty() {
                            break;
                        }
                        next = lines.end;
                        if self.packs && in_panel != lines {
                            let from = dense.starting_at(lines.start, 0);
                            panel::pack(self.isa, from, packed, [lines.len(), width]);
                            in_panel = lines.clone();
                        }
                        let apply = |tile: &Tile<'_, T>| match self.loops {
                            Loops::PlainByRows => plain::by_rows(tile, dense),
                            Loops::PlainByColumns => plain::by_columns(tile, dense),
                            Loops::Vector(kernel) if !self.packs => kernel(tile, dense.cast()),
                            Loops::Vector(kernel) => {
                                kernel(tile, panel::holding(packed, &lines, width))
                            }
                        };
                        if scatters {
                            tile.lines = lines.clone();
                            self.carry_between_blocks(&mut tile, &totals, apply);
                        }
                        apply(&tile);
                    }
                    totals.finish();
                    if self.stages {
                        panel::unpack(self.isa, staged, corner, shape, beta);
                    }
                }
            }
        }
    }

    /// Applies a scatter's tile up to the end of each block of entries in it, and carries the long
    /// sums there. The rest is left in the tile.
    ///
    /// # Safety
    /// As [`Totals::carry`].
    unsafe fn carry_between_blocks(
        &self,
        tile: &mut Tile<'_, T>,
        totals: &Totals<'_, T::Wide>,
        apply: impl Fn(&Tile<'_, T>),
    ) {
        if totals.rows.is_empty() {
            return;
        }
        let (block, all) = (self.long_sums.block, tile.sparse.entries_of(&tile.lines));
        for end in ((all.start + 1).next_multiple_of(block)..=all.end).step_by(block) {
            // The last of these rows may go on in the next block.
            let rows = tile.sparse.rows_before(end);
            apply(&Tile {
                lines: tile.lines.start..rows,
                entries: tile.entries.start..end,
                ..tile.clone()
            });
            // SAFETY: the conditions are the same.
            unsafe { totals.carry() };
            (tile.lines.start, tile.entries.start) = (rows - 1, end);
        }
    }
}
