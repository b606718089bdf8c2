//! The size of each block, from the cache that it has to stay in.

use super::{Facts, PAGE, summation::DEPTHS_ABREAST};
use crate::{
    gemm::{
        family::Family,
        kernel::DOT_COLS,
        strategy::{AccessToB, MicroKernel, Staging, Strategy, Summation},
    },
    number::{Number, Stored},
    simd::CACHE_LINE,
};

/// Where no cache asks for blocks along k, accuracy does: one running `f32` sum stalls at 2^24.
pub(super) const LONGEST_BLOCK: usize = 4096;
/// The blocks of a batch-invariant product, which must suit one row as well as many, on any
/// processor. Few rows read panels best in long runs, and a plain B in short ones.
pub(super) const INVARIANT_PACKED_BLOCK: usize = 1024;
const INVARIANT_BLOCK: usize = 256;
/// About this many columns of C get all of k before the next ones do, so that few rows stay cached.
const CACHED_COLS: usize = 4096;
/// A pass of the epilogue is slow on short rows, so it waits for about this many columns of few rows.
const PASS_COLS: usize = 256;
/// The rows of A that are packed at once, or that are covered before the next columns are.
pub(super) const ROW_BLOCK: usize = 96;
/// Up to this many rows, a large B is read where it lies: a copy would be used too briefly.
pub(super) const FEW_ROWS: usize = 128;
/// Up to this many rows, narrow tiles do the same with a B that fits L2.
pub(super) const ROWS_IN_PLACE: usize = 32;
/// Fewer items than this are too few for the threads of most machines.
const FEW_ITEMS: usize = 8;
/// Fewer multiply-adds than this, each weighted by its bytes, go to few threads, if to any.
const THREADED_WORK: usize = 4 << 20;
/// A tile with no more sums waits for each FMA to end.
const FEW_SUMS: usize = 4;
/// The rows of B that the hardware can follow side by side.
const STREAMS: usize = 16;
/// Threads that share a shorter row of B each have too little of it for the hardware to follow.
const LONG_ROW_BYTES: usize = 2560;
/// The lines that a set of L1 holds.
pub(super) const WAYS: usize = 8;

impl<F: Family> Facts<'_, F> {
    /// Sets the order of summation and then the blocks, and packs what they show to be worth it.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn cut_into_blocks(&self, strategy: &mut Strategy) {
        match strategy.kernel {
            MicroKernel::Gemv => strategy.summation.kc = LONGEST_BLOCK,
            kernel if kernel.runs_along_k() => self.blocks_for_dots(strategy),
            _ => self.blocks_for_tiles(strategy),
        }
        let Strategy { blocks, summation, .. } = strategy;
        summation.kc = summation.kc.min(self.k);
        if strategy.pack_a {
            let most = self.machine.l2 / 2 / Self::SIZE / summation.kc;
            blocks.mc = blocks.mc.min(most.max(1));
        }
        if blocks.nc < self.n {
            let is_in_panels = strategy.b == AccessToB::Prepacked;
            let grain = if is_in_panels { self.fitting.width() } else { strategy.col_grain };
            blocks.nc = blocks.nc.next_multiple_of(grain);
            blocks.cached_cols = blocks.nc.max(CACHED_COLS / blocks.nc * blocks.nc);
            if self.m <= FEW_ROWS && self.problem.batch.items == 1 {
                blocks.per_pass = (PASS_COLS / blocks.nc).max(1);
            }
        } else if self.n > CACHED_COLS && summation.kc < self.k {
            blocks.cached_cols = CACHED_COLS;
        }

        if self.waits_on_its_sums(strategy) {
            strategy.summation = Summation::abreast(self.k);
        } else if self.k > 512 || self.problem.summed.len > 1 {
            strategy.summation.split(self.problem, strategy.summation.kc.min(16));
        }
    }

    /// All of the output is one tile of a few vectors, and k is long.
    #[cfg_attr(optimised, inline(always))]
    fn waits_on_its_sums(&self, strategy: &Strategy) -> bool {
        let &Self { m, n, k, problem, fitting, .. } = self;
        DEPTHS_ABREAST.contains(&k)
            && (strategy.kernel == MicroKernel::Tile && n <= 2 * fitting.lanes)
            && m.saturating_mul(fitting.vectors(n)) <= FEW_SUMS
            && (strategy.b == AccessToB::InPlace && !strategy.pack_a && F::B::IS_LANE)
            && (problem.summed.len == 1 && !problem.is_batch_invariant)
    }

    /// A few columns of B stay in L1 while A passes by from L2.
    #[cfg_attr(optimised, inline(always))]
    fn blocks_for_dots(&self, strategy: &mut Strategy) {
        let &Self { m, n, k, machine, .. } = self;
        let bytes = match m {
            // One tile of rows reads B only once, so that only A has to stay, if several panels read it.
            ..=3 if n > 3 * DOT_COLS => machine.l1 / 2 / m,
            // The columns of a wide tile stay in L1, from where a vector may straddle lines cheaply.
            7.. if machine.straddles_slowly && n >= 8 && m.max(n) <= 48 => machine.l1 / 16,
            // Each row and column is then a stream from memory, and is slow to start.
            _ if m + n <= 48 || (m <= 6 && self.b_is_far()) => machine.l2 / 4 / m,
            _ if self.has_fast_dots() && strategy.kernel == MicroKernel::Dots => machine.l1 / 12,
            _ => machine.l1 / 8,
        };
        let kc = even_block(k, (bytes / Self::SIZE).min(LONGEST_BLOCK), self.widest.lanes);
        strategy.summation.kc = kc;
        if strategy.kernel == MicroKernel::Dots {
            strategy.blocks.mc =
                m.min((machine.l2 / 4 / Self::SIZE / kc).max(1).next_multiple_of(6));
            // No vector of a copy straddles two cache lines.
            strategy.pack_a |= m > 1 && n >= 256 && k >= 256;
        }
    }

    /// A block of B stays in L2 while strips of A cross it.
    #[cfg_attr(optimised, inline(always))]
    fn blocks_for_tiles(&self, strategy: &mut Strategy) {
        let (&Self { m, n, k, fitting, machine, .. }, step) = (self, self.problem.depth.strides);
        let Strategy { blocks, summation, b, most_rows_in_place, pack_a, .. } = strategy;
        let in_place = *b == AccessToB::InPlace;
        let has_rows = *b != AccessToB::Packed;

        // Rows that straddle cache lines cost more to fetch, for each strip of A anew.
        let straddles =
            m > ROW_BLOCK / 2 && !step.b.unsigned_abs().is_multiple_of(CACHE_LINE / Self::SIZE);
        // A narrow tile uses only a part of the cache lines that it touches.
        let room = (machine.l2 * 7 / 32).min(1792 * (fitting.width() * Self::SIZE).max(CACHE_LINE));
        let most = (room / size_of::<F::B>()) >> usize::from(straddles);
        let is_wide = fitting.width() * Self::SIZE >= 256;
        // With each row on a page of its own, narrow tiles miss the first TLB at every step.
        let b_is_spread = (in_place && !is_wide && m >= 48 && k > 64)
            && step.b.unsigned_abs() >= PAGE / size_of::<F::B>();
        // Read down its columns, A would use a sliver of each cache line, many times over.
        let a_is_scattered = step.a.unsigned_abs() >= 256 / Self::SIZE
            && n >= if is_wide { 3 } else { 4 } * fitting.width();
        // A B seldom starts on a cache line. None of its wide vectors then does, and each narrow tile fetches
        // two lines from L2 to use one.
        let is_worth_a_copy = match is_wide {
            true => machine.straddles_slowly && m > ROW_BLOCK / 2,
            false => {
                (self.has_narrow_tiles() && n > 2 * fitting.width())
                    && (m > ROWS_IN_PLACE && (step.a == 1 || a_is_scattered))
            }
        };
        let b_is_slow =
            in_place && is_worth_a_copy && k.saturating_mul(n) > machine.l1 / size_of::<F::B>();
        let b_fits = k.saturating_mul(n) <= most && !b_is_spread;
        // A single strip reads B only once, so blocks would keep nothing for it.
        let is_read_once = m <= 4 && k.saturating_mul(n) <= machine.l2 / 2 / size_of::<F::B>();
        let b_is_small =
            (b_fits && !b_is_slow) || (is_read_once && in_place && self.has_narrow_tiles());

        // A narrow tile fetches each line of a B that is not packed twice, if it straddles two.
        let b_aliases = in_place && self.b_aliases();
        let waits_on_l3 = self.waits_on_l3();
        let few_rows = match (is_wide, b_aliases) {
            _ if waits_on_l3 && machine.straddles_slowly => 16,
            _ if waits_on_l3 => ROW_BLOCK,
            (true, _) if b_is_slow => ROW_BLOCK / 2,
            (true, _) => FEW_ROWS,
            (false, false) => 24,
            (false, true) => 8,
        };

        if has_rows && b_is_small && m <= 2 * ROW_BLOCK && !a_is_scattered {
            summation.kc = self.depth_block(LONGEST_BLOCK);
        } else if (in_place && m <= 2 && n > 2 * fitting.width() && self.b_is_far())
            && !self.problem.is_batch_invariant
        {
            // Memory sets the pace, so B is read along its rows, which the hardware follows.
            (*b, blocks.nc, summation.kc) =
                (AccessToB::Streamed, PAGE / size_of::<F::B>(), STREAMS);
        } else if in_place && !a_is_scattered && self.suits_shallow_passes() {
            (*b, blocks.nc) = (AccessToB::Streamed, machine.l2 / 32 / Self::SIZE);
            summation.kc = even_block(k, if b_aliases { WAYS } else { STREAMS }, 1);
        } else if (cfg!(target_family = "wasm") && in_place && m <= few_rows && !a_is_scattered)
            && !self.problem.is_batch_invariant
        {
            // Nothing can be prefetched, so B is read along its rows, a block of L1 at a time.
            summation.kc = even_block(k, 32, 1);
            (*b, blocks.nc) = (AccessToB::Streamed, machine.l1 / size_of::<F::B>() / 32);
        } else if *b == AccessToB::Prepacked
            && (n > 2 * fitting.width() && m <= FEW_ROWS && !a_is_scattered)
        {
            // Whole panels, so that B is read in the order of its addresses.
            let row = fitting.width() * size_of::<F::B>();
            let most = if waits_on_l3 { 512 } else { (machine.l2 / row).min(LONGEST_BLOCK) };
            summation.kc = self.depth_block(most);
            // The lowest tiles are two panels wide, and two streams come faster from memory.
            let fewest = if m <= 3 { 2 } else { 1 };
            let panels = (machine.l2 / 8 / row / summation.kc).next_multiple_of(fewest);
            blocks.nc = panels.max(fewest) * fitting.width();
        } else if (in_place && n > 2 * fitting.width() && m <= few_rows && !a_is_scattered)
            && (!is_wide && n.max(step.b.unsigned_abs()) <= PAGE / 4 / size_of::<F::B>())
        {
            // Short rows are one stream, which panels would tear apart. So a block has them whole.
            summation.kc =
                self.depth_block((machine.l2 / 8 / size_of::<F::B>() / n).min(LONGEST_BLOCK));
        } else if (in_place && n > 2 * fitting.width() && m <= few_rows && !a_is_scattered)
            && self.is_followed()
        {
            // The hardware fetches down each panel, and needs some length to get going.
            summation.kc = self.depth_block(384);
            (*b, blocks.nc) = (AccessToB::Streamed, 4 * fitting.width());
        } else if in_place && n > 2 * fitting.width() && m <= few_rows && !a_is_scattered {
            // Each step along k may be on a page of its own, and from far away they take long.
            let leaves_l2 = k.saturating_mul(n) > machine.l2 / 2 / size_of::<F::B>();
            let most = match self.b_is_far() {
                // A single strip of rows loses more by the extra passes over C than it gains.
                _ if waits_on_l3 && leaves_l2 && (m > 6 || self.b_is_far()) => self.streams(),
                true => 128,
                false => machine.l2 / 2048,
            };
            summation.kc = self.depth_block(most);
            // One strip of rows crosses a block while it is in L1 or, with a short k, in L2.
            let bytes = if k < 128 && (is_wide || m > 8) { machine.l2 / 8 } else { machine.l1 / 2 };
            blocks.nc = (bytes / size_of::<F::B>() / summation.kc).max(1);
            *b = AccessToB::Streamed;
        } else if in_place
            && waits_on_l3
            && n <= 2 * fitting.width()
            && (7..=ROW_BLOCK).contains(&m)
        {
            // B is one stream and each row of A another, which are slow to start. B stays in L2.
            summation.kc = self.depth_block((machine.l2 / 8 / Self::SIZE / n).min(LONGEST_BLOCK));
        } else if has_rows && m <= 6 {
            // One strip of A reads B once: there is nothing to keep in a cache.
            summation.kc = self.depth_block(LONGEST_BLOCK);
        } else {
            // Few rows feel the copy of B, which starts a stream for each column of each block. They
            // also stay in L2 beside a narrower one.
            let is_deep = waits_on_l3 && *b != AccessToB::Prepacked && m <= 2 * ROW_BLOCK;
            // Longer blocks save passes over C. A wide tile is slow enough to take A from L2, and a
            // B that is packed already has no copy to keep small.
            let bytes = match *b {
                // The copy of a shallow block reads long runs of each row.
                AccessToB::InPlace if waits_on_l3 && m <= FEW_ROWS && !b_is_small => 512,
                _ if is_deep => 4096,
                // If B is narrow, A comes from L3 in runs as long as B's room allows.
                _ if waits_on_l3 => {
                    (machine.l2 * 3 / 8 / n).clamp(2048, LONGEST_BLOCK * Self::SIZE)
                }
                _ if is_wide => machine.l2.min(1 << 20) / 256,
                AccessToB::Prepacked => machine.l1 * 3 / 32,
                _ => machine.l1 / 16,
            };
            summation.kc = self.depth_block(bytes / Self::SIZE);
            let eighths = if is_deep {
                2
            } else if waits_on_l3 {
                3
            } else {
                4
            };
            let cols = machine.l2 * eighths / 8 / Self::SIZE / summation.kc;
            blocks.nc = even_block(n, cols.max(1), strategy.col_grain);
            blocks.mc = ROW_BLOCK;
            *pack_a |= a_is_scattered;
            if in_place && !b_is_small && n > fitting.lanes && (m > few_rows || a_is_scattered) {
                *b = AccessToB::Packed;
                *most_rows_in_place = if b_fits && !is_wide { ROWS_IN_PLACE } else { 0 };
            }
        }
        // Even short columns of A push each other out of L1, and a copy of few rows is soon repaid.
        let a_bytes = step.a.unsigned_abs().saturating_mul(summation.kc.min(k) * Self::SIZE);
        *pack_a |= (*b != AccessToB::InPlace && self.has_narrow_tiles())
            && (step.a != 1 && m > 6 && a_bytes > machine.l1 / 2 && n >= 12 * fitting.width());
        if *b == AccessToB::InPlace && !*pack_a {
            summation.kc = self.depth_in_l1().unwrap_or(summation.kc);
        }
    }

    /// Narrow tiles wait for the short rows of a B that several strips read, unless a block has so few that they
    /// stay in L1. That is worth it beside a transposed A, and for a large B that too few rows use for a copy.
    #[cfg_attr(optimised, inline(always))]
    fn depth_in_l1(&self) -> Option<usize> {
        let (&Self { m, n, k, machine, .. }, step) = (self, self.problem.depth.strides);
        let row = n.saturating_mul(Self::SIZE);
        let is_large = n > 2 * self.fitting.width() && k.saturating_mul(row) > 3 * machine.l1;
        let waits = (m > 6 && (96..=640).contains(&row) && (step.a != 1 || is_large))
            && (self.has_narrow_tiles() && !machine.follows_strides);
        // A strip's part of a column straddles at most two cache lines.
        let column = step.a.unsigned_abs().min(2 * CACHE_LINE / Self::SIZE) * Self::SIZE;
        (waits && k > machine.l1 * 5 / 4 / (row + column))
            .then(|| self.depth_block(machine.l1 * 3 / 4 / (row + column)))
    }

    /// They have vectors of 32 bytes, and one instruction for each term.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn has_narrow_tiles(&self) -> bool {
        self.widest.lanes * Self::SIZE == 32 && F::B::IS_LANE && !F::Sum::IS_COMPLEX
    }

    /// A few rows of A read long rows of B faster side by side, as streams that the hardware follows, than
    /// down a panel. That repays a pass over the sums for each few steps.
    #[cfg_attr(optimised, inline(always))]
    fn suits_shallow_passes(&self) -> bool {
        let &Self { m, n, k, machine, .. } = self;
        // From memory, only the first strip fetches, and a prefetched panel does better unless its rows alias.
        let most_rows = match k.saturating_mul(n) > machine.l3 / Self::SIZE {
            true if self.b_aliases() => 8,
            true => 2,
            false => 16,
        };
        ((2..=most_rows).contains(&m) && n >= LONG_ROW_BYTES / Self::SIZE && k > 4 * STREAMS)
            && (self.has_narrow_tiles() && !self.problem.is_batch_invariant)
    }

    /// Tiles pass over the output several times, and threads would cut its columns. In each pass they would
    /// then take turns on the cache lines between them, unless the sums lie in scratch memory.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn would_take_turns(&self, strategy: &Strategy) -> bool {
        let has_few_items = self.problem.batch.items < FEW_ITEMS
            || (strategy.b == AccessToB::Streamed && self.suits_shallow_passes());
        // To read B takes as long as three rows do.
        let work = self.m.saturating_add(3).saturating_mul(self.n).saturating_mul(self.k);
        (strategy.summation.kc < self.k && strategy.kernel == MicroKernel::Tile)
            && (self.m <= FEW_ROWS && self.n >= 4 * self.fitting.lanes && has_few_items)
            && work >= THREADED_WORK / Self::SIZE
    }

    /// Its rows lie whole pages apart, and so crowd into few sets of L1 and L2.
    #[cfg_attr(optimised, inline(always))]
    fn b_aliases(&self) -> bool {
        self.problem.depth.strides.b.unsigned_abs().is_multiple_of(PAGE / size_of::<F::B>())
    }

    /// A block of about `most` steps along k, unless the bits must not depend on the rows.
    #[cfg_attr(optimised, inline(always))]
    fn depth_block(&self, most: usize) -> usize {
        let most = match (self.problem.is_batch_invariant, self.problem.packed_for) {
            (false, _) => most,
            (true, Some(_)) => INVARIANT_PACKED_BLOCK,
            (true, None) => INVARIANT_BLOCK,
        };
        even_block(self.k, most, 16)
    }

    /// Wide tiles outrun a slow L3, unless the blocks along a long k suit its streams.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn waits_on_l3(&self) -> bool {
        self.machine.has_slow_l3 && self.fitting.width() * Self::SIZE >= 256 && self.k > 128
    }

    /// The hardware keeps up with wide tiles down the rows of B, however far those lie apart.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn is_followed(&self) -> bool {
        self.machine.follows_strides && self.fitting.width() * Self::SIZE >= 256
    }

    /// The most rows in a block of B that is left to the hardware to fetch.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn streams(&self) -> usize {
        if self.waits_on_l3() { 2 * STREAMS } else { STREAMS }
    }

    /// B is too large for this core's share of L3.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn b_is_far(&self) -> bool {
        self.k.saturating_mul(self.n) > self.machine.l3 / 6 / size_of::<F::B>()
    }

    /// How many items to take at a time, so that a second kernel finds them in L1.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn items_in_l1(&self, strategy: &Strategy) -> usize {
        if strategy.kernel == MicroKernel::Interleaved {
            // Only an activation comes second, and it needs long runs.
            return 256;
        }
        let (m, n) = (self.m.min(strategy.blocks.mc), self.n.min(strategy.blocks.nc));
        let elements = (m + n).saturating_mul(strategy.summation.kc).saturating_add(m * n);
        let room = self.machine.l1 / 4 / Self::SIZE;
        if elements > room / 2 { 1 } else { room / elements }
    }

    /// The sums stay in L2. Each block of rows packs B again, and each block of columns A.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn staging(&self, strategy: &Strategy) -> Staging {
        let room = self.machine.l2 / 2 / Self::SIZE;
        let rows = self.m.min(3 * ROW_BLOCK);
        let widest = (room / rows).min(CACHED_COLS);
        // Whole blocks of B, where those are narrower.
        let grain = if strategy.blocks.nc <= widest { strategy.blocks.nc } else { 1 };
        let cols = (widest / grain * grain).max(1).next_multiple_of(strategy.col_grain);
        let items = room / (rows * cols.min(self.n));
        let most = if strategy.summation.abreast > 1 { 1 } else { strategy.blocks.items };
        let items = items.clamp(1, most);
        Staging { items, rows, cols, fewest_cols: strategy.col_grain, padding: 1 }
    }
}

/// The size, a multiple of `grain`, of the fewest equal blocks of about `most` that make `len`.
#[inline]
pub(crate) fn even_block(len: usize, most: usize, grain: usize) -> usize {
    if len <= most { len } else { len.div_ceil(len.div_ceil(most)).next_multiple_of(grain) }
}
