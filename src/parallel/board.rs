//! Where a thread posts the slices of its calls, one job after another, for any thread to claim.
//!
//! Rayon's own scopes would put the caller to sleep, and make it wait even for a helper that woke
//! too late to be of use; either costs more than a mid-sized product does. Here the caller works
//! too, waits only for slices that have begun, and never runs somebody else's job meanwhile.
//!
//! A cache line takes some 100 ns from core to core, so no word is written by every thread. One store
//! posts a job to all, and each share keeps its own count.

use alloc::boxed::Box;
use core::{
    cell::UnsafeCell,
    hint, mem,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering::*},
};
use std::sync::{Condvar, Mutex, PoisonError};

use super::{
    Needs,
    cut::{MOST_SLICES, visits},
    float_mode::FloatMode,
    scratch::{Purpose, Scratch},
};

/// How often the caller looks for the last slices to end before it sleeps: some 100 µs.
const SPINS: usize = 5_000;
pub(super) const MOST_THREADS: usize = 1 << 12;

/// Does the slice that has a number.
pub(super) type Slice<'a> = dyn Fn(usize, &mut Scratch) + Sync + 'a;

/// Which job is posted, and how many slices it has. One word holds all three, so that they are read together.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Notice(usize);

impl Notice {
    const LAST_SERIAL: usize = usize::MAX / (MOST_THREADS * MOST_SLICES);

    fn new(serial: usize, threads: usize, slices: usize) -> Self {
        assert!((1..=MOST_THREADS).contains(&threads) && (1..=MOST_SLICES).contains(&slices));
        Self((serial * MOST_THREADS + threads - 1) * MOST_SLICES + slices - 1)
    }

    fn serial(self) -> usize {
        self.0 / MOST_SLICES / MOST_THREADS
    }

    /// Each has a share.
    pub fn threads(self) -> usize {
        self.0 / MOST_SLICES % MOST_THREADS + 1
    }

    /// In each share.
    fn slices(self) -> usize {
        self.0 % MOST_SLICES + 1
    }

    /// The slices of a share are numbered on from job to job, so a late thread can claim none of a later one.
    fn first_ticket(self) -> usize {
        self.serial() * MOST_SLICES
    }
}

/// The next ticket of one thread's share, and below it how many of its slices are running. That thread
/// starts on them, so that a repeated call finds its data in the same cache.
#[derive(Default)]
#[repr(align(128))]
struct Share(AtomicUsize);

impl Share {
    const TICKET: usize = (MOST_SLICES + 1).next_power_of_two();

    /// The next slice of the job, unless that comes after the `last`.
    fn claim(&self, job: Notice, last: usize) -> Option<usize> {
        let next = |state: usize| (state / Self::TICKET).saturating_sub(job.first_ticket());
        let claimed = |state: usize| {
            let ticket = job.first_ticket() + next(state);
            (next(state) <= last).then(|| (ticket + 1) * Self::TICKET + state % Self::TICKET + 1)
        };
        self.0.fetch_update(Relaxed, Relaxed, claimed).ok().map(next)
    }

    fn end_slice(&self) {
        self.0.fetch_sub(1, SeqCst);
    }

    fn is_done(&self, job: Notice) -> bool {
        self.0.load(SeqCst) == (job.first_ticket() + job.slices()) * Self::TICKET
    }
}

/// What helpers watch. It changes only between jobs.
#[repr(align(128))]
struct Posted {
    notice: AtomicUsize,
    /// The scratch memory that each thread needs. A late thread may read a later job's, but then claims nothing.
    purpose: AtomicUsize,
    bytes: AtomicUsize,
    /// Read only during a claimed slice. At other times the pointer may dangle.
    job: UnsafeCell<(*const Slice<'static>, FloatMode)>,
}

/// What the caller says of its waiting.
#[derive(Default)]
#[repr(align(128))]
struct Progress {
    /// The serial number of the last job that has ended.
    ended: AtomicUsize,
    /// Parking would take a wake-up that was meant for the caller's own code.
    sleep: (Mutex<()>, Condvar),
}

pub(super) struct Board {
    posted: Posted,
    progress: Progress,
    shares: Box<[Share]>,
    caller_sleeps: AtomicBool,
}

// SAFETY: the pointer stands for a shared reference to something `Sync`.
unsafe impl Send for Board {}
// SAFETY: likewise, and the cell is written only while no slice can be claimed.
unsafe impl Sync for Board {}

impl Board {
    pub fn new(threads: usize) -> Self {
        let [notice, purpose, bytes] = [0; 3].map(AtomicUsize::new);
        let nothing: &Slice<'static> = &|_, _| {};
        let job = UnsafeCell::new((&raw const *nothing, FloatMode::current()));
        Self {
            posted: Posted { notice, purpose, bytes, job },
            progress: Progress::default(),
            shares: (0..threads).map(|_| Share::default()).collect(),
            caller_sleeps: AtomicBool::new(false),
        }
    }

    /// Whether it can take another job, of so many `threads`.
    pub fn has_room_for(&self, threads: usize) -> bool {
        threads <= self.shares.len() && self.notice().serial() < Notice::LAST_SERIAL
    }

    /// Of the latest job.
    pub fn notice(&self) -> Notice {
        Notice(self.posted.notice.load(SeqCst))
    }

    pub fn is_running(&self, job: Notice) -> bool {
        self.progress.ended.load(Relaxed) < job.serial()
    }

    /// Posts a job of `threads` shares of `slices`, lets `summon` see to helpers, and works until it has ended.
    ///
    /// # Safety
    /// No other call of this on the same board may be running.
    pub unsafe fn run(
        &self,
        [threads, slices]: [usize; 2],
        ((purpose, bytes), scratch): (Needs, &mut Scratch),
        slice: &Slice<'_>,
        summon: impl FnOnce(Notice),
    ) {
        assert!(self.has_room_for(threads));
        let (posted, job) =
            (&self.posted, Notice::new(self.notice().serial() + 1, threads, slices));
        // SAFETY: all slices of the last job have ended, and this one's cannot be claimed yet. Only the
        // lifetime changes, and the pointer is followed only while this function waits.
        unsafe {
            let slice = mem::transmute::<&Slice<'_>, &'static Slice<'static>>(slice);
            posted.job.get().write((slice, FloatMode::current()));
        }
        posted.purpose.store(purpose as usize, Relaxed);
        posted.bytes.store(bytes, Relaxed);

        let abort = AbortOnUnwind;
        posted.notice.store(job.0, SeqCst);
        summon(job);
        self.work(job, 0, scratch);
        self.wait(job);
        self.progress.ended.store(job.serial(), Relaxed);
        mem::forget(abort);
    }

    /// Works on a `job` that this board has shown, as its thread `home`. Returns whether any of it was left.
    pub fn help(&self, job: Notice, home: usize) -> bool {
        let purpose = Purpose::ALL[self.posted.purpose.load(Relaxed)];
        Scratch::take(purpose, self.posted.bytes.load(Relaxed))
            .is_ok_and(|mut scratch| self.work(job, home, &mut scratch))
    }

    /// Does the slices of share `home`, then whatever is left of the others. Returns whether there
    /// were any.
    fn work(&self, job: Notice, home: usize, scratch: &mut Scratch) -> bool {
        let (abort, mut has_worked) = (AbortOnUnwind, false);
        for (index, last) in visits(home, job.threads(), job.slices()) {
            let share = &self.shares[index];
            while let Some(slice) = share.claim(job, last) {
                // SAFETY: the notice was stored after the job, and `run` does not return while this slice runs.
                let (task, mode) = unsafe {
                    let (task, mode) = *self.posted.job.get();
                    (&*task, mode)
                };
                mode.during(|| task(index * job.slices() + slice, scratch));
                share.end_slice();
                has_worked = true;
                if self.caller_sleeps.load(SeqCst) {
                    let (lock, woken) = &self.progress.sleep;
                    drop(lock.lock());
                    woken.notify_one();
                }
            }
        }
        mem::forget(abort);
        has_worked
    }

    /// Until all slices have ended. The caller has seen each claimed.
    fn wait(&self, job: Notice) {
        // Without a branch, so that the cache lines are fetched side by side.
        let shares = &self.shares[..job.threads()];
        let is_done = || shares.iter().fold(true, |all, share| all & share.is_done(job));
        for _ in 0..SPINS {
            if is_done() {
                return;
            }
            hint::spin_loop();
        }
        let (lock, woken) = &self.progress.sleep;
        let held = lock.lock().unwrap_or_else(PoisonError::into_inner);
        self.caller_sleeps.store(true, SeqCst);
        drop(woken.wait_while(held, |()| !is_done()));
        self.caller_sleeps.store(false, Relaxed);
    }
}

/// Slices do not panic. If one did, unwinding would free what the others are still using.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        std::process::abort();
    }
}

#[cfg(test)]
mod tests {
    use std::thread;

    use super::*;

    fn run(board: &Board, size: [usize; 2], slice: &(dyn Fn(usize) + Sync)) {
        let mut scratch = Scratch::take(Purpose::Task, 0).unwrap();
        let needs = ((Purpose::Task, 0), &mut scratch);
        // SAFETY: each test posts from one thread.
        unsafe { board.run(size, needs, &|index, _| slice(index), |_| {}) }
    }

    #[test]
    fn a_late_helper_takes_nothing_of_a_later_job() {
        let board = Board::new(4);
        run(&board, [2, 1], &|_| {});
        let (ended, taken) = (board.notice(), AtomicBool::new(false));
        run(&board, [4, MOST_SLICES], &|_| _ = taken.fetch_or(board.help(ended, 1), Relaxed));
        assert!(!taken.into_inner());
    }

    #[test]
    fn each_slice_is_done_once_before_its_job_ends() {
        let (board, is_over) = (&Board::new(5), &AtomicBool::new(false));
        let (mut random, mut faults) = (fastrand::Rng::with_seed(1), 0);
        thread::scope(|scope| {
            for home in 1..4 {
                scope.spawn(move || {
                    while !is_over.load(Relaxed) {
                        let job = board.notice();
                        // So that the job may have ended.
                        thread::yield_now();
                        _ = home < job.threads() && board.help(job, home);
                    }
                });
            }
            for _ in 0..if cfg!(miri) { 20 } else { 3000 } {
                let size @ [threads, slices] = [random.usize(2..=5), random.usize(1..=MOST_SLICES)];
                let counts = [const { AtomicUsize::new(0) }; 5 * MOST_SLICES];
                run(board, size, &|index| {
                    thread::yield_now();
                    counts[index].fetch_add(1, Relaxed);
                });
                let is_wrong = |&index: &usize| {
                    counts[index].load(Relaxed) != usize::from(index < threads * slices)
                };
                faults += (0..counts.len()).filter(is_wrong).count();
            }
            is_over.store(true, Relaxed);
        });
        assert_eq!(faults, 0);
    }

    #[test]
    fn serial_numbers_end_before_they_wrap() {
        let (board, done) = (Board::new(2), AtomicUsize::new(0));
        board.posted.notice.store(Notice::new(Notice::LAST_SERIAL - 1, 2, 1).0, Relaxed);
        run(&board, [2, MOST_SLICES], &|_| _ = done.fetch_add(1, Relaxed));
        assert_eq!(done.into_inner(), 2 * MOST_SLICES);
        assert!(!board.has_room_for(2));
    }
}
