//! An element-wise operation that is ready to run, and its arguments.

use super::Float;
use crate::{
    algorithms::elementwise::{Function, Input},
    error::{Error, Operand},
    gemm::Settings,
    options::Options,
    view::{InPlace, Tensor, TensorMut, TensorRef, geometry::broadcast_shapes, validate},
};

/// An argument of an element-wise function: a [`TensorRef`], a [`&Tensor`](Tensor), a scalar or
/// [`InPlace`].
///
/// ```
/// use batchgemm::{TensorRef, math};
///
/// let doubled = math::mul(2.0, TensorRef::new(&[1.0, 2.0], &[2])?).eval()?;
/// assert_eq!(math::sub(&doubled, 1.0).eval()?.as_slice(), [1.0, 3.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Argument<'a, T>(pub(super) Input<'a, T>);

impl<'a, T: Float> From<TensorRef<'a, T>> for Argument<'a, T> {
    fn from(view: TensorRef<'a, T>) -> Self {
        Self(Input::View(view))
    }
}

impl<'a, T: Float> From<&'a Tensor<T>> for Argument<'a, T> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        Self(Input::View(tensor.view()))
    }
}

impl<T: Float> From<T> for Argument<'_, T> {
    fn from(scalar: T) -> Self {
        Self(Input::Scalar(scalar))
    }
}

impl<T: Float> From<InPlace> for Argument<'_, T> {
    fn from(_: InPlace) -> Self {
        Self(Input::Output)
    }
}

/// What [`add`](super::add), [`exp`](super::exp) and their kin return. Nothing is checked or
/// computed until it is told where its result goes.
///
/// ```
/// use batchgemm::{Options, TensorMut, TensorRef, math};
///
/// let column = TensorRef::new(&[10.0, 20.0], &[2, 1])?;
/// let row = TensorRef::new(&[1.0, 2.0], &[2])?;
/// let table = math::add(column, row);
/// assert_eq!(table.eval()?.as_slice(), [11.0, 12.0, 21.0, 22.0]);
///
/// let mut data = [0.0; 4];
/// let out = TensorMut::new(&mut data, &[2, 2])?.transposed();
/// table.options(Options::new().threads(1)).write_to(out)?;
/// assert_eq!(data, [11.0, 21.0, 12.0, 22.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "an operation does nothing until `write_to` or `eval`"]
pub struct Elementwise<'a, T> {
    function: Function<T>,
    inputs: [Input<'a, T>; 2],
    options: Options,
}

impl<'a, T: Float> Elementwise<'a, T> {
    pub(super) fn binary(function: Function<T>, x: Argument<'a, T>, y: Argument<'a, T>) -> Self {
        let (function, inputs) = match (function, y.0) {
            // The commonest power is a product: as exact, and many times faster.
            (Function::Pow, Input::Scalar(y)) if T::to_double(y) == 2.0 => {
                (Function::Mul, [x.0, x.0])
            }
            _ => (function, [x.0, y.0]),
        };
        Self { function, inputs, options: Options::new() }
    }

    pub(super) fn unary(function: Function<T>, x: Argument<'a, T>) -> Self {
        Self::binary(function, x, T::default().into())
    }

    settings!(options);

    /// Computes the result into `out`, to whose shape the arguments are broadcast.
    ///
    /// # Errors
    /// If an argument does not broadcast to that shape, or a setting is bad or not available.
    /// Nothing is then written. The error calls the first argument A and the other B.
    pub fn write_to(self, out: TensorMut<'_, T>) -> Result<(), Error> {
        (T::engine().map)(self.function, &self.inputs, out, Settings::new(self.options)?)
    }

    /// Computes the result into a new row-major tensor.
    ///
    /// # Errors
    /// If the arguments do not broadcast against each other, one is [`InPlace`], the memory cannot
    /// be had, or a setting is bad or not available.
    pub fn eval(self) -> Result<Tensor<T>, Error> {
        let [x, y] = &self.inputs;
        let (x, y) = (x.own_shape()?, y.own_shape()?);
        let (shape, rank) = broadcast_shapes(x, y)
            .map_err(|axis| validate::mismatch((Operand::B, y), axis, (Operand::A, x)))?;
        // SAFETY: it writes all of its output. An argument that has a shape is not that output.
        unsafe { Tensor::written_by(&shape[..rank], |out| self.write_to(out)) }
    }
}
