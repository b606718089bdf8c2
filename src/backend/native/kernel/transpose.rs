//! Packing of a matrix whose columns are contiguous, by transposing in registers.

use core::marker::PhantomData;

use super::{Area, Block, Body, finish::Stretch};
use crate::{
    backend::native::simd::{CACHE_LINE, Simd, opaque, prefetch},
    problem::{Pointers, advance},
};

/// What [`Pack`](super::Pack) does for panels without gaps between them or between items, for the
/// case that small batches spend their time in. It takes no strides of C from the block.
///
/// Conditions: as for `Pack`; B is contiguous along k, and the depth fills at least 16 bytes.
pub(crate) struct Transpose<S, const PANEL: usize>(PhantomData<S>);

impl<S: Simd, const PANEL: usize> Body<S::Lane> for Transpose<S, PANEL> {
    #[inline(always)]
    unsafe fn run(block: &Block<S::Lane>, at: &Pointers<S::Lane>, area: &Area, items: usize) {
        let (cols, width) = (area.right, PANEL * S::LANES);
        let (mut from, mut panel) = (at.b, at.c);
        for _ in 0..items {
            // SAFETY: each vector lies within the columns, and its place within a panel.
            unsafe {
                if cols < S::LANES {
                    transpose::<S, true>(
                        block,
                        from,
                        panel,
                        width as isize,
                        Stretch::new::<S>(cols),
                    );
                    panel = panel.add(width * block.depth);
                } else {
                    let mut col = 0;
                    while col < cols {
                        let source = opaque(advance(from, block.col.b, col.min(cols - S::LANES)));
                        let target = panel.add(col % width);
                        transpose::<S, false>(
                            block,
                            source,
                            target,
                            width as isize,
                            Stretch { last: 0 },
                        );
                        col += S::LANES;
                        if col.is_multiple_of(width) || col >= cols {
                            panel = opaque(panel.add(width * block.depth));
                        }
                    }
                }
            }
            from = opaque(from.wrapping_offset(block.item.b));
        }
    }
}

/// Copies the columns that one vector covers, down the whole depth, to rows `pitch` apart.
///
/// # Safety
/// The processor must have `S`, and those columns must be valid at `from` and at `to`. They must
/// be contiguous, and at least [`Simd::TRANSPOSED`] long.
#[inline(always)]
pub(super) unsafe fn transpose<S: Simd, const HALVES: bool>(
    block: &Block<S::Lane>,
    mut from: *const S::Lane,
    mut to: *const S::Lane,
    pitch: isize,
    stretch: Stretch<1, HALVES>,
) {
    let col = block.col.b;
    let mut high =
        advance(from, col, if HALVES { stretch.last as usize } else { S::LANES - S::HALF });
    let mut left = block.depth;
    loop {
        if block.ahead.rows
            && (block.depth - left).is_multiple_of(CACHE_LINE / size_of::<S::Lane>())
        {
            let mut next = advance(from, col, S::LANES);
            for _ in 0..S::LANES {
                prefetch(next);
                next = opaque(next.wrapping_offset(col));
            }
        }
        // SAFETY: at least `TRANSPOSED` rows are left.
        unsafe {
            let rows = S::transpose(from, high, col);
            for index in 0..S::TRANSPOSED {
                stretch.store(advance(to, pitch, index).cast_mut(), 0, rows[index]);
            }
        }
        left -= S::TRANSPOSED;
        if left < S::TRANSPOSED {
            if left == 0 {
                return;
            }
            // The last rows overlap those before them, as the last vector does.
            let back = S::TRANSPOSED - left;
            (from, high, to) =
                (from.wrapping_sub(back), high.wrapping_sub(back), advance(to, -pitch, back));
            left = S::TRANSPOSED;
        }
        (from, high) =
            (opaque(from.wrapping_add(S::TRANSPOSED)), opaque(high.wrapping_add(S::TRANSPOSED)));
        to = opaque(advance(to, pitch, S::TRANSPOSED));
    }
}
