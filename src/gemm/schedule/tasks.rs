//! A product as work for threads: what it tells the cutter, and how its tasks run.

use super::{Engine, Sum, gram};
use crate::{
    gemm::{
        Family, SourceOf, Strategy,
        driver::{Staged, Stages, Widened},
        plain,
        prepack::SharedPanels,
        strategy::Driver,
    },
    heap::NoMemory,
    machine::Machine,
    parallel::{
        self, Cut, Extent, Work,
        scratch::{MOST_SHARED_BYTES, Purpose, Room, Scratch, Shared},
    },
    problem::{Part, Pointers, Problem, Source},
    simd::CACHE_LINE,
};

/// What a task spends on its B, in rows of its output, and on its A, in columns: to read it from
/// beyond its own caches, and to copy it.
const READING: f32 = 4.0;
const COPYING: f32 = 10.0;
/// With fewer threads, a B that they share is never copied often enough to be worth a round.
const FEWEST_SHARING: usize = 3;
/// To store a byte of a partial sum, and to add it on another core.
const MERGING_CYCLES: f32 = 0.25;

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

/// How the threads go about it. All ways give the same bits.
#[derive(Clone, Copy)]
pub(crate) enum Way {
    /// Each task is a product of its own.
    Apart,
    /// The tasks read a B that is packed before them.
    OnPanels(SharedPanels),
    /// Half of the output is mirrored from the other.
    Mirrored,
}

/// The way and the cut that are estimated to end soonest. `is_gram` tells whether B is A's
/// transpose, and `is_strided` that the items are not listed one by one.
pub(crate) fn choose<F: Family<Sum: Sum>>(
    engine: &Engine<F::Sum>,
    problem: &Problem<F::Sum>,
    [is_gram, is_strided]: [bool; 2],
    machine: &Machine,
    threads: usize,
) -> (Way, Cut) {
    let apart = work::<F>(engine, problem);
    let mut best = (Way::Apart, parallel::cut(apart, machine, threads));
    let mut consider = |way, work| {
        let cut = parallel::cut(work, machine, threads);
        if cut.cycles() < best.1.cycles() {
            best = (way, cut);
        }
    };
    let Some(strategy) = engine.native() else { return best };
    if is_gram {
        consider(Way::Mirrored, gram::work::<F>(strategy, problem, &apart));
    } else if threads >= FEWEST_SHARING
        && is_strided
        && let Some(panels) = SharedPanels::new::<F>(strategy, problem)
        && panels.len() <= MOST_SHARED_BYTES / size_of::<F::Sum>()
    {
        let rows = (apart.items.len * apart.rows.len) as f32;
        let preparing = apart.cycles * COPYING / (rows + COPYING);
        let cycles = apart.cycles * (rows + READING) / (rows + COPYING);
        let items = Extent { setup: READING / apart.rows.len as f32, ..apart.items };
        let rows = Extent { setup: READING, ..apart.rows };
        consider(
            Way::OnPanels(panels),
            Work { items, rows, sums: Extent::WHOLE, cycles, preparing, ..apart },
        );
    }
    best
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
    let shares_b = problem.batch.inner.strides.b == 0 && problem.batch.inner.strides.c != 0;
    let mut work = Work {
        rows: Extent { len: m, grain: row_grain, setup: b },
        cols: Extent { len: n, grain: col_grain, setup: a },
        ..Work::of_items(
            Extent {
                len: items,
                grain: item_grain,
                setup: if shares_b { b / m as f32 } else { 0.0 },
            },
            cycles(problem),
        )
    };
    if let Some(strategy @ &Strategy { driver: Driver::Staged(staging), .. }) = engine.native() {
        offer_partial_sums::<F::Sum>(&mut work, &strategy.staged(staging, problem));
    }
    work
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
    let native = engine.native();
    let is_gram = native.is_some_and(|strategy| gram::is_gram::<F>(strategy, problem, source));
    let kind = [is_gram, matches!(source, Source::Strided(_))];
    let (way, cut) = choose::<F>(engine, problem, kind, Machine::host(), threads);
    // SAFETY: each way was chosen for this problem. The tasks of a cut cover its work once, are not
    // empty and respect its grains.
    unsafe {
        match (engine, way, source) {
            (Engine::Native(strategy, _), Way::Mirrored, _) => {
                gram::run::<F>(strategy, problem, source, &cut)
            }
            (Engine::Native(strategy, _), Way::OnPanels(panels), &Source::Strided(at)) => {
                on_panels::<F>(&panels, strategy, problem, at, &cut)
            }
            (
                Engine::Native(strategy @ Strategy { driver: Driver::Staged(staging), .. }, _),
                ..,
            ) if cut.shares_out_sums() => {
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
            (Engine::Native(strategy, _), ..) => {
                let needs = (Purpose::Task, strategy.scratch_bytes::<F>(problem));
                cut.run(needs, &|task, room| strategy.run::<F>(problem, source, task.part, room))
            }
            #[cfg(vendor)]
            (Engine::Vendor(call), ..) => cut.run((Purpose::Task, 0), &|task, _| {
                call.run(problem, source.as_uniform(), task.part)
            }),
        }
    }
}

/// # Safety
/// As [`run_in_tasks`], with the panels and the cut that were chosen.
unsafe fn on_panels<F: Family>(
    panels: &SharedPanels,
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    at: Pointers<F::A, F::B, F::Out>,
    cut: &Cut,
) -> Result<(), NoMemory> {
    let ((_scratch, b), at) = (Shared::<F::Sum>::new(panels.len())?, &at);
    let cols = Extent { grain: panels.width(), ..Extent::new(problem.cols.len) };
    // SAFETY: each task has whole panels of its own.
    parallel::for_each(cols, cut.work.preparing, cut.threads(), &|cols| unsafe {
        panels.pack::<F>(problem, cols, at.b, b.at(0))
    });

    let (strategy, problem) = panels.stand_in(strategy, problem);
    let source = Source::Strided(at.with_factors(at.a, b.at(0).cast_const().cast()));
    let needs = (Purpose::Task, strategy.scratch_bytes::<F>(&problem));
    // SAFETY: the panels are written, and are of B's own type.
    cut.run(needs, &|task, room| unsafe { strategy.run::<F>(&problem, &source, task.part, room) })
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
        cols: Extent { setup: 0.0, ..cols },
        ..Work::of_items(items, merging)
    };
    // SAFETY: the first round has ended, and no two tasks merge the same result.
    parallel::run(merge, cut.threads(), needs, &|task, mut room| unsafe {
        staged.merge(&mut stages(&mut room), task.part, matrices.at(0))
    })
}
