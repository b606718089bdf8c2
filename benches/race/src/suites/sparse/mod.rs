//! `S D` against sprs and SciPy, and the other three sparse products beside it.

mod scipy;
pub mod workload;

use std::cell::RefCell;

use anyhow::Result;
use batchgemm::sparse::{Csr, Product};
use batchgemm::{Options, TensorMut, TensorRef};
use harness::{Bench, Contender, Table, Timer, against, speed};
use ndarray::{ArrayView2, ArrayViewMut2};
use sprs::CsMatViewI;

use self::scipy::SciPy;
use self::workload::{Form, Shape, Sparse};
use crate::ours;

/// `MxNxK:E`, for an S of M by K with E entries in each row: two embedding lookups, a bag of
/// words, and then densities of 1% and 10%.
const SHAPES: [&str; 13] = [
    "4096x512x32000:1",
    "64x512x32000:1",
    "1024x64x100000:20",
    "2000x1x2000:20",
    "2000x7x2000:20",
    "2000x64x2000:20",
    "2000x512x2000:20",
    "10000x100x10000:100",
    "2000x1x2000:200",
    "2000x7x2000:200",
    "2000x64x2000:200",
    "2000x512x2000:200",
    "100x32x100:10",
];

pub fn run(bench: &Bench) -> Result<()> {
    let scipy = match SciPy::start() {
        Ok((scipy, version)) => {
            println!("Peers: sprs and SciPy {version}, each on one thread.");
            Some(RefCell::new(scipy))
        }
        Err(error) => {
            println!("ABSENT: SciPy ({error:#}).");
            None
        }
    };
    println!("f32 GFLOP/s, all row-major; each rival is followed by the ratio. Bold: we lose.\n");
    let shapes = bench.selection_or(&SHAPES);
    let label = Table::fitted("MxNxK:entries a row", shapes.iter().copied());
    let titles = ["S D", "sprs", "   ratio", "SciPy", "   ratio", "S' D", "D S", "D S'"];
    let table = Table::new(&[&[label.as_str()][..], &titles].concat());
    for text in shapes {
        let cells = measure(bench, Shape::parse(text)?, scipy.as_ref())?;
        table.row(&[&[text.to_owned()][..], &cells].concat());
    }
    Ok(())
}

fn measure(bench: &Bench, shape: Shape, scipy: Option<&RefCell<SciPy>>) -> Result<Vec<String>> {
    let timer = Timer { keep_all: true, ..bench.timer };
    let options = ours::native(bench);
    let data = RefCell::new(Sparse::new(shape, Form::SparseDense));
    let mut rivals = sprs_ways(&data);
    if let Some(scipy) = scipy {
        scipy.borrow_mut().load(&data.borrow())?;
        rivals.extend(scipy::WAYS.map(|way| scipy::contender(scipy, way, &data)));
    }
    let outcome = timer.race(batchgemm(options, &data), rivals)?;

    let mut cells = vec![speed(shape.gigaflop(), outcome.seconds)];
    for rival in [Some(outcome.required("sprs")?), outcome.of("SciPy")] {
        cells.push(speed(shape.gigaflop(), rival.map(|rival| rival.seconds)));
        cells.push(against(rival.map(|rival| rival.ratio), 1.0));
    }
    for form in [Form::TransposedDense, Form::DenseSparse, Form::DenseTransposed] {
        let data = RefCell::new(Sparse::new(shape, form));
        let alone = Timer { rounds: 3, ..timer }.race(batchgemm(options, &data), Vec::new())?;
        cells.push(speed(shape.gigaflop(), alone.seconds));
    }
    Ok(cells)
}

/// As for the rivals, making and checking the sparse matrix is off the clock.
pub fn batchgemm(options: Options, data: &RefCell<Sparse>) -> Contender<'_> {
    Contender::staged("batchgemm", data, move |data, turn| {
        let [dense_shape, out_shape] = data.form.shapes(data.shape);
        let s = Csr::new([data.shape.m, data.shape.k], &data.offsets, &data.columns, &data.values)?;
        let d = TensorRef::new(&data.dense, &dense_shape)?;
        let product = match data.form {
            Form::SparseDense => Product::sparse_dense(s, d),
            Form::TransposedDense => Product::sparse_dense(s.transposed(), d),
            Form::DenseSparse => Product::dense_sparse(d, s),
            Form::DenseTransposed => Product::dense_sparse(d, s.transposed()),
        };
        let mut out = TensorMut::new(&mut data.out, &out_shape)?;
        turn.time(|| product.options(options).write_to(out.view_mut()))
    })
}

/// sprs's three routines that add to an output, which none of them allocates. Its `*` operator is
/// one of the first two.
fn sprs_ways(data: &RefCell<Sparse>) -> Vec<Contender<'_>> {
    type Add = fn(CsMatViewI<f32, u32>, ArrayView2<f32>, ArrayViewMut2<f32>);
    let mut ways: Vec<(&str, Add)> = vec![("by rows", |s, d, out| {
        sprs::prod::csr_mulacc_dense_rowmaj(s, d, out);
    })];
    let n = data.borrow().shape.n;
    if n < 8 {
        ways.push(("by columns", |s, d, out| sprs::prod::csr_mulacc_dense_colmaj(s, d, out)));
    }
    if n == 1 {
        ways.push(("vector", |s, d, out| {
            if let (Some(x), Some(y)) = (d.to_slice(), out.into_slice()) {
                sprs::prod::mul_acc_mat_vec_csr(s, x, y);
            }
        }));
    }
    let contender = |(way, add): (&str, Add)| {
        Contender::staged("sprs", data, move |data, turn| {
            let Shape { m, n, k, .. } = data.shape;
            let s = CsMatViewI::new((m, k), &data.offsets, &data.columns, &data.values);
            let d = ArrayView2::from_shape((k, n), &data.dense)?;
            turn.time(|| {
                data.out.fill(0.0);
                ArrayViewMut2::from_shape((m, n), &mut data.out).map(|out| add(s, d, out))
            })
        })
        .way(way)
    };
    ways.into_iter().map(contender).collect()
}
