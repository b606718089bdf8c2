//! The engine for a B of 4, 8 or 16 bits whose kernels take several steps along k in each lane:
//! exact 8-bit products, quantised weights, and pairs of `bf16`. It has the layers of its parent:
//!
//! - `select` turns a problem into a [`Strategy`];
//! - `driver` packs A, sums a block of the output in scratch memory, and finishes it from there;
//! - `family` lists the kernels of each instruction set, and `kernel` has their source;
//! - `strips` and `weights` own the layouts of B, which are the same on every processor.

mod driver;
mod family;
mod kernel;
mod select;
mod strips;
pub(crate) mod weights;

pub(crate) use driver::prepack_bytes;
pub(crate) use select::Strategy;
