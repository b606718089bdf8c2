//! Moves between a dense matrix with any strides and a panel: a row-major block of wide numbers.

use crate::{
    number::{Number, Stored},
    options::Isa,
    parallel::scratch::pitch,
    problem::blocks,
    simd::convert::{narrow_run, widen_run},
    view::{
        grid::Grid,
        relayout,
        walk::{Axis, Nest},
    },
};

/// A transposing copy takes this many rows at a time: a few cache lines of each column.
const BAND: usize = 64;

/// A panel that holds the rows of a matrix from `first` on, under their numbers in it.
#[inline(always)]
pub(super) fn holding<W: Copy>(panel: *mut W, first: usize, width: usize) -> Grid<W> {
    let pitch = pitch::<W>(width);
    Grid::dense(panel.wrapping_sub(first.wrapping_mul(pitch)), pitch)
}

/// Widens a matrix into a panel.
///
/// # Safety
/// The processor must have `isa`, and both must be valid for the shape, which is not empty.
#[inline(never)]
pub(super) unsafe fn pack<T: Stored>(
    isa: Isa,
    from: Grid<T>,
    panel: *mut T::Wide,
    shape @ [rows, cols]: [usize; 2],
) {
    let to = holding(panel, 0, cols);
    // SAFETY: the caller's promise; a lane is its own wide type.
    unsafe {
        match from.col {
            1 => (0..rows).for_each(|row| widen_run(isa, from.at(row, 0), to.at(row, 0), cols)),
            _ if T::IS_LANE => copy(from.cast(), to, shape),
            _ => from.zip_in_bands(to, shape, BAND / 4, |from, to| to.write((*from).widen())),
        }
    }
}

/// Narrows a panel into a matrix.
///
/// # Safety
/// As [`pack`].
#[inline(never)]
pub(super) unsafe fn unpack<T: Stored>(
    isa: Isa,
    panel: *mut T::Wide,
    to: Grid<T>,
    shape @ [rows, cols]: [usize; 2],
) {
    let from = holding(panel, 0, cols);
    // SAFETY: the caller's promise; a lane is its own wide type.
    unsafe {
        match to.col {
            1 => (0..rows).for_each(|row| narrow_run(isa, from.at(row, 0), to.at(row, 0), cols)),
            _ if T::IS_LANE => copy(from, to.cast(), shape),
            _ => from.zip_in_bands(to, shape, BAND / 4, |from, to| to.write(T::narrow(*from))),
        }
    }
}

/// # Safety
/// As [`pack`].
unsafe fn copy<W: Number>(from: Grid<W>, to: Grid<W>, [rows, cols]: [usize; 2]) {
    for band in blocks(0..rows, BAND, 0) {
        let cols = Axis { len: cols, strides: [from.col, to.col] };
        let mut loops =
            Nest::new([cols, Axis { len: band.len(), strides: [from.row, to.row] }].into_iter());
        // SAFETY: the band lies in both.
        unsafe { relayout::copy(from.at(band.start, 0), to.at(band.start, 0), &mut loops) }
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
        out = out.transposed();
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
