//! The vector operations that kernels are written in, with one small file an instruction set.

// Each method of an implementation is an intrinsic or two, whose conditions are exactly the
// trait's. A block and a comment around each would only repeat them.
#![allow(unsafe_op_in_unsafe_fn)]

mod array;
#[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
pub(crate) mod avx2;
#[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
#[cfg(not(batchgemm_emulate_avx512))]
pub(crate) mod avx512;
#[cfg(all(target_arch = "aarch64", target_feature = "neon"))]
pub(crate) mod neon;

pub(crate) use array::Array;

use crate::number::Number;

/// In bytes.
pub(crate) const CACHE_LINE: usize = 64;

/// A register of `LANES` numbers.
///
/// # Safety
/// For every method: the processor must have the type's instruction set, and the elements that
/// the method names must be valid to access. No method needs alignment beyond a lane's, and none
/// touches memory that it does not name.
pub(crate) trait Simd: Copy {
    type Lane: Number;
    const LANES: usize;
    /// How many the instruction set has, at least.
    const REGISTERS: usize =
        if cfg!(target_arch = "aarch64") || size_of::<Self>() == 64 { 32 } else { 16 };
    /// Half of the lanes, or the only one.
    const HALF: usize = Self::LANES.div_ceil(2);
    /// How many rows [`Simd::transpose`] gives: 16 bytes' worth.
    const TRANSPOSED: usize = 16 / size_of::<Self::Lane>();

    unsafe fn splat(value: Self::Lane) -> Self;
    unsafe fn load(from: *const Self::Lane) -> Self;
    unsafe fn store(self, to: *mut Self::Lane);

    /// Loads `HALF` lanes from each address. With halves that overlap, this covers any width from
    /// `HALF` to `LANES` without a mask, which is slow to store through.
    unsafe fn load_halves(low: *const Self::Lane, high: *const Self::Lane) -> Self;
    unsafe fn store_halves(self, low: *mut Self::Lane, high: *mut Self::Lane);

    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`, fused where the instruction set can.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;
    /// [`Number::relu`] of each lane.
    unsafe fn relu(self) -> Self;

    /// Reads `TRANSPOSED` consecutive elements from each of `LANES` columns, and returns them as
    /// rows, in the first `TRANSPOSED` places. `HALF` columns start at each of `low` and `high`,
    /// `stride` apart.
    unsafe fn transpose(
        low: *const Self::Lane,
        high: *const Self::Lane,
        stride: isize,
    ) -> [Self; 4];

    #[inline(always)]
    unsafe fn zero() -> Self {
        Self::splat(Number::ZERO)
    }
}

/// What dot products need besides. Only an instruction set's widest register has it.
///
/// # Safety
/// As for [`Simd`].
pub(crate) trait Reduce: Simd {
    /// A vector of four lanes.
    type Quad: Simd<Lane = Self::Lane>;

    /// Loads the first `count` lanes, fewer than all, and zeroes the others.
    unsafe fn load_first(from: *const Self::Lane, count: usize) -> Self;

    /// The sum of the lanes of each vector.
    unsafe fn sums(vectors: [Self; 4]) -> Self::Quad;
}

/// A register of eight lanes, each half of which can be shuffled within itself.
///
/// # Safety
/// As for [`Simd`].
pub(crate) trait TwoQuads: Simd {
    /// Lane `i` of each half takes the lane of that half named by bits `2 i` and `2 i + 1`.
    unsafe fn shuffle<const SOURCES: i32>(self) -> Self;
}

/// Asks for the cache line at any address, valid or not.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse"))]
    // SAFETY: the target has SSE, and a prefetch never faults.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    let _ = address;
}

/// The same pointer, with its history hidden from the optimiser, which would otherwise rewrite a
/// kernel's independent addresses as one long chain of additions.
#[inline(always)]
pub(crate) fn opaque<T>(#[allow(unused_mut)] mut pointer: *const T) -> *const T {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    #[allow(clippy::pointers_in_nomem_asm_block, reason = "it is not followed")]
    // SAFETY: there is no instruction.
    unsafe {
        core::arch::asm!(
            "/* {0} */",
            inout(reg) pointer,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    pointer
}

/// Implements [`Simd`] for a register, given the intrinsics that differ only in name.
#[allow(unused_macros, reason = "a target may have no instruction set but the portable one")]
macro_rules! register {
    (
        $name:ident($register:ty) = [$lane:ty; $lanes:literal],
        $splat:ident, $load:ident, $store:ident, $add:ident, $mul:ident;
        $($method:item)*
    ) => {
        #[derive(Clone, Copy)]
        pub(crate) struct $name(pub $register);

        impl Simd for $name {
            type Lane = $lane;
            const LANES: usize = $lanes;

            #[inline(always)]
            unsafe fn splat(value: $lane) -> Self {
                Self($splat(value))
            }

            #[inline(always)]
            unsafe fn load(from: *const $lane) -> Self {
                Self($load(from))
            }

            #[inline(always)]
            unsafe fn store(self, to: *mut $lane) {
                $store(to, self.0);
            }

            #[inline(always)]
            unsafe fn add(self, other: Self) -> Self {
                Self($add(self.0, other.0))
            }

            #[inline(always)]
            unsafe fn mul(self, other: Self) -> Self {
                Self($mul(self.0, other.0))
            }

            $(#[inline(always)] $method)*
        }
    };
}
#[allow(unused_imports, reason = "as for the macro")]
use register;
