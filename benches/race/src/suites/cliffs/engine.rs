//! A drawn call, as batchgemm's users would write it.

use std::ops::AddAssign;

use batchgemm::{Chain, Error, Options, Product, TensorMut, TensorRef, contract, sparse};

use super::call::{Call, Operand, Operation};
use crate::ours::{Benched, FromReal};

#[cfg(feature = "math")]
use batchgemm::math::{self, Float as Math};
#[cfg(not(feature = "math"))]
use std::marker::Sized as Math;

pub trait Real: Benched + Math + FromReal + num_traits::Float + AddAssign {}

impl Real for f32 {}
impl Real for f64 {}

pub const EPSILON: f64 = 1e-2;

type Run<'a, T> = Box<dyn Fn(&mut [T]) -> Result<(), Error> + 'a>;

/// Its shape and strides along `axes`.
fn layout(call: &Call, operand: &Operand, axes: &str) -> (Vec<usize>, Vec<isize>) {
    axes.chars().map(|letter| (call.side(letter), call.stride(operand, letter) as isize)).unzip()
}

/// What computes `call` into an output.
pub fn prepare<'a, T: Real>(call: &'a Call, inputs: &'a [Vec<T>], options: Options) -> Run<'a, T> {
    let broadcasts = matches!(call.operation, Operation::Mul | Operation::Pow);
    let view = |(operand, data): (&Operand, &'a Vec<T>)| {
        let (shape, strides) =
            layout(call, operand, if broadcasts { &call.output.axes } else { &operand.axes });
        TensorRef::with_strides(data, 0, &shape, &strides).expect("a dense operand")
    };
    let views: Vec<_> = call.inputs.iter().zip(inputs).map(view).collect();
    let (shape, strides) = layout(call, &call.output, &call.output.axes);
    let factors = call.inputs.iter().take(2).map(|input| input.axes.as_str());
    let equation = format!("{}->{}", factors.collect::<Vec<_>>().join(","), call.output.axes);
    let (bias, beta) = (
        views.last().copied().filter(|_| call.has_bias),
        T::Scalar::from_real(call.adds_to_output.into()),
    );
    let matrix = (call.operation == Operation::Sparse).then(|| {
        let [offsets, columns] = &call.pattern;
        sparse::Csr::new([call.side('m'), call.side('k')], offsets, columns, &inputs[0])
            .expect("a valid matrix")
    });

    Box::new(move |out| {
        let out = TensorMut::with_strides(out, 0, &shape, &strides)?;
        match call.operation {
            Operation::Product | Operation::Contract => {
                let product = match call.operation {
                    Operation::Product => Product::new(views[0], views[1]),
                    _ => contract(&equation, views[0], views[1]),
                };
                bias.map_or(product, |bias| product.bias(bias))
                    .beta(beta)
                    .options(options)
                    .write_to(out)
            }
            Operation::Chain => {
                let chain = Chain::new(views[0], views[1], views[2]);
                bias.map_or(chain, |bias| chain.bias(bias))
                    .beta(beta)
                    .options(options)
                    .write_to(out)
            }
            Operation::Sparse => {
                sparse::Product::sparse_dense(matrix.expect("it was made"), views[1])
                    .beta(beta)
                    .options(options)
                    .write_to(out)
            }
            #[cfg(feature = "math")]
            operation => run_math(operation, &views, options, out),
            #[cfg(not(feature = "math"))]
            _ => unreachable!("it is not drawn"),
        }
    })
}

#[cfg(feature = "math")]
fn run_math<T: Real>(
    operation: Operation,
    views: &[TensorRef<'_, T>],
    options: Options,
    out: TensorMut<'_, T>,
) -> Result<(), Error> {
    let axis = |letter: char| letter as usize - 'a' as usize;
    match operation {
        Operation::Softmax(along) => {
            math::softmax(views[0]).along(axis(along)).options(options).write_to(out)
        }
        Operation::LayerNorm(along) => math::layer_norm(views[0], T::from_real(EPSILON))
            .along(axis(along))
            .options(options)
            .write_to(out),
        Operation::Sum(along) => {
            math::sum(views[0]).along(axis(along)).options(options).write_to(out)
        }
        Operation::Max(along) => {
            math::max(views[0]).along(axis(along)).options(options).write_to(out)
        }
        Operation::Norm(along) => math::norm(views[0], T::from_real(2.0))
            .along(axis(along))
            .options(options)
            .write_to(out),
        Operation::Mul => math::mul(views[0], views[1]).options(options).write_to(out),
        Operation::Exp => math::exp(views[0]).options(options).write_to(out),
        Operation::Pow => math::pow(views[0], views[1]).options(options).write_to(out),
        Operation::Attention => {
            math::Attention::new(views[0], views[1], views[2]).options(options).write_to(out)
        }
        _ => unreachable!("it is a product"),
    }
}
