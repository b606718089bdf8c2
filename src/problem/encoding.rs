//! What the numbers in quantised weights mean.

/// A weight is `scale * (code - zero) + offset`, with each operation rounded to `f32`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Encoding {
    /// Of a code, which is unsigned: 4 or 8.
    pub bits: usize,
    pub zero: u8,
    /// The steps along k that share a scale and an offset: a positive multiple of 16.
    pub group: usize,
    pub scale: Coefficient,
    /// It is nested only if the scale is.
    pub offset: Option<Coefficient>,
}

impl Encoding {
    pub fn top_code(&self) -> u8 {
        u8::MAX >> (8 - self.bits)
    }
}

/// How a scale or an offset is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Coefficient {
    F32,
    F16,
    Bf16,
    /// An `i8`, times an `f32` that the groups of 256 steps share.
    Nested,
}

impl Coefficient {
    #[inline(always)]
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F16 | Self::Bf16 => 2,
            Self::Nested => 1,
        }
    }
}
