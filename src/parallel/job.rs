//! The slices of one call, which any thread may claim.
//!
//! Rayon's own scopes would put the caller to sleep, and make it wait even for a helper that woke
//! too late to be of use; either costs more than a mid-sized product does. Here the caller works
//! too, waits only for slices that have begun, and never runs somebody else's job meanwhile.

use alloc::{boxed::Box, sync::Arc};
use core::{
    hint, mem,
    sync::atomic::{AtomicUsize, Ordering},
};
use std::sync::{Condvar, Mutex, PoisonError};

use super::{Needs, cut::visits, float_mode::FloatMode, scratch::Scratch};

/// How often the caller looks for the last slices to end before it sleeps: some 100 µs.
const SPINS: usize = 5_000;

/// Does the slice that has a number.
type Slice<'a> = dyn Fn(usize, &mut Scratch) + Sync + 'a;

/// How many slices of one thread's share have been claimed. That thread starts on them, so that a
/// repeated call finds its data in the same cache.
#[derive(Default)]
struct Claimed {
    count: AtomicUsize,
    /// Keeps counts off each other's cache lines. An alignment would take the allocator's slow path.
    _padding: [u64; 15],
}

pub(super) struct Job {
    /// Dangles once `unfinished` is zero, and is followed only for a claimed slice.
    slice: *const Slice<'static>,
    /// What each thread needs, in bytes.
    scratch: Needs,
    float_mode: FloatMode,
    shares: Box<[Claimed]>,
    /// In each share.
    slices: usize,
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
    pub fn threads(&self) -> usize {
        self.shares.len()
    }

    /// [`Self::work`], on another thread than the caller's.
    pub fn help(&self, home: usize) -> bool {
        Scratch::take(self.scratch.0, self.scratch.1)
            .is_ok_and(|mut scratch| self.float_mode.during(|| self.work(home, &mut scratch)))
    }

    /// Does the slices of share `home`, then whatever is left of the others. Returns whether there
    /// were any.
    fn work(&self, home: usize, scratch: &mut Scratch) -> bool {
        let (abort, mut has_worked) = (AbortOnUnwind, false);
        let (task, shares, slices) = (self.slice, &*self.shares, self.slices);
        for (share, last) in visits(home, shares.len(), slices) {
            let (claimed, mut done) = (&shares[share].count, 0);
            // Each look at a count may fetch it from another core, so a thread claims from its own
            // share at once. It passes every other, and holds up nobody there by only reading.
            let mut next = if share == home { 0 } else { claimed.load(Ordering::Relaxed) };
            while next <= last {
                let slice = claimed.fetch_add(1, Ordering::Relaxed);
                if slice < slices {
                    // SAFETY: this slice counts as unfinished, so `run` has not returned.
                    unsafe { (*task)(share * slices + slice, scratch) };
                    done += 1;
                }
                next = slice + 1;
            }
            has_worked |= done > 0;
            // At once, so that the caller does not wait while this thread looks for more.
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

    pub fn is_running(&self) -> bool {
        self.unfinished.load(Ordering::Acquire) != 0
    }

    fn wait(&self) {
        for _ in 0..SPINS {
            if !self.is_running() {
                return;
            }
            hint::spin_loop();
        }
        let mut sleeps = self.sleeps.lock().unwrap_or_else(PoisonError::into_inner);
        *sleeps = true;
        while self.is_running() {
            sleeps = self.ended.wait(sleeps).unwrap_or_else(PoisonError::into_inner);
        }
    }
}

/// Slices do not panic. If one did, unwinding would free what the others are still using.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

/// Makes a job of `shares` shares, lets `offer` hand it to helpers, and works until it has ended.
pub(super) fn run<Helpers>(
    shares: usize,
    slices: usize,
    (needs, scratch): (Needs, &mut Scratch),
    slice: &Slice<'_>,
    offer: impl FnOnce(&Arc<Job>) -> Helpers,
) {
    let job = Arc::new(Job {
        // SAFETY: only the lifetime changes, and `Job::work` follows the pointer only while this
        // function waits.
        slice: unsafe { mem::transmute::<&Slice<'_>, &'static Slice<'static>>(slice) },
        scratch: needs,
        float_mode: FloatMode::current(),
        shares: (0..shares).map(|_| Claimed::default()).collect(),
        slices: slices / shares,
        unfinished: AtomicUsize::new(slices),
        sleeps: Mutex::new(false),
        ended: Condvar::new(),
    });
    let abort = AbortOnUnwind;
    let _engaged = offer(&job);
    job.work(0, scratch);
    job.wait();
    mem::forget(abort);
}
