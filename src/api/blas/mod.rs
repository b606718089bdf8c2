//! The BLAS entry points: CBLAS's names and argument order, on slices.

#![expect(clippy::too_many_arguments, reason = "the argument lists are CBLAS's")]

mod grouped;
mod strided;
mod typed;

pub use grouped::{Group, gemm_batch, gemm_batch_with};
pub use strided::{gemm, gemm_batch_strided, gemm_batch_strided_with, gemm_with};
pub use typed::*;

use super::element::Element;
use crate::problem::{SliceProduct, Storage};

/// How the matrices of a BLAS call are stored. See [`gemm`] for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Layout {
    /// Rows are contiguous, and a leading dimension is the distance between them.
    RowMajor,
    /// Columns are contiguous, and a leading dimension is the distance between them.
    ColMajor,
}

/// What is done to a stored matrix before it enters the product: BLAS's `op`. See [`gemm_with`]
/// for an example.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Transpose {
    /// Nothing.
    No,
    /// It is transposed.
    Yes,
    /// It is transposed and conjugated. For real elements this equals [`Transpose::Yes`].
    ConjugateTranspose,
}

/// The arguments that the items of a call share, in CBLAS's order.
#[inline(always)]
fn shared<T: Element>(
    layout: Layout,
    [transa, transb]: [Transpose; 2],
    sizes: [usize; 3],
    [alpha, beta]: [T::Scalar; 2],
    [lda, ldb, ldc]: [usize; 3],
) -> SliceProduct<T::Wide> {
    let storage = |transpose, leading| Storage {
        row_major: (layout == Layout::RowMajor) == (transpose == Transpose::No),
        leading,
        conjugate: transpose == Transpose::ConjugateTranspose,
    };
    let storage = [storage(transa, lda), storage(transb, ldb), storage(Transpose::No, ldc)];
    SliceProduct { sizes, storage, alpha: alpha.into(), beta: beta.into() }
}
