//! A causal self-attention layer with grouped queries, in which nothing is copied: heads are split
//! and joined again by views alone.
//!
//! `cargo run --example attention --features math`

use batchgemm::math::{self, Attention};
use batchgemm::{Error, Product, Tensor, TensorRef};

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

pub(crate) struct SelfAttention<'a> {
    pub query: Linear<'a>,
    pub key: Linear<'a>,
    pub value: Linear<'a>,
    pub output: Linear<'a>,
    pub head_width: usize,
}

/// From `[sequence, token, head, width]` to `[sequence, head, token, width]`.
const HEADS_FIRST: [usize; 4] = [0, 2, 1, 3];

impl SelfAttention<'_> {
    /// `x` and the result are `[sequence, token, model width]`.
    pub fn apply(&self, x: TensorRef<f32>) -> Result<Tensor<f32>, Error> {
        let split =
            |shape: &[usize]| [shape[0], shape[1], shape[2] / self.head_width, self.head_width];
        let projections = [self.query.apply(x)?, self.key.apply(x)?, self.value.apply(x)?];
        let [q, k, v] = projections
            .each_ref()
            .map(|x| x.view().reshaped(&split(x.shape()))?.permuted(&HEADS_FIRST));

        // Each head writes straight to its place in the token's row.
        let shape = projections[0].shape();
        let mut mixed = Tensor::zeros(shape)?;
        let heads = mixed.view_mut().reshaped(&split(shape))?.permuted(&HEADS_FIRST)?;
        Attention::new(q?, k?, v?).causal().write_to(heads)?;
        self.output.apply(mixed.view())
    }
}

pub(crate) fn main() -> Result<(), Error> {
    // Eight heads of queries share two of keys and values.
    let (head_width, model, shared) = (16, 128, 32);

    // Arbitrary numbers, where a model would have a file of weights.
    let numbers: Vec<f32> =
        (0..5 * model * model).map(|i| (i as f32).powi(2).sin() / 8.0).collect();
    let part =
        |index: usize, shape: &[usize]| TensorRef::new(&numbers[index * model * model..], shape);
    let linear = |index, outputs| -> Result<_, Error> {
        Ok(Linear { weight: part(index, &[outputs, model])?, bias: part(index, &[outputs])? })
    };
    let layer = SelfAttention {
        query: linear(0, model)?,
        key: linear(1, shared)?,
        value: linear(2, shared)?,
        output: linear(3, model)?,
        head_width,
    };

    let y = layer.apply(part(4, &[2, 24, model])?)?;
    println!("shape {:?}, norm {}", y.shape(), math::norm(&y, 2.0).item()?);
    Ok(())
}
