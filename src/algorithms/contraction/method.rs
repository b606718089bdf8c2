//! A contraction's hand-over to the engine: as one product, or in gathered blocks.
//!
//! These loops are thin, and are compiled in the programs that contract. All that they call goes
//! through the engine's tables.

use core::ops::Range;

use super::{Blocking, Driver, Gatherable, rearrange::Rearranged};
use crate::{
    error::Error,
    gemm::{Compiled, Route, Schedule, Settings, schedule::Sum},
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

type Run<T, A, B> = unsafe fn(&Contracted<T, A, B>, Pointers<A, B, T>) -> Result<(), NoMemory>;

/// A contraction that is more than one product of its operands as they lie.
#[derive(Clone)]
pub(crate) struct Contracted<T: Stored<Wide: Sum>, A, B> {
    copies: Rearranged,
    way: Way<T::Wide>,
    settings: Settings,
    run: Run<T, A, B>,
    route: fn(&Blocking<T::Wide>, Settings) -> Route,
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
enum Way<W: Sum> {
    Gathered(Blocking<W>),
    Product(Schedule<W>),
}

/// That, or else the one product.
#[allow(clippy::type_complexity, reason = "it is either of two")]
pub(crate) fn choose<T: Gatherable>(
    views: &ViewProduct<'_, T>,
    equation: &str,
    output: &TensorMut<'_, T>,
    settings: Settings,
) -> Result<Result<Contracted<T, T, T>, Schedule<T::Wide>>, Error> {
    let mut contraction = views.contraction(equation, output)?;
    let copies = Rearranged::new(&mut contraction);
    let way = match Blocking::select::<T>(contraction, settings.isa(), Machine::host()) {
        Ok(blocking) => Way::Gathered(blocking),
        Err(contraction) => {
            let schedule = (T::planning().gemm.schedule)(contraction.as_product(), settings);
            if copies.is_none() {
                return Ok(Err(schedule));
            }
            Way::Product(schedule)
        }
    };
    Ok(Ok(Contracted { copies: copies.unwrap_or_default(), way, settings, run, route }))
}

impl<T: Stored<Wide: Sum>, A, B> Contracted<T, A, B> {
    pub fn route(&self) -> Route {
        match &self.way {
            Way::Gathered(blocking) => (self.route)(blocking, self.settings),
            Way::Product(schedule) => schedule.route,
        }
    }

    /// # Safety
    /// `at`, in the caller's order, must be valid for the contraction.
    #[inline]
    pub unsafe fn run(&self, at: Pointers<A, B, T>) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe { (self.run)(self, at) }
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
    Contracted { copies, way, settings, .. }: &Contracted<T, T, T>,
    at: Pointers<T>,
) -> Result<(), NoMemory> {
    // SAFETY: the way was chosen for the copies, and writes all of the output unless it fails.
    unsafe {
        copies.around(settings.max_threads(), at, |at| match way {
            Way::Gathered(blocking) => in_blocks(blocking, *settings, at),
            Way::Product(schedule) => T::planning().gemm.run(schedule, at),
        })
    }
}

/// # Safety
/// As [`run`].
unsafe fn in_blocks<T: Gatherable>(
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
