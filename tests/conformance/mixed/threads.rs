//! The number of threads changes no bit.

use proptest::prelude::*;

use super::{ByteTrial, FloatTrial, PAIRS, QuantizedTrial, Trial};
use crate::harness::{
    Call, Case, Dice, Entry, Form, Size, Values, for_all, native_engines, on_threads, with_helpers,
};

/// Each is worth several threads, and is cut in another direction.
const SIZES: [Size; 8] = [
    [1, 123, 871, 64],
    [1, 1, 5201, 512],
    [1, 3, 2801, 601],
    [1, 141, 117, 403],
    [1, 2403, 19, 64],
    [1, 37, 1901, 97],
    [181, 9, 33, 65],
    [1, 13, 17, 20_011],
];

/// Runs on 1, 2, 3 and 8 threads: the first result must be right, and the others the same.
fn same_bits(trial: &dyn Trial, entry: Entry) {
    let counts = [1, 2, 3, 8];
    let calls = native_engines()
        .into_iter()
        .flat_map(|options| counts.map(|count| Call { entry, options: options.threads(count) }));
    let (expected, mut serial, mut made) = (trial.expected(), Vec::new(), 0);
    trial.run(&Vec::from_iter(calls), &mut |call, outcome, actual| {
        outcome.unwrap();
        let bits = Vec::from_iter(actual.iter().map(|value| value.re.to_bits()));
        if made % counts.len() == 0 {
            assert_eq!(expected.fault(actual), None, "{call:?}\n{trial:#?}");
            serial = bits;
        } else {
            assert!(bits == serial, "{call:?} differs from one thread\n{trial:#?}");
        }
        made += 1;
    });
}

fn at_each_size(test: fn(Size, &mut Dice)) {
    for (turn, size) in (0..).zip(SIZES) {
        for_all(2, any::<u64>().no_shrink(), |seed| {
            on_threads(8, || test(size, &mut Dice::new(seed ^ turn)));
        });
    }
}

fn layer(size: Size, dice: &mut Dice) -> Case {
    Case::layer(size, [(); 3].map(|()| dice.pick(&[Form::Dense, Form::Dense, Form::Transposed])))
}

#[test]
fn of_mixed_floats() {
    at_each_size(|size, dice| {
        let case = layer(size, dice).scaled(0.5, 3.0).filled(Values::Rounding, dice.roll());
        let trial = FloatTrial::new(dice.pick(&PAIRS), &case).approximate(dice.one_in(2));
        let entry = dice.pick(&trial.entries());
        with_helpers(|| same_bits(&trial, entry));
    });
}

#[test]
fn of_quantized_weights() {
    at_each_size(|size, dice| {
        let trial = QuantizedTrial::layer(size, dice).approximate(dice.one_in(2));
        let entry = dice.pick(&trial.entries());
        with_helpers(|| same_bits(&trial, entry));
    });
}

/// Integers leave no sign of who computed them.
#[test]
fn of_bytes() {
    at_each_size(|size, dice| {
        let trial = ByteTrial::any(layer(size, dice), dice);
        same_bits(&trial, dice.pick(&trial.entries()));
    });
}
