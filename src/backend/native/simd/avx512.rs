//! AVX-512F: registers of 64 bytes. Narrow matrices use those of AVX2.

use core::arch::x86_64::*;

use super::{
    Reduce, Simd,
    avx2::{F32x4, F32x8, F64x4, transpose_4x4},
    register,
};
use crate::problem::advance;

impl F64x8 {
    #[inline(always)]
    unsafe fn join(low: F64x4, high: F64x4) -> Self {
        Self(_mm512_insertf64x4::<1>(_mm512_castpd256_pd512(low.0), high.0))
    }

    #[inline(always)]
    unsafe fn split(self) -> (F64x4, F64x4) {
        (F64x4(_mm512_castpd512_pd256(self.0)), F64x4(_mm512_extractf64x4_pd::<1>(self.0)))
    }
}

// By way of `f64`, since the same moves for `f32` need AVX-512DQ.
impl F32x16 {
    #[inline(always)]
    unsafe fn join(low: F32x8, high: F32x8) -> Self {
        let joined = F64x8::join(F64x4(_mm256_castps_pd(low.0)), F64x4(_mm256_castps_pd(high.0)));
        Self(_mm512_castpd_ps(joined.0))
    }

    #[inline(always)]
    unsafe fn split(self) -> (F32x8, F32x8) {
        let (low, high) = F64x8(_mm512_castps_pd(self.0)).split();
        (F32x8(_mm256_castpd_ps(low.0)), F32x8(_mm256_castpd_ps(high.0)))
    }
}

register! {
    F32x16(__m512) = [f32; 16],
    _mm512_set1_ps, _mm512_loadu_ps, _mm512_storeu_ps, _mm512_add_ps, _mm512_mul_ps;

    unsafe fn load_halves(low: *const f32, high: *const f32) -> Self {
        Self::join(F32x8::load(low), F32x8::load(high))
    }

    unsafe fn store_halves(self, low: *mut f32, high: *mut f32) {
        let halves = self.split();
        halves.0.store(low);
        halves.1.store(high);
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(_mm512_fmadd_ps(self.0, factor.0, addend.0))
    }

    unsafe fn relu(self) -> Self {
        Self(_mm512_max_ps(_mm512_setzero_ps(), self.0))
    }

    unsafe fn transpose(low: *const f32, high: *const f32, stride: isize) -> [Self; 4] {
        let mut columns = [_mm512_setzero_ps(); 4];
        for (index, four) in columns.iter_mut().enumerate() {
            let (low, high) = (advance(low, stride, index), advance(high, stride, index));
            let low = F32x8::load_halves(low, advance(low, stride, 4));
            let high = F32x8::load_halves(high, advance(high, stride, 4));
            *four = Self::join(low, high).0;
        }
        transpose_4x4!(columns, _mm512_unpacklo_ps, _mm512_unpackhi_ps, _mm512_shuffle_ps)
    }
}

register! {
    F64x8(__m512d) = [f64; 8],
    _mm512_set1_pd, _mm512_loadu_pd, _mm512_storeu_pd, _mm512_add_pd, _mm512_mul_pd;

    unsafe fn load_halves(low: *const f64, high: *const f64) -> Self {
        Self::join(F64x4::load(low), F64x4::load(high))
    }

    unsafe fn store_halves(self, low: *mut f64, high: *mut f64) {
        let halves = self.split();
        halves.0.store(low);
        halves.1.store(high);
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(_mm512_fmadd_pd(self.0, factor.0, addend.0))
    }

    unsafe fn relu(self) -> Self {
        Self(_mm512_max_pd(_mm512_setzero_pd(), self.0))
    }

    unsafe fn transpose(low: *const f64, high: *const f64, stride: isize) -> [Self; 4] {
        let mut columns = [_mm512_setzero_pd(); 2];
        for (index, four) in columns.iter_mut().enumerate() {
            let (low, high) = (advance(low, stride, index), advance(high, stride, index));
            let low = F64x4::load_halves(low, advance(low, stride, 2));
            let high = F64x4::load_halves(high, advance(high, stride, 2));
            *four = Self::join(low, high).0;
        }
        let ([even, odd], unused) = (columns, Self::zero());
        [Self(_mm512_unpacklo_pd(even, odd)), Self(_mm512_unpackhi_pd(even, odd)), unused, unused]
    }
}

impl Reduce for F32x16 {
    type Quad = F32x4;

    #[inline(always)]
    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        Self(_mm512_maskz_loadu_ps((1 << count) - 1, from))
    }

    #[inline(always)]
    unsafe fn sums(vectors: [Self; 4]) -> F32x4 {
        let mut folded = [F32x8::zero(); 4];
        for (folded, vector) in folded.iter_mut().zip(vectors) {
            let (low, high) = vector.split();
            *folded = low.add(high);
        }
        F32x8::sums(folded)
    }
}

impl Reduce for F64x8 {
    type Quad = F64x4;

    #[inline(always)]
    unsafe fn load_first(from: *const f64, count: usize) -> Self {
        Self(_mm512_maskz_loadu_pd((1 << count) - 1, from))
    }

    #[inline(always)]
    unsafe fn sums(vectors: [Self; 4]) -> F64x4 {
        let mut folded = [F64x4::zero(); 4];
        for (folded, vector) in folded.iter_mut().zip(vectors) {
            let (low, high) = vector.split();
            *folded = low.add(high);
        }
        F64x4::sums(folded)
    }
}
