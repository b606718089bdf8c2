//! Frees what a thread keeps from call to call, when that thread ends.
//!
//! A thread-local's own destructor will not do with glibc, which runs those before the destructors
//! of POSIX keys: what a product in one of the latter kept would leak.

use core::cell::Cell;

/// What has memory to free.
#[derive(Clone, Copy)]
pub(crate) enum Keeper {
    Scratch,
    #[cfg_attr(not(feature = "rayon"), expect(dead_code))]
    Helpers,
}

type Cleanups = [Option<fn()>; 2];

std::thread_local! {
    static CLEANUPS: Cell<Cleanups> = const { Cell::new([None; 2]) };
}

/// Has `cleanup` called when this thread ends. If it returns false, nothing may be kept.
pub(crate) fn register(keeper: Keeper, cleanup: fn()) -> bool {
    let add = |cleanups: &Cell<Cleanups>| {
        let mut all = cleanups.get();
        all[keeper as usize] = Some(cleanup);
        cleanups.set(all);
    };
    hook::arm() && CLEANUPS.try_with(add).is_ok()
}

fn clean_up() {
    CLEANUPS.try_with(Cell::take).into_iter().flatten().flatten().for_each(|cleanup| cleanup());
}

/// A POSIX key, whose destructor runs again if another one sets it.
#[cfg(all(target_os = "linux", target_env = "gnu", not(miri)))]
mod hook {
    use core::{
        ffi::c_void,
        ptr,
        sync::atomic::{AtomicU32, Ordering},
    };

    /// glibc's keys are small numbers, and never these.
    const NOT_YET: u32 = u32::MAX;
    const DELETED: u32 = u32::MAX - 1;
    static KEY: AtomicU32 = AtomicU32::new(NOT_YET);

    pub fn arm() -> bool {
        if KEY.load(Ordering::Acquire) == NOT_YET {
            create();
        }
        let key = KEY.load(Ordering::Acquire);
        // SAFETY: the key is ours, and its destructor ignores the value.
        key < DELETED && unsafe { libc::pthread_setspecific(key, ptr::dangling()) } == 0
    }

    /// Not under a lock, which a `fork` could catch held.
    #[cold]
    fn create() {
        extern "C" fn destructor(_: *mut c_void) {
            super::clean_up();
        }
        /// In a shared library this runs at `dlclose`, after which the destructor's code is gone.
        extern "C" fn delete() {
            // SAFETY: it was registered for a key that exists, and runs once.
            unsafe { libc::pthread_key_delete(KEY.swap(DELETED, Ordering::AcqRel)) };
        }

        let mut key = 0;
        // SAFETY: a key that lost the race is known to nobody else.
        unsafe {
            if libc::pthread_key_create(&mut key, Some(destructor)) == 0 {
                match KEY.compare_exchange(NOT_YET, key, Ordering::AcqRel, Ordering::Acquire) {
                    Ok(_) => libc::atexit(delete),
                    Err(_) => libc::pthread_key_delete(key),
                };
            }
        }
    }
}

#[cfg(not(all(target_os = "linux", target_env = "gnu", not(miri))))]
mod hook {
    struct Guard;

    impl Drop for Guard {
        fn drop(&mut self) {
            super::clean_up();
        }
    }

    pub fn arm() -> bool {
        std::thread_local!(static GUARD: Guard = const { Guard });
        GUARD.try_with(|_| ()).is_ok()
    }
}
