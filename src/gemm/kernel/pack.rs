//! The copies that bring a matrix into the order in which a kernel reads it, widening as they go.

use core::marker::PhantomData;

use crate::{
    number::{Number, Stored},
    problem::advance,
    simd::{CACHE_LINE, Reduce, Simd, convert, opaque, prefetch, upto},
};

/// The hardware is slow to start on each row of a block, so those that lie this many bytes on are prefetched.
const LEAD: usize = 4 << 10;

/// A copy of `rows` by `cols` elements of each of `items` matrices.
#[derive(Clone, Copy, Debug)]
pub(crate) struct PackArgs {
    pub rows: usize,
    pub cols: usize,
    pub items: usize,
    /// The source's strides: from row to row, from column to column, and from item to item.
    pub from: [isize; 3],
    /// The target's. Its columns are contiguous within a panel, and the column stride holds from
    /// panel to panel, so a stride of one gives a plain matrix.
    pub to: [isize; 3],
    /// A ragged last vector is stored whole, in its own place, as a tile will load it: it repeats
    /// the columns before it.
    pub whole_vectors: bool,
    /// The source is not in a near cache.
    pub prefetch: bool,
}

impl PackArgs {
    /// The same copy to a plain matrix, in one long row as far as both sides have no gaps.
    pub fn merged(mut self) -> Self {
        let continues =
            |axis: usize, len: usize| [self.from[axis], self.to[axis]] == [len as isize; 2];
        if self.from[1] == 1 && (self.rows == 1 || continues(0, self.cols)) {
            let merges_items = continues(2, self.rows * self.cols);
            (self.rows, self.cols) = (1, self.rows * self.cols);
            if merges_items {
                (self.items, self.cols) = (1, self.items * self.cols);
            }
        }
        self
    }

    /// The same copy with the items for its rows, if only they lie side by side in the source.
    #[cfg_attr(optimised, inline(always))]
    pub fn down_its_items(mut self) -> Self {
        if self.from[2] == 1
            && self.from[1] != 1
            && self.items > 1
            && (self.from[0] != 1 || self.rows == 1)
        {
            (self.rows, self.items) = (self.items, self.rows);
            self.from.swap(0, 2);
            self.to.swap(0, 2);
        }
        self
    }

    /// Whether [`Transpose`] takes the source, for a block of this many lanes.
    #[cfg_attr(optimised, inline(always))]
    pub fn transposes(&self, block: usize) -> bool {
        let is_dense = self.from[1] == self.rows as isize;
        self.from[0] == 1 && (self.rows >= block || (is_dense && 2 * self.rows >= block))
    }

    /// Where in the source and in a row of the target the vector for column `col` starts.
    #[cfg_attr(optimised, inline(always))]
    fn place<S: Simd, const PANEL: usize>(&self, col: usize) -> (usize, isize) {
        let start = col.min(self.cols - S::LANES);
        let slot = if self.whole_vectors { col } else { start };
        let within = slot % (PANEL * S::LANES);
        (start, (slot - within) as isize * self.to[1] + within as isize)
    }
}

/// A [`PackBody`] compiled for an instruction set.
pub(crate) type Packer<T> = unsafe fn(&PackArgs, *const T, *mut <T as Stored>::Wide);

/// The source of a packing kernel.
pub(crate) trait PackBody<T: Stored> {
    /// Whether the conditions in the kernel's own description hold.
    fn accepts(args: &PackArgs) -> bool;

    /// Copies one item.
    ///
    /// # Safety
    /// The processor must have the instruction set, the kernel must [accept](Self::accepts)
    /// `args`, and both matrices must be valid for them and apart.
    unsafe fn copy(args: &PackArgs, from: *const T, to: *const T::Wide);

    /// # Safety
    /// As [`Self::copy`], for every item.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run(args: &PackArgs, mut from: *const T, to: *mut T::Wide) {
        debug_assert!(args.rows > 0 && Self::accepts(args));
        let mut to = to.cast_const();
        for _ in 0..args.items {
            // SAFETY: this is one of the items.
            unsafe { Self::copy(args, from, to) };
            from = opaque(from.wrapping_offset(args.from[2]));
            to = opaque(to.wrapping_offset(args.to[2]));
        }
    }
}

/// Copies a matrix with any strides into panels of `PANEL` vectors.
///
/// Conditions: there is at least half a vector of columns.
pub(crate) struct Pack<S, const PANEL: usize>(PhantomData<S>);

impl<S: Simd, T: Stored<Wide = S::Lane>, const PANEL: usize> PackBody<T> for Pack<S, PANEL> {
    fn accepts(args: &PackArgs) -> bool {
        args.cols >= S::HALF
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn copy(args: &PackArgs, from: *const T, to: *const S::Lane) {
        let (cols, width, [_, stride, _]) = (args.cols, PANEL * S::LANES, args.from);
        let row = |row| (advance(from, args.from[0], row), advance(to, args.to[0], row).cast_mut());
        // SAFETY: every access is to a row below `rows`, and to columns below `cols` or the places
        // that the target keeps for them.
        unsafe {
            if cols < S::LANES {
                let high = cols - S::HALF;
                for (from, to) in (0..args.rows).map(row) {
                    if stride == 1 {
                        let halves: S = convert::load_halves(from, from.add(high));
                        halves.store_halves(to, to.add(high));
                    } else {
                        for col in 0..cols {
                            to.add(col).write((*advance(from, stride, col)).widen());
                        }
                    }
                }
                return;
            }
            // Whole panels go a row at a time, which reads the source in the order of its
            // addresses.
            let whole = if stride == 1 { cols / width * width } else { 0 };
            let lead = if args.prefetch {
                args.from[0].wrapping_mul(LEAD.div_ceil(cols * size_of::<T>()) as isize)
            } else {
                0
            };
            for (from, to) in (0..if whole > 0 { args.rows } else { 0 }).map(row) {
                for col in (0..whole).step_by(width) {
                    let panel = advance(to, args.to[1], col).cast_mut();
                    if args.prefetch {
                        for line in upto(width.div_ceil(CACHE_LINE / size_of::<T>())) {
                            prefetch(
                                from.wrapping_offset(lead)
                                    .wrapping_add(col)
                                    .wrapping_byte_add(line * CACHE_LINE),
                            );
                        }
                    }
                    for vector in upto(PANEL) {
                        let within = vector * S::LANES;
                        convert::load::<S, T>(from.add(col + within)).store(panel.add(within));
                    }
                }
            }
            for col in (whole..cols).step_by(S::LANES) {
                let (start, place) = args.place::<S, PANEL>(col);
                for (from, to) in (0..args.rows).map(row) {
                    let (from, to) = (advance(from, stride, start), to.offset(place));
                    if stride == 1 {
                        convert::load::<S, T>(from).store(to);
                    } else {
                        for lane in upto(S::LANES) {
                            to.add(lane).write((*advance(from, stride, lane)).widen());
                        }
                    }
                }
            }
        }
    }
}

/// What [`Pack`] does, by transposing in registers.
///
/// Conditions: as for `Pack`; the source's columns are contiguous, and either at least a
/// [block](Simd::BLOCK) long or half of one with no gaps between them.
pub(crate) struct Transpose<S, const PANEL: usize>(PhantomData<S>);

impl<S: Simd, T: Stored<Wide = S::Lane>, const PANEL: usize> PackBody<T> for Transpose<S, PANEL> {
    fn accepts(args: &PackArgs) -> bool {
        args.cols >= S::HALF && args.transposes(S::BLOCK)
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn copy(args: &PackArgs, from: *const T, to: *const S::Lane) {
        // SAFETY: each vector lies within the columns, and its place within the target.
        unsafe {
            if args.rows < S::BLOCK {
                return transpose_short::<S, T, PANEL>(args, from, to);
            }
            if args.cols < S::LANES {
                return transpose::<S, T, true>(args, from, to);
            }
            let mut col = 0;
            while col < args.cols {
                let (start, place) = args.place::<S, PANEL>(col);
                let from = opaque(advance(from, args.from[1], start));
                transpose::<S, T, false>(args, from, to.offset(place));
                col += S::LANES;
            }
        }
    }
}

/// For columns shorter than a block. A load then reaches into the next column, so the vector that
/// has the last one goes element by element.
///
/// # Safety
/// As [`Transpose`], for such columns.
#[cfg_attr(optimised, inline(always))]
unsafe fn transpose_short<S: Simd, T: Stored<Wide = S::Lane>, const PANEL: usize>(
    args: &PackArgs,
    from: *const T,
    to: *const S::Lane,
) {
    let row = |row: usize| advance(to, args.to[0], row).cast_mut();
    let mut col = 0;
    // SAFETY: two columns are at least a block, and each vector's place lies within the target.
    unsafe {
        while col + S::LANES < args.cols {
            let (start, place) = args.place::<S, PANEL>(col);
            let low = opaque(from.add(start * args.rows));
            let rows = transposed_blocks::<S, T>([low, low.add(S::HALF * args.rows)], args.from[1]);
            for index in upto(S::BLOCK) {
                if index < args.rows {
                    rows[index].store(row(index).offset(place));
                }
            }
            col += S::LANES;
        }
        let (start, place) = if col == 0 { (0, 0) } else { args.place::<S, PANEL>(col) };
        for index in 0..args.rows {
            for col in start..args.cols {
                let value = (*from.add(col * args.rows + index)).widen();
                row(index).offset(place).add(col - start).write(value);
            }
        }
    }
}

/// A block of rows, from half a vector of columns at each of `halves`.
///
/// # Safety
/// The processor must have `S`, and a block of each of those columns must be readable.
#[cfg_attr(optimised, inline(always))]
unsafe fn transposed_blocks<S: Simd, T: Stored<Wide = S::Lane>>(
    halves: [*const T; 2],
    stride: isize,
) -> [S; 4] {
    // SAFETY: each address is that of one of the columns.
    unsafe {
        let mut vectors = [S::zero(); 4];
        for index in upto(S::BLOCK) {
            let mut blocks = [halves[0]; 4];
            for block in 0..S::LANES / S::BLOCK {
                let lane = block * S::BLOCK + index;
                blocks[block] = advance(halves[lane / S::HALF], stride, lane % S::HALF);
            }
            vectors[index] = convert::load_blocks(blocks);
        }
        S::transpose_blocks(vectors)
    }
}

/// Copies the columns that one vector covers, down all rows. With `PARTIAL` they are all of the
/// columns, in two halves that overlap.
///
/// # Safety
/// As [`Transpose`], for those columns.
#[cfg_attr(optimised, inline(always))]
unsafe fn transpose<S: Simd, T: Stored<Wide = S::Lane>, const PARTIAL: bool>(
    args: &PackArgs,
    mut low: *const T,
    mut to: *const S::Lane,
) {
    let (stride, pitch) = (args.from[1], args.to[0]);
    let gap = if PARTIAL { args.cols } else { S::LANES } - S::HALF;
    let mut high = advance(low, stride, gap);
    let mut left = args.rows;
    loop {
        if args.prefetch && (args.rows - left).is_multiple_of(CACHE_LINE / size_of::<T>()) {
            let mut next = advance(low, stride, S::LANES);
            for _ in upto(S::LANES) {
                prefetch(next);
                next = opaque(next.wrapping_offset(stride));
            }
        }
        // SAFETY: at least a block of each column is left.
        unsafe {
            let rows = transposed_blocks::<S, T>([low, high], stride);
            for index in upto(S::BLOCK) {
                let row = advance(to, pitch, index).cast_mut();
                match PARTIAL {
                    true => rows[index].store_halves(row, row.add(gap)),
                    false => rows[index].store(row),
                }
            }
        }
        left -= S::BLOCK;
        if left < S::BLOCK {
            if left == 0 {
                return;
            }
            // The last rows overlap those before them, as the last vector does.
            let back = S::BLOCK - left;
            (low, high) = (low.wrapping_sub(back), high.wrapping_sub(back));
            (to, left) = (advance(to, -pitch, back), S::BLOCK);
        }
        (low, high) = (opaque(low.wrapping_add(S::BLOCK)), opaque(high.wrapping_add(S::BLOCK)));
        to = opaque(advance(to, pitch, S::BLOCK));
    }
}

/// Copies A for [`Dots`](super::Dots) in quads. Each vector takes four columns of as many rows as
/// it has quads, and zeroes fill the last vectors along both axes. For eight lanes:
///
/// ```text
/// a00 a01 a02 a03 a10 a11 a12 a13 | a04 a05 a06 a07 a14 a15 a16 a17 | ...    rows 0 and 1
/// a20 a21 a22 a23 a30 a31 a32 a33 | ...                                      rows 2 and 3
/// ```
///
/// Conditions: the target's row stride holds from one such line to the next, and is at least the
/// columns, rounded up to four.
pub(crate) struct PackQuads<S>(PhantomData<S>);

impl<S: Reduce, T: Stored<Wide = S::Lane>> PackBody<T> for PackQuads<S> {
    fn accepts(args: &PackArgs) -> bool {
        S::LANES >= 4 && args.to[0] >= args.cols.next_multiple_of(4) as isize
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn copy(args: &PackArgs, from: *const T, to: *const S::Lane) {
        let (group, stride) = (S::LANES / 4, args.from[1]);
        for row in 0..args.rows.next_multiple_of(group) {
            let from = advance(from, args.from[0], row);
            let line = advance(to, args.to[0], row - row % group).cast_mut();
            let cols = if row < args.rows { args.cols } else { 0 };
            let whole = if stride == 1 { cols / 4 } else { 0 };
            // SAFETY: only columns below `cols` are read, and the line has a vector for each quad.
            unsafe {
                let place = |quad: usize| line.add(quad * S::LANES + row % group * 4);
                for quad in 0..whole {
                    convert::load::<S::Quad, T>(from.add(4 * quad)).store(place(quad));
                }
                for quad in whole..args.cols.div_ceil(4) {
                    for lane in upto(4) {
                        place(quad).add(lane).write(match 4 * quad + lane {
                            col if col < cols => (*advance(from, stride, col)).widen(),
                            _ => Number::ZERO,
                        });
                    }
                }
            }
        }
    }
}
