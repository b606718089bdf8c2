//! Integer matrices, whose product is nalgebra's own loop and so an independent reference.

use batchgemm::{Product, matmul};
use batchgemm_nalgebra::{chain, propagate, view, view_batch, view_batch_mut, view_mut};
use nalgebra::{DMatrix, DVector, Matrix2x3, Matrix2x4, Matrix3, Matrix3x4};

fn value(row: usize, col: usize) -> i32 {
    (row * 7 + col * 3) as i32 % 23 - 11
}

#[test]
fn strided_views_are_read_and_written_in_place() {
    let (source, mut out) = (DMatrix::from_fn(20, 30, value), DMatrix::from_fn(12, 16, value));
    let (a, b) = (source.view_with_steps((1, 2), (5, 7), (2, 3)), source.view((3, 4), (7, 6)));
    let mut expected = out.clone();
    expected.view_with_steps_mut((1, 0), (5, 6), (1, 2)).copy_from(&(a.clone_owned() * b * 2));

    let mut target = out.view_with_steps_mut((1, 0), (5, 6), (1, 2));
    let product = Product::new(view(&a).unwrap(), view(&b).unwrap()).alpha(2);
    product.write_to(view_mut(&mut target).unwrap()).unwrap();
    assert_eq!(out, expected);
}

#[test]
fn a_vector_is_a_column() {
    let (a, x) = (DMatrix::from_fn(4, 9, value), DVector::from_fn(9, value));
    let mut y = DVector::zeros(4);
    matmul(view(&a).unwrap(), view(&x).unwrap(), view_mut(&mut y).unwrap()).unwrap();
    assert_eq!(y, a * x);
}

#[test]
fn a_slice_of_matrices_is_a_batch() {
    for items in [0, 1, 37] {
        let a: Vec<_> = (0..items).map(|i| Matrix2x3::from_fn(|r, c| value(r + i, c))).collect();
        let b: Vec<_> = (0..items).map(|i| Matrix3x4::from_fn(|r, c| value(r, c + i))).collect();
        let mut out = vec![Matrix2x4::repeat(-1); items];
        let target = view_batch_mut(&mut out).unwrap();
        matmul(view_batch(&a).unwrap(), view_batch(&b).unwrap(), target).unwrap();
        assert_eq!(out, a.iter().zip(&b).map(|(a, b)| a * b).collect::<Vec<_>>());
    }
}

#[test]
fn chains_take_a_matrix_for_each_item_or_one_for_all() {
    let batch = |seed| (0..50).map(move |item| Matrix3::from_fn(|r, c| value(r + item, c + seed)));
    let [f, q, before]: [Vec<_>; 3] = [0, 1, 2].map(|seed| batch(seed).collect());
    for shared in [false, true] {
        let (f, mut p) = (if shared { &f[..1] } else { &f[..] }, before.clone());
        propagate(f, &mut p, &q).unwrap();
        for (item, f) in (0..50).zip(f.iter().cycle()) {
            assert_eq!(p[item], f * before[item] * f.transpose() + q[item]);
        }
    }
    assert!(propagate(&f[..2], &mut before.clone(), &q).is_err());

    let (left, right) = ([Matrix2x3::from_fn(value)], [Matrix3x4::from_fn(value)]);
    let mut out = vec![Matrix2x4::zeros(); 50];
    chain(&left, &f, &right).unwrap().write_to(view_batch_mut(&mut out).unwrap()).unwrap();
    assert!(out.iter().zip(&f).all(|(out, f)| *out == left[0] * f * right[0]));
}
