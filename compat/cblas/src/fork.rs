//! Keeps the child of a `fork` away from the thread pool, whose threads it does not inherit and
//! whose locks may be held for ever.

use batchgemm::Options;

/// The options of every call: the environment's, but one thread in the child of a process that
/// has called the library. A child of one that has not has no pool yet, and starts its own.
#[cfg(unix)]
#[inline(always)]
pub(crate) fn options() -> Options {
    use std::{
        ffi::c_int,
        sync::atomic::{AtomicBool, Ordering},
    };

    use batchgemm::raw;

    type Handler = Option<extern "C" fn()>;
    unsafe extern "C" {
        safe fn pthread_atfork(prepare: Handler, parent: Handler, child: Handler) -> c_int;
    }

    static WATCHING: AtomicBool = AtomicBool::new(false);
    static FORKED: AtomicBool = AtomicBool::new(false);

    /// The first product of a process reads the environment under a lock, which a child must not
    /// inherit held. An empty one waits for that to end.
    extern "C" fn await_settings() {
        // SAFETY: there are no matrices.
        unsafe { raw::gemm_batch::<f32>(Options::new().threads(1), &[]) }
    }

    extern "C" fn note_fork() {
        FORKED.store(true, Ordering::Relaxed);
    }

    // Not a `Once`, which a fork could catch locked. Two threads that both register do no harm.
    if !WATCHING.load(Ordering::Acquire) {
        if pthread_atfork(Some(await_settings), None, Some(note_fork)) != 0 {
            return Options::new().threads(1);
        }
        WATCHING.store(true, Ordering::Release);
    }
    if FORKED.load(Ordering::Relaxed) { Options::new().threads(1) } else { Options::new() }
}

#[cfg(not(unix))]
pub(crate) fn options() -> Options {
    Options::new()
}
