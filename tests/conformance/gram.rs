//! A matrix times its own transpose, and products that only look like one.

use crate::harness::{
    Alias, Array, Call, Case, Entry, F32, F64, Form, Kind, Values, calls, check_calls,
    check_in_turn, native_engines, on_threads, same_bits,
};

/// `X X'` for each of the `items` of `n` by `k`.
pub fn gram(items: usize, n: usize, k: usize, form: Form) -> Case {
    let a = Array::formed(&[items, n, k], form);
    let mut b = a.clone();
    b.shape.swap(1, 2);
    b.strides.swap(1, 2);
    Case { b_alias: Some(Alias::A), ..Case::new(a, b, Array::formed(&[items, n, n], form)) }
}

/// The least that is mirrored, ragged strips, several blocks of k, and layouts that are staged.
fn cases() -> [Case; 5] {
    [
        gram(1, 192, 64, Form::Dense),
        gram(2, 203, 67, Form::Transposed).scaled(3.0, 0.0),
        gram(1, 197, 421, Form::Padded).with_relu(),
        gram(1, 389, 65, Form::PaddedTransposed),
        gram(1, 211, 70, Form::Scrambled(5)),
    ]
}

#[test]
fn both_triangles_are_right() {
    for (turn, case) in cases().into_iter().enumerate() {
        check_in_turn(&case.fenced().exact(), turn);
    }
}

/// With `f64`, the first strip is the lowest that there is.
#[test]
fn every_strip_of_a_summed_batch_is_written() {
    let case =
        Case { out: Array::formed(&[384, 384], Form::Dense), ..gram(4, 384, 8, Form::Dense) };
    check_calls(
        &case.with_rule(batchgemm::BatchRule::Summed).exact(),
        &[&F64],
        &calls(&[Entry::WriteTo]),
    );
}

fn bits(case: &Case, kind: &Kind, calls: &[Call]) -> Vec<u64> {
    let mut bits = Vec::new();
    (kind.run)(&case.held_as(kind), calls, &mut |_, outcome, actual| {
        outcome.unwrap();
        bits.extend(actual.iter().map(|value| value.re.to_bits()));
    });
    bits
}

#[test]
fn the_bits_are_those_of_a_product_with_a_copy() {
    let calls = Vec::from_iter(
        native_engines().into_iter().map(|options| Call { entry: Entry::WriteTo, options }),
    );
    for (turn, case) in cases().into_iter().enumerate() {
        let (case, kind) = (case.filled(Values::Rounding, 1), [&F32, &F64][turn % 2]);
        let with_copy = Case { b_alias: None, ..case.clone() };
        assert!(bits(&case, kind, &calls) == bits(&with_copy, kind, &calls), "{case:#?}");
    }
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let case = gram(1, 331, 70, Form::Transposed).filled(Values::Rounding, 1);
    on_threads(8, || same_bits(&case, &F64, Entry::Plan));
}

#[test]
fn interleaved_items_on_any_number_of_threads() {
    for case in [
        gram(19, 100, 33, Form::Interleaved),
        Case::batch([35, 50, 40, 30], [Form::Interleaved; 3]),
    ] {
        on_threads(8, || same_bits(&case.filled(Values::Rounding, 1), &F64, Entry::WriteTo));
    }
}

#[test]
fn what_is_not_symmetric_is_not_mirrored() {
    let plain = || gram(2, 100, 100, Form::Dense);
    let mut misses = [(); 7].map(|()| plain());
    misses[0] = plain().scaled(1.0, 1.0);
    misses[1] = plain().with_bias(&[100], Form::Dense);
    misses[2] = plain().with_scale(&[100, 1], Form::Dense);
    // X X; one X' for both items; X' with other steps along k; and fewer columns.
    misses[3].b.strides.swap(1, 2);
    misses[4].b.strides[0] = 0;
    misses[5].b.strides[1] = 0;
    (misses[6].b.shape[2], misses[6].out.shape[2]) = (99, 99);
    for case in misses {
        check_calls(&case.exact(), &[&F64], &calls(&[Entry::WriteTo])[..1]);
    }
}
