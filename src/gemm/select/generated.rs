//! Which products get a generated kernel. It has the bits of the strategy that it stands in for.

use super::{
    PAGE,
    blocks::{FEW_ROWS, ROW_BLOCK, WAYS},
    small_k::rows_collide,
};
use crate::{
    gemm::{
        generated::{Descriptor, Generated, Method, PANEL_BYTES},
        kernel::{KernelArgs, Prefetch},
        strategy::{AccessToB, Driver, MicroKernel, Strategy},
    },
    machine::Machine,
    number::Number,
    options::Isa,
    parallel::scratch::pitch,
    problem::{Axis, Batch, Epilogue, Problem, Strides},
    simd::target::is_xeon_phi,
};

/// What a generated kernel saves on an item: some cycles, and one for so many multiply-adds.
const ITEM_CYCLES: f32 = 10.0;
const WORK_PER_CYCLE: f32 = 256.0;
/// A static kernel takes no less time for fewer rows, columns and steps.
const LEAST_TILE: [usize; 3] = [8, 16, 8];
/// Looking for a kernel takes about this many cycles.
const SEARCH_CYCLES: f32 = 40.0;
/// A tall product runs as a batch of slabs of this many rows, which share B, and a wide one as slabs of
/// this many columns. So one kernel serves all lengths, and all tasks.
const SLABS: [usize; 2] = [48, 384];
/// A large output with at most so many steps, and rows of more bytes, runs in slabs of so few rows that it
/// is written nearly in the order of its addresses.
const SHALLOW: usize = 16;
const NARROW_ROW_BYTES: usize = 256;
const THIN_SLAB: usize = 4;
pub(in crate::gemm) const FEWEST_SLABS: usize = 8;
/// A kernel goes down each panel in turn, so the rows of a wide C and B are all streams. It prefetches so
/// many of each.
const MOST_STREAMS: [usize; 2] = [64, 128];
/// Of a block of such a B that is not a slab. For more, the static kernels' strips do better.
const MOST_STREAMED_ROWS: usize = 16;
/// Rows that lie a multiple of this apart have an eighth of the sets of L1, or fewer.
const CROWDING_BYTES: usize = PAGE / 8;
/// Of a single row: what one tile holds; and, if k is so short that B's panels lie close, what a few do.
const SHORT_ROW_BYTES: [usize; 2] = [384, 1024];

impl<W: Number> Problem<W> {
    /// Whether a tall item is worth a kernel of its own, in vectors of so many `lanes`. With one panel, slabs
    /// keep nothing in L1, and in a short call it counts that they leave a rest to set up.
    #[inline]
    pub(in crate::gemm) fn is_better_whole(&self, lanes: usize) -> bool {
        self.cols.len <= 4 * lanes && self.item_work() <= 1 << 19
    }

    /// If its items are best cut into slabs.
    #[cfg_attr(optimised, inline(always))]
    pub(in crate::gemm) fn in_slabs(&self) -> Option<Slabs<W>> {
        let is_small =
            self.rows.len < FEWEST_SLABS * THIN_SLAB && self.cols.len < FEWEST_SLABS * SLABS[1];
        if is_small { None } else { self.slabs() }
    }

    #[inline(never)]
    fn slabs(&self) -> Option<Slabs<W>> {
        let [is_tall, is_wide] = [0, 1]
            .map(|side| self.batch.items == 1 && self.shape()[side] >= FEWEST_SLABS * SLABS[side]);
        let (side, len) = match is_wide && self.rows.len <= self.most_streams() {
            true if self.depth.len <= MOST_STREAMS[1] => (1, SLABS[1]),
            _ if self.is_bound_by_its_output() => (0, THIN_SLAB),
            _ if is_tall => (0, SLABS[0]),
            _ => return None,
        };
        let mut all = self.clone();
        let copies_b = len == THIN_SLAB && self.cols.strides.b != 1;
        if copies_b {
            (all.cols.strides.b, all.depth.strides.b) = (1, pitch::<W>(self.cols.len) as isize);
        }
        let axis = if side == 0 { &mut all.rows } else { &mut all.cols };
        let count = axis.len / len * self.batch.items;
        let batch = Batch::along(Axis { len: count, strides: axis.strides.wrapping_mul(len) });
        axis.len = len;
        Some(Slabs { all: Self { batch, ..all }, side, copies_b })
    }

    /// The most rows of a wide C. Half as many keep up with memory, unless their strides are followed.
    #[inline]
    fn most_streams(&self) -> usize {
        let (machine, [m, n]) = (Machine::host(), self.shape());
        let is_far = m.saturating_mul(n) > machine.l3 / 2 / size_of::<W>();
        MOST_STREAMS[0] >> usize::from(is_far && !machine.follows_strides)
    }

    /// C is large and has long rows, and k is too short to hide that. B stays in L2 beside a thin slab.
    #[inline]
    fn is_bound_by_its_output(&self) -> bool {
        let ([m, n], k) = (self.shape(), self.depth.len);
        let (row, l2) = (n.saturating_mul(size_of::<W>()), || Machine::host().l2);
        ((1..=SHALLOW).contains(&k) && row > NARROW_ROW_BYTES && self.cols.strides.c == 1)
            && m >= FEWEST_SLABS * THIN_SLAB
            && row.saturating_mul(m).saturating_mul(self.batch.items) > l2() / 4
            && row < l2() / 2 / (k + THIN_SLAB)
    }
}

/// Equal pieces of a problem's items, which one kernel takes as a batch.
pub(in crate::gemm) struct Slabs<W> {
    /// The whole slabs of all items. It serves only to find their kernel.
    pub all: Problem<W>,
    /// Whether they cut the rows or the columns.
    pub side: usize,
    /// They read a copy of B that has rows.
    pub copies_b: bool,
}

impl<W: Number> Slabs<W> {
    /// The elements in the copy of an item's B.
    pub fn copy_len(&self) -> usize {
        if self.copies_b { self.all.depth.len * self.all.depth.strides.b as usize } else { 0 }
    }
}

/// The cycles that a kernel would save on `items` of these sizes, if it is worth looking for one.
#[cfg_attr(optimised, inline(always))]
fn saving<W: Number>(items: f32, [m, n, k]: [usize; 3]) -> Option<f32> {
    W::as_reals(&mut [])?;
    let [m, n, k] = [m.max(LEAST_TILE[0]), n.max(LEAST_TILE[1]), k.max(LEAST_TILE[2])];
    let work = m as f32 * n as f32 * k as f32;
    Some(items * (ITEM_CYCLES + work / WORK_PER_CYCLE)).filter(|&saving| saving >= SEARCH_CYCLES)
}

/// Whether a product whose A lies in columns is faster with vectors down those, although each 16 bytes of a
/// row of C then have to be cut out of one.
fn vectors_run_down([m, n, k]: [usize; 3], [element, vector]: [usize; 2], turns_b: bool) -> bool {
    /// In FMAs: what such a piece takes, and to turn a vector of B, as vectors along the rows may have to.
    const PIECE: usize = 2;
    const TURNING: usize = 4;
    let pieces = |len: usize, bytes: usize| (len * element).div_ceil(bytes);
    n * pieces(m, vector) * k + PIECE * m * pieces(n, 16)
        < (m + usize::from(turns_b) * TURNING) * pieces(n, vector) * k
}

impl Strategy {
    /// The generated kernel for whole items of `problem`, whose operands are all of `W`. The caller is
    /// about to compute so many `items`, or infinitely many if it plans.
    #[cfg_attr(optimised, inline(always))]
    pub fn generated<W: Number>(&self, problem: &Problem<W>, items: f32) -> Option<Generated> {
        let saving = saving::<W>(items, [problem.rows.len, problem.cols.len, problem.depth.len])?;
        self.for_items(problem, saving)
    }

    #[inline(never)]
    fn for_items<W: Number>(&self, problem: &Problem<W>, saving: f32) -> Option<Generated> {
        let [m, n, k] = [problem.rows.len, problem.cols.len, problem.depth.len];
        let (epilogue, &Machine { l2, follows_strides, .. }) = (&problem.epilogue, Machine::host());
        let is_one_sum = self.driver != Driver::EpilogueOnly
            && (self.summation.kc >= k && problem.summed.len == 1);
        let has_pass =
            epilogue.activates() || (self.defers_epilogue && *epilogue != Epilogue::IDENTITY);
        // It has no blocks, so an item has to stay in L2. Where strides are followed, some may come from L3.
        let bytes = (m + n).saturating_mul(k).saturating_add(m * n).saturating_mul(size_of::<W>());
        let is_followed =
            follows_strides && problem.depth.strides.a == 1 && !self.kernel.runs_along_k();
        // With so few steps the stores set the pace, and the static kernel has one for each row.
        let spills = self.driver == Driver::Direct { spills: true } && self.isa == Isa::Avx2;
        if (spills && k <= 3 && m >= 4)
            || !is_one_sum
            || has_pass
            || bytes > if is_followed { l2 } else { l2 / 2 }
        {
            return None;
        }
        // Short rows of B that crowd a few sets of L1 would be pushed out by those of the next item.
        let (row, pitch) = (n * size_of::<W>(), problem.depth.strides.b.unsigned_abs());
        let is_crowded = (row <= CROWDING_BYTES && pitch > n && k > 4 * WAYS)
            && pitch.is_multiple_of(CROWDING_BYTES / size_of::<W>());
        let is_far = bytes.saturating_mul(problem.batch.items) > l2 / 4 * 3 && !is_crowded;
        self.find(&KernelArgs::new(problem, Prefetch::default()), [m, n], is_far, saving)
    }

    /// The same for one block of some `items`, whose B the driver has left where it lies.
    #[cfg_attr(optimised, inline(always))]
    pub(in crate::gemm) fn generated_block<W: Number>(
        &self,
        args: &KernelArgs<W>,
        shape @ [m, n]: [usize; 2],
        items: usize,
    ) -> Option<Generated> {
        let saving = saving::<W>(items as f32, [m, n, args.depth])?;
        let most = match self.b {
            AccessToB::Streamed if Machine::host().follows_strides => FEW_ROWS,
            AccessToB::Streamed => MOST_STREAMED_ROWS,
            _ => ROW_BLOCK,
        };
        // A kernel's copy of B would lie on the stack beneath the driver's frames.
        if m > most || (args.col.b != 1 && !self.kernel.runs_along_k()) {
            return None;
        }
        // Only the static tiles prefetch the next columns of a streamed B.
        if args.prefetch.period != 0 {
            return None;
        }
        // To prefetch, a kernel takes the next block along k for the next item.
        let is_far = items == 1 && self.b == AccessToB::InPlace && self.kernel == MicroKernel::Tile;
        let Strides { a, b, .. } = args.step.wrapping_mul(args.depth);
        let next = Strides::in_place(if args.step.a == 1 { 0 } else { a }, b, 0);
        self.find(
            &KernelArgs { item: if is_far { next } else { args.item }, ..*args },
            shape,
            is_far,
            saving,
        )
    }

    #[inline(never)]
    fn find<W: Number>(
        &self,
        args: &KernelArgs<W>,
        shape: [usize; 2],
        is_far: bool,
        saving: f32,
    ) -> Option<Generated> {
        let (descriptor, swaps) = self.descriptor(args, shape, is_far)?;
        let mut kernel = Generated::find(&descriptor, saving)?;
        kernel.swaps = swaps;
        let [alpha, beta] = args.linear.scalars();
        kernel.rescale(alpha, beta);
        Some(kernel)
    }

    /// The kernel's descriptor, and whether it computes `C' = B' A'`.
    #[inline]
    fn descriptor<W: Number>(
        &self,
        args: &KernelArgs<W>,
        [m, n]: [usize; 2],
        is_far: bool,
    ) -> Option<(Descriptor, bool)> {
        let k = args.depth;
        let vector = match self.isa {
            Isa::Avx2 => 32,
            Isa::Avx512 if !is_xeon_phi() && !cfg!(batchgemm_emulate_avx512) => 64,
            _ => return None,
        };
        // The kernels for one column do not fuse.
        let adds_in_order = matches!(self.kernel, MicroKernel::Tile | MicroKernel::SmallK) && n > 1;
        let is_scattered = !args.has_contiguous_output();
        let has_columns =
            args.row.c == 1 && matches!((args.row.input, args.row.bias), (0 | 1, 0 | 1));
        let reads_in_place = (adds_in_order && args.col.b == 1) || self.kernel == MicroKernel::Dots;
        if args.packed || (is_scattered && !(has_columns && reads_in_place)) {
            return None;
        }
        // A kernel goes down each panel. Static tiles go along the rows, where these do not collide.
        if n * size_of::<W>() > 8 * vector && rows_collide(args, m) {
            return None;
        }
        // The static kernels copy a B that all items share only once.
        let is_copied_once = (args.item.b == 0 && args.item.c != 0) && m < SLABS[0];
        let turns_b = args.col.b != 1 && !is_copied_once;
        let swaps = (adds_in_order && !is_scattered && args.row.a == 1)
            && vectors_run_down([m, n, k], [size_of::<W>(), vector], turns_b);
        let stores_columns = swaps || is_scattered;
        let copies_b = (!self.kernel.runs_along_k() && !stores_columns)
            && (args.col.b != 1 || (self.b == AccessToB::Packed && m > THIN_SLAB));
        let can_tile = || {
            let vectors = (n * size_of::<W>()).div_ceil(vector).min(2);
            (args.col.b == 1 || (args.step.b == 1 && k > 1))
                && (!copies_b || k * vectors * vector <= PANEL_BYTES)
        };
        // They also copy whole lines of it, where each panel would fetch lines a page apart anew.
        let pitch = args.step.b.unsigned_abs().max(args.col.b.unsigned_abs());
        if copies_b && (is_copied_once || pitch.is_multiple_of(PAGE / size_of::<W>())) {
            return None;
        }
        let method = match self.kernel {
            _ if adds_in_order && (stores_columns || can_tile()) => Method::Tiles,
            MicroKernel::Permuted if can_tile() => Method::Tiles,
            // A short row keeps its sums in registers, where the static kernel has them in L1.
            MicroKernel::Gemv
                if n * size_of::<W>() <= SHORT_ROW_BYTES[usize::from(k <= 64)] && can_tile() =>
            {
                Method::Tiles
            }
            MicroKernel::Square4 if args.linear.reads_input() => Method::Tiles,
            MicroKernel::Dots if args.has_contiguous_depth() => Method::Dots,
            _ => return None,
        };

        let (has_input, has_bias) = (args.linear.reads_input(), args.linear.has_bias());
        let (sizes, [row, col]) = match swaps {
            true => ([n, m, k], [args.col, args.row]),
            false => ([m, n, k], [args.row, args.col]),
        };
        let mut fits = sizes.iter().all(|&len| i32::try_from(len).is_ok());
        let strides =
            [row, col, args.step, args.item].map(|Strides { a, b, c, input, bias, .. }| {
                let [a, b] = if swaps { [b, a] } else { [a, b] };
                [a, b, c, input * isize::from(has_input), bias * isize::from(has_bias)].map(
                    |stride| {
                        fits &= i32::try_from(stride).is_ok();
                        stride as i32
                    },
                )
            });
        let descriptor = Descriptor {
            method,
            element: size_of::<W>() as u8,
            vector: vector as u8,
            has_alpha: args.linear.has_alpha(),
            has_input,
            has_bias,
            rounds_input: has_input && matches!(self.driver, Driver::Staged(_)) && is_scattered,
            stores_columns,
            copies_b,
            is_far,
            sizes: sizes.map(|len| len as u32),
            strides,
        };
        // Static permutes stay ahead of tiles where each serves four rows or more, and has several steps.
        let needs_permutes =
            self.kernel == MicroKernel::Permuted && size_of::<W>() == 4 && n <= 4 && k > 2;
        (fits && (!needs_permutes || descriptor.suits_permutes())).then_some((descriptor, swaps))
    }
}
