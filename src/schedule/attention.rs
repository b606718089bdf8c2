//! The hand-over of an attention to the native backend.

use super::Settings;
use crate::{
    backend::native::{Factor, attention},
    error::Error,
    number::Number,
    problem::attention::AttentionViews,
    simd::float::Real,
    view::TensorMut,
};

/// Checks an attention, and writes all of `output` without reading it.
pub(crate) fn attend<T, K>(
    views: &AttentionViews<'_, T, K>,
    output: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error>
where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    let problem = views.check(output)?;
    if views.scale.is_some_and(|scale| !scale.is_finite()) {
        return Err(Error::Unsupported { reason: "the scale of an attention must be finite" });
    }
    let scale = views.scale.unwrap_or(<T as Real>::narrow((problem.dim as f64).sqrt().recip()));
    // SAFETY: settings name an instruction set of this processor.
    Ok(unsafe { attention::attend(&problem, scale, settings.isa(), settings.max_threads()) }?)
}
