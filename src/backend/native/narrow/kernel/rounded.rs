//! The tile for quantised weights and activations that were rounded to 8 bits.

use core::marker::PhantomData;

use super::{
    Body, Strips, TileArgs, WeightArgs,
    bytes::add_line,
    pack_a::{BlockTail, block_bytes},
};
use crate::{
    backend::native::narrow::strips::LINE,
    simd::{Simd, end_of_step, opaque, words::Words},
};

/// Sums each block of A exactly in integers, then scales it and adds it in `f32`. A is packed by
/// [`RoundBlocks`](super::RoundBlocks).
///
/// The floats stay in memory, where they are touched once a block. So the integers can have the
/// registers of a whole tile.
pub(crate) struct Rounded<W, const BITS: usize, const ROWS: usize, const VECTORS: usize>(
    PhantomData<W>,
);

impl<W: Words, const BITS: usize, const ROWS: usize, const VECTORS: usize> Body
    for Rounded<W, BITS, ROWS, VECTORS>
{
    type Args = TileArgs<WeightArgs>;

    #[inline(always)]
    unsafe fn run(args: &Self::Args) {
        let WeightArgs { layout, start, block } = args.extra;
        debug_assert!(layout.encoding.bits == BITS && matches!(block, 16 | 32));
        debug_assert!(args.depth.is_multiple_of(block) && start.steps_left.is_multiple_of(block));
        let (a_pitch, pitch, ahead) = (args.a_pitch, args.sums_pitch, args.prefetch);
        let block_bytes = block_bytes(block, W::WIDENS && BITS == 8);
        for col in (0..args.cols).step_by(VECTORS * W::LANES) {
            let (strips, mut cursor) = (Strips::<VECTORS>::new::<W, _>(args, col), start);
            // SAFETY: A and B have each block, and the rows of sums hold whole tiles.
            unsafe {
                let totals = args.sums.add(col).cast::<f32>();
                for row in 0..if args.accumulates { 0 } else { ROWS } {
                    for vector in 0..VECTORS {
                        W::Floats::zero().store(totals.add(row * pitch + vector * W::LANES));
                    }
                }
                let mut a = args.a;
                for _ in 0..args.depth / block {
                    let next = a.add(block_bytes);
                    let tail = |row: usize| &*next.add(row * a_pitch).cast::<BlockTail>().sub(1);
                    let mut sums = [[W::splat(0); VECTORS]; ROWS];
                    for row in 0..if Self::IN_HALVES { 0 } else { ROWS } {
                        sums[row] = [W::splat(tail(row).correction); VECTORS];
                    }
                    for part in 0..block / 16 {
                        let codes = cursor.codes + part * BITS / 2 * LINE;
                        a = opaque(Self::add_16(&mut sums, (a, a_pitch), &strips, codes, ahead));
                    }

                    let scales = strips.scales::<W>(&layout, &cursor);
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            let mut sum = sums[row][vector];
                            if Self::IN_HALVES {
                                sum = sum.join_halves().add(W::splat(tail(row).correction));
                            }
                            let scale = scales[vector].mul(Simd::splat(tail(row).scale));
                            let to = totals.add(row * pitch + vector * W::LANES);
                            sum.to_floats().mul_add(scale, Simd::load(to)).store(to);
                        }
                    }
                    if let Some(offsets) = strips.offsets::<W>(&layout, &cursor) {
                        for row in 0..ROWS {
                            for vector in 0..VECTORS {
                                let to = totals.add(row * pitch + vector * W::LANES);
                                let sum = W::Floats::splat(tail(row).sum);
                                sum.mul_add(offsets[vector], Simd::load(to)).store(to);
                            }
                        }
                    }
                    a = opaque(next);
                    cursor.advance::<BITS>(&layout, block);
                }
            }
        }
    }
}

impl<W: Words, const BITS: usize, const ROWS: usize, const VECTORS: usize>
    Rounded<W, BITS, ROWS, VECTORS>
{
    const IN_HALVES: bool = BITS == 4 && W::SUMS_NIBBLES_IN_HALVES;

    /// Adds the 16 steps whose codes lie `codes` bytes into the strips. Returns A after them.
    ///
    /// # Safety
    /// The processor must have `W`, and the strips and each row of A must have those steps.
    #[inline(always)]
    unsafe fn add_16(
        sums: &mut [[W; VECTORS]; ROWS],
        (mut a, pitch): (*const u8, usize),
        strips: &Strips<VECTORS>,
        codes: usize,
        ahead: usize,
    ) -> *const u8 {
        for line in 0..BITS / 2 {
            strips.prefetch::<W>(codes + line * LINE + ahead);
            // SAFETY: a line is four steps, or eight of nibbles.
            unsafe {
                if BITS == 8 {
                    add_line(sums, a, pitch, strips.line(codes + line * LINE));
                    a = a.add(4 << u32::from(W::WIDENS));
                    end_of_step();
                    continue;
                }
                for shift in [0, 4] {
                    let mut nibbles: [W; VECTORS] = strips.line(codes + line * LINE);
                    for vector in 0..VECTORS {
                        nibbles[vector] =
                            nibbles[vector].shift_right(shift).and(W::splat(0x0F0F_0F0F));
                    }
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            let sum = &mut sums[row][vector];
                            *sum = sum.dot_nibbles(a.add(row * pitch), nibbles[vector]);
                        }
                    }
                    a = a.add(4);
                    end_of_step();
                }
            }
        }
        a
    }
}
