//! Copies a block of numbers that fits a cache from one layout to another, a few at a time.

use super::walk::{Axis, Nest, Position};
#[cfg(neon_simd)]
use crate::simd::neon::{F32x4, F64x2};
use crate::simd::opaque;
#[cfg(any(x86_simd, neon_simd))]
use crate::simd::{Simd, prefetch};
// Loads, stores and shuffles of these need only SSE2, which every x86-64 has.
#[cfg(x86_simd)]
use crate::simd::avx2::{F32x4, F64x2};

/// A loop, with the strides of the source and of the target.
pub(crate) type Move = Axis<[isize; 2]>;

/// An inner loop of fewer steps costs more than they do.
const LONG_LOOP: usize = 8;
/// A transposition prefetches so many columns ahead, since hardware does not follow a long stride.
#[cfg(any(x86_simd, neon_simd))]
const AHEAD: usize = 16;
#[cfg(any(x86_simd, neon_simd))]
const LONG_STRIDE: usize = 256;
/// So many tiles in a row fill a cache line.
#[cfg(any(x86_simd, neon_simd))]
const BAND: usize = 4;

/// Sets each element of the target to that of the source, over all `loops`, which it uses up.
///
/// # Safety
/// `T` must be a number. The loops must not be empty, both blocks must be valid for them and lie
/// apart, and the target must name no element twice.
#[inline(never)]
pub(crate) unsafe fn copy<T: Copy>(from: *const T, to: *mut T, loops: &mut Nest<[isize; 2]>) {
    let (at, cols) = ([from, to.cast_const()], loops.take(|axis| axis.strides[1] == 1));
    // SAFETY: a sweep gives the start of each piece, which lies in both blocks.
    unsafe {
        match (cols.strides[0], cols.len) {
            (1, 16..) => {
                Sweep::new(cols, 16, None, loops).run(at, |from, to| run::<T, 16>(from, to))
            }
            (1, 4..) => Sweep::new(cols, 4, None, loops).run(at, |from, to| run::<T, 4>(from, to)),
            (1, 2..) => Sweep::new(cols, 2, None, loops).run(at, |from, to| run::<T, 2>(from, to)),
            (0, 4..) => Sweep::new(cols, 4, None, loops)
                .run(at, |from, to| to.cast::<[T; 4]>().write([*from; 4])),
            #[cfg(any(x86_simd, neon_simd))]
            (_, 2..)
                if matches!([size_of::<T>(), align_of::<T>()], [4, 4] | [8, 8])
                    && loops.iter().any(is_read_in_order) =>
            {
                let rows = loops.take(is_read_in_order);
                match (size_of::<T>(), rows.len, cols.len) {
                    (8, ..) => transpose::<T, F64x2, 2, 2>(at, [rows, cols], loops),
                    (_, 4.., 4..) => transpose::<T, F32x4, 4, 4>(at, [rows, cols], loops),
                    (_, 4.., _) => transpose::<T, F32x4, 4, 2>(at, [rows, cols], loops),
                    (_, _, 4..) => transpose::<T, F32x4, 2, 4>(at, [rows, cols], loops),
                    _ => transpose::<T, F32x4, 2, 2>(at, [rows, cols], loops),
                }
            }
            _ => Sweep::new(cols, 1, None, loops).run(at, |from, to| to.write(*from)),
        }
    }
}

#[cfg(any(x86_simd, neon_simd))]
#[inline]
fn is_read_in_order(axis: &Move) -> bool {
    axis.strides[0] == 1
}

/// # Safety
/// Both must have `LEN` elements.
#[cfg_attr(optimised, inline(always))]
unsafe fn run<T: Copy, const LEN: usize>(from: *const T, to: *mut T) {
    // SAFETY: the conditions are the same.
    unsafe { to.cast::<[T; LEN]>().write(from.cast::<[T; LEN]>().read()) }
}

/// Turns tiles in registers. Each side of a tile is a whole vector or half of one.
///
/// # Safety
/// As [`copy`]. The source must be contiguous along `rows` and the target along `cols`, which hold a
/// tile. `T` must have the size and the alignment of a lane.
#[cfg(any(x86_simd, neon_simd))]
#[cfg_attr(optimised, inline(always))]
unsafe fn transpose<T, S: Simd, const ROWS: usize, const COLS: usize>(
    at: [*const T; 2],
    [rows, cols]: [Move; 2],
    outer: &mut Nest<[isize; 2]>,
) {
    let [beside, below] = [cols.strides[0], rows.strides[1]];
    let tile = {
        #[cfg_attr(optimised, inline(always))]
        |from: *const T, to: *mut T| {
            // SAFETY: each tile lies in both blocks. Shuffles move bits, whatever they stand for.
            unsafe {
                let column = |col: usize| {
                    let from = from.stepped(&beside, col % COLS).cast();
                    if ROWS == S::LANES { S::load(from) } else { S::load_halves(from, from) }
                };
                // Tiles that share cache lines take turns to ask for one further on.
                if ROWS == S::LANES && beside.unsigned_abs() >= LONG_STRIDE {
                    prefetch(from.stepped(&beside, AHEAD + from.addr() / size_of::<S>() % COLS));
                }
                let turned = S::transpose_blocks([column(0), column(1), column(2), column(3)]);
                for (row, vector) in turned[..ROWS].iter().enumerate() {
                    let to = to.cast_const().stepped(&below, row).cast_mut().cast();
                    if COLS == S::LANES { vector.store(to) } else { vector.store_halves(to, to) }
                }
            }
        }
    };
    let (down, along) = (Pieces::new(rows, ROWS), Pieces::new(cols, COLS));
    let [short, long] = if down.count < along.count { [down, along] } else { [along, down] };
    if long.count < 2 * BAND {
        return Sweep::new(cols, COLS, Some(down), outer).run(at, tile);
    }
    // A band crosses the short side, and is done with each cache line that it touches.
    let third = Pieces::best_of(outer);
    Sweep { inner: [short, Pieces::new(long.axis, BAND * long.len), third], outer }.run(
        at,
        |from, to| {
            let mut at = [from, to.cast_const()];
            for _ in 0..BAND {
                tile(at[0], at[1].cast_mut());
                at = at.stepped(&long.axis.strides, long.len);
                at = [opaque(at[0]), opaque(at[1])];
            }
        },
    );
}

/// A loop in pieces of a fixed length. The last moves back to overlap the one before it.
#[derive(Clone, Copy)]
struct Pieces {
    axis: Move,
    len: usize,
    count: usize,
}

impl Pieces {
    #[inline]
    fn new(axis: Move, len: usize) -> Self {
        Self { axis, len, count: axis.len.div_ceil(len) }
    }

    /// Takes out the best inner loop of some, in single steps.
    #[inline]
    fn best_of(loops: &mut Nest<[isize; 2]>) -> Self {
        Self::new(loops.take_least(|axis| Self::new(*axis, 1).cost()), 1)
    }

    /// The least is the best inner loop: one that is long enough, and then has the shortest steps.
    #[inline]
    fn cost(&self) -> (usize, usize) {
        let [from, to] = self.axis.strides.map(isize::unsigned_abs);
        (LONG_LOOP.saturating_sub(self.count), from.max(to).saturating_mul(self.len))
    }

    #[cfg_attr(optimised, inline(always))]
    fn start<T>(&self, at: [*const T; 2], index: usize) -> [*const T; 2] {
        at.stepped(&self.axis.strides, (index * self.len).min(self.axis.len - self.len))
    }
}

/// The order in which the pieces of a block are visited.
struct Sweep<'a> {
    /// From the inside out.
    inner: [Pieces; 3],
    outer: &'a Nest<[isize; 2]>,
}

impl<'a> Sweep<'a> {
    /// Over `cols` in pieces of `len`, and perhaps `rows` in pieces too.
    #[inline]
    fn new(cols: Move, len: usize, rows: Option<Pieces>, outer: &'a mut Nest<[isize; 2]>) -> Self {
        let mut best = || Pieces::best_of(outer);
        let mut inner = [Pieces::new(cols, len), rows.unwrap_or_else(&mut best), best()];
        for pair in [0, 1, 0] {
            if inner[pair + 1].cost() < inner[pair].cost() {
                inner.swap(pair, pair + 1);
            }
        }
        Self { inner, outer }
    }

    #[cfg_attr(optimised, inline(always))]
    fn run<T>(&self, first: [*const T; 2], visit: impl Fn(*const T, *mut T)) {
        let [inner, second, third] = self.inner;
        for at in self.outer.positions(first) {
            for index in 0..third.count {
                let at = third.start(at, index);
                for index in 0..second.count {
                    let at = second.start(at, index);
                    let mut next = at;
                    for _ in 1..inner.count {
                        visit(next[0], next[1].cast_mut());
                        next = next.stepped(&inner.axis.strides, inner.len);
                        next = [opaque(next[0]), opaque(next[1])];
                    }
                    let [from, to] = inner.start(at, inner.count);
                    visit(from, to.cast_mut());
                }
            }
        }
    }
}
