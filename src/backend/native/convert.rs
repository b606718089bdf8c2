//! Runs of elements, from the type that they are stored in to the type of their sums, and back.

use super::table::Lane;
use crate::{
    number::{Number, Stored},
    options::Isa,
};

/// An element type of the native backend.
pub(crate) trait Native: Stored<Wide: Number<Part: Lane>> {
    /// Widens `len` consecutive elements.
    ///
    /// # Safety
    /// The processor must have `isa`, and both runs must be valid and apart.
    #[inline]
    unsafe fn widen_run(isa: Isa, from: *const Self, to: *mut Self::Wide, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { map_run(isa, from, to, len, Self::widen) }
    }

    /// Narrows `len` consecutive elements.
    ///
    /// # Safety
    /// As [`Self::widen_run`].
    #[inline]
    unsafe fn narrow_run(isa: Isa, from: *const Self::Wide, to: *mut Self, len: usize) {
        // SAFETY: the caller's promise.
        unsafe { map_run(isa, from, to, len, Self::narrow) }
    }
}

impl Native for f32 {}
impl Native for f64 {}
impl Native for u8 {}
impl Native for i8 {}
impl Native for i16 {}
impl Native for i32 {}
impl Native for i64 {}
#[cfg(feature = "complex")]
impl Native for num_complex::Complex<f32> {}
#[cfg(feature = "complex")]
impl Native for num_complex::Complex<f64> {}

/// A loop that the compiler vectorises, with AVX2 where `isa` has it.
///
/// # Safety
/// As [`Native::widen_run`].
#[inline(always)]
unsafe fn map_run<X: Copy, Y>(
    isa: Isa,
    from: *const X,
    to: *mut Y,
    len: usize,
    f: impl Fn(X) -> Y,
) {
    #[inline(always)]
    unsafe fn plain<X: Copy, Y>(from: *const X, to: *mut Y, len: usize, f: impl Fn(X) -> Y) {
        for index in 0..len {
            // SAFETY: both runs have `len` elements.
            unsafe { to.add(index).write(f(*from.add(index))) };
        }
    }

    #[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
    if matches!(isa, Isa::Avx2 | Isa::Avx512) {
        #[target_feature(enable = "avx2")]
        unsafe fn avx2<X: Copy, Y>(from: *const X, to: *mut Y, len: usize, f: impl Fn(X) -> Y) {
            // SAFETY: the caller's promise.
            unsafe { plain(from, to, len, f) }
        }
        // SAFETY: the caller's promise; both instruction sets include AVX2.
        return unsafe { avx2(from, to, len, f) };
    }
    let _ = isa;
    // SAFETY: the caller's promise.
    unsafe { plain(from, to, len, f) }
}

#[cfg(feature = "half")]
impl Native for half::bf16 {
    #[inline]
    unsafe fn widen_run(isa: Isa, from: *const Self, to: *mut f32, len: usize) {
        // A bare shift: the arithmetic that follows quiets a signalling NaN anyway.
        let widen = |value: Self| f32::from_bits(u32::from(value.to_bits()) << 16);
        // SAFETY: the caller's promise.
        unsafe { map_run(isa, from, to, len, widen) }
    }
}

#[cfg(feature = "half")]
impl Native for half::f16 {
    #[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
    #[inline]
    unsafe fn widen_run(isa: Isa, from: *const Self, to: *mut f32, len: usize) {
        let done = f16c::vectorised(isa, len);
        // SAFETY: the caller's promise; `done` is zero unless the processor has F16C.
        unsafe {
            if done > 0 {
                f16c::widen(from, to, done);
            }
            map_run(Isa::Portable, from.add(done), to.add(done), len - done, Self::widen);
        }
    }

    #[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
    #[inline]
    unsafe fn narrow_run(isa: Isa, from: *const f32, to: *mut Self, len: usize) {
        let done = f16c::vectorised(isa, len);
        // SAFETY: the caller's promise; `done` is zero unless the processor has F16C.
        unsafe {
            if done > 0 {
                f16c::narrow(from, to, done);
            }
            map_run(Isa::Portable, from.add(done), to.add(done), len - done, Self::narrow);
        }
    }
}

#[cfg(feature = "half")]
#[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
mod f16c {
    use core::arch::x86_64::*;

    use half::f16;

    use crate::options::Isa;

    const LANES: usize = 8;

    /// How many of `len` elements the functions below can take.
    pub fn vectorised(isa: Isa, len: usize) -> usize {
        if matches!(isa, Isa::Avx2 | Isa::Avx512) { len / LANES * LANES } else { 0 }
    }

    /// # Safety
    /// Both runs must be valid, and `len` come from [`vectorised`].
    #[target_feature(enable = "avx2,f16c")]
    pub unsafe fn widen(from: *const f16, to: *mut f32, len: usize) {
        for index in (0..len).step_by(LANES) {
            // SAFETY: the vector lies in both runs.
            unsafe {
                let halves = _mm_loadu_si128(from.add(index).cast());
                _mm256_storeu_ps(to.add(index), _mm256_cvtph_ps(halves));
            }
        }
    }

    /// # Safety
    /// As [`widen`].
    #[target_feature(enable = "avx2,f16c")]
    pub unsafe fn narrow(from: *const f32, to: *mut f16, len: usize) {
        for index in (0..len).step_by(LANES) {
            // SAFETY: the vector lies in both runs.
            unsafe {
                let singles = _mm256_loadu_ps(from.add(index));
                let halves = _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(singles);
                _mm_storeu_si128(to.add(index).cast(), halves);
            }
        }
    }
}
