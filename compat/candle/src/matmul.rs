//! The broadcasting product and its gradients.

use batchgemm::{Product, contract};
use candle_core::{CpuStorage, CustomOp2, Layout, Result, Tensor, backend::BackendStorage};

use crate::operand::{Output, check, output, view, with_float};

const OP: &str = "batchgemm matmul";

/// NumPy's `matmul`: the last two axes of each operand are a matrix, and those before them
/// broadcast. An operand with one axis is a vector, and leaves no axis in the result.
///
/// Operands are read where they lie, whatever their layout. `f16` and `bf16` are summed in `f32` and
/// rounded once. So are their gradients, also over the axes that this function broadcasts.
///
/// # Errors
/// If the shapes do not fit or have more than 8 axes, the types differ or are not `f32`, `f64`,
/// `f16` or `bf16`, or an operand is not on the CPU.
///
/// ```
/// use batchgemm_candle::matmul;
/// use candle_core::{Device, Tensor, Var};
///
/// let rows = Tensor::new(&[[[1.0_f32, 2.0]], [[3.0, 4.0]]], &Device::Cpu)?;
/// let shared = Var::new(&[[5.0_f32], [6.0]], &Device::Cpu)?;
/// let product = matmul(&rows, &shared)?;
/// assert_eq!(product.to_vec3::<f32>()?, [[[17.0]], [[39.0]]]);
///
/// let gradients = product.sum_all()?.backward()?;
/// assert_eq!(gradients.get(&shared).unwrap().to_vec2::<f32>()?, [[4.0], [6.0]]);
/// # Ok::<(), candle_core::Error>(())
/// ```
pub fn matmul(a: &Tensor, b: &Tensor) -> Result<Tensor> {
    check(OP, "left operand", a, a.dtype())?;
    check(OP, "right operand", b, a.dtype())?;
    a.apply_op2(b, Multiply::Matrices)
}

/// The gradient of a contraction is another, so gradients can be differentiated in turn.
enum Multiply {
    Matrices,
    Contraction(Letters),
}

impl CustomOp2 for Multiply {
    fn name(&self) -> &'static str {
        OP
    }

    fn cpu_fwd(
        &self,
        a: &CpuStorage,
        a_layout: &Layout,
        b: &CpuStorage,
        b_layout: &Layout,
    ) -> Result<Output> {
        with_float!(a.dtype(), OP, |T| {
            let (a, b) = (view::<T>(OP, a, a_layout)?, view(OP, b, b_layout)?);
            let product = match self {
                Self::Matrices => Product::new(a, b).eval(),
                Self::Contraction(letters) => contract(&letters.equation(), a, b).eval(),
            };
            output(OP, product)
        })
    }

    fn bwd(
        &self,
        a: &Tensor,
        b: &Tensor,
        _result: &Tensor,
        gradient: &Tensor,
    ) -> Result<(Option<Tensor>, Option<Tensor>)> {
        let (letters, [bare_a, bare_b]) = match self {
            Self::Matrices => as_contraction(a, b)?,
            Self::Contraction(letters) => (letters.clone(), [a.clone(), b.clone()]),
        };
        let gradient_of = |operand: &Tensor, own: &str, other: &Tensor, others: &str| {
            if !operand.track_op() {
                return Ok(None);
            }
            let letters =
                Letters { a: letters.result.clone(), b: others.into(), result: own.into() };
            gradient
                .apply_op2(other, Self::Contraction(letters))?
                .reshape(operand.shape())
                .map(Some)
        };
        Ok((
            gradient_of(a, &letters.a, &bare_b, &letters.b)?,
            gradient_of(b, &letters.b, &bare_a, &letters.a)?,
        ))
    }
}

/// The axes of a contraction. Each letter has one length, and occurs in at least two of the three.
#[derive(Clone, Default)]
struct Letters {
    a: String,
    b: String,
    result: String,
}

impl Letters {
    fn equation(&self) -> String {
        format!("{},{}->{}", self.a, self.b, self.result)
    }
}

/// A valid `matmul` as a contraction of its operands, which lose the axes that they are repeated
/// along. A gradient then sums over those as it multiplies, with no temporary for each item.
fn as_contraction(a: &Tensor, b: &Tensor) -> Result<(Letters, [Tensor; 2])> {
    let (a_batch, b_batch) = (a.rank().saturating_sub(2), b.rank().saturating_sub(2));
    let batch = a_batch.max(b_batch);
    let (mut letters, mut bare_a, mut bare_b) = (Letters::default(), a.clone(), b.clone());
    for (axis, letter) in (0..batch).zip('A'..) {
        let a_len = (axis + a_batch).checked_sub(batch).map(|axis| a.dims()[axis]);
        let b_len = (axis + b_batch).checked_sub(batch).map(|axis| b.dims()[axis]);
        for (len, other_len, kept, bare) in [
            (a_len, b_len, &mut letters.a, &mut bare_a),
            (b_len, a_len, &mut letters.b, &mut bare_b),
        ] {
            match (len, other_len) {
                (None, _) => {}
                (Some(1), Some(0 | 2..)) => *bare = bare.squeeze(kept.len())?,
                _ => kept.push(letter),
            }
        }
        letters.result.push(letter);
    }
    let rows = if a.rank() > 1 { "m" } else { "" };
    let columns = if b.rank() > 1 { "n" } else { "" };
    letters.a.extend([rows, "k"]);
    letters.b.extend(["k", columns]);
    letters.result.extend([rows, columns]);
    Ok((letters, [bare_a, bare_b]))
}
