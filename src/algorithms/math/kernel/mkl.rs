//! MKL's vector functions. Their `vm` forms take the mode as an argument, so the application's own
//! mode neither matters nor changes.

use core::ffi::c_int;

use super::map::{Function, Run};
use crate::{
    gemm::vendor::{Domain, within_cap},
    machine::{Machine, Microarchitecture},
    options::Backend,
    problem::advance,
};

/// `VML_HA`: an error below one ulp.
const HIGH_ACCURACY: i64 = 0x2;
/// `VML_ERRMODE_IGNORE`: NaN and overflow set no `errno`, print nothing and call no callback.
const IGNORE_ERRORS: i64 = 0x100;
/// `VML_FTZDAZ_OFF`.
const KEEP_SUBNORMALS: i64 = 0x14_0000;
const MODE: i64 = HIGH_ACCURACY | IGNORE_ERRORS | KEEP_SUBNORMALS;

type Unary<T> = unsafe extern "C" fn(c_int, *const T, *mut T, i64);
type Binary<T> = unsafe extern "C" fn(c_int, *const T, *const T, *mut T, i64);

pub(crate) enum Routine<T> {
    Unary(Unary<T>),
    Binary(Binary<T>),
}

/// A type that MKL has vector functions for.
pub(crate) trait Vendor: Copy {
    /// The routine for `function`, given whether its second operand is a scalar.
    ///
    /// What would break a promise of ours is left out. MKL's roots, quotients and scaled sums need
    /// not round as Rust's do, its maxima drop NaN, and its `Powx` gives -0 for (-0)^0.5.
    fn routine(function: Function<Self>, scalar: bool) -> Option<Routine<Self>>;
}

macro_rules! routines {
    ($type:ty; $($unary:ident $one:ident),+; $($binary:ident $two:ident),+) => {
        impl Vendor for $type {
            fn routine(function: Function<Self>, scalar: bool) -> Option<Routine<Self>> {
                type T = $type;
                unsafe extern "C" {
                    $(fn $one(n: c_int, x: *const T, out: *mut T, mode: i64);)+
                    $(fn $two(n: c_int, x: *const T, y: *const T, out: *mut T, mode: i64);)+
                }
                match (function, scalar) {
                    $((Function::$unary, _) => Some(Routine::Unary($one)),)+
                    $((Function::$binary, false) => Some(Routine::Binary($two)),)+
                    _ => None,
                }
            }
        }
    };
}

routines! {
    f32;
    Exp vmsExp, Log vmsLn, Log1p vmsLog1p, Tanh vmsTanh;
    Add vmsAdd, Sub vmsSub, Mul vmsMul, Pow vmsPow
}
routines! {
    f64;
    Exp vmdExp, Log vmdLn, Log1p vmdLog1p, Tanh vmdTanh;
    Add vmdAdd, Sub vmdSub, Mul vmdMul, Pow vmdPow
}

/// Whether [`Backend::Auto`] takes MKL for a run of `n` elements. On processors that are not
/// Intel's, MKL's vector functions are up to several times slower than ours, except for powers.
fn pays<T>(function: Function<T>, n: c_int) -> bool {
    const SHORTEST_RUN: c_int = 128;
    n >= SHORTEST_RUN
        && (matches!(function, Function::Pow) || Machine::host().family == Microarchitecture::Intel)
}

/// Computes `function` over a run, if `backend` asks for MKL and MKL has it. Returns whether it
/// did.
///
/// # Safety
/// The run must be valid.
pub(super) unsafe fn map<T: Vendor>(backend: Backend, function: Function<T>, run: &Run<T>) -> bool {
    let Run { x, y, out, out_row, rows, len } = *run;
    let (Ok(n), Some(routine)) = (c_int::try_from(len), T::routine(function, y.repeats)) else {
        return false;
    };
    let wanted = backend == Backend::Mkl || (backend == Backend::Auto && pays(function, n));
    if !wanted || x.repeats || !Backend::Mkl.is_available() {
        return false;
    }
    // The threads are this crate's.
    // SAFETY: an available MKL takes 32-bit integers. What is passed as an array does not repeat,
    // so it has `n` elements, and MKL allows the output to be an input.
    within_cap(Domain::VectorMath, 1, || unsafe {
        for row in 0..rows {
            let [x, y] = [x, y].map(|source| advance(source.first, source.row, row));
            let out = advance(out, out_row, row).cast_mut();
            match routine {
                Routine::Unary(routine) => routine(n, x, out, MODE),
                Routine::Binary(routine) => routine(n, x, y, out, MODE),
            }
        }
    });
    true
}
