//! What to do about a heap that is used up, where Rust's collections would end the process.

use alloc::vec::Vec;

use crate::error::Error;

/// Memory that a call needs cannot be had. Nothing has been written.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NoMemory;

impl From<NoMemory> for Error {
    #[inline]
    fn from(_: NoMemory) -> Self {
        Self::OutOfMemory
    }
}

/// An empty vector with room for `len` elements.
pub(crate) fn with_capacity<T>(len: usize) -> Result<Vec<T>, NoMemory> {
    let mut vector = Vec::new();
    vector.try_reserve_exact(len).map_err(|_| NoMemory)?;
    Ok(vector)
}

/// Whether a few small allocations that cannot report a failure, such as a `Box`, would succeed.
#[cfg(feature = "std")]
pub(crate) fn has_room() -> bool {
    // Larger than what allocators set aside for a single size.
    core::hint::black_box(with_capacity::<u8>(4 << 10)).is_ok()
}
