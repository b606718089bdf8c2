//! Turns the codes and coefficients of quantised weights into floats, in registers.

use half::{bf16, f16};

use super::Strips;
use crate::{
    backend::native::narrow::{
        strips::LINE,
        weights::{Cursor, Layout},
    },
    problem::Coefficient,
    simd::{
        Simd,
        words::{Words, byte_position},
    },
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

/// The code of `step` in each word, less `zero`.
///
/// The code stays where it is, under an exponent that gives its lowest bit the value one. That
/// needs no conversion, and only one shift for the whole word.
///
/// # Safety
/// The processor must have `W`.
#[inline(always)]
pub(super) unsafe fn code<W: Words, const BITS: usize>(
    words: W,
    step: usize,
    zero: f32,
) -> W::Floats {
    let position = byte_position(step % 4) + (step / 4 * BITS) as u32;
    let lowest = position % 16;
    let power = (1 << (23 - lowest)) as f32;
    // SAFETY: the processor has `W`.
    unsafe {
        let half = if position < 16 { words } else { words.shift_right(16) };
        let field = half.and(W::splat(((1 << BITS) - 1) << lowest));
        field.or(W::splat(power.to_bits() as i32)).as_floats().add(Simd::splat(-power - zero))
    }
}
