//! Products on raw pointers, for crates that own their layout. Nothing is checked, and nothing
//! can fail: where a safe entry point would refuse a setting or a backend, these run natively,
//! and where it would lack scratch memory, in plain loops.
//!
//! ```
//! use batchgemm::{Options, raw};
//!
//! let (a, b) = ([1.0_f32, 2.0, 3.0, 4.0], [5.0, 6.0, 7.0, 8.0]);
//! let mut c = Vec::with_capacity(4);
//! let product = raw::Gemm::new(2, 2, 2, [2, 1], [2, 1], [2, 1]);
//! // SAFETY: each array has room for a row-major 2x2 matrix, and with beta zero C is only
//! // written, all of it.
//! unsafe {
//!     product.run(Options::new(), a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
//!     c.set_len(4);
//! }
//! assert_eq!(c, [19.0, 22.0, 43.0, 50.0]);
//! ```

use super::element::Element;
use crate::{
    gemm::{Settings, schedule::execute_plainly},
    options::Options,
    problem::{Axis, Batch, Checked, CheckedSingle, Groups, List, ONCE, Single, Source, Strides},
};

/// `C = alpha * A B + beta * C` without its pointers: A is `m` by `k`, and B is `k` by `n`.
///
/// # Valid matrices
/// A pointer leads to the element at row zero and column zero, and is allowed to reach all the
/// others, as one made from a reference to a single element is not.
///
/// - Each matrix lies in one allocation, and is aligned. Gaps between elements are never touched.
/// - A and B are initialised, unless `alpha` is zero: then they are not read.
/// - C is writable. It is initialised, unless `beta` is zero: then it is not read.
/// - No element of C is also another element of any output of the call, or of any input.
/// - Nothing else writes any of them, or reads C, during the call.
///
/// A matrix without elements may have any pointer.
#[derive(Clone, Copy, Debug)]
#[must_use]
pub struct Gemm<T: Element>(Single<T::Wide>);

impl<T: Element> Gemm<T> {
    /// `C = A B`. Each pair of strides counts elements, from row to row and then from column to
    /// column, and may be negative or, for A and B, zero.
    #[inline]
    pub fn new(
        m: usize,
        n: usize,
        k: usize,
        a_strides: [isize; 2],
        b_strides: [isize; 2],
        c_strides: [isize; 2],
    ) -> Self {
        Self(Single::new([m, n, k], [a_strides, b_strides, c_strides]))
    }

    /// Scales the product. The default is one.
    #[inline]
    pub fn alpha(self, alpha: T::Scalar) -> Self {
        Self(Single { alpha: alpha.into(), ..self.0 })
    }

    /// Adds C, scaled. The default is zero.
    #[inline]
    pub fn beta(self, beta: T::Scalar) -> Self {
        Self(Single { beta: beta.into(), ..self.0 })
    }

    /// Whether A and B are conjugated, without being transposed. Real elements ignore it.
    #[inline]
    pub fn conjugate(self, a: bool, b: bool) -> Self {
        Self(Single { conjugate: [a, b], ..self.0 })
    }

    /// Computes one product.
    ///
    /// # Safety
    /// The matrices must be [valid](Self#valid-matrices).
    #[inline]
    pub unsafe fn run(&self, options: Options, a: *const T, b: *const T, c: *mut T) {
        // SAFETY: the caller's promise.
        execute(&unsafe { CheckedSingle::assume(&self.0, ONCE, a, b, c) }, options);
    }

    /// Computes `batch_size` products. Each operand comes with the stride from item to item, in
    /// elements; zero shares an input.
    ///
    /// # Safety
    /// The matrices of all items must be [valid](Self#valid-matrices), and those of each operand
    /// must lie in one allocation.
    ///
    /// ```
    /// use batchgemm::{Options, raw::Gemm};
    ///
    /// let (a, b, mut c) = ([1, 2, 3], [10], [0; 3]);
    /// let (last, out) = (a.as_ptr().wrapping_add(2), c.as_mut_ptr());
    /// let product = Gemm::new(1, 1, 1, [1, 1], [1, 1], [1, 1]).alpha(2);
    /// // SAFETY: the items of A run back from its last element, B is shared, and C has three.
    /// unsafe { product.run_strided(Options::new(), (last, -1), (b.as_ptr(), 0), (out, 1), 3) };
    /// assert_eq!(c, [60, 40, 20]);
    /// ```
    #[inline]
    pub unsafe fn run_strided(
        &self,
        options: Options,
        a: (*const T, isize),
        b: (*const T, isize),
        c: (*mut T, isize),
        batch_size: usize,
    ) {
        let batch = (batch_size, [a.1, b.1, c.1]);
        // SAFETY: the caller's promise.
        execute(&unsafe { CheckedSingle::assume(&self.0, batch, a.0, b.0, c.0) }, options);
    }
}

#[inline]
fn execute<T: Element>(checked: &CheckedSingle<'_, T>, options: Options) {
    T::entry()
        .run(checked, &Settings::lenient(options))
        .unwrap_or_else(|_| execute_plainly(&checked.expand()));
}

/// Products that differ only in their pointers: one group of [`gemm_batch`].
#[derive(Clone, Copy, Debug)]
pub struct Group<T: Element> {
    product: Gemm<T>,
    a: *const *const T,
    b: *const *const T,
    c: *const *mut T,
    len: usize,
}

impl<T: Element> Group<T> {
    /// `len` products, of which the `i`-th has the matrices at `a[i]`, `b[i]` and `c[i]`.
    #[must_use]
    pub fn new(
        product: Gemm<T>,
        a: *const *const T,
        b: *const *const T,
        c: *const *mut T,
        len: usize,
    ) -> Self {
        Self { product, a, b, c, len }
    }
}

/// Computes every item of every group, in no particular order.
///
/// # Safety
/// Each of a group's three arrays must hold `len` pointers, and the matrices of all items of all
/// groups must be [valid](Gemm#valid-matrices).
///
/// ```
/// use batchgemm::{Options, raw};
///
/// let (x, y, mut xy, mut yy) = ([1.0, 2.0], [3.0, 4.0], 0.0, 0.0);
/// let (a, b, c) = ([x.as_ptr(), y.as_ptr()], [y.as_ptr(); 2], [&raw mut xy, &raw mut yy]);
/// let dot = raw::Gemm::new(1, 1, 2, [0, 1], [1, 0], [0, 0]);
/// let group = raw::Group::new(dot, a.as_ptr(), b.as_ptr(), c.as_ptr(), 2);
/// // SAFETY: each array has two pointers, each input two elements, and the outputs are apart.
/// unsafe { raw::gemm_batch(Options::new(), &[group]) };
/// assert_eq!((xy, yy), (11.0, 25.0));
/// ```
pub unsafe fn gemm_batch<T: Element>(options: Options, groups: &[Group<T>]) {
    (T::entry().execute_groups)(&ValidGroups(groups), Settings::lenient(options));
}

/// Groups that the caller of [`gemm_batch`] has vouched for.
struct ValidGroups<'a, T: Element>(&'a [Group<T>]);

// SAFETY: threads only read the arrays, and the outputs that they lead to are apart.
unsafe impl<T: Element> Sync for ValidGroups<'_, T> {}

// SAFETY: the caller of `gemm_batch` vouches that no output overlaps another matrix.
unsafe impl<T: Element> Groups<T> for ValidGroups<'_, T> {
    fn count(&self) -> usize {
        self.0.len()
    }

    fn group(&self, index: usize) -> Checked<'_, T> {
        let Group { product, a, b, c, len } = &self.0[index];
        let mut problem = product.0.problem();
        problem.batch = Batch::along(Axis { len: *len, strides: Strides::ZERO });
        problem.orient();
        let (a, b, c) = (List::Pointers(*a), List::Pointers(*b), List::Pointers(c.cast()));
        // SAFETY: the promise of `gemm_batch`'s caller.
        unsafe { Checked::assume(problem, Source::Lists { a, b, c }) }
    }
}
