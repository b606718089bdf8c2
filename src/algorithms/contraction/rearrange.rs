//! Small operands that keep the loops of the large ones apart, such as a bias along a short axis. They are
//! copied into an order in which those loops merge, and a small output is copied back from it.

use alloc::vec::Vec;
use core::array;

use crate::{
    heap::NoMemory,
    number::Number,
    parallel::scratch::Shared,
    problem::{
        Axis, Pointers, Strides,
        contraction::{Contraction, Loop},
    },
    view::{
        MAX_RANK, relayout,
        walk::{Nest, Steps},
    },
};

/// Its place in [`Strides::all`], after the factors'.
const OUTPUT: usize = 2;
/// A copy has at most this many elements, and this share of the largest operand's.
const MOST_ELEMENTS: usize = 1 << 16;
const SHARE: usize = 8;
/// With no operand of this many elements, a call is too short to gain.
const FEWEST_ELEMENTS: usize = 2 << 10;
/// A loop of this length gains nothing by growing.
const LONG_LOOP: usize = 256;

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
        if contraction.lacks_product() || loops.windows(2).all(|pair| pair[0].role != pair[1].role)
        {
            return None;
        }
        let sizes: [usize; 6] = array::from_fn(|operand| {
            let moving = loops.iter().filter(|each| stride(each, operand) != 0);
            moving.map(|each| each.axis.len).fold(1, usize::saturating_mul)
        });
        let largest = sizes.into_iter().max().filter(|&largest| largest >= FEWEST_ELEMENTS)?;
        let most = MOST_ELEMENTS.min(largest / SHARE);
        let is_small = sizes.map(|size| size <= most);

        // An input that is not read is not copied, and ends up lying as the output does.
        let (mut loops, reads_input) = (loops.clone(), epilogue.reads_input());
        loops.iter_mut().for_each(|each| each.axis.strides.input *= isize::from(reads_input));
        let mut runs = runs(&mut loops, is_small);
        let mut copies = Vec::new();
        for operand in (0..6).filter(|&operand| is_small[operand]) {
            let continues = |pair: &[Loop]| {
                stride(&pair[0], operand)
                    .are_continued_by(pair[0].axis.len, stride(&pair[1], operand))
            };
            if !runs.iter().all(|run| run.windows(2).all(continues)) {
                let loops = lay_out(&mut runs, operand).filter(|loops| loops.count() <= most)?;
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
    pub unsafe fn around<T: Copy>(
        &self,
        at: Pointers<T>,
        contract: impl FnOnce(Pointers<T>) -> Result<(), NoMemory>,
    ) -> Result<(), NoMemory> {
        if self.0.is_empty() {
            return contract(at);
        }
        let (_scratch, room) =
            Shared::<T>::new(self.0.iter().map(|each| each.loops.count()).sum())?;
        let (mut origins, mut used) = ([at.a, at.b, at.c, at.input, at.bias, at.scale], 0);
        for &Copied { operand, mut loops } in &self.0 {
            let (from, to) = (origins[operand], room.at(used));
            (origins[operand], used) = (to, used + loops.count());
            if operand != OUTPUT {
                // SAFETY: the loops lie in the operand, and cover the room that was counted for them.
                unsafe { relayout::copy(from, to, &mut loops) }
            }
        }
        let [a, b, c, input, bias, scale] = origins;
        contract(Pointers { a, b, c, input, bias, scale })?;
        if let Some(mut output) = self.0.iter().find(|each| each.operand == OUTPUT).cloned() {
            // SAFETY: all of the copy has been written, and the loops name each element of the output once.
            unsafe { relayout::copy(c, at.c.cast_mut(), &mut output.loops) }
        }
        Ok(())
    }
}

fn stride(each: &Loop, operand: usize) -> isize {
    each.axis.strides.all()[operand]
}

/// Sorts `loops` into runs, each of which would be one loop but for the operands that are small.
fn runs(loops: &mut [Loop], is_small: [bool; 6]) -> Vec<&mut [Loop]> {
    let in_large = |each: &Loop| -> [isize; 6] {
        array::from_fn(|operand| if is_small[operand] { 0 } else { stride(each, operand) })
    };
    // It is stable, so that where no large operand moves, the loops keep their order.
    loops.sort_by_key(|each| (each.role, in_large(each).map(isize::unsigned_abs)));
    let is_run = |inner: &Loop, outer: &Loop| {
        let is_outside = |operand| match stride(outer, operand).unsigned_abs() {
            0 => true,
            step => step >= stride(inner, operand).unsigned_abs(),
        };
        (inner.role == outer.role
            && in_large(inner).are_continued_by(inner.axis.len, in_large(outer)))
            && (inner.axis.len < LONG_LOOP || !(0..6).all(is_outside))
    };
    loops.chunk_by_mut(is_run).collect()
}

/// Gives an operand the strides of a copy without gaps, in which each run is one loop, and returns the
/// loops that make that copy. The runs keep the order that they have in the operand.
fn lay_out(runs: &mut [&mut [Loop]], operand: usize) -> Option<Nest<[isize; 2]>> {
    let shortest = |run: &[Loop]| {
        run.iter().map(|each| stride(each, operand).unsigned_abs()).filter(|&step| step > 0).min()
    };
    runs.sort_by_key(|run| shortest(run));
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
