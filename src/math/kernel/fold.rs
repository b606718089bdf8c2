//! Folds a contiguous run into accumulators of `f64`.

use core::hint::black_box;

use super::LANES;
use crate::simd::float::{Real, maximum, minimum};

/// A term for each element, and a way to merge two terms. All but three are sums.
#[derive(Clone, Copy)]
pub(crate) enum Fold {
    Sum,
    Max,
    Min,
    MaxMagnitude,
    NonZeros,
    Magnitudes,
    Squares,
    /// Of each element divided by its line's scale.
    ScaledSquares,
    /// Of each magnitude divided by its line's scale.
    ScaledPowers(f64),
}

impl Fold {
    /// The result for no elements.
    #[inline(always)]
    pub fn identity(self) -> f64 {
        match self {
            Self::Max => f64::NEG_INFINITY,
            Self::Min => f64::INFINITY,
            _ => 0.0,
        }
    }

    #[inline(always)]
    pub fn merge(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Max | Self::MaxMagnitude => maximum(left, right),
            Self::Min => minimum(left, right),
            _ => left + right,
        }
    }
}

pub(super) struct Pass<'a, T> {
    pub fold: Fold,
    pub values: &'a [T],
    pub scales: &'a [f64],
    pub sums: &'a mut [f64],
}

impl<T: Real> Pass<'_, T> {
    #[inline(always)]
    pub fn run(self) {
        // Each arm knows its fold, so its loop is compiled without the `match` in `merge`.
        match self.fold {
            Fold::Sum => self.over(Fold::Sum, |x, _| x),
            Fold::Max => self.over(Fold::Max, |x, _| x),
            Fold::Min => self.over(Fold::Min, |x, _| x),
            Fold::MaxMagnitude => self.over(Fold::Max, |x, _| x.abs()),
            Fold::NonZeros => self.over(Fold::Sum, |x, _| if x == 0.0 { 0.0 } else { 1.0 }),
            Fold::Magnitudes => self.over(Fold::Sum, |x, _| x.abs()),
            Fold::Squares => self.over(Fold::Sum, |x, _| x * x),
            Fold::ScaledSquares => self.over(Fold::Sum, |x, scale| (x / scale) * (x / scale)),
            Fold::ScaledPowers(p) => self.over(Fold::Sum, |x, scale| (x.abs() / scale).powf(p)),
        }
    }

    #[inline(always)]
    fn over(self, fold: Fold, term: impl Fn(f64, f64) -> f64) {
        let take = |sum: &mut f64, x: T, scale| *sum = fold.merge(*sum, term(x.into(), scale));
        let ([sum], &[scale, ..]) = (&mut *self.sums, self.scales) else {
            for ((sum, &x), &scale) in self.sums.iter_mut().zip(self.values).zip(self.scales) {
                take(sum, x, scale);
            }
            return;
        };
        let (groups, rest) = self.values.as_chunks::<LANES>();
        let mut lanes = [fold.identity(); LANES];
        for group in groups {
            for lane in 0..LANES {
                take(&mut lanes[lane], group[lane], scale);
            }
        }
        // If it sees the merge, the compiler narrows the loop above to the merge's last two lanes.
        let mut total = fold.merge(*sum, merge_lanes(fold, black_box(lanes)));
        for &x in rest {
            take(&mut total, x, scale);
        }
        *sum = total;
    }
}

#[inline(always)]
fn merge_lanes(fold: Fold, mut lanes: [f64; LANES]) -> f64 {
    for level in (0..LANES.ilog2()).rev() {
        let half = 1 << level;
        for lane in 0..half {
            lanes[lane] = fold.merge(lanes[lane], lanes[lane + half]);
        }
    }
    lanes[0]
}
