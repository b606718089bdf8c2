//! The driver for a small output and a long k on several threads. Each piece of the sums is a task
//! with a buffer of its own. They are then added in turn, as the staged driver adds them on one
//! thread, so the bits are the same.

use super::{
    Spread,
    blocked::{self, Blocked},
    staged::add_rows,
};
use crate::{
    backend::{
        epilogue::{Pass, Sums},
        native::{
            family::{Factor, Family},
            kernel::KernelArgs,
            scratch::{Purpose, Scratch, bytes_for, pitch},
            strategy::Strategy,
        },
    },
    heap::NoMemory,
    problem::{Pointers, Problem},
    simd::CACHE_LINE,
};

/// # Safety
/// As [`super::run_in_pieces`], for the one item `at`. The kernels read B as `Read`.
pub(super) unsafe fn run<F: Family, Read: Factor<Wide = F::Sum>>(
    strategy: &Strategy,
    problem: &Problem<F::Sum>,
    at: Pointers<F::A, F::B, F::Out>,
    spread: Spread<'_>,
) -> Result<(), NoMemory> {
    let (shape @ [rows, cols], summation) = (problem.shape(), strategy.summation);
    let row = pitch::<F::Sum>(cols);
    // No two threads write one cache line.
    let len = (rows * row).next_multiple_of(CACHE_LINE / size_of::<F::Sum>());
    let pieces = summation.blocks(problem).div_ceil(summation.blocks_per_piece);
    let mut scratch = Scratch::take(Purpose::PartialSums, bytes_for::<F::Sum, 1>([pieces * len]))?;
    let [sums] = scratch.room().carve::<F::Sum, 1>([pieces * len]);

    let args = KernelArgs::new(problem, strategy.prefetch).into_scratch([len, row]);
    let first = &Pointers::in_place(at.a, at.b, sums);
    spread(
        pieces,
        bytes_for::<F::Sum, 2>(blocked::copy_lens::<F>(strategy, shape)),
        &|piece, mut room| {
            let start = piece * summation.blocks_per_piece;
            let terms = start..start + summation.blocks_per_piece;
            let at =
                Pointers::in_place(first.a, first.b, first.c.wrapping_add(piece * len).cast_mut());
            // SAFETY: the piece has terms, and its buffer holds the item and is no other task's.
            unsafe {
                Blocked::<F, Read>::new(strategy, problem, args, shape, &mut room)
                    .run(at, 1, shape, terms)
            };
        },
    )?;
    // SAFETY: the tasks have ended, and each wrote all rows of its buffer.
    unsafe {
        for piece in 1..pieces {
            add_rows(sums, sums.add(piece * len), shape, row);
        }
        let pass = Pass::new(problem, problem.epilogue, 1, shape);
        pass.run(strategy.isa, Sums::Apart(sums, [len, row]), at);
    }
    Ok(())
}
