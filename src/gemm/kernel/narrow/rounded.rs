//! The tile for quantised weights and activations that were rounded to 8 bits.

use core::marker::PhantomData;

use super::{
    Body, Strips, TileArgs, WeightArgs,
    bytes::add_line,
    pack_a::{BlockTail, block_bytes},
    store_floats,
};
use crate::{
    gemm::strips::LINE,
    simd::{Simd, end_of_step, opaque, words::Words},
};

/// Sums each block of A exactly in integers, then scales it and adds it in `f32`. A is packed by
/// [`RoundBlocks`](super::RoundBlocks).
///
/// The floats of a tall tile stay in memory, where they are touched once a block. So the integers
/// can have all of the registers.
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
        let a_pitch = args.a_pitch;
        let block_bytes = block_bytes(block, W::WIDENS && BITS == 8);
        for col in (0..args.cols).step_by(VECTORS * W::LANES) {
            let (strips, mut cursor) = (Strips::<VECTORS>::new::<W, _>(args, col), start);
            args.prefetch_sums(col, ROWS, VECTORS * W::LANES);
            // SAFETY: A and B have each block, and the rows of sums hold whole tiles.
            unsafe {
                let mut room = [[W::Floats::zero(); VECTORS]; ROWS];
                let totals = match Self::TOTALS_FIT {
                    true => &raw mut room,
                    false => opaque(&raw mut room).cast_mut(),
                };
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
                        a = opaque(Self::add_16(&mut sums, (a, a_pitch), &strips, codes));
                    }

                    let mut terms = [[W::Floats::zero(); VECTORS]; ROWS];
                    let scales = strips.scales::<W>(&layout, &cursor);
                    for row in 0..ROWS {
                        for vector in 0..VECTORS {
                            let mut sum = sums[row][vector];
                            if Self::IN_HALVES {
                                sum = sum.join_halves().add(W::splat(tail(row).correction));
                            }
                            terms[row][vector] = sum.to_floats().mul(scales[vector]);
                        }
                    }
                    if let Some(offsets) = strips.offsets::<W>(&layout, &cursor) {
                        for row in 0..ROWS {
                            let sum = W::Floats::splat(tail(row).sum);
                            for vector in 0..VECTORS {
                                terms[row][vector] =
                                    sum.mul_add(offsets[vector], terms[row][vector]);
                            }
                        }
                    }
                    for row in 0..ROWS {
                        let scale = W::Floats::splat(tail(row).scale);
                        for vector in 0..VECTORS {
                            let total = &mut (*totals)[row][vector];
                            *total = terms[row][vector].mul_add(scale, *total);
                        }
                    }
                    a = opaque(next);
                    cursor.advance::<BITS>(&layout, block);
                }
                store_floats(args, col, *totals);
            }
        }
    }
}

impl<W: Words, const BITS: usize, const ROWS: usize, const VECTORS: usize>
    Rounded<W, BITS, ROWS, VECTORS>
{
    const IN_HALVES: bool = BITS == 4 && W::SUMS_NIBBLES_IN_HALVES;
    const TOTALS_FIT: bool = (2 * ROWS + 2) * VECTORS <= W::Floats::REGISTERS;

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
    ) -> *const u8 {
        for line in 0..BITS / 2 {
            strips.prefetch::<W>(codes + line * LINE);
            // SAFETY: a line is four steps, or eight of nibbles.
            unsafe {
                if BITS == 8 {
                    add_line(sums, a, pitch, strips.line(codes + line * LINE));
                    a = a.add(4 << u32::from(W::WIDENS));
                    end_of_step();
                    continue;
                }
                let words: [W; VECTORS] = strips.line(codes + line * LINE);
                for shift in [0, 4] {
                    let mut nibbles = words;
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
