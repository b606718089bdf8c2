//! Axes of the iteration space, and the pointers that move along them.

use core::mem;

use crate::view::walk::{self, Position, Steps, advance};

/// One loop of the product. Rows, columns, depth and batch axes differ only in which operands
/// stand still along them: B along the rows, A along the columns, C along the depth.
pub(crate) type Axis<S = Strides> = walk::Axis<S>;

/// How far each operand of `c = alpha * scale * a b + beta * input + bias` moves, in elements, for
/// one step along an axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Strides {
    pub a: isize,
    pub b: isize,
    pub c: isize,
    pub input: isize,
    pub bias: isize,
    pub scale: isize,
}

impl Strides {
    pub const ZERO: Self = Self::in_place(0, 0, 0);

    /// The strides of a product that has no bias or scale, and takes C as its input.
    #[cfg_attr(optimised, inline(always))]
    pub const fn in_place(a: isize, b: isize, c: isize) -> Self {
        Self { a, b, c, input: c, bias: 0, scale: 0 }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn wrapping_mul(self, factor: usize) -> Self {
        self.all().map(|stride| stride.wrapping_mul(factor as isize)).into()
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn swap_factors(&mut self) {
        mem::swap(&mut self.a, &mut self.b);
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn all(self) -> [isize; 6] {
        [self.a, self.b, self.c, self.input, self.bias, self.scale]
    }
}

impl From<[isize; 6]> for Strides {
    #[cfg_attr(optimised, inline(always))]
    fn from([a, b, c, input, bias, scale]: [isize; 6]) -> Self {
        Self { a, b, c, input, bias, scale }
    }
}

impl Steps for Strides {
    const ZERO: Self = Self::ZERO;

    #[cfg_attr(optimised, inline(always))]
    fn are_continued_by(self, len: usize, outer: Self) -> bool {
        self.all().map(|stride| stride.checked_mul(len as isize)) == outer.all().map(Some)
    }
}

/// Where each operand starts. Only `c` is written through.
#[derive(Debug)]
pub(crate) struct Pointers<A, B = A, C = A> {
    pub a: *const A,
    pub b: *const B,
    pub c: *const C,
    pub input: *const C,
    pub bias: *const C,
    pub scale: *const C,
}

impl<A, B, C> Copy for Pointers<A, B, C> {}

// SAFETY: sharing the addresses is harmless. Whoever follows them does so in an `unsafe` block,
// and answers there for threads writing apart.
unsafe impl<A: Sync, B: Sync, C: Sync + Send> Sync for Pointers<A, B, C> {}

impl<A, B, C> Clone for Pointers<A, B, C> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<A, B, C> Pointers<A, B, C> {
    /// The pointers of a product that has no bias or scale, and takes C as its input.
    #[cfg_attr(optimised, inline(always))]
    pub fn in_place(a: *const A, b: *const B, c: *mut C) -> Self {
        Self { a, b, c, input: c, bias: core::ptr::null(), scale: core::ptr::null() }
    }

    /// The pointers `index` steps further.
    #[cfg_attr(optimised, inline(always))]
    pub fn advanced(self, strides: &Strides, index: usize) -> Self {
        Self {
            a: advance(self.a, strides.a, index),
            b: advance(self.b, strides.b, index),
            c: advance(self.c, strides.c, index),
            input: advance(self.input, strides.input, index),
            bias: advance(self.bias, strides.bias, index),
            scale: advance(self.scale, strides.scale, index),
        }
    }

    /// The same output and addends, with other factors.
    #[cfg_attr(optimised, inline(always))]
    pub fn with_factors<X, Y>(self, a: *const X, b: *const Y) -> Pointers<X, Y, C> {
        Pointers { a, b, c: self.c, input: self.input, bias: self.bias, scale: self.scale }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn cast<X, Y, Z>(self) -> Pointers<X, Y, Z> {
        let Self { a, b, c, input, bias, scale } = self;
        Pointers {
            a: a.cast(),
            b: b.cast(),
            c: c.cast(),
            input: input.cast(),
            bias: bias.cast(),
            scale: scale.cast(),
        }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn swapped(self) -> Pointers<B, A, C> {
        self.with_factors(self.b, self.a)
    }
}

impl<A, B, C> Position<Strides> for Pointers<A, B, C> {
    #[cfg_attr(optimised, inline(always))]
    fn stepped(self, strides: &Strides, count: usize) -> Self {
        self.advanced(strides, count)
    }
}
