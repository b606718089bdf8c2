//! Offsets that do not fit 32 bits, in buffers whose pages exist only where they are touched.

use std::slice;

use batchgemm::{Layout::RowMajor, Product, TensorMut, TensorRef, Transpose::No, gemm_with};

use crate::harness::{
    Array, Case, DENSE, Expected, F64, Pages, Sample, Size, elements, engines, values,
};

fn with_lazy_buffer<T: Sample>(len: usize, body: impl FnOnce(&mut [T])) {
    let pages = Pages::new(len * size_of::<T>());
    // SAFETY: the pages are ours, aligned and initialised, and any bits are a valid element.
    body(unsafe { slice::from_raw_parts_mut(pages.start().cast(), len) });
}

#[test]
fn a_leading_dimension_past_the_range_of_an_int() {
    const FAR: usize = 1 << 31;
    with_lazy_buffer(FAR + 2, |a: &mut [f32]| {
        a[..2].copy_from_slice(&[1.0, 2.0]);
        a[FAR..].copy_from_slice(&[3.0, 4.0]);
        for options in engines() {
            let (q, mut c) = ([5.0, 6.0, 7.0, 8.0], [f32::NAN; 4]);
            gemm_with(options, RowMajor, No, No, 2, 2, 2, 1.0, a, FAR, &q, 2, 0.0, &mut c, 2)
                .unwrap();
            assert_eq!(c, [19.0, 22.0, 43.0, 50.0], "{options:?}");
        }
    });
}

/// Stretches one axis of one operand so that its last index lies `reach` elements from its first.
fn stretched<T: Sample>(size: Size, operand: usize, axis: usize, reach: isize) {
    let case = Case::batch(size, DENSE).scaled(1.0, 1.0).exact().held_as(&F64);
    let expected = Expected::of(&case, &F64);
    let dense = [&case.a, &case.b, &case.out];
    let shape = &dense[operand].shape;
    let mut strides = dense[operand].strides.clone();
    let steps = shape[axis] as isize - 1;
    strides[axis] = reach / steps + reach.signum();
    if axis == 2 {
        strides[1] = 1;
        strides[0] = shape[1] as isize;
    } else if axis == 1 {
        strides[0] = shape[2] as isize;
    }
    let span = (strides[axis] * steps).unsigned_abs();
    let offset = if reach < 0 { span } else { 0 };
    let positions = Array::over([0; 0], offset, shape, &strides).positions();

    with_lazy_buffer(span + dense[operand].data.len(), |far: &mut [T]| {
        for options in engines() {
            let mut near = dense.map(elements::<T>);
            positions.iter().zip(&near[operand]).for_each(|(&to, &element)| far[to] = element);
            let mut buffers = near.each_mut().map(Vec::as_mut_slice);
            let mut layouts = dense.map(|array| (0, &array.shape, &array.strides));
            (buffers[operand], layouts[operand]) = (&mut *far, (offset, shape, &strides));

            let ([a, b, c], [(a_offset, a_shape, a_strides), (b_offset, b_shape, b_strides), out]) =
                (buffers, layouts);
            let a = TensorRef::with_strides(a, a_offset, a_shape, a_strides).unwrap();
            let b = TensorRef::with_strides(b, b_offset, b_shape, b_strides).unwrap();
            let mut out = TensorMut::with_strides(c, out.0, out.1, out.2).unwrap();
            let product = Product::new(a, b).beta(T::scalar(case.beta)).options(options);
            product.write_to(out.view_mut()).unwrap();
            let actual: Vec<T> = out.view().iter().copied().collect();
            let context = format!("{size:?}, operand {operand}, strides {strides:?}, {options:?}");
            assert_eq!(expected.fault(&values(&actual)), None, "{context}");
        }
    });
}

/// With many indices each stride fits an `int`, though the offsets do not.
#[test]
fn each_axis_of_each_operand_can_reach_that_far() {
    for (operand, axis) in (0..3).flat_map(|operand| (0..3).map(move |axis| (operand, axis))) {
        stretched::<f32>([2, 2, 2, 2], operand, axis, 1 << 31);
        stretched::<f32>([3, 13, 70, 130], operand, axis, 1 << 31);
        stretched::<f64>([3, 5, 9, 17], operand, axis, -(1 << 31));
        stretched::<i16>([3, 5, 9, 17], operand, axis, 1 << 32);
    }
}
