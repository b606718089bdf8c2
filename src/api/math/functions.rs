//! The element-wise functions.

use super::{Argument, Elementwise, Float};
use crate::algorithms::elementwise::Function;

/// `x + y`.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[1.0, 2.0], &[2])?;
/// assert_eq!(math::add(x, 0.5).eval()?.as_slice(), [1.5, 2.5]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn add<'a, T: Float>(
    x: impl Into<Argument<'a, T>>,
    y: impl Into<Argument<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::binary(Function::Add, x.into(), y.into())
}

/// `x - y`.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[1.0, 2.0], &[2])?;
/// assert_eq!(math::sub(1.0, x).eval()?.as_slice(), [0.0, -1.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn sub<'a, T: Float>(
    x: impl Into<Argument<'a, T>>,
    y: impl Into<Argument<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::binary(Function::Sub, x.into(), y.into())
}

/// `x * y`.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[1.0, 2.0], &[2])?;
/// assert_eq!(math::mul(x, x).eval()?.as_slice(), [1.0, 4.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn mul<'a, T: Float>(
    x: impl Into<Argument<'a, T>>,
    y: impl Into<Argument<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::binary(Function::Mul, x.into(), y.into())
}

/// `x / y`.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[1.0, 2.0], &[2])?;
/// assert_eq!(math::div(x, 4.0).eval()?.as_slice(), [0.25, 0.5]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn div<'a, T: Float>(
    x: impl Into<Argument<'a, T>>,
    y: impl Into<Argument<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::binary(Function::Div, x.into(), y.into())
}

/// `x` to the power `y`, with the special cases of [`f64::powf`].
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[-3.0, 0.5], &[2])?;
/// assert_eq!(math::pow(x, 2.0).eval()?.as_slice(), [9.0, 0.25]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn pow<'a, T: Float>(
    x: impl Into<Argument<'a, T>>,
    y: impl Into<Argument<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::binary(Function::Pow, x.into(), y.into())
}

/// The greater of `x` and `y`, or NaN if either is. Of two zeros it may be either.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[-1.0, 2.0], &[2])?;
/// assert_eq!(math::maximum(x, 0.0).eval()?.as_slice(), [0.0, 2.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn maximum<'a, T: Float>(
    x: impl Into<Argument<'a, T>>,
    y: impl Into<Argument<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::binary(Function::Maximum, x.into(), y.into())
}

/// The lesser of `x` and `y`, or NaN if either is. Of two zeros it may be either.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[-1.0, 2.0], &[2])?;
/// assert_eq!(math::minimum(x, 0.0).eval()?.as_slice(), [-1.0, 0.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn minimum<'a, T: Float>(
    x: impl Into<Argument<'a, T>>,
    y: impl Into<Argument<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::binary(Function::Minimum, x.into(), y.into())
}

/// `x + scale * y`, with the product rounded before it is added.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[1.0, 2.0], &[2])?;
/// assert_eq!(math::add_scaled(1.0, 10.0, x).eval()?.as_slice(), [11.0, 21.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn add_scaled<'a, T: Float>(
    x: impl Into<Argument<'a, T>>,
    scale: T,
    y: impl Into<Argument<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::binary(Function::AddScaled(scale), x.into(), y.into())
}

/// `x - scale * y`, with the product rounded before it is subtracted.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[1.0, 2.0], &[2])?;
/// assert_eq!(math::sub_scaled(x, 0.25, x).eval()?.as_slice(), [0.75, 1.5]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn sub_scaled<'a, T: Float>(
    x: impl Into<Argument<'a, T>>,
    scale: T,
    y: impl Into<Argument<'a, T>>,
) -> Elementwise<'a, T> {
    Elementwise::binary(Function::SubScaled(scale), x.into(), y.into())
}

/// `-x`.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[1.0, -2.0], &[2])?;
/// assert_eq!(math::neg(x).eval()?.as_slice(), [-1.0, 2.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn neg<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Neg, x.into())
}

/// The square root: NaN below zero.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[4.0, 9.0], &[2])?;
/// assert_eq!(math::sqrt(x).eval()?.as_slice(), [2.0, 3.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn sqrt<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Sqrt, x.into())
}

/// e to the power `x`.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[0.0, f32::NEG_INFINITY], &[2])?;
/// assert_eq!(math::exp(x).eval()?.as_slice(), [1.0, 0.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn exp<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Exp, x.into())
}

/// The natural logarithm: NaN below zero.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[1.0, 0.0], &[2])?;
/// assert_eq!(math::log(x).eval()?.as_slice(), [0.0, f32::NEG_INFINITY]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn log<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Log, x.into())
}

/// The natural logarithm of `1 + x`, accurate near zero too.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[1e-30, -1.0], &[2])?;
/// assert_eq!(math::log1p(x).eval()?.as_slice(), [1e-30, f64::NEG_INFINITY]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn log1p<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Log1p, x.into())
}

/// The hyperbolic tangent.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[0.0, -100.0], &[2])?;
/// assert_eq!(math::tanh(x).eval()?.as_slice(), [0.0, -1.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn tanh<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Tanh, x.into())
}

/// `1 / sqrt(x)`, with the root rounded first.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[4.0, 0.0], &[2])?;
/// assert_eq!(math::rsqrt(x).eval()?.as_slice(), [0.5, f32::INFINITY]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn rsqrt<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Rsqrt, x.into())
}

/// The error function, within 4 ε, relatively.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[0.0, -100.0], &[2])?;
/// assert_eq!(math::erf(x).eval()?.as_slice(), [0.0, -1.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn erf<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Erf, x.into())
}

/// [`Activation::Gelu`](crate::Activation::Gelu), with the bits that it has in a product.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[-1e4, 0.0, 100.0], &[3])?;
/// assert_eq!(math::gelu(x).eval()?.as_slice(), [0.0, 0.0, 100.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn gelu<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Gelu, x.into())
}

/// [`Activation::GeluTanh`](crate::Activation::GeluTanh), with the bits that it has in a product.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[-1e4, 0.0, 100.0], &[3])?;
/// assert_eq!(math::gelu_tanh(x).eval()?.as_slice(), [0.0, 0.0, 100.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn gelu_tanh<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::GeluTanh, x.into())
}

/// [`Activation::Silu`](crate::Activation::Silu), with the bits that it has in a product.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[-1e4, 0.0, 100.0], &[3])?;
/// assert_eq!(math::silu(x).eval()?.as_slice(), [0.0, 0.0, 100.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn silu<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Silu, x.into())
}

/// [`Activation::Sigmoid`](crate::Activation::Sigmoid), with the bits that it has in a product.
///
/// ```
/// # use batchgemm::{TensorRef, math};
/// let x = TensorRef::new(&[-1e4, 0.0, 100.0], &[3])?;
/// assert_eq!(math::sigmoid(x).eval()?.as_slice(), [0.0, 0.5, 1.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn sigmoid<'a, T: Float>(x: impl Into<Argument<'a, T>>) -> Elementwise<'a, T> {
    Elementwise::unary(Function::Sigmoid, x.into())
}
