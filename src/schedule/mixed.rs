//! The schedule of a product of narrow factors into `f32`, and its hand-over to the native backend.

use half::{bf16, f16};

use super::{
    Computed, Prepared, Route, Settings, Split,
    decision::{Decision, Gemm},
    threads,
};
use crate::{
    backend::{
        Part,
        native::{
            Factor, narrow,
            scratch::{Purpose, Room, Scratch},
        },
    },
    byte::Quantized,
    error::Error,
    heap::NoMemory,
    number::{Format, Stored},
    problem::{Panels, Pointers, Problem, Right, Source, ViewProduct},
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
    let depth = problem.depth.len.saturating_mul(problem.summed.len);
    let (sizes, source) =
        ([problem.batch.items, problem.rows.len, problem.cols.len, depth], Source::Strided(at));
    // SAFETY: the parts are as the strategy needs them.
    in_parts(strategy, sizes, max_threads, &|part, room| unsafe {
        strategy.run(problem, &source, part, room)
    })
}

/// Calls `task` for parts that cover `items` by `m` by `n`, none of which is zero. The parts do not
/// overlap, are not empty and respect the strategy's grain.
pub(super) fn in_parts(
    strategy: &narrow::Strategy,
    sizes @ [items, m, n, _]: [usize; 4],
    max_threads: usize,
    task: &(dyn Fn(Part, Room<'_>) + Sync),
) -> Result<(), NoMemory> {
    let (cycles, bytes) = (strategy.cycles(sizes), strategy.scratch_bytes());
    match threads::worth(cycles, max_threads) {
        1 => task(
            Part { items: 0..items, rows: 0..m, cols: 0..n },
            Scratch::take(Purpose::Task, bytes)?.room(),
        ),
        threads => Split::new([items, m, n], cycles, (1, narrow::Strategy::GRAIN), threads)
            .run(threads, bytes, task)?,
    }
    Ok(())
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
