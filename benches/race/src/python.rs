//! A peer in a Python process, which takes its turns on command and times them itself.

use std::io::{BufRead, BufReader};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, ensure};

pub struct Python {
    process: Child,
    pub commands: ChildStdin,
    pub answers: BufReader<ChildStdout>,
}

impl Python {
    /// Runs `script` in the `python3` on the path, and returns its first line too: the peer's version.
    pub fn start(script: &str, threads: usize) -> Result<(Self, String)> {
        let pools = ["OMP", "OPENBLAS", "MKL"];
        let mut process = Command::new("python3")
            .args(["-c", script])
            .envs(pools.map(|pool| (format!("{pool}_NUM_THREADS"), threads.to_string())))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .context("cannot start python3")?;
        let commands = process.stdin.take().context("no pipe to python3")?;
        let answers = BufReader::new(process.stdout.take().context("no pipe from python3")?);
        let mut python = Self { process, commands, answers };
        let version = python.answer().context("python3 cannot import it")?;
        Ok((python, version))
    }

    pub fn answer(&mut self) -> Result<String> {
        let mut line = String::new();
        ensure!(self.answers.read_line(&mut line)? > 0, "the process ended");
        Ok(line.trim().to_owned())
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        // Neither can fail in a way that matters: the process may have ended already.
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
