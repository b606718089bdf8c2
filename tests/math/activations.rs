//! The error function and the activations, against their definitions in the C library's `f64`.

use std::f64::consts::{PI, SQRT_2};

use batchgemm::math::{self, Argument, Elementwise};
use batchgemm::{Activation, Error, Product};

use crate::support::{Real, engines, for_both_types, scattered, uniform, vector};

for_both_types!(they_keep_their_bounds, a_product_gives_the_same_bits);

unsafe extern "C" {
    safe fn erf(x: f64) -> f64;
    safe fn erfc(x: f64) -> f64;
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + (-x).exp())
}

fn tanh_gate(x: f64) -> f64 {
    (8.0 / PI).sqrt() * (x + 0.044715 * x.powi(3))
}

/// A name, its call, its definition, and its relative error in epsilons. That of a GELU grows along
/// the negative tail, as does the effect of an error in x.
pub type Smooth<T> =
    (&'static str, fn(Argument<T>) -> Elementwise<T>, fn(f64) -> f64, fn(f64) -> f64);

pub fn smooth<T: Real>() -> [Smooth<T>; 5] {
    [
        ("erf", |x| math::erf(x), |x| erf(x), |_| 4.0),
        ("sigmoid", |x| math::sigmoid(x), sigmoid, |_| 4.0),
        ("silu", |x| math::silu(x), |x| x * sigmoid(x), |_| 4.0),
        (
            "gelu",
            |x| math::gelu(x),
            |x| 0.5 * x * erfc(-x / SQRT_2),
            |x| 6.0 + x.min(0.0).powi(2) * 2.0,
        ),
        (
            "gelu_tanh",
            |x| math::gelu_tanh(x),
            |x| x * sigmoid(tanh_gate(x)),
            |x| 6.0 - tanh_gate(x).clamp(-1e3, 0.0) * 4.0,
        ),
    ]
}

/// Whether `found` is within `epsilons` of `expected`, or both have all but vanished.
pub fn is_near<T: Real>(found: T, expected: f64, epsilons: f64) -> bool {
    let [found, epsilon, least] =
        [found, T::epsilon(), T::min_positive_value()].map(|x| x.to_f64().unwrap());
    (found - expected).abs() <= (epsilons.min(1e4) * epsilon * expected.abs()).max(2048.0 * least)
}

fn arguments<T: Real>() -> Vec<T> {
    let mut x = Vec::from_iter(scattered(20_000).map(T::from_high_bits).filter(|x| x.is_finite()));
    x.extend(
        [1e-5, 1.0, 4.0, 15.0, 40.0, 110.0, 750.0]
            .into_iter()
            .flat_map(|reach| uniform::<T>(20_000, reach)),
    );
    x
}

fn they_keep_their_bounds<T: Real>() -> Result<(), Error> {
    let x = arguments::<T>();
    for (name, call, definition, bound) in smooth::<T>() {
        for options in engines() {
            let results = call(vector(&x).into()).options(options).eval()?;
            for (x, &found) in x.iter().map(|x| x.to_f64().unwrap()).zip(results.as_slice()) {
                assert!(
                    is_near(found, definition(x), bound(x)),
                    "{name}({x:e}) is {found:?}, not {:e}",
                    definition(x)
                );
            }
            assert!(call(T::nan().into()).options(options).eval()?.as_slice()[0].is_nan());
        }
    }
    let ends = [T::neg_infinity(), T::infinity()];
    assert_eq!(math::erf(vector(&ends)).eval()?.as_slice(), [-T::one(), T::one()]);
    Ok(())
}

fn a_product_gives_the_same_bits<T: Real>() -> Result<(), Error> {
    let (x, one) = (uniform::<T>(1001, 9.0), [T::one()]);
    let (x, one) = (vector(&x).unsqueezed(0)?, vector(&one));
    for (activation, function) in [
        (Activation::Gelu, math::gelu(x)),
        (Activation::GeluTanh, math::gelu_tanh(x)),
        (Activation::Silu, math::silu(x)),
        (Activation::Sigmoid, math::sigmoid(x)),
    ] {
        for options in engines() {
            let product = Product::new(one, x).activation(activation).options(options).eval()?;
            assert_eq!(product.as_slice(), function.options(options).eval()?.as_slice());
        }
    }
    Ok(())
}
