//! Loops over contiguous runs. Each is written once, in plain Rust that the compiler vectorises,
//! and compiled for every instruction set.

mod fold;
mod map;
#[cfg(vendor = "mkl")]
mod mkl;

pub(crate) use fold::{Fold, Runs};
pub(crate) use map::{Function, Run, Source};
#[cfg(vendor = "mkl")]
pub(crate) use mkl::Vendor;

use crate::{
    gemm::Settings,
    simd::{
        float::Real,
        target::{enter, enter_with_fma},
    },
};

/// How many elements a loop takes at a time. It is the same for every instruction set, so that
/// sums are too.
pub(crate) const LANES: usize = 16;

/// Without MKL, no type has routines to name.
#[cfg(not(vendor = "mkl"))]
pub(crate) trait Vendor {}
#[cfg(not(vendor = "mkl"))]
impl<T> Vendor for T {}

/// The kernels that a call's settings ask for.
#[derive(Clone, Copy)]
pub(crate) struct Kernels {
    settings: Settings,
}

impl Kernels {
    pub fn new(settings: Settings) -> Self {
        Self { settings }
    }

    /// Computes `function` over a run.
    ///
    /// # Safety
    /// The run must be valid.
    #[inline]
    pub unsafe fn map<T: Real + Vendor>(self, function: Function<T>, run: &Run<T>) {
        #[cfg(vendor = "mkl")]
        // SAFETY: the caller's promise.
        if unsafe { mkl::map(self.settings.backend(), function, run) } {
            return;
        }
        // SAFETY: the caller's promise, and settings name an instruction set of this processor.
        unsafe {
            enter_with_fma(
                self.settings.isa(),
                #[inline(always)]
                move |fma| run.apply(fma, function),
            )
        }
    }

    /// Folds `runs` into `sums`, each of which has a scale.
    #[inline]
    pub fn fold<T: Real>(self, fold: Fold, runs: Runs<'_, T>, scales: &[f64], sums: &mut [f64]) {
        let pass = fold::Pass { fold, runs, scales, sums };
        // SAFETY: settings name an instruction set of this processor.
        unsafe {
            enter(
                self.settings.isa(),
                #[inline(always)]
                move || pass.run(),
            )
        }
    }
}
