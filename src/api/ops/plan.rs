//! Check and choose once, run many times.

use core::fmt;

use super::Product;
use crate::{
    algorithms::prepared::{Buffers, Prepared},
    api::element::ProductOf,
    error::Error,
    gemm::Route,
    view::TensorMut,
};

/// A [`Product`] whose shapes have been checked and whose kernels have been chosen, to be run on
/// new data any number of times.
///
/// A plan keeps the shape, the strides and the offset of each view, and borrows nothing. Each run
/// takes slices in place of those that the views were made from, and checks only their lengths.
/// (For a view from raw parts, that slice starts at its lowest element.) On one thread, and with
/// feature `std`, no run after the first uses the allocator. [`Plan::builder`] needs no views.
///
/// ```
/// use batchgemm::{Plan, Product, TensorMut, TensorRef};
///
/// let (zeros, mut c) = ([0.0_f32; 4], [0.0; 4]);
/// let square = TensorRef::new(&zeros, &[2, 2])?;
/// let plan = Plan::new(Product::new(square, square), &TensorMut::new(&mut c, &[2, 2])?)?;
///
/// plan.run(&[1.0, 2.0, 3.0, 4.0], &[5.0, 6.0, 7.0, 8.0], &mut c)?;
/// assert_eq!(c, [19.0, 22.0, 43.0, 50.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone)]
pub struct Plan<T: ProductOf<A, B>, A = T, B = T> {
    pub(super) prepared: Prepared<T, A, B>,
}

impl<T: ProductOf<A, B>, A, B> Plan<T, A, B> {
    /// Plans `product.write_to(out)`. No element is touched. A [`Packed`](crate::Packed) B stays
    /// with the plan.
    ///
    /// # Errors
    /// As [`Product::write_to`].
    pub fn new(product: Product<'_, T, A, B>, out: &TensorMut<'_, T>) -> Result<Self, Error> {
        Ok(Self { prepared: product.prepare(out, |settings| settings.repeated(f32::INFINITY))? })
    }

    /// Runs a plan whose only operands are A and B.
    ///
    /// # Errors
    /// As [`Self::run_with`].
    #[inline]
    pub fn run(&self, a: &[A], b: &[B], out: &mut [T]) -> Result<(), Error> {
        self.run_with(PlanInputs::of(a).b(b), out)
    }

    /// Runs any plan.
    ///
    /// # Errors
    /// If a slice is too short, is missing, or is given for an operand that takes none.
    #[inline]
    pub fn run_with(&self, inputs: PlanInputs<'_, T, A, B>, out: &mut [T]) -> Result<(), Error> {
        self.prepared.run(inputs.0, out)
    }

    /// How the plan runs.
    #[must_use]
    pub fn route(&self) -> Route {
        self.prepared.route()
    }
}

impl<T: ProductOf<A, B>, A, B> fmt::Debug for Plan<T, A, B> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("Plan").field("route", &self.route()).finish_non_exhaustive()
    }
}

/// The slices for one run of a [`Plan`]: one for each view that its product had.
///
/// ```
/// use batchgemm::{Packed, Plan, PlanInputs, Product, TensorMut, TensorRef};
///
/// let weights = Packed::new(TensorRef::new(&[5, 6, 7, 8], &[2, 2])?)?;
/// let (row, mut y) = (TensorRef::new(&[0; 2], &[2])?, [0; 2]);
/// let layer = Plan::new(Product::new(row, &weights).bias(row), &TensorMut::new(&mut y, &[2])?)?;
///
/// layer.run_with(PlanInputs::new(&[1, 2]).bias(&[100, 200]), &mut y)?;
/// assert_eq!(y, [119, 222]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct PlanInputs<'a, T, A = T, B = T>(Buffers<'a, T, A, B>);

impl<'a, T> PlanInputs<'a, T> {
    /// The slice for A.
    #[inline]
    pub fn new(a: &'a [T]) -> Self {
        Self::of(a)
    }
}

#[cfg(feature = "mixed")]
impl<'a, A, B> PlanInputs<'a, f32, A, B> {
    /// The slice for A, in the plan of a [mixed](Product::mixed) product.
    ///
    /// ```
    /// use batchgemm::{Plan, PlanInputs};
    /// use half::bf16;
    ///
    /// let (vector, scalar) = ((&[2][..], &[1][..]), (&[][..], &[][..]));
    /// let dot = Plan::<f32, f32, bf16>::builder().a(vector).b(vector).output(scalar).build()?;
    /// let mut out = [0.0];
    /// dot.run_with(PlanInputs::mixed(&[1.0, 2.0]).b(&[bf16::ONE; 2]), &mut out)?;
    /// assert_eq!(out, [3.0]);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    #[inline]
    pub fn mixed(a: &'a [A]) -> Self {
        Self::of(a)
    }
}

impl<'a, T, A, B> PlanInputs<'a, T, A, B> {
    #[inline]
    fn of(a: &'a [A]) -> Self {
        Self(Buffers { a, b: None, input: None, bias: None, scale: None })
    }

    /// The slice for B, unless it is packed.
    #[inline]
    pub fn b(self, b: &'a [B]) -> Self {
        Self(Buffers { b: Some(b), ..self.0 })
    }

    /// The slice for the [input](Product::input).
    #[inline]
    pub fn input(self, input: &'a [T]) -> Self {
        Self(Buffers { input: Some(input), ..self.0 })
    }

    /// The slice for the [bias](Product::bias).
    #[inline]
    pub fn bias(self, bias: &'a [T]) -> Self {
        Self(Buffers { bias: Some(bias), ..self.0 })
    }

    /// The slice for the [scale](Product::scale).
    #[inline]
    pub fn scale(self, scale: &'a [T]) -> Self {
        Self(Buffers { scale: Some(scale), ..self.0 })
    }
}
