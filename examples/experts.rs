//! A mixture-of-experts layer with SwiGLU, in three calls.
//!
//! ```sh
//! cargo run --release --example experts
//! ```
//!
//! For `bf16` or quantised experts, enable feature `mixed`, pack those, and write `Product::mixed` for
//! `Product::new`. `PackedStack::from_gguf` takes a model's `ffn_gate_exps` and its kin as they are.

use batchgemm::{Activation, Error, PackedStack, Product, Rows, Tensor};

const EXPERTS: usize = 8;
/// How many of them each token goes to.
const TOP: usize = 2;
const TOKENS: usize = 50;
const WIDTH: usize = 96;
const HIDDEN: usize = 160;

fn main() -> Result<(), Error> {
    // Each expert is stored as (outputs, inputs), and packed once.
    let stored = [[HIDDEN, WIDTH], [HIDDEN, WIDTH], [WIDTH, HIDDEN]];
    let [gate, up, down] =
        [0, 1, 2].map(|index| noise(&[EXPERTS, stored[index][0], stored[index][1]], index));
    let stored = [gate?, up?, down?];
    let [gate, up, down] =
        stored.each_ref().map(|weights| PackedStack::new(weights.view().transposed()));
    let (gate, up, down) = (gate?, up?, down?);

    let x = noise(&[TOKENS, WIDTH], 3)?;
    let (choices, weights) = route(&Product::new(&x, &noise(&[WIDTH, EXPERTS], 4)?).eval()?);

    // A row for each choice of each token: silu(x G), and then that times x U.
    let chosen = Rows::by_index(&choices, TOP);
    let gated = Product::new(&x, &gate).rows(chosen).activation(Activation::Silu).eval()?;
    let hidden = Product::new(&x, &up).rows(chosen).scale(&gated).eval()?;
    // A row for each token again: the weighted sum of its experts, and the residual.
    let y = Product::new(&hidden, &down)
        .rows(Rows::weighted(&choices, &weights, TOP))
        .input(&x)
        .eval()?;

    // The same, a token and an expert at a time.
    let mut expected = x.clone();
    for (choice, (&expert, &weight)) in choices.iter().zip(&weights).enumerate() {
        let [gate, up, down] = stored.each_ref().map(|weights| weights.view().selected(0, expert));
        let token = x.view().selected(0, choice / TOP)?;
        let (gated, mut hidden) =
            (Product::new(gate?, token).eval()?, Product::new(up?, token).eval()?);
        for (value, gate) in hidden.as_mut_slice().iter_mut().zip(gated.as_slice()) {
            *value *= gate / (1.0 + (-gate).exp());
        }
        let sum = expected.view_mut().selected(0, choice / TOP)?;
        Product::new(down?, &hidden).alpha(weight).beta(1.0).write_to(sum)?;
    }
    let errors =
        y.as_slice().iter().zip(expected.as_slice()).map(|(y, expected)| (y - expected).abs());
    assert!(errors.clone().all(|error| error < 1e-4));
    println!(
        "{TOKENS} tokens through {TOP} of {EXPERTS} experts, within {:.0e}",
        errors.fold(0.0, f32::max)
    );
    Ok(())
}

/// The `TOP` experts of each token by their `scores`, and the softmax of those scores.
fn route(scores: &Tensor<f32>) -> (Vec<usize>, Vec<f32>) {
    let (mut choices, mut weights) = (Vec::new(), Vec::new());
    for scores in scores.as_slice().chunks(EXPERTS) {
        let mut best: Vec<usize> = (0..EXPERTS).collect();
        best.sort_by(|&left, &right| scores[right].total_cmp(&scores[left]));
        let shares = best[..TOP].iter().map(|&expert| (scores[expert] - scores[best[0]]).exp());
        let total: f32 = shares.clone().sum();
        weights.extend(shares.map(|share| share / total));
        choices.extend(&best[..TOP]);
    }
    (choices, weights)
}

fn noise(shape: &[usize], seed: usize) -> Result<Tensor<f32>, Error> {
    let value = |index: usize| 0.3 * ((((index % 10_007).pow(2) + seed) % 10_007) as f32).sin();
    Tensor::from_vec((0..shape.iter().product()).map(value).collect(), shape)
}
