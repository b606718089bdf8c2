//! Bad input: the message names the cause, and nothing has been written.

use batchgemm::{
    BatchRule, Error, Group, Layout,
    Layout::{ColMajor, RowMajor},
    Operand, Options, Packed, Plan, PlanInputs, Product, Tensor, TensorMut, TensorRef, Transpose,
    Transpose::{No, Yes},
    addr, dot, gemm_batch_strided_with, gemm_batch_with,
};

use crate::harness::{
    Array, Call, Case, DENSE, Entry, F32, Form, ISAS, KINDS, Kind, VENDORS, Value, calls,
    check_calls, engines,
};

const VIEW_ENTRIES: [Entry; 3] = [Entry::WriteTo, Entry::Plan, Entry::Matmul];

#[track_caller]
fn says<X>(outcome: Result<X, Error>, message: &str) {
    assert_eq!(outcome.err().map(|error| error.to_string()).as_deref(), Some(message));
}

/// Each call fails with a message that starts with `message`, and leaves the output as it was.
fn calls_refuse(case: &Case, kind: &Kind, calls: &[Call], message: &str) {
    let mut case = case.clone();
    case.out.data.fill(Value::ONE);
    (kind.run)(&case, calls, &mut |call, outcome, actual| {
        let error = outcome.err().unwrap_or_else(|| panic!("{call:?} took {case:#?}")).to_string();
        assert!(error.starts_with(message), "{call:?}: {error:?} is not {message:?}");
        assert!(actual == case.out.data, "{call:?} wrote before it refused {case:#?}");
    });
}

fn refused(case: Case, entries: &[Entry], message: &str) {
    KINDS.iter().for_each(|kind| calls_refuse(&case, kind, &calls(entries), message));
}

fn shaped(a: &[usize], b: &[usize], out: &[usize]) -> Case {
    Case::shaped([a, b, out], DENSE)
}

#[test]
fn shapes_that_do_not_fit() {
    let message = "axis 0 of B, of shape [4, 5], does not match A, of shape [2, 3]";
    let entries =
        [Entry::WriteTo, Entry::Eval, Entry::Plan, Entry::Packed, Entry::Matmul, Entry::Addmm];
    refused(shaped(&[2, 3], &[4, 5], &[2, 5]), &entries, message);
    let message = "axis 0 of B, of shape [4], does not match A, of shape [3]";
    refused(shaped(&[3], &[4], &[]), &[Entry::WriteTo, Entry::Dot], message);
    let message = "axis 1 of B, of shape [1, 3, 4, 5], does not match A, of shape [2, 3, 4]";
    refused(shaped(&[2, 3, 4], &[1, 3, 4, 5], &[1, 3, 3, 5]), &VIEW_ENTRIES, message);
    // The depth never broadcasts, and an empty batch excuses nothing.
    refused(shaped(&[2, 1], &[3, 2], &[2, 2]), &VIEW_ENTRIES, "axis 0 of B");
    refused(shaped(&[0, 2, 3], &[0, 4, 2], &[0, 2, 2]), &VIEW_ENTRIES, "axis 1 of B");
}

#[test]
fn an_output_of_another_shape() {
    let message = "axis 1 of the output C, of shape [2, 5], does not fit shape [2, 4]";
    refused(shaped(&[2, 3], &[3, 4], &[2, 5]), &VIEW_ENTRIES, message);
    for out in [&[8][..], &[1, 2, 4], &[2, 4, 1], &[4, 2], &[]] {
        refused(shaped(&[2, 3], &[3, 4], out), &VIEW_ENTRIES, "axis ");
    }
}

#[test]
fn addends_that_do_not_broadcast_to_the_output() {
    let case = || shaped(&[2, 3], &[3, 4], &[2, 4]);
    let message = "axis 0 of the bias, of shape [2], does not fit shape [2, 4]";
    refused(
        case().with_bias(&[2], Form::Dense),
        &[Entry::WriteTo, Entry::Plan, Entry::Affine],
        message,
    );
    // Even with beta zero, when it would not be read.
    let message = "axis 0 of the input, of shape [3, 2, 4], does not fit shape [2, 4]";
    refused(case().with_input(&[3, 2, 4], Form::Dense), &[Entry::Eval, Entry::Addmm], message);
}

#[test]
fn ranks_that_an_entry_point_does_not_take() {
    let message = "A has shape [], but its rank must be from 1 to 8";
    refused(shaped(&[], &[2], &[2]), &VIEW_ENTRIES, message);
    let batched = [Entry::Bmm, Entry::Baddbmm, Entry::Addbmm];
    let message = "B has shape [3, 4], but its rank must be 3";
    refused(shaped(&[5, 2, 3], &[3, 4], &[5, 2, 4]), &batched, message);
    let message = "axis 0 of B, of shape [1, 3, 4], does not match A, of shape [5, 2, 3]";
    refused(shaped(&[5, 2, 3], &[1, 3, 4], &[5, 2, 4]), &batched, message);
    let message = "A has shape [1, 2, 3], but its rank must be 2";
    refused(shaped(&[1, 2, 3], &[3], &[1, 2]), &[Entry::Addmm, Entry::Addmv], message);
    let message = "B has shape [1, 3, 4], but its rank must be 2";
    refused(shaped(&[2, 3], &[1, 3, 4], &[1, 2, 4]), &[Entry::Packed], message);
    for rule in [BatchRule::Cyclic, BatchRule::Summed] {
        let case = shaped(&[1, 1, 2, 3], &[3, 4], &[2, 4]).with_rule(rule);
        let message = "A has shape [1, 1, 2, 3], but its rank must be from 2 to 3";
        refused(case, &[Entry::WriteTo], message);
    }

    let (row, mut out) =
        (TensorRef::new(&[1, 2], &[1, 2]).unwrap(), Tensor::zeros(&[2, 2]).unwrap());
    says(dot(row, row), "A has shape [1, 2], but its rank must be 1");
    let vector = row.selected(0, 0).unwrap();
    says(
        addr(None, vector, row, 0, 1, out.view_mut()),
        "B has shape [1, 2], but its rank must be 1",
    );
    assert_eq!(out.as_slice(), [0; 4]);
}

#[test]
fn batches_that_a_rule_cannot_pair() {
    let case = shaped(&[0, 2, 2], &[3, 2, 2], &[3, 2, 2]).with_rule(BatchRule::Cyclic);
    refused(case, &[Entry::WriteTo], "axis 0 of B");
    let case = shaped(&[2, 2, 2], &[4, 2, 2], &[2, 2]).with_rule(BatchRule::Summed);
    refused(case, &[Entry::WriteTo], "axis 0 of B");
}

#[test]
fn an_output_that_overlaps_itself() {
    let overlapping = |len: usize, strides: [isize; 3]| Case {
        out: Array::strided(&[2, len, len], &strides),
        ..Case::batch([2, len, len, len], DENSE)
    };
    let entries = [Entry::WriteTo, Entry::Plan, Entry::Bmm, Entry::BlasStrided];
    let message = "the output overlaps itself on axis 0: shape [2, 2, 2], strides [0, 2, 1]";
    refused(overlapping(2, [0, 2, 1]), &entries, message);
    let message = "the output overlaps itself on axis 1: shape [2, 2, 2], strides [2, 2, 1]";
    refused(overlapping(2, [2, 2, 1]), &entries, message);
    // By a single element, too.
    for strides in [[0, 40, 1], [40, 40, 1], [1599, 40, 1], [39, 80, 1]] {
        refused(overlapping(40, strides), &entries, "the output overlaps itself");
    }
    for strides in [[-1599, 40, 1], [1600, 39, -1], [1600, 40, 0]] {
        refused(overlapping(40, strides), &entries[..3], "the output overlaps itself");
    }
}

#[test]
fn views_that_leave_their_slice() {
    let data = [0.0_f32; 6];
    let view = |offset, shape: &[usize], strides: &[isize]| {
        let shared = TensorRef::with_strides(&data, offset, shape, strides).map(drop);
        assert_eq!(
            TensorMut::with_strides(&mut data.clone(), offset, shape, strides).map(drop),
            shared
        );
        shared
    };
    says(view(1, &[2, 3], &[3, 1]), "the view needs 7 elements, but its slice has 6");
    says(
        view(2, &[2, 3], &[-3, 1]),
        "negative strides reach 3 elements back from offset 2, out of the slice",
    );
    says(
        view(0, &[2, 3], &[1]),
        "shape [2, 3] needs one stride for each axis, but has strides [1]",
    );
    says(view(0, &[3], &[isize::MAX]), "the extent of the view, of shape [3], overflows isize");
    let message = "the view has shape [1, 1, 1, 1, 1, 1, 1, 1, 1], but its rank must be at most 8";
    says(view(0, &[1; 9], &[1; 9]), message);
    says(TensorRef::new(&data, &[1; 9]), message);
    let error = TensorMut::new(&mut [0; 5], &[2, 3]).unwrap_err();
    assert!(matches!(
        error,
        Error::BufferTooShort { operand: Operand::View, needed: 6, len: 5, .. }
    ));
}

#[test]
fn rearrangements_that_make_no_sense() {
    let view = TensorRef::new(&[0; 6], &[2, 3]).unwrap();
    says(view.permuted(&[1, 1]), "[1, 1] is not a permutation of the axes of shape [2, 3]");
    says(view.sliced(2, ..), "shape [2, 3] has no axis 2");
    says(view.sliced(1, 1..4), "1..4 is not within axis 1 of shape [2, 3]");
    says(view.selected(0, 2), "2..3 is not within axis 0 of shape [2, 3]");
    says(view.stepped(1, 0), "the step along axis 1 is zero");
    says(
        view.transposed().reshaped(&[6]),
        "shape [3, 2] with strides [1, 3] cannot be viewed as shape [6]",
    );
    says(view.broadcast(&[4, 3]), "axis 0 of the view, of shape [2, 3], does not fit shape [4, 3]");
}

/// Two items with m, n and k of 2, 3 and 4, each of which needs its slice to the last element.
fn strided_call(
    (layout, transa, transb): (Layout, Transpose, Transpose),
    [lda, ldb, ldc]: [usize; 3],
    lens: [usize; 3],
) -> Result<(), Error> {
    let outcomes = engines().into_iter().map(|options| {
        let [a, b, mut c] = lens.map(|len| vec![1.0_f32; len]);
        let outcome = gemm_batch_strided_with(
            options, layout, transa, transb, 2, 3, 4, 1.0, &a, lda, 8, &b, ldb, 12, 0.0, &mut c,
            ldc, 6, 2,
        );
        assert_eq!(c, vec![if outcome.is_ok() { 4.0 } else { 1.0 }; lens[2]]);
        outcome
    });
    outcomes
        .reduce(|first, other| if first == other { first } else { panic!("{first:?}, {other:?}") })
        .unwrap()
}

#[test]
fn blas_arguments_that_are_one_too_small() {
    let least = [
        ((RowMajor, No, No), [4, 3, 3]),
        ((RowMajor, Yes, Yes), [2, 4, 3]),
        ((ColMajor, No, Yes), [2, 3, 2]),
        ((ColMajor, Yes, No), [4, 4, 2]),
    ];
    let lens = [16, 24, 12];
    for (storage, leading) in least {
        strided_call(storage, leading, lens).unwrap();
        for (operand, name) in ["A", "B", "the output C"].into_iter().enumerate() {
            let less = |mut numbers: [usize; 3]| {
                numbers[operand] -= 1;
                numbers
            };
            let (least, len) = (leading[operand], lens[operand]);
            let message = format!(
                "the leading dimension of {name} is {}, but must be at least {least}",
                least - 1
            );
            says(strided_call(storage, less(leading), lens), &message);
            let message = format!("{name} needs {len} elements, but its slice has {}", len - 1);
            says(strided_call(storage, leading, less(lens)), &message);
        }
    }
}

#[test]
fn a_fault_in_the_last_group_leaves_the_first_unwritten() {
    let (whole, short) = (&[1.0_f32; 4][..], &[1.0_f32; 3][..]);
    let faults: [(&[&[f32]], usize, &str); 3] = [
        (&[whole, short], 2, "group 1, item 1: B needs 4 elements, but its slice has 3"),
        (
            &[whole],
            2,
            "group 1: the lists hold 2 A, 1 B and 2 C matrices, but must be equally long",
        ),
        (&[whole, whole], 0, "group 1: the leading dimension of B is 0, but must be at least 2"),
    ];
    for options in engines() {
        for (b, ldb, message) in faults {
            let mut outputs = [[-1.0; 4]; 3];
            let [first, second, third] = &mut outputs;
            #[rustfmt::skip]
            let outcome = gemm_batch_with(options, &mut [
                Group {
                    layout: RowMajor, transa: No, transb: No, m: 2, n: 2, k: 2, alpha: 1.0,
                    a: &[whole], lda: 2, b: &[whole], ldb: 2, beta: 0.0, c: &mut [first], ldc: 2,
                },
                Group {
                    layout: RowMajor, transa: No, transb: No, m: 2, n: 2, k: 2, alpha: 1.0,
                    a: &[whole, whole], lda: 2, b, ldb, beta: 0.0, c: &mut [second, third], ldc: 2,
                },
            ]);
            says(outcome, message);
            assert_eq!(outputs, [[-1.0; 4]; 3]);
        }
    }
}

#[test]
fn slices_that_do_not_suit_a_plan() {
    let (data, mut c) = ([1.0_f32; 5], [-1.0; 4]);
    let view = TensorRef::new(&data, &[2, 2]).unwrap();
    let shifted = TensorRef::with_strides(&data, 1, &[2, 2], &[2, 1]).unwrap();
    let plan = |product| Plan::new(product, &Tensor::zeros(&[2, 2]).unwrap().view_mut()).unwrap();

    let plain = plan(Product::new(view, shifted));
    says(plain.run(&data[..3], &data, &mut c), "A needs 4 elements, but its slice has 3");
    says(plain.run(&data, &data[..4], &mut c), "B needs 5 elements, but its slice has 4");
    says(
        plain.run(&data, &data, &mut c[..3]),
        "the output C needs 4 elements, but its slice has 3",
    );
    let factors = PlanInputs::new(&data).b(&data);
    says(plain.run_with(PlanInputs::new(&data), &mut c), "the plan needs a slice for B");
    says(plain.run_with(factors.bias(&data), &mut c), "the plan takes no slice for the bias");
    says(plain.run_with(factors.input(&data), &mut c), "the plan takes no slice for the input");

    let full = plan(Product::new(view, view).input(view).bias(shifted));
    says(full.run_with(factors.bias(&data), &mut c), "the plan needs a slice for the input");
    says(full.run_with(factors.input(&data), &mut c), "the plan needs a slice for the bias");
    let short_bias = factors.input(&data).bias(&data[..4]);
    says(full.run_with(short_bias, &mut c), "the bias needs 5 elements, but its slice has 4");

    let packed = Packed::new(view).unwrap();
    says(
        plan(Product::new(view, &packed)).run(&data, &data, &mut c),
        "the plan takes no slice for B",
    );
    assert_eq!(c, [-1.0; 4]);
}

#[test]
fn a_new_tensor_has_nothing_for_beta_to_scale() {
    let case = shaped(&[2, 2], &[2, 2], &[2, 2]).scaled(1.0, 1.0);
    refused(
        case,
        &[Entry::Eval],
        "beta is not zero, but a new tensor has no input for it to scale",
    );
}

#[cfg(feature = "complex")]
#[test]
fn relu_of_complex_elements() {
    let case = shaped(&[2, 2], &[2, 2], &[2, 2]).with_relu();
    for kind in KINDS.iter().filter(|kind| kind.is_complex()) {
        let calls = calls(&[Entry::WriteTo, Entry::Eval, Entry::Plan]);
        calls_refuse(&case, kind, &calls, "ReLU is not defined for complex elements");
    }
}

#[test]
fn what_is_not_available_is_refused_except_by_the_raw_entry_point() {
    let isas = ISAS.into_iter().filter(|isa| !isa.is_available());
    let isas = isas
        .map(|isa| (Options::new().isa(isa), format!("instruction set {isa} is not available")));
    let vendors = VENDORS.into_iter().filter(|vendor| !vendor.is_available());
    let vendors = vendors.map(|vendor| {
        (Options::new().backend(vendor), format!("backend {vendor} is not available: "))
    });
    let case = shaped(&[9, 7], &[7, 20], &[9, 20]).exact();
    for (options, message) in isas.chain(vendors) {
        let calls = Entry::WITH_OPTIONS.map(|entry| Call { entry, options });
        let (raw, safe): (Vec<_>, Vec<_>) = calls.into_iter().partition(|call| call.entry.is_raw());
        calls_refuse(&case, &F32, &safe, &message);
        check_calls(&case, &[&F32], &raw);
    }
}
