//! The engine, compiled once for each element type.
//!
//! Entry points are generic, and so are compiled in the crates that use them. They reach the engine
//! only through these tables, which keeps it out of those crates' build times and debug profiles.

#[cfg(feature = "std")]
use super::recent::run_recent;
use super::{Gemm, Schedule, Settings, Sum, execute, groups::execute_groups, step::Steps};
use crate::{
    error::Error,
    gemm::{
        Factor, Native,
        epilogue::{Pass, Sums},
        prepack::prepack,
    },
    heap::NoMemory,
    number::Stored,
    options::Isa,
    problem::{Checked, CheckedSingle, Groups, Panels, Pointers, ViewProduct},
    view::{TensorMut, TensorRef},
};

type RunPass<T> = unsafe fn(Pass<<T as Stored>::Wide>, Isa, Sums<<T as Stored>::Wide>, Pointers<T>);
type Prepack<T> = fn(TensorRef<'_, T>, Settings) -> Result<Panels<T>, Error>;

pub(crate) struct Entry<T: Native> {
    execute: fn(&mut Checked<'_, T>, Settings) -> Result<(), NoMemory>,
    /// Computes a product if it is small, with the kernels that this thread chose for it last time.
    /// Returns whether it did.
    run_recent: fn(&CheckedSingle<'_, T>, &Settings) -> bool,
    pub execute_groups: fn(&dyn Groups<T>, Settings),
}

impl<T: Native> Entry<T> {
    #[cfg_attr(optimised, inline(always))]
    pub fn run(&self, checked: &CheckedSingle<'_, T>, settings: &Settings) -> Result<(), NoMemory> {
        match (self.run_recent)(checked, settings) {
            true => Ok(()),
            false => (self.execute)(&mut checked.expand(), *settings),
        }
    }
}

/// For plans, packed weights, chains and contractions. It is a table of its own, so that only their
/// users link it.
pub(crate) struct Planning<T: Compiled> {
    pub gemm: Gemm<T, T, T>,
    /// A chain's two products.
    pub to_intermediate: Gemm<T, T, T::Intermediate>,
    pub from_intermediate: Gemm<T::Intermediate, T, T>,
    pub pass: RunPass<T>,
    pub prepack: Prepack<T>,
}

impl<T: Compiled> Planning<T> {
    const fn new() -> Self {
        Self {
            gemm: Gemm::new(),
            to_intermediate: Gemm::new(),
            from_intermediate: Gemm::new(),
            pass: Pass::run,
            // SAFETY: settings name only an instruction set that the processor has.
            prepack: |b, settings| unsafe { prepack(b, settings.isa()) },
        }
    }
}

/// The result of a product of views of an `A` and a `B`.
pub(crate) trait CompiledFor<A, B>: Compiled {
    fn execute(
        product: &ViewProduct<'_, Self, A, B>,
        output: TensorMut<'_, Self>,
        settings: Settings,
    ) -> Result<(), Error>;

    fn schedule(
        product: &ViewProduct<'_, Self, A, B>,
        output: &TensorMut<'_, Self>,
        settings: Settings,
    ) -> Result<Schedule<Self::Wide>, Error>;

    /// # Safety
    /// `schedule` must have been made for these types, and for the B of `at` if that is packed. `at`,
    /// in the caller's order, must be valid for its problem.
    unsafe fn run(
        schedule: &Schedule<Self::Wide>,
        at: Pointers<A, B, Self>,
    ) -> Result<(), NoMemory>;

    fn steps() -> Steps<A, B, Self::Wide>;
}

impl<T: Compiled> CompiledFor<T, T> for T {
    #[inline]
    fn execute(
        product: &ViewProduct<'_, T>,
        output: TensorMut<'_, T>,
        settings: Settings,
    ) -> Result<(), Error> {
        (T::entry().execute)(&mut product.check(output)?, settings).map_err(Error::from)
    }

    fn schedule(
        product: &ViewProduct<'_, T>,
        output: &TensorMut<'_, T>,
        settings: Settings,
    ) -> Result<Schedule<T::Wide>, Error> {
        Ok((T::planning().gemm.schedule)(product.problem(output)?, settings))
    }

    #[inline(always)]
    unsafe fn run(schedule: &Schedule<T::Wide>, at: Pointers<T>) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe { T::planning().gemm.run(schedule, at) }
    }

    fn steps() -> Steps<T, T, T::Wide> {
        T::dense_steps()
    }
}

/// An element type that the engine is compiled for.
pub(crate) trait Compiled: Native<Wide: Sum> {
    /// What a chain holds its first product in, so that nothing is rounded on the way.
    type Intermediate: Factor<Wide = Self::Wide>;

    fn entry() -> &'static Entry<Self>;
    fn planning() -> &'static Planning<Self>;
    fn dense_steps() -> Steps<Self, Self, Self::Wide>;
}

/// Without thread-local storage, nothing is kept.
#[cfg(not(feature = "std"))]
fn run_recent<T: Stored>(_: &CheckedSingle<'_, T>, _: &Settings) -> bool {
    false
}

macro_rules! compile {
    ($($type:ty),+ => $intermediate:ty) => {$(
        impl Compiled for $type {
            type Intermediate = $intermediate;

            #[inline]
            fn entry() -> &'static Entry<Self> {
                static ENTRY: Entry<$type> = Entry { execute, run_recent, execute_groups };
                &ENTRY
            }

            #[inline]
            fn planning() -> &'static Planning<Self> {
                static PLANNING: Planning<$type> = Planning::new();
                &PLANNING
            }

            #[inline]
            fn dense_steps() -> Steps<Self, Self, Self::Wide> {
                static STEPS: Steps<$type, $type, <$type as Stored>::Wide> = Steps::DENSE;
                STEPS
            }
        }
    )+};
}

compile!(f32, f64, u8, i8, i16, i32, i64 => Self);
#[cfg(feature = "half")]
compile!(half::f16, half::bf16 => f32);
#[cfg(feature = "complex")]
compile!(num_complex::Complex<f32>, num_complex::Complex<f64> => Self);
