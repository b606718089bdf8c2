//! A strided matrix behind a raw pointer, and copies between layouts.

use core::{mem::MaybeUninit, ptr, slice};

use super::{
    geometry::Geometry,
    walk::{Axis, Nest, advance, memory_order},
};

/// Where the elements of a matrix lie.
#[derive(Clone, Copy)]
pub(crate) struct Grid<T> {
    /// Row and column zero, which need not exist.
    pub origin: *const T,
    pub row: isize,
    pub col: isize,
}

// SAFETY: sharing the address is harmless. Whoever follows it does so in an `unsafe` block, and
// answers there for threads writing apart.
unsafe impl<T: Send + Sync> Sync for Grid<T> {}

impl<T: Copy> Grid<T> {
    /// Row-major, without gaps.
    #[cfg_attr(optimised, inline(always))]
    pub fn dense(origin: *const T, cols: usize) -> Self {
        Self { origin, row: cols as isize, col: 1 }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn at(&self, row: usize, col: usize) -> *mut T {
        advance(advance(self.origin, self.row, row), self.col, col).cast_mut()
    }

    /// The matrix that starts at this row and column.
    #[cfg_attr(optimised, inline(always))]
    pub fn starting_at(self, row: usize, col: usize) -> Self {
        Self { origin: self.at(row, col), ..self }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn transposed(self) -> Self {
        Self { row: self.col, col: self.row, ..self }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn cast<X>(self) -> Grid<X> {
        Grid { origin: self.origin.cast(), row: self.row, col: self.col }
    }

    /// Copies a row at a time.
    ///
    /// # Safety
    /// Both must be valid for the shape, and lie apart.
    #[inline]
    unsafe fn copy_rows(self, to: Self, [rows, cols]: [usize; 2]) {
        for row in 0..rows {
            // SAFETY: the row lies in both.
            unsafe {
                match [self.col, to.col] {
                    [1, 1] => ptr::copy_nonoverlapping(self.at(row, 0), to.at(row, 0), cols),
                    [0, 1] => slice::from_raw_parts_mut(to.at(row, 0).cast(), cols)
                        .fill(MaybeUninit::new(*self.at(row, 0))),
                    _ => (0..cols).for_each(|col| to.at(row, col).write(*self.at(row, col))),
                }
            }
        }
    }

    /// Visits the same element of both matrices, in an order that suits a transposition: `band` rows
    /// at a time, down one column of them after another. A column-major matrix then has whole cache
    /// lines used at once, and a row-major one needs only `band` lines to stay in L1.
    #[cfg_attr(optimised, inline(always))]
    pub fn zip_in_bands<X: Copy>(
        self,
        other: Grid<X>,
        [rows, cols]: [usize; 2],
        band: usize,
        visit: impl Fn(*mut T, *mut X),
    ) {
        for top in (0..rows).step_by(band) {
            let end = rows.min(top + band);
            for col in 0..cols {
                (top..end).for_each(|row| visit(self.at(row, col), other.at(row, col)));
            }
        }
    }
}

/// Copies a tensor with these `strides` into one of the same shape.
///
/// # Safety
/// Both must be valid from their elements at index zero, and lie apart.
pub(super) unsafe fn copy<T: Copy>(
    from: *const T,
    strides: &[isize],
    to: *mut T,
    target: &Geometry,
) {
    /// Across a transposition, this many elements are written side by side at a time.
    const BAND: usize = 32;

    if target.is_empty() {
        return;
    }
    let ([rows, cols], outer) = copy_loops(strides, target);
    let is_transposed =
        (1..cols.strides[0].unsigned_abs()).contains(&rows.strides[0].unsigned_abs());
    for origins in outer.positions([from, to.cast_const()]) {
        let [from, to] = [0, 1].map(|side| Grid {
            origin: origins[side],
            row: rows.strides[side],
            col: cols.strides[side],
        });
        // SAFETY: these two loops lie in both tensors.
        unsafe {
            if is_transposed {
                let (from, to, shape) = (from.transposed(), to.transposed(), [cols.len, rows.len]);
                from.zip_in_bands(to, shape, BAND, |from, to| to.write(*from));
            } else {
                from.copy_rows(to, [rows.len, cols.len]);
            }
        }
    }
}

/// The rows and columns of a [`copy`], and the loops around them. The columns have the target's
/// shortest stride, and the rows the shortest that is left of the source's.
fn copy_loops(source: &[isize], target: &Geometry) -> ([Axis<[isize; 2]>; 2], Nest<[isize; 2]>) {
    let (shape, target) = (target.shape(), target.strides());
    let axis = |axis: usize| Axis { len: shape[axis], strides: [source[axis], target[axis]] };
    let all: Nest<_> = Nest::new(memory_order(target).map(axis));
    let mut outer =
        Nest::reordered(all[1..].iter().copied(), |axis| axis.strides[0].unsigned_abs());
    ([outer.take(|_| true), all[0]], outer)
}
