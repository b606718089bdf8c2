//! A workload that is checked by the last element of its result: enough to show that everyone was
//! given the same task.

use std::cell::RefCell;
use std::io::Write;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use batchgemm::{Error, TensorMut};
use harness::{Contender, Workload};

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

    /// A contender that sends `CALLS request`, and is told the nanoseconds and the last element.
    pub fn in_python<'a>(
        probe: &'a RefCell<Self>,
        name: &str,
        python: &'a mut Python,
        request: String,
    ) -> Contender<'a> {
        Contender::staged(name, probe, move |probe, turn| {
            turn.time_elsewhere(|calls| {
                python.commands.write_all(format!("{calls} {request}\n").as_bytes())?;
                let answer = python.answer()?;
                let (nanoseconds, last) = answer.split_once(' ').context("half an answer")?;
                probe.found = last.parse()?;
                Ok(Duration::from_nanos(nanoseconds.parse()?))
            })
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
