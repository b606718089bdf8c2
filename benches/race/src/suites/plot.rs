//! The plot of GFLOP/s against size.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, bail};
use harness::{Bench, Case, Chart, Limits, Series, Timer};

use crate::ours;

/// Powers of two, which flatter every library, with odd and other even sizes between them.
const SIZES: [usize; 32] = [
    2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 19, 24, 28, 32, 39, 48, 56, 64, 79, 96, 112, 128, 159,
    192, 224, 256, 319, 384, 512, 767, 1024,
];
/// A point is its library's best median of this many, taken seconds apart, so that a slow spell of
/// the machine does not look like a slow size.
const PASSES: usize = 3;

pub fn run(bench: &Bench) -> Result<()> {
    let [variant] = bench.selection_or(&["f32:nxnxn"])[..] else { bail!("a plot shows one shape") };
    bench.print_peers();
    let names = ["batchgemm"].into_iter().chain(bench.peers.names());
    let mut series: Vec<Series> =
        names.map(|name| Series { name: name.to_owned(), points: BTreeMap::new() }).collect();
    let timer = Timer { keep_all: true, turn: bench.timer.turn / 2, ..bench.quick_timer() };
    let (sizes, mut peak) = (bench.sizes(SIZES), None);
    for size in sizes.repeat(PASSES) {
        let case = Case::parse(variant, Some(size))?;
        if size == sizes[0] || size == sizes[sizes.len() / 2] {
            let measured = Limits::measure(&ours::instruction_set(bench)?).fma_peak(case.precision);
            peak = peak.into_iter().chain(measured).reduce(f64::max);
        }
        let (outcome, _) = ours::against_peers(bench, &timer, &case)?;
        for (index, Series { name, points }) in series.iter_mut().enumerate() {
            let seconds = match outcome.of(name) {
                Some(peer) => peer.seconds,
                None if index == 0 => outcome.seconds,
                None => continue,
            };
            let best = points.entry(size).or_default();
            *best = best.max(case.shape.gigaflop() / seconds);
        }
    }
    let chart = Chart {
        title: format!("Batched matrix products, {variant}"),
        subtitle: format!(
            "{}, {}, threads: {}",
            harness::processor(),
            ours::instruction_set(bench)?,
            bench.threads
        ),
        series,
        peak,
    };

    let default = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs/performance.svg");
    let path = bench.output.as_ref().unwrap_or(&default);
    fs::write(path, chart.to_string())
        .with_context(|| format!("cannot write {}", path.display()))?;
    println!("Wrote {}.", path.canonicalize()?.display());
    Ok(())
}
