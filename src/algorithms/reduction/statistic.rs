//! What each reduction is, in terms of folds.

use core::{
    mem::{self, MaybeUninit},
    ops::Range,
    slice,
};

use super::fold::Fold;
use crate::{
    error::Error,
    options::Isa,
    simd::{float::Real, rows, target::enter},
};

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

    /// Sets `values` to what [`Self::finish`] takes, for as many lines of `T`, unless it is a product.
    /// `fold` folds them, given a scale for each. The `scales` are ones, and are left so.
    ///
    /// # Safety
    /// The processor must have `isa`.
    #[inline]
    pub(super) unsafe fn fold<T: Real>(
        self,
        isa: Isa,
        [values, scales]: [&mut [f64]; 2],
        mut fold: impl FnMut(Fold, &[f64], &mut [f64]),
    ) {
        let first = match self {
            Self::Sum | Self::Mean | Self::Product => Fold::Sum,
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
            Self::Norm(0.0 | 1.0 | f64::INFINITY) => return,
            Self::Norm(p @ ..1.0) => {
                return values.iter_mut().for_each(|sum| *sum = sum.powf(p.recip()));
            }
            // The squares of an `f32` are always sound.
            Self::Norm(2.0) if T::either(true, false) => return,
            Self::Norm(2.0) => {
                let mut are_sound = true;
                // SAFETY: the conditions are the same.
                unsafe {
                    enter(
                        isa,
                        #[inline(always)]
                        || {
                            are_sound = values.iter().fold(true, |all, sum| {
                                all & (*sum >= SOUND_SQUARES.start) & (*sum < SOUND_SQUARES.end)
                            });
                            values.iter_mut().for_each(|sum| *sum = sum.sqrt());
                        },
                    );
                }
                if are_sound {
                    return;
                }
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
            *norm = if p == 2.0 { norm.sqrt() } else { norm.powf(p.recip()) }
                * mem::replace(scale, 1.0);
        }
    }

    /// Writes the results for the `values` of lines of `len` elements.
    ///
    /// # Safety
    /// The processor must have `isa`, and `to` room for as many.
    pub(super) unsafe fn finish<T: Real>(self, isa: Isa, len: usize, values: &[f64], to: *mut T) {
        // SAFETY: the conditions are the same.
        unsafe {
            let to = slice::from_raw_parts_mut(to.cast::<MaybeUninit<T>>(), values.len());
            enter(
                isa,
                #[inline(always)]
                || match self {
                    Self::Mean => rows::map(values, to, |sum| T::narrow(sum / len as f64)),
                    Self::Norm(2.0) if T::either(true, false) => narrow_roots(values, to),
                    _ => rows::map(values, to, T::narrow),
                },
            );
        }
    }
}

/// The roots of sums of squares of `f32`. They are taken in that type, where that is three times as fast,
/// unless a sum lies outside its range.
#[inline(always)]
fn narrow_roots<T: Real>(sums: &[f64], to: &mut [MaybeUninit<T>]) {
    let fits =
        |sum: f64| (sum == 0.0) | ((sum >= f32::MIN_POSITIVE.into()) & (sum <= f32::MAX.into()));
    rows::map(sums, to, |sum| T::narrow(sum).sqrt());
    if !sums.iter().fold(true, |all, &sum| all & fits(sum)) {
        for (to, &sum) in to.iter_mut().zip(sums).filter(|&(_, &sum)| !fits(sum)) {
            to.write(T::narrow(sum.sqrt()));
        }
    }
}
