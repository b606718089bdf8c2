//! Estimated cycles for a contraction: as one strided product, or in gathered blocks.

use super::PerLoop;
use crate::{
    gemm::select::is_dotted,
    machine::Machine,
    problem::{
        Strides,
        contraction::{Loop, MOST_LOOPS, Role},
    },
    view::walk::Steps,
};

/// From beyond L2: the bytes that a core fetches in a cycle, and the bytes that it could have fetched
/// in the time that starting a contiguous run takes.
const FAR: [f32; 2] = [5.0, 256.0];
/// The same from L2.
const NEAR: [f32; 2] = [32.0, 32.0];
/// What starting a run from memory takes besides, in cycles, if a kernel waits for it where a copy would go on.
const STALL: f32 = 50.0;
/// In cycles: to set up a block, and to start an item.
const BLOCK: f32 = 1500.0;
const ITEM: f32 = 6.0;
/// To start the innermost loop of a copy.
const RUN: f32 = 25.0;
/// For each element, at worst, where a copy may choose the order of its loops: into a block, and out of it.
const RELAYOUT: [f32; 2] = [2.0, 3.0];
/// To store an element in a cache line that no neighbour of its item shares.
const LONE_STORE: f32 = 12.0;
/// Interleaved items that a kernel takes together, at least.
const ABREAST: usize = 256;

/// One of A, B and C.
#[derive(Clone, Copy)]
struct Operand {
    /// The loops that it moves along, with the size of its stride, from the inside out.
    loops: [(usize, usize); MOST_LOOPS],
    rank: usize,
    elements: f32,
}

impl Operand {
    fn new(loops: &[Loop], stride: fn(&Loop) -> isize) -> Self {
        let mut operand = Self { loops: [(0, 0); MOST_LOOPS], rank: 0, elements: 1.0 };
        for (index, each) in loops.iter().enumerate().filter(|(_, each)| stride(each) != 0) {
            operand.loops[operand.rank] = (index, stride(each).unsigned_abs());
            operand.rank += 1;
            operand.elements *= each.axis.len as f32;
        }
        operand.loops[..operand.rank].sort_unstable_by_key(|&(_, stride)| stride);
        operand
    }

    /// How many of a block's elements lie side by side.
    fn run(&self, lens: &PerLoop) -> f32 {
        let grow = |run: usize, &(index, stride): &(usize, usize)| match stride == run {
            true => run * lens[index],
            false => run,
        };
        self.loops[..self.rank].iter().fold(1, grow) as f32
    }

    /// The loop along which it has a stride of one.
    fn innermost(&self) -> Option<usize> {
        Some(self.loops[0]).filter(|&(_, stride)| stride == 1).map(|(index, _)| index)
    }

    fn in_block(&self, lens: &PerLoop) -> f32 {
        self.loops[..self.rank].iter().map(|&(index, _)| lens[index] as f32).product()
    }
}

/// A contraction and a processor.
pub(super) struct Model<'a> {
    loops: &'a [Loop],
    machine: &'a Machine,
    operands: [Operand; 3],
    /// In bytes: an element as it is stored, and as it is summed.
    sizes: [f32; 2],
    lanes: usize,
    /// The cycles of one multiply-add of vectors, and its passes through the datapath.
    slot: f32,
    passes: f32,
    /// The most that short loops add to an element's gathering, and to its scattering.
    most_turning: [f32; 2],
}

/// What a choice of blocks comes to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Estimate {
    /// If scratch memory stays in L2.
    pub cycles: f32,
    /// What is added if it does not.
    pub spill: f32,
    pub scratch_bytes: f32,
    /// The copy of A stays while the columns go by, and not that of B while the rows do.
    pub keeps_a: bool,
}

impl<'a> Model<'a> {
    pub fn new(
        loops: &'a [Loop],
        machine: &'a Machine,
        sizes: [usize; 2],
        lanes: usize,
        fmas: usize,
        reads_input: bool,
    ) -> Self {
        let strides: [fn(&Loop) -> isize; 3] =
            [|each| each.axis.strides.a, |each| each.axis.strides.b, |each| each.axis.strides.c];
        let passes = (lanes * sizes[1]).div_ceil(machine.datapath);
        Self {
            loops,
            machine,
            operands: strides.map(|stride| Operand::new(loops, stride)),
            sizes: sizes.map(|size| size as f32),
            lanes,
            slot: 0.5 * (passes * fmas) as f32,
            passes: passes as f32,
            most_turning: match (sizes[0] == sizes[1], reads_input) {
                (true, false) => RELAYOUT,
                (true, true) => [RELAYOUT[0], f32::MAX],
                (false, _) => [f32::MAX; 2],
            },
        }
    }

    pub fn whole(&self) -> PerLoop {
        core::array::from_fn(|index| self.loops.get(index).map_or(1, |each| each.axis.len))
    }

    /// The product of `value` over the loops of each role.
    fn by_role(&self, value: impl Fn(usize) -> usize) -> [f32; Role::COUNT] {
        let mut products = [1.0; Role::COUNT];
        for (index, each) in self.loops.iter().enumerate() {
            products[each.role as usize] *= value(index) as f32;
        }
        products
    }

    /// The cycles to fetch all of an operand once, in the contiguous runs that blocks of `lens` have.
    fn fetch(&self, operand: usize, lens: &PerLoop) -> f32 {
        let operand = &self.operands[operand];
        let is_far = operand.elements * self.sizes[0] > (self.machine.l2 / 2) as f32;
        let [speed, start] = if is_far { FAR } else { NEAR };
        operand.elements * (self.sizes[0] + start / operand.run(lens)) / speed
    }

    /// The cycles for `work` multiply-adds in items of `m` by `n` by `k`.
    fn multiply(&self, work: f32, [m, n, k]: [f32; 3]) -> f32 {
        let vectors = match n as usize {
            1 if k >= self.lanes as f32 => 2.0 / self.lanes as f32,
            // A tile of one vector has a load for each FMA.
            cols => (cols.div_ceil(self.lanes) as f32).max(1.3),
        };
        // Short rows take a narrower vector, which goes through in one pass.
        let is_short = n > 1.0 && n * self.sizes[1] <= self.machine.datapath as f32;
        let slot = if is_short { self.slot / self.passes } else { self.slot };
        work / (m * n * k) * (slot * vectors * (m + 1.0) * (k + 4.0) + ITEM)
    }

    /// A lower bound on the cycles of gathered blocks, however they are cut.
    pub fn floor(&self) -> f32 {
        let whole = self.whole();
        let [cols, rows, items, depth, ..] = self.by_role(|index| whole[index]);
        let fetches: f32 = (0..3).map(|operand| self.fetch(operand, &whole)).sum();
        let copies = (self.operands[0].elements + self.operands[1].elements) * self.copy(f32::MAX);
        BLOCK + fetches + copies + cols * rows * items * depth * self.slot / self.lanes as f32
    }

    /// The cycles to copy one element into rows of `len`.
    fn copy(&self, len: f32) -> f32 {
        self.sizes[1] / 16.0 + 3.0 / len
    }

    /// The same for a copy whose rows run along the loops of `role`, of which it walks only the first.
    fn gather(&self, role: Role, lens: &PerLoop) -> f32 {
        let loops =
            self.loops.iter().zip(lens).filter(|&(each, &len)| each.role == role && len > 1);
        let run = loops.map(|(_, &len)| len).next().unwrap_or(ABREAST);
        self.copy(f32::MAX) + (RUN / run as f32).min(self.most_turning[0])
    }

    /// The cycles for each element, if the products of items store to the output themselves.
    fn lone_stores(&self) -> f32 {
        let is_batch = |index: usize| self.loops[index].role == Role::Batch;
        if self.operands[2].innermost().is_some_and(is_batch) { LONE_STORE } else { 0.0 }
    }

    /// As one strided product, whose columns, rows, depth and summed batch are the loops `sides`.
    pub fn strided(&self, sides: [Option<usize>; 4]) -> f32 {
        let (whole, mut lens) = (self.whole(), [1; MOST_LOOPS]);
        sides.into_iter().flatten().for_each(|index| lens[index] = whole[index]);
        let [n, m, k, _] = sides.map(|side| side.map_or(1.0, |index| whole[index] as f32));
        // Items follow each other in the order of the output, and share what L2 can keep.
        let ([a, b, c], [col, row, depth, _]) = (&self.operands, sides);
        let [in_a, in_b, in_c] = [a, b, c].map(Operand::innermost);
        let is_interleaved = in_c.is_some() && [in_a, in_b] == [in_c; 2];
        for &(index, _) in
            c.loops[..c.rank].iter().filter(|(index, _)| !sides.contains(&Some(*index)))
        {
            let item: f32 = self.operands.iter().map(|operand| operand.in_block(&lens)).sum();
            let fitting = (self.machine.l2 / 2) as f32 / (item * self.sizes[0]);
            lens[index] = whole[index].min(
                (fitting as usize).max(if is_interleaved && in_c == Some(index) {
                    ABREAST
                } else {
                    1
                }),
            );
            if lens[index] < whole[index] {
                break;
            }
        }
        let [col_pieces, row_pieces, ..] = self.by_role(|index| whole[index].div_ceil(lens[index]));
        let fetches = col_pieces * self.fetch(0, &lens)
            + row_pieces * self.fetch(1, &lens)
            + self.fetch(2, &lens);

        let work: f32 = self.by_role(|index| whole[index]).iter().product();
        if is_interleaved {
            // Vectors run along the batch.
            return fetches + 2.0 * work * self.slot / self.lanes as f32;
        }
        let b_is_in_memory = b.elements * self.sizes[0] > (self.machine.l3 / 5) as f32;
        let stalls = if b_is_in_memory { STALL * b.elements / b.run(&lens) } else { 0.0 };
        // What lacks a stride of one within its matrix is moved element by element.
        let reading_a = if in_a.is_some() && [row, depth].contains(&in_a) { 0.0 } else { 1.0 };
        let packing_b = match in_b {
            _ if in_b == col || col.is_none() => 0.0,
            Some(_) if in_b == depth => self.copy(n),
            _ => 2.0,
        };
        let staging =
            if in_c == col || col.is_none() { 0.0 } else { 2.0_f32.max(self.lone_stores()) };
        // The engine turns such a product round, and each column is then a row of dot products.
        let is_dotted = in_a == depth && is_dotted([m, n, k].map(|len| len as usize), self.lanes);
        let dots = self.multiply(work, [m, 1.0, k]);
        let tiles =
            if is_dotted { dots } else { self.multiply(work, [m, n, k]) } + work * packing_b / m;
        // Dot products read a B in columns where it lies.
        let products = if [in_a, in_b] == [depth; 2] && n > 1.0 { tiles.min(dots) } else { tiles };
        fetches + stalls + products + work * reading_a / n + c.elements * staging
    }

    /// In gathered blocks of `lens`.
    pub fn gathered(&self, lens: &PerLoop, is_staged: bool) -> Estimate {
        let whole = self.whole();
        let [cols, rows, items, depth, ..] = self.by_role(|index| whole[index]);
        let [n, m, batch, k, lone_a, lone_b] = self.by_role(|index| lens[index]);
        let pieces = self.by_role(|index| whole[index].div_ceil(lens[index]));
        let [col_pieces, row_pieces, _, depth_pieces, lone_a_pieces, lone_b_pieces] = pieces;
        let [a, b, c] = self.operands.each_ref().map(|operand| operand.elements);

        let gathers = [
            self.fetch(0, lens) + a * self.gather(Role::Depth, lens),
            self.fetch(1, lens) + b * self.gather(Role::Col, lens),
        ];
        let gathers = [(gathers[0], lone_a_pieces), (gathers[1], lone_b_pieces)]
            .map(|(gather, pieces)| gather + (pieces - 1.0) * BLOCK);
        // How often A and B are gathered, if the copy of B is kept and if that of A is. A copy can be
        // kept for the next block only if it holds all of the depth.
        let visits = match depth_pieces > 1.0 {
            true => [[col_pieces, row_pieces]; 2],
            false => [
                [if row_pieces > 1.0 { col_pieces } else { 1.0 }, 1.0],
                [1.0, if col_pieces > 1.0 { row_pieces } else { 1.0 }],
            ],
        };
        let total = |[a, b]: [f32; 2]| a * gathers[0] + b * gathers[1];
        let keeps_a = total(visits[1]) < total(visits[0]);
        let visits = visits[usize::from(keeps_a)];

        let (item, sums) = match is_staged {
            true => ([m, n, k], m * n),
            false => ([self.even_run(Role::Row, lens), self.even_run(Role::Col, lens), k], 0.0),
        };
        let scatter = if is_staged {
            let run = self.operands[2].innermost().map_or(1, |index| lens[index]);
            c * (self.copy(f32::MAX) + (40.0 / run as f32).min(self.most_turning[1]))
        } else {
            c * self.lone_stores()
        };
        let blocks: f32 = pieces[..4].iter().product();
        let copies =
            |role, piece| if self.loops.iter().any(|each| each.role == role) { piece } else { 0.0 };
        let terms = (m * k * copies(Role::LoneA, lone_a)).max(k * n * copies(Role::LoneB, lone_b));
        let passes = visits[0] * a + visits[1] * b + if is_staged { c * depth_pieces } else { 0.0 };
        Estimate {
            cycles: total(visits)
                + self.fetch(2, lens)
                + scatter
                + blocks * BLOCK
                + self.multiply(cols * rows * items * depth, item),
            spill: passes * self.sizes[1] / FAR[0] / 2.0,
            scratch_bytes: batch * (m * k + k * n + sums + terms) * self.sizes[1],
            keeps_a,
        }
    }

    /// How many of a block's rows, or of its columns, lie evenly in the output and the addends.
    fn even_run(&self, role: Role, lens: &PerLoop) -> f32 {
        let mut loops =
            self.loops.iter().zip(lens).filter(|&(each, &len)| each.role == role && len > 1);
        let Some((first, &len)) = loops.next() else { return 1.0 };
        let continues = |run: usize, each: &Loop| {
            let in_output = |each: &Loop| Strides { a: 0, b: 0, ..each.axis.strides };
            in_output(first).are_continued_by(run, in_output(each))
        };
        loops.fold(len, |run, (each, len)| if continues(run, each) { run * len } else { run })
            as f32
    }
}
