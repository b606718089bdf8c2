//! One small product for each raw call, as the stand-in crates make them, against the
//! crates that they stand in for.

use std::convert::Infallible;
use std::hint::black_box;

use anyhow::Result;
use batchgemm::raw::Gemm;
use harness::{Bench, Case, Outcome};
use peers::{Contested, Shape};

use crate::ours::{self, Benched, in_precision};
use crate::per_call;

#[rustfmt::skip]
const SHAPES: [&str; 15] = [
    "2x2x2", "3x3x3", "4x4x4", "6x6x6", "8x8x8", "12x12x12", "16x16x16", "32x32x32", "64x64x64",
    "4x4x4:NT", "16x16x16:NT", "8x8x8:beta=1", "2x2x2:f64", "4x4x4:f64", "16x16x16:f64",
];
const RIVALS: [&str; 3] = ["gemm", "faer", "matrixmultiply"];

pub fn run(bench: &Bench) -> Result<()> {
    per_call::table(bench, &SHAPES, "raw call", &RIVALS, |case| {
        in_precision!(case, race(bench, case))
    })
}

fn race<T: Benched + Contested>(bench: &Bench, case: &Case) -> Result<Outcome> {
    let Shape { m, n, k, .. } = case.shape;
    let strides = case.shape.storage().map(|operand| [operand.row_stride, operand.column_stride]);
    let arguments = (ours::native(bench), [m, n, k], strides, ours::scalars::<T>(&case.shape));
    let operands = ours::operands::<T>(case);
    let subject = ours::item_by_item("raw call", &operands, move |a, b, c| {
        // A stand-in learns its arguments anew in each call, so none of this may leave the loop.
        let &(options, [m, n, k], [a_strides, b_strides, c_strides], [alpha, beta]) =
            black_box(&arguments);
        let product =
            Gemm::<T>::new(m, n, k, a_strides, b_strides, c_strides).alpha(alpha).beta(beta);
        // SAFETY: each slice starts with one item of this shape.
        unsafe { product.run(options, a.as_ptr(), b.as_ptr(), c.as_mut_ptr()) };
        Ok::<_, Infallible>(())
    });
    bench.timer.race(subject, per_call::peers(bench, &RIVALS, &operands))
}
