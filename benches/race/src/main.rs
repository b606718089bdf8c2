//! batchgemm's benchmark.
//!
//! ```text
//! benches/install-peers.sh                 # once: MKL, OpenBLAS and LIBXSMM
//! cargo bench                              # the race, over benches/shapes.tsv
//! cargo bench -- tiny small/s16 --all      # a class and a row, with every peer's speed
//! cargo bench -- f64:100x8x32:NT:beta=1    # any other shape
//! cargo bench -- --threads 2
//! cargo bench -- sweep nxnxn:NT --sizes 1..64 --peers libxsmm,faer
//! cargo bench --features half,complex -- elements
//! cargo bench -- --help                    # every suite and option
//! ```
//!
//! While tuning, `cargo run --release -- ...` in this folder is quicker: `cargo bench` compiles the
//! library a second time, for its launcher.
//!
//! Three crates make up the benchmark. `peers` adapts the other libraries, `harness` has the timer,
//! the data and the reports, and this one, the only one that depends on batchgemm, has the suites.
//! To add a suite, write a file under `suites/` and enter it in [`suites::ALL`].

mod ours;
mod per_call;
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
