//! OpenBLAS, as a loop over `cblas_?gemm`: its batch calls crash on small items.

use std::ffi::c_int;

use num_complex::Complex;

use crate::dynamic::{Cblas, ROW_MAJOR, SharedLibrary, int};
use crate::float::Float;
use crate::route::Routes;

pub(crate) struct OpenBlas {
    pub description: String,
    pub library: SharedLibrary,
}

impl OpenBlas {
    pub fn environment(threads: usize) -> Vec<(&'static str, String)> {
        let mut settings = vec![
            ("OPENBLAS_NUM_THREADS", threads.to_string()),
            // Idle threads spin for 2^21 cycles: from one call to the next, not into another's
            // turn.
            ("OPENBLAS_THREAD_TIMEOUT", "21".to_owned()),
        ];
        settings.extend(core_type().map(|core| ("OPENBLAS_CORETYPE", core.to_owned())));
        settings
    }

    pub fn load() -> Result<Self, String> {
        let library = SharedLibrary::open("openblas", "libopenblas.so.0")?;
        // SAFETY: both take nothing and return a string.
        let (config, core) =
            unsafe { (library.text("openblas_get_config"), library.text("openblas_get_corename")) };
        let version = config.split(' ').nth(1).unwrap_or_default();
        Ok(Self { description: format!("openblas {version} ({core})"), library })
    }

    /// Sets how many threads all products use.
    pub fn thread_setter(&self) -> impl Fn(usize) + Copy + use<> {
        type SetThreads = unsafe extern "C" fn(c_int);
        type GetThreads = unsafe extern "C" fn() -> c_int;
        // SAFETY: these are the signatures in cblas.h.
        let (set_threads, get_threads): (SetThreads, GetThreads) = unsafe {
            (
                self.library.function("openblas_set_num_threads"),
                self.library.function("openblas_get_num_threads"),
            )
        };
        move |threads| {
            // The count is process-wide, and the parts of a rayon loop all come through here.
            static SETTING: std::sync::Mutex<()> = std::sync::Mutex::new(());
            let _guard = SETTING.lock();
            // SAFETY: no product is running when the count differs: routes run one at a time, and
            // the first part to take the lock sets it for the others.
            unsafe {
                if get_threads() != int(threads) {
                    set_threads(int(threads));
                }
            }
        }
    }

    pub fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        let (set_threads, gemm_loop) =
            (self.thread_setter(), self.library.cblas_loop(&routes.shape));
        routes.threaded_loop(move |items, threads| {
            set_threads(threads);
            gemm_loop(items);
        });
    }

    /// A loop over `cblas_cgemm` or `cblas_zgemm`, which turn to their vector routines themselves.
    pub fn offer_complex<T: Float>(&self, routes: &mut Routes<Complex<T>>) {
        #[rustfmt::skip]
        type Gemm<C> = unsafe extern "C" fn(
            c_int, c_int, c_int, c_int, c_int, c_int, &C, *const C, c_int, *const C, c_int, &C, *mut C, c_int,
        );
        let name = if T::LETTER == 's' { "cblas_cgemm" } else { "cblas_zgemm" };
        // SAFETY: this is CBLAS's signature with 32-bit integers.
        let gemm: Gemm<Complex<T>> = unsafe { self.library.function(name) };
        let Cblas { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } =
            Cblas::new(&routes.shape);
        let [alpha, beta] = [alpha, beta].map(|real| Complex::new(real, T::default()));
        routes.whole("loop", move |items| {
            // SAFETY: `Items` vouches for one item of this shape at each pointer.
            items.for_each(|a, b, c| unsafe {
                gemm(ROW_MAJOR, transa, transb, m, n, k, &alpha, a, lda, b, ldb, &beta, c, ldc);
            });
        });
    }
}

/// The best kernels for this processor's features. OpenBLAS goes by model number, and gives a
/// model that it does not know, as a virtual machine's often is, its SSE3 kernels.
#[cfg(target_arch = "x86_64")]
fn core_type() -> Option<&'static str> {
    if is_x86_feature_detected!("avx512vl") {
        Some("SkylakeX")
    } else if is_x86_feature_detected!("avx2") {
        // Only AMD has SSE4a.
        Some(if is_x86_feature_detected!("sse4a") { "Zen" } else { "Haswell" })
    } else {
        None
    }
}

#[cfg(not(target_arch = "x86_64"))]
fn core_type() -> Option<&'static str> {
    None
}
