//! The products that need no feature.

use std::cell::RefCell;
use std::convert::Infallible;

use anyhow::Result;
use batchgemm::{Chain, Packed, Product, TensorRef, contract};
use harness::{Case, Contender, Operands, Precision};
use peers::{Blas, Route, Shape};

use super::ladder::Ladder;
use super::repeated::{self, Counterpart};
use crate::expected::random;
use crate::ours::{self, Benched};
use crate::suites::sparse::workload::{self, Form, Sparse};
use crate::suites::{groups, packed, sparse};

/// Numbers of items that no count of threads divides, and a long sum into a small output.
const DENSE: [&str; 3] = ["37:120x120x2100", "55:60x64x1500", "1:128x128x2048"];

/// Those, and one drawn shape of each of the race's classes.
pub fn dense(ladder: &mut Ladder) -> Result<()> {
    DENSE.iter().try_for_each(|text| strided(ladder, &Case::parse(text, None)?))?;
    harness::drawn(&[], ladder.bench.seed, 1)?.iter().try_for_each(|row| strided(ladder, &row.case))
}

pub fn strided(ladder: &mut Ladder, case: &Case) -> Result<()> {
    fn race<'a, T: Benched>(
        ladder: &mut Ladder<'a>,
        case: &Case,
        routes: fn(Blas<'a>, &Shape) -> Vec<Route<T>>,
    ) -> Result<()> {
        let operands = ours::operands::<T>(case);
        ladder.race(
            &case.to_string(),
            |options| ours::strided("batchgemm", options, &operands),
            |peer| contenders(&operands, routes(peer, &case.shape)),
        )
    }
    match case.precision {
        Precision::F32 => race(ladder, case, Blas::routes_f32),
        Precision::F64 => race(ladder, case, Blas::routes_f64),
    }
}

fn contenders<T: Benched>(
    operands: &RefCell<Operands<T>>,
    routes: Vec<Route<T>>,
) -> Vec<Contender<'_>> {
    routes.into_iter().map(|route| Operands::peer(operands, route)).collect()
}

/// The peers have their plain calls, and MKL its packed one too.
pub fn packed(ladder: &mut Ladder) -> Result<()> {
    for [m, n, k] in [[1, 2048, 2048], [128, 2048, 2048]] {
        let shape = Shape::new(1, m, n, k);
        let operands = ours::operands::<f32>(&Case::new(Precision::F32, shape));
        let b = operands.borrow().contents()[1].to_vec();
        let weights = Packed::new_with(ours::native(ladder.bench), TensorRef::new(&b, &[k, n])?)?;
        let theirs = |peer: Blas| {
            let mut routes = contenders(&operands, peer.routes_f32(&shape));
            routes.extend(peer.mkl().map(|mkl| {
                let mut route = mkl.packed(&shape, &b);
                Contender::new(peer.name, &operands, move |operands| {
                    let (a, _, c) = operands.slices();
                    route.run(a, c);
                    Ok::<_, Infallible>(())
                })
                .way("packed")
            }));
            routes
        };
        let ours = |options| packed::batchgemm(options, &operands, &weights);
        ladder.race(&format!("packed {m}x{n}x{k}"), ours, theirs)?;
    }
    Ok(())
}

pub fn groups(ladder: &mut Ladder) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(2);
    for (count, items, largest) in [(256, 16, 32), (48, 1, 256)] {
        let mut size = || random.usize(2..=largest);
        let shapes = (0..count).map(|_| Shape::new(items, size(), size(), size()));
        let workload = RefCell::new(shapes.map(groups::scattered).collect());
        ladder.race(
            &format!("{count} groups of {items}, sizes to {largest}"),
            |options| groups::batchgemm(options, &workload),
            |peer| Vec::from_iter(peer.mkl().map(|mkl| groups::mkl(peer.name, mkl, &workload))),
        )?;
    }
    Ok(())
}

/// The peers write one triangle, and we write both.
pub fn gram(ladder: &mut Ladder) -> Result<()> {
    for shape @ [rows, columns] in [[1500, 1000], [100_000, 64]] {
        let data = random(rows * columns, 1);
        let x = TensorRef::new(&data, &shape)?;
        repeated::race(
            ladder,
            &format!("gram X'X, X {rows}x{columns}"),
            &[columns, columns],
            &|options, out| Product::new(x.transposed(), x).options(options).write_to(out),
            Counterpart {
                input: &data,
                route: &|peer| Some(peer.gram(shape)),
                writes: &|at| at % columns >= at / columns,
                terms: rows,
            },
        )?;
    }
    Ok(())
}

pub fn chain(ladder: &mut Ladder) -> Result<()> {
    for shape @ [items, side, _] in [[50_000, 6, 6], [1, 600, 600]] {
        let [f, p] = [1, 2].map(|seed| random(items * side * side, seed));
        let (f, p) = (TensorRef::new(&f, &shape)?, TensorRef::new(&p, &shape)?);
        repeated::race(
            ladder,
            &format!("chain F P F', {items} of {side}x{side}"),
            &shape,
            &|options, out| Chain::new(f, p, f.transposed()).options(options).write_to(out),
            Counterpart::NONE,
        )?;
    }
    Ok(())
}

/// No order of the axes makes either a plain product. All axes are equally long.
pub fn contraction(ladder: &mut Ladder) -> Result<()> {
    for (equation, [rank_a, rank_b, rank_out], length) in
        [("aebf,dfce->abcd", [4, 4, 4], 32), ("dbea,ec->abcd", [4, 2, 4], 40)]
    {
        let axes = [length; 4];
        let [a, b] = [(rank_a, 1), (rank_b, 2)]
            .map(|(rank, seed)| random(axes[..rank].iter().product(), seed));
        let (a, b) = (TensorRef::new(&a, &axes[..rank_a])?, TensorRef::new(&b, &axes[..rank_b])?);
        repeated::race(
            ladder,
            &format!("contract {equation}, axes of {length}"),
            &axes[..rank_out],
            &|options, out| contract(equation, a, b).options(options).write_to(out),
            Counterpart::NONE,
        )?;
    }
    Ok(())
}

pub fn sparse(ladder: &mut Ladder) -> Result<()> {
    const SHAPE: &str = "10000x128x10000:50";
    let shape @ workload::Shape { m, n, k, .. } = workload::Shape::parse(SHAPE)?;
    for (name, form) in [("S D", Form::SparseDense), ("S'D", Form::TransposedDense)] {
        let data = RefCell::new(Sparse::new(shape, form));
        let theirs = |peer: Blas| {
            Vec::from_iter(peer.mkl().map(|mkl| {
                let Sparse { offsets, columns, values, .. } = &*data.borrow();
                let transposed = matches!(form, Form::TransposedDense);
                let mut route = mkl.sparse([m, n, k], (offsets, columns, values), transposed);
                Contender::new(peer.name, &data, move |data| {
                    route.run(&data.dense, &mut data.out);
                    Ok::<_, Infallible>(())
                })
            }))
        };
        let ours = |options| sparse::batchgemm(options, &data);
        ladder.race(&format!("sparse {name} {SHAPE}"), ours, theirs)?;
    }
    Ok(())
}
