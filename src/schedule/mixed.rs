//! The schedule of a product of narrow factors into `f32`, and its hand-over to the native backend.

use half::{bf16, f16};

use super::{
    Computed, Prepared, Route, Settings,
    decision::{Decision, Gemm},
};
use crate::{
    backend::native::{Factor, narrow},
    byte::Quantized,
    error::Error,
    heap::NoMemory,
    machine::Machine,
    number::{Format, Stored},
    parallel::{
        self, Cut, Extent, Work,
        scratch::{MOST_SHARED_BYTES, Purpose, Scratch, Shared},
    },
    problem::{Panels, Part, Pointers, Problem, Right, Source, ViewProduct},
    view::TensorMut,
};

#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
pub(crate) enum Mixed {
    /// The dense engine, which widens the factors.
    Dense(Decision<f32>),
    /// With the most threads.
    Narrow(narrow::Strategy, usize),
}

/// The type of a B that goes with an A of `A`.
trait Weight<A>: Sized {
    fn choose(
        product: &ViewProduct<'_, f32, A, Self>,
        problem: &Problem<f32>,
        settings: Settings,
    ) -> Result<Mixed, Error>;

    /// # Safety
    /// As [`Computed::run`], for a problem that is not empty.
    unsafe fn run(
        mixed: &Mixed,
        problem: &Problem<f32>,
        at: Pointers<A, Self, f32>,
    ) -> Result<(), NoMemory>;
}

impl<A: Factor<Wide = f32>, B: Factor<Wide = f32>> Weight<A> for B {
    fn choose(
        product: &ViewProduct<'_, f32, A, B>,
        problem: &Problem<f32>,
        settings: Settings,
    ) -> Result<Mixed, Error> {
        if product.recipe.approximate
            && B::FORMAT == Format::Bf16
            && let Some(strategy) = narrow::Strategy::for_pairs(problem)
        {
            return Ok(Mixed::Narrow(strategy, settings.max_threads()));
        }
        Ok(Mixed::Dense((Gemm::<A, B, f32>::new().decide)(problem, settings)))
    }

    unsafe fn run(
        mixed: &Mixed,
        problem: &Problem<f32>,
        at: Pointers<A, B, f32>,
    ) -> Result<(), NoMemory> {
        // SAFETY: each arm has the types that it was chosen for.
        unsafe {
            match mixed {
                Mixed::Narrow(strategy, max_threads) => {
                    run_narrow(strategy, *max_threads, problem, at)
                }
                Mixed::Dense(decision) => Gemm::new().run(decision, problem, at),
            }
        }
    }
}

impl Weight<f32> for Quantized {
    fn choose(
        product: &ViewProduct<'_, f32, f32, Self>,
        problem: &Problem<f32>,
        settings: Settings,
    ) -> Result<Mixed, Error> {
        let panels: Option<&Panels<Self>> = match product.b {
            Right::Packed(panels) => Some(panels),
            Right::View(_) => None,
        };
        let reason = "quantised weights must be packed, and cannot be a view";
        let encoding =
            panels.and_then(|panels| panels.encoding).ok_or(Error::Unsupported { reason })?;
        let approximate = product.recipe.approximate;
        let strategy =
            narrow::Strategy::for_weights(problem, encoding, approximate, settings.isa());
        Ok(Mixed::Narrow(strategy, settings.max_threads()))
    }

    unsafe fn run(
        mixed: &Mixed,
        problem: &Problem<f32>,
        at: Pointers<f32, Self, f32>,
    ) -> Result<(), NoMemory> {
        let Mixed::Narrow(strategy, max_threads) = mixed else {
            unreachable!("it chooses no other")
        };
        // SAFETY: the strategy was selected for these weights.
        unsafe { run_narrow(strategy, *max_threads, problem, at) }
    }
}

/// # Safety
/// `strategy` must be that of `problem`, which is not empty, and of these types. `at` must be valid.
/// A problem with a packed B, as this one is, is never transposed.
unsafe fn run_narrow<A: Stored<Wide = f32>, B: Copy + Sync>(
    strategy: &narrow::Strategy,
    max_threads: usize,
    problem: &Problem<f32>,
    at: Pointers<A, B, f32>,
) -> Result<(), NoMemory> {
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

pub(super) fn narrow_work(strategy: &narrow::Strategy, problem: &Problem<f32>) -> Work {
    let depth = problem.depth.len.saturating_mul(problem.summed.len);
    strategy.work([problem.batch.items, problem.rows.len, problem.cols.len, depth])
}

/// The cut that is estimated to end soonest, and the bytes of A if that is to be packed before it.
pub(super) fn cut_narrow(
    strategy: &narrow::Strategy,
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
    ($(($a:ty, $b:ty)),+) => {$(
        impl Computed<$a, $b> for f32 {
            type Decision = Mixed;

            #[inline(never)]
            fn execute(
                product: &ViewProduct<'_, f32, $a, $b>,
                output: TensorMut<'_, f32>,
                settings: Settings,
            ) -> Result<(), Error> {
                let problem = product.problem(&output)?;
                let mixed = Weight::choose(product, &problem, settings)?;
                // SAFETY: the problem was checked with these very views, which are still borrowed.
                unsafe { <Self as Computed<$a, $b>>::run(&mixed, &problem, product.pointers(output)) }?;
                Ok(())
            }

            #[inline(never)]
            fn prepare(
                product: &ViewProduct<'_, f32, $a, $b>,
                output: &TensorMut<'_, f32>,
                settings: Settings,
            ) -> Result<Prepared<f32, $a, $b>, Error> {
                Prepared::new(product, output, |problem| Weight::choose(product, problem, settings))
            }

            fn route(mixed: &Mixed) -> Route {
                match mixed {
                    Mixed::Dense(decision) => decision.route(),
                    Mixed::Narrow(strategy, _) => Route::native(strategy.isa, strategy.name()),
                }
            }

            #[inline(never)]
            unsafe fn run(
                mixed: &Mixed,
                problem: &Problem<f32>,
                at: Pointers<$a, $b, f32>,
            ) -> Result<(), NoMemory> {
                if problem.is_empty() {
                    return Ok(());
                }
                // SAFETY: the conditions are the same.
                unsafe { <$b as Weight<$a>>::run(mixed, problem, at) }
            }
        }
    )+};
}

compile!((f32, f16), (f32, bf16), (f16, f16), (bf16, bf16), (f32, Quantized));
