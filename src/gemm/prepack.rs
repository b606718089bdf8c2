//! Packs a constant B once, for many products.

use super::{
    Native,
    family::{Kernels, PanelLayout},
};
use crate::{
    error::{Error, Operand},
    number::{Number, Stored},
    options::Isa,
    parallel::scratch::{Purpose, Scratch, bytes_for},
    problem::{Panels, advance, blocks},
    simd::convert::narrow_run,
    view::{TensorRef, validate},
};

/// The packing kernels widen, so unless its rows can be copied as they are, B passes through a wide block of these rows and panels.
const BLOCK: [usize; 2] = [64, 2];

/// Copies the matrix `b` into panels of its own type.
///
/// # Safety
/// The processor must have `isa`.
pub(crate) unsafe fn prepack<T: Native>(b: TensorRef<'_, T>, isa: Isa) -> Result<Panels<T>, Error> {
    validate::rank(Operand::B, b.shape(), 2, 2)?;
    let (shape @ [k, n], strides) =
        ([b.shape()[0], b.shape()[1]], [b.strides()[0], b.strides()[1]]);
    let kernels = T::kernels(isa).fitting(n);
    let layout = PanelLayout::new(kernels, k, n);
    let mut panels = Panels::zeroed(layout.len(), shape, layout.strides(), Some(isa))?;

    let len = wide_len(k, layout.width);
    let mut scratch = Scratch::take(Purpose::Task, bytes_for::<T::Wide, 1>([len]))?;
    let (wide, to) =
        (scratch.room().filled(len, T::Wide::ZERO), panels.buffer[panels.start..].as_mut_ptr());
    // SAFETY: the matrix is a view, the kernels fit it, and both buffers were sized for it.
    unsafe { copy_to_panels((isa, kernels), (b.as_ptr(), strides), shape, wide, to) };
    Ok(panels)
}

/// The elements through which a matrix of `depth` rows passes into panels of `width` columns.
pub(crate) fn wide_len(depth: usize, width: usize) -> usize {
    depth.min(BLOCK[0]) * (BLOCK[1] + 1) * width
}

/// Copies a `k` by `n` matrix into panels of its own type, and writes all of each.
///
/// # Safety
/// The processor must have `isa`, whose `kernels` must fit the columns. The matrix must be valid, `wide`
/// have [its length](wide_len), and `to` room of its own for the [panels](PanelLayout).
pub(crate) unsafe fn copy_to_panels<T: Stored>(
    (isa, kernels): (Isa, &Kernels<T>),
    (from, [step, stride]): (*const T, [isize; 2]),
    [k, n]: [usize; 2],
    wide: &mut [T::Wide],
    to: *mut T,
) {
    let width = kernels.width();
    // A last block of less than a panel joins the one before it, which its ragged vector overlaps.
    for cols in blocks(0..if k > 0 { n } else { 0 }, BLOCK[1] * width, width) {
        for rows in blocks(0..k, BLOCK[0], 0) {
            let corner = advance(advance(from, step, rows.start), stride, cols.start);
            if !T::IS_LANE && stride == 1 && cols.len().is_multiple_of(width) {
                for (index, row) in rows.clone().enumerate() {
                    for col in (0..cols.len()).step_by(width) {
                        let (from, at) =
                            (advance(corner, step, index), (cols.start + col) * k + row * width);
                        // SAFETY: this is a row of a whole panel, on both sides.
                        unsafe { from.add(col).copy_to_nonoverlapping(to.add(at), width) };
                    }
                }
                continue;
            }
            let layout = PanelLayout::new(kernels, rows.len(), cols.len());
            // SAFETY: the block lies in the matrix, fits `wide`, and is as wide as the kernels need.
            // Its rows of each panel lie together.
            unsafe {
                kernels.copy(
                    &layout.pack_args([step, stride, 0], 1, true),
                    corner,
                    wide.as_mut_ptr(),
                );
                for (col, panel) in cols.clone().step_by(width).zip(wide.chunks(rows.len() * width))
                {
                    narrow_run(
                        isa,
                        panel.as_ptr(),
                        to.add(col * k + rows.start * width),
                        panel.len(),
                    );
                }
            }
        }
    }
}
