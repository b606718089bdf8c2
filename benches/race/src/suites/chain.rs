//! A Kalman filter's `P <- F P F' + Q` in place, against two products and a loop in nalgebra.
//!
//! Every matrix is column-major, as nalgebra stores it.

use std::convert::Infallible;
use std::num::NonZero;

use anyhow::{Result, bail};
use batchgemm::{Chain, Error, InPlace, Product, TensorMut, TensorRef};
use bytemuck::{cast_slice, cast_slice_mut};
use harness::{Bench, Contender, Table, Timer, against, speed};
use nalgebra::SMatrix;

use crate::expected::{Expected, random};
use crate::ours;

/// Which of F and Q all items share.
const SHARING: [&str; 4] = ["FQ", "F", "Q", "none"];

pub fn run(bench: &Bench) -> Result<()> {
    let (mut items, mut selected) = (100_000, Vec::new());
    for word in &bench.selection {
        match word.strip_prefix("items=") {
            Some(count) => items = count.parse::<NonZero<usize>>()?.get(),
            None if SHARING.contains(&word.as_str()) => selected.push(word.as_str()),
            None => bail!("{word} is none of FQ, F, Q, none and items=N"),
        }
    }
    if selected.is_empty() {
        selected.extend(SHARING);
    }
    println!("P <- F P F' + Q on {items} items of f64; nalgebra on one thread. Bold: we lose.\n");
    let table = Table::new(&["side", "shared ", "ns/item", "GFLOP/s", "two products", "nalgebra"]);
    for side in bench.sizes([6, 9]) {
        for shared in &selected {
            table.row(&measure(bench, items, side, shared)?);
        }
    }
    Ok(())
}

fn measure(bench: &Bench, items: usize, side: usize, shared: &str) -> Result<Vec<String>> {
    let (area, shape, options) = (side * side, [items, side, side], ours::native(bench));
    let [f_shape, q_shape] = ['F', 'Q'].map(|name| &shape[usize::from(shared.contains(name))..]);
    // No row of F sums to one in magnitude, so P converges however often the step is repeated.
    let mut f_data = random::<f64>(f_shape.iter().product(), 1);
    f_data.iter_mut().for_each(|element| *element *= 0.9 / side as f64);
    let (q_data, p) = (random(q_shape.iter().product(), 2), random(items * area, 3));
    let result = plain_step(side, &f_data, &q_data, &p);
    let data = Expected::new(p, result, area);
    let (f, q) = (columns(&f_data, f_shape)?, columns(&q_data, q_shape)?);

    let chain = Contender::new("chain", &data, |data| {
        let step = Chain::new(f, InPlace, f.transposed()).input(q).options(options);
        step.write_to(columns_mut(&mut data.out, &shape)?)
    });
    let two_products = |left_first: bool| {
        let mut temporary = vec![0.0; items * area];
        Contender::new("two products", &data, move |data| {
            let first = with_f(f, columns(&data.out, &shape)?, left_first);
            first.options(options).write_to(columns_mut(&mut temporary, &shape)?)?;
            let second = with_f(f, columns(&temporary, &shape)?, !left_first);
            second.input(q).options(options).write_to(columns_mut(&mut data.out, &shape)?)
        })
    };
    let mut rivals = vec![two_products(true).way("F P"), two_products(false).way("P F'")];
    rivals.extend(nalgebra_step_of(side).map(|step| {
        let (f, q) = (&f_data, &q_data);
        Contender::new("nalgebra", &data, move |data| {
            step(f, q, &mut data.out);
            Ok::<_, Infallible>(())
        })
    }));

    let outcome = Timer { keep_all: true, ..bench.timer }.race(chain, rivals)?;
    Ok(vec![
        side.to_string(),
        shared.to_owned(),
        format!("{:.1}", outcome.seconds * 1e9 / items as f64),
        speed(4e-9 * (items * area * side) as f64, outcome.seconds),
        against(outcome.required("two products")?.ratio, 1.0),
        against(outcome.of("nalgebra").map(|rival| rival.ratio), 1.0),
    ])
}

fn columns<'a>(data: &'a [f64], shape: &[usize]) -> Result<TensorRef<'a, f64>, Error> {
    Ok(TensorRef::new(data, shape)?.transposed())
}

fn columns_mut<'a>(data: &'a mut [f64], shape: &[usize]) -> Result<TensorMut<'a, f64>, Error> {
    Ok(TensorMut::new(data, shape)?.transposed())
}

fn plain_step(side: usize, f: &[f64], q: &[f64], p: &[f64]) -> Vec<f64> {
    let area = side * side;
    let (mut result, mut fp) = (Vec::with_capacity(p.len()), vec![0.0; area]);
    for ((p, f), q) in p.chunks(area).zip(f.chunks(area).cycle()).zip(q.chunks(area).cycle()) {
        for (at, fp) in fp.iter_mut().enumerate() {
            *fp = (0..side).map(|k| f[at % side + k * side] * p[k + at / side * side]).sum();
        }
        result.extend(q.iter().enumerate().map(|(at, q)| {
            q + (0..side).map(|k| fp[at % side + k * side] * f[at / side + k * side]).sum::<f64>()
        }));
    }
    result
}

/// Takes F, Q and P.
type Step = fn(&[f64], &[f64], &mut [f64]);

/// nalgebra needs the side at compile time, so it sits out for the others.
fn nalgebra_step_of(side: usize) -> Option<Step> {
    macro_rules! among {
        ($($side:literal)*) => {
            match side {
                $($side => Some(nalgebra_step::<$side>),)*
                _ => None,
            }
        };
    }
    among!(2 3 4 5 6 7 8 9 10 11 12 13 14 15 16)
}

fn nalgebra_step<const N: usize>(f: &[f64], q: &[f64], p: &mut [f64]) {
    let [f, q]: [&[SMatrix<f64, N, N>]; 2] = [f, q].map(cast_slice);
    let p = cast_slice_mut::<_, SMatrix<f64, N, N>>(p).iter_mut();
    match (f, q) {
        (&[f], &[q]) => {
            let transposed = f.transpose();
            p.for_each(|p| *p = f * *p * transposed + q);
        }
        (&[f], q) => {
            let transposed = f.transpose();
            p.zip(q).for_each(|(p, q)| *p = f * *p * transposed + q);
        }
        (f, &[q]) => p.zip(f).for_each(|(p, f)| *p = f * *p * f.transpose() + q),
        (f, q) => p.zip(f).zip(q).for_each(|((p, f), q)| *p = f * *p * f.transpose() + q),
    }
}

/// `F X` if `left`, and `X F'` if not.
fn with_f<'a>(f: TensorRef<'a, f64>, x: TensorRef<'a, f64>, left: bool) -> Product<'a, f64> {
    if left { Product::new(f, x) } else { Product::new(x, f.transposed()) }
}
