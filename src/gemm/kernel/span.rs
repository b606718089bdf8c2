//! How the vectors of a tile lie in a row of memory.

#[cfg(x86_simd)]
use crate::simd::Permute;
use crate::{
    number::Number,
    problem::advance,
    simd::{MOST_LANES, Simd, upto},
};

/// # Safety
/// For both methods: the processor must have `S`, and the span's columns of the row must be valid
/// to access, `stride` apart.
pub(super) trait Span<S: Simd>: Copy {
    unsafe fn load(self, row: *const S::Lane, stride: isize, vector: usize) -> S;
    unsafe fn store(self, row: *mut S::Lane, stride: isize, vector: usize, value: S);
}

/// `width` contiguous columns. The last vector moves back until it ends with them, and computes a
/// few elements a second time, to the same bits. A `PARTIAL` span is narrower than its one vector.
///
/// ```text
/// columns   0 1 2 3 4 5 6 7 8 9
/// vectors  [0 0 0 0|1 1 1 1]
///                      [2 2 2 2]
/// ```
#[derive(Clone, Copy)]
pub(super) struct Contiguous<const VECTORS: usize, const PARTIAL: bool> {
    pub width: usize,
}

impl<const VECTORS: usize, const PARTIAL: bool> Contiguous<VECTORS, PARTIAL> {
    /// The column at which a vector starts.
    #[cfg_attr(optimised, inline(always))]
    pub fn start<S: Simd>(self, vector: usize) -> usize {
        if VECTORS > 1 && vector + 1 == VECTORS { self.width - S::LANES } else { vector * S::LANES }
    }

    /// Whether spans like this one can cover `cols` columns: all whole but the last, which lacks
    /// less than a vector.
    pub fn tiles<S: Simd>(cols: usize) -> bool {
        match (PARTIAL, VECTORS) {
            (true, _) => (S::HALF..=S::LANES).contains(&cols),
            (false, 1) => cols == S::LANES,
            (false, _) => cols.div_ceil(S::LANES).is_multiple_of(VECTORS),
        }
    }
}

impl<S: Simd, const VECTORS: usize, const PARTIAL: bool> Span<S> for Contiguous<VECTORS, PARTIAL> {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn load(self, row: *const S::Lane, _: isize, vector: usize) -> S {
        // SAFETY: no vector passes the span's width.
        unsafe {
            match PARTIAL {
                true => S::load_partial(row, self.width),
                false => S::load(row.add(self.start::<S>(vector))),
            }
        }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store(self, row: *mut S::Lane, _: isize, vector: usize, value: S) {
        // SAFETY: no vector passes the span's width.
        unsafe {
            match PARTIAL {
                true => value.store_partial(row, self.width),
                false => value.store(row.add(self.start::<S>(vector))),
            }
        }
    }
}

/// One whole vector.
pub(super) const WHOLE: Contiguous<1, false> = Contiguous { width: 0 };

/// Whole vectors, each of which starts a row of its own.
#[derive(Clone, Copy)]
pub(super) struct Apart;

impl<S: Simd> Span<S> for Apart {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn load(self, row: *const S::Lane, _: isize, _: usize) -> S {
        // SAFETY: the vector is the span's columns.
        unsafe { S::load(row) }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store(self, row: *mut S::Lane, _: isize, _: usize, value: S) {
        // SAFETY: the vector is the span's columns.
        unsafe { value.store(row) }
    }
}

/// The first `count` lanes of one vector, fewer than all.
#[derive(Clone, Copy)]
pub(super) struct Leading {
    pub count: usize,
}

impl<S: Simd> Span<S> for Leading {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn load(self, row: *const S::Lane, _: isize, _: usize) -> S {
        // SAFETY: those lanes are the span's columns.
        unsafe { S::load_first(row, self.count) }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store(self, row: *mut S::Lane, _: isize, _: usize, value: S) {
        // SAFETY: those lanes are the span's columns.
        unsafe { value.store_first(row, self.count) }
    }
}

/// The same, or all of them, with any stride.
#[derive(Clone, Copy)]
pub(super) struct Scattered {
    pub count: usize,
}

impl<S: Simd> Span<S> for Scattered {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn load(self, row: *const S::Lane, stride: isize, _: usize) -> S {
        let mut lanes = [S::Lane::ZERO; MOST_LANES];
        // SAFETY: only the span's columns are read; the lanes past them repeat the last.
        unsafe {
            for lane in upto(S::LANES) {
                lanes[lane] = *advance(row, stride, lane.min(self.count - 1));
            }
            S::load(lanes.as_ptr())
        }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store(self, row: *mut S::Lane, stride: isize, _: usize, value: S) {
        let mut lanes = [S::Lane::ZERO; MOST_LANES];
        // SAFETY: only the span's columns are written.
        unsafe {
            value.store(lanes.as_mut_ptr());
            for lane in upto(S::LANES) {
                if lane < self.count {
                    advance(row, stride, lane).cast_mut().write(lanes[lane]);
                }
            }
        }
    }
}

/// Half a vector at the row's start, and the other half `gap` elements further.
#[cfg(x86_simd)]
#[derive(Clone, Copy)]
pub(super) struct Halves {
    pub gap: isize,
}

#[cfg(x86_simd)]
impl<S: Simd> Span<S> for Halves {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn load(self, row: *const S::Lane, _: isize, _: usize) -> S {
        // SAFETY: the two halves are the span's columns.
        unsafe { S::load_halves(row, row.offset(self.gap)) }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store(self, row: *mut S::Lane, _: isize, _: usize, value: S) {
        // SAFETY: the two halves are the span's columns.
        unsafe { value.store_halves(row, row.offset(self.gap)) }
    }
}

/// The lanes of one vector that a mask names.
#[cfg(x86_simd)]
#[derive(Clone, Copy)]
pub(super) struct Masked {
    pub lanes: u16,
}

#[cfg(x86_simd)]
impl<S: Permute> Span<S> for Masked {
    #[cfg_attr(optimised, inline(always))]
    unsafe fn load(self, row: *const S::Lane, _: isize, _: usize) -> S {
        // SAFETY: those lanes are the span's columns.
        unsafe { S::load_masked(row, self.lanes) }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn store(self, row: *mut S::Lane, _: isize, _: usize, value: S) {
        // SAFETY: those lanes are the span's columns.
        unsafe { value.store_masked(row, self.lanes) }
    }
}
