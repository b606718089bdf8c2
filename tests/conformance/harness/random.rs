//! What the properties of products, contractions and chains have in common.

use std::fmt::Debug;

use proptest::{option, prelude::*, sample::select};

use super::{
    Array, Call, Case, Dice, Form, KINDS, Placement, Value, Values, calls, check_calls,
    entries_for, for_all,
};

/// An input, a bias or a scale: its form, the output's axes that it repeats along as bits, and how many
/// leading axes it lacks.
type Addend = (Form, u8, usize);

/// All of a case but its factors and its output.
#[derive(Clone, Copy, Debug)]
pub struct Trimmings {
    addends: [Option<Addend>; 3],
    scalars: (Value, Value),
    relu: bool,
    conjugate: [bool; 3],
}

impl Trimmings {
    pub fn on(&self, case: Case) -> Case {
        let addend = |(form, repeats, lacks): Addend| {
            let len =
                |(axis, &len): (usize, &usize)| if repeats >> axis & 1 == 1 { 1 } else { len };
            let shape: Vec<_> = case.out.shape.iter().enumerate().map(len).skip(lacks).collect();
            Array::formed(&shape, form)
        };
        let [input, bias, scale] = self.addends.map(|it| it.map(addend));
        let (Self { scalars: (alpha, beta), relu, .. }, [a, b, conjugate_c]) =
            (*self, self.conjugate);
        Case { input, bias, scale, alpha, beta, relu, conjugate: [a, b], conjugate_c, ..case }
    }
}

pub fn trimmings() -> BoxedStrategy<Trimmings> {
    let addend = || {
        let repeats = prop_oneof![Just(0), any::<u8>()];
        option::weighted(0.2, (input_form(), repeats, 0..4_usize)).boxed()
    };
    let rarely = || prop::bool::weighted(0.15);
    ([addend(), addend(), addend()], scalars(), rarely(), [rarely(), rarely(), rarely()])
        .prop_map(|(addends, scalars, relu, conjugate)| Trimmings {
            addends,
            scalars,
            relu,
            conjugate,
        })
        .boxed()
}

pub fn output_form() -> BoxedStrategy<Form> {
    let plain = &[Form::Dense, Form::Dense, Form::Transposed, Form::Padded, Form::PaddedTransposed];
    prop_oneof![3 => select(plain), 1 => any::<u64>().prop_map(Form::Scrambled)].boxed()
}

pub fn input_form() -> BoxedStrategy<Form> {
    prop_oneof![7 => output_form(), 1 => any::<u64>().prop_map(Form::Overlapping)].boxed()
}

/// Mostly the special values, for which kernels take short cuts.
fn scalars() -> BoxedStrategy<(Value, Value)> {
    let scalar = || {
        let parts =
            &[(1.0, 0.0), (0.0, 0.0), (-1.0, 0.0), (0.5, 0.0), (3.0, -2.0), (1.0, 1.0), (0.0, 1.0)];
        select(parts).prop_map(|(re, im)| Value::new(re, im))
    };
    let alpha = prop_oneof![Just(Value::ONE), scalar()];
    (alpha, prop_oneof![Just(Value::ZERO), scalar()]).boxed()
}

/// Sends each recipe, as one kind, through at most `most_entries` of the entry points that can
/// state it.
pub fn hold<R: Debug + 'static>(
    cases: u64,
    recipes: BoxedStrategy<R>,
    case: fn(&R) -> Case,
    values: Values,
    most_entries: usize,
) {
    let mut kinds = KINDS.to_vec();
    kinds.retain(|kind| values == Values::Exact || !kind.is_integer());
    // Half of the cases go to `f32` and `f64`, which have the most kernels.
    let kind = prop_oneof![0..2_usize, 0..kinds.len()];
    let setting = (kind, select(&[1, 0, 2, 3]), any::<u64>());
    for_all(cases, (recipes, setting).boxed(), |(recipe, (kind, threads, seed))| {
        let mut dice = Dice::new(seed);
        let placements: [&[_]; 3] =
            [&[Placement::Heap], &[Placement::AfterFence], &[Placement::BeforeFence]];
        let case =
            Case { placements: dice.pick(&placements), ..case(&recipe).filled(values, seed) };
        let mut entries = entries_for(&case);
        while entries.len() > most_entries {
            entries.swap_remove(dice.below(entries.len()));
        }
        let mut calls = calls(&entries);
        calls.iter_mut().for_each(|Call { options, .. }| *options = options.threads(threads));
        check_calls(&case, &[kinds[kind]], &calls);
    });
}
