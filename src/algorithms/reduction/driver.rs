//! Reduces each line of a tensor to one value in `f64`: products in order, the rest pairwise.

use core::{ops::Range, slice};

use super::{
    Statistic,
    fold::Fold,
    lines::{Group, Lines, UNSCALED},
    product::RunningProduct,
    runs::Sink,
};
use crate::{
    error::Error,
    gemm::Settings,
    heap::NoMemory,
    options::Isa,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, Shared, bytes_for},
    },
    simd::float::Real,
    view::{TensorMut, TensorRef},
};

/// The most partial sums that threads make of one line, which bounds the scratch memory.
const PARTIAL_SUMS: usize = 256;
/// Enough for threads to end together: if they are short, and if each has at least so many terms.
const PARTIAL_SUMS_PER_THREAD: [usize; 2] = [4, 16];
const LONG_PARTIAL_SUM: usize = 256;
/// To fetch a partial sum from another core, and to merge it.
const MERGING_CYCLES: f32 = 2.5;
const CYCLES_PER_ELEMENT: f32 = 0.5;

/// Reduces `x` along `axis`, or over everything, into `out`, which has the
/// [reduced shape](super::reduced_shape). Threads share the groups or, if there are only a few long
/// ones, the partial sums of each.
pub(crate) fn reduce<T: Real>(
    statistic: Statistic,
    x: TensorRef<'_, T>,
    axis: Option<usize>,
    mut out: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    let Some(lines) = &Lines::new(statistic, &x, (axis, x.strides()), &mut out)? else {
        return Ok(());
    };
    let (isa, width, leaves) = (settings.isa(), lines.groups.volume(), lines.leaves.count());
    let statistic = match statistic {
        // Every norm of one element is its magnitude, which takes no root.
        Statistic::Norm(p) if p > 0.0 && lines.len == 1 => Statistic::Norm(1.0),
        _ => statistic,
    };
    let (groups, cycles) = (
        Extent::new(lines.groups.count()),
        lines.count as f32 * (lines.len as f32 + 2.0) * CYCLES_PER_ELEMENT,
    );
    let products = if statistic == Statistic::Product { width } else { 0 };
    let task = |groups: Range<usize>, threads, mut room: Room<'_>| {
        let [results] = room.carve([width]);
        for group in groups.map(|index| lines.group(index)) {
            let folder = Folder { lines, group: &group, isa };
            // SAFETY: settings name an instruction set of this processor, and no other task has the group.
            unsafe {
                lines.write(&group, results, |to| {
                    folder.reduce(statistic, to, room.reborrow(), threads)
                })
            }
        }
    };
    let bytes = bytes_for::<f64, 2>([width; 2])
        + bytes_for::<RunningProduct, 1>([products])
        + bytes_for::<T, 1>([width])
        + Buffers::bytes(lines);
    let needs = (Purpose::Operands, bytes);
    if statistic == Statistic::Product || leaves == 1 {
        let task = |each: Task, room: Room<'_>| task(each.part.items, 1, room);
        Ok(parallel::run(Work::of_items(groups, cycles), settings.max_threads(), needs, &task)?)
    } else {
        Ok(parallel::run_nested(groups, cycles, settings.max_threads(), needs, &task)?)
    }
}

/// What one thread needs to fold a group.
struct Buffers<'a, T> {
    panel: *mut T,
    /// For [`Folder::pairwise`], which keeps a sum for each line and each level of its tree.
    branches: &'a mut [f64],
}

impl<T: Copy> Buffers<'_, T> {
    fn levels(lines: &Lines<T>) -> usize {
        lines.leaves.count().ilog2() as usize
    }

    fn bytes(lines: &Lines<T>) -> usize {
        bytes_for::<T, 1>([lines.panel_len()])
            + bytes_for::<f64, 1>([Self::levels(lines) * lines.groups.volume()])
    }
}

/// One of the groups of `lines`, on a processor that has `isa`.
struct Folder<'a, T> {
    lines: &'a Lines<T>,
    group: &'a Group<'a>,
    isa: Isa,
}

impl<T: Real> Folder<'_, T> {
    fn buffers<'a>(&self, room: &mut Room<'a>) -> Buffers<'a, T> {
        let [panel] = room.carve([self.lines.panel_len()]);
        Buffers {
            panel,
            branches: room.filled(Buffers::levels(self.lines) * self.group.1.volume(), 0.0),
        }
    }

    /// Writes the results, on at most so many `threads`.
    ///
    /// # Safety
    /// `to` must have room for them, and be ours alone.
    unsafe fn reduce(&self, statistic: Statistic, to: *mut T, mut room: Room<'_>, threads: usize) {
        let (&Self { lines, group, isa }, width) = (self, self.group.1.volume());
        let mut buffers = self.buffers(&mut room);
        // SAFETY: the one leaf has a run for each result, and there is a value for each.
        unsafe {
            let fold_whole = |fold: Fold, sink: Sink<T>| {
                lines.read(group, 0, buffers.panel, |first, runs| {
                    fold.apply(isa, &runs, &UNSCALED, sink.starting_at(first))
                })
            };
            if (lines.len > 0 && lines.leaves.count() == 1)
                && statistic.fold_directly(isa, (to, width), fold_whole)
            {
                return;
            }
            let values = room.filled(width, 0.0);
            if statistic == Statistic::Product {
                self.multiply(room.filled(width, RunningProduct::ONE), values, &buffers);
            } else {
                statistic.fold::<T>(isa, values, room, |fold, scales, sums| {
                    self.fold((fold, scales), sums, &mut buffers, threads)
                });
            }
            statistic.finish(isa, lines.len, values, to);
        }
    }

    /// Sets `values` to the product of each line.
    fn multiply(
        &self,
        products: &mut [RunningProduct],
        values: &mut [f64],
        buffers: &Buffers<'_, T>,
    ) {
        for leaf in 0..if self.lines.len == 0 { 0 } else { self.lines.leaves.count() } {
            // SAFETY: the leaf exists, and so does each line of its runs.
            unsafe {
                self.lines.read(self.group, leaf, buffers.panel, |first, runs| {
                    for (line, product) in products[first..][..runs.count()].iter_mut().enumerate()
                    {
                        *product =
                            runs.elements(line).fold(*product, |so_far, x| so_far.times(x.into()));
                    }
                });
            }
        }
        values.iter_mut().zip(products).for_each(|(value, product)| *value = product.rounded());
    }

    /// Folds the lines from end to end, on at most so many `threads`.
    fn fold(
        &self,
        terms: (Fold, &[f64]),
        sums: &mut [f64],
        buffers: &mut Buffers<'_, T>,
        threads: usize,
    ) {
        if self.lines.len == 0 {
            return sums.fill(0.0);
        }
        let cycles = self.lines.len as f32 * sums.len() as f32 * CYCLES_PER_ELEMENT;
        // Threads need more memory, and one gives the same result without it.
        if !parallel::may_pay(cycles, threads)
            || self.fold_in_partial_sums(terms, sums, (cycles, threads)).is_err()
        {
            self.fold_leaves(terms, 0..self.lines.leaves.count(), sums, buffers);
        }
    }

    /// As [`Self::fold`], for work of these `cycles` that is shared among threads.
    fn fold_in_partial_sums(
        &self,
        terms: (Fold, &[f64]),
        sums: &mut [f64],
        (cycles, threads): (f32, usize),
    ) -> Result<(), NoMemory> {
        let (leaves, width) = (self.lines.leaves.count(), sums.len());
        // A partial sum takes a power of two of leaves, and so is a branch of the line's one tree.
        let [fewest, most] = PARTIAL_SUMS_PER_THREAD.map(|each| each * threads);
        let wanted = (self.lines.len / LONG_PARTIAL_SUM).clamp(fewest, most);
        let each = leaves.div_ceil(wanted.min(PARTIAL_SUMS)).next_power_of_two();
        let count = leaves.div_ceil(each);
        let (_scratch, partial) = Shared::<f64>::new(count * width)?;
        let task = |task: Task, mut room: Room<'_>| {
            let (sums, mut buffers) = (room.filled(width, 0.0), self.buffers(&mut room));
            for index in task.part.items {
                self.fold_leaves(
                    terms,
                    index * each..leaves.min((index + 1) * each),
                    sums,
                    &mut buffers,
                );
                // SAFETY: each partial sum has its room, and is in one task.
                unsafe { partial.at(index * width).copy_from(sums.as_ptr(), width) };
            }
        };
        let needs = (Purpose::Task, bytes_for::<f64, 1>([width]) + Buffers::bytes(self.lines));
        parallel::run(Work::of_items(Extent::new(count), cycles), threads, needs, &task)?;

        // The first partial sum of each line takes its total.
        let merge = |task: Task, mut room: Room<'_>| {
            let Range { start, end } = task.part.items;
            let (sums, buffers) = (room.filled(end - start, 0.0), self.buffers(&mut room));
            // SAFETY: the first round has written every partial sum, and no other task has these lines.
            unsafe {
                self.pairwise(terms.0, count, [sums, buffers.branches], |index, sums| {
                    let from = slice::from_raw_parts(partial.at(index * width + start), sums.len());
                    sums.copy_from_slice(from)
                });
                partial.at(start).copy_from(sums.as_ptr(), sums.len());
            }
        };
        let (lines, cycles) =
            (Extent { grain: 64, ..Extent::new(width) }, (count * width) as f32 * MERGING_CYCLES);
        parallel::run(Work::of_items(lines, cycles), threads, needs, &merge)?;
        // SAFETY: the second round has ended.
        sums.copy_from_slice(unsafe { slice::from_raw_parts(partial.at(0), width) });
        Ok(())
    }

    /// Folds some of the leaves, and at least one, of each line.
    fn fold_leaves(
        &self,
        (fold, scales): (Fold, &[f64]),
        leaves: Range<usize>,
        sums: &mut [f64],
        buffers: &mut Buffers<'_, T>,
    ) {
        let panel = buffers.panel;
        // SAFETY: the processor has `isa`. The leaf exists, so its runs are valid.
        self.pairwise(fold, leaves.len(), [sums, buffers.branches], |leaf, sums| unsafe {
            self.lines.read(self.group, leaves.start + leaf, panel, |first, runs| {
                let sink = Sink::Sums(sums[first..][..runs.count()].as_mut_ptr());
                fold.apply(self.isa, &runs, &scales[first..], sink)
            })
        });
    }

    /// Merges some leaves into `sums`, as a binary tree whose left branches are complete. It asks for
    /// them in order.
    fn pairwise(
        &self,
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
                // SAFETY: the processor has `isa`.
                unsafe { fold.merge(self.isa, &branches[end..], sums) };
            }
            if !is_last {
                branches[end..][..sums.len()].copy_from_slice(sums);
                end += sums.len();
            }
        }
    }
}
