//! All that is decided about a narrow product before its threads are. It always has the staged
//! driver.

use super::{Staging, Summation};
use crate::{
    gemm::{family::narrow::Kernels, kernel::narrow::block_bytes},
    options::Isa,
    problem::Encoding,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Method {
    /// Exact 8-bit products.
    Bytes { packs_b: bool },
    /// A is rounded to `bf16`.
    Pairs,
    /// Weights are dequantised in the tile's registers.
    Exact(Encoding),
    /// Weights are dequantised into panels, for the tiles of `f32`.
    Expanded(Encoding),
    /// A is rounded to 8 bits, in blocks of this many steps.
    Rounded(Encoding, usize),
}

#[derive(Clone, Copy)]
pub(crate) struct Strategy {
    pub isa: Isa,
    /// Within `isa`, they differ by the processor's dot instructions.
    pub kernels: &'static Kernels,
    pub method: Method,
    pub(in crate::gemm) staging: Staging,
    pub(in crate::gemm) summation: Summation,
    /// The steps of A that are packed at once: whole blocks along k.
    pub packed_depth: usize,
}

impl Strategy {
    /// Of an element of B.
    pub fn bits(&self) -> usize {
        match self.method {
            Method::Bytes { .. } => 8,
            Method::Pairs => 16,
            Method::Exact(form) | Method::Expanded(form) | Method::Rounded(form, _) => form.bits,
        }
    }

    /// The bytes that `steps` take in a packed row of A. They add up at multiples of 32 steps.
    #[inline]
    pub fn packed_bytes(&self, steps: usize) -> usize {
        let widens = self.kernels.widens && self.bits() == 8;
        match self.method {
            Method::Bytes { .. } => steps.next_multiple_of(4) << u32::from(widens),
            Method::Pairs => 2 * steps.next_multiple_of(16),
            Method::Exact(_) => 4 * steps,
            Method::Expanded(_) => 0,
            Method::Rounded(_, block) => steps.div_ceil(block) * block_bytes(block, widens),
        }
    }

    /// Text for diagnosis.
    pub fn name(&self) -> &'static str {
        match self.method {
            Method::Bytes { .. } => "8-bit dot products",
            Method::Pairs => "bf16 pairs on packed B",
            Method::Exact(_) => "dequantising tiles",
            Method::Expanded(_) => "tiles, dequantising B",
            Method::Rounded(..) => "8-bit dot products, rounding A",
        }
    }
}
