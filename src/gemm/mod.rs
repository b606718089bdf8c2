//! The engine: a batch of dense products, on any types. From the top down:
//!
//! - `schedule` picks the backend and describes the work for threads;
//! - `select` turns a problem into a `strategy`, and is the only place that picks kernels and blocks;
//! - `driver` has the loops that carry one out, and `epilogue` the pass that follows them;
//! - `family` lists the kernels of each type and instruction set;
//! - `kernel` has their source, over [`crate::simd`], and `generated` writes others at run time.
//!
//! In each of these, `narrow` has what 8-bit integers, quantised weights and pairs of `bf16` add: their
//! kernels take several steps along k in each lane. `strips` and `weights` are their layouts of B.
//! `vendor` is a BLAS beside all this.

mod driver;
pub(crate) mod epilogue;
pub(crate) mod family;
#[cfg(jit)]
mod generated;
pub(crate) mod kernel;
mod prepack;
pub(crate) mod schedule;
pub(crate) mod select;
pub(crate) mod strategy;
#[cfg(feature = "mixed")]
mod strips;
pub(crate) mod vendor;
#[cfg(feature = "mixed")]
pub(crate) mod weights;

#[cfg(feature = "math")]
pub(crate) use driver::Direct;
pub(crate) use driver::plain;
pub(crate) use family::{Factor, Family, Native, SourceOf};
pub use schedule::Route;
pub(crate) use schedule::{Compiled, CompiledFor, Schedule, Settings};
pub(crate) use strategy::Strategy;
