//! Constant right operands, packed once.

use core::fmt;

use crate::{
    api::element::Element,
    error::Error,
    gemm::Settings,
    options::Options,
    problem::{Panels, Right, Shared},
    view::{Tensor, TensorRef},
};

/// A copy of a constant matrix B, in the order that the native kernels read fastest.
///
/// It stands for B in [`Product`](crate::Product), [`matmul`](crate::matmul),
/// [`affine`](crate::affine) and plans. Clones share one copy. The order depends on the processor,
/// so it lives in memory only.
///
/// ```
/// use batchgemm::{Packed, Product, TensorRef};
///
/// // A linear layer stores its weights as (outputs, inputs).
/// let weights = Packed::new(TensorRef::new(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[3, 2])?.transposed())?;
/// assert_eq!(weights.shape(), [2, 3]);
///
/// let x = TensorRef::new(&[10.0, 1.0], &[1, 2])?;
/// assert_eq!(Product::new(x, &weights).eval()?.as_slice(), [12.0, 34.0, 56.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone)]
pub struct Packed<T> {
    pub(super) panels: Shared<Panels<T>>,
}

impl<T: Element> Packed<T> {
    /// Packs a `k` by `n` matrix with any strides.
    ///
    /// # Errors
    /// If `b` is not a matrix, the memory cannot be had, or the environment holds a bad setting.
    pub fn new<'a>(b: impl Into<TensorRef<'a, T>>) -> Result<Self, Error> {
        Self::new_with(Options::new(), b)
    }

    /// Packs for the instruction set in `options`. Products with the result run natively on that
    /// instruction set, whatever their own options say.
    ///
    /// # Errors
    /// As [`Self::new`], and if `options` asks for something that is not available.
    pub fn new_with<'a>(options: Options, b: impl Into<TensorRef<'a, T>>) -> Result<Self, Error> {
        Ok(Self {
            panels: Shared::new((T::planning().prepack)(b.into(), Settings::new(options)?)?),
        })
    }
}

impl<T> Packed<T> {
    /// `[k, n]`.
    #[must_use]
    pub fn shape(&self) -> &[usize] {
        &self.panels.shape
    }
}

impl<T> fmt::Debug for Packed<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Packed").field("shape", &self.panels.shape).finish_non_exhaustive()
    }
}

/// The B of a product: a [`TensorRef`], or a reference to a [`Tensor`], a [`Packed`] or a
/// [`PackedStack`](crate::PackedStack). All convert to it.
#[derive(Clone, Copy, Debug)]
pub struct RightOperand<'a, T>(pub(super) Right<'a, T>);

impl<'a, T> From<TensorRef<'a, T>> for RightOperand<'a, T> {
    fn from(view: TensorRef<'a, T>) -> Self {
        Self(Right::View(view))
    }
}

impl<'a, T> From<&'a Tensor<T>> for RightOperand<'a, T> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        tensor.view().into()
    }
}

impl<'a, T> From<&'a Packed<T>> for RightOperand<'a, T> {
    fn from(packed: &'a Packed<T>) -> Self {
        Self(Right::Packed(&packed.panels))
    }
}
