//! A chain in blocks whose intermediate stays in the cache, and their hand-over to the engine.

use alloc::{vec, vec::Vec};
use core::ops::Range;

use crate::{
    error::Error,
    gemm::{Compiled, Settings, schedule::tasks},
    machine::Machine,
    parallel::{
        self, Extent,
        scratch::{Purpose, Room, Scratch, bytes_for},
    },
    problem::{
        Axis, Pointers, Strides,
        chain::{ChainProblem, Origins, ViewChain},
        position,
    },
    view::{Tensor, TensorMut},
};

/// The intermediate of small items, which stays in L1.
const NEAR_ITEMS_BYTES: usize = 8 << 10;
/// From beyond L2, so few are taken at a time that the processor is still fetching for one product
/// while it computes the other. Prefetching the next ones is slower.
const FAR_ITEMS_BYTES: usize = 2 << 10;
/// Interleaved items are taken in runs of whole cache lines, if L2 has the room.
const INTERLEAVED_ITEMS: usize = 128;
/// Each block of rows packs B and C again, which fewer rows than this would not repay.
const FEWEST_ROWS: usize = 192;
/// A larger intermediate than this is one buffer for all threads, and may be refused.
const THREAD_BYTES: usize = 2 << 20;
/// Nothing but a single row, or an item that is updated in place, takes more.
const MOST_BYTES: usize = 8 << 20;

pub(crate) fn evaluate<T: Compiled>(
    views: &ViewChain<'_, T>,
    settings: Settings,
) -> Result<Tensor<T>, Error> {
    let (shape, rank) = views.new_shape()?;
    views.options.check_new_output(&views.addends)?;
    // SAFETY: a chain writes all of its output, and reads none of it unless it is B or the input.
    unsafe { Tensor::written_by(&shape[..rank], |out| execute(views, out, settings)) }
}

pub(crate) fn execute<T: Compiled>(
    views: &ViewChain<'_, T>,
    output: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    let (chain, origins) = views.check(output)?;
    if chain.is_empty() {
        return Ok(());
    }
    let blocks = Blocks::<T>::new(&chain, Machine::host());
    let (count, origins) = (blocks.count(), &origins);
    if blocks.len > THREAD_BYTES / size_of::<T::Intermediate>() {
        let (mut buffer, shape) = (Vec::new(), vec![blocks.shape[1], chain.middle.len]);
        buffer.try_reserve_exact(blocks.len).map_err(|_| Error::Allocation { shape })?;
        // SAFETY: the views are borrowed, and the buffer has the room.
        unsafe { blocks.run(origins, 0..count, buffer.as_mut_ptr(), settings) };
        return Ok(());
    }
    let bytes = bytes_for::<T::Intermediate, 1>([blocks.len]);
    let task = |range: Range<usize>, threads, mut room: Room<'_>| {
        let [buffer] = room.carve([blocks.len]);
        // SAFETY: the views are borrowed, the buffer has the room, and the ranges do not overlap.
        unsafe { blocks.run(origins, range, buffer, settings.with_threads(threads)) }
    };
    match blocks.cycles_apart() {
        Some(cycles) => parallel::run_nested(
            Extent::new(count),
            cycles,
            settings.max_threads(),
            (Purpose::Operands, bytes),
            &task,
        )?,
        None => {
            task(0..count, settings.max_threads(), Scratch::take(Purpose::Operands, bytes)?.room())
        }
    }
    Ok(())
}

/// The output in blocks of a few small items, or of some rows of those that share an intermediate.
pub(super) struct Blocks<'a, T: Compiled> {
    chain: &'a ChainProblem<T::Wide>,
    /// The items and the rows of a whole block.
    pub shape: [usize; 2],
    /// The elements of its intermediate, saturating.
    len: usize,
}

impl<'a, T: Compiled> Blocks<'a, T> {
    pub fn new(chain: &'a ChainProblem<T::Wide>, machine: &Machine) -> Self {
        let (items, [m, _], room) = (chain.batch[0].len, chain.shape(), machine.l2 / 2);
        if chain.lacks_product() {
            return Self { chain, shape: [items, m], len: 0 };
        }
        let row = chain.middle.len.saturating_mul(size_of::<T::Intermediate>());
        let most_rows = (room / row).max(FEWEST_ROWS.min(MOST_BYTES / row)).max(1);
        let rows = if chain.is_in_place { m } else { m.div_ceil(m.div_ceil(most_rows)) };
        if chain.batch[0].strides[0] == Strides::ZERO {
            // One intermediate serves all these items, so their second products are one batch.
            let len = rows.saturating_mul(chain.middle.len);
            return Self { chain, shape: [items, rows], len };
        }
        let item = row.saturating_mul(m);
        let is_far = item.saturating_mul(items) > 2 * room;
        let few_items = if is_far { FAR_ITEMS_BYTES } else { NEAR_ITEMS_BYTES } / item;
        let most_items = match chain.is_interleaved() {
            true => few_items.max(INTERLEAVED_ITEMS.min(room / item)),
            false => few_items,
        };
        let items = items.min(most_items).max(1);
        Self { chain, shape: [items, rows], len: (items * rows).saturating_mul(chain.middle.len) }
    }

    /// The loops over the blocks, for one of the two products.
    fn axes(&self, product: usize) -> impl Iterator<Item = Axis> {
        let cut = [self.chain.batch[0], self.chain.rows].into_iter().zip(self.shape);
        let all = cut.chain(self.chain.batch[1..].iter().map(|&axis| (axis, 1)));
        all.map(move |(Axis { len, strides }, size): (Axis<[Strides; 2]>, usize)| Axis {
            len: len.div_ceil(size),
            strides: strides[product].wrapping_mul(size),
        })
    }

    pub fn count(&self) -> usize {
        self.axes(0).map(|axis| axis.len).product()
    }

    /// What all blocks take, if threads should take them apart. Where one costly intermediate serves
    /// them all, each task would form it again, so threads share out the products instead.
    pub fn cycles_apart(&self) -> Option<f32> {
        let ([first, second], count) =
            (self.chain.products(self.shape).each_ref().map(tasks::cycles), self.count() as f32);
        let has_one_intermediate =
            self.chain.shares_first() && self.shape[1] == self.chain.rows.len;
        (!has_one_intermediate || first <= second * count / 16.0)
            .then_some((first + second) * count)
    }

    /// # Safety
    /// The origins must be valid for the chain, and no other thread may touch these blocks or the
    /// `buffer`, which must hold an intermediate.
    unsafe fn run(
        &self,
        origins: &Origins<T>,
        mut blocks: Range<usize>,
        buffer: *mut T::Intermediate,
        settings: Settings,
    ) {
        let (chain, [items, rows], engine) = (self.chain, self.shape, T::planning());
        let [across, down] = [chain.batch[0].len.div_ceil(items), chain.rows.len.div_ceil(rows)];
        let steps = chain.batch[0].strides.map(|strides| strides.wrapping_mul(items));
        // The last shape of a block, and what was decided for its products.
        let mut decided: Option<([usize; 2], _)> = None;
        // The factors whose product the buffer holds.
        let mut held = None;
        while !blocks.is_empty() {
            let (first_item, first_row) =
                (blocks.start % across * items, blocks.start / across % down * rows);
            let items_left = chain.batch[0].len - first_item;
            let shape = [items.min(items_left), rows.min(chain.rows.len - first_row)];
            if decided.take_if(|decided| decided.0 != shape).is_some() {
                held = None;
            }
            // The blocks of this shape that follow each other.
            let run = (items_left / shape[0]).min(blocks.len());
            let (_, [first, second]) = decided.get_or_insert_with(|| {
                let settings = settings.repeated(run as f32);
                let [first, second] = chain.products(shape);
                let first = (engine.to_intermediate.schedule)(first, settings);
                (shape, [first, (engine.from_intermediate.schedule)(second, settings)])
            });
            let corners =
                [0, 1].map(|product| position(origins[product], self.axes(product), blocks.start));
            for block in 0..run {
                let [factors, at] =
                    [0, 1].map(|product| corners[product].advanced(&steps[product], block));
                // SAFETY: both products lie in the chain, and their intermediate in the buffer. The
                // first writes all that the second reads of it, and has read all of its B before
                // the second writes the output. Factors that are read twice are not the output.
                unsafe {
                    if self.len > 0
                        && held.replace([factors.a, factors.b]) != Some([factors.a, factors.b])
                    {
                        engine
                            .to_intermediate
                            .run_step(first, Pointers::in_place(factors.a, factors.b, buffer));
                    }
                    engine.from_intermediate.run_step(second, at.with_factors(buffer, at.b));
                }
            }
            blocks.start += run;
        }
    }
}
