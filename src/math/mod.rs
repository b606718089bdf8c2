//! Element-wise functions and reductions of `f32` and `f64`, on views of any strides.
//!
//! A function only describes an operation. `write_to` computes it into a view, and `eval` into a
//! new [`Tensor`](crate::Tensor). An argument is a tensor, a scalar, or [`InPlace`] for what the
//! output holds. Shapes broadcast by NumPy's rules.
//!
//! ```
//! use batchgemm::{TensorMut, math::{self, InPlace}};
//!
//! // The softmax of each row, in place.
//! let mut data = [7.0_f32, 7.0, 3.0, f32::NEG_INFINITY];
//! let mut x = TensorMut::new(&mut data, &[2, 2])?;
//! let peak = math::max(x.view()).along(1).keep_dims().eval()?;
//! math::sub(InPlace, &peak).write_to(x.view_mut())?;
//! math::exp(InPlace).write_to(x.view_mut())?;
//! let total = math::sum(x.view()).along(1).keep_dims().eval()?;
//! math::div(InPlace, &total).write_to(x)?;
//! assert_eq!(data, [0.5, 0.5, 1.0, 0.0]);
//! # Ok::<(), batchgemm::Error>(())
//! ```
//!
//! - [`exp`], [`log`], [`log1p`], [`tanh`] and [`pow`] are within 4 ulps of the standard library.
//!   The other element-wise functions give exactly what Rust's operators do.
//! - Any number of threads gives the same bits.
//! - NaN propagates, through maxima and minima too.
//! - Bad input is an [`Error`](crate::Error), and nothing has been written.

#[cfg(doctest)]
#[doc = include_str!("../../docs/math.md")]
struct Manual;

// The layers, from the ground up. Only the first two hold `unsafe`.
mod kernel;

mod walk;

mod float;

mod compare;
mod elementwise;
mod functions;
mod reduction;

/// The version of `approx` whose traits [`Tensor`](crate::Tensor) and
/// [`TensorRef`](crate::TensorRef) implement. Tensors of different shapes are never near.
///
/// ```
/// use batchgemm::{TensorRef, math::{self, approx::assert_relative_eq}};
///
/// let x = TensorRef::new(&[0.1, 20.0], &[2])?;
/// let back = math::exp(&math::log(x).eval()?).eval()?;
/// assert_relative_eq!(back.view(), x, max_relative = 1e-14);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub use approx;
pub use elementwise::{Argument, Elementwise, InPlace};
pub use float::Float;
pub use functions::{
    add, add_scaled, div, exp, log, log1p, maximum, minimum, mul, neg, pow, sqrt, sub, sub_scaled,
    tanh,
};
pub use reduction::{Reduction, max, mean, min, norm, prod, sum};
