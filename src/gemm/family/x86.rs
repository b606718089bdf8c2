//! Kernels for AVX2 and AVX-512.

#[cfg(feature = "half")]
use half::{bf16, f16};
#[cfg(feature = "complex")]
use num_complex::Complex;

use super::{Kernels, portable};
#[cfg(feature = "complex")]
use crate::simd::Pairs;
use crate::{
    gemm::kernel::{SmallK, Square2, Square4, compiled_depth},
    simd::{
        avx2::{F32x4, F32x8, F64x2, F64x4, I32x8},
        avx512::{F32x16, F64x8, HalfF32, HalfF64},
    },
};

target!(avx512_f32: avx512vl);
target!(avx512_f64: avx512vl);
target!(broadcasts: avx512vl);
target!(avx2_f32: avx2);
target!(avx2_f64: avx2);
target!(sse: avx2);
target!(integers: avx2);

/// For 32 registers: 24 sums in the main tile.
macro_rules! for_32_registers {
    ($target:ident, $simd:ty, $half:ty, $b:ty, $narrower:expr) => {
        kernels!(
            $target, $simd, $b, panel: 4,
            tiles: {
                1: [1 2 3 4 5 6 7 8 9 10 11 12] 2: [1 2 3 4 5 6 7 8] 3: [1 2 3 4 5 6 7 8]
                4: [1 2 3 4 5 6] 5: [1 2 3 4 5] 6: [1 2 3 4] 7: [] 8: [1 2 3]
            },
            partial: [1 2 3 4 5 6 7 8 9 10 11 12],
            half_ended: {
                1 and $half: [1 2 3 4 5 6 7 8] 2 and $half: [1 2 3 4 5 6 7 8]
                3 and $half: [1 2 3 4 5 6] 4 and $half: [1 2 3 4 5]
            },
            permuted: [1 2 3 4 5 6 7 8 9 10 11 12],
            small_k: { 1: [1 2 3 4 5 6 7 8 9 10 11 12] 2: [1 2 3 4 5 6 7 8 9 10 11 12] },
            dots: 6, quad_dots: 6, interleaved: 4,
            narrower: Some($narrower)
        )
    };
}

/// The kernels of AVX2, for narrow rows on AVX-512. Those for a small k are compiled again: an FMA
/// can then broadcast its own element of A, which halves their instructions.
macro_rules! with_broadcasts {
    ($base:ident, $simd:ty, $b:ty, panel: $panel:literal, $narrower:expr) => {
        Kernels {
            small_k: [
                $base.small_k[0],
                small_k!(broadcasts, $simd, $b, $panel, [1 2 3 4 5 6 7 8 9 10 11 12], 1, false),
                $base.small_k[2],
            ],
            few_rows: None,
            narrower: $narrower,
            ..$base
        }
    };
}

/// For 16 registers: 12 sums in the main tile.
macro_rules! for_16_registers {
    ($target:ident, $simd:ty, $b:ty, $(quad_dots: $quads:literal,)? narrower: $narrower:expr) => {
        kernels!(
            $target, $simd, $b, panel: 2,
            tiles: {
                1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4 5 6] 3: [1 2 3 4]
                4: [1 2 3] 5: [] 6: [1] 7: [] 8: [1]
            },
            partial: [1 2 3 4 5 6 7 8],
            small_k: { 1: [1 2 3 4 5 6 7 8 9 10 11 12] 2: [1 2 3 4 5 6] },
            dots: 3, $(quad_dots: $quads,)? interleaved: 3,
            narrower: $narrower
        )
    };
}

pub(super) static AVX512_F32: Kernels<f32> =
    for_32_registers!(avx512_f32, F32x16, HalfF32, f32, &VL_F32X8);
static VL_F32X8: Kernels<f32> = with_broadcasts!(AVX2_F32, F32x8, f32, panel: 2, Some(&VL_F32X4));
static VL_F32X4: Kernels<f32> = with_broadcasts!(SSE_F32, F32x4, f32, panel: 1, SSE_F32.narrower);
pub(super) static AVX2_F32: Kernels<f32> =
    for_16_registers!(avx2_f32, F32x8, f32, quad_dots: 3, narrower: Some(&SSE_F32));
static SSE_F32: Kernels<f32> = Kernels {
    squares: Some([
        sse::others::kernel::<f32, Square2<F32x8>>,
        sse::others::kernel::<f32, Square4<F32x8>>,
    ]),
    ..one_vector!(
        sse, F32x4, f32, [1 2 3 4 5 6 7 8], 9, 10, 11, 12,
        narrower: Some(&portable::SINGLE_F32)
    )
};

pub(super) static AVX512_F64: Kernels<f64> =
    for_32_registers!(avx512_f64, F64x8, HalfF64, f64, &VL_F64X4);
static VL_F64X4: Kernels<f64> = with_broadcasts!(AVX2_F64, F64x4, f64, panel: 2, Some(&VL_F64X2));
static VL_F64X2: Kernels<f64> = with_broadcasts!(SSE_F64, F64x2, f64, panel: 1, None);
pub(super) static AVX2_F64: Kernels<f64> =
    for_16_registers!(avx2_f64, F64x4, f64, narrower: Some(&SSE_F64));
static SSE_F64: Kernels<f64> =
    one_vector!(sse, F64x2, f64, [1 2 3 4 5 6 7 8], 9, 10, 11, 12, narrower: None);

pub(super) static AVX2_I32: Kernels<i32> =
    compact!(integers, I32x8, i32, Some(&portable::I32), interleaved: 2);
pub(super) static AVX2_U8: Kernels<u8> =
    packers_and_few_rows!(integers, I32x8, u8, Some(&portable::U8));
pub(super) static AVX2_I8: Kernels<i8> =
    packers_and_few_rows!(integers, I32x8, i8, Some(&portable::I8));
pub(super) static AVX2_I16: Kernels<i16> =
    packers_and_few_rows!(integers, I32x8, i16, Some(&portable::I16));

#[cfg(feature = "half")]
target!(avx512_half: avx512vl);
#[cfg(feature = "half")]
target!(avx2_half: avx2);

#[cfg(feature = "half")]
macro_rules! half_floats {
    ($($type:ty: $avx512:ident $avx2:ident $sse:ident $single:ident;)+) => {$(
        pub(super) static $avx512: Kernels<$type> = kernels!(
            avx512_half, F32x16, $type, panel: 4,
            tiles: {
                1: [1 2 3 4] 2: [1 2 3 4] 3: [1 2 3 4] 4: [1 2 3 4 5 6] 5: [1 2 3 4] 6: [] 7: []
                8: [1 2]
            },
            partial: [1 2 3 4], dots: 4,
            narrower: Some(&$avx2)
        );
        pub(super) static $avx2: Kernels<$type> = kernels!(
            avx2_half, F32x8, $type, panel: 2,
            tiles: { 1: [1 2] 2: [1 2 3 4 5 6] 3: [1 2] 4: [1 2] 5: [] 6: [1] 7: [] 8: [1] },
            partial: [1 2], dots: 2,
            narrower: Some(&$sse)
        );
        static $sse: Kernels<$type> =
            packers!(avx2_half, F32x4, $type, panel: 1, Some(&portable::$single));
    )+};
}

#[cfg(feature = "half")]
half_floats! {
    f16: AVX512_F16 AVX2_F16 SSE_F16 SINGLE_F16;
    bf16: AVX512_BF16 AVX2_BF16 SSE_BF16 SINGLE_BF16;
}

#[cfg(feature = "complex")]
target!(avx512_complex: avx512vl);
#[cfg(feature = "complex")]
target!(avx2_complex: avx2);

#[cfg(feature = "complex")]
macro_rules! complex {
    ($($real:ty: $avx512:ident $widest:ty, $avx2:ident $wide:ty, $narrower:expr;)+) => {$(
        pub(super) static $avx512: Kernels<Complex<$real>> = low_for_32_registers!(
            avx512_complex, Pairs<$widest>, Complex<$real>,
            small_k: { 1: [1 2 3 4] 2: [] }, interleaved: 2,
            narrower: Some(&$avx2)
        );
        pub(super) static $avx2: Kernels<Complex<$real>> = kernels!(
            avx2_complex, Pairs<$wide>, Complex<$real>, panel: 2,
            tiles: { 1: [1 2 3 4] 2: [1 2 3 4] 3: [1 2] }, partial: [1 2 3 4],
            small_k: { 1: [1 2 3 4] 2: [] },
            dots: 2, interleaved: 2,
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
static SSE_C32: Kernels<Complex<f32>> =
    one_vector!(avx2_complex, Pairs<F32x4>, Complex<f32>, [1 2], narrower: None);
