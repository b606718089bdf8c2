//! Embeds batches of tokens with a BERT sentence model, on request.
//!
//! The one argument is the model's folder. Each line of input is `embed` or `time`, then the
//! number of sentences and their length. The answer is one line: the embeddings, or the seconds
//! that they took.

#[cfg(feature = "adapter")]
mod encoder;

use std::{env, error::Error, fs, io, path::Path, time::Instant};

use candle_core::{DType, Device, Tensor};
use candle_nn::VarBuilder;
#[cfg(not(feature = "adapter"))]
use candle_transformers::models::bert::BertModel;
#[cfg(feature = "adapter")]
use encoder::Encoder as BertModel;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    let folder = env::args().nth(1).ok_or("usage: candle-client MODEL_FOLDER")?;
    let model = load(Path::new(&folder))?;
    for line in io::stdin().lines() {
        let line = line?;
        let [request, sentences, length] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("expected three words, not {line:?}").into());
        };
        let tokens = tokens(sentences.parse()?, length.parse()?)?;
        let start = Instant::now();
        let embeddings = embed(&model, &tokens)?;
        let seconds = start.elapsed().as_secs_f64();
        match request {
            "embed" => println!("{:?}", embeddings.flatten_all()?.to_vec1::<f32>()?),
            "time" => println!("{seconds}"),
            _ => return Err(format!("unknown request {request:?}").into()),
        }
    }
    Ok(())
}

fn load(folder: &Path) -> Result<BertModel> {
    let config = serde_json::from_slice(&fs::read(folder.join("config.json"))?)?;
    let weights = fs::read(folder.join("model.safetensors"))?;
    let weights = VarBuilder::from_buffered_safetensors(weights, DType::F32, &Device::Cpu)?;
    Ok(BertModel::load(weights, &config)?)
}

/// Words from all over BERT's vocabulary, between its marks for the start and end of a sentence.
fn tokens(sentences: usize, length: usize) -> Result<Tensor> {
    let token = |index: usize| match index % length {
        0 => 101,
        place if place == length - 1 => 102,
        _ => 2000 + (index * 7919 % 27_000) as u32,
    };
    let tokens = (0..sentences * length).map(token).collect();
    Ok(Tensor::from_vec(tokens, (sentences, length), &Device::Cpu)?)
}

/// The mean over each sentence's tokens. It is not normalised, which would shrink differences.
fn embed(model: &BertModel, tokens: &Tensor) -> Result<Tensor> {
    #[cfg(feature = "adapter")]
    let states = model.forward(tokens, &tokens.zeros_like()?)?;
    #[cfg(not(feature = "adapter"))]
    let states = model.forward(tokens, &tokens.zeros_like()?, None)?;
    Ok(states.mean(1)?)
}
