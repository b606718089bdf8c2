//! The loops that bring strided tensors to the element-wise kernels.

use core::ops::Range;

use super::{
    Function, GRAIN, Input, LANES,
    kernel::{Rows, apply},
};
use crate::{
    error::{Error, Operand},
    gemm::Settings,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, bytes_for},
    },
    problem::blocks,
    simd::float::Real,
    view::{
        TensorMut,
        cursor::{BLOCK, Cursor, SHORT_RUN, Stage, Track},
        grid::Grid,
    },
};

/// The rows of a strided operand that are staged together, as a panel. A transposed operand has
/// them in one cache line.
const PANEL_ROWS: usize = 16;
/// The elements of such a panel.
const PANEL: usize = 4 * BLOCK;
/// How many columns ahead the copy to or from a panel prefetches.
const AHEAD: usize = 16;

/// Sets `out` to `function(x, y)`, with both broadcast to its shape.
pub(crate) fn map<T: Real>(
    function: Function<T>,
    [x, y]: &[Input<'_, T>; 2],
    mut out: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    let (origin, shape, lead) = (out.as_mut_ptr(), out.shape(), out.strides());
    let track = |(origin, strides): (_, [isize; _])| Track::new(origin, shape, &strides, lead);
    let (x, y) = (x.broadcast(Operand::A, &out)?, y.broadcast(Operand::B, &out)?);
    let tracks = [track(x), track(y), Track::new(origin, shape, lead, lead)];
    let count = out.geometry().count();
    if count == 0 {
        return Ok(());
    }

    let run = tracks.iter().map(|track| track.run().len).min().unwrap_or(1);
    let needs_panel = |track: &Track<T>| run >= SHORT_RUN && is_strided(track.run().strides);
    let panels = tracks.each_ref().map(|track| if needs_panel(track) { PANEL } else { 0 });
    // Tasks take whole bands of rows, if there are panels and that leaves something to cut.
    let band = PANEL_ROWS.saturating_mul(run);
    let grain =
        if panels != [0; 3] && band <= count / 2 { GRAIN.next_multiple_of(band) } else { GRAIN };
    let work =
        Work::of_items(Extent { grain, ..Extent::new(count) }, function.cycles(count) as f32);
    // SAFETY: each track follows a borrowed operand of the output's shape, and an input shares
    // elements with the output only by being it. No two tasks have an index in common.
    let task = |task: Task, mut room: Room<'_>| unsafe {
        let kernel = |rows: &Rows<T>| apply(function, rows, settings);
        match run < SHORT_RUN {
            true => map_short_runs(kernel, &tracks, task.part.items),
            false => map_rows(kernel, &tracks, room.carve(panels), task.part.items),
        }
    };
    let needs = (Purpose::Task, bytes_for::<T, 3>(panels));
    Ok(parallel::run(work, settings.max_threads(), needs, &task)?)
}

/// A kernel takes contiguous rows, and rows that repeat one value.
#[inline(always)]
fn is_strided(stride: isize) -> bool {
    !matches!(stride, 0 | 1)
}

/// Computes some `positions` of the last track, in the largest matrices that all tracks have there.
///
/// # Safety
/// At those positions the inputs must be readable and the output writable. An input may be the
/// output, but must not overlap it in any other way. A strided track needs room for a [`PANEL`].
/// `kernel` is then given only valid rows.
unsafe fn map_rows<T: Real>(
    kernel: impl Fn(&Rows<T>),
    tracks: &[Track<T>; 3],
    panels: [*mut T; 3],
    Range { mut start, end }: Range<usize>,
) {
    while start < end {
        let cursors = tracks.each_ref().map(|track| track.cursor(start));
        let cols = cursors.iter().fold(end - start, |cols, cursor| cols.min(cursor.left()));
        let matrices = cursors.each_ref().map(|cursor| cursor.rows(cols));
        let rows = matrices.iter().fold((end - start) / cols, |rows, matrix| rows.min(matrix.1));
        let is_staged = matrices.iter().any(|(grid, _)| is_strided(grid.col));
        let height = if is_staged { rows.min(PANEL_ROWS) } else { rows };
        let width = if is_staged { PANEL / height / LANES * LANES } else { cols };
        for rows in blocks(0..rows, height, 0) {
            for cols in blocks(0..cols, width, 0) {
                let shape = [rows.len(), cols.len()];
                let grids = matrices.map(|(grid, _)| grid.starting_at(rows.start, cols.start));
                let [x, y, out] = [0, 1, 2].map(|operand| match is_strided(grids[operand].col) {
                    true => Grid::dense(panels[operand], cols.len()),
                    false => grids[operand],
                });
                // SAFETY: the block is some of the positions, and fits a panel if it is strided.
                unsafe {
                    transfer(grids[0], x, shape);
                    transfer(grids[1], y, shape);
                    kernel(&Rows { x, y, out, shape });
                    transfer(out, grids[2], shape);
                }
            }
        }
        start += rows * cols;
    }
}

/// Copies a block to or from its panel, unless it has none and both are the same.
///
/// # Safety
/// Both must be valid for the shape.
#[inline(always)]
unsafe fn transfer<T: Copy>(from: Grid<T>, to: Grid<T>, [rows, cols]: [usize; 2]) {
    // SAFETY: a panel lies apart from its operand.
    unsafe {
        match rows {
            _ if from.origin == to.origin => {}
            PANEL_ROWS => {
                let copy = |from: *mut T, to: *mut T| to.write(*from);
                from.zip_in_bands(to, [PANEL_ROWS, cols], PANEL_ROWS, Some(AHEAD), copy);
            }
            _ => from.copy_rows(to, [rows, cols]),
        }
    }
}

/// The same as [`map_rows`], a block at a time, across the ends of the runs.
///
/// # Safety
/// As [`map_rows`].
unsafe fn map_short_runs<T: Real>(
    kernel: impl Fn(&Rows<T>),
    tracks: &[Track<T>; 3],
    positions: Range<usize>,
) {
    let [mut x, mut y, mut out] = tracks.each_ref().map(|track| track.cursor(positions.start));
    let (mut x_stage, mut y_stage) = (Stage::new(), Stage::new());
    for len in blocks(positions, BLOCK, 0).map(|block| block.len()) {
        // SAFETY: these are at most a block of the positions, and the kernel writes them all.
        unsafe {
            let row = |input: &mut Cursor<'_, T>, stage| match input.are_even(len, 0) {
                true => Grid { origin: input.pass(len), row: 0, col: 0 },
                false => Grid::dense(input.read(len, stage), len),
            };
            let (x, y, shape) = (row(&mut x, &mut x_stage), row(&mut y, &mut y_stage), [1, len]);
            out.write_with(len, |out| kernel(&Rows { x, y, out: Grid::dense(out, len), shape }));
        }
    }
}
