//! GGUF's block formats, decoded one weight at a time.

use batchgemm::{
    Error,
    Gguf::{self, *},
};
use half::f16;
use proptest::{prelude::*, sample::select};

use super::{QuantizedTrial, check_some, weights::Weights};
use crate::harness::{Buffer, Case, DENSE, Dice, Placement, Values, for_all};

/// Those with short blocks first.
pub const FORMATS: [Gguf; 13] =
    [Q8_0, Q4_0, Q4_1, Q5_0, Q5_1, IQ4_NL, MXFP4, Q2_K, Q3_K, Q4_K, Q5_K, Q6_K, IQ4_XS];
pub const SHORT_FORMATS: usize = 7;

const NON_LINEAR: [i8; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];
const FP4: [f64; 8] = [0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0];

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
        Q8_0 => (32, 34, 32, &[0]),
        Q4_0 | IQ4_NL => (32, 18, 32, &[0]),
        Q4_1 => (32, 20, 32, &[0, 2]),
        Q5_0 => (32, 22, 32, &[0]),
        Q5_1 => (32, 24, 32, &[0, 2]),
        MXFP4 => (32, 17, 32, &[]),
        Q2_K => (256, 84, 16, &[80, 82]),
        Q3_K => (256, 110, 16, &[108]),
        Q4_K => (256, 144, 32, &[0, 2]),
        Q5_K => (256, 176, 32, &[0, 2]),
        Q6_K => (256, 210, 16, &[208]),
        IQ4_XS => (256, 136, 32, &[0]),
        _ => unreachable!("{format:?} is not among the formats"),
    };
    Block { weights, bytes, group, scales }
}

fn weight(format: Gguf, block: &[u8], at: usize) -> f32 {
    let half = |start: usize| f16::from_le_bytes([block[start], block[start + 1]]).to_f32();
    let nibble = |byte: usize, which: usize| block[byte] >> (4 * which) & 15;
    let signed = |byte: usize| f32::from(block[byte] as i8);
    let pair = |byte: usize, which: usize| block[byte] >> (2 * which) & 3;
    let bit = |byte: usize, which: usize| block[byte] >> which & 1;
    // Of 32 weights whose nibbles start there.
    let four = |start: usize| nibble(start + at % 16, at % 32 / 16);
    let five = |start: usize| f32::from(four(start + 4) | bit(start + at / 8, at % 8) << 4);
    let two = |start: usize| pair(start + at / 128 * 32 + at % 32, at % 128 / 32);
    let level = |start: usize| f32::from(NON_LINEAR[usize::from(four(start))]);
    match format {
        Q8_0 => half(0) * signed(2 + at),
        Q4_0 => half(0) * (f32::from(four(2)) - 8.0),
        Q4_1 => half(0) * f32::from(four(4)) + half(2),
        Q5_0 => half(0) * (five(2) - 16.0),
        Q5_1 => half(0) * five(4) + half(2),
        IQ4_NL => half(0) * level(2),
        MXFP4 => {
            let size = FP4[usize::from(four(1) & 7)] * 2_f64.powi(i32::from(block[0]) - 127);
            (if four(1) < 8 { size } else { -size }) as f32
        }
        Q2_K => {
            let [scale, min] = [0, 1].map(|which| f32::from(nibble(at / 16, which)));
            half(80) * scale * f32::from(two(16)) - half(82) * min
        }
        Q3_K => {
            let scale = nibble(96 + at / 16 % 8, at / 128) | pair(104 + at / 16 % 4, at / 64) << 4;
            let code = f32::from(two(32)) - if bit(at % 32, at / 32) == 1 { 0.0 } else { 4.0 };
            half(108) * (f32::from(scale) - 32.0) * code
        }
        IQ4_XS => {
            let scale = nibble(4 + at / 64, at / 32 % 2) | pair(2 + at / 128, at / 32 % 4) << 4;
            half(0) * (f32::from(scale) - 32.0) * level(8 + at / 32 * 16)
        }
        Q4_K | Q5_K => {
            let group = at / 32;
            // The last four groups take their top two bits from the bytes of the first four.
            let [scale, min] = [0, 1].map(|which| match group {
                0..4 => block[4 + 4 * which + group] & 63,
                _ => nibble(8 + group, which) | block[4 * which + group] >> 6 << 4,
            });
            let (start, top) =
                if format == Q4_K { (16, 0) } else { (48, bit(16 + at % 32, group)) };
            let code = nibble(start + group / 2 * 32 + at % 32, group % 2) | top << 4;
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
        if format == MXFP4 {
            // An exponent that is as large, and the last one for infinity.
            block[0] = match scale(dice).to_bits() >> 10 & 31 {
                31 => 255,
                exponent => 113 + exponent as u8,
            };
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
    // Whole-range scales would make deep sums too large for `f32` to be exact.
    for block in bytes.chunks_mut(block(format).bytes) {
        match format {
            Q5_K => block[4..8].iter_mut().for_each(|scales| *scales &= 0b0101_1111),
            Q6_K => block[192..208].iter_mut().for_each(|scale| *scale = (*scale as i8 >> 4) as u8),
            IQ4_XS => {
                block[2..4].fill(0b1010_1010);
                block[4..8].iter_mut().for_each(|scales| *scales &= 0x77);
            }
            _ => {}
        }
    }
    bytes
}

#[test]
fn any_bytes_give_an_error_or_the_right_weights() {
    let sizes = (0..3_usize, select(&[0, 1, 2, 15, 16, 17, 33]));
    let strategy = (select(&FORMATS), sizes, any::<u64>().no_shrink());
    for_all(300, strategy, |(format, (blocks, n), seed)| {
        let dice = &mut Dice::new(seed);
        let Block { weights, bytes, .. } = block(format);
        assert_eq!((format.block_len(), format.block_bytes()), (weights, bytes));
        let k = blocks * weights;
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

#[test]
fn each_format_has_its_number_and_any_other_is_named() {
    let numbers = [8, 2, 3, 6, 7, 20, 39, 10, 11, 12, 13, 14, 23];
    assert_eq!(numbers.map(|number| Gguf::try_from(number).unwrap()), FORMATS);
    assert_eq!((0..100).filter(|&number| Gguf::try_from(number).is_ok()).count(), FORMATS.len());
    for (number, name) in [(1, "1 (F16)"), (21, "21 (IQ3_S)"), (u32::MAX, "4294967295 (unknown)")] {
        assert!(Gguf::try_from(number).unwrap_err().to_string().contains(name));
    }
}

#[test]
#[cfg(not(target_family = "wasm"))]
fn threads_pack_the_same_weights_and_find_the_same_fault() {
    let (shape, dice) = ([1024, 300], &mut Dice::new(0));
    let mut bytes = moderate_bytes(Q5_K, shape, Values::Rounding, dice);
    crate::harness::on_threads(4, || {
        Weights::of_bytes(Q5_K, &bytes, shape).unwrap();
        for col in [290, 140] {
            bytes[(4 * col + 3) * 176..][..2].copy_from_slice(&f16::NAN.to_le_bytes());
        }
        let error = Weights::of_bytes(Q5_K, &bytes, shape).err();
        assert!(matches!(error, Some(Error::NotFinite { row: 3, col: 140, .. })), "{error:?}");
    });
}
