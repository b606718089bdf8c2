//! AVX2 with FMA: registers of 32 bytes, and of 16 for narrow matrices.
//!
//! `max(0, x)` returns `x` if that is NaN or a zero, as ReLU must.

use core::arch::x86_64::*;

use super::{Reduce, Simd, TwoQuads, register};
use crate::problem::advance;

/// Transposes four rows of four `f32` within each 16 bytes of their registers.
macro_rules! transpose_4x4 {
    ($rows:expr, $unpack_low:ident, $unpack_high:ident, $shuffle:ident) => {{
        let [r0, r1, r2, r3] = $rows;
        let (low01, high01) = ($unpack_low(r0, r1), $unpack_high(r0, r1));
        let (low23, high23) = ($unpack_low(r2, r3), $unpack_high(r2, r3));
        [
            Self($shuffle::<0x44>(low01, low23)),
            Self($shuffle::<0xEE>(low01, low23)),
            Self($shuffle::<0x44>(high01, high23)),
            Self($shuffle::<0xEE>(high01, high23)),
        ]
    }};
}
#[cfg(not(batchgemm_emulate_avx512))]
pub(super) use transpose_4x4;

register! {
    F32x4(__m128) = [f32; 4],
    _mm_set1_ps, _mm_loadu_ps, _mm_storeu_ps, _mm_add_ps, _mm_mul_ps;

    unsafe fn load_halves(low: *const f32, high: *const f32) -> Self {
        let (low, high) = (low.cast::<f64>().read_unaligned(), high.cast::<f64>().read_unaligned());
        Self(_mm_castpd_ps(_mm_set_pd(high, low)))
    }

    unsafe fn store_halves(self, low: *mut f32, high: *mut f32) {
        let pairs = _mm_castps_pd(self.0);
        low.cast::<f64>().write_unaligned(_mm_cvtsd_f64(pairs));
        high.cast::<f64>().write_unaligned(_mm_cvtsd_f64(_mm_unpackhi_pd(pairs, pairs)));
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(_mm_fmadd_ps(self.0, factor.0, addend.0))
    }

    unsafe fn relu(self) -> Self {
        Self(_mm_max_ps(_mm_setzero_ps(), self.0))
    }

    unsafe fn transpose(low: *const f32, high: *const f32, stride: isize) -> [Self; 4] {
        let columns = [
            _mm_loadu_ps(low),
            _mm_loadu_ps(advance(low, stride, 1)),
            _mm_loadu_ps(high),
            _mm_loadu_ps(advance(high, stride, 1)),
        ];
        transpose_4x4!(columns, _mm_unpacklo_ps, _mm_unpackhi_ps, _mm_shuffle_ps)
    }
}

register! {
    F64x2(__m128d) = [f64; 2],
    _mm_set1_pd, _mm_loadu_pd, _mm_storeu_pd, _mm_add_pd, _mm_mul_pd;

    unsafe fn load_halves(low: *const f64, high: *const f64) -> Self {
        Self(_mm_set_pd(high.read(), low.read()))
    }

    unsafe fn store_halves(self, low: *mut f64, high: *mut f64) {
        low.write(_mm_cvtsd_f64(self.0));
        high.write(_mm_cvtsd_f64(_mm_unpackhi_pd(self.0, self.0)));
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(_mm_fmadd_pd(self.0, factor.0, addend.0))
    }

    unsafe fn relu(self) -> Self {
        Self(_mm_max_pd(_mm_setzero_pd(), self.0))
    }

    unsafe fn transpose(low: *const f64, high: *const f64, _: isize) -> [Self; 4] {
        let (low, high) = (_mm_loadu_pd(low), _mm_loadu_pd(high));
        let unused = Self::zero();
        [Self(_mm_unpacklo_pd(low, high)), Self(_mm_unpackhi_pd(low, high)), unused, unused]
    }
}

register! {
    F32x8(__m256) = [f32; 8],
    _mm256_set1_ps, _mm256_loadu_ps, _mm256_storeu_ps, _mm256_add_ps, _mm256_mul_ps;

    unsafe fn load_halves(low: *const f32, high: *const f32) -> Self {
        Self(_mm256_loadu2_m128(high, low))
    }

    unsafe fn store_halves(self, low: *mut f32, high: *mut f32) {
        _mm256_storeu2_m128(high, low, self.0);
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(_mm256_fmadd_ps(self.0, factor.0, addend.0))
    }

    unsafe fn relu(self) -> Self {
        Self(_mm256_max_ps(_mm256_setzero_ps(), self.0))
    }

    unsafe fn transpose(low: *const f32, high: *const f32, stride: isize) -> [Self; 4] {
        let mut columns = [_mm256_setzero_ps(); 4];
        for (index, pair) in columns.iter_mut().enumerate() {
            *pair = Self::load_halves(advance(low, stride, index), advance(high, stride, index)).0;
        }
        transpose_4x4!(columns, _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_shuffle_ps)
    }
}

register! {
    F64x4(__m256d) = [f64; 4],
    _mm256_set1_pd, _mm256_loadu_pd, _mm256_storeu_pd, _mm256_add_pd, _mm256_mul_pd;

    unsafe fn load_halves(low: *const f64, high: *const f64) -> Self {
        Self(_mm256_loadu2_m128d(high, low))
    }

    unsafe fn store_halves(self, low: *mut f64, high: *mut f64) {
        _mm256_storeu2_m128d(high, low, self.0);
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(_mm256_fmadd_pd(self.0, factor.0, addend.0))
    }

    unsafe fn relu(self) -> Self {
        Self(_mm256_max_pd(_mm256_setzero_pd(), self.0))
    }

    unsafe fn transpose(low: *const f64, high: *const f64, stride: isize) -> [Self; 4] {
        let even = Self::load_halves(low, high).0;
        let odd = Self::load_halves(advance(low, stride, 1), advance(high, stride, 1)).0;
        let unused = Self::zero();
        [Self(_mm256_unpacklo_pd(even, odd)), Self(_mm256_unpackhi_pd(even, odd)), unused, unused]
    }
}

impl TwoQuads for F32x8 {
    #[inline(always)]
    unsafe fn shuffle<const SOURCES: i32>(self) -> Self {
        Self(_mm256_permute_ps::<SOURCES>(self.0))
    }
}

/// A mask of the first `words` 32-bit words.
#[inline(always)]
unsafe fn first_words(words: usize) -> __m256i {
    _mm256_cmpgt_epi32(_mm256_set1_epi32(words as i32), _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7))
}

impl Reduce for F32x8 {
    type Quad = F32x4;

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        Self(_mm256_maskload_ps(from, first_words(count)))
    }

    #[inline(always)]
    unsafe fn sums([Self(a), Self(b), Self(c), Self(d)]: [Self; 4]) -> F32x4 {
        let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
        let all = _mm256_add_ps(_mm256_blend_ps::<0xCC>(ab, cd), _mm256_shuffle_ps::<0x4E>(ab, cd));
        F32x4(_mm_add_ps(_mm256_castps256_ps128(all), _mm256_extractf128_ps::<1>(all)))
    }
}

impl Reduce for F64x4 {
    type Quad = Self;

    #[inline(always)]
    unsafe fn load_first(from: *const f64, count: usize) -> Self {
        Self(_mm256_maskload_pd(from, first_words(2 * count)))
    }

    #[inline(always)]
    unsafe fn sums([Self(a), Self(b), Self(c), Self(d)]: [Self; 4]) -> Self {
        let ab = _mm256_add_pd(_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
        let cd = _mm256_add_pd(_mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d));
        Self(_mm256_add_pd(_mm256_blend_pd::<0xC>(ab, cd), _mm256_permute2f128_pd::<0x21>(ab, cd)))
    }
}
