//! The loops around the kernels, for elements that vectors hold as they are stored.
//!
//! From the outside in: items, blocks of columns, blocks along k (B is packed here), blocks of
//! rows (A is packed here), and the kernels. A block of B stays in the second-level cache while
//! each strip of A crosses it, so C is written along its rows and a row-major A needs no copy.

use core::{ops::Range, ptr};

use super::{
    blocking::{Blocking, Method, blocks},
    cover::Cover,
    kernel::{Area, Block, Finish, Kernel},
    scratch::{CACHE_LINE, Purpose, Scratch},
    table::{Lane, Table},
};
use crate::{
    number::Number,
    options::Isa,
    problem::{Axis, Pointers, Problem, Strides},
};

/// All that is decided about a product before its threads are. The bits of the result follow from
/// it, however the output is cut.
#[derive(Clone, Copy)]
pub(crate) struct Direct<L: 'static> {
    widest: &'static Table<L>,
    table: &'static Table<L>,
    blocking: Blocking,
    block: Block<L>,
    summed: Axis,
}

impl<L: Lane> Direct<L> {
    /// `problem` has a product and an output.
    #[inline(always)]
    pub fn new<W: Number<Part = L>>(problem: &Problem<W>, isa: Isa) -> Self {
        let widest = L::table(isa);
        let table = widest.fitting(problem.cols.len);
        let blocking = Blocking::choose(problem, widest, table);
        let mut col = problem.cols.strides;
        if !problem.epilogue.reads_input() {
            col.input = 0;
        }
        let block = Block {
            depth: problem.depth.len,
            row: problem.rows.strides,
            col,
            step: problem.depth.strides,
            item: problem.batch.inner.strides,
            packed: problem.packed_for.is_some(),
            finish: Finish::new(&problem.epilogue),
        };
        Self { widest, table, blocking, block, summed: problem.summed }
    }

    /// Its kernels can store to the output, and read the addends, with the strides they have.
    #[inline(always)]
    pub fn fits_output(&self) -> bool {
        self.block.has_contiguous_rows() || self.blocking.method == Method::Dots
    }

    pub fn name(&self) -> &'static str {
        match self.blocking.method {
            Method::Dots => "dot products",
            Method::PackedTiles => "tiles, packing B",
            Method::Tiles if self.block.packed => "tiles on packed B",
            Method::Tiles if self.blocking.depth < self.block.depth => "tiles, streaming B",
            Method::Tiles => "tiles, unpacked",
        }
    }

    /// Columns may be cut at multiples of this, leaving no piece narrower.
    #[inline]
    pub fn col_grain(&self) -> usize {
        (2 * self.table.width()).max(4)
    }

    #[inline(always)]
    fn cover(&self, rows: usize, cols: usize) -> Cover<L> {
        match (self.blocking.method, self.widest.dots) {
            (Method::Dots, Some(dots)) => Cover::uniform(dots, rows, cols),
            _ => Cover::tiled(self.table, rows, cols),
        }
    }

    /// An output of this size needs neither blocks nor copies.
    #[inline(always)]
    fn is_one_block(&self, rows: usize, cols: usize) -> bool {
        let blocking = &self.blocking;
        (blocking.method != Method::PackedTiles && !blocking.pack_a && self.summed.len == 1)
            && (rows <= blocking.rows
                && cols <= blocking.cols
                && self.block.depth <= blocking.depth)
    }

    /// The one kernel call that computes items of this size, if there is one.
    pub fn single_call(&self, rows: usize, cols: usize) -> Option<(Kernel<L>, Block<L>, Area)> {
        let cover = self.is_one_block(rows, cols).then(|| self.cover(rows, cols))?;
        cover.single().map(|&(kernel, area)| (kernel, self.block, area))
    }

    /// Computes `rows` by `cols` of every run of items that `walk` hands to its argument.
    ///
    /// # Safety
    /// The processor must have the instruction set, and [`Self::fits_output`] must hold. Each run
    /// must be valid for the problem that this was made from, and be ours alone over that
    /// rectangle, which is not empty and respects [`Self::col_grain`].
    #[inline(always)]
    pub unsafe fn run(&self, rows: Range<usize>, cols: Range<usize>, walk: impl Walk<L>) {
        let corner = |at: &Pointers<L>| {
            at.advanced(&self.block.row, rows.start).advanced(&self.block.col, cols.start)
        };
        if self.is_one_block(rows.len(), cols.len()) {
            let cover = self.cover(rows.len(), cols.len());
            walk.each(|at, items| {
                // SAFETY: the caller's promise.
                unsafe { run_cover(&cover, &self.block, corner(at), items, rows.len(), cols.len()) }
            });
        } else {
            let mut loops = Loops::new(self, rows.len(), cols.len());
            // SAFETY: the caller's promise.
            walk.each(|at, items| unsafe { loops.run(corner(at), items) });
        }
    }
}

/// Runs of evenly spaced items.
pub(crate) trait Walk<L> {
    /// Calls `visit` with the first item and the length of each run.
    fn each(self, visit: impl FnMut(&Pointers<L>, usize));
}

/// A single item.
impl<L> Walk<L> for &Pointers<L> {
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(&Pointers<L>, usize)) {
        visit(self, 1);
    }
}

/// # Safety
/// As [`Cover::run`], for a cover of `rows` by `cols`.
#[inline(always)]
unsafe fn run_cover<L: Lane>(
    cover: &Cover<L>,
    block: &Block<L>,
    at: Pointers<L>,
    items: usize,
    rows: usize,
    cols: usize,
) {
    let chunk = match items == 1 || cover.single().is_some() {
        true => items,
        false => Blocking::chunk::<L>(rows, cols, block.depth),
    };
    for items in blocks(0..items, chunk, 0) {
        // SAFETY: these are some of the caller's items.
        unsafe { cover.run(block, &at.advanced(&block.item, items.start), items.len()) };
    }
}

/// The state of the blocked loops over one rectangle of the output.
struct Loops<'a, L: 'static> {
    direct: &'a Direct<L>,
    rows: usize,
    cols: usize,
    /// The items whose operands the buffers have room for.
    chunk: usize,
    _scratch: Scratch,
    a_buffer: *mut L,
    b_buffer: *mut L,
    /// The source, depth and width of the single block in `b_buffer`: a shared B is packed once.
    b_held: (*const L, usize, usize),
    /// The last cover, and its rows and columns.
    cover: Option<(Cover<L>, usize, usize)>,
}

impl<'a, L: Lane> Loops<'a, L> {
    fn new(direct: &'a Direct<L>, rows: usize, cols: usize) -> Self {
        let blocking = &direct.blocking;
        let depth = blocking.depth.min(direct.block.depth);
        let block_rows = rows.min(blocking.rows);
        let block_cols = cols.min(blocking.cols.saturating_add(direct.col_grain()));
        let chunk = Blocking::chunk::<L>(block_rows, block_cols, depth);
        let a_len = if blocking.pack_a { block_rows * padded::<L>(depth) } else { 0 };
        let b_len = match blocking.method {
            Method::PackedTiles => block_cols.next_multiple_of(direct.table.width()) * depth,
            Method::Tiles | Method::Dots => 0,
        };
        let (scratch, [a_buffer, b_buffer]) =
            Scratch::take(Purpose::Packing, [chunk * a_len, chunk * b_len]);
        let b_held = (ptr::null(), 0, 0);
        Self {
            direct,
            rows,
            cols,
            chunk,
            _scratch: scratch,
            a_buffer,
            b_buffer,
            b_held,
            cover: None,
        }
    }

    /// # Safety
    /// As [`Direct::run`], for one run that starts at the rectangle's corner.
    unsafe fn run(&mut self, at: Pointers<L>, items: usize) {
        let Direct { blocking, block: whole, summed, .. } = self.direct;
        // With one B for all, the items go inside the loops over its blocks.
        let outer = if whole.item.b == 0 { items } else { self.chunk };
        for items in blocks(0..items, outer, 0) {
            let at = at.advanced(&whole.item, items.start);
            for cols in blocks(0..self.cols, blocking.cols, self.direct.col_grain()) {
                let at = at.advanced(&whole.col, cols.start);
                for term in 0..summed.len {
                    for depth in blocks(0..whole.depth, blocking.depth, 0) {
                        let first = term == 0 && depth.start == 0;
                        let last = term + 1 == summed.len && depth.end == whole.depth;
                        let finish = whole.finish.of_block(first, last);
                        let mut block = Block { depth: depth.len(), finish, ..*whole };
                        let mut at =
                            at.advanced(&summed.strides, term).advanced(&whole.step, depth.start);
                        if !first {
                            at.input = at.c;
                            for strides in [&mut block.row, &mut block.col, &mut block.item] {
                                strides.input = strides.c;
                            }
                        }
                        // SAFETY: the block is a piece of the caller's run, no larger than the
                        // buffers were made for. C is read only after the first block wrote it.
                        unsafe {
                            if blocking.method == Method::PackedTiles {
                                self.pack_b(&mut block, &mut at, items.len(), cols.len());
                            }
                            self.multiply(&block, at, items.len(), cols.len());
                        }
                    }
                }
            }
        }
    }

    /// Copies a block of B into panels, and points `block` and `at` to the copy.
    ///
    /// # Safety
    /// The block must be readable, and fit the buffer.
    unsafe fn pack_b(
        &mut self,
        block: &mut Block<L>,
        at: &mut Pointers<L>,
        items: usize,
        cols: usize,
    ) {
        let table = self.direct.table;
        let shared = block.item.b == 0;
        let item_len = cols.next_multiple_of(table.width()) * block.depth;
        let (step, col) = (table.width() as isize, block.depth as isize);
        let item = if shared { 0 } else { item_len as isize };

        let source = (at.b, block.depth, cols);
        let copies = if shared { 1 } else { items };
        if copies > 1 || self.b_held != source {
            let mut copy = Block { packed: true, ..*block };
            (copy.step.c, copy.col.c, copy.item.c) = (step, col, item);
            let pointers = Pointers { c: self.b_buffer, ..*at };
            // SAFETY: the caller's promise; the table fits the columns.
            unsafe { (table.pack)(&copy, &pointers, &Area::whole(1, cols), copies) };
            self.b_held = source;
        }
        (block.step.b, block.col.b, block.item.b, block.packed) = (step, col, item, true);
        at.b = self.b_buffer;
    }

    /// Copies rows of A so that they are contiguous along k, and points `block` and `at` to them.
    ///
    /// # Safety
    /// The rows must be readable, and fit the buffer.
    unsafe fn pack_a(&self, block: &mut Block<L>, at: &mut Pointers<L>, items: usize, rows: usize) {
        let row = padded::<L>(block.depth) as isize;
        let item = row * rows as isize;
        // To the packing kernel A is a B, whose depth is A's rows.
        let copy = Block {
            depth: rows,
            step: Strides::in_place(0, block.row.a, row),
            col: Strides::in_place(0, block.step.a, 1),
            item: Strides::in_place(0, block.item.a, item),
            packed: false,
            ..*block
        };
        let pack = self.direct.widest.fitting(block.depth).pack;
        let pointers = Pointers::in_place(at.a, at.a, self.a_buffer);
        // SAFETY: the caller's promise; the table fits the columns of the copy.
        unsafe { pack(&copy, &pointers, &Area::whole(1, block.depth), items) };
        (block.row.a, block.step.a, block.item.a) = (row, 1, item);
        at.a = self.a_buffer;
    }

    /// Multiplies all rows of A by one block of B.
    ///
    /// # Safety
    /// As [`Direct::run`], for this block.
    unsafe fn multiply(&mut self, block: &Block<L>, at: Pointers<L>, items: usize, cols: usize) {
        let blocking = &self.direct.blocking;
        for items in blocks(0..items, self.chunk, 0) {
            for rows in blocks(0..self.rows, blocking.rows, 0) {
                let mut at = at.advanced(&block.item, items.start).advanced(&block.row, rows.start);
                let mut block = *block;
                // SAFETY: these are some of the block's items and rows, few enough for the buffer.
                unsafe {
                    if blocking.pack_a {
                        self.pack_a(&mut block, &mut at, items.len(), rows.len());
                    }
                    self.cover(rows.len(), cols).run(&block, &at, items.len());
                }
            }
        }
    }

    fn cover(&mut self, rows: usize, cols: usize) -> &Cover<L> {
        self.cover.take_if(|held| (held.1, held.2) != (rows, cols));
        &self.cover.get_or_insert_with(|| (self.direct.cover(rows, cols), rows, cols)).0
    }
}

/// A row length of an odd number of cache lines, so that rows fall into different cache sets.
pub(super) fn padded<T>(len: usize) -> usize {
    let line = CACHE_LINE / size_of::<T>();
    (len.div_ceil(line) | 1) * line
}
