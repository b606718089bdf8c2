//! The cases and the reference are batchgemm's. Only what runs them is here.

#![allow(dead_code, reason = "the shared files also serve products that this crate lacks")]

#[path = "../../../../../tests/conformance/harness/array.rs"]
mod array;
#[path = "../../../../../tests/conformance/harness/case.rs"]
mod case;
#[path = "../../../../../tests/conformance/harness/dice.rs"]
mod dice;
#[path = "../../../../../tests/conformance/harness/einsum.rs"]
mod einsum;
mod gpu;
mod kind;
pub mod model;
#[path = "../../../../../tests/conformance/harness/random.rs"]
mod random;
#[path = "../../../../../tests/conformance/harness/reference.rs"]
mod reference;

use std::fmt::Debug;

pub use array::{Array, Form, POISON, Value};
use batchgemm::{BatchRule, Operand};
use batchgemm_cuda::Error;
pub use case::{Case, DENSE, SIZES, Size, Values};
pub use dice::{Dice, for_all};
use einsum::Einsum;
pub use gpu::ON_GPU;
pub use kind::{F64, KINDS, Kind};
use proptest::{prelude::*, sample::select};
pub use random::{Trimmings, input_form, output_form, trimmings};
pub use reference::Expected;

/// A case may ask for guard pages. The model checks every access instead.
#[derive(Clone, Copy, Debug)]
pub enum Placement {
    Heap,
    AfterFence,
    BeforeFence,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Entry {
    Matmul,
    Bmm,
    Baddbmm,
    /// The one that takes several cases.
    GemmBatch,
}

impl Entry {
    fn takes(self, case: &Case) -> bool {
        let Case { a, b, input, .. } = case;
        let is_plain = (case.alpha.re, case.beta.re) == (1.0, 0.0) && input.is_none();
        let are_batches = [a.shape.len(), b.shape.len()] == [3, 3] && a.shape[0] == b.shape[0];
        match self {
            Self::Matmul => is_plain,
            Self::Bmm => is_plain && are_batches,
            Self::Baddbmm => are_batches,
            Self::GemmBatch => input.is_none(),
        }
    }
}

/// The nearest case that the crate can state, which has no bias, scale, ReLU or other batch rule.
fn stated(case: &Case) -> Case {
    let mut case = Case { bias: None, scale: None, relu: false, ..case.clone() };
    if std::mem::take(&mut case.rule) != BatchRule::Broadcast {
        let [m, n, k] = case.matrices().sizes;
        let items = case.a.shape.iter().rev().skip(2).product();
        let batch = Case::batch([items, m, n, k], DENSE).scaled(case.alpha, case.beta);
        return batch.filled(case.values, 0);
    }
    if case.input.is_some() && !Entry::Baddbmm.takes(&case) {
        case.input = None;
        case.out.fill(|| 3.0.into());
    }
    case
}

/// The first operand that has no BLAS arguments, though it is needed.
fn obstacle(case: &Case) -> Option<Operand> {
    let matrices = case.matrices();
    let ([m, n, k], [a, b, c]) = (matrices.sizes, matrices.strides);
    let has_lines = |[count, len]: [usize; 2], [between, along]: [isize; 2]| {
        (len == 1 || along == 1) && (count == 1 || between >= len as isize)
    };
    let reads_factors = k > 0 && case.alpha != Value::ZERO;
    let all = [(Operand::A, [m, k], a), (Operand::B, [k, n], b), (Operand::Output, [m, n], c)];
    let mut needed = all.into_iter().skip(if reads_factors { 0 } else { 2 });
    let found = needed.find(|&(_, [rows, cols], [row, col])| {
        !has_lines([rows, cols], [row, col]) && !has_lines([cols, rows], [col, row])
    });
    found.filter(|_| !case.out.shape.contains(&0)).map(|(operand, ..)| operand)
}

/// One call must compute all `cases`, or else name the first obstacle and write nothing.
#[track_caller]
pub fn check_call(entry: Entry, cases: &[Case], kind: &Kind) {
    let cases: Vec<_> = cases.iter().map(|case| case.held_as(kind)).collect();
    let (outcome, outputs) = (kind.run)(entry, &cases);
    let refusal = outcome.err().map(|error| match error {
        Error::Group { group, cause } => (group, *cause),
        error => (0, error),
    });
    let refusal = refusal.map(|(group, error)| match error {
        Error::Batchgemm(batchgemm::Error::NotBlas { operand, .. }) => (group, operand),
        error => panic!("{}, {entry:?}: {error}\n{cases:#?}", kind.name),
    });
    let due = cases.iter().enumerate().find_map(|(group, case)| Some((group, obstacle(case)?)));
    assert_eq!(refusal, due, "{}, {entry:?}\n{cases:#?}", kind.name);
    for (case, output) in cases.iter().zip(outputs) {
        let untouched = || Case { input: None, ..case.clone().scaled(0.0, 1.0) };
        let expected = match refusal {
            Some(_) => Expected::of(&untouched(), kind),
            None => Expected::of(case, kind),
        };
        if let Some(fault) = expected.fault(&output) {
            panic!("{}, {entry:?}: {fault}\n{case:#?}", kind.name);
        }
    }
}

/// Through the first `most_entries` entry points that can state it.
#[track_caller]
fn check_entries(case: &Case, kinds: &[&Kind], most_entries: usize) {
    let case = [stated(case)];
    let mut entries = vec![Entry::Bmm, Entry::Matmul, Entry::Baddbmm, Entry::GemmBatch];
    entries.retain(|entry| entry.takes(&case[0]));
    assert!(!kinds.is_empty() && !entries.is_empty(), "nothing would be checked of {case:?}");
    for entry in entries.into_iter().take(most_entries) {
        kinds.iter().for_each(|kind| check_call(entry, &case, kind));
    }
}

#[track_caller]
pub fn check(case: &Case) {
    check_entries(case, KINDS, usize::MAX);
}

#[track_caller]
pub fn check_products(case: &Case, kinds: &[&Kind]) {
    check_entries(case, kinds, 1);
}

/// A GPU has other kernels for each kind. The model has not, and is slow.
#[track_caller]
pub fn check_in_turn(case: &Case, turn: usize) {
    check_products(case, if gpu::is_chosen() { KINDS } else { &KINDS[turn % KINDS.len()..][..1] });
}

#[track_caller]
pub fn check_at_every_size(build: impl Fn(Size) -> Case) {
    let first = std::panic::Location::caller().line() as usize;
    (first..).zip(SIZES).for_each(|(turn, size)| check_in_turn(&build(size).exact(), turn));
}

pub fn hold<R: Debug + 'static>(
    cases: u64,
    recipes: BoxedStrategy<R>,
    case: fn(&R) -> Case,
    values: Values,
    most_entries: usize,
) {
    for_all(cases, (recipes, select(KINDS), any::<u64>()), |(recipe, kind, seed)| {
        // The imaginary part of a scalar must not decide what is filled.
        let case = case(&recipe).held_as(kind).filled(values, seed);
        check_entries(&case, &[kind], most_entries);
    });
}
