//! A product as work for several threads.

use super::{Engine, Sum, gram};
use crate::{
    gemm::{Family, SourceOf, Strategy, driver::PartialSums, prepack::SharedPanels},
    heap::NoMemory,
    machine::Machine,
    parallel::{
        self, Cut, Extent, Work,
        scratch::{MOST_SHARED_BYTES, Purpose, Shared},
    },
    problem::{Pointers, Problem, Source},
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
    let [m, n, k] = [problem.rows.len, problem.cols.len, problem.depth.len].map(|len| len as f32);
    let k = k * problem.summed.len as f32;
    let item = size_of::<W>() as f32 * (m * n * k / 64.0 + (m * k + k * n + m * n) * (1.0 / 24.0));
    item * problem.batch.items as f32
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

pub(super) fn work<F: Family<Sum: Sum>>(
    engine: &Engine<F::Sum>,
    problem: &Problem<F::Sum>,
) -> Work {
    let (items, [m, n], (item_grain, [row_grain, col_grain])) =
        (problem.batch.items, problem.shape(), engine.grain());
    // A library copies both.
    let [a, b] = engine
        .native()
        .map_or([true; 2], Strategy::copies)
        .map(|copies| if copies { COPYING } else { READING });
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
    if let Some(sums) =
        engine.native().and_then(|strategy| PartialSums::<F>::new(strategy, problem))
        && let bytes @ ..=MOST_SHARED_BYTES = sums.len().saturating_mul(size_of::<F::Sum>())
    {
        (work.sums, work.merging) = (Extent::new(sums.count), bytes as f32 * MERGING_CYCLES);
    }
    work
}

/// Computes a problem that is not empty on several threads.
///
/// # Safety
/// `engine` must be that of `problem` and `F`, and `source` must be valid for them. `threads` must
/// be what the problem is [worth](parallel::worth).
#[inline(never)]
pub(super) unsafe fn run<F: Family<Sum: Sum>>(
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
            (_, Way::OnPanels(panels), &Source::Strided(at)) => {
                on_panels::<F>(&panels, problem, at, &cut)
            }
            (Engine::Native(strategy, _), ..) if cut.shares_out_sums() => {
                let sums = PartialSums::<F>::new(strategy, problem).expect("the work has them");
                in_partial_sums(&sums, source, &cut)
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
/// As [`run`], with the panels and the cut that were chosen.
unsafe fn on_panels<F: Family>(
    panels: &SharedPanels,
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

    let (problem, source) = (
        panels.problem(problem),
        Source::Strided(at.with_factors(at.a, b.at(0).cast_const().cast())),
    );
    let needs = (Purpose::Task, panels.strategy.scratch_bytes::<F>(&problem));
    // SAFETY: the panels are written, and are of B's own type.
    cut.run(needs, &|task, room| unsafe {
        panels.strategy.run::<F>(&problem, &source, task.part, room)
    })
}

/// # Safety
/// As [`run`], with a cut that shares out the sums.
unsafe fn in_partial_sums<F: Family>(
    sums: &PartialSums<'_, F>,
    source: &SourceOf<F>,
    cut: &Cut,
) -> Result<(), NoMemory> {
    let (_scratch, matrices) = Shared::new(sums.len())?;
    // SAFETY: no two tasks form the same sums of a result.
    cut.run((Purpose::Task, sums.scratch_bytes()), &|task, room| unsafe {
        sums.form(source, task, matrices.at(0), room)
    })?;

    let Work { items, rows, merging, .. } = cut.work;
    let merge = Work {
        rows: Extent::new(rows.len),
        cols: Extent { setup: 0.0, ..cut.work.cols },
        ..Work::of_items(items, merging)
    };
    // SAFETY: the first round has ended, and no two tasks merge the same result.
    parallel::run(merge, cut.threads(), (Purpose::Task, 0), &|task, _| unsafe {
        sums.merge(source, task.part, matrices.at(0))
    })
}
