//! A stand-in for `gemm` 0.19 that runs on [`batchgemm`], for `[patch.crates-io]`.
//!
//! `docs/drop-in.md` in the repository lists the differences from the original.

#![cfg_attr(not(feature = "std"), no_std)]

mod call;
mod parallelism;
mod tuning;

use call::{Call, Matrix};
pub use parallelism::Parallelism;
pub use tuning::*;

/// A complex number of two `f32`.
#[expect(non_camel_case_types)]
pub type c32 = num_complex::Complex<f32>;
/// A complex number of two `f64`.
#[expect(non_camel_case_types)]
pub type c64 = num_complex::Complex<f64>;
/// A half-precision number.
#[cfg(feature = "f16")]
#[expect(non_camel_case_types)]
pub type f16 = half::f16;

/// `dst = alpha * dst + beta * lhs rhs`, where `lhs` is `m` by `k` and `rhs` is `k` by `n`.
///
/// The scalars are the other way round than in BLAS, and each matrix gives its stride from column
/// to column first. Without `read_dst`, `alpha` counts as zero. Each `conj_` flag conjugates what
/// is read from that matrix.
///
/// # Panics
/// If `T` is not `f32`, `f64`, [`c32`], [`c64`] or, with its feature, `f16`.
///
/// # Safety
/// The matrices must be [valid](batchgemm::raw::Gemm#valid-matrices). Without `read_dst`, `dst`
/// may be uninitialised.
///
/// ```
/// let (p, q) = ([1.0_f32, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]);
/// let mut dst = p;
/// // SAFETY: each array is a row-major 2x2 matrix.
/// unsafe {
///     gemm::gemm(
///         2, 2, 2, dst.as_mut_ptr(), 1, 2, true, p.as_ptr(), 1, 2, q.as_ptr(), 1, 2,
///         2.0, 3.0, false, false, false, gemm::Parallelism::None,
///     );
/// }
/// assert_eq!(dst, [59.0, 70.0, 135.0, 158.0]);
/// ```
#[expect(clippy::too_many_arguments, reason = "the argument list is the original's")]
#[inline]
pub unsafe fn gemm<T: 'static>(
    m: usize,
    n: usize,
    k: usize,
    dst: *mut T,
    dst_cs: isize,
    dst_rs: isize,
    read_dst: bool,
    lhs: *const T,
    lhs_cs: isize,
    lhs_rs: isize,
    rhs: *const T,
    rhs_cs: isize,
    rhs_rs: isize,
    alpha: T,
    beta: T,
    conj_dst: bool,
    conj_lhs: bool,
    conj_rhs: bool,
    parallelism: Parallelism,
) {
    let call = Call {
        sizes: [m, n, k],
        dst: Matrix { origin: dst, strides: [dst_rs, dst_cs], conjugate: conj_dst },
        lhs: Matrix { origin: lhs, strides: [lhs_rs, lhs_cs], conjugate: conj_lhs },
        rhs: Matrix { origin: rhs, strides: [rhs_rs, rhs_cs], conjugate: conj_rhs },
        dst_factor: read_dst.then_some(alpha),
        product_factor: beta,
        options: parallelism.options(),
    };
    // SAFETY: the caller's promise.
    unsafe { call.dispatch() }
}
