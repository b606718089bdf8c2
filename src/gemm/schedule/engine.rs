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
/// Apple's matrix unit multiplies a column of this many `f32` by a row of as many. A thinner item
/// would leave part of it idle, or wait for memory, where the native backend has every core.
const MATRIX_UNIT_SIDE: usize = 16;

/// A type that sums are formed in.
pub(crate) trait Sum: Number + Factor<Wide = Self> + Blas {}

impl<W: Number + Factor<Wide = W> + Blas> Sum for W {}

/// Every operand is of the type that sums are formed in.
pub(super) const fn is_uniform<F: Family>() -> bool {
    F::A::IS_LANE && F::B::IS_LANE && F::Out::IS_LANE
}

/// Whether [`Backend::Auto`] offers `problem` to the library.
#[cfg_attr(optimised, inline(always))]
fn suits_library<W: Number>(problem: &Problem<W>, is_accelerate: bool) -> bool {
    let shortest_side = problem.rows.len.min(problem.cols.len).min(problem.depth.len);
    problem.item_work() > SMALL_ITEM_WORK && (!is_accelerate || shortest_side >= MATRIX_UNIT_SIDE)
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
            W::kernels(settings.isa()),
            is_uniform::<F>(),
            Machine::host(),
        ) && Self::vendor::<F>(problem, settings).is_none()
    }

    /// The vendor library, if it is wanted and can take the problem.
    #[cfg_attr(optimised, inline(always))]
    fn vendor<F: Family<Sum = W>>(problem: &Problem<W>, settings: Settings) -> Option<Self> {
        let is_wanted = match settings.backend() {
            Backend::Auto => suits_library(problem, cfg!(accelerate)),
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_items_stay_native_and_beside_accelerate_thin_ones_too() {
        // Whether another library gets the items, and whether Accelerate does.
        for (size, expected) in [
            ([1000, 63, 63, 63], [false, false]),
            ([1, 64, 64, 64], [true, true]),
            ([1, 16, 1024, 16], [true, true]),
            ([1, 15, 1024, 1024], [true, false]),
            ([1, 1024, 15, 1024], [true, false]),
            ([1, 1024, 1024, 15], [true, false]),
        ] {
            let problem: Problem<f32> = Problem::row_major(size, false);
            let found = [false, true].map(|is_accelerate| suits_library(&problem, is_accelerate));
            assert_eq!(found, expected, "{size:?}");
        }
    }
}
