//! The kernel for a batch whose items are interleaved: vectors run along the batch, and each lane
//! does the scalar product of one item. Nothing is broadcast or shuffled, whatever the sides.

use core::{marker::PhantomData, mem};

use super::{
    Area, Body, KernelArgs, Operands,
    epilogue::{self, Corner},
    span::{Apart, Leading},
    term,
};
use crate::{
    problem::{Pointers, advance},
    simd::{Simd, Stage, opaque, upto},
};

/// The longest side of a tile.
const MOST: usize = 4;
/// About this many vectors of A and B are taken at a time, so that each tile finds them in L1.
const VECTORS_IN_L1: usize = 384;
/// The sums that are formed side by side where the items fill no vector, so that none waits for itself.
const CHAINS: usize = 4;

/// Covers any area with tiles of up to `SIDE` by `SIDE` vectors.
///
/// Conditions: the items [are interleaved](KernelArgs::has_interleaved_items). The other strides
/// are free.
pub(crate) struct Interleaved<S, const SIDE: usize>(PhantomData<S>);

impl<S: Simd, const SIDE: usize> Body<S::Lane> for Interleaved<S, SIDE> {
    fn accepts(args: &KernelArgs<S::Lane>, _: &Area) -> bool {
        args.has_interleaved_items()
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn compute(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        area: &Area,
        items: usize,
    ) {
        const { assert!(SIDE <= MOST) };
        // From here on the batch takes the place of the columns, and the columns that of the batch.
        let mut args = *args;
        mem::swap(&mut args.col, &mut args.item);
        let args = &args;
        if items < S::LANES {
            // SAFETY: the conditions are the same.
            return unsafe { Self::few_items(args, at, area, Leading { count: items }) };
        }

        // Beside a side of one tile, the other factor is read only once.
        let (short, long) = (area.rows().min(area.cols()), area.rows().max(area.cols()));
        let factors =
            (short + if short > SIDE { long } else { long.min(SIDE) }).saturating_mul(args.depth);
        let together = (VECTORS_IN_L1 / factors).max(1) * S::LANES;
        // The first run is so long that the others start a cache line.
        let lead = match items >= 8 * S::LANES {
            true => at.a.addr().wrapping_neg() % size_of::<S>() / size_of::<S::Lane>(),
            false => 0,
        };
        let mut done = 0;
        while done < items {
            let run = if done == 0 && lead > 0 { S::LANES + lead } else { together };
            let run = if items - done < run + S::LANES { items - done } else { run };
            let mut corner = Corner { item: area.left, row: area.top, col: done };
            while corner.row < area.bottom {
                let rows = Self::side(area.bottom - corner.row);
                corner.item = area.left;
                while corner.item < area.right {
                    let cols = Self::side(area.right - corner.item);
                    // SAFETY: the tile lies in the area, and its vectors within the items.
                    unsafe {
                        match rows {
                            4 if const { Self::LONGEST >= 4 } => {
                                Self::strip::<4>(args, at, corner, cols, run)
                            }
                            3 if const { Self::LONGEST >= 3 } => {
                                Self::strip::<3>(args, at, corner, cols, run)
                            }
                            2 if const { Self::LONGEST >= 2 } => {
                                Self::strip::<2>(args, at, corner, cols, run)
                            }
                            _ => Self::strip::<1>(args, at, corner, cols, run),
                        }
                    }
                    corner.item += cols;
                }
                corner.row += rows;
            }
            done += run;
        }
    }
}

impl<S: Simd, const SIDE: usize> Interleaved<S, SIDE> {
    /// Larger tiles give the same bits, and pay only where their sums stay in registers.
    const LONGEST: usize = if cfg!(optimised) { SIDE } else { 1 };

    /// The side of the next tile. The last two are near-equal.
    #[cfg_attr(optimised, inline(always))]
    fn side(left: usize) -> usize {
        if left <= Self::LONGEST { left } else { Self::LONGEST.min(left.div_ceil(2)) }
    }

    /// # Safety
    /// As [`Self::tiles`].
    #[cfg_attr(optimised, inline(always))]
    unsafe fn strip<const ROWS: usize>(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        corner: Corner,
        cols: usize,
        run: usize,
    ) {
        // SAFETY: the conditions are the same.
        unsafe {
            match cols {
                4 if const { Self::LONGEST >= 4 } => Self::tiles::<ROWS, 4>(args, at, corner, run),
                3 if const { Self::LONGEST >= 3 } => Self::tiles::<ROWS, 3>(args, at, corner, run),
                2 if const { Self::LONGEST >= 2 } => Self::tiles::<ROWS, 2>(args, at, corner, run),
                _ => Self::tiles::<ROWS, 1>(args, at, corner, run),
            }
        }
    }

    /// The tile at `corner`, for a `run` of items that fills a vector. The last vector moves back to end
    /// with them.
    ///
    /// # Safety
    /// As [`Body::compute`], for those elements, with the batch and the columns swapped.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn tiles<const ROWS: usize, const COLS: usize>(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        corner: Corner,
        run: usize,
    ) {
        let (Pointers { a, b, c, .. }, last) = (corner.of(at, args), run - S::LANES);
        // It then goes first and is stored last, if it would otherwise read its neighbour's results.
        let waits = args.linear.reads_input() && !run.is_multiple_of(S::LANES);
        let mut start = if waits { last } else { 0 };
        let mut waiting = Stage::<[[S; COLS]; ROWS], 1>::new();
        // SAFETY: `a` and `b` take `depth` steps, and each vector holds items of the run. The tile that
        // waits is written in the first turn.
        unsafe {
            for _ in 0..run.div_ceil(S::LANES) {
                let (mut a, mut b) = (opaque(a.wrapping_add(start)), opaque(b.wrapping_add(start)));
                let mut sums = [[S::zero(); COLS]; ROWS];
                Self::step(true, &mut sums, args, a, b);
                for _ in 1..args.depth {
                    (a, b) = (opaque(a.offset(args.step.a)), opaque(b.offset(args.step.b)));
                    Self::step(false, &mut sums, args, a, b);
                }
                if !args.linear.is_identity() {
                    let here = Corner { col: corner.col + start, ..corner };
                    args.linear.apply(&mut sums, Apart, |is_input| {
                        let (first, [row, col, _]) = epilogue::addends(args, at, &here)(is_input);
                        let gap = if is_input { args.item.input } else { args.item.bias };
                        (opaque(first), [row, col, gap])
                    });
                    if waits && start == last {
                        opaque(waiting.as_mut_ptr()).cast_mut().write(sums);
                        start = 0;
                        continue;
                    }
                }
                Self::store(&sums, args, c.wrapping_add(start));
                start = last.min(start + S::LANES);
            }
            if waits {
                Self::store(&*opaque(waiting.as_mut_ptr()), args, c.wrapping_add(last));
            }
        }
    }

    /// # Safety
    /// The processor must have `S`, and a vector of each element of the tile at `c` must be writable.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn store<const COLS: usize>(
        sums: &[[S; COLS]],
        args: &KernelArgs<S::Lane>,
        mut c: *const S::Lane,
    ) {
        for row in upto(sums.len()) {
            c = opaque(c);
            for col in upto(COLS) {
                // SAFETY: this is one of those vectors.
                unsafe { sums[row][col].store(advance(c, args.item.c, col).cast_mut()) };
            }
            c = c.wrapping_offset(args.row.c);
        }
    }

    /// # Safety
    /// The processor must have `S`, and a vector of the tile's column of A and row of B must be
    /// readable.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn step<const ROWS: usize, const COLS: usize>(
        first: bool,
        sums: &mut [[S; COLS]; ROWS],
        args: &KernelArgs<S::Lane>,
        a: *const S::Lane,
        b: *const S::Lane,
    ) {
        // SAFETY: only those vectors are read.
        unsafe {
            let mut elements = [S::zero(); ROWS];
            for row in upto(ROWS) {
                elements[row] = S::load(advance(a, args.row.a, row));
            }
            for col in upto(COLS) {
                let factor = S::load(advance(b, args.item.b, col));
                for row in upto(ROWS) {
                    sums[row][col] = term(first, elements[row], factor, sums[row][col]);
                }
            }
        }
    }

    /// All of the area, for a `span` of items that fill no vector.
    ///
    /// # Safety
    /// As [`Self::tiles`].
    #[cfg_attr(optimised, inline(always))]
    unsafe fn few_items(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        area: &Area,
        span: Leading,
    ) {
        let first = Corner { item: area.left, row: area.top, col: 0 };
        let is_wide = area.cols() >= area.rows();
        let ((len, along), (lines, across)) = match is_wide {
            true => ((area.cols(), &args.item), (area.rows(), &args.row)),
            false => ((area.rows(), &args.row), (area.cols(), &args.item)),
        };
        for line in 0..lines {
            let origin = first.of(at, args).advanced(across, line);
            for start in (0..len).step_by(CHAINS) {
                // SAFETY: each chain is an element of the area, and no load or store leaves the span.
                unsafe {
                    let (mut sums, mut factors) = ([S::zero(); CHAINS], [[at.a; 2]; CHAINS]);
                    for chain in upto(CHAINS) {
                        // Those that are left over repeat the last.
                        let Pointers { a, b, .. } =
                            origin.advanced(along, (start + chain).min(len - 1));
                        sums[chain] =
                            S::load_first(a, span.count).mul(S::load_first(b, span.count));
                        factors[chain] = [a, b];
                    }
                    for step in 1..args.depth {
                        for chain in upto(CHAINS) {
                            let [a, b] = factors[chain];
                            let element = S::load_first(advance(a, args.step.a, step), span.count);
                            let factor = S::load_first(advance(b, args.step.b, step), span.count);
                            sums[chain] = element.mul_add(factor, sums[chain]);
                        }
                    }
                    // Through memory, so that all chains share one copy of the epilogue.
                    let spilled = sums;
                    for index in start..len.min(start + CHAINS) {
                        let sum = *opaque(spilled.as_ptr()).add(index - start);
                        let [item, row] = if is_wide { [index, line] } else { [line, index] };
                        let corner =
                            Corner { item: first.item + item, row: first.row + row, col: 0 };
                        let c = advance(origin.c, along.c, index);
                        epilogue::finish([[sum]], args, at, corner, c, span);
                    }
                }
            }
        }
    }
}
