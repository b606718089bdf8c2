//! The adapter against plain loops in `f64`. candle only makes, rearranges and reads the tensors.

mod attention;
mod linear;
mod matmul;
mod support;
