//! The routines whose factors are narrower than their results. They check their arguments as
//! `cblas_sgemm` does, and compute on views.

use std::ffi::{c_int, c_void};

use batchgemm::{Error, Product, TensorMut, TensorRef};
use half::bf16;

use crate::{
    arguments::{Arguments, Checked, ROW_MAJOR},
    fault::{Cause, Fault, INT8, SINGLE, not_null},
    integer::IntegerProduct,
    report::{gemm_position, report},
};

const ROW_OFFSET: c_int = 171;
const COL_OFFSET: c_int = 172;
const FIX_OFFSET: c_int = 173;

/// One product of bfloat16 factors.
///
/// # Safety
/// The arguments must meet the header's contract.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cblas_gemm_bf16bf16f32(
    layout: c_int,
    transa: c_int,
    transb: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: f32,
    a: *const bf16,
    lda: c_int,
    b: *const bf16,
    ldb: c_int,
    beta: f32,
    c: *mut f32,
    ldc: c_int,
) {
    let call =
        Arguments { layout, transa, transb, m, n, k, alpha: &alpha, lda, ldb, beta: &beta, ldc };
    reporting("cblas_gemm_bf16bf16f32", SINGLE, layout, || {
        // SAFETY: `alpha` and `beta` point to this function's arguments.
        let checked = unsafe { call.check() }?;
        checked.check_matrices(a, b, c)?;
        if !checked.is_empty() {
            // SAFETY: the caller's promise.
            let (a, b, c) = unsafe { views(&checked, a, b, c) }?;
            Product::mixed(a, b).alpha(alpha).beta(beta).write_to(c)?;
        }
        Ok(())
    });
}

/// One product of 8-bit factors, with offsets.
///
/// # Safety
/// The arguments must meet the header's contract.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn cblas_gemm_s8u8s32(
    layout: c_int,
    transa: c_int,
    transb: c_int,
    offsetc: c_int,
    m: c_int,
    n: c_int,
    k: c_int,
    alpha: f32,
    a: *const c_void,
    lda: c_int,
    ao: i8,
    b: *const c_void,
    ldb: c_int,
    bo: i8,
    beta: f32,
    c: *mut i32,
    ldc: c_int,
    co: *const i32,
) {
    let call =
        Arguments { layout, transa, transb, m, n, k, alpha: &alpha, lda, ldb, beta: &beta, ldc };
    reporting("cblas_gemm_s8u8s32", INT8, layout, || {
        // SAFETY: `alpha` and `beta` point to this function's arguments.
        let checked = unsafe { call.check() }?;
        let [m, n, _] = checked.sizes;
        let co_shape = match offsetc {
            ROW_OFFSET => [1, n],
            COL_OFFSET => [m, 1],
            FIX_OFFSET => [1, 1],
            value => return Err(Fault::new("offsetc", Cause::Unknown { value }).into()),
        };
        checked.check_matrices(a, b, c)?;
        if checked.is_empty() {
            return Ok(());
        }
        // SAFETY: the caller's promise that `co` has that many entries.
        let co = unsafe { TensorRef::from_raw_parts(not_null("co", co)?, &co_shape, &[1, 1]) }?;
        if layout == ROW_MAJOR {
            // SAFETY: the caller's promise.
            let (a, b, c) = unsafe { views(&checked, a.cast(), b.cast(), c) }?;
            IntegerProduct { alpha, a, ao, b, bo, beta, co }.write_to(c)?;
        } else {
            // The transposed product has contiguous rows, and its unsigned factor first as well.
            // SAFETY: the caller's promise.
            let (a, b, c) = unsafe { views(&checked, a.cast(), b.cast(), c) }?;
            let (a, ao, b, bo, co) = (b.transposed(), bo, a.transposed(), ao, co.transposed());
            IntegerProduct { alpha, a, ao, b, bo, beta, co }.write_to(c.transposed())?;
        }
        Ok(())
    });
}

enum Failure {
    Argument(Fault),
    /// A bad setting in the environment, or no memory.
    Refusal(Error),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Argument(fault)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Refusal(error)
    }
}

fn reporting(
    routine: &str,
    arguments: &str,
    layout: c_int,
    call: impl FnOnce() -> Result<(), Failure>,
) {
    match call() {
        Ok(()) => {}
        Err(Failure::Argument(fault)) => {
            report(routine, gemm_position(fault.position(arguments), layout), fault);
        }
        Err(Failure::Refusal(error)) => report(routine, 0, error),
    }
}

type Views<'a, A, B, C> = (TensorRef<'a, A>, TensorRef<'a, B>, TensorMut<'a, C>);

/// Factors that are not to be read may be null, so their views have a `k` of zero.
///
/// # Safety
/// The pointers must lead to the matrices that `checked` describes, with C apart from the others.
unsafe fn views<'a, A, B, C>(
    checked: &Checked<f32>,
    a: *const A,
    b: *const B,
    c: *mut C,
) -> Result<Views<'a, A, B, C>, Error> {
    let ([m, n, k], [a_strides, b_strides, c_strides]) = (checked.sizes, checked.strides);
    // SAFETY: the caller's promise.
    let c = unsafe { TensorMut::from_raw_parts(c, &[m, n], &c_strides) }?;
    if !checked.reads_factors {
        return Ok((TensorRef::new(&[], &[m, 0])?, TensorRef::new(&[], &[0, n])?, c));
    }
    // SAFETY: the caller's promise.
    unsafe {
        let a = TensorRef::from_raw_parts(a, &[m, k], &a_strides)?;
        Ok((a, TensorRef::from_raw_parts(b, &[k, n], &b_strides)?, c))
    }
}
