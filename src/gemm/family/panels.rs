//! The layout of a packed B.

use super::Kernels;
use crate::{
    gemm::kernel::{KernelArgs, PackArgs},
    number::Stored,
};

/// Panels of `width` columns, each with all of the depth, one after another. A ragged last vector
/// holds the last columns, as a tile would load them from a plain row. For vectors of two lanes,
/// panels of two vectors, and a B of 2 by 7:
///
/// ```text
/// b00 b01 b02 b03 | b10 b11 b12 b13 || b04 b05 b05 b06 | b14 b15 b15 b16
/// ```
#[derive(Clone, Copy, Debug)]
pub(crate) struct PanelLayout {
    pub depth: usize,
    pub cols: usize,
    /// A power of two.
    pub width: usize,
}

impl PanelLayout {
    #[cfg_attr(optimised, inline(always))]
    pub fn new<B: Stored>(kernels: &Kernels<B>, depth: usize, cols: usize) -> Self {
        Self { depth, cols, width: kernels.width() }
    }

    /// The elements that it takes, saturating.
    #[cfg_attr(optimised, inline(always))]
    pub fn len(&self) -> usize {
        (self.cols.saturating_add(self.width - 1) & !(self.width - 1)).saturating_mul(self.depth)
    }

    /// Along k and along n. The second holds only from panel to panel.
    #[cfg_attr(optimised, inline(always))]
    pub fn strides(&self) -> [isize; 2] {
        [self.width as isize, self.depth as isize]
    }

    /// The copy of `items` matrices that have the strides `from`: along k, along n and between
    /// items.
    #[cfg_attr(optimised, inline(always))]
    pub fn pack_args(&self, from: [isize; 3], items: usize, prefetch: bool) -> PackArgs {
        let [step, col] = self.strides();
        let to = [step, col, self.len() as isize];
        PackArgs {
            rows: self.depth,
            cols: self.cols,
            items,
            from,
            to,
            whole_vectors: true,
            prefetch,
        }
    }

    /// Gives `args` the strides of that copy. A shared B stays shared.
    #[cfg_attr(optimised, inline(always))]
    pub fn read_by<L>(&self, args: &mut KernelArgs<L>) {
        args.packed = true;
        [args.step.b, args.col.b] = self.strides();
        if args.item.b != 0 {
            args.item.b = self.len() as isize;
        }
    }
}
