//! Cuts strided tensors into the contiguous runs that kernels take, and shares them among threads.
//!
//! Where a tensor is cut, and in which order partial results meet, depends on its shape and
//! strides alone. That is why any number of threads gives the same bits.

mod argmax;
#[cfg(feature = "half")]
mod cast;
mod cursor;
mod map;
mod normalize;
mod product;
mod reduce;
mod statistic;

pub(crate) use argmax::argmax;
#[cfg(feature = "half")]
pub(crate) use cast::cast;
pub(crate) use map::{Input, map};
pub(crate) use normalize::{Norm, Normalize, normalize};
pub(crate) use reduce::{reduce, reduced_shape};
pub(crate) use statistic::Statistic;

use crate::parallel::Extent;

/// The fewest elements in a task: enough to hide the cost of finding them.
const GRAIN: usize = 1 << 10;

/// Lines of `len` elements.
fn lines(count: usize, len: usize) -> Extent {
    Extent { grain: GRAIN.div_ceil(len.max(1)), ..Extent::new(count) }
}

/// The address of a view's element at index zero, which tasks on several threads share.
#[derive(Clone, Copy)]
struct Origin<T>(*mut T);

// SAFETY: tasks write disjoint elements through it, and read none that another task writes.
unsafe impl<T: Send + Sync> Sync for Origin<T> {}
