//! From sums in registers to the output: alpha, beta, bias and activation at the last store.

use super::{BIAS, Block, Finish, INPUT, RELU, SCALE};
use crate::{
    backend::native::simd::Simd,
    number::Number,
    problem::{Pointers, advance},
};

/// How `VECTORS` vectors cover a stretch of a row. All but the last lie side by side; the last,
/// or with `HALVES` the high half of the only one, ends where the stretch does.
#[derive(Clone, Copy)]
pub(super) struct Stretch<const VECTORS: usize, const HALVES: bool> {
    /// Where that last piece starts.
    pub last: isize,
}

impl<const VECTORS: usize, const HALVES: bool> Stretch<VECTORS, HALVES> {
    #[inline(always)]
    pub fn new<S: Simd>(width: usize) -> Self {
        let last = match (HALVES, VECTORS) {
            (true, _) => width - S::HALF,
            (false, 1) => 0,
            (false, _) => width - S::LANES,
        };
        Self { last: last as isize }
    }

    #[inline(always)]
    fn offset<S: Simd>(self, vector: usize) -> isize {
        if vector + 1 == VECTORS { self.last } else { (vector * S::LANES) as isize }
    }

    /// # Safety
    /// The stretch at `row` must be readable, and the processor must have `S`.
    #[inline(always)]
    pub unsafe fn load<S: Simd>(self, row: *const S::Lane, vector: usize) -> S {
        // SAFETY: every piece lies within the stretch.
        unsafe {
            let piece = row.offset(self.offset::<S>(vector));
            if HALVES { S::load_halves(row, piece) } else { S::load(piece) }
        }
    }

    /// # Safety
    /// The stretch at `row` must be writable, and the processor must have `S`.
    #[inline(always)]
    pub unsafe fn store<S: Simd>(self, row: *mut S::Lane, vector: usize, value: S) {
        // SAFETY: every piece lies within the stretch.
        unsafe {
            let piece = row.offset(self.offset::<S>(vector));
            if HALVES { value.store_halves(row, piece) } else { value.store(piece) }
        }
    }
}

/// The item, row and column of a tile's first element.
#[derive(Clone, Copy)]
pub(super) struct Corner {
    pub item: usize,
    pub row: usize,
    pub col: usize,
}

impl Corner {
    #[inline(always)]
    fn of<L>(self, origin: *const L, [item, row, col]: [isize; 3]) -> *const L {
        advance(advance(advance(origin, item, self.item), row, self.row), col, self.col)
    }
}

/// Applies all of the block's [`Finish`](super::Finish) to a tile of sums. The input is read
/// here and nothing is stored, so vectors that overlap see it unchanged even when it is C.
///
/// # Safety
/// The processor must have `S`. The input and the bias, where used, must be readable over the
/// tile, with a column stride of zero or one.
#[inline(always)]
pub(super) unsafe fn apply<S: Simd, const ROWS: usize, const VECTORS: usize, const HALVES: bool>(
    sums: &mut [[S; VECTORS]; ROWS],
    block: &Block<S::Lane>,
    at: &Pointers<S::Lane>,
    corner: Corner,
    stretch: Stretch<VECTORS, HALVES>,
) {
    let steps = block.finish.steps;
    if steps == 0 {
        return;
    }
    // SAFETY: the caller's promises cover each load, and the rest is arithmetic.
    unsafe {
        if steps & SCALE != 0 {
            let alpha = S::splat(block.finish.alpha);
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector] = sums[row][vector].mul(alpha);
                }
            }
        }
        // A loop, so that the input and the bias share one copy of the code.
        let mut terms = steps & (INPUT | BIAS);
        while terms != 0 {
            let (origin, strides, factor) = if terms & INPUT != 0 {
                (at.input, [block.item.input, block.row.input, block.col.input], block.finish.beta)
            } else {
                (at.bias, [block.item.bias, block.row.bias, block.col.bias], Number::ONE)
            };
            terms &= terms - 1;
            let (mut term, factor) = (corner.of(origin, strides), S::splat(factor));
            if strides[2] == 0 {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        sums[row][vector] = S::splat(*term).mul_add(factor, sums[row][vector]);
                    }
                    term = term.wrapping_offset(strides[1]);
                }
            } else {
                for row in 0..ROWS {
                    for vector in 0..VECTORS {
                        let value: S = stretch.load(term, vector);
                        sums[row][vector] = value.mul_add(factor, sums[row][vector]);
                    }
                    term = term.wrapping_offset(strides[1]);
                }
            }
        }
        if steps & RELU != 0 {
            for row in 0..ROWS {
                for vector in 0..VECTORS {
                    sums[row][vector] = sums[row][vector].relu();
                }
            }
        }
    }
}

/// Stores a tile whose rows start at `c`, `row_stride` apart.
///
/// # Safety
/// The processor must have `S`, and the tile must be writable.
#[inline(always)]
pub(super) unsafe fn store<S: Simd, const ROWS: usize, const VECTORS: usize, const HALVES: bool>(
    values: &[[S; VECTORS]; ROWS],
    mut c: *const S::Lane,
    row_stride: isize,
    stretch: Stretch<VECTORS, HALVES>,
) {
    for row in 0..ROWS {
        for vector in 0..VECTORS {
            // SAFETY: the caller's promise.
            unsafe { stretch.store(c.cast_mut(), vector, values[row][vector]) };
        }
        c = c.wrapping_offset(row_stride);
    }
}

/// Finishes and stores one sum, whatever the strides.
///
/// # Safety
/// The element at `corner` must be valid in C, and in the input and the bias where used.
#[inline]
pub(super) unsafe fn element<L: Number>(
    sum: L,
    block: &Block<L>,
    at: &Pointers<L>,
    corner: Corner,
) {
    let at = at
        .advanced(&block.item, corner.item)
        .advanced(&block.row, corner.row)
        .advanced(&block.col, corner.col);
    let steps = block.finish.steps;
    let mut value = sum.times(block.finish.alpha);
    // SAFETY: the caller's promise.
    unsafe {
        if steps & INPUT != 0 {
            value = value.plus(block.finish.beta.times(*at.input));
        }
        if steps & BIAS != 0 {
            value = value.plus(*at.bias);
        }
        at.c.cast_mut().write(if steps & RELU != 0 { value.relu() } else { value });
    }
}

/// The finish of a block that has a [`Block::resident_depth`]: alpha, and an input that lies like
/// C. With `PLAIN` there is neither. The bits are those of [`apply`].
#[derive(Clone, Copy)]
pub(super) struct Linear<S: Simd, const PLAIN: bool> {
    finish: Finish<S::Lane>,
    input: *const S::Lane,
    /// From an element of C to the same one of the input, in bytes.
    distance: usize,
}

impl<S: Simd, const PLAIN: bool> Linear<S, PLAIN> {
    #[inline(always)]
    pub fn new(block: &Block<S::Lane>, at: &Pointers<S::Lane>) -> Self {
        let distance = at.input.addr().wrapping_sub(at.c.addr());
        Self { finish: block.finish, input: at.input, distance }
    }

    /// Finishes the stretch that starts at `c`, and stores it.
    ///
    /// # Safety
    /// The processor must have `S`, and the stretch must be valid in C and in the input if used.
    #[inline(always)]
    pub unsafe fn store<const VECTORS: usize, const HALVES: bool>(
        self,
        mut sums: [S; VECTORS],
        c: *const S::Lane,
        stretch: Stretch<VECTORS, HALVES>,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            for vector in 0..if PLAIN { 0 } else { VECTORS } {
                sums[vector] = sums[vector].mul(S::splat(self.finish.alpha));
                if self.finish.steps & INPUT != 0 {
                    let row = self.input.with_addr(c.addr().wrapping_add(self.distance));
                    let value: S = stretch.load(row, vector);
                    sums[vector] = value.mul_add(S::splat(self.finish.beta), sums[vector]);
                }
            }
            store(&[sums], c, 0, stretch);
        }
    }
}
