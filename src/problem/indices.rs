//! A list of indices, as a caller holds it.

/// Indices of either width. Which one is a value and not a type, so that each kernel exists once.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Indices<'a> {
    Narrow(&'a [u32]),
    Wide(&'a [usize]),
}

impl Indices<'_> {
    #[inline]
    pub fn len(self) -> usize {
        match self {
            Self::Narrow(indices) => indices.len(),
            Self::Wide(indices) => indices.len(),
        }
    }

    #[inline]
    pub fn get(self, position: usize) -> usize {
        match self {
            Self::Narrow(indices) => indices[position] as usize,
            Self::Wide(indices) => indices[position],
        }
    }

    /// # Safety
    /// `position` must be below the length.
    #[inline(always)]
    pub unsafe fn get_unchecked(self, position: usize) -> usize {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Narrow(indices) => *indices.get_unchecked(position) as usize,
                Self::Wide(indices) => *indices.get_unchecked(position),
            }
        }
    }

    /// The position of the first index that is `limit` or more.
    pub fn first_reaching(self, limit: usize) -> Option<usize> {
        match self {
            Self::Narrow(indices) => indices.iter().position(|&index| index as usize >= limit),
            Self::Wide(indices) => indices.iter().position(|&index| index >= limit),
        }
    }

    /// Calls `visit` with each position and its index.
    #[inline]
    pub fn for_each(self, mut visit: impl FnMut(usize, usize)) {
        match self {
            Self::Narrow(indices) => {
                (0..).zip(indices).for_each(|(at, &index)| visit(at, index as usize))
            }
            Self::Wide(indices) => (0..).zip(indices).for_each(|(at, &index)| visit(at, index)),
        }
    }

    /// How many of these indices, which do not fall, are below `limit`.
    pub fn count_below(self, limit: usize) -> usize {
        match self {
            Self::Narrow(indices) => indices.partition_point(|&index| (index as usize) < limit),
            Self::Wide(indices) => indices.partition_point(|&index| index < limit),
        }
    }
}
