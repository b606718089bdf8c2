//! The shapes and the rounding that ONNX prescribes for 8-bit products.

use batchgemm::{Error, TensorRef, int8};

use crate::harness::native_engines;

fn view<'a, T>(values: &'a [T], shape: &[usize]) -> TensorRef<'a, T> {
    TensorRef::new(values, shape).unwrap()
}

#[test]
fn exact_ties_go_to_even() {
    let (sums, one) = (Vec::from_iter(-128..=127_i8), view(&[1.0], &[]));
    let product = int8::Product::new(view(&[1_u8], &[1]), view(&sums, &[1, 256]));
    for options in native_engines() {
        for scale in (2..=254_u8).step_by(2) {
            let found = product.options(options).scales(one, one).requantize(scale.into(), 0_i8);
            let nearest = |&sum: &i8| (f64::from(sum) / f64::from(scale)).round_ties_even() as i8;
            let expected = Vec::from_iter(sums.iter().map(nearest));
            assert_eq!(found.eval().unwrap().as_slice(), expected, "{scale}, {options:?}");
        }
    }
}

#[test]
fn a_matrix_takes_a_list_of_zero_points_and_scales_for_its_rows() {
    let product = int8::Product::new(view(&[5_u8, 7], &[2, 1]), view(&[1_i8, 10], &[1, 2]));
    let product = product.zero_point_a(view(&[1, 4], &[2]));
    assert_eq!(product.eval().unwrap().as_slice(), [4, 40, 3, 30]);
    let scaled = product.scales(view(&[0.5, 2.0], &[2]), view(&[1.0], &[1]));
    assert_eq!(scaled.eval().unwrap().as_slice(), [2.0, 20.0, 6.0, 60.0]);
}

#[test]
fn against_a_vector_a_zero_point_may_keep_the_axes_of_its_factor() {
    let (vector, values, points) = (view(&[2_i8], &[1]), [5_u8, 7, 9, 11], [1, 2, 3, 4]);
    let left = int8::Product::new(view(&values, &[2, 2, 1]), vector);
    let right = int8::Product::new(vector, view(&values, &[2, 1, 2]));
    for product in [
        left.zero_point_a(view(&points, &[2, 2, 1])),
        right.zero_point_b(view(&points, &[2, 1, 2])),
    ] {
        assert_eq!(product.eval().unwrap().as_slice(), [8, 10, 12, 14]);
    }
    let dot = int8::Product::new(vector, vector).zero_point_a(view(&points, &[1]));
    assert_eq!(dot.eval().unwrap().as_slice(), [2]);
}

#[test]
fn what_could_requantise_to_nan_is_refused() {
    let product = int8::Product::new(view(&[1_u8], &[1]), view(&[0_i8, 100], &[1, 2]));
    let requantize = |a: f32, b: f32, bias: f32| {
        let (a, b, bias) = ([a], [1.0, b], [bias]);
        let scaled = product.scales(view(&a, &[]), view(&b, &[2])).bias(view(&bias, &[]));
        scaled.requantize(1.0, -5_i8).eval().map(|result| result.into_vec())
    };
    for bad in [f32::NAN, f32::INFINITY, f32::NEG_INFINITY] {
        for (a, b, bias) in [(bad, 1.0, 0.0), (1.0, bad, 0.0), (1.0, 1.0, bad), (1e30, -1e30, 0.0)]
        {
            assert!(matches!(requantize(a, b, bias), Err(Error::Unsupported { .. })));
        }
    }
    assert_eq!(requantize(1.0, f32::MAX, 0.0).unwrap(), [-5, 127]);
    assert_eq!(requantize(1.0, f32::MIN, 0.0).unwrap(), [-5, -128]);
}
