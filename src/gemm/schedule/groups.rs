//! Threads for a grouped batch. The groups lie end to end on one line, each as long as its work, and
//! that line is cut. A task has the groups that lie within it, and a fraction of those at its ends.

use core::{
    ops::Range,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed},
};

use super::{Engine, Settings, Sum, execute_plainly, tasks};
use crate::{
    gemm::Native,
    machine::Machine,
    parallel::{self, Extent, Task, Work, proportion},
    problem::{Groups, Problem},
};

/// The unit of length on the line, in cycles. It is about what setting up a group takes.
const STEP_CYCLES: f32 = 128.0;
/// A group of this many cycles fills any machine by itself, and does so better than a task could.
const HUGE_CYCLES: f32 = 16e6;
/// To find the length of a group.
const MEASURING_CYCLES: f32 = 30.0;
/// The places on the line that are kept. A task finds its own from the one before it.
const MARKS: usize = 256;

pub(super) fn execute_groups<T: Native<Wide: Sum>>(groups: &dyn Groups<T>, settings: Settings) {
    let (count, cap) = (groups.count(), settings.max_threads());
    let has_huge = AtomicBool::new(false);
    let length = |index| {
        let length = length(groups.group(index).problem());
        if length == 0 {
            has_huge.store(true, Relaxed);
        }
        length
    };
    let line = (count > 1 && cap > 1).then(|| Line::new(count, &length, cap)).flatten();
    let threads = line.as_ref().map_or(1, |line| parallel::worth(line.work().cycles, cap));
    let Some(line) = line.filter(|_| threads > 1) else {
        return execute_each(groups, 0..count, settings);
    };
    let (Work { items, cycles, .. }, has_huge) = (line.work(), has_huge.load(Relaxed));
    parallel::for_each(items, cycles, threads, &|steps| {
        let (whole, ends) = line.within(steps);
        let whole = whole.filter(|&index| !has_huge || length(index) > 0);
        execute_each(groups, whole, settings.with_threads(1));
        for fraction in ends.into_iter().flatten() {
            let mut group = groups.group(fraction.group);
            let engine = Engine::for_checked(&mut group, settings.with_threads(1));
            let (problem, source) = (group.problem(), group.source());
            for task in line.tasks::<T>(fraction, &engine, problem, Machine::host(), threads) {
                // SAFETY: the source is valid. Every task that meets this group cuts it in the same
                // way, and has other cells of that cut.
                unsafe { engine.run_part::<(T, T, T)>(problem, source, task.part) };
            }
        }
    });
    if has_huge {
        execute_each(groups, (0..count).filter(|&index| length(index) == 0), settings);
    }
}

/// A group's length on the line. A huge one has none, and waits until the others have ended.
pub(crate) fn length<W>(problem: &Problem<W>) -> usize {
    match tasks::cycles(problem) {
        HUGE_CYCLES.. => 0,
        cycles => 1 + (cycles / STEP_CYCLES) as usize,
    }
}

pub(crate) struct Line<'a> {
    count: usize,
    length: &'a (dyn Fn(usize) -> usize + Sync),
    /// The groups from one mark to the next.
    spacing: usize,
    /// Where each of the marks lies. The first is at the start.
    marks: [usize; MARKS],
    len: usize,
}

/// Some `steps` of a group of this `length`.
pub(crate) struct Fraction {
    pub group: usize,
    steps: Range<usize>,
    length: usize,
}

impl<'a> Line<'a> {
    /// Measures the groups on up to `cap` threads. There is no line if it is too long to count.
    pub fn new(
        count: usize,
        length: &'a (dyn Fn(usize) -> usize + Sync),
        cap: usize,
    ) -> Option<Self> {
        let (spacing, lens) = (count.div_ceil(MARKS), [const { AtomicUsize::new(0) }; MARKS]);
        let used = count.div_ceil(spacing);
        parallel::for_each(Extent::new(used), count as f32 * MEASURING_CYCLES, cap, &|marks| {
            for mark in marks {
                let groups = mark * spacing..count.min((mark + 1) * spacing);
                lens[mark].store(groups.map(length).fold(0, usize::saturating_add), Relaxed);
            }
        });
        let (mut marks, mut len) = ([usize::MAX; MARKS], 0_usize);
        for (mark, stretch) in marks.iter_mut().zip(&lens[..used]) {
            (*mark, len) = (len, len.saturating_add(stretch.load(Relaxed)));
        }
        (len < usize::MAX).then_some(Self { count, length, spacing, marks, len })
    }

    pub fn work(&self) -> Work {
        Work::of_items(Extent::new(self.len), self.len as f32 * STEP_CYCLES)
    }

    /// The group that `step` falls in, with its steps before that.
    fn locate(&self, step: usize) -> Fraction {
        let mark = self.marks.partition_point(|&mark| mark <= step) - 1;
        let mut rest = step - self.marks[mark];
        for group in mark * self.spacing..self.count {
            match (self.length)(group) {
                length if rest < length => return Fraction { group, steps: 0..rest, length },
                length => rest -= length,
            }
        }
        Fraction { group: self.count, steps: 0..0, length: 0 }
    }

    /// The groups that lie wholly within `steps`, and the fractions at its two ends.
    pub fn within(&self, steps: Range<usize>) -> (Range<usize>, [Option<Fraction>; 2]) {
        let (first, last) = (self.locate(steps.start), self.locate(steps.end));
        if first.group == last.group {
            return (
                0..0,
                [Some(Fraction { steps: first.steps.end..last.steps.end, ..last }), None],
            );
        }
        let is_begun = !first.steps.is_empty();
        let whole = first.group + usize::from(is_begun)..last.group;
        let first = is_begun.then_some(Fraction { steps: first.steps.end..first.length, ..first });
        (whole, [first, Some(last).filter(|last| !last.steps.is_empty())])
    }

    /// The tasks of a fraction. Its group is cut for as many of the `threads` as it may meet.
    pub fn tasks<T: Native<Wide: Sum>>(
        &self,
        Fraction { steps, length, .. }: Fraction,
        engine: &Engine<T::Wide>,
        problem: &Problem<T::Wide>,
        machine: &Machine,
        threads: usize,
    ) -> impl Iterator<Item = Task> + use<T> {
        let work = (!problem.is_empty()).then(|| {
            let work = tasks::work::<(T, T, T)>(engine, problem);
            // A fraction may end anywhere, so fine cells count for more than cheap borders.
            let [rows, cols] = [work.rows, work.cols].map(|side| Extent { border: 0.0, ..side });
            Work { rows, cols, sums: Extent::WHOLE, ..work }
        });
        let cut = work
            .map(|work| parallel::cut(work, machine, 2 + proportion(threads, length, self.len)));
        cut.into_iter().flat_map(move |cut| cut.fraction(steps.clone(), length))
    }
}

#[cfg(not(vendor = "mkl"))]
fn execute_each<T: Native<Wide: Sum>>(
    groups: &dyn Groups<T>,
    indices: impl Iterator<Item = usize>,
    settings: Settings,
) {
    for mut group in indices.map(|index| groups.group(index)) {
        super::execute(&mut group, settings).unwrap_or_else(|_| execute_plainly(&group));
    }
}

/// The groups that MKL computes on this thread alone share its calls.
#[cfg(vendor = "mkl")]
fn execute_each<T: Native<Wide: Sum>>(
    groups: &dyn Groups<T>,
    indices: impl Iterator<Item = usize>,
    settings: Settings,
) {
    use crate::{gemm::vendor::Queue, problem::Part};

    let mut queue = Queue::new(settings.max_threads());
    for index in indices {
        let mut group = groups.group(index);
        let (engine, max_threads) =
            (Engine::for_checked(&mut group, settings), settings.max_threads());
        let (problem, source) = (group.problem(), group.source());
        // SAFETY: a group's source is valid for it, and apart from the other groups' outputs, for
        // as long as `groups` is borrowed. A problem that gets a call is uniform, and not empty.
        unsafe {
            match &engine {
                Engine::Vendor(call) if engine.threads(problem, max_threads) == 1 => {
                    call.enqueue(problem, source.as_uniform(), Part::whole(problem), &mut queue);
                }
                _ => engine
                    .run::<(T, T, T)>(problem, source, max_threads)
                    .unwrap_or_else(|_| execute_plainly(&group)),
            }
        }
    }
    // SAFETY: `groups` is still borrowed.
    unsafe { queue.flush() }
}
