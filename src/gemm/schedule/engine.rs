//! The choice between the native backend and the vendor library.

use core::marker::PhantomData;

#[cfg(vendor)]
use crate::gemm::vendor::Call;
use crate::{
    gemm::{Factor, Family, Native, Route, Settings, Strategy, select, vendor::Blas},
    machine::Machine,
    number::{Number, Stored},
    options::Backend,
    problem::{Checked, Problem},
};

/// Under [`Backend::Auto`], items of up to this many multiply-adds stay native. The native backend
/// measures faster at such sizes (`docs/backends.md`), and from 64³ a build with a library is
/// meant to use it.
const SMALL_ITEM_WORK: usize = 63 * 63 * 63;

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
pub(crate) enum Engine<W: Sum> {
    Native(Strategy, PhantomData<W>),
    /// Only for a [uniform](is_uniform) family.
    #[cfg(vendor)]
    Vendor(Call<W>),
}

impl<W: Sum> Engine<W> {
    #[cfg_attr(optimised, inline(always))]
    pub fn choose<F: Family<Sum = W>>(problem: &Problem<W>, settings: Settings) -> Self {
        Self::vendor::<F>(problem, settings).unwrap_or_else(
            #[cfg_attr(optimised, inline(always))]
            || {
                let isa = problem.packed_for.unwrap_or(settings.isa());
                Self::Native(select::select::<F>(problem, isa, Machine::host()), PhantomData)
            },
        )
    }

    /// [`Self::choose`], once the problem is turned the way that suits it.
    #[cfg_attr(optimised, inline(always))]
    pub fn for_checked<T: Native<Wide = W>>(
        checked: &mut Checked<'_, T>,
        settings: Settings,
    ) -> Self {
        if Self::prefers_transposed::<(T, T, T)>(checked.problem(), settings) {
            checked.transpose();
        }
        Self::choose::<(T, T, T)>(checked.problem(), settings)
    }

    /// The problem will run natively, and faster as `C' = B' A'`.
    #[cfg_attr(optimised, inline(always))]
    pub fn prefers_transposed<F: Family<Sum = W>>(
        problem: &Problem<W>,
        settings: Settings,
    ) -> bool {
        select::is_better_transposed(
            problem,
            W::kernels(settings.isa()).lanes,
            is_uniform::<F>(),
            Machine::host(),
        ) && Self::vendor::<F>(problem, settings).is_none()
    }

    /// The vendor library, if it is wanted and can take the problem.
    #[cfg_attr(optimised, inline(always))]
    fn vendor<F: Family<Sum = W>>(problem: &Problem<W>, settings: Settings) -> Option<Self> {
        let is_wanted = match settings.backend() {
            Backend::Auto => problem.item_work() > SMALL_ITEM_WORK,
            named => named != Backend::Native,
        };
        match is_wanted && is_uniform::<F>() {
            #[cfg(vendor)]
            true => Call::new(problem, settings.max_threads(), settings.isa()).map(Self::Vendor),
            _ => None,
        }
    }

    pub fn route(&self) -> Route {
        match self {
            Self::Native(strategy, _) => Route::native(strategy.isa, strategy.name()),
            #[cfg(vendor)]
            Self::Vendor(call) => Route {
                backend: Call::<W>::BACKEND,
                isa: None,
                kernel: call.name(),
                is_generated: false,
                order: super::Order::NONE,
            },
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
}
