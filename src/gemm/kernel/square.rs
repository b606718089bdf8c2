//! Kernels for a square B whose rows divide 16 bytes. Several rows or items then share a vector,
//! and shuffles take the place of one load for each element of A.
//!
//! The bits are those of [`Tiles`](super::Tiles).

use core::marker::PhantomData;

use super::{
    Area, Body, KernelArgs, Operands,
    epilogue::Simple,
    span::{Halves, WHOLE},
};
use crate::{
    number::Number,
    problem::{Pointers, advance},
    simd::{TwoQuads, opaque, prefetch, upto},
};

/// Whether the rows of A and C are `side` long and follow each other, and the depth is `side` too.
fn is_dense<L: Number>(args: &KernelArgs<L>, area: &Area, side: usize) -> bool {
    (args.has_contiguous_rows() && args.has_simple_epilogue())
        && [area.left, area.right, args.depth] == [0, side, side]
        && [args.step.a, args.row.a, args.row.c] == [1, side as isize, side as isize]
}

/// Items of 2 by 2 by 2, two to a vector.
///
/// Conditions: the area is the whole item, each matrix is dense and row-major, and the
/// epilogue is [simple](KernelArgs::has_simple_epilogue).
pub(crate) struct Square2<S>(PhantomData<S>);

impl<S: TwoQuads> Body<S::Lane> for Square2<S> {
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        is_dense(args, area, 2) && *area == Area::whole(2, 2) && args.step.b == 2
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn compute(args: &KernelArgs<S::Lane>, at: &Operands<S::Lane>, _: &Area, items: usize) {
        // SAFETY: the conditions are the same, and `IDENTITY` is set only for an identity.
        unsafe {
            match args.linear.is_identity() {
                true => Self::items(args, *at, Simple::<_, true>::new(args, at), items),
                false => Self::items(args, *at, Simple::<_, false>::new(args, at), items),
            }
        }
    }
}

impl<S: TwoQuads> Square2<S> {
    /// # Safety
    /// As [`Body::compute`].
    #[cfg_attr(optimised, inline(always))]
    unsafe fn items<const IDENTITY: bool>(
        args: &KernelArgs<S::Lane>,
        Pointers { mut a, mut b, mut c, .. }: Pointers<S::Lane>,
        epilogue: Simple<S::Lane, IDENTITY>,
        items: usize,
    ) {
        let item = &args.item;
        // SAFETY: each quad is one matrix of one of the items. A last, odd one fills both quads.
        unsafe {
            let adjacent = if item.a == 4 && item.b == 4 && item.c == 4 { items / 2 } else { 0 };
            for _ in 0..adjacent {
                epilogue.store([Self::product(S::load(a), S::load(b))], c, WHOLE);
                (a, b, c) = (opaque(a.add(8)), opaque(b.add(8)), opaque(c.add(8)));
            }
            for _ in adjacent..items / 2 {
                let left = S::load_halves(a, a.offset(item.a));
                let right = S::load_halves(b, b.offset(item.b));
                epilogue.store([Self::product(left, right)], c, Halves { gap: item.c });
                a = opaque(advance(a, item.a, 2));
                b = opaque(advance(b, item.b, 2));
                c = opaque(advance(c, item.c, 2));
            }
            if items % 2 == 1 {
                let product = Self::product(S::load_halves(a, a), S::load_halves(b, b));
                epilogue.store([product], c, Halves { gap: 0 });
            }
        }
    }

    /// # Safety
    /// The processor must have `S`.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn product(a: S, b: S) -> S {
        // SAFETY: the processor has `S`.
        unsafe {
            let first = a.shuffle::<0b10_10_00_00>().mul(b.shuffle::<0b01_00_01_00>());
            a.shuffle::<0b11_11_01_01>().mul_add(b.shuffle::<0b11_10_11_10>(), first)
        }
    }
}

/// Any number of rows times a B of 4 by 4, two rows to a vector.
///
/// Conditions: the area has all four columns, A and C are dense and row-major, the rows of B are
/// contiguous, and the epilogue is [simple](KernelArgs::has_simple_epilogue).
pub(crate) struct Square4<S>(PhantomData<S>);

impl<S: TwoQuads> Body<S::Lane> for Square4<S> {
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        is_dense(args, area, 4)
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn compute(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        area: &Area,
        items: usize,
    ) {
        let (first, rows) = (at.advanced(&args.row, area.top), area.bottom - area.top);
        // SAFETY: the conditions are the same, and `IDENTITY` is set only for an identity.
        unsafe {
            match args.linear.is_identity() {
                true => Self::items(args, first, Simple::<_, true>::new(args, at), rows, items),
                false => Self::items(args, first, Simple::<_, false>::new(args, at), rows, items),
            }
        }
    }
}

impl<S: TwoQuads> Square4<S> {
    /// # Safety
    /// As [`Body::compute`].
    #[cfg_attr(optimised, inline(always))]
    unsafe fn items<const IDENTITY: bool>(
        args: &KernelArgs<S::Lane>,
        Pointers { mut a, mut b, mut c, .. }: Pointers<S::Lane>,
        epilogue: Simple<S::Lane, IDENTITY>,
        rows: usize,
        items: usize,
    ) {
        let end = 4 * rows;
        for _ in 0..items {
            if args.prefetch.rows {
                prefetch(a.wrapping_offset(args.prefetch.a));
                prefetch(b.wrapping_offset(args.prefetch.b));
                prefetch(c.wrapping_offset(args.prefetch.c));
            }
            // SAFETY: A and C hold `end` consecutive elements, and B four rows of four.
            unsafe {
                let mut factors = [S::zero(); 4];
                for step in upto(4) {
                    let row = advance(b, args.step.b, step);
                    factors[step] = S::load_halves(row, row);
                }
                let mut done = 0;
                while done + 16 <= end {
                    for start in [done, done + 8] {
                        let product = Self::product(S::load(a.add(start)), factors);
                        epilogue.store([product], c.add(start), WHOLE);
                    }
                    done += 16;
                }
                // Each of the last rows fills both quads.
                while done < end {
                    let product = Self::product(S::load_halves(a.add(done), a.add(done)), factors);
                    epilogue.store([product], c.add(done), Halves { gap: 0 });
                    done += 4;
                }
            }
            a = opaque(a.wrapping_offset(args.item.a));
            b = opaque(b.wrapping_offset(args.item.b));
            c = opaque(c.wrapping_offset(args.item.c));
        }
    }

    /// # Safety
    /// The processor must have `S`.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn product(rows: S, factors: [S; 4]) -> S {
        // SAFETY: the processor has `S`.
        unsafe {
            let sum = rows.shuffle::<0x00>().mul(factors[0]);
            let sum = rows.shuffle::<0x55>().mul_add(factors[1], sum);
            let sum = rows.shuffle::<0xAA>().mul_add(factors[2], sum);
            rows.shuffle::<0xFF>().mul_add(factors[3], sum)
        }
    }
}
