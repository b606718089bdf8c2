//! Loops over contiguous runs. Each is written once, in plain Rust that the compiler vectorises,
//! and compiled for every instruction set.

mod fold;
mod lane;
mod map;
#[cfg(vendor = "mkl")]
mod mkl;
mod series;
mod target;

pub(super) use fold::Fold;
pub(super) use lane::Lane;
pub(super) use map::{Function, Run, Source};
#[cfg(vendor = "mkl")]
pub(super) use mkl::Vendor;

use crate::schedule::Settings;

/// How many elements a loop takes at a time. It is the same for every instruction set, so that
/// sums are too.
pub(super) const LANES: usize = 16;

/// Without MKL, no type has routines to name.
#[cfg(not(vendor = "mkl"))]
pub(super) trait Vendor {}
#[cfg(not(vendor = "mkl"))]
impl<T> Vendor for T {}

/// The kernels that a call's settings ask for.
#[derive(Clone, Copy)]
pub(super) struct Kernels {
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
    pub unsafe fn map<T: Lane + Vendor>(self, function: Function<T>, run: &Run<T>) {
        #[cfg(vendor = "mkl")]
        // SAFETY: the caller's promise.
        if unsafe { mkl::map(self.settings.backend(), function, run) } {
            return;
        }
        // SAFETY: the caller's promise, and settings name an instruction set of this processor.
        unsafe { target::enter(self.settings.isa(), map::Map { function, run }) }
    }

    /// Folds each of `values` into the sum in the same place, or all into the only one. Each sum
    /// has a scale.
    #[inline]
    pub fn fold<T: Lane>(self, fold: Fold, values: &[T], scales: &[f64], sums: &mut [f64]) {
        // SAFETY: a fold has no conditions, and the instruction set is this processor's.
        unsafe { target::enter(self.settings.isa(), fold::Pass { fold, values, scales, sums }) }
    }
}
