//! The helpers of a calling thread: rayon tasks that stay awake for a moment after a job, so that
//! the next call finds them without waking anybody.

use alloc::{boxed::Box, sync::Arc, vec::Vec};
use core::{
    cell::{Cell, RefCell},
    hint,
    mem::ManuallyDrop,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};
use std::{
    sync::{Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use super::{
    job::Job,
    thread_exit::{self, Keeper},
};

/// How long a helper waits for the next job: about what it would take to wake it again.
const LINGER: Duration = Duration::from_micros(50);
/// After this long it goes back to the pool even if there is one, so that other tasks never starve.
const TERM: Duration = Duration::from_millis(5);
/// How many helpers each thread passes a job on to, so that the caller need not wake them all.
const FAN_OUT: usize = 8;
/// WebAssembly may have no clock, and there nobody lingers.
const HAS_CLOCK: bool = !cfg!(target_family = "wasm");

/// Where one helper finds its next job. A pool that is busy elsewhere has at most one task queued for each.
#[derive(Default)]
#[repr(align(128))]
struct Mailbox {
    /// Whether `state` holds a job, for a helper to spin on.
    has_job: AtomicBool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    job: Option<Arc<Job>>,
    /// A helper is queued, working or lingering, and will look at `job` again.
    is_taken: bool,
}

/// Those of one caller. The caller is thread zero of a job, and thread `i` has mailbox `i - 1`.
struct Helpers {
    mailboxes: Box<[Mailbox]>,
    /// The caller's place in the pool, if it has one.
    caller: Option<usize>,
}

/// Helpers and their last job, which the caller frees: it then allocates the next from its own cache.
type Kept = (Arc<Helpers>, Arc<Job>);

std::thread_local! {
    /// A thread never changes its pool, so these serve all of its calls. A job takes the last for as
    /// long as it runs, and so a team's job within it has other helpers.
    static IDLE: ManuallyDrop<RefCell<Vec<Kept>>> = const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    /// Until when a call counts as following this thread's last one.
    static WARM_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Mailbox {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Helpers {
    /// Puts `job` before the helpers that `thread` answers for, and asks the pool for those that
    /// have left.
    fn pass_on(self: &Arc<Self>, job: &Arc<Job>, thread: usize) {
        for helper in (thread * FAN_OUT + 1..job.threads()).take(FAN_OUT) {
            let mailbox = &self.mailboxes[helper - 1];
            let mut state = mailbox.state();
            state.job = Some(Arc::clone(job));
            let was_taken = core::mem::replace(&mut state.is_taken, true);
            mailbox.has_job.store(true, Ordering::Relaxed);
            drop(state);
            if !was_taken {
                let helpers = Arc::clone(self);
                rayon::spawn(move || helpers.serve(helper));
            }
        }
    }

    /// The life of the helper that is `thread` of each job.
    fn serve(self: &Arc<Self>, thread: usize) {
        let mailbox = &self.mailboxes[thread - 1];
        // A caller in the pool may get its own helper, and must not wait for itself.
        let may_linger = HAS_CLOCK && rayon::current_thread_index() != self.caller;
        let start = may_linger.then(Instant::now);
        // Not every job needs a helper that has just come, but the next one will.
        let mut last_needed = start;
        loop {
            let job = {
                let mut state = mailbox.state();
                mailbox.has_job.store(false, Ordering::Relaxed);
                let is_last = start.is_none_or(|start| start.elapsed() > TERM);
                state.is_taken = state.job.is_some() && !is_last;
                (state.job.take(), is_last)
            };
            let (Some(job), is_last) = job else { return };
            if job.is_running() {
                self.pass_on(&job, thread);
            }
            if job.help(thread) && may_linger {
                last_needed = Some(Instant::now());
            }
            let Some(since) = last_needed.filter(|_| !is_last) else { return };
            drop(job);
            while !mailbox.has_job.load(Ordering::Relaxed) && since.elapsed() < LINGER {
                hint::spin_loop();
            }
        }
    }
}

/// Helpers that have been offered a job, if any. They serve no other of their caller's until this is dropped.
pub(super) struct Engaged(Option<Kept>);

impl Drop for Engaged {
    fn drop(&mut self) {
        let _ = IDLE.try_with(|idle| idle.borrow_mut().extend(self.0.take()));
    }
}

/// Puts `job` before this thread's helpers. A thread that cannot keep any works alone.
pub(super) fn offer(job: &Arc<Job>) -> Engaged {
    let Ok(kept) = IDLE.try_with(|idle| idle.borrow_mut().pop()) else { return Engaged(None) };
    let (helpers, _last_job) = kept.unzip();
    let helpers = helpers.filter(|helpers| helpers.mailboxes.len() + 1 >= job.threads());
    let helpers = helpers.or_else(|| {
        let free = || _ = IDLE.try_with(|idle| idle.take());
        thread_exit::register(Keeper::Helpers, free).then(|| {
            let mailboxes =
                (1..job.threads().next_power_of_two()).map(|_| Mailbox::default()).collect();
            Arc::new(Helpers { mailboxes, caller: rayon::current_thread_index() })
        })
    });
    Engaged(helpers.inspect(|helpers| helpers.pass_on(job, 0)).zip(Some(Arc::clone(job))))
}

/// Notes that this thread starts on about `cycles` of work, on as many `threads` as it chooses when
/// it is told whether its last such work has only just ended.
pub(super) fn start_call(cycles: f32, threads: impl FnOnce(bool) -> usize) -> usize {
    if !HAS_CLOCK {
        return threads(false);
    }
    let now = Instant::now();
    let threads = threads(WARM_UNTIL.get().is_some_and(|until| now < until));
    // A nanosecond for each cycle allows for a slow clock, and for an estimate that is too low.
    let duration = Duration::from_nanos(((cycles / threads as f32) as u64).min(1 << 20));
    // A step of a longer call must not cut that short.
    WARM_UNTIL.set(WARM_UNTIL.get().max(now.checked_add(LINGER + duration)));
    threads
}

#[cfg(test)]
mod tests {
    use core::sync::atomic::AtomicUsize;

    use super::*;
    use crate::parallel::{
        job,
        scratch::{Purpose, Scratch},
    };

    fn on_two_threads(slice: &(dyn Fn() + Sync)) {
        let mut scratch = Scratch::take(Purpose::Task, 0).unwrap();
        job::run(2, 2, ((Purpose::Task, 0), &mut scratch), &|_, _| slice(), offer);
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
