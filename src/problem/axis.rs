//! Axes of the iteration space, and the pointers that move along them.

use core::mem;

/// One value for each operand of `c = alpha * a b + beta * input + bias`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Operands<X> {
    pub a: X,
    pub b: X,
    pub c: X,
    pub input: X,
    pub bias: X,
}

impl<X> Operands<X> {
    #[inline(always)]
    pub fn map<Y>(self, f: impl Fn(X) -> Y) -> Operands<Y> {
        let Self { a, b, c, input, bias } = self;
        Operands { a: f(a), b: f(b), c: f(c), input: f(input), bias: f(bias) }
    }

    #[inline(always)]
    pub fn zip<Y>(self, other: Operands<Y>) -> Operands<(X, Y)> {
        Operands {
            a: (self.a, other.a),
            b: (self.b, other.b),
            c: (self.c, other.c),
            input: (self.input, other.input),
            bias: (self.bias, other.bias),
        }
    }

    #[inline(always)]
    pub fn swap_factors(&mut self) {
        mem::swap(&mut self.a, &mut self.b);
    }
}

/// How far each operand moves, in elements, for one step along an axis.
pub(crate) type Strides = Operands<isize>;

impl Strides {
    pub const ZERO: Self = Self::in_place(0, 0, 0);

    /// The strides of a product that has no bias and takes C as its input.
    #[inline(always)]
    pub const fn in_place(a: isize, b: isize, c: isize) -> Self {
        Self { a, b, c, input: c, bias: 0 }
    }
}

/// Where each operand starts. Only `c` is written through.
pub(crate) type Pointers<T> = Operands<*const T>;

impl<T> Pointers<T> {
    /// The pointers of a product that has no bias and takes C as its input.
    #[inline(always)]
    pub fn in_place(a: *const T, b: *const T, c: *mut T) -> Self {
        Self { a, b, c, input: c, bias: core::ptr::null() }
    }

    /// The pointers `index` steps further.
    #[inline(always)]
    pub fn advanced(self, strides: &Strides, index: usize) -> Self {
        self.zip(*strides).map(|(pointer, stride)| advance(pointer, stride, index))
    }
}

/// `pointer`, `index` steps of `stride` further. It wraps, since loops step once past their end.
#[inline(always)]
pub(crate) fn advance<T>(pointer: *const T, stride: isize, index: usize) -> *const T {
    pointer.wrapping_offset(stride.wrapping_mul(index as isize))
}

/// One loop of the product. Rows, columns, depth and batch axes differ only in which operands
/// stand still along them: B along the rows, A along the columns, C along the depth.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    pub len: usize,
    pub strides: Strides,
}

impl Axis {
    /// A loop that runs once.
    pub const UNIT: Self = Self { len: 1, strides: Strides::ZERO };

    /// The one loop that visits what `outer` around `self` does, in the same order, if any.
    #[inline]
    fn joined(self, outer: Self) -> Option<Self> {
        let len = self.len.checked_mul(outer.len)?;
        let continued = self.strides.map(|stride| stride.checked_mul(self.len as isize));
        (continued == outer.strides.map(Some)).then_some(Self { len, strides: self.strides })
    }

    /// Takes over the loop of `other`, if the two make one evenly strided loop in either order.
    #[inline]
    pub fn absorb(&mut self, other: Self) -> bool {
        let merged = match self.len {
            1 => Some(other),
            _ => self.joined(other).or_else(|| other.joined(*self)),
        };
        merged.map(|merged| *self = merged).is_some()
    }
}
