//! The calls of `Product::mixed`, and the error that rounding A may add to their results.

use batchgemm::{Activation, Error, Plan, PlanInputs, Product, ProductOf, RightOperand};

use super::cases::listed;
use crate::harness::{
    Array, Buffer, Call, Case, Entry, Expected, F32, Placement, Sample, Value, Values, elements,
    values, view, view_mut,
};

pub fn load<T: Sample>(array: &Array, placement: Placement) -> Buffer<T> {
    Buffer::new(&elements(array), placement)
}

/// The buffers of a case, but for B's.
pub struct Operands<'a, A> {
    case: &'a Case,
    approximate: bool,
    a: Buffer<A>,
    /// The input, the bias and the scale.
    addends: [Option<Buffer<f32>>; 3],
    before: Vec<f32>,
    out: Buffer<f32>,
}

impl<'a, A: Sample> Operands<'a, A> {
    pub fn new(case: &'a Case, approximate: bool, placement: Placement) -> Self {
        let addend = |array: &Option<Array>| array.as_ref().map(|array| load(array, placement));
        let (a, before) = (load(&case.a, placement), elements(&case.out));
        let (addends, out) =
            ([&case.input, &case.bias, &case.scale].map(addend), load(&case.out, placement));
        Self { case, approximate, a, addends, before, out }
    }

    /// What the output's whole buffer holds.
    pub fn output(&self) -> Vec<Value> {
        values(&self.out)
    }

    /// Multiplies into a fresh output. `slice` is what a plan needs if `b` is not packed.
    pub fn call<B: Copy>(
        &mut self,
        Call { entry, options }: Call,
        b: RightOperand<B>,
        slice: Option<&[B]>,
    ) -> Result<(), Error>
    where
        f32: ProductOf<A, B>,
    {
        let Self { case, a, addends: [input, bias, scale], out, .. } = self;
        out.copy_from_slice(&self.before);
        let mut product = Product::mixed(view(&case.a, a)?, b)
            .alpha(f32::scalar(case.alpha))
            .beta(f32::scalar(case.beta))
            .activation(if case.relu { Activation::Relu } else { Activation::Identity })
            .batch_rule(case.rule)
            .options(options);
        let mut inputs = PlanInputs::mixed(a);
        inputs = slice.map_or(inputs, |slice| inputs.b(slice));
        if let (Some(array), Some(buffer)) = (&case.input, input) {
            (product, inputs) = (product.input(view(array, buffer)?), inputs.input(buffer));
        }
        if let (Some(array), Some(buffer)) = (&case.bias, bias) {
            (product, inputs) = (product.bias(view(array, buffer)?), inputs.bias(buffer));
        }
        if let (Some(array), Some(buffer)) = (&case.scale, scale) {
            (product, inputs) = (product.scale(view(array, buffer)?), inputs.scale(buffer));
        }
        if self.approximate {
            product = product.approximate();
        }
        match entry {
            Entry::Eval => {
                let result = product.eval()?;
                assert_eq!(result.shape(), case.out.shape);
                scatter(result.as_slice(), &case.out, out);
                Ok(())
            }
            Entry::Plan | Entry::PackedPlan => {
                let plan = Plan::new(product, &view_mut(&case.out, &mut self.before.clone())?)?;
                plan.run_with(inputs, out)
            }
            _ => product.write_to(view_mut(&case.out, out)?),
        }
    }
}

/// Copies row-major `elements` to where `array` has them in `buffer`.
pub fn scatter<T: Copy>(elements: &[T], array: &Array, buffer: &mut [T]) {
    for (position, &element) in array.positions().into_iter().zip(elements) {
        buffer[position] = element;
    }
}

/// Rounds the values as `T` holds them.
pub fn hold_as<T: Sample>(array: &mut Array) {
    array.data.iter_mut().for_each(|value| *value = T::from_value(*value).value());
}

/// The reference's result, for an A whose elements are each off by up to `errors`, in row-major
/// order. What is not finite has no error: it decides its results anyway.
pub fn expected_within(case: &Case, errors: &[f64]) -> Expected {
    let magnitudes = |shape: &[usize], values: &[f64]| {
        Array::dense(shape, values.iter().map(|x| if x.is_finite() { x.abs() } else { 0.0 }))
    };
    let (a, b) = (magnitudes(&case.a.shape, errors), magnitudes(&case.b.shape, &listed(&case.b)));
    let mut bound = Case::new(a, b, case.out.clone()).scaled(case.alpha.re.abs(), 0.0);
    bound.out.data.fill(Value::ZERO);
    let mut expected = Expected::of(&Case { values: Values::Rounding, ..case.clone() }, &F32);
    expected.allow(&Expected::of(&bound.with_rule(case.rule), &F32).buffer);
    expected
}
