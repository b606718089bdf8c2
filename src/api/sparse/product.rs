//! The product of a sparse and a dense operand.

use alloc::vec::Vec;
use core::fmt;

use super::Csr;
use crate::{
    api::element::Element,
    error::Error,
    gemm::Settings,
    number::Number,
    options::Options,
    problem::sparse::SparseProduct,
    view::{Tensor, TensorMut, TensorRef},
};

/// `alpha * A B + beta * out`, where one of A and B is a [`Csr`].
///
/// The other is a matrix or a vector with any strides, and the result has as many axes as it has.
///
/// ```
/// use batchgemm::{Options, TensorMut, TensorRef, sparse::{Csr, Product}};
///
/// // [[0, 2, 0], [3, 0, 4]]
/// let s = Csr::new([2, 3], &[0_usize, 1, 3], &[1, 0, 2], &[2.0_f64, 3.0, 4.0])?;
/// let x = TensorRef::new(&[1.0, 10.0, 100.0], &[3])?;
/// assert_eq!(Product::sparse_dense(s, x).eval()?.as_slice(), [20.0, 403.0]);
///
/// // Accumulated in place, on one thread.
/// let mut y = [1000.0; 2];
/// let product = Product::dense_sparse(x, s.transposed()).alpha(-1.0).beta(1.0);
/// product.options(Options::new().threads(1)).write_to(TensorMut::new(&mut y, &[2])?)?;
/// assert_eq!(y, [980.0, 597.0]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy)]
#[must_use = "a product does nothing until `write_to` or `eval`"]
pub struct Product<'a, T: Element> {
    operands: SparseProduct<'a, T>,
    options: Options,
}

impl<'a, T: Element> Product<'a, T> {
    /// `A B` for a sparse A. The shapes are not checked yet.
    pub fn sparse_dense(a: Csr<'a, T>, b: impl Into<TensorRef<'a, T>>) -> Self {
        Self::new(a, b.into(), true)
    }

    /// `A B` for a sparse B. The shapes are not checked yet.
    pub fn dense_sparse(a: impl Into<TensorRef<'a, T>>, b: Csr<'a, T>) -> Self {
        Self::new(b, a.into(), false)
    }

    fn new(sparse: Csr<'a, T>, dense: TensorRef<'a, T>, sparse_first: bool) -> Self {
        let Csr { stored: sparse, transposed } = sparse;
        let (alpha, beta) = (Number::ONE, Number::ZERO);
        let operands = SparseProduct { sparse, transposed, sparse_first, dense, alpha, beta };
        Self { operands, options: Options::new() }
    }

    /// Scales `A B`. The default is one. With zero, the elements of A and B are never read.
    pub fn alpha(mut self, alpha: T::Scalar) -> Self {
        self.operands.alpha = alpha.into();
        self
    }

    /// Scales what the output held before. The default is zero, with which it is never read.
    pub fn beta(mut self, beta: T::Scalar) -> Self {
        self.operands.beta = beta.into();
        self
    }

    settings!(options);

    /// The shape of the result, for a caller who allocates it.
    ///
    /// # Errors
    /// If the operands do not fit each other. All else is checked when it is computed.
    pub fn shape(&self) -> Result<Vec<usize>, Error> {
        self.operands.result_shape().map(|(shape, rank)| shape[..rank].to_vec())
    }

    /// Computes the product into `out`, which has exactly the shape of the result.
    ///
    /// # Errors
    /// If the dense operand is neither a matrix nor a vector, the shapes do not fit, or a setting
    /// is bad or not available. Nothing is then written.
    pub fn write_to(self, out: TensorMut<'_, T>) -> Result<(), Error> {
        let settings = Settings::new(self.options)?;
        Ok(T::execute_sparse(&self.operands.check(out)?, settings)?)
    }

    /// Computes the product into a new row-major tensor.
    ///
    /// # Errors
    /// As [`Self::write_to`]; if the memory cannot be had; and if `beta` is not zero.
    pub fn eval(self) -> Result<Tensor<T>, Error> {
        if self.operands.beta != Number::ZERO {
            let reason = "beta is not zero, but a new tensor holds nothing for it to scale";
            return Err(Error::Unsupported { reason });
        }
        let (shape, rank) = self.operands.result_shape()?;
        let mut result = Tensor::zeros(&shape[..rank])?;
        self.write_to(result.view_mut())?;
        Ok(result)
    }
}

impl<T: Element> fmt::Debug for Product<'_, T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let SparseProduct { sparse: stored, transposed, sparse_first, dense, .. } = self.operands;
        let sparse = Csr { stored, transposed };
        let [a, b]: [&dyn fmt::Debug; 2] =
            if sparse_first { [&sparse, &dense] } else { [&dense, &sparse] };
        formatter
            .debug_struct("Product")
            .field("a", a)
            .field("b", b)
            .field("options", &self.options)
            .finish_non_exhaustive()
    }
}
