//! What every product of views has besides its factors: the options, and the epilogue's operands.

use super::{Axis, BatchRule, Epilogue, Pointers, Strides};
use crate::{
    error::{Error, Operand},
    number::Number,
    options::Activation,
    view::{TensorMut, TensorRef, geometry::Geometry, validate},
};

/// The operands of the epilogue.
#[derive(Clone, Copy)]
pub(crate) struct Addends<'a, T> {
    /// Without one, `beta` scales the output itself.
    pub input: Option<TensorRef<'a, T>>,
    pub bias: Option<TensorRef<'a, T>>,
    pub scale: Option<TensorRef<'a, T>>,
}

impl<T> Addends<'_, T> {
    pub const NONE: Self = Self { input: None, bias: None, scale: None };

    /// Where these, the factors and `output` start.
    pub fn pointers<A, B>(
        &self,
        a: *const A,
        b: *const B,
        mut output: TensorMut<'_, T>,
    ) -> Pointers<A, B, T> {
        let c = output.as_mut_ptr().cast_const();
        let [input, bias, scale] =
            [&self.input, &self.bias, &self.scale].map(|view| view.as_ref().map(TensorRef::as_ptr));
        let [bias, scale] = [bias, scale].map(|start| start.unwrap_or(core::ptr::null()));
        Pointers { a, b, c, input: input.unwrap_or(c), bias, scale }
    }
}

/// How the output and the addends move along the axes of a result.
pub(super) struct ResultAxes<'a> {
    output: &'a Geometry,
    addends: [Option<Geometry>; 3],
}

impl<'a> ResultAxes<'a> {
    /// Checks that `output` has `shape`, and that the addends broadcast to it.
    #[inline(always)]
    pub fn new<T>(
        addends: &Addends<'_, T>,
        output: &'a TensorMut<'_, T>,
        shape: &[usize],
    ) -> Result<Self, Error> {
        validate::same_shape(Operand::Output, output.shape(), shape)?;
        let spread = |operand, view: Option<TensorRef<'_, T>>| {
            view.map(|view| view.geometry().broadcast(operand, shape)).transpose()
        };
        let addends = [
            spread(Operand::Input, addends.input)?,
            spread(Operand::Bias, addends.bias)?,
            spread(Operand::Scale, addends.scale)?,
        ];
        Ok(Self { output: output.geometry(), addends })
    }

    /// An axis of the result, given how A and B move along it.
    #[inline(always)]
    pub fn axis(&self, axis: usize, a: isize, b: isize) -> Axis {
        let c = self.output.strides()[axis];
        let stride = |addend: usize| self.addends[addend].as_ref().map(|view| view.strides()[axis]);
        let (input, bias) = (stride(0).unwrap_or(c), stride(1).unwrap_or(0));
        let strides = Strides { a, b, c, input, bias, scale: stride(2).unwrap_or(0) };
        Axis { len: self.output.shape()[axis], strides }
    }
}

/// All that a product has besides its operands.
#[derive(Clone, Copy)]
pub(crate) struct ProductOptions<W> {
    pub alpha: W,
    /// Unless set, one with an input and zero without.
    pub beta: Option<W>,
    pub activation: Activation,
    pub rule: BatchRule,
    pub is_batch_invariant: bool,
    /// Of A and of B.
    pub conjugate: [bool; 2],
    /// A may be rounded, where that is faster.
    #[cfg(feature = "mixed")]
    pub approximate: bool,
}

impl<W: Number> ProductOptions<W> {
    pub const PLAIN: Self = Self {
        alpha: W::ONE,
        beta: None,
        activation: Activation::Identity,
        rule: BatchRule::Broadcast,
        is_batch_invariant: false,
        conjugate: [false; 2],
        #[cfg(feature = "mixed")]
        approximate: false,
    };

    pub fn epilogue<T>(&self, addends: &Addends<'_, T>) -> Result<Epilogue<W>, Error> {
        self.check_activation()?;
        Ok(Epilogue {
            alpha: self.alpha,
            beta: self.beta.unwrap_or(if addends.input.is_some() { W::ONE } else { W::ZERO }),
            bias: addends.bias.is_some(),
            scale: addends.scale.is_some(),
            activation: self.activation,
        })
    }

    /// Checks that the output is not read, so that it may be a new tensor.
    pub fn check_new_output<T>(&self, addends: &Addends<'_, T>) -> Result<(), Error> {
        if addends.input.is_none() && self.beta.is_some_and(|beta| beta != W::ZERO) {
            let reason = "beta is not zero, but a new tensor has no input for it to scale";
            return Err(Error::Unsupported { reason });
        }
        Ok(())
    }

    fn check_activation(&self) -> Result<(), Error> {
        let reason = match self.activation {
            Activation::Relu if W::IS_COMPLEX => "ReLU is not defined for complex elements",
            Activation::Identity | Activation::Relu => return Ok(()),
            _ if W::as_reals(&mut []).is_some() => return Ok(()),
            _ => "this activation is defined only for real floats",
        };
        Err(Error::Unsupported { reason })
    }
}
