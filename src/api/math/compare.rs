//! Near-equality of tensors: the shapes are equal, and each pair of elements is near.

use approx::{AbsDiffEq, RelativeEq, UlpsEq};

use crate::view::{Tensor, TensorRef};

fn all_pairs<T>(x: TensorRef<'_, T>, y: TensorRef<'_, T>, agree: impl Fn(&T, &T) -> bool) -> bool {
    x.shape() == y.shape() && x.iter().zip(y.iter()).all(|(x, y)| agree(x, y))
}

/// Implements `approx`'s traits for a type, given the way from a reference to its view.
macro_rules! near_equality {
    ($type:ty, $view:path) => {
        impl<T: AbsDiffEq<Epsilon: Clone>> AbsDiffEq for $type {
            type Epsilon = T::Epsilon;

            fn default_epsilon() -> T::Epsilon {
                T::default_epsilon()
            }

            fn abs_diff_eq(&self, other: &Self, epsilon: T::Epsilon) -> bool {
                all_pairs($view(self), $view(other), |x, y| x.abs_diff_eq(y, epsilon.clone()))
            }
        }

        impl<T: RelativeEq<Epsilon: Clone>> RelativeEq for $type {
            fn default_max_relative() -> T::Epsilon {
                T::default_max_relative()
            }

            fn relative_eq(&self, other: &Self, epsilon: T::Epsilon, relative: T::Epsilon) -> bool {
                all_pairs($view(self), $view(other), |x, y| {
                    x.relative_eq(y, epsilon.clone(), relative.clone())
                })
            }
        }

        impl<T: UlpsEq<Epsilon: Clone>> UlpsEq for $type {
            fn default_max_ulps() -> u32 {
                T::default_max_ulps()
            }

            fn ulps_eq(&self, other: &Self, epsilon: T::Epsilon, ulps: u32) -> bool {
                all_pairs($view(self), $view(other), |x, y| x.ulps_eq(y, epsilon.clone(), ulps))
            }
        }
    };
}

near_equality!(TensorRef<'_, T>, TensorRef::clone);
near_equality!(Tensor<T>, Tensor::view);
