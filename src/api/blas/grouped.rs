//! Batches of groups, whose matrices lie anywhere.

use super::{Layout, Transpose, shared};
use crate::{
    api::element::Element,
    error::Error,
    gemm::Settings,
    options::Options,
    problem::{CheckedGroups, SliceGroup, SliceProduct},
};

/// Products that share every argument of [`gemm`](crate::gemm()) but their matrices: one group of
/// [`gemm_batch`]. Item `i` is `c[i] = alpha * op(a[i]) op(b[i]) + beta * c[i]`.
///
/// Inputs may repeat. Outputs cannot:
///
/// ```compile_fail,E0499
/// use batchgemm::{Group, Layout::RowMajor, Transpose::No, gemm_batch};
///
/// let (x, mut c) = (&[2][..], [0]);
/// gemm_batch(&mut [Group {
///     layout: RowMajor, transa: No, transb: No, m: 1, n: 1, k: 1, alpha: 1,
///     a: &[x, x], lda: 1, b: &[x, x], ldb: 1, beta: 0, c: &mut [&mut c, &mut c], ldc: 1,
/// }])?;
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Debug)]
pub struct Group<'list, 'data, T: Element> {
    /// How all three matrices are stored.
    pub layout: Layout,
    /// What is done to each A.
    pub transa: Transpose,
    /// What is done to each B.
    pub transb: Transpose,
    /// The rows of `op(A)` and of C.
    pub m: usize,
    /// The columns of `op(B)` and of C.
    pub n: usize,
    /// The columns of `op(A)` and the rows of `op(B)`.
    pub k: usize,
    /// The factor of the product.
    pub alpha: T::Scalar,
    /// The A of each item.
    pub a: &'list [&'list [T]],
    /// The leading dimension of each A.
    pub lda: usize,
    /// The B of each item.
    pub b: &'list [&'list [T]],
    /// The leading dimension of each B.
    pub ldb: usize,
    /// The factor of C.
    pub beta: T::Scalar,
    /// The C of each item.
    pub c: &'list mut [&'data mut [T]],
    /// The leading dimension of each C.
    pub ldc: usize,
}

// SAFETY: both methods only read fields, and `c` holds mutable borrows.
unsafe impl<T: Element> SliceGroup<T> for Group<'_, '_, T> {
    #[inline]
    fn product(&self) -> SliceProduct<T::Wide> {
        let Self { layout, transa, transb, m, n, k, alpha, lda, ldb, beta, ldc, .. } = *self;
        shared::<T>(layout, [transa, transb], [m, n, k], [alpha, beta], [lda, ldb, ldc])
    }

    #[inline]
    fn lists(&self) -> (&[&[T]], &[&[T]], &[&mut [T]]) {
        (self.a, self.b, self.c)
    }
}

/// Computes every item of every group, in no particular order: `cblas_?gemm_batch`.
///
/// # Errors
/// As [`gemm`](crate::gemm()) for any item, and if a group's lists differ in length. Nothing is
/// then written, in any group.
///
/// ```
/// use batchgemm::{Group, Layout::RowMajor, Transpose::No, gemm_batch};
///
/// let (p, q) = ([1, 2, 3, 4], [5, 6, 7, 8]);
/// let (mut pq, mut qp, mut dot) = ([0; 4], [0; 4], [100]);
/// gemm_batch(&mut [
///     Group {
///         layout: RowMajor, transa: No, transb: No, m: 2, n: 2, k: 2, alpha: 1,
///         a: &[&p, &q], lda: 2, b: &[&q, &p], ldb: 2, beta: 0, c: &mut [&mut pq, &mut qp], ldc: 2,
///     },
///     Group {
///         layout: RowMajor, transa: No, transb: No, m: 1, n: 1, k: 4, alpha: 1,
///         a: &[&p], lda: 4, b: &[&q], ldb: 1, beta: 1, c: &mut [&mut dot], ldc: 1,
///     },
/// ])?;
/// assert_eq!((pq, qp, dot), ([19, 22, 43, 50], [23, 34, 31, 46], [170]));
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[inline]
pub fn gemm_batch<T: Element>(groups: &mut [Group<'_, '_, T>]) -> Result<(), Error> {
    gemm_batch_with(Options::new(), groups)
}

/// [`gemm_batch`] with options, as [`gemm_with`](crate::gemm_with) takes them.
///
/// # Errors
/// As [`gemm_batch`], and if `options` asks for something that is not available.
///
/// ```
/// use batchgemm::{Group, Layout::RowMajor, Options, Transpose::No, gemm_batch_with};
///
/// let (x, mut c) = ([3, 4], [0]);
/// gemm_batch_with(Options::new().threads(1), &mut [Group {
///     layout: RowMajor, transa: No, transb: No, m: 1, n: 1, k: 2, alpha: 1,
///     a: &[&x], lda: 2, b: &[&x], ldb: 1, beta: 0, c: &mut [&mut c], ldc: 1,
/// }])?;
/// assert_eq!(c, [25]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn gemm_batch_with<T: Element>(
    options: Options,
    groups: &mut [Group<'_, '_, T>],
) -> Result<(), Error> {
    let settings = Settings::new(options)?;
    (T::entry().execute_groups)(&CheckedGroups::new(groups)?, settings);
    Ok(())
}
