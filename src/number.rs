//! Arithmetic on single elements: the type that is stored, and the type that is computed in.

use core::fmt::Debug;

#[cfg(feature = "complex")]
use num_complex::Complex;

/// A type that sums are formed in. Integers wrap.
pub(crate) trait Number: Copy + Default + Debug + PartialEq + Send + Sync + 'static {
    const IS_COMPLEX: bool = false;
    const ZERO: Self;
    /// The sum of no terms: added to any value, even to negative zero, it changes nothing.
    const EMPTY_SUM: Self;
    const ONE: Self;

    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    /// Zero for a negative value. NaN and negative zero pass.
    fn relu(self) -> Self;

    fn conjugate(self) -> Self {
        self
    }

    /// The same values, if they are real floats.
    #[inline(always)]
    fn as_reals(_: &mut [Self]) -> Option<Reals<'_>> {
        None
    }

    /// `factor * self`, but exactly `self` for a factor of one, which a complex product with an
    /// infinite part would not give.
    #[inline]
    fn scaled(self, factor: Self) -> Self {
        if Self::IS_COMPLEX && factor == Self::ONE { self } else { factor.times(self) }
    }
}

pub(crate) enum Reals<'a> {
    F32(&'a mut [f32]),
    F64(&'a mut [f64]),
}

macro_rules! real_numbers {
    ($($type:ty: $zero:literal, $one:literal, $plus:path, $times:path $(, $reals:path)?;)+) => {$(
        impl Number for $type {
            const ZERO: Self = $zero;
            const EMPTY_SUM: Self = -$zero;
            const ONE: Self = $one;

            #[inline]
            fn plus(self, other: Self) -> Self {
                $plus(self, other)
            }

            #[inline]
            fn times(self, other: Self) -> Self {
                $times(self, other)
            }

            #[inline]
            fn relu(self) -> Self {
                if self < $zero { $zero } else { self }
            }

            $(
                #[inline(always)]
                fn as_reals(values: &mut [Self]) -> Option<Reals<'_>> {
                    Some($reals(values))
                }
            )?
        }
    )+};
}

real_numbers! {
    f32: 0.0, 1.0, core::ops::Add::add, core::ops::Mul::mul, Reals::F32;
    f64: 0.0, 1.0, core::ops::Add::add, core::ops::Mul::mul, Reals::F64;
    i32: 0, 1, i32::wrapping_add, i32::wrapping_mul;
    i64: 0, 1, i64::wrapping_add, i64::wrapping_mul;
}

#[cfg(feature = "complex")]
impl<R: Number + core::ops::Neg<Output = R>> Number for Complex<R> {
    const IS_COMPLEX: bool = true;
    const ZERO: Self = Self::new(R::ZERO, R::ZERO);
    const EMPTY_SUM: Self = Self::new(R::EMPTY_SUM, R::EMPTY_SUM);
    const ONE: Self = Self::new(R::ONE, R::ZERO);

    #[inline]
    fn plus(self, other: Self) -> Self {
        Self::new(self.re.plus(other.re), self.im.plus(other.im))
    }

    #[inline]
    fn times(self, other: Self) -> Self {
        Self::new(
            self.re.times(other.re).plus(-self.im.times(other.im)),
            self.re.times(other.im).plus(self.im.times(other.re)),
        )
    }

    /// Complex numbers have no order: a problem that asks for this is refused.
    fn relu(self) -> Self {
        self
    }

    #[inline]
    fn conjugate(self) -> Self {
        Self::new(self.re, -self.im)
    }
}

/// How a stored element relates to the lanes that it is summed in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    /// It is its own wide type, so vectors hold it as it is stored.
    Lane,
    NarrowInteger,
    #[cfg(feature = "half")]
    F16,
    #[cfg(feature = "half")]
    Bf16,
}

/// A type that matrices are stored in.
pub(crate) trait Stored: Copy + Default + Send + Sync + 'static {
    /// What all of `k` is summed in, before the result is narrowed once.
    type Wide: Number;
    const FORMAT: Format;
    const IS_LANE: bool = matches!(Self::FORMAT, Format::Lane);

    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;

    /// ReLU of the value that `wide` will be stored as.
    #[inline]
    fn rectify(wide: Self::Wide) -> Self::Wide {
        wide.relu()
    }
}

impl<N: Number> Stored for N {
    type Wide = Self;
    const FORMAT: Format = Format::Lane;

    #[inline]
    fn widen(self) -> Self {
        self
    }

    #[inline]
    fn narrow(wide: Self) -> Self {
        wide
    }
}

macro_rules! narrow_integers {
    ($($type:ty),+) => {$(
        /// Wrapping sums and products agree with those of `i32` in their low bits.
        impl Stored for $type {
            type Wide = i32;
            const FORMAT: Format = Format::NarrowInteger;

            #[inline]
            fn widen(self) -> i32 {
                self.into()
            }

            #[inline]
            fn narrow(wide: i32) -> Self {
                wide as Self
            }

            #[inline]
            fn rectify(wide: i32) -> i32 {
                Self::narrow(wide).widen().relu()
            }
        }
    )+};
}

narrow_integers!(u8, i8, i16);

#[cfg(feature = "half")]
macro_rules! half_floats {
    ($($type:ty: $format:ident),+) => {$(
        impl Stored for $type {
            type Wide = f32;
            const FORMAT: Format = Format::$format;

            #[inline]
            fn widen(self) -> f32 {
                self.to_f32()
            }

            #[inline]
            fn narrow(wide: f32) -> Self {
                Self::from_f32(wide)
            }
        }
    )+};
}

#[cfg(feature = "half")]
half_floats!(half::f16: F16, half::bf16: Bf16);
