//! Exhaustive sweeps of small sizes, with every operand hard against an unreadable page: a load or
//! a store that passes either end of a buffer ends the process.

use crate::harness::{
    Array, Case, DENSE, Dice, Entry, F32, F64, Form, Size, calls, check_at_every_size, check_calls,
    check_in_turn,
};

const SCALARS: [(f64, f64); 4] = [(1.0, 0.0), (1.0, 1.0), (2.0, 0.0), (-3.0, 2.0)];

fn cube(lens: &[usize]) -> impl Iterator<Item = [usize; 3]> {
    lens.iter()
        .flat_map(move |&m| lens.iter().flat_map(move |&n| lens.iter().map(move |&k| [m, n, k])))
}

/// Each of the eight ways to transpose three dense operands.
fn transposes() -> impl Iterator<Item = [Form; 3]> {
    cube(&[0, 1]).map(|bits| bits.map(|bit| [Form::Dense, Form::Transposed][bit]))
}

fn check_floats(case: Case, entry: Entry) {
    check_calls(&case.exact().fenced(), &[&F32, &F64], &calls(&[entry]));
}

/// A kernel that holds several items in a vector has a remainder for most counts.
#[test]
fn tiny_dense_batches_of_every_count() {
    for [m, n, k] in cube(&[1, 2, 3, 4]) {
        for items in (1..=17).chain([31, 32, 33]) {
            check_floats(Case::batch([items, m, n, k], DENSE), Entry::WriteTo);
        }
    }
}

#[test]
fn tiny_batches_with_every_transpose_and_scalar() {
    let mut dice = Dice::new(0);
    for [m, n, k] in cube(&[1, 2, 3, 4]) {
        for forms in transposes() {
            for (alpha, beta) in SCALARS {
                let case = Case::batch([dice.pick(&[3, 7, 13, 19]), m, n, k], forms);
                let entry = dice.pick(&[Entry::WriteTo, Entry::Plan, Entry::BlasGrouped]);
                check_floats(case.scaled(alpha, beta), entry);
            }
        }
    }
}

#[test]
fn small_dense_batches_of_every_shape() {
    let mut dice = Dice::new(0);
    for [m, n, k] in cube(&[1, 2, 3, 4, 5, 6, 7, 8, 9, 12, 16]) {
        check_floats(Case::batch([11, m, n, k], DENSE), Entry::WriteTo);
        let forms = [(); 3].map(|()| dice.pick(&[Form::Dense, Form::Transposed]));
        let (alpha, beta) = dice.pick(&SCALARS);
        let case = Case::batch([dice.pick(&[1, 2, 3, 5]), m, n, k], forms).scaled(alpha, beta);
        check_floats(case, dice.pick(&[Entry::Plan, Entry::BlasStrided]));
    }
}

/// A thread keeps the kernel calls of its last small products. Each must serve only its own.
#[test]
fn small_products_that_differ_in_one_respect_follow_each_other() {
    let scalars =
        [(1.0, 0.0), (2.0, 0.0), (3.0, 0.0), (3.0, 1.0), (3.0, -2.0), (0.0, -2.0), (1.0, 0.0)];
    for [m, n, k] in cube(&[1, 2, 3, 17]) {
        for call in calls(&[Entry::Raw, Entry::Blas]) {
            for forms in transposes().chain([[Form::Padded; 3]]) {
                for (alpha, beta) in scalars {
                    let case = Case::shaped([&[m, k], &[k, n], &[m, n]], forms).scaled(alpha, beta);
                    check_calls(&case.exact().fenced(), &[&F32], &[call]);
                }
            }
        }
    }
}

/// What a kernel for dense items must either handle or decline.
#[test]
fn tiny_batches_that_are_almost_dense() {
    for (turn, [m, n, k]) in cube(&[1, 2, 3, 4, 8]).enumerate() {
        let size = [11, m, n, k];
        let dense = || Case::batch(size, DENSE);
        let respaced = |operand: usize, change: fn(isize) -> isize| {
            let Case { a, b, out, .. } = dense();
            let mut arrays = [a, b, out];
            let array = &mut arrays[operand];
            array.strides[0] = change(array.strides[0]);
            *array = Array::strided(&array.shape, &array.strides);
            let [a, b, out] = arrays;
            Case::new(a, b, out)
        };
        let mut cases = vec![
            respaced(0, |_| 0),
            respaced(1, |_| 0),
            dense().with_relu(),
            dense().with_bias(&[n], Form::Dense),
            dense().with_bias(&[11, m, n], Form::Dense),
            dense().with_input(&[11, m, n], Form::Dense).scaled(1.0, 1.0),
            dense().with_input(&[m, n], Form::Transposed).scaled(2.0, -1.0),
        ];
        for operand in 0..3 {
            cases.extend([respaced(operand, |step| step + 1), respaced(operand, |step| -step)]);
        }
        for case in cases {
            let entry = [Entry::WriteTo, Entry::Plan][turn % 2];
            check_floats(case, entry);
        }
    }
}

/// Runs `size` of each length up to past two of the widest tiles, with each operand transposed
/// or not, and with the addends that are read by the vector.
fn every_length(longest: usize, sizes: fn(usize) -> [Size; 3]) {
    let mut dice = Dice::new(longest as u64);
    for (turn, size @ [items, m, n, _]) in (1..=longest).flat_map(sizes).enumerate() {
        for [a, b, _] in transposes().step_by(2) {
            let forms = [a, b, dice.pick(&[Form::Dense, Form::Dense, Form::Padded])];
            let case = match dice.below(4) {
                0 => Case::batch(size, forms),
                1 => Case::batch(size, forms).scaled(2.0, -1.0),
                2 => Case::layer(size, forms).with_bias(&[n], Form::Dense).with_relu(),
                _ => Case::layer(size, forms)
                    .with_input(&[items, m, n], Form::Dense)
                    .scaled(1.0, 1.0),
            };
            check_in_turn(&case.exact().fenced(), turn + dice.below(1 << 16));
        }
    }
}

#[test]
fn every_width() {
    every_length(135, |n| [[2, 1, n, 5], [2, 7, n, 3], [1, 2, n, 19]]);
}

#[test]
fn every_height() {
    every_length(50, |m| [[2, m, 1, 18], [2, m, 7, 5], [1, m, 35, 9]]);
}

#[test]
fn every_depth() {
    every_length(70, |k| [[2, 1, 1, k], [2, 2, 5, k], [1, 9, 18, k]]);
}

/// B no longer fits the first-level cache, so it is packed or streamed up to its last column.
#[test]
fn every_width_of_a_large_b() {
    let mut dice = Dice::new(0);
    for n in 64..=97 {
        for (m, b) in [(3, Form::Dense), (10, Form::Dense), (20, Form::Transposed)] {
            let case = Case::layer([1, m, n, 131], [Form::Dense, b, Form::Dense]);
            check_in_turn(&case.scaled(1.0, 1.0).exact().fenced(), dice.below(1 << 16));
        }
    }
}

#[test]
fn blocked_products_with_every_transpose() {
    for forms in transposes().step_by(2) {
        check_at_every_size(|size| Case::batch(size, forms).scaled(1.0, 1.0).fenced());
    }
}
