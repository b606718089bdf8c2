//! Normalises each line of a tensor, in a few passes of a block at a time.

use core::{ops::Range, slice};

use super::{
    elementwise::{Input, items_of},
    reduction::reduced_shape,
};
use crate::{
    error::{Error, Operand},
    gemm::{
        Settings,
        epilogue::{gather, scatter, view},
    },
    number::Number,
    options::Isa,
    parallel,
    problem::blocks,
    simd::{
        float::{Fma, Real},
        rows,
        series::decay,
        target::enter_with_fma,
    },
    view::{
        MAX_RANK, TensorMut, TensorRef,
        cursor::{BLOCK, Stage, Track},
        grid::Grid,
        validate,
    },
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Norm {
    Softmax,
    /// Divides by the root of the mean square: about the mean if it `centres`, or else about zero.
    Deviation {
        centres: bool,
        epsilon: f64,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Normalize<'a, T> {
    pub norm: Norm,
    pub x: Input<'a, T>,
    /// The last, unless it is named.
    pub axis: Option<usize>,
    pub weight: Option<TensorRef<'a, T>>,
    pub bias: Option<TensorRef<'a, T>>,
}

/// Writes all of `out`, and reads what it held only if that is the argument.
pub(crate) fn normalize<T: Real + Number>(
    job: &Normalize<'_, T>,
    mut out: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    if matches!(job.norm, Norm::Deviation { epsilon, .. } if !(0.0..f64::INFINITY).contains(&epsilon))
    {
        return Err(Error::Unsupported { reason: "epsilon is negative or not finite" });
    }
    let (origin, shape, lead) = (out.as_mut_ptr(), out.shape(), out.strides());
    validate::rank(Operand::Output, shape, 1, MAX_RANK)?;
    let axis = job.axis.unwrap_or(shape.len() - 1);
    let kept = reduced_shape(out.geometry(), Some(axis))?;

    // For each operand: where its lines start, and the stride along them.
    let lines_of =
        |origin, strides: &[isize]| (Track::new(origin, &kept, strides, lead), strides[axis]);
    let follow = |operand, input: &Input<'_, T>| {
        input.broadcast(operand, &out).map(|(origin, strides)| lines_of(origin, &strides))
    };
    let operands = [
        Some(follow(Operand::A, &job.x)?),
        Some(lines_of(origin, lead)),
        job.weight.map(|weight| follow(Operand::Scale, &Input::View(weight))).transpose()?,
        job.bias.map(|bias| follow(Operand::Bias, &Input::View(bias))).transpose()?,
    ];
    let (len, count) = (shape[axis], out.geometry().count());
    if count == 0 {
        return Ok(());
    }

    let (isa, norm, cycles) =
        (settings.isa(), job.norm, count as f32 * size_of::<T>() as f32 / 4.0);
    parallel::for_each(items_of(count / len, len), cycles, settings.max_threads(), &|lines| {
        let mut cursors = operands.each_ref().map(|operand| {
            operand.as_ref().map(|(starts, stride)| (starts.cursor(lines.start), *stride))
        });
        for _ in lines {
            let rows = cursors.each_mut().map(|cursor| {
                cursor.as_mut().map(|(starts, col)| Grid {
                    origin: starts.pass(1),
                    row: 0,
                    col: *col,
                })
            });
            if let [Some(x), Some(out), weight, bias] = rows {
                let line = Line { isa, len, x, out, weight, bias };
                // SAFETY: settings name an instruction set of this processor. These are the same
                // line of each operand, which no other task has.
                unsafe {
                    enter_with_fma(
                        isa,
                        #[inline(always)]
                        |fma| match norm {
                            Norm::Softmax => line.softmax(fma),
                            Norm::Deviation { centres, epsilon } => {
                                line.standardize(fma, centres, epsilon)
                            }
                        },
                    );
                }
            }
        }
    });
    Ok(())
}

/// One line of each operand, as a matrix of one row. It is valid if the processor has `isa`, each row
/// has `len` elements, and those of the output are ours alone. They may be those of `x`.
#[derive(Clone, Copy)]
struct Line<T> {
    isa: Isa,
    len: usize,
    x: Grid<T>,
    out: Grid<T>,
    weight: Option<Grid<T>>,
    bias: Option<Grid<T>>,
}

/// Each method needs the line to be valid.
impl<T: Real + Number> Line<T> {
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
        // A mean square outside this range has overflowed, or is so small that squares which
        // underflowed might matter. The line is then taken again, scaled up or down by `rescue`.
        let sound = T::either(1e-30, 1e-270)..f64::INFINITY;
        let (rescue, mut scale) = (f64::from_bits((1023 + T::either(100, 600)) << 52), 1.0);
        loop {
            // SAFETY: the line is valid.
            unsafe {
                let mean = if centres { self.mean(|x| x.into() * scale) } else { 0.0 };
                // The mean is subtracted as a high and a low part, so that rounding a large one does
                // not shift every deviation.
                let (factor, high) = (T::narrow(scale), T::narrow(mean));
                let from_high = |x: T| fma.mul_add(x, factor, -high);
                // For `f32` the low part is what `high` lacks of `mean`. For `f64` it takes a pass.
                let has_rest = centres && T::either(false, true);
                let low =
                    T::narrow(if has_rest { self.mean(from_high) } else { mean - high.into() });
                let deviation = |x: T| from_high(x) - low;
                let square = self.mean(|x| deviation(x) * deviation(x)) + epsilon * scale * scale;
                // About a large mean, a deviation that is not zero is too large to underflow.
                let is_constant = square < sound.start && mean.abs() >= 1.0;
                if sound.contains(&square) || is_constant || scale != 1.0 {
                    // Scaled down, epsilon may vanish. It must still keep zero from being divided.
                    let square = if is_constant && epsilon > 0.0 { 1.0 } else { square };
                    let inverse = T::narrow(square.sqrt().recip());
                    return self.write(self.x, |x| deviation(x) * inverse);
                }
                scale = if square < 1.0 { rescue } else { rescue.recip() };
            }
        }
    }

    /// The mean of a term for each element of `x`.
    #[inline(always)]
    unsafe fn mean<S: Real>(&self, term: impl Fn(T) -> S + Copy) -> f64 {
        let (mut stage, mut total) = (Stage::new(), 0.0);
        for block in blocks(0..self.len, BLOCK, 0) {
            // SAFETY: the block lies in the line.
            total += rows::sum(unsafe { self.read(self.x, &block, &mut stage) }, term).into();
        }
        total / self.len as f64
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
            if from.col == 1 && first != to {
                for index in 0..len {
                    to.add(index).write(function(*first.add(index)));
                }
            } else {
                if first != to {
                    gather(self.isa, first, from.col, to, len);
                }
                for value in slice::from_raw_parts_mut(to, len) {
                    *value = function(*value);
                }
            }
            slice::from_raw_parts_mut(to, len)
        }
    }
}
