//! GGUF's block formats, decoded one weight at a time.

use batchgemm::{Error, Gguf};
use half::f16;
use proptest::{prelude::*, sample::select};

use super::{QuantizedTrial, check_some, weights::Weights};
use crate::harness::{Buffer, Case, DENSE, Dice, Placement, Values, for_all};

/// Those with short blocks first.
pub const FORMATS: [Gguf; 4] = [Gguf::Q8_0, Gguf::Q4_0, Gguf::Q4_K, Gguf::Q6_K];

pub struct Block {
    pub weights: usize,
    pub bytes: usize,
    /// How many weights share a scale.
    pub group: usize,
    /// Where its `f16` scales start.
    pub scales: &'static [usize],
}

pub fn block(format: Gguf) -> Block {
    let (weights, bytes, group, scales): (_, _, _, &[_]) = match format {
        Gguf::Q8_0 => (32, 34, 32, &[0]),
        Gguf::Q4_0 => (32, 18, 32, &[0]),
        Gguf::Q4_K => (256, 144, 32, &[0, 2]),
        Gguf::Q6_K => (256, 210, 16, &[208]),
        _ => unreachable!("{format:?} is not among the formats"),
    };
    Block { weights, bytes, group, scales }
}

fn weight(format: Gguf, block: &[u8], at: usize) -> f32 {
    let half = |start: usize| f16::from_le_bytes([block[start], block[start + 1]]).to_f32();
    let nibble = |byte: usize, which: usize| block[byte] >> (4 * which) & 15;
    let signed = |byte: usize| f32::from(block[byte] as i8);
    match format {
        Gguf::Q8_0 => half(0) * signed(2 + at),
        Gguf::Q4_0 => half(0) * (f32::from(nibble(2 + at % 16, at / 16)) - 8.0),
        Gguf::Q4_K => {
            let group = at / 32;
            // The last four groups take their top two bits from the bytes of the first four.
            let [scale, min] = [0, 1].map(|which| match group {
                0..4 => block[4 + 4 * which + group] & 63,
                _ => nibble(8 + group, which) | block[4 * which + group] >> 6 << 4,
            });
            let code = nibble(16 + group / 2 * 32 + at % 32, group % 2);
            half(0) * f32::from(scale) * f32::from(code) - half(2) * f32::from(min)
        }
        _ => {
            let (part, within) = (at / 128, at % 128);
            let low = nibble(64 * part + within % 64, within / 64);
            let high = block[128 + 32 * part + within % 32] >> (within / 32 * 2) & 3;
            half(208) * signed(192 + at / 16) * (f32::from(high << 4 | low) - 32.0)
        }
    }
}

/// The `k` by `n` weights, in row-major order.
pub fn decode(format: Gguf, bytes: &[u8], [k, n]: [usize; 2]) -> Vec<f32> {
    let Block { weights, bytes: size, .. } = block(format);
    let stored = |at: usize| weight(format, &bytes[at / weights * size..], at % weights);
    (0..k * n).map(|at| stored(at % n * k + at / n)).collect()
}

/// Random bytes, with `scale` for each `f16` among them.
fn bytes_with(
    format: Gguf,
    [k, n]: [usize; 2],
    dice: &mut Dice,
    scale: &dyn Fn(&mut Dice) -> f16,
) -> Vec<u8> {
    let Block { weights, bytes: size, scales, .. } = block(format);
    let mut bytes = Vec::from_iter((0..k / weights * n * size).map(|_| dice.roll() as u8));
    for block in bytes.chunks_mut(size) {
        for &start in scales {
            block[start..][..2].copy_from_slice(&scale(dice).to_le_bytes());
        }
    }
    bytes
}

/// Random bytes with finite scales. If exact, the weights are small whole numbers.
pub fn moderate_bytes(format: Gguf, shape: [usize; 2], values: Values, dice: &mut Dice) -> Vec<u8> {
    if values == Values::Rounding {
        return bytes_with(format, shape, dice, &|dice| f16::from_f64(dice.fraction() / 50.0));
    }
    let mut bytes = bytes_with(format, shape, dice, &|dice| dice.pick(&[f16::ONE, f16::NEG_ONE]));
    if format == Gguf::Q6_K {
        // Whole-range scales would make deep sums too large for `f32` to be exact.
        let scales = bytes.chunks_mut(210).flat_map(|block| &mut block[192..208]);
        scales.for_each(|scale| *scale = (*scale as i8 >> 4) as u8);
    }
    bytes
}

#[test]
fn any_bytes_give_an_error_or_the_right_weights() {
    let sizes = (0..3_usize, select(&[0, 1, 2, 15, 16, 17, 33]));
    let strategy = (select(&FORMATS), sizes, any::<u64>().no_shrink());
    for_all(200, strategy, |(format, (blocks, n), seed)| {
        let dice = &mut Dice::new(seed);
        let k = blocks * block(format).weights;
        // Among many random scales, one is nearly always infinite or NaN.
        let finite = !dice.one_in(3);
        let mut bytes = bytes_with(format, [k, n], dice, &|dice| {
            let scale = f16::from_bits(dice.roll() as u16);
            if finite && !scale.is_finite() { f16::MAX } else { scale }
        });
        let whole = bytes.len();
        if dice.one_in(8) {
            bytes.resize(dice.below(2 * whole + 2), 0);
        }
        let fits = bytes.len() == whole;
        let valid = fits && decode(format, &bytes, [k, n]).iter().all(|weight| weight.is_finite());
        match Weights::of_bytes(format, &Buffer::new(&bytes, Placement::BeforeFence), [k, n]) {
            Ok(weights) if valid => {
                let case = Case::layer([1, dice.pick(&[1, 3, 14]), n, k], DENSE);
                let trial = QuantizedTrial::new(weights, &case.filled(Values::Rounding, seed));
                check_some(&trial.approximate(dice.one_in(2)), dice);
            }
            Err(Error::ByteCount { .. }) if !fits => {}
            Err(Error::NotFinite { .. }) if fits && !valid => {}
            other => panic!("{:?}, where fits is {fits} and valid is {valid}", other.err()),
        }
    });
}
