//! Converts each element to another type, by way of the wide type of both.

use super::driver::{Rows, in_rows};
use crate::{
    error::{Error, Operand},
    gemm::{Settings, epilogue::view},
    number::Stored,
    problem::blocks,
    simd::{Stage, convert::narrow_run},
    view::{MAX_RANK, TensorMut, TensorRef},
};

/// The elements that are widened at a time.
const STRETCH: usize = 512;

/// Writes all of `out`, to whose shape `x` is broadcast, and reads none of it.
pub(crate) fn cast<From: Stored, To: Stored<Wide = From::Wide>>(
    x: TensorRef<'_, From>,
    mut out: TensorMut<'_, To>,
    settings: Settings,
) -> Result<(), Error> {
    let strides = x.geometry().broadcast_strides(Operand::A, out.shape())?;
    let (isa, cycles) = (settings.isa(), out.geometry().count() / 2);
    let kernel = |&Rows { x, out, shape: [rows, len], .. }: &Rows<From, To>| {
        let mut room = Stage::<From::Wide, STRETCH>::new();
        for row in 0..rows {
            for cols in blocks(0..len, STRETCH, 0) {
                // SAFETY: the processor has `isa`, the rows are valid, and a stretch fits the room.
                unsafe {
                    let (from, to) = (x.at(row, cols.start), out.at(row, cols.start));
                    let wide = view(isa, from, x.col, room.as_mut_ptr(), cols.len());
                    narrow_run(isa, wide.as_ptr(), to, cols.len());
                }
            }
        }
    };
    let inputs = [(x.as_ptr(), &strides[..]), (x.as_ptr(), &[0; MAX_RANK])];
    // SAFETY: `x` is borrowed, and the second input only repeats its first element.
    Ok(unsafe { in_rows(inputs, &mut out, (cycles, settings), &kernel) }?)
}
