//! Brings the lines of strided tensors to a normalisation: where they lie, or through a panel.

use super::{Norm, abreast::Abreast, line::Line};
use crate::{
    gemm::Settings,
    heap::NoMemory,
    number::Number,
    options::Isa,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, bytes_for, pitch},
    },
    simd::{MOST_LANES, float::Real, rows::Lanes},
    view::{
        grid::Grid,
        relayout,
        tiling::{Block, Origin, Tiling},
        walk::{Axis, Nest},
    },
};

/// Up to this length, a line alone waits longer for its sums across lanes than two transpositions take.
const SHORT_BYTES: usize = 768;
/// A panel should stay in L1.
const CACHED_BYTES: usize = 16 << 10;
/// But less than this of lines that lie side by side is slow to fetch.
const RUN_BYTES: usize = 128;
/// No panel is larger.
const MOST_BYTES: usize = 2 << 20;

/// Lines that lie side by side need no panel if L1 has a way for each of their elements, and if they are so many
/// that those which fill no vector count for little.
const WAYS: usize = 8;
const LONG_RUN: usize = 1024;

/// The places of the operands.
const X: usize = 0;
const OUT: usize = 1;
const WEIGHT: usize = 2;
const BIAS: usize = 3;

/// Where lines are while they are normalised.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    Operands,
    /// Likewise, but side by side in x and in the output.
    ColumnsOfOperands,
    /// Those of x, and those of the output, if they are strided.
    RowsOfPanel,
    ColumnsOfPanel,
}

/// Lines that have elements. They are valid if each operand that has an origin can be read, and the
/// output is ours alone and shares elements with x only by being it.
pub(super) struct Lines<T> {
    pub origins: [Option<Origin<T>>; 4],
    /// The offsets of the first line, and the loops over all.
    pub first: [isize; 4],
    pub starts: Nest<[isize; 4]>,
    pub along: Axis<[isize; 4]>,
}

/// Some of the lines: the offsets of the first, and the loops over them.
type Group<'a> = ([isize; 4], Block<'a, [isize; 4]>);

/// Each unsafe method needs the lines to be valid, and a group to be ours alone.
impl<T: Real + Number> Lines<T> {
    pub unsafe fn normalize(&self, norm: Norm, settings: Settings) -> Result<(), NoMemory> {
        let ((place, groups), len, isa) = (self.arrange(), self.along.len, settings.isa());
        let lens = match place {
            Place::Operands | Place::ColumnsOfOperands => [0; 2],
            Place::RowsOfPanel => [groups.volume() * pitch::<T>(len), 0],
            Place::ColumnsOfPanel => [1, usize::from(self.has_addends())]
                .map(|count| count * len * Self::pitch(groups.volume())),
        };
        let task = |task: Task, mut room: Room<'_>| {
            let panels = room.carve(lens);
            for group in task.part.items.map(|index| groups.block(self.first, index)) {
                // SAFETY: settings name an instruction set of this processor. No other task has the group.
                unsafe {
                    match place {
                        Place::Operands => self.in_turn(norm, isa, &group, None),
                        Place::ColumnsOfOperands => self.abreast_in_place(norm, isa, &group),
                        Place::RowsOfPanel => self.in_turn(norm, isa, &group, Some(panels[0])),
                        Place::ColumnsOfPanel => {
                            self.abreast(norm, isa, &group, (panels, Self::pitch(groups.volume())))
                        }
                    }
                }
            }
        };
        let cycles = self.starts.count() as f32 * len as f32 * size_of::<T>() as f32 / 4.0;
        let work = Work::of_items(Extent::new(groups.count()), cycles);
        parallel::run(work, settings.max_threads(), (Purpose::Task, bytes_for::<T, 2>(lens)), &task)
    }

    fn has_addends(&self) -> bool {
        self.origins[WEIGHT..].iter().any(Option::is_some)
    }

    fn arrange(&self) -> (Place, Tiling<[isize; 4]>) {
        let (len, size) = (self.along.len, size_of::<T>());
        if let Axis { len: run, strides: [1, 1, ..] } = self.starts[0]
            && (len <= WAYS && !self.has_addends())
            && (run >= LONG_RUN || run.is_multiple_of(MOST_LANES))
        {
            return (Place::ColumnsOfOperands, Tiling::new(self.starts, CACHED_BYTES / size, &[]));
        }
        // For x and the output: the loop along which strided lines lie side by side.
        let beside = [X, OUT].map(|operand| {
            let axis =
                self.starts.iter().position(|axis| axis.strides[operand].unsigned_abs() == 1);
            axis.filter(|_| self.along.strides[operand] != 1)
        });
        let runs = beside.map(|axis| axis.map_or(1, |axis| self.starts[axis].len));
        let (cached, most) = (CACHED_BYTES / size / len, MOST_BYTES / size / len);
        let run = runs[X].max(runs[OUT]).min(RUN_BYTES / size);
        let (place, width) = match len <= SHORT_BYTES / size
            || runs.iter().all(|&run| run >= MOST_LANES / 4) && runs[X].max(runs[OUT]) >= MOST_LANES
        {
            true if self.starts.count() >= MOST_LANES / 2 && most >= MOST_LANES => {
                (Place::ColumnsOfPanel, cached.max(4 * run).min(most))
            }
            _ if run.min(most) > 1 => (Place::RowsOfPanel, cached.max(run).min(most)),
            _ => (Place::Operands, cached.max(1)),
        };
        let wishes = beside.map(|axis| axis.map_or((0, 1), |axis| (axis, RUN_BYTES / size)));
        (place, Tiling::new(self.starts, width, &wishes))
    }

    /// Of a panel with so many lines as its columns.
    fn pitch(width: usize) -> usize {
        pitch::<T>(width.next_multiple_of(MOST_LANES))
    }

    /// Copies a group of an operand to a panel, or the output's from it. The panel has these strides
    /// from line to line and along each.
    unsafe fn transfer(
        &self,
        operand: usize,
        (first, lines): &Group<'_>,
        panel: *mut T,
        [across, along]: [usize; 2],
    ) {
        let Some(origin) = self.origins[operand] else { return };
        let directed =
            |[own, staged]: [isize; 2]| if operand == OUT { [staged, own] } else { [own, staged] };
        let along = Axis {
            len: self.along.len,
            strides: directed([self.along.strides[operand], along as isize]),
        };
        let lines =
            lines.axes(|strides, dense| directed([strides[operand], dense * across as isize]));
        let (own, loops) = (origin.at(first[operand]), &mut Nest::new(lines.chain([along])));
        // SAFETY: the panel has room for the group.
        unsafe {
            match operand {
                OUT => relayout::copy(panel, own, loops),
                _ => relayout::copy(own, panel, loops),
            }
        }
    }

    /// One line after another, through the rows of a `panel` if there is one.
    unsafe fn in_turn(&self, norm: Norm, isa: Isa, group: &Group<'_>, panel: Option<*mut T>) {
        let (len, pitch) = (self.along.len, pitch::<T>(self.along.len));
        let panel_of =
            |operand: usize| panel.filter(|_| operand <= OUT && self.along.strides[operand] != 1);
        // SAFETY: the panel has a row for each line, which is written before it is read.
        unsafe {
            panel_of(X).inspect(|&panel| self.transfer(X, group, panel, [pitch, 1]));
            let starts: Nest<_> = Nest::new(group.1.axes(|strides, _| strides));
            for (line, at) in starts.positions(group.0).enumerate() {
                let row = |operand: usize| {
                    let own = (self.origins[operand]?.at(at[operand]), self.along.strides[operand]);
                    let (origin, col) =
                        panel_of(operand).map_or(own, |panel| (panel.add(line * pitch), 1));
                    Some(Grid { origin, row: 0, col })
                };
                if let (Some(x), Some(out)) = (row(X), row(OUT)) {
                    Line { isa, len, x, out, weight: row(WEIGHT), bias: row(BIAS) }.normalize(norm);
                }
            }
            panel_of(OUT).inspect(|&panel| self.transfer(OUT, group, panel, [pitch, 1]));
        }
    }

    /// All lines at once, which lie side by side along the group's first loop.
    unsafe fn abreast_in_place(&self, norm: Norm, isa: Isa, (first, lines): &Group<'_>) {
        let (width, len) = (lines.sides[0], self.along.len);
        let starts: Nest<_> = Nest::new(lines.axes(|strides, _| strides).skip(1));
        for at in starts.positions(*first) {
            let [Some(x), Some(out)] = [X, OUT].map(|operand| {
                let origin = self.origins[operand]?.at(at[operand]);
                Some(Grid { origin, row: self.along.strides[operand], col: 1 })
            }) else {
                continue;
            };
            let (columns, whole) =
                (Abreast { isa, len, width, x, out }, width - width % MOST_LANES);
            // SAFETY: only whole vectors go abreast.
            unsafe {
                columns.columns(0..whole).normalize(norm);
                columns.columns(whole..width).in_turn(norm);
            }
        }
    }

    /// All lines at once, as the columns of a panel. The weight and the bias pass through the `other`.
    unsafe fn abreast(
        &self,
        norm: Norm,
        isa: Isa,
        group: &Group<'_>,
        ([panel, other], pitch): ([*mut T; 2], usize),
    ) {
        let (len, width) = (self.along.len, group.1.volume());
        let [x, out] = [other, panel].map(|origin| Grid::dense(origin, pitch));
        let with_other = Abreast { isa, len, width, x, out };
        // SAFETY: the rows have room for whole vectors, which are written before they are read.
        unsafe {
            for row in 0..if width.is_multiple_of(MOST_LANES) { 0 } else { len } {
                let last = panel.add(row * pitch + width - width % MOST_LANES);
                last.cast::<Lanes<T>>().write([T::ONE; MOST_LANES]);
            }
            self.transfer(X, group, panel, [1, pitch]);
            Abreast { x: out, ..with_other }.normalize(norm);
            if self.origins[WEIGHT].is_some() {
                self.transfer(WEIGHT, group, other, [1, pitch]);
                with_other.combine(|value, weight| value * weight);
            }
            if self.origins[BIAS].is_some() {
                self.transfer(BIAS, group, other, [1, pitch]);
                with_other.combine(|value, bias| value + bias);
            }
            self.transfer(OUT, group, panel, [1, pitch]);
        }
    }
}
