//! From views to a checked problem: NumPy's shape rules, and the other ways to pair two batches.

use alloc::vec;
use core::fmt;

use super::{Axis, Batch, Checked, Epilogue, Panels, Pointers, Problem, Shared, Source, Strides};
use crate::{
    error::{Error, Operand},
    number::{Number, Stored},
    view::{
        MAX_RANK, TensorMut, TensorRef,
        geometry::{Geometry, broadcast_shapes},
        validate,
    },
};

/// How the items of A and B are paired, and where their products go.
///
/// ```
/// use batchgemm::{BatchRule, Product, TensorRef};
///
/// let a = TensorRef::new(&[1, 2, 3], &[3, 1, 1])?;
/// let b = TensorRef::new(&[10, 100], &[2, 1, 1])?;
/// assert_eq!(Product::new(a, b).batch_rule(BatchRule::Cyclic).eval()?.as_slice(), [10, 200, 30]);
/// assert_eq!(Product::new(a, a).batch_rule(BatchRule::Summed).eval()?.as_slice(), [14]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum BatchRule {
    /// The leading axes broadcast against each other, as in NumPy.
    #[default]
    Broadcast,
    /// Marian's older rule, for operands of rank 2 or 3: the output has as many items as the
    /// longer batch, and item `i` multiplies `A[i % a_items]` by `B[i % b_items]`.
    Cyclic,
    /// For operands of rank 2 or 3: the batches broadcast, and all products are summed into one
    /// matrix.
    Summed,
}

/// The right operand.
#[derive(Clone, Copy)]
pub(crate) enum Right<'a, T> {
    View(TensorRef<'a, T>),
    Packed(&'a Shared<Panels<T>>),
}

impl<T> Right<'_, T> {
    fn shape(&self) -> &[usize] {
        match self {
            Self::View(view) => view.shape(),
            Self::Packed(panels) => &panels.shape,
        }
    }

    fn strides(&self) -> &[isize] {
        match self {
            Self::View(view) => view.strides(),
            Self::Packed(panels) => &panels.strides,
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

/// A product of views, not yet checked.
#[derive(Clone, Copy)]
pub(crate) struct ViewProduct<'a, T: Stored> {
    pub a: TensorRef<'a, T>,
    pub b: Right<'a, T>,
    /// Without one, `beta` scales the output itself.
    pub input: Option<TensorRef<'a, T>>,
    pub bias: Option<TensorRef<'a, T>>,
    pub alpha: T::Wide,
    /// Unless set, one with an input and zero without.
    pub beta: Option<T::Wide>,
    pub relu: bool,
    pub rule: BatchRule,
}

/// An operand as a batch of matrices. A vector is a single row or column.
struct Matrices<'a> {
    batch_shape: &'a [usize],
    batch_strides: &'a [isize],
    /// The length and stride of the axis that is not summed over; a vector has none.
    free: Option<(usize, isize)>,
    depth: (usize, isize),
    depth_axis: usize,
}

impl<'a> Matrices<'a> {
    /// `shape` has at least one axis.
    fn new(operand: Operand, shape: &'a [usize], strides: &'a [isize]) -> Self {
        let (batch_rank, last) = (shape.len().saturating_sub(2), shape.len() - 1);
        let (free_axis, depth_axis) =
            if operand == Operand::A { (batch_rank, last) } else { (last, batch_rank) };
        Self {
            batch_shape: &shape[..batch_rank],
            batch_strides: &strides[..batch_rank],
            free: (free_axis != depth_axis).then(|| (shape[free_axis], strides[free_axis])),
            depth: (shape[depth_axis], strides[depth_axis]),
            depth_axis,
        }
    }

    /// The length and stride of the batch axis that has `inside` others after it.
    fn batch_axis(&self, inside: usize) -> (usize, isize) {
        let axis = self.batch_shape.len().checked_sub(inside + 1);
        axis.map_or((1, 0), |axis| (self.batch_shape[axis], self.batch_strides[axis]))
    }
}

/// Two operands that fit each other.
struct Pairing<'a> {
    a: Matrices<'a>,
    b: Matrices<'a>,
    /// The shape of the result, and how many of its axes are the batch's.
    shape: [usize; MAX_RANK],
    rank: usize,
    batch_rank: usize,
    /// The length of the batch that is summed over, or one.
    summed: usize,
}

impl<'a, T: Stored> ViewProduct<'a, T> {
    fn pair(&self) -> Result<Pairing<'_>, Error> {
        let (a_shape, b_shape) = (self.a.shape(), self.b.shape());
        let (min, max) = if self.rule == BatchRule::Broadcast { (1, MAX_RANK) } else { (2, 3) };
        validate::rank(Operand::A, a_shape, min, max)?;
        validate::rank(Operand::B, b_shape, min, max)?;
        let a = Matrices::new(Operand::A, a_shape, self.a.strides());
        let b = Matrices::new(Operand::B, b_shape, self.b.strides());
        let mismatch =
            |axis| validate::mismatch((Operand::B, b_shape), axis, (Operand::A, a_shape));
        if a.depth.0 != b.depth.0 {
            return Err(mismatch(b.depth_axis));
        }

        let (mut shape, mut batch_rank) = match (self.rule, a.batch_shape, b.batch_shape) {
            (BatchRule::Cyclic, &[left @ 1..=usize::MAX], &[right @ 1..=usize::MAX]) => {
                ([left.max(right); MAX_RANK], 1)
            }
            (_, left, right) => broadcast_shapes(left, right).map_err(mismatch)?,
        };
        let mut summed = 1;
        if self.rule == BatchRule::Summed {
            (summed, batch_rank) = (shape[0], 0);
        }
        let mut rank = batch_rank;
        for (len, _) in [a.free, b.free].into_iter().flatten() {
            shape[rank] = len;
            rank += 1;
        }
        Ok(Pairing { a, b, shape, rank, batch_rank, summed })
    }

    /// The shape of the result, and its rank.
    pub fn result_shape(&self) -> Result<([usize; MAX_RANK], usize), Error> {
        self.pair().map(|pairing| (pairing.shape, pairing.rank))
    }

    pub fn beta(&self) -> T::Wide {
        self.beta.unwrap_or(if self.input.is_some() { Number::ONE } else { Number::ZERO })
    }

    /// The problem of writing this product to `output`.
    pub fn problem(&self, output: &TensorMut<'_, T>) -> Result<Problem<T::Wide>, Error> {
        let Pairing { a, b, shape, rank, batch_rank, summed } = self.pair()?;
        let shape = &shape[..rank];
        validate::same_shape(Operand::Output, output.shape(), shape)?;
        if self.relu && T::Wide::IS_COMPLEX {
            return Err(Error::Unsupported { reason: "ReLU is not defined for complex elements" });
        }
        let spread = |operand, view: Option<TensorRef<'_, T>>| {
            view.map(|view| view.geometry().broadcast(operand, shape)).transpose()
        };
        let (input, bias) =
            (spread(Operand::Input, self.input)?, spread(Operand::Bias, self.bias)?);

        // An axis of the result, given how A and B move along it.
        let result_axis = |axis: usize, a, b| {
            let stride = |geometry: &Geometry| geometry.strides()[axis];
            let c = output.strides()[axis];
            let (input, bias) = (input.as_ref().map_or(c, stride), bias.as_ref().map_or(0, stride));
            Axis { len: shape[axis], strides: Strides { a, b, c, input, bias } }
        };
        let rows = a.free.map_or(Axis::UNIT, |(_, stride)| result_axis(batch_rank, stride, 0));
        let cols = b.free.map_or(Axis::UNIT, |(_, stride)| result_axis(rank - 1, 0, stride));
        let depth = Axis { len: a.depth.0, strides: Strides::in_place(a.depth.1, b.depth.1, 0) };
        let epilogue = Epilogue {
            alpha: self.alpha,
            beta: self.beta(),
            bias: self.bias.is_some(),
            relu: self.relu,
        };
        let mut problem = Problem::new(rows, cols, depth, epilogue);
        if let Right::Packed(panels) = self.b {
            problem.packed_for = Some(panels.isa);
        }

        let mut axes = [Axis::UNIT; MAX_RANK - 2];
        for (inside, axis) in axes[..batch_rank].iter_mut().enumerate() {
            let (a_stride, b_stride) = (a.batch_axis(inside).1, b.batch_axis(inside).1);
            *axis = result_axis(batch_rank - 1 - inside, a_stride, b_stride);
        }
        let ((a_items, a_stride), (b_items, b_stride)) = (a.batch_axis(0), b.batch_axis(0));
        if self.rule == BatchRule::Cyclic && a_items != b_items && a_items.min(b_items) > 1 {
            problem.batch = cycle(axes[0], a_items, b_items);
        } else {
            problem.repeat_along(&mut axes[..batch_rank]);
        }
        problem.sum_along(Axis { len: summed, strides: Strides::in_place(a_stride, b_stride, 0) });
        problem.orient();
        Ok(problem)
    }

    /// Checks the product, and ties it to its operands and to `output`.
    pub fn check(&self, mut output: TensorMut<'a, T>) -> Result<Checked<'a, T>, Error> {
        let problem = self.problem(&output)?;
        let c = output.as_mut_ptr().cast_const();
        let pointers = Pointers {
            a: self.a.as_ptr(),
            b: match self.b {
                Right::View(view) => view.as_ptr(),
                Right::Packed(panels) => panels.as_ptr(),
            },
            c,
            input: self.input.map_or(c, |input| input.as_ptr()),
            bias: self.bias.map_or(core::ptr::null(), |bias| bias.as_ptr()),
        };
        Ok(Checked::new(problem, Source::Strided(pointers)))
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
