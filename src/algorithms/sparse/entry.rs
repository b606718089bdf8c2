//! The hand-over of a sparse product to the native backend.

use super::{Strategy, Vectorised};
use crate::{
    gemm::Settings,
    heap::NoMemory,
    parallel::{self, scratch::Purpose},
    problem::sparse::SparseProblem,
};

/// An element type that the sparse engine is compiled for, here and not in dependents. It has an
/// entry apart from the dense engine's, so that a program links only the one that it calls.
pub(crate) trait CompiledSparse: Vectorised {
    fn execute_sparse(
        problem: &SparseProblem<'_, Self>,
        settings: Settings,
    ) -> Result<(), NoMemory>;
}

macro_rules! compile {
    ($($type:ty),+) => {$(
        impl CompiledSparse for $type {
            #[inline(never)]
            fn execute_sparse(
                problem: &SparseProblem<'_, Self>,
                settings: Settings,
            ) -> Result<(), NoMemory> {
                execute(problem, settings)
            }
        }
    )+};
}

compile!(f32, f64, u8, i8, i16, i32, i64);
#[cfg(feature = "half")]
compile!(half::f16, half::bf16);
#[cfg(feature = "complex")]
compile!(num_complex::Complex<f32>, num_complex::Complex<f64>);

fn execute<T: Vectorised>(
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
