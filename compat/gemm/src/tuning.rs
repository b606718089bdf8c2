//! The original's tuning values. Dependents read them (faer decides on its own threads by one), so
//! they are kept, with the same defaults and limits. They do not steer batchgemm.

use core::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};

const MAX_PACKING_THRESHOLD: usize = 256;

macro_rules! thresholds {
    ($($default:ident = $value:expr, at most $max:expr, $get:ident, $set:ident, $cell:ident;)+) => {$(
        #[doc = concat!("What [`", stringify!($get), "`] returns at first.")]
        pub const $default: usize = $value;

        static $cell: AtomicUsize = AtomicUsize::new($default);

        #[doc = concat!("What [`", stringify!($set), "`] last stored.")]
        #[inline]
        pub fn $get() -> usize {
            $cell.load(Relaxed)
        }

        #[doc = concat!("Stores a value for [`", stringify!($get), "`]. Products ignore it.")]
        #[inline]
        pub fn $set(value: usize) {
            $cell.store(value.clamp(0, $max), Relaxed);
        }
    )+};
}

thresholds! {
    DEFAULT_THREADING_THRESHOLD = 589_824, at most usize::MAX,
    get_threading_threshold, set_threading_threshold, THREADING;

    DEFAULT_RHS_PACKING_THRESHOLD = if cfg!(target_arch = "aarch64") { 2 } else { 128 },
    at most MAX_PACKING_THRESHOLD,
    get_rhs_packing_threshold, set_rhs_packing_threshold, RHS_PACKING;

    DEFAULT_LHS_PACKING_THRESHOLD_SINGLE_THREAD = 8, at most MAX_PACKING_THRESHOLD,
    get_lhs_packing_threshold_single_thread, set_lhs_packing_threshold_single_thread, LHS_SERIAL;

    DEFAULT_LHS_PACKING_THRESHOLD_MULTI_THREAD = 16, at most MAX_PACKING_THRESHOLD,
    get_lhs_packing_threshold_multi_thread, set_lhs_packing_threshold_multi_thread, LHS_THREADED;
}

/// What [`get_wasm_simd128`] returns at first.
pub const DEFAULT_WASM_SIMD128: bool = cfg!(feature = "wasm-simd128-enable");

static WANTS_SIMD128: AtomicBool = AtomicBool::new(DEFAULT_WASM_SIMD128);

/// What [`set_wasm_simd128`] last stored.
#[inline]
pub fn get_wasm_simd128() -> bool {
    WANTS_SIMD128.load(Relaxed)
}

/// Stores a value for [`get_wasm_simd128`]. Products ignore it.
#[inline]
pub fn set_wasm_simd128(enable: bool) {
    WANTS_SIMD128.store(enable, Relaxed);
}
