//! The pool that a thread's helpers come from, and the start of rayon's global one. Left to start
//! by itself, that panics unless all of its threads do.

use alloc::vec::Vec;
use core::{error::Error, time::Duration};
use std::{
    io,
    sync::{Condvar, Mutex, Once, OnceLock, PoisonError},
    thread,
};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// How long the first call waits for the global pool. In a library's constructor it would wait for
/// ever, since new threads need the loader's lock.
const PATIENCE: Duration = Duration::from_millis(500);

pub(super) enum Pool {
    /// The one that rayon gives the calling thread.
    Current,
    /// A smaller one in place of the global pool, which could not start.
    Spare(ThreadPool),
}

impl Pool {
    /// `None` if this thread has to work alone.
    pub fn of_caller() -> Option<&'static Self> {
        #[cfg(posix)]
        if super::fork::has_stranded_pool() {
            return None;
        }
        // On WebAssembly a pool may come from elsewhere, and rayon copes without one.
        match cfg!(target_family = "wasm") || rayon::current_thread_index().is_some() {
            true => Some(&Self::Current),
            false => global(),
        }
    }

    pub fn size(&self) -> usize {
        match self {
            Self::Current => rayon::current_num_threads(),
            Self::Spare(pool) => pool.current_num_threads(),
        }
    }

    pub fn spawn(&self, task: impl FnOnce() + Send + 'static) {
        match self {
            Self::Current => rayon::spawn(task),
            Self::Spare(pool) => pool.spawn(task),
        }
    }
}

/// Another thread starts the pool, so that the caller can stop waiting. Unlike a channel, a
/// condition variable takes no wake-up that was meant for the caller's own code.
fn global() -> Option<&'static Pool> {
    static POOL: OnceLock<Option<Pool>> = OnceLock::new();
    static FIRST_CALL: Once = Once::new();
    static ENDED: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

    FIRST_CALL.call_once(|| {
        let lock = || ENDED.0.lock().unwrap_or_else(PoisonError::into_inner);
        let Ok(starter) = spawn_with_room(move || {
            POOL.get_or_init(start);
            let _held = lock();
            ENDED.1.notify_one();
        }) else {
            return;
        };
        drop(ENDED.1.wait_timeout_while(lock(), PATIENCE, |()| POOL.get().is_none()));
        if POOL.get().is_some() {
            let _ = starter.join();
        }
    });
    POOL.get()?.as_ref()
}

fn start() -> Option<Pool> {
    let mut workers = Vec::new();
    let outcome = ThreadPoolBuilder::new()
        .spawn_handler(|worker| spawn_with_room(|| worker.run()).map(|thread| workers.push(thread)))
        .build_global();
    // The one error without a cause is that the program has started the pool itself.
    if outcome.is_ok() || outcome.is_err_and(|error| error.source().is_none()) {
        // If that had failed, this panics here and not in the caller.
        return (rayon::current_num_threads() > 0).then_some(Pool::Current);
    }
    // Rayon has told the workers to end. Half of their places are left to the program.
    let size = workers.into_iter().filter_map(|worker| worker.join().ok()).count() / 2;
    let builder = Some(ThreadPoolBuilder::new().num_threads(size)).filter(|_| size >= 2)?;
    builder.build().ok().map(Pool::Spare)
}

/// Starts a thread, unless its stack would take nearly the last of the address space. Whoever then
/// failed to allocate, the new thread included, would end the process.
fn spawn_with_room(body: impl FnOnce() + Send + 'static) -> io::Result<thread::JoinHandle<()>> {
    #[cfg(posix)]
    // SAFETY: the mapping is new, and is never touched.
    unsafe {
        const ROOM: usize = 16 << 20;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
        match libc::mmap(core::ptr::null_mut(), ROOM, libc::PROT_NONE, flags, -1, 0) {
            libc::MAP_FAILED => return Err(io::Error::last_os_error()),
            room => libc::munmap(room, ROOM),
        };
    }
    thread::Builder::new().spawn(body)
}
