//! Operands in several layouts, and plain arrays to compute the expected results in.

use std::fmt::Debug;

use candle_core::{DType, Device, Result, Tensor};

pub const FLOATS: [DType; 4] = [DType::F32, DType::F64, DType::F16, DType::BF16];

/// Multiples of 1/8 from -1 to 1: every float type holds them, and `f32` their sums of products.
pub fn sample(shape: &[usize], dtype: DType, seed: u32) -> Result<Tensor> {
    let mut state = seed;
    let next = |_| {
        state = state.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        f64::from((state >> 16) % 17) / 8.0 - 1.0
    };
    let values = (0..shape.iter().product::<usize>()).map(next).collect();
    Tensor::from_vec(values, shape, &Device::Cpu)?.to_dtype(dtype)
}

/// Samples that are contiguous, in reversed order of axes, cut from the middle of a larger tensor,
/// and repeated along the first axis.
pub fn layouts(shape: &[usize], dtype: DType, seed: u32) -> Result<[Tensor; 4]> {
    let reversed: Vec<_> = shape.iter().rev().copied().collect();
    let padded: Vec<_> = shape.iter().map(|len| len + 2).collect();
    let mut window = sample(&padded, dtype, seed)?;
    for (axis, &len) in shape.iter().enumerate() {
        window = window.narrow(axis, 1, len)?;
    }
    Ok([
        sample(shape, dtype, seed)?,
        sample(&reversed, dtype, seed)?.permute((0..shape.len()).rev().collect::<Vec<_>>())?,
        window,
        sample(&shape[1..], dtype, seed)?.broadcast_as(shape)?,
    ])
}

/// Row-major values.
pub struct Plain {
    pub shape: Vec<usize>,
    pub values: Vec<f64>,
}

impl Plain {
    pub fn zeros(shape: &[usize]) -> Self {
        Self { shape: shape.to_vec(), values: vec![0.0; shape.iter().product()] }
    }

    pub fn of(tensor: &Tensor) -> Result<Self> {
        let mut plain = Self::zeros(tensor.dims());
        if !plain.values.is_empty() {
            plain.values = tensor.to_dtype(DType::F64)?.flatten_all()?.to_vec1()?;
        }
        Ok(plain)
    }

    pub fn get(&self, outer: &[usize], inner: &[usize]) -> f64 {
        self.values[self.position(outer, inner)]
    }

    pub fn add(&mut self, outer: &[usize], inner: &[usize], value: f64) {
        let position = self.position(outer, inner);
        self.values[position] += value;
    }

    /// That of the two indices joined, with broadcasting.
    fn position(&self, outer: &[usize], inner: &[usize]) -> usize {
        let index = outer.iter().chain(inner).skip(outer.len() + inner.len() - self.shape.len());
        let step = |position, (&at, &len)| position * len + if len == 1 { 0 } else { at };
        index.zip(&self.shape).fold(0, step)
    }

    /// `actual` has this shape and type `dtype`, and these values rounded to that type.
    #[track_caller]
    pub fn assert_rounds_to(&self, actual: &Tensor, dtype: DType) -> Result<()> {
        assert_eq!((actual.dims(), actual.dtype()), (&self.shape[..], dtype));
        let rounded = Tensor::new(&self.values[..], &Device::Cpu)?.to_dtype(dtype)?;
        assert_eq!(Self::of(actual)?.values, Self::of(&rounded)?.values, "{actual:?}");
        Ok(())
    }

    /// Likewise, but within 32 ε of the arithmetic's type, and one rounding to a half type.
    #[track_caller]
    pub fn assert_near(&self, actual: &Tensor, dtype: DType) -> Result<()> {
        assert_eq!((actual.dims(), actual.dtype()), (&self.shape[..], dtype));
        let (epsilon, rounding) = match dtype {
            DType::F64 => (f64::EPSILON, 0.0),
            DType::F16 => (f32::EPSILON.into(), 1.0 / 2048.0),
            DType::BF16 => (f32::EPSILON.into(), 1.0 / 256.0),
            _ => (f32::EPSILON.into(), 0.0),
        };
        for (value, expected) in Self::of(actual)?.values.iter().zip(&self.values) {
            let bound = 32.0 * epsilon * expected.abs().max(1.0) + rounding * expected.abs();
            assert!((value - expected).abs() <= bound, "{value} for {expected} in {actual:?}");
        }
        Ok(())
    }
}

/// Every index of `shape`.
pub fn indices(shape: &[usize]) -> Vec<Vec<usize>> {
    shape.iter().fold(vec![vec![]], |starts, &len| {
        starts.iter().flat_map(|start| (0..len).map(|at| [start, &[at][..]].concat())).collect()
    })
}

#[track_caller]
pub fn assert_refused<T: Debug>(result: Result<T>, cause: &str) {
    let message = result.unwrap_err().to_string();
    assert!(message.contains("batchgemm") && message.contains(cause), "{message}");
}
