//! Products whose operands differ in type: mixed floats, quantised weights and 8-bit integers.

mod bytes;
mod cases;
mod floats;
mod gguf;
mod long_sums;
mod onnx;
mod product;
mod quantize;
mod quantized;
mod refusals;
mod stacks;
mod threads;
mod weights;

use std::fmt::Debug;

use batchgemm::Options;
pub use bytes::ByteTrial;
pub use floats::{FloatTrial, PAIRS};
pub use quantized::QuantizedTrial;

use crate::harness::{Call, Dice, Entry, Expected, Report, native_engines};

/// A product of any of the three families, with its types erased.
pub trait Trial: Debug {
    fn expected(&self) -> Expected;

    /// The entry points that can state it.
    fn entries(&self) -> Vec<Entry>;

    /// Makes each call in each placement, on a fresh output.
    fn run(&self, calls: &[Call], report: &mut Report<'_>);
}

/// Requires the reference's result of each entry point on each engine.
#[track_caller]
pub fn check_on(trial: &dyn Trial, entries: &[Entry], engines: &[Options]) {
    let on_each = |&entry| engines.iter().map(move |&options| Call { entry, options });
    let calls = Vec::from_iter(entries.iter().flat_map(on_each));
    assert!(!calls.is_empty(), "nothing would be checked of {trial:?}");
    let expected = trial.expected();
    trial.run(&calls, &mut |call, outcome, actual| {
        let fault =
            outcome.map_or_else(|error| Some(error.to_string()), |()| expected.fault(actual));
        if let Some(fault) = fault {
            panic!("{call:?}: {fault}\n{trial:#?}");
        }
    });
}

/// Through every entry point, on every instruction set.
#[track_caller]
fn check(trial: &dyn Trial) {
    check_on(trial, &trial.entries(), &native_engines());
}

/// On every instruction set, through one entry point that packs B and one that does not.
#[track_caller]
fn check_some(trial: &dyn Trial, dice: &mut Dice) {
    let (packing, plain) = trial.entries().into_iter().partition(|&entry| packs(entry));
    let lists: [Vec<Entry>; 2] = [packing, plain];
    let entries = lists.iter().filter(|list| !list.is_empty()).map(|list| dice.pick(list));
    let (entries, threads) = (Vec::from_iter(entries), dice.below(4));
    let engines = native_engines().into_iter().map(|options| options.threads(threads));
    check_on(trial, &entries, &Vec::from_iter(engines));
}

fn packs(entry: Entry) -> bool {
    matches!(entry, Entry::Packed | Entry::PackedPlan)
}
