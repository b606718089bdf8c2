//! Arithmetic on single elements: the type that is stored, and the type that is computed in.

use core::fmt::Debug;

#[cfg(feature = "complex")]
use num_complex::Complex;

/// A type that sums are formed in. Integers wrap.
pub(crate) trait Number: Copy + Debug + PartialEq + Send + Sync + 'static {
    /// The real type that it is made of: itself, unless it is complex.
    type Part: Number<Part = Self::Part>;
    const IS_COMPLEX: bool = false;
    const ZERO: Self;
    const ONE: Self;

    fn real(self) -> Self::Part;
    fn plus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;

    /// Zero for a negative value. NaN and negative zero pass.
    fn relu(self) -> Self;

    fn conjugate(self) -> Self {
        self
    }

    /// The product with the imaginary unit. Asked only of complex types.
    fn times_i(self) -> Self {
        self
    }

    /// `factor * self`, but exactly `self` for a factor of one, which a complex product with an
    /// infinite part would not give.
    #[inline]
    fn scaled(self, factor: Self) -> Self {
        if Self::IS_COMPLEX && factor == Self::ONE { self } else { factor.times(self) }
    }
}

macro_rules! real_numbers {
    ($($type:ty: $zero:literal, $one:literal, $plus:path, $times:path;)+) => {$(
        impl Number for $type {
            type Part = Self;
            const ZERO: Self = $zero;
            const ONE: Self = $one;

            #[inline]
            fn real(self) -> Self {
                self
            }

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
        }
    )+};
}

real_numbers! {
    f32: 0.0, 1.0, core::ops::Add::add, core::ops::Mul::mul;
    f64: 0.0, 1.0, core::ops::Add::add, core::ops::Mul::mul;
    i32: 0, 1, i32::wrapping_add, i32::wrapping_mul;
    i64: 0, 1, i64::wrapping_add, i64::wrapping_mul;
}

#[cfg(feature = "complex")]
impl<R: Number<Part = R> + core::ops::Neg<Output = R>> Number for Complex<R> {
    type Part = R;
    const IS_COMPLEX: bool = true;
    const ZERO: Self = Self::new(R::ZERO, R::ZERO);
    const ONE: Self = Self::new(R::ONE, R::ZERO);

    #[inline]
    fn real(self) -> R {
        self.re
    }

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

    #[inline]
    fn times_i(self) -> Self {
        Self::new(-self.im, self.re)
    }
}

/// A type that matrices are stored in.
pub(crate) trait Stored: Copy + Default + Send + Sync + 'static {
    /// What all of `k` is summed in, before the result is narrowed once.
    type Wide: Number;
    /// `Self`, `Self::Wide` and its `Part` are one type, so vectors can hold it as it is stored.
    const IS_LANE: bool = false;

    fn widen(self) -> Self::Wide;
    fn narrow(wide: Self::Wide) -> Self;

    /// ReLU of the value that `wide` will be stored as.
    #[inline]
    fn rectify(wide: Self::Wide) -> Self::Wide {
        wide.relu()
    }
}

impl<N: Number + Default> Stored for N {
    type Wide = Self;
    const IS_LANE: bool = !N::IS_COMPLEX;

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
    ($($type:ty),+) => {$(
        impl Stored for $type {
            type Wide = f32;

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
half_floats!(half::f16, half::bf16);
