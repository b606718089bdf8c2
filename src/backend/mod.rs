//! The code that computes. A backend gets a valid problem and cannot fail.

pub(crate) mod epilogue;
mod mirror;
pub(crate) mod native;
pub(crate) mod vendor;

pub(crate) use mirror::mirror;
