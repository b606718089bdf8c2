//! The kernel for tiny items. A vector of C holds several rows, or several whole items, and
//! permutes bring each lane its elements of A and B. The indices follow from the strides, so a
//! transposed operand costs nothing.
//!
//! For rows of two, eight lanes and step `p` along k:
//!
//! ```text
//! C     c00 c01 c10 c11 c20 c21 c30 c31
//! A     a0p a0p a1p a1p a2p a2p a3p a3p
//! B     bp0 bp1 bp0 bp1 bp0 bp1 bp0 bp1
//! ```

use core::marker::PhantomData;

use super::{
    Area, Body, KernelArgs, Operands,
    epilogue::Simple,
    lane_map::{Gather, LaneMap, Masks},
    span::Masked,
    term,
};
use crate::{
    problem::{Pointers, advance},
    simd::{Permute, opaque, upto},
};

/// Covers an area for a depth of exactly `DEPTH`, with B in registers. The bits are those of
/// [`Tiles`](super::Tiles).
///
/// Conditions: the area starts at the first column and has a [`LaneMap`], and the epilogue is
/// [simple but for a bias](KernelArgs::is_simple_but_for_bias).
pub(crate) struct Permuted<S, const DEPTH: usize>(PhantomData<S>);

impl<S: Permute, const DEPTH: usize> Body<S::Lane> for Permuted<S, DEPTH> {
    fn accepts(args: &KernelArgs<S::Lane>, area: &Area) -> bool {
        (args.depth == DEPTH && area.left == 0 && args.is_simple_but_for_bias())
            && LaneMap::exists(args, area.cols(), S::LANES)
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn compute(
        args: &KernelArgs<S::Lane>,
        at: &Operands<S::Lane>,
        area: &Area,
        mut items: usize,
    ) {
        let mut first = at.advanced(&args.row, area.top);
        // A second round takes the items that are too few to fill a vector.
        while items > 0 {
            let map = LaneMap::new(args, [items, area.rows(), area.cols()], S::LANES);
            let rounds = items / map.items;
            let masks = map.masks(args);
            // SAFETY: the map is that of the area, and the rounds take no more items than are left.
            unsafe {
                match (map.rows * map.items, map.gather, map.windows) {
                    (1, ..) => Self::rounds::<false, true>(args, first, &map, &masks, rounds),
                    (_, Gather::Windows, 1) => {
                        Self::rounds::<true, false>(args, first, &map, &masks, rounds)
                    }
                    _ => Self::rounds::<false, false>(args, first, &map, &masks, rounds),
                }
            }
            first = first.advanced(&args.item, rounds * map.items);
            items -= rounds * map.items;
        }
    }
}

impl<S: Permute, const DEPTH: usize> Permuted<S, DEPTH> {
    /// # Safety
    /// As [`Body::compute`], for `rounds` times the items of `map`. With `ONE_WINDOW` that must be
    /// all of B, and with `ONE_ROW` all that a vector holds.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn rounds<const ONE_WINDOW: bool, const ONE_ROW: bool>(
        args: &KernelArgs<S::Lane>,
        at: Operands<S::Lane>,
        map: &LaneMap,
        masks: &Masks,
        rounds: usize,
    ) {
        let (round, group) = (args.item.wrapping_mul(map.items), args.row.wrapping_mul(map.rows));
        let last = args.row.wrapping_mul(map.groups * map.rows + map.last_rows - map.rows);
        let (a_mask, b_mask) = (Self::split(masks.a), Self::split(masks.b[0].0));
        let [whole, last_rows] = masks.c;
        let Pointers { mut a, mut b, mut c, .. } = at;
        // SAFETY: each mask names only elements of the rows, columns and items that it is used for,
        // and a bias has the columns.
        unsafe {
            let bias = match args.linear.has_bias() {
                true => Some(S::load(map.columns(at.bias, args.col.bias).as_ptr())),
                false => None,
            };
            let epilogue = (Simple::new(args, &at), bias);
            let (mut from_a, mut from_b) = ([S::zero(); DEPTH], [S::zero(); DEPTH]);
            let along_k = if map.gather == Gather::Rows { 0 } else { args.step.b as usize };
            for step in upto(DEPTH) {
                from_a[step] = S::indices(&masks.from_a, step);
                from_b[step] = S::indices(&masks.from_b, step * along_k);
            }
            // A load would wait for a masked store whose whole vector it overlaps. So each result is
            // stored only once the next has read its input.
            let mut pending = (S::zero(), c, 0);
            for _ in 0..rounds {
                let mut factors = from_b;
                if ONE_WINDOW {
                    let window = Self::window(b, b_mask);
                    for step in upto(DEPTH) {
                        factors[step] = S::pick(window, from_b[step]);
                    }
                } else if map.gather == Gather::Rows {
                    let mut from = b;
                    for step in upto(DEPTH) {
                        factors[step] = S::pick([S::load_masked(from, b_mask[0]); 2], from_b[0]);
                        from = opaque(from.wrapping_offset(args.step.b));
                    }
                } else {
                    let mut from = b;
                    for &(elements, lanes) in masks.b.iter().take(map.windows) {
                        let window = Self::window(from, Self::split(elements));
                        for step in upto(DEPTH) {
                            factors[step] = S::pick_in_place(window, factors[step], lanes);
                        }
                        from = opaque(advance(from, args.col.b, map.window_cols));
                    }
                }

                let (mut rows_a, mut rows_c, mut left) = (a, c, map.groups);
                loop {
                    let mut sum = S::zero();
                    if ONE_ROW {
                        for step in upto(DEPTH) {
                            let element = S::splat(*rows_a.add(step));
                            sum = term(step == 0, element, factors[step], sum);
                        }
                    } else {
                        sum = Self::product(Self::window(rows_a, a_mask), &from_a, &factors);
                    }
                    Self::finish(epilogue, (sum, rows_c, whole), &mut pending);
                    left -= 1;
                    if left == 0 {
                        break;
                    }
                    rows_a = opaque(rows_a.wrapping_offset(group.a));
                    rows_c = opaque(rows_c.wrapping_offset(group.c));
                }
                if !ONE_ROW && map.last_rows > 0 {
                    let window = Self::window(a.offset(last.a), a_mask);
                    let sum = Self::product(window, &from_a, &factors);
                    Self::finish(epilogue, (sum, c.offset(last.c), last_rows), &mut pending);
                }
                a = opaque(a.wrapping_offset(round.a));
                b = opaque(b.wrapping_offset(round.b));
                c = opaque(c.wrapping_offset(round.c));
            }
            pending.0.store_masked(pending.1.cast_mut(), pending.2);
        }
    }

    /// Makes a sum, with its place and its lanes, a result. With an input it is left `pending`, and the one
    /// before is stored.
    ///
    /// # Safety
    /// The processor must have `S`, and the lanes of both must be the area's.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn finish(
        (epilogue, bias): (Simple<S::Lane, false>, Option<S>),
        (sum, c, lanes): (S, *const S::Lane, u16),
        pending: &mut (S, *const S::Lane, u16),
    ) {
        // SAFETY: the conditions are the same.
        unsafe {
            let [result] = epilogue.apply([sum], c, Masked { lanes });
            let result = if let Some(bias) = bias { result.add(bias) } else { result };
            if !epilogue.reads_input() {
                return result.store_masked(c.cast_mut(), lanes);
            }
            pending.0.store_masked(pending.1.cast_mut(), pending.2);
            *pending = (result, c, lanes);
        }
    }

    /// The masks of the two vectors of a window.
    #[cfg_attr(optimised, inline(always))]
    fn split(elements: u32) -> [u16; 2] {
        [elements as u16, (elements >> S::LANES) as u16]
    }

    /// Those of the next two vectors' worth of elements that the masks name.
    ///
    /// # Safety
    /// The processor must have `S`, and those elements must be readable.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn window(from: *const S::Lane, [low, high]: [u16; 2]) -> [S; 2] {
        // SAFETY: the conditions are the same.
        unsafe { [S::load_masked(from, low), S::load_masked(from.wrapping_add(S::LANES), high)] }
    }

    /// # Safety
    /// The processor must have `S`.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn product(a: [S; 2], indices: &[S; DEPTH], factors: &[S; DEPTH]) -> S {
        // SAFETY: the processor has `S`.
        unsafe {
            let mut sum = S::zero();
            for step in upto(DEPTH) {
                sum = term(step == 0, S::pick(a, indices[step]), factors[step], sum);
            }
            sum
        }
    }
}
