//! What a mask or `causal` hides from a query does not change a bit of its result.

use batchgemm::{
    Tensor, TensorRef,
    math::{Attention, Float, StorageOf},
};
use proptest::{prelude::*, sample::select};

use crate::harness::{Dice, Sample, for_all, native_engines};

const GARBAGE: [f64; 4] = [f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 3e38];

#[test]
fn a_hidden_key_or_value_may_hold_anything() {
    let column = |values: [f32; 2]| Tensor::from_vec(values.to_vec(), &[2, 1]).unwrap();
    let (q, mask) = (column([2.0; 2]), [0.0, f32::NEG_INFINITY]);
    let mask = TensorRef::new(&mask, &[2]).unwrap();
    for x in GARBAGE.map(|x| x as f32) {
        for (k, v) in [([1.0, x], [5.0, 7.0]), ([1.0, 1.0], [5.0, x])] {
            let (k, v) = (column(k), column(v));
            for options in native_engines() {
                let attention = Attention::new(&q, &k, &v).options(options);
                assert_eq!(attention.mask(mask).eval().unwrap().as_slice(), [5.0; 2], "{x}");
                assert_eq!(attention.causal().eval().unwrap().as_slice()[0], 5.0, "{x}");
            }
        }
    }
}

/// Spoils some keys or values, and compares each query's result with the one before.
fn compare<T: Float + Sample, K: StorageOf<T> + Sample>(
    [tokens, keys, dim]: [usize; 3],
    seed: u64,
) {
    let dice = &mut Dice::new(seed);
    // Rows, columns, rows a page apart, no stride of one, and two.
    let strides = dice.pick(&[[dim, 1], [1, keys], [2048, 1], [2 * dim, 2], [1, 1]]);
    let at = |key: usize, col: usize| key * strides[0] + col * strides[1];
    let q = Vec::from_iter((0..tokens * dim).map(|_| T::from_value(dice.fraction().into())));
    let clean = Vec::from_iter((0..at(keys, dim)).map(|_| K::from_value(dice.fraction().into())));

    let mut spoilt = clean.clone();
    let garbage = K::from_value(dice.pick(&GARBAGE).into());
    (0..3).for_each(|_| spoilt[at(keys - 1 - dice.below(keys.min(40)), dice.below(dim))] = garbage);
    let is_spoilt = |key, col| spoilt[at(key, col)] != clean[at(key, col)];
    let spoilt_keys = Vec::from_iter((0..keys).map(|key| (0..dim).any(|col| is_spoilt(key, col))));

    let (is_causal, is_masked) = dice.pick(&[(true, false), (false, true), (true, true)]);
    // Every other query has all spoilt keys masked.
    let masks = Vec::from_iter((0..tokens * keys).map(|index| {
        is_masked && (dice.one_in(4) || (index / keys % 2 == 0 && spoilt_keys[index % keys]))
    }));
    let term = |&masks: &bool| T::from_value(if masks { f64::NEG_INFINITY } else { 0.5 }.into());
    let mask = Tensor::from_vec(masks.iter().map(term).collect(), &[tokens, keys]).unwrap();
    let sees = |token: usize, key: usize| {
        !masks[token * keys + key] && (!is_causal || key + tokens <= keys + token)
    };

    let q = TensorRef::new(&q, &[tokens, dim]).unwrap();
    let strides = strides.map(|stride| stride as isize);
    let [clean, spoilt] = [&clean, &spoilt]
        .map(|data| TensorRef::with_strides(data, 0, &[keys, dim], &strides).unwrap());
    for options in native_engines() {
        let [before, bad_keys, bad_values] = [(clean, clean), (spoilt, clean), (clean, spoilt)]
            .map(|(k, v)| {
                let attention = Attention::new(q, k, v).options(options);
                let attention = if is_causal { attention.causal() } else { attention };
                let attention = if is_masked { attention.mask(&mask) } else { attention };
                Vec::from_iter(
                    attention.eval().unwrap().into_vec().into_iter().map(|y| y.value().re),
                )
            });
        for token in 0..tokens {
            let seen =
                Vec::from_iter((0..keys).filter(|&key| spoilt_keys[key] && sees(token, key)));
            for (col, index) in (token * dim..).take(dim).enumerate() {
                let context = (token, col, garbage, strides, options);
                assert!(before[index].is_finite(), "{context:?}");
                if seen.is_empty() {
                    assert_eq!(bad_keys[index], before[index], "{context:?}");
                } else if garbage.value().re.is_nan() {
                    assert!(bad_keys[index].is_nan(), "{context:?}");
                }
                if !seen.iter().any(|&key| is_spoilt(key, col)) {
                    assert_eq!(bad_values[index], before[index], "{context:?}");
                } else if !garbage.value().re.is_finite() {
                    assert!(!bad_values[index].is_finite(), "{context:?}");
                }
            }
        }
    }
}

#[test]
fn garbage_reaches_exactly_the_queries_that_see_it() {
    let keys = prop_oneof![2 => 1..40_usize, 1 => 40..600_usize];
    let dim = prop_oneof![3 => 1..20_usize, 1 => select(&[64, 130][..])];
    let tokens = prop_oneof![3 => 1..25_usize, 1 => 25..60_usize];
    for_all(200, (tokens, keys, dim, any::<u64>()), |(tokens, keys, dim, seed)| match seed % 4 {
        0 => compare::<f64, f64>([tokens, keys, dim], seed),
        #[cfg(feature = "half")]
        1 if seed % 8 == 1 => compare::<f32, half::f16>([tokens, keys, dim], seed),
        #[cfg(feature = "half")]
        1 => compare::<f32, half::bf16>([tokens, keys, dim], seed),
        _ => compare::<f32, f32>([tokens, keys, dim], seed),
    });
}
