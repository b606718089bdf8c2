//! Fused attention for inference.

use batchgemm::math::{self, Float, StorageOf};
use candle_core::{
    CpuStorage, CustomOp3, DType, Error, Layout, Result, Tensor, WithDType, backend::BackendStorage,
};
use half::{bf16, f16};

use crate::operand::{Output, check, check_constant, output, view, with_view};

const OP: &str = "batchgemm Attention";

/// `softmax(scale * Q Kᵀ + mask) V` for each head, without storing the scores.
///
/// | operand | shape |
/// |---|---|
/// | queries | `[..., heads, tokens, dim]` |
/// | keys | `[..., key heads, keys, dim]` |
/// | values | `[..., key heads, keys, value dim]` |
/// | result | `[..., heads, tokens, value dim]` |
///
/// The leading axes broadcast. With fewer key heads than heads, consecutive heads share one. A query
/// that may see no key gives zeros.
///
/// All operands are `f32`, `f64`, `f16` or `bf16` alike, except that `f32` queries may also have
/// keys and values in `f16` or `bf16`. They are read where they lie, but half queries and their mask
/// are first copied to `f32`. The result has the queries' type.
///
/// It has no gradients: `backward` through it is an error.
///
/// ```
/// use batchgemm_candle::Attention;
/// use candle_core::{DType, Device, Tensor};
///
/// // One new token's 8 heads, against the first 100 tokens of a cache with 2 heads.
/// let q = Tensor::ones((1, 8, 1, 64), DType::F32, &Device::Cpu)?;
/// let cache = Tensor::ones((1, 2, 512, 64), DType::F16, &Device::Cpu)?.narrow(2, 0, 100)?;
/// assert_eq!(Attention::new(&q, &cache, &cache).eval()?.dims(), [1, 8, 1, 64]);
/// # Ok::<(), candle_core::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use = "an attention does nothing until `eval`"]
pub struct Attention {
    queries: Tensor,
    keys: Tensor,
    values: Tensor,
    scoring: Scoring,
}

impl Attention {
    /// Nothing is checked until [`eval`](Self::eval).
    ///
    /// ```
    /// # use batchgemm_candle::Attention;
    /// # use candle_core::{Device, Tensor};
    /// let x = Tensor::new(&[[1.0, 2.0]], &Device::Cpu)?; // two axes are one head
    /// assert_eq!(Attention::new(&x, &x, &x).eval()?.to_vec2::<f64>()?, [[1.0, 2.0]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn new(queries: &Tensor, keys: &Tensor, values: &Tensor) -> Self {
        let [queries, keys, values] = [queries, keys, values].map(Tensor::clone);
        Self { queries, keys, values, scoring: Scoring::default() }
    }

    /// Multiplies the dot products. The default is `1 / √dim`.
    ///
    /// ```
    /// # use batchgemm_candle::Attention;
    /// # use candle_core::{Device, Tensor};
    /// let x = Tensor::new(&[[1.0], [3.0]], &Device::Cpu)?;
    /// let means = Attention::new(&x, &x, &x).scale(0.0).eval()?;
    /// assert_eq!(means.to_vec2::<f64>()?, [[2.0], [2.0]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn scale(mut self, scale: f64) -> Self {
        self.scoring.scale = Some(scale);
        self
    }

    /// Hides from each query the keys that come after it. The last query sees the last key, as a
    /// cache of earlier keys needs.
    ///
    /// ```
    /// # use batchgemm_candle::Attention;
    /// # use candle_core::{Device, Tensor};
    /// let v = Tensor::new(&[[10.0], [20.0]], &Device::Cpu)?;
    /// let y = Attention::new(&v.zeros_like()?, &v, &v).causal().eval()?;
    /// assert_eq!(y.to_vec2::<f64>()?, [[10.0], [15.0]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn causal(mut self) -> Self {
        self.scoring.is_causal = true;
        self
    }

    /// Adds `mask` to the scaled scores. It has the queries' type, and broadcasts to
    /// `[..., heads, tokens, keys]`. Negative infinity hides a key and its value, whatever they hold.
    ///
    /// ```
    /// # use batchgemm_candle::Attention;
    /// # use candle_core::{Device, Tensor};
    /// let x = Tensor::new(&[[1.0], [3.0]], &Device::Cpu)?;
    /// let padding = Tensor::new(&[0.0, f64::NEG_INFINITY], &Device::Cpu)?;
    /// let y = Attention::new(&x, &x, &x).mask(&padding).eval()?;
    /// assert_eq!(y.to_vec2::<f64>()?, [[1.0], [1.0]]);
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn mask(mut self, mask: &Tensor) -> Self {
        self.scoring.mask = Some(mask.clone());
        self
    }

    /// Computes the result.
    ///
    /// # Errors
    /// If the shapes or types do not fit, the key heads do not divide the heads, an operand is not
    /// on the CPU, or the mask is or depends on a `Var`.
    ///
    /// ```
    /// # use batchgemm_candle::Attention;
    /// # use candle_core::{DType, Device, Tensor};
    /// let three_heads = Tensor::ones((3, 4, 8), DType::F32, &Device::Cpu)?;
    /// let two_heads = three_heads.narrow(0, 0, 2)?;
    /// assert!(Attention::new(&three_heads, &two_heads, &two_heads).eval().is_err());
    /// # Ok::<(), candle_core::Error>(())
    /// ```
    pub fn eval(self) -> Result<Tensor> {
        let Self { queries, keys, values, mut scoring } = self;
        let dtype = queries.dtype();
        let wide = match dtype {
            DType::F64 => DType::F64,
            DType::F32 | DType::F16 | DType::BF16 => DType::F32,
            other => return Err(Error::UnsupportedDTypeForOp(other, OP).bt()),
        };
        let stored = match (dtype, keys.dtype()) {
            (DType::F32, half @ (DType::F16 | DType::BF16)) => half,
            _ => dtype,
        };
        check(OP, "queries", &queries, dtype)?;
        check(OP, "keys", &keys, stored)?;
        check(OP, "values", &values, stored)?;
        if let Some(mask) = &mut scoring.mask {
            check_constant(OP, "mask", mask, dtype)?;
            *mask = convert(mask, wide)?;
        }
        // Recorded in the graph, so that `backward` fails here instead of stopping short.
        convert(&queries, wide)?.apply_op3(&keys, &values, scoring)?.to_dtype(dtype)
    }
}

/// `to_dtype` that leaves repeated axes as they are: an expanded mask can be as large as the scores.
fn convert(tensor: &Tensor, dtype: DType) -> Result<Tensor> {
    if tensor.dtype() == dtype {
        return Ok(tensor.clone());
    }
    let mut distinct = tensor.clone();
    for (axis, (&len, &stride)) in tensor.dims().iter().zip(tensor.stride()).enumerate() {
        if stride == 0 && len > 1 {
            distinct = distinct.narrow(axis, 0, 1)?;
        }
    }
    distinct.to_dtype(dtype)?.broadcast_as(tensor.shape())
}

/// All but the three operands, which are as many as a custom operation can take.
#[derive(Clone, Debug, Default)]
struct Scoring {
    scale: Option<f64>,
    is_causal: bool,
    mask: Option<Tensor>,
}

impl Scoring {
    fn attend<T: Float + WithDType, K: StorageOf<T> + WithDType>(
        &self,
        [q, k, v]: [(&CpuStorage, &Layout); 3],
    ) -> Result<Output> {
        let mut attention = math::Attention::<T, K>::new(
            view(OP, q.0, q.1)?,
            view(OP, k.0, k.1)?,
            view(OP, v.0, v.1)?,
        );
        if let Some(scale) = self.scale {
            attention = attention.scale(WithDType::from_f64(scale));
        }
        if self.is_causal {
            attention = attention.causal();
        }
        let result = match &self.mask {
            Some(mask) => Ok(with_view(OP, mask, |mask| attention.mask(mask).eval())?),
            None => attention.eval(),
        };
        output(OP, result)
    }
}

impl CustomOp3 for Scoring {
    fn name(&self) -> &'static str {
        OP
    }

    fn cpu_fwd(
        &self,
        queries: &CpuStorage,
        query_layout: &Layout,
        keys: &CpuStorage,
        key_layout: &Layout,
        values: &CpuStorage,
        value_layout: &Layout,
    ) -> Result<Output> {
        let operands = [(queries, query_layout), (keys, key_layout), (values, value_layout)];
        match keys.dtype() {
            DType::F64 => self.attend::<f64, f64>(operands),
            DType::F16 => self.attend::<f32, f16>(operands),
            DType::BF16 => self.attend::<f32, bf16>(operands),
            _ => self.attend::<f32, f32>(operands),
        }
    }
}
