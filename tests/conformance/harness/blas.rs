//! A case as BLAS arguments.

use batchgemm::{
    Error, Group, Layout, Options, Transpose, gemm_batch_strided_with, gemm_batch_with, gemm_with,
};

use super::{Case, Sample, case::Matrices};

pub struct Blas {
    matrices: Matrices,
    layout: Layout,
    transposes: [Transpose; 2],
    /// Of A, B and C.
    leading: [usize; 3],
}

/// The leading dimension of a matrix, if its rows are contiguous and ascend.
fn leading([rows, cols]: [usize; 2], [row, col]: [isize; 2]) -> Option<usize> {
    let leading = if rows > 1 { usize::try_from(row).ok()? } else { cols.max(1) };
    ((cols <= 1 || col == 1) && leading >= cols.max(1)).then_some(leading)
}

/// The rest of a buffer. A matrix without elements may start past its end.
fn tail<T>(buffer: &[T], start: usize) -> &[T] {
    buffer.get(start..).unwrap_or_default()
}

impl Blas {
    /// The arguments that describe the matrices of `case`, if there are any.
    pub fn new(case: &Case) -> Option<Self> {
        let matrices = case.matrices();
        let ([m, n, k], strides) = (matrices.sizes, matrices.strides);
        let shapes = [[m, k], [k, n], [m, n]];
        let stored = |operand: usize, by_rows: bool| {
            let ([rows, cols], [row, col]) = (shapes[operand], strides[operand]);
            if by_rows {
                leading([rows, cols], [row, col])
            } else {
                leading([cols, rows], [col, row])
            }
        };
        // A single row or column could be stated either way: the strides as given decide.
        let rows_first = strides[2][1] == 1;
        let (by_rows, ldc) =
            [rows_first, !rows_first].into_iter().find_map(|way| Some((way, stored(2, way)?)))?;
        let factor = |operand: usize| match case.conjugate[operand] {
            true => Some((Transpose::ConjugateTranspose, stored(operand, !by_rows)?)),
            false => (stored(operand, by_rows).map(|leading| (Transpose::No, leading)))
                .or_else(|| Some((Transpose::Yes, stored(operand, !by_rows)?))),
        };
        let ((transa, lda), (transb, ldb)) = (factor(0)?, factor(1)?);
        let layout = if by_rows { Layout::RowMajor } else { Layout::ColMajor };
        Some(Self { matrices, layout, transposes: [transa, transb], leading: [lda, ldb, ldc] })
    }

    /// The strides from item to item, if they are even and ascend.
    pub fn steps(&self) -> Option<[usize; 3]> {
        let steps = self.matrices.steps()?;
        steps.iter().all(|&step| step >= 0).then(|| steps.map(isize::unsigned_abs))
    }

    /// The length of the slice that holds one C.
    fn output_len(&self) -> usize {
        let ([m, n, _], [row, col]) = (self.matrices.sizes, self.matrices.strides[2]);
        if m == 0 || n == 0 {
            return 0;
        }
        1 + (m - 1) * row.unsigned_abs() + (n - 1) * col.unsigned_abs()
    }

    /// Each C can be a slice of its own, after the one before it.
    pub fn has_separate_outputs(&self) -> bool {
        let (len, mut pairs) = (self.output_len(), self.matrices.items.windows(2));
        len == 0 || pairs.all(|pair| pair[0][2] + len <= pair[1][2])
    }

    /// One call for each item.
    pub fn single<T: Sample>(
        &self,
        options: Options,
        [alpha, beta]: [T::Scalar; 2],
        [a, b]: [&[T]; 2],
        out: &mut [T],
    ) -> Result<(), Error> {
        let Self { layout, transposes: [transa, transb], leading: [lda, ldb, ldc], .. } = *self;
        let [m, n, k] = self.matrices.sizes;
        self.matrices.items.iter().try_for_each(|&[a_start, b_start, c_start]| {
            let (a, b) = (tail(a, a_start), tail(b, b_start));
            let c = out.get_mut(c_start..).unwrap_or_default();
            gemm_with(options, layout, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
        })
    }

    pub fn strided<T: Sample>(
        &self,
        options: Options,
        [alpha, beta]: [T::Scalar; 2],
        [a, b]: [&[T]; 2],
        out: &mut [T],
    ) -> Result<(), Error> {
        let Self { layout, transposes: [ta, tb], leading: [lda, ldb, ldc], .. } = *self;
        let ([m, n, k], [a_start, b_start, c_start]) = (self.matrices.sizes, self.matrices.first());
        let ([sa, sb, sc], items) = (self.steps().expect("even steps"), self.matrices.items.len());
        let (a, b) = (tail(a, a_start), tail(b, b_start));
        let c = out.get_mut(c_start..).unwrap_or_default();
        gemm_batch_strided_with(
            options, layout, ta, tb, m, n, k, alpha, a, lda, sa, b, ldb, sb, beta, c, ldc, sc,
            items,
        )
    }

    /// The slices of each item, last item first, so that their addresses descend.
    pub fn lists<'a, T>(&self, [a, b]: [&'a [T]; 2], mut out: &'a mut [T]) -> Lists<'a, T> {
        let mut lists = Lists { a: Vec::new(), b: Vec::new(), c: Vec::new() };
        for &[a_start, b_start, c_start] in self.matrices.items.iter().rev() {
            let (before, c) = out.split_at_mut(c_start.min(out.len()));
            lists.a.push(tail(a, a_start));
            lists.b.push(tail(b, b_start));
            lists.c.push(&mut c[..self.output_len()]);
            out = before;
        }
        lists
    }

    pub fn group<'list, 'data, T: Sample>(
        &self,
        [alpha, beta]: [T::Scalar; 2],
        Lists { a, b, c }: &'list mut Lists<'data, T>,
    ) -> Group<'list, 'data, T> {
        let Self { layout, transposes: [transa, transb], leading: [lda, ldb, ldc], .. } = *self;
        let [m, n, k] = self.matrices.sizes;
        Group { layout, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc }
    }

    /// One call, with the items in two groups and an empty one between.
    pub fn grouped<T: Sample>(
        &self,
        options: Options,
        scalars: [T::Scalar; 2],
        factors: [&[T]; 2],
        out: &mut [T],
    ) -> Result<(), Error> {
        let mut most = self.lists(factors, out);
        let mut few = most.split_off(most.c.len() * 3 / 4);
        let mut none = few.split_off(few.c.len());
        let mut groups = [&mut most, &mut none, &mut few].map(|lists| self.group(scalars, lists));
        gemm_batch_with(options, &mut groups)
    }
}

/// The matrices of a group.
pub struct Lists<'a, T> {
    a: Vec<&'a [T]>,
    b: Vec<&'a [T]>,
    c: Vec<&'a mut [T]>,
}

impl<T> Lists<'_, T> {
    fn split_off(&mut self, at: usize) -> Self {
        Self { a: self.a.split_off(at), b: self.b.split_off(at), c: self.c.split_off(at) }
    }
}
