//! The element-wise functions over contiguous rows.

use super::{LANES, driver::Rows};
use crate::{
    gemm::Settings,
    simd::{
        CACHE_LINE, Stage, activation,
        float::{Fma, Real, maximum, minimum},
        opaque, power, series,
        target::enter_with_fma,
    },
    view::grid::Grid,
};

/// From this length, aligned stores repay one more group in a row.
const ALIGNED_ROW: usize = 8 * LANES;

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
            Self::Pow => bytes,
            Self::Exp | Self::Log | Self::Log1p | Self::Tanh => bytes / 2,
            Self::Erf | Self::Gelu | Self::GeluTanh | Self::Silu | Self::Sigmoid => bytes / 2,
            _ => bytes / 8,
        }
    }
}

/// Computes `function` over `rows`, with the kernels that `settings` ask for.
///
/// # Safety
/// The rows must be valid.
#[inline]
pub(super) unsafe fn apply<T: Real>(function: Function<T>, rows: &Rows<T>, settings: Settings) {
    #[cfg(vendor = "mkl")]
    // SAFETY: the caller's promise.
    if unsafe { super::mkl::apply(function, rows, settings.backend()) } {
        return;
    }
    // SAFETY: the caller's promise, and settings name an instruction set of this processor.
    unsafe {
        enter_with_fma(
            settings.isa(),
            #[inline(always)]
            move |fma| rows.apply(fma, function),
        )
    }
}

/// Where a row of an input starts, and its stride. A repeated value is copied [`LANES`] times, so
/// that the same loop serves tensors and scalars.
///
/// # Safety
/// The row must be readable.
#[inline(always)]
unsafe fn row_of<T: Copy>(
    input: &Grid<T>,
    row: usize,
    copies: &mut Stage<T, LANES>,
) -> (*const T, usize) {
    match input.col {
        // SAFETY: the row has this element.
        0 => (copies.0.write([unsafe { *input.at(row, 0) }; LANES]).as_ptr(), 0),
        _ => (input.at(row, 0), 1),
    }
}

/// # Safety
/// Both must have a group of elements to read.
#[inline(always)]
unsafe fn group<T: Copy>(x: *const T, y: *const T, function: &impl Fn(T, T) -> T) -> [T; LANES] {
    // SAFETY: the conditions are the same.
    let (mut values, others) =
        unsafe { (x.cast::<[T; LANES]>().read(), y.cast::<[T; LANES]>().read()) };
    for lane in 0..LANES {
        values[lane] = function(values[lane], others[lane]);
    }
    values
}

impl<T: Real> Rows<T> {
    /// Reading a group whole before writing it lets the compiler vectorise in place too. The first and
    /// last groups of a row overlap their neighbours, so that in a long one the others can be aligned.
    /// A row that is shorter than a group goes element by element.
    ///
    /// # Safety
    /// The rows must be valid.
    #[inline(always)]
    unsafe fn zip(&self, function: impl Fn(T, T) -> T) {
        let Self { out, shape: [rows, len], .. } = *self;
        let [mut x_copies, mut y_copies] = [Stage::new(), Stage::new()];
        for row in 0..rows {
            // SAFETY: every group, and every single element, lies within the row. The first and last
            // groups are read before any of the row is written, and are written after their neighbours.
            unsafe {
                let (mut x, x_step) = row_of(&self.x, row, &mut x_copies);
                let (mut y, y_step) = row_of(&self.y, row, &mut y_copies);
                let out = out.at(row, 0);
                if len < LANES {
                    for index in 0..len {
                        out.add(index).write(function(*x, *y));
                        (x, y) = (opaque(x.add(x_step)), opaque(y.add(y_step)));
                    }
                    continue;
                }
                let last = len - LANES;
                let tail = group(x.add(last * x_step), y.add(last * y_step), &function);
                let skew =
                    if len < ALIGNED_ROW { 0 } else { out.addr().wrapping_neg() % CACHE_LINE };
                let skew = skew / size_of::<T>();
                let head = if skew > 0 { Some(group(x, y, &function)) } else { None };
                (x, y) = (x.add(skew * x_step), y.add(skew * y_step));
                for index in (skew..last).step_by(LANES) {
                    out.add(index).cast::<[T; LANES]>().write(group(x, y, &function));
                    // Otherwise the compiler vectorises across the groups, with gathers.
                    (x, y) = (opaque(x.add(LANES * x_step)), opaque(y.add(LANES * y_step)));
                }
                out.add(last).cast::<[T; LANES]>().write(tail);
                if let Some(head) = head {
                    out.cast::<[T; LANES]>().write(head);
                }
            }
        }
    }

    /// # Safety
    /// The rows must be valid.
    #[inline(always)]
    unsafe fn apply(&self, fma: Fma, function: Function<T>) {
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
                Function::Pow => self.zip(
                    #[inline(always)]
                    |x, y| power::pow(fma, x, y),
                ),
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
