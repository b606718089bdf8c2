//! The tile for exact 8-bit products.

use core::marker::PhantomData;

use super::{Body, Strips, TileArgs};
use crate::{
    backend::native::narrow::strips::LINE,
    simd::{opaque, words::Words},
};

/// Sums `a * (b - W::CENTRE)` in `i32`, over whole words. A is packed by
/// [`PackBytes`](super::PackBytes).
pub(crate) struct Bytes<W, const ROWS: usize, const VECTORS: usize>(PhantomData<W>);

impl<W: Words, const ROWS: usize, const VECTORS: usize> Body for Bytes<W, ROWS, VECTORS> {
    type Args = TileArgs<()>;

    #[inline(always)]
    unsafe fn run(args: &TileArgs<()>) {
        for col in (0..args.cols).step_by(VECTORS * W::LANES) {
            let strips = Strips::<VECTORS>::new::<W, _>(args, col);
            // SAFETY: A and B are padded to whole words, and the sums to whole tiles.
            unsafe {
                let mut sums = [[W::splat(0); VECTORS]; ROWS];
                let mut a = args.a;
                for line in 0..args.depth.div_ceil(4) {
                    strips.prefetch::<W>(line * LINE + args.prefetch);
                    add_line(&mut sums, a, args.a_pitch, strips.line(line * LINE));
                    a = opaque(a.add(4 << u32::from(W::WIDENS)));
                }
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let at = row * args.sums_pitch + col + vector * W::LANES;
                        let (to, sum) = (args.sums.add(at).cast::<u8>(), sums[row][vector]);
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
