//! A list of products that a tile adds up in its registers, as if their factors lay end to end along k.

use core::{ops::Range, ptr};

use crate::simd::{CACHE_LINE, prefetch};

/// What a tile does when it has added one product.
#[derive(Clone, Copy)]
pub(crate) struct Term {
    /// It moves from the last step along k of A and of B to one before the first of the next.
    pub jump: [isize; 2],
    /// It prefetches its share of a later A and B.
    pub later: [*const u8; 2],
}

/// They are valid if `first` leads to `len` terms, and each jump but the last to valid factors.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Terms {
    first: *const Term,
    len: usize,
    /// The bytes of a later A and B that fall to each row of C.
    shares: [usize; 2],
}

// SAFETY: the list is only read, in `unsafe` blocks that answer for it being there.
unsafe impl Send for Terms {}
// SAFETY: likewise.
unsafe impl Sync for Terms {}

impl Terms {
    /// The kernel's own A and B are all.
    pub const NONE: Self = Self { first: ptr::null(), len: 0, shares: [0; 2] };

    pub fn new(terms: &[Term], shares: [usize; 2]) -> Self {
        Self { first: terms.as_ptr(), len: terms.len(), shares }
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn are_none(&self) -> bool {
        self.len == 0
    }

    /// Ends a `term` for a tile that prefetches for these `rows`. Returns the jump to the next, if any.
    ///
    /// # Safety
    /// The terms must be valid, and have this one.
    #[cfg_attr(optimised, inline(always))]
    pub(super) unsafe fn finish(&self, term: usize, rows: Range<usize>) -> Option<[isize; 2]> {
        // SAFETY: the conditions are the same.
        let Term { jump, later } = unsafe { self.first.add(term).read() };
        for factor in 0..2 {
            let [mut line, end] = [rows.start, rows.end]
                .map(|row| later[factor].wrapping_add(row * self.shares[factor]));
            while line < end {
                prefetch(line);
                line = line.wrapping_add(CACHE_LINE);
            }
        }
        (term + 1 < self.len).then_some(jump)
    }
}
