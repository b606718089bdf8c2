//! The element types, and the engine compiled once for each.

use super::{
    kernel::{Function, Vendor},
    walk::{self, Input, Statistic},
};
use crate::{
    element::Element,
    error::Error,
    schedule::Settings,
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

type Map<T> = fn(Function<T>, &[Input<'_, T>; 2], TensorMut<'_, T>, Settings) -> Result<(), Error>;
type Reduce<T> =
    fn(Statistic, TensorRef<'_, T>, Option<usize>, TensorMut<'_, T>, Settings) -> Result<(), Error>;

/// The public functions are generic, and so are compiled in the crates that use them. They reach
/// the kernels only through this table, which keeps those in this crate.
pub(super) struct Engine<T> {
    pub map: Map<T>,
    pub reduce: Reduce<T>,
}

impl<T: Real + Vendor> Engine<T> {
    const fn new() -> Self {
        Self { map: walk::map, reduce: walk::reduce }
    }
}

pub(super) trait Compiled: Sized + 'static {
    fn engine() -> &'static Engine<Self>;
    fn to_double(value: Self) -> f64;
}

macro_rules! floats {
    ($($type:ty),+) => {$(
        impl Float for $type {}

        impl Compiled for $type {
            #[inline]
            fn engine() -> &'static Engine<Self> {
                static ENGINE: Engine<$type> = Engine::new();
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
