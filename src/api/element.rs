//! The types that matrices can hold.

use core::fmt::Debug;

use crate::{
    algorithms::{form::Contractible, sparse::CompiledSparse},
    gemm::{Compiled, CompiledFor},
};

/// A type that matrices can hold. The trait is sealed.
///
/// | type | feature | `Scalar` | arithmetic |
/// |---|---|---|---|
/// | `f32`, `f64` | | itself | IEEE, fused where the processor can |
/// | `u8`, `i8`, `i16`, `i32`, `i64` | | itself | wrapping |
/// | `half::f16`, `half::bf16` | `half` | `f32` | summed in `f32` over all of k, rounded once |
/// | `num_complex::Complex<f32>`, `Complex<f64>` | `complex` | itself | four real products each |
///
/// ```
/// use batchgemm::{Element, Error, Product, Tensor, TensorRef};
///
/// fn gram<T: Element>(x: TensorRef<T>, scale: T::Scalar) -> Result<Tensor<T>, Error> {
///     Product::new(x.transposed(), x).alpha(scale).eval()
/// }
///
/// assert_eq!(gram(TensorRef::new(&[3_u8, 4], &[2, 1])?, 11)?.as_slice(), [19]); // 275, wrapped
/// # Ok::<(), Error>(())
/// ```
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait Element:
    Compiled<Wide: From<<Self as Element>::Scalar>>
    + Contractible
    + CompiledSparse
    + Copy
    + Default
    + Debug
    + PartialEq
    + Send
    + Sync
    + 'static
{
    /// The type of `alpha` and `beta`.
    type Scalar: Copy + Default + Debug + PartialEq + Send + Sync + 'static;
}

/// The result of a product of an `A` and a `B`. The trait is sealed.
///
/// Every [`Element`] is the product of two of its kind. With feature `mixed`, `f32` is also that of
/// the pairs that `Product::mixed` lists.
///
/// ```
/// fn result_bytes<T: batchgemm::ProductOf<A, B>, A, B>() -> usize {
///     size_of::<T>()
/// }
/// assert_eq!(result_bytes::<f64, f64, f64>(), 8);
/// ```
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait ProductOf<A, B>: Element + CompiledFor<A, B> {}

impl<T: Element> ProductOf<T, T> for T {}

#[cfg(feature = "mixed")]
mod mixed {
    use half::{bf16, f16};

    use super::ProductOf;
    use crate::byte::Quantized;

    impl ProductOf<f32, f16> for f32 {}
    impl ProductOf<f32, bf16> for f32 {}
    impl ProductOf<f16, f16> for f32 {}
    impl ProductOf<bf16, bf16> for f32 {}
    impl ProductOf<f32, Quantized> for f32 {}
}

macro_rules! elements {
    ($($type:ty => $scalar:ty),+) => {$(
        impl Element for $type {
            type Scalar = $scalar;
        }
    )+};
}

elements!(f32 => f32, f64 => f64, u8 => u8, i8 => i8, i16 => i16, i32 => i32, i64 => i64);
#[cfg(feature = "half")]
elements!(half::f16 => f32, half::bf16 => f32);
#[cfg(feature = "complex")]
elements!(num_complex::Complex<f32> => Self, num_complex::Complex<f64> => Self);
