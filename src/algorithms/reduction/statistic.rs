//! What each reduction is, in terms of folds.

use core::{mem::MaybeUninit, slice};

use super::{fold::Fold, lines::UNSCALED, runs::Sink};
use crate::{
    error::Error,
    options::Isa,
    parallel::scratch::Room,
    simd::{float::Real, rows, target::enter},
};

/// From this sum of squares on, those that vanished would not show.
const LEAST_SQUARES: f64 = 1e-270;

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

    fn first_fold(self) -> Fold {
        match self {
            Self::Sum | Self::Mean | Self::Product => Fold::Sum,
            Self::Max => Fold::Max,
            Self::Min => Fold::Min,
            Self::Norm(0.0) => Fold::NonZeros,
            Self::Norm(1.0) => Fold::Magnitudes,
            Self::Norm(2.0) => Fold::Squares,
            // A power below one cannot leave the range, but a scaled element could.
            Self::Norm(p @ ..1.0) => Fold::ScaledPowers(p),
            Self::Norm(_) => Fold::MaxMagnitude,
        }
    }

    /// Has `fold` write so many results itself, if they follow from the first fold of whole lines. Returns
    /// whether they are right.
    ///
    /// # Safety
    /// The processor must have `isa`, and `to` have room for them and be ours alone. `fold` must fill its sink.
    #[inline]
    pub(super) unsafe fn fold_directly<T: Real>(
        self,
        isa: Isa,
        (to, count): (*mut T, usize),
        fold: impl FnOnce(Fold, Sink<T>),
    ) -> bool {
        let sink = match self {
            Self::Sum | Self::Max | Self::Min | Self::Norm(0.0 | 1.0 | f64::INFINITY) => {
                Sink::Results(to)
            }
            Self::Norm(2.0) => Sink::Roots(to),
            _ => return false,
        };
        fold(self.first_fold(), sink);
        // Squares that are sound, and in `f32` normal, have roots of at least this.
        let least = T::narrow(T::either(1e-18, 1e-134));
        // SAFETY: the results have been written.
        self != Self::Norm(2.0)
            || unsafe { all_within(isa, slice::from_raw_parts(to, count), least) }
    }

    /// Sets `values` to what [`Self::finish`] takes, for as many lines of `T`, unless it is a product.
    /// `fold` folds them, given a scale for each. `room` is for as many scales.
    ///
    /// # Safety
    /// The processor must have `isa`.
    #[inline]
    pub(super) unsafe fn fold<T: Real>(
        self,
        isa: Isa,
        values: &mut [f64],
        mut room: Room<'_>,
        mut fold: impl FnMut(Fold, &[f64], &mut [f64]),
    ) {
        fold(self.first_fold(), &UNSCALED, values);
        let (powers, p) = match self {
            Self::Norm(0.0 | 1.0 | f64::INFINITY) => return,
            Self::Norm(p @ ..1.0) => {
                return values.iter_mut().for_each(|sum| *sum = sum.powf(p.recip()));
            }
            // The squares of an `f32` are always sound.
            Self::Norm(2.0) if T::either(true, false) => return,
            Self::Norm(2.0) => {
                // SAFETY: the conditions are the same.
                unsafe {
                    if all_within(isa, values, LEAST_SQUARES) {
                        return enter(
                            isa,
                            #[inline(always)]
                            || values.iter_mut().for_each(|sum| *sum = sum.sqrt()),
                        );
                    }
                }
                fold(Fold::MaxMagnitude, &UNSCALED, values);
                (Fold::ScaledSquares, 2.0)
            }
            Self::Norm(p) => (Fold::ScaledPowers(p), p),
            _ => return,
        };
        // With the largest element scaled to one, no power overflows or vanishes unless the norm
        // does. Zero, infinity and NaN give the right answer unscaled.
        let scales = room.filled(values.len(), 1.0);
        for (scale, &peak) in scales.iter_mut().zip(&*values) {
            *scale = if peak > 0.0 && peak.is_finite() { peak } else { 1.0 };
        }
        fold(powers, scales, values);
        for (norm, scale) in values.iter_mut().zip(scales) {
            *norm = if p == 2.0 { norm.sqrt() } else { norm.powf(p.recip()) } * *scale;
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

/// Whether all `values` are finite, and not below the `least`.
///
/// # Safety
/// The processor must have `isa`.
#[inline]
unsafe fn all_within<T: Real>(isa: Isa, values: &[T], least: T) -> bool {
    let mut all = true;
    // SAFETY: the conditions are the same.
    unsafe {
        enter(
            isa,
            #[inline(always)]
            || {
                all =
                    values.iter().fold(true, |all, &x| all & (x >= least) & (x < -T::NEG_INFINITY))
            },
        );
    }
    all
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
