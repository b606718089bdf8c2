//! What each reduction is, in terms of folds.

use core::ops::Range;

use super::fold::Fold;
use crate::{error::Error, gemm::Settings, simd::target::enter};

/// Sums of squares that have not overflowed, and in which squares that vanished would not show.
const SOUND_SQUARES: Range<f64> = 1e-270..f64::INFINITY;

/// What a reduction makes of a line of elements.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Statistic {
    Sum,
    Product,
    Mean,
    Max,
    Min,
    Norm(f64),
}

impl Statistic {
    /// Checks that it has a value for lines of shape `line`, taken from a tensor of `shape`.
    pub(super) fn check(self, line: &[usize], shape: &[usize]) -> Result<(), Error> {
        match (self, line.iter().position(|&len| len == 0)) {
            (Self::Max | Self::Min, Some(axis)) => {
                Err(Error::EmptyAxis { axis, shape: shape.to_vec() })
            }
            (Self::Norm(p), _) if p.is_nan() || p < 0.0 => {
                Err(Error::Unsupported { reason: "the order of a norm is negative or NaN" })
            }
            _ => Ok(()),
        }
    }

    /// Sets `values` to its value for as many lines, at most `WIDTH`, of `len` elements. `fold` folds
    /// them, given a scale for each, and `multiply` finds their products.
    #[inline]
    pub(super) fn evaluate<const WIDTH: usize>(
        self,
        (len, settings): (usize, Settings),
        values: &mut [f64],
        mut fold: impl FnMut(Fold, &[f64], &mut [f64]),
        multiply: impl FnOnce(&mut [f64]),
    ) {
        let scales = &mut [1.0; WIDTH][..values.len()];
        let first = match self {
            Self::Product => return multiply(values),
            Self::Sum | Self::Mean => Fold::Sum,
            Self::Max => Fold::Max,
            Self::Min => Fold::Min,
            Self::Norm(0.0) => Fold::NonZeros,
            Self::Norm(1.0) => Fold::Magnitudes,
            Self::Norm(2.0) => Fold::Squares,
            // A power below one cannot leave the range, but a scaled element could.
            Self::Norm(p @ ..1.0) => Fold::ScaledPowers(p),
            Self::Norm(_) => Fold::MaxMagnitude,
        };
        fold(first, scales, values);
        let (powers, p) = match self {
            Self::Mean => return values.iter_mut().for_each(|sum| *sum /= len as f64),
            Self::Norm(0.0 | 1.0 | f64::INFINITY) => return,
            Self::Norm(p @ ..1.0) => {
                return values.iter_mut().for_each(|sum| *sum = sum.powf(p.recip()));
            }
            Self::Norm(2.0) if take_roots(values, settings) => return,
            Self::Norm(2.0) => {
                fold(Fold::MaxMagnitude, scales, values);
                (Fold::ScaledSquares, 2.0)
            }
            Self::Norm(p) => (Fold::ScaledPowers(p), p),
            _ => return,
        };
        // With the largest element scaled to one, no power overflows or vanishes unless the norm
        // does. Zero, infinity and NaN give the right answer unscaled.
        for (scale, &peak) in scales.iter_mut().zip(&*values) {
            *scale = if peak > 0.0 && peak.is_finite() { peak } else { 1.0 };
        }
        fold(powers, scales, values);
        for (norm, scale) in values.iter_mut().zip(scales) {
            *norm = norm.powf(p.recip()) * *scale;
        }
    }
}

/// Replaces sums of `squares` with their roots, if all are sound. Returns whether they were.
fn take_roots(squares: &mut [f64], settings: Settings) -> bool {
    let mut are_sound = true;
    // SAFETY: settings name an instruction set of this processor.
    unsafe {
        enter(
            settings.isa(),
            #[inline(always)]
            || {
                let Range { start, end } = SOUND_SQUARES;
                are_sound =
                    squares.iter().fold(true, |all, &sum| all & (start <= sum) & (sum < end));
                if are_sound {
                    squares.iter_mut().for_each(|sum| *sum = sum.sqrt());
                }
            },
        );
    }
    are_sound
}
