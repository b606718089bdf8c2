//! `cblas_?gemm`, `cblas_?gemm_batch` and `cblas_?gemm_batch_strided` for C and C++ programs, and
//! MKL's `cblas_gemm_s8u8s32` and `cblas_gemm_bf16bf16f32`.
//! `include/batchgemm_cblas.h` declares them and states their contract. [`fortran`] has
//! `?gemm_`.
//!
//! Nothing here panics; and were a CBLAS routine to, `extern "C"` would abort rather than unwind
//! into C.

mod arguments;
mod calls;
mod fault;
#[doc(hidden)]
pub mod fortran;
mod integer;
mod mixed;
mod report;

use std::ffi::c_int;

use num_complex::Complex;

use arguments::Arguments;
use calls::ArgumentArrays;
use fault::{GROUPED, SINGLE, STRIDED};
use report::report;

/// Defines the three routines for one element type. CBLAS passes a real `alpha` or `beta` by
/// value and a complex one by address, so `$address` turns either into an address.
macro_rules! routines {
    ($single:ident, $grouped:ident, $strided:ident, $T:ty, $Scalar:ty, $address:expr) => {
        /// One product.
        ///
        /// # Safety
        /// The arguments must meet the header's contract.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $single(
            layout: c_int,
            transa: c_int,
            transb: c_int,
            m: c_int,
            n: c_int,
            k: c_int,
            alpha: $Scalar,
            a: *const $T,
            lda: c_int,
            b: *const $T,
            ldb: c_int,
            beta: $Scalar,
            c: *mut $T,
            ldc: c_int,
        ) {
            let (alpha, beta) = ($address(&alpha), $address(&beta));
            let call = Arguments { layout, transa, transb, m, n, k, alpha, lda, ldb, beta, ldc };
            // SAFETY: the caller's promise.
            if let Err(fault) = unsafe { calls::single(call, a, b, c) } {
                let position = report::gemm_position(fault.position(SINGLE), layout);
                report(stringify!($single), position, fault);
            }
        }

        /// Groups of products, with a pointer to each matrix.
        ///
        /// # Safety
        /// The arguments must meet the header's contract.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $grouped(
            layout: c_int,
            transa: *const c_int,
            transb: *const c_int,
            m: *const c_int,
            n: *const c_int,
            k: *const c_int,
            alpha: *const $T,
            a: *const *const $T,
            lda: *const c_int,
            b: *const *const $T,
            ldb: *const c_int,
            beta: *const $T,
            c: *const *mut $T,
            ldc: *const c_int,
            group_count: c_int,
            group_size: *const c_int,
        ) {
            let arrays =
                ArgumentArrays { transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc };
            // SAFETY: the caller's promise.
            if let Err(fault) = unsafe { calls::grouped(layout, arrays, group_count, group_size) } {
                report(stringify!($grouped), fault.position(GROUPED), fault);
            }
        }

        /// Products whose matrices lie at equal distances.
        ///
        /// # Safety
        /// The arguments must meet the header's contract.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $strided(
            layout: c_int,
            transa: c_int,
            transb: c_int,
            m: c_int,
            n: c_int,
            k: c_int,
            alpha: $Scalar,
            a: *const $T,
            lda: c_int,
            stridea: c_int,
            b: *const $T,
            ldb: c_int,
            strideb: c_int,
            beta: $Scalar,
            c: *mut $T,
            ldc: c_int,
            stridec: c_int,
            batch_size: c_int,
        ) {
            let (alpha, beta) = ($address(&alpha), $address(&beta));
            let call = Arguments { layout, transa, transb, m, n, k, alpha, lda, ldb, beta, ldc };
            let (a, b, c) = ((a, stridea), (b, strideb), (c, stridec));
            // SAFETY: the caller's promise.
            if let Err(fault) = unsafe { calls::strided(call, a, b, c, batch_size) } {
                report(stringify!($strided), fault.position(STRIDED), fault);
            }
        }
    };
}

/// Fortran's `COMPLEX`.
#[doc(hidden)]
pub type C32 = Complex<f32>;
/// Fortran's `COMPLEX*16`.
#[doc(hidden)]
pub type C64 = Complex<f64>;

fn by_value<T>(scalar: &T) -> *const T {
    scalar
}

fn by_address<T>(scalar: &*const T) -> *const T {
    *scalar
}

routines!(cblas_sgemm, cblas_sgemm_batch, cblas_sgemm_batch_strided, f32, f32, by_value);
routines!(cblas_dgemm, cblas_dgemm_batch, cblas_dgemm_batch_strided, f64, f64, by_value);
routines!(cblas_cgemm, cblas_cgemm_batch, cblas_cgemm_batch_strided, C32, *const C32, by_address);
routines!(cblas_zgemm, cblas_zgemm_batch, cblas_zgemm_batch_strided, C64, *const C64, by_address);
