//! A product as work for threads: what it tells the cutter, and how its tasks run.

use super::{Engine, Sum, gram};
use crate::{
    gemm::{
        Family, SourceOf, Strategy,
        driver::{Staged, Stages, Widened},
        plain,
        strategy::Driver,
    },
    heap::NoMemory,
    machine::Machine,
    parallel::{
        self, Cut, Extent, Work,
        scratch::{MOST_SHARED_BYTES, Purpose, Room, Scratch, Shared},
    },
    problem::{Part, Problem},
    simd::CACHE_LINE,
};

/// What a task spends on its B, in rows of its output, and on its A, in columns: to read it from
/// beyond its own caches, and to copy it.
const READING: f32 = 4.0;
const COPYING: f32 = 10.0;
/// Items of fewer multiply-adds are fastest whole, in a kernel that loops over them.
const WHOLE_ITEM_WORK: usize = 1 << 20;
/// One of those that threads share takes this much longer.
const BREAKING: f32 = 0.4;
/// To store a byte of a partial sum, and to add it on another core.
const MERGING_CYCLES: f32 = 1.0;
/// To take a cache line of the output from another core, in multiply-adds of a whole line.
const TAKING_TURNS: f32 = 64.0;

/// Roughly the cycles that a problem takes on one core: its arithmetic and its memory traffic.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn cycles<W>(problem: &Problem<W>) -> f32 {
    let [m, n, k] = [problem.rows.len as f32, problem.cols.len as f32, problem.depth.len as f32];
    // A short row with a gap after it moves a whole cache line.
    let line = CACHE_LINE / size_of::<W>();
    let moved = |len: f32, stride: isize| len.max(stride.unsigned_abs().min(line) as f32);
    let (row, step) = (problem.rows.strides, problem.depth.strides);
    let factors =
        m * moved(k, row.a) + k * moved(n, if problem.cols.strides.b == 1 { step.b } else { 0 });
    let summed = problem.summed.len as f32;
    let item = summed * m * n * k / 64.0 + (summed * factors + m * moved(n, row.c)) * (1.0 / 24.0);
    size_of::<W>() as f32 * item * problem.batch.items as f32
}

impl<W: Sum> Engine<W> {
    /// How many threads `problem` is worth now.
    #[cfg_attr(optimised, inline(always))]
    pub fn threads(&self, problem: &Problem<W>, max_threads: usize) -> usize {
        let cap = match self {
            Self::Native(..) => max_threads,
            #[cfg(vendor)]
            Self::Vendor(call) => max_threads.min(call.max_callers()),
        };
        if cap == 1 { 1 } else { parallel::worth(cycles(problem), cap) }
    }

    /// Computes one part of the output on this thread, for a call that cannot be refused.
    ///
    /// # Safety
    /// As [`Self::run`], for a B that is not packed, and for a part that is a task of [`work`] and ours.
    pub(super) unsafe fn run_part<F: Family<Sum = W>>(
        &self,
        problem: &Problem<W>,
        source: &SourceOf<F>,
        part: Part,
    ) {
        // SAFETY: as in `run`.
        unsafe {
            match self {
                Self::Native(strategy, _) => {
                    match Scratch::take(Purpose::Task, strategy.scratch_bytes::<F>(problem)) {
                        Ok(mut scratch) => strategy.run::<F>(problem, source, part, scratch.room()),
                        Err(NoMemory) => plain::run_part(problem, source, part),
                    }
                }
                #[cfg(vendor)]
                Self::Vendor(call) => call.run(problem, source.as_uniform(), part),
            }
        }
    }

    /// Computes all of the output.
    ///
    /// # Safety
    /// This must have been chosen for `problem` and `F`, and `source` must be valid for them.
    #[inline]
    pub unsafe fn run<F: Family<Sum = W>>(
        &self,
        problem: &Problem<W>,
        source: &SourceOf<F>,
        max_threads: usize,
    ) -> Result<(), NoMemory> {
        if problem.is_empty() {
            return Ok(());
        }
        let (threads, whole) = (self.threads(problem, max_threads), Part::whole(problem));
        // SAFETY: settings and panels name only instruction sets that the processor has, and a library's
        // operands are all of `W`.
        unsafe {
            match self {
                Self::Native(strategy, _)
                    if threads == 1 && !gram::is_gram::<F>(strategy, problem, source) =>
                {
                    let mut scratch =
                        Scratch::take(Purpose::Task, strategy.scratch_bytes::<F>(problem))?;
                    strategy.run::<F>(problem, source, whole, scratch.room());
                }
                #[cfg(vendor)]
                Self::Vendor(call) if threads == 1 => call.run(problem, source.as_uniform(), whole),
                _ => run_in_tasks::<F>(self, problem, source, threads)?,
            }
        }
        Ok(())
    }
}

pub(crate) fn work<F: Family<Sum: Sum>>(
    engine: &Engine<F::Sum>,
    problem: &Problem<F::Sum>,
) -> Work {
    let (items, [m, n], (item_grain, [row_grain, col_grain])) =
        (problem.batch.items, problem.shape(), engine.grain());
    // A library copies both.
    let copies = engine.native().map_or([true; 2], Strategy::copies);
    let setup = |factor: usize| if copies[factor] { COPYING } else { READING };
    let (a, b) = (setup(0), setup(1));
    let is_small = items > 1 && problem.item_work() < WHOLE_ITEM_WORK;
    let broken = |len: usize| if is_small { BREAKING * len as f32 } else { 0.0 };
    let shares_b = problem.batch.inner.strides.b == 0 && problem.batch.inner.strides.c != 0;
    let mut work = Work {
        rows: Extent { len: m, grain: row_grain, setup: b, border: broken(m) },
        cols: Extent {
            len: n,
            grain: col_grain,
            setup: a,
            border: broken(n) + shared_lines(engine, problem, b),
        },
        ..Work::of_items(
            Extent {
                grain: item_grain,
                setup: if shares_b { b / m as f32 } else { 0.0 },
                ..Extent::new(items)
            },
            cycles(problem),
        )
    };
    if let Some(strategy @ &Strategy { driver: Driver::Staged(staging), .. }) = engine.native() {
        offer_partial_sums::<F::Sum>(&mut work, &strategy.staged(staging, problem));
    }
    work
}

/// What a cut between the columns of two threads costs, in columns. It runs through a cache line in each row
/// of the output, which both write in each pass, and of a B in rows, which takes as long as `b` rows to fetch.
fn shared_lines<W: Sum>(engine: &Engine<W>, problem: &Problem<W>, b: f32) -> f32 {
    let pass = engine.native().map_or(usize::MAX, Strategy::depth_of_pass).min(problem.depth.len);
    let has_rows = problem.cols.strides.b == 1 && problem.packed_for.is_none();
    let of_b = if has_rows { b / (problem.rows.len as f32 + b) } else { 0.0 };
    // With fewer steps, the stores set the pace.
    (CACHE_LINE / size_of::<W>()) as f32 * (TAKING_TURNS / pass.max(4) as f32 + of_b)
}

/// Lets the cut share out the partial sums, if there are any and they take little memory.
pub(super) fn offer_partial_sums<W>(work: &mut Work, staged: &Staged) {
    if let Some([count, len]) = staged.partial_sums::<W>()
        && let bytes @ ..=MOST_SHARED_BYTES =
            work.items.len.saturating_mul(count * len * size_of::<W>())
    {
        work.sums = Extent { grain: staged.abreast(), ..Extent::new(count) };
        work.merging = bytes as f32 * MERGING_CYCLES;
    }
}

/// Computes a problem that is not empty on several threads.
///
/// # Safety
/// `engine` must be that of `problem` and `F`, and `source` must be valid for them. `threads` must
/// be what the problem is [worth](parallel::worth).
#[inline(never)]
unsafe fn run_in_tasks<F: Family<Sum: Sum>>(
    engine: &Engine<F::Sum>,
    problem: &Problem<F::Sum>,
    source: &SourceOf<F>,
    threads: usize,
) -> Result<(), NoMemory> {
    let apart = work::<F>(engine, problem);
    let cut = parallel::cut(apart, Machine::host(), threads);
    if let Some(strategy) = engine.native()
        && gram::is_gram::<F>(strategy, problem, source)
    {
        let mirrored = gram::work::<F>(strategy, problem, &apart);
        let mirrored = parallel::cut(mirrored, Machine::host(), threads);
        if mirrored.cycles() < cut.cycles() {
            // SAFETY: it is one, and this is a cut of its work.
            return unsafe { gram::run::<F>(strategy, problem, source, &mirrored) };
        }
    }
    // SAFETY: the tasks of a cut cover its work once, are not empty and respect its grains.
    unsafe {
        match engine {
            Engine::Native(strategy @ Strategy { driver: Driver::Staged(staging), .. }, _)
                if cut.shares_out_sums() =>
            {
                let staged = &strategy.staged(*staging, problem);
                let stages = |room: &mut Room<'_>| {
                    Widened::<F>::new(strategy, staged, problem, source, room)
                };
                in_partial_sums(
                    staged,
                    (Widened::<F>::scratch_bytes(strategy, staged), stages),
                    &cut,
                )
            }
            Engine::Native(strategy, _) => {
                let needs = (Purpose::Task, strategy.scratch_bytes::<F>(problem));
                cut.run(needs, &|task, room| strategy.run::<F>(problem, source, task.part, room))
            }
            #[cfg(vendor)]
            Engine::Vendor(call) => cut.run((Purpose::Task, 0), &|task, _| {
                call.run(problem, source.as_uniform(), task.part)
            }),
        }
    }
}

/// Runs a cut that shares out the sums. `stages` makes a task's from that many `bytes`.
///
/// # Safety
/// As [`Staged::run`], for all of the output, whose work the cut must have been made for.
pub(super) unsafe fn in_partial_sums<S: Stages>(
    staged: &Staged,
    (bytes, stages): (usize, impl Fn(&mut Room<'_>) -> S + Sync),
    cut: &Cut,
) -> Result<(), NoMemory> {
    let (Work { items, rows, cols, merging, .. }, needs) = (cut.work, (Purpose::Task, bytes));
    let [count, len] = staged.partial_sums::<S::Sum>().expect("the work has them");
    let (_scratch, matrices) = Shared::new(items.len * count * len)?;
    // SAFETY: no two tasks form the same sums of a result.
    cut.run(needs, &|task, mut room| unsafe {
        staged.form(&mut stages(&mut room), task, matrices.at(0))
    })?;

    let merge = Work {
        rows: Extent::new(rows.len),
        cols: Extent { setup: 0.0, border: 0.0, ..cols },
        ..Work::of_items(items, merging)
    };
    // SAFETY: the first round has ended, and no two tasks merge the same result.
    parallel::run(merge, cut.threads(), needs, &|task, mut room| unsafe {
        staged.merge(&mut stages(&mut room), task.part, matrices.at(0))
    })
}
