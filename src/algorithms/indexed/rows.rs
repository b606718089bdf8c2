//! Ragged rows: each row of A goes to some items of B.
//!
//! The rows that one item gets are gathered into blocks, each of which is one product. Its rows then go
//! to their places in the output or, if they have weights, are added up in the order of the items.

use alloc::vec::Vec;
use core::{mem::MaybeUninit, ops::Range, ptr, slice};

use super::{Operands, add_scaled, starting_in};
use crate::{
    error::Error,
    gemm::{
        CompiledFor, Route, Settings,
        epilogue::Sums,
        schedule::{
            Sum,
            step::{GRAIN, Step, Wishes},
        },
        select::even_block,
    },
    heap::{self, NoMemory},
    number::Number,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, bytes_for, pitch},
    },
    problem::{
        Part, Pointers, advance, blocks,
        table::{Indexed, Table},
    },
};

/// Of a block: the most rows, and the most bytes of A if there are several.
const TALLEST: usize = 192;
const GATHERED_BYTES: usize = 2 << 20;
/// The most columns that are summed at a time, but for what is left over.
const WIDEST: usize = 16 * GRAIN;
/// Weighted rows are sorted and summed for so many rows of the output at a time, in about these bytes.
const CHUNK: usize = 4096;
const TOTAL_BYTES: usize = 4 << 20;
/// Fetching an item of B takes as long as multiplying it by this many rows, and gathering a row as long
/// as multiplying it by this many columns.
const FETCHING: usize = 12;
const GATHERING: f32 = 12.0;

/// Some rows that go to one item of B.
#[derive(Clone)]
struct Block {
    item: usize,
    /// Of the sorted choices or, with offsets, of the rows.
    entries: Range<usize>,
    step: usize,
}

#[derive(Clone)]
pub(super) struct Rows<W: Sum> {
    indexed: Indexed<W>,
    settings: Settings,
    /// An item of B and a place in the table, sorted within each chunk. There are none with offsets.
    choices: Vec<(u32, usize)>,
    weights: Option<Vec<W>>,
    /// How many choices a row of A has, and a row of the output.
    tops: [usize; 2],
    blocks: Vec<Block>,
    /// One for each height of block.
    steps: Vec<Step<W>>,
    /// The tallest block, the columns that are summed at a time, and the pitches of A's copy and of sums.
    height: usize,
    width: usize,
    pitches: [usize; 2],
}

fn push<T>(values: &mut Vec<T>, value: T) -> Result<(), NoMemory> {
    values.try_reserve(1).map_err(|_| NoMemory)?;
    values.push(value);
    Ok(())
}

impl<W: Sum> Rows<W> {
    /// For a checked `table` of rows, of which A has `a_rows`.
    pub fn new<T: CompiledFor<A, B, Wide = W>, A, B>(
        indexed: Indexed<W>,
        table: &Table<'_, T>,
        a_rows: usize,
        wishes: &Wishes<'_, B>,
    ) -> Result<Self, Error> {
        let (products, [m, n], k) =
            (indexed.products, indexed.problem.shape(), indexed.problem.depth.len);
        let width = match table {
            Table::Choices { weights: Some(_), .. } => {
                (TOTAL_BYTES / size_of::<W>() / m.clamp(1, CHUNK) / GRAIN * GRAIN)
                    .clamp(GRAIN, WIDEST)
            }
            _ => WIDEST,
        };
        let mut rows = Self {
            settings: wishes.settings,
            choices: Vec::new(),
            weights: None,
            tops: [a_rows, m].map(|rows| products / rows.max(1)),
            blocks: Vec::new(),
            steps: Vec::new(),
            height: 0,
            width,
            pitches: [0, pitch::<W>(n.min(width + GRAIN))],
            indexed,
        };
        if rows.indexed.problem.is_empty() || rows.indexed.problem.lacks_product() {
            return Ok(rows);
        }
        let tallest = (GATHERED_BYTES / size_of::<A>() / k).clamp(1, TALLEST);
        let mut found = Vec::new();
        let mut cut = |item, entries: Range<usize>| {
            let mut blocks = blocks(entries.clone(), even_block(entries.len(), tallest, 1), 0);
            blocks.try_for_each(|entries| push(&mut found, Block { item, entries, step: 0 }))
        };
        match *table {
            Table::Offsets(offsets) => {
                (1..offsets.len())
                    .try_for_each(|end| cut(end - 1, offsets.get(end - 1)..offsets.get(end)))?;
            }
            Table::Choices { items, weights, .. } => {
                if k > isize::MAX as usize / 2 / size_of::<A>() {
                    return Err(Error::OutOfMemory);
                }
                (rows.choices, rows.pitches[0]) = (heap::with_capacity(products)?, pitch::<A>(k));
                items.for_each(|place, item| rows.choices.push((item as u32, place)));
                if let Some(weights) = weights {
                    rows.weights
                        .insert(heap::with_capacity(products)?)
                        .extend(weights.iter().map(|weight| weight.widen()));
                }
                let (chunk, mut start) = (rows.chunk(), 0);
                for chunk in rows.choices.chunks_mut(chunk) {
                    chunk.sort_unstable();
                    for alike in chunk.chunk_by(|left, right| left.0 == right.0) {
                        cut(alike[0].0 as usize, start..start + alike.len())?;
                        start += alike.len();
                    }
                }
            }
            Table::Items(_) => unreachable!("it has no rows"),
        }
        let mut steps = [None; TALLEST + 1];
        for block in &mut found {
            let height = block.entries.len();
            if steps[height].is_none() {
                let mut problem = rows.indexed.summing(height, rows.pitches[1], false);
                if !rows.choices.is_empty() {
                    (problem.rows.strides.a, problem.depth.strides.a) =
                        (rows.pitches[0] as isize, 1);
                }
                steps[height] = Some(rows.steps.len() as u8);
                push(
                    &mut rows.steps,
                    (T::steps().plan)(problem, &Wishes { times: 1, ..*wishes })?,
                )?;
            }
            (block.step, rows.height) =
                (steps[height].unwrap_or(0).into(), rows.height.max(height));
        }
        Ok(Self { blocks: found, ..rows })
    }

    /// The choices that are sorted together.
    fn chunk(&self) -> usize {
        if self.weights.is_some() { CHUNK.saturating_mul(self.tops[1]) } else { usize::MAX }
    }

    /// That of the first block.
    pub fn route(&self) -> Route {
        self.steps
            .first()
            .map_or(Route::native(self.settings.isa(), "no product"), |step| step.route)
    }

    /// # Safety
    /// The operands must be valid for the product.
    pub unsafe fn run<T, A, B>(&self, operands: &Operands<'_, T, A, B>) -> Result<(), NoMemory>
    where
        T: CompiledFor<A, B, Wide = W>,
        A: Copy + Sync,
        B: Sync,
    {
        let (Indexed { problem, products, .. }, count) = (&self.indexed, self.blocks.len());
        let [m, n] = problem.shape();
        if count == 0 {
            if !problem.is_empty() {
                // SAFETY: settings name an instruction set of this processor, and the output is ours.
                unsafe {
                    operands.finish(
                        &self.indexed,
                        self.settings.isa(),
                        &Part::whole(problem),
                        Sums::None,
                    )
                };
            }
            return Ok(());
        }
        // Tasks take whole chunks if rows are added up, and otherwise any blocks.
        let (len, end) = (products + count * FETCHING, |block: usize| {
            self.blocks[block].entries.end + (block + 1) * FETCHING
        });
        let items = match self.weights {
            Some(_) => Extent::new(m.div_ceil(CHUNK)),
            None => Extent { grain: len / count, ..Extent::new(len) },
        };
        let cycles =
            len as f32 * n as f32 * (problem.depth.len as f32 + GATHERING) * size_of::<W>() as f32
                / 64.0;
        let work = Work {
            cols: Extent { grain: GRAIN, setup: GATHERING, ..Extent::new(n) },
            ..Work::of_items(items, cycles)
        };

        let [gathered, sums] = self.pitches.map(|pitch| self.height * pitch);
        let lens = [sums, if self.weights.is_some() { m.min(CHUNK) * self.pitches[1] } else { 0 }];
        let engine = self.steps.iter().map(|step| step.bytes).max().unwrap_or(0);
        let bytes = bytes_for::<A, 1>([gathered]) + bytes_for::<W, 2>(lens) + engine;
        parallel::run(
            work,
            self.settings.max_threads(),
            (Purpose::Operands, bytes),
            &|Task { part, .. }, mut room| {
                let ([gathered], [sums, totals]) = (room.carve([gathered]), room.carve(lens));
                let mut task = Routing { rows: self, operands, gathered, sums, totals, room };
                // SAFETY: no other task has these columns of these rows of the output, and they keep the grain.
                unsafe {
                    match &self.weights {
                        Some(weights) => {
                            part.items.for_each(|chunk| task.add_up(chunk, weights, &part.cols))
                        }
                        None => self.blocks[starting_in(count, end, part.items)]
                            .iter()
                            .for_each(|block| task.scatter(block, &part.cols)),
                    }
                }
            },
        )
    }
}

/// One task. Each method needs the conditions of [`Rows::run`], and results that are ours.
struct Routing<'a, T: CompiledFor<A, B>, A, B> {
    rows: &'a Rows<T::Wide>,
    operands: &'a Operands<'a, T, A, B>,
    /// For a block's rows of A and of sums, and for the weighted sums of a chunk.
    gathered: *mut A,
    sums: *mut T::Wide,
    totals: *mut T::Wide,
    room: Room<'a>,
}

impl<T: CompiledFor<A, B>, A: Copy, B> Routing<'_, T, A, B> {
    /// Gives each row of a block a row of the output.
    unsafe fn scatter(&mut self, block: &Block, cols: &Range<usize>) {
        let Rows { indexed, settings, choices, width, pitches: [_, pitch], .. } = self.rows;
        // SAFETY: the conditions are the same.
        unsafe {
            let a = self.gather(block);
            for cols in blocks(cols.clone(), *width, GRAIN) {
                self.multiply(block, a, &cols);
                let finish = |row: usize, rows| {
                    let (part, sums) = (
                        Part { items: 0..1, rows, cols: cols.clone() },
                        self.sums.add(row * pitch),
                    );
                    self.operands.finish(
                        indexed,
                        settings.isa(),
                        &part,
                        Sums::Apart(sums, [0, *pitch]),
                    )
                };
                match choices.get(block.entries.clone()) {
                    Some(choices) => (0..)
                        .zip(choices)
                        .for_each(|(row, &(_, place))| finish(row, place..place + 1)),
                    None => finish(0, block.entries.clone()),
                }
            }
        }
    }

    /// Computes a chunk of the output's rows.
    unsafe fn add_up(&mut self, chunk: usize, weights: &[T::Wide], cols: &Range<usize>) {
        let all @ Rows {
            indexed,
            settings,
            choices,
            tops: [_, top],
            width,
            pitches: [_, pitch],
            ..
        } = self.rows;
        let rows = chunk * CHUNK..indexed.problem.rows.len.min((chunk + 1) * CHUNK);
        let [first, end] = [rows.start, rows.end]
            .map(|row| all.blocks.partition_point(|block| block.entries.start < row * top));
        // SAFETY: the conditions are the same, and the totals are written before they are read.
        unsafe {
            for cols in blocks(cols.clone(), *width, GRAIN) {
                for row in 0..rows.len() {
                    let totals = self.totals.add(row * pitch).cast::<MaybeUninit<T::Wide>>();
                    slice::from_raw_parts_mut(totals, cols.len())
                        .fill(MaybeUninit::new(Number::EMPTY_SUM));
                }
                for block in &all.blocks[first..end] {
                    let a = self.gather(block);
                    self.multiply(block, a, &cols);
                    for (row, &(_, place)) in choices[block.entries.clone()].iter().enumerate() {
                        let (term, total) = (
                            self.sums.add(row * pitch),
                            self.totals.add((place / top - rows.start) * pitch),
                        );
                        add_scaled::<T, A, B>(
                            settings.isa(),
                            (weights[place], term),
                            total,
                            [1, cols.len()],
                            *pitch,
                        );
                    }
                }
                let part = Part { items: 0..1, rows: rows.clone(), cols };
                self.operands.finish(
                    indexed,
                    settings.isa(),
                    &part,
                    Sums::Apart(self.totals, [0, *pitch]),
                );
            }
        }
    }

    /// The first of a block's rows of A, in a copy unless they follow each other.
    unsafe fn gather(&mut self, block: &Block) -> *const A {
        let Rows {
            indexed: Indexed { problem, .. },
            choices,
            tops: [top, _],
            pitches: [pitch, _],
            ..
        } = self.rows;
        let (row, k, stride) = (
            |row| advance(self.operands.at.a, problem.rows.strides.a, row),
            problem.depth.len,
            problem.depth.strides.a,
        );
        let Some(choices) = choices.get(block.entries.clone()) else {
            return row(block.entries.start);
        };
        for (index, &(_, place)) in choices.iter().enumerate() {
            // SAFETY: A has this row, and the copy room for a block.
            unsafe {
                let (from, to) = (row(place / top), self.gathered.add(index * pitch));
                match stride {
                    1 => ptr::copy_nonoverlapping(from, to, k),
                    _ => (0..k).for_each(|step| to.add(step).write(*advance(from, stride, step))),
                }
            }
        }
        self.gathered
    }

    /// Sets the sums to some columns of a block's product.
    unsafe fn multiply(&mut self, block: &Block, a: *const A, cols: &Range<usize>) {
        let b = self.operands.item_of_b(&self.rows.indexed, block.item);
        let at = Pointers::in_place(a, b, self.sums.wrapping_sub(cols.start));
        let part = Part { items: 0..1, rows: 0..block.entries.len(), cols: cols.clone() };
        // SAFETY: the step is for this many rows, and the sums have room for these columns of them.
        unsafe { (T::steps().run)(&self.rows.steps[block.step], at, part, self.room.reborrow()) }
    }
}
