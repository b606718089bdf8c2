//! That MKL is really called, and that the application's settings of it are neither used nor
//! changed.

use std::ffi::{c_int, c_uint, c_void};
use std::sync::atomic::{AtomicUsize, Ordering};

use batchgemm::{Backend, Error, Options, math};

use crate::support::{assert_within, uniform, vector};

type Callback = extern "C" fn(*mut c_void) -> c_int;

unsafe extern "C" {
    safe fn vmlSetMode(mode: c_uint) -> c_uint;
    safe fn vmlGetMode() -> c_uint;
    safe fn vmlSetErrorCallBack(callback: Option<Callback>) -> *const c_void;
    fn vsLn(n: c_int, x: *const f32, out: *mut f32);
}

static ERRORS: AtomicUsize = AtomicUsize::new(0);

extern "C" fn count_error(_: *mut c_void) -> c_int {
    ERRORS.fetch_add(1, Ordering::Relaxed);
    0
}

/// MKL's logarithm, in this thread's mode.
fn direct_log(x: &[f32]) -> Vec<f32> {
    let mut out = x.to_vec();
    // SAFETY: both arrays have that many elements.
    unsafe { vsLn(x.len() as c_int, x.as_ptr(), out.as_mut_ptr()) };
    out
}

#[test]
fn it_runs_in_a_mode_of_its_own() -> Result<(), Error> {
    // Half accuracy, subnormals flushed, and errors to the callback.
    const CARELESS: c_uint = 0x3 | 0x28_0000 | 0x1000;
    let mut x = uniform::<f32>(1000, 9.0);
    x.extend([0.0, 1e-42]);
    let log = |backend| math::log(vector(&x)).options(Options::new().backend(backend)).eval();
    let accurate = direct_log(&x);

    let (previous, _) = (vmlSetMode(CARELESS), vmlSetErrorCallBack(Some(count_error)));
    let mode = vmlGetMode();
    assert_within(0, log(Backend::Mkl)?.as_slice(), &accurate, "MKL");
    assert_eq!((vmlGetMode(), ERRORS.load(Ordering::Relaxed)), (mode, 0));

    // The test could have told the difference.
    let differs = |other: &[f32]| accurate.iter().zip(other).any(|(x, y)| x.is_finite() && x != y);
    assert!(differs(&direct_log(&x)) && differs(log(Backend::Native)?.as_slice()));
    assert_ne!(ERRORS.load(Ordering::Relaxed), 0);
    vmlSetErrorCallBack(None);
    vmlSetMode(previous);
    Ok(())
}
