//! The same calls on each version of `gemm`.

#![expect(clippy::duplicate_mod, reason = "each copy calls another version")]

// Without the older versions, 0.19 prints in their place what they must print.
#[cfg(not(feature = "older"))]
use {gemm as gemm_0_17, gemm as gemm_0_18};

#[cfg(feature = "older")]
use {::gemm_0_17, ::gemm_0_18};

#[path = "."]
mod v0_17 {
    use super::gemm_0_17 as gemm;
    const VERSION: &str = "0.17";
    pub mod with_gemm;
}

#[path = "."]
mod v0_18 {
    use super::gemm_0_18 as gemm;
    const VERSION: &str = "0.18";
    pub mod with_gemm;
}

#[path = "."]
mod v0_19 {
    use ::gemm;
    const VERSION: &str = "0.19";
    pub mod with_gemm;
}

pub fn print() {
    v0_17::with_gemm::print();
    v0_18::with_gemm::print();
    v0_19::with_gemm::print();
}
