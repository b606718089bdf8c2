//! Working memory that a thread keeps from call to call.

use alloc::vec::Vec;
use core::mem::MaybeUninit;

use crate::simd::CACHE_LINE;

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line(MaybeUninit<[u8; CACHE_LINE]>);

/// Who borrows a buffer. A staged product packs too, so the two need one each.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    Packing,
    Staging,
}

/// A buffer that is kept starts at this size, so that small products do not each enlarge it.
const LEAST_BYTES: usize = 64 << 10;
/// A larger buffer, as only a sparse product takes, is freed and not kept.
#[cfg(feature = "std")]
const KEPT_BYTES: usize = 2 << 20;

#[cfg(feature = "std")]
std::thread_local! {
    /// A buffer is moved out while in use, so a nested call finds none and makes its own.
    static IDLE: [core::cell::Cell<Vec<Line>>; 2] =
        const { [const { core::cell::Cell::new(Vec::new()) }; 2] };
}

/// Uninitialised memory, aligned to a cache line. Its size is bounded by the block sizes.
pub(super) struct Scratch {
    lines: Vec<Line>,
    #[cfg_attr(not(feature = "std"), expect(dead_code))]
    purpose: Purpose,
}

impl Scratch {
    /// Room for `N` buffers of the given numbers of elements, and where each starts.
    #[inline]
    pub fn take<T, const N: usize>(purpose: Purpose, lens: [usize; N]) -> (Self, [*mut T; N]) {
        let lens = lens.map(|len| (len * size_of::<T>()).div_ceil(CACHE_LINE));
        let needed = lens.iter().sum();
        #[cfg(feature = "std")]
        let mut lines = IDLE.try_with(|idle| idle[purpose as usize].take()).unwrap_or_default();
        #[cfg(not(feature = "std"))]
        let mut lines = Vec::new();
        if lines.capacity() < needed {
            let least = if cfg!(feature = "std") { LEAST_BYTES / CACHE_LINE } else { 0 };
            lines = Vec::with_capacity(needed.max(least));
        }
        let mut scratch = Self { lines, purpose };
        let mut next: *mut Line = scratch.lines.as_mut_ptr();
        let starts = lens.map(|len| {
            let start = next;
            next = next.wrapping_add(len);
            start.cast()
        });
        (scratch, starts)
    }
}

#[cfg(feature = "std")]
impl Drop for Scratch {
    #[inline]
    fn drop(&mut self) {
        if self.lines.capacity() > KEPT_BYTES / CACHE_LINE {
            return;
        }
        let lines = core::mem::take(&mut self.lines);
        // On a thread that is ending, the buffer is simply freed.
        let _ = IDLE.try_with(|idle| idle[self.purpose as usize].set(lines));
    }
}

/// The distance between rows of `len` elements in scratch memory. Short rows leave no gap. Long
/// ones take an odd number of cache lines, so that they fall into different sets of the cache.
#[inline]
pub(super) fn pitch<T>(len: usize) -> usize {
    let line = CACHE_LINE / size_of::<T>();
    if len <= 4 * line { len } else { (len.div_ceil(line) | 1) * line }
}
