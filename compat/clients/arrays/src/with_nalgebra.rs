//! nalgebra, which calls `matrixmultiply` for real dynamic matrices with every side above five.

use nalgebra::{DMatrix, RealField};

use crate::{Number, show};

pub fn products<T: Number + RealField>([m, k, n]: [usize; 3]) {
    let case = format!("nalgebra {m}x{k}x{n}");
    let matrix = |rows, cols| DMatrix::from_fn(rows, cols, |i, j| T::sample(i * 31 + j * 7));
    let (a, b) = (matrix(m, k), matrix(k, n));
    show(format!("{case}, product"), &(&a * &b));

    let (wide, mut c) = (matrix(m + 2, 3 * k + 3), matrix(3 * m + 3, n + 2));
    // No steps between A's rows: nalgebra 0.35's own loop for small products overruns with them.
    let a = wide.view_with_steps((1, 1), (m, k), (0, 2));
    let (alpha, beta) = (<T as Number>::new(2, 0), <T as Number>::new(-3, 0));
    c.view_with_steps_mut((0, 1), (m, n), (2, 0)).gemm(alpha, &a, &b, beta);
    show(format!("{case}, views"), &c);
}
