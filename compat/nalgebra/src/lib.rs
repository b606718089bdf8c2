//! [`nalgebra`]'s matrices as operands of [`batchgemm`], with any strides and without a copy.
//!
//! ```
//! use batchgemm_nalgebra::{batchgemm::matmul, view, view_batch, view_batch_mut};
//! use nalgebra::{Matrix4, Vector3};
//!
//! // One camera times a thousand poses, in one call.
//! let camera = Matrix4::<f32>::new_scaling(2.0);
//! let poses = vec![Matrix4::new_translation(&Vector3::new(1.0, 2.0, 3.0)); 1000];
//! let mut seen = vec![Matrix4::zeros(); 1000];
//! matmul(view(&camera)?, view_batch(&poses)?, view_batch_mut(&mut seen)?)?;
//! assert_eq!(seen[999], camera * poses[999]);
//! # Ok::<(), batchgemm::Error>(())
//! ```

#![no_std]

pub use batchgemm;
use batchgemm::{Chain, Element, Error, InPlace, TensorMut, TensorRef};
use nalgebra::{Dim, Matrix, RawStorage, RawStorageMut, SMatrix};

/// `A B C` for each item of three slices. A slice of one matrix serves all items.
///
/// # Errors
/// As [`view_batch`]. Slices of other lengths that differ are refused when the chain is computed.
///
/// ```
/// use batchgemm_nalgebra::{chain, view_batch_mut};
/// use nalgebra::{Matrix1, Matrix2, RowVector2, Vector2};
///
/// let forms = [Matrix2::new(1, 0, 0, 1), Matrix2::new(0, 1, 1, 0)];
/// let mut values = [Matrix1::zeros(); 2];
/// chain(&[RowVector2::new(1, 2)], &forms, &[Vector2::new(3, 4)])?
///     .write_to(view_batch_mut(&mut values)?)?;
/// assert_eq!(values, [Matrix1::new(11), Matrix1::new(10)]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn chain<'a, T: Element, const M: usize, const J: usize, const K: usize, const N: usize>(
    a: &'a [SMatrix<T, M, J>],
    b: &'a [SMatrix<T, J, K>],
    c: &'a [SMatrix<T, K, N>],
) -> Result<Chain<'a, T>, Error> {
    Ok(Chain::new(view_batch(a)?, view_batch(b)?, view_batch(c)?))
}

/// `P <- F P Fᴴ + Q` for each matrix of `p`, in place: the step of a covariance. `f` and `q` have
/// one matrix for each of those, or one for all.
///
/// # Errors
/// If they have any other length, and otherwise as [`Chain::write_to`].
///
/// ```
/// use nalgebra::Matrix2;
///
/// let (f, q) = (Matrix2::new(1.0, 1.0, 0.0, 1.0), Matrix2::new(0.0, 0.0, 0.0, 0.25));
/// let mut p = vec![Matrix2::identity(); 1000];
/// batchgemm_nalgebra::propagate(&[f], &mut p, &[q])?;
/// assert_eq!(p[999], f * f.transpose() + q);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn propagate<T: Element, const N: usize>(
    f: &[SMatrix<T, N, N>],
    p: &mut [SMatrix<T, N, N>],
    q: &[SMatrix<T, N, N>],
) -> Result<(), Error> {
    let f = view_batch(f)?;
    let chain = Chain::new(f, InPlace, f.transposed()).conjugate_c().input(view_batch(q)?);
    chain.write_to(view_batch_mut(p)?)
}

/// Lends a matrix, a vector or a view of one as an operand of shape `[rows, columns]`.
///
/// # Errors
/// If its number of elements overflows `isize`, which takes a view with strides of zero.
///
/// ```
/// let matrix = nalgebra::Matrix2::new(1, 2, 3, 4);
/// assert!(batchgemm_nalgebra::view(&matrix.row(1))?.iter().eq(&[3, 4]));
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn view<T, R: Dim, C: Dim, S: RawStorage<T, R, C>>(
    matrix: &Matrix<T, R, C, S>,
) -> Result<TensorRef<'_, T>, Error> {
    let (shape, strides) = geometry(matrix);
    // SAFETY: `RawStorage` promises that these are its elements, and the matrix stays borrowed.
    unsafe { TensorRef::from_raw_parts(matrix.as_ptr(), &shape, &strides) }
}

/// Lends a matrix, a vector or a mutable view of one as an output of shape `[rows, columns]`.
///
/// # Errors
/// If its rows and columns interleave as [`TensorMut`] does not allow, which takes a view with
/// hand-made strides.
///
/// ```
/// use batchgemm_nalgebra::{view, view_mut};
/// use nalgebra::{DMatrix, Matrix2};
///
/// let (p, mut wide) = (Matrix2::new(1, 2, 3, 4), DMatrix::zeros(2, 3));
/// batchgemm::matmul(view(&p)?, view(&p)?, view_mut(&mut wide.columns_mut(1, 2))?)?;
/// assert_eq!(wide, DMatrix::from_row_slice(2, 3, &[0, 7, 10, 0, 15, 22]));
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn view_mut<T, R: Dim, C: Dim, S: RawStorageMut<T, R, C>>(
    matrix: &mut Matrix<T, R, C, S>,
) -> Result<TensorMut<'_, T>, Error> {
    let (shape, strides) = geometry(matrix);
    // SAFETY: `RawStorageMut` promises that these are its elements, and the matrix stays borrowed
    // exclusively.
    unsafe { TensorMut::from_raw_parts(matrix.as_mut_ptr(), &shape, &strides) }
}

/// Lends a slice of fixed-size matrices as one operand of shape `[items, R, C]`.
///
/// # Errors
/// If the matrices are empty, and so many that the shape overflows `isize`.
///
/// ```
/// let points = [nalgebra::Vector3::new(1.0, 2.0, 3.0); 5];
/// assert_eq!(batchgemm_nalgebra::view_batch(&points)?.shape(), [5, 3, 1]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn view_batch<T, const R: usize, const C: usize>(
    matrices: &[SMatrix<T, R, C>],
) -> Result<TensorRef<'_, T>, Error> {
    let (shape, strides) = batch_geometry(matrices);
    // SAFETY: the geometry names exactly the elements of the slice, which stays borrowed.
    unsafe { TensorRef::from_raw_parts(matrices.as_ptr().cast(), &shape, &strides) }
}

/// Lends a slice of fixed-size matrices as one output of shape `[items, R, C]`. The
/// [crate's example](crate) shows it.
///
/// # Errors
/// As [`view_batch`].
pub fn view_batch_mut<T, const R: usize, const C: usize>(
    matrices: &mut [SMatrix<T, R, C>],
) -> Result<TensorMut<'_, T>, Error> {
    let (shape, strides) = batch_geometry(matrices);
    // SAFETY: the geometry names exactly the elements of the slice, which stays borrowed
    // exclusively.
    unsafe { TensorMut::from_raw_parts(matrices.as_mut_ptr().cast(), &shape, &strides) }
}

/// A stride that does not fit `isize` can only belong to an axis that is never stepped along.
fn geometry<T, R: Dim, C: Dim, S: RawStorage<T, R, C>>(
    matrix: &Matrix<T, R, C, S>,
) -> ([usize; 2], [isize; 2]) {
    let strides: [usize; 2] = matrix.strides().into();
    (matrix.shape().into(), strides.map(usize::cast_signed))
}

fn batch_geometry<T, const R: usize, const C: usize>(
    matrices: &[SMatrix<T, R, C>],
) -> ([usize; 3], [isize; 3]) {
    // A matrix holds its columns as `[[T; R]; C]`, so with this size it holds nothing else.
    const { assert!(size_of::<SMatrix<T, R, C>>() == size_of::<[[T; R]; C]>()) };
    ([matrices.len(), R, C], [R * C, 1, R].map(usize::cast_signed))
}
