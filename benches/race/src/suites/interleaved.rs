//! Batches whose items lie side by side, against MKL's compact calls on their own layout, a plain
//! loop, and the same items one after another.

use std::cell::RefCell;
use std::convert::Infallible;

use anyhow::{Result, ensure};
use batchgemm::{Product, TensorMut, TensorRef};
use harness::{Bench, Contender, Operands, Table, Workload, against, speed};
use peers::Shape;

use crate::ours;

#[rustfmt::skip]
const SHAPES: [&str; 7] =
    ["2000:1x2x2", "2000:3x3x3", "2000:4x4x4", "1000:5x5x5", "1000:7x3x9", "500:8x8x8", "200:12x12x12"];
const RIVALS: [&str; 3] = ["mkl compact", "plain loop", "item by item"];

pub fn run(bench: &Bench) -> Result<()> {
    bench.print_peers();
    println!("f32. Our speed over each other's. Bold: we are slower.\n");
    let table = Table::new(&[&["shape       ", "GFLOP/s"], &RIVALS[..]].concat());
    for (text, case) in bench.cases(&SHAPES)? {
        let shape @ Shape { batch, m, n, k, .. } = std::hint::black_box(case.shape);
        let side_by_side = Interleaved::new(shape, batch, case.misalignment);
        let options = ours::native(bench);
        let subject = Contender::new("batchgemm", &side_by_side, |operands| {
            let (a, b, c) = operands.slices();
            let a = TensorRef::new(a, &[m, k, batch])?.permuted(&[2, 0, 1])?;
            let b = TensorRef::new(b, &[k, n, batch])?.permuted(&[2, 0, 1])?;
            let c = TensorMut::new(c, &[m, n, batch])?.permuted(&[2, 0, 1])?;
            Product::new(a, b).options(options).write_to(c)
        });
        let plain = Contender::new(RIVALS[1], &side_by_side, |operands| {
            let (a, b, c) = operands.slices();
            for (index, c) in c.chunks_mut(batch).enumerate() {
                c.fill(0.0);
                for step in 0..k {
                    let a = &a[(index / n * k + step) * batch..];
                    let b = &b[(step * n + index % n) * batch..];
                    c.iter_mut().zip(a).zip(b).for_each(|((c, a), b)| *c += a * b);
                }
            }
            Ok::<_, Infallible>(())
        });
        let dense = ours::operands::<f32>(&case);
        let compact: Vec<_> = (bench.peers.mkl())
            .map(|(name, mkl)| (name, mkl.compact(shape)))
            .map(|(name, call)| (name, Interleaved::new(shape, call.lanes(), 0), call))
            .collect();
        let mut rivals = vec![plain, ours::strided(RIVALS[2], options, &dense)];
        rivals.extend(compact.iter().map(|(name, operands, call)| {
            let contender = Contender::new(RIVALS[0], operands, |operands| {
                let (a, b, c) = operands.slices();
                call.run(a, b, c);
                Ok::<_, Infallible>(())
            });
            contender.way(name)
        }));

        let outcome = bench.timer.race(subject, rivals)?;
        let mut cells = vec![text, speed(shape.gigaflop(), outcome.seconds)];
        cells.extend(RIVALS.map(|name| against(outcome.of(name).map(|rival| rival.ratio), 1.0)));
        table.row(&cells);
    }
    Ok(())
}

/// Matrices in groups of `lanes` items, within which each element's values lie side by side.
struct Interleaved {
    shape: Shape,
    lanes: usize,
    /// The buffers of enough dense items to fill the last group.
    buffers: Operands<f32>,
}

impl Interleaved {
    fn new(shape: Shape, lanes: usize, misalignment: usize) -> RefCell<Self> {
        let padded = Shape::new(shape.batch.next_multiple_of(lanes), shape.m, shape.n, shape.k);
        let buffers = Operands::placed(padded, harness::Placement::strided(&padded, misalignment));
        RefCell::new(Self { shape, lanes, buffers })
    }

    fn slices(&mut self) -> (&[f32], &[f32], &mut [f32]) {
        self.buffers.slices()
    }
}

impl Workload for Interleaved {
    fn reset(&mut self) {
        self.buffers.reset();
    }

    fn check(&self) -> Result<()> {
        let (Shape { batch, m, n, k, .. }, lanes) = (self.shape, self.lanes);
        let [a, b, c] = self.buffers.contents();
        for item in 0..batch {
            let at = |len: usize, index: usize| (item / lanes * len + index) * lanes + item % lanes;
            for (row, col) in (0..m * n).map(|index| (index / n, index % n)) {
                let term = |step| a[at(m * k, row * k + step)] * b[at(k * n, step * n + col)];
                let (found, sum) = (c[at(m * n, row * n + col)], (0..k).map(term).sum::<f32>());
                ensure!((found - sum).abs() < 1e-4, "item {item} has {found}, not {sum}");
            }
        }
        Ok(())
    }
}
