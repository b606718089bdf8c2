//! Reduces each line of a tensor to one value in `f64`: products in order, the rest pairwise.

use core::{ops::Range, slice};

use super::{
    GRAIN, Origin, Statistic,
    cursor::{BLOCK, Cursor, Stage, Walk},
    product::RunningProduct,
};
use crate::{
    algorithms::math::kernel::{Fold, Kernels, LANES, Runs},
    error::{Error, Operand},
    gemm::Settings,
    heap::NoMemory,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, Shared, bytes_for},
    },
    simd::float::Real,
    view::{MAX_RANK, TensorMut, TensorRef, validate},
};

/// How many lines are folded abreast when they lie side by side.
const ABREAST: usize = 256;
/// The most partial results that threads make of one line, which bounds the scratch memory.
const PIECES: usize = 256;
/// Enough for threads to end together.
const PIECES_PER_THREAD: usize = 16;
/// How much of a line is searched for an extreme at a time.
const EXACT_LEAF: usize = 1 << 14;
const CYCLES_PER_ELEMENT: f32 = 0.5;

/// The shape of `x` with length one for `axis`, or for every axis if there is none.
pub(crate) fn reduced_shape<T>(
    x: TensorRef<'_, T>,
    axis: Option<usize>,
) -> Result<[usize; MAX_RANK], Error> {
    let mut shape = [1; MAX_RANK];
    if let Some(axis) = axis {
        x.geometry().axis_len(axis)?;
        shape[..x.shape().len()].copy_from_slice(x.shape());
        shape[axis] = 1;
    }
    Ok(shape)
}

/// The shape of what is reduced to one value: `shape` with length one for the axes that are kept.
pub(super) fn line_shape(shape: &[usize], axis: Option<usize>) -> [usize; MAX_RANK] {
    let mut line = [1; MAX_RANK];
    let reduced = axis.map_or(0..shape.len(), |axis| axis..axis + 1);
    line[reduced.clone()].copy_from_slice(&shape[reduced]);
    line
}

/// Reduces `x` along `axis`, or over everything, into `out`, which has the [`reduced_shape`].
pub(crate) fn reduce<T: Real>(
    statistic: Statistic,
    x: TensorRef<'_, T>,
    axis: Option<usize>,
    mut out: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    let (shape, strides) = (x.shape(), x.strides());
    let kept = &reduced_shape(x, axis)?[..shape.len()];
    validate::same_shape(Operand::Output, out.shape(), kept)?;
    let line = line_shape(shape, axis);
    statistic.check(&line, shape)?;

    let line = Walk::new(&line[..shape.len()], strides, strides);
    let job = Job {
        statistic,
        kernels: Kernels::new(settings),
        x: Origin(x.as_ptr().cast_mut()),
        out: Origin(out.as_mut_ptr()),
        len: line.count(),
        line,
        starts: Walk::new(kept, strides, strides),
        results: Walk::new(kept, out.strides(), strides),
    };
    match job.suits_abreast() || job.has_short_rows() {
        true => job.run::<ABREAST>(settings.max_threads()),
        false => job.run::<1>(settings.max_threads()),
    }
}

/// A checked reduction, which lives no longer than its operands are borrowed.
///
/// An offset of `starts` plus one of `line` names an element of `x`, and an offset of `results`
/// one of `out`.
struct Job<T> {
    statistic: Statistic,
    kernels: Kernels,
    x: Origin<T>,
    out: Origin<T>,
    /// The elements in a line.
    len: usize,
    line: Walk,
    starts: Walk,
    results: Walk,
}

/// Lines that are folded together: one, or up to [`ABREAST`].
struct Tile<'a> {
    starts: Cursor<'a>,
    width: usize,
}

impl<T: Real> Job<T> {
    /// Whether vectors should run across neighbouring lines, and not along each.
    fn suits_abreast(&self) -> bool {
        let (across, along) = (self.starts.stride(), self.line.stride());
        let side_by_side = across != 0 && across < along && self.starts.run() >= LANES / 2;
        side_by_side || (self.len < LANES && self.starts.count() >= LANES)
    }

    /// Whether the lines are many, contiguous and so short that a kernel should take several.
    fn has_short_rows(&self) -> bool {
        self.is_contiguous()
            && (LANES..=BLOCK).contains(&self.len)
            && self.starts.count() >= 4 * LANES
    }

    fn is_contiguous(&self) -> bool {
        self.line.stride() == 1 && self.line.run() == self.len
    }

    /// How much of a line is folded before the tree takes over. No accumulator that rounds takes
    /// more than `BLOCK / LANES` elements.
    fn leaf_len(&self, fold: Fold, width: usize) -> usize {
        match width {
            1 if fold.is_exact() && self.is_contiguous() => EXACT_LEAF,
            1 => BLOCK,
            _ => BLOCK / LANES,
        }
    }

    /// Threads share the tiles or, if there are only a few long ones, the pieces of each.
    fn run<const WIDTH: usize>(&self, cap: usize) -> Result<(), Error> {
        let (lines, len) = (self.starts.count(), self.len.max(1));
        if lines == 0 {
            return Ok(());
        }
        // Tiles start at multiples of their width, so that a line is always in the same one.
        let tiles = Extent {
            grain: GRAIN.div_ceil(len.saturating_mul(WIDTH)),
            ..Extent::new(lines.div_ceil(WIDTH))
        };
        let cycles = lines as f32 * len as f32 * CYCLES_PER_ELEMENT;
        let branches = self.branches_len(WIDTH);
        let needs = (Purpose::Operands, bytes_for::<f64, 1>([branches]));
        let reduce = |tiles: Range<usize>, threads, room: Room<'_>| {
            let lines = tiles.start * WIDTH..lines.min(tiles.end * WIDTH);
            // SAFETY: the ranges of the tasks are disjoint, and not empty.
            unsafe { self.reduce::<WIDTH>(lines, threads, room.filled(branches, 0.0)) }
        };
        if self.statistic == Statistic::Product || len <= BLOCK {
            parallel::run(Work::of_items(tiles, cycles), cap, needs, &|task, room| {
                reduce(task.part.items, 1, room)
            })?;
        } else {
            parallel::run_nested(tiles, cycles, cap, needs, &reduce)?;
        }
        Ok(())
    }

    /// What [`pairwise`] needs for any tile of this `width`.
    fn branches_len(&self, width: usize) -> usize {
        let leaves = self.len.div_ceil(if width == 1 { BLOCK } else { BLOCK / LANES });
        leaves.max(1).ilog2() as usize * width.min(self.starts.count())
    }

    /// # Safety
    /// `lines` must be some of the lines, and nothing else may use their results meanwhile.
    unsafe fn reduce<const WIDTH: usize>(
        &self,
        lines: Range<usize>,
        threads: usize,
        branches: &mut [f64],
    ) {
        let mut tile = Tile { starts: self.starts.cursor(lines.start), width: 0 };
        let (mut results, mut values) = (self.results.cursor(lines.start), [0.0; WIDTH]);
        for first in lines.clone().step_by(WIDTH) {
            tile.width = WIDTH.min(lines.end - first);
            self.statistic.evaluate::<WIDTH>(
                self.len,
                &mut values[..tile.width],
                |fold, scales, sums| {
                    self.fold::<WIDTH>(fold, &tile, scales, threads, [sums, branches])
                },
                |products| self.multiply::<WIDTH>(&tile, products),
            );
            // SAFETY: the caller's promise.
            unsafe { results.write(self.out.0, tile.width, |line| T::narrow(values[line])) };
            tile.starts.skip(tile.width);
        }
    }

    /// The product of each line of a tile.
    #[inline(never)]
    fn multiply<const WIDTH: usize>(&self, tile: &Tile<'_>, results: &mut [f64]) {
        let (x, mut products) = (self.x.0, [RunningProduct::ONE; WIDTH]);
        let (mut line, mut stage) = (self.line.cursor(0), Stage::new());
        if WIDTH == 1 {
            for done in (0..self.len).step_by(BLOCK) {
                let len = BLOCK.min(self.len - done);
                // SAFETY: these are at most a block of the elements of the tile's line.
                let values = unsafe { line.slice(x.offset(tile.starts.offset()), len, &mut stage) };
                products[0] = values.iter().fold(products[0], |so_far, &x| so_far.times(x.into()));
            }
        } else {
            for _ in 0..self.len {
                // SAFETY: `line` has an element left.
                let values = unsafe { self.next_across(tile, &mut line, &mut stage) };
                for (product, &x) in products.iter_mut().zip(values) {
                    *product = product.times(x.into());
                }
            }
        }
        results.iter_mut().zip(&products).for_each(|(result, product)| *result = product.rounded());
    }

    /// Folds the lines of a tile from end to end.
    #[inline]
    fn fold<const WIDTH: usize>(
        &self,
        fold: Fold,
        tile: &Tile<'_>,
        scales: &[f64],
        threads: usize,
        [sums, branches]: [&mut [f64]; 2],
    ) {
        if self.len == 0 {
            return sums.fill(fold.identity());
        }
        if WIDTH > 1 && self.has_short_rows() {
            return self.fold_rows(fold, tile, scales, sums);
        }
        let cycles = self.len as f32 * tile.width as f32 * CYCLES_PER_ELEMENT;
        // Threads need more memory, and one gives the same result without it.
        if !parallel::may_pay(cycles, threads)
            || self
                .fold_in_pieces::<WIDTH>(fold, tile, scales, (cycles, threads), [sums, branches])
                .is_err()
        {
            self.fold_part::<WIDTH>(fold, tile, scales, 0..self.len, [sums, branches]);
        }
    }

    /// As [`Self::fold`], for work of these `cycles` that is shared among threads.
    fn fold_in_pieces<const WIDTH: usize>(
        &self,
        fold: Fold,
        tile: &Tile<'_>,
        scales: &[f64],
        (cycles, threads): (f32, usize),
        [sums, branches]: [&mut [f64]; 2],
    ) -> Result<(), NoMemory> {
        // A piece is a power of two of leaves, and so a whole branch of the line's one tree.
        let piece = self.len.div_ceil(PIECES.min(PIECES_PER_THREAD * threads)).next_power_of_two();
        let piece = piece.max(self.leaf_len(fold, WIDTH));
        let (pieces, width) = (self.len.div_ceil(piece), tile.width);
        let (_scratch, partial) = Shared::<f64>::new(pieces * width)?;
        let len = branches.len();
        let task = |task: Task, room: Room<'_>| {
            let (mut sums, branches) = ([0.0; WIDTH], room.filled(len, 0.0));
            for index in task.part.items {
                let part = index * piece..self.len.min((index + 1) * piece);
                self.fold_part::<WIDTH>(fold, tile, scales, part, [&mut sums[..width], branches]);
                // SAFETY: each piece has room for its sums, and is in one task.
                unsafe { partial.at(index * width).copy_from(sums.as_ptr(), width) };
            }
        };
        let needs = (Purpose::Task, bytes_for::<f64, 1>([len]));
        parallel::run(Work::of_items(Extent::new(pieces), cycles), threads, needs, &task)?;

        // SAFETY: the tasks have written the sums of every piece.
        let partial = unsafe { slice::from_raw_parts(partial.at(0), pieces * width) };
        pairwise(fold, pieces, [sums, branches], |index, sums| {
            sums.copy_from_slice(&partial[index * width..][..width])
        });
        Ok(())
    }

    /// Folds the lines of a tile, which [are short rows](Self::has_short_rows).
    #[inline(never)]
    fn fold_rows(&self, fold: Fold, tile: &Tile<'_>, scales: &[f64], sums: &mut [f64]) {
        let mut rows = [&[][..]; ABREAST];
        let first = self.x.0.wrapping_offset(self.line.cursor(0).offset());
        tile.starts.clone().visit(tile.width, |line, start| {
            // SAFETY: this is a line of `x`, which is contiguous.
            rows[line] = unsafe { slice::from_raw_parts(first.wrapping_offset(start), self.len) };
        });
        sums.fill(fold.identity());
        self.kernels.fold(fold, Runs::Along(&rows[..tile.width]), scales, sums);
    }

    /// Folds `part`, which is not empty, of each line of a tile.
    #[inline]
    fn fold_part<const WIDTH: usize>(
        &self,
        fold: Fold,
        tile: &Tile<'_>,
        scales: &[f64],
        part: Range<usize>,
        buffers: [&mut [f64]; 2],
    ) {
        let (x, leaf_len) = (self.x.0, self.leaf_len(fold, WIDTH));
        let (mut line, mut stage) = (self.line.cursor(part.start), Stage::new());
        pairwise(fold, part.len().div_ceil(leaf_len), buffers, |leaf, sums| {
            let len = leaf_len.min(part.len() - leaf * leaf_len);
            sums.fill(fold.identity());
            if WIDTH == 1 {
                // SAFETY: these are elements of the tile's line: contiguous, or at most a block.
                let values = unsafe { line.slice(x.offset(tile.starts.offset()), len, &mut stage) };
                return self.kernels.fold(fold, Runs::Along(&[values]), scales, sums);
            }
            if let Some(start) = tile.starts.clone().take(tile.width, 1) {
                let mut rows = [&[][..]; BLOCK / LANES];
                line.visit(len, |row, offset| {
                    // SAFETY: this is one element of each line of the tile, side by side.
                    rows[row] =
                        unsafe { slice::from_raw_parts(x.offset(start + offset), tile.width) };
                });
                return self.kernels.fold(fold, Runs::Across(&rows[..len]), scales, sums);
            }
            for _ in 0..len {
                // SAFETY: `line` has an element left.
                let values = unsafe { self.next_across(tile, &mut line, &mut stage) };
                self.kernels.fold(fold, Runs::Across(&[values]), scales, sums);
            }
        });
    }

    /// The next element of each line of a tile.
    ///
    /// # Safety
    /// `line` must be a cursor of `self.line` that has an element left.
    #[inline(always)]
    unsafe fn next_across<'a>(
        &self,
        tile: &Tile<'_>,
        line: &mut Cursor<'_>,
        stage: &'a mut Stage<T>,
    ) -> &'a [T] {
        let offset = line.offset();
        line.skip(1);
        // SAFETY: this is one element of each line of the tile, and so at most a block.
        unsafe { tile.starts.clone().slice(self.x.0.offset(offset), tile.width, stage) }
    }
}

/// Merges some leaves into `sums`, as a binary tree whose left branches are complete. It asks for
/// them in order, and does not recurse, which would keep a wide tile's branches on the stack.
fn pairwise(
    fold: Fold,
    leaves: usize,
    [sums, branches]: [&mut [f64]; 2],
    mut leaf: impl FnMut(usize, &mut [f64]),
) {
    // The complete branches so far end here: one for each bit that is set in `index`.
    let mut end = 0;
    for index in 0..leaves {
        leaf(index, sums);
        let is_last = index + 1 == leaves;
        for _ in 0..if is_last { index.count_ones() } else { index.trailing_ones() } {
            end -= sums.len();
            sums.iter_mut()
                .zip(&branches[end..])
                .for_each(|(sum, &left)| *sum = fold.merge(left, *sum));
        }
        if !is_last {
            branches[end..][..sums.len()].copy_from_slice(sums);
            end += sums.len();
        }
    }
}
