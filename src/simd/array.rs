//! Vectors as plain arrays, which the compiler vectorises as far as the target lets it.

use core::hint::black_box;

use super::{Reduce, Simd};
use crate::number::Number;

#[derive(Clone, Copy)]
pub(crate) struct Array<L, const LANES: usize>(pub(super) [L; LANES]);

impl<L: Number, const LANES: usize> Array<L, LANES> {
    #[inline(always)]
    fn combine(mut self, other: Self, operation: impl Fn(L, L) -> L) -> Self {
        for lane in 0..LANES {
            self.0[lane] = operation(self.0[lane], other.0[lane]);
        }
        self
    }

    /// The address of `lane`, where each half of the lanes starts at its own.
    #[inline(always)]
    fn in_halves(low: *const L, high: *const L, lane: usize) -> *const L {
        if lane < Self::HALF { low } else { high }.wrapping_add(lane % Self::HALF)
    }
}

impl<L: Number, const LANES: usize> Simd for Array<L, LANES> {
    type Lane = L;
    const LANES: usize = LANES;

    #[inline(always)]
    unsafe fn splat(value: L) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    unsafe fn load(from: *const L) -> Self {
        Self(from.cast::<[L; LANES]>().read())
    }

    #[inline(always)]
    unsafe fn store(self, to: *mut L) {
        to.cast::<[L; LANES]>().write(self.0);
    }

    #[inline(always)]
    unsafe fn load_halves(low: *const L, high: *const L) -> Self {
        let mut vector = Self::zero();
        for lane in 0..LANES {
            vector.0[lane] = Self::in_halves(low, high, lane).read();
        }
        vector
    }

    #[inline(always)]
    unsafe fn store_halves(self, low: *mut L, high: *mut L) {
        for lane in 0..LANES {
            Self::in_halves(low, high, lane).cast_mut().write(self.0[lane]);
        }
    }

    #[inline(always)]
    unsafe fn add(self, other: Self) -> Self {
        self.combine(other, L::plus)
    }

    #[inline(always)]
    unsafe fn mul(self, other: Self) -> Self {
        self.combine(other, L::times)
    }

    #[inline(always)]
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.mul(factor).add(addend)
    }

    #[inline(always)]
    unsafe fn conjugate(self) -> Self {
        self.combine(self, |value, _| value.conjugate())
    }

    #[inline(always)]
    unsafe fn load_blocks(from: [*const L; 4]) -> Self {
        let mut vector = Self::zero();
        for lane in 0..LANES {
            vector.0[lane] = from[lane / Self::BLOCK].add(lane % Self::BLOCK).read();
        }
        vector
    }

    #[inline(always)]
    unsafe fn transpose_blocks(vectors: [Self; 4]) -> [Self; 4] {
        let mut transposed = vectors;
        for row in 0..Self::BLOCK {
            for lane in 0..LANES {
                let col = lane % Self::BLOCK;
                transposed[row].0[lane] = vectors[col].0[lane - col + row];
            }
        }
        transposed
    }
}

impl<L: Number, const LANES: usize> Reduce for Array<L, LANES> {
    type Quad = Array<L, 4>;

    #[inline(always)]
    unsafe fn sums(vectors: [Self; 4]) -> Array<L, 4> {
        // If it sees these sums, the compiler vectorises the loop before them across the vectors.
        let mut sums = [L::ZERO; 4];
        for (sum, vector) in sums.iter_mut().zip(black_box(vectors)) {
            *sum = vector.0.into_iter().fold(L::ZERO, L::plus);
        }
        Array(sums)
    }
}
