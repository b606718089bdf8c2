//! The element-wise functions over contiguous rows.

use core::mem::MaybeUninit;

use super::LANES;
use crate::{
    problem::advance,
    simd::{
        activation,
        float::{Fma, Real, maximum, minimum},
        opaque, series,
    },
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
    Rsqrt,
    Erf,
    Gelu,
    GeluTanh,
    Silu,
    Sigmoid,
}

impl<T> Function<T> {
    /// Roughly what `count` elements cost.
    pub fn cycles(&self, count: usize) -> usize {
        let bytes = count.saturating_mul(size_of::<T>());
        match self {
            Self::Pow => bytes.saturating_mul(4),
            Self::Exp | Self::Log | Self::Log1p | Self::Tanh => bytes / 2,
            Self::Erf | Self::Gelu | Self::GeluTanh | Self::Silu | Self::Sigmoid => bytes / 2,
            _ => bytes / 8,
        }
    }
}

/// The values of one operand.
#[derive(Clone, Copy)]
pub(crate) struct Source<T> {
    pub first: *const T,
    /// Whether one value stands for all of a row.
    pub repeats: bool,
    /// From row to row.
    pub row: isize,
}

impl<T: Copy> Source<T> {
    /// Where a row starts, and its stride. A repeated value is copied [`LANES`]
    /// times, so that the same loop serves tensors and scalars.
    ///
    /// # Safety
    /// The row must be readable.
    #[inline(always)]
    unsafe fn row(self, row: usize, copies: &mut MaybeUninit<[T; LANES]>) -> (*const T, usize) {
        let first = advance(self.first, self.row, row);
        match self.repeats {
            // SAFETY: the row has this element.
            true => (copies.write([unsafe { *first }; LANES]).as_ptr(), 0),
            false => (first, 1),
        }
    }
}

/// A kernel's operands. It is valid if `rows` rows of `len` elements, at least one, can be read
/// from each source and written to `out`, and each source either lies as `out` does or apart from
/// it.
pub(crate) struct Run<T> {
    pub x: Source<T>,
    pub y: Source<T>,
    pub out: *mut T,
    pub out_row: isize,
    pub rows: usize,
    pub len: usize,
}

impl<T: Real> Run<T> {
    /// Reading a group whole before writing it lets the compiler vectorise in place too.
    ///
    /// # Safety
    /// The run must be valid.
    #[inline(always)]
    unsafe fn zip(&self, function: impl Fn(T, T) -> T) {
        let Self { out, out_row, rows, len, .. } = *self;
        let [mut x_copies, mut y_copies] = [MaybeUninit::uninit(); 2];
        for row in 0..rows {
            // SAFETY: every group, and every single element after them, lies within the row.
            unsafe {
                let (mut x, x_step) = self.x.row(row, &mut x_copies);
                let (mut y, y_step) = self.y.row(row, &mut y_copies);
                let out = advance(out, out_row, row).cast_mut();
                for group in 0..len / LANES {
                    let index = group * LANES;
                    let mut values = x.cast::<[T; LANES]>().read();
                    let others = y.cast::<[T; LANES]>().read();
                    for lane in 0..LANES {
                        values[lane] = function(values[lane], others[lane]);
                    }
                    out.add(index).cast::<[T; LANES]>().write(values);
                    // Otherwise the compiler vectorises across the groups, with gathers.
                    (x, y) = (opaque(x.add(LANES * x_step)), opaque(y.add(LANES * y_step)));
                }
                for index in len - len % LANES..len {
                    out.add(index).write(function(*x, *y));
                    (x, y) = (opaque(x.add(x_step)), opaque(y.add(y_step)));
                }
            }
        }
    }

    /// # Safety
    /// The run must be valid.
    #[inline(always)]
    pub(super) unsafe fn apply(&self, fma: Fma, function: Function<T>) {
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
                    |x, _| series::tanh(Fma::Unfused, x),
                ),
                Function::Rsqrt => self.zip(|x, _| T::narrow(1.0) / x.sqrt()),
                Function::Erf => self.zip(
                    #[inline(always)]
                    |x, _| activation::erf(fma, x),
                ),
                Function::Gelu => self.zip(
                    #[inline(always)]
                    |x, _| activation::gelu(fma, x),
                ),
                Function::GeluTanh => self.zip(
                    #[inline(always)]
                    |x, _| activation::gelu_tanh(fma, x),
                ),
                Function::Silu => self.zip(
                    #[inline(always)]
                    |x, _| activation::silu(fma, x),
                ),
                Function::Sigmoid => self.zip(
                    #[inline(always)]
                    |x, _| activation::sigmoid(fma, x),
                ),
            }
        }
    }
}
