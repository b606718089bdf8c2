//! A thread's floating-point controls: the direction of rounding, and whether subnormals are flushed
//! to zero. Helpers take on their caller's, or the bits of a result would depend on who computed it.

#[derive(Clone, Copy, PartialEq)]
pub(super) struct FloatMode(usize);

impl FloatMode {
    pub fn current() -> Self {
        Self(register::read() & register::CONTROLS)
    }

    /// Runs `work` in this mode, and then puts the thread's own back.
    pub fn during<R>(self, work: impl FnOnce() -> R) -> R {
        let own = register::read();
        if own & register::CONTROLS == self.0 {
            return work();
        }
        // SAFETY: every bit was read from the register. The work runs in the mode that its caller's
        // own code runs in, and no other code on this thread does.
        unsafe { register::write(own & !register::CONTROLS | self.0) };
        let result = work();
        // SAFETY: it is the thread's own.
        unsafe { register::write(own) };
        result
    }
}

/// MXCSR.
#[cfg(all(any(target_arch = "x86_64", target_arch = "x86"), target_feature = "sse", not(miri)))]
mod register {
    use core::arch::asm;

    /// The rest are the flags of past exceptions.
    pub const CONTROLS: usize = 0xFFC0;

    pub fn read() -> usize {
        let mut bits = 0_u32;
        // SAFETY: the target has SSE, and only `bits` is written.
        unsafe { asm!("stmxcsr [{}]", in(reg) &raw mut bits, options(nostack, preserves_flags)) };
        bits as usize
    }

    /// # Safety
    /// No reserved bit may be set.
    pub unsafe fn write(bits: usize) {
        // SAFETY: the target has SSE, and the processor takes these bits.
        unsafe { asm!("ldmxcsr [{}]", in(reg) &(bits as u32), options(nostack)) };
    }
}

/// FPCR.
#[cfg(all(target_arch = "aarch64", target_feature = "neon", not(miri)))]
mod register {
    use core::arch::asm;

    pub const CONTROLS: usize = usize::MAX;

    pub fn read() -> usize {
        let bits: u64;
        // SAFETY: any program may read it.
        unsafe { asm!("mrs {}, fpcr", out(reg) bits, options(nostack, preserves_flags)) };
        bits as usize
    }

    /// # Safety
    /// No reserved bit may be set.
    pub unsafe fn write(bits: usize) {
        // SAFETY: any program may write it, and the processor takes these bits.
        unsafe { asm!("msr fpcr, {}", in(reg) bits as u64, options(nostack, preserves_flags)) };
    }
}

/// Elsewhere each thread keeps the mode that it has.
#[cfg(any(
    miri,
    not(any(
        all(any(target_arch = "x86_64", target_arch = "x86"), target_feature = "sse"),
        all(target_arch = "aarch64", target_feature = "neon"),
    ))
))]
mod register {
    pub const CONTROLS: usize = 0;

    pub fn read() -> usize {
        0
    }

    pub unsafe fn write(_: usize) {}
}
