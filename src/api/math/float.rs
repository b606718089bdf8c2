//! The element types, and the engine compiled once for each.

use crate::{
    algorithms::{
        attention::attend,
        math::{
            kernel::{Function, Vendor},
            walk::{self, Input, Normalize, Statistic},
        },
    },
    api::element::Element,
    error::Error,
    gemm::Settings,
    number::{Number, Stored},
    problem::attention::AttentionViews,
    simd::float::Real,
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

impl<T: Real + Number + Vendor> Engine<T> {
    const fn new() -> Self {
        Self {
            map: walk::map,
            reduce: walk::reduce,
            argmax: walk::argmax,
            normalize: walk::normalize,
        }
    }
}

pub(super) trait Compiled: Stored<Wide = Self> {
    fn engine() -> &'static Engine<Self>;
    /// It is not in the table, so that only its users link the products.
    fn attention() -> Attend<Self, Self>;
    fn to_double(value: Self) -> f64;
}

pub(super) trait Stores<T>: Stored<Wide = T> {
    fn attention() -> Attend<T, Self>;
}

impl<T: Float> Stores<T> for T {
    fn attention() -> Attend<T, T> {
        <T as Compiled>::attention()
    }
}

#[cfg(feature = "half")]
macro_rules! half_floats {
    ($($type:ty),+) => {$(
        impl StorageOf<f32> for $type {}

        impl Stores<f32> for $type {
            #[inline(never)]
            fn attention() -> Attend<f32, Self> {
                attend
            }
        }
    )+};
}

#[cfg(feature = "half")]
half_floats!(half::f16, half::bf16);

macro_rules! floats {
    ($($type:ty),+) => {$(
        impl Float for $type {}

        impl Compiled for $type {
            #[inline]
            fn engine() -> &'static Engine<Self> {
                static ENGINE: Engine<$type> = Engine::new();
                &ENGINE
            }

            #[inline(never)]
            fn attention() -> Attend<Self, Self> {
                attend
            }

            #[inline]
            fn to_double(value: Self) -> f64 {
                value.into()
            }
        }
    )+};
}

floats!(f32, f64);
