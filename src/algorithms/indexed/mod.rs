//! Products whose items or rows are paired by a table.
//!
//! Both forms sort the table, so that products which share an output or a B follow each other. Steps of
//! the dense engine sum a block of the output in scratch memory, and the one epilogue then finishes it.
//! The order of each element's terms follows from the table alone, and so do its bits.
//!
//! These loops are thin, and are compiled in the programs that use them.

mod items;
mod rows;
mod sort;

use core::ops::Range;

use self::{
    items::Items,
    rows::Rows,
    sort::{Sorted, Sorter},
};
use crate::{
    error::Error,
    gemm::{
        CompiledFor, Route, Settings,
        epilogue::{Pass, Sums},
        schedule::{Sum, step::Wishes},
    },
    heap::NoMemory,
    number::Number,
    options::Isa,
    parallel::scratch::{Purpose, Scratch},
    problem::{
        Axis, Epilogue, Panels, Part, Pointers, Right, Shared, Stack, Strides, ViewProduct,
        advance,
        table::{Indexed, Table},
    },
    view::TensorMut,
};

/// A checked product with its sorted table, which borrows nothing.
#[derive(Clone)]
pub(crate) struct Planned<T: CompiledFor<A, B>, A, B> {
    kind: Kind<T::Wide>,
    stack: Option<Shared<Stack<B>>>,
    pub route: Route,
    /// Only programs that plan one link it.
    run: Run<T, A, B>,
}

type Run<T, A, B> = unsafe fn(&Planned<T, A, B>, Pointers<A, B, T>) -> Result<(), NoMemory>;

#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "it is made once")]
enum Kind<W: Sum> {
    Items(Items<W>, Sorted),
    Rows(Rows<W>),
}

impl<T: CompiledFor<A, B>, A: Copy + Sync, B: Copy + Sync> Planned<T, A, B> {
    pub fn new(
        product: &ViewProduct<'_, T, A, B>,
        table: &Table<'_, T>,
        output: &TensorMut<'_, T>,
        settings: Settings,
    ) -> Result<Self, Error> {
        let indexed = product.indexed(table, output)?;
        let wishes = &Wishes::of(product, settings, indexed.products);
        let (route, kind) = match *table {
            Table::Items(lists) => {
                let sorted = Sorter::new(lists, &indexed).sort_all()?;
                let items = Items::new::<T, A, B>(indexed, wishes)?;
                (items.route(), Kind::Items(items, sorted))
            }
            _ => {
                let rows = Rows::new::<T, A, B>(indexed, table, product.a.shape()[0], wishes)?;
                (rows.route(), Kind::Rows(rows))
            }
        };
        let stack =
            if let Right::Stack(stack) = product.b { Some(Shared::clone(stack)) } else { None };
        Ok(Self { kind, stack, route, run: Self::compute })
    }

    unsafe fn compute(&self, at: Pointers<A, B, T>) -> Result<(), NoMemory> {
        let operands = &Operands { at, stack: self.stack.as_ref().map(|stack| &stack.items[..]) };
        // SAFETY: the operands are valid for the product whose table was checked.
        unsafe {
            match &self.kind {
                Kind::Items(items, sorted) => items.run(operands, &sorted.window(), None),
                Kind::Rows(rows) => rows.run(operands),
            }
        }
    }
}

impl<T: CompiledFor<A, B>, A, B> Planned<T, A, B> {
    /// # Safety
    /// `at` must be valid for the product that this was made for, but for a B that is a stack.
    pub unsafe fn run(&self, at: Pointers<A, B, T>) -> Result<(), NoMemory> {
        // SAFETY: the conditions are the same.
        unsafe { (self.run)(self, at) }
    }
}

/// Computes a product once. A long table of items is sorted a part at a time.
pub(crate) fn execute<T: CompiledFor<A, B>, A: Copy + Sync, B: Copy + Sync>(
    product: &ViewProduct<'_, T, A, B>,
    table: &Table<'_, T>,
    output: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error> {
    let Table::Items(lists) = *table else {
        let planned = Planned::new(product, table, &output, settings)?;
        // SAFETY: it was made for these very views, which are still borrowed.
        return Ok(unsafe { planned.run(product.pointers(output)) }?);
    };
    let indexed = product.indexed(table, &output)?;
    let (sorter, wishes) =
        (Sorter::new(lists, &indexed), Wishes::of(product, settings, indexed.products));
    let items = Items::new::<T, A, B>(indexed, &wishes)?;
    let stack = if let Right::Stack(stack) = product.b { Some(&stack.items[..]) } else { None };
    let operands = &Operands { at: product.pointers(output), stack };
    // Once a window is written, the next must not be refused.
    let take = || Scratch::take(Purpose::Shared, items.bytes());
    let mut reserve = sorter.has_several_windows().then(take).transpose()?;
    // SAFETY: the table was checked against these views, which are still borrowed.
    Ok(sorter.in_windows(&mut |window| unsafe { items.run(operands, window, reserve.as_mut()) })?)
}

/// Where the operands start. A stack has its items apart.
struct Operands<'a, T, A, B> {
    at: Pointers<A, B, T>,
    stack: Option<&'a [Panels<B>]>,
}

impl<T: CompiledFor<A, B>, A, B> Operands<'_, T, A, B> {
    #[inline]
    fn item_of_b(&self, indexed: &Indexed<T::Wide>, item: usize) -> *const B {
        self.stack
            .map_or(advance(self.at.b, indexed.items.strides.b, item), |stack| stack[item].as_ptr())
    }

    /// Gives a part of the output its epilogue.
    ///
    /// # Safety
    /// The processor must have `isa`. The operands must be valid, the part ours alone and not empty, and
    /// `sums` hold it.
    unsafe fn finish(
        &self,
        indexed: &Indexed<T::Wide>,
        isa: Isa,
        part: &Part,
        sums: Sums<T::Wide>,
    ) {
        let Indexed { problem, items, .. } = indexed;
        let axes = [(items, &part.items), (&problem.rows, &part.rows), (&problem.cols, &part.cols)];
        let pass = Pass::along(
            problem.epilogue,
            axes.map(|(axis, steps)| Axis { len: steps.len(), ..*axis }),
        );
        let at = part.corner(problem, self.at.advanced(&items.strides, part.items.start));
        // SAFETY: the conditions are the same.
        unsafe { (T::planning().pass)(pass, isa, sums, at.cast()) }
    }
}

/// Of `count` things that lie end to end from zero on, each up to its `end`: those that start in `steps`.
fn starting_in(count: usize, end: impl Fn(usize) -> usize, steps: Range<usize>) -> Range<usize> {
    let first_from = |step: usize| {
        let (mut low, mut high) = (0, count);
        while low < high {
            let middle = low.midpoint(high);
            match middle.checked_sub(1).map_or(0, &end) < step {
                true => low = middle + 1,
                false => high = middle,
            }
        }
        low
    };
    first_from(steps.start)..first_from(steps.end)
}

/// Adds `factor` times a matrix of `shape` to another. The rows of both lie `pitch` apart.
///
/// # Safety
/// The processor must have `isa`. Both must be valid, apart and ours alone, and `from` is used up.
unsafe fn add_scaled<T: CompiledFor<A, B>, A, B>(
    isa: Isa,
    (factor, from): (T::Wide, *mut T::Wide),
    to: *mut T::Wide,
    [rows, cols]: [usize; 2],
    pitch: usize,
) {
    let axis = |len, stride| Axis { len, strides: Strides::in_place(0, 0, stride) };
    let pass = Pass::along(
        Epilogue::linear(factor, T::Wide::ONE),
        [Axis::UNIT, axis(rows, pitch as isize), axis(cols, 1)],
    );
    // SAFETY: the conditions are the same.
    unsafe {
        (T::steps().pass)(
            pass,
            isa,
            Sums::Apart(from, [0, pitch]),
            Pointers::in_place(from, from, to),
        )
    }
}
