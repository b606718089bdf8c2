//! Kernels for a square B whose rows divide 16 bytes. Several rows or items then share a vector,
//! and shuffles take the place of one load for each element of A.
//!
//! The bits are those of [`Tiles`](super::Tiles).

use core::marker::PhantomData;

use super::{
    Area, Block, Body,
    finish::{Linear, Stretch},
};
use crate::{
    backend::native::simd::{TwoQuads, opaque},
    problem::{Pointers, advance},
};

const WHOLE: Stretch<1, false> = Stretch { last: 0 };

/// Items of 2 by 2 by 2, two to a vector.
///
/// Conditions: the area is the whole item, each matrix is dense and row-major, and
/// [`Block::resident_depth`] is two.
pub(crate) struct Square2<S>(PhantomData<S>);

impl<S: TwoQuads> Body<S::Lane> for Square2<S> {
    #[inline(always)]
    unsafe fn run(block: &Block<S::Lane>, at: &Pointers<S::Lane>, _: &Area, items: usize) {
        // SAFETY: the caller's promise.
        unsafe {
            match block.finish.steps {
                0 => Self::items(block, *at, Linear::<S, true>::new(block, at), items),
                _ => Self::items(block, *at, Linear::<S, false>::new(block, at), items),
            }
        }
    }
}

impl<S: TwoQuads> Square2<S> {
    /// # Safety
    /// As [`Body::run`].
    #[inline(always)]
    unsafe fn items<const PLAIN: bool>(
        block: &Block<S::Lane>,
        Pointers { mut a, mut b, mut c, .. }: Pointers<S::Lane>,
        finish: Linear<S, PLAIN>,
        items: usize,
    ) {
        let item = &block.item;
        // SAFETY: each quad is one matrix of one of the items. A last, odd one fills both quads.
        unsafe {
            let adjacent = if item.a == 4 && item.b == 4 && item.c == 4 { items / 2 } else { 0 };
            for _ in 0..adjacent {
                finish.store([Self::product(S::load(a), S::load(b))], c, WHOLE);
                (a, b, c) = (opaque(a.add(8)), opaque(b.add(8)), opaque(c.add(8)));
            }
            for _ in adjacent..items / 2 {
                let left = S::load_halves(a, a.offset(item.a));
                let right = S::load_halves(b, b.offset(item.b));
                finish.store([Self::product(left, right)], c, Stretch::<1, true> { last: item.c });
                a = opaque(advance(a, item.a, 2));
                b = opaque(advance(b, item.b, 2));
                c = opaque(advance(c, item.c, 2));
            }
            if items % 2 == 1 {
                let product = Self::product(S::load_halves(a, a), S::load_halves(b, b));
                finish.store([product], c, Stretch::<1, true> { last: 0 });
            }
        }
    }

    /// # Safety
    /// The processor must have `S`.
    #[inline(always)]
    unsafe fn product(a: S, b: S) -> S {
        // SAFETY: the caller's promise.
        unsafe {
            let first = a.shuffle::<0b10_10_00_00>().mul(b.shuffle::<0b01_00_01_00>());
            a.shuffle::<0b11_11_01_01>().mul_add(b.shuffle::<0b11_10_11_10>(), first)
        }
    }
}

/// Any number of rows times a B of 4 by 4, two rows to a vector.
///
/// Conditions: the area has all four columns, A and C are dense and row-major, the rows of B are
/// contiguous, and [`Block::resident_depth`] is four.
pub(crate) struct Square4<S>(PhantomData<S>);

impl<S: TwoQuads> Body<S::Lane> for Square4<S> {
    #[inline(always)]
    unsafe fn run(block: &Block<S::Lane>, at: &Pointers<S::Lane>, area: &Area, items: usize) {
        let (first, rows) = (at.advanced(&block.row, area.top), area.bottom - area.top);
        // SAFETY: the caller's promise.
        unsafe {
            match block.finish.steps {
                0 => Self::items(block, first, Linear::<S, true>::new(block, at), rows, items),
                _ => Self::items(block, first, Linear::<S, false>::new(block, at), rows, items),
            }
        }
    }
}

impl<S: TwoQuads> Square4<S> {
    /// # Safety
    /// As [`Body::run`].
    #[inline(always)]
    unsafe fn items<const PLAIN: bool>(
        block: &Block<S::Lane>,
        Pointers { mut a, mut b, mut c, .. }: Pointers<S::Lane>,
        finish: Linear<S, PLAIN>,
        rows: usize,
        items: usize,
    ) {
        let end = 4 * rows;
        for _ in 0..items {
            block.ahead.fetch([a, b, c]);
            // SAFETY: A and C hold `end` consecutive elements, and B four rows of four.
            unsafe {
                let mut factors = [S::zero(); 4];
                for step in 0..4 {
                    let row = advance(b, block.step.b, step);
                    factors[step] = S::load_halves(row, row);
                }
                let mut done = 0;
                while done + 16 <= end {
                    for start in [done, done + 8] {
                        let product = Self::product(S::load(a.add(start)), factors);
                        finish.store([product], c.add(start), WHOLE);
                    }
                    done += 16;
                }
                // Each of the last rows fills both quads.
                while done < end {
                    let product = Self::product(S::load_halves(a.add(done), a.add(done)), factors);
                    finish.store([product], c.add(done), Stretch::<1, true> { last: 0 });
                    done += 4;
                }
            }
            a = opaque(a.wrapping_offset(block.item.a));
            b = opaque(b.wrapping_offset(block.item.b));
            c = opaque(c.wrapping_offset(block.item.c));
        }
    }

    /// # Safety
    /// The processor must have `S`.
    #[inline(always)]
    unsafe fn product(rows: S, factors: [S; 4]) -> S {
        // SAFETY: the caller's promise.
        unsafe {
            let sum = rows.shuffle::<0x00>().mul(factors[0]);
            let sum = rows.shuffle::<0x55>().mul_add(factors[1], sum);
            let sum = rows.shuffle::<0xAA>().mul_add(factors[2], sum);
            rows.shuffle::<0xFF>().mul_add(factors[3], sum)
        }
    }
}
