//! Writes quantised weights into their layout, and reads them back, a group of a column at a time.

use half::{bf16, f16};

use super::Layout;
use crate::{
    byte::Quantized,
    error::Error,
    gemm::strips::{LINE, STRIP},
    options::Isa,
    problem::{Coefficient, Encoding, Panels},
    view::Tensor,
};

/// Where one group of one column lies, in bytes.
struct Place {
    /// Of the scale and of the offset, each with its kind, if there is one.
    coefficients: [Option<(Coefficient, usize)>; 2],
    factors: [usize; 2],
    codes: usize,
    bits: usize,
}

impl Place {
    fn new(panels: &Panels<Quantized>, layout: &Layout, [group, col]: [usize; 2]) -> Self {
        let (encoding, lane) = (layout.encoding, col % STRIP);
        let strip = panels.start + col / STRIP * layout.strip_bytes(panels.shape[0]);
        let cursor = layout.cursor(group * encoding.group);
        let at =
            |kind: Coefficient, skip| (kind, strip + cursor.scales + skip + lane * kind.bytes());
        Self {
            coefficients: [
                Some(at(encoding.scale, 0)),
                encoding.offset.map(|kind| at(kind, layout.to_offsets)),
            ],
            factors: [0, LINE].map(|skip| strip + cursor.factors + skip + 4 * lane),
            codes: strip + cursor.codes + 4 * lane,
            bits: encoding.bits,
        }
    }

    /// The byte that holds the code of step `k`, and its lowest bit there.
    #[inline]
    fn code(&self, k: usize) -> (usize, usize) {
        match self.bits {
            4 => (self.codes + k / 8 * LINE + k % 4, k & 4),
            _ => (self.codes + k / 4 * LINE + k % 4, 0),
        }
    }
}

/// Weights that are being filled in.
pub(super) struct Writer {
    panels: Panels<Quantized>,
    layout: Layout,
}

impl Writer {
    /// For a `k` of whole super-groups.
    pub fn new(encoding: Encoding, shape @ [k, n]: [usize; 2]) -> Result<Self, Error> {
        let layout = Layout::new(encoding);
        let len = n.div_ceil(STRIP).saturating_mul(layout.strip_bytes(k));
        let mut panels = Panels::zeroed(len, shape, [0; 2], Isa::Portable)?;
        panels.encoding = Some(encoding);
        Ok(Self { panels, layout })
    }

    /// Sets a group, given by its number and its column, once. Its scale and its offset are
    /// `coefficients`, which their kinds hold exactly, times `factors` if they are nested.
    pub fn set(&mut self, at: [usize; 2], codes: &[u8], coefficients: [f32; 2], factors: [f32; 2]) {
        let place = Place::new(&self.panels, &self.layout, at);
        let buffer = &mut self.panels.buffer[..];
        for (index, &word) in codes.as_chunks().0.iter().enumerate() {
            let (first, shift) = place.code(4 * index);
            let word = (u32::from_ne_bytes(word) << shift).to_ne_bytes();
            buffer[first..first + 4].iter_mut().zip(word).for_each(|(to, byte)| to.0 |= byte);
        }
        let mut write = |at: usize, bytes: &[u8]| {
            buffer[at..].iter_mut().zip(bytes).for_each(|(to, &byte)| to.0 = byte);
        };
        for (index, (kind, at)) in place.coefficients.into_iter().flatten().enumerate() {
            let value = coefficients[index];
            match kind {
                Coefficient::F32 => write(at, &value.to_ne_bytes()),
                Coefficient::F16 => write(at, &f16::from_f32(value).to_ne_bytes()),
                Coefficient::Bf16 => write(at, &bf16::from_f32(value).to_ne_bytes()),
                Coefficient::Nested => {
                    write(at, &(value as i8).to_ne_bytes());
                    write(place.factors[index], &factors[index].to_ne_bytes());
                }
            }
        }
    }

    pub fn finish(self) -> Panels<Quantized> {
        self.panels
    }
}

/// The weights as the kernels compute them.
pub(crate) fn dequantize(panels: &Panels<Quantized>) -> Result<Tensor<f32>, Error> {
    fn read<const N: usize>(panels: &Panels<Quantized>, at: usize) -> [u8; N] {
        core::array::from_fn(|index| panels.buffer[at + index].0)
    }

    let (encoding, [k, n]) = (panels.encoding.expect("quantised weights have one"), panels.shape);
    let layout = Layout::new(encoding);
    let mut weights = Tensor::zeros(&panels.shape)?;
    let rows = weights.as_mut_slice();
    for (group, rows) in rows.chunks_mut(encoding.group.min(k).saturating_mul(n).max(1)).enumerate()
    {
        for col in 0..n {
            let place = Place::new(panels, &layout, [group, col]);
            let [scale, offset] = [0, 1].map(|index| {
                place.coefficients[index].map(|(kind, at)| match kind {
                    Coefficient::F32 => f32::from_ne_bytes(read(panels, at)),
                    Coefficient::F16 => f16::from_ne_bytes(read(panels, at)).to_f32(),
                    Coefficient::Bf16 => bf16::from_ne_bytes(read(panels, at)).to_f32(),
                    Coefficient::Nested => {
                        f32::from(i8::from_ne_bytes(read(panels, at)))
                            * f32::from_ne_bytes(read(panels, place.factors[index]))
                    }
                })
            });
            for (step, row) in rows.chunks_mut(n).enumerate() {
                let (byte, shift) = place.code(step);
                let code = (panels.buffer[byte].0 >> shift) & encoding.top_code();
                let scaled = scale.unwrap_or(1.0) * (f32::from(code) - f32::from(encoding.zero));
                row[col] = offset.map_or(scaled, |offset| scaled + offset);
            }
        }
    }
    Ok(weights)
}
