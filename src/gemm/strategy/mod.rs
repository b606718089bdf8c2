//! All that is decided about a product before its threads are. The bits of the result follow from
//! it, however the output is cut.

#[cfg(feature = "mixed")]
pub(crate) mod narrow;

use super::kernel::Prefetch;
use crate::{options::Isa, problem::Problem, simd::MOST_LANES};

/// The room that the direct driver has on the stack for copies of B, in bytes.
pub(super) const STACK_PANEL_BYTES: usize = 8 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Strategy {
    pub isa: Isa,

    pub(super) driver: Driver,
    pub(super) kernel: MicroKernel,
    /// Of the vectors that run along the rows of B.
    pub(super) lanes: usize,
    /// Blocks of columns are multiples of this, or are the last and no narrower.
    pub(super) col_grain: usize,
    /// The same for the parts of threads.
    pub(super) part_cols: usize,
    pub(super) b: AccessToB,
    /// A part with no more rows reads B where it lies, since they would not repay its copy.
    pub(super) most_rows_in_place: usize,
    /// A is copied, so that it is wide, contiguous along k and conjugated as the kernel needs.
    pub(super) pack_a: bool,
    /// The kernels leave bare sums, and a pass applies all of the epilogue.
    pub(super) defers_epilogue: bool,
    pub(super) blocks: Blocks,
    pub(super) summation: Summation,
    pub(super) prefetch: Prefetch,
}

/// The loops around the micro-kernel.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Driver {
    /// There is no product to form.
    EpilogueOnly,
    /// An item is one block. With `spills`, a row narrower than a vector is stored as a whole one
    /// and mended by the next row.
    Direct {
        spills: bool,
    },
    Blocked,
    /// The blocked loops sum into scratch memory, which a pass of the epilogue then stores.
    Staged(Staging),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum MicroKernel {
    Tile,
    SmallK,
    Permuted,
    Square2,
    Square4,
    Gemv,
    Dot,
    Dots,
    QuadDots,
    Interleaved,
}

impl MicroKernel {
    #[cfg_attr(optimised, inline(always))]
    pub fn runs_along_k(self) -> bool {
        matches!(self, Self::Dot | Self::Dots | Self::QuadDots)
    }

    /// It needs the rows of the output to be contiguous.
    #[cfg_attr(optimised, inline(always))]
    pub fn stores_rows(self) -> bool {
        !self.runs_along_k() && self != Self::Interleaved
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum AccessToB {
    InPlace,
    /// In place, a panel at a time, with the next one prefetched.
    Streamed,
    /// In the panels that were made before the call.
    Prepacked,
    /// Through a wide copy of each block, in panels.
    Packed,
}

impl AccessToB {
    #[cfg_attr(optimised, inline(always))]
    pub fn is_in_panels(self) -> bool {
        matches!(self, Self::Prepacked | Self::Packed)
    }
}

/// The sizes of the blocks that change no bit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Blocks {
    /// The items that are taken together.
    pub items: usize,
    pub mc: usize,
    pub nc: usize,
    /// The columns that get all of k before the next ones do.
    pub cached_cols: usize,
    /// How many blocks of columns get a pass of the epilogue together.
    pub per_pass: usize,
}

/// The order in which an element's terms are added. The micro-kernel sums a block of `kc` terms,
/// blocks are added in turn into a partial sum, and those in turn into the result. Each step of a
/// summed batch starts a new block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Summation {
    pub kc: usize,
    /// Only the staged driver has more than one partial sum.
    pub blocks_per_sum: usize,
    /// An item's output is small enough for threads to keep each partial sum in a matrix of its own.
    pub is_shared_out: bool,
    /// How many partial sums go to a kernel together, as its items. If several, each is one block, and
    /// no factor is copied.
    pub abreast: usize,
}

impl Summation {
    /// One running sum of blocks.
    #[cfg_attr(optimised, inline(always))]
    pub fn in_blocks_of(kc: usize) -> Self {
        Self { kc, blocks_per_sum: usize::MAX, is_shared_out: false, abreast: 1 }
    }

    /// How many blocks the sum of an element has.
    #[inline]
    pub fn blocks<W>(&self, problem: &Problem<W>) -> usize {
        problem.depth.len.div_ceil(self.kc).saturating_mul(problem.summed.len)
    }
}

/// How much of the output is summed over all of k at a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Staging {
    pub items: usize,
    pub rows: usize,
    pub cols: usize,
    /// Fewer columns than this join the block before them.
    pub fewest_cols: usize,
    /// The kernels write each row of sums up to a multiple of this.
    pub padding: usize,
}

impl Strategy {
    /// An item may be cut into parts of at least these rows and columns, at multiples of the
    /// columns.
    pub fn grain(&self) -> [usize; 2] {
        [12, self.part_cols]
    }

    /// The most steps along k that the output gets each time that it is written.
    pub fn depth_of_pass(&self) -> usize {
        if matches!(self.driver, Driver::Staged(_)) { usize::MAX } else { self.summation.kc }
    }

    /// Runs of fewer items than this would leave lanes empty.
    pub fn item_grain(&self) -> usize {
        if self.kernel == MicroKernel::Interleaved { MOST_LANES } else { 1 }
    }

    /// Whether a task has to make its own copy of A, and of B.
    pub fn copies(&self) -> [bool; 2] {
        [self.pack_a, self.b == AccessToB::Packed && self.most_rows_in_place == 0]
    }

    /// Text for diagnosis.
    pub fn name(&self) -> &'static str {
        use {AccessToB::*, MicroKernel::*};

        macro_rules! name {
            ($text:literal) => {
                match self.driver {
                    Driver::EpilogueOnly => "no product",

                    Driver::Staged(_) => concat!("staged: ", $text),

                    _ => $text,
                }
            };
        }
        match (self.kernel, self.b) {
            (Tile, InPlace) => name!("tiles"),
            (Tile, Streamed) => name!("tiles, streaming B"),
            (Tile, Prepacked) => name!("tiles on packed B"),
            (Tile, Packed) => name!("tiles, packing B"),
            (SmallK, Packed) => name!("small k, packing B"),
            (SmallK, _) => name!("small k"),
            (Permuted, _) => name!("permutes"),
            (Square2 | Square4, _) => name!("small squares"),
            (Interleaved, _) => name!("interleaved items"),
            (Gemv, _) => name!("gemv"),
            (Dot, _) => name!("one dot product"),
            (Dots, _) => name!("dot products"),
            (QuadDots, _) => name!("dot products in quads"),
        }
    }
}
