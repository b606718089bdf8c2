//! The shared library: all that the static one defines under a C name, and Fortran's names.
//!
//! It is a package of its own because rustc exports only what is `no_mangle`, and such a symbol is
//! never weak, as Fortran's names must be in the static library.

use std::ffi::c_int;

use routines::fortran;

macro_rules! export {
    ($name:ident, $routine:path, $T:ty) => {
        /// One product, by Fortran's convention.
        ///
        /// # Safety
        /// As the routine in [`fortran`].
        #[unsafe(no_mangle)]
        pub unsafe extern "C-unwind" fn $name(
            transa: *const u8,
            transb: *const u8,
            m: *const c_int,
            n: *const c_int,
            k: *const c_int,
            alpha: *const $T,
            a: *const $T,
            lda: *const c_int,
            b: *const $T,
            ldb: *const c_int,
            beta: *const $T,
            c: *mut $T,
            ldc: *const c_int,
        ) {
            // SAFETY: the caller's promise.
            unsafe { $routine(transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc) }
        }
    };
}

export!(sgemm_, fortran::sgemm, f32);
export!(dgemm_, fortran::dgemm, f64);
export!(cgemm_, fortran::cgemm, routines::C32);
export!(zgemm_, fortran::zgemm, routines::C64);
