//! BERT's encoder with the adapter's linear layers and attention, and candle's other operations.

use batchgemm_candle::{Activation, Attention, Linear};
use candle_core::{IndexOp, Module, Result, Tensor};
use candle_nn::{Embedding, LayerNorm, VarBuilder, embedding, layer_norm};
use candle_transformers::models::bert::{Config, HiddenAct};

/// Loads as candle's `BertModel` does, and takes sentences without padding.
pub struct Encoder {
    words: Embedding,
    segments: Embedding,
    positions: Embedding,
    norm: LayerNorm,
    layers: Vec<Layer>,
}

impl Encoder {
    pub fn load(weights: VarBuilder, config: &Config) -> Result<Self> {
        let (tables, width) = (weights.pp("embeddings"), config.hidden_size);
        let table = |name, rows| embedding(rows, width, tables.pp(name));
        let layer = |index| Layer::load(&weights.pp("encoder.layer").pp(index), config);
        Ok(Self {
            words: table("word_embeddings", config.vocab_size)?,
            segments: table("token_type_embeddings", config.type_vocab_size)?,
            positions: table("position_embeddings", config.max_position_embeddings)?,
            norm: layer_norm(width, config.layer_norm_eps, tables.pp("LayerNorm"))?,
            layers: (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?,
        })
    }

    /// Each argument is `[sentences, length]`.
    pub fn forward(&self, tokens: &Tensor, segments: &Tensor) -> Result<Tensor> {
        let positions = self.positions.embeddings().narrow(0, 0, tokens.dim(1)?)?;
        let x = (self.words.forward(tokens)? + self.segments.forward(segments)?)?;
        let x = self.norm.forward(&x.broadcast_add(&positions)?)?;
        self.layers.iter().try_fold(x, |x, layer| layer.forward(&x))
    }
}

struct Layer {
    heads: usize,
    /// The queries, keys and values side by side, in one product.
    project: Linear,
    merge: Linear,
    attention_norm: LayerNorm,
    expand: Linear,
    shrink: Linear,
    output_norm: LayerNorm,
}

impl Layer {
    fn load(weights: &VarBuilder, config: &Config) -> Result<Self> {
        let (width, inner) = (config.hidden_size, config.intermediate_size);
        let norm = |name| layer_norm(width, config.layer_norm_eps, weights.pp(name));
        let projections = ["attention.self.query", "attention.self.key", "attention.self.value"];
        let activation = match config.hidden_act {
            HiddenAct::Gelu => Activation::Gelu,
            HiddenAct::GeluApproximate => Activation::GeluTanh,
            HiddenAct::Relu => Activation::Relu,
        };
        Ok(Self {
            heads: config.num_attention_heads,
            project: stacked(weights, &projections, width, width)?,
            merge: stacked(weights, &["attention.output.dense"], width, width)?,
            attention_norm: norm("attention.output.LayerNorm")?,
            expand: stacked(weights, &["intermediate.dense"], inner, width)?.activation(activation),
            shrink: stacked(weights, &["output.dense"], width, inner)?,
            output_norm: norm("output.LayerNorm")?,
        })
    }

    fn forward(&self, x: &Tensor) -> Result<Tensor> {
        let x = self.attention_norm.forward(&(self.merge.forward(&self.attend(x)?)? + x)?)?;
        let update = self.shrink.forward(&self.expand.forward(&x)?)?;
        self.output_norm.forward(&(update + x)?)
    }

    fn attend(&self, x: &Tensor) -> Result<Tensor> {
        let (sentences, length, width) = x.dims3()?;
        let shape = (sentences, length, 3, self.heads, width / self.heads);
        let parts = self.project.forward(x)?.reshape(shape)?.permute((2, 0, 3, 1, 4))?;
        // `i` gives views, where `get` would copy.
        let attention = Attention::new(&parts.i(0)?, &parts.i(1)?, &parts.i(2)?);
        attention.eval()?.transpose(1, 2)?.reshape(x.shape())
    }
}

/// One layer with the outputs of all the named ones, each of which is `outputs` by `inputs`.
fn stacked(weights: &VarBuilder, names: &[&str], outputs: usize, inputs: usize) -> Result<Linear> {
    let stack = |part, shape: &[usize]| {
        let parts = names.iter().map(|name| weights.pp(name).get(shape, part));
        Tensor::cat(&parts.collect::<Result<Vec<_>>>()?, 0)
    };
    Linear::new(&stack("weight", &[outputs, inputs])?, Some(&stack("bias", &[outputs])?))
}
