//! With a vendor library linked: what the safe wrapper costs, and where the vendor overtakes the
//! native backend, which is where the default backend's cutoff for small items belongs.
//!
//! The wrapper's cost shows on one thread. On more, it also shares out items, which the bare call
//! does not.

use std::cell::RefCell;
use std::convert::Infallible;
use std::ffi::c_int;

use anyhow::Result;
use batchgemm::{Backend, Layout, Options};
use harness::{Bench, Contender, Operands, Table, against, speed};
use peers::Shape;

use crate::ours;

/// With both features MKL is the one that is linked.
const VENDOR: Backend = if cfg!(feature = "mkl") { Backend::Mkl } else { Backend::OpenBlas };
/// From this size up, the wrapper may cost a twentieth more than the bare call.
const WRAPPER_BAR: (usize, f64) = (64, 1.0 / 1.05);
const SIZES: [usize; 14] = [2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64, 96, 128, 256];

const ROW_MAJOR: c_int = 101;
const NO_TRANSPOSE: c_int = 111;

// batchgemm links the library that defines these.
#[rustfmt::skip]
unsafe extern "C" {
    #[cfg_attr(feature = "mkl", link_name = "MKL_Set_Num_Threads")]
    #[cfg_attr(not(feature = "mkl"), link_name = "openblas_set_num_threads")]
    fn set_vendor_threads(threads: c_int);

    fn cblas_sgemm(
        layout: c_int, transa: c_int, transb: c_int, m: c_int, n: c_int, k: c_int,
        alpha: f32, a: *const f32, lda: c_int, b: *const f32, ldb: c_int,
        beta: f32, c: *mut f32, ldc: c_int,
    );

    #[cfg(feature = "mkl")]
    fn cblas_sgemm_batch(
        layout: c_int, transa: &c_int, transb: &c_int, m: &c_int, n: &c_int, k: &c_int,
        alpha: &f32, a: *const *const f32, lda: &c_int, b: *const *const f32, ldb: &c_int,
        beta: &f32, c: *const *mut f32, ldc: &c_int, group_count: c_int, group_size: &c_int,
    );
}

pub fn run(bench: &Bench) -> Result<()> {
    // SAFETY: no product is running.
    unsafe { set_vendor_threads(c_int::try_from(bench.threads)?) };
    let (vendor, native) = (ours::native(bench).backend(VENDOR), ours::native(bench));
    let timer = harness::Timer { keep_all: true, ..bench.timer };
    println!(
        "{VENDOR:?}, f32 cubes, GFLOP/s. Bold: the wrapper costs over 5% from {} up.",
        WRAPPER_BAR.0
    );

    for batched in [false, true] {
        println!(
            "\n{}:\n",
            if batched { "One call for the batch" } else { "One call for each product" }
        );
        let table = Table::new(&[
            "n",
            "items",
            "wrapped",
            "bare",
            "wrapped over bare",
            "native",
            "native over wrapped",
        ]);
        for size in bench.sizes(SIZES) {
            let shape = Shape::cube((16_384 / (size * size)).max(8), size);
            let operands = Operands::<f32>::new(shape);
            let safe = |name, options| match batched {
                true => ours::strided(name, options, &operands),
                false => safe_loop(name, options, &operands),
            };
            let bare = if batched { bare_batch(&operands) } else { bare_loop(&operands) };
            let outcome =
                timer.race(safe("wrapped", vendor), vec![bare, safe("native", native)])?;
            let (bare, native) = (outcome.required("bare")?, outcome.required("native")?);
            table.row(&[
                size.to_string(),
                shape.batch.to_string(),
                speed(shape.gigaflop(), outcome.seconds),
                speed(shape.gigaflop(), bare.seconds),
                against(bare.ratio, if size >= WRAPPER_BAR.0 { WRAPPER_BAR.1 } else { 0.0 }),
                speed(shape.gigaflop(), native.seconds),
                harness::ratio(native.ratio.recip()),
            ]);
        }
    }
    Ok(())
}

fn safe_loop<'a>(name: &str, options: Options, cubes: &'a RefCell<Operands<f32>>) -> Contender<'a> {
    let (n, no) = (cubes.borrow().shape.n, batchgemm::Transpose::No);
    ours::item_by_item(name, cubes, move |a, b, c| {
        batchgemm::gemm_with(options, Layout::RowMajor, no, no, n, n, n, 1.0, a, n, b, n, 0.0, c, n)
    })
}

fn bare_loop(cubes: &RefCell<Operands<f32>>) -> Contender<'_> {
    let (n, no) = (cubes.borrow().shape.n as c_int, NO_TRANSPOSE);
    ours::item_by_item("bare", cubes, move |a, b, c| {
        let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_mut_ptr());
        // SAFETY: each slice starts with a dense n x n matrix.
        unsafe { cblas_sgemm(ROW_MAJOR, no, no, n, n, n, 1.0, a, n, b, n, 0.0, c, n) };
        Ok::<_, Infallible>(())
    })
}

/// The grouped call, its pointer arrays filled in off the clock.
#[cfg(feature = "mkl")]
fn bare_batch(cubes: &RefCell<Operands<f32>>) -> Contender<'_> {
    Contender::staged("bare", cubes, |cubes, turn| {
        let Shape { batch, n, .. } = cubes.shape;
        let (a, b, c) = cubes.slices();
        let [a, b] =
            [a, b].map(|input| input.chunks(n * n).map(<[f32]>::as_ptr).collect::<Vec<_>>());
        let c: Vec<_> = c.chunks_mut(n * n).map(<[f32]>::as_mut_ptr).collect();
        let (a, b, c) = (a.as_ptr(), b.as_ptr(), c.as_ptr());
        let (n, batch, no) = (&(n as c_int), &(batch as c_int), &NO_TRANSPOSE);
        turn.time(|| {
            // SAFETY: each array points to `batch` dense n x n matrices.
            unsafe {
                cblas_sgemm_batch(
                    ROW_MAJOR, no, no, n, n, n, &1.0, a, n, b, n, &0.0, c, n, 1, batch,
                )
            };
            Ok::<_, Infallible>(())
        })
    })
}

/// OpenBLAS has no batch call that works on small items.
#[cfg(not(feature = "mkl"))]
use bare_loop as bare_batch;
