//! The layout of a packed B: panels of the table's width, each holding all of k, without gaps.

use super::{
    kernel::{Area, Block},
    table::{Lane, Table},
};
use crate::problem::Pointers;

/// The elements that a packed block of `depth` by `cols` takes.
#[inline(always)]
pub(super) fn len<L>(table: &Table<L>, depth: usize, cols: usize) -> usize {
    // A panel's width is a power of two.
    (((cols - 1) | (table.width() - 1)) + 1).saturating_mul(depth)
}

/// Copies the B of `items` items of `block` to `buffer`.
///
/// # Safety
/// The processor must have the instruction set of `table`, which must fit `cols`. Each B must be
/// readable, and `buffer` must have room for [`len`] elements of each.
#[inline(always)]
pub(super) unsafe fn pack<L: Lane>(
    table: &Table<L>,
    block: &Block<L>,
    b: *const L,
    buffer: *mut L,
    cols: usize,
    items: usize,
) {
    let (at, area) = (Pointers::in_place(b, b, buffer), Area::whole(1, cols));
    // SAFETY: the caller's promise, and each kernel's own conditions are tested.
    unsafe {
        if block.step.b == 1 && block.depth * size_of::<L>() >= 16 {
            (table.transpose)(block, &at, &area, items);
        } else {
            let mut copy = Block { packed: true, ..*block };
            copy.step.c = table.width() as isize;
            copy.col.c = block.depth as isize;
            copy.item.c = len(table, block.depth, cols) as isize;
            (table.pack)(&copy, &at, &area, items);
        }
    }
}

/// Gives `block` the strides of the copy that [`pack`] makes. A shared B stays shared.
#[inline(always)]
pub(super) fn read_copy<L>(table: &Table<L>, block: &mut Block<L>, cols: usize) {
    block.packed = true;
    block.step.b = table.width() as isize;
    block.col.b = block.depth as isize;
    if block.item.b != 0 {
        block.item.b = len(table, block.depth, cols) as isize;
    }
}
