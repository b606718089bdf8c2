//! The kernel for a small k, whose B stays in registers while the rows of A pass by.

use core::marker::PhantomData;

use super::{
    Area, Body, KernelArgs, Operands,
    epilogue::Simple,
    span::{Contiguous, Span},
    term,
};
use crate::{
    number::Number,
    problem::{Pointers, advance},
    simd::{MOST_LANES, Simd, opaque, upto},
};

const DEEPEST: usize = 12;

/// The `DEPTH` of the kernel that serves a `depth`. Unoptimised, one serves them all, and loops over k.
pub(crate) const fn compiled_depth(depth: usize) -> usize {
    assert!(depth <= DEEPEST);
    if cfg!(optimised) { depth } else { DEEPEST }
}

/// The steps along k that a kernel of this `DEPTH` takes.
#[cfg_attr(optimised, inline(always))]
fn steps<const DEPTH: usize, L>(args: &KernelArgs<L>) -> usize {
    if cfg!(optimised) { DEPTH } else { args.depth }
}

/// A loop of at most six rounds, written out. One that the compiler found too long to unroll would
/// keep the arrays that it indexes out of the registers.
#[cfg_attr(optimised, inline(always))]
fn unroll(rounds: usize, mut round: impl FnMut(usize)) {
    debug_assert!(rounds <= 6);
    macro_rules! rounds {
        ($($index:literal)+) => { $(if $index < rounds { round($index) })+ };
    }
    rounds!(0 1 2 3 4 5);
}

/// A [block](Simd::BLOCK) of rows from step `start` on, given the column of each lane.
///
/// # Safety
/// The processor must have `S`, and those steps of the columns must be readable.
#[cfg_attr(optimised, inline(always))]
unsafe fn transposed_block<S: Simd>(
    columns: &[*const S::Lane; MOST_LANES],
    start: usize,
) -> [S; 4] {
    // SAFETY: the conditions are the same.
    unsafe {
        let mut vectors = [S::zero(); 4];
        for index in upto(S::BLOCK) {
            let mut from = [columns[0]; 4];
            for part in upto(S::LANES / S::BLOCK) {
                from[part] = columns[part * S::BLOCK + index].add(start);
            }
            vectors[index] = S::load_blocks(from);
        }
        S::transpose_blocks(vectors)
    }
}

/// One row, given the column of each lane.
///
/// # Safety
/// As [`transposed_block`], for that step.
#[cfg_attr(optimised, inline(always))]
unsafe fn gathered<S: Simd>(columns: &[*const S::Lane; MOST_LANES], step: usize) -> S {
    let mut lanes = [S::Lane::ZERO; MOST_LANES];
    // SAFETY: the conditions are the same.
    unsafe {
        for lane in upto(S::LANES) {
            lanes[lane] = *columns[lane].add(step);
        }
        S::load(lanes.as_ptr())
    }
}

/// The rows of the one vector of columns at `b`, which has `width` of them if it is `PARTIAL`.
///
/// # Safety
/// The processor must have `S`, and those columns must be readable.
#[cfg_attr(optimised, inline(always))]
unsafe fn transposed<S: Simd, const DEPTH: usize, const PARTIAL: bool>(
    args: &KernelArgs<S::Lane>,
    b: *const S::Lane,
    width: usize,
) -> [S; DEPTH] {
    let mut columns = [b; MOST_LANES];
    for lane in upto(S::LANES) {
        let col = if PARTIAL { S::partial_column(lane, width) } else { lane };
        columns[lane] = advance(b, args.col.b, col);
    }
    // SAFETY: each lane reads no more than the elements of one of the columns.
    unsafe {
        let mut rows = [S::zero(); DEPTH];
        if cfg!(not(optimised)) {
            for step in upto(args.depth) {
                rows[step] = gathered(&columns, step);
            }
        } else if const { DEPTH >= S::BLOCK } {
            unroll(
                DEPTH.div_ceil(S::BLOCK),
                #[cfg_attr(optimised, inline(always))]
                |block| {
                    // The last steps overlap those before them.
                    let start = (block * S::BLOCK).min(DEPTH.saturating_sub(S::BLOCK));
                    let turned = transposed_block::<S>(&columns, start);
                    for index in upto(S::BLOCK) {
                        if start + index >= block * S::BLOCK {
                            rows[start + index] = turned[index];
                        }
                    }
                },
            );
        } else if !PARTIAL && args.col.b == DEPTH as isize {
            // Columns shorter than a block are best loaded all together, and then sorted.
            for step in upto(DEPTH) {
                rows[step] = S::load(b.add(step * S::LANES));
            }
            rows = S::deinterleave(rows);
        } else {
            unroll(
                DEPTH,
                #[cfg_attr(optimised, inline(always))]
                |step| rows[step] = gathered(&columns, step),
            );
        }
        rows
    }
}

/// Covers an area of any height, for the depth that `DEPTH` [serves](compiled_depth), in strips of `VECTORS` vectors.
/// With no loop over k, a tiny item costs little more than its loads, and a transposed B is turned
/// in registers. The bits are those of [`Tiles`](super::Tiles).
///
/// Conditions: A is contiguous along k, C along its rows, and B along either; the epilogue is
/// [simple but for a row](KernelArgs::is_simple_but_for_a_row); and the area starts at the first column. With one
/// vector it is one strip, which `PARTIAL` lets be as narrow as half of that. With two it has any
/// width from one vector, unless B is packed in panels of `PANEL` vectors, which whole strips must
/// then divide.
pub(crate) struct SmallK<
    S,
    const DEPTH: usize,
    const VECTORS: usize,
    const PARTIAL: bool,
    const PANEL: usize,
>(PhantomData<S>);

impl<S: Simd, const DEPTH: usize, const VECTORS: usize, const PARTIAL: bool, const PANEL: usize>
    Body<S::Lane> for SmallK<S, DEPTH, VECTORS, PARTIAL, PANEL>
{
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        let takes_any_width = VECTORS == 2 && !args.packed && area.cols() >= S::LANES;
        (args.has_contiguous_output() && args.is_simple_but_for_a_row())
            && (args.packed || args.col.b == 1 || args.step.b == 1)
            && (args.depth == steps::<DEPTH, _>(args) && args.step.a == 1)
            && (takes_any_width || Contiguous::<VECTORS, PARTIAL>::tiles::<S>(area.cols()))
            && (area.left == 0 && PANEL.is_multiple_of(VECTORS))
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn compute(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        area: &Area,
        mut items: usize,
    ) {
        let Pointers { mut a, mut b, mut c, .. } = at.advanced(&args.row, area.top);
        let (rows, cols) = (area.rows(), area.cols());
        if cfg!(optimised)
            && args.linear.is_identity()
            && !args.packed
            && cols <= VECTORS * S::LANES
        {
            let (first, span) = ([a, b, c], Contiguous { width: cols });
            // SAFETY: the area is this one strip, and B lies as `TRANSPOSED` says.
            unsafe {
                if const { Self::HAS_PLAIN_LOOP[0] } && args.col.b == 1 {
                    return Self::plain_items::<false>(args, at, first, [items, rows], span);
                } else if const { Self::HAS_PLAIN_LOOP[1] } && args.col.b != 1 {
                    return Self::plain_items::<true>(args, at, first, [items, rows], span);
                }
            }
        }
        loop {
            let mut col = 0;
            loop {
                let width = match cols - col {
                    left if VECTORS == 1 || left <= 2 * S::LANES => left,
                    // The last two strips share what would leave less than a vector.
                    left if left < 3 * S::LANES => left / 2,
                    _ => 2 * S::LANES,
                };
                let within = if args.packed { col % (PANEL * S::LANES) } else { 0 };
                let b = advance(b, args.col.b, col - within).wrapping_add(within);
                let span = Contiguous { width };
                let strip = [a, c.wrapping_add(col), at.bias.wrapping_add(col)];
                // SAFETY: the strip lies in the area, by the condition on its width.
                unsafe {
                    let factors = match args.packed || args.col.b == 1 {
                        true => Self::rows_of_b(args, b, span),
                        false => Self::columns_of_b(args, b, span),
                    };
                    Self::strip::<false>(args, at, &factors, strip, rows, span);
                }
                col += width;
                if VECTORS == 1 || col == cols {
                    break;
                }
            }
            items -= 1;
            if items == 0 {
                break;
            }
            a = opaque(a.wrapping_offset(args.item.a));
            b = opaque(b.wrapping_offset(args.item.b));
            c = opaque(c.wrapping_offset(args.item.c));
        }
    }
}

impl<S: Simd, const DEPTH: usize, const VECTORS: usize, const PARTIAL: bool, const PANEL: usize>
    SmallK<S, DEPTH, VECTORS, PARTIAL, PANEL>
{
    /// Whether [`Self::plain_items`] is worth its code, for a B in rows and in columns. Long rows
    /// hide the tests, and dense batches of partial ones mostly spill into whole vectors.
    const HAS_PLAIN_LOOP: [bool; 2] =
        [DEPTH * VECTORS <= 12 && (!PARTIAL || size_of::<S>() == 64), VECTORS == 1 && !PARTIAL];

    /// The commonest case, in a loop without a single test.
    ///
    /// # Safety
    /// As [`Body::compute`], for one strip with no epilogue, and a B that is not packed.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn plain_items<const TRANSPOSED: bool>(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        [mut a, mut b, mut c]: [*const S::Lane; 3],
        [items, rows]: [usize; 2],
        span: Contiguous<VECTORS, PARTIAL>,
    ) {
        for _ in 0..items {
            // SAFETY: this is one of the items.
            unsafe {
                let factors = match TRANSPOSED {
                    true => Self::columns_of_b(args, b, span),
                    false => Self::rows_of_b(args, b, span),
                };
                Self::strip::<true>(args, at, &factors, [a, c, at.bias], rows, span);
            }
            a = opaque(a.wrapping_offset(args.item.a));
            b = opaque(b.wrapping_offset(args.item.b));
            c = opaque(c.wrapping_offset(args.item.c));
        }
    }

    /// # Safety
    /// The processor must have `S`, and the span of B at `b` must be readable.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn rows_of_b(
        args: &KernelArgs<S::Lane>,
        mut b: *const S::Lane,
        span: Contiguous<VECTORS, PARTIAL>,
    ) -> [[S; VECTORS]; DEPTH] {
        let whole = Contiguous { width: VECTORS * S::LANES };
        let span = if args.packed && !PARTIAL { whole } else { span };
        // SAFETY: a row is read for each step. In a panel, a ragged vector is stored whole.
        unsafe {
            let mut factors = [[S::zero(); VECTORS]; DEPTH];
            for step in upto(steps::<DEPTH, _>(args)) {
                for vector in upto(VECTORS) {
                    factors[step][vector] = span.load(advance(b, args.step.b, step % 3), 1, vector);
                }
                if step % 3 == 2 {
                    b = opaque(advance(b, args.step.b, 3));
                }
            }
            factors
        }
    }

    /// The same vectors, from a B whose columns are contiguous.
    ///
    /// # Safety
    /// As [`Self::rows_of_b`].
    #[cfg_attr(optimised, inline(always))]
    unsafe fn columns_of_b(
        args: &KernelArgs<S::Lane>,
        b: *const S::Lane,
        span: Contiguous<VECTORS, PARTIAL>,
    ) -> [[S; VECTORS]; DEPTH] {
        // SAFETY: both vectors are the span's.
        let [first, last] = unsafe {
            let first = transposed::<S, DEPTH, PARTIAL>(args, b, span.width);
            let start = advance(b, args.col.b, span.start::<S>(VECTORS - 1));
            [
                first,
                if const { VECTORS == 1 } {
                    first
                } else {
                    transposed::<S, DEPTH, PARTIAL>(args, opaque(start), S::LANES)
                },
            ]
        };
        let mut factors = [[first[0]; VECTORS]; DEPTH];
        for step in upto(DEPTH) {
            (factors[step][0], factors[step][VECTORS - 1]) = (first[step], last[step]);
        }
        factors
    }

    /// # Safety
    /// As [`Body::compute`], for `rows` by the span at `a`, `c` and `bias`. With `IDENTITY` the epilogue
    /// must be one.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn strip<const IDENTITY: bool>(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        factors: &[[S; VECTORS]; DEPTH],
        [mut a, mut c, bias]: [*const S::Lane; 3],
        mut rows: usize,
        span: Contiguous<VECTORS, PARTIAL>,
    ) {
        let bias = (!IDENTITY && args.linear.has_bias()).then_some(bias);
        let epilogue = (Simple::<_, IDENTITY>::new(args, at), bias);
        let factors = &factors[..steps::<DEPTH, _>(args)];
        // SAFETY: an area is not empty, and `rows` rows are taken.
        unsafe {
            core::hint::assert_unchecked(rows > 0);
            // A long chain of sums needs others beside it, where there are registers for them.
            while const { IDENTITY && !PARTIAL && VECTORS == 1 && DEPTH > 4 } && rows >= 4 {
                next_rows::<S, VECTORS, PARTIAL, 4, IDENTITY>(
                    args,
                    factors,
                    [&mut a, &mut c],
                    epilogue,
                    span,
                );
                rows -= 4;
            }
            loop {
                // A very short row is not worth a jump of its own.
                for _ in 0..if IDENTITY && DEPTH * VECTORS <= 4 { 4 } else { 1 } {
                    if rows == 0 {
                        return;
                    }
                    next_rows::<S, VECTORS, PARTIAL, 1, IDENTITY>(
                        args,
                        factors,
                        [&mut a, &mut c],
                        epilogue,
                        span,
                    );
                    rows -= 1;
                }
            }
        }
    }
}

/// Computes the next `ROWS` rows of a strip, stores them in order, and moves on.
///
/// # Safety
/// As [`SmallK::strip`], for those rows.
#[cfg_attr(optimised, inline(always))]
unsafe fn next_rows<
    S: Simd,
    const VECTORS: usize,
    const PARTIAL: bool,
    const ROWS: usize,
    const IDENTITY: bool,
>(
    args: &KernelArgs<S::Lane>,
    factors: &[[S; VECTORS]],
    [a, c]: [&mut *const S::Lane; 2],
    (epilogue, bias): (Simple<S::Lane, IDENTITY>, Option<*const S::Lane>),
    span: Contiguous<VECTORS, PARTIAL>,
) {
    // SAFETY: an element of each row of A is read for each factor, and their span of C written.
    unsafe {
        let mut sums = [[S::zero(); VECTORS]; ROWS];
        for step in upto(factors.len()) {
            for row in upto(ROWS) {
                let element = S::splat(*advance(*a, args.row.a, row).add(step));
                for vector in upto(VECTORS) {
                    sums[row][vector] =
                        term(step == 0, element, factors[step][vector], sums[row][vector]);
                }
            }
        }
        for row in upto(ROWS) {
            let c = advance(*c, args.row.c, row);
            let mut results = epilogue.apply(sums[row], c, span);
            if let Some(bias) = bias {
                for vector in upto(VECTORS) {
                    results[vector] = results[vector].add(span.load(bias, 1, vector));
                }
            }
            for vector in upto(VECTORS) {
                span.store(c.cast_mut(), 1, vector, results[vector]);
            }
        }
    }
    *a = opaque(advance(*a, args.row.a, ROWS));
    *c = opaque(advance(*c, args.row.c, ROWS));
}
