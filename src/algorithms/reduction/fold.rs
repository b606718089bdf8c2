//! Folds contiguous runs into accumulators of `f64`.

use core::hint::black_box;

use crate::{
    algorithms::elementwise::LANES,
    gemm::Settings,
    simd::{
        float::{Real, maximum, minimum},
        target::enter,
    },
};

/// How many elements the search for an extreme takes at a time.
const WIDE: usize = 4 * LANES;

/// A term for each element, and a way to merge two terms. All but three are sums.
#[derive(Clone, Copy)]
pub(super) enum Fold {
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

    /// It picks one of the elements, and so rounds nothing.
    pub fn is_exact(self) -> bool {
        matches!(self, Self::Max | Self::Min | Self::MaxMagnitude)
    }

    #[inline(always)]
    pub fn merge(self, left: f64, right: f64) -> f64 {
        match self {
            Self::Max | Self::MaxMagnitude => maximum(left, right),
            Self::Min => minimum(left, right),
            _ => left + right,
        }
    }

    /// Folds `runs` into `sums`, each of which has a scale.
    #[inline]
    pub fn apply<T: Real>(
        self,
        runs: Runs<'_, T>,
        scales: &[f64],
        sums: &mut [f64],
        settings: Settings,
    ) {
        let pass = Pass { runs, scales, sums };
        // SAFETY: settings name an instruction set of this processor.
        unsafe {
            enter(
                settings.isa(),
                #[inline(always)]
                move || pass.run(self),
            )
        }
    }
}

/// Contiguous runs of elements, and which sums they go into.
#[derive(Clone, Copy)]
pub(super) enum Runs<'a, T> {
    /// Each into a sum of its own.
    Along(&'a [&'a [T]]),
    /// In turn, each element into the sum in the same place.
    Across(&'a [&'a [T]]),
}

struct Pass<'a, T> {
    runs: Runs<'a, T>,
    scales: &'a [f64],
    sums: &'a mut [f64],
}

impl<T: Real> Pass<'_, T> {
    #[inline(always)]
    fn run(self, fold: Fold) {
        // Each arm knows its fold, so its loop is compiled without the `match` in `merge`.
        match fold {
            Fold::Sum => self.over(Fold::Sum, None, |x, _| x),
            Fold::Max => self.over(Fold::Max, Some(Fold::Max), |x, _| x),
            Fold::Min => self.over(Fold::Min, Some(Fold::Min), |x, _| x),
            Fold::MaxMagnitude => self.over(Fold::Max, Some(Fold::MaxMagnitude), |x, _| x.abs()),
            Fold::NonZeros => self.over(Fold::Sum, None, |x, _| if x == 0.0 { 0.0 } else { 1.0 }),
            Fold::Magnitudes => self.over(Fold::Sum, None, |x, _| x.abs()),
            Fold::Squares => self.over(Fold::Sum, None, |x, _| x * x),
            Fold::ScaledSquares => self.over(Fold::Sum, None, |x, scale| (x / scale) * (x / scale)),
            Fold::ScaledPowers(p) => {
                self.over(Fold::Sum, None, |x, scale| (x.abs() / scale).powf(p))
            }
        }
    }

    /// Merges a `term` for each element and its scale, as `fold` does. A search for an extreme also
    /// names its own fold as `exact`, by which long runs are first cut down to a few candidates.
    #[inline(always)]
    fn over(self, fold: Fold, exact: Option<Fold>, term: impl Fn(f64, f64) -> f64) {
        let take = |sum: &mut f64, x: T, scale| *sum = fold.merge(*sum, term(x.into(), scale));
        let Self { runs, scales, sums } = self;
        match runs {
            Runs::Across(runs) => {
                // Four runs for each load and store of the sums.
                let (fours, rest) = runs.as_chunks();
                let (len, scales) = (sums.len(), &scales[..sums.len()]);
                for [a, b, c, d] in fours {
                    let [a, b, c, d] = [&a[..len], &b[..len], &c[..len], &d[..len]];
                    for place in 0..len {
                        let mut sum = sums[place];
                        for x in [a[place], b[place], c[place], d[place]] {
                            take(&mut sum, x, scales[place]);
                        }
                        sums[place] = sum;
                    }
                }
                for &run in rest {
                    for ((sum, &x), &scale) in sums.iter_mut().zip(run).zip(scales) {
                        take(sum, x, scale);
                    }
                }
            }
            Runs::Along(runs) => {
                for ((sum, &run), &scale) in sums.iter_mut().zip(runs).zip(scales) {
                    let candidates;
                    let mut run = run;
                    if let Some(exact) = exact.filter(|_| run.len() >= 2 * WIDE) {
                        candidates = Self::candidates(exact, run);
                        run = &candidates;
                    }
                    let (groups, rest) = run.as_chunks::<LANES>();
                    let mut lanes = [fold.identity(); LANES];
                    for group in groups {
                        for lane in 0..LANES {
                            take(&mut lanes[lane], group[lane], scale);
                        }
                    }
                    // Without `black_box`, the compiler vectorises the loop above only two lanes wide,
                    // as the last step of this merge is.
                    let mut total = fold.merge(*sum, merge_lanes(fold, black_box(lanes)));
                    for &x in rest {
                        take(&mut total, x, scale);
                    }
                    *sum = total;
                }
            }
        }
    }

    /// Values among which an exact `fold` finds what it would in `run`, which has at least as many.
    /// They stay in their own type, and fill enough vectors to hide the latency of a comparison.
    #[inline(always)]
    fn candidates(fold: Fold, run: &[T]) -> [T; WIDE] {
        #[inline(always)]
        fn pick<T: Real>(run: &[T], better: impl Fn(T, T) -> T) -> [T; WIDE] {
            // The last elements may be seen twice.
            let mut best = *run.last_chunk().expect("the run is long enough");
            for group in run.as_chunks::<WIDE>().0 {
                for lane in 0..WIDE {
                    best[lane] = better(best[lane], group[lane]);
                }
            }
            black_box(best)
        }
        match fold {
            Fold::Max => pick(run, maximum),
            Fold::Min => pick(run, minimum),
            _ => pick(run, |best, x| maximum(best.abs(), x.abs())),
        }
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
