//! Finds the place of the greatest element in each line of a tensor.

use super::{
    Lines, Statistic,
    fold::{Fold, Runs},
};
use crate::{
    algorithms::elementwise::items_of,
    error::Error,
    gemm::Settings,
    parallel,
    problem::blocks,
    simd::float::Real,
    view::{
        MAX_RANK, TensorMut, TensorRef,
        cursor::{BLOCK, Stage},
    },
};

/// Strides that fall from axis to axis, and so lead a track in row-major order.
const ROW_MAJOR: [isize; MAX_RANK] = [8, 7, 6, 5, 4, 3, 2, 1];

/// As [`reduce`](super::reduce), for the row-major index of each line's first NaN or, without one,
/// of its first maximum.
pub(crate) fn argmax<T: Real>(
    x: TensorRef<'_, T>,
    axis: Option<usize>,
    mut out: TensorMut<'_, usize>,
    settings: Settings,
) -> Result<(), Error> {
    let lines = Lines::new(Statistic::Max, &x, (axis, &ROW_MAJOR[..x.shape().len()]), &mut out)?;
    let cycles = x.geometry().count() as f32 / 4.0;
    parallel::for_each(items_of(lines.count, lines.len), cycles, settings.max_threads(), &|some| {
        let (mut starts, mut results) =
            (lines.starts.cursor(some.start), lines.results.cursor(some.start));
        for _ in some {
            // SAFETY: this is a line of `x` and its result, which no other task has.
            unsafe { results.pass(1).cast_mut().write(find(&lines, starts.pass(1), settings)) }
        }
    });
    Ok(())
}

/// Vectors find the block that has the maximum, and only that one is searched.
///
/// # Safety
/// `start` must be that of one of the lines, which are not empty.
unsafe fn find<T: Real>(lines: &Lines<T, usize>, start: *const T, settings: Settings) -> usize {
    let (mut cursor, mut stage) = (lines.line.cursor_from(start, 0), Stage::new());
    let (mut peak, mut best) = (f64::NEG_INFINITY, 0..BLOCK.min(lines.len));
    for block in blocks(0..lines.len, BLOCK, 0) {
        // SAFETY: this is at most a block of the line.
        let values = unsafe { cursor.slice(block.len(), &mut stage) };
        let mut greatest = [f64::NEG_INFINITY];
        Fold::Max.apply(Runs::Along(&[values]), &[1.0], &mut greatest, settings);
        if greatest[0] > peak || (greatest[0].is_nan() && !peak.is_nan()) {
            (peak, best) = (greatest[0], block);
        }
    }
    // SAFETY: this is one of those blocks.
    let values = unsafe { lines.line.cursor_from(start, best.start).slice(best.len(), &mut stage) };
    best.start + values.iter().take_while(|&&value| !value.is_nan() && value.into() != peak).count()
}
