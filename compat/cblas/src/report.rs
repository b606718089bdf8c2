//! Tells the program about a bad argument.

use std::{
    ffi::{c_char, c_int},
    io::{self, Write},
};

use crate::{arguments::ROW_MAJOR, fault::Fault};

/// `cblas_xerbla(position, routine, format, ...)`.
type Xerbla = unsafe extern "C" fn(c_int, *const c_char, *const c_char, ...);

/// Calls the program's `cblas_xerbla` if it has one, and otherwise writes to standard error.
#[cold]
pub(crate) fn report(routine: &str, position: c_int, fault: Fault) {
    let Some(xerbla) = program::xerbla() else {
        let line = format!("{routine}: bad argument {position}: {fault}\n");
        // With standard error closed there is nobody left to tell.
        let _ = io::stderr().write_all(line.as_bytes());
        return;
    };
    let (routine, message) = (format!("{routine}\0"), format!("{fault}\n\0"));
    // SAFETY: the signature is CBLAS's, the strings end in a zero, and the format takes one.
    unsafe { xerbla(position, routine.as_ptr().cast(), c"%s".as_ptr(), message.as_ptr()) }
}

/// The position to report for an argument of `cblas_?gemm`.
///
/// Netlib's library computes a row-major product as its transpose, finds faults in that, and sets
/// the flag `RowMajorStrg` so that handlers exchange m with n and lda with ldb again. A handler
/// that is about to do so gets them exchanged; either way it arrives at the true position.
#[cold]
pub(crate) fn gemm_position(position: c_int, layout: c_int) -> c_int {
    if layout != ROW_MAJOR || !program::exchanges_positions() {
        return position;
    }
    match position {
        4 => 5,
        5 => 4,
        9 => 11,
        11 => 9,
        other => other,
    }
}

/// Weak references, which stable Rust can spell only in assembly. `dlsym` would not do: a program
/// exports its `cblas_xerbla` only if a library that it links refers to it.
#[cfg(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64")))]
mod program {
    use std::ffi::c_int;

    use super::Xerbla;

    /// Each is null if the program lacks it.
    #[repr(C)]
    struct Symbols {
        xerbla: Option<Xerbla>,
        row_major_flag: *const c_int,
    }

    std::arch::global_asm!(
        ".weak cblas_xerbla, RowMajorStrg",
        ".pushsection .data.rel.ro.batchgemm_program, \"aw\"",
        ".balign 8",
        ".globl batchgemm_program",
        ".hidden batchgemm_program",
        "batchgemm_program: .quad cblas_xerbla, RowMajorStrg",
        ".popsection",
    );

    // SAFETY: the assembly above defines it as these two addresses, which the loader fills in.
    unsafe extern "C" {
        #[link_name = "batchgemm_program"]
        safe static SYMBOLS: Symbols;
    }

    pub fn xerbla() -> Option<Xerbla> {
        SYMBOLS.xerbla
    }

    pub fn exchanges_positions() -> bool {
        // SAFETY: where it exists, `RowMajorStrg` is Netlib's `int`.
        !SYMBOLS.row_major_flag.is_null() && unsafe { *SYMBOLS.row_major_flag } != 0
    }
}

#[cfg(not(all(target_os = "linux", any(target_arch = "x86_64", target_arch = "aarch64"))))]
mod program {
    pub fn xerbla() -> Option<super::Xerbla> {
        None
    }

    pub fn exchanges_positions() -> bool {
        false
    }
}
