//! Reads a model's folder, and packs its matrices in the chosen format.

use std::{fs, path::Path, str::FromStr};

use anyhow::{Context, Error, Result, bail, ensure};
use batchgemm::{Packed, Product, Quantization, Quantized, TensorMut, TensorRef};
use half::{bf16, f16};
use safetensors::{Dtype, SafeTensors};

#[derive(Clone, Copy)]
pub enum Format {
    F32,
    Bf16,
    Quantized(Quantization),
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        Ok(match name {
            "f32" => Self::F32,
            "bf16" => Self::Bf16,
            "q8_0" => Self::Quantized(Quantization::bits8(32)),
            "q4_0" => Self::Quantized(Quantization::bits4(32)),
            _ => bail!("there is no such format"),
        })
    }
}

pub enum Linear {
    F32(Packed<f32>),
    Bf16(Packed<bf16>),
    Quantized(Packed<Quantized>),
}

impl Linear {
    /// `rows` holds the weights of one output after another.
    fn new(rows: &[f32], inputs: usize, format: Format) -> Result<Self> {
        let shape = [rows.len() / inputs, inputs];
        let weights = TensorRef::new(rows, &shape)?.transposed();
        Ok(match format {
            Format::F32 => Self::F32(Packed::new(weights)?),
            Format::Bf16 => {
                let rows: Vec<_> = rows.iter().copied().map(bf16::from_f32).collect();
                Self::Bf16(Packed::new(TensorRef::new(&rows, &shape)?.transposed())?)
            }
            Format::Quantized(scheme) => Self::Quantized(Packed::quantize(weights, scheme)?),
        })
    }

    /// `out = x W + beta * out`, for `tokens` rows.
    pub fn apply(&self, tokens: usize, x: &[f32], beta: f32, out: &mut [f32]) -> Result<()> {
        let x = TensorRef::new(x, &[tokens, x.len() / tokens])?;
        let out = TensorMut::new(out, &[tokens, out.len() / tokens])?;
        Ok(match self {
            Self::F32(w) => Product::new(x, w).beta(beta).write_to(out),
            Self::Bf16(w) => Product::mixed(x, w).beta(beta).write_to(out),
            Self::Quantized(w) => Product::mixed(x, w).approximate().beta(beta).write_to(out),
        }?)
    }
}

#[derive(serde::Deserialize)]
pub struct Config {
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_attention_heads: usize,
    pub num_key_value_heads: usize,
    pub vocab_size: usize,
    pub max_position_embeddings: usize,
    pub rms_norm_eps: f32,
    pub rope_theta: f64,
    num_hidden_layers: usize,
    rope_scaling: Option<serde_json::Value>,
    #[serde(default)]
    tie_word_embeddings: bool,
}

impl Config {
    pub fn head_size(&self) -> usize {
        self.hidden_size / self.num_attention_heads
    }
}

pub struct Layer {
    pub attention_norm: Vec<f32>,
    pub query_key_value: Linear,
    pub output: Linear,
    pub mlp_norm: Vec<f32>,
    pub gate_up: Linear,
    pub down: Linear,
}

pub struct Model {
    pub config: Config,
    pub embeddings: Vec<f32>,
    pub layers: Vec<Layer>,
    pub norm: Vec<f32>,
    pub head: Linear,
}

impl Model {
    pub fn load(folder: &Path, format: Format) -> Result<Self> {
        let read = |name| {
            let path = folder.join(name);
            fs::read(&path).with_context(|| format!("cannot read {}", path.display()))
        };
        let config: Config =
            serde_json::from_slice(&read("config.json")?).context("config.json")?;
        let Config { hidden_size: size, intermediate_size: inner, vocab_size, .. } = config;
        let (heads, groups) = (config.num_attention_heads, config.num_key_value_heads);
        ensure!(![size, inner, heads, groups].contains(&0), "config.json has a size of zero");
        ensure!(heads % groups == 0 && size % (2 * heads) == 0, "the heads do not divide evenly");
        ensure!(config.rope_scaling.is_none(), "rope_scaling is not supported");

        let bytes = read("model.safetensors")?;
        let file = SafeTensors::deserialize(&bytes).context("model.safetensors")?;
        ensure!(!file.names().iter().any(|x| x.ends_with(".bias")), "biases are not supported");
        let shared = groups * config.head_size();
        let layer = |index| {
            let get = |name: &str, shape: &[usize]| {
                tensor(&file, &format!("model.layers.{index}.{name}"), shape)
            };
            // Projections of the same input become one matrix, and so one product.
            let fuse = |block, parts: &[(&str, usize)], inputs| {
                let mut rows = Vec::new();
                for &(name, outputs) in parts {
                    rows.extend(get(&format!("{block}.{name}_proj"), &[outputs, inputs])?);
                }
                Linear::new(&rows, inputs, format)
            };
            let query_key_value = [("q", size), ("k", shared), ("v", shared)];
            Ok(Layer {
                attention_norm: get("input_layernorm", &[size])?,
                query_key_value: fuse("self_attn", &query_key_value, size)?,
                output: fuse("self_attn", &[("o", size)], size)?,
                mlp_norm: get("post_attention_layernorm", &[size])?,
                gate_up: fuse("mlp", &[("gate", inner), ("up", inner)], size)?,
                down: fuse("mlp", &[("down", size)], inner)?,
            })
        };
        let layers = (0..config.num_hidden_layers).map(layer).collect::<Result<_>>()?;
        let embeddings = tensor(&file, "model.embed_tokens", &[vocab_size, size])?;
        let head = match config.tie_word_embeddings {
            true => Linear::new(&embeddings, size, format)?,
            false => Linear::new(&tensor(&file, "lm_head", &[vocab_size, size])?, size, format)?,
        };
        Ok(Self { config, embeddings, layers, norm: tensor(&file, "model.norm", &[size])?, head })
    }
}

fn tensor(file: &SafeTensors, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
    let tensor = file.tensor(&format!("{name}.weight"))?;
    ensure!(tensor.shape() == shape, "{name} has shape {:?}, not {shape:?}", tensor.shape());
    let (halves, singles) = (tensor.data().as_chunks().0, tensor.data().as_chunks().0);
    Ok(match tensor.dtype() {
        Dtype::BF16 => halves.iter().map(|&x| bf16::from_le_bytes(x).to_f32()).collect(),
        Dtype::F16 => halves.iter().map(|&x| f16::from_le_bytes(x).to_f32()).collect(),
        Dtype::F32 => singles.iter().map(|&x| f32::from_le_bytes(x)).collect(),
        other => bail!("{name} has elements of type {other}"),
    })
}
