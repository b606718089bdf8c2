//! WebAssembly's SIMD128: registers of 16 bytes, without an FMA.

use core::arch::wasm32::*;

use super::{Array, Reduce, Simd, register};

#[inline(always)]
unsafe fn load<L>(from: *const L) -> v128 {
    v128_load(from.cast())
}

#[inline(always)]
unsafe fn store<L>(to: *mut L, vector: v128) {
    v128_store(to.cast(), vector);
}

#[inline(always)]
unsafe fn load_halves<L>(low: *const L, high: *const L) -> v128 {
    v128_load64_lane::<1>(v128_load64_zero(low.cast()), high.cast())
}

#[inline(always)]
unsafe fn store_halves<L>(vector: v128, low: *mut L, high: *mut L) {
    v128_store64_lane::<0>(vector, low.cast());
    v128_store64_lane::<1>(vector, high.cast());
}

register! {
    F32x4(v128) = [f32; 4],
    f32x4_splat, load, store, f32x4_add, f32x4_mul;

    unsafe fn load_halves(low: *const f32, high: *const f32) -> Self {
        Self(load_halves(low, high))
    }

    unsafe fn store_halves(self, low: *mut f32, high: *mut f32) {
        store_halves(self.0, low, high);
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.mul(factor).add(addend)
    }

    unsafe fn load_blocks([from, ..]: [*const f32; 4]) -> Self {
        Self::load(from)
    }

    unsafe fn transpose_blocks([c0, c1, c2, c3]: [Self; 4]) -> [Self; 4] {
        let ([low02, high02], [low13, high13]) = (c0.zip(c2), c1.zip(c3));
        let ([r0, r1], [r2, r3]) = (low02.zip(low13), high02.zip(high13));
        [r0, r1, r2, r3]
    }
}

impl F32x4 {
    /// The lanes of both in turn.
    #[inline(always)]
    fn zip(self, Self(other): Self) -> [Self; 2] {
        [
            Self(i32x4_shuffle::<0, 4, 1, 5>(self.0, other)),
            Self(i32x4_shuffle::<2, 6, 3, 7>(self.0, other)),
        ]
    }
}

register! {
    F64x2(v128) = [f64; 2],
    f64x2_splat, load, store, f64x2_add, f64x2_mul;

    unsafe fn load_halves(low: *const f64, high: *const f64) -> Self {
        Self(load_halves(low, high))
    }

    unsafe fn store_halves(self, low: *mut f64, high: *mut f64) {
        store_halves(self.0, low, high);
    }

    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.mul(factor).add(addend)
    }

    unsafe fn load_blocks([from, ..]: [*const f64; 4]) -> Self {
        Self::load(from)
    }

    unsafe fn transpose_blocks([a, b, c, d]: [Self; 4]) -> [Self; 4] {
        [Self(i64x2_shuffle::<0, 2>(a.0, b.0)), Self(i64x2_shuffle::<1, 3>(a.0, b.0)), c, d]
    }
}

impl Reduce for F32x4 {
    type Quad = Self;

    #[inline(always)]
    unsafe fn sums(vectors: [Self; 4]) -> Self {
        let [a, b, c, d] = Self::transpose_blocks(vectors);
        a.add(b).add(c.add(d))
    }
}

impl Reduce for F64x2 {
    type Quad = Array<f64, 4>;

    #[inline(always)]
    unsafe fn sums([a, b, c, d]: [Self; 4]) -> Self::Quad {
        let [a, b, c, d] = Self::transpose_blocks([a, b, c, d]);
        let [c, d, ..] = Self::transpose_blocks([c, d, a, b]);
        Array::load([a.add(b), c.add(d)].as_ptr().cast())
    }
}
