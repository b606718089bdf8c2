//! Threads for a grouped batch, decided on the work of all its groups.

use super::{Compiled, Settings, execute_plainly, split, threads};
use crate::problem::Groups;

/// Tasks for each thread. Groups differ in size, so there are more than one problem would get.
const TASKS_PER_THREAD: usize = 8;
/// What it costs to set up a group, in cycles.
const SETUP_CYCLES: usize = 150;

/// Small groups run side by side, one thread each; then each large one is split in turn.
pub(super) fn execute_groups<T: Compiled>(groups: &dyn Groups<T>, settings: Settings) {
    let count = groups.count();
    let cycles = |index| split::cycles(groups.group(index).problem()).saturating_add(SETUP_CYCLES);
    let total = match count > 1 && settings.max_threads() > 1 {
        true => (0..count).map(cycles).fold(0, usize::saturating_add),
        false => 0,
    };
    let threads = threads::worth(total, settings.max_threads());
    let is_small = |index| threads > 1 && cycles(index) <= total / (2 * threads);

    if threads > 1 {
        let tasks = count.min(threads * TASKS_PER_THREAD);
        // Interleaved, so that groups sorted by size still make equal tasks.
        threads::for_each(threads, tasks, &|task| {
            let small = (task..count).step_by(tasks).filter(|&index| is_small(index));
            execute_each(groups, small, settings.serial());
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
    for group in indices.map(|index| groups.group(index)) {
        super::execute(&group, settings).unwrap_or_else(|_| execute_plainly(&group));
    }
}

/// The groups that MKL computes on this thread alone share its calls.
#[cfg(vendor = "mkl")]
fn execute_each<T: Compiled>(
    groups: &dyn Groups<T>,
    indices: impl Iterator<Item = usize>,
    settings: Settings,
) {
    use super::{Engine, Schedule};
    use crate::backend::{Part, vendor::Queue};

    let mut queue = Queue::new(settings.max_threads());
    for index in indices {
        let group = groups.group(index);
        let (problem, source) = (group.problem(), group.source());
        let schedule = Schedule::new::<(T, T, T)>(problem, settings);
        // SAFETY: a group's source is valid for it, and apart from the other groups' outputs, for
        // as long as `groups` is borrowed. A problem that gets a call is uniform, and not empty.
        unsafe {
            match &schedule.engine {
                Engine::Vendor(call) if schedule.threads(problem) == 1 => {
                    call.enqueue(problem, source.as_uniform(), Part::whole(problem), &mut queue);
                }
                _ => schedule
                    .run::<(T, T, T)>(problem, source)
                    .unwrap_or_else(|_| execute_plainly(&group)),
            }
        }
    }
    // SAFETY: `groups` is still borrowed.
    unsafe { queue.flush() }
}
