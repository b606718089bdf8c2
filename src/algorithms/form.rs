//! What pairs the operands of a product where broadcasting does not: an equation, or a table.

use alloc::vec::Vec;

use super::{
    contraction::{self, Contracted, Gatherable},
    indexed::{self, Planned},
};
use crate::{
    error::Error,
    gemm::{CompiledFor, Route, Schedule, Settings},
    heap::NoMemory,
    problem::{Pointers, ViewProduct, table::Table},
    view::{TensorMut, TensorRef},
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Pairing<'a, T> {
    /// With the operands after A and B.
    Equation(&'a str, &'a [TensorRef<'a, T>]),
    Table(Table<'a, T>),
    /// Options were combined that cannot be, for this reason.
    Refused(&'static str),
}

impl<'a, T> Pairing<'a, T> {
    /// Each function of a [`Form`] knows which kind it was made for.
    pub fn equation(&self) -> Result<(&'a str, &'a [TensorRef<'a, T>]), Error> {
        if let Self::Equation(text, more) = *self { Ok((text, more)) } else { Err(self.refusal()) }
    }

    fn table(&self) -> Result<&Table<'a, T>, Error> {
        if let Self::Table(table) = self { Ok(table) } else { Err(self.refusal()) }
    }

    fn refusal(&self) -> Error {
        let Self::Refused(reason) = *self else {
            unreachable!("a form keeps its kind, or is refused")
        };
        Error::Unsupported { reason }
    }
}

type Shape<T, A, B> = fn(&ViewProduct<'_, T, A, B>, &Pairing<'_, T>) -> Result<Vec<usize>, Error>;
type Execute<T, A, B> =
    fn(&ViewProduct<'_, T, A, B>, &Pairing<'_, T>, TensorMut<'_, T>, Settings) -> Result<(), Error>;
type Ask<T, A, B, R> =
    fn(&ViewProduct<'_, T, A, B>, &Pairing<'_, T>, &TensorMut<'_, T>, Settings) -> Result<R, Error>;

/// A pairing, with the functions that follow it. A product carries them, so that only programs that use
/// such a pairing link them.
#[derive(Clone, Copy)]
pub(crate) struct Form<'a, T: CompiledFor<A, B>, A, B> {
    pub pairing: Pairing<'a, T>,
    pub shape: Shape<T, A, B>,
    pub execute: Execute<T, A, B>,
    pub choose: Ask<T, A, B, Method<T, A, B>>,
    pub route: Ask<T, A, B, Route>,
}

impl<'a, T: CompiledFor<A, B>, A: Copy + Sync, B: Copy + Sync> Form<'a, T, A, B> {
    pub fn of_table(table: Table<'a, T>) -> Self {
        Self {
            pairing: Pairing::Table(table),
            shape: |product, pairing| product.indexed_shape(pairing.table()?),
            execute: |product, pairing, output, settings| {
                indexed::execute(product, pairing.table()?, output, settings)
            },
            choose: |product, pairing, output, settings| {
                Planned::new(product, pairing.table()?, output, settings).map(Method::Indexed)
            },
            route: |product, pairing, output, settings| {
                Ok(Planned::new(product, pairing.table()?, output, settings)?.route)
            },
        }
    }
}

/// An element type of contractions.
pub(crate) trait Contractible: CompiledFor<Self, Self> {
    /// For two operands.
    fn contracting(equation: &str) -> Form<'_, Self, Self, Self>;
}

impl<T: Gatherable> Contractible for T {
    fn contracting(equation: &str) -> Form<'_, T, T, T> {
        fn choose<T: Gatherable>(
            product: &ViewProduct<'_, T>,
            pairing: &Pairing<'_, T>,
            output: &TensorMut<'_, T>,
            settings: Settings,
        ) -> Result<Method<T, T, T>, Error> {
            let chosen = contraction::choose(product, pairing.equation()?.0, output, settings)?;
            Ok(chosen.map_or_else(Method::Product, Method::Contracted))
        }
        Form {
            pairing: Pairing::Equation(equation, &[]),
            shape: |product, pairing| product.contracted_shape(pairing.equation()?.0),
            execute: |product, pairing, output, settings| {
                // By reference, since moving it would take a small call a tenth of its time.
                let chosen = contraction::choose(product, pairing.equation()?.0, &output, settings);
                let at = product.pointers(output);
                match &chosen {
                    // SAFETY: it was chosen for these very views, which are still borrowed.
                    Ok(Ok(contracted)) => Ok(unsafe { contracted.run(at) }?),
                    // SAFETY: likewise.
                    Ok(Err(schedule)) => Ok(unsafe { T::run(schedule, at) }?),
                    Err(_) => chosen.map(drop),
                }
            },
            choose,
            route: |product, pairing, output, settings| {
                Ok(choose(product, pairing, output, settings)?.route())
            },
        }
    }
}

/// How a product is computed. One without a form is always of the first kind.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
pub(crate) enum Method<T: CompiledFor<A, B>, A, B> {
    Product(Schedule<T::Wide>),
    Contracted(Contracted<T, A, B>),
    Indexed(Planned<T, A, B>),
}

impl<T: CompiledFor<A, B>, A, B> Method<T, A, B> {
    pub fn route(&self) -> Route {
        match self {
            Self::Product(schedule) => schedule.route,
            Self::Contracted(contracted) => contracted.route(),
            Self::Indexed(planned) => planned.route,
        }
    }

    /// # Safety
    /// `at`, in the caller's order, must be valid for the product that this was chosen for.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn run(&self, at: Pointers<A, B, T>) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe {
            match self {
                Self::Product(schedule) => T::run(schedule, at),
                Self::Contracted(contracted) => contracted.run(at),
                Self::Indexed(planned) => planned.run(at),
            }
        }
    }
}
