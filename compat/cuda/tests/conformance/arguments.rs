//! Which calls a product becomes, and what is refused. No element is touched.

use batchgemm::{Operand, Transpose, offload};
use batchgemm_cuda::Error;

use crate::{
    harness::model::placed,
    translate::{Items, Product, Shape, Steps},
};

type Strided<'a> = (&'a [usize], &'a [isize]);

fn product(operands: [Strided; 3]) -> Product<f32> {
    let operands = [0, 1, 2].map(|index| placed(index, 0, operands[index].0, operands[index].1));
    Product { operands, alpha: 1.0, beta: 0.0 }
}

fn matmul(operands: [Strided; 3]) -> Result<Steps<f32>, Error> {
    product(operands).translate(offload::matmul, None, true)
}

/// The items of each call, and whether they are listed.
fn counts(steps: Result<Steps<f32>, Error>) -> Vec<(i32, bool)> {
    let calls = steps.unwrap().calls.calls;
    calls.iter().map(|call| (call.count, matches!(call.items, Items::Listed { .. }))).collect()
}

#[test]
fn a_row_major_batch_is_one_strided_call_with_the_factors_exchanged() {
    let product =
        product([(&[5, 2, 3], &[6, 3, 1]), (&[5, 3, 4], &[12, 1, 3]), (&[5, 2, 4], &[8, 4, 1])]);
    let [a, b, c] = product.operands.map(|operand| operand.buffer);
    let calls = product.translate(offload::bmm, None, true).unwrap().calls.calls;
    let transposes = [Transpose::Yes, Transpose::No];
    assert_eq!((calls.len(), calls[0].count), (1, 5));
    assert_eq!(calls[0].shape, Shape { transposes, sizes: [4, 2, 3], leading: [3, 3, 4] });
    assert_eq!(calls[0].items, Items::Strided { first: [b, a, c], strides: [12, 6, 8] });
}

#[test]
fn a_shared_b_makes_one_taller_product_unless_that_is_too_tall() {
    let layer = |items| {
        matmul([(&[items, 4, 3], &[12, 3, 1]), (&[3, 2], &[2, 1]), (&[items, 4, 2], &[8, 2, 1])])
    };
    assert_eq!(layer(7).unwrap().calls.calls[0].shape.sizes, [2, 28, 3]);
    assert_eq!(counts(layer(7)), [(1, false)]);
    assert_eq!(counts(layer(1 << 29)), [(1 << 29, false)]);
    assert_eq!(layer(1 << 31).unwrap_err(), Error::TooManyItems { items: 1 << 31 });
}

#[test]
fn two_loops_are_listed_if_they_are_aligned_and_no_graph_is_captured() {
    let heads: Strided = (&[3, 5, 8, 8], &[320, 8, 40, 1]);
    assert_eq!(counts(matmul([heads; 3])), [(15, true)]);
    assert_eq!(
        counts(product([heads; 3]).translate(offload::matmul, None, false)),
        [(5, false); 3]
    );
    assert_eq!(counts(matmul([heads, (heads.0, &[321, 8, 40, 1]), heads])), [(5, false); 3]);
}

#[test]
fn equal_groups_share_a_call() {
    let [small, large] = [(&[3, 3][..], &[3, 1][..]), (&[4, 4], &[4, 1])];
    let groups = [small, large, small, small, large].map(|matrix| product([matrix; 3]));
    assert_eq!(counts(Product::translate_groups(&groups, true)), [(3, true), (2, true)]);
}

#[test]
fn sizes_and_leading_dimensions_must_fit_32_bits() {
    let at_fault = |operands| match matmul(operands) {
        Ok(_) => None,
        Err(Error::Batchgemm(batchgemm::Error::NotBlas { operand, .. })) => Some(operand),
        Err(error) => panic!("{error}"),
    };
    let square: Strided = (&[2, 2], &[2, 1]);
    for (index, operand) in [Operand::A, Operand::B, Operand::Output].into_iter().enumerate() {
        for (strides, due) in [(&[(1 << 31) - 1, 1], None), (&[1 << 31, 1], Some(operand))] {
            let mut operands = [square; 3];
            operands[index].1 = strides;
            assert_eq!(at_fault(operands), due);
        }
    }
    let long: Strided = (&[(1 << 32) + 2], &[1]);
    assert_eq!(at_fault([long, long, (&[], &[])]), Some(Operand::A));
}

#[test]
fn refusals_name_their_cause() {
    let (batch, matrix): (Strided, Strided) = ((&[2, 2, 2], &[4, 2, 1]), (&[2, 2], &[2, 1]));
    let wrong_input = Some(placed(3, 0, &[3], &[1]));
    let refusals = [
        (
            matmul([batch, (&[3, 2], &[2, 1]), batch]),
            "axis 0 of B, of shape [3, 2], does not match A",
        ),
        (matmul([batch, batch, matrix]), "axis 2 of the output C, of shape [2, 2], does not fit"),
        (matmul([matrix, (&[2, 2], &[4, 2]), matrix]), "BLAS cannot describe B, of shape [2, 2]"),
        (matmul([batch, batch, (batch.0, &[0, 2, 1])]), "the output overlaps itself on axis 0"),
        (product([batch, matrix, batch]).translate(offload::bmm, None, true), "B has shape [2, 2]"),
        (product([batch; 3]).translate(offload::bmm, wrong_input, true), "axis 0 of the input"),
    ];
    for (outcome, start) in refusals {
        let message = outcome.unwrap_err().to_string();
        assert!(message.starts_with(start), "{message}");
    }
}
