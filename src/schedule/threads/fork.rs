//! Keeps the child of a `fork` away from its parent's pools, whose threads it does not inherit and
//! whose locks may be held for ever.

use core::{
    cell::Cell,
    sync::atomic::{AtomicBool, Ordering},
};

static IS_CHILD: AtomicBool = AtomicBool::new(false);

std::thread_local! {
    /// The one thread that a child inherits. Any other worker there belongs to a pool of its own.
    static IS_INHERITED: Cell<bool> = const { Cell::new(false) };
}

/// Whether this thread's pool may have stayed behind in a parent process. It must be asked before
/// each use of a pool, since only forks that begin after the first question are noticed.
pub(super) fn has_stranded_pool() -> bool {
    static IS_WATCHING: AtomicBool = AtomicBool::new(false);

    extern "C" fn note_fork() {
        IS_CHILD.store(true, Ordering::Relaxed);
        IS_INHERITED.set(true);
    }

    // Not a `Once`, which a fork could catch locked. Two threads that both register do no harm.
    if !IS_WATCHING.load(Ordering::Acquire) {
        // SAFETY: the handler takes no lock, and only stores two flags.
        if unsafe { libc::pthread_atfork(None, None, Some(note_fork)) } != 0 {
            return true;
        }
        IS_WATCHING.store(true, Ordering::Release);
    }
    IS_CHILD.load(Ordering::Relaxed)
        && (IS_INHERITED.get() || rayon::current_thread_index().is_none())
}
