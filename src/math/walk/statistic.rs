//! What each reduction is, in terms of folds.

use core::ops::Range;

use crate::{error::Error, math::kernel::Fold};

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

    /// Its value for `width` lines of `len` elements. `fold` folds them, given a scale for each,
    /// and `multiply` gives their products.
    #[inline]
    pub(super) fn evaluate<const WIDTH: usize>(
        self,
        width: usize,
        len: usize,
        fold: impl Fn(Fold, &[f64; WIDTH]) -> [f64; WIDTH],
        multiply: impl FnOnce() -> [f64; WIDTH],
    ) -> [f64; WIDTH] {
        let plain = |kind| fold(kind, &[1.0; WIDTH]);
        // With the largest element scaled to one, no power overflows or vanishes unless the norm
        // does. Zero, infinity and NaN give the right answer unscaled.
        let scaled_norm = |powers, p: f64| {
            let scales = plain(Fold::MaxMagnitude)
                .map(|peak| if peak > 0.0 && peak.is_finite() { peak } else { 1.0 });
            let mut norms = fold(powers, &scales);
            for (norm, scale) in norms.iter_mut().zip(scales).take(width) {
                *norm = norm.powf(p.recip()) * scale;
            }
            norms
        };
        match self {
            Self::Sum => plain(Fold::Sum),
            Self::Product => multiply(),
            Self::Mean => plain(Fold::Sum).map(|sum| sum / len as f64),
            Self::Max => plain(Fold::Max),
            Self::Min => plain(Fold::Min),
            Self::Norm(0.0) => plain(Fold::NonZeros),
            Self::Norm(1.0) => plain(Fold::Magnitudes),
            Self::Norm(f64::INFINITY) => plain(Fold::MaxMagnitude),
            Self::Norm(2.0) => match plain(Fold::Squares) {
                sums if sums[..width].iter().all(|sum| SOUND_SQUARES.contains(sum)) => {
                    sums.map(f64::sqrt)
                }
                _ => scaled_norm(Fold::ScaledSquares, 2.0),
            },
            // A power below one cannot leave the range, but a scaled element could.
            Self::Norm(p @ ..1.0) => plain(Fold::ScaledPowers(p)).map(|sum| sum.powf(p.recip())),
            Self::Norm(p) => scaled_norm(Fold::ScaledPowers(p), p),
        }
    }
}
