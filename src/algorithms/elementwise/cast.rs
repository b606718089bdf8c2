//! Converts each element to another type, by way of the wide type of both.

use super::items_of;
use crate::{
    error::{Error, Operand},
    gemm::{Settings, epilogue::view},
    number::Stored,
    parallel,
    problem::blocks,
    simd::convert::narrow_run,
    view::{
        TensorMut, TensorRef,
        cursor::{BLOCK, Stage, Track},
    },
};

/// Writes all of `out`, to whose shape `x` is broadcast, and reads none of it.
pub(crate) fn cast<From: Stored, To: Stored<Wide = From::Wide>>(
    x: TensorRef<'_, From>,
    mut out: TensorMut<'_, To>,
    settings: Settings,
) -> Result<(), Error> {
    let (origin, shape, lead) = (out.as_mut_ptr(), out.shape(), out.strides());
    let from =
        Track::new(x.as_ptr(), shape, &x.geometry().broadcast_strides(Operand::A, shape)?, lead);
    let to = Track::new(origin, shape, lead, lead);
    let (count, isa) = (out.geometry().count(), settings.isa());
    parallel::for_each(
        items_of(count, 1),
        count as f32 / 2.0,
        settings.max_threads(),
        &|positions| {
            let (mut from, mut to) = (from.cursor(positions.start), to.cursor(positions.start));
            let (mut gathered, mut widened) = (Stage::new(), Stage::new());
            for len in blocks(positions, BLOCK, 0).map(|block| block.len()) {
                // SAFETY: the processor has `isa`. These are at most a block of the positions, which no
                // other task has.
                unsafe {
                    let wide =
                        view(isa, from.read(len, &mut gathered), 1, widened.as_mut_ptr(), len);
                    to.write_with(len, |results| narrow_run(isa, wide.as_ptr(), results, len));
                }
            }
        },
    );
    Ok(())
}
