//! Plain loops that need no scratch memory, for a product that has none and cannot be refused.

use crate::{
    gemm::epilogue::{Pass, Sums},
    number::{Number, Stored},
    options::Isa,
    problem::{Part, Pointers, Problem, Runs, Source, advance, blocks},
};

/// The columns that are summed side by side.
const COLS: usize = 32;

/// Computes all of the output.
///
/// # Safety
/// `source` must be valid for `problem`, whose B is not packed.
#[cold]
pub(crate) unsafe fn run<A, B, Out>(problem: &Problem<Out::Wide>, source: &Source<A, B, Out>)
where
    A: Stored<Wide = Out::Wide>,
    B: Stored<Wide = Out::Wide>,
    Out: Stored,
{
    // SAFETY: the conditions are the same.
    unsafe { run_part(problem, source, Part::whole(problem)) }
}

/// # Safety
/// As [`run`], for a part of the output that is ours.
#[cold]
pub(crate) unsafe fn run_part<A, B, Out>(
    problem: &Problem<Out::Wide>,
    source: &Source<A, B, Out>,
    part: Part,
) where
    A: Stored<Wide = Out::Wide>,
    B: Stored<Wide = Out::Wide>,
    Out: Stored,
{
    let (Problem { rows, cols, epilogue, .. }, [m, n]) = (problem, part.shape());
    // SAFETY: each stretch lies in a row of one of the items.
    unsafe {
        for item in Runs::new(problem, source, part).items() {
            for at in (0..m).map(|row| item.advanced(&rows.strides, row)) {
                for stretch in blocks(0..n, COLS, 0) {
                    let at = at.advanced(&cols.strides, stretch.start);
                    let mut sums =
                        (!problem.lacks_product()).then(|| sum(problem, at, stretch.len()));
                    let sums = sums
                        .as_mut()
                        .map_or(Sums::None, |sums| Sums::Apart(sums.as_mut_ptr(), [0; 2]));
                    Pass::new(problem, *epilogue, 1, [1, stretch.len()]).run(
                        Isa::Portable,
                        sums,
                        at,
                    );
                }
            }
        }
    }
}

/// The sums of `cols` elements of a row, in blocks that are no more than each has terms.
///
/// # Safety
/// The factors at `at` must have that row and those columns.
unsafe fn sum<A, B, Out>(
    problem: &Problem<Out::Wide>,
    at: Pointers<A, B, Out>,
    cols: usize,
) -> [Out::Wide; COLS]
where
    A: Stored<Wide = Out::Wide>,
    B: Stored<Wide = Out::Wide>,
    Out: Stored,
{
    let Problem { depth, summed, conjugate_a, conjugate_b, .. } = *problem;
    let read = |value: Out::Wide, conjugates| if conjugates { value.conjugate() } else { value };
    let (terms, mut totals) = (depth.len.saturating_mul(summed.len), [Out::Wide::ZERO; COLS]);
    for block in blocks(0..terms, terms.isqrt(), 0) {
        let mut sums = [Out::Wide::ZERO; COLS];
        for term in block {
            let at = at
                .advanced(&summed.strides, term / depth.len)
                .advanced(&depth.strides, term % depth.len);
            for (col, sum) in sums[..cols].iter_mut().enumerate() {
                // SAFETY: both are factors of this term.
                let (a, b) = unsafe { (*at.a, *advance(at.b, problem.cols.strides.b, col)) };
                *sum = sum.plus(read(a.widen(), conjugate_a).times(read(b.widen(), conjugate_b)));
            }
        }
        totals.iter_mut().zip(sums).for_each(|(total, sum)| *total = total.plus(sum));
    }
    totals
}
