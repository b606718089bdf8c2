//! A contraction's hand-over to the engine: as one product, or in gathered blocks.
//!
//! These loops are thin, and are compiled in the programs that contract. All that they call goes
//! through the engine's tables.

use core::marker::PhantomData;

use super::{Compiled, Computed, Prepared, Route, Settings, prepared::Work};
use crate::{
    backend::{
        epilogue::{Pass, Sums},
        native::gathered::{Blocking, Driver, Engine},
    },
    error::Error,
    heap::NoMemory,
    number::{Number, Stored},
    parallel::{self, Extent, scratch::Purpose},
    problem::{Checked, Pointers, Problem, Single, Source, ViewProduct},
    view::{Tensor, TensorMut},
};

/// A type whose blocks can be gathered as its wide type, and multiplied as that.
pub(super) trait Contractible: Compiled<Wide: Compiled<Wide = Self::Wide>> {}

impl<T: Compiled<Wide: Compiled<Wide = T::Wide>>> Contractible for T {}

type Views<'a, T, A, B> = &'a ViewProduct<'a, T, A, B>;
type Execute<T, A, B> =
    fn(Views<'_, T, A, B>, &str, TensorMut<'_, T>, Settings) -> Result<(), Error>;
type Evaluate<T, A, B> = fn(Views<'_, T, A, B>, &str, Settings) -> Result<Tensor<T>, Error>;
type Prepare<T, A, B> =
    fn(Views<'_, T, A, B>, &str, &TensorMut<'_, T>, Settings) -> Result<Prepared<T, A, B>, Error>;

/// What [`Computed`] has for products, for those with an equation. A product carries this table, so
/// that only programs that contract link it.
pub(crate) struct Contracting<T: Computed<A, B>, A, B> {
    pub execute: Execute<T, A, B>,
    pub evaluate: Evaluate<T, A, B>,
    pub prepare: Prepare<T, A, B>,
}

pub(super) const fn table<T: Contractible>() -> Contracting<T, T, T> {
    Contracting { execute, evaluate, prepare }
}

fn execute<T: Contractible>(
    views: Views<'_, T, T, T>,
    equation: &str,
    output: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    let contraction = views.contraction(equation, &output)?;
    let at = views.pointers(output);
    // SAFETY: the contraction was checked against the views, which are still borrowed.
    unsafe {
        match Blocking::select::<T>(contraction, settings.isa()) {
            Ok(blocking) => run(&blocking, settings, at),
            Err(contraction) => {
                let checked = Checked::assume(contraction.as_product(), Source::Strided(at));
                (T::entry().execute)(&checked, settings)
            }
        }
    }
    .map_err(Error::from)
}

fn evaluate<T: Contractible>(
    views: Views<'_, T, T, T>,
    equation: &str,
    settings: Settings,
) -> Result<Tensor<T>, Error> {
    views.recipe.check_new_output(&views.addends)?;
    let shape = views.contracted_shape(equation)?;
    // SAFETY: a contraction writes all of its output, and reads none of it unless it is the input.
    unsafe { Tensor::written_by(&shape, |out| execute(views, equation, out, settings)) }
}

fn prepare<T: Contractible>(
    views: Views<'_, T, T, T>,
    equation: &str,
    output: &TensorMut<'_, T>,
    settings: Settings,
) -> Result<Prepared<T>, Error> {
    let work = match Blocking::select::<T>(views.contraction(equation, output)?, settings.isa()) {
        Ok(blocking) => {
            Work::Gathered(Gathered { route: route(&blocking, settings), blocking, settings, run })
        }
        Err(contraction) => {
            let problem = contraction.as_product();
            Work::Product((T::planning().gemm.decide)(&problem, settings), problem)
        }
    };
    Ok(Prepared::of(views, output, work))
}

/// A contraction in gathered blocks, as a plan keeps it.
#[derive(Clone)]
pub(super) struct Gathered<T: Stored, A, B> {
    blocking: Blocking<T::Wide>,
    settings: Settings,
    pub route: Route,
    run: Run<T, A, B>,
}

type Run<T, A, B> =
    unsafe fn(&Blocking<<T as Stored>::Wide>, Settings, Pointers<A, B, T>) -> Result<(), NoMemory>;

impl<T: Stored, A, B> Gathered<T, A, B> {
    /// # Safety
    /// As [`run`].
    pub unsafe fn run(&self, at: Pointers<A, B, T>) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe { (self.run)(&self.blocking, self.settings, at) }
    }
}

/// That of a whole block's product.
fn route<W: Compiled<Wide = W> + Number>(blocking: &Blocking<W>, settings: Settings) -> Route {
    let [m, n, k] = blocking.shape();
    let problem = Single::new([m, n, k], [k, n, n].map(|row| [row as isize, 1])).problem();
    let decision = (W::planning().gemm.decide)(&problem, settings);
    Route { kernel: blocking.name(), ..decision.route() }
}

/// # Safety
/// `at`, in the caller's order, must be valid for the contraction.
unsafe fn run<T: Contractible>(
    blocking: &Blocking<T::Wide>,
    settings: Settings,
    at: Pointers<T>,
) -> Result<(), NoMemory> {
    let origin = if blocking.contraction().transposed { &at.swapped() } else { &at };
    let (blocks, needs) =
        (Extent::new(blocking.blocks()), (Purpose::Operands, blocking.scratch_bytes()));
    parallel::run_nested(
        blocks,
        blocking.cycles(),
        settings.max_threads(),
        needs,
        &|blocks, threads, room| {
            let settings = settings.with_threads(threads);
            let mut driver =
                Driver::new(blocking, Tables(settings, PhantomData), settings.isa(), room);
            // SAFETY: settings name only an instruction set that the processor has, and the ranges of
            // blocks do not overlap.
            unsafe { driver.run(*origin, blocks) }
        },
    )
}

struct Tables<T>(Settings, PhantomData<T>);

impl<T: Contractible> Engine<T> for Tables<T> {
    unsafe fn multiply(
        &self,
        problem: &Problem<T::Wide>,
        origins: impl Iterator<Item = Pointers<T::Wide>>,
    ) {
        let decision = (T::Wide::planning().gemm.decide)(problem, self.0);
        // SAFETY: the decision is the problem's, and each origin is valid for it.
        origins.for_each(|at| unsafe { T::Wide::planning().gemm.run_step(&decision, problem, at) });
    }

    unsafe fn finish(&self, pass: Pass<T::Wide>, sums: Sums<T::Wide>, at: Pointers<T>) {
        // SAFETY: the conditions are the same, and the processor has the settings' instruction set.
        unsafe { (T::planning().pass)(pass, self.0.isa(), sums, at) }
    }
}
