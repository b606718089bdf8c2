//! The dot-product kernel: vectors run along k, so a transposed B needs no packing.

use core::marker::PhantomData;

use super::{
    Area, Block, Body,
    finish::{self, Corner, Stretch},
};
use crate::{
    backend::native::simd::{CACHE_LINE, Reduce, Simd, opaque, prefetch},
    number::Number,
    problem::{Pointers, advance},
};

/// Covers any area with tiles of up to `TALLEST` rows (at most four) by four columns.
///
/// Conditions: A and B are contiguous along k. The other strides are free.
pub(crate) struct Dots<S, const TALLEST: usize>(PhantomData<S>);

/// The columns of a tile. The bits of an element depend on whether its tile has them all.
const COLS: usize = 4;

impl<S: Reduce, const TALLEST: usize> Body<S::Lane> for Dots<S, TALLEST> {
    #[inline(always)]
    unsafe fn run(block: &Block<S::Lane>, at: &Pointers<S::Lane>, area: &Area, items: usize) {
        // Near-equal heights: a last tile of one row would wait on its own sums.
        let rows = area.bottom - area.top;
        let tiles = rows.div_ceil(TALLEST);
        let (height, taller) = (rows / tiles, rows % tiles);
        let contiguous = block.has_contiguous_rows();

        for item in 0..items {
            let first = at.advanced(&block.item, item).advanced(&block.row, area.top);
            let mut col = area.left;
            // One round for the whole tiles, and one for a narrow last one, which repeats its
            // last column and drops the repeats at the end.
            while col < area.right {
                let cols = (area.right - col).min(COLS);
                let offsets = [0, 1, 2, 3].map(|index| block.col.b * index.min(cols as isize - 1));
                let (mut b, vectorised) =
                    (advance(first.b, block.col.b, col), contiguous && cols == COLS);
                while col + cols <= area.right {
                    let (mut a, mut c) = (first.a, advance(first.c, block.col.c, col));
                    let mut corner = Corner { item, row: area.top, col };
                    for tile in 0..tiles {
                        let height =
                            if TALLEST == 1 { 1 } else { height + usize::from(tile < taller) };
                        let tile = Tile { block, at, a, b, c, offsets, corner, cols, vectorised };
                        // SAFETY: the tile lies in the area.
                        unsafe {
                            match height {
                                4 if TALLEST >= 4 => tile.run::<S, 4>(),
                                3 if TALLEST >= 3 => tile.run::<S, 3>(),
                                2 if TALLEST >= 2 => tile.run::<S, 2>(),
                                _ => tile.run::<S, 1>(),
                            }
                        }
                        a = opaque(advance(a, block.row.a, height));
                        c = opaque(advance(c, block.row.c, height));
                        corner.row += height;
                    }
                    b = opaque(advance(b, block.col.b, COLS));
                    col += cols;
                }
            }
        }
    }
}

#[derive(Clone, Copy)]
struct Tile<'a, L> {
    block: &'a Block<L>,
    at: &'a Pointers<L>,
    a: *const L,
    b: *const L,
    c: *const L,
    /// From `b` to each column.
    offsets: [isize; COLS],
    corner: Corner,
    cols: usize,
    /// A row of the tile can be finished and stored as one vector.
    vectorised: bool,
}

impl<L: Number> Tile<'_, L> {
    /// # Safety
    /// As [`Body::run`], for this tile and `ROWS` rows.
    #[inline(always)]
    unsafe fn run<S: Reduce<Lane = L>, const ROWS: usize>(mut self) {
        let Self { block, at, c, corner, .. } = self;
        let line = CACHE_LINE / size_of::<L>();
        // Columns that follow each other closely are asked for in the order of their addresses.
        let mut wanted = self.b.wrapping_offset(block.ahead.b);
        let pace = if block.ahead.b == 0 { 0 } else { COLS * line };

        // SAFETY: each row of A and column of B holds `depth` consecutive elements, and the loads
        // end with them. Only `cols` results of each row are stored.
        unsafe {
            let mut sums = [[S::zero(); COLS]; ROWS];
            for _ in 0..block.depth / line {
                for col in 0..COLS {
                    prefetch(wanted.wrapping_add(col * line));
                }
                wanted = wanted.wrapping_add(pace);
                for _ in 0..line / S::LANES {
                    self.accumulate::<S, ROWS, false>(&mut sums, S::LANES);
                }
            }
            for _ in 0..block.depth % line / S::LANES {
                self.accumulate::<S, ROWS, false>(&mut sums, S::LANES);
            }
            if !block.depth.is_multiple_of(S::LANES) {
                self.accumulate::<S, ROWS, true>(&mut sums, block.depth % S::LANES);
            }

            let mut totals = [[S::Quad::zero()]; ROWS];
            for row in 0..ROWS {
                totals[row] = [S::sums(sums[row])];
            }
            if self.vectorised {
                let stretch = Stretch::<1, false> { last: 0 };
                finish::apply(&mut totals, block, at, corner, stretch);
                finish::store(&totals, c, block.row.c, stretch);
            } else {
                let mut lanes = [[L::ZERO; COLS]; ROWS];
                for row in 0..ROWS {
                    totals[row][0].store(lanes[row].as_mut_ptr());
                }
                finish_singly(&lanes, self.cols, block, at, [corner.item, corner.row, corner.col]);
            }
        }
    }

    /// Adds the products of the next `count` elements along k: all lanes unless `RAGGED`.
    ///
    /// # Safety
    /// The processor must have `S`, and those elements must be readable.
    #[inline(always)]
    unsafe fn accumulate<S: Reduce<Lane = L>, const ROWS: usize, const RAGGED: bool>(
        &mut self,
        sums: &mut [[S; COLS]; ROWS],
        count: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut rows = [S::zero(); ROWS];
            for row in 0..ROWS {
                let from = advance(self.a, self.block.row.a, row);
                rows[row] = if RAGGED { S::load_first(from, count) } else { S::load(from) };
            }
            for col in 0..COLS {
                let from = self.b.offset(self.offsets[col]);
                let column = if RAGGED { S::load_first(from, count) } else { S::load(from) };
                for row in 0..ROWS {
                    sums[row][col] = rows[row].mul_add(column, sums[row][col]);
                }
            }
        }
        self.a = opaque(self.a.wrapping_add(S::LANES));
        self.b = opaque(self.b.wrapping_add(S::LANES));
    }
}

/// # Safety
/// As [`finish::element`], for the first `cols` sums of each row from that corner on.
#[inline(never)]
unsafe fn finish_singly<L: Number>(
    sums: &[[L; COLS]],
    cols: usize,
    block: &Block<L>,
    at: &Pointers<L>,
    [item, top, left]: [usize; 3],
) {
    for (row, sums) in sums.iter().enumerate() {
        for (col, &sum) in sums.iter().enumerate().take(cols) {
            let corner = Corner { item, row: top + row, col: left + col };
            // SAFETY: the caller's promise.
            unsafe { finish::element(sum, block, at, corner) };
        }
    }
}
