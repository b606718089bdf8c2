//! The smooth activations and the error function, from the [`series`](super::series).
//!
//! Each is formed from its decaying tail, so none cancels where it nears zero.

use core::f64::consts::{FRAC_2_SQRT_PI, SQRT_2};

use super::{
    float::{Fma, Real, at_least, at_most},
    series::{decay, polynomial, tanh},
    target::enter_with_fma,
};
use crate::options::{Activation, Isa};

/// `(x + c) exp(x² / 2) Φ(-x)` as a polynomial in `(x - c) / (x + c)`, for `f32`: with c = 4, it
/// is interpolated at the Chebyshev nodes of x from 0 to 14. It is off by 1.3e-8 of its value.
const SINGLE_TAIL: [f64; 10] = [
    0.7552851383227722,
    -0.6078966182822692,
    0.38713668408577256,
    -0.1865226849099879,
    0.06040668872980527,
    -0.0075292507030986265,
    -0.0035261837003900368,
    0.001572317879442563,
    0.00020126173028404675,
    -0.00012018440110144362,
];

/// The same for `f64`, with c = 5 and x up to 38. It is off by 3.3e-17.
const DOUBLE_TAIL: [f64; 22] = [
    0.769193049750063,
    -0.6653825028900568,
    0.4953056159699744,
    -0.313533156671295,
    0.1650203661704895,
    -0.06911863870654726,
    0.020795066797741506,
    -0.0029933767681178934,
    -0.0007978693760496965,
    0.0005448990551012208,
    -5.937586319369767e-05,
    -4.9762818944859676e-05,
    1.66817080194477e-05,
    3.9810916716527455e-06,
    -2.770367409722471e-06,
    -3.3735897515446004e-07,
    4.3455551452017027e-07,
    4.3658784470803284e-08,
    -6.68060839493076e-08,
    -1.0608696930107922e-08,
    7.687142926942085e-09,
    2.2432847650742764e-09,
];

/// `|x|`, up to where the normal distribution's tail has left the normal floats.
#[inline(always)]
fn within_tail<T: Real>(x: T) -> T {
    at_most(x.abs(), T::narrow(T::either(14.0, 38.0)))
}

/// `factor * Φ(-x)`, for an `x` [within the tail](within_tail).
#[inline(always)]
fn normal_tail<T: Real>(fma: Fma, x: T, factor: T) -> T {
    let (centre, series): (_, &[f64]) = T::either((4.0, &SINGLE_TAIL), (5.0, &DOUBLE_TAIL));
    let inverse = T::narrow(1.0) / (x + T::narrow(centre));
    let scaled = polynomial(fma, series, (x - T::narrow(centre)) * inverse) * (factor * inverse);
    scaled * decay(fma, T::narrow(-0.5) * x * x)
}

#[cfg(feature = "math")]
#[inline(always)]
pub(crate) fn erf<T: Real>(fma: Fma, x: T) -> T {
    /// The Taylor series in x² of `erf(x) / x - 1`.
    const SERIES: [f64; 16] = {
        let (mut series, mut factor, mut term) = ([0.0; 16], FRAC_2_SQRT_PI, 0);
        while term < series.len() {
            series[term] = factor / (2 * term + 1) as f64;
            term += 1;
            factor /= -(term as f64);
        }
        series[0] -= 1.0;
        series
    };
    let near = fma.mul_add(x, polynomial(fma, &SERIES[..T::either(8, 16)], x * x), x);
    let far = T::narrow(1.0) - normal_tail(fma, within_tail(T::narrow(SQRT_2) * x), T::narrow(2.0));
    if x.abs() < T::narrow(0.75) { near } else { far.copysign(x) }
}

#[inline(always)]
pub(crate) fn gelu<T: Real>(fma: Fma, x: T) -> T {
    let size = within_tail(x);
    at_least(x, T::narrow(-0.0)) - normal_tail(fma, size, size)
}

/// `factor * sigmoid(x)`.
#[inline(always)]
fn gated<T: Real>(fma: Fma, factor: T, x: T) -> T {
    let (one, tail) = (T::narrow(1.0), decay(fma, -x.abs()));
    factor * if x < T::narrow(0.0) { tail } else { one } / (one + tail)
}

#[inline(always)]
pub(crate) fn sigmoid<T: Real>(fma: Fma, x: T) -> T {
    gated(fma, T::narrow(1.0), x)
}

/// Below this every gate is zero, which must not meet an infinity.
const SHUT: f64 = -1000.0;

#[inline(always)]
pub(crate) fn silu<T: Real>(fma: Fma, x: T) -> T {
    gated(fma, at_least(x, T::narrow(SHUT)), x)
}

/// `(1 + tanh(y)) / 2` is `sigmoid(2 y)`.
#[inline(always)]
pub(crate) fn gelu_tanh<T: Real>(fma: Fma, x: T) -> T {
    const LINEAR: f64 = SQRT_2 * FRAC_2_SQRT_PI;
    let x = at_least(x, T::narrow(SHUT));
    gated(fma, x, x * fma.mul_add(T::narrow(0.044715 * LINEAR), x * x, T::narrow(LINEAR)))
}

/// Applies `activation` to `values`, unless it is the identity or ReLU, which need no series.
///
/// # Safety
/// The processor must have `isa`.
#[inline(never)]
pub(crate) unsafe fn apply<T: Real>(isa: Isa, activation: Activation, values: &mut [T]) {
    #[inline(always)]
    fn each<T: Copy>(fma: Fma, values: &mut [T], function: impl Fn(Fma, T) -> T) {
        for value in values {
            *value = function(fma, *value);
        }
    }
    // SAFETY: the processor has `isa`.
    unsafe {
        enter_with_fma(
            isa,
            #[inline(always)]
            |fma| match activation {
                Activation::Identity | Activation::Relu => {}
                Activation::Gelu => each(fma, values, gelu),
                Activation::GeluTanh => each(fma, values, gelu_tanh),
                Activation::Silu => each(fma, values, silu),
                Activation::Sigmoid => each(fma, values, sigmoid),
                Activation::Tanh => each(fma, values, tanh),
            },
        );
    }
}
