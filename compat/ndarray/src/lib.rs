//! [`ndarray`]'s arrays as operands of [`batchgemm`], with any strides and without a copy; and the
//! batched, broadcasting [`matmul`] and the [`contract`] that ndarray lacks.
//!
//! ```
//! use batchgemm_ndarray::{batchgemm::Product, matmul, view, view_mut};
//! use ndarray::{Array2, Array3, s};
//!
//! let x = Array3::<f32>::ones((8, 16, 64));
//! let weights = Array2::<f32>::ones((32, 64));
//! assert_eq!(matmul(&x, weights.t())?.shape(), [8, 16, 32]);
//!
//! // The general product, into every other column of an array.
//! let mut y = Array3::<f32>::zeros((8, 16, 64));
//! let out = view_mut(y.slice_mut(s![.., .., ..;2]))?;
//! Product::new(view(&x)?, view(weights.t())?).alpha(0.5).write_to(out)?;
//! assert_eq!((y[[7, 15, 62]], y[[7, 15, 63]]), (32.0, 0.0));
//! # Ok::<(), batchgemm::Error>(())
//! ```

#![no_std]

pub use batchgemm;
use batchgemm::{Element, Error, Product, Tensor, TensorMut, TensorRef};
use ndarray::{ArrayD, ArrayView, ArrayViewMut, Dimension, IxDyn};

/// NumPy's `matmul`: the last two axes of each operand are a matrix, and those before them
/// broadcast. An operand with one axis is a vector, and leaves no axis in the result.
///
/// Each operand is a reference to an array, or a view.
///
/// # Errors
/// If the shapes do not fit, and otherwise as [`view`] and [`Product::eval`].
///
/// ```
/// use batchgemm_ndarray::matmul;
/// use ndarray::array;
///
/// let rows = array![[[1, 2]], [[3, 4]]];
/// let product = matmul(&rows, &array![[5, 6], [7, 8]])?;
/// assert_eq!(product, array![[[19, 22]], [[43, 50]]].into_dyn());
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn matmul<'a, 'b, T: Element, A: Dimension, B: Dimension>(
    a: impl Into<ArrayView<'a, T, A>>,
    b: impl Into<ArrayView<'b, T, B>>,
) -> Result<ArrayD<T>, Error> {
    Product::new(view(a)?, view(b)?).eval().map(into_array)
}

/// NumPy's `einsum` for two operands, each a reference to an array or a view.
/// [`batchgemm::contract`] describes the equation, and has more options.
///
/// # Errors
/// If the equation is bad or does not fit the shapes, and otherwise as [`matmul`].
///
/// ```
/// use batchgemm_ndarray::contract;
/// use ndarray::array;
///
/// let (a, b) = (array![[1, 2], [3, 4]], array![[5, 6], [7, 8]]);
/// assert_eq!(contract("ij,ji->i", &a, &b)?, array![19, 50].into_dyn());
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn contract<'a, 'b, T: Element, A: Dimension, B: Dimension>(
    equation: &str,
    a: impl Into<ArrayView<'a, T, A>>,
    b: impl Into<ArrayView<'b, T, B>>,
) -> Result<ArrayD<T>, Error> {
    batchgemm::contract(equation, view(a)?, view(b)?).eval().map(into_array)
}

/// Lends a reference to an array, or a view, as an operand.
///
/// # Errors
/// If it has more than 8 axes.
///
/// ```
/// let array = ndarray::array![1, 2, 3];
/// assert!(batchgemm_ndarray::view(array.slice(ndarray::s![..;-2]))?.iter().eq(&[3, 1]));
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn view<'a, T: 'a, D: Dimension>(
    array: impl Into<ArrayView<'a, T, D>>,
) -> Result<TensorRef<'a, T>, Error> {
    let array = array.into();
    // SAFETY: an `ArrayView` promises that these very elements may be read for `'a`.
    unsafe { TensorRef::from_raw_parts(array.as_ptr(), array.shape(), array.strides()) }
}

/// Lends a mutable reference to an array, or a mutable view, as an output.
///
/// # Errors
/// If it has more than 8 axes, or axes that interleave as [`TensorMut`] does not allow. No
/// slicing or permuting of an array leads to those.
///
/// ```
/// use batchgemm_ndarray::{view, view_mut};
/// use ndarray::{Array2, array};
///
/// let (p, mut square) = (array![[1, 2], [3, 4]], Array2::zeros((2, 2)));
/// batchgemm::matmul(view(&p)?, view(&p)?, view_mut(&mut square)?)?;
/// assert_eq!(square, array![[7, 10], [15, 22]]);
/// # Ok::<(), batchgemm::Error>(())
/// ```
///
/// The array stays borrowed, so it cannot be an operand too:
///
/// ```compile_fail,E0502
/// use batchgemm_ndarray::{view, view_mut};
///
/// let mut p = ndarray::array![[1, 2], [3, 4]];
/// batchgemm::matmul(view(&p)?, view(&p)?, view_mut(&mut p)?)?;
/// # Ok::<(), batchgemm::Error>(())
/// ```
pub fn view_mut<'a, T: 'a, D: Dimension>(
    array: impl Into<ArrayViewMut<'a, T, D>>,
) -> Result<TensorMut<'a, T>, Error> {
    let mut array = array.into();
    // SAFETY: an `ArrayViewMut` owns the access to these very elements for `'a`, and is given up.
    unsafe { TensorMut::from_raw_parts(array.as_mut_ptr(), array.shape(), array.strides()) }
}

/// Turns the result of [`Product::eval`] into an array, keeping its allocation.
///
/// ```
/// use batchgemm_ndarray::{batchgemm::Product, into_array, view};
/// use ndarray::array;
///
/// let (x, weights, bias) = (array![1, 2], array![[5, 6], [7, 8]], array![100, 200]);
/// let y = Product::new(view(&x)?, view(&weights)?).bias(view(&bias)?).eval()?;
/// assert_eq!(into_array(y), array![119, 222].into_dyn());
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[must_use]
pub fn into_array<T>(tensor: Tensor<T>) -> ArrayD<T> {
    let shape = IxDyn(tensor.shape());
    ArrayD::from_shape_vec(shape, tensor.into_vec())
        .expect("a tensor fills its shape, whose non-zero lengths multiply to an isize")
}
