//! The place of the maximum.

use super::{Float, Reduction, max};
use crate::{
    error::Error,
    view::{Tensor, TensorMut, TensorRef},
};

/// What [`argmax`] returns: a [`Reduction`] whose results are indices.
#[derive(Clone, Copy, Debug)]
#[must_use = "a reduction does nothing until `write_to`, `eval` or `item`"]
pub struct Argmax<'a, T>(Reduction<'a, T>);

impl<T: Float> Argmax<'_, T> {
    /// As [`Reduction::along`].
    pub fn along(self, axis: usize) -> Self {
        Self(self.0.along(axis))
    }

    /// As [`Reduction::keep_dims`].
    pub fn keep_dims(self) -> Self {
        Self(self.0.keep_dims())
    }

    settings!(0.options);

    /// As [`Reduction::write_to`].
    ///
    /// # Errors
    /// As those of a maximum.
    pub fn write_to(self, out: TensorMut<'_, usize>) -> Result<(), Error> {
        self.0.write_with(out, T::engine().argmax)
    }

    /// As [`Reduction::eval`].
    ///
    /// # Errors
    /// As those of a maximum.
    pub fn eval(self) -> Result<Tensor<usize>, Error> {
        self.0.eval_with(|out| self.write_to(out))
    }

    /// As [`Reduction::item`].
    ///
    /// # Errors
    /// As those of a maximum.
    pub fn item(self) -> Result<usize, Error> {
        self.0.item_with(|out| self.write_to(out))
    }
}

/// The index of the first greatest element, or of the first NaN if there is one. Without an axis, it
/// counts the elements in row-major order. For no elements it is an error.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[3.0, 0.0, 5.0, 5.0], &[2, 2])?;
/// assert_eq!(math::argmax(x).item()?, 2);
/// assert_eq!(math::argmax(x).along(0).eval()?.as_slice(), [1, 1]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn argmax<'a, T: Float>(x: impl Into<TensorRef<'a, T>>) -> Argmax<'a, T> {
    Argmax(max(x))
}
