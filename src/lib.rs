//! Safe, fast batched matrix multiplication on the CPU: in pure Rust, or on MKL or OpenBLAS.
//!
//! ```
//! use batchgemm::{Product, TensorRef};
//!
//! // Attention scores for 8 heads that share one set of keys. Nothing is copied.
//! let (q, k) = (vec![1.0_f32; 8 * 16 * 64], vec![0.5; 16 * 64]);
//! let q = TensorRef::new(&q, &[8, 16, 64])?;
//! let k = TensorRef::new(&k, &[1, 16, 64])?;
//! let scores = Product::new(q, k.transposed()).alpha(0.125).eval()?;
//! assert_eq!(scores.shape(), [8, 16, 16]);
//! assert_eq!(scores.as_slice()[0], 4.0);
//! # Ok::<(), batchgemm::Error>(())
//! ```
//!
//! # Entry points
//!
//! | you have | use |
//! |---|---|
//! | slices and BLAS arguments | [`sgemm`], [`sgemm_batch`], [`sgemm_batch_strided`], or [`gemm()`] and its kin for any [`Element`] |
//! | tensors with any strides | [`TensorRef`] and [`TensorMut`], with [`Product`], [`matmul`], [`bmm`], [`affine`] and the rest |
//! | other axes to sum over, or more factors | [`contract`], [`Chain`] |
//! | items or rows that a table pairs: block-sparse sums, mixtures of experts | [`Product::items`], [`Product::rows`] |
//! | one shape, many times | [`Plan`], and [`Packed`] for constant weights |
//! | narrow weights, with feature `mixed` | `Product::mixed`, on half floats or `Packed<Quantized>`; `int8` |
//! | a sparse matrix in compressed rows | [`sparse`] |
//! | pointers | [`raw`] |
//! | memory on another device, and a BLAS for it | [`offload`] |
//!
//! Features `half` and `complex` add [element types](Element), `mkl`, `openblas`, `accelerate` and
//! `cblas` add [backends](Backend), and `math` adds attention, normalisations, element-wise
//! functions and reductions.
//!
//! # The rules
//!
//! They hold for every entry point and backend.
//!
//! - With `beta` zero the output is never read, and with `alpha` zero A and B are never read.
//! - With `k` zero the product is zero; with no items, rows or columns, nothing is touched.
//! - NaN and infinity propagate, through ReLU too.
//! - Bad input is an [`Error`] that names its cause, and nothing has been written.
//! - The native backend gives the same bits for any number of threads.

#![no_std]
#![cfg_attr(docsrs, feature(doc_cfg))]

extern crate alloc;
#[cfg(feature = "std")]
extern crate std;

// The layers, from the ground up. Each imports only from those before it.
mod options;

#[cfg(feature = "mixed")]
mod byte;
mod error;
mod heap;
mod number;
mod view;

mod problem;

mod machine;
mod simd;

mod parallel;

mod gemm;

mod algorithms;

mod api;

#[cfg(feature = "mixed")]
pub use api::int8;
#[cfg(feature = "math")]
pub use api::math;
pub use api::{
    blas::*,
    companion,
    element::{Element, ProductOf},
    offload,
    ops::*,
    raw, sparse,
};
#[cfg(feature = "mixed")]
pub use gemm::weights::{Gguf, Quantization};

#[cfg(feature = "mixed")]
pub use byte::Quantized;

pub use error::{Error, Operand};

pub use gemm::Route;
pub use options::{Activation, Backend, Isa, Options};
pub use problem::BatchRule;
pub use view::{InPlace, Tensor, TensorMut, TensorRef};

/// The manual's examples run as doctests.
#[cfg(doctest)]
mod manual {
    #[doc = include_str!("../README.md")]
    struct Readme;
    #[doc = include_str!("../docs/frameworks.md")]
    struct Frameworks;
    #[doc = include_str!("../docs/contractions.md")]
    struct Contractions;
    #[doc = include_str!("../docs/recipes.md")]
    struct Recipes;
    #[doc = include_str!("../docs/tables.md")]
    struct Tables;
    #[cfg(feature = "math")]
    #[doc = include_str!("../docs/math.md")]
    struct Math;
    #[cfg(feature = "mixed")]
    #[doc = include_str!("../docs/mixed.md")]
    struct Mixed;
}
