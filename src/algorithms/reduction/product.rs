//! A running product that neither overflows nor vanishes on the way.

use crate::simd::float::Real;

/// The number `value * 2^exponent`. Only a factor that is zero, infinite or NaN makes `value` so.
#[derive(Clone, Copy)]
pub(super) struct RunningProduct {
    value: f64,
    exponent: i64,
}

impl RunningProduct {
    pub const ONE: Self = Self { value: 1.0, exponent: 0 };

    #[inline]
    pub fn times(self, factor: f64) -> Self {
        let value = self.value * factor;
        if value.is_normal() || !self.value.is_normal() || !factor.is_finite() {
            return Self { value, ..self };
        }
        let (left, right) = (Self::split(self.value), Self::split(factor));
        let exponent = self.exponent + left.exponent + right.exponent;
        Self { value: left.value * right.value, exponent }
    }

    /// The nearest `f64`.
    #[inline]
    pub fn rounded(self) -> f64 {
        /// An exponent that takes any value of [`Self::split`] out of range, though half does not.
        const BEYOND: i64 = 1200;

        if self.exponent == 0 || !self.value.is_normal() {
            return self.value;
        }
        let Self { value, exponent } = Self::split(self.value);
        let exponent = (self.exponent + exponent).clamp(-BEYOND, BEYOND);
        value * power_of_two(exponent / 2) * power_of_two(exponent - exponent / 2)
    }

    /// A finite number, exactly, with a whole `value` of at most 53 bits.
    #[inline]
    fn split(number: f64) -> Self {
        let (bits, one) = (number.abs().to_bits(), 1 << f64::FRACTION_BITS);
        // Subnormals have the exponent of the least normal number, and no leading one.
        let biased = (bits / one).max(1);
        let digits = bits - (biased - 1) * one;
        let exponent = biased as i64 - f64::EXPONENT_BIAS as i64 - f64::FRACTION_BITS as i64;
        Self { value: (digits as f64).copysign(number), exponent }
    }
}

/// `exponent` is that of a normal number.
#[inline]
fn power_of_two(exponent: i64) -> f64 {
    f64::from_bits(((exponent + f64::EXPONENT_BIAS as i64) as u64) << f64::FRACTION_BITS)
}
