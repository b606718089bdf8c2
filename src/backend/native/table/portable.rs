//! Kernels for any target: arrays of 16 bytes, and single elements.

use super::Table;
use crate::{
    backend::native::{
        kernel::{Area, Block, Body, Dot, Dots, Pack, Resident, Sweep, Tiles, Transpose},
        simd::{Array, Simd},
    },
    problem::Pointers,
};

/// Compiles a kernel with the target's own instructions.
pub(super) unsafe fn baseline<L, B: Body<L>>(
    block: &Block<L>,
    at: &Pointers<L>,
    area: &Area,
    items: usize,
) {
    // SAFETY: a kernel's conditions are its body's.
    unsafe { B::run(block, at, area, items) }
}

pub(super) static F32: Table<f32> = compact_table!(baseline, Array<f32, 4>, Some(&SINGLE_F32));
pub(super) static F64: Table<f64> = compact_table!(baseline, Array<f64, 2>, None);
pub(super) static I32: Table<i32> = compact_table!(baseline, Array<i32, 4>, Some(&SINGLE_I32));
pub(super) static I64: Table<i64> = compact_table!(baseline, Array<i64, 2>, None);

pub(super) static SINGLE_F32: Table<f32> = narrow_table!(baseline, Array<f32, 1>, [1], None);
static SINGLE_I32: Table<i32> = narrow_table!(baseline, Array<i32, 1>, [1], None);
