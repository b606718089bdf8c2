//! What differs between the peers' f32 and f64 entry points.

type Matrixmultiply<T> = unsafe fn(
    usize,
    usize,
    usize,
    T,
    *const T,
    isize,
    isize,
    *const T,
    isize,
    isize,
    T,
    *mut T,
    isize,
    isize,
);

pub(crate) trait Float:
    Copy
    + Default
    + nalgebra::RealField
    + Send
    + Sync
    + gemmkit::GemmScalar
    + faer::traits::ComplexField
    + 'static
{
    /// BLAS's letter for the type.
    const LETTER: char;
    const MATRIXMULTIPLY: Matrixmultiply<Self>;
    /// Takes m, n, k and whether the left operand and the output are column-major.
    const NANO_GEMM_PLAN: fn(usize, usize, usize, bool) -> nano_gemm::Plan<Self>;

    fn narrow(value: f64) -> Self;
}

impl Float for f32 {
    const LETTER: char = 's';
    const MATRIXMULTIPLY: Matrixmultiply<Self> = matrixmultiply::sgemm;
    const NANO_GEMM_PLAN: fn(usize, usize, usize, bool) -> nano_gemm::Plan<Self> =
        nano_gemm::Plan::new_f32_impl;

    fn narrow(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const LETTER: char = 'd';
    const MATRIXMULTIPLY: Matrixmultiply<Self> = matrixmultiply::dgemm;
    const NANO_GEMM_PLAN: fn(usize, usize, usize, bool) -> nano_gemm::Plan<Self> =
        nano_gemm::Plan::new_f64_impl;

    fn narrow(value: f64) -> Self {
        value
    }
}
