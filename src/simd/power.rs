//! `x^y` without branches or tables, as `exp(y ln x)` in pairs of floats.
//!
//! The exponential magnifies an error in its argument up to 700 times, so that has twice the
//! precision. Before the last rounding less than half an ulp is lost, so a power that the type can hold,
//! such as 10³, is exact.

use core::f64::consts::LOG2_E;

use super::{
    float::{Fma, Real, at_least, at_most},
    series::{ATANH_SERIES, EXP_SERIES, exp_limit, join_exp, ln_2, polynomial, round, split_log},
};

/// A rounded sum and what it lacks, for a `large` that is zero or at least as large as `small`.
#[inline(always)]
fn exact_sum<T: Real>(large: T, small: T) -> (T, T) {
    let sum = large + small;
    (sum, small - (sum - large))
}

/// A rounded product and what it lacks, which is the same with fusing and without.
#[inline(always)]
fn exact_product<T: Real>(fma: Fma, x: T, y: T) -> (T, T) {
    let product = x * y;
    if fma == Fma::Fused {
        return (product, fma.mul_add(x, y, -product));
    }
    // Dekker's product, from halves whose own products are exact.
    let halves = |whole: T| {
        let spread = whole * T::narrow(T::either(4097.0, 134_217_729.0));
        let high = spread - (spread - whole);
        (high, whole - high)
    };
    let ((a, b), (c, d)) = (halves(x), halves(y));
    (product, a * c - product + a * d + b * c + b * d)
}

/// For a positive and finite `x`.
#[inline(always)]
fn long_log<T: Real>(fma: Fma, x: T) -> (T, T) {
    let (two, (k, f), (ln_2, ln_2_rest)) = (T::narrow(2.0), split_log(x), ln_2::<T>());
    // ln(1 + f) = 2s + s³ (2/3 + s² (2/5 + ...)), where s = f / (2 + f).
    let (divisor, divisor_rest) = exact_sum(two, f);
    let inverse = T::narrow(1.0) / divisor;
    let s = f * inverse;
    let (back, back_rest) = exact_product(fma, s, divisor);
    let s_rest = (f - back - back_rest - s * divisor_rest) * inverse;

    let (square, square_rest) = exact_product(fma, s, s);
    let (cube, cube_rest) = exact_product(fma, square, s);
    let cube_rest = cube_rest + square_rest * s;
    let lead = T::narrow(ATANH_SERIES[0]);
    // What 2/3 lacks, when rounded.
    let lead_rest = T::EPSILON * T::narrow(T::either(-1.0, 1.0) / 6.0);
    let series = polynomial(Fma::Unfused, &ATANH_SERIES[1..=T::either(4, 10)], square);
    let (factor, factor_rest) = exact_sum(lead, square * series + lead_rest);
    let (tail, tail_rest) = exact_product(fma, cube, factor);
    let tail_rest = tail_rest + (cube * factor_rest + cube_rest * factor);

    let (log, log_rest) = exact_sum(two * s, tail);
    let (sum, sum_rest) = exact_sum(k * ln_2, log);
    // The rest of s counts with the derivative, 2 / (1 - s²).
    let slope = two + square * (two + two * square);
    exact_sum(sum, k * ln_2_rest + (sum_rest + (log_rest + (tail_rest + s_rest * slope))))
}

/// `exp(x + rest)`.
#[inline(always)]
fn long_exp<T: Real>(x: T, rest: T) -> T {
    let (limit, (ln_2, ln_2_rest)) = (exp_limit::<T>(), ln_2::<T>());
    let clamped = at_most(at_least(x, -limit), limit);
    let rest = if x.abs() <= limit { rest } else { T::narrow(0.0) };
    let k = round(clamped * T::narrow(LOG2_E));
    // If the second part is the larger, both are too small for their error to show.
    let (r, r_rest) = exact_sum(clamped - k * ln_2, rest - k * ln_2_rest);
    let (linear, linear_rest) = exact_sum(T::narrow(1.0), r);
    let curve = r * r * polynomial(Fma::Unfused, &EXP_SERIES[..T::either(6, 12)], r);
    join_exp(x, k, linear + (curve + (linear_rest + r_rest * linear)))
}

/// Also of a number too large to have a fraction, or infinite.
#[inline(always)]
fn is_whole<T: Real>(magnitude: T) -> bool {
    let least_without_fraction = T::narrow(1.0) / T::EPSILON;
    (magnitude >= least_without_fraction)
        | (magnitude + least_without_fraction - least_without_fraction == magnitude)
}

/// With the special cases of IEEE 754's `pow`.
#[inline(always)]
pub(crate) fn pow<T: Real>(fma: Fma, x: T, y: T) -> T {
    let [zero, one, nan] = [0.0, 1.0, f64::NAN].map(T::narrow);
    let (base, is_ordinary) = (x.abs(), x.is_finite() & (x != zero));
    // A larger exponent has the same result, and could not be split.
    let huge = one / (T::EPSILON * T::EPSILON);
    let exponent = at_most(at_least(y, -huge), huge);

    let (log, log_rest) = long_log(fma, base);
    let (product, product_rest) = exact_product(fma, exponent, log);
    let extreme = exponent * if x == zero { T::NEG_INFINITY } else { base };
    let power =
        long_exp(if is_ordinary { product } else { extreme }, product_rest + exponent * log_rest);

    let is_integer = is_whole(y.abs());
    let is_odd = is_integer & (y.abs() >= one) & !is_whole(T::narrow(0.5) * y.abs());
    let power = if is_odd { power.copysign(x) } else { power };
    let power = if is_ordinary & (x < zero) & !is_integer { nan } else { power };
    if (y == zero) | (x == one) { one } else { power }
}
