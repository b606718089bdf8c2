//! One product, or a batch whose items lie at even distances.

use super::{Layout, Transpose, shared};
use crate::{api::element::Element, error::Error, gemm::Settings, options::Options};

/// `C = alpha * op(A) op(B) + beta * C`, where `op(A)` is `m` by `k` and `op(B)` is `k` by `n`.
///
/// With `beta` zero, C is not read; with `alpha` zero, A and B are not.
///
/// # Errors
/// If a slice is too short, a leading dimension is zero or below the length that it spans, an
/// extent overflows, the environment holds a bad [setting](Options), or there is no memory for
/// scratch.
///
/// ```
/// use batchgemm::{Layout::RowMajor, Transpose::No, gemm};
///
/// let mut c = [0; 4];
/// gemm(RowMajor, No, No, 2, 2, 2, 1, &[1, 2, 3, 4], 2, &[5, 6, 7, 8], 2, 0, &mut c, 2)?;
/// assert_eq!(c, [19, 22, 43, 50]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[inline]
pub fn gemm<T: Element>(
    layout: Layout,
    transa: Transpose,
    transb: Transpose,
    m: usize,
    n: usize,
    k: usize,
    alpha: T::Scalar,
    a: &[T],
    lda: usize,
    b: &[T],
    ldb: usize,
    beta: T::Scalar,
    c: &mut [T],
    ldc: usize,
) -> Result<(), Error> {
    gemm_with(Options::new(), layout, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
}

/// [`gemm`] with a chosen backend, instruction set or number of threads.
///
/// # Errors
/// As [`gemm`], and if `options` asks for something that is not available.
///
/// ```
/// use batchgemm::{Layout::ColMajor, Options, Transpose::{No, Yes}, gemm_with};
///
/// let (serial, x, mut c) = (Options::new().threads(1), [3.0, 4.0], [0.0]);
/// gemm_with(serial, ColMajor, Yes, No, 1, 1, 2, 1.0, &x, 2, &x, 2, 0.0, &mut c, 1)?;
/// assert_eq!(c, [25.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn gemm_with<T: Element>(
    options: Options,
    layout: Layout,
    transa: Transpose,
    transb: Transpose,
    m: usize,
    n: usize,
    k: usize,
    alpha: T::Scalar,
    a: &[T],
    lda: usize,
    b: &[T],
    ldb: usize,
    beta: T::Scalar,
    c: &mut [T],
    ldc: usize,
) -> Result<(), Error> {
    let settings = Settings::new(options)?;
    let product = shared::<T>(layout, [transa, transb], [m, n, k], [alpha, beta], [lda, ldb, ldc]);
    product.check_strided(1, [0; 3], (a, b, c), |checked| T::entry().run(checked, &settings))
}

/// [`gemm`] for `batch_size` items, of which item `i` starts at `a[i * stride_a]`,
/// `b[i * stride_b]` and `c[i * stride_c]`. A stride of zero shares an input among all items.
///
/// # Errors
/// As [`gemm`], and if the items of C may overlap.
///
/// ```
/// use batchgemm::{Layout::RowMajor, Transpose::No, gemm_batch_strided};
///
/// // Three rows, each times the same column.
/// let (a, b, mut c) = ([1, 2, 3, 4, 5, 6], [10, 1], [0; 3]);
/// gemm_batch_strided(RowMajor, No, No, 1, 1, 2, 1, &a, 2, 2, &b, 1, 0, 0, &mut c, 1, 1, 3)?;
/// assert_eq!(c, [12, 34, 56]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[inline]
pub fn gemm_batch_strided<T: Element>(
    layout: Layout,
    transa: Transpose,
    transb: Transpose,
    m: usize,
    n: usize,
    k: usize,
    alpha: T::Scalar,
    a: &[T],
    lda: usize,
    stride_a: usize,
    b: &[T],
    ldb: usize,
    stride_b: usize,
    beta: T::Scalar,
    c: &mut [T],
    ldc: usize,
    stride_c: usize,
    batch_size: usize,
) -> Result<(), Error> {
    gemm_batch_strided_with(
        Options::new(),
        layout,
        transa,
        transb,
        m,
        n,
        k,
        alpha,
        a,
        lda,
        stride_a,
        b,
        ldb,
        stride_b,
        beta,
        c,
        ldc,
        stride_c,
        batch_size,
    )
}

/// [`gemm_batch_strided`] with options, as [`gemm_with`] takes them.
///
/// # Errors
/// As [`gemm_batch_strided`], and if `options` asks for something that is not available.
///
/// ```
/// use batchgemm::{Layout::RowMajor, Options, Transpose::No, gemm_batch_strided_with};
///
/// let (serial, x, mut c) = (Options::new().threads(1), [2, 3], [0; 2]);
/// gemm_batch_strided_with(serial, RowMajor, No, No, 1, 1, 1, 1, &x, 1, 1, &x, 1, 1, 0, &mut c, 1, 1, 2)?;
/// assert_eq!(c, [4, 9]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[inline]
pub fn gemm_batch_strided_with<T: Element>(
    options: Options,
    layout: Layout,
    transa: Transpose,
    transb: Transpose,
    m: usize,
    n: usize,
    k: usize,
    alpha: T::Scalar,
    a: &[T],
    lda: usize,
    stride_a: usize,
    b: &[T],
    ldb: usize,
    stride_b: usize,
    beta: T::Scalar,
    c: &mut [T],
    ldc: usize,
    stride_c: usize,
    batch_size: usize,
) -> Result<(), Error> {
    let settings = Settings::new(options)?;
    let product = shared::<T>(layout, [transa, transb], [m, n, k], [alpha, beta], [lda, ldb, ldc]);
    let steps = [stride_a, stride_b, stride_c];
    product
        .check_strided(batch_size, steps, (a, b, c), |checked| T::entry().run(checked, &settings))
}
