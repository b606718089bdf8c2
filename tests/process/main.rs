//! The crate in a process that forks, runs short of threads, or calls it from a thread that is ending.

#![cfg(all(feature = "rayon", target_os = "linux", target_env = "gnu"))]

mod child;

use std::{
    ffi::c_void,
    fs, ptr,
    sync::{
        Barrier,
        atomic::{AtomicBool, AtomicUsize, Ordering},
    },
    thread,
};

use batchgemm::{Backend, Product, TensorRef};
use child::{in_child, in_new_process};
use rayon::ThreadPoolBuilder;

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

fn set_pool_size(threads: &str) {
    // SAFETY: it is called at the start of a process, whose other thread only waits.
    unsafe { std::env::set_var("RAYON_NUM_THREADS", threads) };
}

#[test]
fn a_child_multiplies_whatever_its_parent_was_doing() {
    in_new_process("a_child_multiplies_whatever_its_parent_was_doing", || {
        for backend in [Backend::Native, Backend::Auto] {
            in_child(|| {
                set_pool_size("8");
                let (has_ended, has_begun) = (AtomicBool::new(false), Barrier::new(3));
                thread::scope(|scope| {
                    // The smaller one leaves the pool time to fall asleep, which takes its locks.
                    for n in [128, 70] {
                        let (has_ended, has_begun) = (&has_ended, &has_begun);
                        scope.spawn(move || {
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

/// What is queued for threads that a child does not have is never freed.
#[test]
fn a_child_gives_work_to_its_own_pools_alone() {
    in_new_process("a_child_gives_work_to_its_own_pools_alone", || {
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
        let parents = pool();
        parents.broadcast(|_| multiply(Backend::Native, 200));
        in_child(|| on_one_worker(&|| assert!(queues_work())));
        on_one_worker(&|| in_child(|| assert!(!queues_work())));
    });
}

#[test]
fn products_run_on_the_threads_that_fit_the_address_space() {
    in_new_process("products_run_on_the_threads_that_fit_the_address_space", || {
        for megabytes in (4..=100).step_by(3) {
            in_child(|| {
                set_pool_size("64");
                let limit = (status("VmSize:") << 10) + (megabytes << 20);
                let limit = libc::rlimit { rlim_cur: limit, rlim_max: limit };
                // SAFETY: it only reads the limit.
                assert_eq!(unsafe { libc::setrlimit(libc::RLIMIT_AS, &limit) }, 0);
                multiply(Backend::Native, 300);
                // From 64 MB on, the allocator may take most of the room for one thread's heap.
                if (40..64).contains(&megabytes) {
                    assert!((3..64).contains(&status("Threads:")), "{megabytes} MB");
                }
            });
        }
    });
}

/// Rust's own thread-local destructors have run by then, and one that is added never will.
#[test]
fn a_first_product_in_the_destructor_of_a_key_leaks_nothing() {
    in_new_process("a_first_product_in_the_destructor_of_a_key_leaks_nothing", || {
        static PRODUCTS: AtomicUsize = AtomicUsize::new(0);
        extern "C" fn destructor(_: *mut c_void) {
            multiply(Backend::Native, 128);
            PRODUCTS.fetch_add(1, Ordering::Relaxed);
        }

        set_pool_size("2");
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
            let heap = unsafe { libc::mallinfo2() };
            heap.uordblks + heap.hblkhd
        };
        // The helper takes its scratch memory with its first task, whenever that comes.
        let rounds = [500; 4].map(bytes_after);
        assert_eq!(PRODUCTS.load(Ordering::Relaxed), 2000);
        let least = rounds.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).min().unwrap();
        assert!(least < 500 * 16, "the heap grew: {rounds:?}");
    });
}
