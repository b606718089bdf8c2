//! The direct way, for elements that vectors hold as they are stored: the kernels work on the
//! operands themselves, in one block where that is enough.

use core::{mem::MaybeUninit, ops::Range};

use super::{
    blocking::{Blocking, Method, SMALL_SIDE, blocks},
    cover::{self, Cover},
    kernel::{Area, Block, Finish, Kernel},
    loops::Loops,
    panels,
    table::{Lane, Table, WIDEST_PANEL_BYTES},
};
use crate::{
    number::Number,
    options::Isa,
    problem::{Axis, Pointers, Problem, Single},
};

/// All that is decided about a product before its threads are. The bits of the result follow from
/// it, however the output is cut.
#[derive(Clone, Copy)]
pub(crate) struct Direct<L: 'static> {
    pub(super) widest: &'static Table<L>,
    /// The one that fits the columns.
    pub(super) table: &'static Table<L>,
    pub(super) blocking: Blocking,
    pub(super) block: Block<L>,
    pub(super) summed: Axis,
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
            ahead: blocking.ahead(problem, table),
        };
        Self { widest, table, blocking, block, summed: problem.summed }
    }

    /// Its kernels can store to the output, and read the addends, with the strides they have.
    #[inline(always)]
    pub fn fits_output(&self) -> bool {
        self.block.has_contiguous_rows() || self.blocking.method.runs_along_k()
    }

    pub fn name(&self, rows: usize, cols: usize) -> &'static str {
        let shallow = cover::shallow(self.table, &self.block, rows, cols).is_some();
        match self.blocking.method {
            Method::Dots | Method::Dot => "dot products",
            Method::Sweep => "one row, sweeping B",
            Method::PackedTiles => "tiles, packing B",
            Method::Tiles if self.block.packed => "tiles on packed B",
            Method::Tiles if self.blocking.depth < self.block.depth => "tiles, streaming B",
            Method::Tiles if shallow => "B in registers",
            Method::Tiles => "tiles, unpacked",
        }
    }

    /// Columns may be cut at multiples of this, leaving no piece narrower.
    #[inline]
    pub fn col_grain(&self) -> usize {
        (2 * self.table.width()).max(4)
    }

    #[inline(always)]
    pub(super) fn cover(&self, block: &Block<L>, rows: usize, cols: usize) -> Cover<L> {
        let kernel = match (self.blocking.method, &self.widest.thin) {
            (Method::Dots, Some(thin)) => thin.dots[usize::from(rows > 1)],
            (Method::Dot, Some(thin)) => thin.dot,
            (Method::Sweep, Some(thin)) => thin.sweep,
            _ => return Cover::tiled(self.table, block, rows, cols),
        };
        Cover::uniform(kernel, rows, cols)
    }

    /// An output of this size is not cut into blocks.
    #[inline(always)]
    pub(super) fn is_one_block(&self, rows: usize, cols: usize) -> bool {
        let Blocking { rows: most_rows, cols: most_cols, depth, .. } = self.blocking;
        rows <= most_rows && cols <= most_cols && self.block.depth <= depth && self.summed.len == 1
    }

    /// An output of this size needs neither blocks nor copies.
    #[inline(always)]
    fn needs_no_loops(&self, rows: usize, cols: usize) -> bool {
        let copies = self.blocking.method == Method::PackedTiles || self.blocking.pack_a;
        !copies && self.is_one_block(rows, cols)
    }

    /// The one kernel call that computes items of this size, if there is one.
    pub fn single_call(&self, rows: usize, cols: usize) -> Option<(Kernel<L>, Block<L>, Area)> {
        let cover = self.needs_no_loops(rows, cols).then(|| self.cover(&self.block, rows, cols))?;
        cover.single().map(|&(kernel, area)| (kernel, self.block, area))
    }

    /// Computes one item, unless it does not [fit](Self::fits_output) or needs a copy of A. `PACK`
    /// takes the items whose B is copied, to the stack, and spares the others that frame.
    ///
    /// # Safety
    /// As [`Self::run`], for a whole item without a summed axis or a side above [`SMALL_SIDE`].
    #[inline(always)]
    pub(super) unsafe fn run_small<const PACK: bool>(
        self,
        mut at: Pointers<L>,
        rows: usize,
        cols: usize,
    ) -> bool {
        /// A row of B, rounded up to panels, is no longer than the widest panel.
        #[repr(align(64))]
        struct Panels(MaybeUninit<[[u8; WIDEST_PANEL_BYTES]; SMALL_SIDE]>);

        const { assert!(SMALL_SIDE * size_of::<L>() <= WIDEST_PANEL_BYTES) };
        let packs = self.blocking.method == Method::PackedTiles;
        if packs != PACK || self.blocking.pack_a || !self.fits_output() {
            return false;
        }
        let mut block = self.block;
        let mut panels = Panels(MaybeUninit::uninit());
        // SAFETY: the caller's promise, and the panels have room for B.
        unsafe {
            if PACK {
                let buffer = panels.0.as_mut_ptr().cast();
                panels::pack(self.table, &block, at.b, buffer, cols, 1);
                panels::read_copy(self.table, &mut block, cols);
                at.b = buffer;
            }
            match cover::shallow(self.table, &block, rows, cols) {
                Some(kernel) if !self.blocking.method.runs_along_k() => {
                    kernel(&block, &at, &Area::whole(rows, cols), 1);
                }
                _ => self.cover(&block, rows, cols).run(&block, &at, 1),
            }
        }
        true
    }

    /// Computes `rows` by `cols` of every run of items that `walk` hands to its argument.
    ///
    /// # Safety
    /// The processor must have the instruction set, and [`Self::fits_output`] must hold. Each run
    /// must be valid for the problem that this was made from, and be ours alone over that
    /// rectangle, which is not empty and respects [`Self::col_grain`].
    #[inline(always)]
    pub unsafe fn run(&self, rows: Range<usize>, cols: Range<usize>, walk: impl Walk<L>) {
        let block = &self.block;
        let walk = FromCorner { walk, block, row: rows.start, col: cols.start };
        let (rows, cols) = (rows.len(), cols.len());
        // SAFETY: the caller's promise.
        unsafe {
            if !self.needs_no_loops(rows, cols) {
                return Loops::new(self, rows, cols).run_all(walk);
            }
            let cover = self.cover(block, rows, cols);
            walk.each(|at, items| match items {
                1 => cover.run(block, at, 1),
                _ => self.run_items(&cover, *at, items, rows, cols),
            });
        }
    }

    /// # Safety
    /// As [`Self::run`], for one run of several items that needs no blocks, and its `cover`.
    unsafe fn run_items(
        &self,
        cover: &Cover<L>,
        at: Pointers<L>,
        items: usize,
        rows: usize,
        cols: usize,
    ) {
        let block = &self.block;
        let mut done = 0;
        if self.blocking.method == Method::Tiles
            && let Some(kernel) = cover::spilling(self.table, block, rows, cols)
        {
            done = items - 1;
            // SAFETY: what it spills lies in the run's next row, and one item of the run is left.
            unsafe { kernel(block, &at, &Area::whole(rows, self.table.lanes), done) };
        }
        let chunk =
            cover.single().map_or_else(|| Blocking::chunk::<L>(rows, cols, block.depth), |_| items);
        for items in blocks(done..items, chunk, 0) {
            // SAFETY: these are some of the caller's items.
            unsafe { cover.run(block, &at.advanced(&block.item, items.start), items.len()) };
        }
    }
}

/// Computes one product as it is, without turning it. It has rows, columns and depth.
///
/// # Safety
/// The processor must have `isa`, which is `packed_for` if that is set. `at` must be valid for
/// the product, and the rows of C must be contiguous.
#[inline(never)]
pub(super) unsafe fn multiply<L: Lane>(
    product: &Single<L>,
    at: Pointers<L>,
    packed_for: Option<Isa>,
    isa: Isa,
) {
    let mut problem = product.problem();
    problem.packed_for = packed_for;
    // SAFETY: the caller's promise.
    unsafe { Direct::new(&problem, isa).run(0..problem.rows.len, 0..problem.cols.len, &at) }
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

/// The same runs, from a row and a column of each item on.
struct FromCorner<'a, L, W> {
    walk: W,
    block: &'a Block<L>,
    row: usize,
    col: usize,
}

impl<L: Copy, W: Walk<L>> Walk<L> for FromCorner<'_, L, W> {
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(&Pointers<L>, usize)) {
        let Self { walk, block, row, col } = self;
        walk.each(|at, items| {
            visit(&at.advanced(&block.row, row).advanced(&block.col, col), items)
        });
    }
}
