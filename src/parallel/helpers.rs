//! The helpers of a calling thread: rayon tasks that stay awake for a moment after a job, so that
//! the next call finds them without waking anybody.

use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::{
    cell::{Cell, RefCell},
    hint,
    mem::ManuallyDrop,
    sync::atomic::{AtomicBool, Ordering::SeqCst},
    time::Duration,
};
use std::{thread, time::Instant};

use super::{
    Needs,
    board::{Board, Notice, Slice},
    scratch::Scratch,
    thread_exit::{self, Keeper},
};

/// How long a helper waits for the next job, at least: about what it would take to wake it again.
const LINGER: Duration = Duration::from_micros(50);
/// After this long it goes back to the pool even if there is one, so that other tasks never starve.
const TERM: Duration = Duration::from_millis(5);
/// How many helpers each thread answers for, so that the caller need not wake them all.
const FAN_OUT: usize = 8;
/// WebAssembly may have no clock, and there nobody lingers.
const HAS_CLOCK: bool = !cfg!(target_family = "wasm");

/// Those of one caller, who is thread zero of each job.
struct Helpers {
    board: Board,
    /// For each thread, whether a helper is queued, working or lingering, and will look at the board again. So
    /// a pool that is busy elsewhere has at most one task queued for each.
    is_taken: Box<[AtomicBool]>,
    /// The caller's place in the pool, if it has one.
    caller: Option<usize>,
}

std::thread_local! {
    /// A thread never changes its pool, so these serve all of its calls. A job takes the last for as
    /// long as it runs, and so a team's job within it has other helpers.
    static IDLE: ManuallyDrop<RefCell<Vec<Arc<Helpers>>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    /// Until when a call counts as following this thread's last one.
    static WARM_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Helpers {
    /// This thread's, for a job of so many `threads`, unless it cannot keep any.
    fn take(threads: usize) -> Option<Arc<Self>> {
        let kept = IDLE.try_with(|idle| idle.borrow_mut().pop()).ok()?;
        kept.filter(|helpers| helpers.board.has_room_for(threads)).or_else(|| {
            let free = || _ = IDLE.try_with(|idle| idle.take());
            thread_exit::register(Keeper::Helpers, free).then(|| {
                let threads = threads.next_power_of_two();
                Arc::new(Self {
                    board: Board::new(threads),
                    is_taken: (0..threads).map(|_| AtomicBool::new(false)).collect(),
                    caller: rayon::current_thread_index(),
                })
            })
        })
    }

    /// Asks the pool for those helpers of `job` that `thread` answers for, and that have left.
    fn summon(self: &Arc<Self>, job: Notice, thread: usize) {
        for helper in (thread * FAN_OUT + 1..job.threads()).take(FAN_OUT) {
            let is_taken = &self.is_taken[helper];
            if !is_taken.load(SeqCst) && self.board.is_running(job) && !is_taken.swap(true, SeqCst)
            {
                let helpers = Arc::clone(self);
                rayon::spawn(move || helpers.serve(helper));
            }
        }
    }

    /// The life of the helper that is `thread` of each job.
    fn serve(self: &Arc<Self>, thread: usize) {
        // A caller in the pool may get its own helper, and must not wait for itself.
        let may_linger = HAS_CLOCK && rayon::current_thread_index() != self.caller;
        // Not every job needs a helper that has just come, but the next one will.
        let mut stay = may_linger.then(Stay::new);
        let help = |job: Notice| {
            thread < job.threads() && {
                self.summon(job, thread);
                self.board.help(job, thread)
            }
        };
        let seen = loop {
            let job = self.board.notice();
            let was_needed = help(job);
            if !stay.as_mut().is_some_and(|stay| stay.awaits_next(&self.board, job, was_needed)) {
                break job;
            }
        };
        self.is_taken[thread].store(false, SeqCst);
        // Whoever posted a job just now may have counted on this helper.
        let last = self.board.notice();
        if last != seen {
            help(last);
        }
    }
}

/// How long a helper has yet to wait for jobs.
struct Stay {
    until: Instant,
    /// The end of its term.
    at_most: Instant,
}

impl Stay {
    fn new() -> Self {
        let now = Instant::now();
        Self { until: now + LINGER, at_most: now + TERM }
    }

    /// Whether a job follows `job` in time. One that `needed` the helper renews its stay, from when the
    /// slowest thread ends.
    fn awaits_next(&mut self, board: &Board, job: Notice, needed: bool) -> bool {
        let (mut now, mut is_running) = (Instant::now(), needed);
        if needed {
            self.until = now + LINGER;
        }
        while now < self.at_most {
            if board.notice() != job {
                return true;
            }
            if now >= self.until {
                if !is_running {
                    break;
                }
                (self.until, is_running) = (now + LINGER, board.is_running(job));
                // The slowest thread may be waiting for this core.
                thread::yield_now();
            }
            hint::spin_loop();
            now = Instant::now();
        }
        false
    }
}

/// Does `threads` shares of `slices` each with this thread's helpers, and returns when all have ended. A thread
/// that cannot keep any helpers works alone.
pub(super) fn run(
    size @ [threads, slices]: [usize; 2],
    (needs, scratch): (Needs, &mut Scratch),
    slice: &Slice<'_>,
) {
    let Some(helpers) = Helpers::take(threads) else {
        return (0..threads * slices).for_each(|index| slice(index, scratch));
    };
    // SAFETY: only this thread posts on that board, and a call within this one finds it taken.
    unsafe { helpers.board.run(size, (needs, scratch), slice, |job| helpers.summon(job, 0)) };
    let _ = IDLE.try_with(|idle| idle.borrow_mut().push(helpers));
    if HAS_CLOCK {
        stay_warm(Instant::now(), Duration::ZERO);
    }
}

/// Notes that this thread starts on about `cycles` of work, on as many `threads` as it chooses when
/// it is told whether its last such work has only just ended.
pub(super) fn start_call(cycles: f32, threads: impl FnOnce(bool) -> usize) -> usize {
    if !HAS_CLOCK {
        return threads(false);
    }
    let now = Instant::now();
    let threads = threads(WARM_UNTIL.get().is_some_and(|until| now < until));
    // Two nanoseconds for each cycle allow for a slow clock, and for operands that come from memory.
    stay_warm(now, Duration::from_nanos(((2.0 * cycles / threads as f32) as u64).min(1 << 20)));
    threads
}

/// Notes that a call ends after about this `duration`. A step of a longer call does not cut that short.
fn stay_warm(now: Instant, duration: Duration) {
    WARM_UNTIL.set(WARM_UNTIL.get().max(now.checked_add(LINGER + duration)));
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::{AtomicUsize, Ordering};

    use super::*;
    use crate::parallel::scratch::Purpose;

    fn on_two_threads(slice: &(dyn Fn() + Sync)) {
        let mut scratch = Scratch::take(Purpose::Task, 0).unwrap();
        run([2, 1], ((Purpose::Task, 0), &mut scratch), &|_, _| slice());
    }

    #[test]
    fn two_teams_of_two_work_at_once() {
        let (present, alone) = (AtomicUsize::new(0), AtomicBool::new(false));
        let meet = || {
            present.fetch_add(1, Ordering::Relaxed);
            let start = Instant::now();
            while present.load(Ordering::Relaxed) < 4 && !alone.load(Ordering::Relaxed) {
                alone.fetch_or(start.elapsed().as_secs() > 20, Ordering::Relaxed);
                std::thread::yield_now();
            }
        };
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        pool.install(|| on_two_threads(&|| on_two_threads(&meet)));
        assert!(!alone.into_inner(), "a thread of a team never came");
    }
}
