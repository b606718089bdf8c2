//! The loops and the addresses of a kernel that is being written.
//!
//! The generator names a place by its [`Offsets`] from the start of the operands, in the first round
//! of every loop around it. The writer knows how far each pointer has moved by then, so every address
//! is a register and a constant, and no loop has to put its pointers back.

use core::mem::offset_of;

use super::{
    assembler::{Address, Assembler, Gpr, Source, Table, Vector},
    descriptor::{Frame, Offsets, Stream},
    tiling::Span,
};
use crate::simd::CACHE_LINE;

/// The argument, by the System V convention.
const FRAME: Gpr = Gpr(7);
const ITEMS: Gpr = Gpr(0);
/// For the loops within an item, from the outside in.
const COUNTERS: [Gpr; 3] = [Gpr(1), Gpr(2), Gpr(6)];
/// Where the tables of permutes are. A kernel that has any does not need the innermost counter.
const TABLES: Gpr = COUNTERS[2];
/// One for each [`Stream`]. Those from the bias on are callee-saved, and are pushed if they are used.
const POINTERS: [Gpr; 9] =
    [Gpr(8), Gpr(9), Gpr(10), Gpr(11), Gpr(3), Gpr(5), Gpr(13), Gpr(14), Gpr(15)];
/// A pointer catches up before a loop if it is further behind than this, so that offsets stay short.
const MOST_LAG: usize = 128;
pub(super) const RAGGED: u8 = 1;
pub(super) const AHEAD: [Stream; 3] = [Stream::AheadOfA, Stream::AheadOfB, Stream::AheadOfC];

pub(super) struct Writer<'a> {
    pub code: Assembler<'a>,
    element: usize,
    is_used: [bool; 6],
    /// Where the pointers are.
    moved: Offsets,
    /// How many loops are open.
    depth: usize,
    /// Where the next prefetch of each stream goes.
    asked: Offsets,
}

impl<'a> Writer<'a> {
    /// Starts a kernel that uses these of the streams up to the panel.
    pub fn new(room: &'a mut [u8], element: usize, is_used: [bool; 6]) -> Self {
        let (mut code, start) = (Assembler::new(room, element), Offsets::default());
        code.enter();
        Self { code, element, is_used, moved: start, depth: 0, asked: start }
    }

    /// Jumps if `stream` starts on a cache line. It comes before any [`Self::function`].
    pub fn skip_if_aligned(&mut self, stream: Stream) -> usize {
        self.code.load_word(ITEMS, start_of(stream as usize));
        self.code.skip_if_clear(ITEMS, CACHE_LINE as u8 - 1)
    }

    /// Writes `body` between the loading of the pointers and the return. It may prefetch those of A, B
    /// and C that have a `lead`, so many bytes ahead.
    pub fn function(&mut self, lead: [isize; 3], body: impl FnOnce(&mut Self)) {
        let is_used = self.is_used;
        let streams = (0..9).filter(|&stream| {
            is_used.get(stream).copied().unwrap_or_else(|| lead[stream - 6] != 0)
        });
        let saved = streams.clone().filter(|&stream| stream >= Stream::Bias as usize);
        saved.clone().for_each(|stream| self.code.push(POINTERS[stream]));
        for stream in streams {
            match stream.checked_sub(6) {
                None => self.code.load_word(POINTERS[stream], start_of(stream)),
                Some(operand) => {
                    let ahead = Address { base: POINTERS[operand], offset: lead[operand] };
                    self.code.load_address(POINTERS[stream], ahead);
                }
            }
        }
        self.code.load_word(ITEMS, field(offset_of!(Frame, items)));
        body(self);
        saved.rev().for_each(|stream| self.code.pop(POINTERS[stream]));
        self.code.leave();
    }

    /// Makes a mask for the first `len` lanes: in the register [`RAGGED`], or else in this `vector`. No loop
    /// may be open.
    pub fn make_mask(&mut self, len: usize, vector: Option<Vector>) {
        let base = COUNTERS[0];
        if let Some(vector) = vector {
            self.code.load_word(base, field(offset_of!(Frame, masks)));
            self.code.load(vector, Address { base, offset: 0 }.plus(32 - len * self.element), 32);
        } else {
            self.set_mask(RAGGED, (1 << len) - 1);
        }
    }

    /// No loop may be open.
    pub fn set_mask(&mut self, mask: u8, lanes: u16) {
        self.code.set(COUNTERS[0], lanes.into());
        self.code.set_mask(mask, COUNTERS[0]);
    }

    /// Makes these the kernel's tables, and returns how many they are.
    pub fn embed(&mut self, tables: impl Iterator<Item = Table>) -> usize {
        self.code.embed(TABLES, tables)
    }

    pub fn table(&self, index: usize) -> Address {
        Address { base: TABLES, offset: 0 }.plus(index * size_of::<Table>())
    }

    pub fn address(&self, stream: Stream, at: Offsets) -> Address {
        Address { base: POINTERS[stream as usize], offset: at[stream] - self.moved[stream] }
    }

    pub fn alpha(&self) -> Address {
        field(offset_of!(Frame, scalars))
    }

    pub fn beta(&self) -> Address {
        self.alpha().plus(self.element)
    }

    /// The loops over all items: `together` at a time, and then the last ones singly. The `start` of each
    /// loop and its `body` are told how many it takes.
    pub fn for_items(
        &mut self,
        (together, stride): (usize, Offsets),
        start: impl Fn(&mut Self, usize),
        body: impl Fn(&mut Self, usize),
    ) {
        let rounds = |writer: &mut Self, items: usize| {
            start(writer, items);
            let top = writer.code.here();
            writer.asked = Offsets::default();
            body(writer, items);
            writer.move_to(stride.times(items));
            writer.moved = Offsets::default();
            writer.code.subtract(ITEMS, items as i8);
            writer.code.repeat_if_positive(top);
        };
        if together == 1 {
            return rounds(self, 1);
        }
        for (items, set_aside) in [(together, together as i8 - 1), (1, 1 - together as i8)] {
            self.code.subtract(ITEMS, set_aside);
            let jump = self.code.skip_unless_positive();
            rounds(self, items);
            self.code.land(jump);
        }
    }

    /// Runs `body` `count` times, from `at` on and `stride` apart. Returns the place after the last.
    pub fn repeat(
        &mut self,
        count: usize,
        at: Offsets,
        stride: Offsets,
        body: impl FnOnce(&mut Self),
    ) -> Offsets {
        let end = at.plus(count, stride);
        if count == 1 {
            body(self);
        } else if count > 1 {
            let mut start = self.moved;
            for stream in 0..9 {
                if stride.0[stream] != 0 && at.0[stream].abs_diff(start.0[stream]) > MOST_LAG {
                    start.0[stream] = at.0[stream];
                }
            }
            self.move_to(start);
            let counter = COUNTERS[self.depth];
            self.code.set(counter, count);
            let top = self.code.here();
            let asked = core::mem::replace(&mut self.asked, at);
            self.depth += 1;
            body(self);
            self.depth -= 1;
            self.move_to(start.plus(1, stride));
            self.code.subtract(counter, 1);
            self.code.repeat_if_positive(top);
            self.moved = start.plus(count, stride);
            self.asked = if self.asked.0 == at.0 { asked } else { end };
        }
        end
    }

    /// Prefetches `stream` up to `end`, for `items` that lie `stride` apart. A loop does so for its own stretch,
    /// so that the lines leave no gap, whatever its stride.
    pub fn prefetch_until(&mut self, stream: Stream, end: Offsets, items: usize, stride: Offsets) {
        while self.asked[stream] < end[stream] {
            for item in 0..items {
                self.code.prefetch(self.address(stream, self.asked.plus(item, stride)));
            }
            self.asked[stream] += CACHE_LINE as isize;
        }
    }

    /// Loads `span` of the row that starts at `row`.
    pub fn load(&mut self, to: Vector, row: Address, span: Span) {
        let (to, from) = (self.register(to.number, span), row.plus(span.first * self.element));
        if span.is_in_halves() {
            self.code.load(to, from, to.bytes / 2);
            self.code.load_upper_half(to, from.plus(span.len * self.element - to.bytes / 2));
        } else {
            self.code.load(to, from, span.len * self.element);
        }
    }

    /// The same as an operand: where it lies if it is a whole vector, and otherwise in `spare`.
    pub fn operand(&mut self, spare: Vector, row: Address, span: Span) -> Source {
        if span.len == span.lanes {
            return row.plus(span.first * self.element).into();
        }
        self.load(spare, row, span);
        spare.into()
    }

    pub fn store(&mut self, row: Address, from: Vector, span: Span) {
        let (to, from) = (row.plus(span.first * self.element), self.register(from.number, span));
        if span.is_in_halves() {
            self.code.store(to, from, from.bytes / 2);
            self.code.store_upper_half(to.plus(span.len * self.element - from.bytes / 2), from);
        } else {
            self.code.store(to, from, span.len * self.element);
        }
    }

    /// A register, as wide as `span` needs.
    pub fn register(&self, number: usize, span: Span) -> Vector {
        Vector { number, bytes: span.lanes * self.element }
    }

    fn move_to(&mut self, to: Offsets) {
        for (stream, base) in POINTERS.into_iter().enumerate() {
            let offset = to.0[stream] - self.moved.0[stream];
            if offset != 0 {
                self.code.load_address(base, Address { base, offset });
            }
        }
        self.moved = to;
    }
}

fn field(offset: usize) -> Address {
    Address { base: FRAME, offset: offset as isize }
}

fn start_of(stream: usize) -> Address {
    field(offset_of!(Frame, starts) + stream * size_of::<usize>())
}
