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
pub(crate) use kernel::Function;

use crate::{
    error::{Error, Operand},
    gemm::Settings,
    simd::float::Real,
    view::{MAX_RANK, TensorMut, TensorRef},
};

/// How many elements a kernel takes at a time.
const LANES: usize = 16;

/// Sets `out` to `function(x, y)`, with both broadcast to its shape.
pub(crate) fn map<T: Real>(
    function: Function<T>,
    [x, y]: &[Input<'_, T>; 2],
    mut out: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    let (x, y) = (x.broadcast(Operand::A, &out)?, y.broadcast(Operand::B, &out)?);
    let cycles = function.cycles(out.geometry().count());
    // SAFETY: each input is borrowed or is the output, and the kernel is given valid rows.
    unsafe {
        let kernel = |rows: &driver::Rows<T>| kernel::apply(function, rows, settings);
        Ok(driver::in_rows([(x.0, &x.1), (y.0, &y.1)], &mut out, (cycles, settings), &kernel)?)
    }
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
