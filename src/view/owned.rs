//! The owned result.

use alloc::vec::Vec;
use core::fmt;

use super::{TensorMut, TensorRef, geometry::Geometry};
use crate::error::{Error, Operand};

/// A row-major tensor that owns its elements: what [`Product::eval`](crate::Product::eval) returns.
///
/// ```
/// use batchgemm::{Product, Tensor, TensorRef, matmul};
///
/// let p = TensorRef::new(&[1, 2, 3, 4], &[2, 2])?;
/// let square = Product::new(p, p).eval()?;
/// assert_eq!((square.shape(), square.as_slice()), (&[2, 2][..], &[7, 10, 15, 22][..]));
///
/// let mut cube = Tensor::zeros(&[2, 2])?;
/// matmul(square.view(), p, cube.view_mut())?;
/// assert_eq!(cube.into_vec(), [37, 54, 81, 118]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, PartialEq)]
pub struct Tensor<T> {
    /// As many elements as `geometry`, which is dense, has positions.
    data: Vec<T>,
    geometry: Geometry,
}

impl<T> Tensor<T> {
    /// A tensor filled with `T::default()`, which is zero for every element type.
    ///
    /// # Errors
    /// If the memory cannot be had, the size overflows, or there are more than 8 axes.
    pub fn zeros(shape: &[usize]) -> Result<Self, Error>
    where
        T: Clone + Default,
    {
        let geometry = Geometry::dense(Operand::Output, shape)?;
        let mut data = Vec::new();
        data.try_reserve_exact(geometry.count())
            .map_err(|_| Error::Allocation { shape: shape.to_vec() })?;
        data.resize(geometry.count(), T::default());
        Ok(Self { data, geometry })
    }

    /// The length of each axis.
    #[must_use]
    pub fn shape(&self) -> &[usize] {
        self.geometry.shape()
    }

    /// The elements in row-major order.
    #[must_use]
    pub fn as_slice(&self) -> &[T] {
        &self.data
    }

    #[cfg(feature = "mixed")]
    pub(crate) fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.data
    }

    /// Takes the elements, in row-major order.
    #[must_use]
    pub fn into_vec(self) -> Vec<T> {
        self.data
    }

    /// Lends the tensor as an operand.
    #[must_use]
    pub fn view(&self) -> TensorRef<'_, T> {
        // SAFETY: the geometry names exactly the elements of `data`, which is borrowed.
        unsafe { TensorRef::assemble(self.data.as_ptr(), self.geometry) }
    }

    /// Lends the tensor as an output.
    #[must_use]
    pub fn view_mut(&mut self) -> TensorMut<'_, T> {
        // SAFETY: the geometry names each element of `data` once, and `data` is borrowed mutably.
        unsafe { TensorMut::assemble(self.data.as_mut_ptr(), self.geometry) }
    }
}

impl<'a, T> From<&'a Tensor<T>> for TensorRef<'a, T> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        tensor.view()
    }
}

impl<T: fmt::Debug> fmt::Debug for Tensor<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Tensor")
            .field("shape", &self.shape())
            .field("data", &self.data)
            .finish()
    }
}
