//! Applies a function to each element, or each pair of elements.

use super::{
    Origin, TASK,
    cursor::{BLOCK, Cursor, Stage, Walk},
};
use crate::{
    error::{Error, Operand},
    math::kernel::{Function, Kernels, LANES, Run, Source, Vendor},
    schedule::{Settings, threads},
    simd::float::Real,
    view::{MAX_RANK, TensorMut, TensorRef},
};

/// Runs shorter than this are not worth a call of their own, and are staged together.
const SHORT_RUN: usize = 16;

/// Where the values of an operand come from.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Input<'a, T> {
    View(TensorRef<'a, T>),
    Scalar(T),
    Output,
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
    let threads = threads::worth(function.cycles(count), settings.max_threads());
    threads::spread(threads, count.div_ceil(TASK), &|task| {
        let start = task * TASK;
        // SAFETY: each track follows a borrowed operand of the output's shape, and an input shares
        // elements with the output only by being it. No two tasks have an index in common.
        unsafe { map_part(kernels, function, &tracks, start, TASK.min(count - start)) }
    });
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
/// output, but must not overlap it in any other way.
unsafe fn map_part<T: Real + Vendor>(
    kernels: Kernels,
    function: Function<T>,
    tracks: &[Track<T>; 3],
    start: usize,
    mut count: usize,
) {
    let short = tracks.iter().any(|track| track.walk.run() < SHORT_RUN);
    let strided = tracks.iter().any(|track| !matches!(track.walk.stride(), 0 | 1));
    let most = if short || strided { BLOCK } else { count };

    let [x_origin, y_origin, out_origin] = tracks.each_ref().map(|track| track.origin.0);
    let [mut x, mut y, mut out] = tracks.each_ref().map(|track| track.walk.cursor(start));
    let (mut x_stage, mut y_stage, mut out_stage) = (Stage::new(), Stage::new(), Stage::new());
    while count > 0 {
        let mut len = count.min(most);
        if !short {
            len = len.min(x.left()).min(y.left()).min(out.left());
        }
        // SAFETY: the caller's promise. More than a block is taken only from single runs of
        // stride zero or one, which are not staged. The kernel fills the stage before it is read.
        unsafe {
            let x = source(&mut x, x_origin, len, &mut x_stage);
            let y = source(&mut y, y_origin, len, &mut y_stage);
            let direct = out.take(len, 1).map(|offset| out_origin.offset(offset));
            let results = direct.unwrap_or(out_stage.as_mut_ptr());
            kernels.map(function, &Run { x, y, out: results, len });
            if direct.is_none() {
                out.write(out_origin, len, |place| *results.add(place));
            }
        }
        count -= len;
    }
}

/// The next `len` elements of an input.
///
/// # Safety
/// As for [`Cursor::read`], except that any number of repeats of one element may be asked for.
#[inline]
unsafe fn source<T: Real>(
    cursor: &mut Cursor<'_>,
    origin: *const T,
    len: usize,
    stage: &mut Stage<T>,
) -> Source<T> {
    // SAFETY: the caller's promise, and a stage has room for `LANES` elements.
    unsafe {
        let Some(offset) = cursor.take(len, 0) else {
            return Source { first: cursor.read(origin, len, stage), repeats: false };
        };
        let first = stage.as_mut_ptr();
        first.cast::<[T; LANES]>().write([*origin.offset(offset); LANES]);
        Source { first, repeats: true }
    }
}
