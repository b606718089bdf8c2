//! The caller's floating-point mode holds on every thread that works for it, and for no longer.

use core::arch::asm;

use batchgemm::{Options, Product, Tensor, TensorRef, sparse};
use rayon::ThreadPoolBuilder;

use crate::harness::native_engines;

/// Flush to zero, and rounding up, down and towards zero: bits of MXCSR, or of FPCR.
const MODES: [u32; 4] = match cfg!(target_arch = "x86_64") {
    true => [0x8040, 0x4000, 0x2000, 0x6000],
    false => [1 << 24, 1 << 22, 2 << 22, 3 << 22],
};
const ALL: u32 = MODES[0] | MODES[3];

/// Sets this thread's mode, and returns the one that it had.
fn swap_mode(mode: u32) -> u32 {
    let mut bits = 0_u32;
    // SAFETY: the bits are valid. Only the crate computes while they are set.
    unsafe {
        #[cfg(target_arch = "x86_64")]
        {
            asm!("stmxcsr [{}]", in(reg) &raw mut bits);
            asm!("ldmxcsr [{}]", in(reg) &(bits & !ALL | mode));
        }
        #[cfg(target_arch = "aarch64")]
        {
            asm!("mrs {:x}, fpcr", inout(reg) bits);
            asm!("msr fpcr, {}", in(reg) u64::from(bits & !ALL | mode));
        }
    }
    bits & ALL
}

/// `compute` must be worth four threads, and have inexact and subnormal results.
fn follows_the_caller(compute: impl Fn(Options) -> Tensor<f32> + Sync) {
    let bits = |options, mode| {
        let own = swap_mode(mode);
        let result = compute(options);
        assert_eq!(swap_mode(own), mode);
        Vec::from_iter(result.as_slice().iter().map(|value| value.to_bits()))
    };
    // The second pool's threads flush, and their caller does not.
    for (helpers, callers) in [(0, &MODES[..]), (MODES[0], &[0])] {
        let pool = ThreadPoolBuilder::new().num_threads(4).build().unwrap();
        pool.broadcast(|_| swap_mode(helpers));
        for options in native_engines() {
            for &mode in callers {
                pool.install(|| {
                    let alone = bits(options.threads(1), mode);
                    assert!(alone != bits(options.threads(1), helpers), "{mode:x} changes nothing");
                    for _ in 0..3 {
                        assert!(bits(options.threads(4), mode) == alone, "{mode:x}, {options:?}");
                    }
                });
            }
        }
        assert_eq!(pool.broadcast(|_| swap_mode(0)), [helpers; 4]);
    }
}

/// Their products are subnormal.
fn tiny(len: usize) -> Vec<f32> {
    (0..len).map(|index| 1e-20 * (1.0 + (index % 7) as f32 / 11.0)).collect()
}

#[test]
fn in_dense_products() {
    let values = tiny(40 * 2048);
    for (m, k) in [(160, 160), (24, 3000)] {
        let a = TensorRef::new(&values, &[m, k]).unwrap();
        follows_the_caller(|options| {
            Product::new(a, a.transposed()).options(options).eval().unwrap()
        });
    }
}

#[test]
fn in_sparse_products() {
    let offsets = Vec::from_iter((0..=2000_u32).map(|row| 10 * row));
    let (columns, values) = (Vec::from_iter((0..20_000).map(|entry| entry % 50)), tiny(20_000));
    let s = sparse::Csr::new([2000, 50], &offsets, &columns, &values).unwrap();
    let d = TensorRef::new(&values, &[50, 128]).unwrap();
    follows_the_caller(|options| {
        sparse::Product::sparse_dense(s, d).options(options).eval().unwrap()
    });
}

#[test]
#[cfg(feature = "mixed")]
fn in_products_with_quantized_weights() {
    use batchgemm::{Packed, Quantization};

    let values = tiny(256 * 256);
    let a = TensorRef::new(&values, &[256, 256]).unwrap();
    let weights = Packed::quantize(a, Quantization::bits8(32)).unwrap();
    follows_the_caller(|options| Product::mixed(a, &weights).options(options).eval().unwrap());
}

#[test]
#[cfg(feature = "math")]
fn in_math() {
    let values = tiny(1 << 19);
    let x = TensorRef::new(&values, &[values.len()]).unwrap();
    follows_the_caller(|options| batchgemm::math::mul(x, x).options(options).eval().unwrap());
}
