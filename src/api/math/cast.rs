//! Conversions among `f32`, `f16` and `bf16`.

use core::marker::PhantomData;

use super::StorageOf;
use crate::{
    algorithms::elementwise,
    error::Error,
    gemm::Settings,
    options::Options,
    view::{Tensor, TensorMut, TensorRef},
};

/// What [`cast`] returns. Nothing is checked or computed until it is told where its result goes.
#[derive(Clone, Copy, Debug)]
#[must_use = "a cast does nothing until `write_to` or `eval`"]
pub struct Cast<'a, From, To> {
    x: TensorRef<'a, From>,
    options: Options,
    to: PhantomData<To>,
}

impl<From: StorageOf<f32>, To: StorageOf<f32>> Cast<'_, From, To> {
    settings!(options);

    /// Converts into `out`, to whose shape the argument is broadcast.
    ///
    /// # Errors
    /// If it does not broadcast to that shape, or a setting is bad or not available. Nothing is then
    /// written.
    pub fn write_to(self, out: TensorMut<'_, To>) -> Result<(), Error> {
        elementwise::cast(self.x, out, Settings::new(self.options)?)
    }

    /// Converts into a new row-major tensor.
    ///
    /// # Errors
    /// If the memory cannot be had, or a setting is bad or not available.
    pub fn eval(self) -> Result<Tensor<To>, Error> {
        // SAFETY: a cast writes all of its output, and reads none of it.
        unsafe { Tensor::written_by(self.x.shape(), |out| self.write_to(out)) }
    }
}

/// Converts among `f32`, `f16` and `bf16`, to the nearest value and to the even one at a tie. What is
/// too large becomes infinite. The result's type is that of the output.
///
/// ```
/// use batchgemm::{Tensor, TensorRef, math};
/// use half::f16;
///
/// let narrow: Tensor<f16> = math::cast(TensorRef::new(&[2049.0_f32, 1e5], &[2])?).eval()?;
/// let wide: Tensor<f32> = math::cast(&narrow).eval()?;
/// assert_eq!(wide.as_slice(), [2048.0, f32::INFINITY]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn cast<'a, From: StorageOf<f32>, To: StorageOf<f32>>(
    x: impl Into<TensorRef<'a, From>>,
) -> Cast<'a, From, To> {
    Cast { x: x.into(), options: Options::new(), to: PhantomData }
}
