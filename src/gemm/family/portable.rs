//! Kernels for any target: arrays of 16 bytes, and single elements.

#[cfg(feature = "half")]
use half::{bf16, f16};
#[cfg(feature = "complex")]
use num_complex::Complex;

use super::Kernels;
use crate::simd::Array;

target!(baseline);

macro_rules! real {
    ($simd:ty, $b:ty, $narrower:expr) => {
        compact!(
            baseline, $simd, $b, $narrower,
            small_k: { 1: [1 2 3 4 5 6] 2: [1 2 3 4] }, interleaved: 2
        )
    };
}

pub(super) static F32: Kernels<f32> = real!(Array<f32, 4>, f32, Some(&SINGLE_F32));
pub(super) static F64: Kernels<f64> = real!(Array<f64, 2>, f64, None);
pub(super) static I32: Kernels<i32> =
    compact!(baseline, Array<i32, 4>, i32, Some(&SINGLE_I32), interleaved: 2);
pub(super) static I64: Kernels<i64> = compact!(baseline, Array<i64, 2>, i64, None, interleaved: 2);

pub(super) static SINGLE_F32: Kernels<f32> =
    one_vector!(baseline, Array<f32, 1>, f32, [1], narrower: None);
static SINGLE_I32: Kernels<i32> = one_vector!(baseline, Array<i32, 1>, i32, [1], narrower: None);

macro_rules! narrow {
    ($($name:ident, $single:ident: $type:ty as $wide:ty;)+) => {$(
        pub(super) static $name: Kernels<$type> =
            packers_and_few_rows!(baseline, Array<$wide, 4>, $type, Some(&$single));
        pub(super) static $single: Kernels<$type> =
            packers!(baseline, Array<$wide, 1>, $type, panel: 1, None);
    )+};
}

narrow! {
    U8, SINGLE_U8: u8 as i32;
    I8, SINGLE_I8: i8 as i32;
    I16, SINGLE_I16: i16 as i32;
}
#[cfg(feature = "half")]
narrow! {
    F16, SINGLE_F16: f16 as f32;
    BF16, SINGLE_BF16: bf16 as f32;
}

#[cfg(feature = "complex")]
pub(super) static C32: Kernels<Complex<f32>> =
    compact!(baseline, crate::simd::Pairs<Array<f32, 4>>, Complex<f32>, None);
#[cfg(feature = "complex")]
pub(super) static C64: Kernels<Complex<f64>> =
    compact!(baseline, crate::simd::Pairs<Array<f64, 2>>, Complex<f64>, None);
