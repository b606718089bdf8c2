//! The conventions that differ from BLAS's. `clients/arrays` compares with the original at large.

use gemm::{Parallelism, c32, c64};

/// A matrix with `blocks` copies of the 2x2 `block` along its diagonal.
fn diagonal<T: Copy>(blocks: usize, block: [i16; 4], element: impl Fn(i16) -> T) -> Vec<T> {
    let size = 2 * blocks;
    let at = |row: usize, col: usize| match row / 2 == col / 2 {
        true => block[row % 2 * 2 + col % 2],
        false => 0,
    };
    (0..size * size).map(|index| element(at(index / size, index % size))).collect()
}

/// For square row-major matrices. `conj` is for `dst`, `lhs` and `rhs`.
fn multiply<T: 'static>(
    (dst, read_dst): (&mut [T], bool),
    [lhs, rhs]: [&[T]; 2],
    [alpha, beta]: [T; 2],
    conj: [bool; 3],
) {
    assert!(lhs.len() == dst.len() && rhs.len() == dst.len());
    let n = dst.len().isqrt();
    let (dst, lhs, rhs, ld) = (dst.as_mut_ptr(), lhs.as_ptr(), rhs.as_ptr(), n as isize);
    #[cfg(feature = "rayon")]
    let threads = Parallelism::Rayon(0);
    #[cfg(not(feature = "rayon"))]
    let threads = Parallelism::None;
    // SAFETY: each slice holds n by n elements.
    #[rustfmt::skip]
    unsafe {
        gemm::gemm(
            n, n, n, dst, 1, ld, read_dst, lhs, 1, ld, rhs, 1, ld,
            alpha, beta, conj[0], conj[1], conj[2], threads,
        );
    };
}

fn check_scalars<T: Copy + PartialEq + std::fmt::Debug + 'static>(element: fn(i16) -> T) {
    for blocks in [1, 9, 70] {
        let matrix = |block| diagonal(blocks, block, element);
        let (p, q) = (matrix([1, 2, 3, 4]), matrix([5, 6, 7, 8]));
        let mut dst = p.clone();
        multiply((&mut dst, true), [&p, &q], [2, 3].map(element), [false; 3]);
        assert_eq!(dst, matrix([59, 70, 135, 158]));
    }
}

#[test]
fn alpha_scales_dst_and_beta_the_product() {
    check_scalars(f32::from);
    check_scalars(f64::from);
    check_scalars(|value| c32::new(value.into(), 0.0));
    check_scalars(|value| c64::new(value.into(), 0.0));
    #[cfg(feature = "f16")]
    check_scalars(|value| gemm::f16::from_f32(value.into()));
}

#[test]
fn dst_is_not_read_without_read_dst_or_with_alpha_zero() {
    for (read_dst, alpha) in [(false, f32::NAN), (true, 0.0)] {
        let mut dst = [f32::NAN];
        multiply((&mut dst, read_dst), [&[2.0], &[3.0]], [alpha, 1.0], [true; 3]);
        assert_eq!(dst, [6.0]);
    }
}

#[test]
fn factors_are_not_read_with_beta_zero() {
    let mut dst = [4.0];
    multiply((&mut dst, true), [&[f64::NAN], &[f64::INFINITY]], [2.0, 0.0], [false; 3]);
    assert_eq!(dst, [8.0]);
}

#[test]
fn each_flag_conjugates_its_own_matrix() {
    let [old, x, y, alpha, beta] =
        [(1, 2), (3, 4), (5, -6), (0, 7), (2, 1)].map(|(re, im)| c64::new(re.into(), im.into()));
    for flags in 0..8 {
        let conj = [1, 2, 4].map(|bit| flags & bit != 0);
        let read = |which: usize, value: c64| if conj[which] { value.conj() } else { value };
        let mut dst = [old];
        multiply((&mut dst, true), [&[x], &[y]], [alpha, beta], conj);
        assert_eq!(dst, [alpha * read(0, old) + beta * read(1, x) * read(2, y)], "{conj:?}");
    }
}

#[test]
#[should_panic = "cannot multiply matrices of i32"]
fn other_types_are_refused_as_in_the_original() {
    multiply((&mut [0_i32], false), [&[1], &[1]], [0, 1], [false; 3]);
}
