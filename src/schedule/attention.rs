//! The cut of an attention among threads, and its hand-over to the native backend.

use super::{Settings, threads};
use crate::{
    backend::native::{
        Factor,
        attention::{self, STRIP},
        scratch::Purpose,
    },
    error::Error,
    number::Number,
    problem::attention::AttentionViews,
    simd::float::Real,
    view::TensorMut,
};

/// Enough that threads end together, though causal tasks differ in length.
const TASKS_PER_THREAD: usize = 4;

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
    let (groups, rows) = (problem.groups, problem.rows());
    if groups == 0 {
        return Ok(());
    }
    let scale = views.scale.unwrap_or(<T as Real>::narrow((problem.dim as f64).sqrt().recip()));

    // A row of FMAs takes as long as reading a key does for a few.
    let bytes = problem.keys.saturating_mul((problem.dim + problem.value_dim) * size_of::<T>());
    let cycles = (bytes / 64).saturating_mul(rows.saturating_add(3)).saturating_mul(groups);
    let threads = threads::worth(cycles, settings.max_threads());

    // Each task packs the keys anew, so there are no more than the cache and the threads ask for.
    let shares = if threads > 1 { (TASKS_PER_THREAD * threads).div_ceil(groups) } else { 1 };
    let most_rows = attention::most_rows(&problem);
    let parts = rows.div_ceil(most_rows).max(shares);
    let step = rows.div_ceil(parts).next_multiple_of(STRIP);
    let parts = rows.div_ceil(step);
    // For the longest task of any cut, so that a longer sequence finds its room there.
    let bytes = attention::scratch_bytes(&problem, step.max(most_rows).min(rows), settings.isa());
    threads::spread(threads, groups * parts, (Purpose::Operands, bytes), &|task, room| {
        // The last queries see the most keys, and go first.
        let (group, first) = (task / parts, (parts - 1 - task % parts) * step);
        let rows = first..rows.min(first + step);
        // SAFETY: settings name an instruction set of this processor. Each task has whole strips of
        // its own.
        unsafe { attention::attend(&problem.group(group), scale, rows, settings.isa(), room) };
    })?;
    Ok(())
}
