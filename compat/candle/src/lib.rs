//! [`batchgemm`] on the CPU tensors of [candle](candle_core), in `f32`, `f64`, `f16` and `bf16`.
//!
//! | item | is | `backward` through it |
//! |---|---|---|
//! | [`matmul`] | a broadcasting product | gives the gradients |
//! | [`Linear`] | a layer with packed weights, a bias and an activation | is an error |
//! | [`Attention`] | fused scaled dot-product attention | is an error |
//!
//! Operands may have any layout and up to 8 axes. Results are contiguous.
//!
//! ```
//! use batchgemm_candle::matmul;
//! use candle_core::{DType, Device, Tensor};
//!
//! let x = Tensor::ones((8, 16, 64), DType::BF16, &Device::Cpu)?;
//! let weights = Tensor::ones((32, 64), DType::BF16, &Device::Cpu)?;
//! assert_eq!(matmul(&x, &weights.t()?)?.dims(), [8, 16, 32]);
//! # Ok::<(), candle_core::Error>(())
//! ```

mod attention;
mod linear;
mod matmul;
mod operand;

pub use attention::Attention;
pub use batchgemm::{self, Activation};
pub use linear::Linear;
pub use matmul::matmul;
