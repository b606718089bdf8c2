//! Reduces each line of a tensor to one value in `f64`: products in order, the rest pairwise.

use core::{ops::Range, slice};

use super::{
    Lines, Statistic,
    fold::{Fold, Runs},
    product::RunningProduct,
};
use crate::{
    algorithms::elementwise::{LANES, items_of},
    error::Error,
    gemm::Settings,
    heap::NoMemory,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, Shared, bytes_for},
    },
    problem::blocks,
    simd::float::Real,
    view::{
        TensorMut, TensorRef,
        cursor::{BLOCK, Cursor, Stage},
    },
};

/// How many lines are folded abreast when they lie side by side.
const ABREAST: usize = 256;
/// The most partial sums that threads make of one line, which bounds the scratch memory.
const PARTIAL_SUMS: usize = 256;
/// Enough for threads to end together.
const PARTIAL_SUMS_PER_THREAD: usize = 16;
/// How much of a line is searched for an extreme at a time.
const EXACT_LEAF: usize = 1 << 14;
const CYCLES_PER_ELEMENT: f32 = 0.5;

/// Reduces `x` along `axis`, or over everything, into `out`, which has the
/// [reduced shape](super::reduced_shape).
pub(crate) fn reduce<T: Real>(
    statistic: Statistic,
    x: TensorRef<'_, T>,
    axis: Option<usize>,
    mut out: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    let lines = Lines::new(statistic, &x, (axis, x.strides()), &mut out)?;
    match lines.suit_abreast() || lines.are_short_rows() {
        _ if lines.count == 0 => Ok(()),
        true => Ok(lines.reduce::<ABREAST>(statistic, settings)?),
        false => Ok(lines.reduce::<1>(statistic, settings)?),
    }
}

impl<T: Real> Lines<T> {
    /// Whether vectors should run across neighbouring lines, and not along each.
    fn suit_abreast(&self) -> bool {
        let (across, along) = (self.starts.run(), self.line.run());
        let side_by_side = (1..along.strides).contains(&across.strides) && across.len >= LANES / 2;
        side_by_side || (self.len < LANES && self.count >= LANES)
    }

    /// Whether the lines are many, contiguous and so short that a kernel should take several.
    fn are_short_rows(&self) -> bool {
        self.are_contiguous() && (LANES..=BLOCK).contains(&self.len) && self.count >= 4 * LANES
    }

    fn are_contiguous(&self) -> bool {
        self.line.run().strides == 1 && self.line.run().len == self.len
    }

    /// Reduces the lines in groups of `WIDTH`. Threads share the groups or, if there are only a few
    /// long ones, the partial sums of each.
    fn reduce<const WIDTH: usize>(
        &self,
        statistic: Statistic,
        settings: Settings,
    ) -> Result<(), NoMemory> {
        let (len, cap) = (self.len.max(1), settings.max_threads());
        // Groups start at multiples of their width, so that a line is always in the same one.
        let groups = items_of(self.count.div_ceil(WIDTH), len.saturating_mul(WIDTH));
        let cycles = self.count as f32 * len as f32 * CYCLES_PER_ELEMENT;
        // `pairwise` keeps a sum for each line and each level of its tree.
        let levels = len.div_ceil(Group::<T, WIDTH>::LEAF).ilog2() as usize;
        let branches = levels * WIDTH.min(self.count);

        let task = |groups: Range<usize>, threads, room: Room<'_>| {
            let lines = groups.start * WIDTH..self.count.min(groups.end * WIDTH);
            let (starts, mut results) =
                (self.starts.cursor(lines.start), self.results.cursor(lines.start));
            let mut group = Group::<T, WIDTH> { lines: self, starts, width: 0, settings, threads };
            let (mut values, branches) = ([0.0; WIDTH], room.filled(branches, 0.0));
            for width in blocks(lines, WIDTH, 0).map(|lines| lines.len()) {
                group.width = width;
                statistic.evaluate::<WIDTH>(
                    (self.len, settings),
                    &mut values[..width],
                    |fold, scales, sums| group.fold(fold, scales, [sums, branches]),
                    |products| group.multiply(products),
                );
                // SAFETY: these are the results of the group's lines, which no other task has.
                unsafe { results.write(width, |line| T::narrow(*values.get_unchecked(line))) };
                group.starts.visit(width, |_, _| {});
            }
        };
        let needs = (Purpose::Operands, bytes_for::<f64, 1>([branches]));
        if statistic == Statistic::Product || len <= BLOCK {
            let task = |each: Task, room: Room<'_>| task(each.part.items, 1, room);
            parallel::run(Work::of_items(groups, cycles), cap, needs, &task)
        } else {
            parallel::run_nested(groups, cycles, cap, needs, &task)
        }
    }
}

/// The `width` lines from `starts` on, which are folded together: one, or up to [`ABREAST`].
struct Group<'a, T, const WIDTH: usize> {
    lines: &'a Lines<T>,
    starts: Cursor<'a, T>,
    width: usize,
    settings: Settings,
    /// How many may share the partial sums of these lines.
    threads: usize,
}

impl<T: Real, const WIDTH: usize> Group<'_, T, WIDTH> {
    /// How much of a line is folded before the tree takes over. No accumulator that rounds takes
    /// more than `BLOCK / LANES` elements.
    const LEAF: usize = if WIDTH == 1 { BLOCK } else { BLOCK / LANES };

    fn leaf_len(&self, fold: Fold) -> usize {
        let is_search = WIDTH == 1 && fold.is_exact() && self.lines.are_contiguous();
        if is_search { EXACT_LEAF } else { Self::LEAF }
    }

    /// The group's first line, from element `position` on.
    #[inline(always)]
    fn first_line(&self, position: usize) -> Cursor<'_, T> {
        self.lines.line.cursor_from(self.starts.next, position)
    }

    /// Passes one element of the first `line`, and gives that element of each line.
    ///
    /// # Safety
    /// `line` must have an element left.
    #[inline(always)]
    unsafe fn next_across<'a>(&self, line: &mut Cursor<'_, T>, stage: &'a mut Stage<T>) -> &'a [T] {
        // SAFETY: this is one element of each line of the group, and so at most a block.
        unsafe { self.starts.moved_to(line.pass(1)).slice(self.width, stage) }
    }

    /// The product of each line.
    #[inline(never)]
    fn multiply(&self, results: &mut [f64]) {
        let mut products = [RunningProduct::ONE; WIDTH];
        let (mut line, mut stage) = (self.first_line(0), Stage::new());
        if WIDTH == 1 {
            for block in blocks(0..self.lines.len, BLOCK, 0) {
                // SAFETY: these are at most a block of the elements of the line.
                let values = unsafe { line.slice(block.len(), &mut stage) };
                products[0] = values.iter().fold(products[0], |so_far, &x| so_far.times(x.into()));
            }
        } else {
            for _ in 0..self.lines.len {
                // SAFETY: `line` has an element left.
                let values = unsafe { self.next_across(&mut line, &mut stage) };
                for (product, &x) in products.iter_mut().zip(values) {
                    *product = product.times(x.into());
                }
            }
        }
        results.iter_mut().zip(&products).for_each(|(result, product)| *result = product.rounded());
    }

    /// Folds the lines from end to end.
    #[inline]
    fn fold(&self, fold: Fold, scales: &[f64], [sums, branches]: [&mut [f64]; 2]) {
        if self.lines.len == 0 {
            return sums.fill(fold.identity());
        }
        if WIDTH > 1 && self.lines.are_short_rows() {
            return self.fold_rows(fold, scales, sums);
        }
        let cycles = self.lines.len as f32 * self.width as f32 * CYCLES_PER_ELEMENT;
        // Threads need more memory, and one gives the same result without it.
        if !parallel::may_pay(cycles, self.threads)
            || self.fold_in_partial_sums(fold, scales, cycles, [sums, branches]).is_err()
        {
            self.fold_part(fold, scales, 0..self.lines.len, [sums, branches]);
        }
    }

    /// As [`Self::fold`], for work of these `cycles` that is shared among threads.
    fn fold_in_partial_sums(
        &self,
        fold: Fold,
        scales: &[f64],
        cycles: f32,
        [sums, branches]: [&mut [f64]; 2],
    ) -> Result<(), NoMemory> {
        let (len, width, room_len) = (self.lines.len, self.width, branches.len());
        // A partial sum takes a power of two of leaves, and so is a branch of the line's one tree.
        let most = PARTIAL_SUMS.min(PARTIAL_SUMS_PER_THREAD * self.threads);
        let terms = len.div_ceil(most).next_power_of_two().max(self.leaf_len(fold));
        let count = len.div_ceil(terms);
        let (_scratch, partial) = Shared::<f64>::new(count * width)?;
        let task = |task: Task, room: Room<'_>| {
            let (mut sums, branches) = ([0.0; WIDTH], room.filled(room_len, 0.0));
            for index in task.part.items {
                let part = index * terms..len.min((index + 1) * terms);
                self.fold_part(fold, scales, part, [&mut sums[..width], branches]);
                // SAFETY: each partial sum has its room, and is in one task.
                unsafe { partial.at(index * width).copy_from(sums.as_ptr(), width) };
            }
        };
        let needs = (Purpose::Task, bytes_for::<f64, 1>([room_len]));
        parallel::run(Work::of_items(Extent::new(count), cycles), self.threads, needs, &task)?;

        // SAFETY: the tasks have written every partial sum.
        let partial = unsafe { slice::from_raw_parts(partial.at(0), count * width) };
        pairwise(fold, count, [sums, branches], |index, sums| {
            sums.copy_from_slice(&partial[index * width..][..width])
        });
        Ok(())
    }

    /// Folds lines that [are short rows](Lines::are_short_rows).
    #[inline(never)]
    fn fold_rows(&self, fold: Fold, scales: &[f64], sums: &mut [f64]) {
        let mut rows = [&[][..]; ABREAST];
        self.starts.clone().visit(self.width, |line, start| {
            // SAFETY: this is a line, which is contiguous.
            rows[line] = unsafe { slice::from_raw_parts(start, self.lines.len) };
        });
        sums.fill(fold.identity());
        fold.apply(Runs::Along(&rows[..self.width]), scales, sums, self.settings);
    }

    /// Folds `part`, which is not empty, of each line. Inlined, its stage would be on the stack twice
    /// while partial sums are formed.
    #[inline(never)]
    fn fold_part(&self, fold: Fold, scales: &[f64], part: Range<usize>, buffers: [&mut [f64]; 2]) {
        let leaf_len = self.leaf_len(fold);
        let (mut line, mut stage) = (self.first_line(part.start), Stage::new());
        pairwise(fold, part.len().div_ceil(leaf_len), buffers, |leaf, sums| {
            let len = leaf_len.min(part.len() - leaf * leaf_len);
            sums.fill(fold.identity());
            if WIDTH == 1 {
                // SAFETY: these are elements of the line: contiguous, or at most a block.
                let values = unsafe { line.slice(len, &mut stage) };
                return fold.apply(Runs::Along(&[values]), scales, sums, self.settings);
            }
            let across = self.lines.starts.run();
            if self.starts.are_even(self.width, 1)
                || (across.strides == 1 && across.len >= LANES / 2)
            {
                let mut offsets = [0; BLOCK / LANES];
                line.visit(len, |row, element| {
                    offsets[row] = element.addr().wrapping_sub(self.starts.next.addr())
                });
                let (mut starts, mut done) = (self.starts.clone(), 0);
                while done < self.width {
                    let (mut rows, run) =
                        ([&[][..]; BLOCK / LANES], starts.left().min(self.width - done));
                    let first = starts.pass(run);
                    for (row, &offset) in rows.iter_mut().zip(&offsets[..len]) {
                        // SAFETY: this is one element of each of these lines, side by side.
                        *row =
                            unsafe { slice::from_raw_parts(first.wrapping_byte_add(offset), run) };
                    }
                    let lines = done..done + run;
                    fold.apply(
                        Runs::Across(&rows[..len]),
                        &scales[lines.clone()],
                        &mut sums[lines],
                        self.settings,
                    );
                    done += run;
                }
                return;
            }
            for _ in 0..len {
                // SAFETY: `line` has an element left.
                let values = unsafe { self.next_across(&mut line, &mut stage) };
                fold.apply(Runs::Across(&[values]), scales, sums, self.settings);
            }
        });
    }
}

/// Merges some leaves into `sums`, as a binary tree whose left branches are complete. It asks for
/// them in order, and does not recurse, which would keep a wide group's branches on the stack.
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
