//! Tells the program about a bad argument.

use std::{
    ffi::{CStr, c_char, c_int},
    fmt::{self, Display},
    io::{self, Write},
};

use crate::{arguments::ROW_MAJOR, fault::Fault};

/// `cblas_xerbla(position, routine, format, ...)`.
type Xerbla = unsafe extern "C" fn(c_int, *const c_char, *const c_char, ...);

/// `xerbla_(routine, position, length of routine)`. Octave's throws a C++ exception.
type FortranXerbla = unsafe extern "C-unwind" fn(*const c_char, *const c_int, usize);

/// Calls the program's `cblas_xerbla` if it has one, and otherwise writes to standard error.
/// Position zero blames no argument.
#[cold]
pub(crate) fn report(routine: &str, position: c_int, fault: impl Display) {
    let Some(xerbla) = program::xerbla() else {
        return write_to_stderr(routine, position, fault);
    };
    let (routine, message) =
        (Text::new(format_args!("{routine}")), Text::new(format_args!("{fault}\n")));
    // SAFETY: the signature is CBLAS's, the strings end in a zero, and the format takes one.
    unsafe {
        xerbla(position, routine.bytes.as_ptr().cast(), c"%s".as_ptr(), message.bytes.as_ptr())
    }
}

/// Calls the program's `xerbla_` with `netlib_name` if it has one, and otherwise writes to standard
/// error. R's handler leaves by `longjmp`, so no frame down to here may own anything.
#[cold]
pub(crate) fn report_to_fortran(routine: &str, netlib_name: &CStr, position: c_int, fault: Fault) {
    match program::fortran_xerbla() {
        // SAFETY: the signature is Netlib's. The name has its length beside it for a handler in
        // Fortran, and ends in a zero for one in C.
        Some(xerbla) => unsafe {
            xerbla(netlib_name.as_ptr(), &position, netlib_name.count_bytes())
        },
        None => write_to_stderr(routine, position, fault),
    }
}

fn write_to_stderr(routine: &str, position: c_int, fault: impl Display) {
    let line = match position {
        0 => Text::new(format_args!("{routine}: {fault}\n")),
        _ => Text::new(format_args!("{routine}: bad argument {position}: {fault}\n")),
    };
    // With standard error closed there is nobody left to tell.
    let _ = io::stderr().write_all(&line.bytes[..line.len]);
}

/// A string on the stack, since the fault may be that the heap is used up. It ends in a zero.
struct Text {
    bytes: [u8; 512],
    len: usize,
}

impl Text {
    fn new(text: fmt::Arguments<'_>) -> Self {
        let mut bytes = [0; 512];
        let mut cursor = io::Cursor::new(&mut bytes[..511]);
        // What does not fit is left out.
        let _ = cursor.write_fmt(text);
        Self { len: cursor.position() as usize, bytes }
    }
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
    use std::{
        ffi::{c_int, c_void},
        ptr,
    };

    use super::{FortranXerbla, Xerbla};

    /// Each is null if the program lacks it.
    #[repr(C)]
    struct Symbols {
        xerbla: Option<Xerbla>,
        row_major_flag: *const c_int,
        /// A symbol that MKL alone defines, beside its `cblas_xerbla`.
        mkl_marker: *const c_void,
        fortran_xerbla: Option<FortranXerbla>,
    }

    std::arch::global_asm!(
        ".weak cblas_xerbla, RowMajorStrg, cblas_xerbla_malloc_error, xerbla_",
        ".pushsection .data.rel.ro.batchgemm_program, \"aw\"",
        ".balign 8",
        ".globl batchgemm_program",
        ".hidden batchgemm_program",
        "batchgemm_program: .quad cblas_xerbla, RowMajorStrg, cblas_xerbla_malloc_error, xerbla_",
        ".popsection",
    );

    // SAFETY: the assembly above defines it as these four addresses, which the loader fills in.
    unsafe extern "C" {
        #[link_name = "batchgemm_program"]
        safe static SYMBOLS: Symbols;
    }

    /// The handler, unless it is MKL's, which takes the routine first and the position second.
    pub fn xerbla() -> Option<Xerbla> {
        let marker = SYMBOLS.mkl_marker;
        let is_mkl = |address| !marker.is_null() && object_of(address) == object_of(marker);
        SYMBOLS.xerbla.filter(|&xerbla| !is_mkl(xerbla as *const c_void))
    }

    pub fn fortran_xerbla() -> Option<FortranXerbla> {
        SYMBOLS.fortran_xerbla
    }

    /// Where the executable or library that holds `address` is loaded: null in a static program.
    fn object_of(address: *const c_void) -> *const c_void {
        /// `Dl_info`: the object's name and address, then the symbol's.
        type Info = [*const c_void; 4];
        unsafe extern "C" {
            safe fn dladdr(address: *const c_void, info: &mut Info) -> c_int;
        }

        let mut info = [ptr::null(); 4];
        if dladdr(address, &mut info) == 0 { ptr::null() } else { info[1] }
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

    pub fn fortran_xerbla() -> Option<super::FortranXerbla> {
        None
    }

    pub fn exchanges_positions() -> bool {
        false
    }
}
