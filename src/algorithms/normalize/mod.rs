//! Normalises each line of a tensor: one at a time, or many abreast, with the same bits.

mod abreast;
mod driver;
mod line;

use self::driver::Lines;
use super::{elementwise::Input, reduction::reduced_shape};
use crate::{
    error::{Error, Operand},
    gemm::Settings,
    number::Number,
    simd::float::Real,
    view::{
        MAX_RANK, TensorMut, TensorRef,
        tiling::{Origin, following},
        validate,
        walk::Axis,
    },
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

    let follow = |operand, view| Input::View(view).broadcast(operand, &out);
    let operands = [
        Some(job.x.broadcast(Operand::A, &out)?),
        Some((origin.cast_const(), Input::Output.broadcast(Operand::Output, &out)?.1)),
        job.weight.map(|weight| follow(Operand::Scale, weight)).transpose()?,
        job.bias.map(|bias| follow(Operand::Bias, bias)).transpose()?,
    ];
    if out.geometry().is_empty() {
        return Ok(());
    }
    let strides = operands.map(|operand| operand.map_or([0; MAX_RANK], |(_, strides)| strides));
    let (first, starts) = following(lead, &kept, strides.each_ref().map(|strides| &strides[..]));
    let lines = Lines {
        origins: operands.map(|operand| operand.map(|(origin, _)| Origin(origin))),
        first,
        starts,
        along: Axis { len: shape[axis], strides: strides.map(|strides| strides[axis]) },
    };
    // SAFETY: each operand is borrowed and follows the output's shape, and only x may be the output.
    Ok(unsafe { lines.normalize(job.norm, settings) }?)
}
