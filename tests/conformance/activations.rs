//! The smooth activations in the epilogue, on every strategy and backend.

use batchgemm::{Activation, Error, Packed, Product, RightOperand, TensorRef};

use crate::{
    harness::{
        Case, DENSE, Dice, Expected, F64, Form, Sample, Value, elements, engines, view, view_mut,
    },
    strategies::SHAPES,
};

unsafe extern "C" {
    safe fn erfc(x: f64) -> f64;
}

type Definition = fn(f64) -> f64;

const SMOOTH: [(Activation, Definition); 5] = [
    (Activation::Gelu, |x| 0.5 * x * erfc(-x / 2.0_f64.sqrt())),
    (Activation::GeluTanh, |x| {
        0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044715 * x.powi(3))).tanh())
    }),
    (Activation::Silu, |x| x / (1.0 + (-x).exp())),
    (Activation::Sigmoid, |x| 1.0 / (1.0 + (-x).exp())),
    (Activation::Tanh, f64::tanh),
];

/// The sums of `case` are exact, so only the activation and the stored type round.
fn hold<T: Sample>(case: &Case, (activation, definition): (Activation, Definition), epsilon: f64) {
    let sums = Expected::of(&case.held_as(&F64), &F64).buffer;
    let bias = case.bias.as_ref().unwrap();
    let data = [&case.a, &case.b, bias].map(elements::<T>);
    let (a, b) = (view(&case.a, &data[0]).unwrap(), view(&case.b, &data[1]).unwrap());
    for options in engines() {
        let packed = (b.shape().len() == 2).then(|| Packed::new_with(options, b).unwrap());
        let b: RightOperand<T> = packed.as_ref().map_or(b.into(), Into::into);
        let product =
            Product::new(a, b).alpha(T::scalar(case.alpha)).bias(view(bias, &data[2]).unwrap());
        let mut out = elements::<T>(&case.out);
        product
            .activation(activation)
            .options(options)
            .write_to(view_mut(&case.out, &mut out).unwrap())
            .unwrap();
        for position in case.out.positions() {
            let (x, found) = (sums[position].re, out[position].value().re);
            let is_near = (found - definition(x)).abs() <= 4.0 * epsilon * x.abs().max(1.0);
            assert!(is_near, "{activation:?} of {x} is {found}, with {options:?}\n{case:#?}");
        }
    }
}

#[test]
fn each_shape_with_a_smooth_activation() {
    let dice = &mut Dice::new(0);
    let layers = [[1, 5, 700, 300], [1, 40, 579, 1100]].map(|size| Case::layer(size, DENSE));
    let batches = SHAPES.map(|(size, forms)| Case::batch(size, forms));
    for (turn, case) in batches.into_iter().chain(layers).enumerate() {
        let (n, k) = (case.out.shape[2], case.a.shape[2]);
        let alpha = Value::from(0.25 / (k.isqrt().next_power_of_two() as f64));
        let case = case.with_bias(&[n], Form::Dense).scaled(alpha, 0.0).exact();
        hold::<f32>(&case, SMOOTH[turn % SMOOTH.len()], f32::EPSILON.into());
        hold::<f64>(&case, dice.pick(&SMOOTH), f64::EPSILON);
        #[cfg(feature = "half")]
        hold::<half::f16>(&case, dice.pick(&SMOOTH), half::f16::EPSILON.to_f64() / 4.0);
    }
}

#[test]
fn the_ends_of_the_range_and_nan() {
    let x =
        TensorRef::new(&[f32::NEG_INFINITY, f32::MIN, f32::MAX, f32::INFINITY, f32::NAN], &[5, 1])
            .unwrap();
    let product = Product::new(x, TensorRef::new(&[1.0], &[1, 1]).unwrap());
    for (activation, _) in SMOOTH {
        let expected = match activation {
            Activation::Sigmoid => [0.0, 0.0, 1.0, 1.0],
            Activation::Tanh => [-1.0, -1.0, 1.0, 1.0],
            _ => [0.0, 0.0, f32::MAX, f32::INFINITY],
        };
        for options in engines() {
            let found = product.activation(activation).options(options).eval().unwrap().into_vec();
            assert!(found[..4] == expected && found[4].is_nan(), "{activation:?}: {found:?}");
        }
    }
}

#[test]
fn only_real_floats_have_them() {
    fn refuses<T: Sample>() {
        let data = [T::default()];
        let x = TensorRef::new(&data, &[1]).unwrap();
        for (activation, _) in SMOOTH {
            let outcome = Product::new(x, x).activation(activation).eval();
            assert!(matches!(outcome, Err(Error::Unsupported { .. })));
        }
    }
    refuses::<i8>();
    refuses::<i64>();
    #[cfg(feature = "complex")]
    refuses::<num_complex::Complex32>();
}
