//! An attention, checked: `softmax(scale * Q K' + mask) V` for each head.

use core::marker::PhantomData;

use super::advance;
use crate::{
    error::{Error, Operand},
    view::{
        MAX_RANK, TensorMut, TensorRef,
        geometry::{Geometry, broadcast_shapes},
        validate,
    },
};

/// Scratch memory grows with the width of a head, which a broadcast view could make anything.
const WIDEST_HEAD: usize = 1 << 16;

/// The operands, `[..., heads, tokens, dim]`, as the caller gave them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct AttentionViews<'a, T, K> {
    pub queries: TensorRef<'a, T>,
    pub keys: TensorRef<'a, K>,
    pub values: TensorRef<'a, K>,
    pub mask: Option<TensorRef<'a, T>>,
    pub scale: Option<T>,
    pub is_causal: bool,
}

/// The lengths of the last three axes, of which that of the heads may be missing.
fn sides(shape: &[usize]) -> [usize; 3] {
    [3, 2, 1].map(|back| shape.len().checked_sub(back).map_or(1, |axis| shape[axis]))
}

/// The axes before the last `back`.
fn leading(shape: &[usize], back: usize) -> &[usize] {
    &shape[..shape.len().saturating_sub(back)]
}

impl<'a, T, K> AttentionViews<'a, T, K> {
    /// The shape of the result and its rank, and the heads of the keys and values.
    pub fn result_shape(&self) -> Result<([usize; MAX_RANK], usize, usize), Error> {
        let q = (Operand::Query, self.queries.shape());
        let (k, v) = ((Operand::Key, self.keys.shape()), (Operand::Value, self.values.shape()));
        for (operand, shape) in [q, k, v] {
            validate::rank(operand, shape, 2, MAX_RANK)?;
        }
        let ([heads, tokens, dim], [_, keys, key_dim]) = (sides(q.1), sides(k.1));
        let [_, values, value_dim] = sides(v.1);
        if key_dim != dim {
            return Err(validate::mismatch(k, k.1.len() - 1, q));
        }
        if values != keys {
            return Err(validate::mismatch(v, v.1.len() - 2, k));
        }
        if dim.max(value_dim) > WIDEST_HEAD {
            return Err(Error::Unsupported { reason: "a head has more than 65,536 dimensions" });
        }

        let (cache, cache_rank) = broadcast_shapes(leading(k.1, 2), leading(v.1, 2))
            .map_err(|axis| validate::mismatch(v, axis, k))?;
        let cache = &cache[..cache_rank];
        let key_heads = cache.last().copied().unwrap_or(1);
        // A single head of queries broadcasts.
        let heads = if heads == 1 { key_heads } else { heads };
        if !heads.is_multiple_of(key_heads) {
            return Err(Error::Heads { heads, key_heads });
        }
        for other in [k, v] {
            broadcast_shapes(leading(other.1, 3), leading(q.1, 3))
                .map_err(|axis| validate::mismatch(q, axis, other))?;
        }
        let (mut shape, batch_rank) = broadcast_shapes(leading(cache, 1), leading(q.1, 3))
            .map_err(|axis| validate::mismatch(q, axis, k))?;
        let rank = q.1.len().max(cache_rank + 2);
        let last = &[heads, tokens, value_dim][3 - (rank - batch_rank)..];
        shape[batch_rank..rank].copy_from_slice(last);
        Ok((shape, rank, key_heads))
    }

    pub fn check(&self, mut output: TensorMut<'a, T>) -> Result<Attention<'a, T, K>, Error> {
        let (mut scores, rank, key_heads) = self.result_shape()?;
        validate::same_shape(Operand::Output, output.shape(), &scores[..rank])?;
        let ([heads, tokens, value_dim], [_, keys, dim]) =
            (sides(output.shape()), sides(self.keys.shape()));
        scores[rank - 1] = keys;
        if let Some(mask) = self.mask {
            mask.geometry().check_broadcast(Operand::Mask, &scores[..rank])?;
        }

        let batch = leading(output.shape(), 3);
        let mut lens = [1; BATCH_RANK];
        lens[BATCH_RANK - batch.len()..].copy_from_slice(batch);
        let is_empty = output.geometry().is_empty();
        Ok(Attention {
            batch: lens,
            groups: if is_empty { 0 } else { batch.iter().product::<usize>() * key_heads },
            key_heads,
            group_size: heads.checked_div(key_heads).unwrap_or(0),
            tokens,
            keys,
            dim,
            value_dim,
            is_causal: self.is_causal,
            q: Heads::new(self.queries.as_ptr(), self.queries.geometry()),
            k: Heads::new(self.keys.as_ptr(), self.keys.geometry()),
            v: Heads::new(self.values.as_ptr(), self.values.geometry()),
            mask: self.mask.map(|mask| Heads::new(mask.as_ptr(), mask.geometry())),
            out: Heads::new(output.as_mut_ptr(), output.geometry()),
            borrows: PhantomData,
        })
    }
}

const BATCH_RANK: usize = MAX_RANK - 3;

/// An operand with all possible axes. One that it lacks, or broadcasts along, has stride zero.
#[derive(Clone, Copy)]
pub(crate) struct Heads<T> {
    first: *const T,
    batch: [isize; BATCH_RANK],
    head: isize,
    pub token: isize,
    /// Along the last axis.
    pub element: isize,
}

impl<T> Heads<T> {
    fn new(first: *const T, geometry: &Geometry) -> Self {
        let mut strides = [0; MAX_RANK];
        strides[MAX_RANK - geometry.strides().len()..].copy_from_slice(geometry.strides());
        let [batch @ .., head, token, element] = strides;
        Self { first, batch, head, token, element }
    }

    /// The same, from one head of one item on.
    fn from(self, item: &[usize; BATCH_RANK], head: usize) -> Self {
        let axes = self.batch.into_iter().zip(item);
        let first = axes.fold(self.first, |at, (stride, &index)| advance(at, stride, index));
        Self { first: advance(first, self.head, head), ..self }
    }

    /// The start of a token's elements.
    #[inline(always)]
    pub fn row(&self, head: usize, token: usize) -> *const T {
        advance(advance(self.first, self.head, head), self.token, token)
    }
}

/// An attention whose operands are valid during `'a`: every element that it names is readable, and
/// each of the output is writable, is named once, and is no other operand's.
///
/// A *group* is one head of keys and values of one item, with the heads of queries that share it.
#[derive(Clone, Copy)]
pub(crate) struct Attention<'a, T, K> {
    batch: [usize; BATCH_RANK],
    key_heads: usize,
    /// None, if there is nothing to write.
    pub groups: usize,
    pub group_size: usize,
    /// Of the queries.
    pub tokens: usize,
    pub keys: usize,
    pub dim: usize,
    pub value_dim: usize,
    pub is_causal: bool,
    pub q: Heads<T>,
    pub k: Heads<K>,
    pub v: Heads<K>,
    pub mask: Option<Heads<T>>,
    pub out: Heads<T>,
    borrows: PhantomData<(&'a mut T, &'a K)>,
}

// SAFETY: threads read the inputs, and write only through unsafe code that gives each its own rows.
unsafe impl<T: Send + Sync, K: Sync> Sync for Attention<'_, T, K> {}

impl<T: Copy, K: Copy> Attention<'_, T, K> {
    /// One of the groups, as an attention of its own.
    pub fn group(&self, group: usize) -> Self {
        let (mut rest, key_head) = (group / self.key_heads, group % self.key_heads);
        let mut item = [0; BATCH_RANK];
        for (index, len) in item.iter_mut().zip(self.batch).rev().filter(|&(_, len)| len > 1) {
            (*index, rest) = (rest % len, rest / len);
        }
        let head = key_head * self.group_size;
        Self {
            batch: [1; BATCH_RANK],
            key_heads: 1,
            groups: 1,
            q: self.q.from(&item, head),
            k: self.k.from(&item, key_head),
            v: self.v.from(&item, key_head),
            mask: self.mask.map(|mask| mask.from(&item, head)),
            out: self.out.from(&item, head),
            ..*self
        }
    }

    /// The queries of a group. They are ordered by token and then by head, so that neighbours see
    /// nearly the same keys.
    pub fn rows(&self) -> usize {
        self.tokens * self.group_size
    }

    /// The head and the token of each query of a group, from `first` on.
    #[inline(always)]
    pub fn queries_from(&self, first: usize) -> impl Iterator<Item = (usize, usize)> + use<T, K> {
        let heads = self.group_size;
        core::iter::successors(Some((first % heads, first / heads)), move |&(head, token)| {
            Some(if head + 1 == heads { (0, token + 1) } else { (head + 1, token) })
        })
    }

    /// Some query may not see some key.
    pub fn hides_keys(&self) -> bool {
        self.mask.is_some() || (self.is_causal && self.tokens > 1)
    }

    /// How many of the keys a token may see.
    #[inline(always)]
    pub fn visible(&self, token: usize) -> usize {
        if self.is_causal { self.keys.saturating_sub(self.tokens - 1 - token) } else { self.keys }
    }
}
