//! Compressed rows, checked once, and the canonical form of a product with them.

use core::{marker::PhantomData, ops::Range};

use super::Indices;
use crate::{
    error::{Error, Operand},
    number::{Number, Stored},
    view::{TensorMut, TensorRef, grid::Grid, validate},
};

/// A CSR matrix. It has one offset more than rows; the offsets run from zero to the number of
/// entries without falling; and each entry has a value and a column within the shape.
#[derive(Clone, Copy)]
pub(crate) struct Compressed<'a, T> {
    shape: [usize; 2],
    offsets: Indices<'a>,
    columns: Indices<'a>,
    values: &'a [T],
}

impl<'a, T: Copy> Compressed<'a, T> {
    pub fn new(
        shape: [usize; 2],
        offsets: Indices<'a>,
        columns: Indices<'a>,
        values: &'a [T],
    ) -> Result<Self, Error> {
        check_structure(shape, offsets, columns, values.len())?;
        Ok(Self { shape, offsets, columns, values })
    }

    pub fn shape(&self) -> [usize; 2] {
        self.shape
    }

    pub fn entries(&self) -> usize {
        self.values.len()
    }

    /// How many rows start before `entry`.
    pub fn rows_before(&self, entry: usize) -> usize {
        self.offsets.count_below(entry)
    }

    /// The entries of a row.
    ///
    /// # Safety
    /// The row must exist.
    #[inline(always)]
    pub unsafe fn row(&self, row: usize) -> Range<usize> {
        // SAFETY: there is one offset more than there are rows.
        unsafe { self.offsets.get_unchecked(row)..self.offsets.get_unchecked(row + 1) }
    }

    /// The entries of some rows.
    pub fn entries_of(&self, rows: &Range<usize>) -> Range<usize> {
        self.offsets.get(rows.start)..self.offsets.get(rows.end)
    }

    /// The column of an entry.
    pub fn column(&self, entry: usize) -> usize {
        self.columns.get(entry)
    }

    /// The first of `rows` that has entries, or else their end.
    pub fn first_occupied(&self, rows: Range<usize>) -> usize {
        // Of the rows that start where the first one does, only the last can have entries.
        rows.end.min(self.rows_before(self.offsets.get(rows.start) + 1) - 1)
    }

    /// The column and the value of an entry.
    ///
    /// # Safety
    /// The entry must exist, as those of a [row](Self::row) do.
    #[inline(always)]
    pub unsafe fn entry(&self, entry: usize) -> (usize, T) {
        // SAFETY: each entry has a column and a value.
        unsafe { (self.columns.get_unchecked(entry), *self.values.get_unchecked(entry)) }
    }
}

fn check_structure(
    [rows, cols]: [usize; 2],
    offsets: Indices<'_>,
    columns: Indices<'_>,
    values: usize,
) -> Result<(), Error> {
    if offsets.len().checked_sub(1) != Some(rows) {
        return Err(Error::SparseOffsetCount { rows, offsets: offsets.len() });
    }
    let end = offsets.get(rows);
    if end != columns.len() || end != values {
        return Err(Error::SparseEntryCount { end, columns: columns.len(), values });
    }
    let (mut min, mut max) = (0, 0);
    for index in 0..=rows {
        let offset = offsets.get(index);
        if !(min..=max).contains(&offset) {
            return Err(Error::SparseOffset { index, offset, min, max });
        }
        (min, max) = (offset, end);
    }
    columns.first_reaching(cols).map_or(Ok(()), |entry| {
        let row = offsets.count_below(entry + 1) - 1;
        Err(Error::SparseColumn { row, entry, column: columns.get(entry), cols })
    })
}

/// A product of a sparse matrix and a view, not yet checked.
#[derive(Clone, Copy)]
pub(crate) struct SparseProduct<'a, T: Stored> {
    pub sparse: Compressed<'a, T>,
    pub transposed: bool,
    /// The sparse matrix is A, and the dense one B.
    pub sparse_first: bool,
    pub dense: TensorRef<'a, T>,
    pub alpha: T::Wide,
    pub beta: T::Wide,
}

impl<'a, T: Stored> SparseProduct<'a, T> {
    /// The shape of the result, and its rank, which is the dense operand's.
    pub fn result_shape(&self) -> Result<([usize; 2], usize), Error> {
        let [rows, cols] = self.sparse.shape();
        let sparse = if self.transposed { [cols, rows] } else { [rows, cols] };
        let dense = self.dense.shape();
        let (operand, a, b) = match self.sparse_first {
            true => (Operand::B, &sparse[..], dense),
            false => (Operand::A, dense, &sparse[..]),
        };
        validate::rank(operand, dense, 1, 2)?;
        if a.last() != b.first() {
            return Err(validate::mismatch((Operand::B, b), 0, (Operand::A, a)));
        }
        Ok(([if a.len() == 2 { a[0] } else { b[1] }, b[b.len() - 1]], dense.len()))
    }

    /// Checks the product, and ties it to `output`. `D S` becomes `(S' D')'`.
    pub fn check(&self, mut output: TensorMut<'a, T>) -> Result<SparseProblem<'a, T>, Error> {
        let (shape, rank) = self.result_shape()?;
        validate::same_shape(Operand::Output, output.shape(), &shape[..rank])?;
        let mut dense = self.dense;
        if !self.sparse_first {
            (dense, output) = (dense.transposed(), output.transposed());
        }
        let (rows, cols) = (output.shape()[0], output.shape().get(1).map_or(1, |&cols| cols));
        let grid = |origin, strides: &[isize]| Grid {
            origin,
            row: strides[0],
            col: if cols == 1 { 1 } else { strides[1] },
        };
        Ok(SparseProblem {
            sparse: self.sparse,
            scatters: self.transposed == self.sparse_first,
            rows,
            cols,
            dense: grid(dense.as_ptr(), dense.strides()),
            out: grid(output.as_mut_ptr(), output.strides()),
            alpha: self.alpha,
            beta: self.beta,
            borrow: PhantomData,
        })
    }
}

/// `out = alpha * S D + beta * out`, or the same with `S'`. During `'a`, all of `dense` is
/// readable, and all of `out` is writable, is named once, and is part of no operand.
pub(crate) struct SparseProblem<'a, T: Stored> {
    pub sparse: Compressed<'a, T>,
    /// The product is `S' D`: the columns of `S` name rows of the output, and not of `D`.
    pub scatters: bool,
    /// Of the output.
    pub rows: usize,
    /// Of the output and of `D`.
    pub cols: usize,
    pub dense: Grid<T>,
    pub out: Grid<T>,
    pub alpha: T::Wide,
    pub beta: T::Wide,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T: Stored> SparseProblem<'_, T> {
    /// The operands play no part, and must not be read.
    pub fn lacks_product(&self) -> bool {
        self.sparse.entries() == 0 || self.alpha == Number::ZERO
    }
}
