//! A workload that is checked by one number from its result, usually the last element: enough to
//! show that everyone was given the same task.

use std::cell::RefCell;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
#[cfg(feature = "math")]
use batchgemm::{Error, TensorMut};
#[cfg(feature = "math")]
use harness::Contender;
use harness::{Turn, Workload};

use crate::python::Python;

pub struct Probe {
    expected: f64,
    pub found: f64,
}

impl Probe {
    pub fn new(expected: f64) -> RefCell<Self> {
        RefCell::new(Self { expected, found: f64::NAN })
    }

    /// A contender that writes a tensor of `shape`.
    #[cfg(feature = "math")]
    pub fn writer<'a, T: Copy + Default + Into<f64> + 'a>(
        probe: &'a RefCell<Self>,
        name: &str,
        shape: &'a [usize],
        mut write: impl FnMut(TensorMut<T>) -> Result<(), Error> + 'a,
    ) -> Contender<'a> {
        let mut out = vec![T::default(); shape.iter().product()];
        Contender::new(name, probe, move |probe| {
            write(TensorMut::new(&mut out, shape)?)?;
            probe.found = out[out.len() - 1].into();
            Ok::<_, Error>(())
        })
    }

    /// A contender whose turns are [`Self::ask`].
    #[cfg(feature = "math")]
    pub fn in_python<'a>(
        probe: &'a RefCell<Self>,
        name: &str,
        python: &'a mut Python,
        request: String,
    ) -> Contender<'a> {
        Contender::staged(name, probe, move |probe, turn| probe.ask(python, &request, turn))
    }

    /// Sends `CALLS request`, and is told the nanoseconds and the number to check.
    pub fn ask(&mut self, python: &mut Python, request: &str, turn: &mut Turn) -> Result<()> {
        turn.time_elsewhere(|calls| {
            python.commands.write_all(format!("{calls} {request}\n").as_bytes())?;
            let answer = python.answer()?;
            let (nanoseconds, found) = answer.split_once(' ').context("half an answer")?;
            self.found = found.parse()?;
            Ok(Duration::from_nanos(nanoseconds.parse()?))
        })
    }
}

impl Workload for Probe {
    fn reset(&mut self) {
        self.found = f64::NAN;
    }

    fn check(&self) -> Result<()> {
        let Self { expected, found } = self;
        ensure!((found / expected - 1.0).abs() < 1e-4, "it gives {found}, not {expected}");
        Ok(())
    }
}
