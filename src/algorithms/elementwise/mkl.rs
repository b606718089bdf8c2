//! MKL's vector functions. Their `vm` forms take the mode as an argument, so the application's own
//! mode neither matters nor changes.

use core::ffi::{c_int, c_void};

use super::{Function, driver::Rows};
use crate::{
    gemm::vendor::{Domain, within_cap},
    machine::{Machine, Microarchitecture},
    options::Backend,
    simd::float::Real,
};

/// `VML_HA`: an error below one ulp.
const HIGH_ACCURACY: i64 = 0x2;
/// `VML_ERRMODE_IGNORE`: NaN and overflow set no `errno`, print nothing and call no callback.
const IGNORE_ERRORS: i64 = 0x100;
/// `VML_FTZDAZ_OFF`.
const KEEP_SUBNORMALS: i64 = 0x14_0000;
const MODE: i64 = HIGH_ACCURACY | IGNORE_ERRORS | KEEP_SUBNORMALS;

/// The arrays are of the element type that the routine was chosen for.
enum Routine {
    Unary(unsafe extern "C" fn(c_int, *const c_void, *mut c_void, i64)),
    Binary(unsafe extern "C" fn(c_int, *const c_void, *const c_void, *mut c_void, i64)),
}

/// The routine for `function`, given whether its second operand is a scalar.
///
/// What would break a promise of ours is left out. MKL's roots, quotients and scaled sums need not
/// round as Rust's do, its maxima drop NaN, and its `Powx` gives -0 for (-0)^0.5.
fn routine<T: Real>(function: Function<T>, scalar: bool) -> Option<Routine> {
    /// Declares a routine in both precisions, and gives that of `T`.
    macro_rules! declare {
        ($kind:ident($($input:ident),+): $single:ident, $double:ident) => {{
            unsafe extern "C" {
                fn $single(n: c_int, $($input: *const c_void,)+ out: *mut c_void, mode: i64);
                fn $double(n: c_int, $($input: *const c_void,)+ out: *mut c_void, mode: i64);
            }
            T::either(Routine::$kind($single), Routine::$kind($double))
        }};
    }
    Some(match (function, scalar) {
        (Function::Exp, _) => declare!(Unary(x): vmsExp, vmdExp),
        (Function::Log, _) => declare!(Unary(x): vmsLn, vmdLn),
        (Function::Log1p, _) => declare!(Unary(x): vmsLog1p, vmdLog1p),
        (Function::Tanh, _) => declare!(Unary(x): vmsTanh, vmdTanh),
        (Function::Add, false) => declare!(Binary(x, y): vmsAdd, vmdAdd),
        (Function::Sub, false) => declare!(Binary(x, y): vmsSub, vmdSub),
        (Function::Mul, false) => declare!(Binary(x, y): vmsMul, vmdMul),
        (Function::Pow, false) => declare!(Binary(x, y): vmsPow, vmdPow),
        _ => return None,
    })
}

/// Whether [`Backend::Auto`] takes MKL for a run of `n` elements. On processors that are not
/// Intel's, MKL's vector functions are up to several times slower than ours, except for powers.
fn pays<T>(function: Function<T>, n: c_int) -> bool {
    const SHORTEST_RUN: c_int = 128;
    n >= SHORTEST_RUN
        && (matches!(function, Function::Pow) || Machine::host().family == Microarchitecture::Intel)
}

/// Computes `function` over `rows`, if `backend` asks for MKL and MKL has it. Returns whether it
/// did.
///
/// # Safety
/// The rows must be valid.
pub(super) unsafe fn apply<T: Real>(
    function: Function<T>,
    rows: &Rows<T>,
    backend: Backend,
) -> bool {
    let Rows { x, y, out, shape: [rows, len] } = *rows;
    let (Ok(n), Some(routine)) = (c_int::try_from(len), routine(function, y.col == 0)) else {
        return false;
    };
    let wanted = backend == Backend::Mkl || (backend == Backend::Auto && pays(function, n));
    if !wanted || x.col == 0 || !Backend::Mkl.is_available() {
        return false;
    }
    // The threads are this crate's.
    // SAFETY: an available MKL takes 32-bit integers. What is passed as an array does not repeat,
    // so it has `n` elements, and MKL allows the output to be an input.
    within_cap(Domain::VectorMath, 1, || unsafe {
        for row in 0..rows {
            let [x, y, out] = [x, y, out].map(|grid| grid.at(row, 0).cast::<c_void>());
            match routine {
                Routine::Unary(routine) => routine(n, x, out, MODE),
                Routine::Binary(routine) => routine(n, x, y, out, MODE),
            }
        }
    });
    true
}
