//! What a kernel is told about a product.

use super::{Terms, epilogue::Linear};
use crate::{
    number::Number,
    problem::{Problem, Strides},
};

/// A product as kernels see it, without its rows, columns and pointers.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KernelArgs<L> {
    /// At least one.
    pub depth: usize,
    pub row: Strides,
    /// With `packed`, that of B holds only from panel to panel.
    pub col: Strides,
    /// Along the depth.
    pub step: Strides,
    pub item: Strides,
    /// B lies in panels.
    pub packed: bool,
    pub linear: Linear<L>,
    pub prefetch: Prefetch,
    /// Only [`Tiles`](super::Tiles) take any.
    pub terms: Terms,
}

impl<L: Number> KernelArgs<L> {
    /// For all of the depth of `problem`, on its operands as they lie.
    #[cfg_attr(optimised, inline(always))]
    pub fn new(problem: &Problem<L>, prefetch: Prefetch) -> Self {
        let mut col = problem.cols.strides;
        if !problem.epilogue.reads_input() {
            col.input = 0;
        }
        Self {
            depth: problem.depth.len,
            row: problem.rows.strides,
            col,
            step: problem.depth.strides,
            item: problem.batch.inner.strides,
            packed: problem.packed_for.is_some(),
            linear: Linear::new(&problem.epilogue, problem.conjugate_b),
            prefetch,
            terms: Terms::NONE,
        }
    }

    /// The same product without its epilogue, into rows of sums that have these strides between
    /// items and between rows.
    pub fn into_scratch(mut self, [item, row]: [usize; 2]) -> Self {
        for (strides, c) in [(&mut self.item, item), (&mut self.row, row), (&mut self.col, 1)] {
            *strides = Strides::in_place(strides.a, strides.b, c as isize);
        }
        self.linear = self.linear.bare();
        self
    }

    /// A row of C is contiguous, and a row of each addend is contiguous or one repeated value.
    #[cfg_attr(optimised, inline(always))]
    pub fn has_contiguous_output(&self) -> bool {
        self.col.c == 1 && matches!((self.col.input, self.col.bias), (0 | 1, 0 | 1))
    }

    /// Vectors can run along the rows of B and of the output.
    #[cfg_attr(optimised, inline(always))]
    pub fn has_contiguous_rows(&self) -> bool {
        self.has_contiguous_output() && (self.packed || self.col.b == 1)
    }

    /// Vectors can run along k.
    #[cfg_attr(optimised, inline(always))]
    pub fn has_contiguous_depth(&self) -> bool {
        self.step.a == 1 && self.step.b == 1 && !self.packed
    }

    /// Vectors can run along the batch.
    #[cfg_attr(optimised, inline(always))]
    pub fn has_interleaved_items(&self) -> bool {
        matches!(self.item, Strides { a: 1, b: 1, c: 1, input: 0 | 1, bias: 0 | 1, .. })
            && !self.packed
    }

    /// The epilogue has no more than alpha, and an input that lies like C.
    #[cfg_attr(optimised, inline(always))]
    pub fn has_simple_epilogue(&self) -> bool {
        !self.linear.has_bias() && self.is_simple_but_for_bias()
    }

    /// The same, but there may be a bias that is one contiguous row.
    #[cfg_attr(optimised, inline(always))]
    pub fn is_simple_but_for_a_row(&self) -> bool {
        self.is_simple_but_for_bias() && (!self.linear.has_bias() || self.col.bias == 1)
    }

    /// The same, but there may be any bias that all rows and items share.
    #[cfg_attr(optimised, inline(always))]
    pub fn is_simple_but_for_bias(&self) -> bool {
        let like_c = |strides: &Strides| strides.input == strides.c;
        !self.linear.conjugates()
            && (!self.linear.has_bias() || [self.row.bias, self.item.bias] == [0; 2])
            && (!self.linear.reads_input()
                || (like_c(&self.row) && like_c(&self.col) && like_c(&self.item)))
    }
}

/// How far beyond the elements in use a kernel asks for cache lines, in elements.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Prefetch {
    pub a: isize,
    pub b: isize,
    pub c: isize,
    /// Whether tiles ask for A and C, which costs a shallow one more than it gains.
    pub rows: bool,
    /// How many cache lines of each row of A a tile asks for.
    pub a_lines: usize,
    /// Every this many steps along k, or never if zero, it asks for a row of B for each of its rows
    /// of C. A period of m shares out all of B among a column of tiles.
    pub period: usize,
}

/// A rectangle of each item's output.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Area {
    pub top: usize,
    pub bottom: usize,
    pub left: usize,
    pub right: usize,
}

impl Area {
    #[cfg_attr(optimised, inline(always))]
    pub fn whole(rows: usize, cols: usize) -> Self {
        Self { top: 0, bottom: rows, left: 0, right: cols }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn rows(&self) -> usize {
        self.bottom - self.top
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn cols(&self) -> usize {
        self.right - self.left
    }
}
