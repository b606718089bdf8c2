//! The tile for exact 8-bit products.

use core::marker::PhantomData;

use super::{Body, Strips, TileArgs};
use crate::{
    gemm::strips::LINE,
    simd::{opaque, words::Words},
};

/// What a tile adds to each of its sums: `row_factor * row_sum + col_factor * col_sum + constant`.
#[derive(Clone, Copy)]
pub(crate) struct Corrections {
    /// One for each row of the block.
    pub row_sums: *const i32,
    pub row_factor: i32,
    /// The line that follows the tile's steps counts as the sums of the columns.
    pub col_factor: i32,
    pub constant: i32,
}

/// Sums `a * (b - W::CENTRE)` in `i32`, over whole words. A is packed by
/// [`PackBytes`](super::PackBytes).
pub(crate) struct Bytes<W, const ROWS: usize, const VECTORS: usize>(PhantomData<W>);

impl<W: Words, const ROWS: usize, const VECTORS: usize> Body for Bytes<W, ROWS, VECTORS> {
    type Args = TileArgs<Corrections>;

    #[inline(always)]
    unsafe fn run(args: &Self::Args) {
        let Corrections { row_sums, row_factor, col_factor, constant } = args.extra;
        let lines = args.depth.div_ceil(4);
        for col in (0..args.cols).step_by(VECTORS * W::LANES) {
            let strips = Strips::<VECTORS>::new::<W, _>(args, col);
            args.prefetch_sums(col, ROWS, VECTORS * W::LANES);
            // SAFETY: A and B are padded to whole words, a strip has a line after its last step,
            // and the rows of sums hold whole tiles.
            unsafe {
                let mut sums = [[W::splat(0); VECTORS]; ROWS];
                let mut a = args.a;
                for line in 0..lines {
                    strips.prefetch::<W>(line * LINE);
                    add_line(&mut sums, a, args.a_pitch, strips.line(line * LINE));
                    a = opaque(a.add(4 << u32::from(W::WIDENS)));
                }
                let mut col_terms: [W; VECTORS] = strips.line(lines * LINE);
                for term in &mut col_terms {
                    *term = term.mul(W::splat(col_factor)).add(W::splat(constant));
                }
                for row in 0..ROWS {
                    let row_term = W::splat(row_factor.wrapping_mul(*row_sums.add(args.row + row)));
                    for vector in 0..VECTORS {
                        let at = row * args.sums_pitch + col + vector * W::LANES;
                        let to = args.sums.add(at).cast::<u8>();
                        let sum = sums[row][vector].add(row_term).add(col_terms[vector]);
                        (if args.accumulates { sum.add(W::load(to)) } else { sum }).store(to);
                    }
                }
            }
        }
    }
}

/// Adds four steps along k.
///
/// # Safety
/// The processor must have `W`, and each row of A, `pitch` bytes apart, must have those steps.
#[inline(always)]
pub(super) unsafe fn add_line<W: Words, const ROWS: usize, const VECTORS: usize>(
    sums: &mut [[W; VECTORS]; ROWS],
    a: *const u8,
    pitch: usize,
    words: [W; VECTORS],
) {
    // SAFETY: only those steps are read.
    unsafe {
        let mut bytes = [words[0].bytes(); VECTORS];
        for vector in 1..VECTORS {
            bytes[vector] = words[vector].bytes();
        }
        for row in 0..ROWS {
            for vector in 0..VECTORS {
                sums[row][vector] = sums[row][vector].dot(a.add(row * pitch), bytes[vector]);
            }
        }
    }
}
