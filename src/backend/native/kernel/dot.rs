//! The dot-product kernels: vectors run along k, so a transposed B needs no packing.

use core::{marker::PhantomData, mem::MaybeUninit};

use super::{
    Area, Body, KernelArgs, Operands,
    epilogue::{self, Corner},
    span::{Scattered, WHOLE},
};
use crate::{
    number::{Number, Stored},
    problem::advance,
    simd::{CACHE_LINE, Reduce, Simd, convert, opaque, prefetch},
};

/// The columns of a tile.
pub(crate) const DOT_COLS: usize = 4;
/// The most vectors of A in a tile, and the most rows in a vector.
const MOST: [usize; 2] = [6, 4];

/// Covers any area with tiles of up to `TALLEST` vectors of A by four columns.
///
/// A vector holds one row, so each result ends in a sum across all lanes. With `QUADS` it holds four
/// elements of each of several rows, and four of B are broadcast to meet them: B is then read in
/// pieces too small to straddle cache lines, and a result is a sum of only four lanes.
///
/// Conditions: B is contiguous along k. So is A, or with `QUADS` it was copied by
/// [`PackQuads`](super::PackQuads) and the area starts at its first row. The other strides are free.
pub(crate) struct Dots<S, const TALLEST: usize, const QUADS: bool>(PhantomData<S>);

impl<S: Reduce, const TALLEST: usize, const QUADS: bool> Dots<S, TALLEST, QUADS> {
    /// How far along k one vector reaches, and how many rows it holds.
    const STEP: usize = if QUADS { 4 } else { S::LANES };
    const GROUP: usize = S::LANES / Self::STEP;
}

impl<S: Reduce, B: Stored<Wide = S::Lane>, const TALLEST: usize, const QUADS: bool> Body<B>
    for Dots<S, TALLEST, QUADS>
{
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        args.has_contiguous_depth() && (!QUADS || area.top == 0)
    }

    #[inline(always)]
    unsafe fn compute(args: &KernelArgs<S::Lane>, at: &Operands<B>, area: &Area, items: usize) {
        const { assert!(TALLEST <= MOST[0] && Self::GROUP <= MOST[1]) };
        // Near-equal heights: a last tile of one vector would wait on its own sums.
        let vectors = area.rows().div_ceil(Self::GROUP);
        let tiles = vectors.div_ceil(TALLEST);
        let (height, taller) =
            if TALLEST == 1 { (1, 0) } else { (vectors / tiles, vectors % tiles) };
        let contiguous = args.has_contiguous_output();
        let mut totals = [const { MaybeUninit::<S::Quad>::uninit() }; MOST[0] * MOST[1]];
        let totals = totals.as_mut_ptr().cast::<S::Lane>();

        for item in 0..items {
            let first = at.advanced(&args.item, item).advanced(&args.row, area.top);
            let mut col = area.left;
            // One round for the whole tiles, and one for a narrow last one, which repeats its
            // last column and drops the repeats at the end.
            while col < area.right {
                let cols = (area.right - col).min(DOT_COLS);
                let offsets = [0, 1, 2, 3].map(|index| args.col.b * index.min(cols as isize - 1));
                let (mut b, whole) = (advance(first.b, args.col.b, col), contiguous && cols == 4);
                while col + cols <= area.right {
                    let (mut a, mut c) = (first.a, advance(first.c, args.col.c, col));
                    let mut corner = Corner { item, row: area.top, col };
                    for tile in 0..tiles {
                        let height = height + usize::from(tile < taller);
                        let tile = Tile::<S, B, QUADS> { args, a, b, offsets };
                        let rows = Self::GROUP * height;
                        // SAFETY: the tile lies in the area, but for rows that pad a copy of A,
                        // which are not stored. It leaves four totals for each of its rows.
                        unsafe {
                            match height {
                                6 if TALLEST >= 6 => tile.sum::<6>(totals),
                                5 if TALLEST >= 5 => tile.sum::<5>(totals),
                                4 if TALLEST >= 4 => tile.sum::<4>(totals),
                                3 if TALLEST >= 3 => tile.sum::<3>(totals),
                                2 if TALLEST >= 2 => tile.sum::<2>(totals),
                                _ => tile.sum::<1>(totals),
                            }
                            for row in
                                0..if QUADS { rows.min(area.bottom - corner.row) } else { rows }
                            {
                                let mut sums = [[S::Quad::load(totals.add(DOT_COLS * row))]];
                                if whole {
                                    epilogue::apply(&mut sums, args, at, corner, WHOLE);
                                    epilogue::store(&sums, args, c, WHOLE);
                                } else {
                                    let span = Scattered { count: cols };
                                    epilogue::apply(&mut sums, args, at, corner, span);
                                    epilogue::store(&sums, args, c, span);
                                }
                                c = opaque(c.wrapping_offset(args.row.c));
                                corner.row += 1;
                            }
                        }
                        a = opaque(advance(a, args.row.a, rows));
                    }
                    b = opaque(advance(b, args.col.b, DOT_COLS));
                    col += cols;
                }
            }
        }
    }
}

struct Tile<'a, S: Simd, B, const QUADS: bool> {
    args: &'a KernelArgs<S::Lane>,
    a: *const S::Lane,
    b: *const B,
    /// From `b` to each column.
    offsets: [isize; DOT_COLS],
}

impl<S: Reduce, B: Stored<Wide = S::Lane>, const QUADS: bool> Tile<'_, S, B, QUADS> {
    const STEP: usize = Dots::<S, 1, QUADS>::STEP;
    const GROUP: usize = Dots::<S, 1, QUADS>::GROUP;

    /// Sums `VECTORS` vectors of A over the depth, and leaves four results for each row in `totals`.
    ///
    /// # Safety
    /// As [`Body::compute`], for this tile, and `totals` must have room.
    #[inline(always)]
    unsafe fn sum<const VECTORS: usize>(mut self, totals: *mut S::Lane) {
        let args = self.args;
        let line = (CACHE_LINE / size_of::<B>()).min(4 * S::LANES);
        // Columns that follow each other closely are asked for in the order of their addresses.
        let mut wanted = self.b.wrapping_offset(args.prefetch.b);
        let pace = if args.prefetch.b == 0 { 0 } else { DOT_COLS * line };

        // SAFETY: each row of A and column of B holds `depth` consecutive elements, and the loads
        // end with them.
        unsafe {
            let mut sums = [[S::zero(); DOT_COLS]; VECTORS];
            for _ in 0..args.depth / line {
                for col in 0..DOT_COLS {
                    prefetch(wanted.wrapping_add(col * line));
                }
                wanted = wanted.wrapping_add(pace);
                for _ in 0..line / Self::STEP {
                    self.accumulate::<VECTORS, false>(&mut sums, Self::STEP);
                }
            }
            for _ in 0..args.depth % line / Self::STEP {
                self.accumulate::<VECTORS, false>(&mut sums, Self::STEP);
            }
            if !args.depth.is_multiple_of(Self::STEP) {
                self.accumulate::<VECTORS, true>(&mut sums, args.depth % Self::STEP);
            }
            for vector in 0..VECTORS {
                let to = totals.add(vector * Self::GROUP * DOT_COLS);
                match QUADS {
                    true => S::sums_in_quads(sums[vector]).store(to),
                    false => S::sums(sums[vector]).store(to),
                }
            }
        }
    }

    /// Adds the products of the next `count` elements along k: a whole step unless `RAGGED`.
    ///
    /// # Safety
    /// The processor must have `S`, and those elements must be readable.
    #[inline(always)]
    unsafe fn accumulate<const VECTORS: usize, const RAGGED: bool>(
        &mut self,
        sums: &mut [[S; DOT_COLS]; VECTORS],
        count: usize,
    ) {
        // SAFETY: no load passes `count`, except in a copy of A, which is padded to whole vectors.
        unsafe {
            let mut rows = [S::zero(); VECTORS];
            for vector in 0..VECTORS {
                let from = advance(self.a, self.args.row.a, vector * Self::GROUP);
                rows[vector] =
                    if RAGGED && !QUADS { S::load_first(from, count) } else { S::load(from) };
            }
            for col in 0..DOT_COLS {
                let from = self.b.offset(self.offsets[col]);
                let column = match (QUADS, RAGGED) {
                    (false, false) => convert::load(from),
                    (false, true) => convert::load_first(from, count),
                    (true, false) => S::splat_quad(convert::load(from)),
                    (true, true) => S::splat_quad(convert::load_first(from, count)),
                };
                for vector in 0..VECTORS {
                    sums[vector][col] = rows[vector].mul_add(column, sums[vector][col]);
                }
            }
        }
        self.a = opaque(self.a.wrapping_add(S::LANES));
        self.b = opaque(self.b.wrapping_add(Self::STEP));
    }
}

/// One row times one column, in four interleaved sums.
///
/// Conditions: each item is one element, and A and B are contiguous along k.
pub(crate) struct Dot<S>(PhantomData<S>);

impl<S: Reduce, B: Stored<Wide = S::Lane>> Body<B> for Dot<S> {
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        args.has_contiguous_depth() && *area == Area::whole(1, 1)
    }

    #[inline(always)]
    unsafe fn compute(args: &KernelArgs<S::Lane>, at: &Operands<B>, _: &Area, items: usize) {
        let (vectors, ragged) = (args.depth / S::LANES, args.depth % S::LANES);
        for item in 0..items {
            let first = at.advanced(&args.item, item);
            let (mut a, mut b) = (first.a, first.b);
            // SAFETY: the loads take exactly `depth` elements of each, and the item is valid.
            unsafe {
                let mut sums = [S::zero(); 4];
                for _ in 0..vectors / 4 {
                    for sum in &mut sums {
                        *sum = S::load(a).mul_add(convert::load(b), *sum);
                        (a, b) = (a.add(S::LANES), b.add(S::LANES));
                    }
                }
                for _ in 0..vectors % 4 {
                    sums[0] = S::load(a).mul_add(convert::load(b), sums[0]);
                    (a, b) = (a.add(S::LANES), b.add(S::LANES));
                }
                if ragged != 0 {
                    let last = convert::load_first(b, ragged);
                    sums[1] = S::load_first(a, ragged).mul_add(last, sums[1]);
                }
                let mut totals = [S::Lane::ZERO; 4];
                S::sums(sums).store(totals.as_mut_ptr());
                let total = totals[0].plus(totals[1]).plus(totals[2].plus(totals[3]));

                let (mut result, span) = ([[S::Quad::splat(total)]], Scattered { count: 1 });
                epilogue::apply(&mut result, args, at, Corner { item, row: 0, col: 0 }, span);
                epilogue::store(&result, args, first.c, span);
            }
        }
    }
}
