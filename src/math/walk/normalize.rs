//! Normalises each line of a tensor, in a few passes of a block at a time.

use core::ops::Range;

use super::{
    Input, Origin, TASK,
    cursor::{BLOCK, Stage, Walk},
    statistic::SOUND_SQUARES,
};
use crate::{
    backend::{
        blocks,
        epilogue::{gather, scatter, view},
    },
    error::{Error, Operand},
    number::Number,
    options::Isa,
    problem::advance,
    schedule::{Settings, threads},
    simd::{float::Real, rows, target::enter},
    view::{MAX_RANK, TensorMut, TensorRef, validate},
};

/// 2^600. Any `f64` whose square leaves the range has one within it when scaled by this or by its
/// inverse.
const RESCUE: f64 = f64::from_bits((1023 + 600) << 52);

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

/// An operand: the order of its lines, and the stride along each.
struct Track<T> {
    origin: Origin<T>,
    starts: Walk,
    stride: isize,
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
    let origin = out.as_mut_ptr().cast_const();
    let (shape, lead) = (out.shape(), out.strides());
    validate::rank(Operand::Output, shape, 1, MAX_RANK)?;
    let axis = job.axis.unwrap_or(shape.len() - 1);
    let len = out.geometry().axis_len(axis)?;
    let mut kept = [1; MAX_RANK];
    kept[..shape.len()].copy_from_slice(shape);
    kept[axis] = 1;

    let track = |origin: *const T, strides: &[isize]| Track {
        origin: Origin(origin.cast_mut()),
        starts: Walk::new(&kept[..shape.len()], strides, lead),
        stride: strides[axis],
    };
    let follow = |operand, view: TensorRef<'_, T>| {
        view.broadcast_as(operand, shape).map(|view| track(view.as_ptr(), view.strides()))
    };
    let x = match &job.x {
        Input::View(view) => follow(Operand::A, *view)?,
        Input::Scalar(value) => track(value, &[0; MAX_RANK]),
        Input::Output => track(origin, lead),
    };
    let weight = job.weight.map(|weight| follow(Operand::Scale, weight)).transpose()?;
    let bias = job.bias.map(|bias| follow(Operand::Bias, bias)).transpose()?;
    let (results, count) = (track(origin, lead), out.geometry().count());
    if count == 0 {
        return Ok(());
    }

    let (lines, step, isa, norm) = (count / len, TASK.div_ceil(len), settings.isa(), job.norm);
    let threads = threads::worth(count.saturating_mul(size_of::<T>()) / 4, settings.max_threads());
    threads::spread(threads, lines.div_ceil(step), &|task| {
        let tracks = [Some(&x), Some(&results), weight.as_ref(), bias.as_ref()];
        let mut cursors =
            tracks.map(|track| track.map(|track| (track, track.starts.cursor(task * step))));
        for _ in 0..step.min(lines - task * step) {
            let strands = cursors.each_mut().map(|cursor| {
                let (track, cursor) = cursor.as_mut()?;
                let first = track.origin.0.wrapping_offset(cursor.offset());
                cursor.skip(1);
                Some(Strand { first, stride: track.stride })
            });
            if let [Some(x), Some(out), weight, bias] = strands {
                let line = Line { isa, len, x, out, weight, bias };
                // SAFETY: settings name an instruction set of this processor. These are the same
                // line of each operand, which no other task has.
                unsafe {
                    enter(
                        isa,
                        #[inline(always)]
                        || line.normalize(norm),
                    );
                }
            }
        }
    });
    Ok(())
}

/// One operand's part of a line.
#[derive(Clone, Copy)]
struct Strand<T> {
    first: *mut T,
    stride: isize,
}

impl<T> Strand<T> {
    #[inline(always)]
    fn at(self, block: &Range<usize>) -> *mut T {
        advance(self.first, self.stride, block.start).cast_mut()
    }
}

/// It is valid if the processor has `isa`, each strand has `len` elements, and those of the output
/// are ours alone. They may be those of `x`.
#[derive(Clone, Copy)]
struct Line<T> {
    isa: Isa,
    len: usize,
    x: Strand<T>,
    out: Strand<T>,
    weight: Option<Strand<T>>,
    bias: Option<Strand<T>>,
}

/// Each method needs the line to be valid.
impl<T: Real + Number> Line<T> {
    #[inline(always)]
    unsafe fn normalize(&self, norm: Norm) {
        // SAFETY: the line is valid.
        unsafe {
            match norm {
                Norm::Softmax => self.softmax(),
                Norm::Deviation { centres, epsilon } => self.standardize(centres, epsilon),
            }
        }
    }

    #[inline(always)]
    unsafe fn softmax(&self) {
        let (Self { isa, x, out, .. }, mut stage) = (*self, Stage::new());
        let (mut peak, mut total) = (T::narrow(f64::NEG_INFINITY), 0.0);
        // SAFETY: each block lies in the line and fits the stage. It is read before it is written.
        unsafe {
            for block in blocks(0..self.len, BLOCK, 0) {
                peak = rows::peak(
                    view(isa, x.at(&block), x.stride, stage.as_mut_ptr(), block.len()),
                    peak,
                );
            }
            for block in blocks(0..self.len, BLOCK, 0) {
                let values = gather(isa, x.at(&block), x.stride, stage.as_mut_ptr(), block.len());
                total += rows::exponentiate(values, peak).into();
                scatter(isa, values, out.at(&block), out.stride);
            }
            let total = T::narrow(total);
            self.write(out, |weight| weight / total);
        }
    }

    #[inline(always)]
    unsafe fn standardize(&self, centres: bool, epsilon: f64) {
        let mut scale = 1.0;
        loop {
            // SAFETY: the line is valid.
            unsafe {
                let centre = if centres { self.mean(|x| x * scale) } else { 0.0 };
                let deviation = |x: f64| x * scale - centre;
                let square = self.mean(|x| deviation(x) * deviation(x)) + epsilon * scale * scale;
                if SOUND_SQUARES.contains(&square) || scale != 1.0 {
                    let factor = square.sqrt().recip();
                    return self.write(self.x, |x| T::narrow(deviation(x.into()) * factor));
                }
                scale = if square < 1.0 { RESCUE } else { RESCUE.recip() };
            }
        }
    }

    /// The mean of a term for each element of `x`.
    #[inline(always)]
    unsafe fn mean(&self, term: impl Fn(f64) -> f64) -> f64 {
        let (Self { isa, x, .. }, mut stage, mut total) = (*self, Stage::new(), 0.0);
        for block in blocks(0..self.len, BLOCK, 0) {
            // SAFETY: the block lies in the line, and fits the stage.
            let values =
                unsafe { view(isa, x.at(&block), x.stride, stage.as_mut_ptr(), block.len()) };
            total += rows::sum(values, |x| term(x.into()));
        }
        total / self.len as f64
    }

    /// Sets the output to `function` of each element of `from`, with the weight and the bias.
    #[inline(always)]
    unsafe fn write(&self, from: Strand<T>, function: impl Fn(T) -> T) {
        let (Self { isa, out, .. }, mut stage, mut room) = (*self, Stage::new(), Stage::new());
        for block in blocks(0..self.len, BLOCK, 0) {
            // SAFETY: the block lies in the line and fits a stage. It is copied before it is written.
            unsafe {
                let values =
                    gather(isa, from.at(&block), from.stride, stage.as_mut_ptr(), block.len());
                values.iter_mut().for_each(|value| *value = function(*value));
                if let Some(weight) = self.weight {
                    let weights =
                        view(isa, weight.at(&block), weight.stride, room.as_mut_ptr(), block.len());
                    values
                        .iter_mut()
                        .zip(weights)
                        .for_each(|(value, &weight)| *value = *value * weight);
                }
                if let Some(bias) = self.bias {
                    let biases =
                        view(isa, bias.at(&block), bias.stride, room.as_mut_ptr(), block.len());
                    values.iter_mut().zip(biases).for_each(|(value, &bias)| *value = *value + bias);
                }
                scatter(isa, values, out.at(&block), out.stride);
            }
        }
    }
}
