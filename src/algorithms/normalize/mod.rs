//! Normalises each line of a tensor: one at a time, or many abreast, with the same bits.

mod abreast;
mod line;

use self::{abreast::Abreast, line::Line};
use super::{
    elementwise::{Input, items_of},
    reduction::reduced_shape,
};
use crate::{
    error::{Error, Operand},
    gemm::Settings,
    number::Number,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, bytes_for},
    },
    problem::blocks,
    simd::float::Real,
    view::{MAX_RANK, TensorMut, TensorRef, cursor::Track, grid::Grid, validate},
};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Norm {
    Softmax,
    /// Divides by the root of the mean square: about the mean if it `centres`, or else about zero.
    Deviation {
        centres: bool,
        epsilon: f64,
    },
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Normalize<'a, T> {
    pub norm: Norm,
    pub x: Input<'a, T>,
    /// The last, unless it is named.
    pub axis: Option<usize>,
    pub weight: Option<TensorRef<'a, T>>,
    pub bias: Option<TensorRef<'a, T>>,
}

/// Writes all of `out`, and reads what it held only if that is the argument.
pub(crate) fn normalize<T: Real + Number>(
    job: &Normalize<'_, T>,
    mut out: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    if matches!(job.norm, Norm::Deviation { epsilon, .. } if !(0.0..f64::INFINITY).contains(&epsilon))
    {
        return Err(Error::Unsupported { reason: "epsilon is negative or not finite" });
    }
    let (origin, shape, lead) = (out.as_mut_ptr(), out.shape(), out.strides());
    validate::rank(Operand::Output, shape, 1, MAX_RANK)?;
    let axis = job.axis.unwrap_or(shape.len() - 1);
    let kept = reduced_shape(out.geometry(), Some(axis))?;

    // For each operand: where its lines start, and the stride along them.
    let lines_of =
        |origin, strides: &[isize]| (Track::new(origin, &kept, strides, lead), strides[axis]);
    let follow = |operand, input: &Input<'_, T>| {
        input.broadcast(operand, &out).map(|(origin, strides)| lines_of(origin, &strides))
    };
    let operands = [
        Some(follow(Operand::A, &job.x)?),
        Some(lines_of(origin, lead)),
        job.weight.map(|weight| follow(Operand::Scale, &Input::View(weight))).transpose()?,
        job.bias.map(|bias| follow(Operand::Bias, &Input::View(bias))).transpose()?,
    ];
    let (len, count) = (shape[axis], out.geometry().count());
    if count == 0 {
        return Ok(());
    }

    let (isa, norm, count) = (settings.isa(), job.norm, count / len);
    let cycles = count as f32 * len as f32 * size_of::<T>() as f32 / 4.0;
    let width = operands[0]
        .as_ref()
        .and_then(|(starts, stride)| abreast::width::<T>(count, len, *stride, starts.run().len));
    let lines = items_of(count, len);
    let work = Work::of_items(
        Extent { grain: lines.grain.next_multiple_of(width.unwrap_or(1)), ..lines },
        cycles,
    );
    let panels = [width.unwrap_or(0) * len];
    let task = |task: Task, mut room: Room<'_>| {
        let lines = task.part.items;
        let mut cursors = operands.each_ref().map(|operand| {
            operand.as_ref().map(|(starts, stride)| (starts.cursor(lines.start), *stride))
        });
        // SAFETY: settings name an instruction set of this processor. The cursors pass the same lines of
        // each operand, which no other task has.
        unsafe {
            if let Some(width) = width {
                let [panels] = room.carve::<T, 1>(panels);
                for lines in blocks(lines, width, 0) {
                    Abreast { isa, len, width: lines.len(), panels: panels.cast() }
                        .normalize(norm, &mut cursors);
                }
                return;
            }
            for _ in lines {
                let rows = cursors.each_mut().map(|cursor| {
                    cursor.as_mut().map(|(starts, col)| Grid {
                        origin: starts.pass(1),
                        row: 0,
                        col: *col,
                    })
                });
                if let [Some(x), Some(out), weight, bias] = rows {
                    Line { isa, len, x, out, weight, bias }.normalize(norm);
                }
            }
        }
    };
    Ok(parallel::run(
        work,
        settings.max_threads(),
        (Purpose::Task, bytes_for::<T, 1>(panels)),
        &task,
    )?)
}
