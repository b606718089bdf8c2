//! Contractions in Einstein's notation.

use super::Product;
use crate::{api::element::Element, view::TensorRef};

/// NumPy's `einsum` for two operands, as a [`Product`] with all of its options.
///
/// `equation` gives each axis a letter, from `a` to `z` or `A` to `Z`: those of A, of B and of the
/// result, as in `"ij,jk->ik"`. A letter that the result lacks is summed over.
///
/// | form | example | meaning |
/// |---|---|---|
/// | a letter twice in one operand | `"ii,i->i"` | its diagonal |
/// | `...` | `"...ij,...j->...i"` | any other axes, which broadcast |
/// | no `->` | `"ij,jk"` | the result has the `...`, and then the letters that occur once, capitals first and in alphabetical order |
///
/// A letter has one length in both operands, or length one in either. Operands may have any
/// strides, and neither is ever copied whole. To check and choose once, make a [`Plan`](crate::Plan).
///
/// The product is an `Err` for a bad equation, for lengths that differ, and with a
/// [batch rule](Product::batch_rule) or [batch invariance](Product::batch_invariant).
///
/// ```
/// use batchgemm::{TensorRef, contract};
///
/// // Differences along the first axis of each of two elements.
/// let d = TensorRef::new(&[-1.0, 1.0], &[1, 2])?;
/// let u = TensorRef::new(&[1.0, 2.0, 4.0, 8.0, 1.0, 3.0, 9.0, 27.0], &[2, 2, 2])?;
/// let du = contract("ai,eij->eaj", d, u).alpha(0.5).eval()?;
/// assert_eq!(du.shape(), [2, 1, 2]);
/// assert_eq!(du.as_slice(), [1.5, 3.0, 4.0, 12.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn contract<'a, T: Element>(
    equation: &'a str,
    a: impl Into<TensorRef<'a, T>>,
    b: impl Into<TensorRef<'a, T>>,
) -> Product<'a, T> {
    Product { contracting: Some(T::contracting(equation)), ..Product::new(a, b.into()) }
}
