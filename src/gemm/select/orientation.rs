//! When a product is faster as `C' = B' A'`, although the rows of that output are not contiguous.

use super::blocks::ROW_BLOCK;
use crate::{
    gemm::family::Kernels,
    machine::Machine,
    number::{Number, Stored},
    problem::Problem,
    simd::CACHE_LINE,
};

/// With this many terms for each column, whole vectors repay staging a C of very short rows.
const STAGED_TERMS: usize = 8;
const FEWEST_STAGED_TERMS: usize = 2 * STAGED_TERMS;
/// With so many elements in A, they repay setting that up.
const STAGED_ELEMENTS: usize = 4096;
/// With this many terms for each column, dot products repay a copy of B and their sums across the lanes.
const DOTTED_TERMS: usize = 20;
/// From this k on, staging a C of few rows costs less than turning B.
const TURNED_DEPTH: usize = 256;
/// From this k on, staging any C counts for little beside the factors.
const LONG_DEPTH: usize = 640;
/// Up to this many rows, dot products in quads read a transposed B as fast as anything.
const QUAD_ROWS: usize = 24;

/// Many rows times so few columns are faster as dot products, in vectors of so many `lanes`.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn is_dotted([m, n, k]: [usize; 3], lanes: usize) -> bool {
    n <= lanes / 2 && k >= DOTTED_TERMS * n && m >= if 4 * n <= lanes { 16 } else { 32 }
}

/// For the widest `kernels`. If the problem `is_uniform`, its factors need no widening.
#[cfg_attr(optimised, inline(always))]
pub(crate) fn is_better_transposed<W: Number + Stored>(
    problem: &Problem<W>,
    kernels: &Kernels<W>,
    is_uniform: bool,
    machine: &Machine,
) -> bool {
    if problem.depth.len < FEWEST_STAGED_TERMS || problem.keeps_b() {
        return false;
    }
    let ([m, n], k, lanes) = (problem.shape(), problem.depth.len, kernels.lanes);
    let (b_has_rows, b_has_columns) = (problem.cols.strides.b == 1, problem.depth.strides.b == 1);
    let (is_long, is_wide) = (k >= LONG_DEPTH && is_uniform, lanes * size_of::<W>() == 64);
    let is_long_sum = is_long && m.max(n) <= ROW_BLOCK;
    // Beside a slow L3, a pass that only copies the large factor costs more than staging C does.
    let copying_waits = is_long && is_wide && machine.has_slow_l3 && !W::IS_COMPLEX;
    if copying_waits && b_has_columns && (QUAD_ROWS + 1..=ROW_BLOCK).contains(&m) && n >= 4 * m {
        return true;
    }
    // If A lies in columns, tiles take them as rows. A B in columns then needs no copy either.
    if problem.depth.strides.a != 1 {
        let is_narrow = n <= lanes * 3 / 8
            && m >= lanes
            && k >= STAGED_TERMS * n.max(2)
            && m.saturating_mul(k) >= STAGED_ELEMENTS;
        let fills_lanes = m > 12 || (m >= 4 && n <= 2 * m) || (is_long_sum && m >= lanes / 2);
        // A panel of less than a cache line is slow to read in place.
        let saves_a_copy = (k >= TURNED_DEPTH && is_uniform && m <= ROW_BLOCK)
            && (b_has_columns && fills_lanes && kernels.width() * size_of::<W>() >= CACHE_LINE);
        // A quarter of the lanes would be empty, and the item is too long for a generated kernel to turn.
        let wastes_lanes = is_long && m >= 4 * lanes && 4 * n <= 3 * n.next_multiple_of(lanes);
        return problem.rows.strides.a == 1 && (is_narrow || saves_a_copy || wastes_lanes);
    }
    // If it lies in rows, dot products take them, and it fills every lane.
    if copying_waits && m > ROW_BLOCK && m >= 8 * n && (2..=lanes * 3 / 2).contains(&n) {
        return true;
    }
    // A B in rows is copied for that, which costs more than wide tiles lose if they are half full. With
    // one or two rows, a tile would wait on its own sums.
    let tiles_suffice =
        b_has_rows && is_wide && is_long_sum && (n > lanes / 2 || (m <= 2 && lanes < 16));
    let pays = m / 2 >= n || (m <= 2 && n <= lanes * 3 / 8 && b_has_rows);
    let is_deep = k >= 16 * lanes || is_dotted([m, n, k], lanes);
    is_deep && (2..=lanes * 3 / 4).contains(&n) && pays && !tiles_suffice
}
