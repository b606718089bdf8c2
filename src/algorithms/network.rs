//! A contraction of more than two operands: one of a pair after another, through temporary tensors.

use alloc::vec::Vec;

use super::{
    form::{Contractible, Form, Pairing},
    prepared,
};
use crate::{
    error::Error,
    gemm::{Route, Settings, schedule::Order},
    number::{Format, Number, Stored},
    problem::{
        ProductOptions, Right, ViewProduct,
        network::{Pair, pairs},
    },
    view::{Tensor, TensorMut, TensorRef},
};

pub(crate) fn form<'a, T: Contractible>(
    equation: &'a str,
    more: &'a [TensorRef<'a, T>],
) -> Form<'a, T, T, T> {
    Form {
        pairing: Pairing::Equation(equation, more),
        shape: |product, pairing| Network::new(product, pairing).map(Network::shape),
        execute: |product, pairing, output, settings| {
            // The last step is checked before any is computed.
            Network::new(product, pairing)?.route(&output, settings)?;
            Network::new(product, pairing)?.execute(output, settings)
        },
        choose: |_, _, _, _| {
            Err(Error::Unsupported {
                reason: "a plan takes only two operands: plan each step of the route",
            })
        },
        route: |product, pairing, output, settings| {
            Network::new(product, pairing)?.route(output, settings)
        },
    }
}

/// An operand, and whether it is conjugated; or an intermediate.
#[allow(clippy::large_enum_variant, reason = "they are about as large")]
enum Operand<'a, T> {
    Given(TensorRef<'a, T>, bool),
    Made(Tensor<T>),
    /// One that is never read.
    Unmade(Vec<usize>),
}

/// A product's own A and B, and those after them.
struct Network<'a, T: Stored> {
    product: &'a ViewProduct<'a, T>,
    operands: Vec<Operand<'a, T>>,
    pairs: Vec<Pair>,
}

impl<'a, T: Contractible> Network<'a, T> {
    fn new(product: &'a ViewProduct<'a, T>, pairing: &Pairing<'a, T>) -> Result<Self, Error> {
        let (equation, more) = pairing.equation()?;
        let Right::View(b) = product.b else { unreachable!("a contraction takes views") };
        if !matches!(T::FORMAT, Format::Lane | Format::NarrowInteger) {
            let reason = "half floats would round the intermediates of more than two operands: cast them to f32";
            return Err(Error::Unsupported { reason });
        }
        let views = || [&product.a, &b].into_iter().chain(more);
        let pairs = pairs(equation, &Vec::from_iter(views().map(TensorRef::shape)))?;
        let conjugates = product.options.conjugate.into_iter().chain(core::iter::repeat(false));
        let operands = views()
            .zip(conjugates)
            .map(|(&view, conjugate)| Operand::Given(view, conjugate))
            .collect();
        Ok(Self { product, operands, pairs })
    }

    fn shape(mut self) -> Vec<usize> {
        self.pairs.pop().expect("there are two operands").shape
    }

    fn execute(self, output: TensorMut<'_, T>, settings: Settings) -> Result<(), Error> {
        let reads = self.product.options.alpha != Number::ZERO;
        self.last_step(reads, settings, |product, form| {
            prepared::execute(product, Some(form), output, settings)
        })
    }

    fn route(self, output: &TensorMut<'_, T>, settings: Settings) -> Result<Route, Error> {
        let mut order = Order::NONE;
        self.pairs.iter().for_each(|pair| order.push(pair.places));
        let route = self.last_step(false, settings, |product, form| {
            (form.route)(product, &form.pairing, output, settings)
        })?;
        Ok(Route { order, ..route })
    }

    /// Gives `finish` the last step. Unless it `reads` the factors, no earlier one is computed.
    fn last_step<R>(
        mut self,
        reads: bool,
        settings: Settings,
        finish: impl FnOnce(&ViewProduct<'_, T>, &Form<'_, T, T, T>) -> Result<R, Error>,
    ) -> Result<R, Error> {
        let last = self.pairs.pop().expect("there are two operands");
        let plain = ViewProduct::new(self.product.a, self.product.b);
        for Pair { places, equation, shape } in self.pairs {
            let [right, left] = [places[1], places[0]].map(|place| self.operands.remove(place));
            self.operands.push(match reads {
                true => Operand::Made(prepared::evaluate(
                    &with_factors(&plain, [&left, &right])?,
                    Some(&T::contracting(&equation)),
                    settings,
                )?),
                false => Operand::Unmade(shape),
            });
        }
        let product = with_factors(self.product, last.places.map(|place| &self.operands[place]))?;
        finish(&product, &T::contracting(&last.equation))
    }
}

fn with_factors<'a, T: Stored>(
    product: &ViewProduct<'a, T>,
    factors: [&'a Operand<'a, T>; 2],
) -> Result<ViewProduct<'a, T>, Error> {
    let [a, b] = factors.map(|factor| match factor {
        Operand::Given(view, _) => Ok(*view),
        Operand::Made(tensor) => Ok(tensor.view()),
        // SAFETY: only a route or a product without alpha has one, and neither reads its factors.
        Operand::Unmade(shape) => unsafe { TensorRef::nowhere(shape) },
    });
    let conjugate = factors.map(|factor| matches!(factor, Operand::Given(_, true)));
    Ok(ViewProduct {
        a: a?,
        b: Right::View(b?),
        options: ProductOptions { conjugate, ..product.options },
        ..*product
    })
}
