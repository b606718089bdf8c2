//! The schedules of the narrow families: half floats and quantised weights into `f32`, and exact
//! 8-bit products.

use half::{bf16, f16};

use super::{
    CompiledFor, Gemm, Route, Runner, Schedule, Settings,
    step::{self, GRAIN, Step, Steps, Wishes},
    tasks,
};
use crate::{
    byte::Quantized,
    error::Error,
    gemm::{
        Factor,
        driver::{
            Staged,
            narrow::{self, Bytes, Floats},
        },
        family::narrow::Kernels,
        strategy::narrow::{Method, Strategy},
    },
    heap::NoMemory,
    machine::Machine,
    number::{Format, Stored},
    parallel::{
        self, Cut, Extent, Work,
        scratch::{MOST_SHARED_BYTES, Purpose, Room, Scratch, Shared},
    },
    problem::{Panels, Part, Pointers, Problem, Source, ViewProduct, bytes::CheckedBytes},
    view::{TensorMut, TensorRef},
};

type Scheduled = Result<Schedule<f32>, Error>;
/// The narrow strategy for a problem, if the dense kernels are not to take it.
type Chosen = Result<Option<Strategy>, Error>;

/// The dense kernels widen half floats, unless pairs of them may be multiplied as they are.
fn choose_for_halves<B: Stored>(problem: &mut Problem<f32>, wishes: &Wishes<'_, B>) -> Chosen {
    if !wishes.approximate || B::FORMAT != Format::Bf16 {
        return Ok(None);
    }
    // Only A is rounded, so the factors stay in the caller's order.
    let mut upright = problem.clone();
    if upright.transposed {
        upright.transpose();
    }
    let strategy = Strategy::for_pairs(&upright, wishes.settings.isa(), Machine::host());
    Ok(strategy.inspect(|_| *problem = upright))
}

fn choose_for_weights(problem: &mut Problem<f32>, wishes: &Wishes<'_, Quantized>) -> Chosen {
    let reason = "quantised weights must be packed, and cannot be a view";
    let kernels = (wishes.settings.isa(), Kernels::of(wishes.settings.isa()));
    Ok(wishes.panels.ok_or(Error::Unsupported { reason })?.encoding.map(|encoding| {
        Strategy::for_weights(problem, encoding, wishes.approximate, kernels, Machine::host())
    }))
}

fn narrow_schedule(problem: Problem<f32>, strategy: Strategy, settings: Settings) -> Schedule<f32> {
    let route = Route::native(strategy.isa, strategy.name());
    Schedule {
        problem,
        runner: Runner::Narrow(strategy),
        max_threads: settings.max_threads(),
        route,
    }
}

fn narrow_step<A: Stored<Wide = f32>>(problem: Problem<f32>, strategy: Strategy) -> Step<f32> {
    debug_assert!(GRAIN.is_multiple_of(strategy.staging.padding));
    let bytes =
        Floats::<A>::scratch_bytes(&strategy) + staged(&strategy, &problem).scratch_bytes::<f32>();
    let route = Route::native(strategy.isa, strategy.name());
    Step { problem, runner: step::Runner::Narrow(strategy), bytes, route }
}

/// # Safety
/// As [`Steps::run`], for a step with this strategy.
unsafe fn run_narrow_step<A: Stored<Wide = f32>>(
    (problem, strategy): (&Problem<f32>, &Strategy),
    at: Pointers<A, bf16, f32>,
    part: Part,
    mut room: Room<'_>,
) {
    let source = &Source::Strided(at);
    let mut stages = Floats::new(strategy, problem, source, None, &mut room);
    // SAFETY: the conditions are the same.
    unsafe { staged(strategy, problem).run(&mut stages, part, room) }
}

/// # Safety
/// As [`CompiledFor::run`], with B as the dense kernels take it.
unsafe fn run<A: Factor<Wide = f32>, B: Factor<Wide = f32>>(
    schedule: &Schedule<f32>,
    at: Pointers<A, B, f32>,
) -> Result<(), NoMemory> {
    // SAFETY: the conditions are the same.
    unsafe {
        match schedule.runner {
            Runner::Narrow(_) if B::FORMAT != Format::F16 => run_narrow::<A>(schedule, at.cast()),
            _ => Gemm::new().run(schedule, at),
        }
    }
}

/// # Safety
/// As [`CompiledFor::run`]. A problem with a narrow strategy is never transposed.
unsafe fn run_narrow<A: Stored<Wide = f32>>(
    schedule: &Schedule<f32>,
    at: Pointers<A, bf16, f32>,
) -> Result<(), NoMemory> {
    let &Schedule { ref problem, runner: Runner::Narrow(ref strategy), max_threads, .. } = schedule
    else {
        unreachable!("it was scheduled so")
    };
    if problem.is_empty() {
        return Ok(());
    }
    let (source, staged) = (&Source::Strided(at), &staged(strategy, problem));
    let (work, bytes) = (narrow_work(strategy, problem), Floats::<A>::scratch_bytes(strategy));
    let needs = (Purpose::Task, bytes + staged.scratch_bytes::<f32>());
    let stages =
        |packed_a, room: &mut Room<'_>| Floats::new(strategy, problem, source, packed_a, room);
    // SAFETY: the tasks of a cut cover its work once, are not empty and respect its grains.
    let run = |part, packed_a, mut room: Room<'_>| unsafe {
        staged.run(&mut stages(packed_a, &mut room), part, room)
    };
    let threads = parallel::worth(work.cycles, max_threads);
    if threads == 1 {
        run(Part::whole(problem), None, Scratch::take(needs.0, needs.1)?.room());
        return Ok(());
    }
    match cut_narrow(strategy, problem, Machine::host(), threads) {
        (Some(bytes), cut) => {
            let ((_scratch, packed), at) = (Shared::new(bytes)?, &at);
            // SAFETY: each task has rows of its own.
            let pack = |rows| unsafe { strategy.pack_a(problem, at.a, rows, packed.at(0)) };
            let rows = Extent { grain: 2, ..Extent::new(problem.rows.len) };
            parallel::for_each(rows, cut.work.preparing, threads, &pack);
            cut.run(needs, &|task, room| run(task.part, Some(packed.at(0)), room))
        }
        // SAFETY: the cut is that of this problem.
        (None, cut) if cut.shares_out_sums() => unsafe {
            tasks::in_partial_sums(staged, (bytes, |room| stages(None, room)), &cut)
        },
        (None, cut) => cut.run(needs, &|task, room| run(task.part, None, room)),
    }
}

fn staged(strategy: &Strategy, problem: &Problem<f32>) -> Staged {
    let summands = if problem.lacks_product() { 0 } else { problem.summed.len };
    strategy.staged([problem.rows.len, problem.cols.len, problem.depth.len], summands)
}

pub(crate) fn narrow_work(strategy: &Strategy, problem: &Problem<f32>) -> Work {
    let depth = problem.depth.len.saturating_mul(problem.summed.len);
    let mut work = work(strategy, [problem.batch.items, problem.rows.len, problem.cols.len, depth]);
    tasks::offer_partial_sums::<f32>(&mut work, &staged(strategy, problem));
    work
}

/// That of `items` of `m` by `n` by `k`, none of which but k is zero.
fn work(strategy: &Strategy, sizes @ [items, m, n, _]: [usize; 4]) -> Work {
    // The multiply-adds in a cycle, and the cycles to pack an element of A.
    let (speed, packing) = match strategy.method {
        Method::Bytes { .. } => (64.0, 0.1),
        Method::Rounded(..) => (64.0, 0.6),
        Method::Pairs { .. } => (32.0, 0.2),
        Method::Exact(_) | Method::Expanded(_) => (16.0, 0.2),
    };
    // To fetch an element of B, and to copy it where a method does.
    let copies = strategy.method.packs_b() || matches!(strategy.method, Method::Expanded(_));
    let fetching = strategy.bits() as f32 / 8.0 / 24.0 + if copies { 0.2 } else { 1.0 / speed };
    let [count, rows, cols, depth] = sizes.map(|len| len as f32);
    let cycles = count
        * (depth * (rows * cols / speed + cols * fetching + rows * packing) + rows * cols / 6.0);
    Work {
        rows: Extent { grain: 12, setup: fetching * speed, ..Extent::new(m) },
        cols: Extent {
            grain: strategy.staging.padding,
            setup: packing * rows / (rows / speed + fetching),
            ..Extent::new(n)
        },
        ..Work::of_items(Extent::new(items), cycles)
    }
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
            let work = Work {
                cols,
                sums: Extent::WHOLE,
                preparing,
                cycles: cycles - (1.0 - READING) * preparing,
                ..work
            };
            (Some(bytes), parallel::cut(work, machine, threads))
        });
    shared.filter(|(_, cut)| cut.cycles() < apart.cycles()).unwrap_or((None, apart))
}

/// Not generic, so that the engine is compiled here and not in dependents. Where `choose` gives no
/// strategy, the dense kernels take B as a `Dense`.
macro_rules! compile {
    ($($a:ty, $b:ty as $dense:ty: $choose:ident;)+) => {$(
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
                let mut problem = product.problem(output)?;
                Ok(match $choose(&mut problem, &Wishes::of(product, settings, 1))? {
                    Some(strategy) => narrow_schedule(problem, strategy, settings),
                    None => Gemm::<$a, $dense, f32>::schedule(problem, settings.native()),
                })
            }

            #[inline(never)]
            unsafe fn run(schedule: &Schedule<f32>, at: Pointers<$a, $b, f32>) -> Result<(), NoMemory> {
                // SAFETY: the conditions are the same, and a dense schedule's B is a `Dense`.
                unsafe { run::<$a, $dense>(schedule, at.cast()) }
            }

            #[inline]
            fn steps() -> Steps<$a, $b, f32> {
                static STEPS: Steps<$a, $b, f32> = Steps {
                    is_uniform: false,
                    plan: |mut problem, wishes| {
                        problem.orient();
                        Ok(match $choose(&mut problem, wishes)? {
                            Some(strategy) => narrow_step::<$a>(problem, strategy),
                            None => {
                                Steps::<$a, $dense, f32>::dense(problem, wishes.settings, wishes.times)
                            }
                        })
                    },
                    // SAFETY: the conditions are the same, and a dense step's B is a `Dense`.
                    run: |step, at, part, room| unsafe {
                        match &step.runner {
                            step::Runner::Narrow(strategy) => {
                                run_narrow_step::<$a>((&step.problem, strategy), at.cast(), part, room)
                            }
                            _ => Steps::<$a, $dense, f32>::run_dense(step, at.cast(), part, room),
                        }
                    },
                    pass: Steps::<f32, f32, f32>::DENSE.pass,
                };
                STEPS
            }
        }
    )+};
}

compile! {
    f32, f16 as f16: choose_for_halves;
    f32, bf16 as bf16: choose_for_halves;
    f16, f16 as f16: choose_for_halves;
    bf16, bf16 as bf16: choose_for_halves;
    f32, Quantized as f32: choose_for_weights;
}

pub(crate) fn execute_bytes(
    checked: &CheckedBytes<'_>,
    settings: Settings,
) -> Result<(), NoMemory> {
    let problem = checked.problem();
    let sizes @ [_, m, n, k] =
        [problem.items(), problem.rows.len, problem.cols.len, problem.depth.len];
    if sizes[..3].contains(&0) {
        return Ok(());
    }
    let strategy = Strategy::for_bytes(problem, settings.isa(), Machine::host());
    let staged = strategy.staged([m, n, k], 1);
    let bytes = Bytes::scratch_bytes(&strategy, problem) + staged.scratch_bytes::<i32>();
    parallel::run(
        work(&strategy, sizes),
        settings.max_threads(),
        (Purpose::Task, bytes),
        &|task, mut room| {
            let mut stages = Bytes::new(&strategy, problem, checked.origins(), &mut room);
            // SAFETY: settings name only an instruction set that the processor has, a checked problem's
            // operands are valid, and the tasks lie apart and respect the grains.
            unsafe { staged.run(&mut stages, task.part, room) }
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
