//! Packs B once: a constant one for many products, or that of one product for all of its threads.

use core::ops::Range;

use super::{
    Family, Native, Strategy,
    family::{Factor, PanelLayout},
    strategy::{AccessToB, Driver},
};
use crate::{
    error::{Error, Operand},
    number::{Number, Stored},
    options::Isa,
    parallel::scratch::{Purpose, Scratch, bytes_for},
    problem::{Panels, Problem, advance, blocks},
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
    let len = k.min(BLOCK[0]) * (BLOCK[1] + 1) * width;
    let mut scratch = Scratch::take(Purpose::Task, bytes_for::<T::Wide, 1>([len]))?;
    let wide = scratch.room().filled(len, T::Wide::ZERO);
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

/// The panels of a B that each task would otherwise copy for itself.
#[derive(Clone, Copy)]
pub(crate) struct SharedPanels {
    layout: PanelLayout,
    isa: Isa,
    lanes: usize,
}

impl SharedPanels {
    /// If `strategy` copies blocks of a B that is one matrix of the type that it is summed in.
    pub fn new<F: Family>(strategy: &Strategy, problem: &Problem<F::Sum>) -> Option<Self> {
        let Problem { cols, depth, summed, batch, .. } = problem;
        let is_one_matrix = summed.len == 1
            && (batch.items == 1 || (batch.inner.strides.b == 0 && batch.outer.is_empty()));
        let copies_blocks =
            strategy.b == AccessToB::Packed && !matches!(strategy.driver, Driver::Direct { .. });
        (F::B::IS_LANE && is_one_matrix && copies_blocks).then(|| Self {
            layout: PanelLayout::new(
                F::B::kernels(strategy.isa).fitting(strategy.lanes),
                depth.len,
                cols.len,
            ),
            isa: strategy.isa,
            lanes: strategy.lanes,
        })
    }

    /// The elements that they take, saturating.
    pub fn len(&self) -> usize {
        self.layout.len()
    }

    /// The columns of one.
    pub fn width(&self) -> usize {
        self.layout.width
    }

    /// The same with the panels as B. The order of summation stays as it is.
    pub fn stand_in<W: Number>(
        &self,
        strategy: &Strategy,
        problem: &Problem<W>,
    ) -> (Strategy, Problem<W>) {
        let mut on_panels = Problem { packed_for: Some(self.isa), ..problem.clone() };
        [on_panels.depth.strides.b, on_panels.cols.strides.b] = self.layout.strides();
        (Strategy { b: AccessToB::Prepacked, ..*strategy }, on_panels)
    }

    /// Copies `cols` of the B at `from` into the panels at `to`.
    ///
    /// # Safety
    /// These must have been made for `problem` and `F`, and both matrices be valid. `cols` must start
    /// at a panel, be ours alone in the panels, and be at least one panel or all columns.
    pub unsafe fn pack<F: Family>(
        &self,
        problem: &Problem<F::Sum>,
        cols: Range<usize>,
        from: *const F::B,
        to: *mut F::Sum,
    ) {
        let (strides, depth) =
            ([problem.depth.strides.b, problem.cols.strides.b, 0], self.layout.depth);
        let copy = PanelLayout { cols: cols.len(), ..self.layout }.pack_args(strides, 1, true);
        let kernels = F::B::kernels(self.isa).fitting(self.lanes);
        // SAFETY: the kernels fit the columns, whose panels follow each other.
        unsafe {
            kernels.copy(&copy, advance(from, strides[1], cols.start), to.add(cols.start * depth))
        };
    }
}
