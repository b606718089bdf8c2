//! Checks CBLAS's description of a product, and turns it into strides.

use std::ffi::c_int;

use batchgemm::{Element, raw::Gemm};

use crate::fault::{Cause, Fault, at_least, not_null};

pub(crate) const ROW_MAJOR: c_int = 101;
pub(crate) const COL_MAJOR: c_int = 102;
pub(crate) const NO_TRANS: c_int = 111;
pub(crate) const TRANS: c_int = 112;
pub(crate) const CONJ_TRANS: c_int = 113;
/// OpenBLAS's addition, which a program may use if this library is preloaded over that one.
pub(crate) const CONJ_NO_TRANS: c_int = 114;

/// The arguments of `cblas_?gemm`, without the matrices.
#[derive(Clone, Copy)]
pub(crate) struct Arguments<T> {
    pub layout: c_int,
    pub transa: c_int,
    pub transb: c_int,
    pub m: c_int,
    pub n: c_int,
    pub k: c_int,
    pub alpha: *const T,
    pub lda: c_int,
    pub ldb: c_int,
    pub beta: *const T,
    pub ldc: c_int,
}

/// A product whose arguments are good.
pub(crate) struct Checked<T: Element> {
    pub product: Gemm<T>,
    /// m, n and k.
    pub sizes: [usize; 3],
    /// From row to row and from column to column, in op(A), op(B) and C.
    pub strides: [[isize; 2]; 3],
    pub reads_factors: bool,
    c: Lines,
}

/// A stored matrix: `count` contiguous rows or columns of `len` elements, `leading` apart.
struct Lines {
    count: usize,
    len: usize,
    leading: usize,
}

impl<T: Element<Scalar = T>> Arguments<T> {
    /// # Safety
    /// `alpha` and `beta` must be null or readable.
    #[inline(always)]
    pub unsafe fn check(self) -> Result<Checked<T>, Fault> {
        let row_major = is_row_major(self.layout)?;
        let (transpose_a, conjugate_a) = operation("transa", self.transa)?;
        let (transpose_b, conjugate_b) = operation("transb", self.transb)?;
        let m = at_least("m", self.m, 0)?;
        let n = at_least("n", self.n, 0)?;
        let k = at_least("k", self.k, 0)?;
        let (a_strides, _) = stored("lda", self.lda, [m, k], row_major != transpose_a)?;
        let (b_strides, _) = stored("ldb", self.ldb, [k, n], row_major != transpose_b)?;
        let (c_strides, c) = stored("ldc", self.ldc, [m, n], row_major)?;
        // SAFETY: the caller's promise.
        let (alpha, beta) =
            unsafe { (*not_null("alpha", self.alpha)?, *not_null("beta", self.beta)?) };
        let product = Gemm::new(m, n, k, a_strides, b_strides, c_strides)
            .alpha(alpha)
            .beta(beta)
            .conjugate(conjugate_a, conjugate_b);
        let (sizes, strides) = ([m, n, k], [a_strides, b_strides, c_strides]);
        Ok(Checked { product, sizes, strides, reads_factors: k > 0 && alpha != T::default(), c })
    }
}

impl<T: Element> Checked<T> {
    pub fn is_empty(&self) -> bool {
        self.c.count == 0 || self.c.len == 0
    }

    /// Refuses a null pointer to a matrix that would be touched.
    #[inline(always)]
    pub fn check_matrices<F, C>(&self, a: *const F, b: *const F, c: *mut C) -> Result<(), Fault> {
        if !self.is_empty() {
            if self.reads_factors {
                not_null("a", a)?;
                not_null("b", b)?;
            }
            not_null("c", c)?;
        }
        Ok(())
    }

    /// Checks that `items` outputs follow each other, or lie side by side within one leading
    /// dimension (as the heads of an attention layer do).
    pub fn check_outputs_apart(&self, stridec: c_int, items: usize) -> Result<(), Fault> {
        if items <= 1 || self.is_empty() {
            return Ok(());
        }
        // Every factor came from a `c_int`, so nothing overflows.
        let [count, len, leading] = [self.c.count, self.c.len, self.c.leading].map(|x| x as u64);
        let stride = u64::from(stridec.unsigned_abs());
        let follow = stride >= (count - 1) * leading + len;
        let side_by_side = stride >= len && (items as u64 - 1) * stride + len <= leading;
        match follow || side_by_side {
            true => Ok(()),
            false => Err(Fault::new("stridec", Cause::Overlap { value: stridec })),
        }
    }
}

#[inline(always)]
pub(crate) fn is_row_major(layout: c_int) -> Result<bool, Fault> {
    match layout {
        ROW_MAJOR => Ok(true),
        COL_MAJOR => Ok(false),
        value => Err(Fault::new("layout", Cause::Unknown { value })),
    }
}

/// Whether a factor is transposed, and whether it is conjugated.
#[inline(always)]
fn operation(name: &'static str, value: c_int) -> Result<(bool, bool), Fault> {
    match value {
        NO_TRANS => Ok((false, false)),
        TRANS => Ok((true, false)),
        CONJ_TRANS => Ok((true, true)),
        CONJ_NO_TRANS => Ok((false, true)),
        _ => Err(Fault::new(name, Cause::Unknown { value })),
    }
}

/// The row and column strides of a matrix as it enters the product, and how it lies in memory.
#[inline(always)]
fn stored(
    name: &'static str,
    leading: c_int,
    [rows, cols]: [usize; 2],
    rows_contiguous: bool,
) -> Result<([isize; 2], Lines), Fault> {
    let (count, len, strides) = match rows_contiguous {
        true => (rows, cols, [leading as isize, 1]),
        false => (cols, rows, [1, leading as isize]),
    };
    // The reference asks for at least one, but OpenBLAS takes zero for lines without elements.
    let leading = at_least(name, leading, len as c_int)?;
    Ok((strides, Lines { count, len, leading }))
}
