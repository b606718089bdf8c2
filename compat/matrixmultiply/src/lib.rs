//! A stand-in for `matrixmultiply` 0.3 that runs on [`batchgemm`], for `[patch.crates-io]`.
//!
//! Every function computes `C = alpha * A B + beta * C`, where A is `m` by `k` and B is `k` by
//! `n`. Each matrix is a pointer to its first element, then its strides from row to row and from
//! column to column, in elements.
//!
//! ```
//! let (p, q, mut pq) = ([1.0, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0], [f32::NAN; 4]);
//! let (a, b, c) = (p.as_ptr(), q.as_ptr(), pq.as_mut_ptr());
//! // SAFETY: each array is a row-major 2x2 matrix.
//! unsafe { matrixmultiply::sgemm(2, 2, 2, 1.0, a, 2, 1, b, 2, 1, 0.0, c, 2, 1) };
//! assert_eq!(pq, [19.0, 22.0, 43.0, 50.0]);
//! ```
//!
//! Products run on the calling thread, unless feature `threading` is on. `docs/drop-in.md` in the
//! repository lists the differences from the original.

#![cfg_attr(not(feature = "std"), no_std)]
#![expect(clippy::too_many_arguments, reason = "the argument lists are the original's")]

use batchgemm::{Options, raw::Gemm};

macro_rules! real_gemm {
    ($name:ident, $real:ty) => {
        #[doc = concat!("`C = alpha * A B + beta * C` in `", stringify!($real), "`.")]
        ///
        /// # Safety
        /// The matrices must be [valid](Gemm#valid-matrices). With `beta` zero, C may be
        /// uninitialised.
        pub unsafe fn $name(
            m: usize,
            k: usize,
            n: usize,
            alpha: $real,
            a: *const $real,
            rsa: isize,
            csa: isize,
            b: *const $real,
            rsb: isize,
            csb: isize,
            beta: $real,
            c: *mut $real,
            rsc: isize,
            csc: isize,
        ) {
            let product = Gemm::<$real>::new(m, n, k, [rsa, csa], [rsb, csb], [rsc, csc]);
            // SAFETY: the caller's promise.
            unsafe { product.alpha(alpha).beta(beta).run(options(), a, b, c) }
        }
    };
}

real_gemm!(sgemm, f32);
real_gemm!(dgemm, f64);

/// What is done to an operand of [`cgemm`] or [`zgemm`].
#[cfg(feature = "cgemm")]
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum CGemmOption {
    /// Nothing.
    Standard,
}

macro_rules! complex_gemm {
    ($name:ident, $real:ty) => {
        #[doc = concat!("`C = alpha * A B + beta * C` in `[re, im]` pairs of `", stringify!($real), "`.")]
        ///
        /// # Safety
        /// As [`sgemm`].
        #[cfg(feature = "cgemm")]
        pub unsafe fn $name(
            _flaga: CGemmOption,
            _flagb: CGemmOption,
            m: usize,
            k: usize,
            n: usize,
            alpha: [$real; 2],
            a: *const [$real; 2],
            rsa: isize,
            csa: isize,
            b: *const [$real; 2],
            rsb: isize,
            csb: isize,
            beta: [$real; 2],
            c: *mut [$real; 2],
            rsc: isize,
            csc: isize,
        ) {
            type Complex = num_complex::Complex<$real>;
            let product = Gemm::<Complex>::new(m, n, k, [rsa, csa], [rsb, csb], [rsc, csc])
                .alpha(Complex::new(alpha[0], alpha[1]))
                .beta(Complex::new(beta[0], beta[1]));
            // SAFETY: the caller's promise; `Complex` has the layout of `[re, im]`.
            unsafe { product.run(options(), a.cast(), b.cast(), c.cast()) }
        }
    };
}

complex_gemm!(cgemm, f32);
complex_gemm!(zgemm, f64);

/// One thread, even if another dependent has turned on batchgemm's threads.
#[cfg(not(feature = "threading"))]
fn options() -> Options {
    Options::new().threads(1)
}

#[cfg(feature = "threading")]
fn options() -> Options {
    // Not a `LazyLock`, which a `fork` could catch locked.
    static OPTIONS: once_cell::race::OnceBox<Options> = once_cell::race::OnceBox::new();
    *OPTIONS.get_or_init(|| {
        let number = |name| std::env::var(name).ok()?.trim().parse().ok();
        capped(number("MATMUL_NUM_THREADS"), number("BATCHGEMM_NUM_THREADS")).into()
    })
}

/// The lower of two caps. Zero means one thread to the original, and no cap to batchgemm.
#[cfg(feature = "threading")]
fn capped(original: Option<usize>, ours: Option<usize>) -> Options {
    let caps = [original.map(|cap| cap.max(1)), ours.filter(|&cap| cap > 0)];
    Options::new().threads(caps.into_iter().flatten().min().unwrap_or(0))
}

#[cfg(all(test, feature = "threading"))]
mod tests {
    use super::*;

    #[test]
    fn both_caps_hold() {
        let threads = |cap| Options::new().threads(cap);
        assert_eq!(capped(None, None), threads(0));
        assert_eq!(capped(Some(4), Some(2)), threads(2));
        assert_eq!(capped(Some(3), Some(0)), threads(3));
        assert_eq!(capped(Some(0), Some(5)), threads(1));
    }
}
