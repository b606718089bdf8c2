//! What the processor is like, beyond its instruction set: detected once, and held as data.

#[cfg(all(feature = "std", target_arch = "x86_64", not(any(miri, target_env = "sgx"))))]
mod detect;
mod records;

pub(crate) use records::Machine;
#[cfg(any(feature = "mixed", all(vendor = "mkl", feature = "math")))]
pub(crate) use records::Microarchitecture;

impl Machine {
    /// That of this processor, where it can be asked.
    #[inline]
    pub fn host() -> &'static Self {
        #[cfg(all(feature = "std", target_arch = "x86_64", not(any(miri, target_env = "sgx"))))]
        {
            static HOST: once_cell::race::OnceBox<Machine> = once_cell::race::OnceBox::new();
            let detect = || crate::heap::has_room().then(|| detect::machine().into()).ok_or(());
            HOST.get_or_try_init(detect).unwrap_or(&Self::UNKNOWN)
        }
        #[cfg(not(all(
            feature = "std",
            target_arch = "x86_64",
            not(any(miri, target_env = "sgx"))
        )))]
        &Self::UNKNOWN
    }
}
