//! What is particular to each entry point.

use std::{mem::MaybeUninit, ptr, thread};

use batchgemm::{
    Backend, BatchRule, Group,
    Layout::{ColMajor, RowMajor},
    Options, Packed, Plan, Product, Tensor, TensorMut, TensorRef,
    Transpose::{No, Yes},
    gemm_batch_with, raw,
};

use crate::harness::{
    Array, Blas, Case, DENSE, Dice, Entry, Expected, F32, F64, Form, ISAS, Kind, SIZES, Sample,
    Value, Values, calls, check, check_at_every_size, check_calls, elements, engines, entries_for,
    kinds_in_turn, native_engines, values,
};

const P: [f32; 4] = [1.0, 2.0, 3.0, 4.0];
const Q: [f32; 4] = [5.0, 6.0, 7.0, 8.0];
const PQ: [f32; 4] = [19.0, 22.0, 43.0, 50.0];
const QP: [f32; 4] = [23.0, 34.0, 31.0, 46.0];

fn square(elements: &[f32]) -> TensorRef<'_, f32> {
    TensorRef::new(elements, &[2, 2]).unwrap()
}

/// [`check`], for a case that `entry` must be able to state.
#[track_caller]
fn check_including(entry: Entry, case: Case) {
    let case = case.exact();
    assert!(entries_for(&case).contains(&entry), "{entry:?} does not take {case:#?}");
    check(&case);
}

#[test]
fn blas_takes_both_layouts_and_every_transpose() {
    let ways = [(Form::Padded, false), (Form::PaddedTransposed, false)];
    for (out, other) in [(ways[0].0, ways[1].0), (ways[1].0, ways[0].0)] {
        let ways = [ways[0], ways[1], (other, true)];
        for ((a, conjugate_a), (b, conjugate_b)) in
            ways.into_iter().flat_map(|a| ways.map(|b| (a, b)))
        {
            for (entry, size) in
                [(Entry::BlasStrided, [3, 2, 3, 4]), (Entry::BlasGrouped, [2, 13, 19, 11])]
            {
                let case = Case::batch(size, [a, b, out]);
                let case = case.scaled(Value::new(2.0, -1.0), Value::new(-3.0, 2.0));
                check_including(entry, Case { conjugate: [conjugate_a, conjugate_b], ..case });
            }
        }
    }
}

/// The functions named for one type pass each argument to its place.
macro_rules! typed_names {
    ($test:ident, $type:ty, $single:ident, $grouped:ident, $strided:ident) => {
        #[test]
        fn $test() {
            let of = |numbers: &[i32]| elements::<$type>(&Array::dense(&[], numbers.iter().copied()));
            let (alpha, beta) = (of(&[2])[0], of(&[10])[0]);
            // Column-major, with gaps: A is [[1], [2]], stored transposed, and B is [[3, 4, 5]].
            let (a, b) = (of(&[1, 0, 2, 7, 0, 8]), of(&[3, 0, 0, 4, 0, 0, 5]));
            let before = of(&[1; 22]);
            let first = of(&[16, 22, 1, 1, 18, 26, 1, 1, 20, 30, 1]);
            let second = of(&[52, 58, 1, 1, 66, 74, 1, 1, 80, 90, 1]);

            let mut c = before.clone();
            batchgemm::$single(ColMajor, Yes, No, 2, 3, 1, alpha, &a, 2, &b, 3, beta, &mut c, 4).unwrap();
            assert_eq!(c, [&first, &before[11..]].concat());

            let mut c = before.clone();
            batchgemm::$strided(ColMajor, Yes, No, 2, 3, 1, alpha, &a, 2, 3, &b, 3, 0, beta, &mut c, 4, 11, 2).unwrap();
            assert_eq!(c, [&first[..], &second].concat());

            let mut c = before.clone();
            let (low, high) = c.split_at_mut(11);
            #[rustfmt::skip]
            batchgemm::$grouped(&mut [Group {
                layout: ColMajor, transa: Yes, transb: No, m: 2, n: 3, k: 1, alpha,
                a: &[&a, &a[3..]], lda: 2, b: &[&b, &b], ldb: 3, beta, c: &mut [high, low], ldc: 4,
            }]).unwrap();
            assert_eq!(c, [second, first].concat());
        }
    };
}

typed_names!(the_names_for_f32, f32, sgemm, sgemm_batch, sgemm_batch_strided);
typed_names!(the_names_for_f64, f64, dgemm, dgemm_batch, dgemm_batch_strided);
#[cfg(feature = "complex")]
typed_names!(the_names_for_c32, num_complex::Complex32, cgemm, cgemm_batch, cgemm_batch_strided);
#[cfg(feature = "complex")]
typed_names!(the_names_for_c64, num_complex::Complex64, zgemm, zgemm_batch, zgemm_batch_strided);

#[test]
fn several_groups_with_an_empty_one() {
    for options in engines() {
        let (mut pq, mut qp, mut dot) = ([f32::NAN; 4], [f32::NAN; 4], [10.0]);
        #[rustfmt::skip]
        gemm_batch_with(options, &mut [
            Group {
                layout: RowMajor, transa: No, transb: No, m: 2, n: 2, k: 2, alpha: 1.0,
                a: &[&P, &Q], lda: 2, b: &[&Q, &P], ldb: 2, beta: 0.0, c: &mut [&mut pq, &mut qp], ldc: 2,
            },
            Group {
                layout: RowMajor, transa: No, transb: No, m: 9, n: 9, k: 9, alpha: 1.0,
                a: &[], lda: 9, b: &[], ldb: 9, beta: 0.0, c: &mut [], ldc: 9,
            },
            Group {
                layout: RowMajor, transa: No, transb: No, m: 1, n: 1, k: 3, alpha: 2.0,
                a: &[&[1.0, 2.0, 3.0]], lda: 3, b: &[&[4.0, 5.0, 6.0]], ldb: 1, beta: 1.0, c: &mut [&mut dot], ldc: 1,
            },
        ]).unwrap();
        assert_eq!((pq, qp, dot), (PQ, QP, [74.0]), "{options:?}");
        gemm_batch_with::<f32>(options, &mut []).unwrap();
    }
}

/// The outputs of one call, of which each case is a group.
pub fn as_groups<T: Sample>(cases: &[Case], options: Options) -> Vec<Vec<Value>> {
    let arguments: Vec<Blas> = cases.iter().map(|case| Blas::new(case).unwrap()).collect();
    let load = |case: &Case| [&case.a, &case.b, &case.out].map(elements::<T>);
    let mut buffers: Vec<_> = cases.iter().map(load).collect();
    let mut lists: Vec<_> =
        arguments.iter().zip(&mut buffers).map(|(blas, [a, b, c])| blas.lists([a, b], c)).collect();
    let mut groups = Vec::new();
    for ((case, blas), lists) in cases.iter().zip(&arguments).zip(&mut lists) {
        groups.push(blas.group([T::scalar(case.alpha), T::scalar(case.beta)], lists));
    }
    gemm_batch_with(options, &mut groups).unwrap();
    buffers.iter().map(|[.., c]| values(c)).collect()
}

/// One call whose groups differ in everything, a few of them large enough to be split.
fn mixed_groups<T: Sample>(kind: &Kind) {
    let mut dice = Dice::new(0);
    let group = |index: u64| {
        let lens: &[usize] =
            if index % 50 == 7 { &[90, 130] } else { &[0, 1, 2, 3, 4, 4, 8, 17, 30] };
        let size = [dice.below(5), dice.pick(lens), dice.pick(lens), dice.pick(lens)];
        let forms = [(); 3].map(|()| dice.pick(&[Form::Dense, Form::Transposed, Form::Padded]));
        let case = Case::batch(size, forms)
            .scaled(dice.pick(&[0.0, 1.0, 1.0, -2.0]), dice.pick(&[0.0, 1.0, 3.0]));
        case.filled(Values::Exact, index).held_as(kind)
    };
    let cases: Vec<Case> = (0..150).map(group).collect();
    let expected: Vec<Expected> = cases.iter().map(|case| Expected::of(case, kind)).collect();
    for options in engines() {
        for (index, actual) in as_groups::<T>(&cases, options).iter().enumerate() {
            assert_eq!(expected[index].fault(actual), None, "{options:?}\n{:#?}", cases[index]);
        }
    }
}

#[test]
fn each_group_keeps_its_own_arguments() {
    mixed_groups::<f32>(&F32);
    mixed_groups::<f64>(&F64);
}

#[test]
fn the_named_functions_compute_their_products() {
    for [m, n, k] in [[2, 3, 4], [19, 35, 21]] {
        let forms = [Form::Padded, Form::Transposed, Form::Scrambled(3)];
        let shaped = |a: &[usize], b: &[usize], out: &[usize]| Case::shaped([a, b, out], forms);
        let batch = || Case::batch([3, m, n, k], forms);
        check_including(Entry::Bmm, batch());
        check_including(Entry::Dot, shaped(&[k], &[k], &[]));
        check_including(Entry::Matmul, shaped(&[k], &[2, 3, k, n], &[2, 3, n]));
        check_including(Entry::Matmul, shaped(&[2, 3, m, k], &[k], &[2, 3, m]));
        for bias in [&[n][..], &[3, 1, n]] {
            check_including(Entry::Affine, batch().with_bias(bias, Form::Dense).with_relu());
        }
        let adding = [
            (Entry::Baddbmm, batch()),
            (Entry::Addbmm, shaped(&[3, m, k], &[3, k, n], &[m, n]).with_rule(BatchRule::Summed)),
            (Entry::Addmm, shaped(&[m, k], &[k, n], &[m, n])),
            (Entry::Addmv, shaped(&[m, k], &[k], &[m])),
            (Entry::Addr, shaped(&[m, 1], &[1, n], &[m, n])),
        ];
        for (entry, case) in adding {
            let (case, shape) = (case.clone().scaled(2.0, -3.0), case.out.shape);
            check_including(entry, case.clone().with_input(&shape[1..], Form::Dense));
            check_including(entry, case);
        }
    }
}

#[test]
fn beta_defaults_to_one_with_an_input_and_to_zero_without() {
    let (product, mut c) = (Product::new(square(&P), square(&Q)), [f32::NAN; 4]);
    product.write_to(TensorMut::new(&mut c, &[2, 2]).unwrap()).unwrap();
    assert_eq!(c, PQ);
    assert_eq!(product.input(square(&P)).eval().unwrap().as_slice(), [20.0, 24.0, 46.0, 54.0]);
}

#[test]
fn arm_compute_librarys_four_batch_rules_are_broadcasts() {
    let ([w, d], [m, n, k]) = ([3, 4], [5, 18, 7]);
    for b in [&[k, n][..], &[d, k, n], &[w, 1, k, n], &[w, d, k, n]] {
        check(&Case::shaped([&[w, d, m, k], b, &[w, d, m, n]], DENSE).exact());
    }
    // With scalars for matrices, the results show which B each item took.
    let ones = TensorRef::new(&[1; 6], &[2, 3, 1, 1]).unwrap();
    let taken = |shape: &[usize]| {
        let b = TensorRef::new(&[1, 2, 3, 4, 5, 6], shape).unwrap();
        Product::new(ones, b).eval().unwrap().into_vec()
    };
    assert_eq!(taken(&[1, 1]), [1, 1, 1, 1, 1, 1]);
    assert_eq!(taken(&[3, 1, 1]), [1, 2, 3, 1, 2, 3]);
    assert_eq!(taken(&[2, 1, 1, 1]), [1, 1, 1, 2, 2, 2]);
    assert_eq!(taken(&[2, 3, 1, 1]), [1, 2, 3, 4, 5, 6]);
}

#[test]
fn under_the_cyclic_rule_the_shorter_batch_starts_over() {
    for (a, b) in [(6, 3), (3, 6), (7, 3), (2, 9), (4, 4), (1, 5), (5, 1), (19, 18)] {
        for [m, n, k] in [[2, 2, 2], [5, 11, 7]] {
            let case = Case::shaped([&[a, m, k], &[b, k, n], &[a.max(b), m, n]], DENSE);
            check(&case.with_rule(BatchRule::Cyclic).scaled(2.0, 1.0).exact().fenced());
        }
    }
}

#[test]
fn under_the_summed_rule_all_items_go_into_one_matrix() {
    for (a, b) in [(5, 5), (1, 4), (4, 1), (1, 1)] {
        // With A transposed, the batch continues the depth: a weight gradient.
        for form in [Form::Dense, Form::Transposed] {
            let case =
                Case::shaped([&[a, 5, 7], &[b, 7, 19], &[5, 19]], [form, Form::Dense, Form::Dense]);
            check(&case.with_rule(BatchRule::Summed).scaled(2.0, 3.0).exact().fenced());
        }
    }
}

#[test]
fn packed_weights_serve_every_size_and_output() {
    for (turn, size) in SIZES.into_iter().enumerate() {
        let b = [Form::Dense, Form::Transposed, Form::Scrambled(turn as u64)][turn % 3];
        let out = [Form::Dense, Form::Transposed][turn % 2];
        let case = Case::layer(size, [Form::Dense, b, out]).with_bias(&size[2..3], Form::Dense);
        check_calls(&case.exact(), &kinds_in_turn(turn), &calls(&[Entry::PackedPlan]));
    }
}

#[test]
fn packed_weights_of_any_type_keep_their_instruction_set() {
    fn check<T: Sample>() {
        let values =
            Vec::from_iter((0..70 * 70).map(|index| T::from_value(f64::from(index % 3).into())));
        let a = TensorRef::new(&values, &[70, 70]).unwrap();
        for packing in native_engines() {
            let (plain, packed) =
                (Product::new(a, a).options(packing), Packed::new_with(packing, a));
            let (mut expected, packed) = (plain.eval().unwrap(), packed.unwrap());
            let isa = plain.route(&expected.view_mut()).unwrap().isa();
            for options in engines() {
                let product = Product::new(a, &packed).options(options);
                let route = product.route(&expected.view_mut()).unwrap();
                assert_eq!((route.backend(), route.isa()), (Backend::Native, isa), "{options:?}");
                assert!(product.eval().unwrap().as_slice() == expected.as_slice(), "{options:?}");
            }
        }
    }
    check::<f32>();
    check::<i8>();
    #[cfg(feature = "half")]
    check::<half::f16>();
    #[cfg(feature = "complex")]
    check::<num_complex::Complex32>();
}

#[test]
fn packed_weights_are_a_copy_that_any_options_can_use() {
    for packing in engines() {
        let mut weights = Q;
        let packed = Packed::new_with(packing, square(&weights)).unwrap().clone();
        weights.fill(f32::NAN);
        assert_eq!(packed.shape(), [2, 2]);
        for options in engines() {
            let result = Product::new(square(&P), &packed).options(options).eval().unwrap();
            assert_eq!(result.as_slice(), PQ, "packed with {packing:?}, run with {options:?}");
        }
    }
}

#[test]
#[cfg_attr(target_family = "wasm", ignore = "there are no threads")]
fn a_plan_outlives_its_views_and_runs_on_new_data_from_any_thread() {
    fn shareable<X: Send + Sync + Clone + 'static>(value: X) -> X {
        value
    }
    for options in engines() {
        let plan = {
            let (nans, mut out) = (vec![f32::NAN; 4], Tensor::zeros(&[2, 2]).unwrap());
            let product = Product::new(square(&nans), square(&nans)).options(options);
            shareable(Plan::new(product, &out.view_mut()).unwrap())
        };
        thread::scope(|scope| {
            for (a, b, expected) in [(P, Q, PQ), (Q, P, QP)].repeat(2) {
                let plan = &plan;
                scope.spawn(move || {
                    let mut c = [-1.0; 5];
                    plan.run(&a, &b, &mut c).unwrap();
                    assert_eq!((&c[..4], c[4]), (&expected[..], -1.0), "{options:?}");
                });
            }
        });
    }
    shareable(Packed::new(square(&Q)).unwrap());
}

#[test]
fn a_route_names_what_was_asked_for() {
    let mut out = Tensor::zeros(&[2, 2]).unwrap();
    for isa in ISAS.into_iter().filter(|isa| isa.is_available()) {
        let options = Options::new().backend(Backend::Native).isa(isa);
        let product = Product::new(square(&P), square(&Q)).options(options);
        let route = product.route(&out.view_mut()).unwrap();
        assert_eq!((route.backend(), route.isa()), (Backend::Native, Some(isa)));
        assert_eq!(route.to_string(), format!("native ({isa}): {}", route.kernel()));
        assert_eq!(Plan::new(product, &out.view_mut()).unwrap().route(), route);
    }
    assert_eq!(out.as_slice(), [0.0; 4]);
}

#[test]
fn the_raw_entry_point_fills_uninitialised_memory() {
    for [items, m, n, k] in [[5, 2, 2, 2], [2, 13, 21, 0], [2, 13, 21, 400], [2, 1, 70, 9]] {
        let (a, b) = (vec![2.0_f64; m * k], vec![3.0; k * n]);
        let product = raw::Gemm::new(m, n, k, [k as isize, 1], [n as isize, 1], [n as isize, 1]);
        for options in engines() {
            let mut c = vec![MaybeUninit::<f64>::uninit(); items * m * n];
            let out = (c.as_mut_ptr().cast(), (m * n) as isize);
            // SAFETY: the buffers hold the row-major matrices, and with beta zero all of C is
            // written and none of it read.
            let c: Vec<f64> = unsafe {
                product.run_strided(options, (a.as_ptr(), 0), (b.as_ptr(), 0), out, items);
                c.iter().map(|element| element.assume_init()).collect()
            };
            assert_eq!(c, vec![6.0 * k as f64; items * m * n], "{options:?}");
        }
    }
}

#[test]
fn the_raw_entry_point_follows_no_pointer_that_it_does_not_need() {
    let gemm = |m, n, k| raw::Gemm::<f32>::new(m, n, k, [40, 1], [40, 1], [40, 1]).beta(2.0);
    let (null, null_mut) = (ptr::null(), ptr::null_mut());
    for options in engines() {
        let mut c = [1.0; 1600];
        // SAFETY: C holds 40 by 40 elements; every other matrix is empty or, with alpha zero,
        // unread.
        unsafe {
            gemm(40, 40, 40).alpha(0.0).run(options, null, null, c.as_mut_ptr());
            gemm(40, 40, 0).run(options, null, null, c.as_mut_ptr());
            gemm(0, 0, 40).run(options, null, null, null_mut);
            gemm(40, 40, 40).run_strided(options, (null, 1), (null, 1), (null_mut, 1600), 0);
            let empty = raw::Group::new(gemm(40, 40, 40), ptr::null(), ptr::null(), ptr::null(), 0);
            raw::gemm_batch(options, &[empty]);
        }
        assert_eq!(c, [4.0; 1600], "{options:?}");
    }
}

#[test]
fn the_raw_entry_point_conjugates_without_transposing() {
    for conjugate in [[true, false], [false, true], [true, true]] {
        for size in [[3, 2, 2, 2], [2, 1, 19, 30], [2, 9, 7, 5]] {
            let case = Case::batch(size, [Form::Dense, Form::Scrambled(2), Form::Transposed]);
            check_including(Entry::RawStrided, Case { conjugate, ..case.scaled(Value::I, 1.0) });
        }
    }
    check_at_every_size(|size| Case { conjugate: [true, false], ..Case::batch(size, DENSE) });
}
