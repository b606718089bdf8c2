//! The choice between the native backend and the vendor library.

use core::marker::PhantomData;

use super::{gram, tasks};
#[cfg(vendor)]
use crate::gemm::vendor::Call;
use crate::{
    gemm::{Factor, Family, Native, Route, Settings, SourceOf, Strategy, select, vendor::Blas},
    heap::NoMemory,
    machine::Machine,
    number::{Number, Stored},
    options::Backend,
    parallel::{
        self,
        scratch::{Purpose, Scratch},
    },
    problem::{Checked, Part, Problem},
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
        select::is_better_transposed(problem, W::kernels(settings.isa()).lanes)
            && Self::vendor::<F>(problem, settings).is_none()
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
            Self::Vendor(call) => {
                Route { backend: Call::<W>::BACKEND, isa: None, kernel: call.name() }
            }
        }
    }

    /// How many threads `problem` is worth now.
    #[cfg_attr(optimised, inline(always))]
    pub fn threads(&self, problem: &Problem<W>, max_threads: usize) -> usize {
        let cap = match self {
            Self::Native(..) => max_threads,
            #[cfg(vendor)]
            Self::Vendor(call) => max_threads.min(call.max_callers()),
        };
        if cap == 1 { 1 } else { parallel::worth(tasks::cycles(problem), cap) }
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

    /// Computes all of the output.
    ///
    /// # Safety
    /// This must have been chosen for `problem` and `F`, and `source` must be valid for them.
    #[inline]
    pub unsafe fn run<F: Family<Sum = W>>(
        &self,
        problem: &Problem<W>,
        source: &SourceOf<F>,
        max_threads: usize,
    ) -> Result<(), NoMemory> {
        if problem.is_empty() {
            return Ok(());
        }
        let (threads, whole) = (self.threads(problem, max_threads), Part::whole(problem));
        // SAFETY: settings and panels name only instruction sets that the processor has, and a library's
        // operands are all of `W`.
        unsafe {
            match self {
                Self::Native(strategy, _)
                    if threads == 1 && !gram::is_gram::<F>(strategy, problem, source) =>
                {
                    let mut scratch =
                        Scratch::take(Purpose::Task, strategy.scratch_bytes::<F>(problem))?;
                    strategy.run::<F>(problem, source, whole, scratch.room());
                }
                #[cfg(vendor)]
                Self::Vendor(call) if threads == 1 => call.run(problem, source.as_uniform(), whole),
                _ => tasks::run::<F>(self, problem, source, threads)?,
            }
        }
        Ok(())
    }
}
