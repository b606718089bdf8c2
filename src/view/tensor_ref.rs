//! The shared view.

use core::{fmt, marker::PhantomData, ops::RangeBounds, slice};

use super::{geometry::Geometry, validate};
use crate::error::{Error, Operand};

/// A borrowed tensor of up to 8 axes with any strides: negative, zero or overlapping.
///
/// Strides count elements. Rearranging a view never copies.
///
/// ```
/// use batchgemm::TensorRef;
///
/// // Two tokens, each a row that holds two heads of three values.
/// let data: Vec<f32> = (0..12).map(|value| value as f32).collect();
/// let heads = TensorRef::new(&data, &[2, 6])?.reshaped(&[2, 2, 3])?.permuted(&[1, 0, 2])?;
/// assert_eq!(heads.strides(), [3, 6, 1]);
///
/// let second = heads.selected(0, 1)?.sliced(1, 1..)?.stepped(0, -1)?.transposed();
/// assert!(second.iter().eq(&[10.0, 4.0, 11.0, 5.0]));
/// assert_eq!(second.unsqueezed(0)?.broadcast(&[5, 2, 2])?.get(&[4, 1, 0]), Some(&11.0));
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub struct TensorRef<'a, T> {
    /// Every position of `geometry` from here may be read for `'a`. The gaps may not.
    buffer: *const T,
    geometry: Geometry,
    borrow: PhantomData<&'a [T]>,
}

// SAFETY: it gives the same access as `&[T]`.
unsafe impl<T: Sync> Send for TensorRef<'_, T> {}
// SAFETY: it gives the same access as `&[T]`.
unsafe impl<T: Sync> Sync for TensorRef<'_, T> {}

impl<T> Copy for TensorRef<'_, T> {}

impl<T> Clone for TensorRef<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<'a, T> TensorRef<'a, T> {
    /// Views the start of `data` as a row-major tensor.
    ///
    /// # Errors
    /// If `data` is too short, the extent overflows, or there are more than 8 axes.
    pub fn new(data: &'a [T], shape: &[usize]) -> Result<Self, Error> {
        Self::over(data, Geometry::dense(Operand::View, shape)?)
    }

    /// Views `data` with any strides. The element at index zero is `data[offset]`.
    ///
    /// # Errors
    /// If an element would lie outside `data`, the extent overflows, there are more than 8 axes,
    /// or `shape` and `strides` differ in length.
    ///
    /// ```
    /// let reversed = batchgemm::TensorRef::with_strides(&[1, 2, 3, 4], 3, &[2, 2], &[-2, -1])?;
    /// assert!(reversed.iter().eq(&[4, 3, 2, 1]));
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn with_strides(
        data: &'a [T],
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self, Error> {
        Self::over(data, Geometry::strided(Some(offset), shape, strides)?)
    }

    /// Views memory that another library describes. `origin` points to the element at index zero.
    ///
    /// # Errors
    /// If the extent overflows, there are more than 8 axes, or `shape` and `strides` differ in
    /// length.
    ///
    /// # Safety
    /// The elements must lie in one allocation, be aligned and initialised, and not be written
    /// during `'a`. `origin` must be allowed to reach them all, as a pointer made from a reference
    /// to one element is not. Nothing is asked of the gaps between them.
    ///
    /// ```
    /// let data = [1, 2, 3];
    /// // SAFETY: elements 0 and 2 are in `data`, which outlives the view.
    /// let ends = unsafe { batchgemm::TensorRef::from_raw_parts(data.as_ptr(), &[2], &[2]) }?;
    /// assert!(ends.iter().eq(&[1, 3]));
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub unsafe fn from_raw_parts(
        origin: *const T,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self, Error> {
        let geometry = Geometry::strided(None, shape, strides)?;
        // SAFETY: the caller vouches for these very elements.
        Ok(unsafe { Self::assemble(origin.wrapping_sub(geometry.offset()), geometry) })
    }

    fn over(data: &'a [T], geometry: Geometry) -> Result<Self, Error> {
        validate::holds(Operand::View, geometry.buffer_len(), data.len())?;
        // SAFETY: every position was just found to lie in `data`.
        Ok(unsafe { Self::assemble(data.as_ptr(), geometry) })
    }

    /// A row-major view without memory.
    ///
    /// # Safety
    /// None of its elements may be read.
    pub(crate) unsafe fn nowhere(shape: &[usize]) -> Result<Self, Error> {
        // SAFETY: a view follows its address only to read.
        Ok(unsafe { Self::assemble(core::ptr::dangling(), Geometry::dense(Operand::View, shape)?) })
    }

    /// # Safety
    /// Every position of `geometry` from `buffer` must be readable, and unwritten, for `'a`.
    pub(super) unsafe fn assemble(buffer: *const T, geometry: Geometry) -> Self {
        Self { buffer, geometry, borrow: PhantomData }
    }

    /// `geometry` is a rearrangement of this view's, so it names no new element.
    fn rearranged(self, geometry: Geometry) -> Self {
        Self { geometry, ..self }
    }

    pub(crate) fn geometry(&self) -> &Geometry {
        &self.geometry
    }

    /// The length of each axis.
    #[must_use]
    pub fn shape(&self) -> &[usize] {
        self.geometry.shape()
    }

    /// The stride of each axis, in elements. It is zero on an axis of length one, and on every
    /// axis of an empty view.
    #[must_use]
    pub fn strides(&self) -> &[isize] {
        self.geometry.strides()
    }

    /// The address of the element at index zero.
    #[must_use]
    pub fn as_ptr(&self) -> *const T {
        self.buffer.wrapping_add(self.geometry.offset())
    }

    /// The element at `index`, or `None` if there is none.
    #[must_use]
    pub fn get(&self, index: &[usize]) -> Option<&'a T> {
        // SAFETY: it is a position of the geometry.
        self.geometry.position(index).map(|position| unsafe { &*self.buffer.add(position) })
    }

    /// The elements as a slice, if they lie side by side in row-major order.
    ///
    /// ```
    /// let x = batchgemm::TensorRef::new(&[1, 2, 3, 4], &[2, 2])?;
    /// assert_eq!(x.selected(0, 1)?.as_slice(), Some(&[3, 4][..]));
    /// assert_eq!(x.selected(1, 1)?.as_slice(), None);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    #[must_use]
    pub fn as_slice(&self) -> Option<&'a [T]> {
        self.geometry.is_contiguous().then(|| match self.geometry.count() {
            // The address of an empty view may be null.
            0 => &[],
            // SAFETY: the positions of a contiguous geometry are exactly these.
            len => unsafe { slice::from_raw_parts(self.as_ptr(), len) },
        })
    }

    /// The elements in row-major order.
    pub fn iter(self) -> impl ExactSizeIterator<Item = &'a T> {
        self.geometry.positions().map(move |position| {
            // Captured whole, so that the iterator is `Send` where the view is.
            let view = &self;
            // SAFETY: it is a position of the geometry.
            unsafe { &*view.buffer.add(position) }
        })
    }

    /// Exchanges the last two axes. A vector stays as it is.
    #[must_use]
    pub fn transposed(self) -> Self {
        self.rearranged(self.geometry.transposed())
    }

    /// Reorders the axes: new axis `i` is old axis `axes[i]`.
    ///
    /// # Errors
    /// If `axes` does not name each axis once.
    pub fn permuted(self, axes: &[usize]) -> Result<Self, Error> {
        Ok(self.rearranged(self.geometry.permuted(axes)?))
    }

    /// Keeps a range of one axis.
    ///
    /// # Errors
    /// If there is no such axis, or the range is not within it.
    pub fn sliced(self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self, Error> {
        Ok(self.rearranged(self.geometry.sliced(axis, range)?))
    }

    /// Keeps every `step`-th index of one axis. A negative step starts from the end.
    ///
    /// # Errors
    /// If there is no such axis, or the step is zero.
    pub fn stepped(self, axis: usize, step: isize) -> Result<Self, Error> {
        Ok(self.rearranged(self.geometry.stepped(axis, step)?))
    }

    /// Keeps one index of an axis, and drops the axis.
    ///
    /// # Errors
    /// If there is no such axis or index.
    pub fn selected(self, axis: usize, index: usize) -> Result<Self, Error> {
        Ok(self.rearranged(self.geometry.selected(axis, index)?))
    }

    /// Inserts an axis of length one, which becomes axis `axis`.
    ///
    /// # Errors
    /// If `axis` is above the rank, or there are 8 axes already.
    pub fn unsqueezed(self, axis: usize) -> Result<Self, Error> {
        Ok(self.rearranged(self.geometry.unsqueezed(axis)?))
    }

    /// Gives the elements, in row-major order, another shape.
    ///
    /// # Errors
    /// If the element counts differ, the new shape would need a copy, or it has more than 8 axes.
    pub fn reshaped(self, shape: &[usize]) -> Result<Self, Error> {
        Ok(self.rearranged(self.geometry.reshaped(shape)?))
    }

    /// Repeats the view to fill `shape`, by NumPy's rules.
    ///
    /// # Errors
    /// If it does not broadcast to `shape`, or `shape` overflows or has more than 8 axes.
    pub fn broadcast(self, shape: &[usize]) -> Result<Self, Error> {
        Ok(self.rearranged(self.geometry.broadcast(Operand::View, shape)?))
    }
}

/// Compares shapes and elements, whatever the strides.
///
/// ```
/// use batchgemm::TensorRef;
///
/// let x = TensorRef::new(&[1, 2, 3, 4], &[2, 2])?;
/// assert_eq!(x.transposed(), TensorRef::new(&[1, 3, 2, 4], &[2, 2])?);
/// assert_ne!(x.transposed(), x);
/// assert_ne!(x.reshaped(&[4])?, x);
/// # Ok::<(), batchgemm::Error>(())
/// ```
impl<T: PartialEq> PartialEq for TensorRef<'_, T> {
    fn eq(&self, other: &Self) -> bool {
        self.shape() == other.shape() && self.iter().eq(other.iter())
    }
}

impl<T> fmt::Debug for TensorRef<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.geometry.describe("TensorRef", formatter)
    }
}

#[cfg(feature = "mixed")]
impl<'a, T: crate::byte::Byte> TensorRef<'a, T> {
    /// The same bytes, without their sign.
    pub(crate) fn unsigned(self) -> TensorRef<'a, u8> {
        // SAFETY: `T` is `u8` or `i8`, so each position holds a readable byte.
        unsafe { TensorRef::assemble(self.buffer.cast(), self.geometry) }
    }
}
