//! Reduces each *line* of a tensor to one value. A line is what lies along one axis, or everything.
//!
//! Where a line is cut, and in which order its partial results meet, depends on its shape and
//! strides alone. That is why any number of threads gives the same bits.

mod argmax;
mod driver;
mod fold;
mod lines;
mod product;
mod runs;
mod statistic;

pub(crate) use argmax::argmax;
pub(crate) use driver::reduce;
pub(crate) use statistic::Statistic;

use crate::{
    error::Error,
    view::{MAX_RANK, geometry::Geometry},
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
