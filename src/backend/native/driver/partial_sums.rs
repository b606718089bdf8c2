//! The driver for a small output and a long k on several threads. Each partial sum of each item has
//! a matrix of its own. They are then added in turn, as the staged driver adds them on one thread,
//! so the bits are the same.

use core::ops::Range;

use super::{blocked::Blocked, staged::add_rows};
use crate::{
    backend::{
        epilogue::{Pass, Sums},
        native::{
            SourceOf,
            family::{Factor, Family},
            kernel::KernelArgs,
            strategy::Strategy,
        },
    },
    parallel::scratch::{Room, pitch},
    problem::{Part, Pointers, Problem, Runs},
    simd::CACHE_LINE,
};

type PointersOf<F> = Pointers<<F as Family>::A, <F as Family>::B, <F as Family>::Out>;

/// Where the matrices lie: by item, then by partial sum. All is in elements.
#[derive(Clone, Copy)]
pub(super) struct Matrices {
    count: usize,
    len: usize,
    pitch: usize,
}

impl Matrices {
    /// For outputs of `rows` by `cols`.
    pub fn new<W>(strategy: &Strategy, problem: &Problem<W>, [rows, cols]: [usize; 2]) -> Self {
        // No two of them share a cache line.
        let len = (rows * pitch::<W>(cols)).next_multiple_of(CACHE_LINE / size_of::<W>());
        Self { count: strategy.partial_sums(problem), len, pitch: pitch::<W>(cols) }
    }

    /// Of one item.
    pub fn len(&self) -> usize {
        self.count * self.len
    }

    /// The corner of `part` in each of its items, and in the first partial sum of that item.
    ///
    /// # Safety
    /// As [`Runs::new`].
    unsafe fn items<'a, F: Family>(
        self,
        problem: &'a Problem<F::Sum>,
        source: &'a SourceOf<F>,
        part: &Part,
        first: *mut F::Sum,
    ) -> impl Iterator<Item = (PointersOf<F>, *mut F::Sum)> + use<'a, F> {
        let corner = first.wrapping_add(part.rows.start * self.pitch + part.cols.start);
        // SAFETY: the conditions are the same.
        let items = unsafe { Runs::new(problem, source, part.clone()) }.items();
        items.zip(part.items.clone().map(move |item| corner.wrapping_add(item * self.len())))
    }
}

/// Forms some partial `sums` of `part`, in the matrices that start at `first`.
///
/// # Safety
/// As [`Strategy::run`]. The matrices must have room for all items, and these sums of this part must
/// be ours alone. The kernels read B as `Read`.
pub(super) unsafe fn form<F: Family, Read: Factor<Wide = F::Sum>>(
    strategy: &Strategy,
    (problem, source): (&Problem<F::Sum>, &SourceOf<F>),
    (part, sums): (Part, Range<usize>),
    first: *mut F::Sum,
    mut room: Room<'_>,
) {
    let (matrices, blocks) =
        (Matrices::new(strategy, problem, problem.shape()), strategy.summation.blocks_per_piece);
    let args =
        KernelArgs::new(problem, strategy.prefetch).into_scratch([matrices.len, matrices.pitch]);
    let mut driver = Blocked::<F, Read>::new(strategy, problem, args, part.shape(), &mut room);
    // SAFETY: each partial sum has terms, and its matrix holds the part.
    unsafe {
        for (at, corner) in matrices.items::<F>(problem, source, &part, first) {
            for sum in sums.clone() {
                let at = Pointers::in_place(at.a, at.b, corner.add(sum * matrices.len));
                driver.run(at, 1, part.shape(), sum * blocks..(sum + 1) * blocks);
            }
        }
    }
}

/// Adds up all partial sums of `part`, and gives them their epilogue.
///
/// # Safety
/// As [`form`], once all have been formed.
pub(super) unsafe fn merge<F: Family>(
    strategy: &Strategy,
    (problem, source): (&Problem<F::Sum>, &SourceOf<F>),
    part: Part,
    first: *mut F::Sum,
) {
    let matrices @ Matrices { count, len, pitch } =
        Matrices::new(strategy, problem, problem.shape());
    // SAFETY: each matrix has been written in all of the part.
    unsafe {
        for (at, total) in matrices.items::<F>(problem, source, &part, first) {
            (1..count).for_each(|sum| add_rows(total, total.add(sum * len), part.shape(), pitch));
            let pass = Pass::new(problem, problem.epilogue, 1, part.shape());
            pass.run(strategy.isa, Sums::Apart(total, [len, pitch]), at);
        }
    }
}
