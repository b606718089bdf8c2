//! Packs a constant B once, for many products.

use alloc::vec::Vec;

use super::{
    convert::Native,
    kernel::{Area, Block, Finish},
    scratch::CACHE_LINE,
    table::Lane,
};
use crate::{
    error::{Error, Operand},
    number::Number,
    options::Isa,
    problem::{Epilogue, Panels, Pointers, Strides},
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
    let padded_cols = if T::IS_LANE { n.next_multiple_of(table.width()) } else { n };

    let slack = CACHE_LINE / size_of::<T>();
    let len = padded_cols.saturating_mul(k).saturating_add(slack);
    let mut buffer: Vec<T> = Vec::new();
    buffer.try_reserve_exact(len).map_err(|_| Error::Allocation { shape: shape.to_vec() })?;
    let start = buffer.as_ptr().align_offset(CACHE_LINE).min(slack);

    if !T::IS_LANE || k == 0 || n == 0 {
        buffer.resize(start, T::default());
        buffer.extend(b.iter());
        return Ok(Panels { buffer, start, shape, strides: [n as isize, 1], packed_for: None });
    }
    buffer.resize(len, T::default());
    let strides = [table.width() as isize, k as isize];
    let copy = Block {
        depth: k,
        row: Strides::ZERO,
        col: Strides::in_place(0, b.strides()[1], strides[1]),
        step: Strides::in_place(0, b.strides()[0], strides[0]),
        item: Strides::ZERO,
        packed: true,
        finish: Finish::new(&Epilogue::<T::Wide>::linear(Number::ONE, Number::ZERO)),
    };
    let (from, to) = (b.as_ptr().cast(), buffer[start..].as_mut_ptr().cast());
    // SAFETY: `T` is the lane type, the view is readable, the table fits its columns, and the
    // buffer holds `k` rows of each panel.
    unsafe { (table.pack)(&copy, &Pointers::in_place(from, from, to), &Area::whole(1, n), 1) };
    Ok(Panels { buffer, start, shape, strides, packed_for: Some(isa) })
}
