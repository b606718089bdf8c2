//! From views to a checked problem.

use alloc::vec;
use core::fmt;

use super::{
    Axis, Batch, BatchRule, Checked, Epilogue, Panels, Pointers, Problem, Shared, Source, Strides,
    pairing::Pairing,
};
use crate::{
    error::{Error, Operand},
    number::{Number, Stored},
    options::Activation,
    view::{MAX_RANK, TensorMut, TensorRef, geometry::Geometry, validate},
};

/// The right operand.
#[derive(Clone, Copy)]
pub(crate) enum Right<'a, T> {
    View(TensorRef<'a, T>),
    Packed(&'a Shared<Panels<T>>),
}

impl<T> Right<'_, T> {
    pub fn shape(&self) -> &[usize] {
        match self {
            Self::View(view) => view.shape(),
            Self::Packed(panels) => &panels.shape,
        }
    }

    pub fn strides(&self) -> &[isize] {
        match self {
            Self::View(view) => view.strides(),
            Self::Packed(panels) => &panels.strides,
        }
    }

    pub fn as_ptr(&self) -> *const T {
        match self {
            Self::View(view) => view.as_ptr(),
            Self::Packed(panels) => panels.as_ptr(),
        }
    }
}

impl<T> fmt::Debug for Right<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::View(view) => view.fmt(formatter),
            Self::Packed(panels) => formatter.debug_tuple("Packed").field(&panels.shape).finish(),
        }
    }
}

/// A product of views, not yet checked, of an `A` and a `B` into a `T`.
#[derive(Clone, Copy)]
pub(crate) struct ViewProduct<'a, T: Stored, A = T, B = T> {
    pub a: TensorRef<'a, A>,
    pub b: Right<'a, B>,
    /// Without one, `beta` scales the output itself.
    pub input: Option<TensorRef<'a, T>>,
    pub bias: Option<TensorRef<'a, T>>,
    pub scale: Option<TensorRef<'a, T>>,
    pub recipe: Recipe<T::Wide>,
}

/// All that a product has besides its operands.
#[derive(Clone, Copy)]
pub(crate) struct Recipe<W> {
    pub alpha: W,
    /// Unless set, one with an input and zero without.
    pub beta: Option<W>,
    pub activation: Activation,
    pub rule: BatchRule,
    pub is_batch_invariant: bool,
    /// A may be rounded, where that is faster.
    #[cfg(feature = "mixed")]
    pub approximate: bool,
}

impl<W: Number> Recipe<W> {
    pub const PLAIN: Self = Self {
        alpha: W::ONE,
        beta: None,
        activation: Activation::Identity,
        rule: BatchRule::Broadcast,
        is_batch_invariant: false,
        #[cfg(feature = "mixed")]
        approximate: false,
    };

    fn check(&self) -> Result<(), Error> {
        let reason = match self.activation {
            Activation::Relu if W::IS_COMPLEX => "ReLU is not defined for complex elements",
            Activation::Identity | Activation::Relu => return Ok(()),
            _ if W::as_reals(&mut []).is_some() => return Ok(()),
            _ => "this activation is defined only for real floats",
        };
        Err(Error::Unsupported { reason })
    }
}

impl<'a, T: Stored, A, B> ViewProduct<'a, T, A, B> {
    /// `A B`, and no more.
    pub fn new(a: TensorRef<'a, A>, b: Right<'a, B>) -> Self {
        Self { a, b, input: None, bias: None, scale: None, recipe: Recipe::PLAIN }
    }

    fn pair(&self) -> Result<Pairing<'_>, Error> {
        let (a, b) = (&self.a, &self.b);
        Pairing::new((a.shape(), a.strides()), (b.shape(), b.strides()), self.recipe.rule)
    }

    /// The shape of the result, and its rank.
    pub fn result_shape(&self) -> Result<([usize; MAX_RANK], usize), Error> {
        self.pair().map(|pairing| (pairing.shape, pairing.rank))
    }

    pub fn beta(&self) -> T::Wide {
        self.recipe.beta.unwrap_or(if self.input.is_some() { Number::ONE } else { Number::ZERO })
    }

    /// The problem of writing this product to `output`.
    pub fn problem(&self, output: &TensorMut<'_, T>) -> Result<Problem<T::Wide>, Error> {
        let Pairing { a, b, shape, rank, batch_rank, summed } = self.pair()?;
        let shape = &shape[..rank];
        validate::same_shape(Operand::Output, output.shape(), shape)?;
        self.recipe.check()?;
        let spread = |operand, view: Option<TensorRef<'_, T>>| {
            view.map(|view| view.geometry().broadcast(operand, shape)).transpose()
        };
        let (input, bias) =
            (spread(Operand::Input, self.input)?, spread(Operand::Bias, self.bias)?);
        let scale = spread(Operand::Scale, self.scale)?;

        // An axis of the result, given how A and B move along it.
        let result_axis = |axis: usize, a, b| {
            let stride = |geometry: &Geometry| geometry.strides()[axis];
            let c = output.strides()[axis];
            let (input, bias) = (input.as_ref().map_or(c, stride), bias.as_ref().map_or(0, stride));
            let scale = scale.as_ref().map_or(0, stride);
            Axis { len: shape[axis], strides: Strides { a, b, c, input, bias, scale } }
        };
        let rows = a.free.map_or(Axis::UNIT, |(_, stride)| result_axis(batch_rank, stride, 0));
        let cols = b.free.map_or(Axis::UNIT, |(_, stride)| result_axis(rank - 1, 0, stride));
        let depth = Axis { len: a.depth.0, strides: Strides::in_place(a.depth.1, b.depth.1, 0) };
        let epilogue = Epilogue {
            alpha: self.recipe.alpha,
            beta: self.beta(),
            bias: self.bias.is_some(),
            scale: self.scale.is_some(),
            activation: self.recipe.activation,
        };
        let mut problem = Problem::new(rows, cols, depth, epilogue);
        problem.is_batch_invariant = self.recipe.is_batch_invariant;
        if let Right::Packed(panels) = self.b {
            problem.packed_for = Some(panels.isa);
        }

        let mut axes = [Axis::UNIT; MAX_RANK - 2];
        for (inside, axis) in axes[..batch_rank].iter_mut().enumerate() {
            let (a_stride, b_stride) = (a.batch_axis(inside).1, b.batch_axis(inside).1);
            *axis = result_axis(batch_rank - 1 - inside, a_stride, b_stride);
        }
        let ((a_items, a_stride), (b_items, b_stride)) = (a.batch_axis(0), b.batch_axis(0));
        if self.recipe.rule == BatchRule::Cyclic && a_items != b_items && a_items.min(b_items) > 1 {
            problem.batch = cycle(axes[0], a_items, b_items);
        } else {
            problem.repeat_along(&mut axes[..batch_rank]);
        }
        problem.sum_along(Axis { len: summed, strides: Strides::in_place(a_stride, b_stride, 0) });
        problem.orient();
        Ok(problem)
    }

    /// Where the operands and `output` start, in the caller's order.
    pub fn pointers(&self, mut output: TensorMut<'a, T>) -> Pointers<A, B, T> {
        let c = output.as_mut_ptr().cast_const();
        Pointers {
            a: self.a.as_ptr(),
            b: self.b.as_ptr(),
            c,
            input: self.input.map_or(c, |input| input.as_ptr()),
            bias: self.bias.map_or(core::ptr::null(), |bias| bias.as_ptr()),
            scale: self.scale.map_or(core::ptr::null(), |scale| scale.as_ptr()),
        }
    }
}

impl<'a, T: Stored> ViewProduct<'a, T> {
    /// Checks the product, and ties it to its operands and to `output`.
    pub fn check(&self, output: TensorMut<'a, T>) -> Result<Checked<'a, T>, Error> {
        Ok(Checked::new(self.problem(&output)?, Source::Strided(self.pointers(output))))
    }
}

/// The batch in which the operand with fewer items starts over each time it runs out: two loops,
/// of which the last round may be cut short.
fn cycle(whole: Axis, a_items: usize, b_items: usize) -> Batch {
    let period = a_items.min(b_items);
    // Only the stride that is replaced below can wrap.
    let mut strides = whole.strides.wrapping_mul(period);
    *(if a_items == period { &mut strides.a } else { &mut strides.b }) = 0;
    Batch {
        items: whole.len,
        inner: Axis { len: period, ..whole },
        outer: vec![Axis { len: whole.len.div_ceil(period), strides }],
    }
}
