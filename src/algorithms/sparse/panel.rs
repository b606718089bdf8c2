//! Moves between a dense matrix with any strides and a panel: a row-major block of wide numbers.

use crate::{
    number::{Number, Stored},
    options::Isa,
    simd::convert::{narrow_run, widen_run},
    view::grid::Grid,
};

/// A transposing copy takes this many rows at a time: a cache line or two of each column.
const BAND: usize = 16;

/// A panel that holds the rows of a matrix from `first` on, under their numbers in it.
#[inline(always)]
pub(super) fn holding<W: Copy>(panel: *mut W, first: usize, width: usize) -> Grid<W> {
    Grid::dense(panel.wrapping_sub(first.wrapping_mul(width)), width)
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
            let widen = |from: *mut T, to: *mut T::Wide| to.write((*from).widen());
            from.zip_in_bands(Grid::dense(panel, cols), [rows, cols], BAND, None, widen);
        }
    }
}

/// `to = panel + beta * to`, rounded once. It is not the pass of the dense epilogue, which would go
/// down whole columns of the panel for a column-major output, as `D S` has.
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
            Grid::dense(panel, cols).zip_in_bands(to, [rows, cols], BAND, None, |sum, to| {
                let sum = if reads { (*sum).plus((*to).widen().scaled(beta)) } else { *sum };
                to.write(T::narrow(sum));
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
