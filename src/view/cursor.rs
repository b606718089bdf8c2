//! Reads and writes a strided tensor in the contiguous stretches that vectorised loops need.

use core::{mem::MaybeUninit, slice};

use super::{
    MAX_RANK,
    grid::Grid,
    walk::{Axis, Nest, advance, memory_order},
};

/// The most elements that are staged at a time. Three blocks of `f64` fit any L1 cache.
pub(crate) const BLOCK: usize = 512;

/// A run of fewer elements is not worth a loop of its own.
pub(crate) const SHORT_RUN: usize = 16;

/// Where elements that do not lie side by side are put for a kernel.
#[repr(align(64))]
pub(crate) struct Stage<T>([MaybeUninit<T>; BLOCK]);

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

/// The elements of a tensor, in an order in which to visit them.
pub(crate) struct Track<T> {
    pub first: *const T,
    pub loops: Nest<isize>,
}

// SAFETY: sharing the address is harmless. Whoever follows it does so in an `unsafe` block, and
// answers there for threads writing apart.
unsafe impl<T: Send + Sync> Sync for Track<T> {}
// SAFETY: as for a track.
unsafe impl<T: Send + Sync> Sync for Cursor<'_, T> {}

impl<T> Track<T> {
    /// The order is that in which a tensor with strides `lead` goes from low addresses to high, so
    /// tracks with the same `lead` keep in step. `origin` is the element at index zero.
    pub fn new(origin: *const T, shape: &[usize], strides: &[isize], lead: &[isize]) -> Self {
        let mut first = origin;
        let loops = Nest::new(memory_order(lead).map(|axis| {
            let (len, stride) = (shape[axis], strides[axis]);
            if lead[axis] < 0 {
                first = advance(first, stride, len - 1);
            }
            Axis { len, strides: if lead[axis] < 0 { -stride } else { stride } }
        }));
        Self { first, loops }
    }

    /// The innermost loop.
    #[inline]
    pub fn run(&self) -> Axis<isize> {
        self.loops.axes[0]
    }

    /// A cursor that has passed `position` elements, fewer than all.
    #[inline(always)]
    pub fn cursor(&self, position: usize) -> Cursor<'_, T> {
        self.cursor_from(self.first, position)
    }

    /// The same, for a tensor of this layout whose first element is `first`.
    #[inline(always)]
    pub fn cursor_from(&self, first: *const T, mut position: usize) -> Cursor<'_, T> {
        let mut cursor = Cursor { next: first, loops: &self.loops, indices: [0; MAX_RANK] };
        for (index, axis) in cursor.indices.iter_mut().zip(&self.loops.axes) {
            if position == 0 {
                break;
            }
            (*index, position) = (position % axis.len, position / axis.len);
            cursor.next = advance(cursor.next, axis.strides, *index);
        }
        cursor
    }
}

/// A place on a [`Track`]. No method may be asked for more elements than are left.
#[derive(Clone)]
pub(crate) struct Cursor<'a, T> {
    pub next: *const T,
    loops: &'a Nest<isize>,
    indices: [usize; MAX_RANK],
}

impl<T: Copy> Cursor<'_, T> {
    /// The same place in a tensor of this layout, where the next element is `next`.
    #[inline]
    pub fn moved_to(&self, next: *const T) -> Self {
        Self { next, ..*self }
    }

    /// How much of the current run is left.
    #[inline]
    pub fn left(&self) -> usize {
        self.loops.axes[0].len - self.indices[0]
    }

    /// What comes next as a matrix of `cols` columns, which are no more than are left of the run;
    /// and how many rows it has.
    #[inline]
    pub fn rows(&self, cols: usize) -> (Grid<T>, usize) {
        let [run, outer, ..] = self.loops.axes;
        let (row, rows) = match cols == run.len {
            true => (outer.strides, outer.len - self.indices[1]),
            false => (cols as isize * run.strides, self.left() / cols),
        };
        (Grid { origin: self.next, row, col: run.strides }, rows)
    }

    /// Passes `len` elements of the current run, and gives the first.
    #[inline(always)]
    pub fn pass(&mut self, len: usize) -> *const T {
        self.loops.step(&mut self.next, &mut self.indices, len)
    }

    /// Whether the next `len` elements lie in one run with this `stride`.
    #[inline]
    pub fn are_even(&self, len: usize, stride: isize) -> bool {
        len <= self.left() && (self.loops.axes[0].strides == stride || len == 1)
    }

    /// Passes `len` elements, and tells `visitor` the place among them and the address of each, in any
    /// order.
    #[inline(always)]
    pub fn visit(&mut self, len: usize, mut visitor: impl FnMut(usize, *const T)) {
        let (mut done, [Axis { len: cols, strides: stride }, outer, ..]) = (0, self.loops.axes);
        while done < len {
            // Short runs go a column at a time, so that the inner loop is a long one.
            if cols < SHORT_RUN && self.indices[0] == 0 {
                let rows = ((len - done) / cols).min(outer.len - self.indices[1]);
                if rows > cols {
                    for col in 0..cols {
                        let first = advance(self.next, stride, col);
                        (0..rows).for_each(|row| {
                            visitor(done + row * cols + col, advance(first, outer.strides, row))
                        });
                    }
                    self.next = advance(self.next, outer.strides, rows - 1);
                    self.indices[1] += rows - 1;
                    self.pass(cols);
                    done += rows * cols;
                    continue;
                }
            }
            let run = self.left().min(len - done);
            let first = self.pass(run);
            match stride {
                1 => (0..run).for_each(|step| visitor(done + step, first.wrapping_add(step))),
                _ => (0..run).for_each(|step| visitor(done + step, advance(first, stride, step))),
            }
            done += run;
        }
    }

    /// The next `len` elements: where they lie if that is side by side, and otherwise copied.
    ///
    /// # Safety
    /// They must be readable. Unless they lie side by side, `len` must be at most [`BLOCK`].
    #[inline]
    pub unsafe fn read(&mut self, len: usize, stage: &mut Stage<T>) -> *const T {
        if self.are_even(len, 1) {
            return self.pass(len);
        }
        let staged = stage.0[..len].as_mut_ptr().cast::<T>();
        // SAFETY: only the next `len` elements are visited.
        self.visit(len, |place, from| unsafe { staged.add(place).write(*from) });
        stage.as_mut_ptr()
    }

    /// [`Self::read`], for elements that nothing writes.
    ///
    /// # Safety
    /// As for [`Self::read`], and they must not be written while the result is in use.
    #[inline]
    pub unsafe fn slice<'a>(&mut self, len: usize, stage: &'a mut Stage<T>) -> &'a [T] {
        // SAFETY: the caller's promise, and `read` points to `len` initialised elements.
        unsafe { slice::from_raw_parts(self.read(len, stage), len) }
    }

    /// Sets the next `len` elements to `value(0)`, `value(1)` and so on.
    ///
    /// # Safety
    /// They must be writable.
    #[inline]
    pub unsafe fn write(&mut self, len: usize, value: impl Fn(usize) -> T) {
        // SAFETY: only the next `len` elements are visited.
        self.visit(len, |place, to| unsafe { to.cast_mut().write(value(place)) });
    }

    /// Has `kernel` write the next `len` elements side by side: where they lie, or to be copied there.
    ///
    /// # Safety
    /// They must be writable and at most a [`BLOCK`], and `kernel` must write them all.
    #[inline]
    pub unsafe fn write_with(&mut self, len: usize, kernel: impl FnOnce(*mut T)) {
        let (is_direct, mut stage) = (self.are_even(len, 1), Stage::new());
        let results = if is_direct { self.pass(len).cast_mut() } else { stage.as_mut_ptr() };
        kernel(results);
        if !is_direct {
            // SAFETY: the caller's promise.
            unsafe { self.write(len, |place| *results.add(place)) };
        }
    }
}
