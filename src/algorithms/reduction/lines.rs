//! The lines of a reduction, cut two ways: into *groups* that are folded together, and each line into
//! *leaves*. A leaf of a group is what a kernel takes.

use super::{
    Statistic, reduced_shape,
    runs::{Runs, Vectors},
};
use crate::{
    error::{Error, Operand},
    parallel::scratch::pitch,
    simd::MOST_LANES,
    view::{
        MAX_RANK, TensorMut, TensorRef, relayout,
        tiling::{Block, Origin, Tiling, following},
        validate,
        walk::{Axis, Nest},
    },
};

/// The most elements in a leaf of one line.
const LEAF: usize = 4096;
/// Of a leaf of a group that is copied. It stays in L1 beside what it comes from.
const PANEL_BYTES: usize = 16 << 10;
/// A line that must be copied goes in a lane if it has fewer elements than this.
const SHORT: usize = 64;
/// So does a contiguous one with fewer than this in `f32`, and in `f64`. Its lanes would take longer to merge
/// than that copy.
const SHORT_RUN: [usize; 2] = [10, 4];
/// The most lines in a group that are read side by side where they lie. Other groups have half as many.
const MOST_LINES: usize = 2048;
/// With vectors across the lines: the most rows in a leaf, if each is a stream of its own through memory.
const STREAMS: usize = 16;

/// A scale for each line of any group.
pub(super) static UNSCALED: [f64; MOST_LINES] = [1.0; MOST_LINES];

/// A group: the offsets of its first line and first result, and the loops over its lines.
pub(super) type Group<'a> = ([isize; 2], Block<'a, [isize; 2]>);

/// Of a checked reduction that has results. It lives no longer than its operands are borrowed.
pub(super) struct Lines<T, R = T> {
    pub count: usize,
    /// The elements in each.
    pub len: usize,
    pub groups: Tiling<[isize; 2]>,
    /// If the lines have elements.
    pub leaves: Tiling<[isize; 1]>,
    x: Origin<T>,
    results: Origin<R>,
    vectors: Vectors,
    /// Kernels cannot read the lines where they lie.
    is_staged: bool,
}

impl<T: Copy, R: Copy> Lines<T, R> {
    /// The lines of `x` along `axis`, if there are any, each [following] `lead`. `out` must have the
    /// [`reduced_shape`].
    pub fn new(
        statistic: Statistic,
        x: &TensorRef<'_, T>,
        (axis, lead): (Option<usize>, &[isize]),
        out: &mut TensorMut<'_, R>,
    ) -> Result<Option<Self>, Error> {
        let (shape, strides) = (x.shape(), x.strides());
        let kept = &reduced_shape(x.geometry(), axis)?[..shape.len()];
        validate::same_shape(Operand::Output, out.shape(), kept)?;
        let (mut line, reduced) =
            ([1; MAX_RANK], axis.map_or(0..shape.len(), |axis| axis..axis + 1));
        line[reduced.clone()].copy_from_slice(&shape[reduced]);
        statistic.check(&line, shape)?;
        if out.geometry().is_empty() {
            return Ok(None);
        }

        let ([start, result], kept) = following(strides, kept, [strides, out.strides()]);
        let ([first], line) = match x.geometry().is_empty() {
            true => ([0], Nest::ONCE),
            false => following(lead, &line, [strides]),
        };
        let (count, len) = (kept.count(), if x.geometry().is_empty() { 0 } else { line.count() });
        let in_x: Nest<_> =
            Nest::new(kept.iter().map(|axis| Axis { len: axis.len, strides: axis.strides[0] }));
        let (Axis { len: run, strides: across }, [along]) = (in_x[0], line[0].strides);
        // Neighbouring lines lie closer than a line's neighbouring elements.
        let abreast =
            if (1..along.unsigned_abs()).contains(&across.unsigned_abs()) { run } else { 1 };
        let has_runs = along == 1 && line.len() == 1 && run >= MOST_LANES;
        let is_short = len < if has_runs { SHORT_RUN[size_of::<T>() / 8] } else { SHORT }
            && count >= MOST_LANES;
        let (vectors, is_staged) = match abreast {
            MOST_LANES.. => (Vectors::Across, len > 0 && across != 1),
            2.. if across == 1 && line.len() == 1 && len * run >= SHORT / 2 => {
                (Vectors::Across, false)
            }
            _ if is_short => (Vectors::Across, len > 0 && (across != 1 || run < MOST_LANES)),
            _ => (Vectors::Along, len > 1 && (along != 1 || line.len() > 1)),
        };
        let panel = PANEL_BYTES / size_of::<T>();
        let leaf = match (vectors, is_staged) {
            (Vectors::Across, _) if len <= STREAMS * 3 / 2 => len.max(1),
            (Vectors::Across, false) if run < MOST_LANES / 2 && along == run as isize => LEAF / run,
            (Vectors::Across, false) => STREAMS.max(LEAF / along.unsigned_abs().max(MOST_LANES)),
            (Vectors::Across, true) if is_short && abreast < MOST_LANES => len,
            (Vectors::Across, true) => STREAMS,
            (Vectors::Along, false) => LEAF / abreast,
            (Vectors::Along, true) => panel / abreast,
        };
        let leaves = Tiling::new(line, leaf, &[]);
        let width = match (vectors, is_staged) {
            (Vectors::Across, false) => MOST_LINES,
            (Vectors::Along, false) => (MOST_LINES / 2).min(4 * LEAF / leaves.volume()),
            (_, true) => (MOST_LINES / 2).min(panel / leaves.volume()),
        };
        // Short lines have nearly as many results as elements, so a group fills cache lines of those too.
        let beside = kept.iter().position(|axis| axis.strides[1].unsigned_abs() == 1);
        let wishes = beside
            .filter(|_| len < SHORT)
            .map(|axis| [(0, 2 * MOST_LANES), (axis, 2 * MOST_LANES)]);
        Ok(Some(Self {
            count,
            len,
            groups: Tiling::new(kept, width, wishes.as_slice().as_flattened()),
            leaves,
            x: Origin(x.as_ptr().wrapping_offset(start.wrapping_add(first))),
            results: Origin(out.as_mut_ptr().wrapping_offset(result)),
            vectors,
            is_staged,
        }))
    }

    /// The elements of the panel that [`Self::read`] needs.
    pub fn panel_len(&self) -> usize {
        let width = self.groups.volume();
        match (self.is_staged, self.vectors) {
            (false, _) => 0,
            (true, Vectors::Along) => width * self.leaves.volume(),
            (true, Vectors::Across) => pitch::<T>(width) * self.leaves.volume(),
        }
    }

    #[inline]
    pub fn group(&self, index: usize) -> Group<'_> {
        self.groups.block([0; 2], index)
    }

    /// Gives `visit` a leaf of each line of a group, some lines at a time, with the place of the first
    /// of them in the group.
    ///
    /// # Safety
    /// The group and the leaf must exist, and `panel` be ours alone and have its length.
    #[inline]
    pub unsafe fn read(
        &self,
        ([start, _], lines): &Group<'_>,
        leaf: usize,
        panel: *mut T,
        mut visit: impl FnMut(usize, Runs<T>),
    ) {
        let ([offset], leaf) = self.leaves.block([*start], leaf);
        let (first, vectors) = (self.x.at(offset).cast_const(), self.vectors);
        if !self.is_staged {
            let along = leaf.axes(|[stride], _| stride).next().unwrap_or(Axis::UNIT);
            let mut outer: Nest<_> = Nest::new(lines.axes(|[stride, _], _| stride));
            // A ragged group may have a single line in each run.
            let inner = outer.take(|axis| vectors == Vectors::Along || axis.strides == 1);
            let lines = [inner, outer.take(|_| true)];
            for (index, first) in outer.positions(first).enumerate() {
                visit(index * lines[0].len * lines[1].len, Runs { first, along, lines, vectors });
            }
            return;
        }
        let (width, len) = (lines.volume(), leaf.volume());
        let [across, along] = if vectors == Vectors::Across {
            [1, pitch::<T>(width) as isize]
        } else {
            [len as isize, 1]
        };
        let loops = (lines.axes(|[stride, _], dense| [stride, dense * across]))
            .chain(leaf.axes(|[stride], dense| [stride, dense * along]));
        // SAFETY: the leaf of the group lies in x, and fits the panel.
        unsafe { relayout::copy(first, panel, &mut Nest::new(loops)) };
        let lines = [Axis { len: width, strides: across }, Axis::UNIT];
        visit(0, Runs { first: panel, along: Axis { len, strides: along }, lines, vectors });
    }

    /// Has `fill` write the results of a group in their order: where they belong, or in `room`.
    ///
    /// # Safety
    /// The group must exist and be ours alone. `room` must hold its results, and `fill` write them all.
    #[inline]
    pub unsafe fn write(
        &self,
        ([_, first], lines): &Group<'_>,
        room: *mut R,
        fill: impl FnOnce(*mut R),
    ) {
        let loops = || lines.axes(|[_, stride], dense| [dense, stride]);
        let is_dense = loops().all(|Axis { len, strides }| len == 1 || strides[0] == strides[1]);
        fill(if is_dense { self.results.at(*first) } else { room });
        if !is_dense {
            // SAFETY: the conditions are the same.
            unsafe { relayout::copy(room, self.results.at(*first), &mut Nest::new(loops())) }
        }
    }
}
