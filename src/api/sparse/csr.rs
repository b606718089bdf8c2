//! The borrowed sparse matrix.

use core::fmt;

use crate::{
    api::element::Element,
    error::Error,
    problem::{Indices, sparse::Compressed},
};

/// A type of offsets and indices: `u32` or `usize`. The trait is sealed.
///
/// ```
/// use batchgemm::{Error, sparse::{Csr, Index}};
///
/// fn one_row<'a, I: Index>(ends: &'a [I; 2], column: &'a [I; 1]) -> Result<Csr<'a, f32>, Error> {
///     Csr::new([1, 9], ends, column, &[1.0])
/// }
///
/// assert!(one_row(&[0_u32, 1], &[8]).is_ok() && one_row(&[0_usize, 1], &[8]).is_ok());
/// ```
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait Index: Erased + Copy + Send + Sync + 'static {}

impl Index for u32 {}
impl Index for usize {}

pub(in crate::api) trait Erased: Sized {
    fn erase(indices: &[Self]) -> Indices<'_>;
}

impl Erased for u32 {
    fn erase(indices: &[Self]) -> Indices<'_> {
        Indices::Narrow(indices)
    }
}

impl Erased for usize {
    fn erase(indices: &[Self]) -> Indices<'_> {
        Indices::Wide(indices)
    }
}

/// A borrowed sparse matrix in compressed rows, or its transpose. It is checked once, when it is
/// made, and is free to copy.
///
/// Row `i` has the entries `offsets[i]..offsets[i + 1]`, and entry `e` adds `values[e]` to column
/// `columns[e]`. A row may be empty, and its columns may come in any order and repeat. A matrix in
/// compressed columns (CSC) is the [transpose](Self::transposed) of the one that its arrays make.
///
/// ```
/// use batchgemm::{TensorRef, sparse::{Csr, Product}};
///
/// let s = Csr::new([3, 2], &[0_u32, 2, 2, 4], &[1, 0, 1, 1], &[2, 1, 3, 4])?;
/// assert_eq!(s.transposed().shape(), [2, 3]);
///
/// let identity = TensorRef::new(&[1, 0, 0, 1], &[2, 2])?;
/// assert_eq!(Product::sparse_dense(s, identity).eval()?.as_slice(), [1, 2, 0, 0, 0, 7]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Csr<'a, T> {
    pub(super) stored: Compressed<'a, T>,
    pub(super) transposed: bool,
}

impl<'a, T: Element> Csr<'a, T> {
    /// Views three arrays as a matrix of shape `[rows, cols]`, after one pass over the indices.
    ///
    /// # Errors
    /// Unless there are `rows + 1` offsets, which start at zero, never fall, and end at the length
    /// of both `columns` and `values`; and each column is below `cols`.
    pub fn new<I: Index>(
        shape: [usize; 2],
        offsets: &'a [I],
        columns: &'a [I],
        values: &'a [T],
    ) -> Result<Self, Error> {
        let stored = Compressed::new(shape, I::erase(offsets), I::erase(columns), values)?;
        Ok(Self { stored, transposed: false })
    }

    /// Exchanges rows and columns, without a copy.
    #[must_use]
    pub fn transposed(self) -> Self {
        Self { transposed: !self.transposed, ..self }
    }

    /// `[rows, cols]`.
    #[must_use]
    pub fn shape(&self) -> [usize; 2] {
        let [rows, cols] = self.stored.shape();
        if self.transposed { [cols, rows] } else { [rows, cols] }
    }
}

impl<T: Element> fmt::Debug for Csr<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Csr")
            .field("shape", &self.shape())
            .field("entries", &self.stored.entries())
            .field("transposed", &self.transposed)
            .finish()
    }
}
