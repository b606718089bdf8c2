//! The element types that the benchmark can fill and check.

use fastrand::Rng;
use half::{bf16, f16};
use num_complex::{Complex, ComplexFloat};

/// An element of a matrix.
pub trait Number: Copy + Default + 'static {
    /// The double-precision type in which results are checked.
    type Wide: ComplexFloat<Real = f64> + From<f64> + std::iter::Sum + std::fmt::Display;
    /// The precision in which products are summed; 0 if exact.
    const SUM_EPSILON: f64;
    /// The precision in which a sum is stored, where that is coarser.
    const STORE_EPSILON: f64 = 0.0;

    /// A value in [-1, 1], or a small integer.
    fn random(rng: &mut Rng) -> Self;
    fn widen(self) -> Self::Wide;
}

impl Number for f32 {
    type Wide = f64;
    const SUM_EPSILON: f64 = f32::EPSILON as f64;

    fn random(rng: &mut Rng) -> Self {
        2.0 * rng.f32() - 1.0
    }

    fn widen(self) -> f64 {
        self.into()
    }
}

impl Number for f64 {
    type Wide = f64;
    const SUM_EPSILON: f64 = f64::EPSILON;

    fn random(rng: &mut Rng) -> Self {
        2.0 * rng.f64() - 1.0
    }

    fn widen(self) -> f64 {
        self
    }
}

impl Number for i32 {
    type Wide = f64;
    const SUM_EPSILON: f64 = 0.0;

    fn random(rng: &mut Rng) -> Self {
        rng.i32(-100..=100)
    }

    fn widen(self) -> f64 {
        self.into()
    }
}

macro_rules! half_number {
    ($($half:ty),*) => {$(
        impl Number for $half {
            type Wide = f64;
            const SUM_EPSILON: f64 = f32::SUM_EPSILON;
            const STORE_EPSILON: f64 = Self::EPSILON.to_f64_const();

            fn random(rng: &mut Rng) -> Self {
                Self::from_f32(f32::random(rng))
            }

            fn widen(self) -> f64 {
                self.to_f64()
            }
        }
    )*};
}
half_number!(f16, bf16);

impl<T: Number<Wide = f64>> Number for Complex<T> {
    type Wide = Complex<f64>;
    const SUM_EPSILON: f64 = 2.0 * T::SUM_EPSILON;

    fn random(rng: &mut Rng) -> Self {
        Self::new(T::random(rng), T::random(rng))
    }

    fn widen(self) -> Complex<f64> {
        Complex::new(self.re.widen(), self.im.widen())
    }
}
