//! Prints products by ndarray, nalgebra and gemm, one a line. The inputs are small integers, so
//! every correct implementation prints the same text.

mod gemm_versions;
mod with_nalgebra;
mod with_ndarray;

use std::fmt::Display;

use ndarray::LinalgScalar;
use num_complex::{Complex32, Complex64};

/// m, k and n.
const SHAPES: [[usize; 3]; 8] = [
    [0, 3, 2],
    [3, 0, 2],
    [1, 1, 1],
    [2, 3, 4],
    [1, 40, 17],
    [19, 33, 1],
    [13, 9, 22],
    [70, 131, 45],
];

trait Number: LinalgScalar + Display {
    /// Real types drop the imaginary part.
    fn new(re: i8, im: i8) -> Self;

    /// The `index`-th of a sequence of values with parts from -2 to 2.
    fn sample(index: usize) -> Self {
        let part = |modulus| (index * index % modulus % 5) as i8 - 2;
        Self::new(part(1009), part(997))
    }
}

macro_rules! numbers {
    ($($type:ty: $new:expr;)+) => {$(
        impl Number for $type {
            fn new(re: i8, im: i8) -> Self {
                $new(f32::from(re), f32::from(im))
            }
        }
    )+};
}

numbers! {
    f32: |re, _| re;
    f64: |re, _| f64::from(re);
    gemm::f16: |re, _| gemm::f16::from_f32(re);
    Complex32: Complex32::new;
    Complex64: |re, im| Complex64::new(f64::from(re), f64::from(im));
}

fn show<'a, T: Number>(case: impl Display, values: impl IntoIterator<Item = &'a T>) {
    // Adding zero takes the sign off a zero, which no library specifies.
    let values: Vec<_> = values.into_iter().map(|&value| (value + T::zero()).to_string()).collect();
    println!("{} {case}: {}", std::any::type_name::<T>(), values.join(" "));
}

fn main() {
    for shape in SHAPES {
        with_ndarray::products::<f32>(shape);
        with_ndarray::products::<f64>(shape);
        with_ndarray::products::<Complex32>(shape);
        with_ndarray::products::<Complex64>(shape);
        with_nalgebra::products::<f32>(shape);
        with_nalgebra::products::<f64>(shape);
    }
    gemm_versions::print();
}
