//! A contraction's hand-over to the engine: as one product, or in gathered blocks.
//!
//! These loops are thin, and are compiled in the programs that contract. All that they call goes
//! through the engine's tables.

use alloc::vec::Vec;
use core::ops::Range;

use super::{Blocking, Driver, Gatherable};
use crate::{
    error::Error,
    gemm::{Compiled, CompiledFor, Route, Schedule, Settings},
    heap::NoMemory,
    machine::Machine,
    number::{Number, Stored},
    parallel::{
        self, Extent,
        scratch::{Purpose, Shared},
    },
    problem::{Pointers, Single, ViewProduct},
    view::TensorMut,
};

/// An equation, with the functions that follow it. A product carries them, so that only programs
/// that contract link them.
#[derive(Clone, Copy)]
pub(crate) struct Contracting<'a, T: Compiled, A, B> {
    pub equation: &'a str,
    pub shape: Shape<T, A, B>,
    pub choose: Choose<T, A, B>,
}

type Shape<T, A, B> = fn(&ViewProduct<'_, T, A, B>, &str) -> Result<Vec<usize>, Error>;
type Choose<T, A, B> = fn(
    &ViewProduct<'_, T, A, B>,
    &str,
    &TensorMut<'_, T>,
    Settings,
) -> Result<Method<T, A, B>, Error>;
type Run<T, A, B> =
    unsafe fn(&Blocking<<T as Stored>::Wide>, Settings, Pointers<A, B, T>) -> Result<(), NoMemory>;

/// An element type of contractions.
pub(crate) trait Contractible: Compiled {
    fn contracting(equation: &str) -> Contracting<'_, Self, Self, Self>;
}

impl<T: Gatherable> Contractible for T {
    fn contracting(equation: &str) -> Contracting<'_, T, T, T> {
        Contracting { equation, shape: |views, equation| views.contracted_shape(equation), choose }
    }
}

/// How a contraction is computed. A product without an equation is always of the first kind.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
pub(crate) enum Method<T: Compiled, A, B> {
    Product(Schedule<T::Wide>),
    Gathered(Gathered<T, A, B>),
}

#[derive(Clone)]
pub(crate) struct Gathered<T: Stored, A, B> {
    blocking: Blocking<T::Wide>,
    settings: Settings,
    run: Run<T, A, B>,
    route: fn(&Blocking<T::Wide>, Settings) -> Route,
}

fn choose<T: Gatherable>(
    views: &ViewProduct<'_, T>,
    equation: &str,
    output: &TensorMut<'_, T>,
    settings: Settings,
) -> Result<Method<T, T, T>, Error> {
    Ok(
        match Blocking::select::<T>(
            views.contraction(equation, output)?,
            settings.isa(),
            Machine::host(),
        ) {
            Ok(blocking) => Method::Gathered(Gathered { blocking, settings, run, route }),
            Err(contraction) => {
                Method::Product((T::planning().gemm.schedule)(contraction.as_product(), settings))
            }
        },
    )
}

impl<T: CompiledFor<A, B>, A, B> Method<T, A, B> {
    pub fn route(&self) -> Route {
        match self {
            Self::Product(schedule) => schedule.route,
            Self::Gathered(Gathered { blocking, settings, route, .. }) => {
                route(blocking, *settings)
            }
        }
    }

    /// # Safety
    /// `at`, in the caller's order, must be valid for the product that this was chosen for.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run(&self, at: Pointers<A, B, T>) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe {
            match self {
                Self::Product(schedule) => T::run(schedule, at),
                Self::Gathered(Gathered { blocking, settings, run, .. }) => {
                    run(blocking, *settings, at)
                }
            }
        }
    }
}

/// That of a whole block's product.
fn route<W: Compiled<Wide = W> + Number>(blocking: &Blocking<W>, settings: Settings) -> Route {
    let [m, n, k] = blocking.shape();
    let problem = Single::new([m, n, k], [k, n, n].map(|row| [row as isize, 1])).problem();
    Route { kernel: blocking.name(), ..(W::planning().gemm.schedule)(problem, settings).route }
}

/// # Safety
/// `at`, in the caller's order, must be valid for the contraction.
unsafe fn run<T: Gatherable>(
    blocking: &Blocking<T::Wide>,
    settings: Settings,
    at: Pointers<T>,
) -> Result<(), NoMemory> {
    let origin = if blocking.contraction().transposed { &at.swapped() } else { &at };
    let (blocks, count, cap) = (blocking.blocks(), blocking.partial_sums, settings.max_threads());
    let round = |tasks, cycles, step: &(dyn Fn(&mut Driver<'_, T>, Range<usize>) + Sync)| {
        let needs = (Purpose::Operands, blocking.scratch_bytes());
        parallel::run_nested(Extent::new(tasks), cycles, cap, needs, &|tasks, threads, room| {
            step(&mut Driver::new(blocking, settings.with_threads(threads), room), tasks)
        })
    };
    if count == 1 {
        // SAFETY: the origin is valid, and the ranges of blocks do not overlap.
        return round(blocks, blocking.cycles(), &|driver, blocks| unsafe {
            driver.run(*origin, blocks)
        });
    }
    let len = blocks * count * blocking.sums_len();
    let (_scratch, shared) = Shared::new(len)?;
    // SAFETY: the ranges do not overlap, and the second round begins when the first has ended.
    unsafe {
        round(blocks * count, blocking.cycles(), &|driver, sums| {
            driver.form(*origin, sums, shared.at(0))
        })?;
        round(blocks, len as f32, &|driver, blocks| driver.merge(*origin, blocks, shared.at(0)))
    }
}
