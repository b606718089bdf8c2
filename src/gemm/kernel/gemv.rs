//! The GEMV kernel for a B in rows, which is bound by how fast B can be read.

use core::{marker::PhantomData, mem::MaybeUninit};

use super::{
    Area, Body, KernelArgs, Operands,
    epilogue::{self, Corner},
    span::WHOLE,
    term,
};
use crate::{
    number::Stored,
    problem::advance,
    simd::{Simd, convert, opaque, upto},
};

/// One row times a wide B, whose rows are read from end to end, a few side by side. The sums wait
/// in L1, and have the bits that [`Tiles`](super::Tiles) would give.
///
/// Conditions: the area is one row of at least one vector; B is not packed; the rows of B and C
/// are contiguous.
pub(crate) struct Gemv<S>(PhantomData<S>);

/// The vectors of sums that are kept at once.
const SUMS: usize = 256;
/// The rows of B that are read side by side.
const STREAMS: usize = 8;

impl<S: Simd, B: Stored<Wide = S::Lane>> Body<B> for Gemv<S> {
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        args.has_contiguous_rows() && !args.packed && area.rows() == 1 && area.cols() >= S::LANES
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn compute(args: &KernelArgs<S::Lane>, at: &Operands<B>, area: &Area, items: usize) {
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
                unsafe { Self::stretch(args, at, corner, sums, cols - S::LANES) };
                left += cols;
            }
        }
    }
}

impl<S: Simd> Gemv<S> {
    /// # Safety
    /// As [`Body::compute`], for as many vectors as `sums` has, the last of which starts at `last`.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn stretch<B: Stored<Wide = S::Lane>>(
        args: &KernelArgs<S::Lane>,
        at: &Operands<B>,
        corner: Corner,
        sums: &mut [MaybeUninit<S>],
        last: usize,
    ) {
        let first = corner.of(at, args);
        let start = |vector: usize| (vector * S::LANES).min(last);
        // SAFETY: every step is below the depth, and the first writes all the sums.
        unsafe {
            Self::add::<B, 1, true>(args, first, sums, last);
            let mut step = 1;
            while step + STREAMS <= args.depth {
                Self::add::<B, STREAMS, false>(args, first.advanced(&args.step, step), sums, last);
                step += STREAMS;
            }
            for step in step..args.depth {
                Self::add::<B, 1, false>(args, first.advanced(&args.step, step), sums, last);
            }
            // All of the input is read before any of C is stored, since the last vector overlaps.
            for (vector, sum) in sums.iter_mut().enumerate() {
                let mut value = [[sum.assume_init()]];
                let corner = Corner { col: corner.col + start(vector), ..corner };
                epilogue::apply(&mut value, args, at, corner, WHOLE);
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
    #[cfg_attr(optimised, inline(always))]
    unsafe fn add<B: Stored<Wide = S::Lane>, const STEPS: usize, const FIRST: bool>(
        args: &KernelArgs<S::Lane>,
        at: Operands<B>,
        sums: &mut [MaybeUninit<S>],
        last: usize,
    ) {
        // SAFETY: `STEPS` rows are left, no vector starts after `last`, and the sums are
        // initialised unless this is the first step.
        unsafe {
            let mut elements = [S::zero(); STEPS];
            for step in upto(STEPS) {
                elements[step] = S::splat(*advance(at.a, args.step.a, step));
            }
            for (vector, slot) in sums.iter_mut().enumerate() {
                let b = opaque(at.b.add((vector * S::LANES).min(last)));
                let mut sum = if FIRST { S::zero() } else { slot.assume_init() };
                for step in upto(STEPS) {
                    sum = term(
                        FIRST,
                        elements[step],
                        convert::load(advance(b, args.step.b, step)),
                        sum,
                    );
                }
                slot.write(sum);
            }
        }
    }
}
