//! The copy that brings a matrix into the order in which [`Tiles`](super::Tiles) reads it.

use core::marker::PhantomData;

use super::{Area, Block, Body, finish::Stretch, transpose::transpose};
use crate::{
    backend::native::simd::Simd,
    problem::{Pointers, advance},
};

/// Copies `depth` rows of `area.right` columns from B, with any strides, to C.
///
/// C's columns come in panels of `PANEL` vectors: contiguous within one, and `col.c` times a
/// panel's width from one to the next, so a `col.c` of one gives a plain matrix. With `packed`, a
/// ragged last vector is stored whole, as the tile will load it: it repeats the columns before it.
/// A matrix narrower than one vector is always stored plainly.
///
/// Conditions: there is at least half a vector of columns, and `area.left` is zero.
pub(crate) struct Pack<S, const PANEL: usize>(PhantomData<S>);

impl<S: Simd, const PANEL: usize> Body<S::Lane> for Pack<S, PANEL> {
    #[inline(always)]
    unsafe fn run(block: &Block<S::Lane>, at: &Pointers<S::Lane>, area: &Area, items: usize) {
        let cols = area.right;
        for item in 0..items {
            let from = advance(at.b, block.item.b, item);
            let to = advance(at.c, block.item.c, item);
            // SAFETY: each branch copies exactly the columns `0..cols`.
            unsafe {
                if cols < S::LANES {
                    copy_vector::<S, true>(block, from, to, Stretch::new::<S>(cols));
                    continue;
                }
                let mut col = 0;
                if block.col.b == 1 {
                    col = cols / Self::WIDTH * Self::WIDTH;
                    Self::copy_panels(block, from, to, col);
                }
                while col < cols {
                    let start = col.min(cols - S::LANES);
                    let slot = if block.packed { col } else { start };
                    let within = slot % Self::WIDTH;
                    let to = advance(to, block.col.c, slot - within).add(within);
                    let from = advance(from, block.col.b, start);
                    copy_vector::<S, false>(block, from, to, Stretch { last: 0 });
                    col += S::LANES;
                }
            }
        }
    }
}

impl<S: Simd, const PANEL: usize> Pack<S, PANEL> {
    const WIDTH: usize = PANEL * S::LANES;

    /// Copies whole panels a row at a time, which reads the source in the order of its addresses.
    ///
    /// # Safety
    /// As [`Body::run`], for contiguous rows and a multiple of the panel's width.
    #[inline(always)]
    unsafe fn copy_panels(
        block: &Block<S::Lane>,
        from: *const S::Lane,
        to: *const S::Lane,
        cols: usize,
    ) {
        for row in 0..block.depth {
            let (from, to) = (advance(from, block.step.b, row), advance(to, block.step.c, row));
            for col in (0..cols).step_by(Self::WIDTH) {
                let panel = advance(to, block.col.c, col).cast_mut();
                for vector in 0..PANEL {
                    let within = vector * S::LANES;
                    // SAFETY: the vector lies in a whole panel, in both matrices.
                    unsafe { S::load(from.add(col + within)).store(panel.add(within)) };
                }
            }
        }
    }
}

/// Copies the columns that one vector covers, down the whole depth.
///
/// # Safety
/// The processor must have `S`, and those columns must be valid at `from` and at `to`.
#[inline(always)]
unsafe fn copy_vector<S: Simd, const HALVES: bool>(
    block: &Block<S::Lane>,
    from: *const S::Lane,
    to: *const S::Lane,
    stretch: Stretch<1, HALVES>,
) {
    let (depth, step, col) = (block.depth, block.step, block.col.b);
    let high = if HALVES { stretch.last as usize } else { S::LANES - S::HALF };
    // SAFETY: every access is to one of those columns, in a row below `depth`.
    unsafe {
        if col == 1 {
            for row in 0..depth {
                let vector: S = stretch.load(advance(from, step.b, row), 0);
                stretch.store(advance(to, step.c, row).cast_mut(), 0, vector);
            }
        } else if step.b == 1 && depth >= S::TRANSPOSED {
            transpose::<S, HALVES>(block, from, to, step.c, stretch);
        } else {
            for row in 0..depth {
                let (from, to) = (advance(from, step.b, row), advance(to, step.c, row).cast_mut());
                for lane in 0..high + S::HALF {
                    to.add(lane).write(*advance(from, col, lane));
                }
            }
        }
    }
}
