//! What the entry points on views ask of the engine, for each combination of types.

use super::{Compiled, Prepared, Route, Schedule, Settings, split, threads};
use crate::{
    backend::native::{Native, SingleCall},
    error::Error,
    problem::{Pointers, Problem, Source, ViewProduct},
    view::{Tensor, TensorMut},
};

/// A type that the engine computes from an `A` and a `B`.
pub(crate) trait Computed<A, B>: Compiled {
    /// All that a plan decides.
    type Decision: Copy + Send + Sync;

    fn execute(
        product: &ViewProduct<'_, Self, A, B>,
        output: TensorMut<'_, Self>,
        settings: Settings,
    ) -> Result<(), Error>;

    /// Executes `product` into a new tensor.
    fn evaluate(
        product: &ViewProduct<'_, Self, A, B>,
        settings: Settings,
    ) -> Result<Tensor<Self>, Error> {
        product.recipe.check_new_output(&product.addends)?;
        let (shape, rank) = product.result_shape()?;
        // SAFETY: a product writes all of its output, and reads none of it unless it is the input.
        unsafe { Tensor::written_by(&shape[..rank], |out| Self::execute(product, out, settings)) }
    }

    fn prepare(
        product: &ViewProduct<'_, Self, A, B>,
        output: &TensorMut<'_, Self>,
        settings: Settings,
    ) -> Result<Prepared<Self, A, B>, Error>;

    fn route(decision: &Self::Decision) -> Route;

    /// # Safety
    /// `decision` must have been made for `problem` and for the B of `at`, if that is packed. `at`,
    /// in the caller's order, must be valid for the problem.
    unsafe fn run(
        decision: &Self::Decision,
        problem: &Problem<Self::Wide>,
        at: Pointers<A, B, Self>,
    );
}

/// The decision for operands of one type.
#[derive(Clone, Copy)]
pub(crate) struct Uniform<T: Native> {
    schedule: Schedule<T>,
    /// Set where one thread and one kernel call do everything.
    shortcut: Option<SingleCall<T>>,
}

impl<T: Compiled> Uniform<T> {
    #[inline(never)]
    pub(super) fn new(problem: &Problem<T::Wide>, settings: Settings) -> Self {
        let schedule = Schedule::new(problem, settings);
        let serial = !threads::may_pay(split::cycles(problem), settings.max_threads());
        let native = schedule.engine.native().filter(|_| serial);
        Self { shortcut: native.and_then(|strategy| SingleCall::new(strategy, problem)), schedule }
    }
}

impl<T: Compiled> Computed<T, T> for T {
    type Decision = Uniform<T>;

    #[inline]
    fn execute(
        product: &ViewProduct<'_, T>,
        output: TensorMut<'_, T>,
        settings: Settings,
    ) -> Result<(), Error> {
        (T::entry().execute)(&product.check(output)?, settings);
        Ok(())
    }

    #[inline]
    fn prepare(
        product: &ViewProduct<'_, T>,
        output: &TensorMut<'_, T>,
        settings: Settings,
    ) -> Result<Prepared<T>, Error> {
        (T::planning().prepare)(product, output, settings)
    }

    fn route(decision: &Uniform<T>) -> Route {
        decision.schedule.engine.route()
    }

    #[inline(always)]
    unsafe fn run(decision: &Uniform<T>, problem: &Problem<T::Wide>, mut at: Pointers<T>) {
        if problem.transposed {
            at = at.swapped();
        }
        // SAFETY: the pointers are now in the problem's order.
        unsafe {
            match &decision.shortcut {
                Some(call) => call.run(at),
                None => {
                    (T::planning().run_scheduled)(&decision.schedule, problem, &Source::Strided(at))
                }
            }
        }
    }
}
