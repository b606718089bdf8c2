//! The schedules of the narrow families: half floats and quantised weights into `f32`, and exact
//! 8-bit products.

use half::{bf16, f16};

use super::{CompiledFor, Gemm, Route, Runner, Schedule, Settings};
use crate::{
    byte::Quantized,
    error::Error,
    gemm::{
        Factor,
        narrow::{self, Strategy},
    },
    heap::NoMemory,
    machine::Machine,
    number::{Format, Stored},
    parallel::{
        self, Cut, Extent, Work,
        scratch::{MOST_SHARED_BYTES, Purpose, Scratch, Shared},
    },
    problem::{Panels, Part, Pointers, Problem, Right, Source, ViewProduct, bytes::CheckedBytes},
    view::{TensorMut, TensorRef},
};

type Scheduled = Result<Schedule<f32>, Error>;

fn narrow_schedule(problem: Problem<f32>, strategy: Strategy, settings: Settings) -> Schedule<f32> {
    let route = Route::native(strategy.isa, strategy.name());
    Schedule {
        problem,
        runner: Runner::Narrow(strategy),
        max_threads: settings.max_threads(),
        route,
    }
}

/// The dense kernels widen half floats, unless pairs of them may be multiplied as they are.
fn schedule_halves<A: Factor<Wide = f32>, B: Factor<Wide = f32>>(
    product: &ViewProduct<'_, f32, A, B>,
    problem: Problem<f32>,
    settings: Settings,
) -> Scheduled {
    let may_pair = product.options.approximate && B::FORMAT == Format::Bf16;
    Ok(match may_pair.then(|| Strategy::for_pairs(&problem)).flatten() {
        Some(strategy) => narrow_schedule(problem, strategy, settings),
        None => Gemm::<A, B, f32>::schedule(problem, settings),
    })
}

fn schedule_weights(
    product: &ViewProduct<'_, f32, f32, Quantized>,
    problem: Problem<f32>,
    settings: Settings,
) -> Scheduled {
    let encoding = match product.b {
        Right::Packed(panels) => panels.encoding,
        Right::View(_) => None,
    };
    let reason = "quantised weights must be packed, and cannot be a view";
    let encoding = encoding.ok_or(Error::Unsupported { reason })?;
    let strategy =
        Strategy::for_weights(&problem, encoding, product.options.approximate, settings.isa());
    Ok(narrow_schedule(problem, strategy, settings))
}

/// # Safety
/// As [`CompiledFor::run`].
unsafe fn run_halves<A: Factor<Wide = f32>, B: Factor<Wide = f32>>(
    schedule: &Schedule<f32>,
    at: Pointers<A, B, f32>,
) -> Result<(), NoMemory> {
    // SAFETY: the conditions are the same.
    unsafe {
        match schedule.runner {
            Runner::Narrow(_) if B::FORMAT == Format::Bf16 => run_narrow(schedule, at),
            _ => Gemm::new().run(schedule, at),
        }
    }
}

/// # Safety
/// As [`CompiledFor::run`]. A problem with a packed B, as this one is, is never transposed.
unsafe fn run_narrow<A: Stored<Wide = f32>, B: Copy + Sync>(
    schedule: &Schedule<f32>,
    at: Pointers<A, B, f32>,
) -> Result<(), NoMemory> {
    let &Schedule { ref problem, runner: Runner::Narrow(ref strategy), max_threads, .. } = schedule
    else {
        unreachable!("it was scheduled so")
    };
    if problem.is_empty() {
        return Ok(());
    }
    let (source, needs) = (Source::Strided(at), (Purpose::Task, strategy.scratch_bytes()));
    let work = narrow_work(strategy, problem);
    let threads = parallel::worth(work.cycles, max_threads);
    if threads == 1 {
        // SAFETY: the one part is the whole output.
        unsafe {
            strategy.run(
                problem,
                &source,
                Part::whole(problem),
                None,
                Scratch::take(needs.0, needs.1)?.room(),
            )
        };
        return Ok(());
    }
    let (shared_bytes, cut) = cut_narrow(strategy, problem, Machine::host(), threads);
    let ((_scratch, packed), at) = (Shared::new(shared_bytes.unwrap_or(0))?, &at);
    if shared_bytes.is_some() {
        // SAFETY: each task has rows of its own.
        parallel::for_each(
            Extent::new(problem.rows.len),
            cut.work.preparing,
            threads,
            &|rows| unsafe {
                strategy.pack_a(problem, at.a, rows, packed.at(0));
            },
        );
    }
    // SAFETY: the tasks of a cut cover its work once, are not empty and respect its grains.
    cut.run(needs, &|task, room| unsafe {
        strategy.run(problem, &source, task.part, shared_bytes.map(|_| packed.at(0)), room)
    })
}

pub(crate) fn narrow_work(strategy: &Strategy, problem: &Problem<f32>) -> Work {
    let depth = problem.depth.len.saturating_mul(problem.summed.len);
    strategy.work([problem.batch.items, problem.rows.len, problem.cols.len, depth])
}

/// The cut that is estimated to end soonest, and the bytes of A if that is to be packed before it.
pub(crate) fn cut_narrow(
    strategy: &Strategy,
    problem: &Problem<f32>,
    machine: &Machine,
    threads: usize,
) -> (Option<usize>, Cut) {
    /// What is left of packing A if a task only reads it.
    const READING: f32 = 0.1;

    let work @ Work { cols, cycles, .. } = narrow_work(strategy, problem);
    let apart = parallel::cut(work, machine, threads);
    let shared =
        strategy.shared_a_bytes(problem).filter(|&bytes| bytes <= MOST_SHARED_BYTES).map(|bytes| {
            let preparing = cycles * cols.setup / (cols.len as f32 + cols.setup);
            let cols = Extent { setup: READING * cols.setup, ..cols };
            let work =
                Work { cols, preparing, cycles: cycles - (1.0 - READING) * preparing, ..work };
            (Some(bytes), parallel::cut(work, machine, threads))
        });
    shared.filter(|(_, cut)| cut.cycles() < apart.cycles()).unwrap_or((None, apart))
}

/// Not generic, so that the engine is compiled here and not in dependents.
macro_rules! compile {
    ($($a:ty, $b:ty: $schedule:ident, $run:ident;)+) => {$(
        impl CompiledFor<$a, $b> for f32 {
            #[inline(never)]
            fn execute(
                product: &ViewProduct<'_, f32, $a, $b>,
                output: TensorMut<'_, f32>,
                settings: Settings,
            ) -> Result<(), Error> {
                let schedule = Self::schedule(product, &output, settings)?;
                // SAFETY: the problem was checked with these very views, which are still borrowed.
                Ok(unsafe { Self::run(&schedule, product.pointers(output)) }?)
            }

            #[inline(never)]
            fn schedule(
                product: &ViewProduct<'_, f32, $a, $b>,
                output: &TensorMut<'_, f32>,
                settings: Settings,
            ) -> Scheduled {
                $schedule(product, product.problem(output)?, settings)
            }

            #[inline(never)]
            unsafe fn run(schedule: &Schedule<f32>, at: Pointers<$a, $b, f32>) -> Result<(), NoMemory> {
                // SAFETY: the conditions are the same.
                unsafe { $run(schedule, at) }
            }
        }
    )+};
}

compile! {
    f32, f16: schedule_halves, run_halves;
    f32, bf16: schedule_halves, run_halves;
    f16, f16: schedule_halves, run_halves;
    bf16, bf16: schedule_halves, run_halves;
    f32, Quantized: schedule_weights, run_narrow;
}

pub(crate) fn execute_bytes(
    checked: &CheckedBytes<'_>,
    settings: Settings,
) -> Result<(), NoMemory> {
    let problem = checked.problem();
    let sizes = [problem.items(), problem.rows.len, problem.cols.len, problem.depth.len];
    if sizes[..3].contains(&0) {
        return Ok(());
    }
    let strategy = Strategy::for_bytes(problem, settings.isa());
    // SAFETY: settings name only an instruction set that the processor has, a checked problem's
    // operands are valid, and the parts are as the strategy needs them.
    parallel::run(
        strategy.work(sizes),
        settings.max_threads(),
        (Purpose::Task, strategy.scratch_bytes()),
        &|task, room| unsafe {
            strategy.run_bytes(problem, checked.origins(), task.part, room);
        },
    )
}

pub(crate) fn prepack_bytes(
    b: TensorRef<'_, u8>,
    is_signed: bool,
    settings: Settings,
) -> Result<Panels<u8>, Error> {
    // SAFETY: settings name only an instruction set that the processor has.
    unsafe { narrow::prepack_bytes(b, is_signed, settings.isa()) }
}
