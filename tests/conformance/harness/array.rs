//! Strided arrays whose values stand for any element type.

use std::fmt;

use num_complex::Complex64;

use super::Dice;

/// Holds an element of any type. Real types drop the imaginary part.
pub type Value = Complex64;

/// Fills what must not be read: it spoils any result that it enters.
pub const POISON: Value = Value::new(f64::NAN, f64::NAN);

/// How an array lies in memory.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Dense,
    /// Dense, with the last two axes exchanged.
    Transposed,
    /// With gaps after each row and each item.
    Padded,
    PaddedTransposed,
    /// Dense, with the first axis innermost.
    Interleaved,
    /// The axes in any order, some reversed and some with gaps.
    Scrambled(u64),
    /// Small strides, zero among them, that name elements many times. For inputs only.
    Overlapping(u64),
}

impl Form {
    fn strides(self, shape: &[usize]) -> Vec<isize> {
        let rank = shape.len();
        let mut inside_out: Vec<usize> = (0..rank).rev().collect();
        // For each axis from the inside out: the gap before it repeats, and its direction.
        let mut spacing = vec![(0, 1); rank];
        match self {
            Self::Dense | Self::Transposed => {}
            Self::Interleaved => inside_out.rotate_right(rank.min(1)),
            Self::Padded | Self::PaddedTransposed => {
                spacing.iter_mut().skip(1).for_each(|(gap, _)| *gap = 3);
            }
            Self::Scrambled(seed) => {
                let mut dice = Dice::new(seed);
                (1..rank).for_each(|last| inside_out.swap(last, dice.below(last + 1)));
                spacing.fill_with(|| (dice.pick(&[0, 0, 0, 1, 2]), dice.pick(&[1, 1, -1])));
            }
            Self::Overlapping(seed) => {
                let mut dice = Dice::new(seed);
                return shape.iter().map(|_| dice.pick(&[0, 0, 1, 1, -1, 2, -3, 7])).collect();
            }
        }
        if rank >= 2 && matches!(self, Self::Transposed | Self::PaddedTransposed) {
            inside_out.swap(0, 1);
        }
        let (mut strides, mut extent) = (vec![0; rank], 1);
        for (axis, (gap, direction)) in inside_out.into_iter().zip(spacing) {
            strides[axis] = direction * (extent + gap);
            extent = (extent + gap) * shape[axis].max(1) as isize;
        }
        strides
    }
}

/// A buffer, and a view of it.
#[derive(Clone)]
pub struct Array {
    pub data: Vec<Value>,
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<isize>,
}

impl Array {
    /// The given view of the given buffer.
    pub fn over(
        data: impl IntoIterator<Item = impl Into<f64>>,
        offset: usize,
        shape: &[usize],
        strides: &[isize],
    ) -> Self {
        let data = data.into_iter().map(|value| Value::from(value.into())).collect();
        Self { data, offset, shape: shape.to_vec(), strides: strides.to_vec() }
    }

    /// The given elements in row-major order.
    pub fn dense(shape: &[usize], data: impl IntoIterator<Item = impl Into<f64>>) -> Self {
        Self::over(data, 0, shape, &Form::Dense.strides(shape))
    }

    /// Poison, in a buffer that starts with the lowest element and ends with the highest.
    pub fn strided(shape: &[usize], strides: &[isize]) -> Self {
        let (mut offset, mut len) = (0, 0);
        if !shape.contains(&0) {
            let spans = || shape.iter().zip(strides).map(|(&n, &stride)| (n - 1) as isize * stride);
            offset = spans().map(|span| span.min(0).unsigned_abs()).sum();
            len = 1 + spans().map(isize::unsigned_abs).sum::<usize>();
        }
        Self { data: vec![POISON; len], offset, shape: shape.to_vec(), strides: strides.to_vec() }
    }

    /// As [`Self::strided`].
    pub fn formed(shape: &[usize], form: Form) -> Self {
        Self::strided(shape, &form.strides(shape))
    }

    /// Where each element lies, in row-major order.
    pub fn positions(&self) -> Vec<usize> {
        self.positions_in(&self.shape, self.shape.len())
    }

    /// The positions along the first `rank` axes, broadcast to `shape`.
    pub fn positions_in(&self, shape: &[usize], rank: usize) -> Vec<usize> {
        if shape.contains(&0) {
            return Vec::new();
        }
        let mut positions = vec![self.offset];
        for (axis, &len) in shape.iter().enumerate() {
            let own = (axis + rank).checked_sub(shape.len()).filter(|&own| self.shape[own] != 1);
            let stride = own.map_or(0, |own| self.strides[own]);
            let mut longer = Vec::with_capacity(positions.len() * len);
            for start in positions {
                longer.extend((0..len).map(|index| step(start, stride, index)));
            }
            positions = longer;
        }
        positions
    }

    /// Sets the elements, and leaves the gaps.
    pub fn fill(&mut self, mut value: impl FnMut() -> Value) {
        for position in self.positions() {
            self.data[position] = value();
        }
    }
}

/// The position `count` strides after `start`.
pub fn step(start: usize, stride: isize, count: usize) -> usize {
    start.wrapping_add_signed(stride.wrapping_mul(count as isize))
}

impl fmt::Debug for Array {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { data, offset, shape, strides } = self;
        write!(formatter, "shape {shape:?} strides {strides:?} at {offset} of {}", data.len())
    }
}
