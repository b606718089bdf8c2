//! Which kernels cover a rectangle of the output. The choice among them changes no bit.

use super::Kernels;
use crate::{
    gemm::kernel::{Area, Kernel, KernelArgs, Operands},
    number::Stored,
};

/// Rectangles that together make an output, each with the kernel that fills it.
#[derive(Clone, Copy)]
pub(crate) struct TilePlan<B: Stored> {
    /// At most two widths of two heights each, or three widths of one.
    regions: [Option<(Kernel<B>, Area)>; 4],
}

impl<B: Stored> TilePlan<B> {
    /// One kernel that takes any area.
    #[cfg_attr(optimised, inline(always))]
    pub fn uniform(kernel: Kernel<B>, rows: usize, cols: usize) -> Self {
        Self { regions: [Some((kernel, Area::whole(rows, cols))), None, None, None] }
    }

    /// Tiles for `rows` by `cols` by `depth`. `kernels` must have tiles, and fit `cols` or a width
    /// of which `cols` is a part of at least two vectors.
    #[cfg_attr(optimised, inline(always))]
    pub fn tiled(kernels: &Kernels<B>, [rows, cols]: [usize; 2], depth: usize) -> Self {
        let mut plan = Self { regions: [None; 4] };
        let mut free = plan.regions.iter_mut();
        let mut left = 0;
        while left < cols {
            let (tiles, width) = columns(kernels, rows, cols - left);
            let right = left + width;
            let (height, taller) = heights(tiles.len(), rows, rows.max(width).max(depth) <= 32);
            let split = taller * (height + 1);
            for (top, bottom, height) in [(0, split, height + 1), (split, rows, height)] {
                if top < bottom {
                    let region = free.next().expect("the shapes need at most four regions");
                    *region = Some((tiles[height - 1], Area { top, bottom, left, right }));
                }
            }
            left = right;
        }
        plan
    }

    /// One call does it all.
    #[inline]
    pub fn is_single(&self) -> bool {
        self.regions[1].is_none()
    }

    /// # Safety
    /// As for a [`Kernel`], with the rows, the columns and the depth that the plan was made for.
    #[inline]
    pub unsafe fn run(&self, args: &KernelArgs<B::Wide>, at: &Operands<B>, items: usize) {
        for (kernel, area) in self.regions.iter().map_while(Option::as_ref) {
            // SAFETY: each area was cut to the shape of its kernel.
            unsafe { kernel(args, at, area, items) };
        }
    }
}

impl<B: Stored> Kernels<B> {
    /// A row of `cols` needs only half of its last vector, and there are tiles that take no more.
    #[cfg_attr(optimised, inline(always))]
    pub fn ends_in_half(&self, cols: usize) -> bool {
        (!self.half_ended.is_empty() && cols > self.lanes) && (cols - 1) & (self.lanes / 2) == 0
    }

    /// The kernel that does `cols` by `depth` without a loop over k, if there is one.
    #[cfg_attr(optimised, inline(always))]
    pub fn small_k(&self, [cols, depth]: [usize; 2], is_packed: bool) -> Option<Kernel<B>> {
        let kind = match self.vectors(cols) {
            1 => usize::from(cols == self.lanes),
            vectors if !is_packed || vectors.is_multiple_of(2) => 2,
            _ => return None,
        };
        self.small_k[kind].get(depth - 1).copied()
    }
}

/// The tiles, by height, for the start of `cols` columns, and how many columns they take. They
/// never leave a single vector behind, since a ragged vector overlaps one of its own tile.
#[cfg_attr(optimised, inline(always))]
fn columns<B: Stored>(
    kernels: &Kernels<B>,
    rows: usize,
    cols: usize,
) -> (&'static [Kernel<B>], usize) {
    if cols < kernels.lanes {
        return (kernels.partial, cols);
    }
    let tiles = |vectors: usize| kernels.tiles.get(vectors - 1).copied().unwrap_or_default();
    let vectors = kernels.vectors(cols);
    let has_half = kernels.ends_in_half(cols);
    if has_half && let Some(tiles) = kernels.half_ended.get(vectors - 2) {
        return (tiles, cols);
    }
    // Two strips of whole rows read B in order, where two widths would each read a part of it.
    let strips = if vectors & (kernels.panel - 1) == 0 { 1 } else { 2 };
    if vectors <= kernels.panel + 1 || strips * tiles(vectors).len() >= rows {
        return (tiles(vectors), cols);
    }
    // Few rows take wider tiles, to have enough independent sums.
    let mut wide = kernels.panel;
    let mut candidate = 2 * kernels.panel;
    while candidate + 2 <= vectors && tiles(candidate).len() >= rows {
        wide = candidate;
        candidate += kernels.panel;
    }
    let taken = match vectors % wide {
        1 => vectors - 1 - wide,
        // Half a vector is worth a pass of its own over A only where the row is short.
        0 if has_half && wide == kernels.panel && vectors <= 4 * wide => vectors - wide,
        rest => vectors - rest,
    };
    (tiles(wide), cols.min(taken * kernels.lanes))
}

/// The height of the tiles for `rows`, and how many of them are one row taller. Heights are
/// near-equal: 17 rows are 6 + 6 + 5, since a short tile cannot hide its latency.
#[cfg_attr(optimised, inline(always))]
fn heights(tallest: usize, rows: usize, is_brief: bool) -> (usize, usize) {
    if rows <= tallest {
        return (rows, 0);
    }
    let tiles = rows.div_ceil(tallest);
    match (rows / tiles, rows % tiles) {
        // For a brief product one call of lower tiles beats two of taller ones: 16 is 4 times 4.
        near_equal @ (height, 1..) if is_brief => (4.max(2 * tallest / 3)..=height)
            .rfind(|&lower| rows.is_multiple_of(lower))
            .map_or(near_equal, |lower| (lower, 0)),
        near_equal => near_equal,
    }
}
