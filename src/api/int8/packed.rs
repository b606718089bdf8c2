//! Constant 8-bit right operands, packed once.

use core::fmt;

use crate::{
    byte::Byte,
    error::Error,
    gemm::{Settings, schedule::narrow::prepack_bytes},
    options::Options,
    problem::{Panels, Right, Shared},
    view::{Tensor, TensorRef},
};

/// A copy of a constant 8-bit matrix B, in the order that dot instructions read, with the sums of
/// its columns. Clones share one copy. On Arm, its products take the instruction set that it was packed
/// for, whatever their options say. See the [module](super) for an example.
#[derive(Clone)]
pub struct Packed {
    panels: Shared<Panels<u8>>,
    is_signed: bool,
}

impl Packed {
    /// Packs a `k` by `n` matrix with any strides.
    ///
    /// # Errors
    /// If `b` is not a matrix, the memory cannot be had, or the environment holds a bad setting.
    pub fn new<'a, B: Byte>(b: impl Into<TensorRef<'a, B>>) -> Result<Self, Error> {
        Self::new_with(Options::new(), b)
    }

    /// Packs for the instruction set in `options`.
    ///
    /// # Errors
    /// As [`Self::new`], and if `options` asks for something that is not available.
    pub fn new_with<'a, B: Byte>(
        options: Options,
        b: impl Into<TensorRef<'a, B>>,
    ) -> Result<Self, Error> {
        let panels = prepack_bytes(b.into().unsigned(), B::IS_SIGNED, Settings::new(options)?)?;
        Ok(Self { panels: Shared::new(panels), is_signed: B::IS_SIGNED })
    }

    /// `[k, n]`.
    #[must_use]
    pub fn shape(&self) -> &[usize] {
        &self.panels.shape
    }
}

impl fmt::Debug for Packed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Packed").field("shape", &self.panels.shape).finish_non_exhaustive()
    }
}

/// The B of an 8-bit product: a [`TensorRef`], or a reference to a [`Tensor`] or a [`Packed`], all of
/// which convert to it. See the [module](super) for an example.
#[derive(Clone, Copy, Debug)]
pub struct RightOperand<'a> {
    pub(super) bytes: Right<'a, u8>,
    pub(super) is_signed: bool,
}

impl<'a, B: Byte> From<TensorRef<'a, B>> for RightOperand<'a> {
    fn from(view: TensorRef<'a, B>) -> Self {
        Self { bytes: Right::View(view.unsigned()), is_signed: B::IS_SIGNED }
    }
}

impl<'a, B: Byte> From<&'a Tensor<B>> for RightOperand<'a> {
    fn from(tensor: &'a Tensor<B>) -> Self {
        tensor.view().into()
    }
}

impl<'a> From<&'a Packed> for RightOperand<'a> {
    fn from(packed: &'a Packed) -> Self {
        Self { bytes: Right::Packed(&packed.panels), is_signed: packed.is_signed }
    }
}
