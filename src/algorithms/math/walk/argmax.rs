//! Finds the place of the greatest element in each line of a tensor.

use super::{
    Origin, Statistic,
    cursor::{BLOCK, Stage, Walk},
    lines,
    reduce::{line_shape, reduced_shape},
};
use crate::{
    algorithms::math::kernel::{Fold, Kernels, Runs},
    error::{Error, Operand},
    gemm::Settings,
    parallel,
    problem::blocks,
    simd::float::Real,
    view::{TensorMut, TensorRef, geometry::Geometry, validate},
};

/// As [`reduce`](super::reduce), for the row-major index of each line's first NaN or, without one,
/// of its first maximum.
pub(crate) fn argmax<T: Real>(
    x: TensorRef<'_, T>,
    axis: Option<usize>,
    mut out: TensorMut<'_, usize>,
    settings: Settings,
) -> Result<(), Error> {
    let (shape, strides) = (x.shape(), x.strides());
    let kept = &reduced_shape(x, axis)?[..shape.len()];
    validate::same_shape(Operand::Output, out.shape(), kept)?;
    let line = &line_shape(shape, axis)[..shape.len()];
    Statistic::Max.check(line, shape)?;

    let line = Walk::new(line, strides, Geometry::dense(Operand::View, line)?.strides());
    let (starts, results) =
        (Walk::new(kept, strides, strides), Walk::new(kept, out.strides(), strides));
    let (from, to) = (Origin(x.as_ptr().cast_mut()), Origin(out.as_mut_ptr()));
    let (kernels, cycles) = (Kernels::new(settings), x.geometry().count() as f32 / 4.0);
    parallel::for_each(
        lines(starts.count(), line.count()),
        cycles,
        settings.max_threads(),
        &|lines| {
            let (from, to, mut results) = (&from, &to, results.cursor(lines.start));
            starts.cursor(lines.start).visit(lines.len(), |_, start| {
                // SAFETY: this is a line of `x` and its result, which no other task has.
                unsafe {
                    let place = find(kernels, from.0.offset(start), &line);
                    results.write(to.0, 1, |_| place);
                }
            });
        },
    );
    Ok(())
}

/// Vectors find the block, and only that one is searched.
///
/// # Safety
/// The elements of `line`, which has some, must be readable from `origin`.
unsafe fn find<T: Real>(kernels: Kernels, origin: *const T, line: &Walk) -> usize {
    let (mut cursor, mut stage) = (line.cursor(0), Stage::new());
    let (mut peak, mut best) = (f64::NEG_INFINITY, 0..BLOCK.min(line.count()));
    for block in blocks(0..line.count(), BLOCK, 0) {
        // SAFETY: this is at most a block of the line.
        let values = unsafe { cursor.slice(origin, block.len(), &mut stage) };
        let mut greatest = [f64::NEG_INFINITY];
        kernels.fold(Fold::Max, Runs::Along(&[values]), &[1.0], &mut greatest);
        if greatest[0] > peak || (greatest[0].is_nan() && !peak.is_nan()) {
            (peak, best) = (greatest[0], block);
        }
    }
    // SAFETY: this is one of those blocks.
    let values = unsafe { line.cursor(best.start).slice(origin, best.len(), &mut stage) };
    best.start + values.iter().take_while(|&&value| !value.is_nan() && value.into() != peak).count()
}
