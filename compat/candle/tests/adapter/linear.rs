use std::f64::consts::PI;

use batchgemm_candle::{Activation, Linear};
use candle_core::{DType, Module, Result, Tensor, Var};

use crate::support::{FLOATS, Plain, assert_refused, indices, layouts, sample};

fn plain_loops(x: &Tensor, weight: &Tensor, bias: Option<&Tensor>) -> Result<Plain> {
    let (outputs, inputs) = weight.dims2()?;
    let (x, weight, bias) = (Plain::of(x)?, Plain::of(weight)?, bias.map(Plain::of).transpose()?);
    let rows = &x.shape[..x.shape.len() - 1];
    let mut y = Plain::zeros(&[rows, &[outputs]].concat());
    for row in indices(rows) {
        for output in 0..outputs {
            y.add(&row, &[output], bias.as_ref().map_or(0.0, |bias| bias.values[output]));
            for input in 0..inputs {
                y.add(&row, &[output], x.get(&row, &[input]) * weight.get(&[output], &[input]));
            }
        }
    }
    Ok(y)
}

#[test]
fn layers_are_rounded_once_in_every_layout() -> Result<()> {
    for dtype in FLOATS {
        for shape in [&[7][..], &[2, 3, 7], &[0, 7], &[2, 0]] {
            let weights = layouts(&[19, shape[shape.len() - 1]], dtype, 1)?;
            for (weight, bias) in weights.iter().zip(&layouts(&[19], dtype, 2)?) {
                for bias in [None, Some(bias)] {
                    let layer = Linear::new(weight, bias)?;
                    for x in layouts(shape, dtype, 3)? {
                        let expected = plain_loops(&x, weight, bias)?;
                        expected.assert_rounds_to(&layer.forward(&x)?, dtype)?;
                    }
                }
            }
        }
    }
    Ok(())
}

#[test]
fn the_activation_follows_the_bias() -> Result<()> {
    let gelu = |x: f64| x * (1.0 + ((2.0 / PI).sqrt() * (x + 0.044_715 * x.powi(3))).tanh()) / 2.0;
    let activations: [(_, &dyn Fn(f64) -> f64); 3] = [
        (Activation::Relu, &|x| x.max(0.0)),
        (Activation::Silu, &|x| x / (1.0 + (-x).exp())),
        (Activation::GeluTanh, &gelu),
    ];
    for dtype in FLOATS {
        let (weight, bias) = (sample(&[19, 7], dtype, 1)?, sample(&[19], dtype, 2)?);
        let (layer, x) = (Linear::new(&weight, Some(&bias))?, sample(&[2, 3, 7], dtype, 3)?);
        for (activation, function) in activations {
            let mut expected = plain_loops(&x, &weight, Some(&bias))?;
            expected.values.iter_mut().for_each(|value| *value = function(*value));
            expected.assert_near(&layer.clone().activation(activation).forward(&x)?, dtype)?;
        }
    }
    Ok(())
}

#[test]
fn later_changes_reach_neither_parameter() -> Result<()> {
    let weight = Var::from_tensor(&sample(&[3, 2], DType::F32, 1)?)?;
    let bias = Var::from_tensor(&sample(&[3], DType::F32, 2)?)?;
    let x = sample(&[4, 2], DType::F32, 3)?;
    let expected = plain_loops(&x, &weight, Some(&bias))?;
    let layer = Linear::new(&weight.detach(), Some(&bias.detach()))?;
    weight.set(&weight.zeros_like()?)?;
    bias.set(&bias.zeros_like()?)?;
    expected.assert_rounds_to(&layer.forward(&x)?, DType::F32)
}

#[test]
fn no_gradient_goes_missing() -> Result<()> {
    let (weight, vector) = (sample(&[2, 2], DType::F32, 1)?, sample(&[2], DType::F32, 2)?);
    let var = Var::from_tensor(&vector)?;
    assert_refused(Linear::new(&var.broadcast_left(2)?, None), "weight is or depends on a Var");
    assert_refused(Linear::new(&weight, Some(&var)), "bias is or depends on a Var");
    let layer = Linear::new(&weight, None)?;
    assert_refused((layer.forward(&var)? + var.as_tensor())?.backward(), "backward");

    // What comes after the layer can still be trained.
    let gradients = (layer.forward(&vector)? * var.as_tensor())?.backward()?;
    plain_loops(&vector, &weight, None)?.assert_rounds_to(gradients.get(&var).unwrap(), DType::F32)
}

#[test]
fn bad_operands_are_named() -> Result<()> {
    let of = |shape: &[usize]| sample(shape, DType::F32, 1);
    let (weight, half) = (of(&[3, 2])?, |len| sample(&[len], DType::F16, 1));
    assert_refused(Linear::new(&of(&[1, 3, 2])?, None), "[outputs, inputs], not [1, 3, 2]");
    assert_refused(Linear::new(&weight, Some(&of(&[1])?)), "bias must be [3], not [1]");
    assert_refused(Linear::new(&weight, Some(&half(3)?)), "bias must be F32, not F16");
    assert_refused(Linear::new(&weight.to_dtype(DType::I64)?, None), "I64");
    let layer = Linear::new(&weight, None)?;
    assert_refused(layer.forward(&of(&[2, 3])?), "input must be [..., 2], not [2, 3]");
    assert_refused(layer.forward(&of(&[])?), "input must be [..., 2], not []");
    assert_refused(layer.forward(&of(&[2; 9])?), "rank");
    assert_refused(layer.forward(&half(2)?), "input must be F32, not F16");
    Ok(())
}
