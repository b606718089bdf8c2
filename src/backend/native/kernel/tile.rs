//! The outer-product kernel: an element of A, broadcast, times vectors from a row of B.

use core::marker::PhantomData;

use super::{
    Area, Block, Body,
    finish::{self, Corner, Stretch},
};
use crate::{
    backend::native::simd::{Simd, prefetch},
    problem::{Pointers, advance},
};

/// Covers an area with tiles of `ROWS` rows by `VECTORS` vectors, held in registers. A may have
/// any strides. Each element is summed in the order of k, so its bits do not depend on the tile.
///
/// Conditions: the rows of C are contiguous, and so are those of B unless it is packed in panels
/// of `PANEL` vectors, at one of which the area starts. The area's height is a multiple of `ROWS`.
/// Its width is a multiple of the tile's, less a part of one vector if `VECTORS` is above one;
/// with `HALVES` it is from half a vector to a whole one. An area that is wider than one tile
/// needs `VECTORS` to be a multiple of `PANEL`.
pub(crate) struct Tiles<
    S,
    const ROWS: usize,
    const VECTORS: usize,
    const HALVES: bool,
    const PANEL: usize,
>(PhantomData<S>);

impl<S: Simd, const ROWS: usize, const VECTORS: usize, const HALVES: bool, const PANEL: usize>
    Body<S::Lane> for Tiles<S, ROWS, VECTORS, HALVES, PANEL>
{
    #[inline(always)]
    unsafe fn run(block: &Block<S::Lane>, at: &Pointers<S::Lane>, area: &Area, items: usize) {
        let mut item = 0;
        loop {
            let mut row = area.top;
            loop {
                let mut col = area.left;
                loop {
                    let width = (area.right - col).min(VECTORS * S::LANES);
                    // SAFETY: the tile lies in the area, by the conditions on its size.
                    unsafe { Self::tile(block, at, Corner { item, row, col }, width) };
                    col += width;
                    if !VECTORS.is_multiple_of(PANEL) || VECTORS == 1 || col == area.right {
                        break;
                    }
                }
                row += ROWS;
                if row == area.bottom {
                    break;
                }
            }
            item += 1;
            if item == items {
                break;
            }
        }
    }
}

impl<S: Simd, const ROWS: usize, const VECTORS: usize, const HALVES: bool, const PANEL: usize>
    Tiles<S, ROWS, VECTORS, HALVES, PANEL>
{
    /// Where a vector of the tile lies in a row of B, if the tile is whole or B is packed.
    #[inline(always)]
    fn slot(block: &Block<S::Lane>, vector: usize) -> isize {
        let panel_start = (vector / PANEL * PANEL * S::LANES) as isize;
        panel_start * block.col.b + (vector % PANEL * S::LANES) as isize
    }

    /// # Safety
    /// As [`Body::run`], for the one tile of `width` columns at `corner`.
    #[inline(always)]
    unsafe fn tile(block: &Block<S::Lane>, at: &Pointers<S::Lane>, corner: Corner, width: usize) {
        let Corner { item, row, col } = corner;
        let stretch = Stretch::<VECTORS, HALVES>::new::<S>(width);
        let last =
            if block.packed { Self::slot(block, VECTORS - 1) } else { stretch.last as isize };
        let mut a = advance(advance(at.a, block.item.a, item), block.row.a, row);
        let mut b = advance(advance(at.b, block.item.b, item), block.col.b, col);
        let c = advance(advance(at.c, block.item.c, item), block.row.c, row).wrapping_add(col);

        // SAFETY: `a` and `b` take `depth` steps along the tile's rows of A and columns of B, and
        // no vector passes the tile's width.
        unsafe {
            let mut sums = [[S::zero(); VECTORS]; ROWS];
            let mut left = block.depth;
            loop {
                let mut factors = [S::zero(); VECTORS];
                for vector in 0..VECTORS {
                    factors[vector] = match vector + 1 {
                        _ if VECTORS == 1 => stretch.load(b, 0),
                        count if count == VECTORS => S::load(b.offset(last)),
                        _ => S::load(b.offset(Self::slot(block, vector))),
                    };
                }
                prefetch(advance(b, block.step.b, 8));
                for row in 0..ROWS {
                    let element = S::splat(*advance(a, block.row.a, row));
                    for vector in 0..VECTORS {
                        sums[row][vector] = element.mul_add(factors[vector], sums[row][vector]);
                    }
                }
                a = a.wrapping_offset(block.step.a);
                b = b.wrapping_offset(block.step.b);
                left -= 1;
                if left == 0 {
                    break;
                }
            }
            finish::apply(&mut sums, block, at, corner, stretch);
            finish::store(&sums, c, block.row.c, stretch);
        }
    }
}
