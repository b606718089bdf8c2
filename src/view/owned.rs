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
        let (mut data, geometry) = Self::reserve(shape)?;
        data.resize(geometry.count(), T::default());
        Ok(Self { data, geometry })
    }

    /// Takes `data` as the elements, in row-major order.
    ///
    /// # Errors
    /// If `data` does not have exactly the elements of `shape`, or there are more than 8 axes.
    ///
    /// ```
    /// let mut x = batchgemm::Tensor::from_vec(vec![1, 2, 3, 4], &[2, 2])?;
    /// x.as_mut_slice()[3] = 0;
    /// assert_eq!(x.view().transposed().to_tensor()?.into_vec(), [1, 3, 2, 0]);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn from_vec(data: Vec<T>, shape: &[usize]) -> Result<Self, Error> {
        let geometry = Geometry::dense(Operand::View, shape)?;
        let (needed, len) = (geometry.count(), data.len());
        if needed != len {
            return Err(Error::ElementCount { shape: shape.to_vec(), needed, len });
        }
        Ok(Self { data, geometry })
    }

    /// A tensor whose memory is not initialised before `write` gets it.
    ///
    /// # Safety
    /// `write` must neither read nor drop an element that it has not written, and must have written
    /// them all if it succeeds.
    pub(crate) unsafe fn written_by(
        shape: &[usize],
        write: impl FnOnce(TensorMut<'_, T>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (mut data, geometry) = Self::reserve(shape)?;
        // SAFETY: the geometry names each reserved element once, and `write` initialises them.
        unsafe {
            write(TensorMut::assemble(data.as_mut_ptr(), geometry))?;
            data.set_len(geometry.count());
        }
        Ok(Self { data, geometry })
    }

    fn reserve(shape: &[usize]) -> Result<(Vec<T>, Geometry), Error> {
        let (mut data, geometry) = (Vec::new(), Geometry::dense(Operand::Output, shape)?);
        data.try_reserve_exact(geometry.count())
            .map_err(|_| Error::Allocation { shape: shape.to_vec() })?;
        Ok((data, geometry))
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

    /// The elements in row-major order, to change them.
    #[must_use]
    pub fn as_mut_slice(&mut self) -> &mut [T] {
        &mut self.data
    }

    /// As [`TensorRef::get`].
    #[must_use]
    pub fn get(&self, index: &[usize]) -> Option<&T> {
        self.data.get(self.geometry.position(index)?)
    }

    /// As [`TensorMut::get_mut`].
    #[must_use]
    pub fn get_mut(&mut self, index: &[usize]) -> Option<&mut T> {
        self.data.get_mut(self.geometry.position(index)?)
    }

    /// As [`TensorMut::fill`].
    pub fn fill(&mut self, value: T)
    where
        T: Copy,
    {
        self.data.fill(value);
    }

    /// As [`TensorMut::copy_from`].
    ///
    /// # Errors
    /// If `source` does not broadcast to this shape.
    pub fn copy_from<'a>(&mut self, source: impl Into<TensorRef<'a, T>>) -> Result<(), Error>
    where
        T: Copy + 'a,
    {
        self.view_mut().copy_from(source)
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

impl<T: Copy> TensorRef<'_, T> {
    /// Copies the elements into a new row-major tensor. See [`Tensor::from_vec`] for an example.
    ///
    /// # Errors
    /// If the memory cannot be had.
    pub fn to_tensor(self) -> Result<Tensor<T>, Error> {
        // SAFETY: a copy writes every element, and reads none.
        unsafe { Tensor::written_by(self.shape(), |mut out| out.copy_from(self)) }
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
