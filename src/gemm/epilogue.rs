//! The epilogue as a pass of its own, over a block that is in cache. Whatever a kernel or a library
//! does not apply in registers is applied here.

use core::{mem, slice};

use crate::{
    number::{Number, Reals, Stored},
    options::{Activation, Isa},
    problem::{Axis, Epilogue, Pointers, Problem, advance, blocks},
    simd::{
        Stage, activation,
        convert::{narrow_run, widen_run},
        target::enter,
    },
};

/// The elements that go through all steps together.
pub(super) const STRETCH: usize = 256;
const SHORT_STRETCH: usize = 12;

/// Where the sums of products are.
#[derive(Clone, Copy)]
pub(crate) enum Sums<W> {
    /// There are none.
    None,
    /// In the output, which is of the wide type. The epilogue then reads no input.
    InOutput,
    /// In rows of their own, which may be overwritten: the first, and the strides between items and
    /// between rows.
    Apart(*mut W, [usize; 2]),
}

/// An epilogue, and the items, rows and columns that get it.
pub(crate) struct Pass<W> {
    epilogue: Epilogue<W>,
    axes: [Axis; 3],
}

impl<W: Number> Pass<W> {
    #[inline(always)]
    pub fn new(
        problem: &Problem<W>,
        epilogue: Epilogue<W>,
        items: usize,
        [rows, cols]: [usize; 2],
    ) -> Self {
        let axes = [
            Axis { len: items, ..problem.batch.inner },
            Axis { len: rows, ..problem.rows },
            Axis { len: cols, ..problem.cols },
        ];
        Self { epilogue, axes }
    }

    /// For any items, rows and columns.
    pub fn along(epilogue: Epilogue<W>, axes: [Axis; 3]) -> Self {
        Self { epilogue, axes }
    }

    /// # Safety
    /// The processor must have `isa`. The block at `at` must be valid for the problem and ours
    /// alone, and `sums` must hold all of it.
    #[inline(always)]
    pub unsafe fn run<A, B, T: Stored<Wide = W>>(
        self,
        isa: Isa,
        sums: Sums<W>,
        at: Pointers<A, B, T>,
    ) {
        // SAFETY: the conditions are the same; the factors play no part.
        unsafe { self.walk::<T>(isa, sums, at.cast()) }
    }

    /// # Safety
    /// As [`Self::run`].
    #[inline(never)]
    unsafe fn walk<T: Stored<Wide = W>>(self, isa: Isa, sums: Sums<W>, mut at: Pointers<W, (), T>) {
        let Self { mut epilogue, mut axes } = self;
        debug_assert!(!matches!(sums, Sums::InOutput) || (T::IS_LANE && !epilogue.reads_input()));
        // With no addend either, the result is a positive zero.
        let nothing = if epilogue.reads_input() || epilogue.bias { W::EMPTY_SUM } else { W::ZERO };
        // The sums take the place of A.
        let strides;
        (at.a, strides) = match sums {
            Sums::None => {
                (epilogue.alpha, epilogue.scale) = (W::ONE, false);
                (&raw const nothing, [0; 3])
            }
            Sums::InOutput => {
                (at.c.cast(), [axes[0].strides.c, axes[1].strides.c, axes[2].strides.c])
            }
            Sums::Apart(first, [item, row]) => {
                (first.cast_const(), [item as isize, row as isize, 1])
            }
        };
        for (Axis { strides, .. }, sums) in axes.iter_mut().zip(strides) {
            (strides.a, strides.b) = (sums, 0);
            strides.input *= isize::from(epilogue.reads_input());
            strides.bias *= isize::from(epilogue.bias);
            strides.scale *= isize::from(epilogue.scale);
        }
        // C's shortest stride goes innermost, and takes over the loops that continue it.
        axes.sort_unstable_by_key(order_in_c);
        let [mut inner, mut middle, mut outer] = axes;
        for axis in [&mut middle, &mut outer] {
            if inner.absorb(*axis) {
                *axis = Axis::UNIT;
            }
        }
        // A stretch costs more to start than a few of its elements cost to gather and scatter.
        for axis in [&mut middle, &mut outer] {
            if inner.len < SHORT_STRETCH && axis.len > 2 * inner.len {
                mem::swap(&mut inner, axis);
            }
        }
        // SAFETY: the processor has `isa`, and each stretch lies in the block.
        unsafe {
            enter(
                isa,
                #[inline(always)]
                || {
                    for outermost in 0..outer.len {
                        for index in 0..middle.len {
                            let at = at
                                .advanced(&outer.strides, outermost)
                                .advanced(&middle.strides, index);
                            for stretch in blocks(0..inner.len, STRETCH, 0) {
                                let at = at.advanced(&inner.strides, stretch.start);
                                apply(isa, &epilogue, at, Axis { len: stretch.len(), ..inner });
                            }
                        }
                    }
                },
            );
        }
    }
}

/// Applies `epilogue` to at most [`STRETCH`] elements along `axis`, whose sums lie at `at.a`.
///
/// # Safety
/// As [`Pass::run`], for those elements. Contiguous sums must be writable.
#[inline(always)]
unsafe fn apply<T: Stored>(
    isa: Isa,
    epilogue: &Epilogue<T::Wide>,
    at: Pointers<T::Wide, (), T>,
    Axis { len, strides }: Axis,
) {
    let [mut gathered, mut addend] = [Stage::<T::Wide, STRETCH>::new(), Stage::new()];
    // SAFETY: each buffer is written before it is viewed, and an addend is read only if it is used.
    // It may be C itself, but then the sums are not.
    unsafe {
        let sums = match strides.a {
            1 => slice::from_raw_parts_mut(at.a.cast_mut(), len),
            stride => gather(isa, at.a, stride, gathered.as_mut_ptr(), len),
        };
        if epilogue.alpha != Number::ONE {
            sums.iter_mut().for_each(|sum| *sum = sum.times(epilogue.alpha));
        }
        if epilogue.scale {
            let factors = view(isa, at.scale, strides.scale, addend.as_mut_ptr(), len);
            sums.iter_mut().zip(factors).for_each(|(sum, factor)| *sum = sum.times(*factor));
        }
        let input = epilogue.reads_input().then_some((at.input, strides.input, epilogue.beta));
        let bias = epilogue.bias.then_some((at.bias, strides.bias, Number::ONE));
        for (from, stride, factor) in [input, bias].into_iter().flatten() {
            let values = view(isa, from, stride, addend.as_mut_ptr(), len);
            for (sum, value) in sums.iter_mut().zip(values) {
                *sum = sum.plus(value.scaled(factor));
            }
        }
        match (epilogue.activation, Number::as_reals(sums)) {
            (Activation::Identity, _) => {}
            (Activation::Relu, _) | (_, None) => {
                sums.iter_mut().for_each(|sum| *sum = T::rectify(*sum))
            }
            (smooth, Some(Reals::F32(sums))) => activation::apply(isa, smooth, sums),
            (smooth, Some(Reals::F64(sums))) => activation::apply(isa, smooth, sums),
        }
        scatter(isa, sums, at.c.cast_mut(), strides.c);
    }
}

/// Narrows `values` into elements that lie `stride` apart, unless they are there already.
///
/// # Safety
/// The processor must have `isa`. The elements must be writable, and be `values` or apart from them.
#[inline(always)]
pub(crate) unsafe fn scatter<T: Stored>(isa: Isa, values: &[T::Wide], to: *mut T, stride: isize) {
    // SAFETY: one element is written for each value.
    unsafe {
        if stride != 1 {
            for (index, &value) in values.iter().enumerate() {
                advance(to, stride, index).cast_mut().write(T::narrow(value));
            }
        } else if values.as_ptr().cast() != to.cast_const() {
            narrow_run(isa, values.as_ptr(), to, values.len());
        }
    }
}

/// As [`gather`], but without a copy of elements that are wide and contiguous already.
///
/// # Safety
/// As [`gather`], and the elements must not be written during `'a`.
#[inline(always)]
pub(crate) unsafe fn view<'a, T: Stored>(
    isa: Isa,
    from: *const T,
    stride: isize,
    room: *mut T::Wide,
    len: usize,
) -> &'a [T::Wide] {
    // SAFETY: a lane is its own wide type.
    unsafe {
        match T::IS_LANE && stride == 1 {
            true => slice::from_raw_parts(from.cast(), len),
            false => gather(isa, from, stride, room, len),
        }
    }
}

/// Widens `len` elements, `stride` apart, into `to`.
///
/// # Safety
/// The processor must have `isa`. The elements must be readable, and `to` ours alone during `'a`.
#[inline(always)]
pub(crate) unsafe fn gather<'a, T: Stored>(
    isa: Isa,
    from: *const T,
    stride: isize,
    to: *mut T::Wide,
    len: usize,
) -> &'a mut [T::Wide] {
    // SAFETY: each arm writes all `len` elements.
    unsafe {
        match stride {
            1 => widen_run(isa, from, to, len),
            0 => {
                let value = (*from).widen();
                (0..len).for_each(|index| to.add(index).write(value));
            }
            _ => (0..len)
                .for_each(|index| to.add(index).write((*advance(from, stride, index)).widen())),
        }
        slice::from_raw_parts_mut(to, len)
    }
}

/// Not a closure, for which the sort would be compiled again with each element type.
#[inline]
fn order_in_c(axis: &Axis) -> (bool, usize) {
    (axis.len == 1, axis.strides.c.unsigned_abs())
}
