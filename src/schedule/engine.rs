//! The choice between the native backend and the vendor library.

use core::marker::PhantomData;

use super::{Compiled, Route, Settings};
#[cfg(vendor)]
use crate::backend::vendor::Call;
use crate::{
    backend::{
        Part,
        native::{Native, Strategy},
    },
    number::Number,
    options::Backend,
    problem::{Problem, Source},
};

/// Under [`Backend::Auto`], items of up to this many multiply-adds stay native. The native backend
/// measures faster at such sizes (`docs/backends.md`), and from 64³ a build with a library is
/// meant to use it.
const SMALL_ITEM_WORK: usize = 63 * 63 * 63;

/// The vendor library gets `problem`, if it can take it.
#[inline(always)]
pub(super) fn wants_vendor<W: Number>(problem: &Problem<W>, settings: Settings) -> bool {
    cfg!(vendor)
        && match settings.backend() {
            Backend::Auto => problem.item_work() > SMALL_ITEM_WORK,
            named => named != Backend::Native,
        }
}

/// Who computes a problem, and how. Without a vendor library it is a [`Strategy`] and no more.
#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
pub(super) enum Engine<T: Native> {
    Native(Strategy, PhantomData<T>),
    #[cfg(vendor)]
    Vendor(Call<T>),
}

impl<T: Compiled> Engine<T> {
    #[inline(always)]
    pub fn choose(problem: &Problem<T::Wide>, settings: Settings) -> Self {
        #[cfg(vendor)]
        if wants_vendor(problem, settings)
            && let Some(call) = Call::new(problem, settings.max_threads(), settings.isa())
        {
            return Self::Vendor(call);
        }
        let isa = problem.packed_for.unwrap_or(settings.isa());
        Self::Native(Strategy::select::<(T, T, T)>(problem, isa), PhantomData)
    }

    pub fn route(&self) -> Route {
        match self {
            Self::Native(strategy, _) => Route::native(strategy.isa, strategy.name()),
            #[cfg(vendor)]
            Self::Vendor(call) => {
                Route { backend: Call::<T>::BACKEND, isa: None, kernel: call.name() }
            }
        }
    }

    /// How many threads may work on the problem at once.
    #[inline(always)]
    pub fn max_callers(&self) -> usize {
        match self {
            Self::Native(..) => usize::MAX,
            #[cfg(vendor)]
            Self::Vendor(call) => call.max_callers(),
        }
    }

    /// As [`Strategy::grain`].
    pub fn grain(&self) -> [usize; 2] {
        match self {
            Self::Native(strategy, _) => strategy.grain(),
            #[cfg(vendor)]
            Self::Vendor(_) => Call::<T>::GRAIN,
        }
    }

    #[inline(always)]
    pub fn native(&self) -> Option<&Strategy> {
        match self {
            Self::Native(strategy, _) => Some(strategy),
            #[cfg(vendor)]
            Self::Vendor(_) => None,
        }
    }

    /// Computes one part of the output.
    ///
    /// # Safety
    /// As [`Strategy::run`].
    #[inline(always)]
    pub unsafe fn run(&self, problem: &Problem<T::Wide>, source: &Source<T>, part: Part) {
        // SAFETY: both backends ask the same.
        unsafe {
            match self {
                Self::Native(strategy, _) => strategy.run::<(T, T, T)>(problem, source, part),
                #[cfg(vendor)]
                Self::Vendor(call) => call.run(problem, source, part),
            }
        }
    }
}
