//! A right operand that was rearranged ahead of its products.

/// How panels are shared. Where the processor has no atomics, they stay on one thread.
#[cfg(not(target_has_atomic = "ptr"))]
pub(crate) use alloc::rc::Rc as Shared;
/// How panels are shared.
#[cfg(target_has_atomic = "ptr")]
pub(crate) use alloc::sync::Arc as Shared;
use alloc::vec::Vec;

use crate::options::Isa;

/// A `k` by `n` matrix in the order that the native backend reads fastest. Only that backend
/// makes one.
pub(crate) struct Panels<T> {
    pub buffer: Vec<T>,
    /// Where in `buffer` the matrix starts: on a cache line.
    pub start: usize,
    /// `[k, n]`.
    pub shape: [usize; 2],
    /// Along k and along n. The second holds only from panel to panel.
    pub strides: [isize; 2],
    /// The instruction set whose kernels know the layout.
    pub isa: Isa,
}

impl<T> Panels<T> {
    pub fn as_ptr(&self) -> *const T {
        self.buffer.as_ptr().wrapping_add(self.start)
    }
}
