//! The steps of a softmax or a normalisation over one contiguous row, for the compiler to vectorise.

use core::{hint::black_box, mem::MaybeUninit};

use super::{
    Aligned, MOST_LANES, end_of_step,
    float::{Fma, Real, at_least},
    series::decay,
};

/// As many values as the widest vector has. A loop over them ends each step with [`end_of_step`], or
/// the compiler would vectorise it across the steps.
pub(crate) type Lanes<T> = [T; MOST_LANES];

#[inline(always)]
pub(crate) fn each<S: Copy>(value: impl Fn(usize) -> S) -> Lanes<S> {
    // `array::from_fn` may stay a call, which would not have the caller's instructions.
    let mut lanes = [value(0); MOST_LANES];
    for lane in 0..MOST_LANES {
        lanes[lane] = value(lane);
    }
    lanes
}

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
    let Aligned(mut lanes) = black_box(Aligned(lanes));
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

/// Merges the lanes of one vector.
#[inline(always)]
pub(crate) fn merge_lanes<T: Copy>(lanes: Lanes<T>, merge: impl Fn(T, T) -> T) -> T {
    // Without `black_box`, the compiler makes the loop that filled them only two lanes wide, as the
    // last step here is.
    let Aligned(lanes) = black_box(Aligned(lanes));
    let quad = |lane: usize| {
        merge(merge(lanes[lane], lanes[lane + 8]), merge(lanes[lane + 4], lanes[lane + 12]))
    };
    merge(merge(quad(0), quad(2)), merge(quad(1), quad(3)))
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

/// Sets `to` to `function` of each of as many `values`.
#[inline(always)]
pub(crate) fn map<T: Copy, R>(values: &[T], to: &mut [MaybeUninit<R>], function: impl Fn(T) -> R) {
    // SAFETY: both have so many, and lie apart.
    unsafe {
        map_raw(values.as_ptr(), to.as_mut_ptr().cast(), values.len().min(to.len()), function)
    }
}

/// As [`map`], but perhaps in place. The last vector overlaps the one before it, since on a short row
/// the compiler's loops for a remainder cost more than the row.
///
/// # Safety
/// Both must be valid for `len` elements, and be the same or lie apart.
#[inline(always)]
pub(crate) unsafe fn map_raw<T: Copy, R>(
    from: *const T,
    to: *mut R,
    len: usize,
    function: impl Fn(T) -> R,
) {
    // SAFETY: the conditions are the same, and there is a vector.
    unsafe {
        match len {
            MOST_LANES.. => map_in::<_, _, MOST_LANES>(from, to, len, function),
            4.. => map_in::<_, _, 4>(from, to, len, function),
            1.. => map_in::<_, _, 1>(from, to, len, function),
            0 => {}
        }
    }
}

#[inline(always)]
unsafe fn map_in<T: Copy, R, const LANES: usize>(
    from: *const T,
    to: *mut R,
    len: usize,
    function: impl Fn(T) -> R,
) {
    // SAFETY: each vector lies in the row. The last is read before its neighbour is written.
    unsafe {
        let (last, mut start) = (from.add(len - LANES).cast::<[T; LANES]>().read(), 0);
        while start + LANES < len {
            map_vector(from.add(start).cast::<[T; LANES]>().read(), to.add(start), &function);
            end_of_step();
            start += LANES;
        }
        map_vector(last, to.add(len - LANES), &function);
    }
}

/// It stores at the end, since for all that the compiler knows a store changes what `function` reads.
#[inline(always)]
unsafe fn map_vector<T: Copy, R, const LANES: usize>(
    values: [T; LANES],
    to: *mut R,
    function: &impl Fn(T) -> R,
) {
    let mut results = [const { MaybeUninit::uninit() }; LANES];
    for lane in 0..LANES {
        results[lane].write(function(values[lane]));
    }
    // SAFETY: the caller has room for a vector.
    unsafe { to.cast::<[MaybeUninit<R>; LANES]>().write(results) }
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

/// Merges each `span` of lanes, a power of two, in the first `count` vectors of an even `N`. Two vectors
/// become one at each step, so that no lane is idle.
#[inline(always)]
pub(crate) fn merge_each<T: Copy, const N: usize>(
    vectors: &mut [Lanes<T>; N],
    [count, span]: [usize; 2],
    merge: impl Fn(T, T) -> T,
) -> &[T] {
    for step in 1..=span.ilog2() {
        for index in 0..count.div_ceil(1 << step).min(N / 2) {
            let pair = [vectors[2 * index], vectors[2 * index + 1]];
            let pair = pair.as_flattened();
            for lane in 0..MOST_LANES {
                vectors[index][lane] = merge(pair[2 * lane], pair[2 * lane + 1]);
            }
            end_of_step();
        }
    }
    &vectors.as_flattened()[..count * (MOST_LANES / span)]
}
