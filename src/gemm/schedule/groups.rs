//! Threads for a grouped batch, decided on the work of all its groups.

use super::{execute_plainly, tasks};
use crate::{
    gemm::{Compiled, Settings},
    parallel::{self, Extent},
    problem::Groups,
};

/// Groups are dealt into this many hands for each thread, which then count as equal items.
const HANDS_PER_THREAD: usize = 16;
/// What it costs to set up a group, in cycles.
const SETUP_CYCLES: f32 = 150.0;

/// Small groups run side by side, one thread each; then each large one is split in turn.
pub(super) fn execute_groups<T: Compiled>(groups: &dyn Groups<T>, settings: Settings) {
    let count = groups.count();
    let cycles = |index| tasks::cycles(groups.group(index).problem()) + SETUP_CYCLES;
    let total = match count > 1 && settings.max_threads() > 1 {
        true => (0..count).map(|index| f64::from(cycles(index))).sum::<f64>() as f32,
        false => 0.0,
    };
    let threads = parallel::worth(total, settings.max_threads());
    let is_small = |index| threads > 1 && cycles(index) <= total / (2 * threads) as f32;

    if threads > 1 {
        // Dealt in turn, groups that are sorted by size still make equal hands.
        let hands = count.min(threads * HANDS_PER_THREAD);
        parallel::for_each(Extent::new(hands), total, threads, &|dealt| {
            let rounds = (0..count).step_by(hands);
            let indices =
                rounds.flat_map(|first| first + dealt.start..count.min(first + dealt.end));
            execute_each(
                groups,
                indices.filter(|&index| is_small(index)),
                settings.with_threads(1),
            );
        });
    }
    execute_each(groups, (0..count).filter(|&index| !is_small(index)), settings);
}

#[cfg(not(vendor = "mkl"))]
fn execute_each<T: Compiled>(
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
fn execute_each<T: Compiled>(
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
