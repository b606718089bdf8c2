//! Shapes for each strategy of the native backend, with every epilogue, against unreadable pages.

use std::collections::BTreeSet;

use batchgemm::{Backend, BatchRule, Isa, Options, Product, TensorMut, TensorRef};

use crate::harness::{
    Case, Dice, Entry, F32, F64, Form, ISAS, KINDS, Size, calls, check_calls, check_in_turn,
};

const N: Form = Form::Dense;
const T: Form = Form::Transposed;
const I: Form = Form::Interleaved;

/// The size, and the forms of A, B and the output.
pub const SHAPES: [(Size, [Form; 3]); 43] = [
    ([35, 2, 2, 2], [N, N, N]),
    ([35, 7, 4, 4], [N, N, N]),
    ([35, 5, 7, 6], [N, N, N]),
    ([35, 3, 7, 11], [N, T, N]),
    ([1, 9, 1001, 3], [N, T, N]),
    ([1, 1, 3, 3], [T, N, N]),
    ([301, 3, 2, 3], [N, T, N]),
    ([1, 1501, 2, 5], [N, N, N]),
    ([37, 5, 6, 7], [I, I, I]),
    ([5, 16, 16, 16], [N, N, N]),
    ([2, 230, 41, 37], [T, N, N]),
    ([2, 30, 41, 37], [N, N, Form::Scrambled(1)]),
    ([21, 9, 11, 13], [N, T, N]),
    ([1, 61, 130, 3], [N, T, N]),
    ([1, 141, 97, 301], [N, T, N]),
    ([1, 199, 259, 115], [T, N, N]),
    ([1, 27, 331, 790], [N, N, N]),
    ([2, 2, 4031, 69], [N, N, N]),
    ([1, 3, 14_133, 19], [N, N, N]),
    ([1, 23, 4061, 63], [T, N, N]),
    ([2, 1, 2051, 19], [N, N, N]),
    ([1, 1, 4099, 9], [N, N, N]),
    ([9, 1, 1, 4203], [N, N, N]),
    ([3, 1, 203, 77], [N, T, N]),
    ([3, 3, 27, 100], [N, T, N]),
    ([1, 5, 303, 2801], [T, T, N]),
    ([2, 24, 227, 101], [N, T, N]),
    ([1, 46, 201, 1187], [T, T, N]),
    ([1, 12, 251, 803], [N, T, N]),
    ([1, 110, 3, 403], [N, T, N]),
    ([2, 41, 2, 300], [N, N, N]),
    ([1, 7, 19, 17_000], [N, N, N]),
    ([1, 21, 3, 20_001], [N, N, N]),
    ([1, 1, 1, 70_001], [N, N, N]),
    // Their partial sums go abreast, with a rest and without.
    ([1, 3, 3, 5003], [T, N, N]),
    ([2, 2, 7, 2048], [N, N, N]),
    ([5, 2, 4, 4099], [T, N, N]),
    ([1, 11, 270, 1030], [N, T, N]),
    // For narrow tiles: shallow passes, blocks that stay in L1, and a copy that only tall tasks make.
    ([1, 7, 653, 101], [N, N, N]),
    ([1, 5, 1024, 83], [T, N, N]),
    ([1, 23, 29, 301], [T, N, N]),
    ([1, 101, 67, 201], [N, N, N]),
    // Thin slabs, on a copy of B.
    ([2, 71, 601, 3], [N, T, N]),
];

fn kernel(case: &Case, isa: Isa) -> String {
    let data = vec![0.0_f32; case.a.data.len().max(case.b.data.len())];
    let [a, b] = [&case.a, &case.b].map(|array| {
        TensorRef::with_strides(&data, array.offset, &array.shape, &array.strides).unwrap()
    });
    let (array, mut results) = (&case.out, vec![0.0; case.out.data.len()]);
    let out = TensorMut::with_strides(&mut results, array.offset, &array.shape, &array.strides);
    let product = Product::new(a, b).options(Options::new().backend(Backend::Native).isa(isa));
    let bias = case.bias.as_ref().map(|bias| TensorRef::new(&data, &bias.shape).unwrap());
    bias.map_or(product, |bias| product.bias(bias))
        .route(&out.unwrap())
        .unwrap()
        .kernel()
        .to_owned()
}

/// Which shape takes which depends on the processor's caches. If one is missed, it needs a shape.
#[test]
fn the_shapes_reach_every_strategy() {
    let everywhere = [
        "tiles",
        "tiles, packing B",
        "tiles, streaming B",
        "staged: tiles",
        "gemv",
        "one dot product",
        "staged: one dot product",
        "dot products",
        "interleaved items",
    ];
    let on_x86 = ["small k", "small squares", "dot products in quads"];
    for (isa, more) in [
        (Isa::Portable, vec![]),
        (Isa::Neon, vec!["small k"]),
        (Isa::Simd128, vec!["small k"]),
        (Isa::Avx2, on_x86.to_vec()),
        (Isa::Avx512, [&on_x86[..], &["permutes"]].concat()),
    ] {
        if isa.is_available() {
            let cases = SHAPES.map(|(size, forms)| Case::batch(size, forms));
            let reached: BTreeSet<_> = cases.iter().map(|case| kernel(case, isa)).collect();
            for name in everywhere.into_iter().chain(more) {
                assert!(reached.contains(name), "{isa} lacks \"{name}\" in {reached:#?}");
            }
        }
    }
}

/// Only the transposed product has a B whose columns are contiguous.
#[test]
fn a_few_columns_are_computed_as_rows() {
    for isa in ISAS.into_iter().filter(|isa| isa.is_available()) {
        let kernel = |size| kernel(&Case::batch(size, [N; 3]), isa);
        assert_eq!(kernel([2, 41, 2, 300]), "dot products", "{isa}");
        assert_eq!(kernel([1, 21, 3, 20_001]), "staged: dot products", "{isa}");
    }
}

#[test]
fn each_shape_with_each_epilogue() {
    for (index, (size @ [items, m, n, k], forms @ [a, b, _])) in SHAPES.into_iter().enumerate() {
        let plain = || Case::batch(size, forms);
        let cases = [
            plain(),
            plain().scaled(-2.0, 3.0),
            plain().with_input(&[items, m, 1], N).with_bias(&[n], N).scaled(1.0, 1.0).with_relu(),
            Case::shaped([&[2, m, k], &[2, k, n], &[m, n]], [a, b, Form::Padded])
                .with_rule(BatchRule::Summed)
                .with_bias(&[n], N)
                .scaled(2.0, -1.0),
            match index % 2 {
                0 => plain().with_scale(&[n], N).with_bias(&[m, 1], N).scaled(2.0, 0.0),
                _ => plain().with_scale(&[m, 1], N).scaled(1.0, -1.0),
            },
        ];
        for (turn, case) in cases.into_iter().enumerate() {
            check_in_turn(&case.exact().fenced(), 5 * index + turn);
        }
    }
}

/// Batches long enough for permutes, whose masks follow from the sides and from every stride.
#[test]
fn long_batches_of_tiny_items() {
    let mut dice = Dice::new(0);
    // Without a bias, and with one.
    let mut permuted = Isa::Avx512.is_available().then_some([0; 2]);
    for k in 1..=12 {
        for n in 1..=17 {
            for _ in 0..if n <= 5 { 10 } else { 3 } {
                let size = [dice.pick(&[129, 130, 131]), 1 + dice.below(9), n, k];
                let forms = [
                    dice.pick(&[N, N, Form::Padded]),
                    dice.pick(&[N, T, T, Form::Padded, Form::PaddedTransposed]),
                    dice.pick(&[N, N, N, Form::Padded]),
                ];
                let (alpha, beta) = dice.pick(&[(1.0, 0.0), (1.0, 0.0), (2.0, -1.0)]);
                let case = match dice.below(3) {
                    2 => Case::layer(size, forms),
                    _ => Case::batch(size, forms),
                };
                let case = case.scaled(alpha, beta).exact().fenced();
                check_calls(&case, &[&F32, &F64], &calls(&[Entry::WriteTo]));
                let biased = case.clone().with_bias(&[[n, 1][k % 4 / 3]], N).exact().fenced();
                check_calls(&biased, &[&F32, &F64], &calls(&[Entry::WriteTo]));
                for (count, case) in permuted.iter_mut().flatten().zip([&case, &biased]) {
                    *count += usize::from(n <= 5 && kernel(case, Isa::Avx512) == "permutes");
                }
            }
        }
    }
    for count in permuted.into_iter().flatten() {
        assert!(count >= 50, "only {count} cases took permutes");
    }
}

#[test]
fn interleaved_items_of_every_tile_and_count() {
    let mut dice = Dice::new(0);
    for m in 1..=9 {
        for n in 1..=9 {
            let items = dice.pick(&[8, 8, 128]) + dice.below(60);
            let size = [items, m, n, 1 + dice.below(6)];
            let plain = Case::batch(size, [I; 3]);
            let case = match dice.below(4) {
                0 => plain.scaled(2.0, -1.0),
                1 => plain
                    .with_input(&[items, m, n], I)
                    .with_bias(&[n], N)
                    .scaled(1.0, 1.0)
                    .with_relu(),
                _ => plain,
            };
            assert_eq!(kernel(&case, Isa::Portable), "interleaved items");
            check_in_turn(&case.exact().fenced(), dice.below(1 << 16));
        }
    }
}

/// They fill no vector, or just over one, and the output is wide or tall.
#[test]
fn few_interleaved_items() {
    for (turn, items) in (2..=17).enumerate() {
        for [m, n] in [[1, 1], [1, 11], [7, 2], [5, 5]] {
            let plain = Case::batch([items, m, n, 9], [I; 3]);
            for case in [plain.clone().scaled(2.0, -1.0).with_bias(&[m, n], N), plain] {
                check_in_turn(&case.exact().fenced(), turn);
            }
        }
    }
}

/// A scale with an input stages the sums, which the kernel for interleaved items cannot write.
#[test]
fn interleaved_items_with_a_scale_and_an_input() {
    for size in [[16, 2, 2, 2], [37, 5, 6, 7], [130, 3, 4, 3]] {
        let case = Case::batch(size, [I; 3]).with_scale(&[size[2]], N).scaled(1.0, -1.0);
        check_calls(&case.exact().fenced(), &[&F32, &F64], &calls(&[Entry::WriteTo]));
    }
}

/// Few rows take a packed B a panel at a time, and a long k in several blocks.
#[test]
fn few_rows_times_long_panels() {
    for size in [[1, 1, 203, 4200], [1, 3, 321, 700], [1, 8, 193, 4200], [1, 29, 270, 1100]] {
        let case = Case::layer(size, [N; 3]).scaled(2.0, -1.0).exact().fenced();
        check_calls(&case, KINDS, &calls(&[Entry::Packed]));
        let case = Case::layer(size, [N; 3]).with_scale(&[size[2]], N).with_relu().exact().fenced();
        check_calls(&case, &[&F32, &F64], &calls(&[Entry::Packed]));
    }
}

/// Each height of each tile that ends in half a vector, on B as it lies and on a copy of it.
#[test]
fn every_tile_that_ends_in_half_a_vector() {
    let mut dice = Dice::new(0);
    for n in [9, 12, 17, 20, 24, 27, 33, 36, 40, 49, 56, 65, 72, 121] {
        for m in 1..=13 {
            let (alpha, beta) = dice.pick(&[(1.0, 0.0), (2.0, -1.0)]);
            let case = Case::batch([2, m, n, 13], [N, dice.pick(&[N, T]), N]).scaled(alpha, beta);
            check_calls(&case.exact().fenced(), &[&F32, &F64], &calls(&[Entry::WriteTo]));
        }
    }
}

/// Each shape of tile, with each remainder of k along the rows of A, and along its columns.
#[test]
#[cfg(target_arch = "aarch64")]
fn every_tile_that_multiplies_by_lane() {
    for n in [2, 3, 4, 5, 6, 8, 10, 12, 15, 16, 20, 32] {
        for m in 1..=8 {
            for (k, a) in [(9, N), (10, N), (11, N), (12, N), (9, T)] {
                let case = Case::batch([1, m, n, k], [a, N, N]).exact().fenced();
                assert_eq!(kernel(&case, Isa::Neon), "tiles", "{case:?}");
                let kinds = if k == 9 { KINDS } else { &[&F32, &F64] };
                check_calls(&case, kinds, &calls(&[Entry::WriteTo]));
            }
        }
    }
}
