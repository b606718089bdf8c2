//! From BLAS arguments on slices to a checked problem.

use alloc::boxed::Box;
use core::marker::PhantomData;

use super::{Axis, Batch, Checked, CheckedSingle, Groups, List, Single, Source, Strides};
use crate::{
    error::{Error, Operand},
    heap::NoMemory,
    number::{Number, Stored},
    view::validate,
};

/// How one matrix, as it enters the product, lies in its slice.
#[derive(Clone, Copy)]
pub(crate) struct Storage {
    pub row_major: bool,
    pub leading: usize,
    pub conjugate: bool,
}

impl Storage {
    /// A stride past `isize` saturates: the validator refuses it unless it is never used.
    #[cfg_attr(optimised, inline(always))]
    fn strides(self) -> [isize; 2] {
        let leading = saturated(self.leading);
        if self.row_major { [leading, 1] } else { [1, leading] }
    }

    /// The length of the slice that `count` such matrices need, `step` apart.
    #[cfg_attr(optimised, inline(always))]
    fn needed(
        self,
        operand: Operand,
        [rows, cols]: [usize; 2],
        (count, step): (usize, isize),
    ) -> Result<usize, Error> {
        let minimum = if self.row_major { cols } else { rows }.max(1);
        if self.leading < minimum {
            return Err(Error::LeadingDimension { operand, value: self.leading, minimum });
        }
        let [row, col] = self.strides();
        Ok(validate::reach(operand, &[count, rows, cols], &[step, row, col])?.forward)
    }
}

#[cfg_attr(optimised, inline(always))]
fn saturated(stride: usize) -> isize {
    isize::try_from(stride).unwrap_or(isize::MAX)
}

/// The arguments that all items of a BLAS call share.
#[derive(Clone, Copy)]
pub(crate) struct SliceProduct<W> {
    /// `[m, n, k]`.
    pub sizes: [usize; 3],
    /// Of A, B and C.
    pub storage: [Storage; 3],
    pub alpha: W,
    pub beta: W,
}

impl<W: Number> SliceProduct<W> {
    #[cfg_attr(optimised, inline(always))]
    fn single(&self) -> Single<W> {
        let (Self { sizes, alpha, beta, .. }, [a, b, c]) = (*self, self.storage);
        let strides = [a.strides(), b.strides(), c.strides()];
        Single { sizes, strides, alpha, beta, conjugate: [a.conjugate, b.conjugate] }
    }

    /// The lengths that A, B and C need for `count` items, `steps` apart.
    #[cfg_attr(optimised, inline(always))]
    fn needed(&self, count: usize, steps: [isize; 3]) -> Result<[usize; 3], Error> {
        let ([m, n, k], [a, b, c]) = (self.sizes, self.storage);
        Ok([
            a.needed(Operand::A, [m, k], (count, steps[0]))?,
            b.needed(Operand::B, [k, n], (count, steps[1]))?,
            c.needed(Operand::Output, [m, n], (count, steps[2]))?,
        ])
    }

    /// Checks a batch of `count` items, each operand's `steps` apart in one slice, and hands it to
    /// `run`. Returning it would cost a small batch a copy.
    #[cfg_attr(optimised, inline(always))]
    pub fn check_strided<T: Stored<Wide = W>>(
        &self,
        count: usize,
        steps: [usize; 3],
        (a, b, c): (&[T], &[T], &mut [T]),
        run: impl FnOnce(&CheckedSingle<'_, T>) -> Result<(), NoMemory>,
    ) -> Result<(), Error> {
        let steps = [saturated(steps[0]), saturated(steps[1]), saturated(steps[2])];
        all_hold(self.needed(count, steps)?, [a.len(), b.len(), c.len()])?;
        // The leading dimension keeps an item of C from overlapping itself.
        if count > 1 {
            let ([m, n, _], [row, col]) = (self.sizes, self.storage[2].strides());
            validate::disjoint(&[count, m, n], &[steps[2], row, col])?;
        }
        run(&CheckedSingle::new(
            &self.single(),
            (count, steps),
            a.as_ptr(),
            b.as_ptr(),
            c.as_mut_ptr(),
        ))?;
        Ok(())
    }
}

#[cfg_attr(optimised, inline(always))]
fn all_hold(needed: [usize; 3], lens: [usize; 3]) -> Result<(), Error> {
    validate::holds(Operand::A, needed[0], lens[0])?;
    validate::holds(Operand::B, needed[1], lens[1])?;
    validate::holds(Operand::Output, needed[2], lens[2])
}

/// One group of a grouped batch.
///
/// # Safety
/// Both methods must give the same answer each time, and the outputs must be owned: whoever
/// borrows the group mutably may write them.
pub(crate) unsafe trait SliceGroup<T: Stored>: Sync {
    fn product(&self) -> SliceProduct<T::Wide>;
    fn lists(&self) -> Lists<'_, T>;
}

/// The A, B and C of each item.
type Lists<'a, T> = (&'a [&'a [T]], &'a [&'a [T]], &'a [&'a mut [T]]);

/// Groups of which every one has been checked.
pub(crate) struct CheckedGroups<'a, T, G> {
    groups: &'a mut [G],
    element: PhantomData<T>,
}

impl<'a, T: Stored, G: SliceGroup<T>> CheckedGroups<'a, T, G> {
    pub fn new(groups: &'a mut [G]) -> Result<Self, Error> {
        for (index, group) in groups.iter().enumerate() {
            let refusal = |item, cause| Error::Group { group: index, item, cause: Box::new(cause) };
            let (a, b, c) = group.lists();
            if a.len() != c.len() || b.len() != c.len() {
                return Err(refusal(
                    None,
                    Error::ListLengths { a: a.len(), b: b.len(), c: c.len() },
                ));
            }
            let needed = group.product().needed(1, [0; 3]).map_err(|cause| refusal(None, cause))?;
            for (item, ((a, b), c)) in a.iter().zip(b).zip(c).enumerate() {
                all_hold(needed, [a.len(), b.len(), c.len()])
                    .map_err(|cause| refusal(Some(item), cause))?;
            }
        }
        Ok(Self { groups, element: PhantomData })
    }
}

// SAFETY: each output is a distinct mutable borrow, so it overlaps no other matrix, and a
// `SliceGroup` does not change.
unsafe impl<T: Stored, G: SliceGroup<T>> Groups<T> for CheckedGroups<'_, T, G> {
    fn count(&self) -> usize {
        self.groups.len()
    }

    fn group(&self, index: usize) -> Checked<'_, T> {
        let group = &self.groups[index];
        let (a, b, c) = group.lists();
        let mut problem = group.product().single().problem();
        problem.batch = Batch::along(Axis { len: c.len(), strides: Strides::ZERO });
        problem.orient();
        // The outputs are distinct mutable borrows, held through `groups`. Reading each as a raw
        // pointer, and not through a shared reborrow, keeps its right to write.
        let source = Source::Lists {
            a: List::Slices(a.as_ptr().cast()),
            b: List::Slices(b.as_ptr().cast()),
            c: List::Slices(c.as_ptr().cast()),
        };
        Checked::new(problem, source)
    }
}
