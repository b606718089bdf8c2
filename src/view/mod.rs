//! Borrowed strided tensors, the owned result, the one validator behind them, and the one walker
//! over their strides.

pub(crate) mod geometry;
pub(crate) mod grid;
mod owned;
pub(crate) mod relayout;
mod tensor_mut;
mod tensor_ref;
pub(crate) mod tiling;
pub(crate) mod validate;
pub(crate) mod walk;

pub use owned::Tensor;
pub use tensor_mut::TensorMut;
pub use tensor_ref::TensorRef;

/// As an operand, what the output holds before the call. The B of a [`Chain`](crate::Chain) may be
/// this, and so may an argument of a function in `math`.
///
/// ```
/// use batchgemm::{Chain, InPlace, TensorMut, TensorRef};
///
/// let (swap, mut x) = (TensorRef::new(&[0, 1, 1, 0], &[2, 2])?, [1, 2, 3, 4]);
/// Chain::new(swap, InPlace, swap).write_to(TensorMut::new(&mut x, &[2, 2])?)?;
/// assert_eq!(x, [4, 3, 2, 1]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InPlace;

/// The most axes that a view can have.
pub(crate) const MAX_RANK: usize = 8;
