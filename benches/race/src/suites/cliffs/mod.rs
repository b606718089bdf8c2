//! A search for cliffs, which needs no peer: a drawn call against the same call with one thing
//! changed, and against a plain loop.

mod call;
mod engine;
mod plain;

use std::{cell::RefCell, hint::black_box, time::Instant};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use harness::{Bench, Contender, Table, Timer, ratio};

use self::{
    call::{Call, Operation},
    engine::Real,
};
use crate::{
    expected::{Expected, random},
    ours,
};

/// The draws for each shape that `--shapes` asks for: 2,000 or so by default.
const DRAWS: usize = 167;
/// A call may take this many times as long as its neighbour, for the same work.
const STEEPEST: f64 = 2.0;

pub fn run(bench: &Bench) -> Result<()> {
    let families = bench.selection_or(call::FAMILIES);
    if families[0].contains(' ') {
        return time_each(bench, &families);
    }
    for family in &families {
        ensure!(call::FAMILIES.contains(family), "'{family}' is none of {:?}", call::FAMILIES);
    }
    let draws = DRAWS * bench.shapes;
    println!("{draws} calls drawn with `--seed {} --shapes {}`.\n", bench.seed, bench.shapes);
    let table = Table::new(&[
        format!("{:70}", "call").as_str(),
        "      us",
        " times",
        &format!("{:70}", "as long as"),
        "and a copy",
    ]);
    let (mut rng, mut listed) = (Rng::with_seed(bench.seed), [0; 3]);
    for draw in 0..draws {
        let call = Call::draw(families[draw % families.len()], &mut rng);
        let calls = [call.neighbour(&mut rng), call];
        let measure = if calls[0].is_double { measure::<f64> } else { measure::<f32> };
        if measure(bench, &bench.quick_timer(), &calls)?.is_empty() {
            continue;
        }
        // Again at leisure, so that a disturbance lists nothing.
        for Cliff { call, seconds, times, neighbour } in
            measure(bench, &Timer { rounds: 7, ..bench.timer }, &calls)?
        {
            listed[usize::from(neighbour.is_none())] += 1;
            let other = neighbour.map_or("a plain loop".to_owned(), Call::to_string);
            let copy = neighbour.map(|neighbour| {
                copy_seconds(call.moves_beyond(neighbour) * if call.is_double { 8 } else { 4 })
            });
            let with_copy = copy.map(|copy| seconds / (seconds / times + copy));
            listed[2] += usize::from(with_copy.is_some_and(|times| times > STEEPEST));
            table.row(&[
                call.to_string(),
                format!("{:.1}", 1e6 * seconds),
                ratio(times),
                other,
                with_copy.map_or(String::new(), ratio),
            ]);
        }
    }
    println!(
        "\n{} take over twice as long as a neighbour, and {} lose to a plain loop.\n\
         {} take over twice as long as the neighbour and a copy of the memory that only they move.",
        listed[0], listed[1], listed[2]
    );
    Ok(())
}

/// The least of some tries at copying so many bytes.
fn copy_seconds(bytes: usize) -> f64 {
    let (from, mut to) = (vec![1_u8; bytes], vec![1_u8; bytes]);
    let once = |_| {
        let start = Instant::now();
        black_box(&mut to).copy_from_slice(black_box(&from));
        start.elapsed().as_secs_f64()
    };
    (0..20).map(once).fold(f64::INFINITY, f64::min)
}

/// Times calls that are named as the search lists them.
fn time_each(bench: &Bench, calls: &[&str]) -> Result<()> {
    fn time<T: Real>(bench: &Bench, call: &Call) -> Result<[String; 3]> {
        let data = data::<T>(call);
        let timer = Timer { keep_all: true, ..bench.timer };
        let outcome = timer.race(ours(bench, "call", call, &data), vec![plain(call, &data)])?;
        let plain = outcome.of("plain").context("the plain loop has no time")?;
        Ok([call.to_string(), format!("{:.2}", 1e6 * outcome.seconds), ratio(plain.ratio)])
    }
    let table = Table::new(&[format!("{:70}", "call").as_str(), "      us", "over a plain loop"]);
    for text in calls {
        let call: Call = text.parse()?;
        table.row(&if call.is_double {
            time::<f64>(bench, &call)
        } else {
            time::<f32>(bench, &call)
        }?);
    }
    Ok(())
}

/// A call's inputs, and its result.
type Data<T> = (Vec<Vec<T>>, RefCell<Expected<T>>);

fn ours<'a, T: Real>(
    bench: &Bench,
    name: &'static str,
    call: &'a Call,
    (inputs, expected): &'a Data<T>,
) -> Contender<'a> {
    let run = engine::prepare(call, inputs, ours::native(bench));
    Contender::new(name, expected, move |expected| run(&mut expected.out))
}

fn plain<'a, T: Real>(call: &'a Call, (inputs, expected): &'a Data<T>) -> Contender<'a> {
    Contender::new("plain", expected, |expected| {
        plain::run(call, inputs, &mut expected.out);
        anyhow::Ok(())
    })
}

struct Cliff<'a> {
    call: &'a Call,
    seconds: f64,
    /// Its time over that of its neighbour, or else of its plain loop.
    times: f64,
    neighbour: Option<&'a Call>,
}

/// Of the two calls against each other, and of the first against its plain loop.
fn measure<'a, T: Real>(
    bench: &Bench,
    timer: &Timer,
    calls: &'a [Call; 2],
) -> Result<Vec<Cliff<'a>>> {
    let data = calls.each_ref().map(data::<T>);
    let contender = |index: usize, name| ours(bench, name, &calls[index], &data[index]);
    let timer = Timer { keep_all: true, ..*timer };
    let outcome = timer
        .race(contender(0, "call"), vec![contender(1, "neighbour"), plain(&calls[0], &data[0])])?;
    let [Some(neighbour), Some(plain)] = ["neighbour", "plain"].map(|name| outcome.of(name)) else {
        anyhow::bail!("{} is WRONG", calls[1]);
    };
    let cliff = |slow: usize, seconds, times: f64| {
        let times = times / (calls[slow].work() / calls[1 - slow].work()).max(1.0);
        (times > STEEPEST).then_some(Cliff {
            call: &calls[slow],
            seconds,
            times,
            neighbour: Some(&calls[1 - slow]),
        })
    };
    let loss = Cliff {
        call: &calls[0],
        seconds: outcome.seconds,
        times: plain.ratio.recip(),
        neighbour: None,
    };
    let cliffs = [
        cliff(0, outcome.seconds, neighbour.ratio.recip()),
        cliff(1, neighbour.seconds, neighbour.ratio),
        Some(loss).filter(|loss| loss.times > 1.0),
    ];
    Ok(cliffs.into_iter().flatten().collect())
}

/// Random inputs, and the plain loop's result for them.
fn data<T: Real>(call: &Call) -> Data<T> {
    let mut inputs: Vec<Vec<T>> =
        call.inputs.iter().zip(1..).map(|(input, seed)| random(call.len(input), seed)).collect();
    if call.operation == Operation::Pow {
        inputs.iter_mut().flatten().for_each(|value| *value = value.abs());
    }
    let first = random(call.len(&call.output), 0);
    let mut result = first.clone();
    plain::run(call, &inputs, &mut result);
    (inputs, Expected::new(first, result, call.terms()))
}
