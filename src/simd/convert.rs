//! Loads that widen narrow elements in registers, and conversions of whole runs.
//!
//! Each load is the one of [`Simd`] that has its name, for any element that widens to the lane.
//! A narrow one is gathered as it is stored, which the compiler does in registers, and converted
//! once.
//!
//! # Safety
//! As for [`Simd`].

use core::ptr;

#[cfg(all(x86_simd, feature = "half"))]
use super::avx2::F32x8;
use super::{MOST_LANES, Simd, target::enter};
#[cfg(all(x86_simd, feature = "half"))]
use crate::number::Format;
use crate::{
    number::{Number, Stored},
    options::Isa,
};

#[cfg_attr(optimised, inline(always))]
pub(crate) unsafe fn load<S: Simd, T: Stored<Wide = S::Lane>>(from: *const T) -> S {
    if T::IS_LANE { S::load(from.cast()) } else { S::load_narrow(from) }
}

#[cfg_attr(optimised, inline(always))]
pub(crate) unsafe fn load_halves<S: Simd, T: Stored<Wide = S::Lane>>(
    low: *const T,
    high: *const T,
) -> S {
    match T::IS_LANE {
        true => S::load_halves(low.cast(), high.cast()),
        false => gather([low, high, high, high], S::HALF),
    }
}

#[cfg_attr(optimised, inline(always))]
pub(crate) unsafe fn load_blocks<S: Simd, T: Stored<Wide = S::Lane>>(from: [*const T; 4]) -> S {
    let [a, b, c, d] = from;
    match T::IS_LANE {
        true => S::load_blocks([a.cast(), b.cast(), c.cast(), d.cast()]),
        false => gather(from, S::BLOCK),
    }
}

#[cfg_attr(optimised, inline(always))]
pub(crate) unsafe fn load_first<S: Simd, T: Stored<Wide = S::Lane>>(
    from: *const T,
    count: usize,
) -> S {
    if T::IS_LANE {
        return S::load_first(from.cast(), count);
    }
    let mut elements = [T::default(); MOST_LANES];
    ptr::copy_nonoverlapping(from, elements.as_mut_ptr(), count);
    S::load_narrow(elements.as_ptr())
}

#[cfg_attr(optimised, inline(always))]
pub(crate) unsafe fn load_partial<S: Simd, T: Stored<Wide = S::Lane>>(
    from: *const T,
    width: usize,
) -> S {
    if T::IS_LANE {
        return S::load_partial(from.cast(), width);
    }
    // By way of a whole row, since only `S` knows which lanes a partial one takes.
    let mut row = [S::Lane::ZERO; MOST_LANES];
    let (to, high) = (row.as_mut_ptr(), width - S::HALF);
    load_halves::<S, T>(from, from.add(high)).store_halves(to, to.add(high));
    S::load_partial(to, width)
}

/// A vector from pieces of `len` narrow elements each.
#[cfg_attr(optimised, inline(always))]
unsafe fn gather<S: Simd, T: Stored<Wide = S::Lane>>(pieces: [*const T; 4], len: usize) -> S {
    let mut elements = [T::default(); MOST_LANES];
    for piece in 0..S::LANES / len {
        ptr::copy_nonoverlapping(pieces[piece], elements.as_mut_ptr().add(piece * len), len);
    }
    S::load_narrow(elements.as_ptr())
}

/// [`Simd::load_narrow`] without an instruction for it.
#[cfg_attr(optimised, inline(always))]
pub(super) unsafe fn lane_by_lane<S: Simd, T: Stored<Wide = S::Lane>>(from: *const T) -> S {
    let mut lanes = [S::Lane::ZERO; MOST_LANES];
    for lane in 0..S::LANES {
        lanes[lane] = from.add(lane).read().widen();
    }
    S::load(lanes.as_ptr())
}

/// Widens `len` consecutive elements.
///
/// # Safety
/// The processor must have `isa`, and both runs must be valid and apart.
#[inline]
pub(crate) unsafe fn widen_run<T: Stored>(isa: Isa, from: *const T, to: *mut T::Wide, len: usize) {
    if T::IS_LANE {
        return ptr::copy_nonoverlapping(from.cast(), to, len);
    }
    enter(
        isa,
        #[cfg_attr(optimised, inline(always))]
        move || {
            let done = 0;
            #[cfg(all(x86_simd, feature = "half"))]
            let done = match (isa, T::FORMAT) {
                (Isa::Avx2 | Isa::Avx512, Format::F16 | Format::Bf16) => {
                    for start in (0..len / 8).map(|vector| 8 * vector) {
                        F32x8::load_16_bit(T::FORMAT, from.add(start).cast())
                            .store(to.add(start).cast());
                    }
                    len - len % 8
                }
                _ => done,
            };
            for index in done..len {
                to.add(index).write(from.add(index).read().widen());
            }
        },
    );
}

/// Narrows `len` consecutive elements.
///
/// # Safety
/// As [`widen_run`].
#[inline]
pub(crate) unsafe fn narrow_run<T: Stored>(isa: Isa, from: *const T::Wide, to: *mut T, len: usize) {
    if T::IS_LANE {
        return ptr::copy_nonoverlapping(from, to.cast(), len);
    }
    enter(
        isa,
        #[cfg_attr(optimised, inline(always))]
        move || {
            let done = 0;
            #[cfg(all(x86_simd, feature = "half"))]
            let done = match (isa, T::FORMAT) {
                (Isa::Avx2 | Isa::Avx512, Format::F16) => {
                    for start in (0..len / 8).map(|vector| 8 * vector) {
                        F32x8::load(from.add(start).cast()).store_f16(to.add(start).cast());
                    }
                    len - len % 8
                }
                _ => done,
            };
            for index in done..len {
                to.add(index).write(T::narrow(from.add(index).read()));
            }
        },
    );
}
