//! The peers that are Rust crates.
//!
//! faer and nano-gemm prefer column-major matrices, so they compute the transposed product
//! `C' = B' A'`, which is the same memory.

use crate::float::Float;
use crate::route::{Items, Route, Routes};
use crate::{Shape, Storage};

/// The row and column strides of A, B and C.
fn strides(shape: &Shape) -> [(isize, isize); 3] {
    shape.storage().map(|operand: Storage| (operand.row_stride, operand.column_stride))
}

pub(crate) fn faer<T: Float>(routes: &mut Routes<T>) {
    use faer::{Accum, MatMut, MatRef, Par};

    let Shape { m, n, k, alpha, beta, .. } = routes.shape;
    let [(rsa, csa), (rsb, csb), (rsc, csc)] = strides(&routes.shape);
    let accumulate = match beta {
        0.0 => Accum::Replace,
        1.0 => Accum::Add,
        _ => return,
    };
    let alpha = T::narrow(alpha);
    routes.threaded_loop(move |items, threads| {
        let par = if threads > 1 { Par::rayon(threads) } else { Par::Seq };
        items.for_each(|a, b, c| {
            // SAFETY: `Items` vouches for one item of this shape at each pointer.
            let (a, b, c) = unsafe {
                (
                    MatRef::from_raw_parts(a, k, m, csa, rsa),
                    MatRef::from_raw_parts(b, n, k, csb, rsb),
                    MatMut::from_raw_parts_mut(c, n, m, csc, rsc),
                )
            };
            faer::linalg::matmul::matmul(c, accumulate, b, a, alpha, par);
        });
    });
}

struct SharedPlan<T>(nano_gemm::Plan<T>);

// SAFETY: a plan is never written once made, and its pointers are to constant tables.
unsafe impl<T> Send for SharedPlan<T> {}
// SAFETY: as above.
unsafe impl<T> Sync for SharedPlan<T> {}

pub(crate) fn nano_gemm<T: Float>(routes: &mut Routes<T>) {
    let Shape { m, n, k, transpose_b, .. } = routes.shape;
    let [(rsa, csa), (rsb, csb), (rsc, csc)] = strides(&routes.shape);
    let (alpha, beta) = (T::narrow(routes.shape.alpha), T::narrow(routes.shape.beta));

    let plan = SharedPlan(T::NANO_GEMM_PLAN(n, m, k, !transpose_b));
    routes.serial("plan", move |items| {
        let plan = &plan;
        // SAFETY: `Items` vouches for the pointers, and the plan is for these sizes and strides.
        items.for_each(|a, b, c| unsafe {
            plan.0.execute_unchecked(
                n, m, k, c, csc, rsc, b, csb, rsb, a, csa, rsa, beta, alpha, false, false,
            );
        });
    });
    if transpose_b {
        // The first route has to copy B; this one copies A and C.
        let plan = SharedPlan(T::NANO_GEMM_PLAN(m, n, k, false));
        routes.serial("plan, row-major", move |items| {
            let plan = &plan;
            // SAFETY: as above.
            items.for_each(|a, b, c| unsafe {
                plan.0.execute_unchecked(
                    m, n, k, c, rsc, csc, a, rsa, csa, b, rsb, csb, beta, alpha, false, false,
                );
            });
        });
    }
}

fn gemmkit_threads(threads: usize) -> gemmkit::Parallelism {
    if threads > 1 { gemmkit::Parallelism::Rayon(threads) } else { gemmkit::Parallelism::Serial }
}

pub(crate) fn gemmkit<T: Float>(routes: &mut Routes<T>) {
    let Shape { m, n, k, .. } = routes.shape;
    let [(rsa, csa), (rsb, csb), (rsc, csc)] = strides(&routes.shape);
    let [bsa, bsb, bsc] = routes.shape.storage().map(|operand| operand.batch_stride as isize);
    let (alpha, beta) = (T::narrow(routes.shape.alpha), T::narrow(routes.shape.beta));
    let threads = gemmkit_threads(routes.threads);
    // SAFETY: `Items` vouches for `count` items of this shape.
    routes.whole("batched", move |Items { a, b, c, count, .. }| unsafe {
        gemmkit::gemm_batched_unchecked(
            count, m, k, n, alpha, a, rsa, csa, bsa, b, rsb, csb, bsb, beta, c, rsc, csc, bsc,
            threads,
        );
    });
}

/// gemmkit's product with `a` packed beforehand; the A that the route is later given is ignored.
///
/// With a row-major output gemmkit can prepack only the left operand, so constant weights are A.
///
/// # Panics
/// If `shape` has several items or `a` is too short for it.
pub fn gemmkit_prepacked(shape: &Shape, a: &[f32], threads: usize) -> Route<f32> {
    assert_eq!(shape.batch, 1);
    let Shape { m, n, k, alpha, beta, .. } = *shape;
    let [(rsa, csa), (rsb, csb), (rsc, csc)] = strides(shape);
    let packed = gemmkit::prepack_lhs(gemmkit::MatRef::new(a, m, k, rsa, csa));
    let (alpha, beta, parallelism) = (alpha as f32, beta as f32, gemmkit_threads(threads));
    let mut routes = Routes::new("gemmkit", *shape, threads);
    // SAFETY: `Items` vouches for one item of this shape.
    routes.whole("prepacked", move |Items { b, c, .. }| unsafe {
        gemmkit::gemm_packed_a_unchecked(
            alpha,
            &packed,
            n,
            b,
            rsb,
            csb,
            beta,
            c,
            rsc,
            csc,
            parallelism,
        );
    });
    routes.finish().remove(0)
}

pub(crate) fn gemm<T: Copy + Send + Sync + 'static>(routes: &mut Routes<T>, scalar: fn(f64) -> T) {
    use gemm::Parallelism;

    let Shape { m, n, k, .. } = routes.shape;
    let [(rsa, csa), (rsb, csb), (rsc, csc)] = strides(&routes.shape);
    let (alpha, beta) = (scalar(routes.shape.alpha), scalar(routes.shape.beta));
    let read_c = routes.shape.beta != 0.0;
    routes.threaded_loop(move |items, threads| {
        let threads = if threads > 1 { Parallelism::Rayon(threads) } else { Parallelism::None };
        // SAFETY: `Items` vouches for one item of this shape at each pointer.
        items.for_each(|a, b, c| unsafe {
            gemm::gemm(
                m, n, k, c, csc, rsc, read_c, a, csa, rsa, b, csb, rsb, beta, alpha, false, false,
                false, threads,
            );
        });
    });
}

pub(crate) fn matrixmultiply<T: Float>(routes: &mut Routes<T>) {
    let Shape { m, n, k, .. } = routes.shape;
    let [(rsa, csa), (rsb, csb), (rsc, csc)] = strides(&routes.shape);
    let (alpha, beta) = (T::narrow(routes.shape.alpha), T::narrow(routes.shape.beta));
    routes.serial("loop", move |items| {
        // SAFETY: `Items` vouches for one item of this shape at each pointer.
        items.for_each(|a, b, c| unsafe {
            T::MATRIXMULTIPLY(m, k, n, alpha, a, rsa, csa, b, rsb, csb, beta, c, rsc, csc);
        });
    });
}

/// A loop over nalgebra's product, for a dense `C = A B` with A in rows.
pub(crate) fn nalgebra<T: Float>(routes: &mut Routes<num_complex::Complex<T>>) {
    use nalgebra::{DMatrixView, DMatrixViewMut};

    let shape @ crate::Shape { m, n, k, transpose_b, .. } = routes.shape;
    if shape.transpose_a || shape.padding != [0; 3] || [shape.alpha, shape.beta] != [1.0, 0.0] {
        return;
    }
    routes.serial("loop", move |items| {
        items.for_each(|a, b, c| {
            use std::slice::{from_raw_parts, from_raw_parts_mut};
            // SAFETY: `Items` vouches for one dense item at each pointer.
            let (a, b, c) = unsafe {
                (from_raw_parts(a, m * k), from_raw_parts(b, k * n), from_raw_parts_mut(c, m * n))
            };
            // Its matrices lie in columns, so it computes the transpose.
            let (a, mut c) =
                (DMatrixView::from_slice(a, k, m), DMatrixViewMut::from_slice(c, n, m));
            match transpose_b {
                true => DMatrixView::from_slice(b, k, n).tr_mul_to(&a, &mut c),
                false => DMatrixView::from_slice(b, n, k).mul_to(&a, &mut c),
            }
        });
    });
}
