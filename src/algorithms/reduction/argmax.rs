//! Finds the place of the greatest element in each line of a tensor.

use super::{Statistic, fold::Fold, lines::Lines, runs::Sink};
use crate::{
    error::Error,
    gemm::Settings,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, bytes_for},
    },
    simd::float::Real,
    view::{MAX_RANK, TensorMut, TensorRef},
};

/// Strides that fall from axis to axis, and so lead a line in row-major order.
const ROW_MAJOR: [isize; MAX_RANK] = [8, 7, 6, 5, 4, 3, 2, 1];

/// As [`reduce`](super::reduce), for the row-major index of each line's first NaN or, without one,
/// of its first maximum.
pub(crate) fn argmax<T: Real>(
    x: TensorRef<'_, T>,
    axis: Option<usize>,
    mut out: TensorMut<'_, usize>,
    settings: Settings,
) -> Result<(), Error> {
    let along = (axis, &ROW_MAJOR[..x.shape().len()]);
    let Some(lines) = &Lines::new(Statistic::Max, &x, along, &mut out)? else { return Ok(()) };
    let (isa, width) = (settings.isa(), lines.groups.volume());
    let task = |task: Task, mut room: Room<'_>| {
        let ([peaks, greatest], places) =
            ([(); 2].map(|()| room.filled(width, 0.0)), room.filled(width, 0));
        let ([panel], [results]) = (room.carve([lines.panel_len()]), room.carve([width]));
        for group in task.part.items.map(|index| lines.group(index)) {
            let mut passed = 0;
            // SAFETY: settings name an instruction set of this processor. The leaves exist, and no other
            // task has the group's results.
            unsafe {
                for leaf in 0..lines.leaves.count() {
                    let mut len = 0;
                    // Vectors find each run's maximum, and it is searched only if that is a new peak.
                    lines.read(&group, leaf, panel, |first, runs| {
                        Fold::Max.apply(isa, &runs, peaks, Sink::Sums(greatest.as_mut_ptr()));
                        for (line, &value) in greatest[..runs.count()].iter().enumerate() {
                            let peak = &mut peaks[first + line];
                            if leaf == 0 || value > *peak || (value.is_nan() && !peak.is_nan()) {
                                let before = runs
                                    .elements(line)
                                    .take_while(|&x| !x.is_nan() && x.into() != value);
                                (*peak, places[first + line]) = (value, passed + before.count());
                            }
                        }
                        len = runs.along.len;
                    });
                    passed += len;
                }
                lines.write(&group, results, |to| to.copy_from(places.as_ptr(), group.1.volume()));
            }
        }
    };
    let bytes = bytes_for::<f64, 2>([width; 2])
        + bytes_for::<usize, 2>([width; 2])
        + bytes_for::<T, 1>([lines.panel_len()]);
    let work = Work::of_items(Extent::new(lines.groups.count()), x.geometry().count() as f32 / 4.0);
    Ok(parallel::run(work, settings.max_threads(), (Purpose::Task, bytes), &task)?)
}
