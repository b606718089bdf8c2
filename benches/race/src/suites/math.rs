//! Element-wise functions and reductions of a million elements, against NumPy.
//!
//! NumPy runs in the `python3` on the path, which times its own turns.

use std::hint::black_box;
use std::iter::Sum;
use std::ops::Mul;

use anyhow::{Result, bail};
use batchgemm::math::{self, Float};
use batchgemm::{Backend, Error, Options, TensorMut, TensorRef};
use harness::{Bench, Contender, Table, against, ratio};

use crate::{ours, probe::Probe, python::Python};

const BAR: f64 = 0.8;
const SIDE: usize = 1000;
const COUNT: usize = SIDE * SIDE;

/// Takes x, y and the output.
type Call<T> = fn(TensorRef<T>, TensorRef<T>, TensorMut<T>, Options) -> Result<(), Error>;
/// The last element of the result, from all of x and y.
type Last = fn(&[f64], &[f64]) -> f64;

/// Each operation's name in `math_numpy.py`, the shape of its result, our call, and its check.
#[rustfmt::skip]
fn operations<T: Float + From<f32>>() -> [(&'static str, &'static [usize], Call<T>, Last); 18] {
    const END: usize = COUNT - 1;
    const SQUARE: &[usize] = &[SIDE, SIDE];
    fn max(x: &[f64]) -> f64 { x.iter().copied().fold(f64::MIN, f64::max) }
    [
        ("x * y", SQUARE, |x, y, out, o| math::mul(x, y).options(o).write_to(out), |x, y| x[END] * y[END]),
        ("exp", SQUARE, |x, _, out, o| math::exp(x).options(o).write_to(out), |x, _| x[END].exp()),
        ("tanh", SQUARE, |x, _, out, o| math::tanh(x).options(o).write_to(out), |x, _| x[END].tanh()),
        ("sum", &[], |x, _, out, o| math::sum(x).options(o).write_to(out), |x, _| x.iter().sum()),
        ("log", SQUARE, |_, y, out, o| math::log(y).options(o).write_to(out), |_, y| y[END].ln()),
        ("log1p", SQUARE, |_, y, out, o| math::log1p(y).options(o).write_to(out), |_, y| y[END].ln_1p()),
        ("sqrt", SQUARE, |_, y, out, o| math::sqrt(y).options(o).write_to(out), |_, y| y[END].sqrt()),
        ("y to the x", SQUARE, |x, y, out, o| math::pow(y, x).options(o).write_to(out), |x, y| y[END].powf(x[END])),
        ("x / y", SQUARE, |x, y, out, o| math::div(x, y).options(o).write_to(out), |x, y| x[END] / y[END]),
        ("x - column", SQUARE, |x, y, out, o| math::sub(x, y.sliced(1, SIDE - 1..)?).options(o).write_to(out), |x, y| x[END] - y[END]),
        ("x * y transposed", SQUARE, |x, y, out, o| math::mul(x, y.transposed()).options(o).write_to(out), |x, y| x[END] * y[END]),
        ("max", &[], |x, _, out, o| math::max(x).options(o).write_to(out), |x, _| max(x)),
        ("2-norm", &[], |x, _, out, o| math::norm(x, 2.0.into()).options(o).write_to(out), |x, _| x.iter().map(|x| x * x).sum::<f64>().sqrt()),
        ("sum of each column", &[SIDE], |x, _, out, o| math::sum(x).along(0).options(o).write_to(out), |x, _| x[SIDE - 1..].iter().step_by(SIDE).sum()),
        ("sum of each row", &[SIDE], |x, _, out, o| math::sum(x).along(1).options(o).write_to(out), |x, _| x[COUNT - SIDE..].iter().sum()),
        ("rows of 32 * a row", &[COUNT / 32, 32], |x, y, out, o| math::mul(x.reshaped(&[COUNT / 32, 32])?, y.selected(0, SIDE - 1)?.sliced(0, SIDE - 32..)?).options(o).write_to(out), |x, y| x[END] * y[END]),
        ("sum of rows of 32", &[COUNT / 32], |x, _, out, o| math::sum(x.reshaped(&[COUNT / 32, 32])?).along(1).options(o).write_to(out), |x, _| x[COUNT - 32..].iter().sum()),
        ("max of rows of 64", &[COUNT / 64], |x, _, out, o| math::max(x.reshaped(&[COUNT / 64, 64])?).along(1).options(o).write_to(out), |x, _| max(&x[COUNT - 64..])),
    ]
}

pub fn run(bench: &Bench) -> Result<()> {
    let mut numpy = Python::start(include_str!("math_numpy.py"), 1)
        .inspect(|(_, version)| println!("Peers: NumPy {version}."))
        .inspect_err(|why| println!("ABSENT: NumPy ({why:#})."))
        .ok()
        .map(|(numpy, _)| numpy);
    println!("10^6 elements. Bold: under {BAR} of NumPy, which has one thread.\n");
    let table =
        Table::new(&["operation               ", "ns/element", "   NumPy", "plain loop", "MKL"]);
    for element in bench.selection_or(&["f32", "f64"]) {
        match element {
            "f32" => rows::<f32>(bench, &table, element, &mut numpy)?,
            "f64" => rows::<f64>(bench, &table, element, &mut numpy)?,
            _ => bail!("{element} is neither f32 nor f64"),
        }
    }
    Ok(())
}

type Loop<T> = fn(&[T], &[T], &mut [T]);

/// For short rows, where NumPy itself is slow: the loop that one would write.
fn plain_loop<T: Copy + Mul<Output = T> + Sum>(name: &str) -> Option<Loop<T>> {
    match name {
        "rows of 32 * a row" => Some(|x, y, out| {
            let row = &y[COUNT - black_box(32)..];
            for (x, out) in x.chunks(row.len()).zip(out.chunks_mut(row.len())) {
                out.iter_mut().zip(x).zip(row).for_each(|((out, &x), &y)| *out = x * y);
            }
        }),
        "sum of rows of 32" => Some(|x, _, out| {
            x.chunks(black_box(32)).zip(out).for_each(|(x, out)| *out = x.iter().copied().sum());
        }),
        _ => None,
    }
}

fn rows<T: Float + From<f32> + Into<f64> + Mul<Output = T> + Sum>(
    bench: &Bench,
    table: &Table,
    element: &str,
    numpy: &mut Option<Python>,
) -> Result<()> {
    let scattered = |step: usize, lowest: f32| -> Vec<T> {
        (0..COUNT).map(|index| ((index * step % 8191) as f32 / 1024.0 + lowest).into()).collect()
    };
    let data = [scattered(7919, -4.0), scattered(4099, 0.125)];
    let wide = data.each_ref().map(|values| values.iter().map(|&x| x.into()).collect::<Vec<f64>>());
    let (x, y) = (TensorRef::new(&data[0], &[SIDE; 2])?, TensorRef::new(&data[1], &[SIDE; 2])?);

    for (name, shape, call, last) in operations::<T>() {
        let probe = Probe::new(last(&wide[0], &wide[1]));
        let contender = |label, options| {
            Probe::writer(&probe, label, shape, move |out| call(x, y, out, options))
        };
        let mut rivals = Vec::new();
        if let Some(numpy) = numpy {
            rivals.push(Probe::in_python(&probe, "NumPy", numpy, format!("{element} {name}")));
        }
        let mut out = vec![T::default(); COUNT];
        if let Some(plain) = plain_loop::<T>(name) {
            let data = &data;
            rivals.push(Contender::new("plain loop", &probe, move |probe| {
                plain(&data[0], &data[1], &mut out);
                probe.found = out[shape.iter().product::<usize>() - 1].into();
                Ok::<_, Error>(())
            }));
        }
        if Backend::Mkl.is_available() && shape.len() == 2 {
            rivals.push(contender("MKL", ours::native(bench).backend(Backend::Mkl)));
        }
        let outcome = bench.timer.race(contender("native", ours::native(bench)), rivals)?;
        table.row(&[
            format!("{element} {name}"),
            format!("{:.2}", outcome.seconds * 1e9 / COUNT as f64),
            against(outcome.of("NumPy").map(|rival| rival.ratio), BAR),
            ratio(outcome.of("plain loop").map(|rival| rival.ratio)),
            ratio(outcome.of("MKL").map(|rival| rival.ratio)),
        ]);
    }
    Ok(())
}
