//! The pure-Rust backend.

mod blocking;
mod convert;
mod cover;
mod direct;
#[cfg(feature = "half")]
#[cfg(all(target_arch = "x86_64", any(feature = "std", target_feature = "avx2")))]
mod half_floats;
mod kernel;
mod loops;
mod panels;
mod prepack;
mod scalar;
mod scratch;
pub(crate) mod simd;
pub(crate) mod sparse;
mod staged;
mod table;

use core::ops::Range;

pub(crate) use convert::Native;
use direct::{Direct, Walk};
use kernel::{Area, Block, Kernel};
pub(crate) use prepack::prepack;
use staged::{Stage, Staged};
use table::Lane;

use super::{Part, for_each_run};
use crate::{
    number::{Number, Stored},
    options::Isa,
    problem::{Pointers, Problem, Source},
};

type LaneOf<T> = <<T as Stored>::Wide as Number>::Part;

/// Up to this many multiply-adds, an item takes less time in a plain loop than staging it would.
const SCALAR_WORK: usize = 64;

/// How the native backend computes one problem. It is fixed before the threads are, and with it
/// the bits of the result.
#[derive(Clone, Copy)]
#[expect(clippy::large_enum_variant, reason = "a box would cost each call an allocation")]
pub(crate) enum Way<T: Native> {
    Direct(Direct<LaneOf<T>>),
    Staged(Staged<T>),
    Scalar,
}

impl<T: Native> Way<T> {
    /// `isa` is the one that B is packed for, if it is.
    #[inline(always)]
    pub fn choose(problem: &Problem<T::Wide>, isa: Isa) -> Self {
        if problem.is_empty() || problem.lacks_product() {
            return Self::Scalar;
        }
        if T::IS_LANE {
            if blocking::flipping_pays(problem, LaneOf::<T>::table(isa)) {
                return Self::Staged(Staged::flipped(problem, isa));
            }
            let direct = Direct::new(problem, isa);
            if direct.fits_output() {
                return Self::Direct(direct);
            }
        }
        if problem.item_work() <= SCALAR_WORK && problem.packed_for.is_none() {
            return Self::Scalar;
        }
        Self::Staged(Staged::new(problem, isa))
    }

    /// Text for diagnosis.
    pub fn name(&self, problem: &Problem<T::Wide>) -> &'static str {
        match self {
            Self::Direct(direct) => direct.name(problem.rows.len, problem.cols.len),
            Self::Staged(staged) => staged.name(),
            Self::Scalar => "plain loop",
        }
    }

    /// An item may be cut at multiples of these rows and columns, leaving no piece smaller.
    pub fn grain(&self) -> [usize; 2] {
        match self {
            Self::Direct(direct) => [12, direct.col_grain()],
            Self::Staged(staged) => [staged.rows, staged.cols],
            Self::Scalar => [1, 64],
        }
    }

    /// The one kernel call that computes all of `problem`, if there is one.
    pub fn single_call(&self, problem: &Problem<T::Wide>) -> Option<SingleCall<T>> {
        match self {
            Self::Direct(direct) if problem.batch.outer.is_empty() => {
                let (kernel, block, area) =
                    direct.single_call(problem.rows.len, problem.cols.len)?;
                Some(SingleCall { kernel, block, area, items: problem.batch.items })
            }
            _ => None,
        }
    }

    /// Computes one part of the output.
    ///
    /// # Safety
    /// This way must have been chosen for `problem`, with an instruction set that the processor
    /// has. `source` must be valid for `problem`. `part` must lie in the output, respect
    /// [`Self::grain`], not be empty, and be touched by no other thread.
    #[inline(always)]
    pub unsafe fn run(&self, problem: &Problem<T::Wide>, source: &Source<T>, part: Part) {
        let Part { items, rows, cols } = part;
        let runs = Runs { problem, source, items };
        match self {
            Self::Direct(direct) if T::IS_LANE => {
                // SAFETY: the caller's promise; this way was chosen because it fits the output.
                unsafe { direct.run(rows, cols, runs) }
            }
            // SAFETY: the caller's promise.
            _ => unsafe { self.run_itemwise(runs, rows, cols) },
        }
    }

    /// # Safety
    /// As [`Self::run`].
    #[inline(never)]
    unsafe fn run_itemwise(&self, runs: Runs<'_, T>, rows: Range<usize>, cols: Range<usize>) {
        let Runs { problem, source, items } = runs;
        let mut stage = match *self {
            Self::Staged(staged) => Some(Stage::new(problem, staged, rows.clone(), cols.clone())),
            _ => None,
        };
        // SAFETY: the caller's promise covers each item of each run. A product with packed B is
        // never given to the plain loop.
        unsafe {
            for_each_run(problem, source, items, |first, count| {
                for item in 0..count {
                    let at = first.advanced(&problem.batch.inner.strides, item);
                    match &mut stage {
                        Some(stage) => stage.run(at),
                        None => scalar::run(problem, at, rows.clone(), cols.clone()),
                    }
                }
            });
        }
    }
}

/// Computes a single small product in the way that [`Way::choose`] would choose, but without the
/// cost of keeping that choice. Returns false, having done nothing, for any other problem.
/// `PACK` takes the products whose B is copied, and only those.
///
/// # Safety
/// The processor must have `isa`. `problem` must have one item and no summed axis, and `at` must
/// be valid for it.
#[inline(always)]
pub(crate) unsafe fn run_small<T: Native, const PACK: bool>(
    problem: &Problem<T::Wide>,
    at: Pointers<T>,
    isa: Isa,
) -> bool {
    if !T::IS_LANE || !blocking::is_small(problem) || problem.is_empty() || problem.lacks_product()
    {
        return false;
    }
    let (at, rows, cols) = (at.map(<*const T>::cast), problem.rows.len, problem.cols.len);
    // SAFETY: the caller's promise, and the item is small.
    unsafe { Direct::new(problem, isa).run_small::<PACK>(at, rows, cols) }
}

/// Some items of a problem, with a source that is valid for it.
struct Runs<'a, T: Stored> {
    problem: &'a Problem<T::Wide>,
    source: &'a Source<T>,
    items: Range<usize>,
}

impl<T: Native> Walk<LaneOf<T>> for Runs<'_, T> {
    #[inline(always)]
    fn each(self, mut visit: impl FnMut(&Pointers<LaneOf<T>>, usize)) {
        // SAFETY: only `Way::run` makes a `Runs`, from what its caller vouches for.
        unsafe {
            for_each_run(self.problem, self.source, self.items, |first, count| {
                visit(&first.map(<*const T>::cast), count);
            });
        }
    }
}

/// A whole problem as one call of one kernel.
#[derive(Clone, Copy)]
pub(crate) struct SingleCall<T: Native> {
    kernel: Kernel<LaneOf<T>>,
    block: Block<LaneOf<T>>,
    area: Area,
    items: usize,
}

impl<T: Native> SingleCall<T> {
    /// # Safety
    /// As [`Way::run`], for the whole of the problem that this was made from.
    #[inline(always)]
    pub unsafe fn run(&self, at: Pointers<T>) {
        // SAFETY: the caller's promise; only a type that is its own lane has a direct way.
        unsafe { (self.kernel)(&self.block, &at.map(<*const T>::cast), &self.area, self.items) }
    }
}
