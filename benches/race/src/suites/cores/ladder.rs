//! One race for each call, in which every library takes its turns on every number of threads.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use batchgemm::Options;
use harness::{Bench, Contender, Outcome, Timer};
use peers::{BLAS_PEERS, Blas};

use super::report::{Curve, Report};
use crate::ours;

const OURS: &str = "batchgemm";
/// A round has dozens of turns here, so a race gets longer than in other suites.
const BUDGET: Duration = Duration::from_secs(4);

pub struct Ladder<'a> {
    pub bench: &'a Bench,
    /// Each number of threads, from one up, with the peers on that many.
    rungs: Vec<(usize, Vec<Blas<'a>>)>,
    report: Report,
}

impl<'a> Ladder<'a> {
    /// Prints the head of the table.
    pub fn new(bench: &'a Bench) -> Result<Self> {
        let counts = thread_counts(bench.threads);
        let rungs = counts.iter().map(|&threads| Ok((threads, bench.peers.blases(threads)?)));
        let rungs = rungs.collect::<Result<_, String>>().map_err(|reason| anyhow!(reason))?;
        Ok(Self { bench, rungs, report: Report::new(counts) })
    }

    /// Races one call and prints its rows. `theirs` gives a peer's routes, if it has any.
    pub fn race<'c>(
        &mut self,
        label: &str,
        mut ours: impl FnMut(Options) -> Contender<'c>,
        mut theirs: impl FnMut(Blas<'a>) -> Vec<Contender<'c>>,
    ) -> Result<()>
    where
        'a: 'c,
    {
        let mut contenders = Vec::new();
        for &(threads, ref peers) in &self.rungs {
            let options = ours::native(self.bench).threads(threads);
            contenders.push(ours(options).renamed(&lane(OURS, threads)));
            for &peer in peers {
                // Already here, as MKL packs weights for a number of threads.
                peer.set_threads();
                contenders.extend(theirs(peer).into_iter().map(|route| {
                    route
                        .renamed(&lane(peer.name, threads))
                        .before_each_turn(move || peer.set_threads())
                }));
            }
        }
        let timer = self.bench.timer;
        let timer = Timer { keep_all: true, budget: timer.budget.max(BUDGET), ..timer };
        let on_one_thread = contenders.remove(0);
        let outcome =
            timer.race(on_one_thread, contenders).with_context(|| format!("in {label}"))?;

        let ours =
            self.curve(OURS, &outcome).with_context(|| format!("{OURS} is WRONG in {label}"))?;
        let peers: Vec<_> =
            BLAS_PEERS.iter().filter_map(|name| self.curve(name, &outcome)).collect();
        self.report.add(label, &ours, &peers);
        Ok(())
    }

    /// Prints the summary.
    pub fn finish(self) {
        self.report.summarise();
    }

    /// `None` unless the library has a right result on every number of threads.
    fn curve(&self, name: &'static str, outcome: &Outcome) -> Option<Curve> {
        let seconds = self.rungs.iter().map(|&(threads, _)| match (name, threads) {
            (OURS, 1) => Some(outcome.seconds),
            _ => Some(outcome.seconds * outcome.of(&lane(name, threads))?.ratio),
        });
        Some(Curve { name, seconds: seconds.collect::<Option<_>>()? })
    }
}

fn lane(library: &str, threads: usize) -> String {
    format!("{library} on {threads}")
}

/// The powers of two under `most`, and `most`.
fn thread_counts(most: usize) -> Vec<usize> {
    (0..).map(|power| 1 << power).take_while(|&count| count < most).chain([most]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn counts_double_and_end_at_the_most() {
        assert_eq!(thread_counts(1), [1]);
        assert_eq!(thread_counts(8), [1, 2, 4, 8]);
        assert_eq!(thread_counts(12), [1, 2, 4, 8, 12]);
    }
}
