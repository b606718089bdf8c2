//! The one strided walker.

use core::{array, mem::MaybeUninit, slice};

use crate::view::MAX_RANK;

/// The most elements that are staged at a time. Three blocks of `f64` fit any L1 cache.
pub(super) const BLOCK: usize = 512;

/// Where elements that do not lie side by side are put for a kernel.
#[repr(align(64))]
pub(super) struct Stage<T>([MaybeUninit<T>; BLOCK]);

impl<T> Stage<T> {
    #[inline]
    pub fn new() -> Self {
        Self([const { MaybeUninit::uninit() }; BLOCK])
    }

    #[inline]
    pub fn as_mut_ptr(&mut self) -> *mut T {
        self.0.as_mut_ptr().cast()
    }
}

/// An order in which to visit the elements of a tensor, with as few axes as can describe it.
/// The innermost axis comes first, and one pass along it is a run.
pub(super) struct Walk {
    /// From the element at index zero to the first that is visited.
    start: isize,
    /// At least one.
    rank: usize,
    lens: [usize; MAX_RANK],
    strides: [isize; MAX_RANK],
}

impl Walk {
    /// The walk in which a tensor with strides `lead` is visited from low addresses to high.
    /// Walks with the same `shape` and `lead` visit the same indices in the same order.
    pub fn new(shape: &[usize], strides: &[isize], lead: &[isize]) -> Self {
        let mut order: [usize; MAX_RANK] = array::from_fn(|axis| axis);
        let order = &mut order[..shape.len()];
        // Repeats go outermost, where they do not break up the runs.
        order.sort_unstable_by_key(|&axis| (lead[axis] == 0, lead[axis].unsigned_abs(), axis));

        let mut walk = Self { start: 0, rank: 0, lens: [1; MAX_RANK], strides: [0; MAX_RANK] };
        for &axis in order.iter().filter(|&&axis| shape[axis] != 1) {
            let (len, mut stride) = (shape[axis], strides[axis]);
            if lead[axis] < 0 {
                walk.start += (len as isize - 1) * stride;
                stride = -stride;
            }
            match walk.rank.checked_sub(1) {
                Some(last) if walk.span(last) == stride => walk.lens[last] *= len,
                _ => {
                    (walk.lens[walk.rank], walk.strides[walk.rank]) = (len, stride);
                    walk.rank += 1;
                }
            }
        }
        walk.rank = walk.rank.max(1);
        walk
    }

    /// How far a whole pass along `axis` moves.
    #[inline]
    fn span(&self, axis: usize) -> isize {
        self.lens[axis] as isize * self.strides[axis]
    }

    /// The number of elements.
    pub fn count(&self) -> usize {
        self.lens.iter().product()
    }

    /// The length of a run.
    #[inline]
    pub fn run(&self) -> usize {
        self.lens[0]
    }

    /// The stride within a run.
    #[inline]
    pub fn stride(&self) -> isize {
        self.strides[0]
    }

    /// A cursor that has passed `position` elements, fewer than all.
    #[inline(always)]
    pub fn cursor(&self, mut position: usize) -> Cursor<'_> {
        let mut cursor = Cursor { walk: self, offset: self.start, index: [0; MAX_RANK] };
        let mut axis = 0;
        while position > 0 {
            cursor.index[axis] = position % self.lens[axis];
            cursor.offset += cursor.index[axis] as isize * self.strides[axis];
            position /= self.lens[axis];
            axis += 1;
        }
        cursor
    }
}

/// A place in a [`Walk`]. No method may be asked for more elements than are left.
#[derive(Clone)]
pub(super) struct Cursor<'a> {
    walk: &'a Walk,
    offset: isize,
    index: [usize; MAX_RANK],
}

impl Cursor<'_> {
    /// From the element at index zero to the next one.
    #[inline]
    pub fn offset(&self) -> isize {
        self.offset
    }

    /// How much of the current run is left.
    #[inline]
    pub fn left(&self) -> usize {
        self.walk.run() - self.index[0]
    }

    /// Passes the next `len` elements and gives the offset of the first, but only if they lie in
    /// one run with this `stride`.
    #[inline]
    pub fn take(&mut self, len: usize, stride: isize) -> Option<isize> {
        let offset = self.offset;
        (len <= self.left() && (self.walk.stride() == stride || len == 1)).then(|| {
            self.advance(len);
            offset
        })
    }

    /// How many stretches of `len` elements, no more than are left of the run, come next at even
    /// distances; and that distance.
    #[inline]
    pub fn rows(&self, len: usize) -> (usize, isize) {
        match len == self.walk.run() {
            true => (self.walk.lens[1] - self.index[1], self.walk.strides[1]),
            false => (self.left() / len, len as isize * self.walk.stride()),
        }
    }

    /// Passes `len` elements.
    #[inline]
    pub fn skip(&mut self, len: usize) {
        self.visit(len, |_, _| {});
    }

    /// The next `len` elements: where they lie if that is side by side, and otherwise copied.
    ///
    /// # Safety
    /// They must be readable from `origin`. Unless they lie side by side, `len` must be at most
    /// [`BLOCK`].
    #[inline]
    pub unsafe fn read<T: Copy>(
        &mut self,
        origin: *const T,
        len: usize,
        stage: &mut Stage<T>,
    ) -> *const T {
        if let Some(offset) = self.take(len, 1) {
            return origin.wrapping_offset(offset);
        }
        let staged = &mut stage.0[..len];
        // SAFETY: only the next `len` elements are visited.
        self.visit(len, |place, offset| _ = staged[place].write(unsafe { *origin.offset(offset) }));
        stage.as_mut_ptr()
    }

    /// [`Self::read`], for elements that nothing writes.
    ///
    /// # Safety
    /// As for [`Self::read`], and they must not be written while the result is in use.
    #[inline]
    pub unsafe fn slice<'a, T: Copy>(
        &mut self,
        origin: *const T,
        len: usize,
        stage: &'a mut Stage<T>,
    ) -> &'a [T] {
        // SAFETY: the caller's promise, and `read` points to `len` initialised elements.
        unsafe { slice::from_raw_parts(self.read(origin, len, stage), len) }
    }

    /// Sets the next `len` elements to `value(0)`, `value(1)` and so on.
    ///
    /// # Safety
    /// They must be writable from `origin`.
    #[inline]
    pub unsafe fn write<T>(&mut self, origin: *mut T, len: usize, value: impl Fn(usize) -> T) {
        // SAFETY: only the next `len` elements are visited.
        self.visit(len, |place, offset| unsafe { origin.offset(offset).write(value(place)) });
    }

    /// Passes `len` elements, and tells `visitor` the place among them and the offset of each.
    #[inline(always)]
    pub fn visit(&mut self, len: usize, mut visitor: impl FnMut(usize, isize)) {
        let mut done = 0;
        while done < len {
            let (run, offset, stride) =
                (self.left().min(len - done), self.offset, self.walk.stride());
            for step in 0..run {
                visitor(done + step, offset + step as isize * stride);
            }
            self.advance(run);
            done += run;
        }
    }

    /// Passes `len` elements of the current run.
    #[inline(always)]
    fn advance(&mut self, len: usize) {
        let walk = self.walk;
        self.index[0] += len;
        self.offset += len as isize * walk.stride();
        for axis in 1..walk.rank {
            if self.index[axis - 1] < walk.lens[axis - 1] {
                break;
            }
            self.index[axis - 1] = 0;
            self.index[axis] += 1;
            self.offset += walk.strides[axis] - walk.span(axis - 1);
        }
    }
}
