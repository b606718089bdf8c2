//! Tells whether other threads took part in a computation, which its result cannot show.

/// Repeats `work` until another thread of the current pool has rounded a result during it. The
/// system may be too busy to wake one in time, but not for a minute on end.
#[cfg(all(feature = "rayon", target_os = "linux", not(miri)))]
#[track_caller]
pub fn with_helpers<R>(mut work: impl FnMut() -> R) -> R {
    use std::{ffi::c_int, time::Instant};

    // A thread's flags of floating-point exceptions stay raised until it clears them.
    #[link(name = "m")]
    unsafe extern "C" {
        safe fn feclearexcept(flags: c_int) -> c_int;
        safe fn fetestexcept(flags: c_int) -> c_int;
    }
    const EVERY_FLAG: c_int = -1;

    let (caller, start) = (rayon::current_thread_index(), Instant::now());
    while start.elapsed().as_secs() < 60 {
        rayon::broadcast(|_| feclearexcept(EVERY_FLAG));
        let result = work();
        let has_helped = |thread: rayon::BroadcastContext| {
            Some(thread.index()) != caller && fetestexcept(EVERY_FLAG) != 0
        };
        if rayon::broadcast(has_helped).contains(&true) {
            return result;
        }
    }
    panic!("no other thread took part");
}

/// Where there are no helpers, or no flags to read.
#[cfg(not(all(feature = "rayon", target_os = "linux", not(miri))))]
pub fn with_helpers<R>(mut work: impl FnMut() -> R) -> R {
    work()
}
