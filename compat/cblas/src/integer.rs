//! MKL's integer product, which scales, rounds and saturates, on batchgemm's, which wraps.

use std::ops::Range;

use batchgemm::{Error, TensorMut, TensorRef, int8};

/// The rows and columns of C whose sums are held at once.
const TILE: usize = 512;

/// `C = alpha * (A + ao) (B + bo) + beta * C + co`.
pub(crate) struct IntegerProduct<'a> {
    pub alpha: f32,
    pub a: TensorRef<'a, u8>,
    pub ao: i8,
    pub b: TensorRef<'a, i8>,
    pub bo: i8,
    pub beta: f32,
    /// Broadcasts to C.
    pub co: TensorRef<'a, i32>,
}

impl IntegerProduct<'_> {
    /// The rows of `c` are contiguous.
    pub fn write_to(&self, c: TensorMut<'_, i32>) -> Result<(), Error> {
        let largest_co = self.co.iter().map(|co| co.unsigned_abs()).max().unwrap_or(0);
        if self.alpha == 1.0 && self.beta == 0.0 && self.depth() <= self.safe_depth(largest_co) {
            return self.multiply(self.a, self.b, Some(self.co), c);
        }
        self.write_by_tiles(c)
    }

    fn depth(&self) -> usize {
        self.a.shape()[1]
    }

    /// How many products can be added to a number of size `start` within `i32`.
    fn safe_depth(&self, start: u32) -> usize {
        let largest = |low: i32, high: i32, offset: i8| {
            (low + i32::from(offset)).unsigned_abs().max((high + i32::from(offset)).unsigned_abs())
        };
        let term = largest(0, 255, self.ao) * largest(-128, 127, self.bo);
        (i32::MAX.unsigned_abs().saturating_sub(start) / term) as usize
    }

    fn multiply(
        &self,
        a: TensorRef<'_, u8>,
        b: TensorRef<'_, i8>,
        bias: Option<TensorRef<'_, i32>>,
        out: TensorMut<'_, i32>,
    ) -> Result<(), Error> {
        // Zero points are subtracted.
        let (zero_a, zero_b) = ([-i32::from(self.ao)], [-i32::from(self.bo)]);
        let mut product = int8::Product::new(a, b);
        if self.ao != 0 {
            product = product.zero_point_a(TensorRef::new(&zero_a, &[])?);
        }
        if self.bo != 0 {
            product = product.zero_point_b(TensorRef::new(&zero_b, &[])?);
        }
        if let Some(bias) = bias {
            product = product.bias(bias);
        }
        product.write_to(out)
    }

    fn write_by_tiles(&self, mut c: TensorMut<'_, i32>) -> Result<(), Error> {
        let (m, n) = (c.shape()[0], c.shape()[1]);
        let co = self.co.broadcast(&[m, n])?;
        let len = m.min(TILE) * n.min(TILE);
        let (mut parts, mut sums) = (zeros::<i32>(len)?, zeros::<f64>(len)?);
        for rows in ranges(m, TILE) {
            for cols in ranges(n, TILE) {
                let (a, b) = (self.a.sliced(0, rows.clone())?, self.b.sliced(1, cols.clone())?);
                let sums = &mut sums[..rows.len() * cols.len()];
                // They stay below 2^48, and so are exact.
                sums.fill(0.0);
                for terms in ranges(self.depth(), self.safe_depth(0)) {
                    let out = TensorMut::new(&mut parts, &[rows.len(), cols.len()])?;
                    self.multiply(a.sliced(1, terms.clone())?, b.sliced(0, terms)?, None, out)?;
                    sums.iter_mut().zip(&parts).for_each(|(sum, &part)| *sum += f64::from(part));
                }
                for (row, sums) in rows.clone().zip(sums.chunks_exact(cols.len())) {
                    let co = co.selected(0, row)?.sliced(0, cols.clone())?;
                    self.finish(sums, co, c.view_mut().selected(0, row)?.sliced(0, cols.clone())?);
                }
            }
        }
        Ok(())
    }

    /// Writes a contiguous piece of one row of C.
    fn finish(&self, sums: &[f64], co: TensorRef<'_, i32>, mut c: TensorMut<'_, i32>) {
        // Without terms there is nothing for even an infinite alpha to scale.
        let alpha = if self.depth() == 0 { 0.0 } else { f64::from(self.alpha) };
        let beta = f64::from(self.beta);
        let (co, co_stride, c) = (co.as_ptr(), co.strides()[0], c.as_mut_ptr());
        for (col, sum) in sums.iter().enumerate() {
            // SAFETY: both views have an element for each sum, and with beta zero C is not read.
            unsafe {
                let old = if beta == 0.0 { 0.0 } else { beta * f64::from(*c.add(col)) };
                let offset = f64::from(*co.offset(col as isize * co_stride));
                c.add(col).write(nearest(alpha * sum + old + offset));
            }
        }
    }
}

fn zeros<T: Clone + Default>(len: usize) -> Result<Vec<T>, Error> {
    let mut zeros = Vec::new();
    zeros.try_reserve_exact(len).map_err(|_| Error::OutOfMemory)?;
    zeros.resize(len, T::default());
    Ok(zeros)
}

/// `0..len` in pieces of at most `step`.
fn ranges(len: usize, step: usize) -> impl Iterator<Item = Range<usize>> {
    (0..len).step_by(step).map(move |start| start..len.min(start + step))
}

/// `x.round() as i32`, without the call that `round` is on a baseline x86-64.
fn nearest(x: f64) -> i32 {
    // A whole half would carry the number just below it up to one.
    (x + 0.5_f64.next_down().copysign(x)) as i32
}
