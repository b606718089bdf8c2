//! ndarray, which calls `matrixmultiply` for real and complex elements.

use ndarray::{Array2, Axis, ShapeBuilder, linalg::general_mat_mul, s};

use crate::{Number, show};

pub const LAYOUTS: usize = 4;

/// A matrix in one of the `LAYOUTS`: row-major, column-major, reversed, or reversed with gaps.
pub fn matrix<T: Number>(rows: usize, cols: usize, layout: usize) -> Array2<T> {
    let value = |(row, col)| T::sample(row * 31 + col * 7 + layout);
    match layout % LAYOUTS {
        0 => Array2::from_shape_fn((rows, cols), value),
        1 => Array2::from_shape_fn((rows, cols).f(), value),
        2 => Array2::from_shape_fn((rows, cols), value).slice_move(s![..;-1, ..;-1]),
        _ => Array2::from_shape_fn((2 * rows, 3 * cols).f(), value).slice_move(s![..;2, ..;-3]),
    }
}

pub fn products<T: Number>([m, k, n]: [usize; 3]) {
    for layout in 0..LAYOUTS {
        let case = format!("ndarray {m}x{k}x{n}, layout {layout}");
        let (a, b) = (matrix::<T>(m, k, layout), matrix::<T>(k, n, layout + 1));
        show(format!("{case}, dot"), &a.dot(&b));

        let mut c = matrix::<T>(m, n, layout + 2);
        general_mat_mul(T::new(2, -1), &a, &b, T::new(-3, 2), &mut c);
        show(format!("{case}, scaled"), &c);

        if m > 0 {
            let row = a.index_axis(Axis(0), 0);
            show(format!("{case}, broadcast"), &row.broadcast((3, k)).unwrap().dot(&b));
        }
    }
}
