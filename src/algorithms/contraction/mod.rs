//! Contractions that are no strided product, or a slow one.
//!
//! Every loop is cut into pieces, and a piece of each makes a *block*. The block's elements of A
//! and of B are gathered into two plain matrices, which the dense engine multiplies. Its sums go
//! straight to the output, or stay in scratch memory until all of the depth is added and are then
//! scattered. A block is a rectangle in every operand, so that the copies are transpositions of
//! whole cache lines, whichever axis has an operand's unit stride.

mod block;
mod cost;
mod driver;
mod method;
mod rearrange;
mod select;

use alloc::vec::Vec;

use driver::Driver;
pub(crate) use driver::Gatherable;
pub(crate) use method::{Contracted, choose};

use crate::problem::contraction::{Contraction, MOST_LOOPS, Role};

/// A number for each loop of a contraction.
type PerLoop = [usize; MOST_LOOPS];

/// How a contraction is cut. The bits of the result follow from it.
#[derive(Clone, Debug)]
pub(crate) struct Blocking<W> {
    contraction: Contraction<W>,
    /// Of a whole block. The last piece of a loop may be shorter.
    lens: PerLoop,
    /// The sums are formed in scratch memory. Otherwise a block has all of the depth.
    is_staged: bool,
    /// The loops of the output, from the inside out. The larger copy stays for longest.
    order: Vec<usize>,
    /// Of each block of the output. With more than one, they are formed in a round of their own.
    pub partial_sums: usize,
    cycles: f32,
}

impl<W> Blocking<W> {
    pub fn contraction(&self) -> &Contraction<W> {
        &self.contraction
    }

    /// Text for diagnosis.
    pub fn name(&self) -> &'static str {
        if self.is_staged { "staged: gathered blocks" } else { "gathered blocks" }
    }

    /// Into how many blocks the output is cut.
    pub fn blocks(&self) -> usize {
        self.order.iter().map(|&index| self.pieces(index)).product()
    }

    /// Into how many blocks the depth is cut.
    fn depth_blocks(&self) -> usize {
        self.loops_of(Role::Depth).map(|index| self.pieces(index)).fold(1, usize::saturating_mul)
    }

    /// The rows, columns and depth of a whole block.
    pub fn shape(&self) -> [usize; 3] {
        [Role::Row, Role::Col, Role::Depth].map(|role| self.side(role, &self.lens))
    }

    /// Roughly what it takes on one core.
    pub fn cycles(&self) -> f32 {
        self.cycles
    }

    fn pieces(&self, index: usize) -> usize {
        self.contraction.loops[index].axis.len.div_ceil(self.lens[index])
    }

    fn loops_of(&self, role: Role) -> impl Iterator<Item = usize> + Clone {
        let loops = &self.contraction.loops;
        (0..loops.len()).filter(move |&index| loops[index].role == role)
    }

    /// The steps that a block with these lengths takes along all loops of `role`.
    fn side(&self, role: Role, lens: &PerLoop) -> usize {
        self.loops_of(role).map(|index| lens[index]).product()
    }
}
