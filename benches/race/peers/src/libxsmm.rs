//! LIBXSMM 1.17: a kernel generated once for the shape, then called for each item.
//!
//! Its kernels are column-major, so they compute `C' = B' A'`. They take only alpha 1 and beta 0
//! or 1, and cannot transpose their left operand, which is our B. For a transposed B there are two
//! routes, both with LIBXSMM's own transposes inside the timed call: transpose B (once, if it is
//! shared), or leave B alone and transpose A and C, which is less work when A has few rows.

use std::cell::RefCell;
use std::ffi::{c_int, c_uint, c_void};

use crate::Shape;
use crate::dynamic::{SharedLibrary, int};
use crate::float::Float;
use crate::route::Routes;

/// Takes the left operand, the right one and the output, then the same three to prefetch.
type Kernel<T> = unsafe extern "C" fn(*const T, *const T, *mut T, ...);
#[rustfmt::skip]
type Dispatch<T> = unsafe extern "C" fn(
    c_int, c_int, c_int, &c_int, &c_int, &c_int, &T, &T, &c_int, &c_int,
) -> Option<Kernel<T>>;

const TRANSPOSE_RIGHT: c_int = 2;
const PREFETCH_NONE: c_int = 0;
const PREFETCH_AUTO: c_int = -1;

pub(crate) struct Libxsmm {
    pub description: String,
    library: SharedLibrary,
}

impl Libxsmm {
    pub fn load() -> Result<Self, String> {
        let library = SharedLibrary::open("libxsmm", "libxsmm.so")?;
        // SAFETY: these are the signatures in libxsmm.h.
        let target = unsafe {
            library.function::<unsafe extern "C" fn()>("libxsmm_init")();
            library.text("libxsmm_get_target_arch")
        };
        Ok(Self { description: format!("libxsmm ({target})"), library })
    }

    pub fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        let Shape { alpha, beta, transpose_b, .. } = routes.shape;
        if alpha != 1.0 || (beta != 0.0 && beta != 1.0) {
            return;
        }
        if transpose_b {
            self.offer_transposing_b(routes);
            self.offer_transposing_a_and_c(routes);
        } else {
            self.offer_direct(routes);
        }
    }

    fn offer_direct<T: Float>(&self, routes: &mut Routes<T>) {
        let shape = routes.shape;
        let ldb = shape.storage()[1].leading;
        if let Some(kernel) = self.row_major_kernel::<T>(&shape, ldb, PREFETCH_NONE) {
            routes.serial("kernel", move |items| {
                // SAFETY: `Items` vouches for one item of the kernel's shape at each pointer.
                items.for_each(|a, b, c| unsafe { kernel(b, a, c) })
            });
        }
        if shape.batch > 1
            && let Some(kernel) = self.row_major_kernel::<T>(&shape, ldb, PREFETCH_AUTO)
        {
            routes.serial("prefetching kernel", move |items| {
                for index in 0..items.count {
                    let ((a, b, c), (next_a, next_b, next_c)) =
                        (items.at(index), items.at(index + 1));
                    // SAFETY: as above; the last three are only prefetched, which cannot fault.
                    unsafe { kernel(b, a, c, next_b, next_a, next_c) };
                }
            });
        }
    }

    fn offer_transposing_b<T: Float>(&self, routes: &mut Routes<T>) {
        let shape @ Shape { n, k, .. } = routes.shape;
        let Some(kernel) = self.row_major_kernel::<T>(&shape, n, PREFETCH_NONE) else {
            return;
        };
        let transpose = Transpose::<T>::new(self.library, [n, k], shape.storage()[1].leading, n);
        routes.serial("transpose B, kernel", move |items| {
            with_scratch(k * n, |copy: *mut T| {
                let mut copied = std::ptr::null();
                // SAFETY: `Items` vouches for the item, and the scratch holds a dense k x n matrix.
                items.for_each(|a, b, c| unsafe {
                    if b != copied {
                        transpose.run(b, copy);
                        copied = b;
                    }
                    kernel(copy, a, c);
                });
            });
        });
    }

    fn offer_transposing_a_and_c<T: Float>(&self, routes: &mut Routes<T>) {
        let Shape { m, n, k, transpose_a, beta, .. } = routes.shape;
        let [lda, ldb, ldc] = routes.shape.storage().map(|operand| operand.leading);
        let left_leading = if transpose_a { lda } else { m };
        let Some(kernel) =
            self.kernel::<T>([m, n, k], [left_leading, ldb, m], beta, 0, PREFETCH_NONE)
        else {
            return;
        };
        let a_in = Transpose::<T>::new(self.library, [m, k], lda, m);
        let c_in = Transpose::<T>::new(self.library, [m, n], ldc, m);
        let c_out = Transpose::<T>::new(self.library, [n, m], m, ldc);
        let a_len = (m * k).next_multiple_of(16);
        routes.serial("transpose A and C, kernel", move |items| {
            with_scratch(a_len + m * n, |a_copy: *mut T| {
                let c_copy = a_copy.wrapping_add(a_len);
                // SAFETY: `Items` vouches for the item, and the scratch holds dense copies of A and
                // C.
                items.for_each(|a, b, c| unsafe {
                    if !transpose_a {
                        a_in.run(a, a_copy);
                    }
                    if beta != 0.0 {
                        c_in.run(c, c_copy);
                    }
                    kernel(if transpose_a { a } else { a_copy }, b, c_copy);
                    c_out.run(c_copy, c);
                });
            });
        });
    }

    /// The kernel for `shape`, with a B that is stored k x n and has leading dimension `ldb`.
    fn row_major_kernel<T: Float>(
        &self,
        shape: &Shape,
        ldb: usize,
        prefetch: c_int,
    ) -> Option<Kernel<T>> {
        let [lda, _, ldc] = shape.storage().map(|operand| operand.leading);
        let flags = if shape.transpose_a { TRANSPOSE_RIGHT } else { 0 };
        self.kernel([shape.n, shape.m, shape.k], [ldb, lda, ldc], shape.beta, flags, prefetch)
    }

    fn kernel<T: Float>(
        &self,
        sizes: [usize; 3],
        leading: [usize; 3],
        beta: f64,
        flags: c_int,
        prefetch: c_int,
    ) -> Option<Kernel<T>> {
        let ([m, n, k], [lda, ldb, ldc]) = (sizes.map(int), leading.map(int));
        // SAFETY: this is the signature in libxsmm.h. It returns null for what it cannot generate.
        unsafe {
            let dispatch: Dispatch<T> =
                self.library.function(&format!("libxsmm_{}mmdispatch", T::LETTER));
            dispatch(
                m,
                n,
                k,
                &lda,
                &ldb,
                &ldc,
                &T::narrow(1.0),
                &T::narrow(beta),
                &flags,
                &prefetch,
            )
        }
    }
}

type TransposeKernel<T> = unsafe extern "C" fn(*const T, &c_int, *mut T, &c_int);

/// A transposing copy of one size: a generated kernel while the matrix fits the first-level cache,
/// and LIBXSMM's tiled routine beyond.
struct Transpose<T> {
    kernel: Option<TransposeKernel<T>>,
    tiled: unsafe extern "C" fn(*mut T, *const T, c_uint, c_int, c_int, c_int, c_int),
    /// The source's rows and row length, then its leading dimension and the target's.
    sizes: [c_int; 4],
}

impl<T> Transpose<T> {
    const ELEMENT_BYTES: c_uint = size_of::<T>() as c_uint;

    fn new(library: SharedLibrary, [rows, row_len]: [usize; 2], from: usize, to: usize) -> Self {
        type Describe =
            unsafe extern "C" fn(*mut [u64; 32], c_uint, c_int, c_int, c_int) -> *const c_void;
        type Generate<T> = unsafe extern "C" fn(*const c_void) -> Option<TransposeKernel<T>>;

        let small = rows * row_len * size_of::<T>() <= 32 << 10;
        let sizes @ [rows, row_len, _, to] = [rows, row_len, from, to].map(int);
        // SAFETY: these are the signatures in libxsmm.h and libxsmm_generator.h, and the blob is
        // larger than a `libxsmm_descriptor_blob`.
        unsafe {
            let describe: Describe = library.function("libxsmm_trans_descriptor_init");
            let generate: Generate<T> = library.function("libxsmm_dispatch_trans");
            let mut blob = [0; 32];
            let descriptor = describe(&mut blob, Self::ELEMENT_BYTES, row_len, rows, to);
            let kernel = if small { generate(descriptor) } else { None };
            Self { kernel, tiled: library.function("libxsmm_otrans"), sizes }
        }
    }

    /// # Safety
    /// Both must point to matrices of the sizes given to [`Self::new`].
    unsafe fn run(&self, source: *const T, target: *mut T) {
        let [rows, row_len, from, to] = self.sizes;
        // SAFETY: the caller's promise.
        unsafe {
            match self.kernel {
                Some(kernel) => kernel(source, &from, target, &to),
                None => (self.tiled)(target, source, Self::ELEMENT_BYTES, row_len, rows, from, to),
            }
        }
    }
}

/// Lends `len` elements, aligned to a cache line, that this thread keeps from call to call.
pub(crate) fn with_scratch<T>(len: usize, work: impl FnOnce(*mut T)) {
    #[derive(Clone)]
    #[repr(align(64))]
    struct Line(#[expect(dead_code, reason = "used through a pointer")] [u8; 64]);
    thread_local!(static SCRATCH: RefCell<Vec<Line>> = const { RefCell::new(Vec::new()) });

    SCRATCH.with_borrow_mut(|lines| {
        let needed = (len * size_of::<T>()).div_ceil(size_of::<Line>());
        lines.resize(needed.max(lines.len()), Line([0; 64]));
        work(lines.as_mut_ptr().cast());
    });
}
