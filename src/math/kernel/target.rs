//! Compiles a loop for each instruction set, and enters the one that was chosen.

use crate::options::Isa;

/// A loop. All of it must be inlined into `run`, and `run` into its caller, to take on the
/// caller's instruction set.
pub(super) trait Body {
    /// # Safety
    /// As the implementation says.
    unsafe fn run(self);
}

/// # Safety
/// The processor must have `isa`, and the body's conditions must hold.
#[inline]
pub(super) unsafe fn enter(isa: Isa, body: impl Body) {
    // SAFETY: the caller's promise.
    unsafe {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2 => avx2(body),
            #[cfg(all(target_arch = "x86_64", not(batchgemm_emulate_avx512)))]
            Isa::Avx512 => avx512(body),
            // Where NEON is available, it is part of the baseline.
            _ => baseline(body),
        }
    }
}

#[inline(never)]
unsafe fn baseline(body: impl Body) {
    // SAFETY: its conditions are the body's.
    unsafe { body.run() }
}

#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "avx2")]
unsafe fn avx2(body: impl Body) {
    // SAFETY: its conditions are the body's.
    unsafe { body.run() }
}

#[cfg(all(target_arch = "x86_64", not(batchgemm_emulate_avx512)))]
#[target_feature(enable = "avx512f")]
unsafe fn avx512(body: impl Body) {
    // SAFETY: its conditions are the body's.
    unsafe { body.run() }
}
