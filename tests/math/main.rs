//! Feature `math`, through its public face.

mod accuracy;
mod activations;
#[path = "../conformance/harness/helpers.rs"]
mod helpers;
mod layouts;
mod lines;
#[cfg(feature = "mkl")]
mod mkl;
mod peers;
mod reductions;
mod refusals;
mod support;
