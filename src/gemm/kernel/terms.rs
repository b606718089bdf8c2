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

/// They are valid if `next` leads to `left` terms, and each jump but the last to valid factors.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Terms {
    next: *const Term,
    left: usize,
    /// The bytes of a later A and B that fall to each row of C.
    shares: [usize; 2],
}

// SAFETY: the list is only read, in `unsafe` blocks that answer for it being there.
unsafe impl Send for Terms {}
// SAFETY: likewise.
unsafe impl Sync for Terms {}

impl Terms {
    /// The kernel's own A and B are all.
    pub const NONE: Self = Self { next: ptr::null(), left: 0, shares: [0; 2] };

    pub fn new(terms: &[Term], shares: [usize; 2]) -> Self {
        Self { next: terms.as_ptr(), left: terms.len(), shares }
    }

    /// Ends a term for a tile that prefetches for these `rows`. Returns the jump to the next, if any.
    ///
    /// # Safety
    /// The terms must be valid.
    #[cfg_attr(optimised, inline(always))]
    pub(super) unsafe fn finish(&mut self, rows: Range<usize>) -> Option<[isize; 2]> {
        self.left = self.left.checked_sub(1)?;
        // SAFETY: one was left.
        let Term { jump, later } = unsafe { self.next.read() };
        self.next = self.next.wrapping_add(1);
        for factor in 0..2 {
            let [mut line, end] = [rows.start, rows.end]
                .map(|row| later[factor].wrapping_add(row * self.shares[factor]));
            while line < end {
                prefetch(line);
                line = line.wrapping_add(CACHE_LINE);
            }
        }
        (self.left > 0).then_some(jump)
    }
}
