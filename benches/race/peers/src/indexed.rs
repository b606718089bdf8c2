//! Products that a table pairs: LIBXSMM's batch-reduce, and ggml's `mul_mat_id`.

use crate::{Library, Peers};

/// Takes A, B and C.
pub type Triples = Box<dyn Fn(&[f64], &[f64], &mut [f64])>;
/// Takes a layer's input and its output.
pub type Forward<'a> = Box<dyn Fn(&[f32], &mut [f32]) + 'a>;

/// A type of weights, by its number in ggml.
#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    F32 = 0,
    Q4_0 = 2,
    Bf16 = 30,
}

impl Format {
    pub fn bytes(self, weights: usize) -> usize {
        match self {
            Self::F32 => 4 * weights,
            Self::Bf16 => 2 * weights,
            Self::Q4_0 => weights / 32 * 18,
        }
    }
}

/// A SwiGLU layer.
#[derive(Clone, Copy)]
pub struct Experts<'a> {
    /// The experts, the top, the tokens, the width and the hidden width.
    pub sizes: [usize; 5],
    pub format: Format,
    /// The gate, up and down projections, each as (experts, outputs, inputs).
    pub matrices: [&'a [u8]; 3],
    pub choices: &'a [u32],
    pub weights: &'a [f32],
}

impl Peers {
    /// `C[l] += A[i] B[j]` on squares of this `side`, for triples that are sorted by `l`.
    pub fn triples(&self, side: usize, sorted: &[[usize; 3]]) -> Option<Triples> {
        self.present.iter().find_map(|(_, library)| match library {
            Library::Libxsmm2(libxsmm) => libxsmm.triples(side, sorted),
            _ => None,
        })
    }

    /// ggml's ways to compute `layer`, each with its name. There are none without ggml.
    pub fn experts<'a>(&self, layer: &Experts<'a>) -> Result<Vec<(String, Forward<'a>)>, String> {
        let ways = self.present.iter().find_map(|(_, library)| match library {
            Library::Ggml(ggml) => Some(ggml.experts(layer, self.threads)),
            _ => None,
        });
        ways.unwrap_or(Ok(Vec::new()))
    }
}
