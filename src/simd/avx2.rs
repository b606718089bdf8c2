//! AVX2 with FMA: registers of 32 bytes, and of 16 for narrow matrices.

use core::{arch::x86_64::*, mem::transmute};

use super::{Array, Reduce, Simd, TwoQuads, register};
#[cfg(feature = "half")]
use crate::number::{Format, Stored};

/// A register at any address. The intrinsics for that copy bytes, with checks that a debug build
/// would repeat in every load and store of every kernel.
#[repr(C, packed)]
struct Unaligned<Register>(Register);

#[inline(always)]
pub(super) unsafe fn load<Lane, Register: Copy>(from: *const Lane) -> Register {
    (*(from as *const Unaligned<Register>)).0
}

#[inline(always)]
pub(super) unsafe fn store<Lane, Register: Copy>(to: *mut Lane, register: Register) {
    *(to as *mut Unaligned<Register>) = Unaligned(register);
}

/// Transposes four rows of four `f32` within each 16 bytes of their registers.
macro_rules! transpose_4x4 {
    ($rows:expr, $unpack_low:ident, $unpack_high:ident, $shuffle:ident) => {{
        let [Self(r0), Self(r1), Self(r2), Self(r3)] = $rows;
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
    _mm_set1_ps, load, store, _mm_add_ps, _mm_mul_ps;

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

    unsafe fn load_blocks([from, ..]: [*const f32; 4]) -> Self {
        Self::load(from)
    }

    unsafe fn transpose_blocks(rows: [Self; 4]) -> [Self; 4] {
        transpose_4x4!(rows, _mm_unpacklo_ps, _mm_unpackhi_ps, _mm_shuffle_ps)
    }

    #[cfg(feature = "half")]
    unsafe fn load_narrow<T: Stored<Wide = f32>>(from: *const T) -> Self {
        let bits = _mm_loadu_si64(from.cast());
        Self(match T::FORMAT {
            Format::F16 => _mm_cvtph_ps(bits),
            _ => _mm_castsi128_ps(_mm_unpacklo_epi16(_mm_setzero_si128(), bits)),
        })
    }
}

register! {
    F64x2(__m128d) = [f64; 2],
    _mm_set1_pd, load, store, _mm_add_pd, _mm_mul_pd;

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

    unsafe fn load_blocks([from, ..]: [*const f64; 4]) -> Self {
        Self::load(from)
    }

    unsafe fn transpose_blocks([a, b, c, d]: [Self; 4]) -> [Self; 4] {
        [Self(_mm_unpacklo_pd(a.0, b.0)), Self(_mm_unpackhi_pd(a.0, b.0)), c, d]
    }
}

register! {
    F32x8(__m256) = [f32; 8],
    _mm256_set1_ps, load, store, _mm256_add_ps, _mm256_mul_ps;

    unsafe fn load_halves(low: *const f32, high: *const f32) -> Self {
        Self(_mm256_insertf128_ps::<1>(_mm256_castps128_ps256(load(low)), load(high)))
    }

    unsafe fn store_halves(self, low: *mut f32, high: *mut f32) {
        _mm256_storeu2_m128(high, low, self.0);
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(_mm256_fmadd_ps(self.0, factor.0, addend.0))
    }

    unsafe fn load_blocks([low, high, ..]: [*const f32; 4]) -> Self {
        Self::load_halves(low, high)
    }

    unsafe fn transpose_blocks(rows: [Self; 4]) -> [Self; 4] {
        transpose_4x4!(rows, _mm256_unpacklo_ps, _mm256_unpackhi_ps, _mm256_shuffle_ps)
    }

    unsafe fn load_first(from: *const f32, count: usize) -> Self {
        Self(_mm256_maskload_ps(from, first_words(count)))
    }

    #[cfg(feature = "half")]
    unsafe fn load_narrow<T: Stored<Wide = f32>>(from: *const T) -> Self {
        Self::load_16_bit(T::FORMAT, from.cast())
    }
}

register! {
    F64x4(__m256d) = [f64; 4],
    _mm256_set1_pd, load, store, _mm256_add_pd, _mm256_mul_pd;

    unsafe fn load_halves(low: *const f64, high: *const f64) -> Self {
        Self(_mm256_insertf128_pd::<1>(_mm256_castpd128_pd256(load(low)), load(high)))
    }

    unsafe fn store_halves(self, low: *mut f64, high: *mut f64) {
        _mm256_storeu2_m128d(high, low, self.0);
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        Self(_mm256_fmadd_pd(self.0, factor.0, addend.0))
    }

    unsafe fn load_blocks([low, high, ..]: [*const f64; 4]) -> Self {
        Self::load_halves(low, high)
    }

    unsafe fn transpose_blocks([a, b, c, d]: [Self; 4]) -> [Self; 4] {
        [Self(_mm256_unpacklo_pd(a.0, b.0)), Self(_mm256_unpackhi_pd(a.0, b.0)), c, d]
    }

    unsafe fn load_first(from: *const f64, count: usize) -> Self {
        Self(_mm256_maskload_pd(from, first_words(2 * count)))
    }
}

impl F32x8 {
    /// The sum of the two halves.
    #[inline(always)]
    pub(super) unsafe fn fold(self) -> F32x4 {
        F32x4(_mm_add_ps(_mm256_castps256_ps128(self.0), _mm256_extractf128_ps::<1>(self.0)))
    }

    /// Loads `f16` or `bf16`. The second is a bare shift, which leaves a signalling NaN for the
    /// arithmetic that follows to quiet.
    #[cfg(feature = "half")]
    #[inline(always)]
    pub(super) unsafe fn load_16_bit(format: Format, from: *const u16) -> Self {
        let bits = _mm_loadu_si128(from.cast());
        Self(match format {
            Format::F16 => _mm256_cvtph_ps(bits),
            _ => _mm256_castsi256_ps(_mm256_slli_epi32::<16>(_mm256_cvtepu16_epi32(bits))),
        })
    }

    #[cfg(feature = "half")]
    #[inline(always)]
    pub(super) unsafe fn store_f16(self, to: *mut u16) {
        _mm_storeu_si128(to.cast(), _mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(self.0));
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

    #[cfg_attr(optimised, inline(always))]
    unsafe fn sums(vectors: [Self; 4]) -> F32x4 {
        Self::sums_in_quads(vectors).fold()
    }

    #[inline(always)]
    unsafe fn splat_quad(quad: F32x4) -> Self {
        Self(_mm256_set_m128(quad.0, quad.0))
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn sums_in_quads([Self(a), Self(b), Self(c), Self(d)]: [Self; 4]) -> Self {
        let ab = _mm256_add_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
        let cd = _mm256_add_ps(_mm256_unpacklo_ps(c, d), _mm256_unpackhi_ps(c, d));
        Self(_mm256_add_ps(_mm256_blend_ps::<0xCC>(ab, cd), _mm256_shuffle_ps::<0x4E>(ab, cd)))
    }
}

impl Reduce for F64x4 {
    type Quad = Self;

    #[cfg_attr(optimised, inline(always))]
    unsafe fn sums([Self(a), Self(b), Self(c), Self(d)]: [Self; 4]) -> Self {
        let ab = _mm256_add_pd(_mm256_unpacklo_pd(a, b), _mm256_unpackhi_pd(a, b));
        let cd = _mm256_add_pd(_mm256_unpacklo_pd(c, d), _mm256_unpackhi_pd(c, d));
        Self(_mm256_add_pd(_mm256_blend_pd::<0xC>(ab, cd), _mm256_permute2f128_pd::<0x21>(ab, cd)))
    }
}

// With an `Array`, the compiler keeps some of a tile's sums in two halves.
register! {
    I32x8(__m256i) = [i32; 8],
    _mm256_set1_epi32, load, store, _mm256_add_epi32, _mm256_mullo_epi32;

    unsafe fn load_halves(low: *const i32, high: *const i32) -> Self {
        Self(_mm256_loadu2_m128i(high.cast(), low.cast()))
    }

    unsafe fn store_halves(self, low: *mut i32, high: *mut i32) {
        _mm256_storeu2_m128i(high.cast(), low.cast(), self.0);
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.mul(factor).add(addend)
    }

    unsafe fn load_blocks([low, high, ..]: [*const i32; 4]) -> Self {
        Self::load_halves(low, high)
    }

    unsafe fn transpose_blocks(rows: [Self; 4]) -> [Self; 4] {
        // Shuffles move bits, whatever they stand for.
        let rows = transmute::<[Self; 4], [F32x8; 4]>(rows);
        transmute::<[F32x8; 4], [Self; 4]>(F32x8::transpose_blocks(rows))
    }
}

impl Reduce for I32x8 {
    type Quad = Array<i32, 4>;

    #[cfg_attr(optimised, inline(always))]
    unsafe fn sums([a, b, c, d]: [Self; 4]) -> Self::Quad {
        let halves = _mm256_hadd_epi32(_mm256_hadd_epi32(a.0, b.0), _mm256_hadd_epi32(c.0, d.0));
        let high = _mm256_extracti128_si256::<1>(halves);
        Array(transmute::<__m128i, [i32; 4]>(_mm_add_epi32(_mm256_castsi256_si128(halves), high)))
    }
}
