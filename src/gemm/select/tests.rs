//! Pins the decision table, on processors that are given and not detected.

use super::*;

fn strategy(size: [usize; 4], transposed: bool, isa: Isa, machine: &Machine) -> Strategy {
    let mut problem = Problem::row_major(size, transposed);
    if is_better_transposed(&problem, f32::kernels(isa), true, machine) {
        problem.transpose();
    }
    select::<(f32, f32, f32)>(&problem, isa, machine)
}

#[cfg(x86_simd)]
#[test]
fn the_decision_table() {
    // The size, whether B is transposed, and the kernel with AVX2 on Zen 3 and AVX-512 on Zen 5.
    #[rustfmt::skip]
    let table = [
        ([9, 4, 4, 0], false, ["no product"; 2]),
        ([1000, 2, 2, 2], false, ["small squares"; 2]),
        ([1000, 3, 8, 12], false, ["small k"; 2]),
        ([1000, 4, 2, 3], true, ["small k", "permutes"]),
        ([1, 4, 2, 3], true, ["small k"; 2]),
        ([100, 32, 32, 32], false, ["tiles"; 2]),
        ([12, 128, 128, 64], true, ["tiles, packing B"; 2]),
        ([1, 1000, 1000, 1000], false, ["tiles, packing B"; 2]),
        ([12, 128, 64, 300], false, ["tiles, packing B", "tiles"]),
        ([1, 12, 500, 1000], false, ["staged: tiles, streaming B"; 2]),
        ([8, 12, 500, 1000], false, ["tiles, streaming B"; 2]),
        ([8, 12, 1000, 1000], false, ["staged: tiles, streaming B", "tiles, streaming B"]),
        ([8, 20, 1024, 1024], false, ["tiles, packing B", "tiles, streaming B"]),
        ([8, 100, 1000, 1000], false, ["tiles, packing B", "tiles, streaming B"]),
        ([1, 1, 1024, 1024], false, ["gemv"; 2]),
        ([1, 1, 1, 1000], false, ["one dot product"; 2]),
        ([1, 1000, 1, 1000], false, ["dot products"; 2]),
        ([12, 2, 300, 64], true, ["dot products"; 2]),
        ([1, 24, 1024, 1024], true, ["dot products in quads"; 2]),
        ([1, 1000, 3, 1000], false, ["dot products"; 2]),
        ([28, 1, 6, 320], false, ["tiles", "dot products"]),
        ([1, 16, 16, 1_000_000], false, ["staged: tiles"; 2]),
    ];
    let processors = [(Isa::Avx2, Machine::ZEN_3), (Isa::Avx512, Machine::ZEN_5)];
    for (size, transposed, names) in table {
        for ((isa, machine), name) in processors.iter().zip(names) {
            assert_eq!(strategy(size, transposed, *isa, machine).name(), name, "{size:?}, {isa}");
        }
    }
}

#[cfg(x86_simd)]
#[test]
fn narrow_tiles_get_blocks_that_stay_in_l1() {
    let depths = [[1, 8, 768, 768], [1, 8, 1024, 4096], [1, 16, 96, 1200]]
        .map(|size| strategy(size, false, Isa::Avx2, &Machine::ZEN_3).summation.kc);
    assert_eq!(depths, [16, 8, 64]);
}

#[cfg(x86_simd)]
#[test]
fn one_head_among_many_is_copied_if_its_rows_crowd_l1() {
    let access = [(128, 768), (16, 768), (128, 784), (128, 64)].map(|(m, pitch)| {
        let mut problem = Problem::row_major([12, m, 64, 128], false);
        problem.depth.strides.b = pitch;
        select::<(f32, f32, f32)>(&problem, Isa::Avx2, &Machine::ZEN_3).b
    });
    let [packed, in_place] = [AccessToB::Packed, AccessToB::InPlace];
    assert_eq!(access, [packed, in_place, in_place, in_place]);
}

#[test]
fn few_rows_read_the_columns_of_a_wide_b_whole() {
    let is_split = [512, 4096].map(|n| {
        strategy([1, 1, n, 4096], true, Isa::Portable, &Machine::UNKNOWN).summation.is_shared_out
    });
    assert_eq!(is_split, [true, false]);
}

#[cfg(x86_simd)]
#[test]
fn a_slow_l3_gets_shallow_blocks_that_need_no_prefetch() {
    let found = [8, 64, 512].map(|m| {
        let strategy = strategy([1, m, 2048, 2048], false, Isa::Avx512, &Machine::INTEL);
        (strategy.b, strategy.summation.kc, strategy.prefetch.period)
    });
    let [streamed, packed] = [AccessToB::Streamed, AccessToB::Packed];
    assert_eq!(found, [(streamed, 32, 0), (packed, 128, 0), (packed, 512, 0)]);
}

#[cfg(x86_simd)]
#[test]
fn beside_a_slow_l3_the_large_factor_is_read_in_long_runs_and_not_copied() {
    let found =
        [([1, 64, 2048, 1024], true), ([1, 2048, 16, 1024], false), ([1, 14, 12, 100_000], false)]
            .map(|(size, transposed)| {
                let strategy = strategy(size, transposed, Isa::Avx512, &Machine::INTEL);
                assert!(strategy.summation.kc >= 1024, "{size:?}");
                strategy.name()
            });
    assert_eq!(found, ["staged: tiles, packing B", "dot products in quads", "staged: tiles"]);
}

#[test]
fn the_block_of_b_follows_the_cache() {
    for l2 in [256 << 10, 1 << 20, 4 << 20] {
        let machine = Machine { l2, ..Machine::UNKNOWN };
        let Strategy { blocks, summation, .. } =
            strategy([1, 8192, 8192, 8192], false, Isa::Portable, &machine);
        assert_eq!(4 * blocks.nc * summation.kc, l2 / 2);
    }
}

#[test]
fn arms_caches_give_blocks_that_fit_them() {
    // Five cores share 16 MiB on some of Apple's processors.
    let odd_share = Machine { l2: (16 << 20) / 5, ..Machine::APPLE };
    let small_share = Machine { l2: 128 << 10, l3: 1 << 20, ..Machine::NEOVERSE_N1 };
    let sides = [1, 3, 7, 50, 1000, 20_000];
    for machine in [Machine::NEOVERSE_N1, Machine::NEOVERSE_V2, odd_share, small_share] {
        let isa = if cfg!(neon_simd) { Isa::Neon } else { Isa::Portable };
        for (m, n) in sides.into_iter().flat_map(|m| sides.map(|n| (m, n))) {
            for (k, transposed) in sides.into_iter().flat_map(|k| [(k, false), (k, true)]) {
                let Strategy { blocks, summation, .. } =
                    strategy([1, m, n, k], transposed, isa, &machine);
                let is_sane = blocks.mc.min(blocks.nc) > 0 && (1..=4096).contains(&summation.kc);
                assert!(is_sane, "{m}x{n}x{k}, {machine:?}");
            }
        }
        let Strategy { blocks, summation, .. } =
            strategy([1, 8192, 8192, 8192], false, isa, &machine);
        let block_of_b = 4 * blocks.nc * summation.kc;
        assert!((machine.l2 / 4..machine.l2).contains(&block_of_b), "{machine:?}");
    }
}

#[test]
fn the_order_of_summation_does_not_depend_on_the_batch() {
    for isa in Isa::ALL {
        for [m, n, k] in
            [[3, 3, 3], [2, 9, 40], [2, 8, 2048], [20, 30, 700], [16, 16, 100_000], [9, 600, 5000]]
        {
            for transposed in [false, true] {
                let [one, many] = [1, 1000].map(|items| {
                    let Strategy { kernel, summation, .. } =
                        strategy([items, m, n, k], transposed, isa, &Machine::ZEN_5);
                    (kernel.runs_along_k().then_some(kernel), summation)
                });
                assert_eq!(one, many, "{m}x{n}x{k}, {isa}");
            }
        }
    }
}

#[test]
fn a_small_output_has_even_pieces_for_64_threads() {
    let size = [1, 16, 16, 2_000_000];
    let summation = strategy(size, false, Isa::Portable, &Machine::UNKNOWN).summation;
    assert!(summation.is_shared_out);
    assert_eq!(
        summation.blocks(&Problem::row_major(size, false)).div_ceil(summation.blocks_per_sum),
        64
    );
    let large = strategy([1, 600, 600, 20_000], false, Isa::Portable, &Machine::UNKNOWN);
    assert!(!large.summation.is_shared_out);
}

/// Every driver mixes types in more ways than the entry points ask for.
#[cfg(feature = "half")]
#[test]
fn a_family_may_have_a_type_for_each_operand() {
    use alloc::{vec, vec::Vec};

    use half::{bf16, f16};

    use crate::{
        parallel::scratch::{Purpose, Scratch},
        problem::{Part, Pointers, Source},
    };

    fn check<A: Factor<Wide = f32>, B: Factor<Wide = f32>, Out: Stored<Wide = f32>>() {
        let value = |index: usize| (index * 7 % 5) as f32 - 2.0;
        let sizes = [[3, 5, 4], [1, 200, 30], [2, 40, 100], [20, 70, 50], [150, 300, 20]];
        for (isa, [m, n, k]) in Isa::ALL.into_iter().flat_map(|isa| sizes.map(|size| (isa, size))) {
            for transposed in [false, true].into_iter().filter(|_| isa.is_available()) {
                let problem = Problem::row_major([1, m, n, k], transposed);
                let a: Vec<A> = (0..m * k).map(|index| A::narrow(value(index))).collect();
                let b: Vec<B> = (0..k * n).map(|index| B::narrow(value(index / 3))).collect();
                let mut c = vec![Out::narrow(f32::NAN); m * n];
                let strategy = select::<(A, B, Out)>(&problem, isa, Machine::host());
                let source =
                    Source::Strided(Pointers::in_place(a.as_ptr(), b.as_ptr(), c.as_mut_ptr()));
                let bytes = strategy.scratch_bytes::<(A, B, Out)>(&problem);
                let mut scratch = Scratch::take(Purpose::Task, bytes).unwrap();
                // SAFETY: the buffers are those of the problem's one item.
                unsafe {
                    strategy.run::<(A, B, Out)>(
                        &problem,
                        &source,
                        Part::whole(&problem),
                        scratch.room(),
                    )
                };
                for (index, found) in c.into_iter().enumerate() {
                    let (row, col) = (index / n, index % n);
                    let at = |step| if transposed { col * k + step } else { step * n + col };
                    let sum = (0..k).map(|step| a[row * k + step].widen() * b[at(step)].widen());
                    assert_eq!(found.widen(), Out::narrow(sum.sum()).widen(), "{strategy:?}");
                }
            }
        }
    }
    check::<f32, bf16, f32>();
    check::<f16, f32, bf16>();
}

/// Many rows widen such a B a panel at a time, and so have the strategy of one that is not packed yet.
#[cfg(feature = "half")]
#[test]
fn threads_enter_a_packed_b_at_its_panels() {
    use half::f16;

    for (isa, rows) in Isa::ALL.into_iter().flat_map(|isa| [(isa, 1), (isa, 1000)]) {
        let problem =
            Problem { packed_for: Some(isa), ..Problem::row_major([1, rows, 999, 99], false) };
        let [_, cols] = select::<(f32, f16, f32)>(&problem, isa, &Machine::ZEN_5).grain();
        assert!(cols.is_multiple_of(f16::kernels(isa).fitting(999).width()), "{rows} rows, {isa}");
    }
}
