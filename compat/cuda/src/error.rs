//! Why a call was refused, or failed.

use cudarc::{cublas::result::CublasError, driver::DriverError};

/// Why a call was refused, or failed. Only after `Driver` and `Cublas` may an output have changed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant's message explains its fields")]
pub enum Error {
    /// The driver or cuBLAS is not installed, or not on the loader's path.
    #[error("{name} cannot be loaded: it is not installed, or not on the loader's path")]
    NoLibrary { name: &'static str },

    /// A view, a shape or a layout is bad.
    #[error(transparent)]
    Batchgemm(#[from] batchgemm::Error),

    /// A buffer was not allocated where the stream runs.
    #[error("{operand} belongs to another `CudaContext` than the stream")]
    OtherContext { operand: batchgemm::Operand },

    /// A handle may move between threads, and this stream would not move with it.
    #[error(
        "the per-thread stream is another on each thread: use `new_stream` or `default_stream`"
    )]
    PerThreadStream,

    /// A batch does not fit cuBLAS's integers, or its addresses do not fit in memory.
    #[error("a batch of {items} items is more than cuBLAS can be given")]
    TooManyItems { items: usize },

    /// One group of a grouped batch was refused.
    #[error("group {group}: {cause}")]
    Group { group: usize, cause: Box<Error> },

    /// The driver failed, perhaps in earlier work on the stream.
    #[error("the CUDA driver failed: {0}")]
    Driver(#[from] DriverError),

    /// cuBLAS failed.
    #[error("cuBLAS failed: {0}")]
    Cublas(#[from] CublasError),
}
