//! Turns the coefficients of quantised weights into floats, in registers.

use half::{bf16, f16};

use super::Strips;
use crate::{
    gemm::{
        strips::LINE,
        weights::{Cursor, Layout},
    },
    problem::Coefficient,
    simd::{Simd, words::Words},
};

impl<const VECTORS: usize> Strips<VECTORS> {
    /// The scales of the group at `cursor`.
    ///
    /// # Safety
    /// The processor must have `W`, and the strips must have `layout` and that group.
    #[inline(always)]
    pub(super) unsafe fn scales<W: Words>(
        &self,
        layout: &Layout,
        cursor: &Cursor,
    ) -> [W::Floats; VECTORS] {
        // SAFETY: that is where the layout has them.
        unsafe { self.coefficients::<W>(layout.encoding.scale, cursor.scales, cursor.factors) }
    }

    /// Its offsets, if it has any.
    ///
    /// # Safety
    /// As [`Self::scales`].
    #[inline(always)]
    pub(super) unsafe fn offsets<W: Words>(
        &self,
        layout: &Layout,
        cursor: &Cursor,
    ) -> Option<[W::Floats; VECTORS]> {
        let (kind, at) = (layout.encoding.offset?, cursor.scales + layout.to_offsets);
        // SAFETY: that is where the layout has them.
        Some(unsafe { self.coefficients::<W>(kind, at, cursor.factors + LINE) })
    }

    /// # Safety
    /// The processor must have `W`. The strips must have coefficients of this `kind` at `offset`,
    /// and their factors at `factors` if they are nested.
    #[inline(always)]
    unsafe fn coefficients<W: Words>(
        &self,
        kind: Coefficient,
        offset: usize,
        factors: usize,
    ) -> [W::Floats; VECTORS] {
        // SAFETY: every part of a strip starts at a multiple of 16 bytes, and so is aligned.
        unsafe {
            let mut values = [W::Floats::zero(); VECTORS];
            macro_rules! each {
                (|$vector:ident, $at:ident| $value:expr) => {
                    for $vector in 0..VECTORS {
                        let $at = self.at::<W>($vector, offset, kind.bytes());
                        values[$vector] = $value;
                    }
                };
            }
            match kind {
                Coefficient::F32 => each!(|vector, at| W::Floats::load(at.cast())),
                Coefficient::F16 => each!(|vector, at| W::Floats::load_narrow(at.cast::<f16>())),
                Coefficient::Bf16 => each!(|vector, at| W::Floats::load_narrow(at.cast::<bf16>())),
                Coefficient::Nested => each!(|vector, at| {
                    let factors = W::Floats::load(self.at::<W>(vector, factors, 4).cast());
                    W::load_bytes(at.cast()).to_floats().mul(factors)
                }),
            }
            values
        }
    }
}
