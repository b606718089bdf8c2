//! NumPy's shape rules for two factors, and the other ways to pair their batches.

use crate::{
    error::{Error, Operand},
    view::{MAX_RANK, geometry::broadcast_shapes, validate},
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

/// An operand as a batch of matrices. A vector is a single row or column.
pub(super) struct Matrices<'a> {
    batch_shape: &'a [usize],
    batch_strides: &'a [isize],
    /// The length and stride of the axis that is not summed over; a vector has none.
    pub free: Option<(usize, isize)>,
    pub depth: (usize, isize),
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
    pub fn batch_axis(&self, inside: usize) -> (usize, isize) {
        let axis = self.batch_shape.len().checked_sub(inside + 1);
        axis.map_or((1, 0), |axis| (self.batch_shape[axis], self.batch_strides[axis]))
    }
}

/// Two operands that fit each other.
pub(super) struct Pairing<'a> {
    pub a: Matrices<'a>,
    pub b: Matrices<'a>,
    /// The shape of the result, and how many of its axes are the batch's.
    pub shape: [usize; MAX_RANK],
    pub rank: usize,
    pub batch_rank: usize,
    /// The length of the batch that is summed over, or one.
    pub summed: usize,
}

impl<'a> Pairing<'a> {
    /// For the shape and the strides of each.
    pub fn new(
        (a_shape, a_strides): (&'a [usize], &'a [isize]),
        (b_shape, b_strides): (&'a [usize], &'a [isize]),
        rule: BatchRule,
    ) -> Result<Self, Error> {
        let (min, max) = if rule == BatchRule::Broadcast { (1, MAX_RANK) } else { (2, 3) };
        validate::rank(Operand::A, a_shape, min, max)?;
        validate::rank(Operand::B, b_shape, min, max)?;
        let a = Matrices::new(Operand::A, a_shape, a_strides);
        let b = Matrices::new(Operand::B, b_shape, b_strides);
        let mismatch =
            |axis| validate::mismatch((Operand::B, b_shape), axis, (Operand::A, a_shape));
        if a.depth.0 != b.depth.0 {
            return Err(mismatch(b.depth_axis));
        }

        let (mut shape, mut batch_rank) = match (rule, a.batch_shape, b.batch_shape) {
            (BatchRule::Cyclic, &[left @ 1..=usize::MAX], &[right @ 1..=usize::MAX]) => {
                ([left.max(right); MAX_RANK], 1)
            }
            (_, left, right) => broadcast_shapes(left, right).map_err(mismatch)?,
        };
        let mut summed = 1;
        if rule == BatchRule::Summed {
            (summed, batch_rank) = (shape[0], 0);
        }
        let mut rank = batch_rank;
        for (len, _) in [a.free, b.free].into_iter().flatten() {
            shape[rank] = len;
            rank += 1;
        }
        Ok(Self { a, b, shape, rank, batch_rank, summed })
    }
}
