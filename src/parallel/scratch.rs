//! Working memory that a thread keeps from call to call.
//!
//! A call says beforehand how much it needs, and gets it or is refused before it writes anything.

use alloc::vec::Vec;
#[cfg(feature = "std")]
use core::{cell::Cell, mem::ManuallyDrop};
use core::{marker::PhantomData, mem::MaybeUninit, slice};

#[cfg(feature = "std")]
use super::thread_exit::{self, Keeper};
#[cfg(feature = "std")]
use crate::machine::Machine;
use crate::{
    heap::{self, NoMemory},
    simd::CACHE_LINE,
};

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Line(MaybeUninit<[u8; CACHE_LINE]>);

/// Who borrows a buffer. Each may be in use around those before it, so each needs its own.
#[derive(Clone, Copy)]
pub(crate) enum Purpose {
    /// The copies and sums of one task.
    Task,
    /// What the tasks of a call share: a packed factor, or partial sums. A team within a contraction
    /// that has partial sums finds it taken, and allocates.
    Shared,
    /// The operands of products: a contraction's blocks, a chain's intermediate, attention's scores.
    Operands,
}

impl Purpose {
    /// In the order of their numbers.
    #[cfg(feature = "rayon")]
    pub(super) const ALL: [Self; 3] = [Self::Task, Self::Shared, Self::Operands];
}

/// A call whose tasks would share more than this is cut in a way that shares nothing.
pub(crate) const MOST_SHARED_BYTES: usize = 8 << 20;
/// A buffer that is kept starts at this size, so that small products do not each enlarge it.
#[cfg(feature = "std")]
const LEAST_BYTES: usize = 64 << 10;
/// For each purpose. A larger buffer is freed, unless it is blocks for an L2 that is larger too.
#[cfg(feature = "std")]
const KEPT_BYTES: [usize; 3] = [3 << 20, MOST_SHARED_BYTES, 8 << 20];

#[cfg(feature = "std")]
std::thread_local! {
    /// A buffer is moved out while in use, so a nested call finds none and makes its own.
    static IDLE: ManuallyDrop<[Cell<Vec<Line>>; 3]> =
        const { ManuallyDrop::new([const { Cell::new(Vec::new()) }; 3]) };
}

/// The bytes that [`Room::carve`] takes for buffers of these lengths.
#[inline]
pub(crate) fn bytes_for<T, const N: usize>(lens: [usize; N]) -> usize {
    lens.map(lines::<T>).iter().sum::<usize>() * CACHE_LINE
}

#[inline]
fn lines<T>(len: usize) -> usize {
    (len * size_of::<T>()).div_ceil(CACHE_LINE)
}

/// What is left of a [`Scratch`] to make buffers from.
pub(crate) struct Room<'a> {
    next: *mut Line,
    lines: usize,
    scratch: PhantomData<&'a mut Scratch>,
}

impl<'a> Room<'a> {
    /// All of it, for a step whose buffers are not used afterwards.
    #[inline]
    pub fn reborrow(&mut self) -> Room<'_> {
        Room { next: self.next, lines: self.lines, scratch: PhantomData }
    }

    /// Whether a buffer of `len` elements is left.
    #[cfg(jit)]
    pub fn holds<T>(&self, len: usize) -> bool {
        lines::<T>(len) <= self.lines
    }

    /// Uninitialised buffers of the given numbers of elements, each aligned to a cache line.
    #[inline]
    pub fn carve<T, const N: usize>(&mut self, lens: [usize; N]) -> [*mut T; N] {
        let mut starts = [core::ptr::null_mut(); N];
        for index in 0..N {
            let lines = lines::<T>(lens[index]);
            self.lines = self.lines.checked_sub(lines).expect("the call asked for its buffers");
            starts[index] = self.next.cast();
            self.next = self.next.wrapping_add(lines);
        }
        starts
    }

    /// One buffer, with `value` throughout.
    #[inline]
    pub fn filled<T: Copy>(&mut self, len: usize, value: T) -> &'a mut [T] {
        let [start] = self.carve::<T, 1>([len]);
        // SAFETY: the buffer is aligned, ours for as long as the room was, and written before it is viewed.
        unsafe {
            (0..len).for_each(|index| start.add(index).write(value));
            slice::from_raw_parts_mut(start, len)
        }
    }
}

/// The address of a buffer that the tasks of a call share.
pub(crate) struct Shared<T>(*mut T);

// SAFETY: sharing the address is harmless. Whoever follows it does so in an `unsafe` block, and
// answers there for threads writing apart.
unsafe impl<T: Send + Sync> Sync for Shared<T> {}

impl<T> Shared<T> {
    /// Room for `len` elements, for as long as the scratch is held.
    pub fn new(len: usize) -> Result<(Scratch, Self), NoMemory> {
        let mut scratch = Scratch::take(Purpose::Shared, bytes_for::<T, 1>([len]))?;
        let [start] = scratch.room().carve([len]);
        Ok((scratch, Self(start)))
    }

    pub fn at(&self, offset: usize) -> *mut T {
        self.0.wrapping_add(offset)
    }
}

/// A thread's working memory, for as long as it is held.
pub(crate) struct Scratch {
    lines: Vec<Line>,
    needed: usize,
    /// Where it is kept afterwards, if it is.
    #[cfg_attr(not(feature = "std"), expect(dead_code))]
    home: Option<Purpose>,
}

impl Scratch {
    #[inline]
    pub fn take(purpose: Purpose, bytes: usize) -> Result<Self, NoMemory> {
        match bytes.div_ceil(CACHE_LINE) {
            0 => Ok(Self { lines: Vec::new(), needed: 0, home: None }),
            needed => Self::of_lines(purpose, needed),
        }
    }

    /// As much as was asked for.
    #[inline]
    pub fn room(&mut self) -> Room<'_> {
        Room { next: self.lines.as_mut_ptr(), lines: self.needed, scratch: PhantomData }
    }

    #[cfg(feature = "std")]
    fn of_lines(purpose: Purpose, needed: usize) -> Result<Self, NoMemory> {
        let most = KEPT_BYTES[purpose as usize].max(3 * Machine::host().l2) / CACHE_LINE;
        let idle = (needed <= most).then(|| IDLE.try_with(|idle| idle[purpose as usize].take()));
        match idle {
            Some(Ok(lines)) if lines.capacity() >= needed => {
                Ok(Self { lines, needed, home: Some(purpose) })
            }
            Some(Ok(too_few)) => {
                drop(too_few);
                let lines = heap::with_capacity(needed.max(LEAST_BYTES / CACHE_LINE))?;
                let free = || _ = IDLE.try_with(|idle| idle.each_ref().map(Cell::take));
                let home = thread_exit::register(Keeper::Scratch, free).then_some(purpose);
                Ok(Self { lines, needed, home })
            }
            _ => Ok(Self { lines: heap::with_capacity(needed)?, needed, home: None }),
        }
    }

    #[cfg(not(feature = "std"))]
    fn of_lines(_: Purpose, needed: usize) -> Result<Self, NoMemory> {
        Ok(Self { lines: heap::with_capacity(needed)?, needed, home: None })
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
pub(crate) fn pitch<T>(len: usize) -> usize {
    let line = CACHE_LINE / size_of::<T>();
    if len <= 4 * line { len } else { (len.div_ceil(line) | 1) * line }
}
