//! Kernels for NEON, which is part of the target's own instructions.

#[cfg(feature = "half")]
use half::{bf16, f16};
#[cfg(feature = "complex")]
use num_complex::Complex;

use super::{
    Kernels,
    portable::{self, baseline},
};
#[cfg(feature = "complex")]
use crate::simd::Pairs;
use crate::simd::neon::{F32x4, F64x2};

/// 24 sums in the main tile.
macro_rules! real {
    ($simd:ty, $b:ty, $narrower:expr) => {
        kernels!(
            baseline, $simd, $b, panel: 4,
            tiles: {
                1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4 5 6 7 8] 3: [1 2 3 4 5 6]
                4: [1 2 3 4 5 6] 5: [1 2 3 4] 6: [] 7: [] 8: [1]
            },
            partial: [1 2 3 4 5 6 7 8],
            small_k: { 1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4 5 6 7 8] },
            dots: 4, interleaved: 4,
            narrower: $narrower
        )
    };
}

pub(super) static F32: Kernels<f32> = real!(F32x4, f32, Some(&portable::SINGLE_F32));
pub(super) static F64: Kernels<f64> = real!(F64x2, f64, None);

#[cfg(feature = "half")]
pub(super) static F16: Kernels<f16> =
    low_for_32_registers!(baseline, F32x4, f16, narrower: Some(&portable::SINGLE_F16));
#[cfg(feature = "half")]
pub(super) static BF16: Kernels<bf16> =
    low_for_32_registers!(baseline, F32x4, bf16, narrower: Some(&portable::SINGLE_BF16));

#[cfg(feature = "complex")]
pub(super) static C32: Kernels<Complex<f32>> =
    low_for_32_registers!(baseline, Pairs<F32x4>, Complex<f32>, narrower: None);
#[cfg(feature = "complex")]
pub(super) static C64: Kernels<Complex<f64>> =
    low_for_32_registers!(baseline, Pairs<F64x2>, Complex<f64>, narrower: None);
