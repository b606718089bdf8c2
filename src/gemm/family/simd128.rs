//! Kernels for WebAssembly's SIMD128.
//!
//! The engine chooses the registers, and on x86-64 has only 14 or 15 to give. Without an FMA each
//! term passes through one of them, so the main tile has 8 sums.

#[cfg(feature = "half")]
use half::{bf16, f16};
#[cfg(feature = "complex")]
use num_complex::Complex;

use super::{Kernels, portable};
#[cfg(feature = "complex")]
use crate::simd::Pairs;
use crate::simd::simd128::{F32x4, F64x2};

target!(simd128: simd128);

macro_rules! real {
    ($simd:ty, $b:ty, $narrower:expr) => {
        kernels!(
            simd128, $simd, $b, panel: 2,
            tiles: { 1: [1 2 3 4] 2: [1 2 3 4] 3: [1 2 3] 4: [1 2] }, partial: [1 2 3 4],
            small_k: { 1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4] },
            dots: 2, interleaved: 2,
            narrower: $narrower
        )
    };
}

pub(super) static F32: Kernels<f32> = real!(F32x4, f32, Some(&portable::SINGLE_F32));
pub(super) static F64: Kernels<f64> = real!(F64x2, f64, None);

#[cfg(feature = "half")]
pub(super) static F16: Kernels<f16> =
    packers_and_few_rows!(simd128, F32x4, f16, Some(&portable::SINGLE_F16));
#[cfg(feature = "half")]
pub(super) static BF16: Kernels<bf16> =
    packers_and_few_rows!(simd128, F32x4, bf16, Some(&portable::SINGLE_BF16));

#[cfg(feature = "complex")]
pub(super) static C32: Kernels<Complex<f32>> = compact!(simd128, Pairs<F32x4>, Complex<f32>, None);
#[cfg(feature = "complex")]
pub(super) static C64: Kernels<Complex<f64>> = compact!(simd128, Pairs<F64x2>, Complex<f64>, None);
