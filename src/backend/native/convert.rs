//! Runs of elements, from the type that they are stored in to the type of their sums, and back.

use super::table::Lane;
use crate::{
    number::{Number, Stored},
    options::Isa,
};

/// Adds a row times B, with these strides along k and n, to a row of sums. The processor must have
/// the instruction set, and B must be readable and contiguous in one direction.
pub(crate) type RowProduct<T> =
    unsafe fn(&[<T as Stored>::Wide], *const T, [isize; 2], &mut [<T as Stored>::Wide]);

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

    /// A kernel that widens B as it loads it, if `isa` has one.
    fn row_product(_: Isa) -> Option<RowProduct<Self>> {
        None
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
#[cfg(not(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2"))))]
const _: () = {
    impl Native for half::f16 {}
    impl Native for half::bf16 {}
};

#[cfg(feature = "half")]
#[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
const _: () = {
    use super::half_floats::{self, Half};

    fn has_avx2(isa: Isa) -> bool {
        matches!(isa, Isa::Avx2 | Isa::Avx512)
    }

    /// # Safety
    /// As [`Native::widen_run`].
    unsafe fn widen_run<T: Half>(isa: Isa, from: *const T, to: *mut f32, len: usize) {
        // SAFETY: the caller's promise; both instruction sets include F16C.
        unsafe {
            match has_avx2(isa) {
                true => half_floats::widen(from, to, len),
                false => map_run(isa, from, to, len, T::widen),
            }
        }
    }

    impl Native for half::bf16 {
        unsafe fn widen_run(isa: Isa, from: *const Self, to: *mut f32, len: usize) {
            // SAFETY: the caller's promise.
            unsafe { widen_run(isa, from, to, len) }
        }

        fn row_product(isa: Isa) -> Option<RowProduct<Self>> {
            has_avx2(isa).then_some(half_floats::add_row_product)
        }
    }

    impl Native for half::f16 {
        unsafe fn widen_run(isa: Isa, from: *const Self, to: *mut f32, len: usize) {
            // SAFETY: the caller's promise.
            unsafe { widen_run(isa, from, to, len) }
        }

        unsafe fn narrow_run(isa: Isa, from: *const f32, to: *mut Self, len: usize) {
            // SAFETY: the caller's promise; both instruction sets include F16C.
            unsafe {
                match has_avx2(isa) {
                    true => half_floats::narrow_f16(from, to, len),
                    false => map_run(isa, from, to, len, Self::narrow),
                }
            }
        }

        fn row_product(isa: Isa) -> Option<RowProduct<Self>> {
            has_avx2(isa).then_some(half_floats::add_row_product)
        }
    }
};
