//! Kernels for AVX2 and AVX-512.

use super::{Table, portable};
#[cfg(not(batchgemm_emulate_avx512))]
use crate::backend::native::simd::avx512::{F32x16, F64x8};
use crate::{
    backend::native::{
        kernel::{
            Area, Block, Body, Dot, Dots, Pack, Resident, Square2, Square4, Sweep, Tiles, Transpose,
        },
        simd::{
            Array, Simd,
            avx2::{F32x4, F32x8, F64x2, F64x4},
        },
    },
    problem::Pointers,
};

// Lets a processor without AVX-512 test its widths and tile shapes.
#[cfg(batchgemm_emulate_avx512)]
type F32x16 = Array<f32, 16>;
#[cfg(batchgemm_emulate_avx512)]
type F64x8 = Array<f64, 8>;

#[target_feature(enable = "avx2,fma")]
unsafe fn avx2<L, B: Body<L>>(block: &Block<L>, at: &Pointers<L>, area: &Area, items: usize) {
    // SAFETY: a kernel's conditions are its body's.
    unsafe { B::run(block, at, area, items) }
}

#[cfg_attr(not(batchgemm_emulate_avx512), target_feature(enable = "avx512f,avx2,fma"))]
unsafe fn avx512<L, B: Body<L>>(block: &Block<L>, at: &Pointers<L>, area: &Area, items: usize) {
    // SAFETY: a kernel's conditions are its body's.
    unsafe { B::run(block, at, area, items) }
}

/// For 16 registers: 12 sums in the main tile.
macro_rules! table_of_16_registers {
    ($simd:ty, $narrower:expr) => {
        table!(
            avx2, $simd, panel: 2, dots: 3,
            halves: [1 2 3 4 5 6 7 8],
            tiles: {
                1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4 5 6] 3: [1 2 3 4]
                4: [1 2 3] 5: [] 6: [1] 7: [] 8: [1]
            },
            resident: { 1: [1 2 3 4 5 6 7 8] 2: [1 2 3 4 5 6] },
            narrower: $narrower
        )
    };
}

pub(super) static AVX512_F32: Table<f32> = table_of_32_registers!(avx512, F32x16, Some(&AVX2_F32));
pub(super) static AVX512_F64: Table<f64> = table_of_32_registers!(avx512, F64x8, Some(&AVX2_F64));

pub(super) static AVX2_F32: Table<f32> = table_of_16_registers!(F32x8, Some(&NARROW_F32));
pub(super) static AVX2_F64: Table<f64> = table_of_16_registers!(F64x4, Some(&NARROW_F64));
pub(super) static AVX2_I32: Table<i32> = compact_table!(avx2, Array<i32, 8>, Some(&portable::I32));

static NARROW_F32: Table<f32> = Table {
    squares: Some([avx2::<_, Square2<F32x8>>, avx2::<_, Square4<F32x8>>]),
    ..narrow_table!(avx2, F32x4, [1 2 3 4 5 6 7 8], Some(&portable::SINGLE_F32))
};
static NARROW_F64: Table<f64> = narrow_table!(avx2, F64x2, [1 2 3 4 5 6 7 8], None);
