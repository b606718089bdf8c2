//! The helpers of a calling thread: rayon tasks that stay awake for a moment after a job, so that
//! the next call finds them without waking anybody.

use alloc::{sync::Arc, vec::Vec};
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

use super::job::Job;
use crate::backend::thread_exit::{self, Keeper};

/// How long a helper waits for the next job: about what it would take to wake it again.
const LINGER: Duration = Duration::from_micros(50);
/// After this long it goes back to the pool even if there is one, so that other tasks never starve.
const TERM: Duration = Duration::from_millis(5);
/// WebAssembly may have no clock, and there nobody lingers.
const HAS_CLOCK: bool = !cfg!(target_family = "wasm");

/// The place of one helper. A pool that is busy elsewhere has at most one task queued for each.
#[derive(Default)]
#[repr(align(128))]
struct Seat {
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

std::thread_local! {
    /// A thread never changes its pool, so these serve all of its calls.
    static SEATS: ManuallyDrop<RefCell<Vec<Arc<Seat>>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    /// Until when a call counts as following this thread's last one.
    static WARM_UNTIL: Cell<Option<Instant>> = const { Cell::new(None) };
}

impl Seat {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The life of a helper, which starts on share `home` of each job.
    fn serve(&self, home: usize, may_linger: bool) {
        let start = may_linger.then(Instant::now);
        // Not every job needs a helper that has just come, but the next one will.
        let mut last_needed = start;
        loop {
            let job = {
                let mut state = self.state();
                self.has_job.store(false, Ordering::Relaxed);
                let is_last = start.is_none_or(|start| start.elapsed() > TERM);
                state.is_taken = state.job.is_some() && !is_last;
                (state.job.take(), is_last)
            };
            let (Some(job), is_last) = job else { return };
            if job.help(home) && may_linger {
                last_needed = Some(Instant::now());
            }
            let Some(since) = last_needed.filter(|_| !is_last) else { return };
            drop(job);
            while !self.has_job.load(Ordering::Relaxed) && since.elapsed() < LINGER {
                hint::spin_loop();
            }
        }
    }
}

/// Puts `job` before `threads - 1` helpers, and asks the pool for those that have left.
pub(super) fn offer(job: &Arc<Job>, threads: usize) {
    // A thread that cannot keep seats works alone.
    let _ = SEATS.try_with(|seats| {
        let (mut seats, free) = (seats.borrow_mut(), || _ = SEATS.try_with(|seats| seats.take()));
        if seats.len() < threads - 1 && thread_exit::register(Keeper::Crew, free) {
            seats.resize_with(threads - 1, Arc::default);
        }
        for (home, seat) in (1..threads).zip(seats.iter()) {
            let mut state = seat.state();
            state.job = Some(Arc::clone(job));
            let was_taken = core::mem::replace(&mut state.is_taken, true);
            seat.has_job.store(true, Ordering::Relaxed);
            drop(state);
            if !was_taken {
                let (seat, caller) = (Arc::clone(seat), rayon::current_thread_index());
                // A caller in the pool may get its own helper, and must not wait for itself.
                let may_linger = move || HAS_CLOCK && rayon::current_thread_index() != caller;
                rayon::spawn(move || seat.serve(home, may_linger()));
            }
        }
    });
}

/// Notes that this thread starts on about `cycles` of work. Returns whether its last such work has
/// only just ended.
pub(super) fn follows_last_call(cycles: usize) -> bool {
    if !HAS_CLOCK {
        return false;
    }
    let now = Instant::now();
    // A nanosecond for each cycle allows for a slow clock, and for an estimate that is too low.
    let until = now.checked_add(LINGER + Duration::from_nanos(cycles.min(1 << 20) as u64));
    WARM_UNTIL.replace(until).is_some_and(|until| now < until)
}
