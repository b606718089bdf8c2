//! Feature `math`, through its public face.

mod accuracy;
mod layouts;
#[cfg(feature = "mkl")]
mod mkl;
mod peers;
mod reductions;
mod refusals;
mod support;
