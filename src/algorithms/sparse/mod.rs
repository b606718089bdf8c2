//! Sparse times dense.
//!
//! `S D` *gathers*: a row of the output sums the rows of `D` that its entries name. `S' D`
//! *scatters*: a row of `D` is added to the rows of the output that its entries name. Either way
//! vectors run along the dense rows, and the entries alone decide the order of an element's terms,
//! so no cut of the output changes a bit of it.
//!
//! A dense matrix that a kernel cannot use as it lies, or would use many times from far away,
//! passes through a panel of scratch.

mod driver;
mod long;
mod panel;
mod plain;
mod select;
mod vector;

use core::ops::Range;

use self::{select::Strategy, vector::Kernel};
use crate::{
    gemm::Settings,
    heap::NoMemory,
    number::{Number, Stored},
    options::Isa,
    parallel::{self, scratch::Purpose},
    problem::sparse::{Compressed, SparseProblem},
    simd,
    view::grid::Grid,
};

/// An element type that the sparse engine is compiled for, here and not in dependents. It has an
/// entry apart from the dense engine's, so that a program links only the one that it calls.
pub(crate) trait CompiledSparse: Stored<Wide: Stored<Wide = Self::Wide>> {
    fn execute_sparse(
        problem: &SparseProblem<'_, Self>,
        settings: Settings,
    ) -> Result<(), NoMemory>;

    /// Its vector kernel, if it has any, which the processor must have `isa` to call.
    #[inline]
    fn kernel(_isa: Isa) -> Option<Kernel<Self>> {
        None
    }
}

/// A type with vector kernels names its register of 128 bits, and those of AVX2 and AVX-512.
macro_rules! compile {
    ($($type:ty $(: [$narrow:ident, $avx2:ident, $avx512:ident])?),+) => {$(
        impl CompiledSparse for $type {
            #[inline(never)]
            fn execute_sparse(
                problem: &SparseProblem<'_, Self>,
                settings: Settings,
            ) -> Result<(), NoMemory> {
                execute(problem, settings)
            }

            $(fn kernel(isa: Isa) -> Option<Kernel<Self>> {
                type Wide = <$type as Stored>::Wide;
                const LANES: usize = 16 / size_of::<Wide>();
                Some(match isa {
                    #[cfg(x86_simd)]
                    Isa::Avx2 => vector::avx2::<simd::avx2::$avx2, Self>,
                    #[cfg(x86_simd)]
                    Isa::Avx512 => vector::avx512::<simd::avx512::$avx512, Self>,
                    #[cfg(neon_simd)]
                    Isa::Neon => vector::run::<simd::neon::$narrow, Self>,
                    #[cfg(wasm_simd)]
                    Isa::Simd128 => vector::simd128::<simd::simd128::$narrow, Self>,
                    _ => vector::run::<simd::Array<Wide, LANES>, Self>,
                })
            })?
        }
    )+};
}

compile!(f32: [F32x4, F32x8, F32x16], f64: [F64x2, F64x4, F64x8], u8, i8, i16, i32, i64);
#[cfg(feature = "half")]
compile!(half::f16: [F32x4, F32x8, F32x16], half::bf16: [F32x4, F32x8, F32x16]);
#[cfg(feature = "complex")]
compile!(num_complex::Complex<f32>, num_complex::Complex<f64>);

fn execute<T: CompiledSparse>(
    problem: &SparseProblem<'_, T>,
    settings: Settings,
) -> Result<(), NoMemory> {
    if problem.rows == 0 || problem.cols == 0 {
        return Ok(());
    }
    let strategy = Strategy::choose(problem, settings.isa())?;
    let needs = (Purpose::Task, strategy.scratch_bytes(problem));
    parallel::run(strategy.work(problem), settings.max_threads(), needs, &|task, room| {
        let rows = Strategy::output_rows(problem, task.part.rows);
        if !rows.is_empty() {
            // SAFETY: settings name only an instruction set that the processor has. The tasks lie
            // apart in the output, and each is run once.
            unsafe { strategy.run(problem, rows, task.part.cols, room) }
        }
    })
}

#[cfg(test)]
pub(super) fn work(problem: &SparseProblem<'_, f32>, isa: Isa) -> parallel::Work {
    Strategy::choose(problem, isa).unwrap().work(problem)
}

/// One call of a kernel: some rows of `S`, applied to the first `width` columns of `D` and `out`.
/// Both are indexed by the row numbers of the whole problem.
///
/// A gather sets `out = alpha * S D + beta * out` in rows `lines`. A scatter adds
/// `alpha * S' D` to the rows `window` of `out`, from rows `lines` of `S` and `D`, as far as
/// `entries` has them.
///
/// Each kernel works on a clone, which no store to the output can be suspected of changing.
#[derive(Clone)]
pub(crate) struct Block<'a, T: Stored> {
    sparse: Compressed<'a, T>,
    scatters: bool,
    lines: Range<usize>,
    entries: Range<usize>,
    window: Range<usize>,
    width: usize,
    out: Grid<T::Wide>,
    alpha: T::Wide,
    beta: T::Wide,
}

impl<T: Stored> Block<'_, T> {
    /// The entries that a scatter takes from a row.
    ///
    /// # Safety
    /// The row must exist.
    #[inline(always)]
    unsafe fn scattered(&self, row: usize) -> Range<usize> {
        // SAFETY: the conditions are the same.
        let Range { start, end } = unsafe { self.sparse.row(row) };
        start.max(self.entries.start)..end.min(self.entries.end)
    }

    /// What a gather scales the sum of these entries by. Without entries there is no term, and an
    /// infinite `alpha` must not make one.
    #[inline(always)]
    fn alpha_for(&self, entries: &Range<usize>) -> T::Wide {
        if entries.is_empty() { Number::ONE } else { self.alpha }
    }
}
