//! MKL's compact calls, which take items interleaved in groups of one vector.

use std::ffi::c_int;

use crate::dynamic::{Cblas, ROW_MAJOR, int};
use crate::{Mkl, Shape};

#[rustfmt::skip]
type Gemm = unsafe extern "C" fn(
    c_int, c_int, c_int, c_int, c_int, c_int,
    f32, *const f32, c_int, *const f32, c_int, f32, *mut f32, c_int, c_int, c_int,
);

/// The first of the formats for SSE, AVX and AVX-512.
const COMPACT_SSE: c_int = 181;

/// A call of `mkl_sgemm_compact`, in the format that MKL prefers on this processor.
pub struct CompactCall {
    gemm: Gemm,
    format: c_int,
    shape: Shape,
}

impl Mkl {
    pub fn compact(&self, shape: Shape) -> CompactCall {
        // SAFETY: these are the signatures in mkl_compact.h.
        unsafe {
            let format: unsafe extern "C" fn() -> c_int =
                self.library.function("mkl_get_format_compact");
            CompactCall {
                gemm: self.library.function("mkl_sgemm_compact"),
                format: format(),
                shape,
            }
        }
    }
}

impl CompactCall {
    /// The items in a group.
    pub fn lanes(&self) -> usize {
        4 << (self.format - COMPACT_SSE)
    }

    /// # Panics
    /// If a buffer does not hold whole groups of all items.
    pub fn run(&self, a: &[f32], b: &[f32], c: &mut [f32]) {
        let batch = self.shape.batch.next_multiple_of(self.lanes());
        let lens =
            Shape { batch, shared_b: false, ..self.shape }.storage().map(|operand| operand.len);
        assert!(a.len() >= lens[0] && b.len() >= lens[1] && c.len() >= lens[2]);
        let Cblas { transa, transb, m, n, k, alpha, lda, ldb, beta, ldc } = Cblas::new(&self.shape);
        let (a, b, c, items) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr(), int(self.shape.batch));
        // SAFETY: the buffers are long enough.
        #[rustfmt::skip]
        unsafe {
            (self.gemm)(
                ROW_MAJOR, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, self.format, items,
            );
        };
    }
}
