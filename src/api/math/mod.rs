//! What surrounds the products of a model: element-wise functions, reductions, normalisations and
//! [`Attention`], for `f32` and `f64` on views of any strides.
//!
//! A function only describes an operation. `write_to` computes it into a view, and `eval` into a
//! new [`Tensor`](crate::Tensor). An argument is a tensor, a scalar, or [`InPlace`] for what the
//! output holds. Shapes broadcast by NumPy's rules.
//!
//! ```
//! use batchgemm::{TensorMut, math::{self, InPlace}};
//!
//! // Centre each row, in place.
//! let mut data = [7.0_f32, 7.0, 3.0, 5.0];
//! let x = TensorMut::new(&mut data, &[2, 2])?;
//! let means = math::mean(x.view()).along(1).keep_dims().eval()?;
//! math::sub(InPlace, &means).write_to(x)?;
//! assert_eq!(data, [0.0, 0.0, -1.0, 1.0]);
//! # Ok::<(), batchgemm::Error>(())
//! ```
//!
//! - [`exp`], [`log`], [`log1p`], [`tanh`] and [`pow`] are within 4 ulps of the standard library.
//!   [`erf`], [`sigmoid`] and [`silu`] are within 4 ε, relatively. [`gelu`] and [`gelu_tanh`] are
//!   within 6 ε, and for a negative x about as much more as rounding x itself costs. The other
//!   element-wise functions give exactly what Rust's operators do.
//! - Any number of threads gives the same bits.
//! - NaN propagates, through maxima and minima too.
//! - Bad input is an [`Error`](crate::Error), and nothing has been written.

mod argmax;
mod attention;
#[cfg(feature = "half")]
mod cast;
mod compare;
mod elementwise;
mod float;
mod functions;
mod normalization;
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
pub use argmax::{Argmax, argmax};
pub use attention::Attention;
#[cfg(feature = "half")]
pub use cast::{Cast, cast};
pub use elementwise::{Argument, Elementwise};
pub use float::{Float, StorageOf};
pub use functions::{
    add, add_scaled, div, erf, exp, gelu, gelu_tanh, log, log1p, maximum, minimum, mul, neg, pow,
    rsqrt, sigmoid, silu, sqrt, sub, sub_scaled, tanh,
};
pub use normalization::{Normalization, layer_norm, rms_norm, softmax};
pub use reduction::{Reduction, max, mean, min, norm, prod, sum};

pub use crate::view::InPlace;
