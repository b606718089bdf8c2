//! Runs numbered tasks on the calling thread and on helpers from the current rayon pool.

#[cfg(feature = "rayon")]
mod crew;
#[cfg(feature = "rayon")]
mod float_mode;
#[cfg(all(feature = "rayon", posix))]
mod fork;
#[cfg(feature = "rayon")]
mod job;
#[cfg(feature = "rayon")]
mod pool;

use crate::{
    backend::native::scratch::{Purpose, Room, Scratch},
    heap::NoMemory,
};

/// The least work that is worth a thread of its own, in cycles: a few times what waking one costs.
pub(super) const CYCLES_PER_THREAD: usize = 30_000;
/// The same where calls follow each other, and the helpers are still awake.
const CYCLES_PER_WARM_THREAD: usize = 5_000;

/// Where piece `part` starts, when `len` is cut into `parts` near-equal pieces.
pub(super) fn share(len: usize, part: usize, parts: usize) -> usize {
    part * (len / parts) + part.min(len % parts)
}

/// Work of about this many cycles might be split, in a pool with threads to spare.
#[inline]
pub(crate) fn may_pay(cycles: usize, cap: usize) -> bool {
    cfg!(feature = "rayon") && cap > 1 && cycles >= 2 * CYCLES_PER_WARM_THREAD
}

/// How many threads, at most `cap`, work of about this many cycles should use if it starts now.
#[inline]
pub(crate) fn worth(cycles: usize, cap: usize) -> usize {
    match may_pay(cycles, cap) {
        #[cfg(feature = "rayon")]
        true => {
            let is_warm = crew::follows_last_call(cycles);
            match cycles / if is_warm { CYCLES_PER_WARM_THREAD } else { CYCLES_PER_THREAD } {
                // Little work must not even start the pool.
                ..2 => 1,
                // Handing work over takes small allocations.
                _ if !crate::heap::has_room() => 1,
                threads => threads.min(cap).min(pool::size()),
            }
        }
        _ => 1,
    }
}

/// One of a call's tasks, given its number and its scratch memory.
pub(crate) type Task<'a> = dyn Fn(usize, Room<'_>) + Sync + 'a;

/// Calls `task` once for each number below `tasks`, on at most `threads` threads, and returns when
/// all calls have. `threads` must come from [`worth`].
///
/// Each call has `bytes` of scratch memory. A helper that cannot get them stays out, and if the
/// caller cannot, no task begins.
pub(crate) fn spread(
    threads: usize,
    tasks: usize,
    (purpose, bytes): (Purpose, usize),
    task: &Task<'_>,
) -> Result<(), NoMemory> {
    let mut scratch = Scratch::take(purpose, bytes)?;
    match threads.min(tasks) {
        #[cfg(feature = "rayon")]
        threads @ 2.. => job::run(threads, tasks, (purpose, bytes), &mut scratch, task, |job| {
            crew::offer(job, threads)
        }),
        _ => (0..tasks).for_each(|index| task(index, scratch.room())),
    }
    Ok(())
}

/// [`spread`], for tasks that need no scratch memory.
pub(crate) fn for_each(threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    spread(threads, tasks, (Purpose::Task, 0), &|index, _| task(index))
        .expect("nothing was asked for");
}
