//! What the processor is like, beyond its instruction set: detected once, and held as data.

#[cfg(all(feature = "std", target_arch = "x86_64", not(any(miri, target_env = "sgx"))))]
mod detect;
mod tuning;

#[cfg(any(feature = "mixed", all(vendor = "mkl", feature = "math")))]
pub(crate) use tuning::Microarchitecture;
pub(crate) use tuning::Tuning;

impl Tuning {
    /// That of this processor, where it can be asked.
    #[inline]
    pub fn host() -> &'static Self {
        #[cfg(all(feature = "std", target_arch = "x86_64", not(any(miri, target_env = "sgx"))))]
        {
            static HOST: once_cell::race::OnceBox<Tuning> = once_cell::race::OnceBox::new();
            HOST.get_or_init(|| detect::tuning().into())
        }
        #[cfg(not(all(
            feature = "std",
            target_arch = "x86_64",
            not(any(miri, target_env = "sgx"))
        )))]
        &Self::UNKNOWN
    }
}
