//! Sorts a table of items by output, and keeps its order among the products of each.

use alloc::vec::Vec;
use core::{mem, ops::Range};

use crate::{
    heap::{self, NoMemory},
    number::Number,
    problem::{Indices, blocks, table::Indexed},
};

/// The most products, and the most outputs, that a single call sorts at a time: 16 MB and 8 MB. Each
/// such window takes a pass over the table, so beyond eight of them they grow.
const MOST_PRODUCTS: usize = 1 << 21;
const MOST_OUTPUTS: usize = 1 << 20;
const MOST_WINDOWS: usize = 8;

/// The items of A and of B that a product takes.
pub(super) type Pair = [u32; 2];

/// The products of some consecutive outputs.
pub(super) struct Window<'a> {
    pub first: usize,
    /// For each output: how many products it and those before it have.
    pub ends: &'a [usize],
    /// All of them in order, unless there is a single output with too many.
    pairs: Result<&'a [Pair], &'a Sorter<'a>>,
}

impl Window<'_> {
    /// The products of an output, which is counted from the window's first.
    #[inline]
    pub fn run(&self, output: usize) -> Range<usize> {
        output.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[output]
    }

    /// Gives `visit` the products of an output, as many at a time as `room` holds: a list that starts
    /// with them and may go on, and their number.
    #[inline]
    pub fn in_pieces(
        &self,
        output: usize,
        room: &mut [Pair],
        mut visit: impl FnMut(&[Pair], usize),
    ) {
        let sorter = match self.pairs {
            Ok(pairs) => {
                return blocks(self.run(output), room.len(), 0)
                    .for_each(|piece| visit(&pairs[piece.start..], piece.len()));
            }
            Err(sorter) => sorter,
        };
        let mut len = 0;
        sorter.each(self.first..self.first + 1, |product, _| {
            room[len] = sorter.pair(product);
            len = (len + 1) % room.len();
            if len == 0 {
                visit(room, room.len());
            }
        });
        if len > 0 {
            visit(&room[..len], len);
        }
    }
}

/// A whole table.
#[derive(Clone)]
pub(super) struct Sorted {
    ends: Vec<usize>,
    pairs: Vec<Pair>,
}

impl Sorted {
    pub fn window(&self) -> Window<'_> {
        Window { first: 0, ends: &self.ends, pairs: Ok(&self.pairs) }
    }
}

/// A checked table.
pub(super) struct Sorter<'a> {
    lists: [Option<Indices<'a>>; 3],
    /// For each operand without a list: whether its items follow the products, or it has only one.
    follows: [bool; 3],
    products: usize,
    outputs: usize,
}

fn filled<T: Clone>(len: usize, value: T) -> Result<Vec<T>, NoMemory> {
    let mut values = heap::with_capacity(len)?;
    values.resize(len, value);
    Ok(values)
}

impl<'a> Sorter<'a> {
    pub fn new<W: Number>(lists: [Option<Indices<'a>>; 3], indexed: &Indexed<W>) -> Self {
        let &Indexed { items, products, follows, ref problem } = indexed;
        // An output without elements may have any number of items.
        let is_empty = problem.rows.len == 0 || problem.cols.len == 0;
        let products = if is_empty || problem.lacks_product() { 0 } else { products };
        Self { lists, follows, products, outputs: if is_empty { 0 } else { items.len } }
    }

    pub fn has_several_windows(&self) -> bool {
        self.products > MOST_PRODUCTS || self.outputs > MOST_OUTPUTS
    }

    pub fn sort_all(&self) -> Result<Sorted, NoMemory> {
        let (mut ends, mut pairs) = (filled(self.outputs, 0)?, filled(self.products, [0; 2])?);
        self.each(0..self.outputs, |_, output| ends[output] += 1);
        self.place(0, &mut ends, &mut pairs);
        Ok(Sorted { ends, pairs })
    }

    /// Gives `run` windows that have each output once. It gets all its memory before the first.
    pub fn in_windows(
        &self,
        run: &mut dyn FnMut(&Window<'_>) -> Result<(), NoMemory>,
    ) -> Result<(), NoMemory> {
        let room = |len: usize, most: usize| len.min(most.max(len / MOST_WINDOWS));
        let mut counts = filled(room(self.outputs, MOST_OUTPUTS), 0)?;
        let mut pairs = filled(room(self.products, MOST_PRODUCTS), [0; 2])?;
        for outputs in blocks(0..self.outputs, counts.len(), 0) {
            let (mut first, mut counts) = (outputs.start, &mut counts[..outputs.len()]);
            counts.fill(0);
            self.each(outputs, |_, output| counts[output] += 1);
            while !counts.is_empty() {
                let totals = counts.iter().scan(0, |total, count| {
                    *total += count;
                    Some(*total)
                });
                let (fitting, ends) = (
                    totals.take_while(|&total| total <= pairs.len()).count(),
                    mem::take(&mut counts),
                );
                let (ends, rest) = ends.split_at_mut(fitting.max(1));
                let pairs =
                    if fitting == 0 { Err(self) } else { Ok(self.place(first, ends, &mut pairs)) };
                run(&Window { first, ends, pairs })?;
                (first, counts) = (first + ends.len(), rest);
            }
        }
        Ok(())
    }

    /// Sorts the products of the outputs from `first` on into `pairs`, and turns their `counts` into ends.
    fn place<'p>(&self, first: usize, counts: &mut [usize], pairs: &'p mut [Pair]) -> &'p [Pair] {
        let total = counts.iter_mut().fold(0, |start, count| start + mem::replace(count, start));
        self.each(first..first + counts.len(), |product, output| {
            pairs[counts[output]] = self.pair(product);
            counts[output] += 1;
        });
        &pairs[..total]
    }

    /// Visits each product of some `outputs`, in order, with the place of its output among them.
    #[inline]
    fn each(&self, outputs: Range<usize>, mut visit: impl FnMut(usize, usize)) {
        match self.lists[2] {
            _ if self.products == 0 => {}
            Some(list) => list.for_each(|product, output| {
                if outputs.contains(&output) {
                    visit(product, output - outputs.start);
                }
            }),
            None if self.follows[2] => {
                outputs.enumerate().for_each(|(place, product)| visit(product, place))
            }
            None => (0..self.products).for_each(|product| visit(product, 0)),
        }
    }

    #[inline]
    fn pair(&self, product: usize) -> Pair {
        let unlisted = |factor: usize| product * usize::from(self.follows[factor]);
        [0, 1].map(|factor| {
            self.lists[factor].map_or(unlisted(factor), |list| list.get(product)) as u32
        })
    }
}
