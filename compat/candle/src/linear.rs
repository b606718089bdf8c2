//! A linear layer for inference.

use std::{fmt::Debug, sync::Arc};

use batchgemm::{Activation, Element, Packed, Product};
use candle_core::{CpuStorage, CustomOp1, DType, Layout, Module, Result, Tensor, WithDType};

use crate::operand::{Output, check, check_constant, failure, output, view, with_float, with_view};

const OP: &str = "batchgemm Linear";

/// `activation(x Wᵀ + bias)` in one pass, for inference. `x` is `[..., inputs]`, in any layout.
///
/// The layer keeps its own packed copy of the parameters, which clones share. Later changes to the
/// tensors that it was made from do not reach it.
///
/// It has no gradients: [`new`](Self::new) refuses parameters that want one, and `backward` through
/// the layer is an error. To train, use [`matmul`](crate::matmul).
///
/// ```
/// use batchgemm_candle::{Activation, Linear};
/// use candle_core::{Device, Module, Tensor};
///
/// let weight = Tensor::new(&[[1.0_f32, 2.0], [-3.0, 4.0]], &Device::Cpu)?;
/// let bias = Tensor::new(&[0.5_f32, 0.5], &Device::Cpu)?;
/// let layer = Linear::new(&weight, Some(&bias))?.activation(Activation::Relu);
/// let x = Tensor::new(&[[10.0_f32, 1.0]], &Device::Cpu)?;
/// assert_eq!(layer.forward(&x)?.to_vec2::<f32>()?, [[12.5, 0.0]]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Linear {
    parameters: Arc<dyn AnyParameters>,
    activation: Activation,
}

impl Linear {
    /// Packs a weight of shape `[outputs, inputs]` and a bias of shape `[outputs]`.
    ///
    /// # Errors
    /// If the shapes are others, the types differ or are not `f32`, `f64`, `f16` or `bf16`, or a
    /// parameter is not on the CPU. Also if one is or depends on a `Var`, unless it is detached:
    ///
    /// ```
    /// use batchgemm_candle::Linear;
    /// use candle_core::{DType, Device, Var};
    ///
    /// let trained = Var::ones((3, 2), DType::F32, &Device::Cpu)?;
    /// assert!(Linear::new(&trained, None).is_err());
    /// assert!(Linear::new(&trained.detach(), None).is_ok());
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn new(weight: &Tensor, bias: Option<&Tensor>) -> Result<Self> {
        check_constant(OP, "weight", weight, weight.dtype())?;
        let &[outputs, _] = weight.dims() else {
            let cause = format!("the weight must be [outputs, inputs], not {:?}", weight.dims());
            return Err(failure(OP, cause));
        };
        if let Some(bias) = bias {
            check_constant(OP, "bias", bias, weight.dtype())?;
            if bias.dims() != [outputs] {
                let cause = format!("the bias must be [{outputs}], not {:?}", bias.dims());
                return Err(failure(OP, cause));
            }
        }
        with_float!(weight.dtype(), OP, |T| {
            let parameters = Arc::new(Parameters::<T>::new(weight, bias)?);
            Ok(Self { parameters, activation: Activation::Identity })
        })
    }

    /// Applies `activation` after the bias. [`Activation::Gelu`] is candle's `gelu_erf`, and
    /// [`Activation::GeluTanh`] its `gelu`.
    ///
    /// ```
    /// use batchgemm_candle::{Activation, Linear};
    /// use candle_core::{DType, Device, Module, Tensor};
    ///
    /// let zeros = Tensor::zeros((1, 4), DType::F64, &Device::Cpu)?;
    /// let gate = Linear::new(&zeros, None)?.activation(Activation::Sigmoid);
    /// assert_eq!(gate.forward(&zeros)?.to_vec2::<f64>()?, [[0.5]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    #[must_use]
    pub fn activation(self, activation: Activation) -> Self {
        Self { activation, ..self }
    }
}

impl Module for Linear {
    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        check(OP, "input", x, self.parameters.dtype())?;
        let inputs = self.parameters.inputs();
        if x.dims().last() != Some(&inputs) {
            let cause = format!("the input must be [..., {inputs}], not {:?}", x.dims());
            return Err(failure(OP, cause));
        }
        // Recorded in the graph, so that `backward` fails here instead of stopping short.
        x.apply_op1(Forward(self.clone()))
    }
}

/// Keeps `CustomOp1`, and with it a way around the checks, off the public type.
struct Forward(Linear);

impl CustomOp1 for Forward {
    fn name(&self) -> &'static str {
        OP
    }

    fn cpu_fwd(&self, x: &CpuStorage, layout: &Layout) -> Result<Output> {
        self.0.parameters.apply(x, layout, self.0.activation)
    }
}

/// [`Parameters`] of a type that is known only at run time.
trait AnyParameters: Debug + Send + Sync {
    fn dtype(&self) -> DType;
    fn inputs(&self) -> usize;
    fn apply(&self, x: &CpuStorage, layout: &Layout, activation: Activation) -> Result<Output>;
}

#[derive(Debug)]
struct Parameters<T> {
    weight: Packed<T>,
    bias: Option<batchgemm::Tensor<T>>,
}

impl<T: Element + WithDType> Parameters<T> {
    fn new(weight: &Tensor, bias: Option<&Tensor>) -> Result<Self> {
        Ok(Self {
            weight: with_view(OP, weight, |weight| Packed::new(weight.transposed()))?,
            bias: bias.map(|bias| with_view(OP, bias, |bias| bias.to_tensor())).transpose()?,
        })
    }
}

impl<T: Element + WithDType> AnyParameters for Parameters<T> {
    fn dtype(&self) -> DType {
        T::DTYPE
    }

    fn inputs(&self) -> usize {
        self.weight.shape()[0]
    }

    fn apply(&self, x: &CpuStorage, layout: &Layout, activation: Activation) -> Result<Output> {
        let mut product = Product::new(view(OP, x, layout)?, &self.weight).activation(activation);
        if let Some(bias) = &self.bias {
            product = product.bias(bias.view());
        }
        output(OP, product.eval())
    }
}
