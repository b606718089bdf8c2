//! Cuts the loops over strided tensors into blocks that fit a cache.

// Without feature `math`, only a contraction's copies use it.
#![cfg_attr(not(feature = "math"), allow(dead_code))]

use core::iter;

use super::{
    MAX_RANK,
    walk::{Axis, Nest, Position, Steps, memory_order},
};
use crate::simd::MOST_LANES;

/// The address that a tensor's offsets count from.
#[derive(Clone, Copy)]
pub(crate) struct Origin<T>(pub *const T);

// SAFETY: sharing the address is harmless. Whoever follows it does so in an `unsafe` block, and
// answers there for threads writing apart.
unsafe impl<T: Send + Sync> Sync for Origin<T> {}

impl<T> Origin<T> {
    #[inline]
    pub fn at(&self, offset: isize) -> *mut T {
        self.0.wrapping_offset(offset).cast_mut()
    }
}

/// The loops over tensors of one `shape`, in the order in which the one with strides `lead` goes from
/// low addresses to high; and the offsets at which they start.
pub(crate) fn following<const N: usize>(
    lead: &[isize],
    shape: &[usize],
    strides: [&[isize]; N],
) -> ([isize; N], Nest<[isize; N]>) {
    let mut first = [0; N];
    let loops = Nest::new(memory_order(lead).map(|axis| {
        let (len, mut strides) = (shape[axis], strides.map(|strides| strides[axis]));
        if lead[axis] < 0 {
            first = first.stepped(&strides, len.wrapping_sub(1));
            strides = strides.map(isize::wrapping_neg);
        }
        Axis { len, strides }
    }));
    (first, loops)
}

/// Nested loops, none of which is empty, and the most steps that a block takes along each.
pub(crate) struct Tiling<S> {
    loops: Nest<S>,
    sides: [usize; MAX_RANK],
}

impl<S: Steps> Tiling<S> {
    /// Blocks of at most `capacity` steps. Each of the `wishes` in turn gives a loop so many steps, as
    /// far as there is room. What is left goes to the loops from the inside out, so without wishes the
    /// blocks follow each other as the steps do.
    pub fn new(loops: Nest<S>, capacity: usize, wishes: &[(usize, usize)]) -> Self {
        let (mut sides, mut volume) = ([1; MAX_RANK], 1);
        let rest = (0..loops.len()).zip(iter::repeat(usize::MAX));
        for (axis, wish) in wishes.iter().copied().chain(rest) {
            let (len, others) = (loops[axis].len, volume / sides[axis]);
            let most = wish.min(capacity / others);
            let side = match most {
                _ if most >= len => len,
                ..MOST_LANES => most,
                // Whole vectors, in near-equal blocks.
                _ => len
                    .div_ceil(len.div_ceil(most - most % MOST_LANES))
                    .next_multiple_of(MOST_LANES),
            };
            sides[axis] = sides[axis].max(side);
            volume = others * sides[axis];
        }
        Self { loops, sides }
    }

    /// The steps in the largest block.
    pub fn volume(&self) -> usize {
        self.sides.iter().product()
    }

    /// Of the blocks.
    pub fn count(&self) -> usize {
        self.loops.iter().zip(self.sides).map(|(axis, side)| axis.len.div_ceil(side)).product()
    }

    /// Where a block starts, if the first does at `at`, and its loops.
    #[inline]
    pub fn block<P: Position<S>>(&self, mut at: P, mut index: usize) -> (P, Block<'_, S>) {
        let mut sides = self.sides;
        for (axis, side) in
            self.loops.iter().zip(&mut sides).filter(|(axis, side)| **side < axis.len)
        {
            let count = axis.len.div_ceil(*side);
            let start = index % count * *side;
            (at, index) = (at.stepped(&axis.strides, start), index / count);
            *side = (*side).min(axis.len - start);
        }
        (at, Block { loops: &self.loops, sides })
    }
}

/// The first so many steps of each loop.
pub(crate) struct Block<'a, S> {
    loops: &'a [Axis<S>],
    pub sides: [usize; MAX_RANK],
}

impl<S: Steps> Block<'_, S> {
    #[inline]
    pub fn volume(&self) -> usize {
        self.sides[..self.loops.len()].iter().product()
    }

    /// Its loops, with the strides that `pick` makes of their own, and of those of a copy of the block
    /// that has no gaps.
    #[inline]
    pub fn axes<R>(&self, pick: impl Fn(S, isize) -> R) -> impl Iterator<Item = Axis<R>> {
        let mut dense = 1;
        self.loops.iter().zip(&self.sides).map(move |(axis, &len)| {
            let strides = pick(axis.strides, dense);
            dense *= len as isize;
            Axis { len, strides }
        })
    }
}
