//! The loops for a product that needs blocks or copies.
//!
//! From the outside in: items, cached columns, `kc` along k, `nc` columns (B is packed here),
//! `mc` rows (A is packed here), and the micro-kernels. Unlike in BLIS, it is the block of B that
//! stays in L2, while each strip of A crosses it. So C is written along its rows, a row-major A
//! needs no copy, and threads share no buffer.

use core::{ops::Range, ptr};

use super::plan;
#[cfg(jit)]
use crate::gemm::generated::Generated;
use crate::{
    gemm::{
        epilogue::{Pass, Sums},
        family::{Factor, Family, PanelLayout, TilePlan},
        kernel::{KernelArgs, PackArgs},
        strategy::{AccessToB, MicroKernel, Strategy},
    },
    number::{Number, Stored},
    parallel::scratch::{Room, pitch},
    problem::{Epilogue, Pointers, Problem, advance, blocks},
    simd::convert::widen_run,
};

/// The factors as they are stored, and an output that holds sums.
type Operands<F> = Pointers<<F as Family>::A, <F as Family>::B, <F as Family>::Sum>;

/// Room for packed blocks, and which one it holds.
struct Buffer<T: Stored> {
    start: *mut T::Wide,
    /// Where the block came from, its sides, and the number of items.
    held: (*const T, [usize; 3]),
}

impl<T: Stored> Buffer<T> {
    /// Notes that the buffer is to hold this block. Returns false if it already does.
    #[cfg_attr(optimised, inline(always))]
    fn claim(&mut self, from: *const T, sizes: [usize; 3]) -> bool {
        core::mem::replace(&mut self.held, (from, sizes)) != (from, sizes)
    }
}

/// The elements in the copies of A and of B, for rectangles of up to `rows` by `cols`.
#[cfg_attr(optimised, inline(always))]
pub(super) fn copy_lens<F: Family>(strategy: &Strategy, [rows, cols]: [usize; 2]) -> [usize; 2] {
    let (sizes, depth) = (&strategy.blocks, strategy.summation.kc);
    let cols = cols.min(sizes.nc.saturating_add(strategy.col_grain));
    // The blocks of an operand that is not copied may be too large to count.
    let a_len = || rows.min(sizes.mc).next_multiple_of(4) * a_pitch::<F>(strategy, depth);
    let b_len = || layout::<F>(strategy, depth, cols).len();
    let a = if strategy.pack_a { a_len() } else { 0 };
    let b = if strategy.b == AccessToB::Packed { b_len() } else { 0 };
    [sizes.items * a, sizes.items * b]
}

#[cfg_attr(optimised, inline(always))]
fn layout<F: Family>(strategy: &Strategy, depth: usize, cols: usize) -> PanelLayout {
    PanelLayout::new(F::B::kernels(strategy.isa).fitting(strategy.lanes), depth, cols)
}

#[cfg_attr(optimised, inline(always))]
fn a_pitch<F: Family>(strategy: &Strategy, depth: usize) -> usize {
    let whole_quads = strategy.kernel == MicroKernel::QuadDots;
    pitch::<F::Sum>(if whole_quads { depth.next_multiple_of(4) } else { depth })
}

/// The last plan for a B of this type, and the rows, columns and depth that it is for.
struct LastPlan<B: Stored>(Option<(TilePlan<B>, [usize; 3])>);

impl<B: Factor> LastPlan<B> {
    #[cfg_attr(optimised, inline(always))]
    fn get(&mut self, strategy: &Strategy, key @ [rows, cols, depth]: [usize; 3]) -> &TilePlan<B> {
        self.0.take_if(|held| held.1 != key);
        &self.0.get_or_insert_with(|| (plan(strategy, [rows, cols], depth), key)).0
    }
}

/// A generated kernel, and all that it depends on: the rows, the columns, whether there are several items, and
/// the rest.
#[cfg(jit)]
type Held<W> = (Generated, [usize; 3], KernelArgs<W>);

pub(super) struct Blocked<'a, F: Family> {
    strategy: &'a Strategy,
    problem: &'a Problem<F::Sum>,
    /// For all of the depth, on the factors as they lie.
    pub args: KernelArgs<F::Sum>,
    /// What a pass applies to each finished block.
    rest: Option<Epilogue<F::Sum>>,

    a: Buffer<F::A>,
    b: Buffer<F::B>,
    /// For B where it lies, and for its copy.
    plans: (LastPlan<F::B>, LastPlan<F::Sum>),
    /// The last generated kernels that set C and that add to it, and the blocks that they are for. Finding one
    /// takes as long as a small one does.
    #[cfg(jit)]
    generated: [Option<Held<F::Sum>>; 2],
}

impl<'a, F: Family> Blocked<'a, F> {
    /// For rectangles of up to `shape` of the problem's own output.
    pub fn in_place(
        strategy: &'a Strategy,
        problem: &'a Problem<F::Sum>,
        shape: [usize; 2],
        room: &mut Room<'_>,
    ) -> Self {
        let mut args = KernelArgs::new(problem, strategy.prefetch);
        let mut rest = Epilogue { activation: problem.epilogue.activation, ..Epilogue::IDENTITY };
        if strategy.defers_epilogue {
            (args.linear, rest) = (args.linear.bare(), problem.epilogue);
        }
        let rest = Some(rest).filter(|rest| *rest != Epilogue::IDENTITY);
        Self { rest, ..Self::new(strategy, problem, args, shape, room) }
    }

    /// For rectangles of up to `rows` by `cols` of the output that `args` describe.
    #[cfg_attr(optimised, inline(always))]
    pub fn new(
        strategy: &'a Strategy,
        problem: &'a Problem<F::Sum>,
        args: KernelArgs<F::Sum>,
        shape: [usize; 2],
        room: &mut Room<'_>,
    ) -> Self {
        let [a, b] = room.carve(copy_lens::<F>(strategy, shape));
        Self {
            strategy,
            problem,
            args,
            rest: None,

            a: Buffer { start: a, held: (ptr::null(), [0; 3]) },
            b: Buffer { start: b, held: (ptr::null(), [0; 3]) },
            plans: (LastPlan(None), LastPlan(None)),
            #[cfg(jit)]
            generated: [None; 2],
        }
    }

    /// Computes `rows` by `cols` of `items` items, from those of the blocks along k that lie in
    /// `terms`. The first of them starts the sums anew.
    ///
    /// # Safety
    /// As [`Strategy::run`], for one run, and for a rectangle that this was made for.
    pub unsafe fn run(
        &mut self,
        at: Operands<F>,
        items: usize,
        [rows, cols]: [usize; 2],
        terms: Range<usize>,
    ) {
        let (Strategy { blocks: sizes, col_grain, summation, isa, .. }, whole) =
            (*self.strategy, self.args);
        let terms = terms.start..terms.end.min(summation.blocks(self.problem));
        // With one B for all, the items go inside the loops over its blocks. So they do if there are none.
        let is_whole = terms.len() == 1 && cols <= sizes.nc && self.strategy.b != AccessToB::Packed;
        let together = if whole.item.b == 0 || is_whole { items } else { sizes.items };
        for items in blocks(0..items, together, 0) {
            for cached in blocks(0..cols, sizes.cached_cols, col_grain) {
                for term in terms.clone() {
                    let (args, at) =
                        self.at_term(at.advanced(&whole.item, items.start), term, &terms);
                    // The rest of the epilogue follows the last term: of each block, or of several together.
                    let rest = self.rest.filter(|_| term + 1 == terms.end);
                    let (each, all) = if sizes.per_pass > 1 { (None, rest) } else { (rest, None) };
                    for passed in blocks(cached.clone(), sizes.per_pass * sizes.nc, col_grain) {
                        // SAFETY: each block lies in the caller's run, and is no larger than the buffers
                        // were made for. C is read only after the first block wrote it.
                        unsafe {
                            for cols in blocks(passed.clone(), sizes.nc, col_grain) {
                                let at = at.advanced(&args.col, cols.start);
                                self.multiply(args, at, items.len(), [rows, cols.len()], each);
                            }
                            if let Some(epilogue) = all {
                                let pass = Pass::new(
                                    self.problem,
                                    epilogue,
                                    items.len(),
                                    [rows, passed.len()],
                                );
                                pass.run(isa, Sums::InOutput, at.advanced(&args.col, passed.start));
                            }
                        }
                    }
                }
            }
        }
    }

    /// Sets each item of the output to one of these whole blocks along k, of one item of the factors.
    ///
    /// # Safety
    /// As [`Self::run`], for a strategy that copies neither factor.
    pub unsafe fn abreast(&mut self, at: Operands<F>, shape: [usize; 2], terms: Range<usize>) {
        let mut args = KernelArgs { depth: self.strategy.summation.kc, ..self.args };
        let block = args.step.wrapping_mul(args.depth);
        (args.item.a, args.item.b) = (block.a, block.b);
        // SAFETY: the blocks lie in the factors, and an A that is not copied holds lanes.
        unsafe {
            self.in_place_of_b(&args, &at.advanced(&block, terms.start).cast(), terms.len(), shape)
        }
    }

    /// The arguments and the operands for one of the blocks along k. Each but the first of `terms` adds
    /// to C.
    #[cfg_attr(optimised, inline(always))]
    fn at_term(
        &self,
        at: Operands<F>,
        term: usize,
        terms: &Range<usize>,
    ) -> (KernelArgs<F::Sum>, Operands<F>) {
        let (mut args, kc) = (self.args, self.strategy.summation.kc);
        let (summand, start) = match self.problem.summed.len {
            1 => (0, term * kc),
            _ => (term / args.depth.div_ceil(kc), term % args.depth.div_ceil(kc) * kc),
        };
        let mut at = at.advanced(&self.problem.summed.strides, summand).advanced(&args.step, start);
        args.depth = kc.min(args.depth - start);
        args.linear = args.linear.of_block(term == terms.start, term + 1 == terms.end);
        if term > terms.start {
            at.input = at.c;
            (args.item.input, args.row.input, args.col.input) =
                (args.item.c, args.row.c, args.col.c);
        }
        (args, at)
    }

    /// Multiplies all rows of A by one block of B, and applies `rest` to the sums.
    ///
    /// # Safety
    /// As [`Self::run`], for this block. If B is packed, its items must share it or fit the buffer.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn multiply(
        &mut self,
        mut args: KernelArgs<F::Sum>,
        at: Operands<F>,
        items: usize,
        [rows, cols]: [usize; 2],
        rest: Option<Epilogue<F::Sum>>,
    ) {
        let strategy = self.strategy;
        // SAFETY: each step lies in the block. A is cast only if it holds lanes, since any other is
        // packed.
        unsafe {
            let unpacked = [args.item, args.row];
            let copy = (strategy.b == AccessToB::Packed)
                .then(|| self.pack_b(&mut args, at.b, items, cols));
            for items in blocks(0..items, strategy.blocks.items, 0) {
                for rows in blocks(0..rows, strategy.blocks.mc, 0) {
                    let at =
                        at.advanced(&unpacked[0], items.start).advanced(&unpacked[1], rows.start);
                    debug_assert!(strategy.pack_a || F::A::IS_LANE);
                    let a = match strategy.pack_a {
                        true => self.pack_a(&mut args, at.a, items.len(), rows.len()),
                        false => at.a.cast(),
                    };
                    let (shape, sizes) = ([rows.len(), cols], [rows.len(), cols, args.depth]);
                    match copy.map(|copy| advance(copy, args.item.b, items.start)) {
                        Some(b) => self.plans.1.get(strategy, sizes).run(
                            &args,
                            &at.with_factors(a, b),
                            items.len(),
                        ),
                        None => {
                            self.in_place_of_b(&args, &at.with_factors(a, at.b), items.len(), shape)
                        }
                    }
                    if let Some(epilogue) = rest {
                        Pass::new(self.problem, epilogue, items.len(), shape).run(
                            strategy.isa,
                            Sums::InOutput,
                            at,
                        );
                    }
                }
            }
        }
    }

    /// Runs the kernels on a block whose B is not copied.
    ///
    /// # Safety
    /// As [`Self::multiply`], for one block of rows.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn in_place_of_b(
        &mut self,
        args: &KernelArgs<F::Sum>,
        at: &Pointers<F::Sum, F::B, F::Sum>,
        items: usize,
        [rows, cols]: [usize; 2],
    ) {
        // SAFETY: either kernel is made for this block.
        unsafe {
            #[cfg(jit)]
            if F::B::IS_LANE {
                let sizes = [rows, cols, items.min(2)];
                let held = &mut self.generated[usize::from(args.linear.reads_input())];
                if let Some((kernel, ..)) =
                    held.as_ref().filter(|held| held.1 == sizes && held.2 == *args)
                {
                    return kernel.run(at, items);
                }
                if let Some(kernel) = self.strategy.generated_block(args, [rows, cols], items) {
                    *held = Some((kernel, sizes, *args));
                    return kernel.run(at, items);
                }
            }
            self.plans.0.get(self.strategy, [rows, cols, args.depth]).run(args, at, items)
        }
    }

    /// Copies a block of B into panels, and gives `args` their strides.
    ///
    /// # Safety
    /// The block must be readable, and fit the buffer.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn pack_b(
        &mut self,
        args: &mut KernelArgs<F::Sum>,
        b: *const F::B,
        items: usize,
        cols: usize,
    ) -> *const F::Sum {
        let (strategy, to) = (self.strategy, self.b.start);
        let layout = layout::<F>(strategy, args.depth, cols);
        let items = if args.item.b == 0 { 1 } else { items };
        if self.b.claim(b, [args.depth, cols, items]) {
            // SAFETY: the kernels fit the columns. A B that is in panels already is one for all
            // items, and has the same panels, whole, in its narrow type.
            unsafe {
                if args.packed {
                    for col in (0..cols).step_by(layout.width) {
                        let (from, to) = (advance(b, args.col.b, col), to.add(col * args.depth));
                        widen_run(strategy.isa, from, to, layout.width * args.depth);
                    }
                } else {
                    let from = [args.step.b, args.col.b, args.item.b];
                    let copy = layout.pack_args(from, items, args.prefetch.rows);
                    F::B::kernels(strategy.isa).fitting(strategy.lanes).copy(&copy, b, to);
                }
            }
        }
        layout.read_by(args);
        to
    }

    /// Copies rows of A as the kernel needs them, and gives `args` their strides.
    ///
    /// # Safety
    /// The rows must be readable, and fit the buffer.
    unsafe fn pack_a(
        &mut self,
        args: &mut KernelArgs<F::Sum>,
        a: *const F::A,
        items: usize,
        rows: usize,
    ) -> *const F::Sum {
        let (strategy, source, to) = (self.strategy, &self.args, self.a.start);
        let in_quads = strategy.kernel == MicroKernel::QuadDots;
        let pitch = a_pitch::<F>(strategy, args.depth);
        let item = pitch * if in_quads { rows.next_multiple_of(4) } else { rows };
        let copy = PackArgs {
            rows,
            cols: args.depth,
            items: if source.item.a == 0 { 1 } else { items },
            from: [source.row.a, source.step.a, source.item.a],
            to: [pitch as isize, 1, item as isize],
            whole_vectors: false,
            prefetch: args.prefetch.rows,
        };
        if self.a.claim(a, [rows, args.depth, copy.items]) {
            let kernels = F::A::kernels(strategy.isa);
            // SAFETY: the kernels fit the columns of the copy, and only what it wrote is read.
            unsafe {
                if in_quads {
                    kernels.quad_dots().1(&copy, a, to);
                } else {
                    let copy = copy.merged();
                    kernels.fitting(copy.cols).copy(&copy, a, to);
                }
                if F::Sum::IS_COMPLEX && self.problem.conjugate_a != self.problem.conjugate_b {
                    for row in 0..copy.items * rows {
                        core::slice::from_raw_parts_mut(to.add(row * pitch), args.depth)
                            .iter_mut()
                            .for_each(|value| *value = value.conjugate());
                    }
                }
            }
        }
        (args.row.a, args.step.a) = (pitch as isize, 1);
        args.item.a = if source.item.a == 0 { 0 } else { item as isize };
        args.prefetch.a_lines = 0;
        to
    }
}
