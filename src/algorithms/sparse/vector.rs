//! The gather and the scatter, written once over [`Simd`], and the types that have them.

// Indexed loops over constant ranges unroll into registers, where closures might stay calls.
#![allow(clippy::needless_range_loop)]

use core::{mem::MaybeUninit, ops::Range, ptr};

use super::{
    Tile,
    long::{self, LONGEST_RUN},
};
use crate::{
    number::{Number, Stored},
    options::Isa,
    simd::{Array, Simd},
    view::grid::Grid,
};

/// [`run`], compiled for an instruction set.
pub(super) type Kernel<T> = unsafe fn(&Tile<'_, T>, Grid<<T as Stored>::Wide>);

/// An element type of sparse products.
pub(crate) trait Vectorised: Stored {
    /// Its vector kernel, if it has any, which the processor must have `isa` to call.
    #[inline]
    fn kernel(_isa: Isa) -> Option<Kernel<Self>> {
        None
    }
}

impl Vectorised for u8 {}
impl Vectorised for i8 {}
impl Vectorised for i16 {}
impl Vectorised for i32 {}
impl Vectorised for i64 {}
#[cfg(feature = "complex")]
impl Vectorised for num_complex::Complex<f32> {}
#[cfg(feature = "complex")]
impl Vectorised for num_complex::Complex<f64> {}

/// Gives a type its kernels, from its register in each instruction set.
macro_rules! vectorise {
    ($type:ty: $narrow:ident, $avx2:ident, $avx512:ident) => {
        impl Vectorised for $type {
            fn kernel(isa: Isa) -> Option<Kernel<Self>> {
                type Wide = <$type as Stored>::Wide;
                const LANES: usize = 16 / size_of::<Wide>();
                Some(match isa {
                    #[cfg(x86_simd)]
                    Isa::Avx2 => avx2::<crate::simd::avx2::$avx2, Self>,
                    #[cfg(x86_simd)]
                    Isa::Avx512 => avx512::<crate::simd::avx512::$avx512, Self>,
                    #[cfg(neon_simd)]
                    Isa::Neon => run::<crate::simd::neon::$narrow, Self>,
                    #[cfg(wasm_simd)]
                    Isa::Simd128 => simd128::<crate::simd::simd128::$narrow, Self>,
                    _ => run::<Array<Wide, LANES>, Self>,
                })
            }
        }
    };
}

vectorise!(f32: F32x4, F32x8, F32x16);
vectorise!(f64: F64x2, F64x4, F64x8);
#[cfg(feature = "half")]
vectorise!(half::f16: F32x4, F32x8, F32x16);
#[cfg(feature = "half")]
vectorise!(half::bf16: F32x4, F32x8, F32x16);

#[cfg(x86_simd)]
crate::simd::target::compile_for!(avx2:
    unsafe fn avx2<S: Simd, T: Stored<Wide = S::Lane>>(tile: &Tile<'_, T>, dense: Grid<S::Lane>) {
        // SAFETY: a kernel's conditions are its body's.
        unsafe { run::<S, T>(tile, dense) }
    }
);
#[cfg(x86_simd)]
crate::simd::target::compile_for!(avx512:
    unsafe fn avx512<S: Simd, T: Stored<Wide = S::Lane>>(tile: &Tile<'_, T>, dense: Grid<S::Lane>) {
        // SAFETY: a kernel's conditions are its body's.
        unsafe { run::<S, T>(tile, dense) }
    }
);
#[cfg(wasm_simd)]
crate::simd::target::compile_for!(simd128:
    unsafe fn simd128<S: Simd, T: Stored<Wide = S::Lane>>(tile: &Tile<'_, T>, dense: Grid<S::Lane>) {
        // SAFETY: a kernel's conditions are its body's.
        unsafe { run::<S, T>(tile, dense) }
    }
);

/// Covers each row with stretches of 8, 4, 2 and 1 vectors, and then a part of one.
///
/// # Safety
/// The processor must have `S`. `tile.lines` must be rows of the sparse matrix. Both dense matrices
/// must have contiguous rows, and be valid in those that the tile names, over its width.
#[inline(always)]
unsafe fn run<S: Simd, T: Stored<Wide = S::Lane>>(tile: &Tile<'_, T>, dense: Grid<S::Lane>) {
    // SAFETY: the conditions are the same. In one loop, the two would run out of registers.
    unsafe {
        match tile.scatters {
            true => each_row::<S, T, true>(tile, dense),
            false => each_row::<S, T, false>(tile, dense),
        }
    }
}

/// # Safety
/// As [`run`].
#[inline(always)]
unsafe fn each_row<S: Simd, T: Stored<Wide = S::Lane>, const SCATTERS: bool>(
    tile: &Tile<'_, T>,
    dense: Grid<S::Lane>,
) {
    let tile = &tile.clone();
    for row in tile.lines.clone() {
        let mut col = 0;
        // SAFETY: the caller's promise; no stretch passes the width.
        unsafe {
            while tile.width - col >= 8 * S::LANES {
                col += stretch::<S, T, 8, SCATTERS>(tile, dense, row, col, S::LANES);
            }
            if tile.width - col >= 4 * S::LANES {
                col += stretch::<S, T, 4, SCATTERS>(tile, dense, row, col, S::LANES);
            }
            if tile.width - col >= 2 * S::LANES {
                col += stretch::<S, T, 2, SCATTERS>(tile, dense, row, col, S::LANES);
            }
            if tile.width - col >= S::LANES {
                col += stretch::<S, T, 1, SCATTERS>(tile, dense, row, col, S::LANES);
            }
            if tile.width > col {
                stretch::<S, T, 1, SCATTERS>(tile, dense, row, col, (tile.width - col) % S::LANES);
            }
        }
    }
}

/// Applies one row of the sparse matrix to `VECTORS` vectors from column `col` on, using `lanes`
/// lanes of each. Returns how many columns that is.
///
/// # Safety
/// As [`run`], for a row and columns of the tile.
#[inline(always)]
unsafe fn stretch<
    S: Simd,
    T: Stored<Wide = S::Lane>,
    const VECTORS: usize,
    const SCATTERS: bool,
>(
    tile: &Tile<'_, T>,
    dense: Grid<S::Lane>,
    row: usize,
    col: usize,
    lanes: usize,
) -> usize {
    let [dense, out] = [dense, tile.out].map(|grid| Grid { col: 1, ..grid }.starting_at(0, col));
    // SAFETY: the caller's promise covers this row, its entries and the rows that they name.
    unsafe {
        let mut held = [S::zero(); VECTORS];
        if const { SCATTERS } {
            for vector in 0..VECTORS {
                held[vector] = load(dense.at(row, vector * S::LANES), lanes);
            }
            for entry in tile.scattered(row) {
                let (named, value) = tile.sparse.entry(entry);
                if tile.window.contains(&named) {
                    let (to, factor) =
                        (out.at(named, 0), S::splat(value.widen().times(tile.alpha)));
                    for vector in 0..VECTORS {
                        let to = to.add(vector * S::LANES);
                        store(held[vector].mul_add(factor, load(to, lanes)), to, lanes);
                    }
                }
            }
        } else {
            let entries = tile.sparse.row(row);
            let alpha = S::splat(tile.alpha_for(&entries));
            if entries.len() <= LONGEST_RUN {
                held = gather(tile, dense, entries, lanes);
            } else {
                for block in long::blocks_of(entries) {
                    let sums: [S; VECTORS] = gather(tile, dense, block, lanes);
                    for vector in 0..VECTORS {
                        held[vector] = held[vector].add(sums[vector]);
                    }
                }
            }
            let to = out.at(row, 0);
            for vector in 0..VECTORS {
                held[vector] = held[vector].mul(alpha);
            }
            if tile.beta != Number::ZERO {
                for vector in 0..VECTORS {
                    let before: S = load(to.add(vector * S::LANES), lanes);
                    held[vector] = before.mul_add(S::splat(tile.beta), held[vector]);
                }
            }
            for vector in 0..VECTORS {
                store(held[vector], to.add(vector * S::LANES), lanes);
            }
        }
    }
    VECTORS * lanes
}

/// The sum of some entries times the rows that they name, over the first `VECTORS` vectors.
///
/// # Safety
/// As [`stretch`], for entries of its row.
#[inline(always)]
unsafe fn gather<S: Simd, T: Stored<Wide = S::Lane>, const VECTORS: usize>(
    tile: &Tile<'_, T>,
    dense: Grid<S::Lane>,
    entries: Range<usize>,
    lanes: usize,
) -> [S; VECTORS] {
    // SAFETY: the conditions are the same.
    unsafe {
        let mut sums = [S::zero(); VECTORS];
        for entry in entries {
            let (named, value) = tile.sparse.entry(entry);
            let (from, factor) = (dense.at(named, 0), S::splat(value.widen()));
            for vector in 0..VECTORS {
                let term: S = load(from.add(vector * S::LANES), lanes);
                sums[vector] = term.mul_add(factor, sums[vector]);
            }
        }
        sums
    }
}

/// # Safety
/// The processor must have `S`, and `lanes` elements, at most a vector's, must be readable.
#[inline(always)]
unsafe fn load<S: Simd>(from: *const S::Lane, lanes: usize) -> S {
    // SAFETY: the caller's promise.
    unsafe { if lanes == S::LANES { S::load(from) } else { S::load_first(from, lanes) } }
}

/// # Safety
/// The processor must have `S`, and `lanes` elements, at most a vector's, must be writable.
#[inline(always)]
unsafe fn store<S: Simd>(vector: S, to: *mut S::Lane, lanes: usize) {
    // SAFETY: the caller's promise; a vector has room for its own lanes.
    unsafe {
        if lanes == S::LANES {
            return vector.store(to);
        }
        // In pieces of fixed sizes: a masked store is slow, and so is a call to copy a few bytes.
        let mut spilled = MaybeUninit::<S>::uninit();
        let from: *mut S::Lane = spilled.as_mut_ptr().cast();
        vector.store(from);
        let mut done = 0;
        for piece in [8, 4, 2, 1] {
            if piece < S::LANES && lanes & piece != 0 {
                ptr::copy_nonoverlapping(from.add(done), to.add(done), piece);
                done += piece;
            }
        }
    }
}
