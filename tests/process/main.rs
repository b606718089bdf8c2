//! The crate in a process that forks, runs short of threads, or calls it from a thread that is ending.

#![cfg(all(feature = "rayon", target_os = "linux", target_env = "gnu"))]

mod child;
#[cfg(all(jit, not(batchgemm_emulate_avx512)))]
mod generated;

use std::{
    ffi::c_void,
    fs, panic, process, ptr,
    sync::{
        Barrier,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
};

use batchgemm::{Backend, Product, TensorRef};
use child::{in_child, in_new_process};
use rayon::ThreadPoolBuilder;

const POOL_SIZE: &str = "RAYON_NUM_THREADS";

/// With B transposed, so that it takes scratch memory as well as threads.
fn multiply(backend: Backend, n: usize) {
    let ones = vec![1.0_f32; n * n];
    let a = TensorRef::new(&ones, &[n, n]).unwrap();
    let result = Product::new(a, a.transposed()).backend(backend).eval().unwrap();
    assert!(result.as_slice().iter().all(|&value| value == n as f32));
}

/// A number from the kernel's account of this process.
fn status(field: &str) -> u64 {
    let text = fs::read_to_string("/proc/self/status").unwrap();
    let line = text.lines().find_map(|line| line.strip_prefix(field)).unwrap();
    line.split_whitespace().next().unwrap().parse().unwrap()
}

#[test]
fn a_child_multiplies_whatever_its_parent_was_doing() {
    let test = "a_child_multiplies_whatever_its_parent_was_doing";
    in_new_process(test, &[(POOL_SIZE, "8")], || {
        for backend in [Backend::Native, Backend::Auto] {
            in_child(|| {
                let (has_ended, has_begun) = (AtomicBool::new(false), Barrier::new(3));
                thread::scope(|scope| {
                    // The smaller one leaves the pool time to fall asleep, which takes its locks.
                    for n in [128, 70] {
                        let (has_ended, has_begun) = (&has_ended, &has_begun);
                        scope.spawn(move || {
                            multiply(backend, n);
                            has_begun.wait();
                            while !has_ended.load(Ordering::Relaxed) {
                                multiply(backend, n);
                            }
                        });
                    }
                    has_begun.wait();
                    for _ in 0..500 {
                        in_child(|| multiply(backend, 128));
                    }
                    has_ended.store(true, Ordering::Relaxed);
                });
            });
        }
    });
}

/// The pool's threads take its locks as they fall asleep, which the loop makes them do all the time.
#[test]
fn a_child_multiplies_though_only_the_program_had_used_rayon() {
    let test = "a_child_multiplies_though_only_the_program_had_used_rayon";
    in_new_process(test, &[(POOL_SIZE, "8")], || {
        let has_ended = AtomicBool::new(false);
        thread::scope(|scope| {
            scope.spawn(|| {
                while !has_ended.load(Ordering::Relaxed) {
                    rayon::join(|| (), || ());
                }
            });
            // The first of them may catch the pool half started.
            let forks = panic::catch_unwind(|| {
                (0..300).for_each(|_| in_child(|| multiply(Backend::Native, 200)))
            });
            has_ended.store(true, Ordering::Relaxed);
            assert!(forks.is_ok());
        });
    });
}

/// As a daemon does. The time of the pool's threads shows that they took part.
#[test]
fn a_child_uses_a_global_pool_that_it_started_itself() {
    in_new_process("a_child_uses_a_global_pool_that_it_started_itself", &[], || {
        in_child(|| {
            ThreadPoolBuilder::new().num_threads(2).build_global().unwrap();
            let nanoseconds = || {
                let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
                // SAFETY: it only writes `time`.
                unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time) };
                time.tv_sec * 1_000_000_000 + time.tv_nsec
            };
            let helpers = || rayon::broadcast(|_| nanoseconds()).into_iter().sum::<i64>();
            while helpers() < 20_000_000 {
                (0..10).for_each(|_| multiply(Backend::Native, 400));
                assert!(nanoseconds() < 10_000_000_000, "the caller did all the work");
            }
        });
    });
}

/// What is queued for threads that a child does not have is never freed.
#[test]
fn a_child_gives_work_to_its_own_pools_alone() {
    in_new_process("a_child_gives_work_to_its_own_pools_alone", &[], || {
        let pool = || ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        let queues_work = || {
            multiply(Backend::Native, 200);
            rayon::yield_local() == Some(rayon::Yield::Executed)
        };
        // With the other workers blocked, a helper that was asked for stays in the caller's queue.
        let on_one_worker = |test: &(dyn Fn() + Sync)| {
            let barrier = Barrier::new(4);
            pool().broadcast(|worker| {
                barrier.wait();
                if worker.index() == 0 {
                    test();
                }
                barrier.wait();
            });
        };
        // Before the crate has been called at all, too.
        on_one_worker(&|| in_child(|| assert!(!queues_work())));
        let parents = pool();
        parents.broadcast(|_| multiply(Backend::Native, 200));
        in_child(|| on_one_worker(&|| assert!(queues_work())));
        on_one_worker(&|| in_child(|| assert!(!queues_work())));
    });
}

/// Leaves this process `megabytes` more of address space.
fn limit_address_space(megabytes: u64) {
    let bytes = (status("VmSize:") << 10) + (megabytes << 20);
    let limit = libc::rlimit { rlim_cur: bytes, rlim_max: bytes };
    // SAFETY: it only reads the limit.
    assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
}

#[test]
fn products_run_on_the_threads_that_fit_the_address_space() {
    let test = "products_run_on_the_threads_that_fit_the_address_space";
    in_new_process(test, &[(POOL_SIZE, "64")], || {
        for (megabytes, threads) in [(4, 1), (30, 1), (67, 1), (100, 1), (480, 4), (8000, 64)] {
            in_child(|| {
                limit_address_space(megabytes);
                multiply(Backend::Native, 300);
                if threads > 1 {
                    // On a busy machine the call may not have waited for them.
                    while status("Threads:") != 1 + threads {
                        thread::yield_now();
                    }
                    assert_eq!(rayon::current_num_threads() as u64, threads);
                } else {
                    assert_eq!(status("Threads:"), 1);
                }
            });
        }
    });
}

/// With stacks of 256 MB, the fourth thread or so is refused, which leaves rayon without a pool.
#[test]
fn products_run_where_only_some_threads_start() {
    let variables = [(POOL_SIZE, "8"), ("RUST_MIN_STACK", "268435456")];
    in_new_process("products_run_where_only_some_threads_start", &variables, || {
        in_child(|| {
            limit_address_space(1400);
            multiply(Backend::Native, 300);
            multiply(Backend::Native, 300);
            panic::set_hook(Box::new(|_| ()));
            if panic::catch_unwind(rayon::current_num_threads).is_ok() {
                process::abort();
            }
        });
    });
}

/// Rust's own thread-local destructors have run by then, and one that is added never will.
#[test]
fn a_first_product_in_the_destructor_of_a_key_leaks_nothing() {
    let test = "a_first_product_in_the_destructor_of_a_key_leaks_nothing";
    in_new_process(test, &[(POOL_SIZE, "2")], || {
        static PRODUCTS: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn destructor(_: *mut c_void) {
            multiply(Backend::Native, 128);
            PRODUCTS.fetch_add(1, Ordering::Relaxed);
        }

        let mut key = 0;
        // SAFETY: the destructor ignores its value.
        assert_eq!(unsafe { libc::pthread_key_create(&mut key, Some(destructor)) }, 0);
        let bytes_after = |threads| {
            for _ in 0..threads {
                // SAFETY: the key exists.
                let set = move || unsafe { libc::pthread_setspecific(key, ptr::dangling()) };
                assert_eq!(thread::spawn(set).join().unwrap(), 0);
            }
            // SAFETY: it has no conditions.
            let heap = unsafe { libc::mallinfo() };
            heap.uordblks + heap.hblkhd
        };
        // The helper takes its scratch memory with its first task, whenever that comes.
        let rounds = [500; 4].map(bytes_after);
        assert_eq!(PRODUCTS.load(Ordering::Relaxed), 2000);
        let least = rounds.windows(2).map(|pair| pair[1] - pair[0]).min().unwrap();
        assert!(least < 500 * 16, "the heap grew: {rounds:?}");
    });
}
