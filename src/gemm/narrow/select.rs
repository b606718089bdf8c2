//! The one place that decides how a narrow product is computed.

use half::bf16;

use super::{
    family::{Kernels, PairKernels},
    kernel::block_bytes,
    strips::PANEL,
};
use crate::{
    gemm::{
        family::Factor,
        select::{INVARIANT_PACKED_BLOCK, even_block},
    },
    machine::{Machine, Microarchitecture},
    options::Isa,
    parallel::{Extent, Work},
    problem::{Encoding, Problem, bytes::ByteProblem},
};

/// The most steps along k that are packed at once, so that scratch memory is bounded.
const LONGEST_SPAN: usize = 16 << 10;
/// The most terms of one running `f32` sum.
const LONGEST_BLOCK: usize = 4096;
/// The most blocks in such a sum, as in a dense product.
const MOST_BLOCKS: usize = 256;
/// The most products of bytes that surely fit `i32`.
const MOST_BYTE_TERMS: usize = 1 << 16;
/// Rows are cut at multiples of this, which suits the height of every tile.
const ROW_GRAIN: usize = 12;
/// Blocks along k are multiples of this, and so of a word and of a block of rounded activations.
const DEPTH_GRAIN: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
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

/// The sizes of the blocks. Only `span` and `kc` have a bearing on the bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Blocks {
    pub mc: usize,
    /// Whole panels.
    pub nc: usize,
    /// The steps of A that are packed at once, and those of them that one call of a tile takes.
    pub span: usize,
    pub kc: usize,
}

/// All that is decided about a narrow product before its threads are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Strategy {
    pub isa: Isa,
    pub(super) method: Method,
    pub(super) blocks: Blocks,
    /// For sums that four bytes cannot hold: after how many blocks they are carried into an `f64`.
    pub(super) carries_after: Option<usize>,
}

impl Strategy {
    pub fn for_bytes(problem: &ByteProblem, isa: Isa) -> Self {
        let sides = [problem.rows.len, problem.cols.len, problem.depth.len];
        let method = Method::Bytes { packs_b: !problem.b_is_packed };
        let strategy = Self::new(method, sides, None, isa, Machine::host());
        let carries_after = problem.has_long_sums.then(|| MOST_BYTE_TERMS / strategy.blocks.kc);
        Self { carries_after, ..strategy }
    }

    /// With `approximate`, A may be rounded.
    pub fn for_weights(
        problem: &Problem<f32>,
        encoding: Encoding,
        approximate: bool,
        isa: Isa,
    ) -> Self {
        // Each tile dequantises anew, which costs the less the taller it is.
        let kernels = Kernels::of(isa);
        let tallest = kernels.weights(encoding.bits).exact.len();
        // Portable tiles would neither keep up with those of `isa`, nor round as they do.
        let has_tiles = kernels.isa != Isa::Portable || isa == Isa::Portable;
        let method = if approximate {
            Method::Rounded(encoding, if encoding.group.is_multiple_of(32) { 32 } else { 16 })
        } else if has_tiles && problem.rows.len <= tallest * (tallest / 2).max(1) {
            Method::Exact(encoding)
        } else {
            Method::Expanded(encoding)
        };
        Self::for_floats(method, problem, isa)
    }

    /// For a B of `bf16` where A may be rounded, if B is packed for a processor that gains by it.
    pub fn for_pairs(problem: &Problem<f32>) -> Option<Self> {
        let isa = problem.packed_for.filter(|&isa| PairKernels::of(isa).is_some())?;
        let n = problem.cols.len;
        // Intel's cores take longer over the instruction than over its two FMAs.
        let gains = Machine::host().family != Microarchitecture::Intel && n >= PANEL;
        (gains && bf16::kernels(isa).fitting(n).width() == PANEL)
            .then(|| Self::for_floats(Method::Pairs, problem, isa))
    }

    fn for_floats(method: Method, problem: &Problem<f32>, isa: Isa) -> Self {
        let sides = [problem.rows.len, problem.cols.len, problem.depth.len];
        let depth_block = problem.is_batch_invariant.then_some(INVARIANT_PACKED_BLOCK);
        let strategy = Self::new(method, sides, depth_block, isa, Machine::host());
        let blocks = sides[2].div_ceil(strategy.blocks.kc).saturating_mul(problem.summed.len);
        Self { carries_after: (blocks > MOST_BLOCKS).then_some(MOST_BLOCKS), ..strategy }
    }

    /// `kc` follows from the caches, unless `depth_block` sets it.
    fn new(
        method: Method,
        sides: [usize; 3],
        depth_block: Option<usize>,
        isa: Isa,
        machine: &Machine,
    ) -> Self {
        let [m, n, k] = sides.map(|len| len.max(1));
        let blocks = Blocks { mc: m, nc: n, span: k, kc: k };
        let mut strategy = Self { isa, method, blocks, carries_after: None };
        let span = even_block(k, LONGEST_SPAN, DEPTH_GRAIN);
        let (mc, nc, kc) = if let Method::Expanded(_) = method {
            // The panels and the sums each take a quarter of L2, and each block of rows expands anew.
            let side = (machine.l2 / 16).isqrt();
            let kc = depth_block.unwrap_or(side);
            ((2 * side / 12 * 12).min(m), side * side / kc, kc)
        } else {
            // A panel of B stays in L2 while the block of A, which is there too, passes it.
            let rows = (machine.l2 / 4 / strategy.packed_bytes(span)).clamp(12, 192);
            let mc = (rows / 12 * 12).min(m);
            let kc = depth_block
                .unwrap_or((machine.l2 / 4 / PANEL * 8 / strategy.bits()).min(LONGEST_BLOCK));
            // The sums stay in L2, unless A is packed again for each block of columns.
            let nc = if span < k { 1024 } else { (machine.l2 / 32 / mc).max(PANEL) };
            match method {
                Method::Bytes { packs_b: true } => (mc, nc.min(256), machine.l2 / 8 / nc.min(256)),
                _ => (mc, nc, kc),
            }
        };
        let nc = (nc / PANEL).clamp(1, n.div_ceil(PANEL)) * PANEL;
        strategy.blocks = Blocks { mc, nc, span, kc: even_block(span, kc, DEPTH_GRAIN) };
        strategy
    }

    /// Of an element of B.
    fn bits(&self) -> usize {
        match self.method {
            Method::Bytes { .. } => 8,
            Method::Pairs => 16,
            Method::Exact(form) | Method::Expanded(form) | Method::Rounded(form, _) => form.bits,
        }
    }

    /// The bytes that `steps` take in a packed row of A. They add up at multiples of 32 steps.
    #[inline]
    pub(super) fn packed_bytes(&self, steps: usize) -> usize {
        let widens = || Kernels::of(self.isa).widens && self.bits() == 8;
        match self.method {
            Method::Bytes { .. } => steps.next_multiple_of(4) << u32::from(widens()),
            Method::Pairs => 2 * steps.next_multiple_of(16),
            Method::Exact(_) => 4 * steps,
            Method::Expanded(_) => 0,
            Method::Rounded(_, block) => steps.div_ceil(block) * block_bytes(block, widens()),
        }
    }

    /// That of `items` of `m` by `n` by `k`, none of which but k is zero.
    pub fn work(&self, sizes @ [items, m, n, _]: [usize; 4]) -> Work {
        // The multiply-adds in a cycle, and the cycles to pack an element of A.
        let (speed, packing) = match self.method {
            Method::Bytes { .. } => (64.0, 0.1),
            Method::Rounded(..) => (64.0, 0.6),
            Method::Pairs => (32.0, 0.2),
            Method::Exact(_) | Method::Expanded(_) => (16.0, 0.2),
        };
        // To fetch an element of B, and to copy it where a method does.
        let copies = matches!(self.method, Method::Bytes { packs_b: true } | Method::Expanded(_));
        let fetching = self.bits() as f32 / 8.0 / 24.0 + if copies { 0.2 } else { 1.0 / speed };
        let [count, rows, cols, depth] = sizes.map(|len| len as f32);
        let cycles = count
            * (depth * (rows * cols / speed + cols * fetching + rows * packing)
                + rows * cols / 6.0);
        Work {
            rows: Extent { len: m, grain: ROW_GRAIN, setup: fetching * speed },
            cols: Extent {
                len: n,
                grain: PANEL,
                setup: packing * rows / (rows / speed + fetching),
            },
            ..Work::of_items(Extent::new(items), cycles)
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
