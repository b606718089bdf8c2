//! The loops over the blocks of a sparse product.

use core::ops::Range;

use super::{
    Block,
    long::Totals,
    panel, plain,
    select::{Loops, STREAMED_ROWS, Strategy},
};
use crate::{
    number::{Number, Stored},
    parallel::scratch::{Room, bytes_for, pitch},
    problem::{blocks, sparse::SparseProblem},
};

impl<T: Stored<Wide: Stored<Wide = T::Wide>>> Strategy<T> {
    /// The scratch memory of a task, whichever rectangle of the output it has.
    pub fn scratch_bytes(&self, problem: &SparseProblem<'_, T>) -> usize {
        if problem.lacks_product() { 0 } else { bytes_for::<T::Wide, 3>(self.buffer_lens(problem)) }
    }

    /// The rows of `D` that are taken at a time.
    fn depth_block(&self, problem: &SparseProblem<'_, T>) -> usize {
        let depth = problem.sparse.shape()[usize::from(!problem.scatters)];
        self.skipping.unwrap_or(if problem.scatters && self.packs { STREAMED_ROWS } else { depth })
    }

    /// The elements in the panel of `D`, in the panel of the sums, and in the totals of long sums.
    fn buffer_lens(&self, problem: &SparseProblem<'_, T>) -> [usize; 3] {
        [
            (self.packs, self.depth_block(problem)),
            (self.stages, self.block[0]),
            (true, self.long_sums.rows.len()),
        ]
        .map(|(needed, rows)| if needed { rows * pitch::<T::Wide>(self.block[1]) } else { 0 })
    }

    /// Computes `rows` by `cols` of the output.
    ///
    /// # Safety
    /// This strategy must have been chosen for `problem`, with an instruction set that the
    /// processor has. The rectangle must lie in the output, and be touched by no other thread.
    pub unsafe fn run(
        &self,
        problem: &SparseProblem<'_, T>,
        rows: Range<usize>,
        cols: Range<usize>,
        mut room: Room<'_>,
    ) {
        let SparseProblem { sparse, scatters, alpha, beta, .. } = *problem;
        if problem.lacks_product() {
            let out = problem.out.starting_at(rows.start, cols.start);
            // SAFETY: the caller's promise.
            return unsafe { panel::scale(out, [rows.len(), cols.len()], beta) };
        }
        let depth = sparse.shape()[usize::from(!scatters)];
        let depth_block = self.depth_block(problem);
        let [packed, staged, totals] = room.carve::<T::Wide, 3>(self.buffer_lens(problem));

        for cols in blocks(cols, self.block[1], 0) {
            let width = cols.len();
            let [dense, out] =
                [problem.dense.starting_at(0, cols.start), problem.out.starting_at(0, cols.start)];
            let mut in_panel = 0..0;
            for rows in blocks(rows.clone(), self.block[0], 0) {
                let (corner, shape) = (out.starting_at(rows.start, 0), [rows.len(), width]);
                let mut block = Block {
                    sparse,
                    scatters,
                    lines: rows.clone(),
                    entries: 0..sparse.entries(),
                    window: rows.clone(),
                    width,
                    out: if self.stages {
                        panel::holding(staged, rows.start, width)
                    } else {
                        out.cast()
                    },
                    alpha,
                    beta,
                };
                // SAFETY: the block lies in the caller's rectangle, and each panel has room for a
                // block. A matrix that bypasses its panel is cast only if `T` is its own wide type,
                // and meets a vector kernel only if its rows are contiguous.
                unsafe {
                    if self.stages && beta != Number::ZERO {
                        panel::pack(self.isa, corner, staged, shape);
                    }
                    if scatters {
                        panel::scale(block.out.starting_at(rows.start, 0), shape, beta);
                    }
                    let totals = Totals {
                        rows: self.long_sums.within(&rows),
                        out: block.out,
                        totals,
                        width,
                    };
                    totals.start();
                    let mut next = 0;
                    loop {
                        if self.skipping.is_some() {
                            next = sparse.first_occupied(next..depth);
                        }
                        let lines = next..next + depth_block.min(depth - next);
                        if lines.is_empty() {
                            break;
                        }
                        next = lines.end;
                        if self.packs && in_panel != lines {
                            let from = dense.starting_at(lines.start, 0);
                            panel::pack(self.isa, from, packed, [lines.len(), width]);
                            in_panel = lines.clone();
                        }
                        let apply = |block: &Block<'_, T>| match self.loops {
                            Loops::PlainByRows => plain::by_rows(block, dense),
                            Loops::PlainByColumns => plain::by_columns(block, dense),
                            Loops::Vector(kernel) if !self.packs => kernel(block, dense.cast()),
                            Loops::Vector(kernel) => {
                                kernel(block, panel::holding(packed, lines.start, width))
                            }
                        };
                        if scatters {
                            block.lines = lines.clone();
                            self.carry_partial_sums(&mut block, &totals, apply);
                        }
                        apply(&block);
                    }
                    totals.finish();
                    if self.stages {
                        panel::unpack(self.isa, staged, corner, shape);
                    }
                }
            }
        }
    }

    /// Applies a scatter's block up to the end of each partial sum in it, and carries the long
    /// sums there. The rest is left in the block.
    ///
    /// # Safety
    /// As [`Totals::carry`].
    unsafe fn carry_partial_sums(
        &self,
        block: &mut Block<'_, T>,
        totals: &Totals<'_, T::Wide>,
        apply: impl Fn(&Block<'_, T>),
    ) {
        if totals.rows.is_empty() {
            return;
        }
        let (entries, all) = (self.long_sums.entries, block.sparse.entries_of(&block.lines));
        for end in ((all.start + 1).next_multiple_of(entries)..=all.end).step_by(entries) {
            // The last of these rows may go on in the next partial sum.
            let rows = block.sparse.rows_before(end);
            apply(&Block {
                lines: block.lines.start..rows,
                entries: block.entries.start..end,
                ..block.clone()
            });
            // SAFETY: the conditions are the same.
            unsafe { totals.carry() };
            (block.lines.start, block.entries.start) = (rows - 1, end);
        }
    }
}
