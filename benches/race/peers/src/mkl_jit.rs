//! MKL's JIT, on its Intel code path: a kernel generated once for the shape, then called for each
//! item.

use std::ffi::{c_int, c_void};

use crate::Mkl;
use crate::dynamic::{Cblas, ROW_MAJOR};
use crate::float::Float;
use crate::route::Routes;

#[rustfmt::skip]
type Create<T> = unsafe extern "C" fn(
    &mut *mut c_void, c_int, c_int, c_int, c_int, c_int, c_int, T, c_int, c_int, T, c_int,
) -> c_int;
type Kernel<T> = unsafe extern "C" fn(*mut c_void, *const T, *const T, *mut T);

const JIT_SUCCESS: c_int = 0;
const JIT_ERROR: c_int = 2;

/// The owner of a kernel's code.
struct Jitter {
    handle: *mut c_void,
    destroy: unsafe extern "C" fn(*mut c_void) -> c_int,
}

// SAFETY: a jitter is not tied to the thread that made it.
unsafe impl Send for Jitter {}
// SAFETY: its kernel only reads it.
unsafe impl Sync for Jitter {}

impl Drop for Jitter {
    fn drop(&mut self) {
        // SAFETY: the handle is MKL's, and the closure that calls its kernel is gone with `self`.
        unsafe { (self.destroy)(self.handle) };
    }
}

pub(crate) fn offer<T: Float>(mkl: &Mkl, routes: &mut Routes<T>) {
    let (library, letter) = (mkl.library, T::LETTER);
    let Cblas { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = Cblas::new(&routes.shape);
    let mut handle = std::ptr::null_mut();
    // SAFETY: this is the signature in mkl_blas.h.
    let status = unsafe {
        let create: Create<T> = library.function(&format!("mkl_cblas_jit_create_{letter}gemm"));
        create(&mut handle, ROW_MAJOR, transa, transb, m, n, k, alpha, lda, ldb, beta, ldc)
    };
    if status == JIT_ERROR {
        return;
    }
    // SAFETY: this is the signature in mkl_blas.h.
    let jitter = Jitter { handle, destroy: unsafe { library.function("mkl_jit_destroy") } };
    // For a large shape MKL hands back its plain gemm, which is in the race already.
    if status != JIT_SUCCESS {
        return;
    }
    // SAFETY: this is the signature in mkl_blas.h, and the jitter holds a kernel.
    let kernel = unsafe {
        type Get<T> = unsafe extern "C" fn(*const c_void) -> Kernel<T>;
        library.function::<Get<T>>(&format!("mkl_jit_get_{letter}gemm_ptr"))(handle)
    };
    routes.serial("kernel", move |items| {
        // Borrowed whole, so that the closure owns the jitter and not only its pointer.
        let &Jitter { handle, .. } = std::convert::identity(&jitter);
        // SAFETY: `Items` vouches for one item of the kernel's shape at each pointer.
        items.for_each(|a, b, c| unsafe { kernel(handle, a, b, c) });
    });
}
