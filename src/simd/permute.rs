//! Masks and permutes across a whole register, which only AVX-512 has.

use super::{MOST_LANES, Simd};

/// Bit `i` of a mask stands for lane `i`, and bits past the lanes are ignored. A vector of indices
/// is good for nothing but picking.
///
/// # Safety
/// As for [`Simd`].
pub(crate) trait Permute: Simd {
    /// Zeroes the other lanes.
    unsafe fn load_masked(from: *const Self::Lane, mask: u16) -> Self;
    unsafe fn store_masked(self, to: *mut Self::Lane, mask: u16);

    /// Each of `indices`, plus `offset`.
    unsafe fn indices(indices: &[u8; MOST_LANES], offset: usize) -> Self;
    /// The lanes of the two `sources` that `indices` name.
    unsafe fn pick(sources: [Self; 2], indices: Self) -> Self;
    /// The same for the lanes under `mask`. The others keep their indices.
    unsafe fn pick_in_place(sources: [Self; 2], indices: Self, mask: u16) -> Self;
}

#[cfg(not(batchgemm_emulate_avx512))]
mod hardware {
    use core::arch::{asm, x86_64::*};

    use super::{MOST_LANES, Permute};
    use crate::simd::avx512::{F32x16, F64x8};

    /// From an intrinsic the compiler would make a permute and a blend.
    macro_rules! pick_in_place {
        ($name:ident, $register:ty, $instruction:literal) => {
            #[inline]
            #[target_feature(enable = "avx512f")]
            fn $name([low, high]: [$register; 2], mut indices: $register, mask: u16) -> $register {
                // SAFETY: the instruction belongs to AVX-512F, and touches only these registers.
                unsafe {
                    asm!(
                        concat!($instruction, " {} {{{}}}, {}, {}"),
                        inout(zmm_reg) indices, in(kreg) mask, in(zmm_reg) low, in(zmm_reg) high,
                        options(pure, nomem, nostack, preserves_flags),
                    );
                }
                indices
            }
        };
    }
    pick_in_place!(pick_f32, __m512, "vpermi2ps");
    pick_in_place!(pick_f64, __m512d, "vpermi2pd");

    impl Permute for F32x16 {
        #[cfg_attr(optimised, inline(always))]
        unsafe fn load_masked(from: *const f32, mask: u16) -> Self {
            Self(_mm512_maskz_loadu_ps(mask, from))
        }

        #[cfg_attr(optimised, inline(always))]
        unsafe fn store_masked(self, to: *mut f32, mask: u16) {
            _mm512_mask_storeu_ps(to, mask, self.0);
        }

        #[cfg_attr(optimised, inline(always))]
        unsafe fn indices(indices: &[u8; MOST_LANES], offset: usize) -> Self {
            let indices = _mm512_cvtepu8_epi32(_mm_loadu_si128(indices.as_ptr().cast()));
            Self(_mm512_castsi512_ps(_mm512_add_epi32(indices, _mm512_set1_epi32(offset as i32))))
        }

        #[cfg_attr(optimised, inline(always))]
        unsafe fn pick([low, high]: [Self; 2], indices: Self) -> Self {
            Self(_mm512_permutex2var_ps(low.0, _mm512_castps_si512(indices.0), high.0))
        }

        #[cfg_attr(optimised, inline(always))]
        unsafe fn pick_in_place([low, high]: [Self; 2], indices: Self, mask: u16) -> Self {
            Self(pick_f32([low.0, high.0], indices.0, mask))
        }
    }

    impl Permute for F64x8 {
        #[cfg_attr(optimised, inline(always))]
        unsafe fn load_masked(from: *const f64, mask: u16) -> Self {
            Self(_mm512_maskz_loadu_pd(mask as u8, from))
        }

        #[cfg_attr(optimised, inline(always))]
        unsafe fn store_masked(self, to: *mut f64, mask: u16) {
            _mm512_mask_storeu_pd(to, mask as u8, self.0);
        }

        #[cfg_attr(optimised, inline(always))]
        unsafe fn indices(indices: &[u8; MOST_LANES], offset: usize) -> Self {
            let indices = _mm512_cvtepu8_epi64(_mm_loadu_si128(indices.as_ptr().cast()));
            Self(_mm512_castsi512_pd(_mm512_add_epi64(indices, _mm512_set1_epi64(offset as i64))))
        }

        #[cfg_attr(optimised, inline(always))]
        unsafe fn pick([low, high]: [Self; 2], indices: Self) -> Self {
            Self(_mm512_permutex2var_pd(low.0, _mm512_castpd_si512(indices.0), high.0))
        }

        #[cfg_attr(optimised, inline(always))]
        unsafe fn pick_in_place([low, high]: [Self; 2], indices: Self, mask: u16) -> Self {
            Self(pick_f64([low.0, high.0], indices.0, mask))
        }
    }
}

/// On arrays, an index is held as the number that it is.
#[cfg(batchgemm_emulate_avx512)]
impl<L, const LANES: usize> Permute for super::Array<L, LANES>
where
    L: crate::number::Number + From<u8> + Into<f64>,
{
    unsafe fn load_masked(from: *const L, mask: u16) -> Self {
        let lane = |lane: usize| if mask >> lane & 1 == 1 { *from.add(lane) } else { L::ZERO };
        Self(core::array::from_fn(lane))
    }

    unsafe fn store_masked(self, to: *mut L, mask: u16) {
        for lane in (0..LANES).filter(|lane| mask >> lane & 1 == 1) {
            to.add(lane).write(self.0[lane]);
        }
    }

    unsafe fn indices(indices: &[u8; MOST_LANES], offset: usize) -> Self {
        Self(core::array::from_fn(|lane| L::from(indices[lane] + offset as u8)))
    }

    unsafe fn pick(sources: [Self; 2], indices: Self) -> Self {
        Self::pick_in_place(sources, indices, u16::MAX)
    }

    unsafe fn pick_in_place(sources: [Self; 2], mut indices: Self, mask: u16) -> Self {
        for lane in (0..LANES).filter(|lane| mask >> lane & 1 == 1) {
            let index = indices.0[lane].into() as usize;
            indices.0[lane] = sources[index / LANES].0[index % LANES];
        }
        indices
    }
}
