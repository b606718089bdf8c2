//! A stand-in for `gemm-f16`, through which the original `gemm` 0.17 or 0.18 runs on batchgemm.

#![no_std]

mod kernel;

pub use stand_in::f16;

/// Where `gemm` looks for a kernel.
pub mod gemm {
    /// For `f16`.
    pub mod f16 {
        pub use crate::kernel::get_gemm_fn;
    }
}
