//! Products whose sums the kernels cannot store where they belong: narrow and complex elements,
//! outputs without contiguous rows, and products that are faster transposed.
//!
//! A block of the output is summed in scratch memory over all of k, on the ordinary kernels, and
//! then finished and narrowed once. A complex product is a real one of twice the depth and width:
//! a row of A is its parts in turn, and under each row `b` of B stands the row `i b`.

use core::{ops::Range, slice};

use super::{
    blocking::blocks,
    convert::{Native, RowProduct},
    direct,
    kernel::{Area, Block},
    scratch::{Purpose, Scratch, padded},
    table::Lane,
};
use crate::{
    number::{Number, Stored},
    options::Isa,
    problem::{Pointers, Problem, Single, advance},
};

type Part<T> = <<T as Stored>::Wide as Number>::Part;

/// The narrowest last block of columns: two of the widest vectors, as packed B needs.
const LEAST_COLS: usize = 32;

/// The size of the blocks. The output may be cut only between them.
#[derive(Clone, Copy)]
pub(crate) struct Staged<T: Native> {
    pub rows: usize,
    pub cols: usize,
    depth: usize,
    isa: Isa,
    summation: Summation<T>,
}

/// How the sums of a block are formed.
#[derive(Clone, Copy)]
enum Summation<T: Native> {
    /// By the kernels, from wide copies of A and B where they need them.
    Plain,
    /// By a kernel that widens B as it loads it.
    ByRows(RowProduct<T>),
    /// As the transpose of `B' A'`, so that it is the small A that is packed, and not B.
    Flipped,
}

impl<T: Native> Staged<T> {
    pub fn new(problem: &Problem<T::Wide>, isa: Isa) -> Self {
        let (m, k) = (problem.rows.len, problem.depth.len);
        let has_rows = problem.cols.strides.b == 1 && problem.cols.len > 1;
        let row_product =
            T::row_product(isa).filter(|_| m <= 4 && (has_rows || problem.depth.strides.b == 1));
        // Each size is for `f32`, and shrinks so that the blocks take about as many bytes.
        let shrink = size_of::<T::Wide>() / size_of::<f32>();
        // With few rows, B is used at once and never again: its blocks stay in the nearest caches,
        // and are long in the direction that it is stored in.
        let (rows, cols, depth) = match (m, row_product, has_rows) {
            _ if T::IS_LANE => (96, 256, k),
            (_, Some(_), true) => (m, 2048, 32),
            (_, Some(_), false) => (m, 32, 4096),
            (..=4, None, true) => (m, 512 / shrink, 8),
            (..=4, None, false) => (m, 64, 256 / shrink),
            _ => (192, (128 / shrink).max(64), 256 / shrink),
        };
        Self {
            rows,
            cols,
            depth,
            isa,
            summation: row_product.map_or(Summation::Plain, Summation::ByRows),
        }
    }

    /// For a type that is its own lane, and few enough rows for one block.
    pub fn flipped(problem: &Problem<T::Wide>, isa: Isa) -> Self {
        let (rows, depth) = (problem.rows.len, problem.depth.len);
        Self { rows, cols: 192, depth, isa, summation: Summation::Flipped }
    }

    pub fn name(&self) -> &'static str {
        match self.summation {
            Summation::Plain => "staged",
            Summation::ByRows(_) => "staged, widening B in registers",
            Summation::Flipped => "staged, packing A in place of B",
        }
    }
}

/// The scratch memory for one rectangle of the output.
pub(super) struct Stage<'a, T: Native> {
    problem: &'a Problem<T::Wide>,
    staged: Staged<T>,
    rows: Range<usize>,
    cols: Range<usize>,
    _scratch: Scratch,
    a: *mut T::Wide,
    /// The copy of B, or the sums of a flipped product.
    b: *mut T::Wide,
    sums: *mut T::Wide,
    /// One row of the input or of the bias.
    addend: *mut T::Wide,
}

/// A matrix in memory: where it starts, and the length and stride of its rows and of its columns.
type Matrix<T> = (*const T, [(usize, isize); 2]);

impl<'a, T: Native> Stage<'a, T> {
    const PARTS: usize = if T::Wide::IS_COMPLEX { 2 } else { 1 };

    pub fn new(
        problem: &'a Problem<T::Wide>,
        staged: Staged<T>,
        rows: Range<usize>,
        cols: Range<usize>,
    ) -> Self {
        let (m, n) = (rows.len().min(staged.rows), cols.len().min(staged.cols + LEAST_COLS));
        let k = if T::IS_LANE { 0 } else { problem.depth.len.min(staged.depth) };
        let padded = padded::<T::Wide>;
        let either_way = |rows: usize, cols: usize| (rows * padded(cols)).max(cols * padded(rows));
        let b_len = match staged.summation {
            Summation::Plain => Self::PARTS * either_way(k, n),
            Summation::ByRows(_) => 0,
            Summation::Flipped => n * padded(m),
        };
        let lens = [either_way(m, k), b_len, m * padded(n), n];
        let (scratch, [a, b, sums, addend]) = Scratch::take(Purpose::Staging, lens);
        Self { problem, staged, rows, cols, _scratch: scratch, a, b, sums, addend }
    }

    /// Computes the rectangle of one item.
    ///
    /// # Safety
    /// The processor must have the instruction set, `at` must be a valid item of the problem, and
    /// the rectangle must be ours alone and start where a block does.
    pub unsafe fn run(&mut self, at: Pointers<T>) {
        let problem = self.problem;
        for rows in blocks(self.rows.clone(), self.staged.rows, 0) {
            for cols in blocks(self.cols.clone(), self.staged.cols, LEAST_COLS) {
                let at = at
                    .advanced(&problem.rows.strides, rows.start)
                    .advanced(&problem.cols.strides, cols.start);
                // SAFETY: the block lies in the rectangle, and the buffers were sized for it.
                unsafe {
                    let (m, n) = (rows.len(), cols.len());
                    match self.staged.summation {
                        Summation::Plain => self.sum(at, m, n),
                        Summation::ByRows(kernel) => self.sum_by_rows(kernel, at, m, n),
                        Summation::Flipped => self.sum_flipped(at, m, n),
                    }
                    for row in 0..rows.len() {
                        let sums = self.sums.add(row * padded::<T::Wide>(cols.len()));
                        let sums = slice::from_raw_parts_mut(sums, cols.len());
                        self.finish_row(sums, at.advanced(&problem.rows.strides, row));
                    }
                }
            }
        }
    }

    /// Leaves the plain product of an `m` by `n` block in `sums`.
    ///
    /// # Safety
    /// The block at `at` must be valid, and fit the buffers.
    unsafe fn sum(&self, at: Pointers<T>, m: usize, n: usize) {
        let Problem { rows, cols, depth, summed, .. } = self.problem;
        let parts = Self::PARTS;
        let c_strides = [(parts * padded::<T::Wide>(n)) as isize, 1];
        let mut beta = Part::<T>::ZERO;
        for term in 0..summed.len {
            for steps in blocks(0..depth.len, self.staged.depth, 0) {
                let at = at.advanced(&summed.strides, term).advanced(&depth.strides, steps.start);
                let k = steps.len();
                let a = (at.a, [(m, rows.strides.a), (k, depth.strides.a)]);
                let b = (at.b, [(k, depth.strides.b), (n, cols.strides.b)]);
                // SAFETY: both are blocks of valid operands that fit their buffers. The product
                // below reads just what was staged, or the operands themselves if they hold
                // lanes, and reads the sums only after its first round has written them.
                unsafe {
                    let (a, a_strides) = self.stage(a, self.a, self.problem.conjugate_a, 1);
                    let (b, b_strides) = self.stage(b, self.b, self.problem.conjugate_b, parts);
                    let strides = [a_strides, b_strides, c_strides];
                    let product =
                        Single { beta, ..Single::new([m, parts * n, parts * k], strides) };
                    let at = Pointers::in_place(a, b, self.sums.cast());
                    direct::multiply(&product, at, self.problem.packed_for, self.staged.isa);
                }
                beta = Part::<T>::ONE;
            }
        }
    }

    /// As [`Self::sum`], by way of the transposed product.
    ///
    /// # Safety
    /// As [`Self::sum`], for a type that is its own lane and a B that is not packed.
    unsafe fn sum_flipped(&self, at: Pointers<T>, m: usize, n: usize) {
        let Problem { rows, cols, depth, summed, .. } = self.problem;
        let (flipped_pitch, pitch) = (padded::<T::Wide>(m) as isize, padded::<T::Wide>(n) as isize);
        let strides = [
            [cols.strides.b, depth.strides.b],
            [depth.strides.a, rows.strides.a],
            [flipped_pitch, 1],
        ];
        let mut product = Single::new([n, m, depth.len], strides);
        let (flipped, sums) = (self.b.cast::<Part<T>>(), self.sums.cast());
        let table = Part::<T>::table(self.staged.isa).fitting(n);
        // SAFETY: the operands are the block's own, one buffer holds `n` rows of `m` sums and the
        // other their transpose, and the first term writes all that is read later.
        unsafe {
            for term in 0..summed.len {
                let at = at.advanced(&summed.strides, term);
                let at = Pointers::in_place(at.b.cast(), at.a.cast(), flipped);
                direct::multiply(&product, at, None, self.staged.isa);
                product.beta = Number::ONE;
            }
            let copy = Block::for_copy(m, [1, pitch], [flipped_pitch, 1], [0, 0]);
            (table.pack)(&copy, &Pointers::in_place(flipped, flipped, sums), &Area::whole(1, n), 1);
        }
    }

    /// As [`Self::sum`], without a copy of B.
    ///
    /// # Safety
    /// As [`Self::sum`], with the problem's own `kernel`.
    unsafe fn sum_by_rows(&self, kernel: RowProduct<T>, at: Pointers<T>, m: usize, n: usize) {
        let Problem { rows, cols, depth, summed, .. } = self.problem;
        let pitch = padded::<T::Wide>(n);
        // SAFETY: the buffers hold `m` rows of sums and a row of A, each written before it is
        // viewed. The kernel was chosen for B's strides.
        unsafe {
            (0..m * pitch).for_each(|index| self.sums.add(index).write(Number::ZERO));
            for term in 0..summed.len {
                for steps in blocks(0..depth.len, self.staged.depth, 0) {
                    let at =
                        at.advanced(&summed.strides, term).advanced(&depth.strides, steps.start);
                    for row in 0..m {
                        self.widen(
                            advance(at.a, rows.strides.a, row),
                            depth.strides.a,
                            self.a,
                            steps.len(),
                        );
                        let sums = slice::from_raw_parts_mut(self.sums.add(row * pitch), n);
                        let strides = [depth.strides.b, cols.strides.b];
                        kernel(slice::from_raw_parts(self.a, steps.len()), at.b, strides, sums);
                    }
                }
            }
        }
    }

    /// A matrix as the kernels can read it, and its strides: itself, or a wide copy in `buffer`
    /// in which each row stands `copies` times, the second time multiplied by `i`.
    ///
    /// # Safety
    /// The matrix must be readable, and fit `buffer`.
    unsafe fn stage(
        &self,
        (origin, [rows, cols]): Matrix<T>,
        buffer: *mut T::Wide,
        conjugate: bool,
        copies: usize,
    ) -> (*const Part<T>, [isize; 2]) {
        if T::IS_LANE {
            return (origin.cast(), [rows.1, cols.1]);
        }
        let by_columns =
            !T::Wide::IS_COMPLEX && rows.1 == 1 && rows.0 > 1 && (cols.1 != 1 || cols.0 == 1);
        let ((lines, line_stride), (len, stride)) =
            if by_columns { (cols, rows) } else { (rows, cols) };
        let pitch = padded::<T::Wide>(len);
        for line in 0..lines {
            // SAFETY: the line lies in the matrix, and its copies in the buffer. The slice is
            // formed after its elements were written.
            unsafe {
                let to = buffer.add(copies * line * pitch);
                self.widen(advance(origin, line_stride, line), stride, to, len);
                if T::Wide::IS_COMPLEX {
                    let values = slice::from_raw_parts_mut(to, len);
                    if conjugate {
                        values.iter_mut().for_each(|value| *value = value.conjugate());
                    }
                    if copies == 2 {
                        for (index, value) in values.iter().enumerate() {
                            to.add(pitch + index).write(value.times_i());
                        }
                    }
                }
            }
        }
        let pitch = (Self::PARTS * pitch) as isize;
        (buffer.cast(), if by_columns { [1, pitch] } else { [pitch, 1] })
    }

    /// # Safety
    /// `len` elements must be readable at `from`, `stride` apart, and writable at `to`.
    #[inline]
    unsafe fn widen(&self, from: *const T, stride: isize, to: *mut T::Wide, len: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            if stride == 1 {
                T::widen_run(self.staged.isa, from, to, len);
            } else {
                (0..len)
                    .for_each(|index| to.add(index).write((*advance(from, stride, index)).widen()));
            }
        }
    }

    /// Applies the epilogue to a row of sums, and stores it.
    ///
    /// # Safety
    /// `at` must be the start of as many valid columns, no more than a block has.
    unsafe fn finish_row(&self, sums: &mut [T::Wide], at: Pointers<T>) {
        let (epilogue, col) = (&self.problem.epilogue, &self.problem.cols.strides);
        if epilogue.alpha != Number::ONE {
            sums.iter_mut().for_each(|sum| *sum = sum.times(epilogue.alpha));
        }
        let input = epilogue.reads_input().then_some((at.input, col.input, epilogue.beta));
        let bias = epilogue.bias.then_some((at.bias, col.bias, Number::ONE));
        for (from, stride, factor) in [input, bias].into_iter().flatten() {
            // SAFETY: the addend is in use, so readable; its copy is written before it is viewed.
            let addend = unsafe {
                self.widen(from, stride, self.addend, sums.len());
                slice::from_raw_parts(self.addend, sums.len())
            };
            sums.iter_mut()
                .zip(addend)
                .for_each(|(sum, value)| *sum = sum.plus(value.scaled(factor)));
        }
        if epilogue.relu {
            sums.iter_mut().for_each(|sum| *sum = T::rectify(*sum));
        }
        // SAFETY: the caller's promise.
        unsafe {
            if col.c == 1 {
                T::narrow_run(self.staged.isa, sums.as_ptr(), at.c.cast_mut(), sums.len());
            } else {
                for (index, &sum) in sums.iter().enumerate() {
                    advance(at.c, col.c, index).cast_mut().write(T::narrow(sum));
                }
            }
        }
    }
}
