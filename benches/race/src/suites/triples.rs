//! A block-sparse sum, `C[l] += A[i] B[j]` over random triples of `f64` blocks.

use std::convert::Infallible;

use anyhow::Result;
use batchgemm::{Error, Items, Plan, Product, TensorMut, TensorRef};
use fastrand::Rng;
use harness::{Bench, Contender, Table, Timer, against, ratio, speed};

use crate::expected::{Expected, random};
use crate::ours;

const TRIPLES: usize = 100_000;
/// Of A, B and C.
const BLOCKS: [usize; 3] = [2000, 2000, 5000];

pub fn run(bench: &Bench) -> Result<()> {
    println!(
        "{TRIPLES} triples of {BLOCKS:?} blocks, in a plan. The loop and LIBXSMM get them sorted, and have one thread.\n"
    );
    let table = Table::new(&[
        "side",
        "ns/triple",
        "GFLOP/s",
        "loop of plans",
        "libxsmm2",
        "unplanned",
        "one thread",
    ]);
    for side in bench.sizes([5, 13, 23]) {
        table.row(&measure(bench, side)?);
    }
    Ok(())
}

fn measure(bench: &Bench, side: usize) -> Result<Vec<String>> {
    let (mut rng, area, options) = (Rng::with_seed(bench.seed), side * side, ours::native(bench));
    let [i, j, l] =
        BLOCKS.map(|blocks| Vec::from_iter((0..TRIPLES).map(|_| rng.u32(..blocks as u32))));
    let mut sorted =
        Vec::from_iter((0..TRIPLES).map(|at| [i[at], j[at], l[at]].map(|index| index as usize)));
    sorted.sort_by_key(|triple| triple[2]);
    let [a, b, mut c] =
        [0, 1, 2].map(|operand| random::<f64>(BLOCKS[operand] * area, operand as u64));
    let mut result = c.clone();
    for &[i, j, l] in &sorted {
        for (at, sum) in result[l * area..][..area].iter_mut().enumerate() {
            *sum += (0..side)
                .map(|k| a[i * area + at - at % side + k] * b[j * area + k * side + at % side])
                .sum::<f64>();
        }
    }
    let data = Expected::new(c.clone(), result, side * 2 * TRIPLES / BLOCKS[2]);

    let [a_shape, b_shape, c_shape] = BLOCKS.map(|blocks| [blocks, side, side]);
    let (a_view, b_view) = (TensorRef::new(&a, &a_shape)?, TensorRef::new(&b, &b_shape)?);
    let product = Product::new(a_view, b_view)
        .items(Items::new().a(&i).b(&j).output(&l))
        .beta(1.0)
        .options(options);
    let mut out = TensorMut::new(&mut c, &c_shape)?;
    let [all, alone] = [product, product.threads(1)].map(|product| Plan::new(product, &out));
    let one = Product::new(a_view.selected(0, 0)?, b_view.selected(0, 0)?)
        .beta(1.0)
        .options(options)
        .threads(1);
    let (plans, one) = ([all?, alone?], Plan::new(one, &out.view_mut().selected(0, 0)?)?);

    let planned = |name, index: usize| {
        let (plan, a, b) = (&plans[index], &a, &b);
        Contender::new(name, &data, move |data| plan.run(a, b, &mut data.out))
    };
    let mut rivals = vec![
        Contender::new("loop", &data, |data| -> Result<(), Error> {
            sorted.iter().try_for_each(|&[i, j, l]| {
                one.run(&a[i * area..], &b[j * area..], &mut data.out[l * area..])
            })
        }),
        Contender::new("unplanned", &data, |data| {
            product.write_to(TensorMut::new(&mut data.out, &c_shape)?)
        }),
        planned("alone", 1),
    ];
    rivals.extend(bench.peers.triples(side, &sorted).map(|triples| {
        let (a, b) = (&a, &b);
        Contender::new("libxsmm2", &data, move |data| {
            triples(a, b, &mut data.out);
            Ok::<_, Infallible>(())
        })
    }));
    let outcome = Timer { keep_all: true, ..bench.timer }.race(planned("plan", 0), rivals)?;
    Ok(vec![
        side.to_string(),
        format!("{:.1}", outcome.seconds * 1e9 / TRIPLES as f64),
        speed(2e-9 * (TRIPLES * area * side) as f64, outcome.seconds),
        against(outcome.required("loop")?.ratio, 1.0),
        against(outcome.of("libxsmm2").map(|rival| rival.ratio), 1.0),
        ratio(outcome.required("unplanned")?.ratio),
        ratio(outcome.required("alone")?.ratio),
    ])
}
