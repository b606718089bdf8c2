//! Threads: the crate's own, its callers', and pools inside pools.

use std::{
    sync::atomic::{AtomicBool, AtomicU8, Ordering},
    thread,
};

use batchgemm::{
    BatchRule, Group, Layout, Options, Product, TensorRef, Transpose, companion::Context,
    gemm_batch_with,
};
use rayon::prelude::*;

use crate::{
    entry_points::as_groups,
    harness::{
        Case, DENSE, Entry, Expected, F32, Form, KINDS, Values, check_in_turn, engines, for_all,
        native_engines, pool, same_bits, with_helpers,
    },
};

/// Each case is worth four threads even if they sleep, and is cut in another direction.
#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let [dense, transposed] = [Form::Dense, Form::Transposed];
    let summed = Case::shaped([&[9, 61, 75], &[9, 75, 101], &[61, 101]], DENSE);
    let long_sum = Case::shaped([&[301, 9, 50], &[301, 50, 20], &[9, 20]], DENSE);
    let few_summands = Case::shaped([&[151, 9, 203], &[151, 203, 13], &[9, 13]], DENSE);
    let cyclic = Case::shaped([&[3, 30, 41], &[67, 41, 35], &[67, 30, 35]], DENSE);
    let cases = [
        (Case::batch([12_001, 4, 4, 4], DENSE), Entry::WriteTo),
        (Case::batch([24_003, 3, 3, 3], [dense, transposed, dense]).scaled(0.5, 3.0), Entry::Plan),
        (Case::batch([301, 17, 23, 19], DENSE).scaled(3.0, 1.0), Entry::BlasGrouped),
        (Case::batch([3, 107, 121, 99], [transposed, dense, transposed]), Entry::RawGrouped),
        (Case::batch([1, 131, 77, 403], DENSE).scaled(3.0, 0.5), Entry::Blas),
        (Case::batch([1, 37, 1101, 97], [transposed, transposed, dense]), Entry::WriteTo),
        (Case::batch([1, 2003, 37, 45], [dense, dense, Form::Scrambled(1)]), Entry::Raw),
        (Case::batch([1, 3, 2101, 301], DENSE), Entry::WriteTo),
        (Case::batch([1, 2, 1201, 517], [dense, transposed, dense]), Entry::WriteTo),
        (Case::batch([1, 1301, 1, 517], DENSE), Entry::Plan),
        (Case::batch([1, 1, 4301, 257], DENSE).scaled(0.5, 3.0), Entry::WriteTo),
        (Case::batch([1, 32, 811, 131], [dense, transposed, dense]), Entry::WriteTo),
        (Case::batch([60_001, 2, 2, 2], DENSE), Entry::WriteTo),
        (Case::layer([7, 9, 301, 211], DENSE).with_bias(&[301], dense).with_relu(), Entry::Packed),
        (Case::layer([1, 131, 701, 67], DENSE), Entry::Packed),
        (
            Case::batch([1, 16, 13, 20_011], [transposed, dense, dense]).scaled(0.5, 3.0),
            Entry::Blas,
        ),
        (Case::batch([3, 21, 3, 9001], DENSE).with_bias(&[3], dense).with_relu(), Entry::WriteTo),
        (
            Case::batch([1, 2, 4, 150_007], [transposed, dense, dense]).scaled(0.5, 3.0),
            Entry::WriteTo,
        ),
        (Case::batch([1, 1, 1, 400_003], DENSE), Entry::Plan),
        (Case::batch([1, 1501, 3, 401], DENSE), Entry::WriteTo),
        (Case::batch([1, 80_001, 2, 5], DENSE).scaled(3.0, 1.0), Entry::WriteTo),
        (Case::batch([1, 7, 45_011, 3], [dense, transposed, dense]), Entry::WriteTo),
        (Case::batch([12_001, 3, 5, 4], [Form::Interleaved; 3]).scaled(0.5, 3.0), Entry::WriteTo),
        (long_sum.with_rule(BatchRule::Summed), Entry::WriteTo),
        (few_summands.with_rule(BatchRule::Summed).scaled(0.5, 3.0), Entry::WriteTo),
        (summed.with_rule(BatchRule::Summed), Entry::WriteTo),
        (cyclic.with_rule(BatchRule::Cyclic), Entry::WriteTo),
    ];
    let rounding: Vec<_> = KINDS.iter().filter(|kind| !kind.is_integer()).collect();
    pool(8).install(|| {
        for (turn, (case, entry)) in cases.into_iter().enumerate() {
            let case = case.filled(Values::Rounding, turn as u64);
            // `f32` and `f64`, and one more where the build has half or complex types.
            let other = rounding[2..].iter().cycle().nth(turn);
            for kind in rounding[..2].iter().chain(other) {
                same_bits(&case, kind, entry);
            }
        }
    });
}

/// Some groups lie within a task, and several tasks share others.
#[test]
fn unequal_groups_give_the_same_bits_on_any_number_of_threads() {
    let sizes = [
        [3, 2, 3, 4],
        [1, 131, 77, 203],
        [0, 9, 9, 9],
        [301, 7, 9, 11],
        [1, 5, 7, 20_011],
        [2, 9, 5, 0],
        [1, 1, 2101, 101],
        [1, 1, 1, 1],
        [5, 61, 47, 53],
    ];
    let case = |(turn, size): (u64, _)| {
        let forms =
            [Form::Dense, [Form::Padded, Form::Transposed][turn as usize % 2], Form::Padded];
        Case::batch(size, forms).scaled(0.5, 3.0).filled(Values::Rounding, turn).held_as(&F32)
    };
    let cases = Vec::from_iter((0..).zip(sizes).map(case));
    for options in native_engines() {
        let serial = as_groups::<f32>(&cases, options.threads(1));
        for (case, actual) in cases.iter().zip(&serial) {
            assert_eq!(Expected::of(case, &F32).fault(actual), None, "{options:?}\n{case:#?}");
        }
        for threads in [2, 3, 8] {
            let shared = || as_groups::<f32>(&cases, options.threads(threads));
            assert!(pool(8).install(|| with_helpers(shared)) == serial, "{options:?} on {threads}");
        }
    }
}

/// A group that is worth every thread is left out of the line of groups, and computed after it.
#[test]
fn a_huge_group_among_small_ones_is_computed_once() {
    let sizes = [[90, 40, 40, 40], [1, 700, 700, 700], [3, 2, 2, 2]];
    let ones = vec![1.0_f32; 700 * 700];
    let mut outputs = sizes.map(|[items, m, n, _]| vec![1.0_f32; items * m * n]);
    let mut lists = Vec::from_iter(sizes.iter().zip(&mut outputs).map(|(&[items, m, n, _], c)| {
        (vec![&ones[..]; items], Vec::from_iter(c.chunks_mut(m * n)))
    }));
    let mut groups = Vec::from_iter(sizes.iter().zip(&mut lists).map(|(&[_, m, n, k], (a, c))| {
        let (layout, transa, transb) = (Layout::RowMajor, Transpose::No, Transpose::No);
        Group {
            layout,
            transa,
            transb,
            m,
            n,
            k,
            alpha: 1.0,
            a,
            lda: k,
            b: a,
            ldb: n,
            beta: 1.0,
            c,
            ldc: n,
        }
    }));
    pool(4).install(|| gemm_batch_with(native_engines()[0], &mut groups)).unwrap();
    for ([.., k], c) in sizes.into_iter().zip(outputs) {
        assert!(c.iter().all(|&sum| sum == k as f32 + 1.0), "k = {k}");
    }
}

#[test]
fn products_cut_among_many_threads_are_right() {
    let sizes = [[1, 205, 310, 67], [3, 99, 140, 101], [1, 5, 3001, 130], [1, 4001, 9, 50]];
    pool(8).install(|| {
        for (turn, size) in sizes.into_iter().enumerate() {
            check_in_turn(&Case::layer(size, [Form::Padded; 3]).scaled(2.0, 1.0).exact(), turn);
        }
    });
}

#[test]
fn concurrent_callers_do_not_disturb_each_other() {
    let ones = TensorRef::new(&[1.0_f32; 8], &[4, 2]).unwrap();
    let call = |caller: u8| {
        let a = vec![f32::from(caller + 1); 400_000];
        let a = match caller % 2 {
            0 => TensorRef::new(&a, &[100_000, 4]).unwrap(),
            _ => TensorRef::new(&a, &[4, 100_000]).unwrap().transposed(),
        };
        for options in engines().repeat(3) {
            let result = Product::new(a, ones).options(options).eval().unwrap();
            assert!(result.into_vec() == vec![f32::from(4 * (caller + 1)); 200_000], "{options:?}");
        }
    };
    thread::scope(|scope| {
        for caller in 0..8 {
            scope.spawn(move || call(caller));
        }
    });
}

#[test]
fn many_callers_each_keep_their_own_scratch() {
    thread::scope(|scope| {
        for caller in 0..64 {
            scope.spawn(move || {
                let forms = [Form::Dense, Form::Transposed, Form::Scrambled(caller as u64)];
                let case = Case::batch([2, 20 + caller, 45, 30], forms);
                check_in_turn(&case.filled(Values::Exact, caller as u64), caller);
            });
        }
    });
}

fn all_ones_multiply(items: usize, options: Options) {
    let ones = vec![1.0_f32; items * 128 * 128];
    let view = TensorRef::new(&ones, &[items, 128, 128]).unwrap();
    let result = Product::new(view, view).options(options).eval().unwrap();
    assert!(result.into_vec() == vec![128.0; ones.len()], "{options:?}");
}

#[test]
fn calls_from_the_tasks_of_a_small_pool_finish() {
    // Only the best instruction set: nesting does not depend on it, and emulators are slow.
    for options in engines().into_iter().filter(|other| !native_engines()[1..].contains(other)) {
        pool(2).install(|| (0..64).into_par_iter().for_each(|_| all_ones_multiply(4, options)));
    }
}

#[test]
fn calls_from_a_pool_inside_a_pool_finish() {
    let (outer, inner) = (pool(3), pool(2));
    for options in engines() {
        let both =
            || rayon::join(|| all_ones_multiply(1, options), || all_ones_multiply(2, options));
        outer.install(|| (0..6).into_par_iter().for_each(|_| _ = inner.install(both)));
    }
}

#[test]
fn a_call_finishes_while_every_other_thread_of_its_pool_is_blocked() {
    let barrier = std::sync::Barrier::new(3);
    pool(3).broadcast(|context| {
        barrier.wait();
        if context.index() == 0 {
            native_engines().into_iter().for_each(|options| all_ones_multiply(4, options));
        }
        barrier.wait();
    });
}

/// Helpers stay awake between calls, but not for as long as the calls go on.
#[test]
fn other_tasks_get_their_turn_while_calls_follow_each_other() {
    let pool = pool(2);
    let has_run = AtomicBool::new(false);
    let (started, calls_began) = std::sync::mpsc::channel();
    thread::scope(|scope| {
        let (started, has_run) = (&started, &has_run);
        let calls = move || {
            for call in 0.. {
                all_ones_multiply(1, native_engines()[0]);
                if call == 10 {
                    started.send(()).unwrap();
                }
                if has_run.load(Ordering::Relaxed) {
                    break;
                }
            }
        };
        let pool = &pool;
        scope.spawn(move || pool.install(calls));
        calls_began.recv().unwrap();
        pool.install(|| has_run.store(true, Ordering::Relaxed));
    });
}

/// An executor that is woken during a product must still find its wake-up afterwards.
#[test]
fn a_product_leaves_the_callers_wake_up_alone() {
    let ones = vec![1.0_f32; 300 * 300];
    let a = TensorRef::new(&ones, &[300, 300]).unwrap();
    let patience = std::time::Duration::from_secs(20);
    for _ in 0..10 {
        thread::current().unpark();
        Product::new(a, a).eval().unwrap();
        let start = std::time::Instant::now();
        thread::park_timeout(patience);
        assert!(start.elapsed() < patience, "the wake-up was lost");
    }
}

#[test]
fn a_companions_tasks_cover_each_index_once() {
    let pool = pool(5);
    for_all(100, (0..3000_usize, 0.0..30.0_f32, 0..7_usize), |(len, log_cycles, threads)| {
        let visits = Vec::from_iter((0..len).map(|_| AtomicU8::new(0)));
        let context = Context::new(Options::new().threads(threads)).unwrap();
        pool.install(|| {
            context.for_each(len, log_cycles.exp2(), &|indices| {
                visits[indices].iter().for_each(|visit| _ = visit.fetch_add(1, Ordering::Relaxed));
            })
        });
        assert!(visits.into_iter().all(|visit| visit.into_inner() == 1));
    });
}
