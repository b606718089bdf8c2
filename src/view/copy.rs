//! The walk over two views of one shape, a run of elements at a time.

use core::array;

use super::{MAX_RANK, geometry::Geometry};

/// Across a transposition, this many elements of a run are taken from each line before the next
/// ones are. Their cache lines then serve the lines that follow.
const TILE: usize = 32;

/// Evenly spaced elements of a target and of a source.
#[derive(Clone, Copy)]
pub(crate) struct Run {
    /// From the elements at index zero.
    pub offsets: [isize; 2],
    pub strides: [isize; 2],
    pub len: usize,
}

/// Calls `visit` with runs that cover each index of `target` and `source` once.
pub(crate) fn for_each_run(target: &Geometry, source: &Geometry, visit: &mut dyn FnMut(Run)) {
    debug_assert_eq!(target.shape(), source.shape());
    if target.is_empty() {
        return;
    }
    let mut axes: [Run; MAX_RANK] = array::from_fn(|axis| Run {
        offsets: [0; 2],
        strides: [target, source].map(|view| view.strides().get(axis).copied().unwrap_or(0)),
        len: target.shape().get(axis).copied().unwrap_or(1),
    });
    axes.sort_unstable_by_key(|axis| (axis.len == 1, axis.strides[0].unsigned_abs()));
    let [inner, outer @ ..] = &mut axes;
    for axis in outer.iter_mut() {
        if inner.strides.map(|stride| stride.checked_mul(inner.len as isize))
            == axis.strides.map(Some)
        {
            (inner.len, axis.len) = (inner.len * axis.len, 1);
        }
    }
    outer.sort_unstable_by_key(|axis| (axis.len == 1, axis.strides[1].unsigned_abs()));
    let [middle, outer @ ..] = outer;
    let is_transposed =
        middle.len > 1 && middle.strides[1].unsigned_abs() < inner.strides[1].unsigned_abs();
    let step = if is_transposed && middle.strides[1] != 0 { TILE } else { inner.len };

    let along = |offsets: [isize; 2], axis: &Run, index: usize| {
        [0, 1].map(|view| offsets[view] + axis.strides[view] * index as isize)
    };
    for mut position in 0..outer.iter().map(|axis| axis.len).product() {
        let mut corner = [0; 2];
        for axis in outer.iter().take_while(|axis| axis.len > 1) {
            (corner, position) = (along(corner, axis, position % axis.len), position / axis.len);
        }
        for start in (0..inner.len).step_by(step) {
            for line in 0..middle.len {
                let offsets = along(along(corner, inner, start), middle, line);
                visit(Run { offsets, len: step.min(inner.len - start), ..*inner });
            }
        }
    }
}
