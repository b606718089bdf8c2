//! How a sparse product is cut among threads, and its hand-over to the native backend.

use super::{Settings, split::PARTS_PER_THREAD, threads};
use crate::{
    backend::native::{
        scratch::Purpose,
        sparse::{Strategy, Vectorised},
    },
    heap::NoMemory,
    problem::sparse::SparseProblem,
};

/// With fewer columns than this, a scatter's time goes into reading the entries, which each of its
/// parts would do in full.
const SCATTER_COLS: usize = 8;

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
    let SparseProblem { sparse, scatters, rows, cols, .. } = *problem;
    if rows == 0 || cols == 0 {
        return Ok(());
    }
    let strategy = Strategy::choose(problem, settings.isa())?;
    // Each entry and each row of the output moves one dense row, at some 16 bytes a cycle.
    let cycles = (sparse.entries() + rows).saturating_mul(2 + cols / 16 * size_of::<T::Wide>());
    let threads = threads::worth(cycles, settings.max_threads());

    let grains = cols.div_ceil(Strategy::<T>::GRAIN);
    let [row_parts, col_parts] = match threads {
        1 => [1, 1],
        _ if scatters && cols < SCATTER_COLS => [1, 1],
        _ if strategy.prefers_column_cuts(problem) => {
            [threads.div_ceil(grains), grains.min(threads)]
        }
        _ if rows < threads => [1, grains.min(threads)],
        _ => [threads * PARTS_PER_THREAD, 1],
    };
    let row_cut = |part| match part {
        _ if part == row_parts => rows,
        _ if scatters || sparse.entries() < rows => threads::share(rows, part, row_parts),
        // Equally many entries for all, since a few rows may hold most of them.
        _ => sparse.rows_before(threads::share(sparse.entries(), part, row_parts)),
    };
    let col_cut = |part| (threads::share(grains, part, col_parts) * Strategy::<T>::GRAIN).min(cols);
    let scratch = (Purpose::Task, strategy.scratch_bytes(problem));
    threads::spread(threads, row_parts * col_parts, scratch, &|part, room| {
        let (row, col) = (part / col_parts, part % col_parts);
        let (rows, cols) = (row_cut(row)..row_cut(row + 1), col_cut(col)..col_cut(col + 1));
        if !rows.is_empty() {
            // SAFETY: settings name only an instruction set that the processor has. The cuts
            // never fall or pass the output's edge, so the parts lie apart in it; each is run once.
            unsafe { strategy.run(problem, rows, cols, room) }
        }
    })
}
