//! What the order of the sums must not show: in a long k, or between rows that are equal.

use batchgemm::{Options, Product, TensorRef};

use crate::{
    harness::{Call, Case, Entry, Form, KINDS, Size, Value, native_engines},
    strategies::SHAPES,
};

#[test]
fn a_long_sum_is_as_accurate_for_few_rows_as_for_one() {
    const K: usize = 4_000_000;
    let (ones, tenths) = (vec![1.0_f32; K], vec![0.1_f32; K.max(136)]);
    let by_rows = |n| TensorRef::with_strides(&tenths, 0, &[K, n], &[0, 1]).unwrap();
    let by_columns = |n| TensorRef::with_strides(&tenths, 0, &[K, n], &[1, 0]).unwrap();
    for (m, b) in [(2, by_rows(136)), (1, by_rows(136)), (5, by_rows(9)), (4, by_columns(6))] {
        let a = TensorRef::with_strides(&ones, 0, &[m, K], &[0, 1]).unwrap();
        for options in native_engines() {
            let sums = Product::new(a, b).options(options).eval().unwrap().into_vec();
            let wrong = sums.iter().find(|&sum| !(399_960.0..400_040.0).contains(sum));
            assert_eq!(wrong, None, "{m} rows, {options:?}");
        }
    }
}

#[test]
#[cfg(feature = "complex")]
fn a_long_complex_sum_does_not_stall() {
    let one = [num_complex::Complex32::new(1.0, 0.0); 2];
    let a = TensorRef::with_strides(&one, 0, &[1, 1 << 28], &[1, 0]).unwrap();
    let b = TensorRef::with_strides(&one, 0, &[1 << 28, 2], &[0, 1]).unwrap();
    for options in native_engines() {
        let sums = Product::new(a, b).options(options).eval().unwrap();
        assert_eq!(sums.as_slice(), [one[0] * (1 << 28) as f32; 2], "{options:?}");
    }
}

/// With equal rows in A, equal columns in B and one value in C, all results must be equal.
fn gives_one_value(size @ [_, _, n, k]: Size, forms: [Form; 3], scalar: f64, options: Options) {
    let mut case = Case::batch(size, forms).scaled(scalar, scalar).exact();
    let value = |step: usize| Value::new(scalar * (1 + step % 3) as f64, 0.7 / (1 + step) as f64);
    let (mut along_a, mut along_b) = (0.., 0..);
    case.a.fill(|| value(along_a.next().unwrap() % k));
    case.b.fill(|| value(along_b.next().unwrap() / n % k + 1));
    case.out.fill(|| Value::new(0.7, 0.1));
    for kind in KINDS.iter().filter(|kind| !kind.is_integer()) {
        let calls = [Call { entry: Entry::WriteTo, options }];
        (kind.run)(&case.held_as(kind), &calls, &mut |_, outcome, actual| {
            outcome.unwrap();
            let positions = case.out.positions();
            let odd = positions.iter().position(|&at| actual[at] != actual[positions[0]]);
            assert_ne!(actual[positions[0]], (kind.round)(Value::new(0.7, 0.1)));
            assert_eq!(odd, None, "{}, {size:?}, {forms:?}, {options:?}", kind.name);
        });
    }
}

#[test]
fn equal_rows_and_columns_give_equal_bits() {
    for options in native_engines() {
        for (size, forms) in SHAPES {
            gives_one_value(size, forms, 0.1, options);
        }
        for [m, n] in [[5, 1], [1, 5], [7, 3], [13, 9], [9, 21], [3, 37], [41, 1], [1, 150]] {
            for (k, scalar) in [(3, 0.1), (8, 0.3), (16, 0.1), (16, 0.3), (67, 0.3), (300, 0.7)] {
                for b in [Form::Dense, Form::Transposed] {
                    gives_one_value([3, m, n, k], [Form::Dense, b, Form::Dense], scalar, options);
                }
            }
        }
    }
}
