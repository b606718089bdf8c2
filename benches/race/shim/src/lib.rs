//! The strided-batch call behind a C interface, for `--against`. It is compiled with other commits
//! of batchgemm, so it uses only what release 0.1.0 has.

use std::ffi::{CStr, c_char};
use std::slice;
use std::sync::OnceLock;

use batchgemm::{Backend, Element, Isa, Layout, Options, Transpose};

static OPTIONS: OnceLock<Options> = OnceLock::new();

/// Sets the options of every later call, and starts this library's own copy of rayon. An empty
/// `isa` forces nothing. Returns whether it succeeded.
///
/// # Safety
/// `isa` must be a C string.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn shim_start(threads: usize, isa: *const c_char) -> bool {
    let options = Options::new().backend(Backend::Native).threads(threads);
    // SAFETY: the caller promises a C string.
    let options = match unsafe { CStr::from_ptr(isa) }.to_bytes() {
        b"" => options,
        b"portable" => options.isa(Isa::Portable),
        b"avx2" => options.isa(Isa::Avx2),
        b"avx512" => options.isa(Isa::Avx512),
        b"neon" => options.isa(Isa::Neon),
        _ => return false,
    };
    OPTIONS.set(options).is_ok()
        && rayon::ThreadPoolBuilder::new().num_threads(threads).build_global().is_ok()
}

/// A row-major batch. `peers::commit` declares the same fields.
#[repr(C)]
pub struct Batch<T> {
    transposes: [bool; 2],
    sizes: [usize; 4],
    scalars: [T; 2],
    leading: [usize; 3],
    strides: [usize; 3],
    lens: [usize; 3],
}

impl<T: Element<Scalar = T> + Copy> Batch<T> {
    /// # Safety
    /// The pointers must be to buffers of the lengths `lens`, and `c` must overlap neither other.
    unsafe fn run(&self, a: *const T, b: *const T, c: *mut T) -> bool {
        let Some(&options) = OPTIONS.get() else { return false };
        let [transa, transb] =
            self.transposes.map(|yes| if yes { Transpose::Yes } else { Transpose::No });
        let ([batch, m, n, k], [alpha, beta]) = (self.sizes, self.scalars);
        let ([lda, ldb, ldc], [bsa, bsb, bsc]) = (self.leading, self.strides);
        // SAFETY: the caller promises these lengths, and that `c` is apart.
        let (a, b, c) = unsafe {
            (
                slice::from_raw_parts(a, self.lens[0]),
                slice::from_raw_parts(b, self.lens[1]),
                slice::from_raw_parts_mut(c, self.lens[2]),
            )
        };
        #[rustfmt::skip]
        let result = batchgemm::gemm_batch_strided_with(
            options, Layout::RowMajor, transa, transb, m, n, k,
            alpha, a, lda, bsa, b, ldb, bsb, beta, c, ldc, bsc, batch,
        );
        result.inspect_err(|error| eprintln!("{error}")).is_ok()
    }
}

macro_rules! export {
    ($($name:ident: $element:ty),*) => {$(
        /// Computes the batch, and returns whether it succeeded.
        ///
        /// # Safety
        /// The pointers must be to buffers of the batch's lengths, with `c` apart from the others.
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(
            batch: &Batch<$element>,
            a: *const $element,
            b: *const $element,
            c: *mut $element,
        ) -> bool {
            // SAFETY: the caller promises the lengths, and that `c` is apart.
            unsafe { batch.run(a, b, c) }
        }
    )*};
}
export!(shim_sgemm: f32, shim_dgemm: f64);
