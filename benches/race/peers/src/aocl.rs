//! AMD's AOCL-BLAS, as a loop over `cblas_?gemm`.

use std::ffi::{CStr, c_char, c_int};

use crate::dynamic::SharedLibrary;
use crate::float::Float;
use crate::route::Routes;

pub(crate) struct Aocl {
    pub description: String,
    library: SharedLibrary,
}

impl Aocl {
    pub fn load() -> Result<Self, String> {
        // BLIS asks for it by name, and its folder is not on the search path.
        SharedLibrary::open("aocl", "libomp.so")?;
        let library = SharedLibrary::open("aocl", "libblis-mt.so")?;
        type ArchName = unsafe extern "C" fn(c_int) -> *const c_char;
        // SAFETY: these are the signatures in blis.h, and the names are static C strings.
        let (version, kernels) = unsafe {
            library.function::<unsafe extern "C" fn()>("bli_init")();
            let arch = library.function::<unsafe extern "C" fn() -> c_int>("bli_arch_query_id")();
            let kernels = CStr::from_ptr(library.function::<ArchName>("bli_arch_string")(arch));
            (library.text("bli_info_get_version_str"), kernels.to_string_lossy())
        };
        let version = version.split(' ').nth(1).unwrap_or(&version);
        Ok(Self { description: format!("aocl {version} ({kernels})"), library })
    }

    pub fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        // SAFETY: this is the signature in blis.h, whose `dim_t` has 64 bits.
        let set_threads: unsafe extern "C" fn(i64) =
            unsafe { self.library.function("bli_thread_set_num_threads_local") };
        let gemm_loop = self.library.cblas_loop(&routes.shape);
        routes.threaded_loop(move |items, threads| {
            // SAFETY: it changes only this thread's setting.
            unsafe { set_threads(threads as i64) };
            gemm_loop(items);
        });
    }
}
