//! The one place that cuts work among threads: a pure function of the work, the machine and the
//! number of threads.
//!
//! The work is laid out as one line of cells. One extent is cut into its grains and runs fastest
//! along the line, and the others are cut into a few even parts. Each thread has an equal share of
//! the line, in slices that shrink. A thread that has done its own takes what is left of the
//! others', so a slow core or a late one keeps only its first, large slice.
//!
//! ```text
//! | item 0: rows ..........| item 1: rows ..........| item 2: rows ..........|
//! | 60%                 | 24%     | 16% | 60%                 | 24%     | 16% |
//! | thread 0                            | thread 1                            |
//! ```

use core::ops::Range;

use super::work::{Extent, Task, Work, proportion};
use crate::machine::Machine;

/// Where each slice of a share starts, in thousandths. Each has three fifths of what is left, which
/// a core of half the speed ends before all the others have run out of work.
const SLICE_STARTS: [usize; MOST_SLICES] = [0, 600, 840, 936];
pub(super) const MOST_SLICES: usize = 4;
/// To claim a slice and to start a task, whose data may lie in another core's cache.
const TASK_CYCLES: f32 = 1000.0;
/// A layout that is this near to an even share ends the search, which would cost more than it found.
const SEARCH_CYCLES: f32 = 2000.0;
/// To hand the threads another job and to wait for its end, while they are awake.
const ROUND_CYCLES: f32 = 3000.0;
/// For how much of a share's last slice a thread stands idle where only the system delays some: for each
/// other thread, which may be the late one, and at most.
const IDLE: [f32; 2] = [0.04, 0.1];
/// The same where half of the cores are slow.
const IDLE_BESIDE_SLOW_CORES: f32 = 0.7;
/// With this many items for each thread, nothing else is worth cutting.
const PLENTY: usize = 32;

/// The most that a cut among teams may take, over an even share, before the teams are made larger.
const MOST_UNEVEN: f32 = 1.25;

/// The places of the extents in [`Work::extents`].
const ITEMS: usize = 0;
const SUMS: usize = 3;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub work: Work,
    layout: Layout,
}

#[derive(Clone, Copy, Debug)]
struct Layout {
    /// The parts of each extent.
    counts: [usize; 4],
    /// The extent that runs fastest along the line.
    fine: usize,
    threads: usize,
    /// In each share.
    slices: usize,
    cycles: f32,
}

/// The cut that is estimated to end soonest, on at most `threads`.
pub(crate) fn cut(work: Work, machine: &Machine, threads: usize) -> Cut {
    let grains = work.extents().map(|extent| extent.grains());
    let estimate = |counts, fine| Layout::new(&work, counts, fine, machine, threads);
    let mut best = estimate([grains[ITEMS], 1, 1, 1], ITEMS);
    if grains[ITEMS] / PLENTY < threads {
        'search: for [fine, first, second] in [[1, 2, 3], [2, 1, 3], [3, 1, 2]] {
            for across in part_counts(grains[first], threads).filter(|_| grains[fine] > 1) {
                for down in part_counts(grains[second], threads / across) {
                    if best.cycles < work.cycles / threads as f32 + SEARCH_CYCLES {
                        break 'search;
                    }
                    let mut counts = grains;
                    (counts[first], counts[second]) = (across, down);
                    let layout = estimate(counts, fine);
                    if layout.cycles < best.cycles {
                        best = layout;
                    }
                }
            }
        }
    }
    Cut { work, layout: best }
}

/// For work whose tasks are made of products: a cut among teams, and the threads of each team, which
/// share out those products. Teams are the smallest that end at about the same time.
pub(crate) fn cut_among_teams(work: Work, machine: &Machine, threads: usize) -> (Cut, usize) {
    let among = |team: usize| {
        (cut(Work { cycles: work.cycles / team as f32, ..work }, machine, threads / team), team)
    };
    let is_even =
        |(cut, _): &(Cut, usize)| cut.cycles() * threads as f32 <= MOST_UNEVEN * work.cycles;
    part_counts(threads / 2, threads).map(among).find(is_even).unwrap_or_else(|| among(threads))
}

/// One, and then about half as many again each time, up to the lesser of the two.
fn part_counts(grains: usize, threads: usize) -> impl Iterator<Item = usize> {
    let most = grains.min(threads);
    let next = |count: usize| count + (1 << count.ilog2()) / 2 + usize::from(count == 1);
    core::iter::successors(Some(1), move |&count| (count < most).then(|| next(count).min(most)))
}

impl Layout {
    /// With the best number of slices.
    fn new(
        work: &Work,
        counts: [usize; 4],
        fine: usize,
        machine: &Machine,
        threads: usize,
    ) -> Self {
        let extents = work.extents();
        // What one more cut across all of an extent adds, as a part of the whole: within a share, and between two.
        let repeats = |extent: &Extent| {
            [extent.setup, extent.setup + extent.border]
                .map(|steps| steps / (extent.len as f32 + extent.setup))
        };
        // The longest line and the longest cell in it, over the mean.
        let (mut total, mut longest) = (work.cycles, [1.0; 2]);
        for (axis, (extent, count)) in
            extents.iter().zip(counts).enumerate().filter(|(_, (_, count))| *count > 1)
        {
            if axis != fine {
                total *= 1.0 + (count - 1) as f32 * repeats(extent)[1];
            }
            let last =
                extent.grains().div_ceil(count) * extent.grain + extent.len % extent.grain / count;
            longest[usize::from(axis == fine)] *=
                (last as f32 * count as f32 / extent.len as f32).max(1.0);
        }
        let cells = counts.into_iter().fold(1, usize::saturating_mul);
        let (threads, lines) = (threads.min(cells), cells / counts[fine]);
        let (cell, share) = (total / cells as f32, total / threads as f32);
        let [within, between] = repeats(&extents[fine]).map(|part| total / lines as f32 * part);
        // Shares are equal, so they end where lines do only if those are equal to within a part of a cell.
        let has_whole_lines =
            lines.is_multiple_of(threads) && (longest[0] - 1.0) * (counts[fine] as f32) < 0.25;
        let borders = match threads == cells {
            true => threads - lines,
            false if has_whole_lines => 0,
            false => threads - 1,
        };
        let rounds = round(work.preparing, threads)
            + if counts[SUMS] > 1 { round(work.merging, threads) } else { 0.0 };
        let unevenness = (cells.div_ceil(threads) as f32 * cell - share)
            .max((longest[0] * longest[1] - 1.0) * share.min(2.0 * cell));

        let idle = match machine.has_two_kinds_of_core {
            true => IDLE_BESIDE_SLOW_CORES,
            false => (IDLE[0] * (threads - 1) as f32).min(IDLE[1]),
        };

        let with_slices = |slices: usize| {
            let last_slice = share * (1000 - SLICE_STARTS[slices - 1]) as f32 / 1000.0;
            // Each piece of a line is a task.
            let tasks = (lines + borders) as f32 / threads as f32 + (slices - 1) as f32;
            let overhead = borders as f32 * between / threads as f32
                + (slices - 1) as f32 * within
                + tasks * TASK_CYCLES;
            let waiting = if threads > 1 { idle * last_slice.max(cell) + unevenness } else { 0.0 };
            Self { counts, fine, threads, slices, cycles: rounds + share + overhead + waiting }
        };
        let most = if threads > 1 { MOST_SLICES.min(cells.div_ceil(threads)) } else { 1 };
        (2..=most)
            .map(with_slices)
            .fold(with_slices(1), |best, next| if next.cycles < best.cycles { next } else { best })
    }
}

/// The shares that the thread of share `home` turns to, each with the last of its slices that it
/// takes then: all of its own, and then the largest that are left anywhere.
#[cfg(any(feature = "rayon", test))]
pub(super) fn visits(
    home: usize,
    threads: usize,
    slices: usize,
) -> impl Iterator<Item = (usize, usize)> {
    let others = move |slice| (home + 1..threads).chain(0..home).map(move |share| (share, slice));
    core::iter::once((home, slices - 1)).chain((0..slices).flat_map(others))
}

/// How long threads take over work of these `cycles` that comes before the tasks or after them.
pub(super) fn round(cycles: f32, threads: usize) -> f32 {
    cycles.min(cycles / threads as f32 + ROUND_CYCLES)
}

impl Cut {
    pub fn threads(&self) -> usize {
        self.layout.threads
    }

    /// Those of all shares. They are numbered share by share, in the order of their size.
    pub(super) fn slices(&self) -> usize {
        self.layout.threads * self.layout.slices
    }

    /// The estimated time from start to end.
    pub fn cycles(&self) -> f32 {
        self.layout.cycles
    }

    /// Whether some task has only some of the partial sums of its results.
    pub fn shares_out_sums(&self) -> bool {
        self.layout.counts[SUMS] > 1
    }

    /// The tasks of a slice. Those of all slices cover the work once.
    pub(super) fn tasks(&self, slice: usize) -> impl Iterator<Item = Task> + use<> {
        self.tasks_of(self.start(slice)..self.start(slice + 1))
    }

    /// The tasks of some `steps`, if all of the work is `len` steps long.
    pub fn fraction(&self, steps: Range<usize>, len: usize) -> impl Iterator<Item = Task> + use<> {
        self.tasks_of(self.cell_at(steps.start, len)..self.cell_at(steps.end, len))
    }

    /// One task for each line of the fine extent that these cells meet.
    fn tasks_of(
        &self,
        Range { mut start, end }: Range<usize>,
    ) -> impl Iterator<Item = Task> + use<> {
        let (Layout { counts, fine, .. }, extents) = (self.layout, self.work.extents());
        core::iter::from_fn(move || {
            let (mut line, first) = (start / counts[fine], start % counts[fine]);
            let len = Some((end - start).min(counts[fine] - first)).filter(|&len| len > 0)?;
            start += len;
            let mut steps = extents.map(|extent| 0..extent.len);
            steps[fine] = extents[fine].steps(first..first + len, counts[fine]);
            for axis in (0..4).rev().filter(|&axis| axis != fine && counts[axis] > 1) {
                let part = line % counts[axis];
                (steps[axis], line) =
                    (extents[axis].steps(part..part + 1, counts[axis]), line / counts[axis]);
            }
            Some(steps.into())
        })
    }

    /// The first cell of a slice.
    fn start(&self, slice: usize) -> usize {
        let Layout { threads, slices, .. } = self.layout;
        let first = self.cell_at(slice / slices, threads);
        match slice % slices {
            0 => first,
            within => {
                let len = self.cell_at(slice / slices + 1, threads) - first;
                first + proportion(len, SLICE_STARTS[within], 1000)
            }
        }
    }

    /// The cell that starts nearest to `part` of the `whole` work. Cells differ in size, since the last
    /// of an extent takes what is left over.
    fn cell_at(&self, part: usize, whole: usize) -> usize {
        let (Layout { counts, fine, .. }, extents) = (self.layout, self.work.extents());
        let cells: usize = counts.iter().product();
        // With one cell for each thread, none may get two.
        if part == whole || (whole == cells && whole == self.layout.threads) {
            return proportion(cells, part, whole);
        }
        let (mut cell, mut fraction) = (0, part as f64 / whole as f64);
        for axis in
            (0..4).filter(|&axis| axis != fine).chain([fine]).filter(|&axis| counts[axis] > 1)
        {
            let (extent, count) = (&extents[axis], counts[axis]);
            let (step, steps) =
                (fraction * extent.len as f64, |part| extent.steps(part..part + 1, count));
            let guess = step / (extent.grains() * extent.grain) as f64 * count as f64;
            let mut part = (guess as usize).saturating_add(1).min(count - 1);
            while steps(part).start as f64 > step {
                part -= 1;
            }
            let steps = steps(part);
            (cell, fraction) =
                (cell * count + part, (step - steps.start as f64) / steps.len() as f64);
        }
        cell + usize::from(fraction >= 0.5)
    }
}
