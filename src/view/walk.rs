//! Nested loops over strided memory: how they merge, and where each of their steps lands.
//!
//! A loop has a stride for each operand that it moves. Those are its [`Steps`], and where the
//! operands stand is a [`Position`]. Both come as one number, as arrays, and as the named fields of
//! a product.

use core::{array, mem, ops::Deref};

use super::MAX_RANK;

/// The strides of some operands along one axis.
pub(crate) trait Steps: Copy {
    /// No operand moves.
    const ZERO: Self;

    /// Whether `outer` are exactly `len` of these steps.
    fn are_continued_by(self, len: usize, outer: Self) -> bool;
}

impl Steps for isize {
    const ZERO: Self = 0;

    #[inline]
    fn are_continued_by(self, len: usize, outer: Self) -> bool {
        self.checked_mul(len as isize) == Some(outer)
    }
}

impl<S: Steps, const N: usize> Steps for [S; N] {
    const ZERO: Self = [S::ZERO; N];

    #[inline]
    fn are_continued_by(self, len: usize, outer: Self) -> bool {
        (0..N).all(|operand| self[operand].are_continued_by(len, outer[operand]))
    }
}

/// Where some operands stand: their addresses, or their offsets.
pub(crate) trait Position<S>: Copy {
    /// The position `count` steps further. It wraps, so a negated count steps back.
    fn stepped(self, strides: &S, count: usize) -> Self;
}

impl Position<isize> for isize {
    #[inline]
    fn stepped(self, stride: &isize, count: usize) -> Self {
        self.wrapping_add(stride.wrapping_mul(count as isize))
    }
}

impl<T> Position<isize> for *const T {
    #[cfg_attr(optimised, inline(always))]
    fn stepped(self, stride: &isize, count: usize) -> Self {
        advance(self, *stride, count)
    }
}

impl<S, P: Position<S>, const N: usize> Position<[S; N]> for [P; N] {
    #[cfg_attr(optimised, inline(always))]
    fn stepped(self, strides: &[S; N], count: usize) -> Self {
        array::from_fn(|operand| self[operand].stepped(&strides[operand], count))
    }
}

/// `pointer`, `index` steps of `stride` further. It wraps, since loops step once past their end.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn advance<T>(pointer: *const T, stride: isize, index: usize) -> *const T {
    pointer.wrapping_offset(stride.wrapping_mul(index as isize))
}

/// The position at step `index` of nested `axes`, which are given from the inside out.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn position<S, P: Position<S>>(
    mut at: P,
    axes: impl IntoIterator<Item = Axis<S>>,
    mut index: usize,
) -> P {
    for axis in axes {
        (at, index) = (at.stepped(&axis.strides, index % axis.len), index / axis.len);
    }
    at
}

/// The axes of a tensor from the shortest stride to the longest. Those that only repeat elements
/// come last, where they do not break up the runs.
#[inline]
pub(super) fn memory_order(strides: &[isize]) -> impl Iterator<Item = usize> {
    let mut order: [usize; MAX_RANK] = array::from_fn(|axis| axis);
    order[..strides.len()]
        .sort_unstable_by_key(|&axis| (strides[axis] == 0, strides[axis].unsigned_abs(), axis));
    (0..strides.len()).map(move |place| order[place])
}

/// One loop: its length, and how far each operand moves in a step.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis<S> {
    pub len: usize,
    pub strides: S,
}

impl<S: Steps> Axis<S> {
    /// A loop that runs once.
    pub const UNIT: Self = Self { len: 1, strides: S::ZERO };

    /// The one loop that visits what `outer` around `self` does, in the same order, if any.
    #[cfg_attr(optimised, inline(always))]
    fn joined(self, outer: Self) -> Option<Self> {
        let len = self.len.checked_mul(outer.len)?;
        self.strides.are_continued_by(self.len, outer.strides).then_some(Self { len, ..self })
    }

    /// Takes over the loop of `other`, if the two make one evenly strided loop in either order.
    #[cfg_attr(optimised, inline(always))]
    pub fn absorb(&mut self, other: Self) -> bool {
        let merged = match self.len {
            1 => Some(other),
            _ => self.joined(other).or_else(|| other.joined(*self)),
        };
        merged.map(|merged| *self = merged).is_some()
    }
}

/// At most `N` nested loops, from the inside out, none of which has length one. One pass along the
/// innermost is a *run*.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Nest<S, const N: usize = MAX_RANK> {
    /// Those from `rank` on run once.
    pub(super) axes: [Axis<S>; N],
    rank: usize,
}

impl<S: Steps, const N: usize> Nest<S, N> {
    /// No loops, and so a single step.
    pub const ONCE: Self = Self { axes: [Axis::UNIT; N], rank: 0 };

    /// The fewest loops that take the steps of `axes` in the same order.
    #[cfg_attr(optimised, inline(always))]
    pub fn new(axes: impl Iterator<Item = Axis<S>>) -> Self {
        let mut nest = Self::ONCE;
        for axis in axes.filter(|axis| axis.len != 1) {
            match nest.axes[..nest.rank].last().and_then(|inner| inner.joined(axis)) {
                Some(joined) => nest.axes[nest.rank - 1] = joined,
                None => nest.push(axis),
            }
        }
        nest
    }

    /// For steps that may come in any order: each axis joins any loop that it can, and the loops
    /// are then sorted by `key`.
    pub fn reordered<K: Ord>(axes: impl Iterator<Item = Axis<S>>, key: fn(&Axis<S>) -> K) -> Self {
        let mut nest = Self::ONCE;
        for axis in axes.filter(|axis| axis.len != 1) {
            if !nest.axes[..nest.rank].iter_mut().any(|known| known.absorb(axis)) {
                nest.push(axis);
            }
        }
        nest.axes[..nest.rank].sort_unstable_by_key(key);
        nest
    }

    #[inline]
    fn push(&mut self, axis: Axis<S>) {
        self.axes[self.rank] = axis;
        self.rank += 1;
    }

    /// Takes out the innermost loop that is `wanted`, or else gives one that runs once.
    #[inline]
    pub fn take(&mut self, wanted: impl Fn(&Axis<S>) -> bool) -> Axis<S> {
        self.remove(self.axes[..self.rank].iter().position(wanted))
    }

    /// The same for the loop with the least `key`.
    #[inline]
    pub fn take_least<K: Ord>(&mut self, key: impl Fn(&Axis<S>) -> K) -> Axis<S> {
        self.remove((0..self.rank).min_by_key(|&index| key(&self.axes[index])))
    }

    #[inline]
    fn remove(&mut self, index: Option<usize>) -> Axis<S> {
        let Some(index) = index else { return Axis::UNIT };
        let axis = self.axes[index];
        self.rank -= 1;
        (index..self.rank).for_each(|place| self.axes[place] = self.axes[place + 1]);
        self.axes[self.rank] = Axis::UNIT;
        axis
    }

    /// The steps of all loops together.
    #[inline]
    pub fn count(&self) -> usize {
        self.iter().map(|axis| axis.len).product()
    }

    /// The position `index` steps after `first`.
    #[inline]
    pub fn position<P: Position<S>>(&self, first: P, index: usize) -> P {
        position(first, self.axes[..self.rank].iter().copied(), index)
    }

    /// The position at each step, from `at` on.
    pub fn positions<P: Position<S>>(&self, mut at: P) -> impl Iterator<Item = P> {
        let mut indices = [0; N];
        (0..self.count()).map(move |_| self.step(&mut at, &mut indices, 1))
    }

    /// Moves `at`, which has these `indices`, by `count` steps, and returns where it was. They must
    /// not pass the end of the run. There it carries into the outer loops, as an odometer does.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn step<P: Position<S>>(
        &self,
        at: &mut P,
        indices: &mut [usize; N],
        count: usize,
    ) -> P {
        let mut next = at.stepped(&self.axes[0].strides, count);
        indices[0] += count;
        for outer in 1..self.rank {
            let inner = &self.axes[outer - 1];
            if indices[outer - 1] < inner.len {
                break;
            }
            (indices[outer - 1], indices[outer]) = (0, indices[outer] + 1);
            next = next.stepped(&inner.strides, inner.len.wrapping_neg());
            next = next.stepped(&self.axes[outer].strides, 1);
        }
        mem::replace(at, next)
    }
}

/// The loops, of which there is always an innermost: one that runs once, if there is no other.
impl<S, const N: usize> Deref for Nest<S, N> {
    type Target = [Axis<S>];

    #[inline]
    fn deref(&self) -> &[Axis<S>] {
        &self.axes[..self.rank.max(1)]
    }
}
