//! Applies a function to each element, or each pair of elements.

use super::{
    GRAIN, Origin,
    cursor::{BLOCK, Cursor, Stage, Walk},
};
use crate::{
    algorithms::math::kernel::{Function, Kernels, LANES, Run, Source, Vendor},
    error::{Error, Operand},
    gemm::Settings,
    parallel::{
        self, Extent, Work,
        scratch::{Purpose, bytes_for},
    },
    problem::advance,
    simd::{float::Real, prefetch},
    view::{MAX_RANK, TensorMut, TensorRef},
};

/// Runs shorter than this are not worth a call of their own, and are staged together.
const SHORT_RUN: usize = 16;
/// The rows of a strided operand that are staged together: a transposed one has them in a cache
/// line.
const TILE_ROWS: usize = 16;
/// The elements of such a tile.
const TILE: usize = 4 * BLOCK;

/// Where the values of an operand come from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Input<'a, T> {
    View(TensorRef<'a, T>),
    Scalar(T),
    Output,
}

impl<T> Input<'_, T> {
    /// The shape that it gives a new result.
    pub fn own_shape(&self) -> Result<&[usize], Error> {
        match self {
            Self::View(view) => Ok(view.shape()),
            Self::Scalar(_) => Ok(&[]),
            Self::Output => Err(Error::Unsupported {
                reason: "an argument is `InPlace`, but a new tensor holds nothing to work on",
            }),
        }
    }
}

/// Sets `out` to `function(x, y)`, with both broadcast to its shape.
pub(crate) fn map<T: Real + Vendor>(
    function: Function<T>,
    [x, y]: &[Input<'_, T>; 2],
    mut out: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    let origin = Origin(out.as_mut_ptr());
    let (shape, lead) = (out.shape(), out.strides());
    let track = |origin, strides: &[isize]| Track { origin, walk: Walk::new(shape, strides, lead) };
    let follow = |input: &Input<'_, T>, operand| match input {
        Input::View(view) => view
            .broadcast_as(operand, shape)
            .map(|view| track(Origin(view.as_ptr().cast_mut()), view.strides())),
        Input::Scalar(value) => Ok(track(Origin((&raw const *value).cast_mut()), &[0; MAX_RANK])),
        Input::Output => Ok(track(origin, lead)),
    };
    let tracks = [follow(x, Operand::A)?, follow(y, Operand::B)?, track(origin, lead)];

    let (count, kernels) = (out.geometry().count(), Kernels::new(settings));
    if count == 0 {
        return Ok(());
    }
    let run = tracks.iter().map(|track| track.walk.run()).min().unwrap_or(1);
    let is_strided = |track: &Track<T>| run >= SHORT_RUN && !matches!(track.walk.stride(), 0 | 1);
    let stages = tracks.each_ref().map(|track| if is_strided(track) { TILE } else { 0 });
    // Whole tiles, if there are any and they leave something to cut.
    let tile = TILE_ROWS.saturating_mul(run);
    let grain =
        if stages != [0; 3] && tile <= count / 2 { GRAIN.next_multiple_of(tile) } else { GRAIN };
    let work =
        Work::of_items(Extent { grain, ..Extent::new(count) }, function.cycles(count) as f32);
    parallel::run(
        work,
        settings.max_threads(),
        (Purpose::Task, bytes_for::<T, 3>(stages)),
        &|task, mut room| {
            let (start, len) = (task.part.items.start, task.part.items.len());
            // SAFETY: each track follows a borrowed operand of the output's shape, and an input shares
            // elements with the output only by being it. No two tasks have an index in common.
            unsafe {
                match run < SHORT_RUN {
                    true => map_short_runs(kernels, function, &tracks, start, len),
                    false => map_rows(kernels, function, &tracks, room.carve(stages), start, len),
                }
            }
        },
    )?;
    Ok(())
}

/// An operand, and the order in which to visit it.
struct Track<T> {
    origin: Origin<T>,
    walk: Walk,
}

/// Computes `count` elements of the last track, from position `start` on.
///
/// # Safety
/// At those positions the inputs must be readable and the output writable. An input may be the
/// output, but must not overlap it in any other way. A strided track needs a stage of [`TILE`].
unsafe fn map_rows<T: Real + Vendor>(
    kernels: Kernels,
    function: Function<T>,
    tracks: &[Track<T>; 3],
    stages: [*mut T; 3],
    mut start: usize,
    count: usize,
) {
    let end = start + count;
    while start < end {
        let cursors = tracks.each_ref().map(|track| track.walk.cursor(start));
        let len = cursors.iter().fold(end - start, |len, cursor| len.min(cursor.left()));
        let mut rows = (end - start) / len;
        let planes = [0, 1, 2].map(|operand| {
            let (track, cursor) = (&tracks[operand], &cursors[operand]);
            let (most, row) = cursor.rows(len);
            rows = rows.min(most);
            let first = track.origin.0.wrapping_offset(cursor.offset());
            Plane { first, row, col: track.walk.stride() }
        });
        let is_strided = planes.iter().any(Plane::is_strided);
        let height = if is_strided { rows.min(TILE_ROWS) } else { rows };
        let width = if is_strided { TILE / height / LANES * LANES } else { len };
        for top in (0..rows).step_by(height) {
            for left in (0..len).step_by(width) {
                let tile = [height.min(rows - top), width.min(len - left)];
                let planes = planes.map(|plane| plane.at(top, left));
                // SAFETY: the tile is some of the positions, and fits a stage if it is strided.
                unsafe { map_tile(kernels, function, planes, stages, tile) };
            }
        }
        start += rows * len;
    }
}

/// Rows of an operand, with the strides between them and along them.
#[derive(Clone, Copy)]
struct Plane<T> {
    first: *mut T,
    row: isize,
    col: isize,
}

impl<T> Plane<T> {
    #[inline(always)]
    fn is_strided(&self) -> bool {
        !matches!(self.col, 0 | 1)
    }

    #[inline(always)]
    fn at(&self, row: usize, col: usize) -> Self {
        Self {
            first: advance(advance(self.first, self.row, row), self.col, col).cast_mut(),
            ..*self
        }
    }

    /// # Safety
    /// Both must be valid for `rows` by `cols`.
    #[inline(always)]
    unsafe fn copy_to(&self, to: &Self, [rows, cols]: [usize; 2]) {
        // SAFETY: these are the elements of both.
        let copy =
            |row, col| unsafe { to.at(row, col).first.write(self.at(row, col).first.read()) };
        if rows == TILE_ROWS {
            for col in 0..cols {
                // The hardware does not follow a stride from page to page.
                for plane in [self, to] {
                    prefetch(plane.at(TILE_ROWS - 1, col + 16).first);
                }
                (0..TILE_ROWS).for_each(|row| copy(row, col));
            }
        } else {
            (0..rows).for_each(|row| (0..cols).for_each(|col| copy(row, col)));
        }
    }
}

/// # Safety
/// As [`map_rows`], for `rows` by `len` elements. Each plane that is strided must have a stage
/// with room for them.
unsafe fn map_tile<T: Real + Vendor>(
    kernels: Kernels,
    function: Function<T>,
    planes: [Plane<T>; 3],
    stages: [*mut T; 3],
    tile @ [rows, len]: [usize; 2],
) {
    let [x, y, out] = [0, 1, 2].map(|operand| match planes[operand].is_strided() {
        true => Plane { first: stages[operand], row: len as isize, col: 1 },
        false => planes[operand],
    });
    // SAFETY: a stage holds the tile, and is filled before it is read.
    unsafe {
        let [x, y] = [(planes[0], x), (planes[1], y)].map(|(plane, staged)| {
            if plane.first != staged.first {
                plane.copy_to(&staged, tile);
            }
            Source { first: staged.first, repeats: staged.col == 0, row: staged.row }
        });
        kernels.map(function, &Run { x, y, out: out.first, out_row: out.row, rows, len });
        if out.first != planes[2].first {
            out.copy_to(&planes[2], tile);
        }
    }
}

/// The same as [`map_rows`], a block at a time, across the ends of the runs.
///
/// # Safety
/// As [`map_rows`].
unsafe fn map_short_runs<T: Real + Vendor>(
    kernels: Kernels,
    function: Function<T>,
    tracks: &[Track<T>; 3],
    start: usize,
    count: usize,
) {
    let [x_origin, y_origin, out_origin] = tracks.each_ref().map(|track| track.origin.0);
    let [mut x, mut y, mut out] = tracks.each_ref().map(|track| track.walk.cursor(start));
    let (mut x_stage, mut y_stage, mut out_stage) = (Stage::new(), Stage::new(), Stage::new());
    for done in (0..count).step_by(BLOCK) {
        let len = BLOCK.min(count - done);
        // SAFETY: these are at most a block of the positions. The kernel fills the stage before it
        // is read.
        unsafe {
            let x = source(&mut x, x_origin, len, &mut x_stage);
            let y = source(&mut y, y_origin, len, &mut y_stage);
            let direct = out.take(len, 1).map(|offset| out_origin.offset(offset));
            let results = direct.unwrap_or(out_stage.as_mut_ptr());
            kernels.map(function, &Run { x, y, out: results, out_row: 0, rows: 1, len });
            if direct.is_none() {
                out.write(out_origin, len, |place| *results.add(place));
            }
        }
    }
}

/// The next `len` elements of an input.
///
/// # Safety
/// As for [`Cursor::read`].
#[inline]
unsafe fn source<T: Real>(
    cursor: &mut Cursor<'_>,
    origin: *const T,
    len: usize,
    stage: &mut Stage<T>,
) -> Source<T> {
    match cursor.take(len, 0) {
        Some(offset) => Source { first: origin.wrapping_offset(offset), repeats: true, row: 0 },
        None => {
            // SAFETY: the conditions are the same.
            let first = unsafe { cursor.read(origin, len, stage) };
            Source { first, repeats: false, row: 0 }
        }
    }
}
