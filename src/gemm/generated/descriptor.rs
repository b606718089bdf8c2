//! All that a generated kernel depends on, and what it is given when it runs.

use core::array;

/// What a kernel has a pointer for. The first five are a [`Descriptor`]'s, in the order of its strides.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stream {
    A,
    B,
    C,
    Input,
    Bias,
    /// The kernel's copy of a panel of B.
    Panel,
    /// These run through A, B and C ahead of their use, to prefetch them.
    AheadOfA,
    AheadOfB,
    AheadOfC,
}

/// The room for [`Stream::Panel`], in bytes. It stays in L1, and takes half of the stack that a call may.
pub(in crate::gemm) const PANEL_BYTES: usize = 16 << 10;

/// The order in which an element's terms are added: that of the static kernel of the same name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::gemm) enum Method {
    /// Needs B in rows, or in columns of at least two elements. If it is copied, the panel must have room
    /// for as much of each row as two of the widest vectors hold.
    Tiles,
    /// Needs A and B to be contiguous along k.
    Dots,
}

/// A run of items, each `alpha * A B + beta * input + bias` with contiguous rows of C. The rows of
/// an addend are contiguous too, or one repeated value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::gemm) struct Descriptor {
    pub method: Method,
    /// In bytes: an element, and the widest vector.
    pub element: u8,
    pub vector: u8,
    pub has_alpha: bool,
    pub has_input: bool,
    pub has_bias: bool,
    /// Beta times the input is rounded before it is added, as in a pass of the epilogue.
    pub rounds_input: bool,
    /// What is said of the rows of C and of the addends holds for their columns instead. B is then not
    /// copied.
    pub stores_columns: bool,
    /// Tiles take B from a copy, as they must if it lies in columns.
    pub copies_b: bool,
    /// The operands come from beyond L2.
    pub is_far: bool,
    /// `[m, n, k]`, none of them zero.
    pub sizes: [u32; 3],
    /// Between rows, columns, steps along k and items: of A, B, C, the input and the bias, in elements.
    /// They are zero for an addend that is not used.
    pub strides: [[i32; 5]; 4],
}

impl Descriptor {
    /// Its high bits depend on every field.
    #[inline]
    pub(super) fn hash(&self) -> u64 {
        let flags = [
            self.has_alpha,
            self.has_input,
            self.has_bias,
            self.rounds_input,
            self.stores_columns,
            self.copies_b,
            self.is_far,
        ];
        let flags = flags.into_iter().fold(0, |flags, flag| flags << 1 | u8::from(flag));
        let [m, n, k] = self.sizes;
        let kind = u32::from_le_bytes([flags, self.element, self.vector, self.method as u8]);
        let mix = |hash: u64, [low, high]: [u32; 2]| {
            (hash.rotate_left(26) ^ (u64::from(high) << 32 | u64::from(low)))
                .wrapping_mul(0x9E37_79B9_7F4A_7C15)
        };
        let strides = self.strides.as_flattened().as_chunks().0.iter();
        let strides = strides.map(|&[low, high]: &[i32; 2]| [low as u32, high as u32]);
        strides.chain([[m, n], [k, kind]]).fold(0, mix)
    }

    pub(super) fn sizes(&self) -> [usize; 3] {
        self.sizes.map(|len| len as usize)
    }

    /// Whether several rows might share a vector. They also share the bias, and must have no gaps.
    #[inline]
    pub fn suits_permutes(&self) -> bool {
        let ([m, n, k], [row, .., item]) = (self.sizes(), self.strides);
        (self.method == Method::Tiles && self.vector == 64 && !self.stores_columns)
            && n * usize::from(self.element) <= 32
            && [row, item].map(|strides| strides[Stream::Bias as usize]) == [0; 2]
            && [Stream::A, Stream::B, Stream::C]
                .into_iter()
                .all(|stream| self.dense_len(stream, [m, n, k, 1]).is_some())
    }

    /// The elements of a stream in so many rows, columns, steps and items, if they follow its start without
    /// a gap.
    pub(super) fn dense_len(&self, stream: Stream, lens: [usize; 4]) -> Option<usize> {
        let loops = || lens.into_iter().zip(self.strides.map(|strides| strides[stream as usize]));
        let moving = || loops().filter(|&(len, stride)| len > 1 && stride != 0);
        moving().try_fold(1_usize, |run, _| {
            run.checked_mul(moving().find(|&(_, stride)| usize::try_from(stride) == Ok(run))?.0)
        })
    }

    /// The strides in bytes.
    pub(super) fn offsets(&self) -> [Offsets; 4] {
        self.strides.map(|strides| {
            let stride = |stream: usize| strides.get(stream).map_or(0, |&stride| stride as isize);
            Offsets(array::from_fn(|stream| stride(stream) * isize::from(self.element)))
        })
    }
}

/// A distance in bytes for each [`Stream`].
#[derive(Clone, Copy, Default)]
pub(super) struct Offsets(pub [isize; 9]);

impl Offsets {
    /// These, and `count` times `stride`.
    pub fn plus(self, count: usize, stride: Self) -> Self {
        Self(array::from_fn(|stream| self.0[stream] + count as isize * stride.0[stream]))
    }

    pub fn times(self, count: usize) -> Self {
        Self::default().plus(count, self)
    }
}

impl core::ops::Index<Stream> for Offsets {
    type Output = isize;

    fn index(&self, stream: Stream) -> &isize {
        &self.0[stream as usize]
    }
}

impl core::ops::IndexMut<Stream> for Offsets {
    fn index_mut(&mut self, stream: Stream) -> &mut isize {
        &mut self.0[stream as usize]
    }
}

/// A kernel's arguments.
#[repr(C)]
pub(super) struct Frame {
    /// Of the streams up to the panel.
    pub starts: [*const u8; 6],
    /// At least one.
    pub items: usize,
    /// 32 bytes of ones, and 32 of zeros.
    pub masks: *const [i32; 16],
    /// Alpha and beta, side by side in their own type.
    pub scalars: [u64; 2],
}
