//! The micro-kernels, each written once over [`Simd`].
//!
//! A kernel reads A and writes C as lanes. B is of any type that widens to the lane, and is
//! converted in registers. Every kernel runs the loop over a batch itself, and none touches memory
//! outside its operands.
//!
//! There are hundreds of instances, so what each compiles counts. A condition on constants stands
//! in a `const` block, which drops the other branch before it is compiled; and paths that only an
//! optimiser makes faster are taken only if `optimised`.

// Indexed loops over constant ranges unroll into registers, where closures might stay calls.
#![allow(clippy::needless_range_loop)]
// Some kernels are listed only for the vectors of x86.
#![cfg_attr(not(x86_simd), allow(dead_code, unused_imports))]

mod args;
mod by_lane;
mod dot;
mod epilogue;
mod gemv;
mod interleaved;
mod lane_map;
#[cfg(feature = "mixed")]
pub(super) mod narrow;
mod pack;
#[cfg(x86_simd)]
mod permuted;
mod small_k;
mod span;
#[cfg(x86_simd)]
mod square;
mod terms;
mod tile;

pub(crate) use args::{Area, KernelArgs, Prefetch};
pub(crate) use dot::{DOT_COLS, Dot, Dots};
pub(crate) use gemv::Gemv;
pub(crate) use interleaved::Interleaved;
pub(crate) use lane_map::{Gather, LaneMap};
pub(crate) use pack::{Pack, PackArgs, PackBody, PackQuads, Packer, Transpose};
#[cfg(x86_simd)]
pub(crate) use permuted::Permuted;
pub(crate) use small_k::{SmallK, compiled_depth};
#[cfg(x86_simd)]
pub(crate) use square::{Square2, Square4};
pub(crate) use terms::{Term, Terms};
pub(crate) use tile::{Tiles, edge};

use crate::{number::Stored, problem::Pointers, simd::Simd};

/// The operands of a kernel that reads B as `B`.
pub(super) type Operands<B> = Pointers<<B as Stored>::Wide, B, <B as Stored>::Wide>;

/// A [`Body`] compiled for an instruction set. Its conditions are [`Body::run`]'s.
pub(super) type Kernel<B> = unsafe fn(&KernelArgs<<B as Stored>::Wide>, &Operands<B>, &Area, usize);

/// The source of a kernel, to be inlined into a function that enables its instructions.
pub(super) trait Body<B: Stored> {
    /// Whether the conditions in the kernel's own description hold.
    fn accepts(args: &KernelArgs<B::Wide>, area: &Area) -> bool;

    /// Computes `area` of each of `items` items, the first of which is `at`.
    ///
    /// # Safety
    /// The processor must have the instruction set. `area`, `items` and the depth must not be
    /// empty, the pointers must be valid for all that they and `args` name, and the kernel must
    /// [accept](Self::accepts) them.
    unsafe fn compute(args: &KernelArgs<B::Wide>, at: &Operands<B>, area: &Area, items: usize);

    /// [`Self::compute`], with its conditions asserted in an optimised debug build, as that of the
    /// tests is. In an unoptimised one that would add a megabyte to each program.
    ///
    /// # Safety
    /// As [`Self::compute`].
    #[cfg_attr(optimised, inline(always))]
    unsafe fn run(args: &KernelArgs<B::Wide>, at: &Operands<B>, area: &Area, items: usize) {
        if const { cfg!(all(optimised, debug_assertions)) } {
            assert!(
                area.top < area.bottom && area.left < area.right && items > 0 && args.depth > 0
            );
            assert!(Self::accepts(args, area));
        }
        // SAFETY: the conditions are the same.
        unsafe { Self::compute(args, at, area, items) }
    }
}

/// `sum + a * b`, or only the product for the `first` term. That saves zeroing the sums, and a
/// plain product leaves a register port free for the stores of the tile before.
///
/// # Safety
/// The processor must have `S`.
#[cfg_attr(optimised, inline(always))]
unsafe fn term<S: Simd>(first: bool, a: S, b: S, sum: S) -> S {
    // SAFETY: the processor has `S`.
    unsafe { if first { a.mul(b) } else { a.mul_add(b, sum) } }
}
