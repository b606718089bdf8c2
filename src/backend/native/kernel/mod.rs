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
mod tile;

pub(super) use dot::Dots;
pub(super) use pack::Pack;
pub(super) use tile::Tiles;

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
}

impl<L> Block<L> {
    /// A row of C is contiguous, and a row of each addend is contiguous or one repeated value.
    #[inline(always)]
    pub fn has_contiguous_rows(&self) -> bool {
        self.col.c == 1 && matches!((self.col.input, self.col.bias), (0 | 1, 0 | 1))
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
