//! `f16` and `bf16` in AVX2 registers: conversions, and products of one row that widen B as they
//! load it. Those are bound by memory, and a copy of B would cost more than the narrow type saves.

use core::arch::x86_64::*;

use half::{bf16, f16};

use super::simd::{Reduce, Simd, avx2::F32x8};
use crate::{number::Stored, problem::advance};

const LANES: usize = F32x8::LANES;

pub(super) trait Half: Stored<Wide = f32> {
    /// # Safety
    /// The processor must have AVX2 and F16C, and eight elements must be readable.
    unsafe fn load(from: *const Self) -> F32x8;
}

impl Half for f16 {
    #[inline(always)]
    unsafe fn load(from: *const Self) -> F32x8 {
        // SAFETY: the caller's promise.
        F32x8(unsafe { _mm256_cvtph_ps(_mm_loadu_si128(from.cast())) })
    }
}

impl Half for bf16 {
    /// A bare shift: the arithmetic that follows quiets a signalling NaN anyway.
    #[inline(always)]
    unsafe fn load(from: *const Self) -> F32x8 {
        // SAFETY: the caller's promise.
        unsafe {
            let words = _mm256_cvtepu16_epi32(_mm_loadu_si128(from.cast()));
            F32x8(_mm256_castsi256_ps(_mm256_slli_epi32::<16>(words)))
        }
    }
}

/// # Safety
/// The processor must have AVX2 and F16C, and both runs of `len` elements must be valid.
#[target_feature(enable = "avx2,f16c")]
pub(super) unsafe fn widen<T: Half>(from: *const T, to: *mut f32, len: usize) {
    let whole = len / LANES * LANES;
    // SAFETY: every index is below `len`.
    unsafe {
        for index in (0..whole).step_by(LANES) {
            T::load(from.add(index)).store(to.add(index));
        }
        for index in whole..len {
            to.add(index).write((*from.add(index)).widen());
        }
    }
}

/// # Safety
/// As [`widen`].
#[target_feature(enable = "avx2,f16c")]
pub(super) unsafe fn narrow_f16(from: *const f32, to: *mut f16, len: usize) {
    let whole = len / LANES * LANES;
    // SAFETY: every index is below `len`.
    unsafe {
        for index in (0..whole).step_by(LANES) {
            let halves =
                _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(F32x8::load(from.add(index)).0);
            _mm_storeu_si128(to.add(index).cast(), halves);
        }
        for index in whole..len {
            to.add(index).write(f16::narrow(*from.add(index)));
        }
    }
}

/// Adds `row` times B to `sums`. B has contiguous rows or contiguous columns.
///
/// # Safety
/// The processor must have AVX2, FMA and F16C. B must be readable at `b` with these strides, for
/// as many rows as `row` has elements and as many columns as `sums` has.
#[target_feature(enable = "avx2,fma,f16c")]
pub(super) unsafe fn add_row_product<T: Half>(
    row: &[f32],
    b: *const T,
    [step, col]: [isize; 2],
    sums: &mut [f32],
) {
    // SAFETY: each call takes some of B's rows or columns, along their contiguous direction.
    unsafe {
        if col == 1 && sums.len() > 1 {
            let (groups, rest) = row.as_chunks::<8>();
            for (index, group) in groups.iter().enumerate() {
                add_rows(*group, advance(b, step, 8 * index), step, sums);
            }
            for (index, &factor) in rest.iter().enumerate() {
                add_rows([factor], advance(b, step, 8 * groups.len() + index), step, sums);
            }
        } else {
            for (index, sums) in sums.chunks_mut(4).enumerate() {
                // A narrow last group repeats its last column.
                let columns =
                    [0, 1, 2, 3].map(|at| advance(b, col, 4 * index + at.min(sums.len() - 1)));
                sums.iter_mut().zip(dots(row, columns)).for_each(|(sum, dot)| *sum += dot);
            }
        }
    }
}

/// # Safety
/// As [`add_row_product`], for `ROWS` contiguous rows.
#[inline(always)]
unsafe fn add_rows<T: Half, const ROWS: usize>(
    factors: [f32; ROWS],
    b: *const T,
    step: isize,
    sums: &mut [f32],
) {
    let (vectors, rest) = sums.as_chunks_mut::<LANES>();
    // SAFETY: every column is below the length of `sums`.
    unsafe {
        for (index, vector) in vectors.iter_mut().enumerate() {
            // Summed apart first, so that a long k is summed in blocks.
            let mut sum = F32x8::zero();
            for (row, &factor) in factors.iter().enumerate() {
                sum = T::load(advance(b, step, row).add(LANES * index))
                    .mul_add(F32x8::splat(factor), sum);
            }
            sum.add(F32x8::load(vector.as_ptr())).store(vector.as_mut_ptr());
        }
        for (col, sum) in (LANES * vectors.len()..).zip(rest) {
            let term =
                |(row, factor): (usize, &f32)| factor * (*advance(b, step, row).add(col)).widen();
            *sum += factors.iter().enumerate().map(term).sum::<f32>();
        }
    }
}

/// # Safety
/// As [`add_row_product`], for four contiguous columns.
#[inline(always)]
unsafe fn dots<T: Half>(row: &[f32], columns: [*const T; 4]) -> [f32; 4] {
    let (vectors, rest) = row.as_chunks::<LANES>();
    let mut dots = [0.0; 4];
    // SAFETY: every step is below the length of `row`.
    unsafe {
        let mut sums = [F32x8::zero(); 4];
        for (index, vector) in vectors.iter().enumerate() {
            for (sum, column) in sums.iter_mut().zip(columns) {
                *sum =
                    T::load(column.add(LANES * index)).mul_add(F32x8::load(vector.as_ptr()), *sum);
            }
        }
        F32x8::sums(sums).store(dots.as_mut_ptr());
        for (step, factor) in (LANES * vectors.len()..).zip(rest) {
            for (dot, column) in dots.iter_mut().zip(columns) {
                *dot += factor * (*column.add(step)).widen();
            }
        }
    }
    dots
}
