//! The generator: the loops over items, panels and tiles. A tile's sums come from `tiles` or from
//! `dots`, and go to `epilogue`. Items with very narrow rows go to `permutes` instead.

use super::{
    assembler::Vector,
    descriptor::{Descriptor, Method, Offsets, Stream},
    permutes::Permutes,
    tiling::{Home, SHORT_DEPTH, Span, Tiling, spans},
    writer::{AHEAD, Writer},
};
use crate::{gemm::kernel::DOT_COLS, machine::Machine, simd::CACHE_LINE};

/// A loop along k is written out up to this many instructions, and is otherwise unrolled to these.
const LONGEST_STRAIGHT: usize = 192;
const UNROLLED: usize = 64;
/// A prefetcher that follows each load loses one that moves further than this in a round of its loop.
const FOLLOWED_STRIDE: isize = 512;
/// How far ahead an operand is prefetched, at least, in bytes.
const LEAD: usize = 2 << 10;
/// Rows that lie this many bytes apart are streams of their own. Unless the next item continues them,
/// the hardware does better undisturbed.
const LONG_ROW: isize = 2 << 10;
/// If it does, each is prefetched so far ahead.
const ROW_LEAD: usize = 512;

/// Writes the kernel for `descriptor` into `room`, as far as it fits. Returns its whole length,
/// unless an offset is too large for an instruction, or a copy for the panel.
pub(super) fn generate(descriptor: &Descriptor, room: &mut [u8]) -> Option<usize> {
    let permutes = Permutes::best(descriptor);
    let (plain, is_far) = (Kernel::new(descriptor, permutes.as_ref()), descriptor.is_far);
    if !plain.tiling.copies_fit() {
        return None;
    }
    let is_used =
        [true, true, true, descriptor.has_input, descriptor.has_bias, descriptor.copies_b];
    let mut writer = Writer::new(room, plain.element, is_used);
    // Beside as long an A, asking for a near B only takes loads from the dot products.
    let [m, n, _] = descriptor.sizes();
    if !is_far && plain.streams_b() && (descriptor.method == Method::Tiles || n >= 2 * m) {
        // A vector that straddles two lines is slow to come from L2, and any other is fast by itself.
        let is_even = [plain.col, plain.step, plain.item].iter().all(|stride| {
            stride[Stream::B] == plain.element as isize
                || stride[Stream::B] % CACHE_LINE as isize == 0
        });
        let aligned = is_even.then(|| writer.skip_if_aligned(Stream::B));
        plain.prefetching([false, true, false]).write(&mut writer);
        if let Some(jump) = aligned {
            writer.code.land(jump);
            plain.write(&mut writer);
        }
    } else {
        plain.prefetching([is_far; 3]).write(&mut writer);
    }
    writer.code.finish()
}

#[derive(Clone, Copy)]
pub(super) struct Kernel<'a> {
    pub descriptor: &'a Descriptor,
    pub tiling: Tiling<'a>,
    permutes: Option<&'a Permutes<'a>>,
    /// In bytes: an element, and the widest vector.
    pub element: usize,
    pub vector: usize,
    pub depth: usize,
    pub row: Offsets,
    pub col: Offsets,
    /// From one element along k to the next.
    pub step: Offsets,
    pub item: Offsets,
    /// How far ahead A, B and C are prefetched, if they are, and how far that gets in a step of a tile.
    lead: [isize; 3],
    pace: Offsets,
    /// Those whose long rows are prefetched instead, each along itself; and how far that gets in a tile.
    leads_rows: [bool; 3],
    shift: Offsets,
}

/// The same `rows` by `cols` of some items, whose sums are in the first registers, row by row.
#[derive(Clone, Copy)]
pub(super) struct Tile {
    pub at: Offsets,
    pub items: usize,
    pub rows: usize,
    pub cols: usize,
}

impl<'a> Kernel<'a> {
    fn new(descriptor: &'a Descriptor, permutes: Option<&'a Permutes<'a>>) -> Self {
        let [row, col, step, item] = descriptor.offsets();
        Self {
            descriptor,
            tiling: Tiling::new(descriptor),
            permutes,
            element: descriptor.element.into(),
            vector: descriptor.vector.into(),
            depth: descriptor.sizes()[2],
            row,
            col,
            step,
            item,
            lead: [0; 3],
            pace: Offsets::default(),
            leads_rows: [false; 3],
            shift: Offsets::default(),
        }
    }

    /// The whole function.
    fn write(&self, writer: &mut Writer<'_>) {
        let together =
            self.permutes.map_or(self.tiling.items_together(), |permutes| permutes.items);
        // The last few items have tiles.
        let permuted = |items| self.permutes.filter(|_| items == together);
        let start = |writer: &mut Writer<'_>, items| match permuted(items) {
            Some(permutes) => permutes.start(writer),
            None if self.descriptor.method == Method::Dots => self.mask_last_step(writer),
            None => self.mask_stacks(writer),
        };
        let body = |writer: &mut Writer<'_>, items| match permuted(items) {
            Some(permutes) => permutes.write(writer, self),
            None => self.item(writer, items),
        };
        writer.function(self.lead, |writer| writer.for_items((together, self.item), start, body));
    }

    /// B is long, and is read in the order of its addresses.
    fn streams_b(&self) -> bool {
        self.descriptor.method == Method::Dots
            || (self.depth > SHORT_DEPTH && self.tiles() == 1 && !self.descriptor.copies_b)
    }

    /// The same, where the steps of an item share out the lines of a later one: for those of A, B and C
    /// that are `wanted`, and whose items leave no large gaps.
    fn prefetching(mut self, wanted: [bool; 3]) -> Self {
        let ([m, n, k], together) = (self.descriptor.sizes(), self.tiling.items_together());
        let machine = Machine::host();
        for (operand, elements) in [m * k, k * n, m * n].into_iter().enumerate() {
            let stride = self.item.0[operand].max(0) as usize;
            let is_followed =
                [self.row, self.col, self.step].iter().any(|stride| stride.0[operand] >= LONG_ROW);
            let side_by_side = stride == [m, n, n][operand] * self.element
                && [self.row, self.col, self.col][operand].0[operand] == self.element as isize;
            self.leads_rows[operand] = self.descriptor.method == Method::Tiles
                && wanted[operand]
                && is_followed
                && side_by_side;
            if self.leads_rows[operand] && operand != Stream::C as usize {
                // Many tiles read each line of a factor, so each of them asks only for its share of a row.
                let lead = if operand == Stream::A as usize { stride } else { 0 };
                self.lead[operand] = lead.max(ROW_LEAD) as isize;
                self.item[AHEAD[operand]] = stride as isize;
                self.step[AHEAD[operand]] = self.step.0[operand];
                self.shift[AHEAD[operand]] = stride.div_ceil(self.tiles()) as isize;
            }
            // The tiles of one panel pass through the rows of A and of C in the order of their addresses.
            let is_in_order = operand != Stream::B as usize
                && self.row.0[operand] > self.element as isize
                && self.panels() == 1;
            let most = if is_in_order { usize::MAX } else { machine.l2 / 4 };
            if !wanted[operand]
                || is_followed
                || !(1..=most.min(2 * elements * self.element)).contains(&stride)
            {
                continue;
            }
            let lead = match self.descriptor.method {
                // A later item would push this one out of L1.
                _ if is_in_order && stride > machine.l1 / 2 => LEAD + stride / self.tiles(),
                _ if operand != Stream::B as usize || !self.streams_b() => {
                    LEAD.next_multiple_of(stride * together)
                }
                Method::Tiles => LEAD,
                // Its columns are read side by side, a panel at a time.
                Method::Dots => LEAD.max(3 * DOT_COLS * stride / n),
            };
            let pace = stride.div_ceil(self.tiles() * self.steps());
            // Many lines that leave L1 before their use only get in the way of a prefetcher that can follow them.
            let is_turned = operand == Stream::B as usize && self.tiling.turns;
            if machine.follows_strides
                && !is_turned
                && lead > machine.l1 / 2
                && pace >= CACHE_LINE / 2
            {
                continue;
            }
            self.lead[operand] = lead as isize;
            self.item[AHEAD[operand]] = stride as isize;
            self.pace[AHEAD[operand]] = pace as isize;
        }
        self
    }

    /// Prefetches what lies further along the rows of C that `tile` has.
    pub fn lead_output(&self, writer: &mut Writer<'_>, tile: Tile) {
        for row in self.rows_of(tile).filter(|_| self.leads_rows[Stream::C as usize]) {
            for line in (0..tile.cols * self.element).step_by(CACHE_LINE) {
                writer.code.prefetch(writer.address(Stream::C, row).plus(ROW_LEAD + line));
            }
        }
    }

    /// The same for the factors of the step `at`.
    pub fn lead_factors(&self, writer: &mut Writer<'_>, at: Offsets) {
        for stream in AHEAD {
            for line in (0..self.shift[stream] as usize).step_by(CACHE_LINE) {
                writer.code.prefetch(writer.address(stream, at).plus(line));
            }
        }
    }

    /// Prefetches up to `end`, of the operands that are read as one stream.
    pub fn keep_pace(&self, writer: &mut Writer<'_>, end: Offsets, items: usize) {
        for stream in AHEAD.into_iter().filter(|&stream| self.pace[stream] != 0) {
            writer.prefetch_until(stream, end, items, self.item);
        }
    }

    /// Of an item.
    fn panels(&self) -> usize {
        self.tiling.panels().iter().map(|panels| panels.count).sum()
    }

    /// Likewise.
    fn tiles(&self) -> usize {
        let panels = self.tiling.panels().into_iter().filter(|panels| panels.count > 0);
        panels.map(|panels| panels.count * self.tiles_in(panels.size)).sum()
    }

    /// Of a tile along k.
    fn steps(&self) -> usize {
        match self.descriptor.method {
            Method::Tiles => self.depth,
            Method::Dots => self.depth.div_ceil(self.vector / self.element),
        }
    }

    fn tiles_in(&self, cols: usize) -> usize {
        self.tiling.tiles(cols).iter().map(|tiles| tiles.count).sum()
    }

    pub fn spans(&self, cols: usize) -> impl ExactSizeIterator<Item = Span> + Clone + use<> {
        spans(cols, self.tiling.lanes)
    }

    /// A register at its widest.
    pub fn whole(&self, number: usize) -> Vector {
        Vector { number, bytes: self.vector }
    }

    fn item(&self, writer: &mut Writer<'_>, items: usize) {
        let (mut left, per_tile) = (Offsets::default(), self.shift.plus(self.steps(), self.pace));
        for panels in self.tiling.panels().into_iter().filter(|panels| panels.count > 0) {
            let (cols, vectors) = (panels.size, self.spans(panels.size).len());
            let stride = self.col.times(cols).plus(self.tiles_in(cols), per_tile);
            left = writer.repeat(panels.count, left, stride, |writer| {
                if self.tiling.home(vectors) != Home::InPlace {
                    self.fetch_panel(writer, left, cols);
                }
                let mut at = left;
                for tiles in self.tiling.tiles(cols) {
                    let tile = Tile { at, items, rows: tiles.size, cols };
                    at = writer.repeat(
                        tiles.count,
                        at,
                        per_tile.plus(tile.rows, self.row),
                        |writer| {
                            match self.descriptor.method {
                                Method::Tiles => self.outer_products(writer, tile),
                                Method::Dots => self.dot_products(writer, tile),
                            }
                            self.finish(writer, tile);
                        },
                    );
                }
            });
        }
    }

    /// Writes the steps of `tile`, `stride` apart. Each is about `len` instructions, or must be written
    /// out if that is `None`. `step` gets its place, and its index in the first round of its loop. The
    /// first and the last step are in no loop.
    pub fn along_k(
        &self,
        writer: &mut Writer<'_>,
        (tile, stride): (Tile, Offsets),
        len: Option<usize>,
        step: impl Fn(&mut Writer<'_>, Offsets, usize),
    ) {
        let (count, stride) = (self.steps(), stride.plus(1, self.pace));
        let straight = |writer: &mut Writer<'_>, steps: core::ops::Range<usize>| {
            for index in steps {
                self.keep_pace(writer, tile.at.plus(index + 1, stride), tile.items);
                step(writer, tile.at.plus(index, stride), index);
            }
        };
        let Some(len) = len.filter(|len| count > 3 && count * len > LONGEST_STRAIGHT) else {
            return straight(writer, 0..count);
        };
        let most = match stride[Stream::B].abs() {
            bytes @ 1.. if Machine::host().follows_strides => (FOLLOWED_STRIDE / bytes).clamp(1, 8),
            _ => 8,
        };
        let unrolled = UNROLLED.div_ceil(len).min(most as usize);
        let rounds = (count - 2) / unrolled;
        straight(writer, 0..1);
        writer.repeat(rounds, tile.at.plus(1, stride), stride.times(unrolled), |writer| {
            straight(writer, 1..1 + unrolled);
        });
        straight(writer, 1 + rounds * unrolled..count);
    }

    /// The rows of `tile`, of one item after another.
    pub fn rows_of(&self, tile: Tile) -> impl Iterator<Item = Offsets> + use<> {
        let (item, row) = (self.item, self.row);
        (0..tile.items * tile.rows)
            .map(move |index| tile.at.plus(index / tile.rows, item).plus(index % tile.rows, row))
    }
}
