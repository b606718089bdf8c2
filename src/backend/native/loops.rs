//! The loops around the kernels, for a product that needs blocks or copies.
//!
//! From the outside in: items, spans of columns, blocks along k, blocks of columns (B is packed
//! here), blocks of rows (A is packed here), and the kernels. A slab of A stays in the last-level
//! cache, and a block of B in the second-level one while each strip of A crosses it. So C is
//! written along its rows, and a row-major A needs no copy.

use core::ptr;

use super::{
    blocking::{Blocking, Method, blocks},
    cover::Cover,
    direct::{Direct, Walk},
    kernel::{Area, Block},
    panels,
    scratch::{Purpose, Scratch, padded},
    table::Lane,
};
use crate::problem::Pointers;

/// All that a cover depends on and that differs between the blocks of one product: rows, columns,
/// depth, and whether the finish suits a kernel without a loop over k.
type CoverKey = (usize, usize, usize, bool);

/// The state of the blocked loops over one rectangle of the output.
pub(super) struct Loops<'a, L: 'static> {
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
    /// The last cover, and the arguments that made it.
    cover: Option<(Cover<L>, CoverKey)>,
}

impl<'a, L: Lane> Loops<'a, L> {
    pub fn new(direct: &'a Direct<L>, rows: usize, cols: usize) -> Self {
        let blocking = &direct.blocking;
        let depth = blocking.depth.min(direct.block.depth);
        let block_rows = rows.min(blocking.rows);
        let block_cols = cols.min(blocking.cols.saturating_add(direct.col_grain()));
        let chunk = Blocking::chunk::<L>(block_rows, block_cols, depth);
        let a_len = if blocking.pack_a { block_rows * padded::<L>(depth) } else { 0 };
        let b_len = match blocking.method {
            Method::PackedTiles => panels::len(direct.table, depth, block_cols),
            _ => 0,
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
    /// As [`Direct::run`], for runs that start at the rectangle's corner.
    #[inline(always)]
    pub unsafe fn run_all(mut self, walk: impl Walk<L>) {
        let direct = self.direct;
        let only_packs_b = !direct.blocking.pack_a && direct.is_one_block(self.rows, self.cols);
        let mut on_copy = direct.block;
        panels::read_copy(direct.table, &mut on_copy, self.cols);
        // SAFETY: the caller's promise.
        walk.each(|at, items| unsafe {
            match only_packs_b && direct.blocking.method == Method::PackedTiles {
                true => self.run_one_block(&on_copy, *at, items),
                false => self.run(*at, items),
            }
        });
    }

    /// # Safety
    /// As [`Self::run_all`], for one run.
    unsafe fn run(&mut self, at: Pointers<L>, items: usize) {
        let Direct { blocking, block: whole, .. } = self.direct;
        // With one B for all, the items go inside the loops over its blocks.
        let outer = if whole.item.b == 0 { items } else { self.chunk };
        for items in blocks(0..items, outer, 0) {
            for cols in blocks(0..self.cols, blocking.span(), self.direct.col_grain()) {
                let at = at.advanced(&whole.item, items.start).advanced(&whole.col, cols.start);
                // SAFETY: this is a piece of the caller's run.
                unsafe { self.run_span(at, items.len(), cols.len()) };
            }
        }
    }

    /// Takes some columns through all of k.
    ///
    /// # Safety
    /// As [`Self::run_all`], for those columns of items that share B or fit the buffers.
    #[inline(always)]
    unsafe fn run_span(&mut self, at: Pointers<L>, items: usize, cols: usize) {
        let Direct { blocking, block: whole, summed, .. } = self.direct;
        let mut block = *whole;
        for term in 0..summed.len {
            for depth in blocks(0..whole.depth, blocking.depth, 0) {
                let first = term == 0 && depth.start == 0;
                let last = term + 1 == summed.len && depth.end == whole.depth;
                let mut at = at.advanced(&summed.strides, term).advanced(&whole.step, depth.start);
                (block.depth, block.finish) = (depth.len(), whole.finish.of_block(first, last));
                if !first {
                    at.input = at.c;
                    (block.row.input, block.col.input) = (whole.row.c, whole.col.c);
                    block.item.input = whole.item.c;
                }
                // SAFETY: the block is a piece of the caller's run, no deeper than the buffers
                // were made for. C is read only after the first block wrote it.
                unsafe { self.run_slab(&block, at, items, cols) };
            }
        }
    }

    /// Multiplies one block along k, a block of columns at a time.
    ///
    /// # Safety
    /// As [`Self::run_span`], for this block.
    #[inline(always)]
    unsafe fn run_slab(&mut self, block: &Block<L>, at: Pointers<L>, items: usize, cols: usize) {
        let direct = self.direct;
        for cols in blocks(0..cols, direct.blocking.cols, direct.col_grain()) {
            let at = at.advanced(&block.col, cols.start);
            // SAFETY: these are some of the block's columns, few enough for the buffer.
            unsafe {
                if direct.blocking.method == Method::PackedTiles {
                    self.pack_b(block, at.b, items, cols.len());
                    let mut on_copy = *block;
                    panels::read_copy(direct.table, &mut on_copy, cols.len());
                    self.multiply(&on_copy, Pointers { b: self.b_buffer, ..at }, items, cols.len());
                } else {
                    self.multiply(block, at, items, cols.len());
                }
            }
        }
    }

    /// As [`Self::run`], where packing B is all that there is to do. `on_copy` is the block that
    /// reads the copy: for a small item, making it anew would cost as much as the product.
    unsafe fn run_one_block(&mut self, on_copy: &Block<L>, at: Pointers<L>, items: usize) {
        let whole = &self.direct.block;
        for items in blocks(0..items, self.chunk, 0) {
            let at = at.advanced(&whole.item, items.start);
            // SAFETY: these are some of the caller's items, few enough for the buffer.
            unsafe {
                self.pack_b(whole, at.b, items.len(), self.cols);
                let at = Pointers { b: self.b_buffer, ..at };
                self.cover(on_copy, self.rows, self.cols).run(on_copy, &at, items.len());
            }
        }
    }

    /// Copies a block of B into panels, unless the buffer holds it already.
    ///
    /// # Safety
    /// The block must be readable, and fit the buffer.
    #[inline(always)]
    unsafe fn pack_b(&mut self, block: &Block<L>, b: *const L, items: usize, cols: usize) {
        let copies = if block.item.b == 0 { 1 } else { items };
        let source = (b, block.depth, cols);
        if copies > 1 || self.b_held != source {
            // SAFETY: the caller's promise; the table fits the columns.
            unsafe { panels::pack(self.direct.table, block, b, self.b_buffer, cols, copies) };
            self.b_held = source;
        }
    }

    /// Copies rows of A so that they are contiguous along k, and points `block` and `at` to them.
    ///
    /// # Safety
    /// The rows must be readable, and fit the buffer.
    unsafe fn pack_a(&self, block: &mut Block<L>, at: &mut Pointers<L>, items: usize, rows: usize) {
        let row = padded::<L>(block.depth) as isize;
        let item = row * rows as isize;
        // To the packing kernel A is a B, whose depth is A's rows.
        let mut copy =
            Block::for_copy(rows, [block.row.a, row], [block.step.a, 1], [block.item.a, item]);
        copy.ahead.rows = block.ahead.rows;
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
    #[inline(always)]
    unsafe fn multiply(&mut self, block: &Block<L>, at: Pointers<L>, items: usize, cols: usize) {
        let blocking = &self.direct.blocking;
        for items in blocks(0..items, self.chunk, 0) {
            for rows in blocks(0..self.rows, blocking.rows, 0) {
                let mut at = at.advanced(&block.item, items.start).advanced(&block.row, rows.start);
                // SAFETY: these are some of the block's items and rows, few enough for the buffer.
                unsafe {
                    let mut on_copy;
                    let mut block = block;
                    if blocking.pack_a {
                        on_copy = *block;
                        self.pack_a(&mut on_copy, &mut at, items.len(), rows.len());
                        block = &on_copy;
                    }
                    self.cover(block, rows.len(), cols).run(block, &at, items.len());
                }
            }
        }
    }

    #[inline(always)]
    fn cover(&mut self, block: &Block<L>, rows: usize, cols: usize) -> &Cover<L> {
        let key = (rows, cols, block.depth, block.resident_depth().is_some());
        self.cover.take_if(|held| held.1 != key);
        &self.cover.get_or_insert_with(|| (self.direct.cover(block, rows, cols), key)).0
    }
}
