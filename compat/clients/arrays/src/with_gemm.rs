//! Every public item of `gemm`, in the version that the parent module names so.

use super::{VERSION, gemm::*};
use crate::{
    Number, SHAPES, show,
    with_ndarray::{LAYOUTS, matrix},
};

pub fn print() {
    for shape in SHAPES {
        products::<f32>(shape);
        products::<f64>(shape);
        products::<f16>(shape);
        products::<c32>(shape);
        products::<c64>(shape);
    }
    tuning_values();
}

fn products<T: Number>([m, k, n]: [usize; 3]) {
    for flags in 0..16 {
        let [read_dst, conj_dst, conj_lhs, conj_rhs] = [1, 2, 4, 8].map(|bit| flags & bit != 0);
        let layout = flags + flags / LAYOUTS;
        let (lhs, rhs) = (matrix::<T>(m, k, layout), matrix::<T>(k, n, layout + flags / 8));
        let mut dst = matrix::<T>(m, n, layout + 3);
        let [d, l, r] = [&dst, &lhs, &rhs].map(|matrix| matrix.strides().to_vec());
        let threads = [Parallelism::None, Parallelism::Rayon(0), Parallelism::Rayon(2)][flags % 3];
        // SAFETY: the sizes, pointers and strides are those of three separate arrays.
        #[rustfmt::skip]
        unsafe {
            gemm(
                m, n, k, dst.as_mut_ptr(), d[1], d[0], read_dst,
                lhs.as_ptr(), l[1], l[0], rhs.as_ptr(), r[1], r[0],
                T::new(-3, 2), T::new(2, -1), conj_dst, conj_lhs, conj_rhs, threads,
            );
        };
        show(format!("gemm {VERSION} {m}x{k}x{n}, flags {flags:04b}"), &dst);
    }
}

/// Leaves the values as they were, since one version may answer for several.
fn tuning_values() {
    let threshold = |default: usize, get: fn() -> usize, set: fn(usize)| {
        let values = [5, 1000].map(|value| {
            let before = get();
            set(value);
            (before, get())
        });
        set(values[0].0);
        println!("gemm {VERSION} threshold: {default} {values:?}");
    };
    threshold(DEFAULT_THREADING_THRESHOLD, get_threading_threshold, set_threading_threshold);
    threshold(DEFAULT_RHS_PACKING_THRESHOLD, get_rhs_packing_threshold, set_rhs_packing_threshold);
    threshold(
        DEFAULT_LHS_PACKING_THRESHOLD_SINGLE_THREAD,
        get_lhs_packing_threshold_single_thread,
        set_lhs_packing_threshold_single_thread,
    );
    threshold(
        DEFAULT_LHS_PACKING_THRESHOLD_MULTI_THREAD,
        get_lhs_packing_threshold_multi_thread,
        set_lhs_packing_threshold_multi_thread,
    );
    let before = get_wasm_simd128();
    set_wasm_simd128(!before);
    println!("gemm {VERSION} simd128: {DEFAULT_WASM_SIMD128} {before} {}", get_wasm_simd128());
    set_wasm_simd128(before);
}
