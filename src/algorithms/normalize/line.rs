//! Normalises one line, with vectors along it, in a few passes of a block at a time.

use core::{ops::Range, slice};

use super::Norm;
use crate::{
    gemm::epilogue::{gather, scatter, view},
    number::Number,
    options::Isa,
    problem::blocks,
    simd::{
        float::{Fma, Real},
        rows,
        series::decay,
        target::enter_with_fma,
    },
    view::grid::Grid,
};

/// The elements that are taken at a time, and summed in their own type.
pub(super) const BLOCK: usize = 512;

/// Where a block that does not lie side by side is put.
type Stage<T> = crate::simd::Stage<T, BLOCK>;

/// A mean square outside this range has overflowed, or is so small that squares which underflowed
/// might matter.
#[inline(always)]
pub(super) fn sound_squares<T: Real>() -> Range<T> {
    <T as Real>::narrow(T::either(1e-30, 1e-270))..-T::NEG_INFINITY
}

/// One line of each operand, as a matrix of one row. It is valid if the processor has `isa`, each row
/// has `len` elements, and those of the output are ours alone. They may be those of `x`.
#[derive(Clone, Copy)]
pub(super) struct Line<T> {
    pub isa: Isa,
    pub len: usize,
    pub x: Grid<T>,
    pub out: Grid<T>,
    pub weight: Option<Grid<T>>,
    pub bias: Option<Grid<T>>,
}

/// Each method needs the line to be valid.
impl<T: Real + Number> Line<T> {
    pub unsafe fn normalize(&self, norm: Norm) {
        // SAFETY: the line is valid.
        unsafe {
            enter_with_fma(
                self.isa,
                #[inline(always)]
                |fma| match norm {
                    Norm::Softmax => self.softmax(fma),
                    Norm::Deviation { centres, epsilon } => self.standardize(fma, centres, epsilon),
                },
            );
        }
    }

    #[inline(always)]
    unsafe fn softmax(&self, fma: Fma) {
        let (mut peak, mut total) = (T::narrow(f64::NEG_INFINITY), 0.0);
        let mut stage = Stage::new();
        // SAFETY: each block lies in the line, and the output is written before it is read.
        unsafe {
            for block in blocks(0..self.len, BLOCK, 0) {
                peak = rows::peak(self.read(self.x, &block, &mut stage), peak);
            }
            for block in blocks(0..self.len, BLOCK, 0) {
                let weights = self.map(
                    self.x,
                    &block,
                    &mut stage,
                    #[inline(always)]
                    |x| decay(fma, x - peak),
                );
                total += rows::sum(weights, |weight| weight).into();
                scatter(self.isa, weights, self.out.at(0, block.start), self.out.col);
            }
            let total = T::narrow(total);
            self.write(self.out, |weight| weight / total);
        }
    }

    #[inline(always)]
    unsafe fn standardize(&self, fma: Fma, centres: bool, epsilon: f64) {
        // A line whose squares are not sound is taken again, scaled up or down by `rescue`.
        let sound = sound_squares::<T>();
        let (rescue, mut scale) = (f64::from_bits((1023 + T::either(100, 600)) << 52), 1.0);
        let (len, share) = (self.len as f64, T::narrow((self.len as f64).recip()).into());
        loop {
            let factor = T::narrow(scale);
            // SAFETY: the line is valid.
            unsafe {
                // The mean is subtracted as a high and a low part, so that rounding a large one does
                // not shift every deviation. Those of equal elements are exactly zero.
                let high = T::narrow(if centres { self.sum(|x| x * factor) * share } else { 0.0 });
                let from_high = |x: T| fma.mul_add(x, factor, -high);
                let low = T::narrow(if centres { self.sum(from_high) / len } else { 0.0 });
                let deviation = |x: T| from_high(x) - low;
                let square = T::narrow(self.sum(|x| deviation(x) * deviation(x)) * share)
                    + T::narrow(epsilon * scale * scale);
                // About a large mean, a deviation that is not zero is too large to underflow.
                let is_constant = square < sound.start && high.abs() >= T::ONE;
                if sound.contains(&square) || is_constant || scale != 1.0 {
                    // Scaled down, epsilon may vanish. It must still keep zero from being divided.
                    let square = if is_constant && epsilon > 0.0 { T::ONE } else { square };
                    let inverse = T::ONE / square.sqrt();
                    return self.write(self.x, |x| deviation(x) * inverse);
                }
                scale = if square < T::ONE { rescue } else { rescue.recip() };
            }
        }
    }

    /// Of a term for each element of `x`.
    #[inline(always)]
    unsafe fn sum(&self, term: impl Fn(T) -> T + Copy) -> f64 {
        let (mut stage, mut total) = (Stage::new(), 0.0);
        for block in blocks(0..self.len, BLOCK, 0) {
            // SAFETY: the block lies in the line.
            total += rows::sum(unsafe { self.read(self.x, &block, &mut stage) }, term).into();
        }
        total
    }

    /// Sets the output to `function` of each element of `from`, with the weight and the bias.
    #[inline(always)]
    unsafe fn write(&self, from: Grid<T>, function: impl Fn(T) -> T + Copy) {
        let (mut stage, mut room) = (Stage::new(), Stage::new());
        for block in blocks(0..self.len, BLOCK, 0) {
            // SAFETY: the block lies in the line. The weight and the bias are not the output.
            unsafe {
                let values = self.map(from, &block, &mut stage, function);
                if let Some(weight) = self.weight {
                    let weights = self.read(weight, &block, &mut room);
                    values
                        .iter_mut()
                        .zip(weights)
                        .for_each(|(value, &weight)| *value = *value * weight);
                }
                if let Some(bias) = self.bias {
                    let biases = self.read(bias, &block, &mut room);
                    values.iter_mut().zip(biases).for_each(|(value, &bias)| *value = *value + bias);
                }
                scatter(self.isa, values, self.out.at(0, block.start), self.out.col);
            }
        }
    }

    /// At most a [`BLOCK`] of an operand, which must not be written while the result is in use.
    #[inline(always)]
    unsafe fn read<'a>(
        &self,
        from: Grid<T>,
        block: &Range<usize>,
        stage: &'a mut Stage<T>,
    ) -> &'a [T] {
        // SAFETY: the block lies in the line, and fits the stage.
        unsafe {
            view(self.isa, from.at(0, block.start), from.col, stage.as_mut_ptr(), block.len())
        }
    }

    /// `function` of at most a [`BLOCK`] of an operand: in the output if that is contiguous, and
    /// otherwise in `stage`.
    #[inline(always)]
    unsafe fn map<'a>(
        &self,
        from: Grid<T>,
        block: &Range<usize>,
        stage: &'a mut Stage<T>,
        function: impl Fn(T) -> T,
    ) -> &'a mut [T] {
        let to = if self.out.col == 1 { self.out.at(0, block.start) } else { stage.as_mut_ptr() };
        let (first, len) = (from.at(0, block.start), block.len());
        // SAFETY: the operand is the output with its stride, or lies apart from it. Each arm writes
        // all of the block.
        unsafe {
            let first = if from.col == 1 || first == to {
                first
            } else {
                gather(self.isa, first, from.col, to, len).as_mut_ptr()
            };
            rows::map_raw(first, to, len, function);
            slice::from_raw_parts_mut(to, len)
        }
    }
}
