//! The kernel for a small k, whose B stays in registers while the rows of A pass by.

use core::marker::PhantomData;

use super::{
    Area, Body, KernelArgs, Operands,
    epilogue::Simple,
    span::{Contiguous, Span},
    term,
};
use crate::{
    problem::{Pointers, advance},
    simd::{Simd, opaque},
};

/// Covers an area of any height, for a depth of exactly `DEPTH`, in strips of `VECTORS` vectors.
/// With no loop over k, a tiny item costs little more than its loads. The bits are those of
/// [`Tiles`](super::Tiles).
///
/// Conditions: those of `Tiles` on B, C and the width, and a strip divides a panel of `PANEL`
/// vectors; A is contiguous along k; and the epilogue is [simple](KernelArgs::has_simple_epilogue).
pub(crate) struct SmallK<
    S,
    const DEPTH: usize,
    const VECTORS: usize,
    const PARTIAL: bool,
    const PANEL: usize,
>(PhantomData<S>);

impl<S: Simd, const DEPTH: usize, const VECTORS: usize, const PARTIAL: bool, const PANEL: usize>
    Body<S::Lane> for SmallK<S, DEPTH, VECTORS, PARTIAL, PANEL>
{
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        (args.has_contiguous_rows() && args.has_simple_epilogue())
            && (args.depth == DEPTH && args.step.a == 1)
            && Contiguous::<VECTORS, PARTIAL>::tiles::<S>(area.cols())
            && (area.left == 0 && PANEL.is_multiple_of(VECTORS))
    }

    #[inline(always)]
    unsafe fn compute(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        area: &Area,
        items: usize,
    ) {
        // SAFETY: the conditions are the same, and `IDENTITY` is set only for an identity.
        unsafe {
            match args.linear.is_identity() {
                true => Self::items::<true>(args, at, area, items),
                false => Self::items::<false>(args, at, area, items),
            }
        }
    }
}

impl<S: Simd, const DEPTH: usize, const VECTORS: usize, const PARTIAL: bool, const PANEL: usize>
    SmallK<S, DEPTH, VECTORS, PARTIAL, PANEL>
{
    /// # Safety
    /// As [`Body::compute`]. With `IDENTITY` the epilogue must be one.
    #[inline(always)]
    unsafe fn items<const IDENTITY: bool>(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        area: &Area,
        mut items: usize,
    ) {
        let Pointers { mut a, mut b, mut c, .. } = at.advanced(&args.row, area.top);
        let epilogue = Simple::<_, IDENTITY>::new(args, at);
        let (rows, cols) = (area.rows(), area.cols());
        loop {
            if VECTORS == 1 {
                // SAFETY: the area is this one strip.
                unsafe { Self::strip(args, [a, b, c], epilogue, rows, cols) };
            } else {
                let mut col = 0;
                while col < cols {
                    let width = (cols - col).min(VECTORS * S::LANES);
                    let within = col % (PANEL * S::LANES);
                    let b = advance(b, args.col.b, col - within).wrapping_add(within);
                    let strip = [a, b, c.wrapping_add(col)];
                    // SAFETY: the strip lies in the area, by the condition on its width.
                    unsafe { Self::strip(args, strip, epilogue, rows, width) };
                    col += width;
                }
            }
            items -= 1;
            if items == 0 {
                break;
            }
            a = opaque(a.wrapping_offset(args.item.a));
            b = opaque(b.wrapping_offset(args.item.b));
            c = opaque(c.wrapping_offset(args.item.c));
        }
    }

    /// # Safety
    /// As [`Body::compute`], for `rows` by `width` at `a`, `b` and `c`.
    #[inline(always)]
    unsafe fn strip<const IDENTITY: bool>(
        args: &KernelArgs<S::Lane>,
        [mut a, b, mut c]: [*const S::Lane; 3],
        epilogue: Simple<S::Lane, IDENTITY>,
        mut rows: usize,
        width: usize,
    ) {
        // SAFETY: an area is not empty.
        unsafe { core::hint::assert_unchecked(rows > 0) };
        let span = Contiguous::<VECTORS, PARTIAL> { width };
        let in_b =
            if args.packed && !PARTIAL { Contiguous { width: VECTORS * S::LANES } } else { span };
        // SAFETY: `DEPTH` rows of B and `rows` rows of the others are accessed, over the strip.
        unsafe {
            let mut factors = [[S::zero(); VECTORS]; DEPTH];
            for step in 0..DEPTH {
                for vector in 0..VECTORS {
                    factors[step][vector] = in_b.load(advance(b, args.step.b, step), 1, vector);
                }
            }
            // A long chain of sums needs others beside it, where there are registers for them.
            while IDENTITY && !PARTIAL && VECTORS == 1 && DEPTH > 4 && rows >= 4 {
                Self::rows::<4, IDENTITY>(args, &factors, [&mut a, &mut c], epilogue, span);
                rows -= 4;
            }
            loop {
                // A very short row is not worth a jump of its own.
                for _ in 0..if IDENTITY && DEPTH * VECTORS <= 4 { 4 } else { 1 } {
                    if rows == 0 {
                        return;
                    }
                    Self::rows::<1, IDENTITY>(args, &factors, [&mut a, &mut c], epilogue, span);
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
    unsafe fn rows<const ROWS: usize, const IDENTITY: bool>(
        args: &KernelArgs<S::Lane>,
        factors: &[[S; VECTORS]; DEPTH],
        [a, c]: [&mut *const S::Lane; 2],
        epilogue: Simple<S::Lane, IDENTITY>,
        span: Contiguous<VECTORS, PARTIAL>,
    ) {
        // SAFETY: `DEPTH` elements of each of the rows of A are read, and their span of C written.
        unsafe {
            let mut sums = [[S::zero(); VECTORS]; ROWS];
            for step in 0..DEPTH {
                for row in 0..ROWS {
                    let element = S::splat(*advance(*a, args.row.a, row).add(step));
                    for vector in 0..VECTORS {
                        sums[row][vector] =
                            term(step == 0, element, factors[step][vector], sums[row][vector]);
                    }
                }
            }
            for row in 0..ROWS {
                epilogue.store(sums[row], advance(*c, args.row.c, row), span);
            }
        }
        *a = opaque(advance(*a, args.row.a, ROWS));
        *c = opaque(advance(*c, args.row.c, ROWS));
    }
}
