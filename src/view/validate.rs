//! The one validator: which elements a shape and its strides reach, and whether any is reached
//! twice. Every safe constructor and entry point rests on these functions.

use crate::error::{Error, Operand};

/// The span of memory that a strided array covers, in elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Reach {
    /// How far the lowest element lies before the one at index zero.
    pub back: usize,
    /// From the element at index zero to one past the highest. Zero for an empty array.
    pub forward: usize,
}

#[cfg_attr(optimised, inline(always))]
fn is_empty(shape: &[usize]) -> bool {
    shape.iter().fold(false, |is_empty, &len| is_empty | (len == 0))
}

/// The number of elements. The lengths that are not zero must multiply to an `isize` even in an
/// empty array, so that the product of any of them is safe to form.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn count(operand: Operand, shape: &[usize]) -> Result<usize, Error> {
    let product = shape.iter().try_fold(1_usize, |product, &len| product.checked_mul(len.max(1)));
    match product {
        Some(product) if isize::try_from(product).is_ok() => {
            Ok(if is_empty(shape) { 0 } else { product })
        }
        _ => Err(overflow(operand, shape)),
    }
}

/// The span that `shape` and `strides` cover. It fits `isize`, and so does the element count.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn reach(operand: Operand, shape: &[usize], strides: &[isize]) -> Result<Reach, Error> {
    if count(operand, shape)? == 0 {
        return Ok(Reach { back: 0, forward: 0 });
    }
    let (mut back, mut forward) = (0_usize, 1_usize);
    for (&len, &stride) in shape.iter().zip(strides) {
        let side = if stride < 0 { &mut back } else { &mut forward };
        *side = side.saturating_add((len - 1).saturating_mul(stride.unsigned_abs()));
    }
    match isize::try_from(back.saturating_add(forward)) {
        Ok(_) => Ok(Reach { back, forward }),
        Err(_) => Err(overflow(operand, shape)),
    }
}

/// Checks that a slice of `len` elements holds the `needed` ones.
#[inline]
pub(crate) fn holds(operand: Operand, needed: usize, len: usize) -> Result<(), Error> {
    if needed <= len { Ok(()) } else { Err(Error::BufferTooShort { operand, needed, len }) }
}

/// Checks that no two indices name one element: each stride must pass the whole extent of the
/// axes with smaller ones. That admits every permuted, sliced or reversed dense array.
///
/// [`reach`] must have accepted the same shape and strides.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn disjoint(shape: &[usize], strides: &[isize]) -> Result<(), Error> {
    if is_empty(shape) {
        return Ok(());
    }
    let order = |axis: usize| (strides[axis].unsigned_abs(), axis);
    // Plain loops, which unroll for the three axes of a BLAS call.
    for axis in 0..shape.len() {
        let mut extent_below = 0;
        for other in 0..shape.len() {
            if order(other) < order(axis) {
                extent_below += (shape[other] - 1) * strides[other].unsigned_abs();
            }
        }
        if shape[axis] > 1 && strides[axis].unsigned_abs() <= extent_below {
            return Err(overlap(axis, shape, strides));
        }
    }
    Ok(())
}

/// Checks that `shape` has from `min` to `max` axes.
#[inline]
pub(crate) fn rank(operand: Operand, shape: &[usize], min: usize, max: usize) -> Result<(), Error> {
    if (min..=max).contains(&shape.len()) {
        return Ok(());
    }
    Err(Error::Rank { operand, shape: shape.to_vec(), min, max })
}

/// Checks that `shape` is exactly `expected`.
pub(crate) fn same_shape(
    operand: Operand,
    shape: &[usize],
    expected: &[usize],
) -> Result<(), Error> {
    if shape == expected {
        return Ok(());
    }
    let axis = shape.iter().zip(expected).take_while(|(len, expected)| len == expected).count();
    Err(wrong_shape(operand, axis, shape, expected))
}

#[cold]
pub(crate) fn wrong_shape(
    operand: Operand,
    axis: usize,
    shape: &[usize],
    expected: &[usize],
) -> Error {
    Error::WrongShape { operand, axis, shape: shape.to_vec(), expected: expected.to_vec() }
}

/// The error for an `axis` of `operand` that does not fit the `other` operand.
#[cold]
pub(crate) fn mismatch(
    (operand, shape): (Operand, &[usize]),
    axis: usize,
    (other, other_shape): (Operand, &[usize]),
) -> Error {
    let (shape, other_shape) = (shape.to_vec(), other_shape.to_vec());
    Error::ShapeMismatch { operand, axis, shape, other, other_shape }
}

#[cold]
pub(crate) fn overflow(operand: Operand, shape: &[usize]) -> Error {
    Error::Overflow { operand, shape: shape.to_vec() }
}

#[cold]
fn overlap(axis: usize, shape: &[usize], strides: &[isize]) -> Error {
    Error::OverlappingOutput { axis, shape: shape.to_vec(), strides: strides.to_vec() }
}
