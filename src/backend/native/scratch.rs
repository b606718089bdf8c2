//! Working memory, which with `std` is kept from call to call.

use alloc::vec::Vec;
use core::mem::MaybeUninit;

#[cfg(feature = "std")]
use crate::shelf::{Loan, Shelf};
use crate::simd::CACHE_LINE;

#[repr(C, align(64))]
pub(crate) struct Bytes([u8; CACHE_LINE]);

type Line = MaybeUninit<Bytes>;

/// Who borrows a buffer. A staged product packs too, so the two need one each.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Packing,
    Staging,
}

/// Uninitialised memory, aligned to a cache line. Its size is bounded by the block sizes.
pub(crate) enum Scratch {
    #[cfg(feature = "std")]
    Kept(Loan<Line>),
    Own(Vec<Line>),
}

impl Scratch {
    /// Room for `N` buffers of the given numbers of elements, and where each starts.
    #[inline]
    pub fn take<T, const N: usize>(purpose: Purpose, lens: [usize; N]) -> (Self, [*mut T; N]) {
        let lens = lens.map(|len| (len * size_of::<T>()).div_ceil(CACHE_LINE));
        let needed = lens.iter().sum();
        let mut scratch =
            Self::kept(purpose, needed).unwrap_or_else(|| Self::Own(Vec::with_capacity(needed)));
        let mut next: *mut Line = match &mut scratch {
            #[cfg(feature = "std")]
            Self::Kept(loan) => loan.as_deref_mut().unwrap_or_default().as_mut_ptr(),
            Self::Own(lines) => lines.as_mut_ptr(),
        };
        let starts = lens.map(|len| {
            let start = next;
            next = next.wrapping_add(len);
            start.cast()
        });
        (scratch, starts)
    }

    #[cfg(feature = "std")]
    fn kept(purpose: Purpose, lines: usize) -> Option<Self> {
        use alloc::boxed::Box;
        use core::cell::Cell;

        /// A buffer starts at this size, so that small products do not each enlarge it.
        const LEAST_BYTES: usize = 64 << 10;
        /// A larger one, as only a sparse product takes, is not kept.
        const MOST_BYTES: usize = 2 << 20;
        static SHELVES: [Shelf<Line>; 2] = [const { Shelf::new() }; 2];
        std::thread_local! {
            static LAST_PACKING: Cell<usize> = const { Cell::new(0) };
            static LAST_STAGING: Cell<usize> = const { Cell::new(0) };
        }

        if !(1..=MOST_BYTES / CACHE_LINE).contains(&lines) {
            return None;
        }
        let last = [&LAST_PACKING, &LAST_STAGING][purpose as usize];
        let mut loan = SHELVES[purpose as usize].borrow(last)?;
        if loan.as_ref().is_none_or(|buffer| buffer.len() < lines) {
            *loan = Some(Box::new_uninit_slice(lines.max(LEAST_BYTES / CACHE_LINE)));
        }
        Some(Self::Kept(loan))
    }

    #[cfg(not(feature = "std"))]
    fn kept(_: Purpose, _: usize) -> Option<Self> {
        None
    }
}

/// The distance between rows of `len` elements in scratch memory. Short rows leave no gap. Long
/// ones take an odd number of cache lines, so that they fall into different sets of the cache.
#[inline]
pub(super) fn pitch<T>(len: usize) -> usize {
    let line = CACHE_LINE / size_of::<T>();
    if len <= 4 * line { len } else { (len.div_ceil(line) | 1) * line }
}
