//! Absurd shapes and strides: each call gives an `Err` or the right answer, and never panics.

use std::collections::HashSet;

use batchgemm::{
    BatchRule, Error, Group, Layout, Plan, Product, Tensor, TensorMut, TensorRef, Transpose,
    gemm_batch_strided_with, gemm_batch_with,
};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::harness::{
    Array, Case, Dice, Entry, Expected, F32, KINDS, Value, calls, elements, engines, for_all,
    values,
};

const BUFFER: usize = 200;
const MOST: usize = isize::MAX as usize;
const HALF_WIDTH: usize = 1 << (usize::BITS / 2);
const HUGE: &[usize] = &[
    HALF_WIDTH / 2,
    HALF_WIDTH,
    HALF_WIDTH + 1,
    MOST / 4,
    MOST / 2 + 1,
    MOST,
    MOST + 1,
    usize::MAX,
];

fn len() -> BoxedStrategy<usize> {
    prop_oneof![2 => Just(0), 3 => Just(1), 6 => 2..5_usize, 2 => select(HUGE)].boxed()
}

fn stride() -> BoxedStrategy<isize> {
    let huge = (select(HUGE), select(&[1, -1]))
        .prop_map(|(size, sign)| (size as isize).wrapping_mul(sign));
    prop_oneof![4 => Just(0), 6 => select(&[1, -1, 2, 4, -4, 5, 16, 20]), 1 => huge].boxed()
}

fn offset() -> BoxedStrategy<usize> {
    prop_oneof![8 => Just(BUFFER / 2), 1 => 0..=BUFFER, 1 => select(HUGE)].boxed()
}

/// A view of a buffer of small numbers, which need not lie in it.
fn array(offset: usize, shape: &[usize], strides: &[isize]) -> Array {
    Array::over((0..BUFFER as i32).map(|index| index * 5 % 7 - 3), offset, shape, strides)
}

/// The product of the lengths that are not zero.
fn volume(shape: &[usize]) -> u128 {
    shape.iter().fold(1, |volume, &len| volume.saturating_mul(len.max(1) as u128))
}

/// Whether the view is one that must be accepted, in arithmetic that cannot overflow.
fn lies_in_its_buffer(Array { data, offset, shape, strides }: &Array) -> bool {
    if shape.len() > 8 || shape.len() != strides.len() || volume(shape) > MOST as u128 {
        return false;
    }
    let spans =
        || shape.iter().zip(strides).map(|(&len, &stride)| (len as i128 - 1) * stride as i128);
    let lowest = || *offset as i128 + spans().map(|span| span.min(0)).sum::<i128>();
    let highest = || *offset as i128 + spans().map(|span| span.max(0)).sum::<i128>();
    shape.contains(&0) || (lowest() >= 0 && highest() < data.len() as i128)
}

fn is_writable(array: &Array) -> bool {
    let few = array.shape.contains(&0) || volume(&array.shape) <= BUFFER as u128;
    lies_in_its_buffer(array) && few && {
        let positions = array.positions();
        positions.len() == HashSet::<usize>::from_iter(positions).len()
    }
}

#[test]
fn constructors_accept_exactly_the_views_that_lie_in_their_slice() {
    let axes = prop_oneof![5 => vec((len(), stride()), 0..4), 1 => vec((len(), stride()), 4..10)];
    for_all(10_000, (axes, offset(), len(), stride()), |(axes, offset, other_len, step)| {
        let (shape, strides): (Vec<_>, Vec<_>) = axes.into_iter().unzip();
        let array = array(offset, &shape, &strides);
        let mut data = Vec::from_iter(0..BUFFER);
        if TensorMut::with_strides(&mut data, offset, &shape, &strides).is_ok() {
            assert!(is_writable(&array));
        }
        let fits = shape.contains(&0) || volume(&shape) <= BUFFER as u128;
        let dense = fits && shape.len() <= 8 && volume(&shape) <= MOST as u128;
        assert_eq!(TensorRef::new(&data, &shape).is_ok(), dense);
        assert_eq!(TensorMut::new(&mut data, &shape).is_ok(), dense);

        let view = TensorRef::with_strides(&data, offset, &shape, &strides);
        assert_eq!(view.is_ok(), lies_in_its_buffer(&array));
        let Ok(view) = view else { return };
        let (longer, reversed) =
            ([&[other_len], &shape[..]].concat(), Vec::from_iter(shape.iter().rev().copied()));
        let rearranged = [
            Ok(view.transposed()),
            view.stepped(0, step),
            view.sliced(0, other_len..),
            view.selected(0, other_len),
            view.broadcast(&longer),
            view.reshaped(&longer),
            view.reshaped(&reversed),
        ];
        for view in rearranged.into_iter().flatten() {
            let offset =
                view.as_ptr().addr().wrapping_sub(data.as_ptr().addr()) / size_of::<usize>();
            assert!(
                lies_in_its_buffer(&self::array(offset, view.shape(), view.strides())),
                "{view:?}"
            );
        }
    });
}

/// The product is one that the reference can follow in a moment.
fn is_quick(case: &Case, terms: &[usize]) -> bool {
    let idle = case.alpha == Value::ZERO || case.out.shape.contains(&0) || terms.contains(&0);
    idle || volume(terms) <= 100
}

#[test]
fn products_of_any_views_are_refused_or_right() {
    let layout = || (offset(), vec(stride(), 4)).boxed();
    let rule =
        select(&[BatchRule::Broadcast, BatchRule::Broadcast, BatchRule::Cyclic, BatchRule::Summed]);
    let lens = [len(), len(), len(), len(), len()];
    let strategy = (lens, [layout(), layout(), layout()], rule, any::<u64>()).boxed();
    for_all(10_000, strategy, |([outer, items, m, n, k], layouts, rule, seed)| {
        let mut dice = Dice::new(seed);
        let batch = [outer, items];
        let batch = &batch[if rule == BatchRule::Broadcast { dice.below(3) } else { 1 }..];
        let out_batch = if rule == BatchRule::Summed { &[] } else { batch };
        let b_batch = dice.pick(&[batch, batch, &[]]);
        let shapes =
            [[batch, &[m, k]].concat(), [b_batch, &[k, n]].concat(), [out_batch, &[m, n]].concat()];
        let [a, b, mut out] =
            [0, 1, 2].map(|i| array(layouts[i].0, &shapes[i], &layouts[i].1[..shapes[i].len()]));
        if dice.below(2) == 0 {
            out = array(0, &out.shape, &[64, 16, 4, 1][4 - out.shape.len()..]);
        }
        let case = Case::new(a, b, out).scaled(dice.pick(&[1.0, 2.0, 0.0]), dice.pick(&[0.0, 1.0]));
        let kind = dice.pick(KINDS);
        let case = case.with_rule(rule).held_as(kind);
        let valid =
            lies_in_its_buffer(&case.a) && lies_in_its_buffer(&case.b) && is_writable(&case.out);
        if valid && !is_quick(&case, &[k, if rule == BatchRule::Summed { items } else { 1 }]) {
            return;
        }
        let mut entries = vec![Entry::WriteTo, Entry::Plan];
        entries.extend(
            (b_batch.is_empty() && (k == 0 || n == 0 || volume(&[k, n]) < 100))
                .then_some(Entry::Packed),
        );
        (kind.run)(&case, &calls(&entries), &mut |call, outcome, actual| match outcome {
            Ok(()) => {
                assert!(valid, "{call:?} took {case:#?}");
                assert_eq!(Expected::of(&case, kind).fault(actual), None, "{call:?}\n{case:#?}");
            }
            Err(error) => {
                // The test for overlap is conservative, so it alone may refuse a valid case.
                assert!(
                    !valid || matches!(error, Error::OverlappingOutput { .. }),
                    "{error}\n{case:#?}"
                );
                assert!(actual == case.out.data, "{call:?} wrote before it refused");
            }
        });
    });
}

#[test]
fn blas_calls_with_any_arguments_are_refused_or_right() {
    let distance = || prop_oneof![1 => 0..4_usize, 8 => select(&[4, 5, 20, 25]), 1 => select(HUGE)];
    let distances = || [distance(), distance(), distance()].boxed();
    let strategy = ([len(), len(), len(), len()], distances(), distances(), any::<[bool; 4]>());
    for_all(
        10_000,
        strategy.boxed(),
        |([items, m, n, k], leading, steps, [by_rows, ta, tb, grouped])| {
            let items = if grouped { 1 } else { items };
            let layout = if by_rows { Layout::RowMajor } else { Layout::ColMajor };
            let [transa, transb] =
                [ta, tb].map(|yes| if yes { Transpose::Yes } else { Transpose::No });
            let mut leads_fit = true;
            let [a, b, out] = [(0, m, k, ta), (1, k, n, tb), (2, m, n, false)].map(
                |(i, rows, cols, transposed)| {
                    let [step, lead] =
                        [steps[i], leading[i]].map(|distance| distance.min(MOST) as isize);
                    let (line, strides) = if by_rows != transposed {
                        (cols, [step, lead, 1])
                    } else {
                        (rows, [step, 1, lead])
                    };
                    leads_fit &= leading[i] >= line.max(1);
                    array(0, &[items, rows, cols], &strides)
                },
            );
            let case = Case::new(a, b, out).scaled(2.0, 3.0);
            let valid = leads_fit
                && lies_in_its_buffer(&case.a)
                && lies_in_its_buffer(&case.b)
                && is_writable(&case.out);
            for options in engines() {
                let [a, b, mut c] = [&case.a, &case.b, &case.out].map(elements::<f32>);
                let ([lda, ldb, ldc], [sa, sb, sc], (alpha, beta)) = (leading, steps, (2.0, 3.0));
                let outcome = if grouped {
                    let (a, b, c) = (&[&a[..]], &[&b[..]], &mut [&mut c[..]]);
                    let group = Group {
                        layout,
                        transa,
                        transb,
                        m,
                        n,
                        k,
                        alpha,
                        a,
                        lda,
                        b,
                        ldb,
                        beta,
                        c,
                        ldc,
                    };
                    gemm_batch_with(options, &mut [group])
                } else {
                    let (ta, tb, c) = (transa, transb, &mut c);
                    gemm_batch_strided_with(
                        options, layout, ta, tb, m, n, k, alpha, &a, lda, sa, &b, ldb, sb, beta, c,
                        ldc, sc, items,
                    )
                };
                match outcome {
                    Ok(()) => {
                        assert!(valid, "{options:?} took it");
                        assert_eq!(
                            Expected::of(&case, &F32).fault(&values(&c)),
                            None,
                            "{options:?}"
                        );
                    }
                    Err(error) => {
                        assert!(
                            !valid || matches!(error, Error::OverlappingOutput { .. }),
                            "{error}"
                        );
                        assert!(values(&c) == case.out.data, "{options:?} wrote before it refused");
                    }
                }
            }
        },
    );
}

fn repeated(shape: &[usize]) -> TensorRef<'static, f32> {
    TensorRef::new(&[1.0], &[]).unwrap().broadcast(shape).unwrap()
}

#[test]
fn products_that_would_never_end_can_still_be_planned() {
    for options in engines() {
        for (m, n) in [(1, 1), (2, 3), (1, 100), (100, 1), (20, 100)] {
            for k in [HALF_WIDTH, MOST / 100] {
                let mut out = Tensor::zeros(&[m, n]).unwrap();
                let product = Product::new(repeated(&[m, k]), repeated(&[k, n])).options(options);
                let plan = Plan::new(product, &out.view_mut()).unwrap();
                assert_eq!(plan.route(), product.route(&out.view_mut()).unwrap());
            }
        }
    }
}

#[cfg(target_pointer_width = "64")]
#[test]
fn an_owned_result_that_is_too_large_is_an_error() {
    use batchgemm::Packed;

    let outer = |m, n| Product::new(repeated(&[m, 1]), repeated(&[1, n])).eval().map(drop);
    // More than any address space, more bytes than `isize` counts, and more elements.
    for (m, n) in [(1 << 30, 1 << 28), (1 << 31, 1 << 31)] {
        let message = format!("cannot allocate a tensor of shape [{m}, {n}]");
        assert_eq!(outer(m, n).unwrap_err().to_string(), message);
        assert_eq!(Tensor::<f32>::zeros(&[m, n]).unwrap_err().to_string(), message);
        assert_eq!(Packed::new(repeated(&[m, n])).unwrap_err().to_string(), message);
    }
    assert!(matches!(outer(1 << 32, 1 << 32), Err(Error::Overflow { .. })));
    assert!(matches!(Packed::new(repeated(&[MOST, 1])), Err(Error::Allocation { .. })));
    assert!(matches!(Packed::new(repeated(&[1, MOST])), Err(Error::Allocation { .. })));
    assert_eq!(outer(0, MOST), Ok(()));
}
