//! Kernels that are generated at run time for one shape, in `f32` or `f64` on x86-64.
//!
//! One holds the loop over items, has a constant for every address, and keeps a small B in
//! registers. It adds the terms of an element in the order of the static kernel that it stands in
//! for, so whether it exists never shows in a result.
//!
//! From the top down: `registry` keeps kernels, `kernel` with `tiles`, `dots`, `permutes` and `epilogue`
//! writes one, `tiling` chooses its tiles, `writer` has its loops, and `assembler` its bytes.

mod assembler;
mod descriptor;
mod dots;
mod epilogue;
mod kernel;
mod permutes;
mod registry;
#[cfg(test)]
mod tests;
mod tiles;
mod tiling;
mod writer;

pub(super) use descriptor::{Descriptor, Method, PANEL_BYTES};
use descriptor::{Frame, Stream};
pub(super) use registry::stop_generating;

use crate::{number::Number, problem::Pointers, simd::Stage};

/// A kernel, and its alpha and beta.
#[derive(Clone, Copy)]
pub(crate) struct Generated {
    code: registry::Code,
    copies_b: bool,
    /// It computes `C' = B' A'`, and so takes the factors the other way round.
    pub(super) swaps: bool,
    scalars: [u64; 2],
}

impl Generated {
    /// The kernel for `descriptor`, if it exists, or if it is worth making now that it would save so
    /// many more `cycles`.
    #[inline]
    pub(super) fn find(descriptor: &Descriptor, cycles: f32) -> Option<Self> {
        let code = registry::find(descriptor, cycles as u32)?;
        Some(Self { code, copies_b: descriptor.copies_b, swaps: false, scalars: [0; 2] })
    }

    /// `W` is the kernel's type of element.
    #[inline]
    pub fn rescale<W: Number>(&mut self, alpha: W, beta: W) {
        assert!(size_of::<W>() <= 8 && align_of::<W>() <= 8);
        // SAFETY: both fit, and no number has padding.
        unsafe { self.scalars.as_mut_ptr().cast::<[W; 2]>().write([alpha, beta]) };
    }

    /// # Safety
    /// The processor must have the descriptor's vectors, and `at` must be valid for `items` of its
    /// items, which are not none.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run<A, B, C>(&self, at: &Pointers<A, B, C>, items: usize) {
        #[inline(never)]
        unsafe fn with_panel(code: registry::Code, frame: &mut Frame) {
            let mut panel = Stage::<u8, PANEL_BYTES>::new();
            frame.starts[Stream::Panel as usize] = panel.as_mut_ptr();
            // SAFETY: the conditions are the same.
            unsafe { code(frame) }
        }

        static MASKS: [i32; 16] = [-1, -1, -1, -1, -1, -1, -1, -1, 0, 0, 0, 0, 0, 0, 0, 0];
        let Pointers { a, b, c, input, bias, .. } = at.cast::<u8, u8, u8>();
        let [a, b] = if self.swaps { [b, a] } else { [a, b] };
        let starts = [a, b, c, input, bias, core::ptr::null()];
        let frame = &mut Frame { starts, items, masks: &MASKS, scalars: self.scalars };
        // SAFETY: a kernel touches only what its descriptor names, and the panel.
        unsafe { if self.copies_b { with_panel(self.code, frame) } else { (self.code)(frame) } }
    }
}
