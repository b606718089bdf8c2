//! Checks candle's tensors, lends them as views, and hands results back.

use batchgemm::TensorRef;
use candle_core::{CpuStorage, DType, Error, Layout, Result, Shape, Storage, Tensor, WithDType};

/// What candle wants from a custom operation.
pub(crate) type Output = (CpuStorage, Shape);

/// Evaluates `$body` with `$name` as the float type that `$dtype` stands for.
macro_rules! with_float {
    ($dtype:expr, $op:expr, |$name:ident| $body:expr) => {
        with_float!($dtype, $op, $name, $body, F32 f32, F64 f64, F16 half::f16, BF16 half::bf16)
    };
    ($dtype:expr, $op:expr, $name:ident, $body:expr, $($variant:ident $type:ty),+) => {
        match $dtype {
            $(candle_core::DType::$variant => {
                type $name = $type;
                $body
            })+
            other => Err(candle_core::Error::UnsupportedDTypeForOp(other, $op).bt()),
        }
    };
}
pub(crate) use with_float;

pub(crate) fn failure(op: &str, cause: impl std::fmt::Display) -> Error {
    Error::msg(format!("{op}: {cause}"))
}

/// Refuses an operand that is not on the CPU, or not of type `dtype`.
pub(crate) fn check(op: &str, role: &str, operand: &Tensor, dtype: DType) -> Result<()> {
    if !operand.device().is_cpu() {
        let device = operand.device().location();
        return Err(failure(op, format!("the {role} must be on the CPU, not on {device:?}")));
    }
    if operand.dtype() != dtype {
        let actual = operand.dtype();
        return Err(failure(op, format!("the {role} must be {dtype:?}, not {actual:?}")));
    }
    Ok(())
}

/// As [`check`], for an operand that candle's graph will not see, and whose gradient would
/// therefore be missing without a word.
pub(crate) fn check_constant(op: &str, role: &str, operand: &Tensor, dtype: DType) -> Result<()> {
    if operand.track_op() {
        let cause = format!("the {role} is or depends on a Var, but gets no gradient: detach it");
        return Err(failure(op, cause));
    }
    check(op, role, operand, dtype)
}

pub(crate) fn view<'a, T: WithDType>(
    op: &str,
    storage: &'a CpuStorage,
    layout: &Layout,
) -> Result<TensorRef<'a, T>> {
    // Only an axis that is never stepped along can have a stride beyond `isize`.
    let strides: Vec<_> = layout.stride().iter().map(|stride| stride.cast_signed()).collect();
    TensorRef::with_strides(storage.as_slice()?, layout.start_offset(), layout.dims(), &strides)
        .map_err(|cause| failure(op, cause))
}

/// Lends a tensor that is not an argument of a custom operation, under candle's lock.
pub(crate) fn with_view<T: WithDType, R>(
    op: &str,
    tensor: &Tensor,
    read: impl FnOnce(TensorRef<'_, T>) -> std::result::Result<R, batchgemm::Error>,
) -> Result<R> {
    let (storage, layout) = tensor.storage_and_layout();
    let Storage::Cpu(storage) = &*storage else {
        return Err(failure(op, "an operand is not on the CPU"));
    };
    read(view(op, storage, layout)?).map_err(|cause| failure(op, cause))
}

/// Gives a result's allocation to candle.
pub(crate) fn output<T: WithDType>(
    op: &str,
    result: std::result::Result<batchgemm::Tensor<T>, batchgemm::Error>,
) -> Result<Output> {
    let tensor = result.map_err(|cause| failure(op, cause))?;
    let shape = Shape::from_dims(tensor.shape());
    Ok((T::to_cpu_storage_owned(tensor.into_vec()), shape))
}
