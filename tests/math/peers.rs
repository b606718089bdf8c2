//! Agreement with NumPy and PyTorch, whose results `fixtures/write.py` has recorded.

#[path = "../../examples/attention.rs"]
mod example;

use std::collections::HashMap;

use batchgemm::math::approx::{abs_diff_eq, assert_abs_diff_eq, relative_eq, ulps_eq};
use batchgemm::{Activation, Error, Product, Tensor, TensorRef, math};

use crate::support::{
    Real, along, assert_within, binary, engines, for_both_types, statistics, ulps, unary, vector,
};

for_both_types!(elementwise_as_numpy, reductions_as_numpy, layers_as_pytorch);

/// Each array's shape and elements, by name.
struct Fixture<T>(HashMap<&'static str, (Vec<usize>, Vec<T>)>);

impl<T: Real> Fixture<T> {
    fn parse(text: &'static str) -> Self {
        let arrays = text.lines().filter(|line| !line.starts_with('#')).map(|line| {
            let fields: Vec<&str> = line.split('|').collect();
            let shape = fields[1].split_whitespace().map(|len| len.parse().unwrap());
            let elements = fields[2].split_whitespace().map(|x| x.parse().unwrap());
            (fields[0].trim(), (shape.collect(), elements.collect()))
        });
        Self(arrays.collect())
    }

    fn numpy() -> Self {
        Self::parse(match size_of::<T>() {
            4 => include_str!("fixtures/numpy-f32.txt"),
            _ => include_str!("fixtures/numpy-f64.txt"),
        })
    }

    fn view(&self, name: &str) -> TensorRef<'_, T> {
        let (shape, elements) = &self.0[name];
        TensorRef::new(elements, shape).unwrap()
    }

    #[track_caller]
    fn expect(&self, name: &str, limit: u64, found: &Tensor<T>) {
        let (shape, elements) = &self.0[name];
        assert_eq!(found.shape(), shape, "{name}");
        assert_within(limit, found.as_slice(), elements, name);
    }
}

fn elementwise_as_numpy<T: Real>() -> Result<(), Error> {
    let numpy = Fixture::<T>::numpy();
    let [x, y, odd] = ["x", "y", "odd"].map(|name| numpy.view(name));
    let (scalar, scale) = (T::of(1.5), T::of(0.3));
    let mut cases = vec![
        ("x + 0.3 * y".to_owned(), 0, math::add_scaled(x, scale, y)),
        ("x - 0.3 * y".to_owned(), 0, math::sub_scaled(x, scale, y)),
    ];
    for (name, limit, call, _) in binary::<T>() {
        cases.push((format!("{name}(y, x)"), limit, call(y.into(), x.into())));
        cases.push((format!("{name}(odd, 1.5)"), limit, call(odd.into(), scalar.into())));
        cases.push((format!("{name}(1.5, odd)"), limit, call(scalar.into(), odd.into())));
    }
    for (name, limit, call, _) in unary::<T>() {
        cases.push((format!("{name}(x)"), limit, call(x.into())));
        cases.push((format!("{name}(odd)"), limit, call(odd.into())));
    }
    for (name, limit, operation) in cases {
        for options in engines() {
            numpy.expect(&name, limit, &operation.options(options).eval()?);
        }
    }
    Ok(())
}

fn reductions_as_numpy<T: Real>() -> Result<(), Error> {
    let numpy = Fixture::<T>::numpy();
    for (name, call, _) in statistics::<T>() {
        for axis in [None, Some(0), Some(1), Some(2)] {
            let label = format!("{name} along {}", axis.map_or("None".into(), |a| a.to_string()));
            let (found, expected) =
                (along(call(numpy.view("x")), axis).eval()?, numpy.view(&label));
            assert_eq!(found.shape(), expected.shape(), "{label}");
            // NumPy rounds too, in another order, and a sum of terms near one may cancel.
            for (&found, &expected) in found.as_slice().iter().zip(expected.iter()) {
                let tolerance = T::of(8.0) * T::epsilon() * expected.abs().max(T::one());
                assert!((found - expected).abs() <= tolerance, "{label}: {found:?}, {expected:?}");
            }
        }
    }
    Ok(())
}

fn layers_as_pytorch<T: Real>() -> Result<(), Error> {
    let torch = Fixture::<T>::parse(include_str!("fixtures/layers.txt"));
    let [x, weight, bias, q, k, v, mask] =
        ["x", "weight", "bias", "q", "k", "v", "mask"].map(|name| torch.view(name));
    let (attention, epsilon, ones) = (math::Attention::new(q, k, v), T::of(0.125), [T::one()]);
    let square = math::Attention::new(q, k.sliced(2, ..7)?, v.sliced(2, ..7)?);
    for options in engines() {
        // Each row of x times one.
        let layer = Product::new(TensorRef::new(&ones, &[1])?, x.unsqueezed(1)?).options(options);
        let results = [
            ("gelu", layer.activation(Activation::Gelu).eval()),
            ("gelu_tanh", layer.activation(Activation::GeluTanh).eval()),
            ("silu", layer.activation(Activation::Silu).eval()),
            ("sigmoid", layer.activation(Activation::Sigmoid).eval()),
            ("tanh", layer.activation(Activation::Tanh).eval()),
            ("gelu", math::gelu(x).options(options).eval()),
            ("gelu_tanh", math::gelu_tanh(x).options(options).eval()),
            ("silu", math::silu(x).options(options).eval()),
            ("sigmoid", math::sigmoid(x).options(options).eval()),
            ("erf", math::erf(x).options(options).eval()),
            ("rsqrt", math::rsqrt(x).options(options).eval()),
            ("softmax", math::softmax(x).options(options).eval()),
            ("softmax along 0", math::softmax(x).along(0).options(options).eval()),
            (
                "layer_norm",
                math::layer_norm(x, epsilon).weight(weight).bias(bias).options(options).eval(),
            ),
            ("rms_norm", math::rms_norm(x, epsilon).weight(weight).options(options).eval()),
            ("attention", attention.options(options).eval()),
            ("scaled attention", attention.scale(T::of(0.25)).options(options).eval()),
            ("masked attention", attention.mask(mask).options(options).eval()),
            ("causal attention", square.causal().options(options).eval()),
            ("cached attention", attention.causal().options(options).eval()),
        ];
        for (name, found) in results {
            let (found, expected) = (found?, torch.view(name));
            assert_eq!(found.shape(), expected.shape(), "{name}");
            for (&found, &expected) in found.as_slice().iter().zip(expected.iter()) {
                let is_near = (found - expected).abs()
                    <= T::of(16.0) * T::epsilon() * expected.abs().max(T::one());
                assert!(
                    is_near || ulps(found, expected) == 0,
                    "{name}: {found:?}, not {expected:?}"
                );
            }
        }
    }
    let places = math::argmax(x).along(1).eval()?.into_vec();
    assert!(
        places
            .into_iter()
            .map(|place| T::of(place as f64))
            .eq(torch.view("argmax").iter().copied())
    );
    Ok(())
}

#[test]
fn attention_as_pytorch() -> Result<(), Error> {
    let torch = Fixture::<f32>::parse(include_str!("fixtures/attention.txt"));
    let [query, key, value, output] = ["query", "key", "value", "output"].map(|name| {
        let [weight, bias] = ["weight", "bias"].map(|part| torch.view(&format!("{name} {part}")));
        example::Linear { weight, bias }
    });
    let layer = example::SelfAttention { query, key, value, output, head_width: 4 };
    let y = layer.apply(torch.view("x"))?;
    assert_abs_diff_eq!(y.view(), torch.view("y"), epsilon = 4e-6);
    example::main()
}

#[test]
fn near_equality_sees_shapes_and_elements_but_not_strides() -> Result<(), Error> {
    let x = TensorRef::new(&[1.0, 2.0, 3.0, 400.0], &[2, 2])?;
    let near = TensorRef::new(&[1.0, 3.0, 2.0, 400.5], &[2, 2])?.transposed();
    assert!(x != near && x.sliced(0, ..1)? == near.sliced(0, ..1)?);
    assert!(abs_diff_eq!(x, near, epsilon = 0.6) && !abs_diff_eq!(x, near, epsilon = 0.4));
    assert!(relative_eq!(x, near, max_relative = 2e-3));
    assert!(!relative_eq!(x, near, max_relative = 1e-3));
    assert!(!abs_diff_eq!(x, x.reshaped(&[4])?, epsilon = 1e9));
    assert!(!relative_eq!(vector(&[f32::NAN]), vector(&[f32::NAN])));

    let [one, next] = [0.0, 3.0].map(|ulps| math::add(1.0, ulps * f64::EPSILON).eval().unwrap());
    assert!(ulps_eq!(one, next, max_ulps = 3) && !ulps_eq!(one, next, max_ulps = 2));
    Ok(())
}
