//! Plain loops, for any element type and any strides: integers, complex numbers, single columns,
//! and matrices that are too little used to be worth a panel.

use core::{mem, ops::Range};

use super::{
    Block,
    long::{self, LONGEST_RUN},
};
use crate::{
    number::{Number, Stored},
    problem::blocks,
    view::grid::Grid,
};

/// How many sums of a row a gather keeps on the stack.
const SUMS: usize = 64;
/// How many partial sums a single element is formed in, so that no addition waits for the last.
const PARTIAL_SUMS: usize = 4;

/// With the innermost loop along the dense rows.
///
/// # Safety
/// `block.lines` must be rows of `S`. Both dense matrices must be valid in the rows that the block
/// names, over its width.
#[inline(never)]
pub(super) unsafe fn by_rows<T: Stored>(block: &Block<'_, T>, dense: Grid<T>) {
    let block = &block.clone();
    if block.scatters {
        // SAFETY: the caller's promise.
        return unsafe { scatter(block, dense, block.out, block.width) };
    }
    let mut sums = [T::Wide::ZERO; SUMS];
    for row in block.lines.clone() {
        for cols in blocks(0..block.width, SUMS, 0) {
            let sums = &mut sums[..cols.len()];
            // SAFETY: the caller's promise covers this row, its entries and the rows they name.
            unsafe {
                let entries = block.sparse.row(row);
                let alpha = block.alpha_for(&entries);
                let add = |sums: &mut [T::Wide], entries: Range<usize>| {
                    for entry in entries {
                        let (named, value) = block.sparse.entry(entry);
                        let (from, value) = (dense.starting_at(named, cols.start), value.widen());
                        for (col, sum) in sums.iter_mut().enumerate() {
                            *sum = sum.plus(value.times((*from.at(0, col)).widen()));
                        }
                    }
                };
                if entries.len() <= LONGEST_RUN {
                    add(sums, entries);
                } else {
                    for terms in long::partial_sums(entries) {
                        let mut partial = [T::Wide::ZERO; SUMS];
                        add(&mut partial[..cols.len()], terms);
                        sums.iter_mut().zip(partial).for_each(|(sum, part)| *sum = sum.plus(part));
                    }
                }
                for (col, sum) in sums.iter_mut().enumerate() {
                    let product = mem::replace(sum, Number::ZERO).scaled(alpha);
                    finish(product, block.beta, block.out.at(row, cols.start + col));
                }
            }
        }
    }
}

/// As one product with a vector for each column.
///
/// # Safety
/// As [`by_rows`].
#[inline(never)]
pub(super) unsafe fn by_columns<T: Stored>(block: &Block<'_, T>, dense: Grid<T>) {
    let block = &block.clone();
    for col in 0..block.width {
        let (dense, out) = (dense.starting_at(0, col), block.out.starting_at(0, col));
        // SAFETY: the caller's promise covers this column, the entries and the rows they name.
        unsafe {
            if block.scatters {
                scatter_column(block, dense, out);
                continue;
            }
            for row in block.lines.clone() {
                let entries = block.sparse.row(row);
                let alpha = block.alpha_for(&entries);
                let sum = match entries.len() <= LONGEST_RUN {
                    true => dot(block, dense, entries),
                    false => long::partial_sums(entries)
                        .fold(T::Wide::ZERO, |sum, terms| sum.plus(dot(block, dense, terms))),
                };
                finish(sum.scaled(alpha), block.beta, out.at(row, 0));
            }
        }
    }
}

/// Some entries times the first column of `dense`.
///
/// # Safety
/// The entries must exist, and so must the rows that they name.
#[inline(always)]
unsafe fn dot<T: Stored>(
    block: &Block<'_, T>,
    dense: Grid<T>,
    mut entries: Range<usize>,
) -> T::Wide {
    // SAFETY: the conditions are the same.
    let term = |entry| unsafe {
        let (named, value) = block.sparse.entry(entry);
        value.widen().times((*dense.at(named, 0)).widen())
    };
    let mut sums = [T::Wide::ZERO; PARTIAL_SUMS];
    while entries.end - entries.start >= PARTIAL_SUMS {
        for sum in &mut sums {
            *sum = sum.plus(term(entries.start));
            entries.start += 1;
        }
    }
    let sum = sums[0].plus(sums[1]).plus(sums[2].plus(sums[3]));
    // A bound that the compiler can see, or it would unroll this loop too.
    entries.take(PARTIAL_SUMS - 1).fold(sum, |sum, entry| sum.plus(term(entry)))
}

/// # Safety
/// `to` must be valid.
#[inline(always)]
unsafe fn finish<W: Number>(product: W, beta: W, to: *mut W) {
    // SAFETY: the caller's promise.
    unsafe { to.write(if beta == W::ZERO { product } else { product.plus((*to).scaled(beta)) }) }
}

/// Beside the gather, its loop would run out of registers.
///
/// # Safety
/// As [`scatter`], for a width of one.
#[inline(never)]
unsafe fn scatter_column<T: Stored>(block: &Block<'_, T>, dense: Grid<T>, out: Grid<T::Wide>) {
    // SAFETY: the conditions are the same.
    unsafe { scatter(&block.clone(), dense, out, 1) }
}

/// # Safety
/// As [`by_rows`], with `out` and `width` in place of the block's.
#[inline(always)]
unsafe fn scatter<T: Stored>(
    block: &Block<'_, T>,
    dense: Grid<T>,
    out: Grid<T::Wide>,
    width: usize,
) {
    for row in block.lines.clone() {
        // SAFETY: the caller's promise covers this row, its entries and the rows of the window.
        unsafe {
            for entry in block.scattered(row) {
                let (named, value) = block.sparse.entry(entry);
                if block.window.contains(&named) {
                    let factor = value.widen().scaled(block.alpha);
                    for col in 0..width {
                        let to = out.at(named, col);
                        to.write((*to).plus(factor.times((*dense.at(row, col)).widen())));
                    }
                }
            }
        }
    }
}
