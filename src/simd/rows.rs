//! The steps of a softmax or a normalisation over one contiguous row, for the compiler to vectorise.

use core::hint::black_box;

use super::{
    MOST_LANES,
    float::{Fma, Real, at_least},
    series::decay,
};

/// Merges a term for each value, in as many lanes as hide the latency of `merge`. Merging `start`
/// twice must be the same as once.
#[inline(always)]
fn fold<T: Copy, S: Copy>(
    values: &[T],
    start: S,
    term: impl Fn(T) -> S,
    merge: impl Fn(S, S) -> S,
) -> S {
    let (pairs, rest) = values.as_chunks::<{ 2 * MOST_LANES }>();
    let (singles, rest) = rest.as_chunks::<MOST_LANES>();
    let merged = rest.iter().fold(start, |merged, &value| merge(merged, term(value)));
    if values.len() < MOST_LANES {
        return merged;
    }
    let mut lanes = [start; 2 * MOST_LANES];
    for pair in pairs {
        for lane in 0..2 * MOST_LANES {
            lanes[lane] = merge(lanes[lane], term(pair[lane]));
        }
    }
    // Without `black_box`, the compiler vectorises the loop above only two lanes wide, as the last
    // step of the merge below is.
    let mut lanes = black_box(lanes);
    for single in singles {
        for lane in 0..MOST_LANES {
            lanes[lane] = merge(lanes[lane], term(single[lane]));
        }
    }
    for half in [16, 8, 4, 2, 1] {
        for lane in 0..half {
            lanes[lane] = merge(lanes[lane], lanes[lane + half]);
        }
    }
    merge(lanes[0], merged)
}

/// The greatest of `floor` and of the `values` that are not NaN.
#[inline(always)]
pub(crate) fn peak<T: Real>(values: &[T], floor: T) -> T {
    fold(values, floor, |value| value, at_least)
}

/// The sum of a term for each value.
#[inline(always)]
pub(crate) fn sum<T: Copy, S: Real>(values: &[T], term: impl Fn(T) -> S) -> S {
    fold(values, S::narrow(0.0), term, |sum, term| sum + term)
}

/// Replaces each value, which is at most `peak`, with `exp(value - peak)`. Returns their sum.
#[inline(always)]
pub(crate) fn exponentiate<T: Real>(fma: Fma, values: &mut [T], peak: T) -> T {
    for value in &mut *values {
        *value = decay(fma, *value - peak);
    }
    sum(values, |value| value)
}
