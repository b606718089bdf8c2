//! Ten times the batch should cost ten times the time, and no more scratch memory.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

use anyhow::Result;
use harness::{Bench, Case, Operands, Table, ratio};
use peers::Shape;

use crate::ours::{self, Benched, in_precision};

/// Both batches of each lie beyond a second-level cache and within a large third-level one, so
/// that the ratio shows the library and not the memory.
const SHAPES: [&str; 7] = [
    "6000:4x4x4",
    "400:16x16x16",
    "24:64x64x64",
    "10:128x128x64:NT",
    "8:1x512x64:NT",
    "64:8x256x256:NT:shared",
    "2:256x256x256",
];

pub fn run(bench: &Bench) -> Result<()> {
    println!("Allocated: all heap bytes that a first call asks for, on threads that are new.\n");
    let cases = bench.cases(&SHAPES)?;
    let label = Table::fitted("shape", cases.iter().map(|(text, _)| text.as_str()));
    let table = Table::new(&[
        &label,
        "operands, MB",
        "time, 10x over 1x",
        "allocated, 1x",
        "allocated, 10x",
    ]);
    for (text, case) in cases {
        table.row(&in_precision!(case, measure(bench, text, &case))?);
    }
    Ok(())
}

fn measure<T: Benched>(bench: &Bench, text: String, case: &Case) -> Result<[String; 5]> {
    let tenfold = Case { shape: Shape { batch: 10 * case.shape.batch, ..case.shape }, ..*case };
    let (small, large) = (ours::operands::<T>(case), ours::operands::<T>(&tenfold));
    let subject = ours::strided("1x", ours::native(bench), &small);
    let outcome =
        bench.timer.race(subject, vec![ours::strided("10x", ours::native(bench), &large)])?;
    let megabytes = [&small, &large].map(|operands| operands.borrow().bytes() as f64 * 1e-6);
    Ok([
        text,
        format!("{:.1}, {:.1}", megabytes[0], megabytes[1]),
        ratio(outcome.required("10x")?.ratio),
        allocated(bench, &small)?.to_string(),
        allocated(bench, &large)?.to_string(),
    ])
}

fn allocated<T: Benched>(bench: &Bench, operands: &RefCell<Operands<T>>) -> Result<usize> {
    // Scratch that a thread keeps between calls shows only on a thread that has none yet.
    let pool = rayon::ThreadPoolBuilder::new().num_threads(bench.threads).build()?;
    pool.broadcast(|_| ());
    let mut operands = operands.borrow_mut();
    let call = ours::strided_call(ours::native(bench), operands.shape);
    let (a, b, c) = operands.slices();
    pool.install(|| {
        COUNTING.store(true, Relaxed);
        let result = call(a, b, c);
        COUNTING.store(false, Relaxed);
        result
    })?;
    Ok(ALLOCATED.swap(0, Relaxed))
}

/// Off but for the calls above, so that peers that allocate do not pay for the count.
static COUNTING: AtomicBool = AtomicBool::new(false);
static ALLOCATED: AtomicUsize = AtomicUsize::new(0);

struct Counter;

#[global_allocator]
static ALLOCATOR: Counter = Counter;

// SAFETY: every request goes unchanged to the system's allocator.
unsafe impl GlobalAlloc for Counter {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if COUNTING.load(Relaxed) {
            ALLOCATED.fetch_add(layout.size(), Relaxed);
        }
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise; the block came from `System`.
        unsafe { System.dealloc(pointer, layout) }
    }
}
