//! The element types, and the engine compiled once for each.

use crate::{
    algorithms::{
        attention::attend,
        elementwise::{Function, Input, map},
        normalize::{Normalize, normalize},
        reduction::{Statistic, argmax, reduce},
    },
    api::element::Element,
    error::Error,
    gemm::Settings,
    number::Stored,
    problem::attention::AttentionViews,
    view::{TensorMut, TensorRef},
};

/// `f32` or `f64`. The trait is sealed.
///
/// ```
/// use batchgemm::{Error, TensorMut, math::{self, Float, InPlace}};
///
/// fn relu<T: Float>(x: TensorMut<T>) -> Result<(), Error> {
///     math::maximum(InPlace, T::default()).write_to(x)
/// }
///
/// let mut x = [-1.0_f32, 2.0];
/// relu(TensorMut::new(&mut x, &[2])?)?;
/// assert_eq!(x, [0.0, 2.0]);
/// # Ok::<(), Error>(())
/// ```
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait Float: Element + Compiled {}

/// A type that values of `T` can be stored in: `T` itself and, with feature `half`, `f16` and `bf16`
/// for `f32`. The trait is sealed.
///
/// ```
/// use batchgemm::{Error, Tensor, TensorRef, math::{Attention, StorageOf}};
///
/// fn decode<K: StorageOf<f32>>(query: TensorRef<f32>, cache: [TensorRef<K>; 2]) -> Result<Tensor<f32>, Error> {
///     Attention::new(query, cache[0], cache[1]).eval()
/// }
///
/// let x = TensorRef::new(&[1.0, 2.0], &[1, 2])?;
/// assert_eq!(decode(x, [x, x])?.view(), x);
/// # Ok::<(), Error>(())
/// ```
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait StorageOf<T>: Element + Stores<T> {}

impl<T: Float> StorageOf<T> for T {}
#[cfg(feature = "half")]
impl StorageOf<f32> for half::f16 {}
#[cfg(feature = "half")]
impl StorageOf<f32> for half::bf16 {}

type Map<T> = fn(Function<T>, &[Input<'_, T>; 2], TensorMut<'_, T>, Settings) -> Result<(), Error>;
type Reduce<T> =
    fn(Statistic, TensorRef<'_, T>, Option<usize>, TensorMut<'_, T>, Settings) -> Result<(), Error>;
type Argmax<T> =
    fn(TensorRef<'_, T>, Option<usize>, TensorMut<'_, usize>, Settings) -> Result<(), Error>;
type Norm<T> = fn(&Normalize<'_, T>, TensorMut<'_, T>, Settings) -> Result<(), Error>;
type Attend<T, K> = fn(&AttentionViews<'_, T, K>, TensorMut<'_, T>, Settings) -> Result<(), Error>;

/// The public functions are generic, and so are compiled in the crates that use them. They reach
/// the kernels only through this table, which keeps those in this crate.
pub(super) struct Engine<T> {
    pub map: Map<T>,
    pub reduce: Reduce<T>,
    pub argmax: Argmax<T>,
    pub normalize: Norm<T>,
}

pub(super) trait Compiled: Stores<Self> {
    fn engine() -> &'static Engine<Self>;
    fn to_double(value: Self) -> f64;
}

pub(super) trait Stores<T>: Stored<Wide = T> {
    /// It is not in the [`Engine`], so that only its users link the products.
    fn attention() -> Attend<T, Self>;
}

macro_rules! stores {
    ($($type:ty => $float:ty),+) => {$(
        impl Stores<$float> for $type {
            #[inline(never)]
            fn attention() -> Attend<$float, Self> {
                attend
            }
        }
    )+};
}

stores!(f32 => f32, f64 => f64);
#[cfg(feature = "half")]
stores!(half::f16 => f32, half::bf16 => f32);

macro_rules! floats {
    ($($type:ty),+) => {$(
        impl Float for $type {}

        impl Compiled for $type {
            #[inline]
            fn engine() -> &'static Engine<Self> {
                static ENGINE: Engine<$type> = Engine { map, reduce, argmax, normalize };
                &ENGINE
            }

            #[inline]
            fn to_double(value: Self) -> f64 {
                value.into()
            }
        }
    )+};
}

floats!(f32, f64);
