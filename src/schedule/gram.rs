//! A matrix times its own transpose: one triangle is computed, and the other is its mirror image.
//!
//! The triangle is cut out of the ordinary product, in strips of columns, as threads would cut it.
//! So its bits are that product's, and those are symmetric, since both elements of a pair add the
//! same terms in the same order. Complex products are left alone: the two terms of an imaginary
//! part would change places.

use core::ops::Range;

use super::{split, threads};
use crate::{
    backend::{
        Part, mirror,
        native::{Family, SourceOf, Strategy, scratch::Purpose},
    },
    heap::NoMemory,
    number::{Number, Stored},
    problem::{Problem, Source},
};

/// Narrower strips waste less beyond the diagonal, but each reads all rows of A above it.
const STRIP_BYTES: usize = 256;
/// With a shorter k, computing an element costs no more than copying it.
const LEAST_DEPTH_BYTES: usize = 256;

/// Whether the output is symmetric, and large enough for that to pay.
#[inline(always)]
pub(super) fn is_gram<F: Family>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    source: &SourceOf<F>,
) -> bool {
    matches!(source, Source::Strided(at) if at.a == at.b.cast()) && (F::A::FORMAT, size_of::<F::A>()) == (F::B::FORMAT, size_of::<F::B>()) && !F::Sum::IS_COMPLEX && is_symmetric(problem)
        // Threads are then better off with pieces of k.
        && !strategy.splits_k()
        // Strips are of single items.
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

/// # Safety
/// `strategy` must be that of `problem`, and `source` valid for it. It must be [one](is_gram).
#[inline(never)]
pub(super) unsafe fn run<F: Family>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    source: &SourceOf<F>,
    threads: usize,
) -> Result<(), NoMemory> {
    let (items, n) = (problem.batch.items, problem.cols.len);
    let grain = strategy.grain();
    let width = (STRIP_BYTES / size_of::<F::Sum>())
        .next_multiple_of(grain[0].max(grain[1]).next_power_of_two());
    let strips = (n / width).max(1);
    let edge = |strip: usize| if strip >= strips { n } else { strip * width };
    // Few strips are cut across too, so that every thread has some.
    let bands = if split::items_suffice(items * strips, threads) || threads == 1 {
        1
    } else {
        (8 * threads).div_ceil(items * strips).min(strips)
    };
    let height = strips.div_ceil(bands);

    let scratch = (Purpose::Task, strategy.scratch_bytes::<F>(problem));
    threads::spread(threads, items * strips * bands, scratch, &|task, room| {
        let (item, task) = (task / (strips * bands), task % (strips * bands));
        // The tallest strips come first, so that the short ones even out the end.
        let (strip, top) = (strips - 1 - task / bands, task % bands * height);
        if top > strip {
            return;
        }
        let cols = edge(strip)..edge(strip + 1);
        let rows: Range<usize> = edge(top)..edge(top + height).min(cols.end);
        let above = rows.start..rows.end.min(cols.start);
        let part = Part { items: item..item + 1, rows, cols };
        // SAFETY: the parts lie apart, on and above the diagonal's squares, and none is smaller
        // than the grain. The mirror images of what is above the squares lie apart below them.
        unsafe {
            strategy.run::<F>(problem, source, part.clone(), room);
            mirror(problem, source, Part { rows: above, ..part });
        }
    })
}
