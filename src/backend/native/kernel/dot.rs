//! The dot-product kernel: vectors run along k, so a transposed B needs no packing.

use core::marker::PhantomData;

use super::{
    Area, Block, Body,
    finish::{self, Corner, Stretch},
};
use crate::{
    backend::native::simd::{Reduce, Simd},
    number::Number,
    problem::{Pointers, advance},
};

/// Covers any area with tiles of up to `TALLEST` rows (at most six) by four columns.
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
            for col in (area.left..area.right).step_by(COLS) {
                let cols = (area.right - col).min(COLS);
                // A narrow tile repeats its last column, and drops the repeats at the end.
                let mut b = [advance(at.b, block.item.b, item); COLS];
                for index in 0..COLS {
                    b[index] = advance(b[index], block.col.b, col + index.min(cols - 1));
                }
                let vectorised = contiguous && cols == COLS;
                let mut row = area.top;
                for tile in 0..tiles {
                    let height = height + usize::from(tile < taller);
                    let tile =
                        Tile { block, at, b, corner: Corner { item, row, col }, cols, vectorised };
                    // SAFETY: the tile lies in the area.
                    unsafe {
                        match height {
                            6 if TALLEST >= 6 => tile.run::<S, 6>(),
                            5 if TALLEST >= 5 => tile.run::<S, 5>(),
                            4 if TALLEST >= 4 => tile.run::<S, 4>(),
                            3 if TALLEST >= 3 => tile.run::<S, 3>(),
                            2 => tile.run::<S, 2>(),
                            _ => tile.run::<S, 1>(),
                        }
                    }
                    row += height;
                }
            }
        }
    }
}

struct Tile<'a, L> {
    block: &'a Block<L>,
    at: &'a Pointers<L>,
    /// The start of each column of B.
    b: [*const L; COLS],
    corner: Corner,
    cols: usize,
    /// A row of the tile can be finished and stored as one vector.
    vectorised: bool,
}

impl<L: Number> Tile<'_, L> {
    /// # Safety
    /// As [`Body::run`], for this tile and `ROWS` rows.
    #[inline(always)]
    unsafe fn run<S: Reduce<Lane = L>, const ROWS: usize>(self) {
        let Self { block, at, b, corner, cols, vectorised } = self;
        let a = advance(advance(at.a, block.item.a, corner.item), block.row.a, corner.row);
        let ragged = block.depth % S::LANES;
        let whole = block.depth - ragged;

        // SAFETY: each row of A and column of B holds `depth` consecutive elements, and the loads
        // end with them. Only `cols` results of each row are stored.
        unsafe {
            let mut sums = [[S::zero(); COLS]; ROWS];
            let mut step = 0;
            while step < whole {
                accumulate::<S, ROWS, false>(&mut sums, a, block.row.a, b, step, S::LANES);
                step += S::LANES;
            }
            if ragged != 0 {
                accumulate::<S, ROWS, true>(&mut sums, a, block.row.a, b, whole, ragged);
            }

            let mut totals = [[S::Quad::zero()]; ROWS];
            for row in 0..ROWS {
                totals[row] = [S::sums(sums[row])];
            }
            if vectorised {
                let c = advance(advance(at.c, block.item.c, corner.item), block.row.c, corner.row);
                let stretch = Stretch::<1, false> { last: 0 };
                finish::apply(&mut totals, block, at, corner, stretch);
                finish::store(&totals, c.add(corner.col), block.row.c, stretch);
            } else {
                let mut lanes = [[L::ZERO; COLS]; ROWS];
                for row in 0..ROWS {
                    totals[row][0].store(lanes[row].as_mut_ptr());
                }
                finish_singly(&lanes, cols, block, at, corner);
            }
        }
    }
}

/// Adds the products of `count` elements along k, from `step` on: all lanes unless `RAGGED`.
///
/// # Safety
/// The processor must have `S`, and those elements must be readable.
#[inline(always)]
unsafe fn accumulate<S: Reduce, const ROWS: usize, const RAGGED: bool>(
    sums: &mut [[S; COLS]; ROWS],
    a: *const S::Lane,
    row_stride: isize,
    b: [*const S::Lane; COLS],
    step: usize,
    count: usize,
) {
    // SAFETY: the caller's promise.
    unsafe {
        let mut rows = [S::zero(); ROWS];
        for row in 0..ROWS {
            let from = advance(a, row_stride, row).add(step);
            rows[row] = if RAGGED { S::load_first(from, count) } else { S::load(from) };
        }
        for col in 0..COLS {
            let from = b[col].add(step);
            let column = if RAGGED { S::load_first(from, count) } else { S::load(from) };
            for row in 0..ROWS {
                sums[row][col] = rows[row].mul_add(column, sums[row][col]);
            }
        }
    }
}

/// # Safety
/// As [`finish::element`], for the first `cols` sums of each row from `corner` on.
#[inline(never)]
unsafe fn finish_singly<L: Number>(
    sums: &[[L; COLS]],
    cols: usize,
    block: &Block<L>,
    at: &Pointers<L>,
    corner: Corner,
) {
    for (row, sums) in sums.iter().enumerate() {
        for (col, &sum) in sums.iter().enumerate().take(cols) {
            let corner = Corner { row: corner.row + row, col: corner.col + col, ..corner };
            // SAFETY: the caller's promise.
            unsafe { finish::element(sum, block, at, corner) };
        }
    }
}
