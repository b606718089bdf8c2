//! The command line, and the choice of a suite.

use std::fmt::Write;
use std::num::NonZero;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use clap::builder::PossibleValuesParser;
use clap::{CommandFactory, FromArgMatches, Parser, ValueEnum};
use peers::{C_PEERS, NARROW_ONLY_PEERS, Peers, RUST_PEERS};

use crate::{Case, Timer};

const SELECTIONS: &str = "\
Selections:
  tiny                  for race, a class of drawn shapes:
                          tiny small attention decode linear shared large skinny; and any, if named
                        for fixed, a class of benches/shapes.tsv:
                          tiny small attention decode shared large stream
  small/s16             for fixed, one row
  f32:512:16x16x16:NT   any row-major shape, as fields in any order; only MxNxK is needed
      f32, f64            the element type [f32]
      512                 the number of items [as many as fill 256 KiB]
      NN, NT, TN, TT      whether A and B are stored transposed [NN]
      shared              one B for all items
      alpha=X, beta=X     [1 and 0]
      pad=N               N unused elements after each stored row
      misalign=N          buffers start N elements past a cache line [16 bytes, as a large Vec does]
  nx8xn:NT              for sweep and plot: a shape in which n runs through --sizes
  int8                  for narrow, a kind of product, on drawn `linear` shapes or those given:
                          int8 bf16, or a type of GGUF: q8_0 q4_k iq4_xs mxfp4 ...
                        or a part: rows (with --sizes as m), memory, load
  tccg/ccsd/3           for contract, a label in benches/contractions.tsv or its start: tccg, small/gate
  'ab,ibj->iaj:ab=2'      or any contraction, as that file spells them
      f32, f64            the element type [f64]
      mib=N               the tensor size from which TCCG's rule gives the lengths left open [32]
  FQ                    for chain, what the items share: FQ F Q none
      items=N             the number of items [100000]
  f64:900x700           for gram, the type (f32 f64 c32 c64) and the [ITEMSx]ROWSxCOLUMNS of X;
                          or a type alone, for its usual shapes
  contract              for cliffs, a family of calls:
                          product contract chain sparse, and with --features math lines map attention
                        or a whole call in quotes, as that suite lists it
  sparse                for cores, a family of calls:
                          dense packed groups gram chain contract sparse
                          fused-attention math (--features math), int8 quantised (--features mixed)
                        or, as for race, a class of drawn shapes or a shape

Environment:
  BATCHGEMM_PEERS       where benches/install-peers.sh puts the C peers [benches/installed]

A ratio is the median, over the rounds, of the other's time divided by ours: above 1 we are faster.";

/// Measures batchgemm against other libraries, and against itself.
#[derive(Parser)]
#[command(name = "race", override_usage = "cargo bench -- [SUITE] [SELECTION]... [OPTIONS]")]
struct Arguments {
    /// A suite (the first below by default), then what to select from it
    #[arg(value_name = "SUITE|SELECTION")]
    words: Vec<String>,
    /// The seed from which the race draws its shapes [default: a new one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Shapes that the race draws for each class
    #[arg(long, value_name = "N", default_value = "12")]
    shapes: NonZero<usize>,
    /// The beta of every shape that the race draws [default: 0 and 1 in turn]
    #[arg(long, value_name = "X")]
    beta: Option<f64>,
    /// Threads that each contender may use [default: 1, or for `cores` all that the machine has]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<usize>>,
    /// Rounds for each shape [default: 21, or fewer for slow shapes]
    #[arg(long, value_name = "N")]
    rounds: Option<NonZero<usize>>,
    /// Only these peers, separated by commas
    #[arg(long, value_name = "NAMES", value_delimiter = ',',
          value_parser = PossibleValuesParser::new(C_PEERS.into_iter().chain(RUST_PEERS).chain(NARROW_ONLY_PEERS).chain(["none"])))]
    peers: Vec<String>,
    /// Race against this commit of batchgemm, and only those peers that --peers names
    #[arg(long, value_name = "COMMIT")]
    against: Option<String>,
    /// Force batchgemm's instruction set, and that of the commit given to --against
    #[arg(long, value_name = "NAME")]
    isa: Option<InstructionSet>,
    /// Show everything: every peer in the race, every size in a sweep
    #[arg(long)]
    all: bool,
    /// The values of n, such as 1..160 (inclusive) or 8,16,30..34
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = size_range)]
    sizes: Vec<(usize, usize)>,
    /// Where the plot goes [default: docs/performance.svg]
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

/// An instruction set that batchgemm can be held to.
#[derive(Clone, Copy, ValueEnum)]
pub enum InstructionSet {
    Portable,
    Avx2,
    Avx512,
    Neon,
}

fn size_range(text: &str) -> Result<(usize, usize)> {
    let (first, last) = text.split_once("..").unwrap_or((text, text));
    let (first, last) = (first.parse()?, last.parse()?);
    ensure!(1 <= first && first <= last, "sizes start at 1 and ranges ascend");
    Ok((first, last))
}

/// A named set of measurements.
pub struct Suite {
    name: &'static str,
    about: &'static str,
    run: fn(&Bench) -> Result<()>,
    takes_every_core: bool,
}

impl Suite {
    /// `about` is its line in `--help`.
    pub const fn new(
        name: &'static str,
        run: fn(&Bench) -> Result<()>,
        about: &'static str,
    ) -> Self {
        Self { name, about, run, takes_every_core: false }
    }

    /// The suite gets a thread for each core, and `--threads` only caps that.
    pub const fn on_every_core(self) -> Self {
        Self { takes_every_core: true, ..self }
    }

    fn threads(&self, given: Option<NonZero<usize>>) -> Result<usize> {
        if !self.takes_every_core {
            return Ok(given.map_or(1, NonZero::get));
        }
        let cores = std::thread::available_parallelism()?;
        Ok(given.map_or(cores, |cap| cap.min(cores)).get())
    }
}

/// What a suite is given.
pub struct Bench {
    /// The words after the suite's name.
    pub selection: Vec<String>,
    pub seed: u64,
    /// How many shapes to draw for each class.
    pub shapes: usize,
    pub beta: Option<f64>,
    pub threads: usize,
    pub isa: Option<InstructionSet>,
    pub all: bool,
    pub output: Option<PathBuf>,
    pub peers: Peers,
    pub timer: Timer,
    sizes: Vec<usize>,
    rounds_given: bool,
}

impl Bench {
    /// The sizes on the command line, or else `default`.
    pub fn sizes(&self, default: impl IntoIterator<Item = usize>) -> Vec<usize> {
        if self.sizes.is_empty() { default.into_iter().collect() } else { self.sizes.clone() }
    }

    /// The shapes on the command line, or else `default`, each with its text.
    pub fn cases(&self, default: &[impl AsRef<str>]) -> Result<Vec<(String, Case)>> {
        self.selection_or(default)
            .into_iter()
            .map(|text| Ok((text.to_owned(), Case::parse(text, None)?)))
            .collect()
    }

    /// The words on the command line, or else `default`.
    pub fn selection_or<'a>(&'a self, default: &'a [impl AsRef<str>]) -> Vec<&'a str> {
        if self.selection.is_empty() {
            default.iter().map(AsRef::as_ref).collect()
        } else {
            self.selection.iter().map(String::as_str).collect()
        }
    }

    /// A timer with few and short turns, for suites of hundreds of shapes.
    pub fn quick_timer(&self) -> Timer {
        let rounds = if self.rounds_given { self.timer.rounds } else { 7 };
        Timer { rounds, turn: Duration::from_micros(150), keep_all: false, ..self.timer }
    }

    /// Names the peers, for a suite that uses them.
    pub fn print_peers(&self) {
        self.print_some_peers(|name| !NARROW_ONLY_PEERS.contains(&name));
    }

    /// Names the peers that `shown` accepts.
    pub fn print_some_peers(&self, shown: impl Fn(&str) -> bool) {
        println!("Peers: {}.", self.peers.descriptions(&shown).join(", "));
        for (name, reason) in self.peers.absent().iter().filter(|(name, _)| shown(name)) {
            println!("ABSENT: {name} ({reason}).");
        }
        println!();
    }
}

/// Runs the suite that the command line names, or else the first.
///
/// A program that links a BLAS passes `load_c_peers: false`: the symbols of a second one, loaded
/// at run time, would be bound to the first.
///
/// # Safety
/// No other thread may be running, as for [`Peers::load`].
pub unsafe fn main(
    suites: &[Suite],
    load_c_peers: bool,
    is_available: fn(InstructionSet) -> bool,
) -> Result<()> {
    let mut help = String::from("Suites:\n");
    for Suite { name, about, .. } in suites {
        writeln!(help, "  {name:<13}{about}")?;
    }
    let command = Arguments::command().after_help(format!("{help}\n{SELECTIONS}"));
    let mut arguments = Arguments::from_arg_matches(&command.get_matches())?;

    let named =
        suites.iter().find(|suite| arguments.words.first().is_some_and(|word| word == suite.name));
    let selection = arguments.words.split_off(usize::from(named.is_some()));
    let suite = named.unwrap_or(&suites[0]);
    let threads = suite.threads(arguments.threads)?;
    let isa = arguments.isa.and_then(|isa| isa.to_possible_value());
    let isa = isa.as_ref().map_or("", |isa| isa.get_name());
    ensure!(arguments.isa.is_none_or(is_available), "this processor cannot run {isa}");
    let every_peer = arguments.peers.is_empty() && arguments.against.is_none();
    let wanted = |name: &str| {
        (load_c_peers || !C_PEERS.contains(&name))
            && (every_peer || arguments.peers.iter().any(|peer| peer == name))
    };
    // SAFETY: the caller's promise; rayon's threads start below.
    let mut peers = unsafe { Peers::load(wanted, threads) };
    if let Some(revision) = &arguments.against {
        let (hash, library) = crate::commit::build(revision)?;
        let loaded = peers.add_commit(hash, &library, isa);
        loaded.map_err(|reason| anyhow!("cannot load {revision}: {reason}"))?;
    }
    rayon::ThreadPoolBuilder::new().num_threads(threads).build_global()?;

    let bench = Bench {
        selection,
        seed: arguments.seed.unwrap_or_else(|| fastrand::u64(..1_000_000)),
        shapes: arguments.shapes.get(),
        beta: arguments.beta,
        threads,
        isa: arguments.isa,
        all: arguments.all,
        output: arguments.output,
        peers,
        timer: Timer {
            rounds: arguments.rounds.map_or(21, NonZero::get),
            turn: Duration::from_millis(2),
            budget: if arguments.rounds.is_some() {
                Duration::MAX
            } else {
                Duration::from_millis(1200)
            },
            // Longer than any peer's idle threads are set to spin.
            settle: Duration::from_micros(if threads > 1 { 2000 } else { 0 }),
            keep_all: arguments.all,
            retake: threads == 1,
        },
        sizes: arguments.sizes.iter().flat_map(|&(first, last)| first..=last).collect(),
        rounds_given: arguments.rounds.is_some(),
    };
    println!("{}, {threads} thread{}.", crate::processor(), if threads == 1 { "" } else { "s" });
    if !load_c_peers {
        println!("ABSENT: {} (not loaded into a build that links a BLAS).", C_PEERS.join(", "));
    }
    (suite.run)(&bench)
}
