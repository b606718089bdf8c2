//! The size of the pool that a thread's helpers come from, and the start of rayon's global one. Left
//! to start by itself, that panics unless all of its threads do.

use core::{
    error::Error,
    iter,
    num::NonZero,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};
use std::{
    env,
    sync::{Condvar, Mutex, OnceLock, PoisonError},
    thread,
};

use rayon::ThreadPoolBuilder;

/// How long the first call waits for the global pool. In a library's constructor it would wait for
/// ever, since new threads need the loader's lock.
const PATIENCE: Duration = Duration::from_millis(500);

/// One if this thread has to work alone, and must then keep away from rayon.
pub(super) fn size() -> usize {
    #[cfg(posix)]
    if super::fork::has_stranded_pool() {
        return 1;
    }
    // On WebAssembly a pool may come from elsewhere, and rayon copes without one.
    match cfg!(target_family = "wasm") || rayon::current_thread_index().is_some() {
        true => rayon::current_num_threads(),
        false => global_size(),
    }
}

/// Another thread starts the pool, so that the caller can stop waiting. Unlike a channel, a
/// condition variable takes no wake-up that was meant for the caller's own code.
fn global_size() -> usize {
    static SIZE: OnceLock<usize> = OnceLock::new();
    // Not a `Once`, which a `fork` could catch locked. Other callers work alone meanwhile.
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    static ENDED: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

    if SIZE.get().is_none() && !HAS_BEGUN.swap(true, Ordering::Relaxed) {
        let lock = || ENDED.0.lock().unwrap_or_else(PoisonError::into_inner);
        let starter = move || {
            SIZE.get_or_init(|| start().unwrap_or(1));
            let _held = lock();
            ENDED.1.notify_one();
        };
        if has_room_for(3)
            && let Ok(starter) = thread::Builder::new().spawn(starter)
        {
            drop(ENDED.1.wait_timeout_while(lock(), PATIENCE, |()| SIZE.get().is_none()));
            if SIZE.get().is_some() {
                let _ = starter.join();
            }
        } else {
            // The shortage may pass.
            HAS_BEGUN.store(false, Ordering::Relaxed);
        }
    }
    SIZE.get().copied().unwrap_or(1)
}

/// Starts the global pool with the threads that fit, unless the program has started it.
fn start() -> Option<usize> {
    let asked = env::var("RAYON_NUM_THREADS").ok().and_then(|value| value.parse().ok());
    let wanted = asked.or_else(|| thread::available_parallelism().ok()).map_or(1, NonZero::get);
    let mut sizes = iter::successors(Some(wanted), |size| Some(size / 2));
    let size = sizes.find(|&size| size <= 1 || has_room_for(size))?;
    // Zero leaves the choice to rayon.
    match ThreadPoolBuilder::new().num_threads(if size < wanted { size } else { 0 }).build_global()
    {
        // The one error without a cause is that there is a pool already.
        Err(error) if error.source().is_some() => None,
        _ => Some(rayon::current_num_threads()),
    }
}

/// Whether the address space has room for the stacks of more threads, and for the heap of 64 MB that
/// glibc reserves for each. Threads that took the last of it would make an allocation fail, and so
/// end the process.
#[cfg(all(posix, not(miri)))]
fn has_room_for(threads: usize) -> bool {
    let bytes = threads.saturating_mul(if usize::BITS == 64 { 80 << 20 } else { 4 << 20 });
    let flags = libc::MAP_PRIVATE | libc::MAP_ANON;
    // SAFETY: the mapping is new, and is never touched.
    unsafe {
        let room = libc::mmap(core::ptr::null_mut(), bytes, libc::PROT_NONE, flags, -1, 0);
        room != libc::MAP_FAILED && libc::munmap(room, bytes) == 0
    }
}

#[cfg(any(not(posix), miri))]
fn has_room_for(_threads: usize) -> bool {
    true
}
