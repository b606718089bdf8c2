//! Vectors as plain arrays, which the compiler vectorises as far as the target lets it.

use core::hint::black_box;

use super::{Reduce, Simd, upto};
use crate::number::Number;

#[derive(Clone, Copy)]
pub(crate) struct Array<L, const LANES: usize>(pub(super) [L; LANES]);

impl<L: Number, const LANES: usize> Array<L, LANES> {
    #[inline(always)]
    fn combine(mut self, other: Self, operation: impl Fn(L, L) -> L) -> Self {
        for lane in upto(LANES) {
            self.0[lane] = operation(self.0[lane], other.0[lane]);
        }
        self
    }

    /// The address of `lane`, where each half of the lanes starts at its own.
    #[cfg_attr(optimised, inline(always))]
    fn in_halves(low: *const L, high: *const L, lane: usize) -> *const L {
        if lane < Self::HALF { low } else { high }.wrapping_add(lane % Self::HALF)
    }
}

impl<L: Number, const LANES: usize> Simd for Array<L, LANES> {
    type Lane = L;
    const LANES: usize = LANES;

    #[cfg_attr(optimised, inline(always))]
    unsafe fn splat(value: L) -> Self {
        Self([value; LANES])
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn load(from: *const L) -> Self {
        Self(from.cast::<[L; LANES]>().read())
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store(self, to: *mut L) {
        to.cast::<[L; LANES]>().write(self.0);
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn load_halves(low: *const L, high: *const L) -> Self {
        let mut vector = Self::zero();
        for lane in upto(LANES) {
            vector.0[lane] = Self::in_halves(low, high, lane).read();
        }
        vector
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store_halves(self, low: *mut L, high: *mut L) {
        for lane in upto(LANES) {
            Self::in_halves(low, high, lane).cast_mut().write(self.0[lane]);
        }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn add(self, other: Self) -> Self {
        self.combine(other, L::plus)
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn mul(self, other: Self) -> Self {
        self.combine(other, L::times)
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn mul_add(self, factor: Self, addend: Self) -> Self {
        self.mul(factor).add(addend)
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn conjugate(self) -> Self {
        self.combine(self, |value, _| value.conjugate())
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn load_blocks(from: [*const L; 4]) -> Self {
        let mut vector = Self::zero();
        for lane in upto(LANES) {
            vector.0[lane] = from[lane / Self::BLOCK].add(lane % Self::BLOCK).read();
        }
        vector
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn transpose_blocks(vectors: [Self; 4]) -> [Self; 4] {
        let mut transposed = vectors;
        for row in upto(Self::BLOCK) {
            for lane in upto(LANES) {
                let col = lane % Self::BLOCK;
                transposed[row].0[lane] = vectors[col].0[lane - col + row];
            }
        }
        transposed
    }
}

impl<L: Number, const LANES: usize> Reduce for Array<L, LANES> {
    type Quad = Array<L, 4>;

    #[cfg_attr(optimised, inline(always))]
    unsafe fn sums(vectors: [Self; 4]) -> Array<L, 4> {
        // If it sees these sums, the compiler vectorises the loop before them across the vectors.
        let mut sums = [L::ZERO; 4];
        for (sum, vector) in sums.iter_mut().zip(black_box(vectors)) {
            *sum = vector.0.into_iter().fold(L::ZERO, L::plus);
        }
        Array(sums)
    }
}
