//! Threads. An operation describes itself as [`Work`], [`cut`] makes tasks of that, and the calling
//! thread runs them together with helpers from the current rayon pool.

#[cfg(feature = "rayon")]
mod board;
mod cut;
#[cfg(feature = "rayon")]
mod float_mode;
#[cfg(all(feature = "rayon", posix))]
mod fork;
#[cfg(feature = "rayon")]
mod helpers;
#[cfg(feature = "rayon")]
mod pool;
#[cfg(feature = "rayon")]
mod recent;
pub(crate) mod scratch;
#[cfg(test)]
pub(crate) mod simulation;
#[cfg(feature = "std")]
mod thread_exit;
mod work;

use core::ops::Range;

#[cfg(not(feature = "rayon"))]
pub(crate) use cut::cut;
pub(crate) use cut::{Cut, cut_among_teams};
#[cfg(feature = "rayon")]
pub(crate) use recent::cut;
use scratch::{Purpose, Room, Scratch};
pub(crate) use work::{Extent, Task, Work, from_both_ends, proportion};

use crate::{heap::NoMemory, machine::Machine, problem::Part};

/// In cycles, the least work that is worth threads at all, and one more thread. Waking a helper takes the caller
/// some microseconds, and tens pass before it comes.
#[cfg(feature = "rayon")]
const COLD_CYCLES: [f32; 2] = [120_000.0, 30_000.0];
/// The same where calls follow each other, and the helpers are still awake.
const WARM_CYCLES: [f32; 2] = [24_000.0, 4_000.0];

/// What each task is given, and how many bytes of it.
pub(crate) type Needs = (Purpose, usize);

/// Work of about this many cycles might be cut, in a pool with threads to spare.
#[inline]
pub(crate) fn may_pay(cycles: f32, cap: usize) -> bool {
    cfg!(feature = "rayon") && cap > 1 && cycles >= WARM_CYCLES[0]
}

/// How many threads, at most `cap`, work of about this many cycles should use if it starts now.
#[inline]
pub(crate) fn worth(cycles: f32, cap: usize) -> usize {
    match may_pay(cycles, cap) {
        #[cfg(feature = "rayon")]
        true => helpers::start_call(cycles, |is_warm| {
            let [least, each] = if is_warm { WARM_CYCLES } else { COLD_CYCLES };
            // Little work must not even start the pool, and handing work over takes small allocations.
            match cycles >= least && crate::heap::has_room() {
                true => {
                    ((cycles / each) as usize).min(cap).min(pool::size()).min(board::MOST_THREADS)
                }
                false => 1,
            }
        }),
        _ => 1,
    }
}

impl Cut {
    /// Calls `task` with each task, and returns when all calls have. The threads must come from
    /// [`worth`].
    ///
    /// A helper that cannot get the scratch memory stays out. If the caller cannot, no task begins.
    pub fn run(
        &self,
        needs: Needs,
        task: &(dyn Fn(Task, Room<'_>) + Sync),
    ) -> Result<(), NoMemory> {
        let mut scratch = Scratch::take(needs.0, needs.1)?;
        // By value, so that a helper has one pointer less to follow into the caller's cache.
        let cut = *self;
        let slice = move |slice, scratch: &mut Scratch| {
            cut.tasks(slice).for_each(|each| task(each, scratch.room()))
        };
        match self.threads() {
            #[cfg(feature = "rayon")]
            threads @ 2.. => {
                helpers::run([threads, self.slices() / threads], (needs, &mut scratch), &slice)
            }
            _ => (0..self.slices()).for_each(|index| slice(index, &mut scratch)),
        }
        Ok(())
    }
}

/// Does `work` on as many threads as it is worth, up to `cap`.
#[inline]
pub(crate) fn run(
    work: Work,
    cap: usize,
    needs: Needs,
    task: &(dyn Fn(Task, Room<'_>) + Sync),
) -> Result<(), NoMemory> {
    match worth(work.cycles, cap) {
        1 => task(work.whole(), Scratch::take(needs.0, needs.1)?.room()),
        threads => cut(work, Machine::host(), threads).run(needs, task)?,
    }
    Ok(())
}

/// [`run`], for work that has no partial sums and needs no scratch memory.
#[inline]
pub(crate) fn for_each_part(work: Work, cap: usize, task: &(dyn Fn(Part) + Sync)) {
    run(work, cap, (Purpose::Task, 0), &|each, _| task(each.part)).expect("nothing was asked for");
}

/// The same for independent `items`. There may be none.
#[inline]
pub(crate) fn for_each(
    items: Extent,
    cycles: f32,
    cap: usize,
    task: &(dyn Fn(Range<usize>) + Sync),
) {
    if items.len > 0 {
        for_each_part(Work::of_items(items, cycles), cap, &|part| task(part.items));
    }
}

/// [`run`], for `blocks` whose steps can be cut too. `task` is told the cap on threads for those: one,
/// unless the blocks are too few to share out evenly.
pub(crate) fn run_nested(
    blocks: Extent,
    cycles: f32,
    cap: usize,
    needs: Needs,
    task: &(dyn Fn(Range<usize>, usize, Room<'_>) + Sync),
) -> Result<(), NoMemory> {
    match worth(cycles, cap) {
        1 => task(0..blocks.len, 1, Scratch::take(needs.0, needs.1)?.room()),
        threads => {
            let (cut, team) =
                cut_among_teams(Work::of_items(blocks, cycles), Machine::host(), threads);
            cut.run(needs, &|each, room| task(each.part.items, team, room))?;
        }
    }
    Ok(())
}
