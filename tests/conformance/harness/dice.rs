//! Repeatable random choices.

use std::env;

use proptest::{
    strategy::Strategy,
    test_runner::{Config, RngSeed, TestRunner},
};

/// The SplitMix64 generator: buffers are filled from a seed, so that a property shrinks shapes
/// and not millions of elements.
pub struct Dice(u64);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    pub fn roll(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        mixed ^ (mixed >> 31)
    }

    pub fn below(&mut self, end: usize) -> usize {
        (((self.roll() >> 32) * end as u64) >> 32) as usize
    }

    #[cfg(any(feature = "math", feature = "mixed"))]
    pub fn one_in(&mut self, count: usize) -> bool {
        self.below(count) == 0
    }

    /// From -1 to 1, with a full mantissa.
    #[cfg(any(feature = "math", feature = "mixed"))]
    pub fn fraction(&mut self) -> f64 {
        (self.roll() >> 11) as f64 / (1_u64 << 52) as f64 - 1.0
    }

    pub fn pick<X: Copy>(&mut self, choices: &[X]) -> X {
        choices[self.below(choices.len())]
    }
}

pub fn setting(name: &str, default: u64) -> u64 {
    env::var(name).map_or(default, |value| {
        value.parse().unwrap_or_else(|_| panic!("{name} is {value:?}, not a whole number"))
    })
}

/// Runs `property` on about `cases` values, the same ones each time, and shrinks a failure.
pub fn for_all<S: Strategy>(cases: u64, strategy: S, property: impl Fn(S::Value)) {
    let config = Config {
        cases: (cases * setting("CONFORMANCE_PERCENT", 100)).div_ceil(100).max(1) as u32,
        rng_seed: RngSeed::Fixed(setting("CONFORMANCE_SEED", 0)),
        failure_persistence: None,
        max_shrink_iters: 400,
        ..Config::default()
    };
    let outcome = TestRunner::new(config).run(&strategy, |value| {
        property(value);
        Ok(())
    });
    if let Err(failure) = outcome {
        panic!("{failure}");
    }
}
