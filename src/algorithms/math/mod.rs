//! Element-wise functions, reductions and normalisations.

pub(crate) mod kernel;
pub(crate) mod walk;
