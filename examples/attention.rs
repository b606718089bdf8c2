//! A causal self-attention layer with grouped queries, in which nothing is copied: heads are split,
//! shared and joined again by views alone.
//!
//! `cargo run --example attention --features math`

use batchgemm::math::{self, InPlace};
use batchgemm::{Error, Product, Tensor, TensorMut, TensorRef};

/// A projection with its weight stored as PyTorch does: `[outputs, inputs]`.
pub(crate) struct Linear<'a> {
    pub weight: TensorRef<'a, f32>,
    pub bias: TensorRef<'a, f32>,
}

impl Linear<'_> {
    fn apply(&self, x: TensorRef<f32>) -> Result<Tensor<f32>, Error> {
        Product::new(x, self.weight.transposed()).bias(self.bias).eval()
    }
}

pub(crate) struct Attention<'a> {
    pub query: Linear<'a>,
    pub key: Linear<'a>,
    pub value: Linear<'a>,
    pub output: Linear<'a>,
    /// Each group has one head of keys and values, which its heads of queries share.
    pub groups: usize,
    pub heads_per_group: usize,
    pub head_width: usize,
}

/// From `[sequence, token, group, head, width]` to `[sequence, group, head, token, width]`.
const HEADS_FIRST: [usize; 5] = [0, 2, 3, 1, 4];

impl Attention<'_> {
    /// `x` and the result are `[sequence, token, model width]`.
    pub fn apply(&self, x: TensorRef<f32>) -> Result<Tensor<f32>, Error> {
        let (sequences, tokens) = (x.shape()[0], x.shape()[1]);
        let split = |heads| [sequences, tokens, self.groups, heads, self.head_width];

        let (q, k, v) = (self.query.apply(x)?, self.key.apply(x)?, self.value.apply(x)?);
        let mut mixed = Tensor::zeros(q.shape())?;
        let q = q.view().reshaped(&split(self.heads_per_group))?.permuted(&HEADS_FIRST)?;
        // An axis of one head broadcasts over the heads of its group.
        let k = k.view().reshaped(&split(1))?.permuted(&HEADS_FIRST)?;
        let v = v.view().reshaped(&split(1))?.permuted(&HEADS_FIRST)?;

        // The causal mask depends only on `key - query`, so its rows overlap in one short buffer.
        let diagonals = [vec![0.0; tokens + 1], vec![f32::NEG_INFINITY; tokens]].concat();
        let mask = TensorRef::with_strides(&diagonals, tokens, &[tokens, tokens], &[-1, 1])?;

        let scale = (self.head_width as f32).sqrt().recip();
        let mut scores = Product::new(q, k.transposed()).alpha(scale).input(mask).eval()?;
        softmax(scores.view_mut(), 4)?;

        // Each head writes straight to its place in the token's row.
        let heads = mixed.view_mut().reshaped(&split(self.heads_per_group))?;
        Product::new(scores.view(), v).write_to(heads.permuted(&HEADS_FIRST)?)?;
        self.output.apply(mixed.view())
    }
}

fn softmax(mut x: TensorMut<f32>, axis: usize) -> Result<(), Error> {
    let peak = math::max(x.view()).along(axis).keep_dims().eval()?;
    math::sub(InPlace, &peak).write_to(x.view_mut())?;
    math::exp(InPlace).write_to(x.view_mut())?;
    let total = math::sum(x.view()).along(axis).keep_dims().eval()?;
    math::div(InPlace, &total).write_to(x)
}

pub(crate) fn main() -> Result<(), Error> {
    let (groups, heads_per_group, head_width) = (2, 4, 16);
    let (model, shared) = (groups * heads_per_group * head_width, groups * head_width);

    // Arbitrary numbers, where a model would have a file of weights.
    let numbers: Vec<f32> =
        (0..5 * model * model).map(|i| (i as f32).powi(2).sin() / 8.0).collect();
    let part =
        |index: usize, shape: &[usize]| TensorRef::new(&numbers[index * model * model..], shape);
    let linear = |index, outputs| -> Result<_, Error> {
        Ok(Linear { weight: part(index, &[outputs, model])?, bias: part(index, &[outputs])? })
    };
    let layer = Attention {
        query: linear(0, model)?,
        key: linear(1, shared)?,
        value: linear(2, shared)?,
        output: linear(3, model)?,
        groups,
        heads_per_group,
        head_width,
    };

    let y = layer.apply(part(4, &[2, 24, model])?)?;
    println!("shape {:?}, norm {}", y.shape(), math::norm(&y, 2.0).item()?);
    Ok(())
}
