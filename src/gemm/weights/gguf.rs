//! Reads the blocks of GGUF's quantised tensors.

use half::f16;

use super::{layout::SUPER_GROUP, store::Writer};
use crate::{
    byte::Quantized,
    error::{Error, Operand},
    problem::{Coefficient, Encoding, Panels},
    view::validate,
};

/// A block format of GGUF files, for [`Packed::from_gguf`](crate::Packed::from_gguf).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[expect(non_camel_case_types, reason = "they are GGUF's names")]
pub enum Gguf {
    /// 32 weights of 8 bits in 34 bytes.
    Q8_0,
    /// 32 weights of 4 bits in 18 bytes.
    Q4_0,
    /// 256 weights of 4 bits in 144 bytes, with a scale and an offset for each 32.
    Q4_K,
    /// 256 weights of 6 bits in 210 bytes, with a scale for each 16.
    Q6_K,
}

/// One block, taken apart.
struct Block {
    codes: [u8; SUPER_GROUP],
    /// The scale and the offset of each group, and what the K formats multiply them by.
    coefficients: [[f32; 2]; 16],
    factors: [f32; 2],
}

impl Gguf {
    /// The weights and the bytes of a block, and how they are kept here.
    fn description(self) -> ([usize; 2], Encoding) {
        use Coefficient::{F16, Nested};
        let (sizes, bits, zero, group, scale, offset) = match self {
            Self::Q8_0 => ([32, 34], 8, 128, 32, F16, None),
            Self::Q4_0 => ([32, 18], 4, 8, 32, F16, None),
            Self::Q4_K => ([256, 144], 4, 0, 32, Nested, Some(Nested)),
            Self::Q6_K => ([256, 210], 8, 32, 16, Nested, None),
        };
        (sizes, Encoding { bits, zero, group, scale, offset })
    }

    fn read(self, bytes: &[u8], block: &mut Block) {
        let float = |at: usize| f16::from_le_bytes([bytes[at], bytes[at + 1]]).to_f32();
        let Block { codes, coefficients, factors } = block;
        match self {
            // The scale, then signed bytes.
            Self::Q8_0 => {
                coefficients[0][0] = float(0);
                codes.iter_mut().zip(&bytes[2..]).for_each(|(code, byte)| *code = byte ^ 0x80);
            }
            // The scale, then nibbles.
            Self::Q4_0 => {
                coefficients[0][0] = float(0);
                split_nibbles(&bytes[2..], codes);
            }
            // Two factors, 12 bytes of 6-bit scales and minima, then nibbles for two groups at a
            // time. The last four groups keep their top bits above those of the first four.
            Self::Q4_K => {
                *factors = [float(0), -float(2)];
                for (group, which) in (0..4).flat_map(|group| [(group, 0), (group, 1)]) {
                    let (first, low) = (bytes[4 + 4 * which + group], bytes[12 + group]);
                    let last = (first >> 6 << 4) | ((low >> (4 * which)) & 15);
                    coefficients[group][which] = f32::from(first & 63);
                    coefficients[group + 4][which] = f32::from(last);
                }
                for (bytes, codes) in bytes[16..].chunks(32).zip(codes.chunks_mut(64)) {
                    split_nibbles(bytes, codes);
                }
            }
            // The low nibbles, the top two bits, 16 signed scales and their factor. Each half of
            // the block has 64 bytes of the first and 32 of the second.
            Self::Q6_K => {
                *factors = [float(208), 0.0];
                for (coefficients, &scale) in coefficients.iter_mut().zip(&bytes[192..]) {
                    coefficients[0] = f32::from(scale as i8);
                }
                for (half, codes) in codes.chunks_mut(128).enumerate() {
                    split_nibbles(&bytes[64 * half..][..64], codes);
                    for (index, code) in codes.iter_mut().enumerate() {
                        let tops = bytes[128 + 32 * half + index % 32];
                        *code |= ((tops >> (index / 32 * 2)) & 3) << 4;
                    }
                }
            }
        }
    }
}

/// All low nibbles, and then all high ones.
fn split_nibbles(bytes: &[u8], codes: &mut [u8]) {
    let (low, high) = codes.split_at_mut(bytes.len());
    for ((byte, low), high) in bytes.iter().zip(low).zip(high) {
        (*low, *high) = (byte & 15, byte >> 4);
    }
}

impl Gguf {
    /// Checks that `bytes` are those of `k` by `n` weights, and counts them.
    pub(crate) fn check_bytes(
        self,
        bytes: &[u8],
        shape @ [k, n]: [usize; 2],
    ) -> Result<usize, Error> {
        let ([block_len, block_bytes], _) = self.description();
        if !k.is_multiple_of(block_len) {
            return Err(Error::Block { k, block: block_len });
        }
        let needed = (validate::count(Operand::B, &shape)? / block_len) * block_bytes;
        if bytes.len() == needed {
            Ok(needed)
        } else {
            Err(Error::ByteCount { k, n, needed, len: bytes.len() })
        }
    }
}

/// `bytes` holds the `n` columns one after another.
pub(crate) fn from_gguf(
    format: Gguf,
    bytes: &[u8],
    shape @ [k, _]: [usize; 2],
) -> Result<Panels<Quantized>, Error> {
    format.check_bytes(bytes, shape)?;
    let ([block_len, block_bytes], encoding) = format.description();
    let mut writer = Writer::new(encoding, shape)?;
    let mut block = Block { codes: [0; _], coefficients: [[0.0; 2]; _], factors: [0.0; 2] };
    for (index, bytes) in bytes.chunks(block_bytes).enumerate() {
        let (row, col) = (index % (k / block_len), index / (k / block_len));
        format.read(bytes, &mut block);
        let Block { codes, coefficients, factors } = &block;
        if !factors.iter().chain(&coefficients[0]).all(|value| value.is_finite()) {
            return Err(Error::NotFinite { operand: Operand::ScaleB, row, col });
        }
        let groups = (row * (block_len / encoding.group)..).zip(coefficients);
        for (codes, (group, &coefficients)) in codes[..block_len].chunks(encoding.group).zip(groups)
        {
            writer.set([group, col], codes, coefficients, *factors);
        }
    }
    Ok(writer.finish())
}
