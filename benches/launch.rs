//! What `cargo bench` runs: it starts the benchmark in `benches/race`, which is a workspace of its
//! own so that the libraries it compares with never enter this crate's builds and tests.
//!
//! `cargo bench -- --help` describes the command line.

use std::env;
use std::path::Path;
use std::process::{Command, ExitCode};

/// The features that the benchmark has too, and whether this build has them.
const FEATURES: [(&str, bool); 6] = [
    ("half", cfg!(feature = "half")),
    ("complex", cfg!(feature = "complex")),
    ("math", cfg!(feature = "math")),
    ("mixed", cfg!(feature = "mixed")),
    ("mkl", cfg!(feature = "mkl")),
    ("openblas", cfg!(feature = "openblas")),
];

fn main() -> ExitCode {
    // `cargo test --all-targets` starts benchmarks too, but without this flag.
    if !env::args().any(|argument| argument == "--bench") {
        return ExitCode::SUCCESS;
    }
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/race/Cargo.toml");
    if !manifest.exists() {
        eprintln!(
            "The benchmark (benches/race) is not part of the packaged crate: \
             run `cargo bench` in a clone of the repository."
        );
        return ExitCode::FAILURE;
    }
    let features = FEATURES.iter().filter(|(_, enabled)| *enabled);
    let status = Command::new(env!("CARGO"))
        .args(["run", "--release", "--manifest-path"])
        .arg(manifest)
        .args(features.flat_map(|(name, _)| ["--features", name]))
        .arg("--")
        .args(env::args().skip(1).filter(|argument| argument != "--bench"))
        .status();
    match status {
        Ok(status) if status.success() => ExitCode::SUCCESS,
        Ok(_) => ExitCode::FAILURE,
        Err(error) => {
            eprintln!("cannot start cargo: {error}");
            ExitCode::FAILURE
        }
    }
}
