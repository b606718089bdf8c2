//! Loading the C peers at run time, which keeps their equal symbol names apart.

use std::error::Error;
use std::ffi::{CStr, c_char, c_int};
use std::path::{Path, PathBuf};

use crate::Shape;
use crate::float::Float;
use crate::route::Items;

/// A shared library, loaded for the rest of the process.
#[derive(Clone, Copy)]
pub(crate) struct SharedLibrary(&'static libloading::Library);

impl SharedLibrary {
    /// Loads a file that `install-peers.sh` has installed for `peer`.
    pub fn open(peer: &str, file: &str) -> Result<Self, String> {
        let path = installed().join(peer).join("lib").join(file);
        if !path.exists() {
            return Err(format!("not installed; run `benches/install-peers.sh {peer}`"));
        }
        Self::at(&path)
    }

    pub fn at(path: &Path) -> Result<Self, String> {
        // SAFETY: the initialisers of these libraries ask nothing of the caller.
        match unsafe { libloading::Library::new(path) } {
            Ok(library) => Ok(Self(Box::leak(Box::new(library)))),
            Err(error) => Err(error.source().unwrap_or(&error).to_string()),
        }
    }

    /// Whether the library exports `name`.
    pub fn has(self, name: &str) -> bool {
        // SAFETY: the symbol is only looked up, never used.
        unsafe { self.0.get::<*const ()>(name) }.is_ok()
    }

    /// Finds a function.
    ///
    /// # Safety
    /// `F` must be its type.
    ///
    /// # Panics
    /// If it is missing, which it is not in the versions that the script installs.
    pub unsafe fn function<F: Copy>(self, name: &str) -> F {
        // SAFETY: the caller's promise; the library is never unloaded.
        *unsafe { self.0.get(name) }.unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Calls a function that returns text.
    ///
    /// # Safety
    /// It must take no arguments and return a C string.
    pub unsafe fn text(self, name: &str) -> String {
        // SAFETY: the caller's promise.
        let text = unsafe {
            CStr::from_ptr(self.function::<unsafe extern "C" fn() -> *const c_char>(name)())
        };
        text.to_string_lossy().into_owned()
    }

    /// A loop over the library's `cblas_?gemm`.
    pub fn cblas_loop<T: Float>(self, shape: &Shape) -> impl Fn(Items<T>) + Copy + use<T> {
        #[rustfmt::skip]
        type Gemm<T> = unsafe extern "C" fn(
            c_int, c_int, c_int, c_int, c_int, c_int, T, *const T, c_int, *const T, c_int, T, *mut T, c_int,
        );
        // SAFETY: this is CBLAS's signature with 32-bit integers.
        let gemm: Gemm<T> = unsafe { self.function(&format!("cblas_{}gemm", T::LETTER)) };
        let Cblas { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = Cblas::new(shape);
        move |items: Items<T>| {
            // SAFETY: `Items` vouches for one item of this shape at each pointer.
            items.for_each(|a, b, c| unsafe {
                gemm(ROW_MAJOR, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
            });
        }
    }
}

fn installed() -> PathBuf {
    std::env::var_os("BATCHGEMM_PEERS").map_or_else(
        || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../installed"),
        PathBuf::from,
    )
}

/// Settings for the peers' OpenMP runtimes. Their idle threads spin for a millisecond at most: from
/// one call to the next, not into another's turn.
pub(crate) fn openmp_environment() -> [(&'static str, String); 4] {
    [
        ("KMP_BLOCKTIME", "1".to_owned()),
        // GNU's runtime counts pause instructions, which take up to 50 ns.
        ("GOMP_SPINCOUNT", "20000".to_owned()),
        // MKL and AOCL each bring a copy of LLVM's runtime. They never run at the same time.
        ("KMP_DUPLICATE_LIB_OK", "TRUE".to_owned()),
        // Beside the other copy, MKL's binds the calling thread to one core. The threads that a peer
        // starts after that would inherit the binding.
        ("KMP_AFFINITY", "disabled".to_owned()),
    ]
}

/// Sets those of `settings` that the user has not set.
///
/// # Safety
/// No other thread may be running.
pub(crate) unsafe fn export(settings: impl Iterator<Item = (&'static str, String)>) {
    for (name, value) in settings.filter(|(name, _)| std::env::var_os(name).is_none()) {
        // SAFETY: the caller's promise.
        unsafe { std::env::set_var(name, value) };
    }
}

pub(crate) const ROW_MAJOR: c_int = 101;

pub(crate) fn int(size: usize) -> c_int {
    c_int::try_from(size).expect("the C peers take 32-bit sizes")
}

/// A shape as CBLAS's arguments.
#[derive(Clone, Copy)]
pub(crate) struct Cblas<T> {
    pub transa: c_int,
    pub transb: c_int,
    pub m: c_int,
    pub n: c_int,
    pub k: c_int,
    pub alpha: T,
    pub lda: c_int,
    pub ldb: c_int,
    pub beta: T,
    pub ldc: c_int,
}

impl<T: Float> Cblas<T> {
    pub fn new(shape: &Shape) -> Self {
        let [transa, transb] =
            [shape.transpose_a, shape.transpose_b].map(|yes| if yes { 112 } else { 111 });
        let [m, n, k] = [shape.m, shape.n, shape.k].map(int);
        let [lda, ldb, ldc] = shape.storage().map(|operand| int(operand.leading));
        let [alpha, beta] = [shape.alpha, shape.beta].map(T::narrow);
        Self { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc }
    }
}
