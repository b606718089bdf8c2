//! The driver that sums a block of the output over all of k, and then finishes it. It serves every
//! family: for sums that the kernels cannot store where they belong, for sums that are formed in
//! several partial ones, and for all narrow products.
//!
//! Threads may share out the partial sums of a small output, in two rounds. The first forms each in a
//! matrix of its own. The second adds them in the order that one thread does, so the bits are the same.

use core::{ops::Range, slice};

use crate::{
    gemm::{
        select::even_block,
        strategy::{Staging, Summation},
    },
    number::Number,
    parallel::{
        Task,
        scratch::{Room, bytes_for, pitch},
    },
    problem::{Part, blocks},
    simd::CACHE_LINE,
};

/// Blocks of rows are multiples of this, which suits the height of every tile.
const ROW_GRAIN: usize = 12;

/// Where the sums of a block lie, in contiguous rows.
#[derive(Clone, Copy)]
pub(crate) struct Accumulator<W> {
    pub first: *mut W,
    /// Between items, and between rows.
    pub strides: [usize; 2],
    #[cfg_attr(not(feature = "mixed"), expect(dead_code))]
    pub is_output: bool,
}

impl<W> Accumulator<W> {
    /// One item of the output, if its `row` and `col` strides allow it.
    #[cfg(feature = "mixed")]
    pub fn in_output(first: *const W, [row, col]: [isize; 2]) -> Option<Self> {
        let row = usize::try_from(row).ok().filter(|_| col == 1)?;
        Some(Self { first: first.cast_mut(), strides: [0, row], is_output: true })
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn at(self, [item, row, col]: [usize; 3]) -> Self {
        let offset = item * self.strides[0] + row * self.strides[1] + col;
        Self { first: self.first.wrapping_add(offset), ..self }
    }
}

/// What a family brings to the driver. Each method needs a valid problem, and a block that is ours,
/// is no larger than the [`Staging`] and lies in the items that it last went to.
pub(crate) trait Stages {
    type Sum: Number;

    /// Goes to the first of `items`, and returns how many of them it can take together.
    unsafe fn go_to(&mut self, items: Range<usize>) -> usize;

    /// That item's output, if it can hold its sums until they are finished.
    fn output(&self) -> Option<Accumulator<Self::Sum>> {
        None
    }

    /// Sets `sums` to the terms of `block` that lie in some of the blocks along k.
    unsafe fn sum(&mut self, block: &Part, terms: Range<usize>, sums: Accumulator<Self::Sum>);

    /// Sets each item of `sums` to one of these whole blocks along k, of a `block` of one item.
    unsafe fn sum_each(&mut self, block: &Part, terms: Range<usize>, sums: Accumulator<Self::Sum>) {
        for (place, term) in terms.enumerate() {
            // SAFETY: the conditions are the same.
            unsafe { self.sum(block, term..term + 1, sums.at([place, 0, 0])) }
        }
    }

    /// Turns the sums into results. If there are no terms, the sums were never written.
    unsafe fn finish(&mut self, block: &Part, sums: Accumulator<Self::Sum>);
}

#[derive(Clone, Copy)]
pub(crate) struct Staged {
    staging: Staging,
    summation: Summation,
    /// The blocks along k, and the partial sums that they make.
    terms: usize,
    count: usize,
    /// Of an item's output.
    shape: [usize; 2],
}

impl Staged {
    pub(in crate::gemm) fn new(
        staging: Staging,
        summation: Summation,
        terms: usize,
        shape: [usize; 2],
    ) -> Self {
        Self { staging, summation, terms, count: terms.div_ceil(summation.blocks_per_sum), shape }
    }

    /// The rows and columns of the largest block.
    pub fn block(&self) -> [usize; 2] {
        let (Staging { rows, cols, fewest_cols, .. }, [m, n]) = (self.staging, self.shape);
        [m.min(rows), n.min(cols + fewest_cols)]
    }

    fn row_pitch<W>(&self, cols: usize) -> usize {
        pitch::<W>(cols.next_multiple_of(self.staging.padding))
    }

    /// The strides of a block's sums, the elements in them, and those in the next partial sum.
    fn buffers<W>(&self) -> ([usize; 2], [usize; 2]) {
        let [rows, cols] = self.block();
        let row = self.row_pitch::<W>(cols);
        let len = self.staging.items * self.abreast() * rows * row;
        ([rows * row, row], [len, if self.count > 1 { len } else { 0 }])
    }

    /// What [`Self::run`] carves.
    pub fn scratch_bytes<W>(&self) -> usize {
        bytes_for::<W, 2>(self.buffers::<W>().1)
    }

    /// How many partial sums are formed together.
    pub fn abreast(&self) -> usize {
        self.summation.abreast
    }

    /// Forms one partial sum of `block`, or several [abreast](Self::abreast) in the items of `to`.
    ///
    /// # Safety
    /// As for [`Stages`], and `to` must have the room.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn sum<S: Stages>(
        &self,
        stages: &mut S,
        block: &Part,
        sums: Range<usize>,
        to: Accumulator<S::Sum>,
    ) {
        let start = sums.start * self.summation.blocks_per_sum;
        let terms = start..self.terms.min(start.saturating_add(self.summation.blocks_per_sum));
        // SAFETY: sums that go abreast are a whole block each, and their items are taken singly.
        unsafe {
            if sums.len() > 1 {
                stages.sum_each(block, sums, to)
            } else {
                stages.sum(block, terms, to)
            }
        }
    }

    /// Computes one part of the output.
    ///
    /// # Safety
    /// `stages` must be those of the problem that this was made for, which is valid. `part` must lie in
    /// its output, respect the strategy's grains, not be empty, and be touched by no other thread.
    pub unsafe fn run<S: Stages>(&self, stages: &mut S, part: Part, mut room: Room<'_>) {
        let (strides, lens) = self.buffers::<S::Sum>();
        let [first, second] = room.carve(lens);
        let total = Accumulator { first, strides, is_output: false };
        let next = Accumulator { first: second, ..total };
        // SAFETY: the buffers were sized for any block, and each is written before it is read.
        unsafe {
            self.for_each_block(stages, part, |stages, block, output| {
                let total = output.unwrap_or(total);
                for sums in blocks(0..self.count, self.abreast(), 0) {
                    let (to, first) = if sums.start == 0 { (total, 1) } else { (next, 0) };
                    self.sum(stages, &block, sums.clone(), to);
                    (first..sums.len()).for_each(|place| add(&block, total, to.at([place, 0, 0])));
                }
                stages.finish(&block, total);
            });
        }
    }

    /// Gives each block its place in the output too, if it can be summed there.
    ///
    /// # Safety
    /// As [`Self::run`].
    unsafe fn for_each_block<S: Stages>(
        &self,
        stages: &mut S,
        Part { mut items, rows, cols }: Part,
        mut visit: impl FnMut(&mut S, Part, Option<Accumulator<S::Sum>>),
    ) {
        let Staging { cols: width, fewest_cols, padding, .. } = self.staging;
        let height = even_block(rows.len(), self.staging.rows, ROW_GRAIN).min(self.staging.rows);
        while !items.is_empty() {
            // SAFETY: these are some of the part's items.
            let taken = unsafe {
                stages.go_to(items.start..items.end.min(items.start + self.staging.items))
            };
            let output = stages.output().filter(|_| self.count == 1);
            // The output has no room for padding, so the columns that need some go last, on their own.
            let edge = cols.end - output.map_or(0, |_| cols.len() % padding);
            for rows in blocks(rows.clone(), height, 0) {
                for cols in blocks(cols.start..edge, width, fewest_cols).chain(blocks(
                    edge..cols.end,
                    width,
                    0,
                )) {
                    let output = output
                        .filter(|_| cols.start < edge)
                        .map(|sums| sums.at([0, rows.start, cols.start]));
                    visit(
                        stages,
                        Part { items: items.start..items.start + taken, rows: rows.clone(), cols },
                        output,
                    );
                }
            }
            items.start += taken;
        }
    }

    /// If threads may share out the partial sums: how many each item has, and the elements in the
    /// matrix of one. No two matrices share a cache line.
    pub fn partial_sums<W>(&self) -> Option<[usize; 2]> {
        let len = || self.shape[0] * self.row_pitch::<W>(self.shape[1]);
        (self.summation.is_shared_out && self.count > 1)
            .then(|| [self.count, len().next_multiple_of(CACHE_LINE / size_of::<W>())])
    }

    /// One partial sum of `block`. The matrices lie by item, and then by partial sum.
    fn shared_sum<W>(&self, matrices: *mut W, block: &Part, sum: usize) -> Accumulator<W> {
        let [count, len] = self.partial_sums::<W>().expect("they are shared out");
        let (first, strides) =
            (matrices.wrapping_add(sum * len), [count * len, self.row_pitch::<W>(self.shape[1])]);
        Accumulator { first, strides, is_output: false }.at([
            block.items.start,
            block.rows.start,
            block.cols.start,
        ])
    }

    /// The first round: forms the partial sums of a task.
    ///
    /// # Safety
    /// As [`Self::run`], but that tasks with different sums may have the same part. Those must start
    /// at a multiple of [`Self::abreast`], and `matrices` have room for the [partial sums](Self::partial_sums) of all items.
    pub unsafe fn form<S: Stages>(
        &self,
        stages: &mut S,
        Task { part, sums }: Task,
        matrices: *mut S::Sum,
    ) {
        // SAFETY: each matrix holds the block, and its padding.
        unsafe {
            self.for_each_block(stages, part, |stages, block, _| {
                for sums in blocks(sums.clone(), self.abreast(), 0) {
                    let mut to = self.shared_sum(matrices, &block, sums.start);
                    if sums.len() > 1 {
                        to.strides[0] /= self.count;
                    }
                    self.sum(stages, &block, sums, to);
                }
            });
        }
    }

    /// The second round: adds up all partial sums of `part`, and finishes them.
    ///
    /// # Safety
    /// As [`Self::run`], once all have been formed in `matrices`.
    pub unsafe fn merge<S: Stages>(&self, stages: &mut S, part: Part, matrices: *mut S::Sum) {
        // SAFETY: each matrix has been written in all of the part.
        unsafe {
            self.for_each_block(stages, part, |stages, block, _| {
                let total = self.shared_sum(matrices, &block, 0);
                (1..self.count)
                    .for_each(|sum| add(&block, total, self.shared_sum(matrices, &block, sum)));
                stages.finish(&block, total);
            });
        }
    }
}

/// # Safety
/// Both must hold `block`, and be initialised, apart and ours alone.
unsafe fn add<W: Number>(block: &Part, total: Accumulator<W>, next: Accumulator<W>) {
    for item in 0..block.items.len() {
        for row in 0..block.rows.len() {
            // SAFETY: this is one of the rows.
            let [total, next] = [total, next].map(|sums| unsafe {
                slice::from_raw_parts_mut(sums.at([item, row, 0]).first, block.cols.len())
            });
            total.iter_mut().zip(next).for_each(|(sum, term)| *sum = sum.plus(*term));
        }
    }
}
