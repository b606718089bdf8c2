//! Plays the hand-out of a cut's slices, with no thread running.

use alloc::vec;

use super::{
    Cut, Task, Work,
    cut::{round, visits},
};

/// The cycles of a task on one core, with all that it does over again.
pub(crate) fn cycles(work: &Work, Task { part, sums }: Task) -> f32 {
    let extents = work.extents().into_iter().zip([part.items, part.rows, part.cols, sums]);
    extents.fold(work.cycles, |cycles, (extent, steps)| {
        assert!(
            steps.start.is_multiple_of(extent.grain) && steps.len() >= extent.grain.min(extent.len)
        );
        cycles * (steps.len() as f32 + extent.setup) / (extent.len as f32 + extent.setup)
    })
}

/// When the last of the threads ends, if they have these `speeds`. It panics unless the tasks cover
/// the work.
pub(crate) fn duration(cut: &Cut, speeds: &[f32]) -> f32 {
    duration_by(cut, speeds, |task| cycles(&cut.work, task))
}

/// The same for tasks that take these `cycles`, whatever the work says.
pub(crate) fn duration_by(cut: &Cut, speeds: &[f32], cycles: impl Fn(Task) -> f32) -> f32 {
    let (work, threads) = (&cut.work, cut.threads());
    let volume = |Task { part, sums }| {
        [part.items, part.rows, part.cols, sums]
            .map(|steps| steps.len() as u128)
            .iter()
            .product::<u128>()
    };
    let covered: u128 = (0..cut.slices()).flat_map(|slice| cut.tasks(slice)).map(volume).sum();
    assert_eq!(covered, volume(work.whole()), "{cut:?}");

    let each = cut.slices() / threads;
    let (mut claimed, mut clocks) = (vec![0; threads], vec![0.0_f32; threads]);
    loop {
        // A tie goes to the slower thread, which is the worse.
        let order = |&thread: &usize| (clocks[thread].to_bits(), speeds[thread].to_bits());
        let thread = (0..threads).min_by_key(order).expect("there is one");
        let Some((share, _)) =
            visits(thread, threads, each).find(|&(share, last)| claimed[share] <= last)
        else {
            break;
        };
        let tasks = cut.tasks(share * each + claimed[share]);
        clocks[thread] += tasks.map(&cycles).sum::<f32>() / speeds[thread];
        claimed[share] += 1;
    }
    let mean_speed = speeds[..threads].iter().sum::<f32>() / threads as f32;
    let merging = if cut.shares_out_sums() { work.merging } else { 0.0 };
    clocks.into_iter().fold(0.0, f32::max)
        + (round(work.preparing, threads) + round(merging, threads)) / mean_speed
}
