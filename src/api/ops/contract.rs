//! Contractions in Einstein's notation.

use super::Product;
use crate::{
    algorithms::{
        form::{Form, Pairing},
        network,
    },
    api::element::Element,
    view::TensorRef,
};

/// NumPy's `einsum` as a [`Product`] with all of its options. Operands after the second are
/// given by [`Product::and`].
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
    Product { form: Some(T::contracting(equation)), ..Product::new(a, b.into()) }
}

impl<'a, T: Element> Product<'a, T> {
    /// Gives a [contraction](contract) its operands after the first two, which its equation names too.
    ///
    /// They are contracted in pairs, through temporary tensors, in the order that `opt_einsum`'s greedy
    /// search finds. The [route](Self::route) ends in that order: each pair names two places in the list
    /// of operands, which leave it, and whose result joins its end.
    ///
    /// The product is an `Err` for half floats, in a [`Plan`](crate::Plan), and if a step has more than
    /// 8 axes.
    ///
    /// ```
    /// use batchgemm::{Tensor, TensorRef, contract};
    ///
    /// let (a, b) = (TensorRef::new(&[1.0; 6], &[3, 2])?, TensorRef::new(&[1.0; 6], &[2, 3])?);
    /// let more = [TensorRef::new(&[1.0, 2.0, 3.0], &[3])?];
    /// let product = contract("ij,jk,k->i", a, b).and(&more);
    /// assert_eq!(product.eval()?.as_slice(), [12.0; 3]);
    ///
    /// let route = product.route(&Tensor::zeros(&[3])?.view_mut())?;
    /// assert!(route.to_string().ends_with("last of (1, 2) (0, 1)"));
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn and(self, more: &'a [TensorRef<'a, T>]) -> Self {
        let form = match self.form {
            Some(Form { pairing: Pairing::Equation(_, []), .. }) if more.is_empty() => return self,
            Some(Form { pairing: Pairing::Equation(equation, []), .. }) => {
                network::form(equation, more)
            }
            _ => Form {
                pairing: Pairing::Refused("`and` must follow `contract`, and only once"),
                ..T::contracting("")
            },
        };
        Self { form: Some(form), ..self }
    }
}
