//! Attention against PyTorch's, and against the same from separate calls.

use anyhow::Result;
use batchgemm::math::{self, Attention, InPlace};
use batchgemm::{Product, Tensor, TensorRef};
use harness::{Bench, Table, Timer, against, ratio, speed};

use super::{dot, scattered};
use crate::{ours, probe::Probe, python::Python};

/// Heads, key heads, queries, keys and dimensions; and whether it is causal.
const CASES: [([usize; 5], bool); 13] = [
    ([12, 12, 128, 128, 64], false),
    ([12, 12, 128, 128, 64], true),
    ([12, 12, 512, 512, 64], false),
    ([12, 12, 512, 512, 64], true),
    ([12, 12, 700, 700, 64], true),
    ([32, 8, 512, 512, 128], true),
    ([4, 4, 4096, 4096, 64], false),
    ([4, 4, 4096, 4096, 128], true),
    ([96, 96, 32, 32, 32], false),
    ([12, 12, 1, 4096, 64], false),
    ([32, 32, 1, 4096, 128], false),
    ([32, 8, 1, 8192, 128], false),
    ([9, 3, 1, 2048, 64], false),
];

pub fn run(bench: &Bench, timer: Timer, mut torch: Option<Python>) -> Result<()> {
    println!("Attention in f32: heads/key heads, queries x keys x dim. Bold: behind PyTorch.\n");
    let table =
        Table::new(&["shape                       ", "GFLOP/s", " PyTorch", "separate calls"]);
    let options = ours::native(bench);
    for ([heads, key_heads, tokens, keys, dim], causal) in CASES {
        let (shape, cache) = ([heads, tokens, dim], [key_heads, keys, dim]);
        let data = [
            scattered(&shape, 7919, -1.0),
            scattered(&cache, 4099, -1.0),
            scattered(&cache, 1021, 1.0),
        ];
        let q = TensorRef::new(&data[0], &shape)?;
        let (k, v) = (TensorRef::new(&data[1], &cache)?, TensorRef::new(&data[2], &cache)?);
        let probe = Probe::new(last_element(&data, keys, dim));

        let attention = Attention::new(q, k, v).options(options);
        let attention = if causal { attention.causal() } else { attention };
        let fused = Probe::writer(&probe, "fused", &shape, |out| attention.write_to(out));

        let split = [key_heads, heads / key_heads, tokens, dim];
        let mut scores = Tensor::zeros(&[key_heads, heads / key_heads, tokens, keys])?;
        let diagonals = [vec![0.0; keys], vec![f32::NEG_INFINITY; tokens]].concat();
        let mask = TensorRef::with_strides(&diagonals, tokens - 1, &[tokens, keys], &[-1, 1])?;
        let mut rivals = vec![Probe::writer(&probe, "separate", &split, |out| {
            let product = Product::new(q.reshaped(&split)?, k.unsqueezed(1)?.transposed());
            let product = product.alpha((dim as f32).sqrt().recip()).options(options);
            if causal { product.input(mask) } else { product }.write_to(scores.view_mut())?;
            math::softmax(InPlace).options(options).write_to(scores.view_mut())?;
            Product::new(scores.view(), v.unsqueezed(1)?).options(options).write_to(out)
        })];
        let request =
            format!("attention {heads} {key_heads} {tokens} {keys} {dim} {}", u8::from(causal));
        rivals.extend(
            torch.as_mut().map(|torch| Probe::in_python(&probe, "PyTorch", torch, request)),
        );

        let outcome = timer.race(fused, rivals)?;
        let pairs = tokens * keys - if causal { tokens * (tokens - 1) / 2 } else { 0 };
        table.row(&[
            format!(
                "{heads}/{key_heads} {tokens}x{keys}x{dim}{}",
                if causal { " causal" } else { "" }
            ),
            speed((4 * heads * pairs * dim) as f64 / 1e9, outcome.seconds),
            against(outcome.of("PyTorch").map(|rival| rival.ratio), 1.0),
            ratio(outcome.required("separate")?.ratio),
        ]);
    }
    Ok(())
}

/// The last query sees every key of the last head.
fn last_element([q, k, v]: &[Vec<f32>; 3], keys: usize, dim: usize) -> f64 {
    let (mut sum, mut total) = (0.0, 0.0);
    for (key, value) in k.rchunks(dim).zip(v.rchunks(dim)).take(keys) {
        let weight = (dot(&q[q.len() - dim..], key) / (dim as f64).sqrt()).exp();
        (sum, total) = (sum + weight * f64::from(value[dim - 1]), total + weight);
    }
    sum / total
}
