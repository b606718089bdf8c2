//! The vector operations that kernels are written in, with one small file for each instruction set.

// Each method of an implementation is an intrinsic or two, whose conditions are exactly the
// trait's. A block and a comment around each would only repeat them.
#![allow(unsafe_op_in_unsafe_fn)]
// Indexed loops over constant ranges unroll into registers, where closures might stay calls.
#![allow(clippy::needless_range_loop)]

pub(crate) mod activation;
#[cfg(feature = "complex")]
mod alternate;
mod array;
#[cfg(x86_simd)]
pub(crate) mod avx2;
#[cfg(all(x86_simd, not(batchgemm_emulate_avx512)))]
pub(crate) mod avx512;
#[cfg(feature = "complex")]
mod complex;
pub(crate) mod convert;
pub(crate) mod float;
#[cfg(neon_simd)]
pub(crate) mod neon;
#[cfg(x86_simd)]
mod permute;
#[cfg(feature = "math")]
pub(crate) mod power;
#[cfg(feature = "math")]
pub(crate) mod rows;
pub(crate) mod series;
#[cfg(wasm_simd)]
pub(crate) mod simd128;
pub(crate) mod target;
#[cfg(feature = "mixed")]
pub(crate) mod words;

/// Lets a processor without AVX-512 test its widths and tile shapes.
#[cfg(all(x86_simd, batchgemm_emulate_avx512))]
pub(crate) mod avx512 {
    pub(crate) type F32x16 = super::Array<f32, 16>;
    pub(crate) type F64x8 = super::Array<f64, 8>;
    pub(crate) type HalfF32 = super::Array<f32, 8>;
    pub(crate) type HalfF64 = super::Array<f64, 4>;
}

use core::mem::MaybeUninit;

pub(crate) use array::Array;
#[cfg(feature = "complex")]
pub(crate) use complex::Pairs;
#[cfg(x86_simd)]
pub(crate) use permute::Permute;

use crate::number::{Number, Stored};

/// In bytes.
pub(crate) const CACHE_LINE: usize = 64;
/// No register has more lanes.
pub(crate) const MOST_LANES: usize = 16;

/// A value on the stack that starts a cache line. A wide vector that straddles two takes several times as
/// long to load.
#[repr(C, align(64))]
pub(crate) struct Aligned<T>(pub T);

/// Room on the stack for `N` elements.
pub(crate) type Stage<T, const N: usize> = Aligned<MaybeUninit<[T; N]>>;

impl<T, const N: usize> Stage<T, N> {
    #[cfg_attr(optimised, inline(always))]
    pub fn new() -> Self {
        Self(MaybeUninit::uninit())
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}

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
    /// The lanes in a block of 16 bytes, within which shuffles are cheapest.
    const BLOCK: usize = if Self::LANES == 1 { 1 } else { 16 / size_of::<Self::Lane>() };
    /// A product can take a factor from any lane of a register, so that [`Self::splat_lane`] costs
    /// it no instruction.
    const MULTIPLIES_BY_LANE: bool = false;

    unsafe fn splat(value: Self::Lane) -> Self;
    unsafe fn load(from: *const Self::Lane) -> Self;
    unsafe fn store(self, to: *mut Self::Lane);

    /// Loads `HALF` lanes from each address.
    unsafe fn load_halves(low: *const Self::Lane, high: *const Self::Lane) -> Self;
    unsafe fn store_halves(self, low: *mut Self::Lane, high: *mut Self::Lane);

    unsafe fn add(self, other: Self) -> Self;
    unsafe fn mul(self, other: Self) -> Self;
    /// `self * factor + addend`, fused where the instruction set can.
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self;

    /// Loads each [block](Self::BLOCK) from its own address. Addresses left over are ignored.
    unsafe fn load_blocks(from: [*const Self::Lane; 4]) -> Self;

    /// Transposes the square that the first `BLOCK` vectors form in each block.
    unsafe fn transpose_blocks(vectors: [Self; 4]) -> [Self; 4];

    #[inline(always)]
    unsafe fn zero() -> Self {
        Self::splat(Number::ZERO)
    }

    /// One lane, in all of them.
    #[inline(always)]
    unsafe fn splat_lane(self, lane: usize) -> Self {
        let mut lanes = [Self::Lane::ZERO; MOST_LANES];
        self.store(lanes.as_mut_ptr());
        Self::splat(lanes[lane])
    }

    #[inline(always)]
    unsafe fn conjugate(self) -> Self {
        self
    }

    /// Sorts the lanes of up to three vectors, taken as one sequence: vector `i` gets every `N`th
    /// from lane `i` on.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn deinterleave<const N: usize>(mut vectors: [Self; N]) -> [Self; N] {
        let all = vectors;
        for index in 0..N {
            let mut lanes = [Self::Lane::ZERO; MOST_LANES];
            for lane in 0..Self::LANES {
                lanes[lane] = all.as_ptr().cast::<Self::Lane>().add(lane * N + index).read();
            }
            vectors[index] = Self::load(lanes.as_ptr());
        }
        vectors
    }

    /// Loads a row of `HALF` to `LANES` elements, into whichever lanes [`Self::store_partial`]
    /// takes them from. Without fast masks, two halves that overlap cover it.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn load_partial(from: *const Self::Lane, width: usize) -> Self {
        Self::load_halves(from, from.add(width - Self::HALF))
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store_partial(self, to: *mut Self::Lane, width: usize) {
        self.store_halves(to, to.add(width - Self::HALF));
    }

    /// Turns the two overlapping halves of a row into what [`Self::load_partial`] gives.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn halves_to_partial(self, _width: usize) -> Self {
        self
    }

    /// The column that [`Self::load_partial`] gives `lane`, or any of the row if it gives it none.
    #[cfg_attr(optimised, inline(always))]
    fn partial_column(lane: usize, width: usize) -> usize {
        if lane < Self::HALF { lane } else { width + lane - Self::LANES }
    }

    /// Loads the first `count` lanes, fewer than all, and zeroes the others.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn load_first(from: *const Self::Lane, count: usize) -> Self {
        let mut lanes = [Self::Lane::ZERO; MOST_LANES];
        for lane in 0..Self::LANES {
            if lane < count {
                lanes[lane] = from.add(lane).read();
            }
        }
        Self::load(lanes.as_ptr())
    }

    /// Stores them in pieces of fixed sizes. A masked store is slow or stalls the next load, and a call
    /// to copy a few bytes is slow too.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn store_first(self, to: *mut Self::Lane, count: usize) {
        let (from, mut done) = ((&raw const self).cast::<Self::Lane>(), 0);
        for piece in [8, 4, 2, 1] {
            if piece < Self::LANES && count & piece != 0 {
                to.add(done).copy_from_nonoverlapping(from.add(done), piece);
                done += piece;
            }
        }
    }

    /// Loads `LANES` elements of a type that is narrower than a lane.
    #[inline(always)]
    unsafe fn load_narrow<T: Stored<Wide = Self::Lane>>(from: *const T) -> Self {
        convert::lane_by_lane(from)
    }
}

/// What dot products need besides. Only an instruction set's widest register has it.
///
/// # Safety
/// As for [`Simd`].
pub(crate) trait Reduce: Simd {
    /// A vector of four lanes.
    type Quad: Simd<Lane = Self::Lane>;

    /// The sum of the lanes of each vector.
    unsafe fn sums(vectors: [Self; 4]) -> Self::Quad;

    /// `quad` in each four lanes. Only for a register of at least four.
    #[inline(always)]
    unsafe fn splat_quad(quad: Self::Quad) -> Self {
        let mut lanes = [Self::Lane::ZERO; MOST_LANES];
        for start in (0..Self::LANES).step_by(4) {
            quad.store(lanes.as_mut_ptr().add(start));
        }
        Self::load(lanes.as_ptr())
    }

    /// Lane `i` of each quad is the sum of that quad of vector `i`. Only for a register of at
    /// least four lanes.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn sums_in_quads(vectors: [Self; 4]) -> Self {
        let (mut lanes, mut sums) = ([Self::Lane::ZERO; MOST_LANES], [Number::ZERO; MOST_LANES]);
        for index in 0..4 {
            vectors[index].store(lanes.as_mut_ptr());
            for (quad, &[a, b, c, d]) in lanes[..Self::LANES].as_chunks().0.iter().enumerate() {
                sums[4 * quad + index] = a.plus(c).plus(b.plus(d));
            }
        }
        Self::load(sums.as_ptr())
    }
}

/// A register of eight lanes, each half of which can be shuffled within itself.
///
/// # Safety
/// As for [`Simd`].
#[cfg(x86_simd)]
pub(crate) trait TwoQuads: Simd {
    /// Lane `i` of each half takes the lane of that half named by bits `2 i` and `2 i + 1`.
    unsafe fn shuffle<const SOURCES: i32>(self) -> Self;
}

/// `0..end`, for a kernel's innermost loops.
#[cfg(optimised)]
#[inline(always)]
pub(crate) fn upto(end: usize) -> core::ops::Range<usize> {
    0..end
}

/// Unoptimised, each step of a `Range` is four calls, which take longer than the loop's body.
#[cfg(not(optimised))]
pub(crate) fn upto(end: usize) -> impl Iterator<Item = usize> {
    struct Indices {
        next: usize,
        end: usize,
    }

    impl Iterator for Indices {
        type Item = usize;

        fn next(&mut self) -> Option<usize> {
            let index = self.next;
            if index == self.end {
                return None;
            }
            self.next += 1;
            Some(index)
        }
    }

    Indices { next: 0, end }
}

/// Asks for the cache line at any address, valid or not.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn prefetch<T>(address: *const T) {
    #[cfg(all(target_arch = "x86_64", target_feature = "sse"))]
    // SAFETY: the target has SSE, and a prefetch never faults.
    unsafe {
        use core::arch::x86_64::{_MM_HINT_T0, _mm_prefetch};
        _mm_prefetch::<_MM_HINT_T0>(address.cast());
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    #[allow(clippy::pointers_in_nomem_asm_block, reason = "a hint changes no value")]
    // SAFETY: a prefetch never faults.
    unsafe {
        core::arch::asm!(
            "prfm pldl1keep, [{0}]",
            in(reg) address,
            options(nomem, nostack, preserves_flags),
        );
    }
    let _ = address;
}

/// The same pointer, with its history hidden from the optimiser, which would otherwise rewrite a
/// kernel's independent addresses as one long chain of additions.
#[cfg_attr(optimised, inline(always))]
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

/// Keeps the optimiser from mixing the loads of two steps, which takes more registers than there
/// are.
#[inline(always)]
pub(crate) fn end_of_step() {
    #[cfg(all(any(target_arch = "x86_64", target_arch = "aarch64"), not(miri)))]
    // SAFETY: there is no instruction.
    unsafe {
        core::arch::asm!("", options(nomem, nostack, preserves_flags));
    }
}

/// A stricter [`end_of_step`], on NEON: the optimiser finishes `vector` before any later load.
#[inline(always)]
pub(crate) fn finished<S: Simd>(vector: S) -> S {
    #[cfg(all(neon_simd, not(miri)))]
    if size_of::<S>() == 16 {
        // SAFETY: a vector is plain numbers, the sizes are equal, and there is no instruction.
        unsafe {
            let mut bits: core::arch::aarch64::uint8x16_t = core::mem::transmute_copy(&vector);
            core::arch::asm!("/* {0:v} */", inout(vreg) bits, options(nostack, preserves_flags));
            return core::mem::transmute_copy(&bits);
        }
    }
    vector
}

/// Implements [`Simd`] for a register, given the intrinsics that differ only in name.
#[cfg(any(x86_simd, neon_simd, wasm_simd))]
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
            const MULTIPLIES_BY_LANE: bool = cfg!(neon_simd);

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
#[cfg(any(x86_simd, neon_simd, wasm_simd))]
use register;
