//! Hands the original `gemm`'s call of a kernel to the stand-in for `gemm` 0.19.

use gemm_common::Parallelism;

/// Has the arguments and the safety contract of [`stand_in::gemm`].
#[rustfmt::skip]
type Kernel<T> = unsafe fn(
    usize, usize, usize, *mut T, isize, isize, bool, *const T, isize, isize, *const T, isize, isize,
    T, T, bool, bool, bool, Parallelism,
);

/// The kernel for `T`, which the caller's arguments determine. Calling it has the safety contract
/// of [`stand_in::gemm`].
#[inline]
#[rustfmt::skip]
pub fn get_gemm_fn<T: 'static>() -> Kernel<T> {
    |m, n, k, dst, dst_cs, dst_rs, read_dst, lhs, lhs_cs, lhs_rs, rhs, rhs_cs, rhs_rs,
     alpha, beta, conj_dst, conj_lhs, conj_rhs, parallelism| {
        // SAFETY: the closure is reachable only as a `Kernel`, whose caller promises the same.
        unsafe {
            stand_in::gemm(
                m, n, k, dst, dst_cs, dst_rs, read_dst, lhs, lhs_cs, lhs_rs, rhs, rhs_cs, rhs_rs,
                alpha, beta, conj_dst, conj_lhs, conj_rhs, threads(parallelism),
            );
        }
    }
}

#[inline]
fn threads(parallelism: Parallelism) -> stand_in::Parallelism {
    match parallelism {
        #[cfg(feature = "rayon")]
        Parallelism::Rayon(threads) => stand_in::Parallelism::Rayon(threads),
        // Not only `None`: another crate may turn on `rayon` in `gemm-common` alone.
        _ => stand_in::Parallelism::None,
    }
}

#[cfg(all(test, feature = "rayon"))]
mod tests {
    use super::*;

    #[test]
    fn the_callers_choice_of_threads_is_passed_on() {
        assert!(matches!(threads(Parallelism::None), stand_in::Parallelism::None));
        assert!(matches!(threads(Parallelism::Rayon(0)), stand_in::Parallelism::Rayon(0)));
        assert!(matches!(threads(Parallelism::Rayon(3)), stand_in::Parallelism::Rayon(3)));
    }
}
