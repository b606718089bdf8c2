//! What vector math needs of `f32` and `f64`.

use num_traits::{PrimInt, WrappingAdd};

/// A type that the series are compiled for.
pub(crate) trait Real: num_traits::Float + Into<f64> + Send + Sync + 'static {
    /// The unsigned integer of the same width.
    type Word: PrimInt + WrappingAdd;
    const FRACTION_BITS: usize;
    const EXPONENT_BIAS: f64;
    /// How many terms of the series of `exp` and of `atanh` reach this precision. Both are even.
    const TERMS: (usize, usize);

    /// Rounds to this type.
    fn narrow(value: f64) -> Self;
    fn word(self) -> Self::Word;
    fn from_word(word: Self::Word) -> Self;
}

macro_rules! reals {
    ($($type:ty: $word:ty, $terms:expr;)+) => {$(
        impl Real for $type {
            type Word = $word;
            const FRACTION_BITS: usize = Self::MANTISSA_DIGITS as usize - 1;
            const EXPONENT_BIAS: f64 = (Self::MAX_EXP - 1) as f64;
            const TERMS: (usize, usize) = $terms;

            #[inline(always)]
            fn narrow(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn word(self) -> $word {
                self.to_bits()
            }

            #[inline(always)]
            fn from_word(word: $word) -> Self {
                Self::from_bits(word)
            }
        }
    )+};
}

reals! {
    f32: u32, (6, 4);
    f64: u64, (12, 10);
}

/// The greater, or NaN if either is.
#[inline(always)]
pub(crate) fn maximum<T: num_traits::Float>(x: T, y: T) -> T {
    let greater = if x > y { x } else { y };
    if x.is_nan() { x } else { greater }
}

/// The lesser, or NaN if either is.
#[inline(always)]
pub(crate) fn minimum<T: num_traits::Float>(x: T, y: T) -> T {
    let lesser = if x < y { x } else { y };
    if x.is_nan() { x } else { lesser }
}
