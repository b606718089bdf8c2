//! Threads for a grouped batch, decided on the work of all its groups.

use core::{
    ops::Range,
    sync::atomic::{AtomicBool, Ordering},
};

use super::{Settings, Sum, execute_plainly, tasks};
use crate::{
    gemm::Native,
    parallel::{self, Extent},
    problem::Groups,
};

/// Groups are dealt into this many hands for each thread, which then count as equal items.
const HANDS_PER_THREAD: usize = 16;
/// What it costs to set up a group, in cycles.
pub(crate) const SETUP_CYCLES: f32 = 150.0;
/// The most groups that one thread looks at to estimate the work of all.
const SAMPLES: usize = 256;

/// Small groups run side by side, one thread each; then each large one is split in turn.
pub(super) fn execute_groups<T: Native<Wide: Sum>>(groups: &dyn Groups<T>, settings: Settings) {
    let (count, cycles) =
        (groups.count(), |index| tasks::cycles(groups.group(index).problem()) + SETUP_CYCLES);
    let total = if count > 1 && settings.max_threads() > 1 { estimate(count, cycles) } else { 0.0 };
    let threads = parallel::worth(total, settings.max_threads());
    if threads == 1 {
        return execute_each(groups, 0..count, settings);
    }
    let (deal, has_large) = (Deal::new(count, total, threads), AtomicBool::new(false));
    parallel::for_each(Extent::new(deal.hands), total, threads, &|hands| {
        let is_small = |&index: &usize| {
            let is_small = deal.takes(cycles(index));
            if !is_small {
                has_large.store(true, Ordering::Relaxed);
            }
            is_small
        };
        execute_each(groups, deal.groups(hands).filter(is_small), settings.with_threads(1));
    });
    if has_large.into_inner() {
        execute_each(groups, (0..count).filter(|&index| !deal.takes(cycles(index))), settings);
    }
}

/// The `cycles` of `count` groups together. A large group that the samples miss only waits its turn.
pub(crate) fn estimate(count: usize, cycles: impl Fn(usize) -> f32) -> f32 {
    // Odd, so that the samples meet all sizes of a short pattern.
    let spacing = (count / SAMPLES) | 1;
    let samples = (0..count).step_by(spacing);
    count as f32 / samples.len() as f32 * samples.map(cycles).sum::<f32>()
}

/// Groups dealt in turn, so that the hands are about equal even if the groups are sorted by size.
pub(crate) struct Deal {
    count: usize,
    pub hands: usize,
    /// Half of a thread's share, in cycles.
    largest: f32,
}

impl Deal {
    pub fn new(count: usize, total: f32, threads: usize) -> Self {
        Self {
            count,
            hands: count.min(threads * HANDS_PER_THREAD),
            largest: total / (2 * threads) as f32,
        }
    }

    /// Whether a group of these `cycles` is dealt, and not split.
    pub fn takes(&self, cycles: f32) -> bool {
        cycles <= self.largest || !parallel::may_pay(cycles, usize::MAX)
    }

    pub fn groups(&self, hands: Range<usize>) -> impl Iterator<Item = usize> {
        (0..self.count)
            .step_by(self.hands)
            .flat_map(move |first| first + hands.start..self.count.min(first + hands.end))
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
    use super::Engine;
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
