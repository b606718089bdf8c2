//! Packs a constant B once, for many products.

use alloc::vec::Vec;

use super::{convert::Native, kernel::Block, panels, simd::CACHE_LINE, table::Lane};
use crate::{
    error::{Error, Operand},
    number::Number,
    options::Isa,
    problem::Panels,
    view::{TensorRef, validate},
};

/// Copies the matrix `b` into panels, or, for elements that are staged anyway, into dense rows.
///
/// # Safety
/// The processor must have `isa`.
pub(crate) unsafe fn prepack<T: Native>(b: TensorRef<'_, T>, isa: Isa) -> Result<Panels<T>, Error> {
    validate::rank(Operand::B, b.shape(), 2, 2)?;
    let shape @ [k, n] = [b.shape()[0], b.shape()[1]];
    let table = <T::Wide as Number>::Part::table(isa).fitting(n);
    let in_panels = T::IS_LANE && k > 0 && n > 0;

    let slack = CACHE_LINE / size_of::<T>();
    let len = if in_panels { panels::len(table, k, n) } else { k * n }.saturating_add(slack);
    let mut buffer: Vec<T> = Vec::new();
    buffer.try_reserve_exact(len).map_err(|_| Error::Allocation { shape: shape.to_vec() })?;
    let start = buffer.as_ptr().align_offset(CACHE_LINE).min(slack);

    if !in_panels {
        buffer.resize(start, T::default());
        buffer.extend(b.iter());
        return Ok(Panels { buffer, start, shape, strides: [n as isize, 1], packed_for: None });
    }
    buffer.resize(len, T::default());
    let mut block = Block::for_copy(k, [b.strides()[0], 0], [b.strides()[1], 0], [0, 0]);
    block.ahead.rows = true;
    // SAFETY: `T` is the lane type, the view is readable, the table fits its columns, and the
    // buffer has room.
    unsafe {
        panels::pack(table, &block, b.as_ptr().cast(), buffer[start..].as_mut_ptr().cast(), n, 1)
    };
    panels::read_copy(table, &mut block, n);
    let strides = [block.step.b, block.col.b];
    Ok(Panels { buffer, start, shape, strides, packed_for: Some(isa) })
}
