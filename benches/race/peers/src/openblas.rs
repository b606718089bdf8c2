//! OpenBLAS, as a loop over `cblas_?gemm`: its batch calls crash on small items.

use std::ffi::c_int;

use crate::dynamic::{SharedLibrary, int};
use crate::float::Float;
use crate::route::Routes;

pub(crate) struct OpenBlas {
    pub description: String,
    library: SharedLibrary,
}

impl OpenBlas {
    pub fn environment(threads: usize) -> Vec<(&'static str, String)> {
        let mut settings = vec![
            ("OPENBLAS_NUM_THREADS", threads.to_string()),
            // Idle threads spin for 2^21 cycles: from one call to the next, not into another's turn.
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

    pub fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        type SetThreads = unsafe extern "C" fn(c_int);
        type GetThreads = unsafe extern "C" fn() -> c_int;
        // SAFETY: these are the signatures in cblas.h.
        let (set_threads, get_threads): (SetThreads, GetThreads) = unsafe {
            (
                self.library.function("openblas_set_num_threads"),
                self.library.function("openblas_get_num_threads"),
            )
        };
        let gemm_loop = self.library.cblas_loop(&routes.shape);
        routes.threaded_loop(move |items, threads| {
            // The count is process-wide, and the parts of a rayon loop all come through here.
            static SETTING: std::sync::Mutex<()> = std::sync::Mutex::new(());
            let guard = SETTING.lock();
            // SAFETY: no product is running when the count differs: routes run one at a time, and
            // the first part to take the lock sets it for the others.
            unsafe {
                if get_threads() != int(threads) {
                    set_threads(int(threads));
                }
            }
            drop(guard);
            gemm_loop(items);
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
