//! The tasks of one call, which any thread may claim.
//!
//! Rayon's own scopes would put the caller to sleep, and make it wait even for a helper that woke
//! too late to be of use; either costs more than a mid-sized product does. Here the caller works
//! too, waits only for tasks that have begun, and never runs somebody else's job meanwhile.

use alloc::{boxed::Box, sync::Arc};
use core::{
    hint, mem,
    ops::Range,
    sync::atomic::{AtomicUsize, Ordering},
};
use std::sync::{Condvar, Mutex, PoisonError};

use super::{Task, float_mode::FloatMode};
use crate::backend::native::scratch::{Purpose, Scratch};

/// How often the caller looks for the last tasks to end before it sleeps: some 100 µs.
const SPINS: usize = 5_000;

/// Tasks that one thread starts on, so that a repeated call finds its data in the same cache.
#[repr(align(128))]
struct Share {
    next: AtomicUsize,
    end: usize,
}

impl Share {
    fn new(tasks: Range<usize>) -> Self {
        Self { next: AtomicUsize::new(tasks.start), end: tasks.end }
    }

    fn claim(&self) -> Option<usize> {
        Some(self.next.fetch_add(1, Ordering::Relaxed)).filter(|&task| task < self.end)
    }
}

pub(super) struct Job {
    /// Dangles once `unfinished` is zero, and is followed only for a claimed task.
    task: *const Task<'static>,
    /// What each thread needs, in bytes.
    scratch: (Purpose, usize),
    float_mode: FloatMode,
    shares: Box<[Share]>,
    unfinished: AtomicUsize,
    /// Whether the caller has stopped spinning. Parking would take a wake-up meant for its own
    /// code.
    sleeps: Mutex<bool>,
    ended: Condvar,
}

// SAFETY: the pointer stands for a shared reference to something `Sync`.
unsafe impl Send for Job {}
// SAFETY: as for `Send`.
unsafe impl Sync for Job {}

impl Job {
    /// [`Self::work`], on another thread than the caller's.
    pub fn help(&self, home: usize) -> bool {
        Scratch::take(self.scratch.0, self.scratch.1)
            .is_ok_and(|mut scratch| self.float_mode.during(|| self.work(home, &mut scratch)))
    }

    /// Does the tasks of share `home`, then whatever is left of the others. Returns whether there
    /// were any.
    fn work(&self, home: usize, scratch: &mut Scratch) -> bool {
        let abort = AbortOnUnwind;
        let mut has_worked = false;
        for share in self.shares[home..].iter().chain(&self.shares[..home]) {
            let mut done = 0;
            while let Some(task) = share.claim() {
                // SAFETY: this task counts as unfinished, so `run` has not returned.
                unsafe { (*self.task)(task, scratch.room()) };
                done += 1;
            }
            has_worked |= done > 0;
            if done > 0 && self.unfinished.fetch_sub(done, Ordering::AcqRel) == done {
                if *self.sleeps.lock().unwrap_or_else(PoisonError::into_inner) {
                    self.ended.notify_one();
                }
                break;
            }
        }
        mem::forget(abort);
        has_worked
    }

    fn wait(&self) {
        let is_running = || self.unfinished.load(Ordering::Acquire) != 0;
        for _ in 0..SPINS {
            if !is_running() {
                return;
            }
            hint::spin_loop();
        }
        let mut sleeps = self.sleeps.lock().unwrap_or_else(PoisonError::into_inner);
        *sleeps = true;
        while is_running() {
            sleeps = self.ended.wait(sleeps).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// Tasks do not panic. If one did, unwinding would free what the others are still using.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// Makes a job of `shares` shares, lets `offer` hand it to helpers, and works until it has ended.
pub(super) fn run(
    shares: usize,
    tasks: usize,
    each_needs: (Purpose, usize),
    scratch: &mut Scratch,
    task: &Task<'_>,
    offer: impl FnOnce(&Arc<Job>),
) {
    let start = |share| super::share(tasks, share, shares);
    let job = Arc::new(Job {
        // SAFETY: only the lifetime changes, and `Job::work` follows the pointer only while this
        // function waits.
        task: unsafe { mem::transmute::<&Task<'_>, &'static Task<'static>>(task) },
        scratch: each_needs,
        float_mode: FloatMode::current(),
        shares: (0..shares).map(|share| Share::new(start(share)..start(share + 1))).collect(),
        unfinished: AtomicUsize::new(tasks),
        sleeps: Mutex::new(false),
        ended: Condvar::new(),
    });
    let abort = AbortOnUnwind;
    offer(&job);
    job.work(0, scratch);
    job.wait();
    mem::forget(abort);
}
