//! What vector math needs of `f32` and `f64`.

// Without feature `math`, only what the activations need is used.
#![cfg_attr(not(feature = "math"), allow(dead_code))]

use core::{
    num::Wrapping,
    ops::{Add, BitAnd, BitOr, Div, Mul, Neg, Not, Shl, Shr, Sub},
};

/// A type that the series are compiled for. Its methods are those of the type itself.
pub(crate) trait Real:
    Copy
    + PartialOrd
    + Into<f64>
    + Neg<Output = Self>
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Send
    + Sync
    + 'static
{
    /// The wrapping unsigned integer of the same width.
    type Word: Copy
        + Add<Output = Self::Word>
        + Sub<Output = Self::Word>
        + BitAnd<Output = Self::Word>
        + BitOr<Output = Self::Word>
        + Not<Output = Self::Word>
        + Shl<usize, Output = Self::Word>
        + Shr<usize, Output = Self::Word>;
    const FRACTION_MASK: Self::Word;
    const FRACTION_BITS: usize;
    const EXPONENT_BIAS: f64;
    const EPSILON: Self;
    const MIN_POSITIVE: Self;
    const NEG_INFINITY: Self;

    /// Rounds to this type.
    fn narrow(value: f64) -> Self;
    fn word(self) -> Self::Word;
    fn from_word(word: Self::Word) -> Self;

    fn is_nan(self) -> bool;
    fn abs(self) -> Self;
    fn copysign(self, sign: Self) -> Self;
    #[cfg(feature = "std")]
    fn mul_add(self, factor: Self, addend: Self) -> Self;
    #[cfg(feature = "math")]
    fn sqrt(self) -> Self;

    #[inline(always)]
    fn is_finite(self) -> bool {
        self.abs() < -Self::NEG_INFINITY
    }

    /// `single` for `f32`, and `double` for `f64`.
    #[inline(always)]
    fn either<X>(single: X, double: X) -> X {
        if size_of::<Self>() == size_of::<f32>() { single } else { double }
    }
}

macro_rules! reals {
    ($($type:ty: $word:ty),+) => {$(
        impl Real for $type {
            type Word = Wrapping<$word>;
            const FRACTION_MASK: Self::Word = Wrapping((1 << Self::FRACTION_BITS) - 1);
            const FRACTION_BITS: usize = Self::MANTISSA_DIGITS as usize - 1;
            const EXPONENT_BIAS: f64 = (Self::MAX_EXP - 1) as f64;
            const EPSILON: Self = Self::EPSILON;
            const MIN_POSITIVE: Self = Self::MIN_POSITIVE;
            const NEG_INFINITY: Self = Self::NEG_INFINITY;

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn word(self) -> Self::Word {
                Wrapping(self.to_bits())
            }

            #[inline(always)]
            fn from_word(word: Self::Word) -> Self {
                Self::from_bits(word.0)
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                self.is_nan()
            }

            #[inline(always)]
            fn abs(self) -> Self {
                self.abs()
            }

            #[inline(always)]
            fn copysign(self, sign: Self) -> Self {
                self.copysign(sign)
            }

            #[cfg(feature = "std")]
            #[inline(always)]
            fn mul_add(self, factor: Self, addend: Self) -> Self {
                self.mul_add(factor, addend)
            }

            #[cfg(feature = "math")]
            #[inline(always)]
            fn sqrt(self) -> Self {
                self.sqrt()
            }
        }
    )+};
}

reals!(f32: u32, f64: u64);

/// How a product is added. It is a constant wherever the series are inlined.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Fma {
    Fused,
    /// The product is rounded first, which gives the same bits on every instruction set.
    Unfused,
}

impl Fma {
    /// `x * y + addend`. Without `std` there is no fused form.
    #[inline(always)]
    pub fn mul_add<T: Real>(self, x: T, y: T, addend: T) -> T {
        #[cfg(feature = "std")]
        if self == Self::Fused {
            return x.mul_add(y, addend);
        }
        x * y + addend
    }
}

/// `x`, or `limit` if that is less. NaN passes.
#[inline(always)]
pub(crate) fn at_most<T: Real>(x: T, limit: T) -> T {
    if limit < x { limit } else { x }
}

/// `x`, or `limit` if that is greater. NaN passes.
#[inline(always)]
pub(crate) fn at_least<T: Real>(x: T, limit: T) -> T {
    if limit > x { limit } else { x }
}

/// The greater, or NaN if either is.
#[inline(always)]
pub(crate) fn maximum<T: Real>(x: T, y: T) -> T {
    if x.is_nan() { x } else { at_least(y, x) }
}

/// The lesser, or NaN if either is.
#[inline(always)]
pub(crate) fn minimum<T: Real>(x: T, y: T) -> T {
    if x.is_nan() { x } else { at_most(y, x) }
}
