//! The hand-over of exact 8-bit products to the native backend.

use super::Settings;
use crate::{
    backend::native::narrow::{self, Strategy},
    error::Error,
    heap::NoMemory,
    parallel::{self, scratch::Purpose},
    problem::{Panels, bytes::CheckedBytes},
    view::TensorRef,
};

pub(crate) fn execute(checked: &CheckedBytes<'_>, settings: Settings) -> Result<(), NoMemory> {
    let problem = checked.problem();
    let sizes = [problem.items(), problem.rows.len, problem.cols.len, problem.depth.len];
    if sizes[..3].contains(&0) {
        return Ok(());
    }
    let strategy = Strategy::for_bytes(problem, settings.isa());
    // SAFETY: settings name only an instruction set that the processor has, a checked problem's
    // operands are valid, and the parts are as the strategy needs them.
    parallel::run(
        strategy.work(sizes),
        settings.max_threads(),
        (Purpose::Task, strategy.scratch_bytes()),
        &|task, room| unsafe {
            strategy.run_bytes(problem, checked.origins(), task.part, room);
        },
    )
}

pub(crate) fn prepack(
    b: TensorRef<'_, u8>,
    is_signed: bool,
    settings: Settings,
) -> Result<Panels<u8>, Error> {
    // SAFETY: settings name only an instruction set that the processor has.
    unsafe { narrow::prepack_bytes(b, is_signed, settings.isa()) }
}
