//! The size of the pool that a thread's helpers come from, and the start of rayon's global one. Left
//! to start by itself, that panics unless all of its threads do.

use core::{
    error::Error,
    iter,
    num::NonZero,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};
use std::{
    env,
    sync::{Condvar, Mutex, OnceLock, PoisonError},
    thread,
};

use rayon::ThreadPoolBuilder;

#[cfg(posix)]
use super::fork;

/// How long the first call waits for the global pool. In a library's constructor it would wait for
/// ever, since new threads need the loader's lock.
const PATIENCE: Duration = Duration::from_millis(500);
/// How long a forked child waits for an answer from a global pool that may be its parent's.
const CHILDS_PATIENCE: Duration = Duration::from_millis(20);

#[cfg(not(posix))]
mod fork {
    pub fn generation() -> usize {
        0
    }

    pub fn is_inherited() -> bool {
        false
    }
}

/// One if this thread has to work alone, and must then keep away from rayon.
pub(super) fn size() -> usize {
    // On WebAssembly a pool may come from elsewhere, and rayon copes without one.
    match cfg!(target_family = "wasm") || rayon::current_thread_index().is_some() {
        true if fork::is_inherited() => 1,
        true => rayon::current_num_threads(),
        false => global_size(),
    }
}

/// Another thread starts the pool, so that the caller can stop waiting. Unlike a channel, a
/// condition variable takes no wake-up that was meant for the caller's own code.
fn global_size() -> usize {
    const NOBODY: usize = usize::MAX;
    /// The generation of the process that began it. Not a `Once`, which a `fork` could catch locked.
    static BEGUN_BY: AtomicUsize = AtomicUsize::new(NOBODY);
    static SIZE: OnceLock<usize> = OnceLock::new();
    static ENDED: (Mutex<()>, Condvar) = (Mutex::new(()), Condvar::new());

    let (generation, relaxed) = (fork::generation(), Ordering::Relaxed);
    let is_first = BEGUN_BY.load(relaxed) == NOBODY
        && BEGUN_BY.compare_exchange(NOBODY, generation, relaxed, relaxed).is_ok();
    if is_first {
        let lock = || ENDED.0.lock().unwrap_or_else(PoisonError::into_inner);
        let announce = move |size| {
            SIZE.get_or_init(|| size);
            let _held = lock();
            ENDED.1.notify_one();
        };
        let starter = move || match start() {
            None => announce(1),
            // Only an answer tells a pool that the child has started from one that it inherited.
            Some(size) if generation > 0 => rayon::spawn(move || announce(size)),
            Some(size) => announce(size),
        };
        if has_room_for(3)
            && let Ok(starter) = thread::Builder::new().spawn(starter)
        {
            let patience = if generation > 0 { CHILDS_PATIENCE } else { PATIENCE };
            drop(ENDED.1.wait_timeout_while(lock(), patience, |()| SIZE.get().is_none()));
            if SIZE.get().is_some() {
                let _ = starter.join();
            }
        } else {
            // The shortage may pass.
            BEGUN_BY.store(NOBODY, relaxed);
        }
    }
    // Other callers work alone until it is there.
    SIZE.get().copied().filter(|_| BEGUN_BY.load(relaxed) == generation).unwrap_or(1)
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
