//! The innermost loops, each written once over [`Simd`](super::simd::Simd).
//!
//! Every kernel runs the loop over a batch itself, and none touches memory outside its operands.
//! Ragged edges need no masks: the last vector of a row is moved back until it ends with the row,
//! and computes a few elements a second time, to the same bits.

// Indexed loops over constant ranges unroll into registers, where closures might stay calls.
#![allow(clippy::needless_range_loop)]

mod dot;
mod finish;
mod pack;
mod resident;
#[allow(dead_code, reason = "only AVX2 has a register for these kernels")]
mod square;
mod tile;
mod transpose;
mod vector;

pub(super) use dot::Dots;
pub(super) use pack::Pack;
pub(super) use resident::Resident;
#[allow(unused_imports, reason = "as for the module")]
pub(super) use square::{Square2, Square4};
pub(super) use tile::Tiles;
pub(super) use transpose::Transpose;
pub(super) use vector::{Dot, Sweep};

use super::simd::{Simd, prefetch};
use crate::{
    number::Number,
    problem::{Epilogue, Pointers, Strides},
};

/// A product as kernels see it, without its rows, columns and pointers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Block<L> {
    /// At least one.
    pub depth: usize,
    pub row: Strides,
    /// With `packed`, that of B holds only from panel to panel.
    pub col: Strides,
    /// Along the depth.
    pub step: Strides,
    pub item: Strides,
    /// B lies in panels: see [`Pack`].
    pub packed: bool,
    pub finish: Finish<L>,
    pub ahead: Ahead,
}

/// How far beyond the elements in use a kernel asks for cache lines, in elements.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Ahead {
    pub a: isize,
    pub b: isize,
    pub c: isize,
    /// Whether tiles ask for rows of A and C too, which costs a shallow one more than it gains.
    pub rows: bool,
    /// With `rows`, how many cache lines of each row of A a tile asks for.
    pub a_lines: usize,
    /// With `rows`, how many rows of B they ask for with each row of C.
    pub b_rows: usize,
}

impl Ahead {
    /// Asks for one line of each operand, for a kernel whose items take about that.
    #[inline(always)]
    fn fetch<L>(&self, [a, b, c]: [*const L; 3]) {
        if self.rows {
            prefetch(a.wrapping_offset(self.a));
            prefetch(b.wrapping_offset(self.b));
            prefetch(c.wrapping_offset(self.c));
        }
    }
}

impl<L: Number<Part = L>> Block<L> {
    /// For a kernel that only copies `depth` rows of B, given B's and C's strides.
    #[inline(always)]
    pub fn for_copy(depth: usize, step: [isize; 2], col: [isize; 2], item: [isize; 2]) -> Self {
        let [step, col, item] = [step, col, item].map(|[b, c]| Strides::in_place(0, b, c));
        let finish = Finish::new(&Epilogue::linear(L::ONE, L::ZERO));
        Self {
            depth,
            row: Strides::ZERO,
            col,
            step,
            item,
            packed: false,
            finish,
            ahead: Ahead::default(),
        }
    }
}

impl<L> Block<L> {
    /// A row of C is contiguous, and a row of each addend is contiguous or one repeated value.
    #[inline(always)]
    pub fn has_contiguous_rows(&self) -> bool {
        self.col.c == 1 && matches!((self.col.input, self.col.bias), (0 | 1, 0 | 1))
    }

    #[inline(always)]
    pub fn reads_input(&self) -> bool {
        self.finish.steps & INPUT != 0
    }

    /// The depth, if all else is as [`Resident`] needs it: A is contiguous along k, and the finish
    /// has only alpha and an input that lies like C.
    #[inline(always)]
    pub fn resident_depth(&self) -> Option<usize> {
        let like_c = |strides: &Strides| strides.input == strides.c;
        let linear = self.finish.steps & !(SCALE | INPUT) == 0
            && (!self.reads_input()
                || (like_c(&self.row) && like_c(&self.col) && like_c(&self.item)));
        (linear && self.step.a == 1).then_some(self.depth)
    }
}

/// An [`Epilogue`] in the form that costs a kernel one test when there is nothing to do.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Finish<L> {
    alpha: L,
    beta: L,
    steps: u8,
}

const SCALE: u8 = 1;
const INPUT: u8 = 2;
const BIAS: u8 = 4;
const RELU: u8 = 8;

impl<L: Number> Finish<L> {
    #[inline(always)]
    pub fn new<W: Number<Part = L>>(epilogue: &Epilogue<W>) -> Self {
        let steps = (u8::from(epilogue.alpha != W::ONE) * SCALE)
            | (u8::from(epilogue.reads_input()) * INPUT)
            | (u8::from(epilogue.bias) * BIAS)
            | (u8::from(epilogue.relu) * RELU);
        Self { alpha: epilogue.alpha.real(), beta: epilogue.beta.real(), steps }
    }

    /// For one of several blocks along the depth. All but the first must be given C as their
    /// input, and only the last adds the bias and activates.
    #[inline]
    pub fn of_block(mut self, first: bool, last: bool) -> Self {
        if !first {
            (self.beta, self.steps) = (L::ONE, self.steps | INPUT);
        }
        if !last {
            self.steps &= !(BIAS | RELU);
        }
        self
    }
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
    #[inline(always)]
    pub fn whole(rows: usize, cols: usize) -> Self {
        Self { top: 0, bottom: rows, left: 0, right: cols }
    }
}

/// A [`Body`] compiled for an instruction set. Its conditions are [`Body::run`]'s.
pub(crate) type Kernel<L> = unsafe fn(&Block<L>, &Pointers<L>, &Area, usize);

/// The source of a kernel, to be inlined into a function that enables its instructions.
pub(super) trait Body<L> {
    /// Does the kernel's work on `area` of each of `items` items, the first of which is `at`.
    ///
    /// # Safety
    /// The processor must have the instruction set. `area` and `items` must not be empty, the
    /// pointers must be valid for all that they and `block` name, and the conditions in the
    /// kernel's own description must hold.
    unsafe fn run(block: &Block<L>, at: &Pointers<L>, area: &Area, items: usize);
}

/// `sum + a * b`, or only the product for the `first` term. That saves zeroing the sums, and a
/// plain product leaves a register port free for the stores of the tile before.
///
/// # Safety
/// The processor must have `S`.
#[inline(always)]
unsafe fn term<S: Simd>(first: bool, a: S, b: S, sum: S) -> S {
    // SAFETY: the caller's promise.
    unsafe { if first { a.mul(b) } else { a.mul_add(b, sum) } }
}
