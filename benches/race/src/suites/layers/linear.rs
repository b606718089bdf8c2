//! What the options of a linear layer cost.

use anyhow::Result;
use batchgemm::{Activation, Packed, Product, RightOperand, TensorRef, math};
use harness::{Bench, Table, Timer, against, speed};

use super::{dot, scattered};
use crate::{ours, probe::Probe};

/// Positive operands, and the last element of their product.
fn operands([m, n, k]: [usize; 3]) -> (Vec<f32>, Vec<f32>, f64) {
    let (a, b) = (scattered(&[m, k], 7919, 0.0), scattered(&[k, n], 4099, 0.0));
    let last = dot(&a[(m - 1) * k..], b[n - 1..].iter().step_by(n));
    (a, b, last)
}

pub fn epilogues(bench: &Bench, timer: Timer) -> Result<()> {
    let sizes @ [m, n, k] = [128, 3072, 768];
    println!("{m}x{n}x{k} with a bias: speed over that without more. Bold: over 5% slower.\n");
    let table = Table::new(&["epilogue     ", "plain B", "packed B"]);
    let ((a, b, last), shape, alpha) = (operands(sizes), [m, n], (k as f32).recip());
    let (a, b, ones) = (TensorRef::new(&a, &[m, k])?, TensorRef::new(&b, &[k, n])?, vec![1.0; n]);
    let (cols, rows) = (TensorRef::new(&ones, &[n])?, TensorRef::new(&ones, &[m, 1])?);
    let (packed, sum) = (Packed::new_with(ours::native(bench), b)?, last / k as f64 + 1.0);
    let variants = [
        ("ReLU", Activation::Relu, None, math::maximum(sum, 0.0)),
        ("GELU", Activation::Gelu, None, math::gelu(sum)),
        ("GELU by tanh", Activation::GeluTanh, None, math::gelu_tanh(sum)),
        ("SiLU", Activation::Silu, None, math::silu(sum)),
        ("sigmoid", Activation::Sigmoid, None, math::sigmoid(sum)),
        ("tanh", Activation::Tanh, None, math::tanh(sum)),
        ("column scale", Activation::Identity, Some(cols), math::mul(sum, 1.0)),
        ("row scale", Activation::Identity, Some(rows), math::mul(sum, 1.0)),
    ];
    for (name, activation, scale, expected) in variants {
        let probes = [Probe::new(expected.eval()?.as_slice()[0]), Probe::new(sum)];
        let mut cells = vec![name.to_owned()];
        for b in [RightOperand::from(b), (&packed).into()] {
            let plain = Product::new(a, b).alpha(alpha).bias(cols).options(ours::native(bench));
            let full = scale.map_or(plain, |scale| plain.scale(scale)).activation(activation);
            let full = Probe::writer(&probes[0], name, &shape, |out| full.write_to(out));
            let plain = Probe::writer(&probes[1], "none", &shape, |out| plain.write_to(out));
            cells.push(against(timer.race(full, vec![plain])?.required("none")?.ratio, 1.0 / 1.05));
        }
        table.row(&cells);
    }
    Ok(())
}

pub fn invariance(bench: &Bench, timer: Timer) -> Result<()> {
    println!("batch_invariant: GFLOP/s, and speed over that without it. Bold: under 0.9.\n");
    let titles = [
        "MxNxK         ",
        "packed B",
        "   ratio",
        "plain B",
        "   ratio",
        "transposed B",
        "   ratio",
    ];
    let table = Table::new(&titles);
    for (n, k) in [(768, 768), (1024, 4096)] {
        for m in bench.sizes([1, 2, 4, 8, 32, 128, 512]) {
            let ((a, b, last), shape) = (operands([m, n, k]), [m, n]);
            let (a, b) = (TensorRef::new(&a, &[m, k])?, TensorRef::new(&b, &[k, n])?);
            let (packed, columns) =
                (Packed::new_with(ours::native(bench), b)?, b.transposed().to_tensor()?);
            let (probe, mut cells) = (Probe::new(last), vec![format!("{m}x{n}x{k}")]);
            for b in [RightOperand::from(&packed), b.into(), columns.view().transposed().into()] {
                let free = Product::new(a, b).options(ours::native(bench));
                let fixed = Probe::writer(&probe, "invariant", &shape, |out| {
                    free.batch_invariant().write_to(out)
                });
                let free = Probe::writer(&probe, "free", &shape, |out| free.write_to(out));
                let outcome = timer.race(fixed, vec![free])?;
                cells.push(speed((2 * m * n * k) as f64 / 1e9, outcome.seconds));
                cells.push(against(outcome.required("free")?.ratio, 0.9));
            }
            table.row(&cells);
        }
    }
    Ok(())
}
