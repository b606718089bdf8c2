//! Exponentials and logarithms without branches or tables, so that loops of them vectorise.
//!
//! No crate would do. `rten-vecmath` is accurate and fast, but has no `f64`, and no logarithm in
//! a release that builds on this crate's oldest Rust. `wide` picks its instructions at compile
//! time, and its `ln` and `tanh` miss the 4 ulps. So does the `tanh` of `simdeez`, whose `exp` and
//! `ln` of `f32` are no faster than the standard library's. `sleef` needs a nightly compiler.
//!
//! The polynomials are plain Taylor series, so there are no fitted constants to trust.

// Without feature `math`, only what the activations need is used.
#![cfg_attr(not(feature = "math"), allow(dead_code))]

use core::f64::consts::{FRAC_1_SQRT_2, LN_2, LOG2_E};

use super::float::{Fma, Real, at_least, at_most};

/// 1/2!, 1/3! and so on: the series of `(exp(r) - 1 - r) / r²`, used for |r| ≤ ln(2) / 2.
pub(super) const EXP_SERIES: [f64; 12] = {
    let (mut series, mut factorial, mut term) = ([0.0; 12], 1.0, 0);
    while term < series.len() {
        factorial *= (term + 2) as f64;
        series[term] = 1.0 / factorial;
        term += 1;
    }
    series
};

/// 2/3, 2/5 and so on: the series in s² of `(2 atanh(s) - 2s) / s³`, used for |s| ≤ 0.172.
pub(super) const ATANH_SERIES: [f64; 11] = {
    let (mut series, mut term) = ([0.0; 11], 0);
    while term < series.len() {
        series[term] = 2.0 / (2 * term + 3) as f64;
        term += 1;
    }
    series
};

/// A polynomial with an even number of terms, two at a time to halve the chain of dependencies.
#[inline(always)]
pub(super) fn polynomial<T: Real>(fma: Fma, series: &[f64], x: T) -> T {
    let pair = |index: usize| {
        fma.mul_add(T::narrow(series[2 * index + 1]), x, T::narrow(series[2 * index]))
    };
    let last = series.len() / 2 - 1;
    let mut sum = pair(last);
    for index in (0..last).rev() {
        sum = fma.mul_add(sum, x * x, pair(index));
    }
    sum
}

/// ln 2 in two parts. The first is so short that its product with any exponent is exact.
#[inline(always)]
pub(super) fn ln_2<T: Real>() -> (T, T) {
    const BEYOND_F64: f64 = 2.319_046_813_846_299_6e-17;
    let high = T::from_word(T::narrow(LN_2).word() >> 12 << 12);
    (high, T::narrow((LN_2 - high.into()) + BEYOND_F64))
}

/// Added to a small number, it rounds that to an integer, which is left in the low bits.
#[inline(always)]
fn rounder<T: Real>() -> T {
    T::narrow(1.5) / T::EPSILON
}

#[inline(always)]
pub(super) fn round<T: Real>(x: T) -> T {
    (x + rounder()) - rounder()
}

/// 2^k, for a whole k in the range of normal exponents.
#[inline(always)]
fn power_of_two<T: Real>(k: T) -> T {
    T::from_word((k + (T::narrow(T::EXPONENT_BIAS) + rounder())).word() << T::FRACTION_BITS)
}

/// A whole k and a small q for which `exp(x) = 2^k (1 + q)`.
#[inline(always)]
fn split_exp<T: Real>(fma: Fma, x: T) -> (T, T) {
    let (high, low) = ln_2::<T>();
    let k = fma.mul_add(x, T::narrow(LOG2_E), rounder()) - rounder();
    let r = fma.mul_add(k, -low, fma.mul_add(k, -high, x));
    (k, fma.mul_add(r * r, polynomial(fma, &EXP_SERIES[..T::either(6, 12)], r), r))
}

/// Beyond this, an exponential is zero or infinite.
#[inline(always)]
pub(super) fn exp_limit<T: Real>() -> T {
    T::narrow((T::EXPONENT_BIAS + T::FRACTION_BITS as f64 + 2.0) * LN_2)
}

/// `exp(x)`, given that it is `2^k fraction` if `x` is within the [limit](exp_limit).
#[inline(always)]
pub(super) fn join_exp<T: Real>(x: T, k: T, fraction: T) -> T {
    // Each half of the exponent is normal, even where the result is not.
    let half = round(T::narrow(0.5) * k);
    // Masked scores are common, and some processors are slow to underflow.
    let rest = if x < -exp_limit::<T>() { T::narrow(0.0) } else { power_of_two(k - half) };
    fraction * power_of_two(half) * rest
}

#[inline(always)]
pub(crate) fn exp<T: Real>(x: T) -> T {
    // NaN passes the clamp.
    let (k, q) = split_exp(Fma::Unfused, at_most(at_least(x, -exp_limit::<T>()), exp_limit()));
    join_exp(x, k, T::narrow(1.0) + q)
}

/// [`exp`] of an `x` that is not positive, but zero where that nears the subnormals. It takes fewer
/// steps, and spares later ones the processors that are slow on subnormals.
#[inline(always)]
pub(crate) fn decay<T: Real>(fma: Fma, x: T) -> T {
    let limit = T::narrow((2.0 - T::EXPONENT_BIAS) * LN_2);
    let (k, q) = split_exp(fma, at_least(x, limit));
    // Before the product, which at the limit would be subnormal if it is not fused.
    let scale = if x < limit { T::narrow(0.0) } else { power_of_two(k) };
    fma.mul_add(q, scale, scale)
}

#[inline(always)]
pub(crate) fn tanh<T: Real>(fma: Fma, x: T) -> T {
    // From here on the result rounds to one.
    let (limit, two) = (T::narrow(20.0), T::narrow(2.0));
    let (k, q) = split_exp(fma, -two * at_most(x.abs(), limit));
    let scale = power_of_two(k);
    let exp_minus_one = fma.mul_add(scale, q, scale - T::narrow(1.0));
    (exp_minus_one / (exp_minus_one + two)).copysign(x)
}

/// For a positive and finite `x`: a whole k and an f for which `x = 2^k (1 + f)`, with `1 + f` between
/// the square roots of a half and of two.
#[inline(always)]
pub(super) fn split_log<T: Real>(x: T) -> (T, T) {
    let (one, subnormal) = (T::narrow(1.0), x < T::MIN_POSITIVE);
    let normal = x * if subnormal { one / T::EPSILON } else { one };
    let lift = T::narrow(if subnormal { T::FRACTION_BITS as f64 } else { 0.0 });
    let lowest = T::narrow(FRAC_1_SQRT_2).word();
    let word = normal.word() + (one.word() - lowest);
    let exponent = T::from_word(rounder::<T>().word() | word >> T::FRACTION_BITS);
    let k = exponent - (T::narrow(T::EXPONENT_BIAS) + rounder() + lift);
    (k, T::from_word((word & T::FRACTION_MASK) + lowest) - one)
}

/// `ln(x) + correction`, for a correction below the precision of `x`.
#[inline(always)]
fn corrected_log<T: Real>(x: T, correction: T) -> T {
    let (zero, (k, f), (high, low)) = (T::narrow(0.0), split_log(x), ln_2::<T>());
    // ln(1 + f) = 2 atanh(s), and 2s = f - sf, which leaves the exact f as the leading term.
    let s = f / (T::narrow(2.0) + f);
    let shortfall =
        s * (f - s * s * polynomial(Fma::Unfused, &ATANH_SERIES[..T::either(4, 10)], s * s));
    let log = k * high + (f - (shortfall - (k * low + correction)));

    let log = if x < T::narrow(f64::INFINITY) { log } else { x };
    let log = if x == zero { T::narrow(f64::NEG_INFINITY) } else { log };
    if x < zero { T::narrow(f64::NAN) } else { log }
}

#[inline(always)]
pub(crate) fn log<T: Real>(x: T) -> T {
    corrected_log(x, T::narrow(-0.0))
}

#[inline(always)]
pub(crate) fn log1p<T: Real>(x: T) -> T {
    let sum = T::narrow(1.0) + x;
    // What rounding took from the sum, times the derivative of the logarithm.
    let log = corrected_log(sum, (x - (sum - T::narrow(1.0))) / sum);
    if sum == T::narrow(1.0) { x } else { log }
}
