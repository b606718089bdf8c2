//! The outer-product kernel: an element of A, broadcast, times vectors from a row of B.

use core::marker::PhantomData;

use super::{
    Area, Body, KernelArgs, Operands,
    by_lane::ByLane,
    epilogue::{self, Corner},
    span::{Contiguous, WHOLE},
    term,
};
use crate::{
    number::{Number, Stored},
    problem::{Pointers, advance},
    simd::{CACHE_LINE, Simd, convert, end_of_step, opaque, prefetch, upto},
};

/// How far ahead in its panel a low tile asks for a narrow B, in bytes.
const NARROW_PREFETCH: usize = 3 << 10;
/// How far down its columns a tile asks for A, in bytes.
const COLUMN_LEAD: usize = 2 * CACHE_LINE;
/// A low tile has at most so many rows.
pub(super) const LOW: usize = 2;

/// How a tile's row ends: the values of its parameter `EDGE`.
pub(crate) mod edge {
    /// In a whole vector, which moves back to overlap its neighbour if the row is ragged.
    pub const OVERLAP: u8 = 0;
    /// Within its only vector, and past the half of it.
    pub const PARTIAL: u8 = 1;
    /// In a `Half` after its whole vectors, which moves back in the same way. Where a wide vector
    /// takes two passes, that saves one.
    pub const HALF: u8 = 2;
}

/// Covers an area with tiles of `ROWS` rows by `VECTORS` vectors, held in registers. A may have
/// any strides. Each element is summed in the order of k, and on through any further
/// [terms](KernelArgs::terms), so its bits do not depend on the tile.
///
/// Conditions: the rows of C are contiguous, and so are those of B unless it is packed in panels
/// of `PANEL` vectors, at one of which the area starts. The area's height is a multiple of `ROWS`.
/// Its width ends as [`edge`] says. An area that is wider than one tile needs whole vectors, and
/// `VECTORS` to be a multiple of `PANEL`.
pub(crate) struct Tiles<
    S,
    B,
    const ROWS: usize,
    const VECTORS: usize,
    const EDGE: u8,
    const PANEL: usize,
    Half = S,
>(PhantomData<(S, B, Half)>);

impl<
    S: Simd,
    B: Stored<Wide = S::Lane>,
    const ROWS: usize,
    const VECTORS: usize,
    const EDGE: u8,
    const PANEL: usize,
    Half: Simd<Lane = S::Lane>,
> Body<B> for Tiles<S, B, ROWS, VECTORS, EDGE, PANEL, Half>
{
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        let fits_width = match EDGE {
            edge::PARTIAL => Contiguous::<VECTORS, true>::tiles::<S>(area.cols()),
            edge::HALF => area.cols().div_ceil(Half::LANES) == 2 * VECTORS + 1,
            _ => Contiguous::<VECTORS, false>::tiles::<S>(area.cols()),
        };
        (args.has_contiguous_rows() && area.rows().is_multiple_of(ROWS) && fits_width)
            && (Self::REPEATS || EDGE == edge::HALF || area.cols() <= VECTORS * S::LANES)
            && (!args.packed || area.left.is_multiple_of(PANEL * S::LANES))
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn compute(args: &KernelArgs<S::Lane>, at: &Operands<B>, area: &Area, items: usize) {
        let width = VECTORS * S::LANES;
        let Pointers { mut a, b: mut left_b, mut c, .. } =
            at.advanced(&args.row, area.top).advanced(&args.col, area.left);
        let (rows, cols) = (area.rows(), area.cols());
        let next_a = args.item.a.wrapping_sub(args.row.a.wrapping_mul(rows as isize));
        let next_c = args.item.c.wrapping_sub(args.row.c.wrapping_mul(rows as isize));

        let last_col = if Self::REPEATS { (cols - 1) / width * width } else { 0 };
        let whole_tile = (width, RowOfB::<S, VECTORS, EDGE, PANEL>::last_slot::<Half>(args, width));
        let last_tile = (
            cols - last_col,
            RowOfB::<S, VECTORS, EDGE, PANEL>::last_slot::<Half>(args, cols - last_col),
        );

        let mut corner = Corner { item: 0, row: area.top, col: area.left };
        loop {
            let (mut b, mut col) = (left_b, 0);
            loop {
                let extent = if !Self::REPEATS || col == last_col { last_tile } else { whole_tile };
                corner.col = area.left + col;
                // SAFETY: the tile lies in the area, by the conditions on its size.
                unsafe { Self::tile(args, at, corner, (a, b, c.wrapping_add(col)), extent) };
                col += width;
                if !Self::REPEATS || col >= cols {
                    break;
                }
                b = opaque(advance(b, args.col.b, width));
            }
            a = opaque(advance(a, args.row.a, ROWS));
            c = opaque(advance(c, args.row.c, ROWS));
            corner.row += ROWS;
            if corner.row == area.bottom {
                corner.item += 1;
                if corner.item == items {
                    break;
                }
                corner.row = area.top;
                a = a.wrapping_offset(next_a);
                left_b = opaque(left_b.wrapping_offset(args.item.b));
                c = c.wrapping_offset(next_c);
            }
        }
    }
}

impl<
    S: Simd,
    B: Stored<Wide = S::Lane>,
    const ROWS: usize,
    const VECTORS: usize,
    const EDGE: u8,
    const PANEL: usize,
    Half: Simd<Lane = S::Lane>,
> Tiles<S, B, ROWS, VECTORS, EDGE, PANEL, Half>
{
    /// A step of 32-byte vectors is so short that the loop's own instructions count. A small tile
    /// gains nothing all the same, and one that takes every register would spill. So would any on
    /// WebAssembly, whose engines move the loads of all steps to the front; and, on 16 registers,
    /// any whose factors take some more to be widened or to have their parts swapped.
    const UNROLLS: bool = (size_of::<S>() <= 32 && !cfg!(target_family = "wasm"))
        && (S::REGISTERS > 16 || (B::IS_LANE && !S::Lane::IS_COMPLEX))
        && ROWS * VECTORS >= 8
        && ROWS * VECTORS + (if ROWS < VECTORS { ROWS } else { VECTORS }) + 1 < S::REGISTERS;
    const BY_LANE: bool = Self::UNROLLS && S::MULTIPLIES_BY_LANE && EDGE != edge::HALF;
    /// Each step asks for what lies further down its column of A. Wide tiles would outrun a transposed
    /// one, and have so many more FMAs than loads that asking costs any other nothing.
    const LEADS_A: bool =
        cfg!(optimised) && size_of::<S>() == 64 && ROWS >= 4 && (VECTORS > 1 || EDGE == edge::HALF);
    /// An area may be several tiles wide.
    const REPEATS: bool = EDGE == edge::OVERLAP && VECTORS > 1 && VECTORS.is_multiple_of(PANEL);

    /// # Safety
    /// As [`Body::compute`], for the one tile at `corner`, which starts at `a`, `b` and `c` and has
    /// `width` columns. In a row of B its last vector lies at `last`.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn tile(
        args: &KernelArgs<S::Lane>,
        at: &Operands<B>,
        corner: Corner,
        (mut a, mut b, c): (*const S::Lane, *const B, *const S::Lane),
        (width, last): (usize, isize),
    ) {
        if cfg!(optimised) && args.prefetch.rows {
            Self::prefetch_a_and_c(args, corner, a, c);
        }
        let step = &args.step;
        // SAFETY: `a` and `b` take `depth` steps along the tile's rows of A and columns of B, and
        // no vector passes the tile's width.
        unsafe {
            let mut sums = ([[S::zero(); VECTORS]; ROWS], [[Half::zero(); 1]; ROWS]);
            Self::step(true, &mut sums, args, a, [b, b.offset(last)], width);
            let (mut left, mut term) = (args.depth - 1, 0);
            loop {
                while left > 0 {
                    let mut steps = left;
                    if cfg!(optimised) && args.prefetch.period != 0 {
                        steps = left.min(args.prefetch.period);
                        let mut next =
                            advance(b.wrapping_offset(args.prefetch.b), step.b, corner.row);
                        for _ in upto(ROWS) {
                            Self::prefetch_row(next);
                            next = opaque(next.wrapping_offset(step.b));
                        }
                    }
                    left -= steps;
                    if const { cfg!(optimised) && Self::BY_LANE } {
                        let mut run =
                            ByLane::<S, B, VECTORS, EDGE, PANEL> { args, a, b, width, last };
                        steps = run.add(&mut sums.0, steps);
                        (a, b) = (run.a, run.b);
                    } else if cfg!(optimised) && Self::UNROLLS && step.a == 1 && steps >= 4 {
                        let mut b_last = b.wrapping_offset(last);
                        while steps >= 4 {
                            for index in 1..5 {
                                let row =
                                    [advance(b, step.b, index), advance(b_last, step.b, index)];
                                Self::step(
                                    false,
                                    &mut sums,
                                    args,
                                    a.wrapping_add(index),
                                    row,
                                    width,
                                );
                                end_of_step();
                            }
                            (a, b) = (opaque(a.wrapping_add(4)), opaque(advance(b, step.b, 4)));
                            b_last = opaque(advance(b_last, step.b, 4));
                            steps -= 4;
                        }
                    }
                    while steps > 0 {
                        (a, b) =
                            (opaque(a.wrapping_offset(step.a)), opaque(b.wrapping_offset(step.b)));
                        if const { Self::LEADS_A } {
                            prefetch(a.wrapping_byte_add(COLUMN_LEAD));
                        }
                        Self::step(false, &mut sums, args, a, [b, b.offset(last)], width);
                        steps -= 1;
                    }
                }
                if args.terms.are_none() {
                    break;
                }
                // The first tile of a strip of rows prefetches for it.
                let rows = corner.row..corner.row + if corner.col == 0 { ROWS } else { 0 };
                // Out of the optimiser's sight, or it would keep the list in registers that every tile needs.
                let Some(jump) = (*opaque(&raw const args.terms)).finish(term, rows) else { break };
                term += 1;
                (a, b, left) = (a.wrapping_offset(jump[0]), b.wrapping_offset(jump[1]), args.depth);
            }
            let (mut sums, mut halves) = sums;
            match EDGE {
                edge::HALF => {
                    let whole = Contiguous::<VECTORS, false> { width: VECTORS * S::LANES };
                    let start = width - Half::LANES;
                    // Both read their input before either is stored, since they may overlap.
                    epilogue::apply(&mut sums, args, at, corner, whole);
                    let last = Corner { col: corner.col + start, ..corner };
                    epilogue::apply(&mut halves, args, at, last, WHOLE);
                    let mut c = c;
                    for row in upto(ROWS) {
                        epilogue::store(&[sums[row]], args, c, whole);
                        epilogue::store(&[halves[row]], args, c.add(start), WHOLE);
                        c = opaque(c.wrapping_offset(args.row.c));
                    }
                }
                edge::PARTIAL => {
                    epilogue::finish(sums, args, at, corner, c, Contiguous::<1, true> { width });
                }
                _ => {
                    let span = Contiguous::<VECTORS, false> { width };
                    epilogue::finish(sums, args, at, corner, c, span);
                }
            }
        }
    }

    /// The tiles of a row of C between them reach along the same rows of A.
    #[cfg_attr(optimised, inline(always))]
    fn prefetch_a_and_c<L>(args: &KernelArgs<L>, corner: Corner, a: *const L, c: *const L) {
        let (lines, line) = (args.prefetch.a_lines, CACHE_LINE / size_of::<L>());
        let mut next_a = a
            .wrapping_offset(args.prefetch.a)
            .wrapping_add(corner.col / (VECTORS * S::LANES) * lines * line);
        for _ in 0..lines {
            for row in upto(ROWS) {
                prefetch(advance(next_a, args.row.a, row));
            }
            next_a = opaque(next_a.wrapping_add(line));
        }
        let mut next_c = c.wrapping_offset(args.prefetch.c);
        for _ in upto(ROWS) {
            Self::prefetch_row(next_c);
            // A row seldom starts on a cache line, and then ends in one more.
            prefetch(next_c.wrapping_add(VECTORS * S::LANES - 1));
            next_c = opaque(next_c.wrapping_offset(args.row.c));
        }
    }

    #[cfg_attr(optimised, inline(always))]
    fn prefetch_row<T>(start: *const T) {
        let width = VECTORS * S::LANES + if EDGE == edge::HALF { Half::LANES } else { 0 };
        for line in 0..(width * size_of::<T>()).div_ceil(CACHE_LINE) {
            prefetch(start.wrapping_byte_add(CACHE_LINE * line));
        }
    }

    /// Adds one column of A times one row of B, given by its first and its last vector.
    ///
    /// # Safety
    /// The processor must have `S`, and the tile's part of both must be readable.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn step(
        first: bool,
        (sums, halves): &mut ([[S; VECTORS]; ROWS], [[Half; 1]; ROWS]),
        args: &KernelArgs<S::Lane>,
        a: *const S::Lane,
        b: [*const B; 2],
        width: usize,
    ) {
        if const { !B::IS_LANE && ROWS <= LOW } {
            RowOfB::<S, VECTORS, EDGE, PANEL>::prefetch_narrow(args, b[0]);
        }
        // SAFETY: only the tile's rows of A and vectors of B are read.
        unsafe {
            // Whichever of the two is smaller stays in registers.
            if const { ROWS < VECTORS && EDGE != edge::HALF } {
                let mut elements = [S::zero(); ROWS];
                for row in upto(ROWS) {
                    elements[row] = S::splat(*advance(a, args.row.a, row));
                }
                for vector in upto(VECTORS) {
                    let factor = RowOfB::<S, VECTORS, EDGE, PANEL>::factor(args, b, width, vector);
                    for row in upto(ROWS) {
                        sums[row][vector] = term(first, elements[row], factor, sums[row][vector]);
                    }
                }
                return;
            }
            let mut factors = [S::zero(); VECTORS];
            for vector in upto(VECTORS) {
                factors[vector] = RowOfB::<S, VECTORS, EDGE, PANEL>::factor(args, b, width, vector);
            }
            // A tall tile has too few registers for the offset of each row from one pointer.
            let upper = if ROWS > 8 { ROWS.div_ceil(2) } else { ROWS };
            let starts =
                [a, if const { ROWS > 8 } { opaque(advance(a, args.row.a, upper)) } else { a }];
            let half =
                if const { EDGE == edge::HALF } { convert::load(b[1]) } else { Half::zero() };
            for row in upto(ROWS) {
                let element = *advance(starts[row / upper], args.row.a, row % upper);
                let splat = S::splat(element);
                for vector in upto(VECTORS) {
                    let sum = &mut sums[row][vector];
                    *sum = term(first, splat, factors[vector], *sum);
                }
                if const { EDGE == edge::HALF } {
                    halves[row][0] = term(first, Half::splat(element), half, halves[row][0]);
                }
            }
        }
    }
}

/// What a tile reads of a row of B. Unoptimised tiles of all heights share this code.
pub(super) struct RowOfB<S, const VECTORS: usize, const EDGE: u8, const PANEL: usize>(
    PhantomData<S>,
);

impl<S: Simd, const VECTORS: usize, const EDGE: u8, const PANEL: usize>
    RowOfB<S, VECTORS, EDGE, PANEL>
{
    /// Where a vector of the tile lies in a row of B, if the tile is whole or B is packed.
    #[cfg_attr(optimised, inline(always))]
    fn slot(args: &KernelArgs<S::Lane>, vector: usize) -> isize {
        let panel_start = (vector / PANEL * PANEL * S::LANES) as isize;
        panel_start * args.col.b + (vector % PANEL * S::LANES) as isize
    }

    /// Where the last vector, or half of one, lies in a row of B. In a panel a ragged one keeps its
    /// own place.
    #[cfg_attr(optimised, inline(always))]
    fn last_slot<Half: Simd>(args: &KernelArgs<S::Lane>, width: usize) -> isize {
        match (EDGE, args.packed) {
            (edge::HALF, true) => Self::slot(args, VECTORS) + Half::LANES as isize,
            (edge::HALF, false) => (width - Half::LANES) as isize,
            _ if VECTORS == 1 => 0,
            (_, true) => Self::slot(args, VECTORS - 1),
            (_, false) => (width - S::LANES) as isize,
        }
    }

    /// Widening fills the processor's window, which then holds too few loads to hide memory.
    #[cfg_attr(optimised, inline(always))]
    pub fn prefetch_narrow<B>(args: &KernelArgs<S::Lane>, b: *const B) {
        for panel in 0..VECTORS / PANEL {
            let row = b.wrapping_offset(Self::slot(args, panel * PANEL));
            for line in 0..(PANEL * S::LANES * size_of::<B>()).div_ceil(CACHE_LINE) {
                prefetch(row.wrapping_byte_add(NARROW_PREFETCH + line * CACHE_LINE));
            }
        }
    }

    /// # Safety
    /// As [`Tiles::step`].
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn factor<B: Stored<Wide = S::Lane>>(
        args: &KernelArgs<S::Lane>,
        [b, last]: [*const B; 2],
        width: usize,
        vector: usize,
    ) -> S {
        // SAFETY: the vector is one of the tile's.
        unsafe {
            match EDGE {
                edge::PARTIAL => convert::load_partial(b, width),
                edge::OVERLAP if vector + 1 == VECTORS => convert::load(last),
                _ => convert::load(b.offset(Self::slot(args, vector))),
            }
        }
    }
}
