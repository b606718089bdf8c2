//! The loops that bring strided tensors to the element-wise kernels, a block at a time.

use core::{array, cmp, ops::Range};

use super::LANES;
use crate::{
    gemm::Settings,
    heap::NoMemory,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, bytes_for},
    },
    view::{
        TensorMut,
        grid::Grid,
        relayout,
        tiling::{Origin, Tiling, following},
        walk::{Axis, Nest},
    },
};

/// Two of the least stay in any L1. A large tensor comes from further away, and needs longer rows.
const PANEL_BYTES: Range<usize> = 16 << 10..128 << 10;
/// Panels grow only once there are so many blocks.
const BLOCKS: usize = 64;
/// Of a block that needs no panel: short enough to share out, and far more than finding it takes.
const BLOCK_CYCLES: usize = 8000;
/// A block takes this much of an operand in the order of its addresses, if it lies that way.
const RUN_BYTES: usize = 256;

/// The place of the output among the operands.
const OUT: usize = 2;

/// A kernel's operands. They are valid if a matrix of this shape, which is not empty, can be read
/// from each input and written to `out`, and each input either lies as `out` does or apart from it.
/// Rows are contiguous, but one of an input may instead repeat a single value.
pub(super) struct Rows<X, Out = X> {
    pub x: Grid<X>,
    pub y: Grid<X>,
    pub out: Grid<Out>,
    pub shape: [usize; 2],
}

/// Gives `kernel` valid rows that cover `out` once. An operand that has no such rows passes through a
/// panel. All of them take about so many `cycles`.
///
/// # Safety
/// Both types must be numbers. Each input, from its element at index zero and with its strides, must be
/// readable over the shape of `out`, and share elements with it only by being it. `kernel` must write
/// all of its output.
pub(super) unsafe fn in_rows<X: Copy + Send + Sync, Out: Copy + Send + Sync>(
    [x, y]: [(*const X, &[isize]); 2],
    out: &mut TensorMut<'_, Out>,
    (cycles, settings): (usize, Settings),
    kernel: &(dyn Fn(&Rows<X, Out>) + Sync),
) -> Result<(), NoMemory> {
    if out.geometry().is_empty() {
        return Ok(());
    }
    let (origins, origin) = ([x.0, y.0].map(Origin), Origin(out.as_mut_ptr().cast_const()));
    let follow = |lead| following(lead, out.shape(), [x.1, y.1, out.strides()]);
    // The last vector of a row is partly wasted, which costs a slow function more than a copy does.
    let row = LANES * (cycles / out.geometry().count()).clamp(1, 8);
    let cost = |(_, loops): &(_, Nest<_>)| {
        let panels = need_panels(loops, row).into_iter().filter(|&needs| needs).count();
        (panels, panels > 0 && loops[0].len < 4 * LANES)
    };
    // Where the inputs agree on another order, or have longer rows in it, the one output is transposed.
    let (first, loops) = match follow(out.strides()) {
        own if cost(&own) <= (1, false) => own,
        own => cmp::min_by_key(own, follow(&x.1[..out.shape().len()]), cost),
    };
    // Not by the threads, since a library may take only long rows.
    let most = loops.count() / cycles.div_ceil(BLOCK_CYCLES).max(1);
    let is_staged = need_panels(&loops, row);
    let tiling = tile(loops, is_staged, size_of::<X>().max(size_of::<Out>()), most);
    let [x_len, y_len, out_len] =
        is_staged.map(|is_staged| usize::from(is_staged) * tiling.volume());

    let task = |task: Task, mut room: Room<'_>| {
        let (panels, [results]) = (room.carve::<X, 2>([x_len, y_len]), room.carve([out_len]));
        let mut held = [None; 2];
        for index in task.part.items {
            let (at, block) = tiling.block(first, index);
            let out = origin.at(at[OUT]);
            // SAFETY: the block lies in each operand and fits its panel, and no other task has it. A
            // panel is written before it is read.
            unsafe {
                let inputs: [_; 2] = array::from_fn(|input| {
                    let from = origins[input].at(at[input]);
                    if !is_staged[input] {
                        return from.cast_const();
                    }
                    // Every block may have the same part of an input that is broadcast.
                    if held[input].replace((from, block.sides)) != Some((from, block.sides)) {
                        let loops = block.axes(|strides, dense| [strides[input], dense]);
                        relayout::copy(from, panels[input], &mut Nest::new(loops));
                    }
                    panels[input].cast_const()
                });
                let to = if is_staged[OUT] { results } else { out };
                let pick = |strides: [isize; 3], dense| {
                    array::from_fn(
                        |operand| if is_staged[operand] { dense } else { strides[operand] },
                    )
                };
                each_matrix(inputs, to, &mut Nest::new(block.axes(pick)), kernel);
                if is_staged[OUT] {
                    let loops = &mut Nest::new(block.axes(|strides, dense| [dense, strides[OUT]]));
                    relayout::copy(results, out, loops);
                }
            }
        }
    };
    let bytes = bytes_for::<X, 2>([x_len, y_len]) + bytes_for::<Out, 1>([out_len]);
    let work = Work::of_items(Extent::new(tiling.count()), cycles as f32);
    parallel::run(work, settings.max_threads(), (Purpose::Task, bytes), &task)
}

/// Which operands have no rows along the inner `loops`. A row is the fewest of those that fill whole
/// vectors, or have the `shortest` length.
fn need_panels(loops: &Nest<[isize; 3]>, shortest: usize) -> [bool; 3] {
    let is_short = |&count: &usize| {
        let len: usize = loops[..count].iter().map(|axis| axis.len).product();
        len < shortest && !len.is_multiple_of(LANES)
    };
    let in_row = 1 + (1..loops.len()).take_while(is_short).count();
    array::from_fn(|operand| {
        let own = |axis: &Axis<[isize; 3]>| Axis { len: axis.len, strides: axis.strides[operand] };
        !matches!(*Nest::<_>::new(loops[..in_row].iter().map(own)), [Axis { strides: 0 | 1, .. }])
    })
}

/// The blocks for elements of this `size`. If no operand needs a panel, one has up to `most` elements.
fn tile(
    loops: Nest<[isize; 3]>,
    is_staged: [bool; 3],
    size: usize,
    most: usize,
) -> Tiling<[isize; 3]> {
    let [x_run, y_run, out_run] = [0, 1, OUT].map(|operand| {
        let along = loops.iter().position(|axis| axis.strides[operand].unsigned_abs() == 1);
        along.filter(|_| is_staged[operand]).map_or((0, 1), |axis| (axis, RUN_BYTES / size))
    });
    let panel = (loops.count() / BLOCKS).clamp(PANEL_BYTES.start / size, PANEL_BYTES.end / size);
    let capacity = if is_staged.contains(&true) { panel } else { most.max(LANES) };
    Tiling::new(loops, capacity, &[(0, LANES), x_run, y_run, out_run])
}

/// Gives `kernel` the matrices that `loops` make.
#[inline]
fn each_matrix<X: Copy, Out: Copy>(
    [x, y]: [*const X; 2],
    out: *mut Out,
    loops: &mut Nest<[isize; 3]>,
    kernel: &dyn Fn(&Rows<X, Out>),
) {
    let cols = loops.take(|axis| matches!(axis.strides, [0 | 1, 0 | 1, 1]));
    let rows = loops.take(|_| true);
    for at in loops.positions([0; 3]) {
        let [x, y] = [(x, 0), (y, 1)].map(|(first, input)| Grid {
            origin: first.wrapping_offset(at[input]),
            row: rows.strides[input],
            col: cols.strides[input],
        });
        let out = Grid { origin: out.wrapping_offset(at[OUT]), row: rows.strides[OUT], col: 1 };
        kernel(&Rows { x, y, out, shape: [rows.len, cols.len] });
    }
}
