//! A product of views, with or without a form: computed at once, or kept to be run on buffers
//! that come later.

use super::form::{Form, Method};
use crate::{
    error::{Error, Operand},
    gemm::{CompiledFor, Route, Settings},
    problem::{Panels, Pointers, Right, Shared, ViewProduct},
    view::{Tensor, TensorMut, geometry::Geometry, validate},
};

pub(crate) fn execute<T: CompiledFor<A, B>, A, B>(
    product: &ViewProduct<'_, T, A, B>,
    form: Option<&Form<'_, T, A, B>>,
    output: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    match form {
        Some(form) => (form.execute)(product, &form.pairing, output, settings),
        None => T::execute(product, output, settings),
    }
}

/// Executes `product` into a new tensor.
pub(crate) fn evaluate<T: CompiledFor<A, B>, A, B>(
    product: &ViewProduct<'_, T, A, B>,
    form: Option<&Form<'_, T, A, B>>,
    settings: Settings,
) -> Result<Tensor<T>, Error> {
    product.options.check_new_output(&product.addends)?;
    // SAFETY: a product writes all of its output, and reads none of it unless it is the input.
    let written = |shape: &[usize]| unsafe {
        Tensor::written_by(shape, |out| execute(product, form, out, settings))
    };
    match form {
        Some(form) => written(&(form.shape)(product, &form.pairing)?),
        None => product.result_shape().and_then(|(shape, rank)| written(&shape[..rank])),
    }
}

/// The slices that a prepared product reads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffers<'a, T, A, B> {
    pub a: &'a [A],
    pub b: Option<&'a [B]>,
    pub input: Option<&'a [T]>,
    pub bias: Option<&'a [T]>,
    pub scale: Option<&'a [T]>,
}

/// Where a view lay in its slice.
#[derive(Clone, Copy)]
struct Footprint {
    offset: usize,
    len: usize,
}

impl Footprint {
    fn of(geometry: &Geometry) -> Self {
        Self { offset: geometry.offset(), len: geometry.buffer_len() }
    }

    /// The address of the element at index zero, if the whole view fits in the slice.
    #[cfg_attr(optimised, inline(always))]
    fn origin<T>(self, operand: Operand, start: *const T, len: usize) -> Result<*const T, Error> {
        validate::holds(operand, self.len, len)?;
        Ok(start.wrapping_add(self.offset))
    }
}

#[derive(Clone)]
pub(crate) struct Prepared<T: CompiledFor<A, B>, A = T, B = T> {
    method: Method<T, A, B>,
    a: Footprint,
    c: Footprint,
    b: Option<Footprint>,
    input: Option<Footprint>,
    bias: Option<Footprint>,
    scale: Option<Footprint>,
    panels: Option<Shared<Panels<B>>>,
}

impl<T: CompiledFor<A, B>, A, B> Prepared<T, A, B> {
    /// Checks and chooses, and touches no element.
    pub fn new(
        product: &ViewProduct<'_, T, A, B>,
        form: Option<&Form<'_, T, A, B>>,
        output: &TensorMut<'_, T>,
        settings: Settings,
    ) -> Result<Self, Error> {
        let method = match form {
            Some(form) => (form.choose)(product, &form.pairing, output, settings)?,
            None => Method::Product(T::schedule(product, output, settings)?),
        };
        let (b, panels) = match product.b {
            Right::View(view) => (Some(Footprint::of(view.geometry())), None),
            Right::Packed(panels) => (None, Some(Shared::clone(panels))),
            Right::Stack(_) => (None, None),
        };
        Ok(Self {
            method,
            a: Footprint::of(product.a.geometry()),
            c: Footprint::of(output.geometry()),
            b,
            input: product.addends.input.map(|view| Footprint::of(view.geometry())),
            bias: product.addends.bias.map(|view| Footprint::of(view.geometry())),
            scale: product.addends.scale.map(|view| Footprint::of(view.geometry())),
            panels,
        })
    }

    pub fn route(&self) -> Route {
        self.method.route()
    }

    /// Checks the lengths of the slices, and runs.
    #[cfg_attr(optimised, inline(always))]
    pub fn run(&self, buffers: Buffers<'_, T, A, B>, output: &mut [T]) -> Result<(), Error> {
        let c = self.c.origin(Operand::Output, output.as_mut_ptr().cast_const(), output.len())?;
        let packed = || self.panels.as_ref().map_or(core::ptr::null(), |panels| panels.as_ptr());
        let pointers = Pointers {
            a: self.a.origin(Operand::A, buffers.a.as_ptr(), buffers.a.len())?,
            b: optional(Operand::B, self.b, buffers.b)?.unwrap_or_else(packed),
            c,
            input: optional(Operand::Input, self.input, buffers.input)?.unwrap_or(c),
            bias: optional(Operand::Bias, self.bias, buffers.bias)?.unwrap_or(core::ptr::null()),
            scale: optional(Operand::Scale, self.scale, buffers.scale)?
                .unwrap_or(core::ptr::null()),
        };
        // SAFETY: each slice holds the view that the problem was checked with, at the same
        // offset, and the output is borrowed exclusively. So the pointers are valid for it.
        unsafe { self.method.run(pointers) }.map_err(Error::from)
    }
}

/// The origin of an operand that a product may lack. A slice for it is needed if it has one, and
/// refused if it has none, since ignoring it would give a wrong answer.
#[cfg_attr(optimised, inline(always))]
fn optional<T>(
    operand: Operand,
    footprint: Option<Footprint>,
    slice: Option<&[T]>,
) -> Result<Option<*const T>, Error> {
    match (footprint, slice) {
        (Some(footprint), Some(slice)) => {
            footprint.origin(operand, slice.as_ptr(), slice.len()).map(Some)
        }
        (None, None) => Ok(None),
        (Some(_), None) => Err(Error::MissingBuffer { operand }),
        (None, Some(_)) => Err(Error::UnusedBuffer { operand }),
    }
}
