//! The schedule of a product of narrow factors into `f32`, and its hand-over to the native backend.

use half::{bf16, f16};

use super::{Computed, Prepared, Route, Settings, Split, run_native, split, threads};
use crate::{
    backend::{
        Part,
        native::{Factor, Family, SourceOf, Strategy, narrow},
    },
    byte::Quantized,
    error::Error,
    number::{Format, Stored},
    problem::{Panels, Pointers, Problem, Right, Source, ViewProduct},
    view::TensorMut,
};

#[derive(Clone, Copy)]
enum Engine {
    /// The dense one, which widens the factors.
    Dense(Strategy),
    Narrow(narrow::Strategy),
}

#[derive(Clone, Copy)]
pub(crate) struct Mixed {
    engine: Engine,
    max_threads: usize,
}

/// The type of a B that goes with an A of `A`.
trait Weight<A>: Sized {
    fn choose(
        product: &ViewProduct<'_, f32, A, Self>,
        problem: &Problem<f32>,
        settings: Settings,
    ) -> Result<Engine, Error>;

    /// # Safety
    /// As [`Computed::run`], for a problem that is not empty.
    unsafe fn run(mixed: &Mixed, problem: &Problem<f32>, source: &Source<A, Self, f32>);
}

impl<A: Factor<Wide = f32>, B: Factor<Wide = f32>> Weight<A> for B {
    fn choose(
        product: &ViewProduct<'_, f32, A, B>,
        problem: &Problem<f32>,
        settings: Settings,
    ) -> Result<Engine, Error> {
        if product.recipe.approximate
            && B::FORMAT == Format::Bf16
            && let Some(strategy) = narrow::Strategy::for_pairs(problem)
        {
            return Ok(Engine::Narrow(strategy));
        }
        let isa = problem.packed_for.unwrap_or(settings.isa());
        Ok(Engine::Dense(match problem.transposed {
            true => Strategy::select::<(B, A, f32)>(problem, isa),
            false => Strategy::select::<(A, B, f32)>(problem, isa),
        }))
    }

    unsafe fn run(mixed: &Mixed, problem: &Problem<f32>, source: &Source<A, B, f32>) {
        // SAFETY: each arm has the types that its strategy was selected for. A problem with a
        // packed B, as the narrow engine's is, is never transposed.
        unsafe {
            match &mixed.engine {
                Engine::Narrow(strategy) => mixed.run_narrow(strategy, problem, source),
                Engine::Dense(strategy) if problem.transposed => {
                    mixed.run_dense::<(B, A, f32)>(strategy, problem, &source.swapped());
                }
                Engine::Dense(strategy) => {
                    mixed.run_dense::<(A, B, f32)>(strategy, problem, source)
                }
            }
        }
    }
}

impl Weight<f32> for Quantized {
    fn choose(
        product: &ViewProduct<'_, f32, f32, Self>,
        problem: &Problem<f32>,
        settings: Settings,
    ) -> Result<Engine, Error> {
        let panels: Option<&Panels<Self>> = match product.b {
            Right::Packed(panels) => Some(panels),
            Right::View(_) => None,
        };
        let reason = "quantised weights must be packed, and cannot be a view";
        let encoding =
            panels.and_then(|panels| panels.encoding).ok_or(Error::Unsupported { reason })?;
        let approximate = product.recipe.approximate;
        Ok(Engine::Narrow(narrow::Strategy::for_weights(
            problem,
            encoding,
            approximate,
            settings.isa(),
        )))
    }

    unsafe fn run(mixed: &Mixed, problem: &Problem<f32>, source: &Source<f32, Self, f32>) {
        let Engine::Narrow(strategy) = &mixed.engine else { unreachable!("it chooses no other") };
        // SAFETY: the strategy was selected for these weights.
        unsafe { mixed.run_narrow(strategy, problem, source) }
    }
}

/// Each runs `problem`, which is not empty. It needs `strategy` to be that of the problem and of
/// these types, and `source` to be valid.
impl Mixed {
    unsafe fn run_dense<F: Family>(
        &self,
        strategy: &Strategy,
        problem: &Problem<F::Sum>,
        source: &SourceOf<F>,
    ) {
        // SAFETY: the one part is the whole output.
        unsafe {
            match threads::worth(split::cycles(problem), self.max_threads) {
                1 => strategy.run::<F>(problem, source, Part::whole(problem)),
                threads => run_native::<F>(strategy, problem, source, threads),
            }
        }
    }

    unsafe fn run_narrow<A: Stored<Wide = f32>, B: Copy + Sync>(
        &self,
        strategy: &narrow::Strategy,
        problem: &Problem<f32>,
        source: &Source<A, B, f32>,
    ) {
        let depth = problem.depth.len.saturating_mul(problem.summed.len);
        let sizes = [problem.batch.items, problem.rows.len, problem.cols.len, depth];
        // SAFETY: the parts are as the strategy needs them.
        in_parts(strategy, sizes, self.max_threads, &|part| unsafe {
            strategy.run(problem, source, part)
        });
    }
}

/// Calls `task` for parts that cover `items` by `m` by `n`, none of which is zero. The parts do not
/// overlap, are not empty and respect the strategy's grain.
pub(super) fn in_parts(
    strategy: &narrow::Strategy,
    sizes @ [items, m, n, _]: [usize; 4],
    max_threads: usize,
    task: &(dyn Fn(Part) + Sync),
) {
    let cycles = strategy.cycles(sizes);
    match threads::worth(cycles, max_threads) {
        1 => task(Part { items: 0..items, rows: 0..m, cols: 0..n }),
        threads => Split::new([items, m, n], cycles, (1, narrow::Strategy::GRAIN), threads)
            .run(threads, task),
    }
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
                let engine = Weight::choose(product, &problem, settings)?;
                let mixed = Mixed { engine, max_threads: settings.max_threads() };
                // SAFETY: the problem was checked with these very views, which are still borrowed.
                unsafe { <Self as Computed<$a, $b>>::run(&mixed, &problem, product.pointers(output)) };
                Ok(())
            }

            #[inline(never)]
            fn prepare(
                product: &ViewProduct<'_, f32, $a, $b>,
                output: &TensorMut<'_, f32>,
                settings: Settings,
            ) -> Result<Prepared<f32, $a, $b>, Error> {
                Prepared::new(product, output, |problem| {
                    let engine = Weight::choose(product, problem, settings)?;
                    Ok(Mixed { engine, max_threads: settings.max_threads() })
                })
            }

            fn route(mixed: &Mixed) -> Route {
                match &mixed.engine {
                    Engine::Dense(strategy) => Route::native(strategy.isa, strategy.name()),
                    Engine::Narrow(strategy) => Route::native(strategy.isa, strategy.name()),
                }
            }

            #[inline(never)]
            unsafe fn run(mixed: &Mixed, problem: &Problem<f32>, at: Pointers<$a, $b, f32>) {
                if !problem.is_empty() {
                    // SAFETY: the conditions are the same.
                    unsafe { <$b as Weight<$a>>::run(mixed, problem, &Source::Strided(at)) }
                }
            }
        }
    )+};
}

compile!((f32, f16), (f32, bf16), (f16, f16), (bf16, bf16), (f32, Quantized));
