//! Generates products whose rows would leave most lanes empty. A vector of C holds several rows, or several
//! whole items, and permutes bring each lane its elements of A and B. For rows of two and step `p` along k:
//!
//! ```text
//! C     c00 c01 c10 c11 c20 c21 c30 c31
//! A     a0p a0p a1p a1p a2p a2p a3p a3p
//! B     bp0 bp1 bp0 bp1 bp0 bp1 bp0 bp1
//! ```

use core::array;

use super::{
    assembler::{Table, Vector},
    descriptor::{Descriptor, Offsets, Stream},
    kernel::Kernel,
    tiling::{Span, spans},
    writer::{AHEAD, Writer},
};
use crate::{machine::Machine, simd::MOST_LANES};

const REGISTERS: usize = 32;
/// The first of them.
const SUM: usize = 0;
const PICKED: usize = 1;
const SPARE: usize = 2;

/// Where each of the others starts. What is not needed takes none.
#[derive(Clone, Copy)]
struct Registers {
    alpha: usize,
    beta: usize,
    last_input: usize,
    bias: usize,
    /// Of the factor that is being permuted.
    vectors: usize,
    /// The permuted B of each step.
    steps: usize,
    /// As many as have room. The rest are loaded for each use.
    tables: usize,
}

/// The elements of A, of B or of the bias that one vector of C needs. They lie together without gaps.
#[derive(Clone, Copy)]
struct Factor {
    stream: Stream,
    len: usize,
    /// The element of each lane in the first step, and the distance to that of the next.
    places: [usize; MOST_LANES],
    stride: usize,
    steps: usize,
}

/// One instruction. It picks from the factor's vector `first`, or else from what the permutes before it have
/// picked; and from its vector `second`.
struct Permute {
    first: Option<usize>,
    second: Option<usize>,
}

/// A *group* of so many `rows` of so many `items` is one vector of C.
#[derive(Clone, Copy)]
pub(super) struct Permutes<'a> {
    descriptor: &'a Descriptor,
    pub items: usize,
    rows: usize,
    span: Span,
    /// The fewest and the most lanes in a vector.
    lanes: [usize; 2],
    /// A, B, and the bias, which has no steps if there is none. Their tables are numbered in this order.
    factors: [Factor; 3],
    registers: Registers,
}

impl<'a> Permutes<'a> {
    /// The fastest groups, unless tiles are faster still.
    pub fn best(descriptor: &'a Descriptor) -> Option<Self> {
        if !descriptor.suits_permutes() {
            return None;
        }
        let ([m, n, _], lanes) = (descriptor.sizes(), usize::from(64 / descriptor.element));
        let of_rows = (2..=m.min(lanes / n)).map(|rows| [1, rows]);
        let of_items = (2..=lanes / n / m).map(|items| [items, m]);
        let all = of_rows.chain(of_items).filter_map(|group| Self::new(descriptor, group));
        let timed = all.map(|each| (each.cycles() / each.items as f32, each));
        let (cycles, best) = timed.min_by(|left, right| left.0.total_cmp(&right.0))?;
        (cycles < cycles_of_tiles(descriptor)).then_some(best)
    }

    /// If no operand of a group has gaps, and the registers suffice.
    fn new(descriptor: &'a Descriptor, [items, rows]: [usize; 2]) -> Option<Self> {
        let ([m, n, k], element) = (descriptor.sizes(), usize::from(descriptor.element));
        let lanes = [16 / element, 64 / element];
        let span = spans(items * rows * n, lanes).next()?;
        let factor = |stream: Stream, steps: usize| {
            let len = descriptor.dense_len(stream, [rows, n, steps, items])?;
            let [row, col, stride, item] =
                descriptor.strides.map(|strides| strides[stream as usize].max(0) as usize);
            let places = array::from_fn(|lane| {
                let at = span.element_in(lane.min(span.lanes - 1));
                at / n / rows * item + at / n % rows * row + at % n * col
            });
            Some(Factor { stream, len, places, stride, steps })
        };
        let lies_in_order = |stream: Stream| {
            let [row, col, _, item] = descriptor.strides.map(|each| each[stream as usize] as usize);
            col == 1 && (rows == 1 || row == n) && (items == 1 || item == rows * n)
        };
        let bias = Factor { steps: descriptor.has_bias.into(), ..factor(Stream::Bias, 1)? };
        let factors = [factor(Stream::A, k)?, factor(Stream::B, k)?, bias];
        let mut next = SPARE + 1;
        let mut take = |count: usize| {
            next += count;
            next - count
        };
        let &Descriptor { has_alpha, has_input, has_bias, .. } = descriptor;
        let registers = Registers {
            alpha: take(has_alpha.into()),
            beta: take(has_input.into()),
            last_input: take((has_input && !m.is_multiple_of(rows)).into()),
            bias: take(has_bias.into()),
            vectors: take(factors.iter().map(|factor| factor.len.div_ceil(lanes[1])).max()?),
            steps: take(k),
            tables: take(0),
        };
        let is_in_order = lies_in_order(Stream::C) && (!has_input || lies_in_order(Stream::Input));
        (is_in_order && registers.tables <= REGISTERS).then_some(Self {
            descriptor,
            items,
            rows,
            span,
            lanes,
            factors,
            registers,
        })
    }

    /// Roughly what its items take. The weights are fitted to what kernels measure.
    fn cycles(&self) -> f32 {
        let groups = self.descriptor.sizes()[0].div_ceil(self.rows);
        let [a, b] = [0, 1].map(|factor| self.count(factor));
        let unheld = |tables: usize| (self.registers.tables + tables).saturating_sub(REGISTERS);
        let [of_a, of_b] = [0, 1].map(|factor| self.vectors(&self.factors[factor]).len());
        let accesses = groups * (of_a + 1 + usize::from(self.descriptor.has_input)) + of_b;
        // One that picks from two vectors takes a copy too, which shows where there are many.
        let slot = if Machine::host().has_spare_pipes { 0.5 } else { 1.0 };
        let weight = if groups > 1 && of_a > 1 { 1.7 } else { 1.0 };
        (weight * (groups * a) as f32 + b as f32) * slot
            + 0.9 * ((groups - 1) * unheld(a) + unheld(a + b)) as f32
            + 0.75 * accesses as f32
    }

    fn vectors(&self, factor: &Factor) -> impl ExactSizeIterator<Item = Span> + use<> {
        spans(factor.len, self.lanes)
    }

    /// Those that bring each lane its element of a step.
    fn permutes(&self, factor: &Factor, step: usize) -> impl Iterator<Item = Permute> + use<> {
        let vector = |place: &usize| (place + step * factor.stride) / self.lanes[1];
        let used = factor.places.iter().fold(0_u32, |used, place| used | 1 << vector(place));
        let first = used.trailing_zeros() as usize;
        let others =
            (first + 1..=used.ilog2() as usize).filter(move |other| used >> other & 1 == 1);
        let alone = used.is_power_of_two().then_some(Permute { first: Some(first), second: None });
        alone.into_iter().chain(others.enumerate().map(move |(index, other)| Permute {
            first: (index == 0).then_some(first),
            second: Some(other),
        }))
    }

    /// Of all steps of a factor.
    fn count(&self, factor: usize) -> usize {
        let factor = &self.factors[factor];
        (0..factor.steps).map(|step| self.permutes(factor, step).count()).sum()
    }

    /// A permute's indices, which count in 4 bytes.
    fn table(&self, factor: &Factor, step: usize, permute: &Permute) -> Table {
        let (lanes, words) = (self.lanes[1], MOST_LANES / self.lanes[1]);
        array::from_fn(|word| {
            let element = factor.places[word / words] + step * factor.stride;
            let lane = || {
                let span = self.vectors(factor).nth(element / lanes).expect("it has the element");
                (0..lanes).find(|&lane| span.element_in(lane) == element).expect("likewise")
            };
            let from = match Some(element / lanes) {
                vector if vector == permute.first => lane(),
                vector if vector == permute.second => lanes + lane(),
                _ => word / words,
            };
            (from * words + word % words) as u32
        })
    }

    /// What comes before the loop over items.
    pub fn start(&self, writer: &mut Writer<'_>) {
        let steps =
            self.factors.iter().flat_map(|each| (0..each.steps).map(move |step| (each, step)));
        let tables = steps.flat_map(|(factor, step)| {
            self.permutes(factor, step).map(move |permute| self.table(factor, step, &permute))
        });
        let count = writer.embed(tables);
        for (table, number) in (0..count).zip(self.registers.tables..REGISTERS) {
            writer.code.load(wide(number), writer.table(table), 64);
        }
        if self.descriptor.has_alpha {
            writer.code.broadcast(wide(self.registers.alpha), writer.alpha());
        }
        if self.descriptor.has_input {
            writer.code.broadcast(wide(self.registers.beta), writer.beta());
        }
        if self.descriptor.has_bias {
            self.pick_each(writer, 2, Offsets::default(), |_| self.registers.bias, |_, _| {});
        }
    }

    /// The body of that loop.
    pub fn write(&self, writer: &mut Writer<'_>, kernel: &Kernel<'_>) {
        let (m, start) = (self.descriptor.sizes()[0], Offsets::default());
        // A ragged last group moves back over the one before it, which may overwrite its input.
        let last = (!m.is_multiple_of(self.rows)).then(|| kernel.row.times(m - self.rows));
        if let Some(at) = last.filter(|_| self.descriptor.has_input) {
            writer.load(
                wide(self.registers.last_input),
                writer.address(Stream::Input, at),
                self.span,
            );
        }
        self.pick_each(writer, 1, start, |step| self.registers.steps + step, |_, _| {});

        let (groups, mut stride) = (m / self.rows, kernel.row.times(self.rows));
        for stream in AHEAD {
            stride[stream] = (kernel.item[stream] as usize * self.items).div_ceil(groups) as isize;
        }
        let group = |writer: &mut Writer<'_>, at: Offsets| {
            kernel.keep_pace(writer, at.plus(1, stride), 1);
            self.group(writer, at, false);
        };
        match groups {
            ..=6 => (0..groups).for_each(|index| group(writer, stride.times(index))),
            _ => _ = writer.repeat(groups, start, stride, |writer| group(writer, start)),
        }
        last.inspect(|&at| self.group(writer, at, true));
    }

    fn group(&self, writer: &mut Writer<'_>, at: Offsets, is_ragged: bool) {
        let sum = writer.register(SUM, self.span);
        let add_term = |writer: &mut Writer<'_>, step| match step {
            0 => writer.code.multiply(sum, wide(PICKED), wide(self.registers.steps + step)),
            _ => writer.code.multiply_add(sum, wide(PICKED), wide(self.registers.steps + step)),
        };
        self.pick_each(writer, 0, at, |_| PICKED, add_term);
        if self.descriptor.has_alpha {
            writer.code.multiply(sum, wide(self.registers.alpha), sum);
        }
        if self.descriptor.has_input {
            let input = match is_ragged {
                true => wide(self.registers.last_input).into(),
                false => writer.operand(wide(SPARE), writer.address(Stream::Input, at), self.span),
            };
            writer.code.multiply_add(sum, wide(self.registers.beta), input);
        }
        if self.descriptor.has_bias {
            writer.code.add(sum, sum, wide(self.registers.bias));
        }
        writer.store(writer.address(Stream::C, at), sum, self.span);
    }

    /// Loads a factor from `at`. For each step in turn, permutes it into a `register`, and calls `then`.
    fn pick_each(
        &self,
        writer: &mut Writer<'_>,
        factor: usize,
        at: Offsets,
        register: impl Fn(usize) -> usize,
        then: impl Fn(&mut Writer<'_>, usize),
    ) {
        let mut table: usize = (0..factor).map(|earlier| self.count(earlier)).sum();
        let (factor, vector) =
            (&self.factors[factor], |index: usize| wide(self.registers.vectors + index));
        for (index, span) in self.vectors(factor).enumerate() {
            writer.load(vector(index), writer.address(factor.stream, at), span);
        }
        for step in 0..factor.steps {
            let to = wide(register(step));
            for Permute { first, second } in self.permutes(factor, step) {
                let mut indices = wide(self.registers.tables + table);
                if indices.number >= REGISTERS {
                    indices = wide(SPARE);
                    writer.code.load(indices, writer.table(table), 64);
                }
                match (first.map(vector), second.map(vector)) {
                    (Some(only), None) => writer.code.permute(to, indices, only),
                    (first, second) => {
                        first.inspect(|&first| writer.code.copy(to, first));
                        second.inspect(|&second| writer.code.permute_two(to, indices, second));
                    }
                }
                table += 1;
            }
            then(writer, step);
        }
    }
}

fn wide(number: usize) -> Vector {
    Vector { number, bytes: 64 }
}

/// Roughly what an item takes if each row has a vector of its own.
fn cycles_of_tiles(descriptor: &Descriptor) -> f32 {
    let [m, n, k] = descriptor.sizes().map(|len| len as f32);
    let accesses = if descriptor.sizes[1].is_power_of_two() { 1.0 } else { 2.0 };
    let of_b =
        if descriptor.strides[1][Stream::B as usize] == 1 { 0.5 * accesses } else { 0.3 * n };
    m * (0.6 * k + 0.5 * accesses * if descriptor.has_input { 2.0 } else { 1.0 }) + k * of_b + 1.0
}
