//! The strided record behind every view, and the rearrangements that cost no copy.

use core::{
    fmt,
    ops::{Bound, RangeBounds},
};

use super::{
    MAX_RANK, validate,
    walk::{Axis, Nest},
};
use crate::error::{Error, Operand};

/// A shape and its strides.
pub(crate) type Strided<'a> = (&'a [usize], &'a [isize]);

/// Where the elements of a tensor lie in a buffer.
///
/// Every value has passed [`Geometry::strided`] or names a subset of the elements of one that
/// has: no offset is negative or overflows. Strides that no index can multiply (on an axis of
/// length one, or in an empty tensor) are zero, so that nothing downstream can depend on them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Geometry {
    offset: usize,
    rank: usize,
    shape: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

impl Geometry {
    /// A row-major array without gaps.
    pub fn dense(operand: Operand, shape: &[usize]) -> Result<Self, Error> {
        validate::rank(operand, shape, 0, MAX_RANK)?;
        validate::count(operand, shape)?;
        let mut strides = [0; MAX_RANK];
        let mut stride = 1;
        for (axis, &len) in shape.iter().enumerate().rev() {
            strides[axis] = stride;
            stride *= len as isize;
        }
        Self::strided(Some(0), shape, &strides[..shape.len()])
    }

    /// An array whose element at index zero lies at `offset`, or, for `None`, whose lowest
    /// element lies at the start of the buffer.
    pub fn strided(
        offset: Option<usize>,
        shape: &[usize],
        strides: &[isize],
    ) -> Result<Self, Error> {
        validate::rank(Operand::View, shape, 0, MAX_RANK)?;
        if shape.len() != strides.len() {
            return Err(Error::StrideCount { shape: shape.to_vec(), strides: strides.to_vec() });
        }
        let reach = validate::reach(Operand::View, shape, strides)?;
        let offset = offset.filter(|_| reach.forward > 0).unwrap_or(reach.back);
        if offset < reach.back {
            return Err(Error::BeforeBuffer { offset, reach: reach.back });
        }
        if isize::try_from(offset.saturating_add(reach.forward)).is_err() {
            return Err(validate::overflow(Operand::View, shape));
        }
        let rank = shape.len();
        let mut geometry = Self { offset, rank, shape: [1; MAX_RANK], strides: [0; MAX_RANK] };
        geometry.shape[..rank].copy_from_slice(shape);
        geometry.strides[..rank].copy_from_slice(strides);
        Ok(geometry.without_unused_strides())
    }

    fn without_unused_strides(mut self) -> Self {
        let empty = self.is_empty();
        for (stride, &len) in self.strides.iter_mut().zip(&self.shape) {
            if empty || len == 1 {
                *stride = 0;
            }
        }
        if empty {
            self.offset = 0;
        }
        self
    }

    /// Where the element at index zero lies.
    #[inline]
    pub fn offset(&self) -> usize {
        self.offset
    }

    #[inline]
    pub fn shape(&self) -> &[usize] {
        &self.shape[..self.rank]
    }

    #[inline]
    pub fn strides(&self) -> &[isize] {
        &self.strides[..self.rank]
    }

    #[inline]
    pub fn is_empty(&self) -> bool {
        self.shape.contains(&0)
    }

    /// The elements lie side by side, in row-major order.
    pub fn is_contiguous(&self) -> bool {
        self.is_empty() || matches!(*self.loops(), [Axis { len: 1, .. } | Axis { strides: 1, .. }])
    }

    /// The number of elements.
    #[inline]
    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The length of the shortest buffer that holds every element.
    pub fn buffer_len(&self) -> usize {
        if self.is_empty() {
            return 0;
        }
        let axes = self.shape().iter().zip(self.strides());
        let forward: usize = axes.map(|(&len, &stride)| (len - 1) * stride.max(0) as usize).sum();
        self.offset + forward + 1
    }

    /// Where the element at `index` lies, if there is one.
    pub fn position(&self, index: &[usize]) -> Option<usize> {
        let inside = index.len() == self.rank && index.iter().zip(self.shape).all(|(&i, n)| i < n);
        inside.then(|| {
            let steps = index.iter().zip(self.strides).map(|(&i, stride)| i as isize * stride);
            self.offset.wrapping_add_signed(steps.sum())
        })
    }

    /// The fewest loops that visit the elements in row-major order.
    fn loops(&self) -> Nest<isize> {
        let axes = self.shape().iter().zip(self.strides()).rev();
        Nest::new(axes.map(|(&len, &strides)| Axis { len, strides }))
    }

    /// Where each element lies, in row-major order.
    pub fn positions(self) -> impl ExactSizeIterator<Item = usize> {
        let (loops, mut next, mut indices) = (self.loops(), self.offset as isize, [0; MAX_RANK]);
        (0..self.count()).map(move |_| loops.step(&mut next, &mut indices, 1) as usize)
    }

    /// The length of `axis`.
    pub fn axis_len(&self, axis: usize) -> Result<usize, Error> {
        let shape = self.shape();
        shape.get(axis).copied().ok_or_else(|| Error::Axis { axis, shape: shape.to_vec() })
    }

    /// The length and the stride of the axis that has `inside` others after it, as broadcasting
    /// sees them.
    #[inline]
    pub fn axis_from_end(&self, inside: usize) -> (usize, isize) {
        let axis = self.rank.checked_sub(inside + 1);
        axis.map_or((1, 0), |axis| (self.shape[axis], self.strides[axis]))
    }

    /// The `Debug` form of a view.
    pub fn describe(&self, name: &str, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct(name)
            .field("shape", &self.shape())
            .field("strides", &self.strides())
            .finish_non_exhaustive()
    }

    pub fn transposed(mut self) -> Self {
        if let Some(rows) = self.rank.checked_sub(2) {
            self.shape.swap(rows, rows + 1);
            self.strides.swap(rows, rows + 1);
        }
        self
    }

    pub fn permuted(self, axes: &[usize]) -> Result<Self, Error> {
        if axes.len() != self.rank || !(0..self.rank).all(|axis| axes.contains(&axis)) {
            return Err(Error::Permutation { axes: axes.to_vec(), shape: self.shape().to_vec() });
        }
        let mut permuted = self;
        for (to, &from) in axes.iter().enumerate() {
            permuted.shape[to] = self.shape[from];
            permuted.strides[to] = self.strides[from];
        }
        Ok(permuted)
    }

    pub fn sliced(mut self, axis: usize, range: impl RangeBounds<usize>) -> Result<Self, Error> {
        let len = self.axis_len(axis)?;
        let start = match range.start_bound() {
            Bound::Included(&start) => start,
            Bound::Excluded(&start) => start.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(&end) => end.saturating_add(1),
            Bound::Excluded(&end) => end,
            Bound::Unbounded => len,
        };
        if start > end || end > len {
            return Err(Error::Range { axis, start, end, shape: self.shape().to_vec() });
        }
        if start < end {
            self.offset = self.offset.wrapping_add_signed(start as isize * self.strides[axis]);
        }
        self.shape[axis] = end - start;
        Ok(self.without_unused_strides())
    }

    pub fn stepped(mut self, axis: usize, step: isize) -> Result<Self, Error> {
        let len = self.axis_len(axis)?;
        if step == 0 {
            return Err(Error::ZeroStep { axis });
        }
        if step < 0 {
            let last = len.saturating_sub(1) as isize;
            self.offset = self.offset.wrapping_add_signed(last * self.strides[axis]);
        }
        self.shape[axis] = len.div_ceil(step.unsigned_abs());
        // It wraps only for a step that leaves one element, whose stride is then dropped.
        self.strides[axis] = self.strides[axis].wrapping_mul(step);
        Ok(self.without_unused_strides())
    }

    pub fn selected(self, axis: usize, index: usize) -> Result<Self, Error> {
        let mut selected = self.sliced(axis, index..=index)?;
        selected.shape[axis..].rotate_left(1);
        selected.strides[axis..].rotate_left(1);
        selected.rank -= 1;
        Ok(selected)
    }

    pub fn unsqueezed(mut self, axis: usize) -> Result<Self, Error> {
        validate::rank(Operand::View, self.shape(), 0, MAX_RANK - 1)?;
        if axis > self.rank {
            return Err(Error::Axis { axis, shape: self.shape().to_vec() });
        }
        // The unused tail of the arrays holds axes of length one.
        self.shape[axis..].rotate_right(1);
        self.strides[axis..].rotate_right(1);
        self.rank += 1;
        Ok(self)
    }

    /// Repeats elements, by NumPy's rules, to fill `shape`.
    pub fn broadcast(self, operand: Operand, shape: &[usize]) -> Result<Self, Error> {
        let strides = self.broadcast_strides(operand, shape)?;
        Self::strided(Some(self.offset), shape, &strides[..shape.len()])
    }

    /// The strides along the axes of `shape`, if this broadcasts to it.
    #[inline]
    pub fn broadcast_strides(
        &self,
        operand: Operand,
        shape: &[usize],
    ) -> Result<[isize; MAX_RANK], Error> {
        self.check_broadcast(operand, shape)?;
        let mut strides = [0; MAX_RANK];
        strides[shape.len() - self.rank..shape.len()].copy_from_slice(self.strides());
        Ok(strides)
    }

    /// Whether this broadcasts to `shape`, which may have more elements than any view.
    #[inline]
    pub fn check_broadcast(&self, operand: Operand, shape: &[usize]) -> Result<(), Error> {
        validate::rank(operand, shape, 0, MAX_RANK)?;
        let Some(added) = shape.len().checked_sub(self.rank) else {
            return Err(validate::wrong_shape(operand, 0, self.shape(), shape));
        };
        let misfit = |&axis: &usize| ![1, shape[added + axis]].contains(&self.shape[axis]);
        match (0..self.rank).find(misfit) {
            Some(axis) => Err(validate::wrong_shape(operand, axis, self.shape(), shape)),
            None => Ok(()),
        }
    }

    /// Gives the same elements, in the same row-major order, another shape.
    pub fn reshaped(self, shape: &[usize]) -> Result<Self, Error> {
        let dense = Self::dense(Operand::View, shape)?;
        let refusal = || Error::Reshape {
            shape: self.shape().to_vec(),
            strides: self.strides().to_vec(),
            target: shape.to_vec(),
        };
        if dense.count() != self.count() {
            return Err(refusal());
        }
        if self.is_empty() {
            return Ok(dense);
        }
        // From the inside out, the new axes divide up one evenly strided loop after another.
        let (mut loops, mut rest, mut strides) = (self.loops(), Axis::UNIT, [0; MAX_RANK]);
        for (axis, &len) in shape.iter().enumerate().rev() {
            if rest.len == 1 {
                rest = loops.take(|_| true);
            }
            if rest.len % len != 0 {
                return Err(refusal());
            }
            strides[axis] = rest.strides;
            rest = Axis { len: rest.len / len, strides: rest.strides.wrapping_mul(len as isize) };
        }
        Self::strided(Some(self.offset), shape, &strides[..shape.len()])
    }
}

/// The shape that two shapes broadcast to by NumPy's rules, and its rank; or the axis of `right`
/// that does not fit. Neither may have more than [`MAX_RANK`] axes.
pub(crate) fn broadcast_shapes(
    left: &[usize],
    right: &[usize],
) -> Result<([usize; MAX_RANK], usize), usize> {
    let rank = left.len().max(right.len());
    let mut shape = [1; MAX_RANK];
    shape[rank - left.len()..rank].copy_from_slice(left);
    for (axis, (len, &other)) in shape[rank - right.len()..].iter_mut().zip(right).enumerate() {
        if *len == 1 {
            *len = other;
        } else if other != 1 && other != *len {
            return Err(axis);
        }
    }
    Ok((shape, rank))
}
