//! The epilogue as a pass of its own, over a block that is in cache. Whatever a kernel or a library
//! does not apply in registers is applied here.

use core::{mem, ptr, slice};

use crate::{
    number::{Number, Reals, Stored},
    options::{Activation, Isa},
    problem::{Axis, Epilogue, Pointers, Problem, Strides, advance, blocks},
    simd::{
        Stage, activation,
        convert::{narrow_run, widen_run},
        target::enter,
    },
};

/// The elements that go through all steps together.
pub(super) const STRETCH: usize = 256;
/// Starting a stretch takes longer than rows of fewer elements do, so several share one.
const SHORT_ROW: usize = 64;
/// Rows of fewer are copied a column at a time.
const NARROW_ROW: usize = 12;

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
        let [mut cols, mut rows, mut outer] = axes;
        for axis in [&mut rows, &mut outer] {
            if cols.absorb(*axis) {
                *axis = Axis::UNIT;
            }
        }
        if rows.len * cols.len < SHORT_ROW && outer.len > rows.len {
            mem::swap(&mut rows, &mut outer);
        }
        let height = if (1..SHORT_ROW).contains(&cols.len) { STRETCH / cols.len } else { 1 };
        let mut addend = Addend { room: Stage::new(), held: (ptr::null(), [Axis::UNIT; 2]) };
        // SAFETY: the processor has `isa`, and each stretch lies in the block.
        unsafe {
            enter(
                isa,
                #[inline(always)]
                || {
                    for index in 0..outer.len {
                        for down in blocks(0..rows.len, height, 0) {
                            let at = at
                                .advanced(&outer.strides, index)
                                .advanced(&rows.strides, down.start);
                            for along in blocks(0..cols.len, STRETCH, 0) {
                                let at = at.advanced(&cols.strides, along.start);
                                let axes = [(&rows, down.len()), (&cols, along.len())];
                                Stretch { isa, axes }.apply(&epilogue, at, &mut addend);
                            }
                        }
                    }
                },
            );
        }
    }
}

/// The rows and the columns of one operand.
type Sides = [Axis<isize>; 2];

/// Room for a stretch of an addend, and which one it holds. That of a bias is often the next one too.
struct Addend<T: Stored> {
    room: Stage<T::Wide, STRETCH>,
    held: (*const T, Sides),
}

/// At most [`STRETCH`] elements: so many steps along each of two axes. Each method needs them to be valid
/// as for [`Pass::run`].
struct Stretch<'a> {
    isa: Isa,
    axes: [(&'a Axis, usize); 2],
}

impl Stretch<'_> {
    /// Applies `epilogue` to the sums at `at.a`, which must be writable if they are contiguous.
    #[cfg_attr(optimised, inline(always))]
    unsafe fn apply<T: Stored>(
        &self,
        epilogue: &Epilogue<T::Wide>,
        at: Pointers<T::Wide, (), T>,
        addend: &mut Addend<T>,
    ) {
        let mut gathered = Stage::<T::Wide, STRETCH>::new();
        // SAFETY: each buffer is written before it is viewed, and an addend is read only if it is used.
        // It may be C itself, but then the sums are not.
        unsafe {
            let sums = match self.sides(|strides| strides.a) {
                [Axis { len: 1, .. }, Axis { len, strides: 1 }] => {
                    slice::from_raw_parts_mut(at.a.cast_mut(), len)
                }
                sides => self.gather(at.a, sides, gathered.as_mut_ptr()),
            };
            if epilogue.alpha != Number::ONE {
                sums.iter_mut().for_each(|sum| *sum = sum.times(epilogue.alpha));
            }
            if epilogue.scale {
                let factors = self.view(at.scale, self.sides(|strides| strides.scale), addend);
                sums.iter_mut().zip(factors).for_each(|(sum, factor)| *sum = sum.times(*factor));
            }
            for is_input in [true, false] {
                let (from, factor) = match is_input {
                    true if epilogue.reads_input() => (at.input, epilogue.beta),
                    false if epilogue.bias => (at.bias, Number::ONE),
                    _ => continue,
                };
                let sides =
                    self.sides(|strides| if is_input { strides.input } else { strides.bias });
                for (sum, value) in sums.iter_mut().zip(self.view(from, sides, addend)) {
                    *sum = sum.plus(value.scaled(factor));
                }
            }
            match (epilogue.activation, Number::as_reals(sums)) {
                (Activation::Identity, _) => {}
                (Activation::Relu, _) | (_, None) => {
                    sums.iter_mut().for_each(|sum| *sum = T::rectify(*sum))
                }
                (smooth, Some(Reals::F32(sums))) => activation::apply(self.isa, smooth, sums),
                (smooth, Some(Reals::F64(sums))) => activation::apply(self.isa, smooth, sums),
            }
            self.scatter(sums, at.c, self.sides(|strides| strides.c));
        }
    }

    /// Of the operand whose stride is picked. They are a single row if it lies evenly.
    #[cfg_attr(optimised, inline(always))]
    fn sides(&self, pick: impl Fn(&Strides) -> isize) -> Sides {
        let [(rows, height), (cols, width)] = self.axes;
        let (row, col) = (pick(&rows.strides), pick(&cols.strides));
        match height == 1 || row == col.wrapping_mul(width as isize) {
            true => [Axis::UNIT, Axis { len: height * width, strides: col }],
            false => [Axis { len: height, strides: row }, Axis { len: width, strides: col }],
        }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn view<'a, T: Stored>(
        &self,
        from: *const T,
        sides @ [rows, cols]: Sides,
        addend: &'a mut Addend<T>,
    ) -> &'a [T::Wide] {
        let room = addend.room.as_mut_ptr();
        // SAFETY: a lane is its own wide type. What is held is unchanged: an addend that is C never
        // comes twice.
        unsafe {
            if T::IS_LANE && rows.len == 1 && cols.strides == 1 {
                return slice::from_raw_parts(from.cast(), cols.len);
            }
            if mem::replace(&mut addend.held, (from, sides)) != (from, sides) {
                self.gather(from, sides, room);
            }
            slice::from_raw_parts(room, rows.len * cols.len)
        }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn gather<'a, T: Stored>(
        &self,
        from: *const T,
        [rows, cols]: Sides,
        to: *mut T::Wide,
    ) -> &'a mut [T::Wide] {
        // SAFETY: either way writes all of the elements, for which `to` has room.
        unsafe {
            if cols.len < NARROW_ROW.min(rows.len) {
                for col in 0..cols.len {
                    let from = advance(from, cols.strides, col);
                    for row in 0..rows.len {
                        let value = *advance(from, rows.strides, row);
                        to.add(row * cols.len + col).write(value.widen());
                    }
                }
            } else {
                for row in 0..rows.len {
                    let from = advance(from, rows.strides, row);
                    gather(self.isa, from, cols.strides, to.add(row * cols.len), cols.len);
                }
            }
            slice::from_raw_parts_mut(to, rows.len * cols.len)
        }
    }

    #[cfg_attr(optimised, inline(always))]
    unsafe fn scatter<T: Stored>(&self, values: &[T::Wide], to: *const T, [rows, cols]: Sides) {
        // SAFETY: there is a value for each element. Several rows were gathered if they are the output's.
        unsafe {
            if cols.len < NARROW_ROW.min(rows.len) {
                for col in 0..cols.len {
                    let to = advance(to, cols.strides, col);
                    for row in 0..rows.len {
                        let value = T::narrow(*values.get_unchecked(row * cols.len + col));
                        advance(to, rows.strides, row).cast_mut().write(value);
                    }
                }
            } else {
                for row in 0..rows.len {
                    let to = advance(to, rows.strides, row).cast_mut();
                    scatter(self.isa, &values[row * cols.len..][..cols.len], to, cols.strides);
                }
            }
        }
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
#[cfg(any(feature = "math", feature = "mixed"))]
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
