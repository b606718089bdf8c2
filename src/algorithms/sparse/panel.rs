//! Moves between a dense matrix with any strides and a panel: a row-major block of wide numbers.

use core::ops::Range;

use crate::{
    number::{Number, Stored},
    options::Isa,
    problem::blocks,
    simd::convert::{narrow_run, widen_run},
    view::grid::Grid,
};

/// A transposing copy takes this many rows at a time: a cache line or two of each column.
const BAND: usize = 16;

/// A panel that holds these `rows` of a matrix, under their numbers in it.
#[inline(always)]
pub(super) fn holding<W>(panel: *mut W, rows: &Range<usize>, width: usize) -> Grid<W> {
    Grid { origin: panel.wrapping_sub(rows.start.wrapping_mul(width)), row: width as isize, col: 1 }
}

/// Widens a matrix into a panel.
///
/// # Safety
/// The processor must have `isa`, and both must be valid for the shape.
#[inline(never)]
pub(super) unsafe fn pack<T: Stored>(
    isa: Isa,
    from: Grid<T>,
    panel: *mut T::Wide,
    [rows, cols]: [usize; 2],
) {
    // SAFETY: the caller's promise; every element lies in the shape.
    unsafe {
        if from.col == 1 {
            (0..rows).for_each(|row| widen_run(isa, from.at(row, 0), panel.add(row * cols), cols));
        } else {
            down_bands(rows, cols, |row, col| {
                panel.add(row * cols + col).write((*from.at(row, col)).widen());
            });
        }
    }
}

/// `to = panel + beta * to`, rounded once.
///
/// # Safety
/// As [`pack`].
#[inline(never)]
pub(super) unsafe fn unpack<T: Stored>(
    isa: Isa,
    panel: *const T::Wide,
    to: Grid<T>,
    [rows, cols]: [usize; 2],
    beta: T::Wide,
) {
    let reads = beta != Number::ZERO;
    // SAFETY: the caller's promise; every element lies in the shape.
    unsafe {
        if to.col == 1 && !reads {
            (0..rows).for_each(|row| narrow_run(isa, panel.add(row * cols), to.at(row, 0), cols));
        } else {
            down_bands(rows, cols, |row, col| {
                let (sum, to) = (*panel.add(row * cols + col), to.at(row, col));
                to.write(T::narrow(if reads { sum.plus((*to).widen().scaled(beta)) } else { sum }));
            });
        }
    }
}

/// `out = beta * out`. Zero does not read it, and one does not touch it.
///
/// # Safety
/// `out` must be valid for the shape.
#[inline(never)]
pub(super) unsafe fn scale<T: Stored>(mut out: Grid<T>, mut shape: [usize; 2], beta: T::Wide) {
    if beta == Number::ONE {
        return;
    }
    if shape[1] == 1 || (shape[0] > 1 && out.row.unsigned_abs() < out.col.unsigned_abs()) {
        (out.row, out.col) = (out.col, out.row);
        shape.reverse();
    }
    for row in 0..shape[0] {
        for col in 0..shape[1] {
            let to = out.at(row, col);
            // SAFETY: the element lies in the shape.
            unsafe {
                let scaled =
                    if beta == Number::ZERO { Number::ZERO } else { (*to).widen().times(beta) };
                to.write(T::narrow(scaled));
            }
        }
    }
}

/// Visits each element, in an order that suits a row-major and a column-major matrix at once.
#[inline(always)]
fn down_bands(rows: usize, cols: usize, mut visit: impl FnMut(usize, usize)) {
    for band in blocks(0..rows, BAND, 0) {
        for col in 0..cols {
            band.clone().for_each(|row| visit(row, col));
        }
    }
}
