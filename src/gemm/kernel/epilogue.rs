//! The linear terms of the epilogue, which every kernel applies in registers before its store.
//!
//! A tile is passed as a slice of rows, so that unoptimised tiles of all heights share this code.

use super::{KernelArgs, span::Span};
use crate::{
    number::Number,
    problem::{Epilogue, Pointers, advance},
    simd::{Simd, opaque, upto},
};

/// `alpha * sum + beta * input + bias`, in the form that costs a kernel one test when there is
/// nothing to do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Linear<L> {
    alpha: L,
    beta: L,
    steps: u8,
}

const CONJUGATE: u8 = 1;
const SCALE: u8 = 2;
const INPUT: u8 = 4;
const BIAS: u8 = 8;

impl<L: Number> Linear<L> {
    /// With `conjugate`, complex sums are conjugated first.
    #[cfg_attr(optimised, inline(always))]
    pub fn new(epilogue: &Epilogue<L>, conjugate: bool) -> Self {
        let steps = (u8::from(L::IS_COMPLEX && conjugate) * CONJUGATE)
            | (u8::from(epilogue.alpha != L::ONE) * SCALE)
            | (u8::from(epilogue.reads_input()) * INPUT)
            | (u8::from(epilogue.bias) * BIAS);
        Self { alpha: epilogue.alpha, beta: epilogue.beta, steps }
    }

    /// For one of several blocks along the depth. All but the first must be given C as their
    /// input, and only the last adds the bias.
    #[inline]
    pub fn of_block(mut self, first: bool, last: bool) -> Self {
        if !first {
            (self.beta, self.steps) = (L::ONE, self.steps | INPUT);
        }
        if !last {
            self.steps &= !BIAS;
        }
        self
    }

    /// The same steps with other scalars.
    #[cfg(feature = "std")]
    #[cfg_attr(optimised, inline(always))]
    pub fn rescale(&mut self, alpha: L, beta: L) {
        (self.alpha, self.beta) = (alpha, beta);
    }

    /// Without alpha and the addends.
    pub fn bare(self) -> Self {
        Self { steps: self.steps & CONJUGATE, ..self }
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn is_identity(&self) -> bool {
        self.steps == 0
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn reads_input(&self) -> bool {
        self.steps & INPUT != 0
    }

    #[cfg(jit)]
    #[cfg_attr(optimised, inline(always))]
    pub fn has_alpha(&self) -> bool {
        self.steps & SCALE != 0
    }

    #[cfg_attr(optimised, inline(always))]
    pub fn has_bias(&self) -> bool {
        self.steps & BIAS != 0
    }

    /// Alpha and beta.
    #[cfg(jit)]
    #[cfg_attr(optimised, inline(always))]
    pub fn scalars(&self) -> [L; 2] {
        [self.alpha, self.beta]
    }

    #[cfg_attr(optimised, inline(always))]
    pub(super) fn conjugates(&self) -> bool {
        self.steps & CONJUGATE != 0
    }

    /// Applies the terms to a tile of sums. `addend` gives where the input, or else the bias,
    /// starts for the tile, its strides along the rows and the columns, and what each of a row's vectors
    /// adds to its place in the `span`.
    ///
    /// Nothing is stored here, so vectors that overlap see the input unchanged even when it is C.
    ///
    /// # Safety
    /// The processor must have `S`. An addend that is used must be readable over the tile, with a
    /// column stride that is zero or that `span` takes.
    #[cfg_attr(optimised, inline(always))]
    pub(super) unsafe fn apply<S: Simd<Lane = L>, const VECTORS: usize>(
        &self,
        sums: &mut [[S; VECTORS]],
        span: impl Span<S>,
        addend: impl Fn(bool) -> (*const L, [isize; 3]),
    ) {
        if self.is_identity() {
            return;
        }
        // SAFETY: each load is of an addend that is used, within the tile.
        unsafe {
            if L::IS_COMPLEX && self.steps & CONJUGATE != 0 {
                for row in upto(sums.len()) {
                    for vector in upto(VECTORS) {
                        sums[row][vector] = sums[row][vector].conjugate();
                    }
                }
            }
            if self.steps & SCALE != 0 {
                let alpha = S::splat(self.alpha);
                for row in upto(sums.len()) {
                    for vector in upto(VECTORS) {
                        sums[row][vector] = alpha.mul(sums[row][vector]);
                    }
                }
            }
            // A loop, so that the input and the bias share one copy of the code.
            let mut terms = self.steps & (INPUT | BIAS);
            while terms != 0 {
                let is_input = terms & INPUT != 0;
                terms &= terms - 1;
                let (mut from, [row_stride, col_stride, gap]) = addend(is_input);
                let factor = if is_input { self.beta } else { L::ONE };
                if col_stride == 0 {
                    for row in upto(sums.len()) {
                        for vector in upto(VECTORS) {
                            let value = S::splat(*advance(from, gap, vector));
                            add_scaled(&mut sums[row][vector], factor, value);
                        }
                        from = from.wrapping_offset(row_stride);
                    }
                } else {
                    for row in upto(sums.len()) {
                        for vector in upto(VECTORS) {
                            let value = span.load(advance(from, gap, vector), col_stride, vector);
                            add_scaled(&mut sums[row][vector], factor, value);
                        }
                        from = from.wrapping_offset(row_stride);
                    }
                }
            }
        }
    }
}

/// Adds [`Number::scaled`] of each lane.
///
/// # Safety
/// The processor must have `S`.
#[cfg_attr(optimised, inline(always))]
unsafe fn add_scaled<S: Simd>(sum: &mut S, factor: S::Lane, value: S) {
    // SAFETY: the processor has `S`.
    *sum = unsafe {
        match S::Lane::IS_COMPLEX && factor == Number::ONE {
            true => sum.add(value),
            false => S::splat(factor).mul_add(value, *sum),
        }
    };
}

/// The item, row and column of a tile's first element.
#[derive(Clone, Copy)]
pub(super) struct Corner {
    pub item: usize,
    pub row: usize,
    pub col: usize,
}

impl Corner {
    /// Where the operands of the first item, `at`, have this element.
    #[cfg_attr(optimised, inline(always))]
    pub fn of<L: Copy, B: Copy>(
        self,
        at: &Pointers<L, B, L>,
        args: &KernelArgs<L>,
    ) -> Pointers<L, B, L> {
        at.advanced(&args.item, self.item)
            .advanced(&args.row, self.row)
            .advanced(&args.col, self.col)
    }
}

/// The addends of the tile at `corner`, as [`Linear::apply`] asks for them.
#[cfg_attr(optimised, inline(always))]
pub(super) fn addends<L, B>(
    args: &KernelArgs<L>,
    at: &Pointers<L, B, L>,
    corner: &Corner,
) -> impl Fn(bool) -> (*const L, [isize; 3]) {
    move |is_input| {
        let (origin, [item, row, col]) = match is_input {
            true => (at.input, [args.item.input, args.row.input, args.col.input]),
            false => (at.bias, [args.item.bias, args.row.bias, args.col.bias]),
        };
        let start = advance(advance(origin, item, corner.item), row, corner.row);
        (advance(start, col, corner.col), [row, col, 0])
    }
}

/// Applies the linear terms to the tile of sums at `corner`.
///
/// # Safety
/// The processor must have `S`, and the tile must lie in a valid item whose addends have column
/// strides that are zero or that `span` takes.
#[cfg_attr(optimised, inline(always))]
pub(super) unsafe fn apply<S: Simd, B, const VECTORS: usize>(
    sums: &mut [[S; VECTORS]],
    args: &KernelArgs<S::Lane>,
    at: &Pointers<S::Lane, B, S::Lane>,
    corner: Corner,
    span: impl Span<S>,
) {
    // SAFETY: those are the addends of the tile.
    unsafe { args.linear.apply(sums, span, addends(args, at, &corner)) }
}

/// Applies the linear terms to the tile at `corner`, and stores it in the rows that start at `c`.
///
/// # Safety
/// As [`apply`], and the tile must be writable, with strides that `span` takes.
#[cfg_attr(optimised, inline(always))]
pub(super) unsafe fn finish<S: Simd, B, const ROWS: usize, const VECTORS: usize>(
    mut values: [[S; VECTORS]; ROWS],
    args: &KernelArgs<S::Lane>,
    at: &Pointers<S::Lane, B, S::Lane>,
    corner: Corner,
    c: *const S::Lane,
    span: impl Span<S>,
) {
    // SAFETY: the conditions are the same.
    unsafe {
        apply(&mut values, args, at, corner, span);
        store(&values, args, c, span);
    }
}

/// Stores a tile whose rows start at `c`.
///
/// # Safety
/// The processor must have `S`, and the tile must be writable, with strides that `span` takes.
#[cfg_attr(optimised, inline(always))]
pub(super) unsafe fn store<S: Simd, const VECTORS: usize>(
    values: &[[S; VECTORS]],
    args: &KernelArgs<S::Lane>,
    mut c: *const S::Lane,
    span: impl Span<S>,
) {
    for row in upto(values.len()) {
        for vector in upto(VECTORS) {
            // SAFETY: this row of the tile is writable.
            unsafe { span.store(c.cast_mut(), args.col.c, vector, values[row][vector]) };
        }
        c = opaque(c.wrapping_offset(args.row.c));
    }
}

/// A [simple epilogue](KernelArgs::has_simple_epilogue), for kernels too short to afford the
/// addresses of a general one. With `IDENTITY` there is nothing to apply.
#[derive(Clone, Copy)]
pub(super) struct Simple<L, const IDENTITY: bool> {
    linear: Linear<L>,
    input: *const L,
    /// From an element of C to the same one of the input, in bytes.
    distance: usize,
}

impl<L: Number, const IDENTITY: bool> Simple<L, IDENTITY> {
    #[cfg_attr(optimised, inline(always))]
    pub fn new<B>(args: &KernelArgs<L>, at: &Pointers<L, B, L>) -> Self {
        // Masked, so that the compiler drops the other steps.
        let steps = if IDENTITY { 0 } else { args.linear.steps & (SCALE | INPUT) };
        let distance = at.input.addr().wrapping_sub(at.c.addr());
        Self { linear: Linear { steps, ..args.linear }, input: at.input, distance }
    }

    #[cfg(x86_simd)]
    #[cfg_attr(optimised, inline(always))]
    pub fn reads_input(self) -> bool {
        self.linear.reads_input()
    }

    /// Applies the terms to the row that starts at `c`, and stores it.
    ///
    /// # Safety
    /// The processor must have `S`, and the span must be valid in C, and in the input if used.
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn store<S: Simd<Lane = L>, const VECTORS: usize>(
        self,
        sums: [S; VECTORS],
        c: *const L,
        span: impl Span<S>,
    ) {
        // SAFETY: the conditions are the same.
        unsafe {
            let results = self.apply(sums, c, span);
            for vector in upto(VECTORS) {
                span.store(c.cast_mut(), 1, vector, results[vector]);
            }
        }
    }

    /// The same without the store.
    ///
    /// # Safety
    /// As [`Self::store`].
    #[cfg_attr(optimised, inline(always))]
    pub unsafe fn apply<S: Simd<Lane = L>, const VECTORS: usize>(
        self,
        sums: [S; VECTORS],
        c: *const L,
        span: impl Span<S>,
    ) -> [S; VECTORS] {
        let (mut sums, Linear { alpha, beta, steps }) = (sums, self.linear);
        let input = self.input.with_addr(c.addr().wrapping_add(self.distance));
        // SAFETY: the input lies like C, so its span is as far from its origin as that of C is.
        unsafe {
            for vector in upto(VECTORS) {
                if steps & SCALE != 0 {
                    sums[vector] = S::splat(alpha).mul(sums[vector]);
                }
                if steps & INPUT != 0 {
                    add_scaled(&mut sums[vector], beta, span.load(input, 1, vector));
                }
            }
        }
        sums
    }
}
