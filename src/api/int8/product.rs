//! The 8-bit product, from sums through floats to requantised bytes.

use alloc::vec::Vec;
use core::marker::PhantomData;

use super::RightOperand;
use crate::{
    byte::Byte,
    error::Error,
    gemm::{Settings, schedule::narrow::execute_bytes},
    options::Options,
    problem::bytes::{ByteViews, Output},
    view::{Tensor, TensorMut, TensorRef},
};

/// `(A - zero_point_a) (B - zero_point_b) + bias`, with a result of `Out`. [`scales`](Self::scales)
/// turns that into `f32`, and [`requantize`](Self::requantize) then into 8 bits. See the
/// [module](super) for an example.
///
/// A and B follow the shape rules of [`crate::Product`]. All other operands broadcast to the shape
/// of the result. The zero point and the scale of A may differ by item and by row, so their last
/// axis has length one; those of B may differ by item and by column. As in ONNX, they may also have
/// the shape of their factor with a k of one, and `[m]` for an A of two axes.
#[derive(Clone, Copy, Debug)]
#[must_use = "a product does nothing until `write_to` or `eval`"]
pub struct Product<'a, Out = i32> {
    /// Its `output` describes `Out`.
    views: ByteViews<'a>,
    options: Options,
    result: PhantomData<fn() -> Out>,
}

impl<'a> Product<'a> {
    /// `A B`, where `b` is a view, a `&Tensor` or a [`&Packed`](super::Packed). Nothing is checked
    /// yet.
    pub fn new<A: Byte>(a: impl Into<TensorRef<'a, A>>, b: impl Into<RightOperand<'a>>) -> Self {
        let b = b.into();
        let views = ByteViews {
            a: a.into().unsigned(),
            b: b.bytes,
            is_signed: [A::IS_SIGNED, b.is_signed],
            zero_points: [None; 2],
            scales: [None; 2],
            integer_bias: None,
            float_bias: None,
            output: Output::Sums,
        };
        Self { views, options: Options::new(), result: PhantomData }
    }

    /// Subtracts `zero_point` from A: shape `[]` for all of it, or `[m, 1]` for each row.
    pub fn zero_point_a(mut self, zero_point: impl Into<TensorRef<'a, i32>>) -> Self {
        self.views.zero_points[0] = Some(zero_point.into());
        self
    }

    /// Subtracts `zero_point` from B: shape `[]` for all of it, or `[n]` for each column.
    pub fn zero_point_b(mut self, zero_point: impl Into<TensorRef<'a, i32>>) -> Self {
        self.views.zero_points[1] = Some(zero_point.into());
        self
    }

    /// Adds `bias` to the sums.
    pub fn bias(mut self, bias: impl Into<TensorRef<'a, i32>>) -> Self {
        self.views.integer_bias = Some(bias.into());
        self
    }

    /// Makes the result `sum as f32 * (a * b)`. The scales are shaped as the zero points are.
    pub fn scales(
        mut self,
        a: impl Into<TensorRef<'a, f32>>,
        b: impl Into<TensorRef<'a, f32>>,
    ) -> Product<'a, f32> {
        self.views.scales = [Some(a.into()), Some(b.into())];
        self.with_output(Output::Floats)
    }
}

impl<'a> Product<'a, f32> {
    /// Adds `bias` to the scaled sums.
    pub fn bias(mut self, bias: impl Into<TensorRef<'a, f32>>) -> Self {
        self.views.float_bias = Some(bias.into());
        self
    }

    /// Divides the result by `scale`, rounds it to even, adds `zero_point` and saturates: ONNX's
    /// QLinearMatMul. It gives exactly what quantising the `f32` result would.
    pub fn requantize<C: Byte>(self, scale: f32, zero_point: C) -> Product<'a, C> {
        let range = if C::IS_SIGNED { [-128, 127] } else { [0, 255] };
        self.with_output(Output::Bytes { scale, zero: zero_point.into(), range })
    }
}

impl<'a, Out> Product<'a, Out> {
    fn with_output<Next>(self, output: Output) -> Product<'a, Next> {
        let views = ByteViews { output, ..self.views };
        Product { views, options: self.options, result: PhantomData }
    }

    settings!(options);

    /// The shape of the result, for a caller who allocates it.
    ///
    /// # Errors
    /// If the operands do not fit each other. All else is checked when it is computed.
    pub fn shape(&self) -> Result<Vec<usize>, Error> {
        self.views.result_shape().map(|(shape, rank)| shape[..rank].to_vec())
    }

    /// Computes the product into `out`, which has exactly the shape of the result.
    ///
    /// # Errors
    /// If an operand has no axis, the shapes do not fit, or a setting is bad or not available. With
    /// scales, if k is above 2²³. For a requantised result, if its scale is not positive, or a scale
    /// or the bias is not finite. Nothing is then written.
    pub fn write_to(self, out: TensorMut<'_, Out>) -> Result<(), Error> {
        let settings = Settings::new(self.options)?;
        Ok(execute_bytes(&self.views.check(out)?, settings)?)
    }

    /// Computes the product into a new row-major tensor.
    ///
    /// # Errors
    /// As [`Self::write_to`], and if the memory cannot be had.
    pub fn eval(self) -> Result<Tensor<Out>, Error>
    where
        Out: Clone + Default,
    {
        let (shape, rank) = self.views.result_shape()?;
        let mut result = Tensor::zeros(&shape[..rank])?;
        self.write_to(result.view_mut())?;
        Ok(result)
    }
}
