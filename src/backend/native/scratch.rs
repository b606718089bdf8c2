//! Working memory that a thread keeps from call to call.

use alloc::vec::Vec;
use core::mem::MaybeUninit;
#[cfg(feature = "std")]
use core::{cell::Cell, mem::ManuallyDrop};

use crate::simd::CACHE_LINE;
#[cfg(feature = "std")]
use crate::{
    backend::thread_exit::{self, Keeper},
    cpu::Tuning,
};

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line(MaybeUninit<[u8; CACHE_LINE]>);

/// Who borrows a buffer. Each may be in use around those before it, so each needs its own.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    Packing,
    Staging,
    /// The operands of products: a contraction's blocks, or a chain's intermediate.
    Operands,
}

/// A buffer that is kept starts at this size, so that small products do not each enlarge it.
#[cfg(feature = "std")]
const LEAST_BYTES: usize = 64 << 10;
/// For each purpose. A larger buffer is freed, unless it is a block for an L2 that is larger too.
#[cfg(feature = "std")]
const KEPT_BYTES: [usize; 3] = [2 << 20, 2 << 20, 8 << 20];

#[cfg(feature = "std")]
std::thread_local! {
    /// A buffer is moved out while in use, so a nested call finds none and makes its own.
    static IDLE: ManuallyDrop<[Cell<Vec<Line>>; 3]> =
        const { ManuallyDrop::new([const { Cell::new(Vec::new()) }; 3]) };
}

/// Uninitialised memory, aligned to a cache line. Its size is bounded by the block sizes.
pub(crate) struct Scratch {
    lines: Vec<Line>,
    /// Where it is kept afterwards, if it is.
    #[cfg_attr(not(feature = "std"), expect(dead_code))]
    home: Option<Purpose>,
}

impl Scratch {
    /// Room for `N` buffers of the given numbers of elements, and where each starts.
    #[inline]
    pub fn take<T, const N: usize>(purpose: Purpose, lens: [usize; N]) -> (Self, [*mut T; N]) {
        let lens = lens.map(|len| (len * size_of::<T>()).div_ceil(CACHE_LINE));
        let needed = lens.iter().sum();
        let mut scratch = Self::kept(purpose, needed)
            .unwrap_or_else(|| Self { lines: Vec::with_capacity(needed), home: None });
        let mut next: *mut Line = scratch.lines.as_mut_ptr();
        let starts = lens.map(|len| {
            let start = next;
            next = next.wrapping_add(len);
            start.cast()
        });
        (scratch, starts)
    }

    /// This thread's buffer for `purpose`, with room for `needed` lines, unless it cannot be kept.
    #[cfg(feature = "std")]
    fn kept(purpose: Purpose, needed: usize) -> Option<Self> {
        let bytes = needed * CACHE_LINE;
        if needed == 0 || (bytes > KEPT_BYTES[purpose as usize] && bytes > 2 * Tuning::host().l2) {
            return None;
        }
        let mut lines = IDLE.try_with(|idle| idle[purpose as usize].take()).ok()?;
        if lines.capacity() < needed {
            let free = || _ = IDLE.try_with(|idle| idle.each_ref().map(Cell::take));
            thread_exit::register(Keeper::Scratch, free).then_some(())?;
            lines = Vec::with_capacity(needed.max(LEAST_BYTES / CACHE_LINE));
        }
        Some(Self { lines, home: Some(purpose) })
    }

    #[cfg(not(feature = "std"))]
    fn kept(_: Purpose, _: usize) -> Option<Self> {
        None
    }
}

#[cfg(feature = "std")]
impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if let Some(home) = self.home {
            let lines = core::mem::take(&mut self.lines);
            let _ = IDLE.try_with(|idle| idle[home as usize].set(lines));
        }
    }
}

/// The distance between rows of `len` elements in scratch memory. Short rows leave no gap. Long
/// ones take an odd number of cache lines, so that they fall into different sets of the cache.
#[inline]
pub(super) fn pitch<T>(len: usize) -> usize {
    let line = CACHE_LINE / size_of::<T>();
    if len <= 4 * line { len } else { (len.div_ceil(line) | 1) * line }
}
