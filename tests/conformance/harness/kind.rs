//! Element types as run-time values, so that only the calls themselves are compiled for each.

use batchgemm::Element;

use super::{
    Case, Value,
    entry::{Call, Report, run},
};

/// An element type that tests can convert to and from.
pub trait Sample: Element {
    /// Rounds or wraps.
    fn from_value(value: Value) -> Self;
    fn value(self) -> Value;
    fn scalar(value: Value) -> Self::Scalar;
}

macro_rules! samples {
    ($($type:ty),+: |$value:ident| $from:expr, $scalar:expr, |$element:ident| $to:expr) => {$(
        #[allow(clippy::unnecessary_cast, reason = "the cast is needed for the other types")]
        impl Sample for $type {
            fn from_value($value: Value) -> Self {
                $from
            }

            fn value(self) -> Value {
                let $element = self;
                $to
            }

            fn scalar($value: Value) -> Self::Scalar {
                $scalar
            }
        }
    )+};
}

samples!(f32, f64: |x| x.re as _, x.re as _, |x| Value::from(x as f64));
// Integers have no NaN: their poison is a number that no operand holds.
samples!(u8, i8, i16, i32, i64:
    |x| if x.re.is_finite() { x.re as i64 as _ } else { 77 },
    Self::from_value(x),
    |x| Value::from(x as f64));
#[cfg(feature = "half")]
samples!(half::f16, half::bf16: |x| Self::from_f32(x.re as f32), x.re as f32, |x| x.to_f64().into());
#[cfg(feature = "complex")]
samples!(num_complex::Complex32, num_complex::Complex64:
    |x| Self::new(x.re as _, x.im as _),
    Self::from_value(x),
    |x| Value::new(x.re as f64, x.im as f64));

/// How a type rounds.
#[derive(Clone, Copy, PartialEq)]
pub enum Arithmetic {
    Wrapping,
    /// With this machine epsilon.
    Real(f64),
    #[cfg_attr(not(feature = "complex"), expect(dead_code))]
    Complex(f64),
    /// Summed as `f32`, and stored with this epsilon.
    #[cfg(feature = "half")]
    Half(f64),
}

pub struct Kind {
    pub name: &'static str,
    pub arithmetic: Arithmetic,
    /// The value after a round trip through the type.
    pub round: fn(Value) -> Value,
    pub run: fn(&Case, &[Call], &mut Report<'_>),
}

impl Kind {
    const fn of<T: Sample>(name: &'static str, arithmetic: Arithmetic) -> Self {
        Self { name, arithmetic, round: |value| T::from_value(value).value(), run: run::<T> }
    }

    pub fn is_complex(&self) -> bool {
        matches!(self.arithmetic, Arithmetic::Complex(_))
    }

    pub fn is_integer(&self) -> bool {
        self.arithmetic == Arithmetic::Wrapping
    }
}

pub static F32: Kind = Kind::of::<f32>("f32", Arithmetic::Real(f32::EPSILON as f64));
pub static F64: Kind = Kind::of::<f64>("f64", Arithmetic::Real(f64::EPSILON));

/// Every element type of the build, `f32` and `f64` first.
pub static KINDS: &[&Kind] = &[
    &F32,
    &F64,
    &Kind::of::<u8>("u8", Arithmetic::Wrapping),
    &Kind::of::<i8>("i8", Arithmetic::Wrapping),
    &Kind::of::<i16>("i16", Arithmetic::Wrapping),
    &Kind::of::<i32>("i32", Arithmetic::Wrapping),
    &Kind::of::<i64>("i64", Arithmetic::Wrapping),
    #[cfg(feature = "half")]
    &Kind::of::<half::f16>("f16", Arithmetic::Half(half::f16::EPSILON.to_f64_const())),
    #[cfg(feature = "half")]
    &Kind::of::<half::bf16>("bf16", Arithmetic::Half(half::bf16::EPSILON.to_f64_const())),
    #[cfg(feature = "complex")]
    &Kind::of::<num_complex::Complex32>("c32", Arithmetic::Complex(f32::EPSILON as f64)),
    #[cfg(feature = "complex")]
    &Kind::of::<num_complex::Complex64>("c64", Arithmetic::Complex(f64::EPSILON)),
];

/// `f32`, `f64`, and one of the other types.
pub fn kinds_in_turn(turn: usize) -> [&'static Kind; 3] {
    [&F32, &F64, KINDS[2 + turn % (KINDS.len() - 2)]]
}
