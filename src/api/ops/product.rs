//! The general product.

use alloc::vec::Vec;
use core::fmt;

use super::RightOperand;
use crate::{
    algorithms::{
        form::Form,
        prepared::{self, Prepared},
    },
    api::element::{Element, ProductOf},
    error::Error,
    gemm::{Route, Settings},
    options::{Activation, Options},
    problem::{BatchRule, ViewProduct},
    view::{Tensor, TensorMut, TensorRef},
};

/// The general product: `activation(alpha * scale * A B + beta * input + bias)`.
///
/// A and B follow NumPy's `matmul`. The last two axes of each are a matrix, and the axes before
/// them broadcast against each other. An operand with one axis is a vector, and leaves no axis in
/// the result. The scale, the input and the bias broadcast to the shape of the result.
///
/// `T` is the type of the result and of all operands, unless `Product::mixed` gave A and B others.
///
/// ```
/// use batchgemm::{Product, TensorMut, TensorRef};
///
/// // Two items on the left, one matrix on the right.
/// let a = TensorRef::new(&[1.0_f32, 2.0, 3.0, 4.0], &[2, 1, 2])?;
/// let b = TensorRef::new(&[5.0, 6.0, 7.0, 8.0], &[2, 2])?;
///
/// let owned = Product::new(a, b).eval()?;
/// assert_eq!(owned.shape(), [2, 1, 2]);
/// assert_eq!(owned.as_slice(), [19.0, 22.0, 43.0, 50.0]);
///
/// // Accumulated in place, on one thread.
/// let mut c = [100.0; 4];
/// let out = TensorMut::new(&mut c, &[2, 1, 2])?;
/// Product::new(a, b).alpha(-1.0).beta(1.0).threads(1).write_to(out)?;
/// assert_eq!(c, [81.0, 78.0, 57.0, 50.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a product does nothing until `write_to` or `eval`"]
pub struct Product<'a, T: ProductOf<A, B>, A = T, B = T> {
    pub(super) views: ViewProduct<'a, T, A, B>,
    /// The equation of a [contraction](crate::contract), or a table.
    pub(super) form: Option<Form<'a, T, A, B>>,
    pub(super) options: Options,
}

impl<'a, T: Element> Product<'a, T> {
    /// `A B`. Each operand is a view or a `&Tensor`, and `b` may be [`&Packed`](crate::Packed) too.
    /// Nothing is checked yet.
    pub fn new(a: impl Into<TensorRef<'a, T>>, b: impl Into<RightOperand<'a, T>>) -> Self {
        Self { views: ViewProduct::new(a.into(), b.into().0), form: None, options: Options::new() }
    }
}

#[cfg(feature = "mixed")]
impl<'a, A, B> Product<'a, f32, A, B>
where
    f32: ProductOf<A, B>,
{
    /// `A B` for narrow factors, summed in `f32`, which is also the type of the result and of all
    /// other operands. It runs on the native backend.
    ///
    /// | A | B |
    /// |---|---|
    /// | `f32` | `f16` or `bf16`, as a view or [packed](crate::Packed) |
    /// | `f16` or `bf16` | the same type, as a view or packed |
    /// | `f32` | [quantised weights](crate::Packed::quantize) |
    ///
    /// The result is that of the `f32` product of the same values, within its usual error.
    ///
    /// ```
    /// use batchgemm::{Packed, Product, TensorRef};
    /// use half::bf16;
    ///
    /// let weights = [1.0, 2.0, 3.0, 4.0].map(bf16::from_f32);
    /// let weights = Packed::new(TensorRef::new(&weights, &[2, 2])?)?;
    /// let x = TensorRef::new(&[1001.0_f32, 0.5], &[2])?;
    /// assert_eq!(Product::mixed(x, &weights).eval()?.as_slice(), [1002.5, 2004.0]);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn mixed(a: impl Into<TensorRef<'a, A>>, b: impl Into<RightOperand<'a, B>>) -> Self {
        Self { views: ViewProduct::new(a.into(), b.into().0), form: None, options: Options::new() }
    }

    /// Allows A to be rounded, so that the processor's dot instructions can be used.
    ///
    /// | B | what may happen | error added to each element of A |
    /// |---|---|---|
    /// | quantised, with more than 8 columns | A is rounded to 8 bits, with a scale for each 32 steps along k, or each 16 if the group is no multiple of 32 | half a step: 1/254 of the block's largest magnitude, or of 2⁻¹¹⁹ if that is more |
    /// | `bf16` | A is rounded to `bf16`; what is within 2⁻⁹ of `f32::MAX` becomes infinite; subnormal factors and sums become zero; the rounding mode is ignored, and Arm rounds sums to odd | 2⁻⁸ of it, and none if it is `bf16` already |
    /// | any other | nothing | |
    ///
    /// Against quantised weights, an infinity in A makes its row of the result NaN, and weights
    /// above 2¹¹⁵ can overflow a block's sum.
    ///
    /// ```
    /// use batchgemm::{Packed, Product, Quantization, TensorRef};
    ///
    /// let ones = TensorRef::new(&[1.0_f32; 512], &[32, 16])?;
    /// let weights = Packed::quantize(ones, Quantization::bits4(32))?;
    /// let sum = Product::mixed(ones.transposed(), &weights).approximate().eval()?;
    /// assert!((sum.as_slice()[0] - 32.0).abs() <= 32.0 / 254.0);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn approximate(mut self) -> Self {
        self.views.options.approximate = true;
        self
    }
}

impl<'a, T: ProductOf<A, B>, A, B> Product<'a, T, A, B> {
    /// Scales `A B`. The default is one. With zero, A and B are never read.
    pub fn alpha(mut self, alpha: T::Scalar) -> Self {
        self.views.options.alpha = alpha.into();
        self
    }

    /// Scales the [input](Self::input) or, without one, what the output held before. The default
    /// is one with an input and zero without. With zero, neither is ever read.
    pub fn beta(mut self, beta: T::Scalar) -> Self {
        self.views.options.beta = Some(beta.into());
        self
    }

    /// Adds `beta * input`. What the output held before is then ignored.
    pub fn input(mut self, input: impl Into<TensorRef<'a, T>>) -> Self {
        self.views.addends.input = Some(input.into());
        self
    }

    /// Adds `bias`, unscaled: shape `[n]` for all items, or `[items, 1, n]` for one each.
    pub fn bias(mut self, bias: impl Into<TensorRef<'a, T>>) -> Self {
        self.views.addends.bias = Some(bias.into());
        self
    }

    /// Multiplies each element of `alpha * A B` by `scale`, before the input and the bias are added:
    /// shape `[n]` for each column, or `[m, 1]` for each row.
    ///
    /// ```
    /// use batchgemm::{Product, TensorRef};
    ///
    /// let (a, rows) = (TensorRef::new(&[1.0, 2.0, 3.0, 4.0], &[2, 2])?, [10.0, -1.0]);
    /// let c = Product::new(a, a).scale(TensorRef::new(&rows, &[2, 1])?).eval()?;
    /// assert_eq!(c.as_slice(), [70.0, 100.0, -15.0, -22.0]);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn scale(mut self, scale: impl Into<TensorRef<'a, T>>) -> Self {
        self.views.addends.scale = Some(scale.into());
        self
    }

    /// Applies `activation` to each element, last of all.
    pub fn activation(mut self, activation: Activation) -> Self {
        self.views.options.activation = activation;
        self
    }

    /// Takes the complex conjugate of each element of A as it is read. Real elements ignore it.
    ///
    /// ```
    /// # #[cfg(feature = "complex")] {
    /// use batchgemm::{Product, TensorRef};
    /// use num_complex::Complex;
    ///
    /// let state = [Complex::new(3.0, 4.0), Complex::new(0.0, 1.0)];
    /// let state = TensorRef::new(&state, &[2, 1])?;
    /// let norm = Product::new(state.transposed(), state).conjugate_a().eval()?;
    /// assert_eq!(norm.as_slice(), [Complex::new(26.0, 0.0)]);
    /// # }
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn conjugate_a(mut self) -> Self {
        self.views.options.conjugate[0] = true;
        self
    }

    /// The [same](Self::conjugate_a) for B, packed or not.
    pub fn conjugate_b(mut self) -> Self {
        self.views.options.conjugate[1] = true;
        self
    }

    /// Pairs the items of A and B by another rule than broadcasting.
    pub fn batch_rule(mut self, rule: BatchRule) -> Self {
        self.views.options.rule = rule;
        self
    }

    /// Gives each row of the result the same bits, whatever is multiplied along with it.
    ///
    /// They then depend only on that row of A, on B and whether it is packed, on the other operands
    /// and options, and on the instruction set: not on the number of rows or items, on any strides
    /// or on the threads. The product runs natively. It costs little if B is packed.
    ///
    /// ```
    /// use batchgemm::{Packed, Product, TensorRef};
    ///
    /// let data: Vec<f32> = (0..90_000).map(|index| (index as f32).sin()).collect();
    /// let x = TensorRef::new(&data, &[300, 300])?;
    /// let weights = Packed::new(x)?;
    /// let all = Product::new(x, &weights).batch_invariant().eval()?;
    /// let one = Product::new(x.selected(0, 7)?, &weights).batch_invariant().eval()?;
    /// assert_eq!(one.view(), all.view().selected(0, 7)?);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn batch_invariant(mut self) -> Self {
        self.views.options.is_batch_invariant = true;
        self
    }

    settings!(options);

    /// The shape of the result, for a caller who allocates it.
    ///
    /// # Errors
    /// If the factors do not fit each other, or the equation. All else is checked when it is computed.
    ///
    /// ```
    /// use batchgemm::{Product, Tensor, contract};
    ///
    /// let (a, b) = (Tensor::<f32>::zeros(&[5, 2, 3])?, Tensor::zeros(&[3, 4])?);
    /// assert_eq!(Product::new(&a, &b).shape()?, [5, 2, 4]);
    /// assert_eq!(contract("bij,jk->kb", &a, &b).shape()?, [4, 5]);
    /// assert!(Product::new(&b, &a).shape().is_err());
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn shape(&self) -> Result<Vec<usize>, Error> {
        match &self.form {
            Some(form) => (form.shape)(&self.views, &form.pairing),
            None => self.views.result_shape().map(|(shape, rank)| shape[..rank].to_vec()),
        }
    }

    /// Computes the product into `out`, which has exactly the [shape](Self::shape) of the result.
    ///
    /// # Errors
    /// If an operand has no axis, the shapes do not fit, the elements lack the activation, a
    /// setting is bad or not available, or there is no memory for scratch. Nothing is then written.
    pub fn write_to(self, out: TensorMut<'_, T>) -> Result<(), Error> {
        prepared::execute(&self.views, self.form.as_ref(), out, Settings::new(self.options)?)
    }

    /// Computes the product into a new row-major tensor.
    ///
    /// # Errors
    /// As [`Self::write_to`]; if the memory cannot be had; and if `beta` is not zero but there is
    /// no input for it to scale.
    pub fn eval(self) -> Result<Tensor<T>, Error> {
        prepared::evaluate(&self.views, self.form.as_ref(), Settings::new(self.options)?)
    }

    /// How [`Self::write_to`] would compute the product into `out`. No element is touched.
    ///
    /// # Errors
    /// As [`Self::write_to`].
    pub fn route(&self, out: &TensorMut<'_, T>) -> Result<Route, Error> {
        match &self.form {
            Some(form) => {
                (form.route)(&self.views, &form.pairing, out, Settings::new(self.options)?)
            }
            None => Ok(self.prepare(out, |settings| settings)?.route()),
        }
    }

    pub(super) fn prepare(
        &self,
        out: &TensorMut<'_, T>,
        amend: fn(Settings) -> Settings,
    ) -> Result<Prepared<T, A, B>, Error> {
        Prepared::new(&self.views, self.form.as_ref(), out, amend(Settings::new(self.options)?))
    }
}

impl<T: ProductOf<A, B>, A, B> fmt::Debug for Product<'_, T, A, B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("Product")
            .field("a", &self.views.a)
            .field("b", &self.views.b)
            .field("pairing", &self.form.as_ref().map(|form| form.pairing))
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
