//! Random products of every rank, layout, rule and scalar, through every entry point that can state
//! them.

use batchgemm::BatchRule;
use proptest::{collection::vec, prelude::*, sample::select};

use crate::harness::{Case, Form, Trimmings, Values, hold, input_form, output_form, trimmings};

/// Which of A and B move along a batch axis. The other has length one there.
#[derive(Clone, Copy, Debug)]
enum Moves {
    Both,
    A,
    B,
}

#[derive(Clone, Debug)]
struct Recipe {
    batch: Vec<(usize, Moves)>,
    sizes: [usize; 3],
    rule: BatchRule,
    /// How many leading axes of length one A and B drop. Past its batch, it becomes a vector.
    dropped: [usize; 2],
    forms: [Form; 3],
    trimmings: Trimmings,
    is_batch_invariant: bool,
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
        let case = self.trimmings.on(Case::shaped([&a, &b, &out], self.forms));
        Case { is_batch_invariant: self.is_batch_invariant, rule: self.rule, ..case }
    }
}

fn recipes(
    batch: BoxedStrategy<Vec<usize>>,
    sizes: BoxedStrategy<[usize; 3]>,
) -> BoxedStrategy<Recipe> {
    use BatchRule::{Broadcast, Cyclic, Summed};
    let moves = vec(select(&[Moves::Both, Moves::Both, Moves::A, Moves::B]), 6);
    let rule = select(&[Broadcast, Broadcast, Broadcast, Broadcast, Cyclic, Summed]);
    let dropped = || select(&[0, 0, 0, 1, 1, 2, 8]);
    let shape = (batch, moves, sizes, rule, [dropped(), dropped()]).boxed();
    let forms = [input_form(), input_form(), output_form()];
    (shape, forms, trimmings(), prop::bool::weighted(0.15))
        .prop_map(|((lens, moves, sizes, rule, dropped), forms, trimmings, is_batch_invariant)| {
            let batch = lens.into_iter().zip(moves).collect();
            Recipe { batch, sizes, rule, dropped, forms, trimmings, is_batch_invariant }
        })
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

#[test]
fn small_exact_products_equal_the_reference() {
    hold(3000, small(), Recipe::case, Values::Exact, usize::MAX);
}

#[test]
fn exact_products_of_high_rank_equal_the_reference() {
    hold(600, of_high_rank(), Recipe::case, Values::Exact, usize::MAX);
}

#[test]
fn large_exact_products_equal_the_reference() {
    hold(250, large(), Recipe::case, Values::Exact, 2);
}

#[test]
fn small_rounded_products_keep_the_error_bound() {
    hold(800, small(), Recipe::case, Values::Rounding, 3);
}

#[test]
fn large_rounded_products_keep_the_error_bound() {
    hold(60, large(), Recipe::case, Values::Rounding, 2);
}
