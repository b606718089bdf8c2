//! Exact products of `u8` and `i8`, summed in `i32`: ONNX's MatMulInteger and QLinearMatMul.
//!
//! ```
//! use batchgemm::{TensorRef, int8};
//!
//! let a = TensorRef::new(&[200_u8, 100], &[1, 2])?;
//! let b = int8::Packed::new(TensorRef::new(&[100_i8, -128, 50, 127], &[2, 2])?)?;
//! let product = int8::Product::new(a, &b).zero_point_a(TensorRef::new(&[128], &[])?);
//! assert_eq!(product.eval()?.as_slice(), [5800, -12772]);
//!
//! // One scale for A, and one for each column of B.
//! let scaled = product.scales(TensorRef::new(&[0.5], &[])?, TensorRef::new(&[0.5, 0.25], &[2])?);
//! assert_eq!(scaled.eval()?.as_slice(), [1450.0, -1596.5]);
//! assert_eq!(scaled.requantize(16.0, 100_u8).eval()?.as_slice(), [191, 0]);
//! # Ok::<(), batchgemm::Error>(())
//! ```
//!
//! Every instruction set gives the same result. A result of `i32` wraps, which takes a k above
//! 33,025 if the zero points lie in the range of their operands' types. A sum that is scaled never
//! does.

mod packed;
mod product;

pub use packed::{Packed, RightOperand};
pub use product::Product;

pub use crate::byte::Byte;
