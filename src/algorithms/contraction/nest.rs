//! The loops over one block, and the copy along them.

use crate::{
    gemm::{Factor, kernel::PackArgs},
    options::Isa,
    problem::{Axis, Pointers, contraction::MOST_LOOPS, position},
};

/// Some nested loops, from the inside out.
pub(super) struct Nest {
    axes: [Axis; MOST_LOOPS],
    len: usize,
}

impl Nest {
    /// In the order of `stride`, with the loops that continue each other made one.
    pub fn new(axes: impl Iterator<Item = Axis>, stride: fn(&Axis) -> isize) -> Self {
        let mut nest = Self { axes: [Axis::UNIT; MOST_LOOPS], len: 0 };
        for axis in axes.filter(|axis| axis.len > 1) {
            if !nest.axes[..nest.len].iter_mut().any(|known| known.absorb(axis)) {
                nest.axes[nest.len] = axis;
                nest.len += 1;
            }
        }
        nest.axes[..nest.len].sort_unstable_by_key(|axis| stride(axis).unsigned_abs());
        nest
    }

    /// Takes out the innermost loop that is `wanted`, or else gives one that runs once.
    pub fn take(&mut self, wanted: impl Fn(&Axis) -> bool) -> Axis {
        let Some(index) = self.axes[..self.len].iter().position(wanted) else { return Axis::UNIT };
        self.axes[index..self.len].rotate_left(1);
        self.len -= 1;
        self.axes[self.len]
    }

    /// The pointers at each step of the loops.
    pub fn walk<A, B, C>(&self, at: Pointers<A, B, C>) -> impl Iterator<Item = Pointers<A, B, C>> {
        let axes = &self.axes[..self.len];
        let steps = axes.iter().map(|axis| axis.len).product();
        (0..steps).map(move |index| position(at, axes.iter().copied(), index))
    }
}

/// Widens a tensor into another, in the order of the source's addresses as far as vectors allow.
/// Along `axes`, the source moves as A and the target as C.
///
/// # Safety
/// The processor must have `isa`. Both tensors must be valid and apart, and the target must have a
/// stride of one unless it is a single element.
pub(super) unsafe fn copy<T: Factor>(
    isa: Isa,
    axes: impl Iterator<Item = Axis>,
    from: *const T,
    to: *mut T::Wide,
) {
    let mut nest = Nest::new(axes, |axis| axis.strides.a);
    let cols = nest.take(|axis| axis.strides.c == 1);
    let [rows, items] = [(); 2].map(|()| nest.take(|_| true));
    let args = PackArgs {
        rows: rows.len,
        cols: cols.len,
        items: items.len,
        from: [rows, cols, items].map(|axis| axis.strides.a),
        to: [rows.strides.c, 1, items.strides.c],
        whole_vectors: false,
        prefetch: true,
    };
    let kernels = T::kernels(isa).fitting(cols.len);
    for at in nest.walk(Pointers::in_place(from, from, to)) {
        // SAFETY: the kernels fit the columns, and these three loops lie in both tensors.
        unsafe { kernels.copy(&args, at.a, at.c.cast_mut()) };
    }
}
