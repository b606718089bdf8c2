//! A scheduled problem that is kept, to be run on buffers that come later.

use super::{Compiled, Route, Schedule, Settings, split, threads};
use crate::{
    backend::native::{Native, SingleCall},
    error::{Error, Operand},
    problem::{Panels, Pointers, Problem, Right, Shared, Source, ViewProduct},
    view::{TensorMut, geometry::Geometry, validate},
};

/// The slices that a prepared product reads.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Buffers<'a, T> {
    pub a: &'a [T],
    pub b: Option<&'a [T]>,
    pub input: Option<&'a [T]>,
    pub bias: Option<&'a [T]>,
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
    #[inline(always)]
    fn origin<T>(self, operand: Operand, start: *const T, len: usize) -> Result<*const T, Error> {
        validate::holds(operand, self.len, len)?;
        Ok(start.wrapping_add(self.offset))
    }
}

#[derive(Clone)]
pub(crate) struct Prepared<T: Native> {
    problem: Problem<T::Wide>,
    schedule: Schedule<T>,
    /// Set where one thread and one kernel call do everything.
    shortcut: Option<SingleCall<T>>,
    a: Footprint,
    c: Footprint,
    b: Option<Footprint>,
    input: Option<Footprint>,
    bias: Option<Footprint>,
    panels: Option<Shared<Panels<T>>>,
}

impl<T: Compiled> Prepared<T> {
    pub(super) fn new(
        product: &ViewProduct<'_, T>,
        output: &TensorMut<'_, T>,
        settings: Settings,
    ) -> Result<Self, Error> {
        let problem = product.problem(output)?;
        let schedule = Schedule::new(&problem, settings);
        let serial = !threads::may_pay(split::cycles(&problem), settings.max_threads());
        let native = schedule.engine.native().filter(|_| serial);
        let (b, panels) = match product.b {
            Right::View(view) => (Some(Footprint::of(view.geometry())), None),
            Right::Packed(panels) => (None, Some(Shared::clone(panels))),
        };
        Ok(Self {
            shortcut: native.and_then(|strategy| SingleCall::new(strategy, &problem)),
            problem,
            schedule,
            a: Footprint::of(product.a.geometry()),
            c: Footprint::of(output.geometry()),
            b,
            input: product.input.map(|view| Footprint::of(view.geometry())),
            bias: product.bias.map(|view| Footprint::of(view.geometry())),
            panels,
        })
    }

    pub fn route(&self) -> Route {
        self.schedule.engine.route()
    }

    /// Checks the lengths of the slices, and runs.
    #[inline(always)]
    pub fn run(&self, buffers: Buffers<'_, T>, output: &mut [T]) -> Result<(), Error> {
        let c = self.c.origin(Operand::Output, output.as_mut_ptr().cast_const(), output.len())?;
        let packed = || self.panels.as_ref().map_or(core::ptr::null(), |panels| panels.as_ptr());
        let mut pointers = Pointers {
            a: self.a.origin(Operand::A, buffers.a.as_ptr(), buffers.a.len())?,
            b: optional(Operand::B, self.b, buffers.b)?.unwrap_or_else(packed),
            c,
            input: optional(Operand::Input, self.input, buffers.input)?.unwrap_or(c),
            bias: optional(Operand::Bias, self.bias, buffers.bias)?.unwrap_or(core::ptr::null()),
        };
        if self.problem.transposed {
            pointers.swap_factors();
        }
        // SAFETY: each slice holds the view that the problem was checked with, at the same
        // offset, and the output is borrowed exclusively. So the pointers are valid for it.
        unsafe {
            match &self.shortcut {
                Some(call) => call.run(pointers),
                None => (T::planning().run_prepared)(self, &Source::Strided(pointers)),
            }
        }
        Ok(())
    }

    /// # Safety
    /// `source` must be valid for the problem.
    pub(super) unsafe fn run_scheduled(&self, source: &Source<T>) {
        // SAFETY: the schedule was made for this problem.
        unsafe { self.schedule.run(&self.problem, source) }
    }
}

/// The origin of an operand that a product may lack. A slice for it is needed if it has one, and
/// refused if it has none, since ignoring it would give a wrong answer.
#[inline(always)]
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
