//! SciPy, in a Python process that takes its turns on command and times them itself.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytemuck::{cast_slice, cast_slice_mut};
use harness::Contender;

use super::workload::{Shape, Sparse};

/// `S @ D`, which allocates its result; and the routine under it, which is spared that.
pub const WAYS: [&str; 2] = ["operator", "routine"];

pub struct SciPy {
    process: Child,
    commands: ChildStdin,
    answers: BufReader<ChildStdout>,
}

impl SciPy {
    /// Starts the `python3` on the path, and returns SciPy's version too.
    pub fn start() -> Result<(Self, String)> {
        let mut process = Command::new("python3")
            .args(["-c", include_str!("scipy_peer.py")])
            // Idle BLAS threads would spin through the turns of others.
            .env("OMP_NUM_THREADS", "1")
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start python3")?;
        let commands = process.stdin.take().context("no pipe to python3")?;
        let answers = BufReader::new(process.stdout.take().context("no pipe from python3")?);
        let mut scipy = Self { process, commands, answers };
        let version = scipy.answer().context("python3 cannot import it")?;
        Ok((scipy, version))
    }

    pub fn load(&mut self, data: &Sparse) -> Result<()> {
        let Shape { m, n, k, .. } = data.shape;
        writeln!(self.commands, "load {m} {n} {k} {}", data.values.len())?;
        let (indices, numbers) = ([&data.offsets, &data.columns], [&data.values, &data.dense]);
        indices.into_iter().try_for_each(|array| self.commands.write_all(cast_slice(array)))?;
        numbers.into_iter().try_for_each(|array| self.commands.write_all(cast_slice(array)))?;
        self.answer().map(drop)
    }

    fn time(&mut self, way: &str, calls: u32) -> Result<Duration> {
        self.commands.write_all(format!("time {way} {calls}\n").as_bytes())?;
        Ok(Duration::from_nanos(self.answer()?.parse()?))
    }

    fn fetch(&mut self, way: &str, out: &mut [f32]) -> Result<()> {
        writeln!(self.commands, "fetch {way}")?;
        Ok(self.answers.read_exact(cast_slice_mut(out))?)
    }

    fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.answers.read_line(&mut line)? > 0, "the process ended");
        Ok(line.trim().to_owned())
    }
}

impl Drop for SciPy {
    fn drop(&mut self) {
        // Neither can fail in a way that matters: the process may have ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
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
