//! Attention on so few keys that setting up its two products would take longer than they do. Each query
//! goes alone, and passes over the keys that are hidden from it.

// Indexed loops over constant ranges unroll into registers, where closures might stay calls.
#![allow(clippy::needless_range_loop)]

use core::{ops::Range, ptr};

use super::sums;
use crate::{
    number::{Number, Stored},
    problem::{advance, attention::Attention},
    simd::{
        MOST_LANES, end_of_step,
        float::{Fma, Real, at_least},
        opaque, rows,
        series::decay,
    },
};

/// The most that a group may have, or half as many if a key and a value together are not narrow.
const MOST_KEYS: usize = 32;
/// In dimensions.
const NARROW: usize = 32;
/// A query's softmax in a strip costs as much as this many keys do here.
const FREE_KEYS: usize = 2;
/// The most elements that a group may multiply one by one, where they are strided or narrow.
const MOST_SINGLE: usize = 512;

/// Whether this is the faster way. The bits follow from it, so it does not look at the output.
pub(super) fn suits<T: Copy, K: Stored>(attention: &Attention<'_, T, K>) -> bool {
    let (&Attention { q, k, v, dim, value_dim, .. }, keys) = (attention, attention.seen.len());
    let most = if dim + value_dim <= NARROW { MOST_KEYS } else { MOST_KEYS / 2 };
    // A product with a single key has no vectors either, unless both lie in rows.
    let has_vectors = K::IS_LANE
        && ([q.element, k.element] == [1; 2] || dim < 4 || keys == 1)
        && (v.element == 1 || value_dim < 4);
    attention.rows().saturating_mul(keys.saturating_sub(FREE_KEYS)) <= most - FREE_KEYS
        && (has_vectors || attention.rows().saturating_mul(keys * (dim + value_dim)) <= MOST_SINGLE)
}

/// Writes the results of some `rows` of a `group`.
///
/// # Safety
/// Its attention must [suit](suits), and it must have these rows, whose results are ours alone.
#[inline(always)]
pub(super) unsafe fn attend<T: Real + Number, K: Stored<Wide = T>>(
    fma: Fma,
    group: &Attention<'_, T, K>,
    rows: Range<usize>,
    scale: T,
) {
    let &Attention { q, k, v, out, dim, value_dim, .. } = group;
    // The score, and then the weight, of each key that a query sees; and where its value lies.
    let mut terms = [(T::ZERO, ptr::null()); MOST_KEYS];
    for (head, token) in group.queries_from(rows.start).take(rows.len()) {
        let (mut count, mut peak) = (0, sums::floor());
        // SAFETY: these are a query of the group, and keys that it may see.
        unsafe {
            for key in group.visible(token) {
                let term =
                    group.mask.map(|mask| *advance(mask.row(head, token), mask.element, key));
                if term != Some(T::NEG_INFINITY) {
                    let factors =
                        ((q.row(head, token), q.element), (group.token(&k, key), k.element));
                    let score = dot(fma, factors, dim, scale) + term.unwrap_or(T::ZERO);
                    terms[count] = (score, group.token(&v, key));
                    (count, peak) = (count + 1, at_least(peak, score));
                }
            }
            let mut total = T::ZERO;
            for (weight, _) in &mut terms[..count] {
                // The only key needs no exponential, for which its value would have to wait.
                *weight = if count == 1 && weight.is_finite() {
                    T::ONE
                } else {
                    decay(fma, *weight - peak)
                };
                total = total + *weight;
                end_of_step();
            }
            // A query that sees no key gives zeros.
            let sum = WeightedSum {
                fma,
                terms: &terms[..count],
                share: if total == T::ZERO { T::ONE } else { T::ONE / total },
                to: out.row(head, token).cast_mut(),
            };
            match (v.element, value_dim) {
                (1, MOST_LANES..) => sum.write::<MOST_LANES>(value_dim, [1, out.element]),
                (1, 4..) => sum.write::<4>(value_dim, [1, out.element]),
                (stride, _) => sum.write::<1>(value_dim, [stride, out.element]),
            }
        }
    }
}

/// Of a scaled query and a key, each with its stride.
///
/// # Safety
/// Both must have `len` elements.
#[inline(always)]
unsafe fn dot<T: Real + Number, K: Stored<Wide = T>>(
    fma: Fma,
    ((query, query_stride), (key, key_stride)): ((*const T, isize), (*const K, isize)),
    len: usize,
    scale: T,
) -> T {
    // SAFETY: only elements below `len` are asked for.
    let add = |sum, query: *const T, key: *const K| unsafe {
        fma.mul_add(*query * scale, (*key).widen(), sum)
    };
    let (mut sum, mut done) = (T::ZERO, 0);
    if len >= MOST_LANES && [query_stride, key_stride] == [1, 1] {
        let mut lanes = [T::ZERO; MOST_LANES];
        while len - done >= MOST_LANES {
            for lane in 0..MOST_LANES {
                lanes[lane] = add(
                    lanes[lane],
                    query.wrapping_add(done + lane),
                    key.wrapping_add(done + lane),
                );
            }
            end_of_step();
            done += MOST_LANES;
        }
        sum = rows::merge_lanes(lanes, |x, y| x + y);
    } else if len >= MOST_LANES {
        // Four sums, so that none waits for itself.
        let (mut sums, mut query, mut key) = ([T::ZERO; 4], query, key);
        while len - done >= 4 {
            for lane in 0..4 {
                sums[lane] = add(sums[lane], query, key);
                (query, key) = (
                    opaque(query.wrapping_offset(query_stride)),
                    opaque(key.wrapping_offset(key_stride)),
                );
            }
            done += 4;
        }
        sum = (sums[0] + sums[1]) + (sums[2] + sums[3]);
    }
    (done..len).fold(sum, |sum, index| {
        add(sum, advance(query, query_stride, index), advance(key, key_stride, index))
    })
}

/// Some values, each times its weight, and the `share` that makes those add up to one.
struct WeightedSum<'a, T, K> {
    fma: Fma,
    terms: &'a [(T, *const K)],
    share: T,
    to: *mut T,
}

impl<T: Real + Number, K: Stored<Wide = T>> WeightedSum<'_, T, K> {
    /// The last vector overlaps the one before it.
    ///
    /// # Safety
    /// Each value and the result must have `len` elements, at least `LANES`, with these strides. That
    /// of the values must be one, unless `LANES` is.
    #[inline(always)]
    unsafe fn write<const LANES: usize>(&self, len: usize, [from, to]: [isize; 2]) {
        let Self { fma, terms, share, to: origin } = *self;
        for start in (0..len).step_by(LANES).map(|start| start.min(len - LANES)) {
            let mut sums = [T::ZERO; LANES];
            // SAFETY: the vector lies in each.
            unsafe {
                for &(weight, value) in terms {
                    let elements = advance(value, from, start).cast::<[K; LANES]>().read();
                    for lane in 0..LANES {
                        sums[lane] = fma.mul_add(weight, elements[lane].widen(), sums[lane]);
                    }
                    end_of_step();
                }
                // One store of a whole vector, wherever it goes, or the compiler takes the sums apart.
                let (first, mut staged) = (advance(origin, to, start).cast_mut(), [T::ZERO; LANES]);
                let vector = if to == 1 { first } else { staged.as_mut_ptr() };
                for lane in 0..LANES {
                    sums[lane] = sums[lane] * share;
                }
                vector.cast::<[T; LANES]>().write(sums);
                end_of_step();
                for lane in 0..if to == 1 { 0 } else { LANES } {
                    advance(first, to, lane).cast_mut().write(staged[lane]);
                }
            }
        }
    }
}
