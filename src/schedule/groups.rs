//! Threads for a grouped batch, decided on the work of all its groups.

use super::{Settings, execute, split, threads};
use crate::{backend::native::Native, problem::Groups};

/// Tasks for each thread. Groups differ in size, so there are more than one problem would get.
const TASKS_PER_THREAD: usize = 8;
/// What it costs to set up a group, in cycles.
const SETUP_CYCLES: usize = 150;

/// Small groups run side by side, one thread each; then each large one is split in turn.
pub(super) fn execute_groups<T: Native>(groups: &dyn Groups<T>, settings: Settings) {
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
        threads::spread(threads, tasks, &|task| {
            for index in (task..count).step_by(tasks).filter(|&index| is_small(index)) {
                execute(&groups.group(index), settings.serial());
            }
        });
    }
    for index in (0..count).filter(|&index| !is_small(index)) {
        execute(&groups.group(index), settings);
    }
}
