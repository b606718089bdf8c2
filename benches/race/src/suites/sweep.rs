//! Every size in a range, in search of cliffs and of losses to a peer.

use anyhow::Result;
use harness::{Bench, Case, Outcome, Timer, geometric_mean, ratio};

use crate::ours::{self, Benched, in_precision};

const VARIANTS: [&str; 14] = [
    "nxnxn",
    "nxnxn:NT",
    "nxnxn:TN",
    "nxnxn:TT",
    "nxnxn:beta=1",
    "nxnxn:alpha=0.75",
    "nxnxn:pad=3",
    "nxnxn:misalign=1",
    "nxnxn:f64",
    "nxnxn:f64:NT",
    "nx16x16",
    "16xnx16",
    "16x16xn",
    "4xnx64:NT",
];
/// A size that runs at less than this share of the previous size's GFLOP/s is a cliff.
const CLIFF: f64 = 0.8;
/// A ratio to the fastest peer under this is a loss.
const LOSS: f64 = 0.95;

struct Point {
    size: usize,
    gigaflops: f64,
    /// GFLOP/s over those of the previous size, the two having taken turns.
    step: f64,
    outcome: Outcome,
    kernel: String,
}

impl Point {
    fn ratio(&self) -> Option<f64> {
        Some(self.outcome.fastest()?.ratio)
    }

    fn is_loss(&self) -> bool {
        self.ratio().is_some_and(|ratio| ratio < LOSS)
    }
}

pub fn run(bench: &Bench) -> Result<()> {
    bench.print_peers();
    let (variants, timer) = (bench.selection_or(&VARIANTS), bench.quick_timer());
    let grids = bench.all || variants.len() <= 2;
    println!(
        "Loss: under {LOSS} of the fastest peer. Cliff: under {CLIFF} of the previous size's GFLOP/s."
    );
    if grids {
        println!("Each cell is n: GFLOP/s ratio, then L for a loss and C for a cliff.");
    }
    for variant in variants {
        let (mut points, mut previous) = (Vec::new(), None);
        for size in bench.sizes(1..=160) {
            let case = Case::parse(variant, Some(size))?;
            let (outcome, kernel) = ours::against_peers(bench, &timer, &case)?;
            let step = match previous.replace(case) {
                Some(previous) => in_precision!(case, step(bench, &timer, &previous, &case))?,
                None => 1.0,
            };
            points.push(Point {
                size,
                gigaflops: case.shape.gigaflop() / outcome.seconds,
                step,
                outcome,
                kernel,
            });
        }
        summarise(variant, &points);
        if grids {
            print_grid(&points);
        }
    }
    Ok(())
}

fn step<T: Benched>(bench: &Bench, timer: &Timer, previous: &Case, case: &Case) -> Result<f64> {
    let (before, after) = (ours::operands::<T>(previous), ours::operands::<T>(case));
    let subject = ours::strided("batchgemm", ours::native(bench), &after);
    let outcome =
        timer.race(subject, vec![ours::strided("previous", ours::native(bench), &before)])?;
    Ok(outcome.required("previous")?.ratio * case.shape.gigaflop() / previous.shape.gigaflop())
}

fn summarise(variant: &str, points: &[Point]) {
    let span = |run: &[Point]| match run {
        [first, .., last] => format!("{}..{}", first.size, last.size),
        _ => run[0].size.to_string(),
    };
    let losses = points
        .chunk_by(|x, y| x.is_loss() == y.is_loss())
        .filter(|run| run[0].is_loss())
        .map(|run| {
            let worst = run
                .iter()
                .filter_map(|point| point.outcome.fastest())
                .min_by(|x, y| x.ratio.total_cmp(&y.ratio));
            worst.map_or_else(String::new, |peer| {
                format!("{} ({:.2} {})", span(run), peer.ratio, peer.name)
            })
        });
    let cliffs = points.iter().filter(|point| point.step < CLIFF);
    let cliffs = cliffs.map(|point| format!("{} ({:.2})", point.size, point.step));
    let kernels = points
        .chunk_by(|x, y| x.kernel == y.kernel)
        .map(|run| format!("{} {}", span(run), run[0].kernel));

    let ratios = || points.iter().filter_map(Point::ratio);
    println!(
        "\n{variant}: geometric mean {}, lowest {}",
        ratio(geometric_mean(ratios())),
        ratio(ratios().reduce(f64::min))
    );
    for (title, entries) in [
        ("losses", losses.collect::<Vec<_>>()),
        ("cliffs", cliffs.collect()),
        ("kernels", kernels.collect()),
    ] {
        println!(
            "  {title}: {}",
            if entries.is_empty() { "none".to_owned() } else { entries.join(", ") }
        );
    }
}

fn print_grid(points: &[Point]) {
    for line in points.chunks(8) {
        for point in line {
            let loss = if point.is_loss() { 'L' } else { ' ' };
            let cliff = if point.step < CLIFF { 'C' } else { ' ' };
            print!(
                "{:>4}:{:>5.1} {}{loss}{cliff}",
                point.size,
                point.gigaflops,
                ratio(point.ratio())
            );
        }
        println!();
    }
}
