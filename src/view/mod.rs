//! Borrowed strided tensors, the owned result, and the one validator behind them.

pub(crate) mod copy;
pub(crate) mod geometry;
mod owned;
mod tensor_mut;
mod tensor_ref;
pub(crate) mod validate;

pub use owned::Tensor;
pub use tensor_mut::TensorMut;
pub use tensor_ref::TensorRef;

/// The most axes that a view can have.
pub(crate) const MAX_RANK: usize = 8;
