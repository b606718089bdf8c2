//! The kernel for a shallow B, which stays in registers while the rows of A pass by.

use core::marker::PhantomData;

use super::{
    Area, Block, Body,
    finish::{Linear, Stretch},
    term,
};
use crate::{
    backend::native::simd::{Simd, opaque},
    problem::{Pointers, advance},
};

/// Covers an area of any height, for a depth of exactly `DEPTH`, in strips of `VECTORS` vectors.
/// With no loop over k, a tiny item costs little more than its loads. The bits are those of
/// [`Tiles`](super::Tiles).
///
/// Conditions: those of `Tiles` on B, C and the width, with a strip no wider than a panel; and
/// [`Block::resident_depth`] is `DEPTH`.
pub(crate) struct Resident<S, const DEPTH: usize, const VECTORS: usize, const HALVES: bool>(
    PhantomData<S>,
);

impl<S: Simd, const DEPTH: usize, const VECTORS: usize, const HALVES: bool> Body<S::Lane>
    for Resident<S, DEPTH, VECTORS, HALVES>
{
    #[inline(always)]
    unsafe fn run(block: &Block<S::Lane>, at: &Pointers<S::Lane>, area: &Area, items: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match block.finish.steps {
                0 => Self::items::<true>(block, at, area, items),
                _ => Self::items::<false>(block, at, area, items),
            }
        }
    }
}

impl<S: Simd, const DEPTH: usize, const VECTORS: usize, const HALVES: bool>
    Resident<S, DEPTH, VECTORS, HALVES>
{
    /// # Safety
    /// As [`Body::run`]. With `PLAIN` the sums need no finish.
    #[inline(always)]
    unsafe fn items<const PLAIN: bool>(
        block: &Block<S::Lane>,
        at: &Pointers<S::Lane>,
        area: &Area,
        mut items: usize,
    ) {
        let Pointers { mut a, mut b, mut c, .. } =
            at.advanced(&block.row, area.top).advanced(&block.col, area.left);
        let finish = Linear::<S, PLAIN>::new(block, at);
        let (rows, cols) = (area.bottom - area.top, area.right - area.left);
        loop {
            if VECTORS == 1 {
                // SAFETY: the area is this one strip.
                unsafe { Self::strip(block, [a, b, c], finish, rows, cols) };
            } else {
                let mut col = 0;
                while col < cols {
                    let width = (cols - col).min(VECTORS * S::LANES);
                    let strip = [a, advance(b, block.col.b, col), c.wrapping_add(col)];
                    // SAFETY: the strip lies in the area, by the condition on its width.
                    unsafe { Self::strip(block, strip, finish, rows, width) };
                    col += width;
                }
            }
            items -= 1;
            if items == 0 {
                break;
            }
            a = opaque(a.wrapping_offset(block.item.a));
            b = opaque(b.wrapping_offset(block.item.b));
            c = opaque(c.wrapping_offset(block.item.c));
        }
    }

    /// # Safety
    /// As [`Body::run`], for `rows` by `width` at `a`, `b` and `c`.
    #[inline(always)]
    unsafe fn strip<const PLAIN: bool>(
        block: &Block<S::Lane>,
        [mut a, b, mut c]: [*const S::Lane; 3],
        finish: Linear<S, PLAIN>,
        mut rows: usize,
        width: usize,
    ) {
        // SAFETY: an area is not empty.
        unsafe { core::hint::assert_unchecked(rows > 0) };
        let stretch = Stretch::<VECTORS, HALVES>::new::<S>(width);
        let in_b =
            if block.packed && !HALVES { Stretch::new::<S>(VECTORS * S::LANES) } else { stretch };
        // SAFETY: `DEPTH` rows of B and `rows` rows of the others are accessed, over the strip.
        unsafe {
            let mut factors = [[S::zero(); VECTORS]; DEPTH];
            for step in 0..DEPTH {
                for vector in 0..VECTORS {
                    factors[step][vector] = in_b.load(advance(b, block.step.b, step), vector);
                }
            }
            // A long chain of sums needs others beside it, where there are registers for them.
            while PLAIN && !HALVES && VECTORS == 1 && DEPTH > 4 && rows >= 4 {
                Self::rows::<4, PLAIN>(block, &factors, [&mut a, &mut c], finish, stretch);
                rows -= 4;
            }
            loop {
                // A very short row is not worth a jump of its own.
                for _ in 0..if PLAIN && DEPTH * VECTORS <= 4 { 4 } else { 1 } {
                    if rows == 0 {
                        return;
                    }
                    Self::rows::<1, PLAIN>(block, &factors, [&mut a, &mut c], finish, stretch);
                    rows -= 1;
                }
            }
        }
    }

    /// Computes the next `ROWS` rows of a strip, stores them in order, and moves on.
    ///
    /// # Safety
    /// As [`Self::strip`], for those rows.
    #[inline(always)]
    unsafe fn rows<const ROWS: usize, const PLAIN: bool>(
        block: &Block<S::Lane>,
        factors: &[[S; VECTORS]; DEPTH],
        [a, c]: [&mut *const S::Lane; 2],
        finish: Linear<S, PLAIN>,
        stretch: Stretch<VECTORS, HALVES>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut sums = [[S::zero(); VECTORS]; ROWS];
            for step in 0..DEPTH {
                for row in 0..ROWS {
                    let element = S::splat(*advance(*a, block.row.a, row).add(step));
                    for vector in 0..VECTORS {
                        sums[row][vector] =
                            term(step == 0, element, factors[step][vector], sums[row][vector]);
                    }
                }
            }
            for row in 0..ROWS {
                finish.store(sums[row], advance(*c, block.row.c, row), stretch);
            }
        }
        *a = opaque(advance(*a, block.row.a, ROWS));
        *c = opaque(advance(*c, block.row.c, ROWS));
    }
}
