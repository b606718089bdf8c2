//! The kernel calls of a thread's last small products. Such a product takes less time than choosing
//! its kernel does, and whoever makes one usually makes many of the same few shapes.

use super::{Engine, Sum, tasks};
use crate::{
    gemm::{Native, Settings, driver::Direct},
    number::Number,
    parallel,
    problem::{CheckedSingle, Single},
};

/// A power of two.
const SLOTS: usize = 8;

/// All that the choice depends on.
#[derive(Clone, Copy)]
struct Key {
    sizes: [usize; 3],
    strides: [[isize; 2]; 3],
    flags: u32,
}

impl Key {
    #[cfg_attr(optimised, inline(always))]
    fn new<W: Number>(single: &Single<W>, settings: Settings) -> Self {
        let Single { sizes, strides, alpha, beta, conjugate: [a, b] } = *single;
        let flags = [alpha == W::ZERO, alpha == W::ONE, beta == W::ZERO, a, b]
            .into_iter()
            .fold((settings.isa() as u32) << 8 | settings.backend() as u32, |flags, flag| {
                flags << 1 | u32::from(flag)
            });
        Self { sizes, strides, flags }
    }

    /// Word by word, since the words have only just been stored one at a time.
    #[cfg_attr(optimised, inline(always))]
    fn matches(&self, other: &Self) -> bool {
        (0..3).all(|axis| {
            self.sizes[axis] == other.sizes[axis]
                && self.strides[axis][0] == other.strides[axis][0]
                && self.strides[axis][1] == other.strides[axis][1]
        }) && self.flags == other.flags
    }
}

#[derive(Clone, Copy)]
struct Slot<T: Native> {
    key: Key,
    /// And whether it takes A and B the other way round. Not every product is small and direct.
    call: Option<(Direct<T>, bool)>,
}

pub(crate) struct Recent<T: Native>([Slot<T>; SLOTS]);

impl<T: Native<Wide: Sum>> Recent<T> {
    pub const fn new() -> Self {
        Self(
            [Slot { key: Key { sizes: [0; 3], strides: [[0; 2]; 3], flags: 0 }, call: None };
                SLOTS],
        )
    }

    /// Computes `checked` if it is small and has the direct driver. Returns whether it did.
    #[cfg_attr(optimised, inline(always))]
    pub(super) fn run(&mut self, checked: &CheckedSingle<'_, T>, settings: &Settings) -> bool {
        let (single, mut at) = (checked.single(), checked.pointers());
        let (key, [m, n, k]) = (Key::new(single, *settings), single.sizes);
        let hash = m.wrapping_add(n.wrapping_mul(3)).wrapping_add(k.wrapping_mul(9));
        let slot = &mut self.0[(hash ^ hash >> 3) % SLOTS];
        if !slot.key.matches(&key) {
            *slot = Slot { key, call: Self::choose(checked, settings) };
        }
        let Some((call, is_transposed)) = &mut slot.call else { return false };
        if *is_transposed {
            at = at.swapped();
        }
        call.rescale(single.alpha, single.beta);
        // SAFETY: the call was made for a product of these sizes and strides that reads the same
        // operands, on an instruction set that the processor has.
        unsafe { call.run(at.cast(), 1) };
        true
    }

    #[inline(never)]
    fn choose(checked: &CheckedSingle<'_, T>, settings: &Settings) -> Option<(Direct<T>, bool)> {
        let mut checked = checked.expand();
        if parallel::may_pay(tasks::cycles(checked.problem()), usize::MAX) {
            return None;
        }
        let engine = Engine::for_checked(&mut checked, *settings);
        Some((Direct::of_all(engine.native()?, checked.problem())?, checked.problem().transposed))
    }
}
