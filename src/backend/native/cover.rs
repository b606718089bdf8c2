//! Which kernels cover a rectangle of the output.

use super::{
    kernel::{Area, Block, Kernel},
    table::Table,
};
use crate::{number::Number, problem::Pointers};

/// Rectangles that together make an output, each with the kernel that fills it.
#[derive(Clone, Copy)]
pub(super) struct Cover<L> {
    /// At most two widths of two heights each, or three widths of one.
    regions: [Option<(Kernel<L>, Area)>; 4],
}

impl<L: Number> Cover<L> {
    /// One kernel that takes any area.
    #[inline(always)]
    pub fn uniform(kernel: Kernel<L>, rows: usize, cols: usize) -> Self {
        Self { regions: [Some((kernel, Area::whole(rows, cols))), None, None, None] }
    }

    /// Outer-product kernels for `rows` by `cols` of `block`. `table` is the one that fits `cols`,
    /// or fits a width of which `cols` is a piece of at least two vectors.
    #[inline]
    pub fn tiled(table: &Table<L>, block: &Block<L>, rows: usize, cols: usize) -> Self {
        if let Some(kernel) = shallow(table, block, rows, cols) {
            return Self::uniform(kernel, rows, cols);
        }
        let mut cover = Self { regions: [None; 4] };
        let mut free = cover.regions.iter_mut();
        let mut left = 0;
        while left < cols {
            let (kernels, width) = columns(table, rows, cols - left);
            let right = left + width;
            let (height, taller) =
                heights(kernels.len(), rows, rows.max(width).max(block.depth) <= 24);
            let split = taller * (height + 1);
            for (top, bottom, height) in [(0, split, height + 1), (split, rows, height)] {
                if top < bottom {
                    let region = free.next().expect("the tables need at most four regions");
                    *region = Some((kernels[height - 1], Area { top, bottom, left, right }));
                }
            }
            left = right;
        }
        cover
    }

    /// The kernel and its area, if one call does it all.
    #[inline]
    pub fn single(&self) -> Option<&(Kernel<L>, Area)> {
        self.regions[0].as_ref().filter(|_| self.regions[1].is_none())
    }

    /// # Safety
    /// As for a [`Kernel`], with the block, the rows and the columns that the cover was made for.
    #[inline]
    pub unsafe fn run(&self, block: &Block<L>, at: &Pointers<L>, items: usize) {
        for (kernel, area) in self.regions.iter().map_while(Option::as_ref) {
            // SAFETY: each area meets its kernel's conditions, by construction.
            unsafe { kernel(block, at, area, items) };
        }
    }
}

/// The kernel that does all of a product without a loop over k, if there is one.
#[inline(always)]
pub(super) fn shallow<L: Number>(
    table: &Table<L>,
    block: &Block<L>,
    rows: usize,
    cols: usize,
) -> Option<Kernel<L>> {
    let depth = block.resident_depth()?;
    if let Some(kernel) = square(table, block, rows, cols) {
        return Some(kernel);
    }
    let kind = match table.vectors(cols) {
        1 => usize::from(cols == table.lanes),
        2 => 2,
        // It goes down each strip in turn, which suits only short rows.
        4 | 6 | 8 if table.panel == 2 => 2,
        _ => return None,
    };
    table.resident[kind].get(depth - 1).copied()
}

/// The kernel that shares a vector among rows or items, given a [`Block::resident_depth`].
#[inline(always)]
fn square<L>(table: &Table<L>, block: &Block<L>, rows: usize, cols: usize) -> Option<Kernel<L>> {
    let [two, four] = table.squares?;
    let side = block.depth as isize;
    match (side, rows, block.step.b) {
        _ if cols != block.depth || block.row.a != side || block.row.c != side => None,
        (2, 2, 2) => Some(two),
        (4, 4.., _) => Some(four),
        _ => None,
    }
}

/// A kernel that treats rows narrower than a vector as if they filled one, for items that follow
/// each other without a gap in B and in C. It reads into the next row of B, and what it stores
/// past a row of C is overwritten by the next row. So it suits every item but the last of a run.
#[inline]
pub(super) fn spilling<L: Number>(
    table: &Table<L>,
    block: &Block<L>,
    rows: usize,
    cols: usize,
) -> Option<Kernel<L>> {
    let depth = block.resident_depth().filter(|_| cols < table.lanes && !block.reads_input())?;
    let kernel = table.resident[1].get(depth - 1)?;
    let gapless = [block.step.b, block.item.b, block.row.c, block.item.c]
        == [cols, depth * cols, cols, rows * cols].map(|len| len as isize);
    (gapless && square(table, block, rows, cols).is_none()).then_some(*kernel)
}

/// The tiles, by height, for the start of `cols` columns, and how many columns they take. They
/// never leave a single vector behind, since a ragged vector overlaps one of its own tile.
#[inline(always)]
fn columns<L>(table: &Table<L>, rows: usize, cols: usize) -> (&'static [Kernel<L>], usize) {
    if cols < table.lanes {
        return (table.halves, cols);
    }
    let tiles = |vectors: usize| table.tiles.get(vectors - 1).copied().unwrap_or_default();
    let vectors = table.vectors(cols);
    if vectors <= table.panel + 1 || tiles(vectors).len() >= rows {
        return (tiles(vectors), cols);
    }
    // Few rows take wider tiles, to have enough independent sums.
    let mut wide = table.panel;
    let mut candidate = 2 * table.panel;
    while candidate + 2 <= vectors && tiles(candidate).len() >= rows {
        wide = candidate;
        candidate += table.panel;
    }
    let taken = match vectors % wide {
        1 => vectors - 1 - wide,
        rest => vectors - rest,
    };
    (tiles(wide), cols.min(taken * table.lanes))
}

/// The height of the tiles for `rows`, and how many of them are one row taller. Heights are
/// near-equal: 17 rows are 6 + 6 + 5, since a short tile cannot hide its latency.
#[inline(always)]
fn heights(tallest: usize, rows: usize, is_brief: bool) -> (usize, usize) {
    if rows <= tallest {
        return (rows, 0);
    }
    let tiles = rows.div_ceil(tallest);
    match (rows / tiles, rows % tiles) {
        // For a brief product one call of lower tiles beats two of taller ones: 16 is 4 times 4.
        (height @ 5.., 1..) if is_brief && rows.is_multiple_of(height - 1) => (height - 1, 0),
        near_equal => near_equal,
    }
}
