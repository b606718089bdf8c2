//! A stand-in for `gemm-f32`, `gemm-f64`, `gemm-c32` or `gemm-c64`, through which the original
//! `gemm` 0.17 or 0.18 runs on batchgemm.
//!
//! These versions cannot have stand-ins named `gemm`: cargo refuses the patch
//! `gemm = { git = "URL" }` if the repository holds several packages of that name.

#![no_std]

mod kernel;

/// Where `gemm` looks for a kernel. It finds a complex one under the type of the parts.
pub mod gemm {
    /// For `f32` and its complex numbers.
    pub mod f32 {
        pub use crate::kernel::get_gemm_fn;
    }

    /// For `f64` and its complex numbers.
    pub mod f64 {
        pub use crate::kernel::get_gemm_fn;
    }
}
