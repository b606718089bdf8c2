//! Softmax, layer norm and RMS norm.

use super::{Argument, Float};
use crate::{
    algorithms::{
        elementwise::Input,
        normalize::{Norm, Normalize},
    },
    error::Error,
    gemm::Settings,
    options::Options,
    view::{Tensor, TensorMut, TensorRef},
};

/// What [`softmax`], [`layer_norm`] and [`rms_norm`] return: a normalisation of each line along the
/// last axis, or [along another](Self::along). Nothing is checked or computed until it is told where
/// its result goes.
///
/// A line's bits do not depend on the other lines, on strides or on threads.
///
/// ```
/// use batchgemm::{TensorMut, TensorRef, math::{self, InPlace}};
///
/// let mut x = [1.0, 3.0, -5.0, 5.0];
/// let (weight, bias) = (TensorRef::new(&[2.0, 3.0], &[2])?, TensorRef::new(&[0.5], &[1])?);
/// math::layer_norm(InPlace, 0.0).weight(weight).bias(bias).write_to(TensorMut::new(&mut x, &[2, 2])?)?;
/// assert_eq!(x, [-1.5, 3.5, -1.5, 3.5]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "a normalisation does nothing until `write_to` or `eval`"]
pub struct Normalization<'a, T> {
    job: Normalize<'a, T>,
    several_axes: bool,
    options: Options,
}

impl<'a, T: Float> Normalization<'a, T> {
    fn new(norm: Norm, x: Input<'a, T>) -> Self {
        let job = Normalize { norm, x, axis: None, weight: None, bias: None };
        Self { job, several_axes: false, options: Options::new() }
    }

    /// Takes the lines along `axis` of the result. A second call makes the normalisation an error.
    pub fn along(mut self, axis: usize) -> Self {
        self.several_axes = self.job.axis.replace(axis).is_some();
        self
    }

    /// Multiplies the normalised values by `weight`, which broadcasts to the shape of the result.
    pub fn weight(mut self, weight: impl Into<TensorRef<'a, T>>) -> Self {
        self.job.weight = Some(weight.into());
        self
    }

    /// Adds `bias`, which broadcasts in the same way, last of all.
    pub fn bias(mut self, bias: impl Into<TensorRef<'a, T>>) -> Self {
        self.job.bias = Some(bias.into());
        self
    }

    settings!(options);

    /// Computes the result into `out`, to whose shape the argument is broadcast.
    ///
    /// # Errors
    /// If there is no such axis, more than one was named, an operand does not broadcast to that
    /// shape, epsilon is negative or not finite, or a setting is bad or not available. Nothing is
    /// then written.
    pub fn write_to(self, out: TensorMut<'_, T>) -> Result<(), Error> {
        if self.several_axes {
            let reason = "`along` was called twice, but a normalisation takes one axis";
            return Err(Error::Unsupported { reason });
        }
        (T::engine().normalize)(&self.job, out, Settings::new(self.options)?)
    }

    /// Computes the result into a new row-major tensor.
    ///
    /// # Errors
    /// As [`Self::write_to`]; if the argument is [`InPlace`](super::InPlace); and if the memory cannot
    /// be had.
    pub fn eval(self) -> Result<Tensor<T>, Error> {
        // SAFETY: it writes all of its output. An argument that has a shape is not that output.
        unsafe { Tensor::written_by(self.job.x.own_shape()?, |out| self.write_to(out)) }
    }
}

/// `exp(x) / Σ exp(x)`, which does not overflow. A line that holds NaN or positive infinity, or only
/// negative infinities, gives NaN.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[700.0, 700.0, 3.0, f32::NEG_INFINITY], &[2, 2])?;
/// assert_eq!(math::softmax(x).eval()?.as_slice(), [0.5, 0.5, 1.0, 0.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn softmax<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Normalization<'a, T> {
    Normalization::new(Norm::Softmax, x.into().0)
}

/// `(x - mean) / √(variance + epsilon)`. The variance is the mean of the squared deviations. Neither
/// overflows, and a large mean costs no accuracy. See [`Normalization`] for an example.
pub fn layer_norm<'a, T: Float>(x: impl Into<Argument<'a, T>>, epsilon: T) -> Normalization<'a, T> {
    Normalization::new(
        Norm::Deviation { centres: true, epsilon: T::to_double(epsilon) },
        x.into().0,
    )
}

/// `x / √(mean(x²) + epsilon)`. The mean does not overflow.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[4.0, 0.0, 0.0, 0.0], &[4])?;
/// assert_eq!(math::rms_norm(x, 0.0).eval()?.as_slice(), [2.0, 0.0, 0.0, 0.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn rms_norm<'a, T: Float>(x: impl Into<Argument<'a, T>>, epsilon: T) -> Normalization<'a, T> {
    Normalization::new(
        Norm::Deviation { centres: false, epsilon: T::to_double(epsilon) },
        x.into().0,
    )
}
