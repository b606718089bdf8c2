//! The kernel calls of a thread's last small products. Such a product takes less time than choosing
//! its kernel does, and whoever makes one usually makes many of the same few shapes.

use core::{any::TypeId, cell::RefCell, mem::MaybeUninit};

use super::{Engine, Sum, tasks};
use crate::{
    gemm::{Native, Settings, driver::Direct},
    number::Number,
    parallel,
    problem::{CheckedSingle, Repeats, Single},
};

/// A power of two.
const SLOTS: usize = 8;

/// All that the choice depends on.
#[derive(Clone, Copy)]
struct Key {
    element: Option<TypeId>,
    sizes: [usize; 3],
    strides: [[isize; 2]; 3],
    batch: Repeats,
    flags: u32,
}

impl Key {
    #[cfg_attr(optimised, inline(always))]
    fn new<W: Number>(single: &Single<W>, batch: Repeats, settings: Settings) -> Self {
        let Single { sizes, strides, alpha, beta, conjugate: [a, b] } = *single;
        // Were they a byte apart, the compiler would load both at once, which waits for their stores.
        let choices = (settings.isa() as u32) << 4 | settings.backend() as u32;
        let flags =
            [alpha == W::ZERO, alpha == W::ONE, beta == W::ZERO, a, b, settings.max_threads() == 1]
                .into_iter()
                .fold(choices, |flags, flag| flags << 1 | u32::from(flag));
        Self { element: Some(TypeId::of::<W>()), sizes, strides, batch, flags }
    }

    /// Word by word, since the words have only just been stored one at a time.
    #[cfg_attr(optimised, inline(always))]
    fn matches(&self, other: &Self) -> bool {
        (0..3).all(|axis| {
            self.sizes[axis] == other.sizes[axis]
                && self.strides[axis][0] == other.strides[axis][0]
                && self.strides[axis][1] == other.strides[axis][1]
                && self.batch.1[axis] == other.batch.1[axis]
        }) && (self.batch.0 == other.batch.0
            && self.flags == other.flags
            && self.element == other.element)
    }
}

/// A complex alpha and beta take two more `f64`.
type Largest = (Kept<f64>, [f64; 2]);
/// A driver, its items, and whether it takes A and B the other way round. Not every product is small
/// and direct.
type Kept<T> = Option<(Direct<T>, usize, bool)>;

#[derive(Clone, Copy)]
struct Slot {
    key: Key,
    /// How often it has been used.
    runs: u64,
    /// Room for the [`Kept`] of the key's element type. All types share the slots, since glibc takes
    /// thread-local storage from each thread's stack.
    kept: MaybeUninit<Largest>,
}

std::thread_local! {
    static RECENT: RefCell<[Slot; SLOTS]> = const {
        let key = Key { element: None, sizes: [0; 3], strides: [[0; 2]; 3], batch: (0, [0; 3]), flags: 0 };
        RefCell::new([Slot { key, runs: 0, kept: MaybeUninit::uninit() }; SLOTS])
    };
}

/// Computes `checked` if it is small and has the direct driver or a generated kernel. Returns whether it did.
pub(super) fn run_recent<T: Native<Wide: Sum>>(
    checked: &CheckedSingle<'_, T>,
    settings: &Settings,
) -> bool {
    const {
        assert!(
            size_of::<Kept<T>>() <= size_of::<Largest>()
                && align_of::<Kept<T>>() <= align_of::<Largest>()
        )
    };
    let run = |slots: &mut [Slot; SLOTS]| {
        let ((single, batch), at) = (checked.parts(), checked.pointers());
        let (key, [m, n, k]) = (Key::new(single, *batch, *settings), single.sizes);
        let hash =
            m.wrapping_add(n.wrapping_mul(3)).wrapping_add(k.wrapping_mul(9)) ^ size_of::<T>();
        let slot = &mut slots[(hash ^ hash >> 3) % SLOTS];
        let kept = slot.kept.as_mut_ptr().cast::<Kept<T>>();
        // SAFETY: a slot with this key holds the driver of a product of this type, sizes and strides
        // that reads the same operands, on an instruction set that the processor has.
        unsafe {
            if !slot.key.matches(&key) {
                kept.write(None);
                (slot.key, slot.runs) = (key, 0);
            }
            // It is chosen anew ever more rarely, since the runs may have earned a generated kernel.
            slot.runs += 1;
            if slot.runs & (slot.runs - 1) == 0 && slot.runs.trailing_zeros().is_multiple_of(2) {
                kept.write(choose(checked, settings, slot.runs as f32));
            }
            let Some((direct, items, is_transposed)) = &mut *kept else { return false };
            direct.rescale(single.alpha, single.beta);
            direct.run(if *is_transposed { at.swapped() } else { at }.cast(), *items);
        }
        true
    };
    // A signal handler that multiplies may find them in use.
    T::IS_LANE && RECENT.with(|slots| slots.try_borrow_mut().is_ok_and(|mut slots| run(&mut slots)))
}

#[inline(never)]
fn choose<T: Native<Wide: Sum>>(
    checked: &CheckedSingle<'_, T>,
    settings: &Settings,
    runs: f32,
) -> Kept<T> {
    let mut checked = checked.expand();
    if parallel::may_pay(tasks::cycles(checked.problem()), settings.max_threads()) {
        return None;
    }
    let engine = Engine::for_checked(&mut checked, *settings);
    let problem = checked.problem();
    Some((
        Direct::of_all(engine.native()?, problem, runs)?,
        problem.batch.items,
        problem.transposed,
    ))
}
