//! Fortran's `?gemm_`: column-major, with every argument passed by address.
//!
//! The lengths of the two strings, which a Fortran compiler appends, are left out of the
//! signatures. The caller removes its own arguments, so it may pass them or not.

use std::ffi::c_int;

use crate::{
    C32, C64,
    arguments::{Arguments, COL_MAJOR, CONJ_NO_TRANS, CONJ_TRANS, NO_TRANS, TRANS},
    calls,
    fault::{Cause, FORTRAN, Fault, not_null},
    report::report_to_fortran,
};

macro_rules! routine {
    ($routine:ident, $symbol:literal, $netlib_name:literal, $T:ty) => {
        /// One product. An exception from the program's `xerbla_` passes through to the caller.
        ///
        /// # Safety
        /// Each letter and number must be null or readable, and the matrices must meet the header's
        /// contract for `cblas_?gemm`.
        pub unsafe extern "C-unwind" fn $routine(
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
            let outcome = unsafe {
                // Never through `cblas_?gemm`: another library's would call back here.
                arguments([transa, transb], [m, n, k], [alpha, beta], [lda, ldb, ldc])
                    .and_then(|call| calls::single(call, a, b, c))
            };
            if let Err(fault) = outcome {
                report_to_fortran($symbol, $netlib_name, fault.position(FORTRAN), fault);
            }
        }

        // The static library's name for it is weak, and so yields to a definition in the program or
        // in another BLAS. An alias needs the object file of its target, hence the same module.
        #[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
        std::arch::global_asm!(
            concat!(".weak ", $symbol),
            concat!(".set ", $symbol, ", {}"),
            sym $routine,
        );
    };
}

routine!(sgemm, "sgemm_", c"SGEMM ", f32);
routine!(dgemm, "dgemm_", c"DGEMM ", f64);
routine!(cgemm, "cgemm_", c"CGEMM ", C32);
routine!(zgemm, "zgemm_", c"ZGEMM ", C64);

/// The same call in CBLAS's terms.
///
/// # Safety
/// Each letter and integer must be null or readable.
#[inline(always)]
unsafe fn arguments<T>(
    [transa, transb]: [*const u8; 2],
    [m, n, k]: [*const c_int; 3],
    [alpha, beta]: [*const T; 2],
    [lda, ldb, ldc]: [*const c_int; 3],
) -> Result<Arguments<T>, Fault> {
    // SAFETY: the caller's promise, and null is refused first.
    unsafe {
        Ok(Arguments {
            layout: COL_MAJOR,
            transa: transposition("transa", *not_null("transa", transa)?)?,
            transb: transposition("transb", *not_null("transb", transb)?)?,
            m: *not_null("m", m)?,
            n: *not_null("n", n)?,
            k: *not_null("k", k)?,
            alpha,
            lda: *not_null("lda", lda)?,
            ldb: *not_null("ldb", ldb)?,
            beta,
            ldc: *not_null("ldc", ldc)?,
        })
    }
}

#[inline(always)]
fn transposition(name: &'static str, letter: u8) -> Result<c_int, Fault> {
    match letter.to_ascii_uppercase() {
        b'N' => Ok(NO_TRANS),
        b'T' => Ok(TRANS),
        b'C' => Ok(CONJ_TRANS),
        // OpenBLAS's addition, which a program may use if this library is preloaded over that one.
        b'R' => Ok(CONJ_NO_TRANS),
        _ => Err(Fault::new(name, Cause::UnknownLetter { letter })),
    }
}
