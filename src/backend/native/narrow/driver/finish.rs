//! Turns the integer sums of a block into results: zero points, biases, scales and requantisation.

use core::{mem::MaybeUninit, slice};

use super::Sums;
use crate::{
    backend::{
        blocks,
        epilogue::{STRETCH, gather, scatter},
    },
    number::Stored,
    options::Isa,
    problem::{
        Axis,
        bytes::{ByteProblem, ByteStrides, Origins, Output, Role},
    },
    simd::target::enter,
};

/// What flipping the bytes of A to signed ones, and those of B to unsigned ones, adds to them.
pub(super) fn zero_point_shifts(is_signed: [bool; 2]) -> [i32; 2] {
    [-128 * i32::from(!is_signed[0]), 128 * i32::from(is_signed[1])]
}

/// A block of sums.
pub(super) struct Finish<'a> {
    pub problem: &'a ByteProblem,
    /// The block's corner.
    pub at: Origins,
    pub shape: [usize; 2],
    pub sums: Sums,
    /// Of A's rows and of B's columns, if the zero points have yet to be taken off.
    pub factor_sums: Option<[&'a [i32]; 2]>,
    pub centre: i32,
}

/// Room for a stretch of a row.
type Room<T> = MaybeUninit<[T; STRETCH]>;

impl Finish<'_> {
    /// # Safety
    /// The processor must have `isa`. The block must be valid and ours alone, and so must its sums.
    pub unsafe fn run(&self, isa: Isa) {
        // SAFETY: each stretch lies in the block.
        unsafe {
            enter(
                isa,
                #[inline(always)]
                || {
                    for cols in blocks(0..self.shape[1], STRETCH, 0) {
                        self.stretch(isa, cols.start, cols.len());
                    }
                },
            );
        }
    }

    /// Finishes `len` columns from `start` on, in all rows.
    ///
    /// # Safety
    /// As [`Self::run`], for at most [`STRETCH`] columns of the block.
    #[inline(always)]
    unsafe fn stretch(&self, isa: Isa, start: usize, len: usize) {
        let &ByteProblem { ref rows, ref cols, depth, is_signed, has_bias, output, .. } =
            self.problem;
        let corner = self.at.advanced(cols, start);
        let [mut zero_room, mut term_room, mut bias_room] = [Room::uninit(); 3];
        let [mut scale_room, mut float_room] = [Room::uninit(); 2];
        // SAFETY: every operand is valid over the block, an absent one as a single zero.
        unsafe {
            let [a_shift, b_shift] = zero_point_shifts(is_signed);
            let mut terms = None;
            if let Some([row_sums, col_sums]) = self.factor_sums {
                let b_terms = row::<i32>(isa, &corner, cols, Role::ZeroB, &mut zero_room, len);
                let col_terms =
                    gather(isa, col_sums[start..].as_ptr(), 1, term_room.as_mut_ptr().cast(), len);
                for (zero, term) in b_terms.iter_mut().zip(&mut *col_terms) {
                    let shifted = zero.wrapping_add(b_shift);
                    *term = term.wrapping_sub(shifted.wrapping_mul(depth.len as i32));
                    *zero = self.centre.wrapping_sub(shifted);
                }
                terms = Some((row_sums, &*b_terms, &*col_terms));
            }
            let b_scales = match output {
                Output::Sums => &mut [],
                _ => row::<f32>(isa, &corner, cols, Role::ScaleB, &mut scale_room, len),
            };

            for index in 0..self.shape[0] {
                let at = corner.advanced(rows, index);
                let sums: &mut [i32] =
                    slice::from_raw_parts_mut(self.sums.at(index, start).first.cast(), len);
                if let Some((row_sums, b_terms, col_terms)) = terms {
                    let a_zero = at[Role::ZeroA].cast::<i32>().read().wrapping_add(a_shift);
                    let row_sum = row_sums[index];
                    for ((sum, b_term), col_term) in sums.iter_mut().zip(b_terms).zip(col_terms) {
                        *sum = sum
                            .wrapping_add(b_term.wrapping_mul(row_sum))
                            .wrapping_sub(col_term.wrapping_mul(a_zero));
                    }
                }
                if has_bias[0] {
                    let bias = row::<i32>(isa, &at, cols, Role::IntegerBias, &mut bias_room, len);
                    sums.iter_mut()
                        .zip(bias)
                        .for_each(|(sum, bias)| *sum = sum.wrapping_add(*bias));
                }
                if output != Output::Sums {
                    let bias = has_bias[1].then(|| {
                        &*row::<f32>(isa, &at, cols, Role::FloatBias, &mut float_room, len)
                    });
                    scale(output, sums, at[Role::ScaleA].cast::<f32>().read(), b_scales, bias);
                }
                let (c, stride) = (at[Role::C].cast_mut(), cols.strides[Role::C]);
                match output {
                    Output::Bytes { .. } => scatter::<u8>(isa, sums, c, stride),
                    _ => scatter::<i32>(isa, sums, c.cast(), stride / 4),
                }
            }
        }
    }
}

/// Copies `len` elements of an operand, from `at` along `cols`.
///
/// # Safety
/// The processor must have `isa`, and they must be readable and fit the room.
#[inline(always)]
unsafe fn row<'a, T: Stored<Wide = T>>(
    isa: Isa,
    at: &Origins,
    cols: &Axis<ByteStrides>,
    role: Role,
    room: &'a mut Room<T>,
    len: usize,
) -> &'a mut [T] {
    let stride = cols.strides[role] / size_of::<T>() as isize;
    // SAFETY: the conditions are the same.
    unsafe { gather(isa, at[role].cast::<T>(), stride, room.as_mut_ptr().cast(), len) }
}

/// Replaces sums with the bits of their floats, or with their requantised values.
#[inline(always)]
fn scale(output: Output, sums: &mut [i32], a_scale: f32, b_scales: &[f32], bias: Option<&[f32]>) {
    let terms = sums.iter_mut().zip(b_scales);
    match (output, bias) {
        (Output::Bytes { scale, zero, range }, None) => terms.for_each(|(sum, b_scale)| {
            *sum = saturate(f64::from(*sum) * f64::from(a_scale * b_scale / scale), zero, range);
        }),
        (Output::Bytes { scale, zero, range }, Some(bias)) => {
            terms.zip(bias).for_each(|((sum, b_scale), bias)| {
                let scaled = f64::from(*sum) * f64::from(a_scale * b_scale / scale);
                *sum = saturate(scaled + f64::from(bias / scale), zero, range);
            });
        }
        (_, None) => terms.for_each(|(sum, b_scale)| {
            *sum = (*sum as f32 * (a_scale * b_scale)).to_bits() as i32;
        }),
        (_, Some(bias)) => terms.zip(bias).for_each(|((sum, b_scale), bias)| {
            *sum = (*sum as f32 * (a_scale * b_scale) + bias).to_bits() as i32;
        }),
    }
}

/// Rounds to even, adds `zero`, and keeps the result in `range`. NaN counts as zero.
#[inline(always)]
fn saturate(value: f64, zero: i16, [min, max]: [i16; 2]) -> i32 {
    /// Added to a small float, it leaves the nearest integer in the low bits.
    const SHIFTER: f64 = (3_u64 << 51) as f64;
    let [low, high] = [f64::from(min - zero), f64::from(max - zero)];
    let value = if value.is_nan() { 0.0 } else { value };
    let value = if value < low { low } else { value };
    let value = if value > high { high } else { value };
    (value + SHIFTER).to_bits() as i32 + i32::from(zero)
}
