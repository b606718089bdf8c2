//! The choice between the native backend and the vendor library.

use core::marker::PhantomData;

use super::{Route, Settings};
#[cfg(vendor)]
use crate::backend::vendor::Call;
use crate::{
    backend::{
        native::{Factor, Family, SourceOf, Strategy},
        vendor::Blas,
    },
    number::{Number, Stored},
    options::Backend,
    parallel::scratch::Room,
    problem::{Part, Problem},
};

/// Under [`Backend::Auto`], items of up to this many multiply-adds stay native. The native backend
/// measures faster at such sizes (`docs/backends.md`), and from 64³ a build with a library is
/// meant to use it.
const SMALL_ITEM_WORK: usize = 63 * 63 * 63;

/// The vendor library gets `problem`, if it can take it.
#[cfg_attr(optimised, inline(always))]
pub(super) fn wants_vendor<W: Number>(problem: &Problem<W>, settings: Settings) -> bool {
    cfg!(vendor)
        && match settings.backend() {
            Backend::Auto => problem.item_work() > SMALL_ITEM_WORK,
            named => named != Backend::Native,
        }
}

/// A type that sums are formed in.
pub(crate) trait Sum: Number + Factor<Wide = Self> + Blas {}

impl<W: Number + Factor<Wide = W> + Blas> Sum for W {}

/// Every operand is of the type that sums are formed in.
pub(super) const fn is_uniform<F: Family>() -> bool {
    F::A::IS_LANE && F::B::IS_LANE && F::Out::IS_LANE
}

/// Who computes a problem, and how. Without a vendor library it is a [`Strategy`] and no more.
#[derive(Clone, Copy)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
pub(super) enum Engine<W: Sum> {
    Native(Strategy, PhantomData<W>),
    /// Only for a [uniform](is_uniform) family.
    #[cfg(vendor)]
    Vendor(Call<W>),
}

impl<W: Sum> Engine<W> {
    #[cfg_attr(optimised, inline(always))]
    pub fn choose<F: Family<Sum = W>>(problem: &Problem<W>, settings: Settings) -> Self {
        #[cfg(vendor)]
        if is_uniform::<F>()
            && wants_vendor(problem, settings)
            && let Some(call) = Call::new(problem, settings.max_threads(), settings.isa())
        {
            return Self::Vendor(call);
        }
        let isa = problem.packed_for.unwrap_or(settings.isa());
        Self::Native(Strategy::select::<F>(problem, isa), PhantomData)
    }

    pub fn route(&self) -> Route {
        match self {
            Self::Native(strategy, _) => Route::native(strategy.isa, strategy.name()),
            #[cfg(vendor)]
            Self::Vendor(call) => {
                Route { backend: Call::<W>::BACKEND, isa: None, kernel: call.name() }
            }
        }
    }

    /// How many threads may work on the problem at once.
    #[cfg_attr(optimised, inline(always))]
    pub fn max_callers(&self) -> usize {
        match self {
            Self::Native(..) => usize::MAX,
            #[cfg(vendor)]
            Self::Vendor(call) => call.max_callers(),
        }
    }

    /// As [`Strategy::item_grain`] and [`Strategy::grain`].
    pub fn grain(&self) -> (usize, [usize; 2]) {
        match self {
            Self::Native(strategy, _) => (strategy.item_grain(), strategy.grain()),
            #[cfg(vendor)]
            Self::Vendor(_) => (1, Call::<W>::GRAIN),
        }
    }

    #[cfg_attr(optimised, inline(always))]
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
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run<F: Family<Sum = W>>(
        &self,
        problem: &Problem<W>,
        source: &SourceOf<F>,
        part: Part,
        room: Room<'_>,
    ) {
        // SAFETY: both backends ask the same, and a library's operands are all of `W`.
        unsafe {
            match self {
                Self::Native(strategy, _) => strategy.run::<F>(problem, source, part, room),
                #[cfg(vendor)]
                Self::Vendor(call) => call.run(problem, source.as_uniform(), part),
            }
        }
    }
}
