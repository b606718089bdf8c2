//! Plans that are made before any data exists.

use core::fmt;

use super::{Packed, Plan};
use crate::{
    algorithms::layouts::Layouts,
    api::element::ProductOf,
    error::Error,
    gemm::Settings,
    options::{Activation, Options},
    problem::BatchRule,
};

/// Makes a [`Plan`] from shapes and strides alone. It describes a
/// [`Product`](crate::Product), with a pair of a shape and its strides in place of each view.
///
/// The slice that a run is given for an operand starts at that operand's lowest element.
///
/// ```
/// use batchgemm::{Activation, Plan, PlanInputs};
///
/// let layer = Plan::<f32>::builder()
///     .a((&[1, 2], &[2, 1]))
///     .b((&[2, 2], &[1, 2])) // stored transposed
///     .output((&[1, 2], &[2, 1]))
///     .bias((&[2], &[1]))
///     .activation(Activation::Relu)
///     .build()?;
///
/// let mut y = [0.0; 2];
/// layer.run_with(PlanInputs::new(&[1.0, 2.0]).b(&[3.0, 4.0, 5.0, 6.0]).bias(&[0.5, -20.0]), &mut y)?;
/// assert_eq!(y, [11.5, 0.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a builder does nothing until `build`"]
pub struct PlanBuilder<'a, T: ProductOf<A, B>, A = T, B = T> {
    layouts: Layouts<'a, T, A, B>,
    options: Options,
}

impl<T: ProductOf<A, B>, A, B> Plan<T, A, B> {
    /// Starts a plan from shapes and strides. It needs those of [A](PlanBuilder::a), of
    /// [B](PlanBuilder::b) and of [the output](PlanBuilder::output).
    pub fn builder<'a>() -> PlanBuilder<'a, T, A, B> {
        PlanBuilder { layouts: Layouts::EMPTY, options: Options::new() }
    }
}

impl<'a, T: ProductOf<A, B>, A, B> PlanBuilder<'a, T, A, B> {
    /// The shape and the strides of A.
    pub fn a(mut self, a: (&'a [usize], &'a [isize])) -> Self {
        self.layouts.a = Some(a);
        self
    }

    /// The shape and the strides of the output.
    pub fn output(mut self, output: (&'a [usize], &'a [isize])) -> Self {
        self.layouts.out = Some(output);
        self
    }

    /// B is a slice of each run, with this shape and these strides.
    pub fn b(mut self, b: (&'a [usize], &'a [isize])) -> Self {
        (self.layouts.b, self.layouts.packed) = (Some(b), None);
        self
    }

    /// B is packed, and stays with the plan.
    pub fn packed(mut self, b: &'a Packed<B>) -> Self {
        (self.layouts.b, self.layouts.packed) = (None, Some(&b.panels));
        self
    }

    /// As [`Product::input`](crate::Product::input).
    pub fn input(mut self, input: (&'a [usize], &'a [isize])) -> Self {
        self.layouts.input = Some(input);
        self
    }

    /// As [`Product::bias`](crate::Product::bias).
    pub fn bias(mut self, bias: (&'a [usize], &'a [isize])) -> Self {
        self.layouts.bias = Some(bias);
        self
    }

    /// As [`Product::scale`](crate::Product::scale).
    pub fn scale(mut self, scale: (&'a [usize], &'a [isize])) -> Self {
        self.layouts.scale = Some(scale);
        self
    }

    /// As [`Product::alpha`](crate::Product::alpha).
    pub fn alpha(mut self, alpha: T::Scalar) -> Self {
        self.layouts.options.alpha = alpha.into();
        self
    }

    /// As [`Product::beta`](crate::Product::beta).
    pub fn beta(mut self, beta: T::Scalar) -> Self {
        self.layouts.options.beta = Some(beta.into());
        self
    }

    /// As [`Product::activation`](crate::Product::activation).
    pub fn activation(mut self, activation: Activation) -> Self {
        self.layouts.options.activation = activation;
        self
    }

    /// As [`Product::conjugate_a`](crate::Product::conjugate_a).
    pub fn conjugate_a(mut self) -> Self {
        self.layouts.options.conjugate[0] = true;
        self
    }

    /// As [`Product::conjugate_b`](crate::Product::conjugate_b).
    pub fn conjugate_b(mut self) -> Self {
        self.layouts.options.conjugate[1] = true;
        self
    }

    /// As [`Product::batch_rule`](crate::Product::batch_rule).
    pub fn batch_rule(mut self, rule: BatchRule) -> Self {
        self.layouts.options.rule = rule;
        self
    }

    /// As [`Product::batch_invariant`](crate::Product::batch_invariant).
    pub fn batch_invariant(mut self) -> Self {
        self.layouts.options.is_batch_invariant = true;
        self
    }

    settings!(options);

    /// Checks the shapes and chooses the kernels.
    ///
    /// # Errors
    /// As [`Plan::new`]; if A, B or the output is missing; and if a shape and its strides could not
    /// make a view.
    pub fn build(self) -> Result<Plan<T, A, B>, Error> {
        Ok(Plan {
            prepared: self.layouts.prepare(Settings::new(self.options)?.repeated(f32::INFINITY))?,
        })
    }
}

#[cfg(feature = "mixed")]
impl<A, B> PlanBuilder<'_, f32, A, B>
where
    f32: ProductOf<A, B>,
{
    /// As [`Product::approximate`](crate::Product::approximate).
    pub fn approximate(mut self) -> Self {
        self.layouts.options.approximate = true;
        self
    }
}

impl<T: ProductOf<A, B>, A, B> fmt::Debug for PlanBuilder<'_, T, A, B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter
            .debug_struct("PlanBuilder")
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
