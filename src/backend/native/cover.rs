//! Which tiles cover a rectangle of the output.

use super::{
    kernel::{Area, Block, Kernel},
    table::Table,
};
use crate::problem::Pointers;

/// Rectangles that together make an output, each with the kernel whose tiles fill it.
#[derive(Clone, Copy)]
pub(super) struct Cover<L> {
    /// At most two widths of two heights each, or three widths of one.
    regions: [Option<(Kernel<L>, Area)>; 4],
}

impl<L> Cover<L> {
    /// One kernel that takes any area.
    #[inline]
    pub fn uniform(kernel: Kernel<L>, rows: usize, cols: usize) -> Self {
        Self { regions: [Some((kernel, Area::whole(rows, cols))), None, None, None] }
    }

    /// Tiles for `rows` by `cols`, where `table` is the one that fits `cols`, or fits a width of
    /// which `cols` is a piece of at least two vectors.
    #[inline]
    pub fn tiled(table: &Table<L>, rows: usize, cols: usize) -> Self {
        let mut cover = Self { regions: [None; 4] };
        let mut free = cover.regions.iter_mut();
        let mut left = 0;
        while left < cols {
            let (kernels, width) = columns(table, rows, cols - left);
            let right = left + width;
            // Near-equal heights: 17 rows are 6 + 6 + 5, for a short tile cannot hide latency.
            let (height, taller) = match rows.div_ceil(kernels.len()) {
                1 => (rows, 0),
                tiles => (rows / tiles, rows % tiles),
            };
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
    /// As for a [`Kernel`], over the rows and columns that the cover was made for.
    #[inline]
    pub unsafe fn run(&self, block: &Block<L>, at: &Pointers<L>, items: usize) {
        for (kernel, area) in self.regions.iter().map_while(Option::as_ref) {
            // SAFETY: each area meets its kernel's conditions on size, by construction.
            unsafe { kernel(block, at, area, items) };
        }
    }
}

/// The tiles, by height, for the start of `cols` columns, and how many columns they take. They
/// never leave a single vector behind, since a ragged vector overlaps one of its own tile.
#[inline]
fn columns<L>(table: &Table<L>, rows: usize, cols: usize) -> (&'static [Kernel<L>], usize) {
    if cols < table.lanes {
        return (table.halves, cols);
    }
    let tiles = |vectors: usize| table.tiles.get(vectors - 1).copied().unwrap_or_default();
    // `lanes` is a power of two.
    let vectors = (cols + table.lanes - 1) >> table.lanes.trailing_zeros();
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
