//! Operands of limited size that keep the others from a fast kernel. One may keep their loops apart, as a bias along
//! a short axis does, or lie across them, with a batch innermost where they have it outside, or the other way round.
//! It is copied into an order that suits them, and such an output is copied back from that.

use alloc::vec::Vec;
use core::array;

use crate::{
    heap::NoMemory,
    number::Number,
    parallel::{self, Extent, scratch::Shared},
    problem::{
        Axis, Pointers, Strides,
        contraction::{Contraction, Loop, MOST_LOOPS, Role},
    },
    simd::MOST_LANES,
    view::{
        MAX_RANK, relayout,
        tiling::{Origin, Tiling},
        walk::{Nest, Steps},
    },
};

/// Its place in [`Strides::all`], after the factors'.
const OUTPUT: usize = 2;
/// A copy that merges loops has at most this many elements, and this share of the largest operand's.
const MOST_ELEMENTS: usize = 1 << 16;
const SHARE: usize = 8;
/// Those of the operands that lie across are no larger together.
const MOST_BYTES: usize = 2 << 20;
/// Roughly, for each element.
const COPY_CYCLES: f32 = 0.6;
/// With no operand of this many elements, a call is too short to gain.
const FEWEST_ELEMENTS: usize = 2 << 10;
/// A loop of this length gains nothing by growing.
const LONG_LOOP: usize = 256;
/// Interleaving takes at least so many items, and pays while each element of the largest operand is used
/// no more often than this. If it is used once, fewer items are copied too.
const FEWEST_ITEMS: usize = 4;
const MOST_USES: usize = 4;

#[derive(Clone)]
struct Copied {
    /// Its place in the caller's order.
    operand: usize,
    /// In the direction of the copy.
    loops: Nest<[isize; 2]>,
}

#[derive(Clone, Default)]
pub(super) struct Rearranged(Vec<Copied>);

impl Rearranged {
    /// Makes `contraction` one of the copies, if any are worth making.
    pub fn new<W: Number>(contraction: &mut Contraction<W>) -> Option<Self> {
        let Contraction { loops, epilogue, transposed, .. } = &*contraction;
        if contraction.lacks_product() || contraction.is_matrices() {
            return None;
        }
        let sizes: [usize; 6] = array::from_fn(|operand| {
            let moving = loops.iter().filter(|each| stride(each, operand) != 0);
            moving.map(|each| each.axis.len).fold(1, usize::saturating_mul)
        });
        let largest = sizes.into_iter().max().filter(|&largest| largest >= FEWEST_ELEMENTS)?;
        let (most, most_across) = (MOST_ELEMENTS.min(largest / SHARE), MOST_BYTES / size_of::<W>());

        // An input that is not read is not copied, and ends up lying as the output does.
        let (mut loops, reads_input) = (loops.clone(), epilogue.reads_input());
        loops.iter_mut().for_each(|each| each.axis.strides.input *= isize::from(reads_input));
        let (lead, lies_across) = lying_across(&loops, sizes, most_across).unwrap_or_default();
        let is_small = array::from_fn(|operand| sizes[operand] <= most || lies_across[operand]);
        let mut runs = runs(&mut loops, is_small, most);
        let mut copies = Vec::new();
        for operand in (0..6).filter(|&operand| is_small[operand]) {
            let continues = |pair: &[Loop]| {
                stride(&pair[0], operand)
                    .are_continued_by(pair[0].axis.len, stride(&pair[1], operand))
            };
            let lead = Some(lead).filter(|_| lies_across[operand]);
            if lead.is_some() || !runs.iter().all(|run| run.windows(2).all(continues)) {
                let most = if lead.is_some() { most.max(sizes[operand]) } else { most };
                let loops =
                    lay_out(&mut runs, operand, lead).filter(|loops| loops.count() <= most)?;
                let operand = if *transposed && operand < OUTPUT { 1 - operand } else { operand };
                copies.push(Copied { operand, loops });
            }
        }
        if copies.is_empty() {
            return None;
        }
        for Loop { axis: Axis { strides, .. }, .. } in loops.iter_mut().filter(|_| !reads_input) {
            strides.input = strides.c;
        }
        contraction.loops = loops;
        contraction.merge();
        Some(Self(copies))
    }

    /// Has `contract` compute on the copies.
    ///
    /// # Safety
    /// `at`, in the caller's order, must be valid for the contraction as it was given, and `contract` must write
    /// all of its output or fail.
    pub unsafe fn around<T: Copy + Send + Sync>(
        &self,
        threads: usize,
        at: Pointers<T>,
        contract: impl FnOnce(Pointers<T>) -> Result<(), NoMemory>,
    ) -> Result<(), NoMemory> {
        if self.0.is_empty() {
            return contract(at);
        }
        let (_scratch, room) =
            Shared::<T>::new(self.0.iter().map(|each| each.loops.count()).sum())?;
        let (mut origins, mut used) = ([at.a, at.b, at.c, at.input, at.bias, at.scale], 0);
        for Copied { operand, loops } in &self.0 {
            let (from, to) = (origins[*operand], room.at(used));
            (origins[*operand], used) = (to, used + loops.count());
            if *operand != OUTPUT {
                // SAFETY: the loops lie in the operand, and cover the room that was counted for them.
                unsafe { copy([from, to], loops, threads) }
            }
        }
        let [a, b, c, input, bias, scale] = origins;
        contract(Pointers { a, b, c, input, bias, scale })?;
        if let Some(output) = self.0.iter().find(|each| each.operand == OUTPUT) {
            // SAFETY: all of the copy has been written, and the loops name each element of the output once.
            unsafe { copy([c, at.c], &output.loops, threads) }
        }
        Ok(())
    }
}

/// A [`relayout::copy`] from the first tensor to the second, in blocks that stay in L1 and that `threads` share out.
///
/// # Safety
/// The conditions are the same.
unsafe fn copy<T: Copy + Send + Sync>(
    tensors: [*const T; 2],
    loops: &Nest<[isize; 2]>,
    threads: usize,
) {
    const BLOCK_BYTES: usize = 16 << 10;
    const RUN: usize = 64;

    let runs = [0, 1].map(|side| loops.iter().position(|axis| axis.strides[side] == 1));
    let wishes = runs.map(|axis| axis.map_or((0, 1), |axis| (axis, RUN)));
    let (blocks, origins) =
        (Tiling::new(*loops, BLOCK_BYTES / size_of::<T>(), &wishes), tensors.map(Origin));
    parallel::for_each(
        Extent::new(blocks.count()),
        loops.count() as f32 * COPY_CYCLES,
        threads,
        &|indices| {
            for ([from, to], block) in indices.map(|index| blocks.block([0; 2], index)) {
                let loops = &mut Nest::new(block.axes(|strides, _| strides));
                // SAFETY: the block lies in both, and no other task has it.
                unsafe { relayout::copy(origins[0].at(from), origins[1].at(to), loops) }
            }
        },
    );
}

fn stride(each: &Loop, operand: usize) -> isize {
    each.axis.strides.all()[operand]
}

/// The operand that others should follow, and those that lie across it, if they have at `most` so many elements: it has the
/// items of a batch side by side and they do not, or the other way round.
fn lying_across(loops: &[Loop], sizes: [usize; 6], most: usize) -> Option<(usize, [bool; 6])> {
    let innermost = |operand| loops.iter().find(|each| stride(each, operand) == 1);
    let is_interleaved = |operand| innermost(operand).is_some_and(|each| each.role == Role::Batch);
    let mut lead = (0..=OUTPUT).max_by_key(|&operand| sizes[operand])?;
    // The loops along which its items lie side by side, as far as more would gain anything.
    let (mut items, mut side_by_side) = (1_usize, Vec::new());
    for each in loops.iter().filter(|each| each.role == Role::Batch) {
        if stride(each, lead) == items as isize && items < MOST_LANES {
            items = items.saturating_mul(each.axis.len);
            side_by_side.push(each);
        }
    }
    if is_interleaved(lead) {
        let steps = loops.iter().map(|each| each.axis.len).fold(1, usize::saturating_mul);
        if steps / if items >= FEWEST_ITEMS { MOST_USES } else { 1 } > sizes[lead] {
            // A large output is better off in gathered blocks.
            lead = (0..OUTPUT).find(|&factor| lead != OUTPUT && !is_interleaved(factor))?;
        }
    }
    let along = innermost(lead)?;
    let lies_across: [bool; 6] = array::from_fn(|operand| match along.role {
        Role::Batch => {
            side_by_side.iter().any(|each| stride(each, operand) != 0)
                && side_by_side.iter().any(|each| stride(each, operand) != stride(each, lead))
        }
        // A single element of each item is as good in any place.
        _ => {
            is_interleaved(operand)
                && loops.iter().any(|each| each.role != Role::Batch && stride(each, operand) != 0)
        }
    });
    let copied = (0..6).filter(|&operand| lies_across[operand]).map(|operand| sizes[operand]);
    (copied.fold(0, usize::saturating_add) <= most).then_some((lead, lies_across))
}

/// Sorts `loops` into runs, each of which would be one loop but for the operands that are small. A loop that would
/// give a short run over `most` steps is cut in two.
fn runs(loops: &mut Vec<Loop>, is_small: [bool; 6], most: usize) -> Vec<&mut [Loop]> {
    let in_large = |each: &Loop| -> [isize; 6] {
        array::from_fn(|operand| if is_small[operand] { 0 } else { stride(each, operand) })
    };
    // It is stable, so that where no large operand moves, the loops keep their order.
    loops.sort_by_key(|each| (each.role, in_large(each).map(isize::unsigned_abs)));
    let (mut starts, mut steps, mut index) = (Vec::new(), 1_usize, 0);
    while let Some(&outer @ Loop { role, axis: Axis { len, strides } }) = loops.get(index) {
        let joins = loops[..index].last().is_some_and(|inner| {
            let is_outside = |operand| match stride(&outer, operand).unsigned_abs() {
                0 => true,
                step => step >= stride(inner, operand).unsigned_abs(),
            };
            (inner.role == role
                && in_large(inner).are_continued_by(inner.axis.len, in_large(&outer)))
                && (steps < LONG_LOOP || !(0..6).all(is_outside))
        });
        if !joins {
            starts.push(index);
            steps = 1;
        } else if len > most / steps
            && loops.len() < MOST_LOOPS
            && let Some(piece) = (LONG_LOOP.div_ceil(steps)..=most.min(8 * LONG_LOOP) / steps)
                .find(|&piece| piece > 1 && len.is_multiple_of(piece))
        {
            loops[index].axis.len = piece;
            let axis = Axis { len: len / piece, strides: strides.wrapping_mul(piece) };
            loops.insert(index + 1, Loop { role, axis });
        }
        (steps, index) = (steps.saturating_mul(loops[index].axis.len), index + 1);
    }
    let mut rest = &mut loops[..];
    starts.into_iter().rev().filter_map(|start| rest.split_off_mut(start..)).collect()
}

/// Gives an operand the strides of a copy without gaps, in which each run is one loop, and returns the
/// loops that make that copy. The runs keep the order that they have in the operand, unless it follows a `lead`.
/// The run that is contiguous in that then comes first, and any other batch last.
fn lay_out(
    runs: &mut [&mut [Loop]],
    operand: usize,
    lead: Option<usize>,
) -> Option<Nest<[isize; 2]>> {
    let shortest = |run: &[Loop]| {
        run.iter().map(|each| stride(each, operand).unsigned_abs()).filter(|&step| step > 0).min()
    };
    let place =
        |run: &[Loop]| lead.map(|lead| (stride(&run[0], lead) != 1, run[0].role == Role::Batch));
    runs.sort_by_key(|run| (place(run), shortest(run)));
    let (mut moves, mut dense) = (Vec::new(), 1_isize);
    for each in runs.iter_mut().filter(|run| shortest(run).is_some()).flat_map(|run| run.iter_mut())
    {
        let (len, mut all) = (each.axis.len, each.axis.strides.all());
        let strides = if operand == OUTPUT { [dense, all[operand]] } else { [all[operand], dense] };
        moves.push(Axis { len, strides });
        all[operand] = dense;
        (each.axis.strides, dense) = (Strides::from(all), dense.checked_mul(len.try_into().ok()?)?);
    }
    (moves.len() <= MAX_RANK).then(|| Nest::new(moves.into_iter()))
}
