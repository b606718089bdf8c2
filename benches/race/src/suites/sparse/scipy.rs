//! SciPy, in a Python process that takes its turns on command and times them itself.

use std::cell::RefCell;
use std::io::{Read, Write};
use std::time::Duration;

use anyhow::Result;
use bytemuck::{cast_slice, cast_slice_mut};
use harness::Contender;

use super::workload::{Shape, Sparse};
use crate::python::Python;

/// `S @ D`, which allocates its result; and the routine under it, which is spared that.
pub const WAYS: [&str; 2] = ["operator", "routine"];

pub struct SciPy(Python);

impl SciPy {
    /// Starts the `python3` on the path, and returns SciPy's version too.
    pub fn start() -> Result<(Self, String)> {
        Python::start(include_str!("scipy_peer.py"), 1)
            .map(|(python, version)| (Self(python), version))
    }

    pub fn load(&mut self, data: &Sparse) -> Result<()> {
        let Shape { m, n, k, .. } = data.shape;
        writeln!(self.0.commands, "load {m} {n} {k} {}", data.values.len())?;
        let (indices, numbers) = ([&data.offsets, &data.columns], [&data.values, &data.dense]);
        indices.into_iter().try_for_each(|array| self.0.commands.write_all(cast_slice(array)))?;
        numbers.into_iter().try_for_each(|array| self.0.commands.write_all(cast_slice(array)))?;
        self.0.answer().map(drop)
    }

    fn time(&mut self, way: &str, calls: u32) -> Result<Duration> {
        self.0.commands.write_all(format!("time {way} {calls}\n").as_bytes())?;
        Ok(Duration::from_nanos(self.0.answer()?.parse()?))
    }

    fn fetch(&mut self, way: &str, out: &mut [f32]) -> Result<()> {
        writeln!(self.0.commands, "fetch {way}")?;
        Ok(self.0.answers.read_exact(cast_slice_mut(out))?)
    }
}

/// One of the [`WAYS`], for the data that was last loaded.
pub fn contender<'a>(
    scipy: &'a RefCell<SciPy>,
    way: &'static str,
    data: &'a RefCell<Sparse>,
) -> Contender<'a> {
    // Only the first turn's result is checked, and no other should have the caches disturbed.
    let mut first = true;
    Contender::staged("SciPy", data, move |data, turn| {
        let mut scipy = scipy.borrow_mut();
        if std::mem::take(&mut first) {
            scipy.fetch(way, &mut data.out)?;
        }
        turn.time_elsewhere(|calls| scipy.time(way, calls))
    })
    .way(way)
}
