//! A test of its own, since any other in the process would use processor time.

#![cfg(all(feature = "rayon", target_os = "linux"))]

use std::{fs, thread, time::Duration};

use batchgemm::{Backend, Product, TensorRef};

/// How many threads of this process are running or ready to.
fn runnable_threads() -> usize {
    let tasks = fs::read_dir("/proc/self/task").unwrap();
    let statuses =
        tasks.filter_map(|task| fs::read_to_string(task.ok()?.path().join("status")).ok());
    statuses.filter(|status| status.contains("State:\tR")).count()
}

#[test]
fn helpers_go_to_sleep_after_the_last_call() {
    rayon::ThreadPoolBuilder::new().num_threads(4).build_global().unwrap();
    let ones = vec![1.0_f32; 128 * 128];
    let a = TensorRef::new(&ones, &[128, 128]).unwrap();
    for _ in 0..1000 {
        Product::new(a, a).backend(Backend::Native).eval().unwrap();
    }
    // A helper that spun on would never be seen asleep, however slow the machine.
    let is_idle = (0..2000).any(|_| {
        thread::sleep(Duration::from_millis(10));
        runnable_threads() == 1
    });
    assert!(is_idle);
}
