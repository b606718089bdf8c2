//! The argument order and the zero scalars. `clients/arrays` compares with the original at large.

#[test]
fn sizes_come_as_m_k_n_and_the_row_stride_first() {
    // A is 1x3 and read backwards; B is 3x2 and column-major; C is new, with a gap.
    let (a, b) = ([3.0, 2.0, 1.0], [1.0, 2.0, 3.0, 4.0, 5.0, 6.0]);
    let mut out = [f64::NAN, -1.0, f64::NAN];
    let (a, b, c) = (a.as_ptr().wrapping_add(2), b.as_ptr(), out.as_mut_ptr());
    // SAFETY: the strides stay within the arrays.
    unsafe { matrixmultiply::dgemm(1, 3, 2, 2.0, a, 0, -1, b, 1, 3, 0.0, c, 9, 2) };
    assert_eq!(out, [28.0, -1.0, 64.0]);
}

#[test]
fn factors_are_not_read_with_alpha_zero() {
    let (nan, mut c) = (f32::NAN, 4.0);
    // SAFETY: each matrix is one element.
    unsafe { matrixmultiply::sgemm(1, 1, 1, 0.0, &nan, 1, 1, &nan, 1, 1, 2.0, &mut c, 1, 1) };
    assert_eq!(c, 8.0);
}

#[cfg(feature = "cgemm")]
#[test]
fn complex_numbers_are_pairs_with_the_real_part_first() {
    use matrixmultiply::{CGemmOption::Standard, zgemm};

    let (alpha, a, b, beta, mut c) = ([0.0, 1.0], [1.0, 2.0], [3.0, 4.0], [2.0, 1.0], [7.0, 0.0]);
    // SAFETY: each matrix is one element.
    unsafe { zgemm(Standard, Standard, 1, 1, 1, alpha, &a, 1, 1, &b, 1, 1, beta, &mut c, 1, 1) };
    // i (-5 + 10i) + (14 + 7i)
    assert_eq!(c, [4.0, 2.0]);
}
