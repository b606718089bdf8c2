//! The element-wise functions over a contiguous run.

use super::LANES;
use crate::simd::{
    float::{Real, maximum, minimum},
    series,
};

/// A function of `x` and `y`, or of `x` alone.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Function<T> {
    Add,
    Sub,
    Mul,
    Div,
    AddScaled(T),
    SubScaled(T),
    Maximum,
    Minimum,
    Pow,
    Neg,
    Sqrt,
    Exp,
    Log,
    Log1p,
    Tanh,
}

impl<T> Function<T> {
    /// Roughly what `count` elements cost.
    pub fn cycles(&self, count: usize) -> usize {
        let bytes = count.saturating_mul(size_of::<T>());
        match self {
            Self::Pow => bytes.saturating_mul(4),
            Self::Exp | Self::Log | Self::Log1p | Self::Tanh => bytes / 2,
            _ => bytes / 8,
        }
    }
}

/// The values of one operand.
#[derive(Clone, Copy)]
pub(crate) struct Source<T> {
    pub first: *const T,
    /// Whether one value stands for all. There are then [`LANES`] copies of it, so that the same
    /// loop serves tensors and scalars.
    pub repeats: bool,
}

impl<T> Source<T> {
    /// Where the values from `index` on are, up to [`LANES`] of them.
    #[inline(always)]
    fn at(self, index: usize) -> *const T {
        self.first.wrapping_add(if self.repeats { 0 } else { index })
    }
}

/// A kernel's operands. It is valid if `len` elements can be read from each source and written to
/// `out`, and each source either starts at `out` or does not overlap it.
pub(crate) struct Run<T> {
    pub x: Source<T>,
    pub y: Source<T>,
    pub out: *mut T,
    pub len: usize,
}

impl<T: Real> Run<T> {
    /// Reading a group whole before writing it lets the compiler vectorise in place too.
    ///
    /// # Safety
    /// The run must be valid.
    #[inline(always)]
    unsafe fn zip(&self, function: impl Fn(T, T) -> T) {
        let Self { x, y, out, len } = *self;
        // SAFETY: every group, and every single element after them, lies within the run.
        unsafe {
            for group in 0..len / LANES {
                let index = group * LANES;
                let mut values = x.at(index).cast::<[T; LANES]>().read();
                let others = y.at(index).cast::<[T; LANES]>().read();
                for lane in 0..LANES {
                    values[lane] = function(values[lane], others[lane]);
                }
                out.add(index).cast::<[T; LANES]>().write(values);
            }
            for index in len - len % LANES..len {
                out.add(index).write(function(*x.at(index), *y.at(index)));
            }
        }
    }

    /// # Safety
    /// The run must be valid.
    #[inline(always)]
    pub(super) unsafe fn apply(&self, function: Function<T>) {
        // SAFETY: the caller's promise.
        unsafe {
            match function {
                Function::Add => self.zip(|x, y| x + y),
                Function::Sub => self.zip(|x, y| x - y),
                Function::Mul => self.zip(|x, y| x * y),
                Function::Div => self.zip(|x, y| x / y),
                Function::AddScaled(scale) => self.zip(|x, y| x + scale * y),
                Function::SubScaled(scale) => self.zip(|x, y| x - scale * y),
                Function::Maximum => self.zip(maximum),
                Function::Minimum => self.zip(minimum),
                Function::Pow => self.zip(T::powf),
                Function::Neg => self.zip(|x, _| -x),
                Function::Sqrt => self.zip(|x, _| x.sqrt()),
                Function::Exp => self.zip(
                    #[inline(always)]
                    |x, _| series::exp(x),
                ),
                Function::Log => self.zip(
                    #[inline(always)]
                    |x, _| series::log(x),
                ),
                Function::Log1p => self.zip(
                    #[inline(always)]
                    |x, _| series::log1p(x),
                ),
                Function::Tanh => self.zip(
                    #[inline(always)]
                    |x, _| series::tanh(x),
                ),
            }
        }
    }
}
