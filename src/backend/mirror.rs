//! The copy of a part of an output to its mirror image across the diagonal.

use crate::{
    number::Stored,
    problem::{Part, Problem, Runs, Source, advance, blocks},
};

/// The rows that are read side by side, so that each write continues a cache line.
const ROWS: usize = 16;

/// # Safety
/// `source` must be valid for `problem`, whose output is square. `part` must be of one item and
/// have been written. It and its image must lie apart, and be touched by no other thread.
pub(crate) unsafe fn mirror<A: Copy, B: Copy, T: Stored>(
    problem: &Problem<T::Wide>,
    source: &Source<A, B, T>,
    part: Part,
) {
    let [row_stride, col_stride] = [problem.rows.strides.c, problem.cols.strides.c];
    // SAFETY: the item is one of the problem's, and both elements of each pair lie in its output.
    unsafe {
        for (at, _) in
            Runs::new(problem, source, Part { items: part.items, ..Part::whole(problem) })
        {
            let element = |row, col| advance(advance(at.c, row_stride, row), col_stride, col);
            for rows in blocks(part.rows.clone(), ROWS, 0) {
                for col in part.cols.clone() {
                    rows.clone()
                        .for_each(|row| element(col, row).cast_mut().write(*element(row, col)));
                }
            }
        }
    }
}
