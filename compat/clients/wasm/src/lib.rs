//! Products on the original `gemm` and on the stand-in, for `race.mjs` to time.

use std::sync::Mutex;

/// A, B and C, of small whole numbers, so that both crates must agree exactly.
type Matrices<T> = Mutex<[Vec<T>; 3]>;

static SINGLE: Matrices<f32> = Mutex::new([const { Vec::new() }; 3]);
static DOUBLE: Matrices<f64> = Mutex::new([const { Vec::new() }; 3]);

#[unsafe(no_mangle)]
extern "C" fn prepare(m: usize, n: usize, k: usize) {
    fn filled<T: From<i8>>(len: usize) -> Vec<T> {
        (0..len).map(|index| T::from((index % 1009 * 7919 % 1013 % 7) as i8 - 3)).collect()
    }
    let lens = [m * k, k * n, m * n];
    *SINGLE.lock().unwrap() = lens.map(filled);
    *DOUBLE.lock().unwrap() = lens.map(filled);
}

/// Computes the prepared row-major product `repeats` times.
#[unsafe(no_mangle)]
extern "C" fn multiply(
    on_stand_in: bool,
    is_double: bool,
    is_transposed: bool,
    m: usize,
    n: usize,
    k: usize,
    repeats: usize,
) {
    let product = Product { on_stand_in, is_transposed, size: [m, n, k], repeats };
    if is_double { product.run(&DOUBLE) } else { product.run(&SINGLE) }
}

/// A sum over both outputs in which each place has its own weight.
#[unsafe(no_mangle)]
extern "C" fn checksum() -> f64 {
    fn weighted<T: Copy + Into<f64>>(matrices: &Matrices<T>) -> f64 {
        let [_, _, c] = &*matrices.lock().unwrap();
        c.iter().zip(1..).map(|(&value, place)| value.into() * f64::from(place)).sum()
    }
    weighted(&SINGLE) + weighted(&DOUBLE)
}

struct Product {
    on_stand_in: bool,
    is_transposed: bool,
    size: [usize; 3],
    repeats: usize,
}

impl Product {
    fn run<T: From<i8> + 'static>(self, matrices: &Matrices<T>) {
        let ([m, n, k], [a, b, c]) = (self.size, &mut *matrices.lock().unwrap());
        assert_eq!([a.len(), b.len(), c.len()], [m * k, k * n, m * n]);
        let [b_col, b_row] = if self.is_transposed { [k as isize, 1] } else { [1, n as isize] };
        #[rustfmt::skip]
        macro_rules! call {
            ($gemm:ident) => {
                $gemm::gemm(
                    m, n, k, c.as_mut_ptr(), 1, n as isize, false, a.as_ptr(), 1, k as isize,
                    b.as_ptr(), b_col, b_row, T::from(0), T::from(1), false, false, false,
                    $gemm::Parallelism::None,
                )
            };
        }
        for _ in 0..self.repeats {
            // SAFETY: the matrices have these sizes, and no gaps.
            unsafe { if self.on_stand_in { call!(stand_in) } else { call!(original) } }
        }
    }
}
