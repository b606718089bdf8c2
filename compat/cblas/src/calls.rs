//! The three kinds of call. Each checks all its arguments before it writes anything.

use std::{ffi::c_int, slice};

use batchgemm::{Element, Options, raw};

use crate::{
    arguments::{Arguments, is_row_major},
    fault::{Fault, at_least, not_null},
};

/// # Safety
/// The arguments must meet the header's contract for `cblas_?gemm`.
#[inline(always)]
pub(crate) unsafe fn single<T: Element<Scalar = T>>(
    arguments: Arguments<T>,
    a: *const T,
    b: *const T,
    c: *mut T,
) -> Result<(), Fault> {
    // SAFETY: the caller's promise, of which all that can be checked is.
    unsafe {
        let checked = arguments.check()?;
        checked.check_matrices(a, b, c)?;
        checked.product.run(Options::new(), a, b, c);
    }
    Ok(())
}

/// # Safety
/// The arguments must meet the header's contract for `cblas_?gemm_batch_strided`.
pub(crate) unsafe fn strided<T: Element<Scalar = T>>(
    arguments: Arguments<T>,
    (a, stridea): (*const T, c_int),
    (b, strideb): (*const T, c_int),
    (c, stridec): (*mut T, c_int),
    batch_size: c_int,
) -> Result<(), Fault> {
    // SAFETY: the caller's promise.
    let checked = unsafe { arguments.check() }?;
    let items = at_least("batch_size", batch_size, 0)?;
    if items > 0 {
        checked.check_matrices(a, b, c)?;
        checked.check_outputs_apart(stridec, items)?;
        let (a, b, c) = ((a, stridea as isize), (b, strideb as isize), (c, stridec as isize));
        // SAFETY: the caller's promise.
        unsafe { checked.product.run_strided(Options::new(), a, b, c, items) };
    }
    Ok(())
}

/// The arrays of a grouped call: `a`, `b` and `c` have an entry for each product of each group,
/// and the others one for each group.
pub(crate) struct ArgumentArrays<T> {
    pub transa: *const c_int,
    pub transb: *const c_int,
    pub m: *const c_int,
    pub n: *const c_int,
    pub k: *const c_int,
    pub alpha: *const T,
    pub a: *const *const T,
    pub lda: *const c_int,
    pub b: *const *const T,
    pub ldb: *const c_int,
    pub beta: *const T,
    pub c: *const *mut T,
    pub ldc: *const c_int,
}

/// # Safety
/// The arguments must meet the header's contract for `cblas_?gemm_batch`.
pub(crate) unsafe fn grouped<T: Element<Scalar = T>>(
    layout: c_int,
    arrays: ArgumentArrays<T>,
    group_count: c_int,
    group_size: *const c_int,
) -> Result<(), Fault> {
    is_row_major(layout)?;
    let group_count = at_least("group_count", group_count, 0)?;
    let each_group = |visit: &mut dyn FnMut(raw::Group<T>)| {
        let mut first = 0;
        for index in 0..group_count {
            let in_group = |fault: Fault| fault.in_group(index);
            // SAFETY: the caller's promise: there is such a group, and its items start at `first`.
            unsafe {
                let len = *not_null("group_size", group_size)?.add(index);
                let len = at_least("group_size", len, 0).map_err(in_group)?;
                let arguments = arrays.of_group(layout, index)?;
                arrays
                    .group(arguments, first, len)
                    .map_err(in_group)?
                    .into_iter()
                    .for_each(&mut *visit);
                first += len;
            }
        }
        Ok(())
    };
    // No room is reserved ahead: until the arrays have passed, `group_count` may be anything.
    let (mut groups, mut all_fit) = (Vec::new(), true);
    each_group(&mut |group| {
        all_fit = all_fit && groups.try_reserve(1).is_ok();
        if all_fit {
            groups.push(group);
        }
    })?;
    // SAFETY: the caller's promise.
    let run = |groups: &[raw::Group<T>]| unsafe { raw::gemm_batch(Options::new(), groups) };
    if !all_fit {
        return each_group(&mut |group| run(&[group]));
    }
    run(&groups);
    Ok(())
}

impl<T: Element<Scalar = T>> ArgumentArrays<T> {
    /// # Safety
    /// Each array of one entry for each group must be null, or reach `index`.
    unsafe fn of_group(&self, layout: c_int, index: usize) -> Result<Arguments<T>, Fault> {
        // SAFETY: the caller's promise.
        let entry = |name, array| Ok(unsafe { *not_null::<c_int>(name, array)?.add(index) });
        Ok(Arguments {
            layout,
            transa: entry("transa", self.transa)?,
            transb: entry("transb", self.transb)?,
            m: entry("m", self.m)?,
            n: entry("n", self.n)?,
            k: entry("k", self.k)?,
            alpha: not_null("alpha", self.alpha)?.wrapping_add(index),
            lda: entry("lda", self.lda)?,
            ldb: entry("ldb", self.ldb)?,
            beta: not_null("beta", self.beta)?.wrapping_add(index),
            ldc: entry("ldc", self.ldc)?,
        })
    }

    /// The group of `len` items from `first` on, or `None` if it has nothing to write.
    ///
    /// # Safety
    /// As [`Arguments::check`], and `a`, `b` and `c` must each be null or hold those items.
    unsafe fn group(
        &self,
        arguments: Arguments<T>,
        first: usize,
        len: usize,
    ) -> Result<Option<raw::Group<T>>, Fault> {
        // SAFETY: the caller's promise.
        let checked = unsafe { arguments.check() }?;
        if len == 0 || checked.is_empty() {
            return Ok(None);
        }
        // SAFETY: the caller's promise.
        let (a, b, c) = unsafe {
            (
                slice::from_raw_parts(not_null("a", self.a)?.add(first), len),
                slice::from_raw_parts(not_null("b", self.b)?.add(first), len),
                slice::from_raw_parts(not_null("c", self.c)?.add(first), len),
            )
        };
        a.iter().zip(b).zip(c).try_for_each(|((&a, &b), &c)| checked.check_matrices(a, b, c))?;
        Ok(Some(raw::Group::new(checked.product, a.as_ptr(), b.as_ptr(), c.as_ptr(), len)))
    }
}
