//! Runs numbered tasks on the calling thread and on helpers from the current rayon pool.

/// The least work that is worth a thread of its own, in cycles: a few times what waking one costs.
const CYCLES_PER_THREAD: usize = 30_000;

/// Work of about this many cycles would be split, in a pool with threads to spare.
#[inline]
pub(crate) fn may_pay(cycles: usize, cap: usize) -> bool {
    cfg!(feature = "rayon") && cap > 1 && cycles >= 2 * CYCLES_PER_THREAD
}

/// How many threads, at most `cap`, work of about this many cycles should use.
#[inline]
pub(crate) fn worth(cycles: usize, cap: usize) -> usize {
    // Little work must not even start the pool.
    match may_pay(cycles, cap) {
        #[cfg(feature = "rayon")]
        true => (cycles / CYCLES_PER_THREAD).min(cap).min(crew::pool_size()),
        _ => 1,
    }
}

/// Calls `task` once for each number below `tasks`, on at most `threads` threads, and returns when
/// all calls have.
pub(crate) fn spread(threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
    match threads.min(tasks) {
        #[cfg(feature = "rayon")]
        threads @ 2.. => crew::run(threads, tasks, task),
        _ => (0..tasks).for_each(task),
    }
}

/// Rayon's own scopes would put the caller to sleep, and make it wait even for a helper that woke
/// too late to be of use; either costs more than a mid-sized product does. Here the caller works
/// too, waits only for tasks that have begun, and never runs somebody else's job meanwhile.
#[cfg(feature = "rayon")]
mod crew {
    use alloc::{boxed::Box, sync::Arc};
    use core::{
        hint, mem,
        ops::Range,
        sync::atomic::{AtomicUsize, Ordering},
    };
    use std::sync::{Condvar, LazyLock, Mutex, PoisonError};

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

    struct Job {
        /// Dangles once `unfinished` is zero, and is followed only for a claimed task.
        task: *const (dyn Fn(usize) + Sync),
        shares: Box<[Share]>,
        unfinished: AtomicUsize,
        /// For a caller that has stopped spinning. Parking would take a wake-up meant for its own
        /// code.
        sleep: Mutex<()>,
        ended: Condvar,
    }

    // SAFETY: the pointer stands for a shared reference to something `Sync`.
    unsafe impl Send for Job {}
    // SAFETY: as for `Send`.
    unsafe impl Sync for Job {}

    impl Job {
        /// Does the tasks of share `home`, then whatever is left of the others. Returns whether
        /// that ended the job.
        fn work(&self, home: usize) -> bool {
            let abort = AbortOnUnwind;
            let mut done = 0;
            for share in self.shares[home..].iter().chain(&self.shares[..home]) {
                while let Some(task) = share.claim() {
                    // SAFETY: this task counts as unfinished, so `run` has not returned.
                    unsafe { (*self.task)(task) };
                    done += 1;
                }
            }
            mem::forget(abort);
            done > 0 && self.unfinished.fetch_sub(done, Ordering::AcqRel) == done
        }

        fn wait(&self) {
            let is_running = || self.unfinished.load(Ordering::Acquire) != 0;
            for _ in 0..SPINS {
                if !is_running() {
                    return;
                }
                hint::spin_loop();
            }
            let mut guard = self.sleep.lock().unwrap_or_else(PoisonError::into_inner);
            while is_running() {
                guard = self.ended.wait(guard).unwrap_or_else(PoisonError::into_inner);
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

    std::thread_local! {
        /// Each helper that this thread asked for holds a clone until it starts.
        static QUEUED: Arc<()> = Arc::new(());
    }

    /// The threads of the current pool, or one if the global pool cannot start, where rayon panics.
    ///
    /// `build_global` would say so without a panic, but it waits for the new threads, and they for
    /// the loader's lock if this is a library's constructor.
    pub fn pool_size() -> usize {
        static STARTS: LazyLock<bool> = LazyLock::new(|| {
            // On WebAssembly a pool may come from elsewhere, and rayon copes without one.
            let can_spawn =
                cfg!(target_family = "wasm") || std::thread::Builder::new().spawn(|| ()).is_ok();
            can_spawn && std::panic::catch_unwind(rayon::current_num_threads).is_ok()
        });
        match rayon::current_thread_index().is_some() || *STARTS {
            true => rayon::current_num_threads(),
            false => 1,
        }
    }

    pub fn run(threads: usize, tasks: usize, task: &(dyn Fn(usize) + Sync)) {
        // A pool that is busy elsewhere takes no helpers, and they must not pile up in its queue.
        let ticket = QUEUED.try_with(Arc::clone).ok();
        let Some(ticket) = ticket.filter(|ticket| Arc::strong_count(ticket) <= 8 * threads) else {
            return (0..tasks).for_each(task);
        };
        let start = |share: usize| share * (tasks / threads) + share.min(tasks % threads);
        let job = Arc::new(Job {
            // SAFETY: only the lifetime changes, and `Job::work` follows the pointer only while
            // this function waits.
            task: unsafe {
                mem::transmute::<&(dyn Fn(usize) + Sync), &'static (dyn Fn(usize) + Sync)>(task)
            },
            shares: (0..threads).map(|share| Share::new(start(share)..start(share + 1))).collect(),
            unfinished: AtomicUsize::new(tasks),
            sleep: Mutex::new(()),
            ended: Condvar::new(),
        });

        let abort = AbortOnUnwind;
        for home in 1..threads {
            let (job, ticket) = (Arc::clone(&job), Arc::clone(&ticket));
            rayon::spawn(move || {
                drop(ticket);
                if job.work(home) {
                    drop(job.sleep.lock());
                    job.ended.notify_one();
                }
            });
        }
        job.work(0);
        job.wait();
        mem::forget(abort);
    }
}
