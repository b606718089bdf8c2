//! The code that computes. A backend gets a valid problem and cannot fail.

pub(crate) mod epilogue;
mod mirror;
pub(crate) mod native;
#[cfg(feature = "std")]
pub(crate) mod thread_exit;
pub(crate) mod vendor;
mod walk;

pub(crate) use mirror::mirror;
pub(crate) use walk::Part;
use walk::Runs;
pub(crate) use walk::blocks;
