//! Reduces each *line* of a tensor to one value. A line is what lies along one axis, or everything.
//!
//! Where a line is cut, and in which order its partial results meet, depends on its shape and
//! strides alone. That is why any number of threads gives the same bits.

mod argmax;
mod driver;
mod fold;
mod product;
mod statistic;

pub(crate) use argmax::argmax;
pub(crate) use driver::reduce;
pub(crate) use statistic::Statistic;

use crate::{
    error::{Error, Operand},
    view::{MAX_RANK, TensorMut, TensorRef, cursor::Track, geometry::Geometry, validate},
};

/// The shape of `x` with length one for `axis`, or for every axis if there is none.
pub(crate) fn reduced_shape(x: &Geometry, axis: Option<usize>) -> Result<[usize; MAX_RANK], Error> {
    let mut shape = [1; MAX_RANK];
    if let Some(axis) = axis {
        x.axis_len(axis)?;
        shape[..x.shape().len()].copy_from_slice(x.shape());
        shape[axis] = 1;
    }
    Ok(shape)
}

/// The lines of a checked reduction. It lives no longer than its operands are borrowed.
struct Lines<T, R = T> {
    count: usize,
    /// The elements in each.
    len: usize,
    /// The elements of one line. From another of the `starts`, it gives those of another.
    line: Track<T>,
    starts: Track<T>,
    /// In step with the `starts`.
    results: Track<R>,
}

impl<T, R> Lines<T, R> {
    /// The lines of `x` along `axis`, each in the order that `lead` gives a [`Track`]. `out` must
    /// have the [`reduced_shape`].
    #[inline]
    fn new(
        statistic: Statistic,
        x: &TensorRef<'_, T>,
        (axis, lead): (Option<usize>, &[isize]),
        out: &mut TensorMut<'_, R>,
    ) -> Result<Self, Error> {
        let (shape, strides) = (x.shape(), x.strides());
        let kept = &reduced_shape(x.geometry(), axis)?[..shape.len()];
        validate::same_shape(Operand::Output, out.shape(), kept)?;
        let (mut line, reduced) =
            ([1; MAX_RANK], axis.map_or(0..shape.len(), |axis| axis..axis + 1));
        line[reduced.clone()].copy_from_slice(&shape[reduced]);
        statistic.check(&line, shape)?;

        let line = Track::new(x.as_ptr(), &line, strides, lead);
        let starts = Track::new(line.first, kept, strides, strides);
        let results = Track::new(out.as_mut_ptr(), kept, out.strides(), strides);
        Ok(Self { count: starts.loops.count(), len: line.loops.count(), line, starts, results })
    }
}
