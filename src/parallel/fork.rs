//! Tells the child of a `fork` what it is. It inherits its parent's pools without their threads,
//! and with locks that may be held for ever.

use core::{
    cell::Cell,
    hint::black_box,
    sync::atomic::{AtomicUsize, Ordering},
};

/// How many forks lie between the program's start and this process.
static GENERATION: AtomicUsize = AtomicUsize::new(0);

std::thread_local! {
    /// The one thread that a child inherits. Any other worker there belongs to a pool of its own.
    static IS_INHERITED: Cell<bool> = const { Cell::new(false) };
}

/// The loader calls it, since a program may use rayon and fork before it first calls this crate.
#[used]
#[cfg_attr(target_vendor = "apple", unsafe(link_section = "__DATA,__mod_init_func,mod_init_funcs"))]
#[cfg_attr(not(target_vendor = "apple"), unsafe(link_section = ".init_array"))]
static WATCH_FORKS: extern "C" fn() = {
    extern "C" fn note_fork() {
        GENERATION.fetch_add(1, Ordering::Relaxed);
        IS_INHERITED.set(true);
    }
    extern "C" fn watch_forks() {
        // SAFETY: the handler takes no lock, and only stores two words.
        unsafe { libc::pthread_atfork(None, None, Some(note_fork)) };
    }
    watch_forks
};

/// Zero in a process that was not forked, and one more in each child than in its parent.
pub(super) fn generation() -> usize {
    // A linker takes from a static library only what is referred to.
    black_box(&WATCH_FORKS);
    GENERATION.load(Ordering::Relaxed)
}

/// Whether this thread began in a parent process.
pub(super) fn is_inherited() -> bool {
    IS_INHERITED.get()
}
