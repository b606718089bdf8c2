//! Another commit of batchgemm, loaded as a shared library through the crate `shim`.

use std::ffi::{CString, c_char};
use std::path::Path;

use crate::Shape;
use crate::dynamic::SharedLibrary;
use crate::float::Float;
use crate::route::{Items, Routes};

/// The same fields as `shim::Batch`.
#[repr(C)]
struct Batch<T> {
    transposes: [bool; 2],
    sizes: [usize; 4],
    scalars: [T; 2],
    leading: [usize; 3],
    strides: [usize; 3],
    lens: [usize; 3],
}

pub(crate) struct Commit {
    pub description: String,
    library: SharedLibrary,
}

impl Commit {
    pub fn load(name: &str, file: &Path, threads: usize, isa: &str) -> Result<Self, String> {
        type Start = unsafe extern "C" fn(usize, *const c_char) -> bool;
        let library = SharedLibrary::at(file)?;
        let isa = CString::new(isa).map_err(|error| error.to_string())?;
        // SAFETY: this is the signature in the shim, and `isa` is a C string.
        if !unsafe { library.function::<Start>("shim_start")(threads, isa.as_ptr()) } {
            return Err("it refused the options".to_owned());
        }
        Ok(Self { description: format!("batchgemm at {name}"), library })
    }

    pub fn offer<T: Float>(&self, routes: &mut Routes<T>) {
        type Gemm<T> = unsafe extern "C" fn(&Batch<T>, *const T, *const T, *mut T) -> bool;
        // SAFETY: this is the signature in the shim.
        let gemm: Gemm<T> = unsafe { self.library.function(&format!("shim_{}gemm", T::LETTER)) };
        let shape @ Shape { batch, m, n, k, .. } = routes.shape;
        let storage = shape.storage();
        let batch = Batch {
            transposes: [shape.transpose_a, shape.transpose_b],
            sizes: [batch, m, n, k],
            scalars: [shape.alpha, shape.beta].map(T::narrow),
            leading: storage.map(|operand| operand.leading),
            strides: storage.map(|operand| operand.batch_stride),
            lens: storage.map(|operand| operand.len),
        };
        routes.whole("strided batch", move |Items { a, b, c, .. }| {
            // SAFETY: `Items` comes from three slices of at least these lengths.
            assert!(unsafe { gemm(&batch, a, b, c) }, "the other commit refused {shape:?}");
        });
    }
}
