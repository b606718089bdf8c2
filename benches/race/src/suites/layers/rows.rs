//! Normalisations and activations of a block of tokens, against PyTorch's.

use anyhow::Result;
use batchgemm::{Error, Options, TensorMut, TensorRef, math};
use harness::{Bench, Table, Timer, against};

use super::{dot, scattered};
use crate::{ours, probe::Probe, python::Python};

const SHAPE: [usize; 2] = [128, 768];

/// Takes x, a weight that is the bias too, and the output.
type Call = fn(TensorRef<f32>, TensorRef<f32>, TensorMut<f32>, Options) -> Result<(), Error>;

pub fn run(bench: &Bench, timer: Timer, mut torch: Option<Python>) -> Result<()> {
    println!("{SHAPE:?} elements of f32. Bold: behind PyTorch.\n");
    let table = Table::new(&["function   ", "ns/element", " PyTorch"]);
    let (data, weights) = (scattered(&SHAPE, 7919, -1.0), scattered(&SHAPE[1..], 4099, 1.0));
    let (x, weight) = (TensorRef::new(&data, &SHAPE)?, TensorRef::new(&weights, &SHAPE[1..])?);

    let (row, len) = (&data[data.len() - SHAPE[1]..], SHAPE[1] as f64);
    let [last, gain] = [row, &weights].map(|values| f64::from(values[SHAPE[1] - 1]));
    let (mean, square) = (dot(row, std::iter::repeat(&1.0)) / len, dot(row, row) / len);
    let softmax = last.exp() / row.iter().map(|&x| f64::from(x).exp()).sum::<f64>();
    #[rustfmt::skip]
    let functions: [(&str, Call, f64); 5] = [
        ("softmax", |x, _, out, o| math::softmax(x).options(o).write_to(out), softmax),
        ("layer_norm", |x, w, out, o| math::layer_norm(x, 0.0).weight(w).bias(w).options(o).write_to(out), (last - mean) / (square - mean * mean).sqrt() * gain + gain),
        ("rms_norm", |x, w, out, o| math::rms_norm(x, 0.0).weight(w).options(o).write_to(out), last / square.sqrt() * gain),
        ("gelu", |x, _, out, o| math::gelu(x).options(o).write_to(out), math::gelu(last).eval()?.as_slice()[0]),
        ("silu", |x, _, out, o| math::silu(x).options(o).write_to(out), last / (1.0 + (-last).exp())),
    ];
    for (name, call, expected) in functions {
        let probe = Probe::new(expected);
        let ours =
            Probe::writer(&probe, "ours", &SHAPE, |out| call(x, weight, out, ours::native(bench)));
        let request = format!("{name} {} {}", SHAPE[0], SHAPE[1]);
        let rival = torch.as_mut().map(|torch| Probe::in_python(&probe, "PyTorch", torch, request));
        let outcome = timer.race(ours, rival.into_iter().collect())?;
        table.row(&[
            name.to_owned(),
            format!("{:.2}", outcome.seconds * 1e9 / data.len() as f64),
            against(outcome.of("PyTorch").map(|rival| rival.ratio), 1.0),
        ]);
    }
    Ok(())
}
