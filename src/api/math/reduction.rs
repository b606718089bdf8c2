//! The reductions.

use super::Float;
use crate::{
    algorithms::reduction::{Statistic, reduced_shape},
    error::{Error, Operand},
    gemm::Settings,
    options::Options,
    view::{MAX_RANK, Tensor, TensorMut, TensorRef, validate},
};

/// What [`sum`], [`max`] and their kin return: a reduction over all elements, or
/// [along one axis](Self::along). Nothing is checked or computed until it is told where its
/// result goes.
///
/// ```
/// use batchgemm::{Options, TensorMut, TensorRef, math};
///
/// let x = TensorRef::new(&[1.0, 2.0, 3.0, 4.0, 5.0, 6.0], &[2, 3])?;
/// assert_eq!(math::sum(x).options(Options::new().threads(1)).item()?, 21.0);
///
/// let rows = math::sum(x).along(1).keep_dims().eval()?;
/// assert_eq!((rows.shape(), rows.as_slice()), (&[2, 1][..], &[6.0, 15.0][..]));
///
/// let mut columns = [0.0; 3];
/// math::sum(x).along(0).write_to(TensorMut::new(&mut columns, &[3])?)?;
/// assert_eq!(columns, [5.0, 7.0, 9.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "a reduction does nothing until `write_to`, `eval` or `item`"]
pub struct Reduction<'a, T> {
    statistic: Statistic,
    x: TensorRef<'a, T>,
    axis: Option<usize>,
    several_axes: bool,
    keep_dims: bool,
    pub(super) options: Options,
}

impl<'a, T: Float> Reduction<'a, T> {
    fn new(statistic: Statistic, x: TensorRef<'a, T>) -> Self {
        let options = Options::new();
        Self { statistic, x, axis: None, several_axes: false, keep_dims: false, options }
    }

    /// Reduces only `axis`, in place of all axes. A second call makes the reduction an error.
    pub fn along(self, axis: usize) -> Self {
        Self { axis: Some(axis), several_axes: self.axis.is_some(), ..self }
    }

    /// Leaves each reduced axis in the result, with length one, so that the result broadcasts
    /// against the input.
    pub fn keep_dims(self) -> Self {
        Self { keep_dims: true, ..self }
    }

    settings!(options);

    /// Computes the result into `out`, which has exactly its shape.
    ///
    /// # Errors
    /// If there is no such axis, more than one was named, `out` has another shape, a maximum or
    /// minimum is asked of no elements, the order of a norm is negative or NaN, or a setting is bad
    /// or not available. Nothing is then written.
    pub fn write_to(self, out: TensorMut<'_, T>) -> Result<(), Error> {
        let reduce = T::engine().reduce;
        self.write_with(out, |x, axis, out, settings| {
            reduce(self.statistic, x, axis, out, settings)
        })
    }

    /// Computes the result into a new row-major tensor.
    ///
    /// # Errors
    /// As [`Self::write_to`], and if the memory cannot be had.
    pub fn eval(self) -> Result<Tensor<T>, Error> {
        self.eval_with(|out| self.write_to(out))
    }

    /// Computes a result that has one element, and returns that.
    ///
    /// # Errors
    /// As [`Self::write_to`], and if the result has another number of elements.
    pub fn item(self) -> Result<T, Error> {
        self.item_with(|out| self.write_to(out))
    }

    /// Checks the shape of `out`, and gives it to `reduce` with the reduced axes in place.
    pub(super) fn write_with<R>(
        self,
        out: TensorMut<'_, R>,
        reduce: impl FnOnce(
            TensorRef<'_, T>,
            Option<usize>,
            TensorMut<'_, R>,
            Settings,
        ) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let settings = Settings::new(self.options)?;
        let (shape, rank) = self.shape()?;
        validate::same_shape(Operand::Output, out.shape(), &shape[..rank])?;
        let (shape, rank) = self.keep_dims().shape()?;
        reduce(self.x, self.axis, out.reshaped(&shape[..rank])?, settings)
    }

    pub(super) fn eval_with<R: Copy + Default>(
        self,
        write: impl FnOnce(TensorMut<'_, R>) -> Result<(), Error>,
    ) -> Result<Tensor<R>, Error> {
        let (shape, rank) = self.shape()?;
        let mut result = Tensor::zeros(&shape[..rank])?;
        write(result.view_mut())?;
        Ok(result)
    }

    pub(super) fn item_with<R: Copy + Default>(
        self,
        write: impl FnOnce(TensorMut<'_, R>) -> Result<(), Error>,
    ) -> Result<R, Error> {
        let (_, rank) = self.shape()?;
        let mut item = [R::default()];
        write(TensorMut::new(&mut item, &[1; MAX_RANK][..rank])?)?;
        Ok(item[0])
    }

    /// The shape of the result, and its rank.
    fn shape(&self) -> Result<([usize; MAX_RANK], usize), Error> {
        if self.several_axes {
            let reason = "`along` was called twice, but a reduction takes one axis or all";
            return Err(Error::Unsupported { reason });
        }
        let (mut shape, rank) =
            (reduced_shape(self.x.geometry(), self.axis)?, self.x.shape().len());
        Ok(match self.axis {
            _ if self.keep_dims => (shape, rank),
            None => (shape, 0),
            Some(axis) => {
                shape[axis..].rotate_left(1);
                (shape, rank - 1)
            }
        })
    }
}

/// The sum: zero for no elements. It is formed pairwise in `f64`, and rounded at the end.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[3.0, 0.0, -4.0, 5.0], &[4])?;
/// assert_eq!(math::sum(x).item()?, 4.0);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn sum<'a, T: Float>(x: impl Into<TensorRef<'a, T>>) -> Reduction<'a, T> {
    Reduction::new(Statistic::Sum, x.into())
}

/// The product: one for no elements.
///
/// It is formed in `f64` with the exponent kept apart, and rounded at the end. So it overflows or
/// vanishes only if the product itself does, in whatever order the factors come.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[3.0, 0.0, -4.0, 5.0], &[4])?;
/// assert_eq!(math::prod(x.sliced(0, 2..)?).item()?, -20.0);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn prod<'a, T: Float>(x: impl Into<TensorRef<'a, T>>) -> Reduction<'a, T> {
    Reduction::new(Statistic::Product, x.into())
}

/// The [`sum`] divided by the number of elements: NaN for none.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[3.0, 0.0, -4.0, 5.0], &[4])?;
/// assert_eq!(math::mean(x).item()?, 1.0);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn mean<'a, T: Float>(x: impl Into<TensorRef<'a, T>>) -> Reduction<'a, T> {
    Reduction::new(Statistic::Mean, x.into())
}

/// The greatest element, or NaN if any is. For no elements it is an error.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[3.0, 0.0, -4.0, 5.0], &[4])?;
/// assert_eq!(math::max(x).item()?, 5.0);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn max<'a, T: Float>(x: impl Into<TensorRef<'a, T>>) -> Reduction<'a, T> {
    Reduction::new(Statistic::Max, x.into())
}

/// The least element, or NaN if any is. For no elements it is an error.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[3.0, 0.0, -4.0, 5.0], &[4])?;
/// assert_eq!(math::min(x).item()?, -4.0);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn min<'a, T: Float>(x: impl Into<TensorRef<'a, T>>) -> Reduction<'a, T> {
    Reduction::new(Statistic::Min, x.into())
}

/// The vector norm `(Σ |x|^p)^(1/p)`: zero for no elements.
///
/// With `p` zero it counts the elements that are not zero, NaN among them, and with `p` infinite
/// it is the greatest magnitude. It overflows or vanishes only if the norm itself does.
///
/// For `p` between zero and one the root magnifies rounding: the relative error is about
/// `f64::EPSILON / p`, and no digit is left once `p` is as small as `f64::EPSILON`.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[3.0, 0.0, -4.0], &[3])?;
/// assert_eq!(math::norm(x, 0.0).item()?, 2.0);
/// assert_eq!(math::norm(x, 2.0).item()?, 5.0);
/// assert_eq!(math::norm(x, f32::INFINITY).item()?, 4.0);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn norm<'a, T: Float>(x: impl Into<TensorRef<'a, T>>, p: T) -> Reduction<'a, T> {
    Reduction::new(Statistic::Norm(T::to_double(p)), x.into())
}
