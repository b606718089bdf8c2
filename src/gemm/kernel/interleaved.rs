//! The kernel for a batch whose items are interleaved: vectors run along the batch, and each lane
//! does the scalar product of one item. Nothing is broadcast or shuffled, whatever the sides.

use core::{marker::PhantomData, mem};

use super::{
    Area, Body, KernelArgs, Operands,
    epilogue::{self, Corner},
    span::{Leading, WHOLE},
    term,
};
use crate::{
    problem::{Pointers, advance},
    simd::{Simd, opaque, upto},
};

/// The longest side of a tile.
const MOST: usize = 4;
/// About this many vectors of A and B are taken at a time, so that each tile finds them in L1.
const VECTORS_IN_L1: usize = 384;

/// Covers any area with tiles of up to `SIDE` by `SIDE` vectors.
///
/// Conditions: the items [are interleaved](KernelArgs::has_interleaved_items). The other strides
/// are free.
pub(crate) struct Interleaved<S, const SIDE: usize>(PhantomData<S>);

impl<S: Simd, const SIDE: usize> Body<S::Lane> for Interleaved<S, SIDE> {
    fn accepts(args: &KernelArgs<S::Lane>, _: &Area) -> bool {
        args.has_interleaved_items()
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn compute(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        area: &Area,
        items: usize,
    ) {
        const { assert!(SIDE <= MOST) };
        // From here on the batch takes the place of the columns, and the columns that of the batch.
        let mut args = *args;
        mem::swap(&mut args.col, &mut args.item);
        let args = &args;

        // Beside a side of one tile, the other factor is read only once.
        let (short, long) = (area.rows().min(area.cols()), area.rows().max(area.cols()));
        let factors =
            (short + if short > SIDE { long } else { long.min(SIDE) }).saturating_mul(args.depth);
        let together = (VECTORS_IN_L1 / factors).max(1);
        // Where C is only written, vectors may overlap: the last one moves back to end with the
        // items, and the second one to start a cache line.
        let may_overlap = items >= S::LANES && !args.linear.reads_input();
        let lead = match may_overlap && items >= 8 * S::LANES {
            true => at.a.addr().wrapping_neg() % size_of::<S>() / size_of::<S::Lane>(),
            false => 0,
        };
        let end = if may_overlap { items } else { items - items % S::LANES };
        let mut done = 0;
        while done < end {
            done = done.min(end - S::LANES);
            let is_lead = done == 0 && lead > 0;
            let vectors = if is_lead { 1 } else { together.min((end - done) / S::LANES) };
            let mut corner = Corner { item: area.left, row: area.top, col: done };
            while corner.row < area.bottom {
                let rows = Self::side(area.bottom - corner.row);
                corner.item = area.left;
                while corner.item < area.right {
                    let cols = Self::side(area.right - corner.item);
                    // SAFETY: the tile lies in the area, and its vectors within the items.
                    unsafe {
                        match rows {
                            4 if const { Self::LONGEST >= 4 } => {
                                Self::strip::<4>(args, at, corner, cols, vectors)
                            }
                            3 if const { Self::LONGEST >= 3 } => {
                                Self::strip::<3>(args, at, corner, cols, vectors)
                            }
                            2 if const { Self::LONGEST >= 2 } => {
                                Self::strip::<2>(args, at, corner, cols, vectors)
                            }
                            _ => Self::strip::<1>(args, at, corner, cols, vectors),
                        }
                    }
                    corner.item += cols;
                }
                corner.row += rows;
            }
            done += if is_lead { lead } else { vectors * S::LANES };
        }
        let (col, count) = (end, items - end);
        for row in area.top..if count > 0 { area.bottom } else { 0 } {
            for item in area.left..area.right {
                // SAFETY: those are the last items.
                unsafe { Self::ragged(args, at, Corner { item, row, col }, count) };
            }
        }
    }
}

impl<S: Simd, const SIDE: usize> Interleaved<S, SIDE> {
    /// Larger tiles give the same bits, and pay only where their sums stay in registers.
    const LONGEST: usize = if cfg!(optimised) { SIDE } else { 1 };

    /// The side of the next tile. The last two are near-equal.
    #[cfg_attr(optimised, inline(always))]
    fn side(left: usize) -> usize {
        if left <= Self::LONGEST { left } else { Self::LONGEST.min(left.div_ceil(2)) }
    }

    /// # Safety
    /// As [`Self::tiles`].
    #[cfg_attr(optimised, inline(always))]
    unsafe fn strip<const ROWS: usize>(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        corner: Corner,
        cols: usize,
        vectors: usize,
    ) {
        // SAFETY: the conditions are the same.
        unsafe {
            match cols {
                4 if const { Self::LONGEST >= 4 } => {
                    Self::tiles::<ROWS, 4>(args, at, corner, vectors)
                }
                3 if const { Self::LONGEST >= 3 } => {
                    Self::tiles::<ROWS, 3>(args, at, corner, vectors)
                }
                2 if const { Self::LONGEST >= 2 } => {
                    Self::tiles::<ROWS, 2>(args, at, corner, vectors)
                }
                _ => Self::tiles::<ROWS, 1>(args, at, corner, vectors),
            }
        }
    }

    /// The tile at `corner`, for `vectors` vectors of items.
    ///
    /// # Safety
    /// As [`Body::compute`], for those elements, with the batch and the columns swapped.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn tiles<const ROWS: usize, const COLS: usize>(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        mut corner: Corner,
        vectors: usize,
    ) {
        let first = corner.of(at, args);
        for vector in 0..vectors {
            let start = vector * S::LANES;
            let mut a = opaque(first.a.wrapping_add(start));
            let mut b = opaque(first.b.wrapping_add(start));
            let mut c = opaque(first.c.wrapping_add(start));
            // SAFETY: `a` and `b` take `depth` steps, and each vector holds items of the batch.
            unsafe {
                let mut sums = [[[S::zero(); 1]; ROWS]; COLS];
                Self::step(true, &mut sums, args, a, b);
                for _ in 1..args.depth {
                    (a, b) = (opaque(a.offset(args.step.a)), opaque(b.offset(args.step.b)));
                    Self::step(false, &mut sums, args, a, b);
                }
                if args.linear.is_identity() {
                    for col in upto(COLS) {
                        epilogue::store(&sums[col], args, c, WHOLE);
                        c = opaque(c.wrapping_offset(args.item.c));
                    }
                } else {
                    // Through memory, so that all columns share one copy of the epilogue.
                    let spilled = sums;
                    let mut next = opaque(spilled.as_ptr());
                    for item in corner.item..corner.item + COLS {
                        epilogue::finish(*next, args, at, Corner { item, ..corner }, c, WHOLE);
                        (next, c) = (opaque(next.add(1)), opaque(c.wrapping_offset(args.item.c)));
                    }
                }
            }
            corner.col += S::LANES;
        }
    }

    /// # Safety
    /// The processor must have `S`, and a vector of the tile's column of A and row of B must be
    /// readable.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn step<const ROWS: usize, const COLS: usize>(
        first: bool,
        sums: &mut [[[S; 1]; ROWS]; COLS],
        args: &KernelArgs<S::Lane>,
        a: *const S::Lane,
        b: *const S::Lane,
    ) {
        // SAFETY: only those vectors are read.
        unsafe {
            let mut elements = [S::zero(); ROWS];
            for row in upto(ROWS) {
                elements[row] = S::load(advance(a, args.row.a, row));
            }
            for col in upto(COLS) {
                let factor = S::load(advance(b, args.item.b, col));
                for row in upto(ROWS) {
                    sums[col][row][0] = term(first, elements[row], factor, sums[col][row][0]);
                }
            }
        }
    }

    /// One element of `count` items, fewer than a vector.
    ///
    /// # Safety
    /// As [`Self::tiles`].
    #[cfg_attr(optimised, inline(always))]
    unsafe fn ragged(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        corner: Corner,
        count: usize,
    ) {
        let Pointers { a, b, c, .. } = corner.of(at, args);
        // SAFETY: no load or store passes `count`.
        unsafe {
            let mut sum = S::load_first(a, count).mul(S::load_first(b, count));
            for step in 1..args.depth {
                let element = S::load_first(advance(a, args.step.a, step), count);
                sum = element.mul_add(S::load_first(advance(b, args.step.b, step), count), sum);
            }
            epilogue::finish([[sum]], args, at, corner, c, Leading { count });
        }
    }
}
