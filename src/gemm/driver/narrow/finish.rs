//! Turns the integer sums of a block into results: zero points, biases, scales and requantisation.

use core::{mem::MaybeUninit, slice};

use crate::{
    gemm::{
        driver::staged::Accumulator,
        epilogue::{STRETCH, gather, scatter},
    },
    number::Stored,
    options::Isa,
    problem::{
        Axis, blocks,
        bytes::{ByteProblem, ByteStrides, Origins, Output, Role},
    },
    simd::{
        float::{at_least, at_most},
        target::enter,
    },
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
    pub sums: Accumulator<i32>,
    /// Long sums lie here instead, in rows without gaps, and `sums` is only room.
    pub totals: Option<*const f64>,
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
            if let Some([row_sums, col_sums]) = self.factor_sums.filter(|_| self.totals.is_none()) {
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
                    slice::from_raw_parts_mut(self.sums.at([0, index, start]).first, len);
                if let Some((row_sums, b_terms, col_terms)) = terms {
                    let a_zero = at[Role::ZeroA].cast::<i32>().read().wrapping_add(a_shift);
                    let row_sum = row_sums[index];
                    for ((sum, b_term), col_term) in sums.iter_mut().zip(b_terms).zip(col_terms) {
                        *sum = sum
                            .wrapping_add(b_term.wrapping_mul(row_sum))
                            .wrapping_sub(col_term.wrapping_mul(a_zero));
                    }
                }
                if has_bias[0] && self.totals.is_none() {
                    let bias = row::<i32>(isa, &at, cols, Role::IntegerBias, &mut bias_room, len);
                    sums.iter_mut()
                        .zip(bias)
                        .for_each(|(sum, bias)| *sum = sum.wrapping_add(*bias));
                }
                if output != Output::Sums {
                    match self.totals.zip(self.factor_sums) {
                        Some(long) => self.round_totals(long, [index, start], sums),
                        None => sums.iter_mut().for_each(|sum| *sum = to_word(*sum as f32)),
                    }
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

    /// Takes the zero points off some totals of a row and adds the integer bias, all exactly, and
    /// leaves the nearest floats in `words`.
    ///
    /// # Safety
    /// As [`Self::run`], for these columns of the block.
    #[cold]
    unsafe fn round_totals(
        &self,
        (totals, [row_sums, col_sums]): (*const f64, [&[i32]; 2]),
        [row, start]: [usize; 2],
        words: &mut [i32],
    ) {
        let ByteProblem { rows, cols, depth, is_signed, .. } = self.problem;
        let [a_shift, b_shift] = zero_point_shifts(*is_signed).map(i128::from);
        for (col, word) in (start..).zip(words) {
            let at = self.at.advanced(rows, row).advanced(cols, col);
            // SAFETY: each operand has this element, an absent one as a single zero.
            let (total, [a_zero, b_zero, bias]) = unsafe {
                let integers = [Role::ZeroA, Role::ZeroB, Role::IntegerBias]
                    .map(|role| i128::from(at[role].cast::<i32>().read()));
                (*totals.add(row * self.shape[1] + col), integers)
            };
            let (a_zero, b_zero) = (a_zero + a_shift, b_zero + b_shift);
            let sum = total as i128
                + (i128::from(self.centre) - b_zero) * i128::from(row_sums[row])
                - a_zero * (i128::from(col_sums[col]) - depth.len as i128 * b_zero);
            *word = to_word((sum + bias) as f32);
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

/// A float, in the place of the integer sum that it came from.
#[inline(always)]
fn to_word(value: f32) -> i32 {
    value.to_bits() as i32
}

/// Scales the floats in `words`, and requantises them if `output` asks for that.
#[inline(always)]
fn scale(output: Output, words: &mut [i32], a_scale: f32, b_scales: &[f32], bias: Option<&[f32]>) {
    let float = |word: i32| f32::from_bits(word as u32);
    for (word, b_scale) in words.iter_mut().zip(b_scales) {
        *word = to_word(float(*word) * (a_scale * b_scale));
    }
    for (word, bias) in words.iter_mut().zip(bias.unwrap_or_default()) {
        *word = to_word(float(*word) + bias);
    }
    if let Output::Bytes { scale, zero, range } = output {
        // A reciprocal would be rounded, and so would move exact ties.
        words.iter_mut().for_each(|word| *word = saturate(float(*word) / scale, zero, range));
    }
}

/// Rounds to even, adds `zero`, and keeps the result in `range`.
#[inline(always)]
fn saturate(value: f32, zero: i16, [min, max]: [i16; 2]) -> i32 {
    /// Added to a small float, it leaves the nearest integer in the low bits.
    const SHIFTER: f32 = (3 << 22) as f32;
    let value = at_most(at_least(value, f32::from(min - zero)), f32::from(max - zero));
    to_word(value + SHIFTER) - to_word(SHIFTER) + i32::from(zero)
}
