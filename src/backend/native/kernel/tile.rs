//! The outer-product kernel: an element of A, broadcast, times vectors from a row of B.

use core::marker::PhantomData;

use super::{
    Area, Body, KernelArgs, Operands,
    epilogue::{self, Corner},
    span::Contiguous,
    term,
};
use crate::{
    number::Stored,
    problem::{Pointers, advance},
    simd::{CACHE_LINE, Simd, convert, opaque, prefetch},
};

/// Covers an area with tiles of `ROWS` rows by `VECTORS` vectors, held in registers. A may have
/// any strides. Each element is summed in the order of k, so its bits do not depend on the tile.
///
/// Conditions: the rows of C are contiguous, and so are those of B unless it is packed in panels
/// of `PANEL` vectors, at one of which the area starts. The area's height is a multiple of `ROWS`.
/// Its width is a multiple of the tile's, less a part of one vector if `VECTORS` is above one;
/// with `PARTIAL` it is from half a vector to a whole one. An area that is wider than one tile
/// needs `VECTORS` to be a multiple of `PANEL`.
pub(crate) struct Tiles<
    S,
    B,
    const ROWS: usize,
    const VECTORS: usize,
    const PARTIAL: bool,
    const PANEL: usize,
>(PhantomData<(S, B)>);

impl<
    S: Simd,
    B: Stored<Wide = S::Lane>,
    const ROWS: usize,
    const VECTORS: usize,
    const PARTIAL: bool,
    const PANEL: usize,
> Body<B> for Tiles<S, B, ROWS, VECTORS, PARTIAL, PANEL>
{
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        (args.has_contiguous_rows() && area.rows().is_multiple_of(ROWS))
            && Contiguous::<VECTORS, PARTIAL>::tiles::<S>(area.cols())
            && (Self::REPEATS || area.cols() <= VECTORS * S::LANES)
            && (!args.packed || area.left.is_multiple_of(PANEL * S::LANES))
    }

    #[inline(always)]
    unsafe fn compute(args: &KernelArgs<S::Lane>, at: &Operands<B>, area: &Area, items: usize) {
        let width = VECTORS * S::LANES;
        let Pointers { mut a, b: mut left_b, mut c, .. } =
            at.advanced(&args.row, area.top).advanced(&args.col, area.left);
        let (rows, cols) = (area.rows(), area.cols());
        // Packed, a ragged last vector keeps its own place, and otherwise it moves back.
        let slot = if args.packed && !PARTIAL { Self::slot(args, VECTORS - 1) } else { 0 };
        let rewind = |item: isize, row: isize| item.wrapping_sub(row.wrapping_mul(rows as isize));
        let (next_a, next_c) = (rewind(args.item.a, args.row.a), rewind(args.item.c, args.row.c));

        let mut corner = Corner { item: 0, row: area.top, col: area.left };
        loop {
            let (mut b, mut col) = (left_b, 0);
            loop {
                let span = Contiguous { width: (cols - col).min(width) };
                let last = (span.start::<S>(VECTORS - 1) as isize).max(slot);
                corner.col = area.left + col;
                // SAFETY: the tile lies in the area, by the conditions on its size.
                unsafe { Self::tile(args, at, corner, (a, b, c.wrapping_add(col)), span, last) };
                col += width;
                if !Self::REPEATS || col >= cols {
                    break;
                }
                b = opaque(advance(b, args.col.b, width));
            }
            a = opaque(advance(a, args.row.a, ROWS));
            c = opaque(advance(c, args.row.c, ROWS));
            corner.row += ROWS;
            if corner.row == area.bottom {
                corner.item += 1;
                if corner.item == items {
                    break;
                }
                corner.row = area.top;
                a = a.wrapping_offset(next_a);
                left_b = opaque(left_b.wrapping_offset(args.item.b));
                c = c.wrapping_offset(next_c);
            }
        }
    }
}

impl<
    S: Simd,
    B: Stored<Wide = S::Lane>,
    const ROWS: usize,
    const VECTORS: usize,
    const PARTIAL: bool,
    const PANEL: usize,
> Tiles<S, B, ROWS, VECTORS, PARTIAL, PANEL>
{
    /// Where a vector of the tile lies in a row of B, if the tile is whole or B is packed.
    #[inline(always)]
    fn slot(args: &KernelArgs<S::Lane>, vector: usize) -> isize {
        let panel_start = (vector / PANEL * PANEL * S::LANES) as isize;
        panel_start * args.col.b + (vector % PANEL * S::LANES) as isize
    }

    /// A small tile gains nothing from unrolling, and one that takes every register would spill.
    const UNROLLS: bool = ROWS * VECTORS >= 8
        && ROWS * VECTORS + (if ROWS < VECTORS { ROWS } else { VECTORS }) + 1 < S::REGISTERS;
    /// An area may be several tiles wide.
    const REPEATS: bool = VECTORS > 1 && VECTORS.is_multiple_of(PANEL);

    /// # Safety
    /// As [`Body::compute`], for the one tile at `corner`, which starts at `a`, `b` and `c`. In a row
    /// of B its last vector lies at `last`.
    #[inline(always)]
    unsafe fn tile(
        args: &KernelArgs<S::Lane>,
        at: &Operands<B>,
        corner: Corner,
        (mut a, mut b, c): (*const S::Lane, *const B, *const S::Lane),
        span: Contiguous<VECTORS, PARTIAL>,
        last: isize,
    ) {
        if args.prefetch.rows {
            // The tiles of a row of C between them reach along the same rows of A and of B.
            let (lines, line) = (args.prefetch.a_lines, CACHE_LINE / size_of::<S::Lane>());
            let mut next_a = a
                .wrapping_offset(args.prefetch.a)
                .wrapping_add(corner.col / (VECTORS * S::LANES) * lines * line);
            for _ in 0..lines {
                for row in 0..ROWS {
                    prefetch(advance(next_a, args.row.a, row));
                }
                next_a = opaque(next_a.wrapping_add(line));
            }
            for row in 0..ROWS {
                Self::prefetch_row(advance(c.wrapping_offset(args.prefetch.c), args.row.c, row));
            }
            let share = args.prefetch.b_rows;
            let mut next_b =
                advance(b.wrapping_offset(args.prefetch.b), args.step.b, corner.row * share);
            for _ in 0..ROWS * share {
                Self::prefetch_row(next_b);
                next_b = opaque(next_b.wrapping_offset(args.step.b));
            }
        }
        // SAFETY: `a` and `b` take `depth` steps along the tile's rows of A and columns of B, and
        // no vector passes the tile's width.
        unsafe {
            let mut sums = [[S::zero(); VECTORS]; ROWS];
            let (step, mut left) = (&args.step, args.depth - 1);
            Self::step(true, &mut sums, args, a, [b, b.offset(last)], span.width);
            (a, b) = (opaque(a.wrapping_offset(step.a)), opaque(b.wrapping_offset(step.b)));
            // Four steps a round spend little on addresses, and keep the rounds few enough for the
            // last one to be predicted.
            if Self::UNROLLS && step.a == 1 && left >= 4 {
                let mut b_last = b.offset(last);
                while left >= 4 {
                    for index in 0..4 {
                        let row = [advance(b, step.b, index), advance(b_last, step.b, index)];
                        Self::step(false, &mut sums, args, a.add(index), row, span.width);
                    }
                    a = opaque(a.wrapping_add(4));
                    (b, b_last) =
                        (opaque(advance(b, step.b, 4)), opaque(advance(b_last, step.b, 4)));
                    left -= 4;
                }
            }
            while left > 0 {
                Self::step(false, &mut sums, args, a, [b, b.offset(last)], span.width);
                (a, b) = (opaque(a.wrapping_offset(step.a)), opaque(b.wrapping_offset(step.b)));
                left -= 1;
            }
            epilogue::apply(&mut sums, args, at, corner, span);
            epilogue::store(&sums, args, c, span);
        }
    }

    #[inline(always)]
    fn prefetch_row<T>(start: *const T) {
        for line in 0..(VECTORS * S::LANES * size_of::<T>()).div_ceil(CACHE_LINE) {
            prefetch(start.wrapping_byte_add(CACHE_LINE * line));
        }
    }

    /// # Safety
    /// As [`Self::step`].
    #[inline(always)]
    unsafe fn factor(
        args: &KernelArgs<S::Lane>,
        [b, last]: [*const B; 2],
        width: usize,
        vector: usize,
    ) -> S {
        // SAFETY: the vector is one of the tile's.
        unsafe {
            match vector + 1 {
                _ if PARTIAL => convert::load_partial(b, width),
                count if count == VECTORS && count > 1 => convert::load(last),
                _ => convert::load(b.offset(Self::slot(args, vector))),
            }
        }
    }

    /// Adds one column of A times one row of B, given by its first and its last vector.
    ///
    /// # Safety
    /// The processor must have `S`, and the tile's part of both must be readable.
    #[inline(always)]
    unsafe fn step(
        first: bool,
        sums: &mut [[S; VECTORS]; ROWS],
        args: &KernelArgs<S::Lane>,
        a: *const S::Lane,
        b: [*const B; 2],
        width: usize,
    ) {
        // SAFETY: only the tile's rows of A and vectors of B are read.
        unsafe {
            // Whichever of the two is smaller stays in registers.
            if ROWS < VECTORS {
                let mut elements = [S::zero(); ROWS];
                for row in 0..ROWS {
                    elements[row] = S::splat(*advance(a, args.row.a, row));
                }
                for vector in 0..VECTORS {
                    let factor = Self::factor(args, b, width, vector);
                    for row in 0..ROWS {
                        sums[row][vector] = term(first, elements[row], factor, sums[row][vector]);
                    }
                }
            } else {
                let mut factors = [S::zero(); VECTORS];
                for vector in 0..VECTORS {
                    factors[vector] = Self::factor(args, b, width, vector);
                }
                for row in 0..ROWS {
                    let element = S::splat(*advance(a, args.row.a, row));
                    for vector in 0..VECTORS {
                        sums[row][vector] =
                            term(first, element, factors[vector], sums[row][vector]);
                    }
                }
            }
        }
    }
}
