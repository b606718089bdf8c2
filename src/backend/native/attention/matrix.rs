//! A block of keys or of values, as the right operand of a product.

use crate::{
    backend::{
        Part,
        native::{Factor, Strategy, family::PanelLayout},
    },
    number::Number,
    options::Isa,
    problem::{Axis, Epilogue, Pointers, Problem, Source, Strides, advance, attention::Heads},
    simd::float::Real,
};

#[derive(Clone, Copy)]
pub(super) struct Matrix<B> {
    first: *const B,
    /// Along k and along n.
    strides: [isize; 2],
    /// The strides that its kernels are chosen for. A copy keeps its original's, and so its bits.
    chosen_for: [isize; 2],
    is_packed: bool,
}

impl<B: Factor<Wide: Real + Factor<Wide = B::Wide>>> Matrix<B> {
    fn new(first: *const B, strides: [isize; 2], is_packed: bool) -> Self {
        Self { first, strides, chosen_for: strides, is_packed }
    }

    /// A row for each token from `first` on.
    pub fn of(heads: &Heads<B>, first: usize) -> Self {
        Self::new(heads.row(0, first), [heads.token, heads.element], false)
    }

    /// A column for each.
    pub fn transposed(heads: &Heads<B>, first: usize) -> Self {
        Self::new(heads.row(0, first), [heads.element, heads.token], false)
    }

    fn at(&self, row: usize, col: usize) -> *const B {
        advance(advance(self.first, self.strides[0], row), self.strides[1], col)
    }

    /// A copy with zeros for the elements that are not finite.
    ///
    /// # Safety
    /// The matrix must have this shape and not be packed, and `to` must have room for it.
    pub unsafe fn finite_part(self, [depth, cols]: [usize; 2], to: *mut B) -> Self {
        // A stride of one is all that a kernel asks of a layout, so those stay where they are.
        let strides = match self.strides {
            [1, 1] => [1, 1],
            [1, _] => [1, depth as isize],
            _ => [cols as isize, 1],
        };
        let copy = Self { first: to, strides, ..self };
        for row in 0..depth {
            for col in 0..cols {
                // SAFETY: the element lies in both matrices.
                unsafe {
                    let value = *self.at(row, col);
                    let kept = if value.widen().is_finite() { value } else { B::default() };
                    copy.at(row, col).cast_mut().write(kept);
                }
            }
        }
        copy
    }

    /// # Safety
    /// The processor must have `isa`. The matrix must have this shape, which is not empty, and `to`
    /// room for its panels.
    pub unsafe fn pack(
        self,
        [depth, cols]: [usize; 2],
        to: *mut B::Wide,
        isa: Isa,
    ) -> Matrix<B::Wide> {
        let kernels = B::kernels(isa).fitting(cols);
        let layout = PanelLayout::new(kernels, depth, cols);
        let copy = layout.pack_args([self.strides[0], self.strides[1], 0], 1, true);
        // SAFETY: the kernels fit the columns.
        unsafe { kernels.copy(&copy, self.first, to) };
        Matrix::new(to, layout.strides(), true)
    }

    /// `C = A self + beta C`, where A and C are given with the distances between their rows.
    ///
    /// # Safety
    /// The processor must have `isa`, and the matrices be valid and apart. `m` must be from one to
    /// a strip, and `n` not zero. Of panels, `n` must be all columns or whole vectors.
    #[inline(never)]
    pub unsafe fn multiply(
        self,
        isa: Isa,
        [m, n, k]: [usize; 3],
        (a, a_pitch): (*mut B::Wide, usize),
        beta: B::Wide,
        (c, c_pitch): (*mut B::Wide, usize),
    ) {
        let axis = |len, a, b, c| Axis { len, strides: Strides::in_place(a, b, c) };
        let problem_for = |[step, col]: [isize; 2]| {
            let rows = axis(m, a_pitch as isize, 0, c_pitch as isize);
            let (cols, depth) = (axis(n, 0, col, 1), axis(k, 1, step, 0));
            let mut problem = Problem::new(rows, cols, depth, Epilogue::linear(Number::ONE, beta));
            problem.packed_for = self.is_packed.then_some(isa);
            problem.orient();
            problem
        };
        let mut problem = problem_for(self.chosen_for);
        let strategy = match problem.transposed {
            true => Strategy::select::<(B, B::Wide, B::Wide)>(&problem, isa),
            false => Strategy::select::<(B::Wide, B, B::Wide)>(&problem, isa),
        };
        if self.strides != self.chosen_for {
            problem = problem_for(self.strides);
        }
        let (source, whole) =
            (Source::Strided(Pointers::in_place(a, self.first, c)), Part::whole(&problem));
        // SAFETY: the strategy is that of the types as they lie, and of the problem or of one
        // from which it differs only in having no gaps.
        unsafe {
            match problem.transposed {
                true => strategy.run::<(B, B::Wide, B::Wide)>(&problem, &source.swapped(), whole),
                false => strategy.run::<(B::Wide, B, B::Wide)>(&problem, &source, whole),
            }
        }
    }
}
