//! The generic functions under the names that CBLAS gives them for each type.

use super::{Group, Layout, Transpose, gemm_batch, gemm_batch_strided, gemm_with};
use crate::{error::Error, options::Options};

macro_rules! typed {
    ($(#[$condition:meta])? $type:ty, $single:ident, $grouped:ident, $strided:ident, $setup:literal) => {
        #[doc = concat!("[`gemm`](super::gemm()) for `", stringify!($type), "`.")]
        ///
        /// # Errors
        /// As [`gemm`](super::gemm()).
        ///
        /// ```
        #[doc = concat!("use batchgemm::{Layout::RowMajor, Transpose::No, ", stringify!($single), "};")]
        ///
        #[doc = $setup]
        /// let (x, mut c) = ([one, one], [zero]);
        #[doc = concat!(stringify!($single), "(RowMajor, No, No, 1, 1, 2, one, &x, 2, &x, 1, zero, &mut c, 1)?;")]
        /// assert_eq!(c, [one + one]);
        /// # Ok::<(), batchgemm::Error>(())
        /// ```
        $(#[$condition])?
        #[inline]
        pub fn $single(
            layout: Layout,
            transa: Transpose,
            transb: Transpose,
            m: usize,
            n: usize,
            k: usize,
            alpha: $type,
            a: &[$type],
            lda: usize,
            b: &[$type],
            ldb: usize,
            beta: $type,
            c: &mut [$type],
            ldc: usize,
        ) -> Result<(), Error> {
            gemm_with(Options::new(), layout, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc)
        }

        #[doc = concat!("[`gemm_batch`] for `", stringify!($type), "`.")]
        ///
        /// # Errors
        /// As [`gemm_batch`].
        ///
        /// ```
        #[doc = concat!("use batchgemm::{Group, Layout::RowMajor, Transpose::No, ", stringify!($grouped), "};")]
        ///
        #[doc = $setup]
        /// let (x, mut c) = ([one, one], [zero]);
        #[doc = concat!(stringify!($grouped), "(&mut [Group {")]
        ///     layout: RowMajor, transa: No, transb: No, m: 1, n: 1, k: 2, alpha: one,
        ///     a: &[&x], lda: 2, b: &[&x], ldb: 1, beta: zero, c: &mut [&mut c], ldc: 1,
        /// }])?;
        /// assert_eq!(c, [one + one]);
        /// # Ok::<(), batchgemm::Error>(())
        /// ```
        $(#[$condition])?
        #[inline]
        pub fn $grouped(groups: &mut [Group<'_, '_, $type>]) -> Result<(), Error> {
            gemm_batch(groups)
        }

        #[doc = concat!("[`gemm_batch_strided`] for `", stringify!($type), "`.")]
        ///
        /// # Errors
        /// As [`gemm_batch_strided`].
        ///
        /// ```
        #[doc = concat!("use batchgemm::{Layout::RowMajor, Transpose::No, ", stringify!($strided), "};")]
        ///
        #[doc = $setup]
        /// // Two rows, each times the same column.
        /// let (a, b, mut c) = ([one, one, zero, one], [one, one], [zero; 2]);
        #[doc = concat!(stringify!($strided), "(RowMajor, No, No, 1, 1, 2, one, &a, 2, 2, &b, 1, 0, zero, &mut c, 1, 1, 2)?;")]
        /// assert_eq!(c, [one + one, one]);
        /// # Ok::<(), batchgemm::Error>(())
        /// ```
        $(#[$condition])?
        #[inline]
        pub fn $strided(
            layout: Layout,
            transa: Transpose,
            transb: Transpose,
            m: usize,
            n: usize,
            k: usize,
            alpha: $type,
            a: &[$type],
            lda: usize,
            stride_a: usize,
            b: &[$type],
            ldb: usize,
            stride_b: usize,
            beta: $type,
            c: &mut [$type],
            ldc: usize,
            stride_c: usize,
            batch_size: usize,
        ) -> Result<(), Error> {
            gemm_batch_strided(
                layout, transa, transb, m, n, k, alpha, a, lda, stride_a, b, ldb, stride_b, beta, c,
                ldc, stride_c, batch_size,
            )
        }
    };
}

typed!(f32, sgemm, sgemm_batch, sgemm_batch_strided, "let (zero, one) = (0.0, 1.0);");
typed!(f64, dgemm, dgemm_batch, dgemm_batch_strided, "let (zero, one) = (0.0, 1.0);");
typed!(
    #[cfg(feature = "complex")]
    num_complex::Complex32,
    cgemm,
    cgemm_batch,
    cgemm_batch_strided,
    "let [zero, one] = [0.0, 1.0].map(num_complex::Complex32::from);"
);
typed!(
    #[cfg(feature = "complex")]
    num_complex::Complex64,
    zgemm,
    zgemm_batch,
    zgemm_batch_strided,
    "let [zero, one] = [0.0, 1.0].map(num_complex::Complex64::from);"
);
