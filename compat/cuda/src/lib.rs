//! batchgemm's batched products on NVIDIA's GPUs, through cuBLAS.
//!
//! ```no_run
//! use batchgemm_cuda::{Cublas, DeviceMut, DeviceRef};
//!
//! let mut cublas = Cublas::on_device(0)?;
//! let stream = cublas.stream().clone();
//!
//! // Attention scores for 8 heads that share one set of keys.
//! let q = stream.clone_htod(&vec![1.0_f32; 8 * 16 * 64])?;
//! let k = stream.clone_htod(&vec![0.5_f32; 16 * 64])?;
//! let mut scores = stream.alloc_zeros(8 * 16 * 16)?;
//! cublas.matmul(
//!     DeviceRef::new(&q, &[8, 16, 64])?,
//!     DeviceRef::new(&k, &[16, 64])?.transposed(),
//!     DeviceMut::new(&mut scores, &[8, 16, 16])?,
//! )?;
//! assert_eq!(stream.clone_dtoh(&scores)?[0], 32.0);
//! # Ok::<(), batchgemm_cuda::Error>(())
//! ```
//!
//! Buffers and streams are those of [`cudarc`]. The driver and cuBLAS are loaded at run time, so the
//! build needs neither, and a machine without them gets an [`Error`].
//!
//! # The rules
//!
//! - A call is queued on the stream, and returns. No operand moves between the host and the device.
//! - Shapes, broadcasting and their errors are batchgemm's. Bad input is an [`Error`] that names its
//!   cause, and nothing has been queued.
//! - Each matrix has one stride of 1, and another that passes that axis. Batch axes may have any.
//! - With `beta` zero the output is never read, and with `alpha` zero A and B are never read.
//! - With `k` zero the product is zero; with no items, rows or columns, nothing is touched.
//! - Sums are formed in `f32` or wider, and TF32 is off unless [asked for](Cublas::allow_tf32).

mod element;
mod error;
mod handle;
mod products;
mod translate;
mod view;

pub use cudarc;
pub use element::Element;
pub use error::Error;
pub use handle::Cublas;
pub use products::Group;
pub use view::{Buffer, BufferMut, DeviceMut, DeviceRef, View};
