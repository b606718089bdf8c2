//! The loops that all narrow products share.
//!
//! From the outside in: `mc` rows, `nc` columns (whose sums are finished here), a span of k (A is
//! packed here, once if the span is all of k), `kc` steps, panels, and tiles down the rows.

mod bytes;
mod finish;
mod floats;

use core::ops::Range;

pub(crate) use bytes::prepack_bytes;

use super::{
    Strategy,
    family::Tiles,
    kernel::TileArgs,
    strips::{PANEL, STRIP},
};
use crate::{
    backend::{
        Part, blocks,
        native::scratch::{Purpose, Scratch},
    },
    simd::CACHE_LINE,
};

/// Some rows, columns and steps of one item.
struct Block {
    rows: Range<usize>,
    cols: Range<usize>,
    depth: Range<usize>,
    /// Along a batch that is summed over.
    term: usize,
    /// Where the packed rows of A have the first step.
    a: *mut u8,
    /// Its terms are the first of their sums.
    is_first: bool,
}

/// What differs between kinds of product. Each method needs its block to lie in a valid item and to
/// fit the [`Buffers`], and needs the methods before it to have run as [`Buffers::run`] runs them.
trait Stages {
    unsafe fn pack_a(&mut self, block: &Block);
    unsafe fn multiply(&mut self, block: &Block);
    /// Turns sums into results.
    unsafe fn finish(&mut self, rows: Range<usize>, cols: Range<usize>);
}

/// Scratch memory for one thread's blocks. Each buffer starts on a cache line.
#[derive(Clone, Copy)]
struct Buffers {
    a: *mut u8,
    /// In bytes.
    a_pitch: usize,
    sums: *mut u32,
    /// In elements.
    sums_pitch: usize,
}

impl Buffers {
    /// For the blocks of `part`, with `N` more buffers of the given bytes.
    fn take<const N: usize>(
        strategy: &Strategy,
        part: &Part,
        more: [usize; N],
    ) -> ([Scratch; 2], Self, [*mut u8; N]) {
        // An odd number of cache lines, so that rows fall into different sets.
        let pitch = |bytes: usize| (bytes.div_ceil(CACHE_LINE) | 1) * CACHE_LINE;
        let sizes = strategy.blocks;
        let pitches = [pitch(strategy.packed_bytes(sizes.span)), pitch(4 * sizes.nc)];
        let rows = part.rows.len().min(sizes.mc);
        let (ours, [a, sums]) = Scratch::take(Purpose::Staging, pitches.map(|pitch| rows * pitch));
        let (theirs, more) = Scratch::take(Purpose::Packing, more);
        let buffers =
            Self { a, a_pitch: pitches[0], sums: sums.cast(), sums_pitch: pitches[1] / 4 };
        ([ours, theirs], buffers, more)
    }

    /// Computes the rectangle of `part` in one item, from `terms` products of `depth` steps.
    ///
    /// # Safety
    /// The buffers must be those of `strategy` and `part`, and the item of `stages` valid.
    unsafe fn run(
        &self,
        strategy: &Strategy,
        stages: &mut dyn Stages,
        part: &Part,
        [terms, depth]: [usize; 2],
    ) {
        let sizes = strategy.blocks;
        debug_assert!(part.cols.start.is_multiple_of(PANEL));
        for rows in blocks(part.rows.clone(), sizes.mc, 0) {
            for cols in blocks(part.cols.clone(), sizes.nc, 0) {
                let holds_a = cols.start > part.cols.start && terms == 1 && depth <= sizes.span;
                for term in 0..terms {
                    for span in blocks(0..depth, sizes.span, 0) {
                        let block = |depth: Range<usize>| Block {
                            rows: rows.clone(),
                            cols: cols.clone(),
                            a: self.a.wrapping_add(strategy.packed_bytes(depth.start - span.start)),
                            is_first: term == 0 && depth.start == 0,
                            depth,
                            term,
                        };
                        // SAFETY: the blocks lie in the part, and have the strategy's sizes.
                        unsafe {
                            if !holds_a {
                                stages.pack_a(&block(span.clone()));
                            }
                            for depth in blocks(span.clone(), sizes.kc, 0) {
                                stages.multiply(&block(depth));
                            }
                        }
                    }
                }
                // SAFETY: all terms of these sums have been added.
                unsafe { stages.finish(rows.clone(), cols) };
            }
        }
    }

    /// The arguments of the tiles of `block`, whose strips start at `b` and lie `b_pitch` apart.
    fn tile_args<X>(&self, block: &Block, b: *const u8, b_pitch: usize, extra: X) -> TileArgs<X> {
        TileArgs {
            a: block.a,
            a_pitch: self.a_pitch,
            b,
            b_pitch,
            cols: block.cols.len(),
            depth: block.depth.len(),
            sums: self.sums,
            sums_pitch: self.sums_pitch,
            accumulates: !block.is_first,
            prefetch: 1024,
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
            args.a = args.a.wrapping_add(height * args.a_pitch);
            args.sums = args.sums.wrapping_add(height * args.sums_pitch);
        }
    }
}
