//! What is multiplied, and how it lies in memory.

/// A row-major batch of `C = alpha * op(A) * op(B) + beta * C`, its items one after another.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shape {
    pub batch: usize,
    pub m: usize,
    pub n: usize,
    pub k: usize,
    /// A is stored k x m.
    pub transpose_a: bool,
    /// B is stored n x k.
    pub transpose_b: bool,
    /// Every item uses the same B.
    pub shared_b: bool,
    pub alpha: f64,
    pub beta: f64,
    /// Unused elements after each stored row of A, of B and of C.
    pub padding: [usize; 3],
}

/// The strides of one operand, in elements.
#[derive(Clone, Copy, Debug)]
pub struct Storage {
    /// CBLAS's leading dimension: the distance between stored rows.
    pub leading: usize,
    /// The distance between rows of the operand as it is multiplied.
    pub row_stride: isize,
    /// The distance between its columns.
    pub column_stride: isize,
    /// From one item's first element to just past its last.
    pub extent: usize,
    /// The distance between items.
    pub batch_stride: usize,
    /// The length of a buffer that holds the whole batch.
    pub len: usize,
}

impl Shape {
    /// A dense `C = A * B`.
    pub const fn new(batch: usize, m: usize, n: usize, k: usize) -> Self {
        Self {
            batch,
            m,
            n,
            k,
            transpose_a: false,
            transpose_b: false,
            shared_b: false,
            alpha: 1.0,
            beta: 0.0,
            padding: [0; 3],
        }
    }

    /// A dense product of square matrices.
    pub const fn cube(batch: usize, size: usize) -> Self {
        Self::new(batch, size, size, size)
    }

    /// The strides of A, B and C.
    #[inline]
    pub fn storage(&self) -> [Storage; 3] {
        let [pad_a, pad_b, pad_c] = self.padding;
        [
            self.operand([self.m, self.k], self.transpose_a, pad_a, false),
            self.operand([self.k, self.n], self.transpose_b, pad_b, self.shared_b),
            self.operand([self.m, self.n], false, pad_c, false),
        ]
    }

    /// Billions of real operations in the batch, a multiply-add counting as two.
    pub fn gigaflop(&self) -> f64 {
        2e-9 * (self.batch * self.m * self.n * self.k) as f64
    }

    #[inline]
    fn operand(&self, size: [usize; 2], transposed: bool, padding: usize, shared: bool) -> Storage {
        let [rows, row_len] = if transposed { [size[1], size[0]] } else { size };
        let leading = row_len + padding;
        let (row_stride, column_stride) =
            if transposed { (1, leading as isize) } else { (leading as isize, 1) };
        let item = rows * leading;
        Storage {
            leading,
            row_stride,
            column_stride,
            extent: item - padding,
            batch_stride: if shared { 0 } else { item },
            len: if shared { item } else { item * self.batch },
        }
    }
}
