//! A contraction: a product with any number of loops of each kind.

use alloc::vec::Vec;
use core::cmp::Reverse;

use super::{
    Axis, BatchRule, Epilogue, Problem, Strides, ViewProduct, equation::Equation,
    options::ResultAxes,
};
use crate::{
    error::{Error, Operand},
    number::{Number, Stored},
    view::{MAX_RANK, TensorMut, validate},
};

/// Each loop comes from an axis of A or of B, unless one is cut in two where there is room.
pub(crate) const MOST_LOOPS: usize = 2 * MAX_RANK;

/// Which operands move along a loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Role {
    /// B and C.
    Col,
    /// A and C.
    Row,
    /// All three.
    Batch,
    /// A and B.
    Depth,
    /// A alone, which can be summed along it before the product.
    LoneA,
    LoneB,
}

impl Role {
    pub const COUNT: usize = 6;

    pub fn is_kept(self) -> bool {
        self <= Self::Batch
    }

    fn of(strides: Strides, is_kept: bool) -> Self {
        match (is_kept, strides.a, strides.b) {
            (true, _, 0) => Self::Row,
            (true, 0, _) => Self::Col,
            (true, ..) => Self::Batch,
            (false, _, 0) => Self::LoneA,
            (false, 0, _) => Self::LoneB,
            (false, ..) => Self::Depth,
        }
    }

    fn swapped(self) -> Self {
        match self {
            Self::Col => Self::Row,
            Self::Row => Self::Col,
            Self::LoneA => Self::LoneB,
            Self::LoneB => Self::LoneA,
            shared => shared,
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Loop {
    pub role: Role,
    pub axis: Axis,
}

/// A contraction without its pointers. It is turned as a [`Problem`] is: C's shortest stride among
/// the rows and columns runs along a column.
#[derive(Clone, Debug)]
pub(crate) struct Contraction<W> {
    /// By role, and then from the inside out. None has length one, or continues another.
    pub loops: Vec<Loop>,
    pub epilogue: Epilogue<W>,
    pub conjugate: [bool; 2],
    /// A is the caller's B, and B the caller's A.
    pub transposed: bool,
}

impl<T: Stored> ViewProduct<'_, T> {
    fn equation(&self, text: &str) -> Result<Equation, Error> {
        let (a, b) = (&self.a, &self.b);
        Equation::new(text, [(a.shape(), a.strides()), (b.shape(), b.strides())])
    }

    /// The shape of the result, if the operands are paired by `equation`.
    pub fn contracted_shape(&self, equation: &str) -> Result<Vec<usize>, Error> {
        Ok(self.equation(equation)?.shape())
    }

    /// The problem of writing to `output` what `equation` makes of A and of B, which is a view.
    pub fn contraction(
        &self,
        equation: &str,
        output: &TensorMut<'_, T>,
    ) -> Result<Contraction<T::Wide>, Error> {
        let equation = self.equation(equation)?;
        let shape = equation.shape();
        validate::rank(Operand::Output, &shape, 0, MAX_RANK)?;
        if self.options.rule != BatchRule::Broadcast || self.options.is_batch_invariant {
            let reason = "a contraction has no batch rule, and cannot be batch-invariant";
            return Err(Error::Unsupported { reason });
        }
        let result = ResultAxes::new(&self.addends, output, &shape)?;

        let kept = equation
            .kept
            .iter()
            .enumerate()
            .map(|(axis, index)| (result.axis(axis, index.strides[0], index.strides[1]), true));
        let summed = equation.summed.iter().map(|index| {
            let strides = Strides::in_place(index.strides[0], index.strides[1], 0);
            (Axis { len: index.len, strides }, false)
        });
        let loops = kept.chain(summed).filter(|(axis, _)| axis.len != 1);
        let loops =
            loops.map(|(axis, is_kept)| Loop { role: Role::of(axis.strides, is_kept), axis });
        let mut contraction = Contraction {
            loops: loops.collect(),
            epilogue: self.options.epilogue(&self.addends)?,
            conjugate: self.options.conjugate,
            transposed: false,
        };
        contraction.orient();
        contraction.merge();
        Ok(contraction)
    }
}

impl<W: Number> Contraction<W> {
    fn orient(&mut self) {
        let sides = self.loops.iter().filter(|each| each.role < Role::Batch);
        let innermost = sides.min_by_key(|each| each.axis.strides.c.unsigned_abs());
        self.transposed = innermost.is_some_and(|each| each.role == Role::Row);
        if self.transposed {
            self.conjugate.reverse();
            for Loop { role, axis } in &mut self.loops {
                *role = role.swapped();
                axis.strides.swap_factors();
            }
        }
    }

    /// Sorts the loops, and joins those that continue each other.
    pub fn merge(&mut self) {
        self.loops.sort_unstable_by_key(|&Loop { role, axis: Axis { strides, .. } }| {
            (role, [strides.c, strides.a, strides.b].map(isize::unsigned_abs))
        });
        self.loops
            .dedup_by(|outer, inner| inner.role == outer.role && inner.axis.absorb(outer.axis));
    }

    /// A sum has no terms, or there is no element to write, or alpha is zero.
    pub fn lacks_product(&self) -> bool {
        self.epilogue.alpha == W::ZERO || self.loops.iter().any(|each| each.axis.len == 0)
    }

    /// Which loops would be the columns, the rows, the depth and the summed batch of a [`Problem`].
    pub fn sides(&self) -> [Option<usize>; 4] {
        let having = |wanted: fn(Role) -> bool| {
            (0..self.loops.len()).filter(move |&index| wanted(self.loops[index].role))
        };
        let axis = |index: usize| self.loops[index].axis;
        let steps = |wanted| having(wanted).map(|index| axis(index).len as f32).product::<f32>();
        // The columns are C's innermost. But if that is short and B is the larger, they are B's.
        let b_is_larger = steps(|role| !role.is_kept()) > 2.0 * steps(|role| role == Role::Row);
        let col = having(|role| role == Role::Col).next().map(|first| {
            let is_better = |&col: &usize| axis(col).strides.b == 1 && axis(col).len >= 8;
            let mut others = having(|role| role == Role::Col).filter(is_better);
            others.next().filter(|_| b_is_larger && axis(first).len < 8).unwrap_or(first)
        });
        // Past a few tiles, more rows gain less than rows that lie close together.
        let row =
            having(|role| role == Role::Row).min_by_key(|&row| Reverse(axis(row).len.min(16)));
        // Likewise, a long sum gains less than one that uses whole cache lines of a factor.
        let depth = having(|role| !role.is_kept()).min_by_key(|&depth| {
            let Axis { len, strides } = axis(depth);
            Reverse((len >= 16 && (strides.a == 1 || strides.b == 1), len))
        });
        [col, row, depth, having(|role| !role.is_kept()).find(|&other| Some(other) != depth)]
    }

    /// A [`Problem`] has room for two summed loops.
    pub fn is_one_product(&self) -> bool {
        self.lacks_product() || self.loops.iter().filter(|each| !each.role.is_kept()).count() <= 2
    }

    /// It is a batch of matrices that each lie in rows or in columns, as the engine is made for.
    pub fn is_matrices(&self) -> bool {
        let is_side = |each: &&Loop| each.role != Role::Batch;
        let has_unit = |stride: fn(&Strides) -> isize| {
            self.loops.iter().filter(is_side).any(|each| stride(&each.axis.strides) == 1)
        };
        self.loops.windows(2).all(|pair| pair[0].role != pair[1].role)
            && self.loops.iter().all(|each| each.role <= Role::Depth)
            && (has_unit(|strides| strides.a)
                && has_unit(|strides| strides.b)
                && has_unit(|strides| strides.c))
    }

    /// The same as a batch of products, for a contraction that [is one](Self::is_one_product).
    pub fn as_product(&self) -> Problem<W> {
        debug_assert!(self.is_one_product());
        let sides = self.sides();
        let [cols, rows, mut depth, summed] =
            sides.map(|side| side.map_or(Axis::UNIT, |index| self.loops[index].axis));
        if self.lacks_product() {
            depth.len = 0;
        }
        let mut problem = Problem::new(rows, cols, depth, self.epilogue);
        [problem.conjugate_a, problem.conjugate_b] = self.conjugate;
        problem.transposed = self.transposed;
        let rest = self.loops.iter().enumerate();
        let rest =
            rest.filter(|(index, each)| each.role.is_kept() && !sides.contains(&Some(*index)));
        problem.repeat_along(&mut rest.map(|(_, each)| each.axis).collect::<Vec<_>>());
        if !self.lacks_product() {
            problem.sum_along(summed);
        }
        problem.orient();
        problem
    }
}
