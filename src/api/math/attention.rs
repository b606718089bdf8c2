//! Scaled dot-product attention.

use alloc::vec::Vec;

use super::{Float, StorageOf};
use crate::{
    api::sparse::{Index, csr::Erased},
    error::Error,
    gemm::Settings,
    options::Options,
    problem::attention::AttentionViews,
    view::{Tensor, TensorMut, TensorRef},
};

/// Scaled dot-product attention: `softmax(scale * Q Kᵀ + mask) V` for each head.
///
/// | operand | shape |
/// |---|---|
/// | queries | `[..., heads, tokens, dim]` |
/// | keys | `[..., key heads, keys, dim]` |
/// | values | `[..., key heads, keys, value dim]` |
/// | result | `[..., heads, tokens, value dim]` |
///
/// The leading axes broadcast, and an operand with two axes is one head. With fewer key heads than
/// heads, consecutive heads share one; a single head of queries meets each key head. With feature
/// `half`, the keys and values of `f32` queries may be `f16` or `bf16`.
///
/// The scores are never stored, so memory does not grow with the tokens. Any number of threads gives
/// the same bits. A hidden key and its value have no effect, whatever they hold, and a query that may
/// see no key gives zeros.
///
/// ```
/// use batchgemm::{TensorRef, math::Attention};
///
/// // Two heads of two tokens share one head of keys, whose scores are all equal.
/// let q = TensorRef::new(&[1.0_f32; 8], &[2, 2, 2])?;
/// let k = TensorRef::new(&[0.5; 4], &[1, 2, 2])?;
/// let v = TensorRef::new(&[10.0, 20.0], &[1, 2, 1])?;
/// let y = Attention::new(q, k, v).causal().eval()?;
/// assert_eq!((y.shape(), y.as_slice()), (&[2, 2, 1][..], &[10.0, 15.0, 10.0, 15.0][..]));
/// # Ok::<(), batchgemm::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
#[must_use = "an attention does nothing until `write_to` or `eval`"]
pub struct Attention<'a, T, K = T> {
    views: AttentionViews<'a, T, K>,
    options: Options,
}

impl<'a, T: Float, K: StorageOf<T>> Attention<'a, T, K> {
    /// Each operand is a view or a `&Tensor`. Nothing is checked yet.
    pub fn new(
        queries: impl Into<TensorRef<'a, T>>,
        keys: impl Into<TensorRef<'a, K>>,
        values: impl Into<TensorRef<'a, K>>,
    ) -> Self {
        let views = AttentionViews::new(queries.into(), keys.into(), values.into());
        Self { views, options: Options::new() }
    }

    /// Multiplies the dot products. The default is `1 / √dim`. See [`Self::mask`] for an example.
    pub fn scale(mut self, scale: T) -> Self {
        self.views.scale = Some(scale);
        self
    }

    /// Hides from each query the keys that come after it, and skips their work.
    ///
    /// The last query sees the last key, as a cache of earlier keys needs. (PyTorch's `is_causal`
    /// aligns the first ones. The two agree where there are as many keys as queries.)
    pub fn causal(mut self) -> Self {
        self.views.window.get_or_insert(usize::MAX);
        self
    }

    /// [Causal](Self::causal), and each query sees only the last `keys` up to its own, which counts.
    /// Earlier ones are skipped.
    ///
    /// ```
    /// use batchgemm::{TensorRef, math::Attention};
    ///
    /// let x = TensorRef::new(&[1.0_f32, 3.0, 7.0], &[3, 1])?;
    /// assert_eq!(Attention::new(x, x, x).scale(0.0).window(2).eval()?.as_slice(), [1.0, 2.0, 5.0]);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn window(mut self, keys: usize) -> Self {
        self.views.window = Some(keys);
        self
    }

    /// How many keys each sequence has. The sequences are the items of the result's axes before the
    /// heads, in row-major order. Later keys are never read, and a causal sequence's last query sees
    /// its own last key. See [`Self::pages`] for an example.
    pub fn lengths<I: Index>(mut self, lengths: &'a [I]) -> Self {
        self.views.tables.lengths = Some(<I as Erased>::erase(lengths));
        self
    }

    /// The keys and values are `[pages, key heads, keys of a page, dim]`, and `table` lists the pages
    /// of each [sequence](Self::lengths) in order, equally many for each. An entry that holds no key
    /// within the sequence's length and window may be anything.
    ///
    /// ```
    /// use batchgemm::{TensorRef, math::Attention};
    ///
    /// // Three pages of two keys, and one query for each of two sequences.
    /// let cache = TensorRef::new(&[1.0_f32, 2.0, 3.0, 4.0, 5.0, 6.0], &[3, 1, 2, 1])?;
    /// let queries = TensorRef::new(&[0.0; 2], &[2, 1, 1, 1])?;
    /// let (table, lengths) = ([2, 0, 1, u32::MAX], [3_u32, 2]);
    /// let means = Attention::new(queries, cache, cache).pages(&table).lengths(&lengths).eval()?;
    /// assert_eq!(means.as_slice(), [4.0, 3.5]);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn pages<I: Index>(mut self, table: &'a [I]) -> Self {
        self.views.tables.pages = Some(<I as Erased>::erase(table));
        self
    }

    /// Adds `mask`, which broadcasts to `[..., heads, tokens, keys]`, to the scaled scores. Negative
    /// infinity hides a key, and the work on long stretches of hidden ones is skipped.
    ///
    /// ```
    /// use batchgemm::{TensorRef, math::Attention};
    ///
    /// let x = TensorRef::new(&[1.0_f32, 2.0, 6.0], &[3, 1])?;
    /// let padding = TensorRef::new(&[0.0, 0.0, f32::NEG_INFINITY], &[3])?;
    /// // With a scale of zero, the keys that are left weigh the same.
    /// let means = Attention::new(x, x, x).scale(0.0).mask(padding).eval()?;
    /// assert_eq!(means.as_slice(), [1.5; 3]);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub fn mask(mut self, mask: impl Into<TensorRef<'a, T>>) -> Self {
        self.views.mask = Some(mask.into());
        self
    }

    settings!(options);

    /// The shape of the result, for a caller who allocates it.
    ///
    /// # Errors
    /// If the operands do not fit each other. All else is checked when it is computed.
    pub fn shape(&self) -> Result<Vec<usize>, Error> {
        self.views.result_shape().map(|(shape, rank, _)| shape[..rank].to_vec())
    }

    /// Computes the result into `out`, which has exactly its shape.
    ///
    /// # Errors
    /// If the shapes do not fit, the key heads do not divide the heads, a head has more than 65,536
    /// dimensions, the scale is not finite, the window is zero, a table does not fit, or a setting is
    /// bad or not available. Nothing is then written.
    pub fn write_to(self, out: TensorMut<'_, T>) -> Result<(), Error> {
        K::attention()(&self.views, out, Settings::new(self.options)?)
    }

    /// Computes the result into a new row-major tensor.
    ///
    /// # Errors
    /// As [`Self::write_to`], and if the memory cannot be had.
    pub fn eval(self) -> Result<Tensor<T>, Error> {
        let (shape, rank, _) = self.views.result_shape()?;
        // SAFETY: an attention writes all of its output, and reads none of it.
        unsafe { Tensor::written_by(&shape[..rank], |out| self.write_to(out)) }
    }
}
