//! The operations that are not one dense product. They are written over [`mod@crate::gemm`] wherever
//! they multiply, and describe their work to [`crate::parallel`] as it does.

#[cfg(feature = "math")]
pub(crate) mod attention;
pub(crate) mod chain;
pub(crate) mod contraction;
#[cfg(feature = "math")]
pub(crate) mod elementwise;
pub(crate) mod form;
mod indexed;
pub(crate) mod layouts;
pub(crate) mod network;
#[cfg(feature = "math")]
pub(crate) mod normalize;
pub(crate) mod prepared;
#[cfg(feature = "math")]
pub(crate) mod reduction;
pub(crate) mod sparse;
#[cfg(test)]
mod tests;
