//! batchgemm's benchmark.
//!
//! ```text
//! benches/install-peers.sh                 # once: the peers that are not crates
//! cargo bench                              # the race, on shapes drawn from a new seed
//! cargo bench -- tiny --seed 7 --all       # one class again, with every peer's speed
//! cargo bench -- f64:100x8x32:NT:beta=1    # any shape, such as a row's label
//! cargo bench -- fixed small/s16 stream    # a row and a class of benches/shapes.tsv
//! cargo bench -- --threads 2
//! cargo bench -- cores                     # every operation on 1, 2, 4, ... threads
//! cargo bench --features math,mixed -- cores int8 math 37:120x120x2100 --threads 8
//! cargo bench -- --against HEAD~1 --isa avx2
//! cargo bench -- sweep nxnxn:NT --sizes 1..64 --peers libxsmm,faer
//! cargo bench --features half,complex -- elements
//! cargo bench --features mixed -- narrow int8 q4_k 32x768x768
//! cargo bench -- contract small tccg/ccsd f32 mib=8
//! cargo bench -- --help                    # every suite and option
//! ```
//!
//! `benches/carry.sh FOLDER` builds it into a folder that runs on another machine, offline.
//!
//! While tuning, `cargo run --release -- ...` in this folder is quicker: `cargo bench` compiles the
//! library a second time, for its launcher.
//!
//! Four crates make up the benchmark. `peers` adapts the other libraries, `harness` has the timer,
//! the data and the reports, `shim` wraps another commit for `--against`, and this one has the
//! suites. To add a suite, write a file under `suites/` and enter it in [`suites::ALL`].

mod expected;
mod ours;
mod per_call;
mod probe;
mod python;
mod suites;

use std::process::ExitCode;

fn main() -> ExitCode {
    let links_a_blas = cfg!(any(feature = "mkl", feature = "openblas"));
    // SAFETY: no other thread has been started.
    match unsafe { harness::main(suites::ALL, !links_a_blas, |isa| ours::isa(isa).is_available()) }
    {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}
