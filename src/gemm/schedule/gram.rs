//! A matrix times its own transpose: one triangle is computed, and the other is its mirror image.
//!
//! The triangle is cut out of the ordinary product, in strips of columns, as threads would cut it.
//! So its bits are that product's, and those are symmetric, since both elements of a pair add the
//! same terms in the same order. Complex products are left alone: the two terms of an imaginary
//! part would change places.

use crate::{
    gemm::{Family, SourceOf, Strategy},
    heap::NoMemory,
    number::{Number, Stored},
    parallel::{Cut, Extent, Work, from_both_ends, proportion, scratch::Purpose},
    problem::{Part, Problem, Runs, Source, advance, blocks},
    view::{
        relayout,
        walk::{Axis, Nest},
    },
};

/// Narrower strips waste less beyond the diagonal, but each reads all rows of A above it.
const STRIP_BYTES: usize = 256;
/// With a shorter k, computing an element costs no more than copying it.
const LEAST_DEPTH_BYTES: usize = 256;

/// So many rows of a strip stay in L1 together with their image.
const MIRRORED_ROWS: usize = 32;

/// Whether the output is symmetric, and large enough for that to pay.
#[cfg_attr(optimised, inline(always))]
pub(super) fn is_gram<F: Family>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    source: &SourceOf<F>,
) -> bool {
    let is_one_type = (F::A::FORMAT, size_of::<F::A>()) == (F::B::FORMAT, size_of::<F::B>());
    let is_one_matrix = matches!(source, Source::Strided(at) if at.a == at.b.cast());
    // Strips are of single items.
    is_one_matrix
        && is_one_type
        && !F::Sum::IS_COMPLEX
        && is_symmetric(problem)
        && strategy.item_grain() == 1
}

fn is_symmetric<W: Number>(problem: &Problem<W>) -> bool {
    let Problem { rows, cols, depth, summed, batch, epilogue, .. } = problem;
    let mut shared = [depth, summed, &batch.inner].into_iter().chain(&batch.outer);
    (rows.len == cols.len && rows.strides.a == cols.strides.b)
        && shared.all(|axis| axis.strides.a == axis.strides.b)
        && !(epilogue.reads_input() || epilogue.bias || epilogue.scale)
        && (problem.packed_for.is_none() && !problem.lacks_product())
        && rows.len >= 3 * STRIP_BYTES / size_of::<W>()
        && depth.len.saturating_mul(summed.len) >= LEAST_DEPTH_BYTES / size_of::<W>()
}

/// The width of a strip, and how many there are. The last takes the rest of the columns.
fn strips<F: Family>(strategy: &Strategy, problem: &Problem<F::Sum>) -> [usize; 2] {
    let [rows, cols] = strategy.grain();
    let width =
        (STRIP_BYTES / size_of::<F::Sum>()).next_multiple_of(rows.max(cols).next_power_of_two());
    [width, (problem.cols.len / width).max(1)]
}

/// From the work of the `general` product. Its columns are pairs of a short strip and a tall one,
/// and its rows the same fraction of both.
pub(super) fn work<F: Family>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    general: &Work,
) -> Work {
    let [_, strips] = strips::<F>(strategy, problem);
    let cycles = general.cycles * (strips + 1) as f32 / (2 * strips) as f32;
    let rows =
        Extent { len: general.rows.len.div_ceil(2), grain: strategy.grain()[0], ..general.rows };
    Work { rows, cols: Extent::new(strips.div_ceil(2)), sums: Extent::WHOLE, cycles, ..*general }
}

/// # Safety
/// `strategy` must be that of `problem`, and `source` valid for it. It must be [one](is_gram), and
/// `cut` one of its [`work`].
#[inline(never)]
pub(super) unsafe fn run<F: Family>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    source: &SourceOf<F>,
    cut: &Cut,
) -> Result<(), NoMemory> {
    let ([width, strips], Extent { len, grain, .. }) =
        (strips::<F>(strategy, problem), cut.work.rows);
    let edge = |strip: usize| if strip == strips { problem.cols.len } else { strip * width };
    cut.run((Purpose::Task, strategy.scratch_bytes::<F>(problem)), &|task, mut room| {
        for item in task.part.items {
            for strip in from_both_ends(task.part.cols.clone(), strips).into_iter().flatten() {
                let cols = edge(strip)..edge(strip + 1);
                let row = |fraction| match proportion(cols.end / grain, fraction, len) {
                    grains if grains == cols.end / grain => cols.end,
                    grains => grains * grain,
                };
                let rows = row(task.part.rows.start)..row(task.part.rows.end);
                if rows.is_empty() {
                    continue;
                }
                let above = rows.start.min(cols.start)..rows.end.min(cols.start);
                let part = Part { items: item..item + 1, rows, cols };
                // SAFETY: the parts lie apart, on and above the diagonal's squares, and none is
                // smaller than the grain. The mirror images of what is above the squares lie apart
                // below them.
                unsafe {
                    strategy.run::<F>(problem, source, part.clone(), room.reborrow());
                    mirror(problem, source, Part { rows: above, ..part });
                }
            }
        }
    })
}

/// Copies `part` of one item to its image across the diagonal.
///
/// # Safety
/// `source` must be valid for `problem`, and `part` have been written. It and its image must lie
/// apart, and be touched by no other thread.
unsafe fn mirror<A: Copy, B: Copy, T: Stored>(
    problem: &Problem<T::Wide>,
    source: &Source<A, B, T>,
    part: Part,
) {
    let ([row_stride, col_stride], left) =
        ([problem.rows.strides.c, problem.cols.strides.c], part.cols.start);
    // SAFETY: the item is one of the problem's, and both elements of each pair lie in its output.
    unsafe {
        for (at, _) in
            Runs::new(problem, source, Part { items: part.items, ..Part::whole(problem) })
        {
            let element = |row, col| advance(advance(at.c, row_stride, row), col_stride, col);
            for rows in blocks(part.rows.clone(), MIRRORED_ROWS, 0) {
                let loops = [
                    Axis { len: rows.len(), strides: [row_stride, col_stride] },
                    Axis { len: part.cols.len(), strides: [col_stride, row_stride] },
                ];
                let [from, to] = [element(rows.start, left), element(left, rows.start)];
                relayout::copy(from, to.cast_mut(), &mut Nest::new(loops.into_iter()));
            }
        }
    }
}
