//! Items by index: each output is the sum of a run of products.
//!
//! A run is taken in pieces. Those of small items are added in a tile's registers, and otherwise a piece
//! is one product.

use core::{mem::MaybeUninit, ops::Range, slice};

use super::{
    Operands, add_scaled,
    sort::{Pair, Window},
    starting_in,
};
use crate::{
    error::Error,
    gemm::{
        CompiledFor, Route, Settings,
        epilogue::Sums,
        kernel::Term,
        schedule::{
            Sum,
            step::{Chained, GRAIN, Step, Wishes},
            tasks,
        },
    },
    heap::NoMemory,
    number::Number,
    parallel::{
        self, Extent, Task, Work,
        scratch::{Purpose, Room, Scratch, bytes_for, pitch},
    },
    problem::{Part, Pointers, advance, blocks, table::Indexed},
};

/// Of a block of an item's output, but for what is left over.
const SIDE: usize = 4 * GRAIN;
/// The sums of small outputs get their epilogue together, while they are in L1.
const STAGED_BYTES: usize = 8 << 10;
/// A piece is read once for each tile, so it should stay in L1.
const PIECE_BYTES: usize = 28 << 10;
const LONGEST_PIECE: usize = 64;
/// For accuracy, no more pieces are one running sum.
const MOST_PIECES: usize = 256;
/// To find a product and to start it.
const PRODUCT_CYCLES: f32 = 20.0;

#[derive(Clone)]
pub(super) struct Items<W: Sum> {
    indexed: Indexed<W>,
    settings: Settings,
    /// The rows of the largest block of sums, and the distance between them.
    block: [usize; 2],
    pieces: Pieces<W>,
}

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "it is made once")]
enum Pieces<W: Sum> {
    /// There is no product to form.
    None,
    /// With the most products in one.
    Chained(Chained<W>, usize),
    /// To set the sums, and to add to them.
    Single([Step<W>; 2]),
}

impl<W: Sum> Items<W> {
    pub fn new<T: CompiledFor<A, B, Wide = W>, A, B>(
        indexed: Indexed<W>,
        wishes: &Wishes<'_, B>,
    ) -> Result<Self, Error> {
        let (problem, settings) = (&indexed.problem, wishes.settings);
        let ([m, n], k) = (problem.shape(), problem.depth.len);
        let is_whole = m.max(n) < 2 * GRAIN;
        let block =
            [m.min(SIDE + GRAIN), if is_whole { n } else { pitch::<W>(n.min(SIDE + GRAIN)) }];
        let pieces = if problem.is_empty() || problem.lacks_product() {
            Pieces::None
        } else {
            let longest = (PIECE_BYTES / size_of::<W>() / (m + n) / k).min(LONGEST_PIECE);
            let may_chain =
                T::steps().is_uniform && is_whole && longest > 1 && !problem.is_batch_invariant;
            match may_chain
                .then(|| Chained::new(&indexed.summing(m, n, false), settings.isa()))
                .flatten()
            {
                Some(chained) => Pieces::Chained(chained, longest),
                None => {
                    let step = |adds| (T::steps().plan)(indexed.summing(m, block[1], adds), wishes);
                    Pieces::Single([step(false)?, step(true)?])
                }
            }
        };
        Ok(Self { indexed, settings, block, pieces })
    }

    pub fn route(&self) -> Route {
        match &self.pieces {
            Pieces::None => Route::native(self.settings.isa(), "no product"),
            Pieces::Chained(..) => Route::native(self.settings.isa(), "tiles, along a list"),
            Pieces::Single([_, step]) => step.route,
        }
    }

    /// The elements in the sums of a block, and how many outputs are staged together.
    fn staging(&self) -> [usize; 2] {
        let len = self.block[0] * self.block[1];
        [len, (STAGED_BYTES / size_of::<W>() / len).max(1)]
    }

    /// The scratch memory of one task.
    pub fn bytes(&self) -> usize {
        let steps = if let Pieces::Single(steps) = &self.pieces { &steps[..] } else { &[] };
        let ([len, together], engine) = (self.staging(), steps.iter().map(|step| step.bytes).max());
        bytes_for::<W, 2>([together * len, len]) + engine.unwrap_or(0)
    }

    /// Computes the outputs of a window. With a `reserve` of [`Self::bytes`] it cannot fail.
    ///
    /// # Safety
    /// The operands must be valid for the product, and the window be of its table.
    pub unsafe fn run<T, A, B>(
        &self,
        operands: &Operands<'_, T, A, B>,
        window: &Window<'_>,
        reserve: Option<&mut Scratch>,
    ) -> Result<(), NoMemory>
    where
        T: CompiledFor<A, B, Wide = W>,
        A: Sync,
        B: Sync,
    {
        let (problem, Some(&products)) = (&self.indexed.problem, window.ends.last()) else {
            return Ok(());
        };
        // Each output is as long as its products, and one more.
        let (outputs, end) = (window.ends.len(), |output: usize| window.ends[output] + output + 1);
        let len = products + outputs;
        let side = |len| Extent { grain: GRAIN, setup: 10.0, ..Extent::new(len) };
        let items = Extent { grain: len / outputs, ..Extent::new(len) };
        let cycles = len as f32 * (tasks::cycles(problem) + PRODUCT_CYCLES);
        let work = Work {
            rows: side(problem.rows.len),
            cols: side(problem.cols.len),
            ..Work::of_items(items, cycles)
        };

        let [len, together] = self.staging();
        let task = |Task { part, .. }, mut room: Room<'_>| {
            let [sums, spare] = room.carve([together * len, len]);
            let mut task = Summing { items: self, operands, window, sums, spare, room };
            for items in blocks(starting_in(outputs, end, part.items), together, 0) {
                for rows in blocks(part.rows.clone(), SIDE, GRAIN) {
                    for cols in blocks(part.cols.clone(), SIDE, GRAIN) {
                        let block = Part { items: items.clone(), rows: rows.clone(), cols };
                        // SAFETY: no other task has this block of these outputs, and it keeps the grain.
                        unsafe { task.block(block) }
                    }
                }
            }
        };
        let needs = (Purpose::Operands, self.bytes());
        if parallel::run(work, self.settings.max_threads(), needs, &task).is_err() {
            task(work.whole(), reserve.ok_or(NoMemory)?.room());
        }
        Ok(())
    }
}

/// One task. Each method needs the conditions of [`Items::run`], and a block that is ours and fits.
struct Summing<'a, T: CompiledFor<A, B>, A, B> {
    items: &'a Items<T::Wide>,
    operands: &'a Operands<'a, T, A, B>,
    window: &'a Window<'a>,
    /// For a block of each staged output, and for a partial sum of one.
    sums: *mut T::Wide,
    spare: *mut T::Wide,
    room: Room<'a>,
}

impl<T: CompiledFor<A, B>, A, B> Summing<'_, T, A, B> {
    /// Its items are counted from the window's first.
    unsafe fn block(&mut self, block: Part) {
        let (Items { indexed, settings, block: [_, pitch], pieces }, [len, _]) =
            (self.items, self.items.staging());
        let (window, Range { mut start, end }) = (self.window, block.items.clone());
        let has_terms =
            |output: usize| !matches!(pieces, Pieces::None) && !window.run(output).is_empty();
        while start < end {
            let alike =
                (start..end).take_while(|&output| has_terms(output) == has_terms(start)).count();
            let part =
                Part { items: window.first + start..window.first + start + alike, ..block.clone() };
            // SAFETY: the conditions are the same, and the sums are written before they are read.
            unsafe {
                let mut sums = Sums::None;
                if has_terms(start) {
                    (0..alike).for_each(|place| {
                        self.sum(start + place, &part, self.sums.add(place * len))
                    });
                    sums = Sums::Apart(self.sums, [len, *pitch]);
                }
                self.operands.finish(indexed, settings.isa(), &part, sums);
            }
            start += alike;
        }
    }

    /// Sets `total` to the rows and columns of `block` of an output that has products.
    #[inline]
    unsafe fn sum(&mut self, output: usize, block: &Part, total: *mut T::Wide) {
        let (Items { settings, block: [_, pitch], pieces, .. }, spare) = (self.items, self.spare);
        let longest = if let Pieces::Chained(_, longest) = pieces { *longest } else { 1 };
        let (mut room, mut count) = ([[0; 2]; LONGEST_PIECE], 0);
        // SAFETY: the conditions are the same. The first piece of each running sum sets it.
        unsafe {
            let carry = || {
                add_scaled::<T, A, B>(
                    settings.isa(),
                    (Number::ONE, spare),
                    total,
                    block.shape(),
                    *pitch,
                )
            };
            self.window.in_pieces(output, &mut room[..longest], |pairs, len| {
                let is_first = count % MOST_PIECES == 0;
                if is_first && count > MOST_PIECES {
                    carry();
                }
                self.piece(
                    (pairs, len),
                    block,
                    if count < MOST_PIECES { total } else { spare },
                    is_first,
                );
                count += 1;
            });
            if count > MOST_PIECES {
                carry();
            }
        }
    }

    /// Adds the first `len` products of `pairs` to `sums`, or sets those if it `is_first`.
    #[inline]
    unsafe fn piece(
        &mut self,
        (pairs, len): (&[Pair], usize),
        block: &Part,
        sums: *mut T::Wide,
        is_first: bool,
    ) {
        let (Items { indexed, block: [_, pitch], pieces, .. }, at) = (self.items, self.operands.at);
        let (strides, [a, b]) = (indexed.items.strides, pairs[0]);
        let (a, b) =
            (advance(at.a, strides.a, a as usize), self.operands.item_of_b(indexed, b as usize));
        // SAFETY: the table names items that exist. Chained factors are views of the sums' type.
        unsafe {
            match pieces {
                Pieces::None => {}
                Pieces::Single(steps) => {
                    let corner = sums.wrapping_sub(block.rows.start * pitch + block.cols.start);
                    let (step, part) =
                        (&steps[usize::from(!is_first)], Part { items: 0..1, ..block.clone() });
                    (T::steps().run)(
                        step,
                        Pointers::in_place(a, b, corner),
                        part,
                        self.room.reborrow(),
                    );
                }
                Pieces::Chained(chained, _) => {
                    let offsets = |index: usize| {
                        let [a, b] = pairs[index.min(pairs.len() - 1)];
                        [a as isize * strides.a, b as isize * strides.b]
                    };
                    let mut terms = [const { MaybeUninit::<Term>::uninit() }; LONGEST_PIECE];
                    let (mut here, mut next) = (offsets(0), offsets(1));
                    for (index, term) in terms[..len].iter_mut().enumerate() {
                        // Two products ahead: what is fetched earlier pushes the piece out of L1.
                        let later = offsets(index + 2);
                        let factors = [
                            at.a.wrapping_offset(later[0]).cast(),
                            at.b.wrapping_offset(later[1]).cast(),
                        ];
                        term.write(chained.term([next[0] - here[0], next[1] - here[1]], factors));
                        (here, next) = (next, later);
                    }
                    let terms = slice::from_raw_parts(terms.as_ptr().cast(), len);
                    chained.run(Pointers::in_place(a, b, sums).cast(), terms, is_first);
                }
            }
        }
    }
}
