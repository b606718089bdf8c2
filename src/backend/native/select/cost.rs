//! Estimated cycles, for the choice between kernels that run along k and tiles on a copy of B.

use super::Facts;
use crate::backend::native::{family::Family, strategy::MicroKernel};

impl<F: Family> Facts<'_, F> {
    /// For a B whose columns are contiguous: the dot-product kernel that beats packing it, if any.
    #[inline(always)]
    pub(super) fn cheaper_along_k(&self) -> Option<MicroKernel> {
        let (&Self { m, n, k, .. }, lanes) = (self, self.widest.lanes);
        let has_quads = self.widest.few_rows.as_ref().is_some_and(|few| few.quad_dots.is_some());
        if m == 1 {
            return (k >= lanes).then_some(if n == 1 {
                MicroKernel::Dot
            } else {
                MicroKernel::Dots
            });
        }
        if has_quads
            && core::mem::size_of::<F::A>() == Self::SIZE
            && k >= 4 * m
            && n >= 4 * m
            && (8..=96).contains(&m)
        {
            return Some(MicroKernel::QuadDots);
        }
        (k >= 4 * lanes && (n <= 4 || (m <= 48 && m * lanes <= k))).then_some(MicroKernel::Dots)
    }
}
