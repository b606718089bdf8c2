//! The engine: a batch of dense products, on any types. From the top down:
//!
//! - `schedule` picks the backend and describes the work for threads;
//! - `select` turns a problem into a `strategy`, and is the only place that picks kernels and blocks;
//! - `driver` has the loops that carry one out, and `epilogue` the pass that follows them;
//! - `family` lists the kernels of each type and instruction set;
//! - `kernel` has their source, over [`crate::simd`].
//!
//! `narrow` adds the families of 8-bit and quantised factors, and `vendor` a BLAS beside all this.

mod driver;
pub(crate) mod epilogue;
pub(crate) mod family;
pub(crate) mod kernel;
#[cfg(feature = "mixed")]
pub(crate) mod narrow;
mod prepack;
pub(crate) mod schedule;
pub(crate) mod select;
mod strategy;
pub(crate) mod vendor;

pub(crate) use driver::plain;
pub(crate) use family::{Factor, Family, Native, SourceOf};
pub use schedule::Route;
pub(crate) use schedule::{Compiled, CompiledFor, Schedule, Settings};
pub(crate) use strategy::Strategy;
