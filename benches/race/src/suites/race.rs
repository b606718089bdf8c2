//! The race: the safe strided-batch call against the fastest peer of each shape.

use anyhow::Result;
use harness::{
    Bench, Limits, Listed, Outcome, Precision, Table, against, geometric_mean, ratio, speed,
};

use crate::ours;

/// On one thread, the least geometric mean of each class's ratios.
const CLASS_BARS: [(&str, f64); 7] = [
    ("tiny", 2.0),
    ("small", 1.05),
    ("attention", 1.05),
    ("decode", 1.1),
    ("shared", 2.2),
    ("large", 1.0),
    ("stream", 1.1),
];

/// The least geometric mean over all shapes, and the least ratio of any.
fn overall_bars(threads: usize) -> (f64, f64) {
    if threads == 1 { (1.3, 0.95) } else { (1.25, 0.9) }
}

pub fn run(bench: &Bench) -> Result<()> {
    let rows = Listed::select(&bench.selection)?;
    let limits = Limits::measure();
    println!(
        "Instruction set {}. FMA peak {} GFLOP/s in f32, half that in f64. Memory {:.1} GB/s (c = a + b).",
        ours::instruction_set(bench)?,
        limits.fma_peak(Precision::F32).map_or("unknown".to_owned(), |peak| format!("{peak:.1}")),
        limits.bandwidth,
    );
    bench.print_peers();

    let peer_columns = if bench.all { bench.peers.names() } else { Vec::new() };
    let label = Table::fitted("shape", rows.iter().map(|row| row.label.as_str()));
    let peer_title = &format!("{:1$}", "fastest peer", if bench.all { 36 } else { 15 });
    let mut titles =
        vec![&label[..], "GFLOP/s", "of peak", "GB/s", peer_title, "GFLOP/s", "   ratio"];
    titles.extend(&peer_columns);
    titles.push("kernel               ");
    let table = Table::new(&titles);

    let mut outcomes = Vec::new();
    for row in &rows {
        let (outcome, kernel) = ours::against_peers(bench, &bench.timer, &row.case)?;
        let (shape, precision) = (row.case.shape, row.case.precision);
        let (gigaflop, fastest) = (shape.gigaflop(), outcome.fastest());
        let bytes =
            shape.storage().iter().map(|operand| operand.len).sum::<usize>() * precision.bytes();
        let share =
            limits.fma_peak(precision).map(|peak| 100.0 * gigaflop / outcome.seconds / peak);
        let mut cells = vec![
            row.label.clone(),
            speed(gigaflop, outcome.seconds),
            share.map_or("-".to_owned(), |share| format!("{share:.0}%")),
            speed(bytes as f64 * 1e-9, outcome.seconds),
            fastest.map_or("-".to_owned(), |peer| match bench.all {
                true => format!("{} ({})", peer.name, peer.way),
                false => peer.name.clone(),
            }),
            speed(gigaflop, fastest.map(|peer| peer.seconds)),
            against(fastest.map(|peer| peer.ratio), overall_bars(bench.threads).1),
        ];
        cells.extend(
            peer_columns
                .iter()
                .map(|name| speed(gigaflop, outcome.of(name).map(|peer| peer.seconds))),
        );
        cells.push(kernel);
        table.row(&cells);
        outcomes.push(outcome);
    }
    if rows.len() > 1 {
        println!();
        summarise(bench, &rows, &outcomes)?;
    }
    Ok(())
}

/// Prints the geometric means. A bar applies only to a whole class, or to the whole list.
fn summarise(bench: &Bench, rows: &[Listed], outcomes: &[Outcome]) -> Result<()> {
    let listed = Listed::all()?;
    let (overall_bar, floor) = overall_bars(bench.threads);
    let classes = CLASS_BARS.map(|(class, bar)| (Some(class), (bench.threads == 1).then_some(bar)));
    let table =
        Table::new(&["class      ", "shapes", "over fastest", "bar", "  lowest", "over gemm"]);
    for (class, bar) in classes.into_iter().chain([(None, Some(overall_bar))]) {
        let member = |row: &Listed| class.is_none_or(|class| row.class == class);
        let members: Vec<&Outcome> = rows
            .iter()
            .zip(outcomes)
            .filter(|(row, _)| member(row))
            .map(|(_, outcome)| outcome)
            .collect();
        if members.is_empty() {
            continue;
        }
        let was_run = |wanted: &Listed| rows.iter().any(|row| row.label == wanted.label);
        let bar = bar.filter(|_| listed.iter().filter(|row| member(row)).all(was_run));
        let ratios = || members.iter().filter_map(|outcome| Some(outcome.fastest()?.ratio));
        table.row(&[
            class.unwrap_or("all").to_owned(),
            members.len().to_string(),
            against(geometric_mean(ratios()), bar.unwrap_or(0.0)),
            ratio(bar),
            against(ratios().reduce(f64::min), floor),
            ratio(geometric_mean(
                members.iter().filter_map(|outcome| Some(outcome.of("gemm")?.ratio)),
            )),
        ]);
    }
    println!("\nBold: under its bar, which for a single shape is {floor}.");
    Ok(())
}
