//! The product of three factors.

use alloc::vec::Vec;
use core::fmt;

use crate::{
    algorithms::chain,
    api::element::Element,
    error::Error,
    gemm::Settings,
    options::{Activation, Options},
    problem::{Addends, ProductOptions, chain::ViewChain},
    view::{InPlace, Tensor, TensorMut, TensorRef},
};

/// A product of three factors: `activation(alpha * scale * A B C + beta * input + bias)`.
///
/// The last two axes of each factor are a matrix, and those before them broadcast. Whichever of
/// `A B` and `B C` is cheaper comes first. It is formed for a few small items or for some rows of a
/// large one at a time, and is used while it is in the cache. For half floats it is kept in `f32`.
///
/// B may be [`InPlace`]: what the output holds. A large item then needs room for all of its
/// intermediate. Scalars, addends, the activation and conjugation are as in a
/// [`Product`](crate::Product).
///
/// ```
/// use batchgemm::{Chain, InPlace, TensorMut, TensorRef};
///
/// // P <- F P F' + Q, for two covariances that share F and Q.
/// let f = TensorRef::new(&[1.0, 1.0, 0.0, 1.0], &[2, 2])?;
/// let q = TensorRef::new(&[0.5, 0.0, 0.0, 0.5], &[2, 2])?;
/// let mut p = [1.0, 0.0, 0.0, 1.0, 2.0, 0.0, 0.0, 0.0];
/// Chain::new(f, InPlace, f.transposed()).input(q).write_to(TensorMut::new(&mut p, &[2, 2, 2])?)?;
/// assert_eq!(p, [2.5, 1.0, 1.0, 1.5, 2.5, 0.0, 0.0, 0.5]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a chain does nothing until `write_to` or `eval`"]
pub struct Chain<'a, T: Element> {
    views: ViewChain<'a, T>,
    options: Options,
}

/// The B of a [`Chain`]: a [`TensorRef`], a [`&Tensor`](Tensor) or [`InPlace`].
///
/// ```
/// use batchgemm::{Chain, Tensor};
///
/// let x = Tensor::from_vec(vec![1, 1, 0, 1], &[2, 2])?;
/// assert_eq!(Chain::new(&x, &x, &x).eval()?.as_slice(), [1, 3, 0, 1]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct MiddleOperand<'a, T>(Option<TensorRef<'a, T>>);

impl<'a, T> From<TensorRef<'a, T>> for MiddleOperand<'a, T> {
    fn from(view: TensorRef<'a, T>) -> Self {
        Self(Some(view))
    }
}

impl<'a, T> From<&'a Tensor<T>> for MiddleOperand<'a, T> {
    fn from(tensor: &'a Tensor<T>) -> Self {
        Self(Some(tensor.view()))
    }
}

impl<T> From<InPlace> for MiddleOperand<'_, T> {
    fn from(_: InPlace) -> Self {
        Self(None)
    }
}

impl<'a, T: Element> Chain<'a, T> {
    /// `A B C`. Nothing is checked yet.
    pub fn new(
        a: impl Into<TensorRef<'a, T>>,
        b: impl Into<MiddleOperand<'a, T>>,
        c: impl Into<TensorRef<'a, T>>,
    ) -> Self {
        let (a, b, c) = (a.into(), b.into().0, c.into());
        let views = ViewChain {
            a,
            b,
            c,
            addends: Addends::NONE,
            options: ProductOptions::PLAIN,
            conjugate_c: false,
        };
        Self { views, options: Options::new() }
    }

    /// Scales `A B C`. The default is one. With zero, no factor is read.
    pub fn alpha(mut self, alpha: T::Scalar) -> Self {
        self.views.options.alpha = alpha.into();
        self
    }

    /// As [`Product::beta`](crate::Product::beta).
    pub fn beta(mut self, beta: T::Scalar) -> Self {
        self.views.options.beta = Some(beta.into());
        self
    }

    /// As [`Product::input`](crate::Product::input).
    pub fn input(mut self, input: impl Into<TensorRef<'a, T>>) -> Self {
        self.views.addends.input = Some(input.into());
        self
    }

    /// As [`Product::bias`](crate::Product::bias).
    pub fn bias(mut self, bias: impl Into<TensorRef<'a, T>>) -> Self {
        self.views.addends.bias = Some(bias.into());
        self
    }

    /// As [`Product::scale`](crate::Product::scale).
    pub fn scale(mut self, scale: impl Into<TensorRef<'a, T>>) -> Self {
        self.views.addends.scale = Some(scale.into());
        self
    }

    /// As [`Product::activation`](crate::Product::activation).
    pub fn activation(mut self, activation: Activation) -> Self {
        self.views.options.activation = activation;
        self
    }

    /// As [`Product::conjugate_a`](crate::Product::conjugate_a).
    pub fn conjugate_a(mut self) -> Self {
        self.views.options.conjugate[0] = true;
        self
    }

    /// The same for B.
    pub fn conjugate_b(mut self) -> Self {
        self.views.options.conjugate[1] = true;
        self
    }

    /// The same for C.
    pub fn conjugate_c(mut self) -> Self {
        self.views.conjugate_c = true;
        self
    }

    settings!(options);

    /// The shape of the result, for a caller who allocates it.
    ///
    /// # Errors
    /// If the factors do not fit each other, or B is [`InPlace`]. All else is checked when it is computed.
    pub fn shape(&self) -> Result<Vec<usize>, Error> {
        self.views.new_shape().map(|(shape, rank)| shape[..rank].to_vec())
    }

    /// Computes the chain into `out`, which has exactly the shape of the result.
    ///
    /// # Errors
    /// If a factor has fewer than two axes, the shapes do not fit, the elements lack the activation,
    /// a setting is bad or not available, or there is no memory for the intermediate of a very large
    /// item. Nothing is then written.
    pub fn write_to(self, out: TensorMut<'_, T>) -> Result<(), Error> {
        chain::execute(&self.views, out, Settings::new(self.options)?)
    }

    /// Computes the chain into a new row-major tensor.
    ///
    /// # Errors
    /// As [`Self::write_to`] and [`Product::eval`](crate::Product::eval), and if B is [`InPlace`].
    pub fn eval(self) -> Result<Tensor<T>, Error> {
        chain::evaluate(&self.views, Settings::new(self.options)?)
    }
}

impl<T: Element> fmt::Debug for Chain<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Chain")
            .field("a", &self.views.a)
            .field("b", &self.views.b)
            .field("c", &self.views.c)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
