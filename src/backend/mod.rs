//! The code that computes. A backend gets a valid problem and cannot fail.

pub(crate) mod native;
pub(crate) mod vendor;
mod walk;

pub(crate) use walk::{Part, for_each_run};
