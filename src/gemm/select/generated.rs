//! Which products get a generated kernel. It has the bits of the strategy that it stands in for.

use crate::{
    gemm::{
        generated::{Descriptor, Generated, Method, PANEL_BYTES},
        kernel::{KernelArgs, Prefetch},
        strategy::{AccessToB, Driver, MicroKernel, Strategy},
    },
    machine::Machine,
    number::Number,
    options::Isa,
    problem::{Axis, Batch, Epilogue, Problem, Strides},
    simd::target::is_xeon_phi,
};

/// What a generated kernel saves on an item: some cycles, and one for so many multiply-adds.
const ITEM_CYCLES: f32 = 10.0;
const WORK_PER_CYCLE: f32 = 256.0;
/// Looking for a kernel takes about this many cycles.
const SEARCH_CYCLES: f32 = 40.0;
/// A tall product runs as a batch of slabs of this many rows, which share B. So one kernel serves all
/// heights, and all tasks.
pub(in crate::gemm) const SLAB: usize = 48;
pub(in crate::gemm) const FEWEST_SLABS: usize = 8;

impl<W: Number> Problem<W> {
    /// Its whole slabs as a batch, if it is one tall item.
    #[inline]
    pub(in crate::gemm) fn in_slabs(&self) -> Option<Self> {
        (self.batch.items == 1 && self.rows.len >= FEWEST_SLABS * SLAB).then(|| {
            let slabs =
                Axis { len: self.rows.len / SLAB, strides: self.rows.strides.wrapping_mul(SLAB) };
            Self { rows: Axis { len: SLAB, ..self.rows }, batch: Batch::along(slabs), ..*self }
        })
    }
}

impl Strategy {
    /// The generated kernel for whole items of `problem`, whose operands are all of `W`. The caller is
    /// about to compute so many `items`, or infinitely many if it plans.
    #[cfg_attr(optimised, inline(always))]
    pub fn generated<W: Number>(&self, problem: &Problem<W>, items: f32) -> Option<Generated> {
        W::as_reals(&mut [])?;
        let saving = items * (ITEM_CYCLES + problem.item_work() as f32 / WORK_PER_CYCLE);
        if saving < SEARCH_CYCLES {
            return None;
        }
        let mut kernel = Generated::find(&self.descriptor(problem, Machine::host())?, saving)?;
        kernel.rescale(problem.epilogue.alpha, problem.epilogue.beta);
        Some(kernel)
    }

    #[inline(never)]
    fn descriptor<W: Number>(&self, problem: &Problem<W>, machine: &Machine) -> Option<Descriptor> {
        let sizes @ [m, n, k] = [problem.rows.len, problem.cols.len, problem.depth.len];
        let (args, epilogue) = (KernelArgs::new(problem, Prefetch::default()), &problem.epilogue);
        let vector = match self.isa {
            Isa::Avx2 => 32,
            Isa::Avx512 if !is_xeon_phi() && !cfg!(batchgemm_emulate_avx512) => 64,
            _ => return None,
        };
        let is_one_sum = matches!(self.driver, Driver::Direct { .. } | Driver::Blocked)
            && (self.summation.kc >= k && problem.summed.len == 1);
        let has_pass =
            epilogue.activates() || (self.defers_epilogue && *epilogue != Epilogue::IDENTITY);
        // It has no blocks, so an item has to stay in L2.
        let bytes = (m + n).saturating_mul(k).saturating_add(m * n).saturating_mul(size_of::<W>());
        if !is_one_sum
            || has_pass
            || args.packed
            || !args.has_contiguous_output()
            || bytes > machine.l2 / 2
        {
            return None;
        }
        let copies_b =
            !self.kernel.runs_along_k() && (args.col.b != 1 || self.b == AccessToB::Packed);
        let can_tile = || {
            let vectors = (n * size_of::<W>()).div_ceil(vector).min(3);
            (args.col.b == 1 || (args.step.b == 1 && k > 1))
                && (!copies_b || k * vectors * vector <= PANEL_BYTES)
        };
        // The static kernels copy a B that all items share only once.
        if copies_b && (args.item.b == 0 && args.item.c != 0) && m < SLAB {
            return None;
        }
        let method = match self.kernel {
            // The kernels for one column do not fuse.
            MicroKernel::Tile | MicroKernel::SmallK if n > 1 && can_tile() => Method::Tiles,
            // Permutes stay ahead where each serves four rows or more, and a vector has several steps.
            MicroKernel::Permuted if (size_of::<W>() > 4 || n > 4 || k <= 2) && can_tile() => {
                Method::Tiles
            }
            MicroKernel::Dots if args.step.a == 1 => Method::Dots,
            _ => return None,
        };

        let (has_input, has_bias) = (epilogue.reads_input(), epilogue.bias);
        let mut fits = true;
        let strides = [args.row, args.col, args.step, args.item].map(
            |Strides { a, b, c, input, bias, .. }| {
                [a, b, c, input * isize::from(has_input), bias * isize::from(has_bias)].map(
                    |stride| {
                        fits &= i32::try_from(stride).is_ok();
                        stride as i32
                    },
                )
            },
        );
        fits.then_some(Descriptor {
            method,
            element: size_of::<W>() as u8,
            vector: vector as u8,
            has_alpha: epilogue.alpha != W::ONE,
            has_input,
            has_bias,
            copies_b,
            is_far: bytes.saturating_mul(problem.batch.items) > machine.l2 / 4 * 3,
            sizes: sizes.map(|len| len as u32),
            strides,
        })
    }
}
