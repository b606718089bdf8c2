//! A contraction's hand-over to the engine: as one product, or in gathered blocks.
//!
//! These loops are thin, and are compiled in the programs that contract. All that they call goes
//! through the engine's tables.

use core::ops::Range;

use super::{Blocking, Driver, Gatherable};
use crate::{
    error::Error,
    gemm::{Compiled, Route, Schedule, Settings},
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

type Run<T, A, B> =
    unsafe fn(&Blocking<<T as Stored>::Wide>, Settings, Pointers<A, B, T>) -> Result<(), NoMemory>;

#[derive(Clone)]
pub(crate) struct Gathered<T: Stored, A, B> {
    blocking: Blocking<T::Wide>,
    settings: Settings,
    run: Run<T, A, B>,
    route: fn(&Blocking<T::Wide>, Settings) -> Route,
}

/// Gathered blocks, or else one product.
#[allow(clippy::type_complexity, reason = "it is either of two")]
pub(crate) fn choose<T: Gatherable>(
    views: &ViewProduct<'_, T>,
    equation: &str,
    output: &TensorMut<'_, T>,
    settings: Settings,
) -> Result<Result<Gathered<T, T, T>, Schedule<T::Wide>>, Error> {
    let blocking = Blocking::select::<T>(
        views.contraction(equation, output)?,
        settings.isa(),
        Machine::host(),
    );
    Ok(blocking
        .map(|blocking| Gathered { blocking, settings, run, route })
        .map_err(|contraction| (T::planning().gemm.schedule)(contraction.as_product(), settings)))
}

impl<T: Stored, A, B> Gathered<T, A, B> {
    pub fn route(&self) -> Route {
        (self.route)(&self.blocking, self.settings)
    }

    /// # Safety
    /// `at`, in the caller's order, must be valid for the contraction.
    #[inline]
    pub unsafe fn run(&self, at: Pointers<A, B, T>) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe { (self.run)(&self.blocking, self.settings, at) }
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
