//! What the tests share: the two types, the operations with their scalar forms, and the options.

use std::{fmt::Debug, str::FromStr};

use batchgemm::math::{self, Argument, Elementwise, Reduction};
use batchgemm::{Backend, Isa, Options, TensorRef};

pub trait Real: math::Float + num_traits::Float + FromStr<Err: Debug> {
    /// The value whose bits are the highest of `bits`.
    fn from_high_bits(bits: u64) -> Self;
    /// How many values lie between zero and its magnitude.
    fn rank(self) -> u64;

    fn of(value: f64) -> Self {
        num_traits::cast(value).unwrap()
    }
}

impl Real for f32 {
    fn from_high_bits(bits: u64) -> Self {
        Self::from_bits((bits >> 32) as u32)
    }

    fn rank(self) -> u64 {
        self.abs().to_bits().into()
    }
}

impl Real for f64 {
    fn from_high_bits(bits: u64) -> Self {
        Self::from_bits(bits)
    }

    fn rank(self) -> u64 {
        self.abs().to_bits()
    }
}

/// Makes a test for `f32` and one for `f64` of each generic function.
macro_rules! for_both_types {
    ($($name:ident),+ $(,)?) => {$(
        mod $name {
            #[test]
            fn single() -> Result<(), batchgemm::Error> {
                super::$name::<f32>()
            }

            #[test]
            fn double() -> Result<(), batchgemm::Error> {
                super::$name::<f64>()
            }
        }
    )+};
}
pub(crate) use for_both_types;

/// The distance in ulps. NaN is near only to NaN, and nothing is near to the other sign.
pub fn ulps<T: Real>(x: T, y: T) -> u64 {
    match (x.is_nan(), y.is_nan()) {
        (true, true) => 0,
        (false, false) if x.is_sign_negative() == y.is_sign_negative() => {
            x.rank().abs_diff(y.rank())
        }
        _ => u64::MAX,
    }
}

#[track_caller]
pub fn assert_within<T: Real>(limit: u64, found: &[T], expected: &[T], what: impl Debug) {
    assert_eq!(found.len(), expected.len(), "{what:?}");
    for (index, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        assert!(ulps(found, expected) <= limit, "{what:?}[{index}]: {found:?}, not {expected:?}");
    }
}

/// Bits that cover their range evenly, in no order.
pub fn scattered(count: usize) -> impl Iterator<Item = u64> {
    (1..=count as u64).map(|index| index.wrapping_mul(0x9e37_79b9_7f4a_7c15))
}

/// Values between `-reach` and `reach`.
pub fn uniform<T: Real>(count: usize, reach: f64) -> Vec<T> {
    scattered(count).map(|bits| T::of(bits as i64 as f64 / i64::MAX as f64 * reach)).collect()
}

pub fn vector<T>(values: &[T]) -> TensorRef<'_, T> {
    TensorRef::new(values, &[values.len()]).unwrap()
}

/// Each instruction set and each backend that can run here.
pub fn engines() -> Vec<Options> {
    let isas = [Isa::Portable, Isa::Avx2, Isa::Avx512, Isa::Neon, Isa::Simd128].into_iter();
    let native = isas.filter(|isa| isa.is_available());
    let others = [Backend::Auto, Backend::Mkl, Backend::OpenBlas].into_iter();
    let others = others.filter(|backend| backend.is_available());
    native
        .map(|isa| Options::new().backend(Backend::Native).isa(isa))
        .chain(others.map(|backend| Options::new().backend(backend)))
        .collect()
}

/// Runs `test` where it can have five threads, however many the processor has.
pub fn with_threads<R: Send>(test: impl FnOnce() -> R + Send) -> R {
    rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap().install(test)
}

/// NumPy's name for a function, the ulps that it may be off, its call, and its scalar form.
pub type Unary<T> = (&'static str, u64, fn(Argument<T>) -> Elementwise<T>, fn(T) -> T);
pub type Binary<T> = (
    &'static str,
    u64,
    for<'a> fn(Argument<'a, T>, Argument<'a, T>) -> Elementwise<'a, T>,
    fn(T, T) -> T,
);

pub fn unary<T: Real>() -> [Unary<T>; 6] {
    [
        ("negative", 0, |x| math::neg(x), T::neg),
        ("sqrt", 0, |x| math::sqrt(x), T::sqrt),
        ("exp", 4, |x| math::exp(x), T::exp),
        ("log", 4, |x| math::log(x), T::ln),
        ("log1p", 4, |x| math::log1p(x), T::ln_1p),
        ("tanh", 4, |x| math::tanh(x), T::tanh),
    ]
}

pub fn binary<T: Real>() -> [Binary<T>; 7] {
    fn or_nan<T: Real>(x: T, y: T, value: T) -> T {
        if x.is_nan() || y.is_nan() { T::nan() } else { value }
    }
    [
        ("add", 0, |x, y| math::add(x, y), T::add),
        ("subtract", 0, |x, y| math::sub(x, y), T::sub),
        ("multiply", 0, |x, y| math::mul(x, y), T::mul),
        ("divide", 0, |x, y| math::div(x, y), T::div),
        ("power", 4, |x, y| math::pow(x, y), T::powf),
        ("maximum", 0, |x, y| math::maximum(x, y), |x, y| or_nan(x, y, x.max(y))),
        ("minimum", 0, |x, y| math::minimum(x, y), |x, y| or_nan(x, y, x.min(y))),
    ]
}

/// NumPy's name for a reduction, its call, and its plain definition.
pub type Statistic<T> = (&'static str, fn(TensorRef<T>) -> Reduction<T>, fn(&[f64]) -> f64);

pub fn statistics<T: Real>() -> [Statistic<T>; 11] {
    fn norm(x: &[f64], p: f64) -> f64 {
        x.iter().map(|x| x.abs().powf(p)).sum::<f64>().powf(1.0 / p)
    }
    [
        ("sum", |x| math::sum(x), |x| x.iter().sum()),
        ("prod", |x| math::prod(x), |x| x.iter().product()),
        ("mean", |x| math::mean(x), |x| x.iter().sum::<f64>() / x.len() as f64),
        ("max", |x| math::max(x), |x| x.iter().copied().fold(f64::MIN, f64::max)),
        ("min", |x| math::min(x), |x| x.iter().copied().fold(f64::MAX, f64::min)),
        ("norm 0", |x| math::norm(x, T::zero()), |x| x.iter().filter(|&&x| x != 0.0).count() as _),
        ("norm 0.5", |x| math::norm(x, T::of(0.5)), |x| norm(x, 0.5)),
        ("norm 1", |x| math::norm(x, T::one()), |x| norm(x, 1.0)),
        ("norm 2", |x| math::norm(x, T::of(2.0)), |x| norm(x, 2.0)),
        ("norm 3", |x| math::norm(x, T::of(3.0)), |x| norm(x, 3.0)),
        (
            "norm inf",
            |x| math::norm(x, T::infinity()),
            |x| x.iter().fold(0.0, |m, x| m.max(x.abs())),
        ),
    ]
}

/// `reduction`, along `axis` if there is one.
pub fn along<T: Real>(reduction: Reduction<T>, axis: Option<usize>) -> Reduction<T> {
    axis.map_or(reduction, |axis| reduction.along(axis))
}
