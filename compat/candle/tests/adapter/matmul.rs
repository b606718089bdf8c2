use batchgemm_candle::matmul;
use candle_core::{DType, Device, Result, Tensor, Var};

use crate::support::{FLOATS, Plain, assert_refused, indices, layouts, sample};

/// The shapes of A, B and their product.
const CASES: [[&[usize]; 3]; 17] = [
    [&[3, 4], &[4, 5], &[3, 5]],
    [&[2, 3, 4], &[2, 4, 5], &[2, 3, 5]],
    [&[2, 3, 4], &[4, 5], &[2, 3, 5]],
    [&[3, 4], &[2, 4, 5], &[2, 3, 5]],
    [&[2, 1, 2, 2], &[3, 2, 2], &[2, 3, 2, 2]],
    [&[1, 2, 1, 1, 3], &[2, 1, 1, 3, 1], &[2, 2, 1, 1, 1]],
    [&[1, 1, 2, 2, 3], &[2, 3, 1, 3, 2], &[2, 3, 2, 2, 2]],
    [&[1, 2, 3], &[3, 2], &[1, 2, 2]],
    [&[4], &[2, 4, 5], &[2, 5]],
    [&[2, 3, 4], &[4], &[2, 3]],
    [&[4], &[4], &[]],
    [&[2, 300], &[300, 1], &[2, 1]],
    [&[150, 1, 2], &[1, 2, 1], &[150, 1, 1]],
    [&[2, 0], &[0, 3], &[2, 3]],
    [&[0, 4], &[4, 3], &[0, 3]],
    [&[0, 2, 4], &[1, 4, 3], &[0, 2, 3]],
    [&[1, 2, 4], &[0, 4, 3], &[0, 2, 3]],
];

/// `A B`, and the gradients by A and by B of its sum with the given weights.
fn plain_loops(a: &Tensor, b: &Tensor, weights: &Tensor) -> Result<[Plain; 3]> {
    let (a, b, weights) = (Plain::of(a)?, Plain::of(b)?, Plain::of(weights)?);
    let [mut product, mut by_a, mut by_b] = [&weights, &a, &b].map(|x| Plain::zeros(&x.shape));
    for index in indices(&weights.shape) {
        let (rest, column) = index.split_at(index.len() - usize::from(b.shape.len() > 1));
        let (item, row) = rest.split_at(rest.len() - usize::from(a.shape.len() > 1));
        for step in 0..a.shape[a.shape.len() - 1] {
            let (in_a, in_b) = ([row, &[step]].concat(), [&[step], column].concat());
            let (x, y, weight) = (a.get(item, &in_a), b.get(item, &in_b), weights.get(&index, &[]));
            product.add(&index, &[], x * y);
            by_a.add(item, &in_a, weight * y);
            by_b.add(item, &in_b, weight * x);
        }
    }
    Ok([product, by_a, by_b])
}

#[test]
fn products_are_rounded_once_in_every_layout() -> Result<()> {
    for dtype in FLOATS {
        for [a_shape, b_shape, shape] in CASES {
            for a in layouts(a_shape, dtype, 1)? {
                for b in layouts(b_shape, dtype, 2)? {
                    let [product, ..] = plain_loops(&a, &b, &sample(shape, dtype, 3)?)?;
                    product.assert_rounds_to(&matmul(&a, &b)?, dtype)?;
                }
            }
        }
    }
    Ok(())
}

#[test]
fn gradients_are_rounded_once_through_broadcasts() -> Result<()> {
    for dtype in FLOATS {
        for [a_shape, b_shape, shape] in CASES {
            let a = Var::from_tensor(&sample(a_shape, dtype, 1)?)?;
            let b = Var::from_tensor(&sample(b_shape, dtype, 2)?)?;
            let weights = sample(shape, dtype, 3)?;
            let gradients = (matmul(&a, &b)? * &weights)?.backward()?;
            let [_, by_a, by_b] = plain_loops(&a, &b, &weights)?;
            by_a.assert_rounds_to(gradients.get(&a).unwrap(), dtype)?;
            by_b.assert_rounds_to(gradients.get(&b).unwrap(), dtype)?;
        }
    }
    Ok(())
}

#[test]
fn gradients_reach_a_var_behind_views_and_skip_constants() -> Result<()> {
    let stored = Var::from_tensor(&sample(&[5, 4], DType::F32, 2)?)?;
    let weights = sample(&[2, 3, 5], DType::F32, 3)?;
    for a in layouts(&[2, 3, 4], DType::F32, 1)? {
        let b = stored.t()?.broadcast_left(2)?;
        let gradients = (matmul(&a, &b)? * &weights)?.backward()?;
        let [.., by_b] = plain_loops(&a, &stored.t()?, &weights)?;
        by_b.assert_rounds_to(&gradients.get(&stored).unwrap().t()?, DType::F32)?;
        assert!(gradients.get(&a).is_none());
    }
    Ok(())
}

#[test]
fn a_gradient_has_a_gradient() -> Result<()> {
    let a = Var::from_tensor(&sample(&[2, 3, 4], DType::F64, 1)?)?;
    let b = Var::from_tensor(&sample(&[1, 4, 5], DType::F64, 2)?)?;
    let (weights, direction) =
        (sample(&[2, 3, 5], DType::F64, 3)?, sample(a.dims(), a.dtype(), 4)?);
    let first = (matmul(&a, &b)? * &weights)?.backward()?;
    let second = (first.get(&a).unwrap() * &direction)?.backward()?;
    // The loss is linear in A, so its derivative along `direction` is the loss at `direction`.
    let [.., by_b] = plain_loops(&direction, &b, &weights)?;
    by_b.assert_rounds_to(second.get(&b).unwrap(), DType::F64)
}

#[test]
fn bad_operands_are_named() -> Result<()> {
    let of = |shape: &[usize]| sample(shape, DType::F32, 1);
    let square = of(&[2, 2])?;
    assert_refused(matmul(&square, &of(&[3, 2])?), "[3, 2]");
    assert_refused(matmul(&of(&[3, 2, 2])?, &of(&[4, 2, 2])?), "[4, 2, 2]");
    assert_refused(matmul(&of(&[])?, &square), "rank");
    assert_refused(matmul(&square, &of(&[2; 9])?), "rank");
    assert_refused(matmul(&square, &square.to_dtype(DType::F16)?), "must be F32, not F16");
    let integers = Tensor::ones((2, 2), DType::U32, &Device::Cpu)?;
    assert_refused(matmul(&integers, &integers), "U32");
    let tall = of(&[1, 1])?.broadcast_as((1 << 40, 1))?;
    assert_refused(matmul(&tall, &tall.t()?), "overflows");
    Ok(())
}
