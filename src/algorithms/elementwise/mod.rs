//! Functions of each element, or of each pair of elements, of strided tensors.
//!
//! The driver cuts the tensors into contiguous rows, and stages what does not lie in such rows. The
//! kernels are written once, in plain Rust that the compiler vectorises for each instruction set.

#[cfg(feature = "half")]
mod cast;
mod driver;
mod kernel;
#[cfg(vendor = "mkl")]
mod mkl;

#[cfg(feature = "half")]
pub(crate) use cast::cast;
pub(crate) use driver::map;
pub(crate) use kernel::Function;

use crate::{
    error::{Error, Operand},
    parallel::Extent,
    view::{MAX_RANK, TensorMut, TensorRef},
};

/// How many elements a loop takes at a time. It is the same for every instruction set, so that
/// sums are too.
pub(super) const LANES: usize = 16;
/// The fewest elements in a task: enough to hide the cost of finding them.
const GRAIN: usize = 1 << 10;

/// `count` items of `len` elements each, to be shared among tasks.
pub(super) fn items_of(count: usize, len: usize) -> Extent {
    Extent { grain: GRAIN.div_ceil(len.max(1)), ..Extent::new(count) }
}

/// Where the values of an operand come from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Input<'a, T> {
    View(TensorRef<'a, T>),
    Scalar(T),
    Output,
}

impl<T> Input<'_, T> {
    /// The shape that it gives a new result.
    pub fn own_shape(&self) -> Result<&[usize], Error> {
        match self {
            Self::View(view) => Ok(view.shape()),
            Self::Scalar(_) => Ok(&[]),
            Self::Output => Err(Error::Unsupported {
                reason: "an argument is `InPlace`, but a new tensor holds nothing to work on",
            }),
        }
    }

    /// Its element at index zero, and its strides when it is broadcast to the shape of `out`.
    #[inline]
    pub(super) fn broadcast(
        &self,
        operand: Operand,
        out: &TensorMut<'_, T>,
    ) -> Result<(*const T, [isize; MAX_RANK]), Error> {
        let view = match self {
            Self::View(view) => view,
            Self::Scalar(value) => return Ok((value, [0; MAX_RANK])),
            Self::Output => &out.view(),
        };
        Ok((view.as_ptr(), view.geometry().broadcast_strides(operand, out.shape())?))
    }
}
