//! The steps of a softmax or a normalisation over one contiguous row, for the compiler to vectorise.

use core::{hint::black_box, mem::MaybeUninit};

use super::{
    MOST_LANES, end_of_step,
    float::{Fma, Real, at_least},
    series::decay,
};

/// As many values as the widest vector has. A loop over them ends each step with [`end_of_step`], or
/// the compiler would vectorise it across the steps.
pub(crate) type Lanes<T> = [T; MOST_LANES];

/// Merges a term for each value, in as many lanes as hide the latency of `merge`. Merging `start`
/// twice must be the same as once.
#[inline(always)]
pub(crate) fn fold<T: Copy, S: Copy>(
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

/// As [`fold`] for at least a vector of values, but into one vector, whose lanes are left to be merged.
#[inline(always)]
pub(crate) fn fold_lanes<T: Copy, S: Copy>(
    values: &[T],
    start: S,
    term: impl Fn(T) -> S,
    merge: impl Fn(S, S) -> S,
) -> Lanes<S> {
    let last: Lanes<T> = *values.last_chunk().expect("there is a vector");
    let (vectors, rest) = values[..values.len() - 1].as_chunks::<MOST_LANES>();
    // If the compiler knows its range, it treats the lanes unalike.
    let (mut lanes, seen) = ([start; MOST_LANES], black_box((MOST_LANES - 1 - rest.len()) as u32));
    for lane in 0..MOST_LANES {
        let term = term(last[lane]);
        lanes[lane] = if lane as u32 >= seen { term } else { start };
    }
    for vector in vectors {
        end_of_step();
        for lane in 0..MOST_LANES {
            lanes[lane] = merge(lanes[lane], term(vector[lane]));
        }
    }
    lanes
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

/// Sets `to` to `function` of each of as many `values`. The last vector overlaps the one before it,
/// since on a short row the compiler's loops for a remainder cost more than the row.
#[inline(always)]
pub(crate) fn map<T: Copy, R>(values: &[T], to: &mut [MaybeUninit<R>], function: impl Fn(T) -> R) {
    match values.len() {
        MOST_LANES.. => map_in::<_, _, MOST_LANES>(values, to, function),
        4.. => map_in::<_, _, 4>(values, to, function),
        _ => map_in::<_, _, 1>(values, to, function),
    }
}

#[inline(always)]
fn map_in<T: Copy, R, const LANES: usize>(
    values: &[T],
    to: &mut [MaybeUninit<R>],
    function: impl Fn(T) -> R,
) {
    let (Some(&last), Some(end)) = (values.last_chunk::<LANES>(), to.last_chunk_mut::<LANES>())
    else {
        return;
    };
    for lane in 0..LANES {
        end[lane].write(function(last[lane]));
    }
    let vectors = values[..values.len() - 1].as_chunks::<LANES>().0;
    for (&values, to) in vectors.iter().zip(to.as_chunks_mut::<LANES>().0) {
        for lane in 0..LANES {
            to[lane].write(function(values[lane]));
        }
        end_of_step();
    }
}

/// The greatest that is not NaN in each lane of `vectors`, or `floor`.
#[inline(always)]
pub(crate) fn peaks<T: Real>(vectors: &[Lanes<T>], floor: T) -> Lanes<T> {
    let mut peaks = [floor; MOST_LANES];
    for vector in vectors {
        for lane in 0..MOST_LANES {
            peaks[lane] = at_least(peaks[lane], vector[lane]);
        }
        end_of_step();
    }
    peaks
}

/// Replaces each value, which is at most `peak`, with `exp(value - peak)`. Returns each lane's sum.
#[inline(always)]
pub(crate) fn exponentiate<T: Real>(fma: Fma, vectors: &mut [Lanes<T>], peak: T) -> Lanes<T> {
    let mut sums = [T::narrow(0.0); MOST_LANES];
    for vector in vectors {
        for lane in 0..MOST_LANES {
            vector[lane] = decay(fma, vector[lane] - peak);
            sums[lane] = sums[lane] + vector[lane];
        }
        end_of_step();
    }
    sums
}

/// Merges the lanes of each of the first `count` vectors, of an even `N`. Two vectors become one at
/// each step, so that no lane is idle.
#[inline(always)]
pub(crate) fn merge_each<T: Copy, const N: usize>(
    vectors: &mut [Lanes<T>; N],
    count: usize,
    merge: impl Fn(T, T) -> T,
) -> &[T] {
    for step in 1..=MOST_LANES.ilog2() {
        for index in 0..count.div_ceil(1 << step).min(N / 2) {
            let pair = [vectors[2 * index], vectors[2 * index + 1]];
            let pair = pair.as_flattened();
            for lane in 0..MOST_LANES {
                vectors[index][lane] = merge(pair[2 * lane], pair[2 * lane + 1]);
            }
            end_of_step();
        }
    }
    &vectors.as_flattened()[..count]
}
