//! The loops that all narrow products share.
//!
//! From the outside in: `mc` rows, `nc` columns (whose sums are finished here), a span of k (A is
//! packed here, once if the span is all of k), `kc` steps, panels, and tiles down the rows.
//!
//! Whole panels are summed in the output itself where it suits, and the rest in scratch memory.

mod bytes;
mod finish;
mod floats;

use core::ops::Range;

pub(crate) use bytes::prepack_bytes;

use super::{
    Strategy,
    family::Tiles,
    kernel::TileArgs,
    select::{Blocks, Method},
    strips::{PANEL, STRIP, strip_bytes},
};
use crate::{
    gemm::select::even_block,
    parallel::scratch::{Room, bytes_for},
    problem::{Part, blocks},
    simd::CACHE_LINE,
};

/// Rows of `i32` or `f32`, and the elements between them.
#[derive(Clone, Copy)]
struct Sums {
    first: *mut u32,
    pitch: usize,
    in_output: bool,
}

impl Sums {
    /// The output at `first`, if tiles can sum in it. Its strides count elements of four bytes.
    fn in_output<T>(first: *const T, [row, col]: [isize; 2]) -> Option<Self> {
        let pitch = usize::try_from(row).ok().filter(|_| col == 1)?;
        Some(Self { first: first.cast_mut().cast(), pitch, in_output: true })
    }

    fn at(self, row: usize, col: usize) -> Self {
        Self { first: self.first.wrapping_add(row * self.pitch + col), ..self }
    }
}

/// Some rows, columns and steps of one item.
struct Block {
    rows: Range<usize>,
    cols: Range<usize>,
    depth: Range<usize>,
    /// Along a batch that is summed over.
    term: usize,
    /// Where the packed rows of A have the first step.
    a: *mut u8,
    sums: Sums,
    /// Its terms are the first of all.
    is_first: bool,
    /// `sums` holds earlier ones.
    accumulates: bool,
}

/// What differs between kinds of product. Each method needs its block to lie in a valid item and to
/// fit the [`Buffers`], and needs the methods before it to have run as [`Buffers::run`] runs them.
trait Stages {
    /// The item's output, if it can hold its sums until they are finished.
    fn output(&self) -> Option<Sums>;
    unsafe fn pack_a(&mut self, block: &Block);
    unsafe fn multiply(&mut self, block: &Block);
    /// Turns sums into results, or their totals if there are any.
    unsafe fn finish(&mut self, rows: Range<usize>, cols: Range<usize>, sums: Sums);
}

/// Scratch memory for one thread's blocks. Each buffer starts on a cache line.
#[derive(Clone, Copy)]
struct Buffers {
    a: *mut u8,
    /// In bytes.
    a_pitch: usize,
    /// All of A, with the same pitch, if it was packed for all tasks.
    packed_a: Option<*mut u8>,
    sums: Sums,
    /// What has been carried out of `sums`, in the same layout, if the strategy carries.
    totals: Option<*mut f64>,
    /// For a copy of a block of B, if the method makes one.
    b: *mut u8,
    /// For the sums of the rows of an 8-bit A, and of the columns of B.
    factor_sums: [*mut i32; 2],
}

impl Strategy {
    /// What any part needs.
    pub fn scratch_bytes(&self) -> usize {
        bytes_for::<u8, 6>(self.buffer_bytes())
    }

    /// Between the rows of A and between those of the sums: an odd number of cache lines, so that
    /// they fall into different sets.
    fn pitches(&self) -> [usize; 2] {
        [self.packed_bytes(self.blocks.span), 4 * self.blocks.nc]
            .map(|bytes| (bytes.div_ceil(CACHE_LINE) | 1) * CACHE_LINE)
    }

    /// In the order of [`Buffers`].
    fn buffer_bytes(&self) -> [usize; 6] {
        let (Blocks { mc, nc, kc, .. }, [a, sums]) = (self.blocks, self.pitches());
        let totals = if self.carries_after.is_some() { 2 * sums } else { 0 };
        let b = match self.method {
            Method::Bytes { packs_b: true } => nc / STRIP * strip_bytes(kc),
            Method::Expanded(_) => 4 * kc * nc,
            _ => 0,
        };
        [mc * a, mc * sums, mc * totals, b, 4 * mc, 4 * nc]
    }
}

impl Buffers {
    fn carve(strategy: &Strategy, packed_a: Option<*mut u8>, mut room: Room<'_>) -> Self {
        let [a, sums, totals, b, row_sums, col_sums] = room.carve::<u8, 6>(strategy.buffer_bytes());
        let [a_pitch, sums_pitch] = strategy.pitches();
        Self {
            a,
            a_pitch,
            packed_a,
            sums: Sums { first: sums.cast(), pitch: sums_pitch / 4, in_output: false },
            totals: strategy.carries_after.map(|_| totals.cast()),
            b,
            factor_sums: [row_sums.cast(), col_sums.cast()],
        }
    }

    /// Calls `visit` with each of the sums in scratch memory and its total, if there are totals.
    ///
    /// # Safety
    /// The shape must fit the buffers.
    unsafe fn with_totals(&self, [rows, cols]: [usize; 2], visit: impl Fn(*mut u32, *mut f64)) {
        let Some(totals) = self.totals else { return };
        for start in (0..rows).map(|row| row * self.sums.pitch) {
            for at in start..start + cols.next_multiple_of(STRIP) {
                // SAFETY: the rows of both have whole strips.
                unsafe { visit(self.sums.first.add(at), totals.add(at)) }
            }
        }
    }

    /// Adds the sums to their totals.
    ///
    /// # Safety
    /// Both must have been written for this shape.
    #[cold]
    unsafe fn carry(&self, strategy: &Strategy, shape: [usize; 2]) {
        // SAFETY: the conditions are the same.
        unsafe {
            self.with_totals(shape, |sum, total| {
                *total += match strategy.method {
                    Method::Bytes { .. } => f64::from(*sum as i32),
                    _ => f64::from(f32::from_bits(*sum)),
                }
            });
        }
    }

    /// Computes the rectangle of `part` in one item, from `terms` products of `depth` steps.
    ///
    /// # Safety
    /// The buffers must be those of `strategy`, and the item of `stages` valid.
    unsafe fn run(
        &self,
        strategy: &Strategy,
        stages: &mut dyn Stages,
        part: &Part,
        [terms, depth]: [usize; 2],
    ) {
        let sizes = strategy.blocks;
        debug_assert!(part.cols.start.is_multiple_of(PANEL));
        let Range { start, end } = part.cols;
        let output = stages.output().filter(|_| terms > 0 && depth > 0 && self.totals.is_none());
        let edge = if output.is_some() { end - end % PANEL } else { end };
        let height = even_block(part.rows.len(), sizes.mc, 12).min(sizes.mc);
        for rows in blocks(part.rows.clone(), height, 0) {
            for cols in blocks(start..edge, sizes.nc, 0).chain(blocks(edge..end, sizes.nc, 0)) {
                let sums = match output {
                    Some(output) if cols.start < edge => output.at(rows.start, cols.start),
                    _ => self.sums,
                };
                let holds_a = self.packed_a.is_some()
                    || (cols.start > start && terms == 1 && depth <= sizes.span);
                let a =
                    self.packed_a.map_or(self.a, |all| all.wrapping_add(rows.start * self.a_pitch));
                // The blocks that have been added since the last carry.
                let (shape, mut added) = ([rows.len(), cols.len()], 0);
                // SAFETY: the block has the strategy's sizes.
                unsafe { self.with_totals(shape, |_, total| total.write(0.0)) };
                for term in 0..terms {
                    for span in blocks(0..depth, sizes.span, 0) {
                        let block = |depth: Range<usize>, accumulates| Block {
                            rows: rows.clone(),
                            cols: cols.clone(),
                            a: a.wrapping_add(strategy.packed_bytes(depth.start - span.start)),
                            sums,
                            is_first: term == 0 && depth.start == 0,
                            accumulates,
                            depth,
                            term,
                        };
                        // SAFETY: the blocks lie in the part, and have the strategy's sizes.
                        unsafe {
                            if !holds_a {
                                stages.pack_a(&block(span.clone(), false));
                            }
                            for depth in blocks(span.clone(), sizes.kc, 0) {
                                if strategy.carries_after == Some(added) {
                                    self.carry(strategy, shape);
                                    added = 0;
                                }
                                stages.multiply(&block(depth, added > 0));
                                added += 1;
                            }
                        }
                    }
                }
                // SAFETY: all terms of these sums have been added.
                unsafe {
                    if added > 0 && self.totals.is_some() {
                        self.carry(strategy, shape);
                    }
                    stages.finish(rows.clone(), cols, sums);
                }
            }
        }
    }

    /// The arguments of the tiles of `block`, whose strips start at `b` and lie `b_pitch` apart.
    fn tile_args<X>(&self, block: &Block, b: *const u8, b_pitch: usize, extra: X) -> TileArgs<X> {
        TileArgs {
            a: block.a,
            a_pitch: self.a_pitch,
            row: 0,
            b,
            b_pitch,
            cols: block.cols.len(),
            depth: block.depth.len(),
            sums: block.sums.first,
            sums_pitch: block.sums.pitch,
            accumulates: block.accumulates,
            extra,
        }
    }
}

/// Covers `rows` rows of the block of `whole` with tiles of near-equal height.
///
/// # Safety
/// As for the tiles, with that many rows.
unsafe fn run_tiles<X: Copy>(tiles: Tiles<X>, whole: &TileArgs<X>, rows: usize) {
    if rows <= tiles.len() {
        // SAFETY: the tile has these rows.
        return unsafe { tiles[rows - 1](whole) };
    }
    let count = rows.div_ceil(tiles.len());
    let (height, taller) = (rows / count, rows % count);
    for cols in blocks(0..whole.cols, PANEL, 0) {
        let mut args = *whole;
        args.b = whole.b.wrapping_add(cols.start / STRIP * whole.b_pitch);
        (args.cols, args.sums) = (cols.len(), whole.sums.wrapping_add(cols.start));
        for tile in 0..count {
            let height = height + usize::from(tile < taller);
            // SAFETY: the heights add up to `rows`.
            unsafe { tiles[height - 1](&args) };
            args.row += height;
            args.a = args.a.wrapping_add(height * args.a_pitch);
            args.sums = args.sums.wrapping_add(height * args.sums_pitch);
        }
    }
}
