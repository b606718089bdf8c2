//! Where the matrices of a problem lie, and the proof that they may be used.

use core::marker::PhantomData;

use super::{Pointers, Problem};
use crate::number::Stored;

/// An array with one matrix for each item.
#[derive(Clone, Copy)]
pub(crate) enum List<T> {
    Pointers(*const *const T),
    /// References to slices, which have the layout of these.
    Slices(*const *const [T]),
}

/// The matrices of a problem.
#[derive(Clone, Copy)]
pub(crate) enum Source<A, B = A, C = A> {
    /// The first item; the batch's strides lead to the others.
    Strided(Pointers<A, B, C>),
    /// Every item on its own. C is the input, and there is no bias.
    Lists { a: List<A>, b: List<B>, c: List<C> },
}

// SAFETY: as for `Pointers`.
unsafe impl<A: Sync, B: Sync, C: Sync + Send> Sync for Source<A, B, C> {}

impl<T> Source<T> {
    /// Puts the caller's A and B in the order that `problem` has them in.
    #[cfg_attr(optimised, inline(always))]
    pub fn oriented_for<W>(self, problem: &Problem<W>) -> Self {
        if problem.transposed { self.swapped() } else { self }
    }
}

impl<A, B, C> Source<A, B, C> {
    /// # Safety
    /// All three types must be `W`.
    #[cfg(vendor)]
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn as_uniform<W>(&self) -> &Source<W> {
        // SAFETY: it is the same type.
        unsafe { &*core::ptr::from_ref(self).cast() }
    }
    #[cfg_attr(optimised, inline(always))]
    pub fn swapped(self) -> Source<B, A, C> {
        match self {
            Self::Strided(pointers) => Source::Strided(pointers.swapped()),
            Self::Lists { a, b, c } => Source::Lists { a: b, b: a, c },
        }
    }
}

/// A problem with matrices that are *valid* for it during `'a`:
///
/// - every element of A and B that it names is readable, unless it lacks a product; so is every
///   element of the input, the bias and the scale, where the epilogue reads them;
/// - every element of C is writable, is named once, and is no other operand's element, except
///   that the input may be C itself, with C's strides.
pub(crate) struct Checked<'a, T: Stored> {
    problem: Problem<T::Wide>,
    source: Source<T>,
    borrow: PhantomData<&'a mut [T]>,
}

impl<T: Stored> Checked<'_, T> {
    /// For this layer's constructors, each of which establishes validity from safe arguments.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn new(problem: Problem<T::Wide>, source: Source<T>) -> Self {
        Self { source: source.oriented_for(&problem), problem, borrow: PhantomData }
    }

    /// # Safety
    /// `problem` must be oriented, and `source`, in the caller's order, valid for it.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn assume(problem: Problem<T::Wide>, source: Source<T>) -> Self {
        Self::new(problem, source)
    }

    /// Makes it the same product as `C' = B' A'`. Its B must not be [kept](Problem::keeps_b).
    pub fn transpose(&mut self) {
        assert!(!self.problem.keeps_b());
        self.problem.transpose();
        self.source = self.source.swapped();
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn problem(&self) -> &Problem<T::Wide> {
        &self.problem
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn source(&self) -> &Source<T> {
        &self.source
    }
}

/// Problems whose outputs are apart from each other's operands, so that they may run at once.
/// Whoever is handed them runs each once.
///
/// # Safety
/// The groups must be apart in that way, and an index must name the same group each time.
pub(crate) unsafe trait Groups<T: Stored>: Sync {
    fn count(&self) -> usize;
    fn group(&self, index: usize) -> Checked<'_, T>;
}
