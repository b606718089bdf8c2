//! Kernels for NEON, which is part of the target's own instructions.

use super::{
    Table,
    portable::{SINGLE_F32, baseline},
};
use crate::backend::native::{
    kernel::{Dot, Dots, Pack, Resident, Sweep, Tiles, Transpose},
    simd::{
        Simd,
        neon::{F32x4, F64x2},
    },
};

pub(super) static F32: Table<f32> = table_of_32_registers!(baseline, F32x4, Some(&SINGLE_F32));
pub(super) static F64: Table<f64> = table_of_32_registers!(baseline, F64x2, None);
