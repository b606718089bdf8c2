//! Makes quantised weights from floats, or from their codes, scales and offsets.

use alloc::vec::Vec;

use half::{bf16, f16};

use super::store::Writer;
use crate::{
    byte::{Byte, Quantized},
    error::{Error, Operand},
    problem::{Coefficient, Encoding, Panels},
    view::{TensorRef, validate},
};

/// The form of quantised weights: their bits, how many of them along k share a scale, and whether
/// they share an offset too. See [`Packed::quantize`](crate::Packed::quantize) for an example.
///
/// A group is a multiple of 16 that divides k. All of k gives one scale for each column.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[must_use]
pub struct Quantization {
    bits: usize,
    group: usize,
    has_offsets: bool,
}

impl Quantization {
    /// Codes of 8 bits, with a scale for each `group`.
    pub const fn bits8(group: usize) -> Self {
        Self { bits: 8, group, has_offsets: false }
    }

    /// Codes of 4 bits, with a scale for each `group`.
    pub const fn bits4(group: usize) -> Self {
        Self { bits: 4, group, has_offsets: false }
    }

    /// With an offset for each group too.
    ///
    /// ```
    /// use batchgemm::{Packed, Quantization, TensorRef};
    ///
    /// let weights = Vec::from_iter((100..116_u8).map(f32::from));
    /// let form = Quantization::bits4(16).with_offsets();
    /// let packed = Packed::quantize(TensorRef::new(&weights, &[16, 1])?, form)?;
    /// assert_eq!(packed.dequantize()?.as_slice(), weights);
    /// # Ok::<(), batchgemm::Error>(())
    /// ```
    pub const fn with_offsets(self) -> Self {
        Self { has_offsets: true, ..self }
    }

    /// The sides of a matrix of this `shape`, if the groups fit it.
    fn check(&self, shape: &[usize]) -> Result<[usize; 2], Error> {
        validate::rank(Operand::B, shape, 2, 2)?;
        if self.group == 0 || !self.group.is_multiple_of(16) {
            let reason = "a group of quantised weights must be a positive multiple of 16";
            return Err(Error::Unsupported { reason });
        }
        match shape[0].is_multiple_of(self.group) {
            true => Ok([shape[0], shape[1]]),
            false => Err(Error::Block { k: shape[0], block: self.group }),
        }
    }

    fn encoding(&self, is_signed: bool, [scale, offset]: [Coefficient; 2]) -> Encoding {
        let Self { bits, group, has_offsets } = *self;
        let zero = u8::from(is_signed) << (bits - 1);
        Encoding { bits, zero, group, scale, offset: has_offsets.then_some(offset) }
    }

    /// The number and the column of each group, column after column.
    fn groups(&self, [k, n]: [usize; 2]) -> impl Iterator<Item = [usize; 2]> + use<> {
        let groups = k / self.group;
        (0..groups * n).map(move |index| [index % groups, index / groups])
    }
}

pub(crate) fn quantize(
    b: TensorRef<'_, f32>,
    form: Quantization,
) -> Result<Panels<Quantized>, Error> {
    let shape = form.check(b.shape())?;
    // A scale is rounded before the codes are chosen, so its few bits cost no accuracy.
    let encoding = form.encoding(!form.has_offsets, [Coefficient::Bf16, Coefficient::F32]);
    let (zero, top) = (f64::from(encoding.zero), f64::from(encoding.top_code()));
    let mut writer = Writer::new(encoding, shape)?;
    let (mut weights, mut values, mut codes) = (b.transposed().iter(), Vec::new(), Vec::new());
    for at @ [group, col] in form.groups(shape) {
        values.clear();
        values.extend(weights.by_ref().take(form.group).copied());
        let refusal =
            |step| Error::NotFinite { operand: Operand::B, row: group * form.group + step, col };
        if let Some(step) = values.iter().position(|value| !value.is_finite()) {
            return Err(refusal(step));
        }
        let [least, most] = [f32::min, f32::max]
            .map(|pick| f64::from(values.iter().copied().fold(values[0], pick)));
        // The codes reach one step further below zero than above, so the larger extreme goes there.
        let (scale, offset) = match form.has_offsets {
            true => (bf16_at_least((most - least) / top), least as f32),
            false if -least >= most => {
                (bf16_at_least((-least / zero).max(most / (zero - 0.5))), 0.0)
            }
            false => (-bf16_at_least((most / zero).max(-least / (zero - 0.5))), 0.0),
        };
        let step = if scale == 0.0 { 1.0 } else { f64::from(scale) };
        codes.clear();
        codes.extend(values.iter().map(|&value| {
            ((f64::from(value) - f64::from(offset)) / step + zero + 0.5).min(top) as u8
        }));
        // Near the largest float, a weight may round to beyond it.
        let overflows =
            |&code: &u8| !(scale * (f32::from(code) - zero as f32) + offset).is_finite();
        if let Some(step) = codes.iter().position(overflows) {
            return Err(refusal(step));
        }
        writer.set(at, &codes, [scale, offset], [0.0; 2]);
    }
    Ok(writer.finish())
}

/// The least `bf16` that is not below `value`, which is not negative.
fn bf16_at_least(value: f64) -> f32 {
    let nearest = (value as f32).abs();
    let bits = nearest.to_bits() + u32::from(f64::from(nearest) < value);
    f32::from_bits((bits + 0xFFFF) & !0xFFFF)
}

pub(crate) fn from_parts<C: Byte>(
    form: Quantization,
    codes: TensorRef<'_, C>,
    scales: TensorRef<'_, f32>,
    offsets: Option<TensorRef<'_, f32>>,
) -> Result<Panels<Quantized>, Error> {
    let shape @ [k, n] = form.check(codes.shape())?;
    if offsets.is_some() != form.has_offsets {
        let reason = "offsets must be given exactly if the quantisation is `with_offsets`";
        return Err(Error::Unsupported { reason });
    }
    for (operand, values) in [(Operand::ScaleB, Some(scales)), (Operand::OffsetB, offsets)] {
        if let Some(values) = values {
            validate::same_shape(operand, values.shape(), &[k / form.group, n])?;
        }
    }
    // Views may be too large to visit, so memory is asked for first, for the smallest scales.
    let smallest = form.encoding(C::IS_SIGNED, [Coefficient::F16; 2]);
    let mut writer = Writer::new(smallest, shape)?;
    let scale_kind = narrowest(Operand::ScaleB, scales)?;
    let offset_kind =
        offsets.map_or(Ok(scale_kind), |offsets| narrowest(Operand::OffsetB, offsets))?;
    let encoding = form.encoding(C::IS_SIGNED, [scale_kind, offset_kind]);
    let min = -i16::from(encoding.zero);
    let max = min + i16::from(encoding.top_code());

    if encoding != smallest {
        drop(writer);
        writer = Writer::new(encoding, shape)?;
    }
    let (mut source, mut group_codes) = (codes.transposed().iter(), Vec::new());
    let mut offsets = offsets.map(|offsets| offsets.transposed().iter());
    for (at @ [group, col], &scale) in form.groups(shape).zip(scales.transposed().iter()) {
        let offset = offsets.as_mut().and_then(Iterator::next).copied().unwrap_or_default();
        group_codes.clear();
        for (row, &code) in (group * form.group..).zip(source.by_ref().take(form.group)) {
            let code: i16 = code.into();
            if !(min..=max).contains(&code) {
                return Err(Error::Code { row, col, code, min, max });
            }
            if !(scale * f32::from(code) + offset).is_finite() {
                return Err(Error::NotFinite { operand: Operand::B, row, col });
            }
            group_codes.push((code - min) as u8);
        }
        writer.set(at, &group_codes, [scale, offset], [0.0; 2]);
    }
    Ok(writer.finish())
}

/// The smallest kind that holds all `values` exactly. They must be a finite matrix.
fn narrowest(operand: Operand, values: TensorRef<'_, f32>) -> Result<Coefficient, Error> {
    let cols = values.shape()[1];
    if let Some(index) = values.iter().position(|value| !value.is_finite()) {
        return Err(Error::NotFinite { operand, row: index / cols, col: index % cols });
    }
    let keeps = |round: fn(f32) -> f32| values.iter().all(|&x| round(x).to_bits() == x.to_bits());
    Ok(if keeps(|value| f16::from_f32(value).to_f32()) {
        Coefficient::F16
    } else if keeps(|value| bf16::from_f32(value).to_f32()) {
        Coefficient::Bf16
    } else {
        Coefficient::F32
    })
}
