//! What the entry points on views ask of the engine, for each combination of types.

use super::{Compiled, Prepared, Route, Settings, decision::Decision};
use crate::{
    error::Error,
    heap::NoMemory,
    problem::{Pointers, Problem, ViewProduct},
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
    ) -> Result<(), NoMemory>;
}

impl<T: Compiled> Computed<T, T> for T {
    type Decision = Decision<T::Wide>;

    #[inline]
    fn execute(
        product: &ViewProduct<'_, T>,
        output: TensorMut<'_, T>,
        settings: Settings,
    ) -> Result<(), Error> {
        (T::entry().execute)(&product.check(output)?, settings).map_err(Error::from)
    }

    #[inline]
    fn prepare(
        product: &ViewProduct<'_, T>,
        output: &TensorMut<'_, T>,
        settings: Settings,
    ) -> Result<Prepared<T>, Error> {
        (T::planning().prepare)(product, output, settings)
    }

    fn route(decision: &Self::Decision) -> Route {
        decision.route()
    }

    #[inline(always)]
    unsafe fn run(
        decision: &Self::Decision,
        problem: &Problem<T::Wide>,
        at: Pointers<T>,
    ) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe { T::planning().gemm.run(decision, problem, at) }
    }
}
