//! A chain of three factors: two products, of which the first makes the second's A.

use core::{cmp::Reverse, ptr};

use super::{
    Addends, Axis, Epilogue, Pointers, Problem, ProductOptions, Strides, options::ResultAxes,
};
use crate::{
    error::{Error, Operand},
    number::{Number, Stored},
    view::{
        MAX_RANK, TensorMut, TensorRef,
        geometry::{Geometry, broadcast_shapes},
        validate,
        walk::Nest,
    },
};

const FACTORS: [Operand; 3] = [Operand::A, Operand::B, Operand::C];

/// The pointers of both products. Those of the intermediate are null.
pub(crate) type Origins<T> = [Pointers<T>; 2];

/// A chain of views, not yet checked.
#[derive(Clone, Copy)]
pub(crate) struct ViewChain<'a, T: Stored> {
    pub a: TensorRef<'a, T>,
    /// Without one, it is the output.
    pub b: Option<TensorRef<'a, T>>,
    pub c: TensorRef<'a, T>,
    pub addends: Addends<'a, T>,
    pub options: ProductOptions<T::Wide>,
    pub conjugate_c: bool,
}

/// `(A B) C`, without its pointers. `A (B C)` is held as its transpose, `(C' B') A'`.
///
/// An axis has the strides of both products, but for those of the intermediate, which are zero.
pub(crate) struct ChainProblem<W> {
    pub rows: Axis<[Strides; 2]>,
    /// The depth of the first product.
    inner: Axis,
    /// Its columns, which are the depth of the second.
    pub middle: Axis<[Strides; 2]>,
    cols: Axis,
    pub batch: Nest<[Strides; 2], { MAX_RANK - 2 }>,
    epilogue: Epilogue<W>,
    conjugate: [bool; 3],
    /// B is the output, so all of an item's first product must come before its second.
    pub is_in_place: bool,
}

impl<'a, T: Stored> ViewChain<'a, T> {
    /// The shape of the result, and its rank, for a B of this shape.
    fn result_shape(&self, b: &[usize]) -> Result<([usize; MAX_RANK], usize), Error> {
        let shapes = [self.a.shape(), b, self.c.shape()];
        for (operand, shape) in FACTORS.into_iter().zip(shapes) {
            validate::rank(operand, shape, 2, MAX_RANK)?;
        }
        let [a, b, c] = shapes.map(|shape| shape.split_at(shape.len() - 2));
        let mismatch = |right: usize, axis, left: usize| {
            validate::mismatch((FACTORS[right], shapes[right]), axis, (FACTORS[left], shapes[left]))
        };
        if a.1[1] != b.1[0] {
            return Err(mismatch(1, b.0.len(), 0));
        } else if b.1[1] != c.1[0] {
            return Err(mismatch(2, c.0.len(), 1));
        }
        let (batch, rank) = broadcast_shapes(a.0, b.0).map_err(|axis| mismatch(1, axis, 0))?;
        broadcast_shapes(b.0, c.0).map_err(|axis| mismatch(2, axis, 1))?;
        let (mut shape, rank) =
            broadcast_shapes(&batch[..rank], c.0).map_err(|axis| mismatch(2, axis, 0))?;
        shape[rank..rank + 2].copy_from_slice(&[a.1[0], c.1[1]]);
        Ok((shape, rank + 2))
    }

    /// The same for a result that does not exist yet.
    pub fn new_shape(&self) -> Result<([usize; MAX_RANK], usize), Error> {
        let reason = "B is `InPlace`, but a new tensor holds nothing to work on";
        self.result_shape(self.b.ok_or(Error::Unsupported { reason })?.shape())
    }

    /// The problem of writing this chain to `output`, and where its operands start.
    pub fn check(
        &self,
        output: TensorMut<'a, T>,
    ) -> Result<(ChainProblem<T::Wide>, Origins<T>), Error> {
        let b = *self.b.as_ref().map_or(output.geometry(), TensorRef::geometry);
        let (shape, rank) = self.result_shape(b.shape())?;
        let result = ResultAxes::new(&self.addends, &output, &shape[..rank])?;

        let (mut factors, mut sides) =
            ([*self.a.geometry(), b, *self.c.geometry()], [rank - 2, rank - 1]);
        let mut conjugate =
            [self.options.conjugate[0], self.options.conjugate[1], self.conjugate_c];
        let mut ends = [self.a.as_ptr(), self.c.as_ptr()];
        if is_cheaper_from_the_right(&factors, output.geometry()) {
            factors = factors.map(Geometry::transposed);
            factors.reverse();
            sides.reverse();
            conjugate.reverse();
            ends.reverse();
        }
        let axis = |factor: usize, inside: usize| factors[factor].axis_from_end(inside);
        let pair = |len, strides| Axis { len, strides };
        let first = |a, b| Strides::in_place(a, b, 0);

        let batch = (2..rank).map(|inside| {
            let second = result.axis(rank - 1 - inside, 0, axis(2, inside).1);
            pair(second.len, [first(axis(0, inside).1, axis(1, inside).1), second.strides])
        });
        // Items are taken together along the first, which should therefore not be very short.
        let batch = Nest::reordered(batch, |axis| {
            (Reverse(axis.len.min(16)), axis.strides[1].c.unsigned_abs())
        });

        let rows = result.axis(sides[0], 0, 0);
        let problem = ChainProblem {
            rows: pair(rows.len, [first(axis(0, 1).1, 0), rows.strides]),
            inner: Axis { len: axis(0, 0).0, strides: first(axis(0, 0).1, axis(1, 1).1) },
            middle: pair(axis(1, 0).0, [first(0, axis(1, 0).1), first(0, axis(2, 1).1)]),
            cols: result.axis(sides[1], 0, axis(2, 0).1),
            batch,
            epilogue: self.options.epilogue(&self.addends)?,
            conjugate,
            is_in_place: self.b.is_none(),
        };
        let second = self.addends.pointers(ptr::null(), ends[1], output);
        let b = self.b.map_or(second.c, |b| b.as_ptr());
        Ok((problem, [Pointers::in_place(ends[0], b, ptr::null_mut()), second]))
    }
}

/// Whether `A (B C)` has fewer multiply-adds, or as many and is faster.
fn is_cheaper_from_the_right([a, b, c]: &[Geometry; 3], output: &Geometry) -> bool {
    let [m, j, k, n] =
        [(a, 1), (b, 1), (c, 1), (c, 0)].map(|(view, inside)| view.axis_from_end(inside).0 as f64);
    let is_shared = |view: &Geometry| (2..MAX_RANK).all(|inside| view.axis_from_end(inside).1 == 0);
    let items: f64 = (2..MAX_RANK).map(|inside| output.axis_from_end(inside).0 as f64).product();
    // A product of two factors that all items share is kept from one to the next.
    let share = |left, right| if is_shared(left) && is_shared(right) { items.recip() } else { 1.0 };
    let from_the_left = share(a, b) * m * j * k + m * k * n;
    let from_the_right = share(b, c) * j * k * n + m * j * n;
    let [row, col] = [1, 0].map(|inside| output.axis_from_end(inside).1.unsigned_abs());
    // With the factor along the output's unit stride shared, its product is one tall one. That is
    // better done first, where no addend keeps the items apart.
    let folds = !is_shared(b) && is_shared(if row < col { a } else { c });
    from_the_right < from_the_left || (from_the_right == from_the_left && (row < col) != folds)
}

impl<W: Number> ChainProblem<W> {
    /// There is no element to write.
    pub fn is_empty(&self) -> bool {
        self.rows.len == 0 || self.cols.len == 0 || self.batch.count() == 0
    }

    /// No factor plays a part, and none must be read.
    pub fn lacks_product(&self) -> bool {
        self.epilogue.alpha == W::ZERO || self.inner.len == 0 || self.middle.len == 0
    }

    /// The first product is the same for all items.
    pub fn shares_first(&self) -> bool {
        self.batch.iter().all(|axis| axis.strides[0] == Strides::ZERO)
    }

    /// Items lie side by side in the output, and so should in the intermediate.
    pub fn is_interleaved(&self) -> bool {
        self.batch[0].strides[1].c == 1
    }

    fn is_column_major(&self) -> bool {
        self.rows.strides[1].c == 1
    }

    /// The rows and the columns of an item's output.
    pub fn shape(&self) -> [usize; 2] {
        [self.rows.len, self.cols.len]
    }

    /// The two products for some items and rows, through an intermediate without gaps.
    pub fn products(&self, [items, rows]: [usize; 2]) -> [Problem<W>; 2] {
        let (batch, k) = (self.batch[0], if self.lacks_product() { 0 } else { self.middle.len });
        let is_shared = batch.strides[0] == Strides::ZERO;
        let [item, row, step] = match (is_shared, self.is_interleaved()) {
            (true, _) => [0, k, 1],
            (false, true) => [1, k * items, items],
            (false, false) if self.is_column_major() => [rows * k, 1, rows],
            (false, false) => [rows * k, k, 1],
        }
        .map(|stride| stride as isize);

        let writes = |axis: Axis<[Strides; 2]>, len, c| Axis {
            len,
            strides: Strides { c, input: c, ..axis.strides[0] },
        };
        let reads = |axis: Axis<[Strides; 2]>, len, a| Axis {
            len,
            strides: Strides { a, ..axis.strides[1] },
        };
        let mut first = Problem::new(
            writes(self.rows, rows, row),
            writes(self.middle, k, step),
            self.inner,
            Epilogue::IDENTITY,
        );
        first.repeat_once(writes(batch, if is_shared { 1 } else { items }, item));
        let mut second = Problem::new(
            reads(self.rows, rows, row),
            self.cols,
            reads(self.middle, k, step),
            self.epilogue,
        );
        second.repeat_once(reads(batch, items, item));
        [first.conjugate_a, first.conjugate_b, second.conjugate_b] = self.conjugate;
        first.orient();
        second.orient();
        [first, second]
    }
}
