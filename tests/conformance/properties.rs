//! Random products of every rank, layout, rule and scalar, through every entry point that can state
//! them.

use batchgemm::BatchRule;
use proptest::{collection::vec, option, prelude::*, sample::select};

use crate::harness::{
    Call, Case, Dice, Form, KINDS, Placement, Value, Values, calls, check_calls, entries_for,
    for_all,
};

/// Which of A and B move along a batch axis. The other has length one there.
#[derive(Clone, Copy, Debug)]
enum Moves {
    Both,
    A,
    B,
}

/// An input, a bias or a scale: its form, the output's axes that it repeats along as bits, and how many
/// leading axes it lacks.
type Addend = (Form, u8, usize);

#[derive(Clone, Debug)]
struct Recipe {
    batch: Vec<(usize, Moves)>,
    sizes: [usize; 3],
    rule: BatchRule,
    /// How many leading axes of length one A and B drop. Past its batch, it becomes a vector.
    dropped: [usize; 2],
    forms: [Form; 3],
    addends: [Option<Addend>; 3],
    scalars: (Value, Value),
    relu: bool,
    is_batch_invariant: bool,
    conjugate: [bool; 2],
}

impl Recipe {
    fn shapes(&self) -> [Vec<usize>; 3] {
        let [m, n, k] = self.sizes;
        let broadcast = self.rule == BatchRule::Broadcast;
        let batch =
            &self.batch[..if broadcast { self.batch.len() } else { self.batch.len().min(1) }];
        let [mut a, mut b, mut out] = [const { Vec::new() }; 3];
        for &(len, moves) in batch {
            let other = if self.rule == BatchRule::Cyclic && len > 2 { 2 + len % 3 % 2 } else { 1 };
            a.push(if matches!(moves, Moves::B) { other } else { len });
            b.push(if matches!(moves, Moves::A) { other } else { len });
            out.extend((self.rule != BatchRule::Summed).then_some(len));
        }
        let shorten = |batch: &mut Vec<usize>, dropped: usize| {
            let ones = batch.iter().take(dropped).take_while(|&&len| len == 1).count();
            batch.drain(..ones);
            broadcast && batch.is_empty() && dropped > ones + 1
        };
        let (a_is_vector, b_is_vector) =
            (shorten(&mut a, self.dropped[0]), shorten(&mut b, self.dropped[1]));
        out.drain(..out.len().saturating_sub(a.len().max(b.len())));
        let (m, n) = ((!a_is_vector).then_some(m), (!b_is_vector).then_some(n));
        a.extend(m.into_iter().chain([k]));
        b.extend([k].into_iter().chain(n));
        out.extend(m.into_iter().chain(n));
        [a, b, out]
    }

    fn case(&self) -> Case {
        let [a, b, out] = self.shapes();
        let addend_shape = |repeats: u8, lacks: usize| -> Vec<usize> {
            let len =
                |(axis, &len): (usize, &usize)| if repeats >> axis & 1 == 1 { 1 } else { len };
            out.iter().enumerate().map(len).skip(lacks).collect()
        };
        let mut case =
            Case::shaped([&a, &b, &out], self.forms).scaled(self.scalars.0, self.scalars.1);
        if let Some((form, repeats, lacks)) = self.addends[0] {
            case = case.with_input(&addend_shape(repeats, lacks), form);
        }
        if let Some((form, repeats, lacks)) = self.addends[1] {
            case = case.with_bias(&addend_shape(repeats, lacks), form);
        }
        if let Some((form, repeats, lacks)) = self.addends[2] {
            case = case.with_scale(&addend_shape(repeats, lacks), form);
        }
        case = Case {
            relu: self.relu,
            is_batch_invariant: self.is_batch_invariant,
            rule: self.rule,
            ..case
        };
        // Only the entry points that work in place can conjugate.
        let conjugated = Case { conjugate: self.conjugate, ..case.clone() };
        if entries_for(&conjugated).is_empty() { case } else { conjugated }
    }
}

fn output_form() -> BoxedStrategy<Form> {
    let plain = &[Form::Dense, Form::Dense, Form::Transposed, Form::Padded, Form::PaddedTransposed];
    prop_oneof![3 => select(plain), 1 => any::<u64>().prop_map(Form::Scrambled)].boxed()
}

fn input_form() -> BoxedStrategy<Form> {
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

fn recipes(
    batch: BoxedStrategy<Vec<usize>>,
    sizes: BoxedStrategy<[usize; 3]>,
) -> BoxedStrategy<Recipe> {
    use BatchRule::{Broadcast, Cyclic, Summed};
    let moves = vec(select(&[Moves::Both, Moves::Both, Moves::A, Moves::B]), 6);
    let rule = select(&[Broadcast, Broadcast, Broadcast, Broadcast, Cyclic, Summed]);
    let dropped = || select(&[0, 0, 0, 1, 1, 2, 8]);
    let addend = || {
        let repeats = prop_oneof![Just(0), any::<u8>()];
        option::weighted(0.2, (input_form(), repeats, 0..4_usize)).boxed()
    };
    let rarely = || prop::bool::weighted(0.15);
    let shape = (batch, moves, sizes, rule, [dropped(), dropped()]).boxed();
    let forms = [input_form(), input_form(), output_form()];
    let finish =
        ([addend(), addend(), addend()], scalars(), [rarely(), rarely()], [rarely(), rarely()])
            .boxed();
    (shape, forms, finish)
        .prop_map(
            |((lens, moves, sizes, rule, dropped), forms, (addends, scalars, flags, conjugate))| {
                let (batch, [relu, is_batch_invariant]) =
                    (lens.into_iter().zip(moves).collect(), flags);
                Recipe {
                    batch,
                    sizes,
                    rule,
                    dropped,
                    forms,
                    addends,
                    scalars,
                    relu,
                    is_batch_invariant,
                    conjugate,
                }
            },
        )
        .boxed()
}

fn small() -> BoxedStrategy<Recipe> {
    let len = || prop_oneof![1 => Just(0), 5 => Just(1), 20 => 2..10_usize, 12 => 10..40_usize];
    let items = prop_oneof![1 => Just(0), 20 => 1..6_usize];
    let batch = prop_oneof![3 => vec(items, 0..3), 1 => vec(6..20_usize, 1)];
    recipes(batch.boxed(), [len(), len(), len()].boxed())
}

fn of_high_rank() -> BoxedStrategy<Recipe> {
    recipes(vec(1..4_usize, 3..=6).boxed(), [1..6_usize, 1..6, 1..6].boxed())
}

/// Up to a few million multiply-adds, spread over the three directions in any proportion.
fn large() -> BoxedStrategy<Recipe> {
    let shares = [0.0..1.0_f64, 0.0..1.0, 0.0..1.0];
    let sizes = (shares, 15.0..21.0_f64).prop_map(|(shares, log_work)| {
        let total = shares.iter().sum::<f64>() + f64::EPSILON;
        shares.map(|share| (log_work * share / total).min(12.3).exp2() as usize)
    });
    recipes(vec(1..4_usize, 0..2).boxed(), sizes.boxed())
}

/// Sends each recipe, as one kind, through at most `most_entries` of the entry points that can
/// state it.
fn hold(cases: u64, recipes: BoxedStrategy<Recipe>, values: Values, most_entries: usize) {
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
            Case { placements: dice.pick(&placements), ..recipe.case().filled(values, seed) };
        let mut entries = entries_for(&case);
        while entries.len() > most_entries {
            entries.swap_remove(dice.below(entries.len()));
        }
        let mut calls = calls(&entries);
        calls.iter_mut().for_each(|Call { options, .. }| *options = options.threads(threads));
        check_calls(&case, &[kinds[kind]], &calls);
    });
}

#[test]
fn small_exact_products_equal_the_reference() {
    hold(3000, small(), Values::Exact, usize::MAX);
}

#[test]
fn exact_products_of_high_rank_equal_the_reference() {
    hold(600, of_high_rank(), Values::Exact, usize::MAX);
}

#[test]
fn large_exact_products_equal_the_reference() {
    hold(250, large(), Values::Exact, 2);
}

#[test]
fn small_rounded_products_keep_the_error_bound() {
    hold(800, small(), Values::Rounding, 3);
}

#[test]
fn large_rounded_products_keep_the_error_bound() {
    hold(60, large(), Values::Rounding, 2);
}
