//! The plain loop: for problems without a product, and for items too small to be worth staging.

use core::ops::Range;

use crate::{
    number::{Number, Stored},
    problem::{Pointers, Problem, advance},
};

/// Computes `rows` by `cols` of one item.
///
/// # Safety
/// `at` must be a valid item of `problem`, whose B is not packed unless it lacks a product, and
/// that rectangle of it must be ours alone.
#[inline]
pub(super) unsafe fn run<T: Stored>(
    problem: &Problem<T::Wide>,
    at: Pointers<T>,
    rows: Range<usize>,
    cols: Range<usize>,
) {
    let epilogue = &problem.epilogue;
    let has_product = !problem.lacks_product();
    for row in rows {
        for col in cols.clone() {
            let at = at.advanced(&problem.rows.strides, row).advanced(&problem.cols.strides, col);
            // SAFETY: the element lies in the item, and each operand is read only if it is used.
            unsafe {
                // An absent term is left out and not added as zero, which would lose a -0.
                let product = has_product.then(|| sum(problem, at).scaled(epilogue.alpha));
                let input =
                    epilogue.reads_input().then(|| (*at.input).widen().scaled(epilogue.beta));
                let bias = epilogue.bias.then(|| (*at.bias).widen());
                let value = add(add(product, input), bias).unwrap_or(Number::ZERO);
                at.c.cast_mut().write(T::narrow(if epilogue.relu {
                    T::rectify(value)
                } else {
                    value
                }));
            }
        }
    }
}

#[inline(always)]
fn add<W: Number>(left: Option<W>, right: Option<W>) -> Option<W> {
    match (left, right) {
        (Some(left), Some(right)) => Some(left.plus(right)),
        _ => left.or(right),
    }
}

/// # Safety
/// `at` must point to the start of a row of A and of a column of B.
#[inline(always)]
unsafe fn sum<T: Stored>(problem: &Problem<T::Wide>, at: Pointers<T>) -> T::Wide {
    let read = |from: *const T, stride, index, conjugate: bool| {
        // SAFETY: `index` stays below the depth.
        let value = unsafe { *advance(from, stride, index) }.widen();
        if conjugate { value.conjugate() } else { value }
    };
    let step = &problem.depth.strides;
    let mut sum = T::Wide::ZERO;
    for term in 0..problem.summed.len {
        let at = at.advanced(&problem.summed.strides, term);
        for index in 0..problem.depth.len {
            let a = read(at.a, step.a, index, problem.conjugate_a);
            sum = sum.plus(a.times(read(at.b, step.b, index, problem.conjugate_b)));
        }
    }
    sum
}
