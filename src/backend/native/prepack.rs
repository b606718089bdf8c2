//! Packs a constant B once, for many products.

use alloc::vec;

use super::{Native, family::PanelLayout};
use crate::{
    backend::blocks,
    error::{Error, Operand},
    number::Number,
    options::Isa,
    problem::{Panels, advance},
    simd::convert::narrow_run,
    view::{TensorRef, validate},
};

/// The packing kernels widen, so B passes through a wide block of these rows and panels.
const BLOCK: [usize; 2] = [64, 2];

/// Copies the matrix `b` into panels of its own type.
///
/// # Safety
/// The processor must have `isa`.
pub(crate) unsafe fn prepack<T: Native>(b: TensorRef<'_, T>, isa: Isa) -> Result<Panels<T>, Error> {
    validate::rank(Operand::B, b.shape(), 2, 2)?;
    let (shape @ [k, n], from) =
        ([b.shape()[0], b.shape()[1]], [b.strides()[0], b.strides()[1], 0]);
    let kernels = T::kernels(isa).fitting(n);
    let layout = PanelLayout::new(kernels, k, n);
    let mut panels = Panels::zeroed(layout.len(), shape, layout.strides(), isa)?;

    let width = layout.width;
    let mut wide = vec![T::Wide::ZERO; k.min(BLOCK[0]) * (BLOCK[1] + 1) * width];
    // A last block of less than a panel joins the one before it, which its ragged vector overlaps.
    for cols in blocks(0..if k > 0 { n } else { 0 }, BLOCK[1] * width, width) {
        for rows in blocks(0..k, BLOCK[0], 0) {
            let corner = advance(advance(b.as_ptr(), from[0], rows.start), from[1], cols.start);
            let copy = PanelLayout::new(kernels, rows.len(), cols.len()).pack_args(from, 1, true);
            // SAFETY: the block lies in the view, fits `wide`, and is as wide as the kernels need.
            unsafe { kernels.copy(&copy, corner, wide.as_mut_ptr()) };
            for (col, panel) in cols.clone().step_by(width).zip(wide.chunks(rows.len() * width)) {
                let to = &mut panels.buffer[panels.start + col * k + rows.start * width..]
                    [..panel.len()];
                // SAFETY: the processor has `isa`, and the slices are equally long and lie apart.
                unsafe { narrow_run(isa, panel.as_ptr(), to.as_mut_ptr(), to.len()) };
            }
        }
    }
    Ok(panels)
}
