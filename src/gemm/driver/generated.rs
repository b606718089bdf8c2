//! Runs a generated kernel, on whole items or on their slabs.

use crate::{
    gemm::{
        family::{Factor, Family, SourceOf},
        kernel::PackArgs,
        select::{FEWEST_SLABS, Slabs},
        strategy::Strategy,
    },
    number::Stored,
    parallel::scratch::{Room, bytes_for},
    problem::{Part, Problem, Runs},
};

const fn holds_lanes<F: Family>() -> bool {
    F::A::IS_LANE && F::B::IS_LANE && F::Out::IS_LANE
}

#[inline]
pub(super) fn scratch_bytes<F: Family>(problem: &Problem<F::Sum>) -> usize {
    let slabs = holds_lanes::<F>().then(|| problem.in_slabs()).flatten();
    slabs.map_or(0, |slabs| bytes_for::<F::Sum, 1>([slabs.copy_len()]))
}

impl Strategy {
    /// Computes what a generated kernel can of `part`, and returns the rest.
    ///
    /// # Safety
    /// As [`Self::run`].
    #[cfg_attr(optimised, inline(always))]
    pub(super) unsafe fn run_generated<F: Family>(
        &self,
        problem: &Problem<F::Sum>,
        source: &SourceOf<F>,
        mut part: Part,
        room: Room<'_>,
    ) -> Option<Part> {
        if !holds_lanes::<F>() {
            return Some(part);
        }
        // SAFETY: a kernel is made for this problem's items, or for its slabs, and those lie in the part.
        unsafe {
            if let Some(slabs) = problem.in_slabs() {
                self.run_slabs::<F>(problem, source, &slabs, &mut part, room);
            } else if part.shape() == problem.shape()
                && let Some(kernel) = self.generated(problem, part.items.len() as f32)
            {
                Runs::new(problem, source, part).for_each(|(at, items)| kernel.run(&at, items));
                return None;
            }
        }
        Some(part).filter(|part| !part.shape().contains(&0))
    }

    /// Computes the first slabs of `part` and takes them off it, if they have a kernel. The rest has the
    /// static ones, and setting up both is not worth it for a short part.
    ///
    /// # Safety
    /// As [`Self::run`], with the slabs of `problem`, all of whose operands hold lanes.
    unsafe fn run_slabs<F: Family>(
        &self,
        problem: &Problem<F::Sum>,
        source: &SourceOf<F>,
        slabs: &Slabs<F::Sum>,
        part: &mut Part,
        mut room: Room<'_>,
    ) {
        let (side, shape) = (slabs.side, part.shape());
        let (len, grain) = (slabs.all.shape()[side], self.grain()[side]);
        // The rest takes a slab to keep the grain, unless those are thinner: tiles take any number of wide rows.
        let is_short = len >= grain && (1..grain).contains(&(shape[side] % len));
        let count = (shape[side] / len).saturating_sub(is_short.into());
        // A `Step` has the room of its largest problem, which may have no slabs.
        if (shape[1 - side] != problem.shape()[1 - side] || count < FEWEST_SLABS - 1)
            || !room.holds::<F::Sum>(slabs.copy_len())
        {
            return;
        }
        let Some(kernel) = self.generated(&slabs.all, (count * part.items.len()) as f32) else {
            return;
        };
        let [copy] = room.carve::<F::Sum, 1>([slabs.copy_len()]);
        let into_rows = PackArgs {
            rows: problem.depth.len,
            cols: problem.cols.len,
            items: 1,
            from: [problem.depth.strides.b, problem.cols.strides.b, 0],
            to: [slabs.all.depth.strides.b, 1, 0],
            whole_vectors: false,
            prefetch: false,
        };
        // SAFETY: the slabs lie in the part. Those that copy B have all of its columns, and a kernel for the
        // strides of the copy, which has room for them.
        unsafe {
            for mut at in Runs::new(problem, source, part.clone()).items() {
                if slabs.copies_b {
                    F::B::kernels(self.isa).fitting(into_rows.cols).copy(&into_rows, at.b, copy);
                    at.b = copy.cast_const().cast();
                }
                kernel.run(&at, count);
            }
        }
        (if side == 0 { &mut part.rows } else { &mut part.cols }).start += count * len;
    }
}
