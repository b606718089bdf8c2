//! Kernels for AVX2 and AVX-512.

#[cfg(feature = "half")]
use half::{bf16, f16};
#[cfg(feature = "complex")]
use num_complex::Complex;

use super::{Kernels, portable};
#[cfg(feature = "complex")]
use crate::simd::Pairs;
use crate::{
    backend::native::kernel::{Square2, Square4},
    simd::{
        Array,
        avx2::{F32x4, F32x8, F64x2, F64x4},
        avx512::{F32x16, F64x8},
    },
};

target!(avx2, compile_for);
target!(avx512, compile_for);

/// For 16 registers: 12 sums in the main tile.
macro_rules! for_16_registers {
    ($simd:ty, $b:ty, $(quad_dots: $quads:literal,)? narrower: $narrower:expr) => {
        kernels!(
            avx2, $simd, $b, panel: 2,
            tiles: {
                1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4 5 6] 3: [1 2 3 4]
                4: [1 2 3] 5: [] 6: [1] 7: [] 8: [1]
            },
            partial: [1 2 3 4 5 6 7 8],
            small_k: { 1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4 5 6] },
            dots: 3, $(quad_dots: $quads,)?
            narrower: $narrower
        )
    };
}

pub(super) static AVX512_F32: Kernels<f32> =
    for_32_registers!(avx512, F32x16, f32, quad_dots: 6, narrower: Some(&AVX2_F32));
pub(super) static AVX2_F32: Kernels<f32> =
    for_16_registers!(F32x8, f32, quad_dots: 3, narrower: Some(&SSE_F32));
static SSE_F32: Kernels<f32> = Kernels {
    squares: Some([avx2::kernel::<f32, Square2<F32x8>>, avx2::kernel::<f32, Square4<F32x8>>]),
    ..one_vector!(avx2, F32x4, f32, [1 2 3 4 5 6 7 8], Some(&portable::SINGLE_F32))
};

pub(super) static AVX512_F64: Kernels<f64> =
    for_32_registers!(avx512, F64x8, f64, quad_dots: 6, narrower: Some(&AVX2_F64));
pub(super) static AVX2_F64: Kernels<f64> = for_16_registers!(F64x4, f64, narrower: Some(&SSE_F64));
static SSE_F64: Kernels<f64> = one_vector!(avx2, F64x2, f64, [1 2 3 4 5 6 7 8], None);

pub(super) static AVX2_I32: Kernels<i32> = compact!(avx2, Array<i32, 8>, i32, Some(&portable::I32));
pub(super) static AVX2_U8: Kernels<u8> =
    packers_and_few_rows!(avx2, Array<i32, 8>, u8, Some(&portable::U8));
pub(super) static AVX2_I8: Kernels<i8> =
    packers_and_few_rows!(avx2, Array<i32, 8>, i8, Some(&portable::I8));
pub(super) static AVX2_I16: Kernels<i16> =
    packers_and_few_rows!(avx2, Array<i32, 8>, i16, Some(&portable::I16));

#[cfg(feature = "half")]
macro_rules! half_floats {
    ($($type:ty: $avx512:ident $avx2:ident $sse:ident $single:ident;)+) => {$(
        pub(super) static $avx512: Kernels<$type> =
            low_for_32_registers!(avx512, F32x16, $type, narrower: Some(&$avx2));
        pub(super) static $avx2: Kernels<$type> = compact!(avx2, F32x8, $type, Some(&$sse));
        static $sse: Kernels<$type> =
            packers!(avx2, F32x4, $type, panel: 1, Some(&portable::$single));
    )+};
}

#[cfg(feature = "half")]
half_floats! {
    f16: AVX512_F16 AVX2_F16 SSE_F16 SINGLE_F16;
    bf16: AVX512_BF16 AVX2_BF16 SSE_BF16 SINGLE_BF16;
}

#[cfg(feature = "complex")]
macro_rules! complex {
    ($($real:ty: $avx512:ident $widest:ty, $avx2:ident $wide:ty, $narrower:expr;)+) => {$(
        pub(super) static $avx512: Kernels<Complex<$real>> = low_for_32_registers!(
            avx512, Pairs<$widest>, Complex<$real>,
            small_k: { 1: [1 2 3 4] 2: [] },
            narrower: Some(&$avx2)
        );
        pub(super) static $avx2: Kernels<Complex<$real>> = kernels!(
            avx2, Pairs<$wide>, Complex<$real>, panel: 2,
            tiles: { 1: [1 2 3 4] 2: [1 2 3 4] 3: [1 2] }, partial: [1 2 3 4],
            small_k: { 1: [1 2 3 4] 2: [] },
            dots: 2,
            narrower: $narrower
        );
    )+};
}

#[cfg(feature = "complex")]
complex! {
    f32: AVX512_C32 F32x16, AVX2_C32 F32x8, Some(&SSE_C32);
    f64: AVX512_C64 F64x8, AVX2_C64 F64x4, None;
}
#[cfg(feature = "complex")]
static SSE_C32: Kernels<Complex<f32>> = one_vector!(avx2, Pairs<F32x4>, Complex<f32>, [1 2], None);
