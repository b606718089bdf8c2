//! How a generated kernel covers an item with tiles. No choice here changes a bit.

use super::descriptor::{Descriptor, Method, PANEL_BYTES, Stream};
use crate::{gemm::kernel::DOT_COLS, machine::Machine, simd::CACHE_LINE};

/// The registers that turning a block of B takes.
pub(super) const TURNING_REGISTERS: usize = 5;
/// Those that storing a tile in columns takes.
const STORING_REGISTERS: usize = 6;
/// So many independent sums keep two FMA units busy.
const ENOUGH_SUMS: usize = 8;
/// Each row of a tile is a stream of A, and each vector of a step one of B. With a short k, C sets the
/// pace, and is written faster in narrower panels.
const MOST_ROWS: usize = 16;
const MOST_VECTORS: [usize; 2] = [8, 12];
/// From this k, streams are long enough for the hardware to follow more of them.
const LONG_DEPTH: usize = 512;
/// Up to this k, the processor looks far enough ahead to overlap one item with the next.
pub(super) const SHORT_DEPTH: usize = 16;

/// Consecutive elements of a row in one register. If they do not fill it, they are its low 4 or 8
/// bytes, or else two halves that overlap: masks are slower, and stall a later load of their neighbours.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub first: usize,
    pub len: usize,
    /// Of the register.
    pub lanes: usize,
}

impl Span {
    /// The element that a lane holds, or any other if it holds none.
    pub fn element_in(self, lane: usize) -> usize {
        self.first
            + match self.is_in_halves() && lane >= self.lanes / 2 {
                true => lane + self.len - self.lanes,
                false => lane.min(self.len - 1),
            }
    }

    pub fn is_in_halves(self) -> bool {
        self.len < self.lanes && self.len > self.lanes / 2
    }
}

/// Cuts `len` elements into spans of `widest` lanes, and one for the rest. That takes the narrowest
/// register that holds it, and moves back until it fills it. But a rest of one or two elements stays as it is.
pub(super) fn spans(
    len: usize,
    [narrowest, widest]: [usize; 2],
) -> impl ExactSizeIterator<Item = Span> + Clone {
    (0..len).step_by(widest).map(move |first| {
        let lanes = (len - first).next_power_of_two().clamp(narrowest, widest);
        match len - first {
            rest if rest < lanes && rest.is_power_of_two() => Span { first, len: rest, lanes },
            _ => Span { first: first.min(len.saturating_sub(lanes)), len: len.min(lanes), lanes },
        }
    })
}

/// `count` equal parts of this `size`.
#[derive(Clone, Copy)]
pub(super) struct Group {
    pub count: usize,
    pub size: usize,
}

/// `len` in `parts` near-equal ones, the larger last.
fn even_parts(len: usize, parts: usize) -> [Group; 2] {
    let (size, larger) = (len / parts, len % parts);
    [Group { count: parts - larger, size }, Group { count: larger, size: size + 1 }]
}

/// Whether an item is better off in vectors of 32 bytes, fewer of which straddle two cache lines. It is
/// if it has so few such FMAs for each 32 bytes that it moves that it waits for those anyway.
/// A long B in whole lines does better with wide vectors and prefetching.
fn is_light(descriptor: &Descriptor) -> bool {
    let ([m, n, k], element) = (descriptor.sizes(), usize::from(descriptor.element));
    let fmas = m * k * (n * element).div_ceil(32);
    // A core that loads 64 bytes at once, and straddles lines cheaply, gains nothing for the further FMAs.
    let machine = Machine::host();
    (machine.datapath < 64 || machine.straddles_slowly)
        && 32 * fmas <= 5 * (m * k + k * n + m * n) * element
        && (k <= SHORT_DEPTH || !(n * element).is_multiple_of(CACHE_LINE))
}

/// Where the tiles of a panel find B.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Home {
    InPlace,
    /// The panel is copied, or turned, before its tiles.
    Copy,
    Registers,
}

#[derive(Clone, Copy)]
pub(super) struct Tiling<'a> {
    descriptor: &'a Descriptor,
    pub registers: usize,
    /// The fewest and the most lanes in a span of C.
    pub lanes: [usize; 2],
    /// B lies in columns, and tiles need its rows.
    pub turns: bool,
}

impl<'a> Tiling<'a> {
    pub fn new(descriptor: &'a Descriptor) -> Self {
        let [element, vector] = [descriptor.element, descriptor.vector].map(usize::from);
        let lanes = match descriptor.method {
            Method::Tiles if is_light(descriptor) => [16 / element, 32 / element],
            Method::Tiles => [16 / element, vector / element],
            Method::Dots => [DOT_COLS; 2],
        };
        let turns =
            descriptor.method == Method::Tiles && descriptor.strides[1][Stream::B as usize] != 1;
        Self { descriptor, registers: if vector == 64 { 32 } else { 16 }, lanes, turns }
    }

    /// The bytes that a vector takes in the copy of a panel.
    pub fn slot(&self) -> usize {
        self.lanes[1] * usize::from(self.descriptor.element)
    }

    /// Whether the copy of each panel has room, as the selector has to see to.
    pub fn copies_fit(&self) -> bool {
        let bytes = |panels: Group| {
            panels.size.div_ceil(self.lanes[1]) * self.slot() * self.descriptor.sizes()[2]
        };
        let fits = |panels: Group| panels.count == 0 || bytes(panels) <= PANEL_BYTES;
        !self.descriptor.copies_b || self.panels().into_iter().all(fits)
    }

    /// The panels of an item from left to right, in columns.
    pub fn panels(&self) -> [Group; 3] {
        let ([_, n, k], lanes) = (self.descriptor.sizes(), self.lanes[1]);
        let vectors = n.div_ceil(lanes);
        let widest = match self.descriptor.method {
            Method::Dots if k >= LONG_DEPTH && self.registers > 16 => 3,
            Method::Dots => 2,
            _ if self.descriptor.copies_b => PANEL_BYTES / self.slot() / k,
            _ => self.registers - self.ending(),
        };
        let cost = |panels: &[Group; 3]| -> usize {
            let panels = panels.iter().filter(|group| group.count > 0);
            panels.map(|group| group.count * self.cost(group.size)).sum()
        };
        // A ragged vector overlaps one of its own tile, so tiles leave none alone.
        let most =
            if self.descriptor.method == Method::Dots { vectors } else { vectors.div_ceil(2) };
        let of_width = |width: usize| {
            let [mut narrow, mut wide] = even_parts(vectors, vectors.div_ceil(width).min(most));
            // The last panel takes what is ragged.
            let last = if wide.count > 0 { &mut wide } else { &mut narrow };
            let is_ragged = !n.is_multiple_of(lanes);
            last.count -= usize::from(is_ragged);
            let ragged =
                Group { count: is_ragged.into(), size: (last.size - 1) * lanes + n % lanes };
            let in_columns = |group: Group| Group { size: group.size * lanes, ..group };
            [in_columns(narrow), in_columns(wide), ragged]
        };
        let widths = 1..=widest.min(MOST_VECTORS[usize::from(k > SHORT_DEPTH)]);
        widths.rev().map(of_width).min_by_key(cost).expect("a panel has room for a vector")
    }

    /// The tiles of a panel of `cols` from top to bottom, in rows.
    pub fn tiles(&self, cols: usize) -> [Group; 2] {
        let ([m, _, k], vectors) = (self.descriptor.sizes(), self.sums_in_row(cols));
        let tallest = match self.home(vectors) {
            Home::Registers => (self.registers - k * vectors - 2) / vectors,
            _ => self.tallest(vectors),
        };
        even_parts(m, m.div_ceil(tallest))
    }

    /// The registers that sum a row of so many `cols`: one for each span, or for each dot product.
    pub fn sums_in_row(&self, cols: usize) -> usize {
        match self.descriptor.method {
            Method::Tiles => cols.div_ceil(self.lanes[1]),
            Method::Dots => spans(cols, self.lanes).map(|span| span.len).sum(),
        }
    }

    pub fn home(&self, vectors: usize) -> Home {
        let [m, _, k] = self.descriptor.sizes();
        let is_reread = m > self.tallest(vectors) && !self.descriptor.stores_columns;
        let free = TURNING_REGISTERS.max(2 + 2 * vectors);
        match self.descriptor.method {
            Method::Tiles if (self.turns || is_reread) && k * vectors + free <= self.registers => {
                Home::Registers
            }
            _ if self.descriptor.copies_b => Home::Copy,
            _ => Home::InPlace,
        }
    }

    /// How many rows of a tile share one register for their last span, which is at most half as wide. Their
    /// elements of A are blended, in place of FMAs with mostly empty lanes.
    pub fn stacked(&self, rows: usize, cols: usize) -> usize {
        let spans = spans(cols, self.lanes);
        let (vectors, last) = (spans.len(), spans.last().expect("a tile has columns"));
        let blends_are_free = self.descriptor.vector == 32 || Machine::host().has_spare_pipes;
        let pays = (2..=rows).contains(&vectors) && self.home(vectors) != Home::Registers;
        if blends_are_free && pays && self.slot() == self.descriptor.vector.into() {
            self.lanes[1] / last.lanes
        } else {
            1
        }
    }

    /// How many items share a tile. One with few sums and a long k would wait on them.
    pub fn items_together(&self) -> usize {
        let [m, n, k] = self.descriptor.sizes();
        let sums = m * n.div_ceil(self.lanes[1]);
        // Where strides are followed, long rows lose more as several streams than their sums wait in one.
        let is_followed = Machine::host().follows_strides
            && n * usize::from(self.descriptor.element) >= 2 * CACHE_LINE;
        match self.descriptor.method {
            Method::Tiles
                if !self.descriptor.copies_b
                    && k > SHORT_DEPTH
                    && sums <= ENOUGH_SUMS / 2
                    && !is_followed =>
            {
                (ENOUGH_SUMS / sums).min(4)
            }
            _ => 1,
        }
    }

    /// The most rows beside which the registers have room for the smaller factor of a step, and for
    /// one vector of the other; and later for the end of the tile.
    fn tallest(&self, vectors: usize) -> usize {
        let fits = |&rows: &usize| match self.descriptor.method {
            Method::Tiles => {
                rows * vectors + (rows.min(vectors) + 1).max(self.ending()) <= self.registers
            }
            Method::Dots => {
                rows * (vectors + 1) + usize::from(self.needs_mask()) < self.registers
                    && rows * vectors.div_ceil(DOT_COLS) + self.ending() <= self.registers
            }
        };
        (1..=if self.descriptor.sizes()[2] < LONG_DEPTH { MOST_ROWS } else { self.registers })
            .rfind(fits)
            .expect("there is room for one row")
    }

    /// The registers that the end of a tile takes beside its sums.
    fn ending(&self) -> usize {
        if self.descriptor.stores_columns { STORING_REGISTERS } else { 2 }
    }

    /// The last step of dot products is ragged, and there are no mask registers.
    pub fn needs_mask(&self) -> bool {
        let &Descriptor { element, vector, sizes: [.., k], .. } = self.descriptor;
        vector < 64 && !k.is_multiple_of(u32::from(vector / element))
    }

    /// Of a step of a panel, in eighths of an FMA. A vector often straddles two cache lines, and
    /// even a load that hides behind the FMAs is not free.
    fn cost(&self, cols: usize) -> usize {
        let vectors = self.sums_in_row(cols);
        let tile = |rows: usize| {
            let loads =
                2 * vectors + if self.descriptor.method == Method::Dots { 2 * rows } else { rows };
            8 * (rows * vectors).max(loads).max(ENOUGH_SUMS) + loads
        };
        self.tiles(cols).iter().map(|group| group.count * tile(group.size)).sum()
    }
}
