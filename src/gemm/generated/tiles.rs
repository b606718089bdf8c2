//! Generates outer products: an element of A, broadcast, times vectors from a row of B.

use super::{
    assembler::{Source, Vector},
    descriptor::{Offsets, Stream},
    kernel::{Kernel, Tile},
    tiling::{Home, Span, spans},
    writer::Writer,
};

/// Up to this many blocks along k are turned without a loop.
const MOST_STRAIGHT_BLOCKS: usize = 4;

impl Kernel<'_> {
    /// Sums `tile` in the order of k. The first term is a plain product.
    pub(super) fn outer_products(&self, writer: &mut Writer<'_>, tile: Tile) {
        let (vectors, rows) = (self.spans(tile.cols).len(), tile.rows);
        let (home, mut stride) = (self.tiling.home(vectors), self.step);
        if home != Home::InPlace {
            stride[Stream::B] = 0;
        }
        if home == Home::Copy {
            stride[Stream::Panel] = (vectors * self.tiling.slot()) as isize;
        }
        let len =
            (home != Home::Registers).then_some(tile.items * (rows * vectors + rows + vectors));
        self.lead_output(writer, tile);
        self.along_k(writer, (tile, stride), len, |writer, at, index| {
            for item in 0..tile.items {
                self.step(writer, Tile { at: at.plus(item, self.item), ..tile }, item, index);
            }
        });
        // Each row of a stack gets its own register.
        let stacked = self.tiling.stacked(rows, tile.cols);
        for index in 0..tile.items * rows {
            let (place, bytes) = (index % rows % stacked, self.vector / stacked);
            let [own, stack] =
                [index, index - place].map(|row| self.whole((row + 1) * vectors - 1));
            if place > 0 {
                writer.code.extract(own.with(bytes), stack, bytes, place);
            }
        }
    }

    /// If rows are [stacked](super::tiling::Tiling::stacked) in 64 bytes, mask `i` gets all but the first `i` quarters.
    pub(super) fn mask_stacks(&self, writer: &mut Writer<'_>) {
        let [m, ..] = self.descriptor.sizes();
        let [.., ragged] = self.tiling.panels();
        if self.vector == 64 && ragged.count > 0 && self.tiling.stacked(m, ragged.size) > 1 {
            (1..4).for_each(|mask| writer.set_mask(mask, u16::MAX << (4 * mask)));
        }
    }

    /// Adds column `index` of A times that row of B, which lie at `tile.at`, to the sums of an `item`.
    fn step(&self, writer: &mut Writer<'_>, tile: Tile, item: usize, index: usize) {
        let (spans, rows) = (self.spans(tile.cols), tile.rows);
        let (vectors, home) = (spans.len(), self.tiling.home(spans.len()));
        let widest = spans.clone().next().expect("a tile has columns");
        let free = |number: usize| Vector {
            number: tile.items * rows * vectors + number,
            bytes: widest.lanes * self.element,
        };
        let element =
            |writer: &Writer<'_>, row| writer.address(Stream::A, tile.at.plus(row, self.row));
        // Where a vector of B lies, as a span of some row.
        let factor = |writer: &Writer<'_>, vector: usize, span: Span| match home {
            Home::InPlace => (writer.address(Stream::B, tile.at), span),
            _ => {
                let slot = writer.address(Stream::Panel, tile.at).plus(vector * self.tiling.slot());
                (slot, Span { first: 0, len: span.lanes, ..span })
            }
        };
        let term =
            |writer: &mut Writer<'_>, [row, vector]: [usize; 2], span, left, right: Source| {
                let sum = writer.register((item * rows + row) * vectors + vector, span);
                match index {
                    0 => writer.code.multiply(sum, left, right),
                    _ => writer.code.multiply_add(sum, left, right),
                }
            };

        self.lead_factors(writer, tile.at);
        // Whichever of the two factors is smaller stays in registers.
        if home != Home::Registers && rows < vectors {
            (0..rows).for_each(|row| writer.code.broadcast(free(row), element(writer, row)));
            for (vector, span) in spans.enumerate() {
                let (from, part) = factor(writer, vector, span);
                let right = match rows {
                    1 => writer.operand(free(rows), from, part),
                    _ => {
                        writer.load(free(rows), from, part);
                        free(rows).into()
                    }
                };
                (0..rows).for_each(|row| term(writer, [row, vector], span, free(row), right));
            }
            return;
        }
        let held = |vector: usize| match home {
            Home::Registers => self.held(index * vectors + vector),
            _ => free(1 + vector),
        };
        let (stacked, last) = (self.tiling.stacked(rows, tile.cols), vectors - 1);
        let unstacked = if stacked > 1 { last } else { vectors };
        for (vector, span) in spans.clone().enumerate().filter(|_| home != Home::Registers) {
            let (from, part) = factor(writer, vector, span);
            if vector < unstacked {
                writer.load(held(vector), from, part);
            } else {
                let from = from.plus(part.first * self.element);
                writer.code.repeat(held(vector), from, part.len * self.element);
            }
        }
        for row in 0..rows {
            // The sums of a stack are in the register of its first row, which leaves the second's for its A.
            let (place, top) = (row % stacked, row - row % stacked);
            let height = stacked.min(rows - top);
            let blended = match height {
                1 => free(0),
                _ => self.whole((item * rows + top + 1) * vectors + last),
            };
            let own = if place == 0 { blended } else { free(0) };
            let right = if vectors == 1 && self.vector == 64 {
                Source::Broadcast(element(writer, row))
            } else {
                writer.code.broadcast(own, element(writer, row));
                own.into()
            };
            for (vector, span) in spans.clone().enumerate().take(unstacked) {
                term(writer, [row, vector], span, held(vector), right);
            }
            match (place, self.vector) {
                (0, _) => {}
                (_, 32) => writer.code.copy_upper_half(blended, own),
                _ => writer.code.copy_masked(blended, (4 * place / stacked) as u8, own),
            }
            if stacked > 1 && place + 1 == height {
                term(writer, [top, last], widest, held(last), blended.into());
            }
        }
    }

    /// A panel in registers takes the last ones, row by row.
    fn held(&self, index: usize) -> Vector {
        self.whole(self.tiling.registers - 1 - index)
    }

    /// Brings `cols` columns of B to their [`Home`].
    pub(super) fn fetch_panel(&self, writer: &mut Writer<'_>, at: Offsets, cols: usize) {
        let (vectors, block) = (self.spans(cols).len(), 16 / self.element);
        if !self.tiling.turns {
            return self.copy_rows(writer, at, cols);
        }
        let is_looped =
            self.tiling.home(vectors) == Home::Copy && self.depth > MOST_STRAIGHT_BLOCKS * block;
        let looped = if is_looped { self.depth / block } else { 0 };
        let mut stride = Offsets::default();
        (stride[Stream::B], stride[Stream::Panel]) =
            (16, (block * vectors * self.tiling.slot()) as isize);
        let first = Span { first: 0, len: block, lanes: block };
        writer.repeat(looped, at, stride, |writer| self.turn(writer, at, cols, first, 0));
        for (index, steps) in spans(self.depth, [block; 2]).enumerate().skip(looped) {
            self.turn(writer, at, cols, steps, index * block);
        }
    }

    fn copy_rows(&self, writer: &mut Writer<'_>, at: Offsets, cols: usize) {
        let vectors = self.spans(cols).len();
        if self.tiling.home(vectors) == Home::Registers {
            for step in 0..self.depth {
                let row = writer.address(Stream::B, at.plus(step, self.step));
                for (vector, span) in self.spans(cols).enumerate() {
                    writer.load(self.held(step * vectors + vector), row, span);
                }
            }
            return;
        }
        let mut stride = Offsets::default();
        (stride[Stream::B], stride[Stream::Panel]) =
            (self.step[Stream::B], (vectors * self.tiling.slot()) as isize);
        writer.repeat(self.depth, at, stride, |writer| {
            for (vector, span) in self.spans(cols).enumerate() {
                let value = writer.register(0, span);
                writer.load(value, writer.address(Stream::B, at), span);
                let slot = writer.address(Stream::Panel, at).plus(vector * self.tiling.slot());
                writer.code.store(slot, value, value.bytes);
            }
        });
    }

    /// Makes rows of the `steps` of each column, but for those before `fresh`, which are made already.
    /// Each 16 bytes of a few registers are a square, and are transposed by themselves.
    fn turn(&self, writer: &mut Writer<'_>, at: Offsets, cols: usize, steps: Span, fresh: usize) {
        let (vectors, block) = (self.spans(cols).len(), steps.lanes);
        for (vector, span) in self.spans(cols).enumerate() {
            let [w, x, y, z, spare] = [0, 1, 2, 3, 4].map(|number| writer.register(number, span));
            for lane in 0..span.lanes {
                let column = writer.address(Stream::B, at.plus(span.element_in(lane), self.col));
                let (to, square) = ([w, x, y, z][lane % block], lane / block);
                if square == 0 {
                    writer.load(to, column, steps);
                } else {
                    let from = writer.operand(spare, column, steps);
                    let to = to.with(16 * (square + 1).next_power_of_two());
                    writer.code.insert(to, to, from, 16, square);
                }
            }
            let rows: &[_] = if block == 2 {
                &[(w, x, 0x00), (w, x, 0xFF)]
            } else {
                for (to, left, right, lanes) in
                    [(spare, w, x, 0x44), (w, w, x, 0xEE), (x, y, z, 0x44), (y, y, z, 0xEE)]
                {
                    writer.code.shuffle(to, left, right, lanes);
                }
                &[(spare, x, 0x88), (spare, x, 0xDD), (w, y, 0x88), (w, y, 0xDD)]
            };
            let mut fresh = fresh;
            for (lane, &(left, right, lanes)) in rows.iter().enumerate() {
                let step = steps.element_in(lane);
                if step < fresh {
                    continue;
                }
                fresh = step + 1;
                let slot = step * vectors + vector;
                if self.tiling.home(vectors) == Home::Registers {
                    writer.code.shuffle(self.held(slot).with(z.bytes), left, right, lanes);
                } else {
                    writer.code.shuffle(z, left, right, lanes);
                    let to = writer.address(Stream::Panel, at).plus(slot * self.tiling.slot());
                    writer.code.store(to, z, z.bytes);
                }
            }
        }
    }
}
