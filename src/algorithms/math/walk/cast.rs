//! Converts each element to another type, by way of the wide type of both.

use super::{
    Origin,
    cursor::{BLOCK, Stage, Walk},
    lines,
};
use crate::{
    error::{Error, Operand},
    gemm::Settings,
    number::Stored,
    parallel,
    problem::blocks,
    simd::convert::{narrow_run, widen_run},
    view::{TensorMut, TensorRef},
};

/// Writes all of `out`, to whose shape `x` is broadcast, and reads none of it.
pub(crate) fn cast<From: Stored, To: Stored<Wide = From::Wide>>(
    x: TensorRef<'_, From>,
    mut out: TensorMut<'_, To>,
    settings: Settings,
) -> Result<(), Error> {
    let x = x.broadcast_as(Operand::A, out.shape())?;
    let origins = (Origin(x.as_ptr().cast_mut()), Origin(out.as_mut_ptr()));
    let walks =
        [x.strides(), out.strides()].map(|strides| Walk::new(out.shape(), strides, out.strides()));
    let (count, isa) = (out.geometry().count(), settings.isa());
    parallel::for_each(lines(count, 1), count as f32 / 2.0, settings.max_threads(), &|positions| {
        let (Origin(from), Origin(to)) = &origins;
        let [mut source, mut target] = walks.each_ref().map(|walk| walk.cursor(positions.start));
        let (mut gathered, mut widened, mut narrowed) = (Stage::new(), Stage::new(), Stage::new());
        for len in blocks(positions, BLOCK, 0).map(|block| block.len()) {
            // SAFETY: the processor has `isa`. These are at most a block of the positions, which no
            // other task has, and each stage is written before it is read.
            unsafe {
                let mut wide = source.read(*from, len, &mut gathered).cast();
                if !From::IS_LANE {
                    widen_run::<From>(isa, wide as *const From, widened.as_mut_ptr(), len);
                    wide = widened.as_mut_ptr();
                }
                let direct = target.take(len, 1).map(|offset| to.offset(offset));
                let results = direct.unwrap_or(narrowed.as_mut_ptr());
                narrow_run(isa, wide, results, len);
                if direct.is_none() {
                    target.write(*to, len, |place| *results.add(place));
                }
            }
        }
    });
    Ok(())
}
