//! One product into C in place, or a strided batch of it, in few enough words that the smallest can be run straight from it.

use core::marker::PhantomData;

use super::{Axis, Checked, Epilogue, Pointers, Problem, Source, Strides};
use crate::number::{Number, Stored};

/// `C = alpha * A B + beta * C`, without its pointers.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Single<W> {
    /// `[m, n, k]`.
    pub sizes: [usize; 3],
    /// `[row, column]` of A, B and C.
    pub strides: [[isize; 2]; 3],
    pub alpha: W,
    pub beta: W,
    /// Of A and B.
    pub conjugate: [bool; 2],
}

impl<W: Number> Single<W> {
    /// `C = A B`.
    #[cfg_attr(optimised, inline(always))]
    pub fn new(sizes: [usize; 3], strides: [[isize; 2]; 3]) -> Self {
        Self { sizes, strides, alpha: W::ONE, beta: W::ZERO, conjugate: [false; 2] }
    }

    /// The same as a problem, not yet oriented.
    #[cfg_attr(optimised, inline(always))]
    pub fn problem(&self) -> Problem<W> {
        let ([m, n, k], [a, b, c]) = (self.sizes, self.strides);
        let mut problem = Problem::new(
            Axis { len: m, strides: Strides::in_place(a[0], 0, c[0]) },
            Axis { len: n, strides: Strides::in_place(0, b[1], c[1]) },
            Axis { len: k, strides: Strides::in_place(a[1], b[0], 0) },
            Epilogue::linear(self.alpha, self.beta),
        );
        [problem.conjugate_a, problem.conjugate_b] = self.conjugate;
        problem
    }
}

/// A [`Single`] for each item of a batch, with matrices that are valid for it, as a [`Checked`]'s are.
pub(crate) struct CheckedSingle<'a, T: Stored> {
    single: &'a Single<T::Wide>,
    batch: Repeats,
    a: *const T,
    b: *const T,
    c: *mut T,
    borrow: PhantomData<&'a mut [T]>,
}

/// The items of a batch, and the strides of A, B and C between them.
pub(crate) type Repeats = (usize, [isize; 3]);
pub(crate) const ONCE: Repeats = (1, [0; 3]);

impl<'a, T: Stored> CheckedSingle<'a, T> {
    /// For this layer's constructors, which establish validity from safe arguments.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn new(
        single: &'a Single<T::Wide>,
        batch: Repeats,
        a: *const T,
        b: *const T,
        c: *mut T,
    ) -> Self {
        Self { single, batch, a, b, c, borrow: PhantomData }
    }

    /// # Safety
    /// The matrices must be valid for `single` and `batch`.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn assume(
        single: &'a Single<T::Wide>,
        batch: Repeats,
        a: *const T,
        b: *const T,
        c: *mut T,
    ) -> Self {
        Self::new(single, batch, a, b, c)
    }

    #[cfg_attr(optimised, inline(always))]
    #[cfg_attr(not(feature = "std"), expect(dead_code))]
    pub fn parts(&self) -> (&Single<T::Wide>, &Repeats) {
        (self.single, &self.batch)
    }

    /// In the caller's order.
    #[cfg_attr(optimised, inline(always))]
    pub fn pointers(&self) -> Pointers<T> {
        Pointers::in_place(self.a, self.b, self.c)
    }

    /// The general form. Inlined, it stays in registers for as long as nothing takes its address.
    #[cfg_attr(optimised, inline(always))]
    pub fn expand(&self) -> Checked<'_, T> {
        let (mut problem, (len, [a, b, c])) = (self.single.problem(), self.batch);
        problem.repeat_once(Axis { len, strides: Strides::in_place(a, b, c) });
        problem.orient();
        Checked::new(problem, Source::Strided(self.pointers()))
    }
}

#[cfg(test)]
impl Problem<f32> {
    /// Items without gaps in row-major order, with B transposed or not.
    pub fn row_major([items, m, n, k]: [usize; 4], transposed: bool) -> Self {
        let [rows, cols, depth] = [m, n, k].map(|len| len as isize);
        let b = if transposed { [1, depth] } else { [cols, 1] };
        let mut problem = Single::new([m, n, k], [[depth, 1], b, [cols, 1]]).problem();
        let strides = Strides::in_place(rows * depth, depth * cols, rows * cols);
        problem.repeat_once(Axis { len: items, strides });
        problem.orient();
        problem
    }
}
