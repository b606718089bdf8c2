//! A workload whose whole result is known beforehand.

use std::cell::RefCell;

use anyhow::{Result, ensure};
use fastrand::Rng;
use harness::{Number, Workload};
use num_complex::ComplexFloat;

pub struct Expected<T> {
    pub out: Vec<T>,
    first: Vec<T>,
    result: Vec<T>,
    tolerance: f64,
}

impl<T: Number> Expected<T> {
    /// One call turns `first` into `result`, each element a sum of `terms` products within [-1, 1].
    pub fn new(first: Vec<T>, result: Vec<T>, terms: usize) -> RefCell<Self> {
        // The partial sums and their rounding errors each grow like the root of the terms.
        let tolerance = 16.0 * terms as f64 * T::SUM_EPSILON;
        RefCell::new(Self { out: first.clone(), first, result, tolerance })
    }
}

impl<T: Number> Workload for Expected<T> {
    fn reset(&mut self) {
        self.out.copy_from_slice(&self.first);
    }

    fn check(&self) -> Result<()> {
        for (index, (found, expected)) in self.out.iter().zip(&self.result).enumerate() {
            let (found, expected) = (found.widen(), expected.widen());
            let error = (found - expected).abs();
            ensure!(error <= self.tolerance, "element {index} is {found}, not {expected}");
        }
        Ok(())
    }
}

pub fn random<T: Number>(len: usize, seed: u64) -> Vec<T> {
    let mut rng = Rng::with_seed(seed);
    (0..len).map(|_| T::random(&mut rng)).collect()
}
