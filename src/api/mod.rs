//! The public entry points. Each checks and translates, and has no loop over elements.

/// The methods by which every builder takes its settings, into the [`Options`](crate::Options) at this path.
/// A trait would have to be imported.
macro_rules! settings {
    ($($field:tt).+) => {
        /// Takes what `options` sets, and keeps what it leaves unset.
        pub fn options(mut self, options: crate::Options) -> Self {
            self.$($field).+ = options.or(self.$($field).+);
            self
        }

        /// Short for [`Options::backend`](crate::Options::backend).
        pub fn backend(self, backend: crate::Backend) -> Self {
            self.options(crate::Options::new().backend(backend))
        }

        /// Short for [`Options::threads`](crate::Options::threads).
        pub fn threads(self, threads: usize) -> Self {
            self.options(crate::Options::new().threads(threads))
        }
    };
}

pub(crate) mod blas;
pub mod companion;
pub(crate) mod element;
#[cfg(feature = "mixed")]
pub mod int8;
#[cfg(feature = "math")]
pub mod math;
pub mod offload;
pub(crate) mod ops;
pub mod raw;
pub mod sparse;
