//! The stages of the products whose sums are `f32`: quantised weights, and pairs of `bf16`.

use core::{mem::MaybeUninit, ops::Range, ptr};

use super::{Block, Buffers, Stages, Sums, run_tiles};
use crate::{
    gemm::{
        epilogue::{self, Pass, STRETCH, view},
        family::{Factor, PanelLayout, TilePlan},
        kernel::{KernelArgs, Prefetch},
        narrow::{
            Strategy,
            family::{Kernels, PairKernels},
            kernel::{ExpandArgs, RowArgs, TileArgs, WeightArgs},
            select::Method,
            strips::STRIP,
            weights::Layout,
        },
    },
    number::Stored,
    parallel::scratch::Room,
    problem::{Encoding, Epilogue, Part, Pointers, Problem, Runs, Source, advance, blocks},
};

impl Strategy {
    /// The bytes of all of A as the tiles read it, if rounding it is worth doing once for all tasks.
    pub fn shared_a_bytes(&self, problem: &Problem<f32>) -> Option<usize> {
        let is_one_span = problem.batch.items == 1
            && problem.summed.len == 1
            && problem.depth.len <= self.blocks.span;
        let rounds = matches!(self.method, Method::Rounded(..) | Method::Pairs);
        (rounds && is_one_span && !problem.lacks_product())
            .then(|| problem.rows.len.saturating_mul(self.pitches()[0]))
    }

    /// Packs some `rows` of A into their place in `packed_a`.
    ///
    /// # Safety
    /// As [`Self::run`], with room for [all of A](Self::shared_a_bytes), in which those rows are ours.
    pub unsafe fn pack_a<A: Stored<Wide = f32>>(
        &self,
        problem: &Problem<f32>,
        a: *const A,
        rows: Range<usize>,
        packed_a: *mut u8,
    ) {
        let pitch = self.pitches()[0];
        for row in rows {
            let from = advance(a, problem.rows.strides.a, row);
            // SAFETY: this is one of the rows.
            unsafe {
                self.pack_row(
                    from,
                    problem.depth.strides.a,
                    problem.depth.len,
                    packed_a.add(row * pitch),
                )
            };
        }
    }

    /// Brings `len` elements of A, `stride` apart, into the form that the tiles read.
    ///
    /// # Safety
    /// The processor must have the instruction set, and `to` room for them.
    unsafe fn pack_row<A: Stored<Wide = f32>>(
        &self,
        row: *const A,
        stride: isize,
        len: usize,
        to: *mut u8,
    ) {
        let in_place = A::IS_LANE && stride == 1;
        let mut gathered = MaybeUninit::<[f32; STRETCH]>::uninit();
        for steps in blocks(0..len, if in_place { usize::MAX } else { STRETCH }, 0) {
            let (to, len) = (to.wrapping_add(self.packed_bytes(steps.start)), steps.len());
            // SAFETY: the steps lie in the row, and their packed form in the buffer.
            unsafe {
                let from = advance(row, stride, steps.start);
                let from = view(self.isa, from, stride, gathered.as_mut_ptr().cast(), len).as_ptr();
                match self.method {
                    Method::Pairs => (self.pairs().round)(&RowArgs { from, len, to, extra: () }),
                    Method::Rounded(Encoding { bits, zero, .. }, steps) => {
                        let round = Kernels::of(self.isa).weights(bits).round_blocks;
                        round(&RowArgs { from, len, to, extra: (steps, zero) });
                    }
                    _ => ptr::copy_nonoverlapping(from, to.cast(), len),
                }
            }
        }
    }

    fn pairs(&self) -> &'static PairKernels {
        PairKernels::of(self.isa).expect("they were selected")
    }

    /// Computes one part of the output.
    ///
    /// # Safety
    /// This must have been selected for `problem`, with an instruction set that the processor has,
    /// and for the packed B that `source`, which is valid, names. A is `f32` unless B is `bf16`.
    /// `part` must lie in the output, respect the grains of [`Self::work`], not be empty, and be
    /// ours alone. `packed_a` must have had all rows from [`Self::pack_a`].
    pub unsafe fn run<A: Stored<Wide = f32>, B: Copy>(
        &self,
        problem: &Problem<f32>,
        source: &Source<A, B, f32>,
        part: Part,
        packed_a: Option<*mut u8>,
        room: Room<'_>,
    ) {
        let buffers = Buffers::carve(self, packed_a, room);
        let terms = if problem.lacks_product() { 0 } else { problem.summed.len };
        let items = Part { items: part.items.clone(), ..Part::whole(problem) };
        // SAFETY: the items are among those of a valid source, and the buffers are the part's.
        unsafe {
            for at in Runs::new(problem, source, items).items() {
                let mut stages = Item::<A> {
                    strategy: self,
                    problem,
                    at: at.cast(),
                    buffers,
                    panels: buffers.b.cast(),
                };
                buffers.run(self, &mut stages, &part, [terms, problem.depth.len]);
            }
        }
    }
}

struct Item<'a, A> {
    strategy: &'a Strategy,
    problem: &'a Problem<f32>,
    at: Pointers<A, u8, f32>,
    buffers: Buffers,
    /// Room for a block of dequantised weights, if the method has them.
    panels: *mut f32,
}

impl<A: Stored<Wide = f32>> Item<'_, A> {
    /// Where a row of A has the first step of `block`.
    fn row_of_a(&self, block: &Block, row: usize) -> *const A {
        let Problem { summed, rows, depth, .. } = self.problem;
        let at = self.at.advanced(&summed.strides, block.term).advanced(&rows.strides, row);
        advance(at.a, depth.strides.a, block.depth.start)
    }

    fn weight_args(&self, block: &Block, encoding: Encoding, steps: usize) -> TileArgs<WeightArgs> {
        let layout = Layout::new(encoding);
        let pitch = layout.strip_bytes(self.problem.depth.len);
        let extra = WeightArgs { layout, start: layout.cursor(block.depth.start), block: steps };
        let b = self.at.b.wrapping_add(block.cols.start / STRIP * pitch);
        self.buffers.tile_args(block, b, pitch, extra)
    }

    /// Dequantises the block of weights, and runs the tiles of `f32` on it and on A as it lies.
    ///
    /// # Safety
    /// As [`Stages::multiply`].
    unsafe fn multiply_expanded(&self, block: &Block, encoding: Encoding) {
        let (isa, depth) = (self.strategy.isa, block.depth.len());
        // Whole strips, so that no tile has an edge.
        let shape = [block.rows.len(), block.cols.len().next_multiple_of(STRIP)];
        let (kernels, whole) = (f32::kernels(isa), self.problem);
        let sums = Problem::new(whole.rows, whole.cols, whole.depth, Epilogue::IDENTITY);
        let layout = PanelLayout::new(kernels, depth, shape[1]);
        let next_rows = sums.rows.strides.a.wrapping_mul(6);
        let prefetch =
            Prefetch { a: next_rows, rows: shape[0] > 24, a_lines: 4, ..Prefetch::default() };
        let mut args = KernelArgs::new(&sums, prefetch).into_scratch([0, block.sums.pitch]);
        (args.depth, args.linear) = (depth, args.linear.of_block(!block.accumulates, false));
        layout.read_by(&mut args);

        let tile = self.weight_args(block, encoding, 0);
        let a = self.row_of_a(block, block.rows.start).cast();
        // SAFETY: the panels have room for `nc` by `kc`, and the sums are padded further than the
        // strips. Against quantised weights A is `f32`.
        unsafe {
            let expand = Kernels::of(isa).weights(encoding.bits).expand;
            expand(&ExpandArgs { tile, to: self.panels, width: layout.width });
            let at = Pointers::in_place(a, self.panels, block.sums.first.cast());
            TilePlan::tiled(kernels, shape, depth).run(&args, &at, 1);
        }
    }
}

impl<A: Stored<Wide = f32>> Stages for Item<'_, A> {
    fn output(&self) -> Option<Sums> {
        let Problem { rows, cols, epilogue, .. } = self.problem;
        // The input may be the output.
        Sums::in_output(self.at.c, [rows.strides.c, cols.strides.c])
            .filter(|_| !epilogue.reads_input())
    }

    unsafe fn pack_a(&mut self, block: &Block) {
        let (strategy, stride) = (self.strategy, self.problem.depth.strides.a);
        if let Method::Expanded(_) = strategy.method {
            return;
        }
        for (index, row) in block.rows.clone().enumerate() {
            let to = block.a.wrapping_add(index * self.buffers.a_pitch);
            // SAFETY: the steps lie in the row, and their packed form in the buffer.
            unsafe { strategy.pack_row(self.row_of_a(block, row), stride, block.depth.len(), to) };
        }
    }

    unsafe fn multiply(&mut self, block: &Block) {
        let (kernels, rows) = (Kernels::of(self.strategy.isa), block.rows.len());
        // SAFETY: B has the layout that the method was selected for, and A was packed for it.
        unsafe {
            match self.strategy.method {
                Method::Exact(form) => {
                    run_tiles(
                        kernels.weights(form.bits).exact,
                        &self.weight_args(block, form, 0),
                        rows,
                    );
                }
                Method::Rounded(form, steps) => {
                    let args = self.weight_args(block, form, steps);
                    run_tiles(kernels.weights(form.bits).rounded, &args, rows);
                }
                Method::Expanded(form) => self.multiply_expanded(block, form),
                Method::Bytes { .. } => unreachable!("8-bit products have their own driver"),
                Method::Pairs => {
                    let [step, col] =
                        [self.problem.depth, self.problem.cols].map(|axis| 2 * axis.strides.b);
                    let b =
                        advance(advance(self.at.b, step, block.depth.start), col, block.cols.start);
                    let args = self.buffers.tile_args(block, b, STRIP * col as usize, ());
                    run_tiles(self.strategy.pairs().tiles, &args, rows);
                }
            }
        }
    }

    unsafe fn finish(&mut self, rows: Range<usize>, cols: Range<usize>, sums: Sums) {
        let (problem, first, pitch) = (self.problem, sums.first.cast::<f32>(), sums.pitch);
        let ragged = cols.len() % STRIP;
        let sums = match sums.in_output {
            true if problem.epilogue == Epilogue::IDENTITY => return,
            true => epilogue::Sums::InOutput,
            false if problem.lacks_product() => epilogue::Sums::None,
            false => epilogue::Sums::Apart(first, [0, pitch]),
        };
        // SAFETY: the sums hold the block in whole vectors, and the block lies in the item.
        unsafe {
            let round = |sum: *mut u32, total: *mut f64| sum.write((*total as f32).to_bits());
            self.buffers.with_totals([rows.len(), cols.len()], round);
            if self.strategy.method == Method::Pairs && ragged > 0 && !problem.lacks_product() {
                // In its panels, the last vector of B holds the last columns.
                for last in (0..rows.len()).map(|row| first.add(row * pitch + cols.len() - ragged))
                {
                    ptr::copy(last.add(STRIP - ragged), last, ragged);
                }
            }
            let at = self.at.advanced(&problem.rows.strides, rows.start);
            Pass::new(problem, problem.epilogue, 1, [rows.len(), cols.len()]).run(
                self.strategy.isa,
                sums,
                at.advanced(&problem.cols.strides, cols.start),
            );
        }
    }
}
