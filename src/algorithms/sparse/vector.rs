//! The gather and the scatter, written once over [`Simd`].

// Indexed loops over constant ranges unroll into registers, where closures might stay calls.
#![allow(clippy::needless_range_loop)]

use core::ops::Range;

use super::{
    Block,
    long::{self, LONGEST_RUN},
};
use crate::{
    number::{Number, Stored},
    simd::Simd,
    view::grid::Grid,
};

/// [`run`], compiled for an instruction set.
pub(super) type Kernel<T> = unsafe fn(&Block<'_, T>, Grid<<T as Stored>::Wide>);

#[cfg(x86_simd)]
crate::simd::target::compile_for!(avx2:
    pub(super) unsafe fn avx2<S: Simd, T: Stored<Wide = S::Lane>>(block: &Block<'_, T>, dense: Grid<S::Lane>) {
        // SAFETY: a kernel's conditions are its body's.
        unsafe { run::<S, T>(block, dense) }
    }
);
#[cfg(x86_simd)]
crate::simd::target::compile_for!(avx512:
    pub(super) unsafe fn avx512<S: Simd, T: Stored<Wide = S::Lane>>(block: &Block<'_, T>, dense: Grid<S::Lane>) {
        // SAFETY: a kernel's conditions are its body's.
        unsafe { run::<S, T>(block, dense) }
    }
);
#[cfg(wasm_simd)]
crate::simd::target::compile_for!(simd128:
    pub(super) unsafe fn simd128<S: Simd, T: Stored<Wide = S::Lane>>(block: &Block<'_, T>, dense: Grid<S::Lane>) {
        // SAFETY: a kernel's conditions are its body's.
        unsafe { run::<S, T>(block, dense) }
    }
);

/// Covers each row with few stretches of vectors, since each is a pass over its entries.
///
/// # Safety
/// The processor must have `S`. `block.lines` must be rows of the sparse matrix. Both dense matrices
/// must have contiguous rows, and be valid in those that the block names, over its width.
#[cfg_attr(optimised, inline(always))]
pub(super) unsafe fn run<S: Simd, T: Stored<Wide = S::Lane>>(
    block: &Block<'_, T>,
    dense: Grid<S::Lane>,
) {
    // SAFETY: the conditions are the same. In one loop, the two would run out of registers.
    unsafe {
        match block.scatters {
            true => each_row::<S, T, true>(block, dense),
            false => each_row::<S, T, false>(block, dense),
        }
    }
}

/// # Safety
/// As [`run`].
#[cfg_attr(optimised, inline(always))]
unsafe fn each_row<S: Simd, T: Stored<Wide = S::Lane>, const SCATTERS: bool>(
    block: &Block<'_, T>,
    dense: Grid<S::Lane>,
) {
    let block = &block.clone();
    for row in block.lines.clone() {
        let mut col = 0;
        // SAFETY: the caller's promise; no stretch passes the width.
        unsafe {
            if !SCATTERS && block.width >= S::LANES && block.sparse.row(row).len() == 1 {
                look_up::<S, T>(block, dense, row);
                continue;
            }
            // A ragged vector joins a stretch, since it would take as long alone.
            let takes = |vectors: usize, col: usize| {
                block.width - col == vectors * S::LANES
                    || block.width - col >= (vectors + 1) * S::LANES
            };
            while takes(8, col) {
                col += stretch::<S, T, 8, SCATTERS>(block, dense, [row, col], S::LANES);
            }
            if takes(4, col) {
                col += stretch::<S, T, 4, SCATTERS>(block, dense, [row, col], S::LANES);
            }
            let (at, left) = ([row, col], block.width - col);
            match (left / S::LANES, left % S::LANES) {
                (0, 0) => 0,
                (1, 0) => stretch::<S, T, 1, SCATTERS>(block, dense, at, S::LANES),
                (2, 0) => stretch::<S, T, 2, SCATTERS>(block, dense, at, S::LANES),
                (_, 0) => stretch::<S, T, 3, SCATTERS>(block, dense, at, S::LANES),
                (0, last) => stretch::<S, T, 1, SCATTERS>(block, dense, at, last),
                (1, last) => stretch::<S, T, 2, SCATTERS>(block, dense, at, last),
                (2, last) => stretch::<S, T, 3, SCATTERS>(block, dense, at, last),
                (3, last) => stretch::<S, T, 4, SCATTERS>(block, dense, at, last),
                (_, last) => stretch::<S, T, 5, SCATTERS>(block, dense, at, last),
            };
        }
    }
}

/// A row with a single entry has no sums to hold, and is one pass with the bits of [`stretch`]. Its first and
/// last vectors overlap their neighbours, so that no other store straddles two cache lines.
///
/// # Safety
/// As [`run`], for such a row of a gather whose width fills a vector.
#[cfg_attr(optimised, inline(always))]
unsafe fn look_up<S: Simd, T: Stored<Wide = S::Lane>>(
    block: &Block<'_, T>,
    dense: Grid<S::Lane>,
    row: usize,
) {
    // SAFETY: each vector lies within the width. Those that overlap are read before any is written.
    unsafe {
        let (named, value) = block.sparse.entry(block.sparse.row(row).start);
        let (from, to, last) = (dense.at(named, 0), block.out.at(row, 0), block.width - S::LANES);
        let [factor, alpha, beta] =
            [S::splat(value.widen()), S::splat(block.alpha), S::splat(block.beta)];
        let adds = block.beta != Number::ZERO;
        let result = {
            #[cfg_attr(optimised, inline(always))]
            |col: usize| {
                let product = S::load(from.add(col)).mul_add(factor, S::zero()).mul(alpha);
                if adds { S::load(to.add(col)).mul_add(beta, product) } else { product }
            }
        };
        let (head, tail) = (result(0), result(last));
        let mut col = S::LANES - to.addr() % size_of::<S>() / size_of::<S::Lane>();
        while col < last {
            result(col).store(to.add(col));
            col += S::LANES;
        }
        head.store(to);
        tail.store(to.add(last));
    }
}

/// Applies one row of the sparse matrix to `VECTORS` vectors from column `col` on, of which the `last`
/// uses so many lanes. Returns how many columns that is.
///
/// # Safety
/// As [`run`], for a row and columns of the block.
#[cfg_attr(optimised, inline(always))]
unsafe fn stretch<
    S: Simd,
    T: Stored<Wide = S::Lane>,
    const VECTORS: usize,
    const SCATTERS: bool,
>(
    block: &Block<'_, T>,
    dense: Grid<S::Lane>,
    [row, col]: [usize; 2],
    last: usize,
) -> usize {
    let lanes = |vector: usize| if vector + 1 == VECTORS { last } else { S::LANES };
    let dense = Grid { col: 1, ..dense }.starting_at(0, col);
    let out = Grid { col: 1, ..block.out }.starting_at(0, col);
    // SAFETY: the caller's promise covers this row, its entries and the rows that they name.
    unsafe {
        let mut held = [S::zero(); VECTORS];
        if const { SCATTERS } {
            for vector in 0..VECTORS {
                held[vector] = load(dense.at(row, vector * S::LANES), lanes(vector));
            }
            for entry in block.scattered(row) {
                let (named, value) = block.sparse.entry(entry);
                if block.window.contains(&named) {
                    let (to, factor) =
                        (out.at(named, 0), S::splat(value.widen().times(block.alpha)));
                    for vector in 0..VECTORS {
                        let to = to.add(vector * S::LANES);
                        store(
                            held[vector].mul_add(factor, load(to, lanes(vector))),
                            to,
                            lanes(vector),
                        );
                    }
                }
            }
        } else {
            let entries = block.sparse.row(row);
            let alpha = S::splat(block.alpha_for(&entries));
            if entries.len() <= LONGEST_RUN {
                held = gather(block, dense, entries, lanes);
            } else {
                for terms in long::partial_sums(entries) {
                    let sums: [S; VECTORS] = gather(block, dense, terms, lanes);
                    for vector in 0..VECTORS {
                        held[vector] = held[vector].add(sums[vector]);
                    }
                }
            }
            let to = out.at(row, 0);
            for vector in 0..VECTORS {
                held[vector] = held[vector].mul(alpha);
            }
            if block.beta != Number::ZERO {
                for vector in 0..VECTORS {
                    let before: S = load(to.add(vector * S::LANES), lanes(vector));
                    held[vector] = before.mul_add(S::splat(block.beta), held[vector]);
                }
            }
            for vector in 0..VECTORS {
                store(held[vector], to.add(vector * S::LANES), lanes(vector));
            }
        }
    }
    (VECTORS - 1) * S::LANES + last
}

/// The sum of some entries times the rows that they name, over the first `VECTORS` vectors.
///
/// # Safety
/// As [`stretch`], for entries of its row.
#[cfg_attr(optimised, inline(always))]
unsafe fn gather<S: Simd, T: Stored<Wide = S::Lane>, const VECTORS: usize>(
    block: &Block<'_, T>,
    dense: Grid<S::Lane>,
    entries: Range<usize>,
    lanes: impl Fn(usize) -> usize,
) -> [S; VECTORS] {
    // SAFETY: the conditions are the same.
    unsafe {
        let mut sums = [S::zero(); VECTORS];
        for entry in entries {
            let (named, value) = block.sparse.entry(entry);
            let (from, factor) = (dense.at(named, 0), S::splat(value.widen()));
            for vector in 0..VECTORS {
                let term: S = load(from.add(vector * S::LANES), lanes(vector));
                sums[vector] = term.mul_add(factor, sums[vector]);
            }
        }
        sums
    }
}

/// # Safety
/// The processor must have `S`, and `lanes` elements, at most a vector's, must be readable.
#[cfg_attr(optimised, inline(always))]
unsafe fn load<S: Simd>(from: *const S::Lane, lanes: usize) -> S {
    // SAFETY: the caller's promise.
    unsafe { if lanes == S::LANES { S::load(from) } else { S::load_first(from, lanes) } }
}

/// # Safety
/// The processor must have `S`, and `lanes` elements, at most a vector's, must be writable.
#[cfg_attr(optimised, inline(always))]
unsafe fn store<S: Simd>(vector: S, to: *mut S::Lane, lanes: usize) {
    // SAFETY: the caller's promise.
    unsafe { if lanes == S::LANES { vector.store(to) } else { vector.store_first(to, lanes) } }
}
