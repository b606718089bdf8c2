//! Integer arrays, whose `dot` is ndarray's own loop and so an independent reference.

use batchgemm::{Error, Plan, Product};
use batchgemm_ndarray::{matmul, view, view_mut};
use ndarray::{Array, ArrayD, ArrayView2, Dimension, IntoDimension, array, s};

fn counting<D: IntoDimension>(shape: D) -> Array<i32, D::Dim> {
    let shape = shape.into_dimension();
    let values = (0..shape.size() as i32).map(|index| index * 7 % 23 - 11).collect();
    Array::from_shape_vec(shape, values).unwrap()
}

#[test]
fn matmul_broadcasts_over_any_strides() {
    let (a, b) = (counting((2, 1, 9, 10)), counting((7, 3, 5)));
    let (a, b) = (a.slice(s![..;-1, .., 1.., ..;-2]), b.view().permuted_axes([1, 2, 0]));
    let product = matmul(a, b).unwrap();
    assert_eq!(product.shape(), [2, 3, 8, 7]);
    for (i, j) in (0..2).flat_map(|i| (0..3).map(move |j| (i, j))) {
        let left: ArrayView2<i32> = a.slice(s![i, 0, .., ..]);
        let right: ArrayView2<i32> = b.slice(s![j, .., ..]);
        assert_eq!(product.slice(s![i, j, .., ..]), left.dot(&right));
    }
}

#[test]
fn vectors_leave_no_axis() {
    let (p, x) = (array![[1, 2], [3, 4]], array![5, 6]);
    assert_eq!(matmul(&p, &x).unwrap(), array![17, 39].into_dyn());
    assert_eq!(matmul(&x, &p).unwrap(), array![23, 34].into_dyn());
    assert_eq!(matmul(&x, &x).unwrap(), ndarray::arr0(61).into_dyn());
    let repeated = x.broadcast((3, 2)).unwrap();
    assert_eq!(matmul(repeated, &x).unwrap(), array![61, 61, 61].into_dyn());
}

#[test]
fn empty_axes_give_zeros_or_nothing() {
    assert_eq!(matmul(&counting((2, 0)), &counting((0, 3))).unwrap(), ArrayD::zeros(vec![2, 3]));
    assert_eq!(matmul(&counting((0, 2, 4)), &counting((4, 3))).unwrap().shape(), [0, 2, 3]);
}

#[test]
fn an_output_is_written_in_place_and_its_gaps_are_kept() {
    let (a, b, mut out) = (counting((4, 6)), counting((6, 5)), counting((10, 9)));
    let mut expected = out.clone();
    let part = s![..;-2, 1..;2];
    expected.slice_mut(part).reversed_axes().scaled_add(1, &a.dot(&b));
    let target = view_mut(out.slice_mut(part).reversed_axes()).unwrap();
    Product::new(view(&a).unwrap(), view(&b).unwrap()).beta(1).write_to(target).unwrap();
    assert_eq!(out, expected);
}

#[test]
fn a_plan_runs_on_arrays_in_memory_order() {
    let (a, b, mut out) = (counting((4, 6)), counting((5, 6)), counting((4, 5)));
    let (a, b) = (a.slice(s![..;-1, ..]), b.t());
    let product = Product::new(view(a).unwrap(), view(b).unwrap());
    let plan = Plan::new(product, &view_mut(&mut out).unwrap()).unwrap();
    let [a_slice, b_slice] = [a, b].map(|array| array.to_slice_memory_order().unwrap());
    plan.run(a_slice, b_slice, out.as_slice_mut().unwrap()).unwrap();
    assert_eq!(out, a.dot(&b));
}

#[test]
fn bad_shapes_are_errors() {
    let mismatch = matmul(&counting((2, 3)), &counting((4, 2)));
    assert!(matches!(mismatch, Err(Error::ShapeMismatch { .. })));
    assert!(matches!(view(&counting(vec![1; 9])), Err(Error::Rank { .. })));
}
