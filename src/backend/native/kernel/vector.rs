//! Kernels for an A of one row, which are bound by how fast B can be read.

use core::{marker::PhantomData, mem::MaybeUninit};

use super::{
    Area, Block, Body,
    finish::{self, Corner, Stretch},
    term,
};
use crate::{
    backend::native::simd::{Reduce, Simd, opaque},
    number::Number,
    problem::{Pointers, advance},
};

/// One row times a wide B, whose rows are read from end to end, a few side by side. The sums wait
/// in the first-level cache, and have the bits that [`Tiles`](super::Tiles) would give.
///
/// Conditions: the area is one row of at least one vector; B is not packed; the rows of B and C
/// are contiguous.
pub(crate) struct Sweep<S>(PhantomData<S>);

/// The vectors of sums that are kept at once.
const SUMS: usize = 256;
/// The rows of B that are read side by side.
const STREAMS: usize = 8;
const WHOLE: Stretch<1, false> = Stretch { last: 0 };

impl<S: Simd> Body<S::Lane> for Sweep<S> {
    #[inline(always)]
    unsafe fn run(block: &Block<S::Lane>, at: &Pointers<S::Lane>, area: &Area, items: usize) {
        let mut buffer = [const { MaybeUninit::<S>::uninit() }; SUMS];
        for item in 0..items {
            let mut left = area.left;
            while left < area.right {
                // A ragged last vector must not overlap a stretch that is already stored.
                let cols = match area.right - left {
                    cols if cols <= SUMS * S::LANES => cols,
                    _ => (SUMS - 1) * S::LANES,
                };
                let sums = &mut buffer[..cols.div_ceil(S::LANES)];
                let corner = Corner { item, row: area.top, col: left };
                // SAFETY: the columns lie in the area, and fill at least one vector.
                unsafe { Self::stretch(block, at, corner, sums, cols - S::LANES) };
                left += cols;
            }
        }
    }
}

impl<S: Simd> Sweep<S> {
    /// # Safety
    /// As [`Body::run`], for as many vectors as `sums` has, the last of which starts at `last`.
    #[inline(always)]
    unsafe fn stretch(
        block: &Block<S::Lane>,
        at: &Pointers<S::Lane>,
        corner: Corner,
        sums: &mut [MaybeUninit<S>],
        last: usize,
    ) {
        let first = at
            .advanced(&block.item, corner.item)
            .advanced(&block.row, corner.row)
            .advanced(&block.col, corner.col);
        let start = |vector: usize| (vector * S::LANES).min(last);
        // SAFETY: every step is below the depth, and the first writes all the sums.
        unsafe {
            Self::add::<1, true>(block, first, sums, last);
            let mut step = 1;
            while step + STREAMS <= block.depth {
                Self::add::<STREAMS, false>(block, first.advanced(&block.step, step), sums, last);
                step += STREAMS;
            }
            for step in step..block.depth {
                Self::add::<1, false>(block, first.advanced(&block.step, step), sums, last);
            }
            // All of the input is read before any of C is stored, since the last vector overlaps.
            for (vector, sum) in sums.iter_mut().enumerate() {
                let mut value = [[sum.assume_init()]];
                let corner = Corner { col: corner.col + start(vector), ..corner };
                finish::apply(&mut value, block, at, corner, WHOLE);
                sum.write(value[0][0]);
            }
            for (vector, sum) in sums.iter().enumerate() {
                sum.assume_init().store(first.c.add(start(vector)).cast_mut());
            }
        }
    }

    /// Adds `STEPS` rows of B to the sums, which must be initialised unless this is the `FIRST`.
    ///
    /// # Safety
    /// As [`Self::stretch`], for those rows.
    #[inline(always)]
    unsafe fn add<const STEPS: usize, const FIRST: bool>(
        block: &Block<S::Lane>,
        at: Pointers<S::Lane>,
        sums: &mut [MaybeUninit<S>],
        last: usize,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            let mut elements = [S::zero(); STEPS];
            for step in 0..STEPS {
                elements[step] = S::splat(*advance(at.a, block.step.a, step));
            }
            for (vector, slot) in sums.iter_mut().enumerate() {
                let b = opaque(at.b.add((vector * S::LANES).min(last)));
                let mut sum = if FIRST { S::zero() } else { slot.assume_init() };
                for step in 0..STEPS {
                    sum = term(FIRST, elements[step], S::load(advance(b, block.step.b, step)), sum);
                }
                slot.write(sum);
            }
        }
    }
}

/// One row times one column, in four interleaved sums.
///
/// Conditions: each item is one element, and A and B are contiguous along k.
pub(crate) struct Dot<S>(PhantomData<S>);

impl<S: Reduce> Body<S::Lane> for Dot<S> {
    #[inline(always)]
    unsafe fn run(block: &Block<S::Lane>, at: &Pointers<S::Lane>, _: &Area, items: usize) {
        let (vectors, ragged) = (block.depth / S::LANES, block.depth % S::LANES);
        for item in 0..items {
            let Pointers { mut a, mut b, .. } = at.advanced(&block.item, item);
            // SAFETY: the loads take exactly `depth` elements of each, and the item is valid.
            unsafe {
                let mut sums = [S::zero(); 4];
                for _ in 0..vectors / 4 {
                    for sum in &mut sums {
                        *sum = S::load(a).mul_add(S::load(b), *sum);
                        (a, b) = (a.add(S::LANES), b.add(S::LANES));
                    }
                }
                for _ in 0..vectors % 4 {
                    sums[0] = S::load(a).mul_add(S::load(b), sums[0]);
                    (a, b) = (a.add(S::LANES), b.add(S::LANES));
                }
                if ragged != 0 {
                    sums[1] = S::load_first(a, ragged).mul_add(S::load_first(b, ragged), sums[1]);
                }
                let mut totals = [S::Lane::ZERO; 4];
                S::sums(sums).store(totals.as_mut_ptr());
                let total = totals[0].plus(totals[1]).plus(totals[2].plus(totals[3]));
                finish::element(total, block, at, Corner { item, row: 0, col: 0 });
            }
        }
    }
}
