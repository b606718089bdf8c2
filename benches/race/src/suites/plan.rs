//! One small product for each run of a plan, against nano-gemm's plan.

use anyhow::Result;
use batchgemm::{Plan, Product};
use harness::{Bench, Case, Outcome};
use peers::Contested;

use crate::ours::{self, Benched, in_precision};
use crate::per_call;

const SHAPES: [&str; 8] =
    ["2x2x2", "3x3x3", "4x4x4", "4x4x4:NT", "4x4x4:f64", "8x8x8", "16x16x16", "32x32x32"];
const RIVALS: [&str; 1] = ["nano-gemm"];

pub fn run(bench: &Bench) -> Result<()> {
    per_call::table(bench, &SHAPES, "plan", &RIVALS, |case| in_precision!(case, race(bench, case)))
}

fn race<T: Benched + Contested>(bench: &Bench, case: &Case) -> Result<Outcome> {
    let operands = ours::operands::<T>(case);
    let plan = {
        let mut operands = operands.borrow_mut();
        let (a, b, c) = ours::views(&mut operands, 1)?;
        let [alpha, beta] = ours::scalars::<T>(&case.shape);
        Plan::new(Product::new(a, b).alpha(alpha).beta(beta).options(ours::native(bench)), &c)?
    };
    let subject = ours::item_by_item("plan", &operands, move |a, b, c| plan.run(a, b, c));
    bench.timer.race(subject, per_call::peers(bench, &RIVALS, &operands))
}
