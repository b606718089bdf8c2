//! The types of one byte that narrow products take.

use core::fmt::Debug;

/// `u8` or `i8`: a factor of an [exact 8-bit product](crate::int8), or a code of quantised weights.
/// The trait is sealed.
#[expect(private_bounds, reason = "the private supertrait is the seal")]
pub trait Byte: Signedness + Copy + Default + Debug + Into<i16> + Send + Sync + 'static {}

pub(crate) trait Signedness {
    const IS_SIGNED: bool;
}

impl Byte for u8 {}
impl Signedness for u8 {
    const IS_SIGNED: bool = false;
}

impl Byte for i8 {}
impl Signedness for i8 {
    const IS_SIGNED: bool = true;
}

/// Names quantised weights as the B of a product: they exist only as a
/// [`Packed<Quantized>`](crate::Packed::quantize).
#[derive(Clone, Copy, Debug, Default)]
#[repr(transparent)]
pub struct Quantized(
    /// A byte of their layout.
    pub(crate) u8,
);
