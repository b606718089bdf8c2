//! The turn-taking timer.
//!
//! A shared machine changes speed by a third from one second to the next, so times taken apart
//! cannot be compared. Here the contenders take turns of a few milliseconds, each rival's time is
//! divided by the subject's of the same round, and the median of those ratios is the result.

use std::cell::RefCell;
use std::hint::{black_box, spin_loop};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

/// Every contender gets this many rounds, unless it is hopeless.
const QUALIFYING_ROUNDS: usize = 3;
/// After those, a rival that takes this many times as long as the fastest one leaves the race.
const CUT: f64 = 1.3;
/// A rival whose first call takes this many seconds, and twice the fastest one's, gets no other.
const HOPELESS_SECONDS: f64 = 0.3;
/// A call or a turn of more seconds than this is not repeated for the sake of a better figure.
const LONG_SECONDS: f64 = 0.02;
/// How often a turn is tried while another process takes the core away during it.
const TRIES: usize = 3;

/// The data that contenders work on, and what their result must be.
pub trait Workload: 'static {
    /// Gives the output its first contents again.
    fn reset(&mut self);
    /// Says what is wrong with the output of one call after [`Self::reset`].
    fn check(&self) -> Result<()>;
}

impl<W: Workload> Workload for Vec<W> {
    fn reset(&mut self) {
        self.iter_mut().for_each(W::reset);
    }

    fn check(&self) -> Result<()> {
        self.iter().try_for_each(W::check)
    }
}

/// One way of doing a workload. Contenders may share a workload or each have their own.
pub struct Contender<'a> {
    name: String,
    way: String,
    workload: &'a RefCell<dyn Workload>,
    take_turn: Box<TakeTurn<'a>>,
}

type TakeTurn<'a> = dyn FnMut(&mut Turn) -> Result<()> + 'a;

impl<'a> Contender<'a> {
    /// A contender for which all of `call` is timed.
    pub fn new<W: Workload, E: Into<anyhow::Error>>(
        name: &str,
        workload: &'a RefCell<W>,
        mut call: impl FnMut(&mut W) -> Result<(), E> + 'a,
    ) -> Self {
        Self::staged(name, workload, move |data, turn| turn.time(|| call(black_box(data))))
    }

    /// A contender that prepares each turn off the clock, and then calls [`Turn::time`].
    pub fn staged<W: Workload>(
        name: &str,
        workload: &'a RefCell<W>,
        mut take_turn: impl FnMut(&mut W, &mut Turn) -> Result<()> + 'a,
    ) -> Self {
        Self {
            name: name.to_owned(),
            way: String::new(),
            workload,
            take_turn: Box::new(move |turn| take_turn(&mut workload.borrow_mut(), turn)),
        }
    }

    /// Tells this contender from others of its name. The fastest of them stands for the name.
    pub fn way(self, way: &str) -> Self {
        Self { way: way.to_owned(), ..self }
    }

    pub fn renamed(self, name: &str) -> Self {
        Self { name: name.to_owned(), ..self }
    }

    /// Calls `prepare` before each turn, off the clock.
    pub fn before_each_turn(mut self, prepare: impl Fn() + 'a) -> Self {
        let take_turn = Box::new(move |turn: &mut Turn| {
            prepare();
            (self.take_turn)(turn)
        });
        Self { take_turn, ..self }
    }

    fn seconds_per_call(&mut self, warm_up_calls: u32, calls: u32) -> Result<f64> {
        let mut turn = Turn { warm_up_calls, calls, elapsed: None };
        (self.take_turn)(&mut turn).with_context(|| format!("{} failed", self.name))?;
        let elapsed = turn.elapsed.with_context(|| format!("{} timed nothing", self.name))?;
        Ok(elapsed.as_secs_f64().max(1e-9) / f64::from(calls))
    }
}

/// A contender's turn on the clock.
pub struct Turn {
    warm_up_calls: u32,
    calls: u32,
    elapsed: Option<Duration>,
}

impl Turn {
    /// Repeats `call` for the length of the turn.
    pub fn time<E: Into<anyhow::Error>>(
        &mut self,
        mut call: impl FnMut() -> Result<(), E>,
    ) -> Result<()> {
        for calls in [self.warm_up_calls, self.calls] {
            let start = Instant::now();
            for _ in 0..calls {
                call().map_err(Into::into)?;
            }
            self.elapsed = Some(start.elapsed());
        }
        Ok(())
    }

    /// For a contender in another process: `run` makes that many calls and says how long they took.
    pub fn time_elsewhere(&mut self, mut run: impl FnMut(u32) -> Result<Duration>) -> Result<()> {
        for calls in [self.warm_up_calls, self.calls] {
            self.elapsed = Some(run(calls)?);
        }
        Ok(())
    }
}

/// How long and how often contenders run.
#[derive(Clone, Copy, Debug)]
pub struct Timer {
    pub rounds: usize,
    pub turn: Duration,
    /// No round after the qualifying ones starts later than this into a race.
    pub budget: Duration,
    /// The pause before each turn, in which the last contender's threads stop spinning.
    pub settle: Duration,
    /// Whether rivals that are clearly behind still run every round.
    pub keep_all: bool,
    /// Whether a short turn in which this thread lost its core is taken again. With several
    /// threads that may be the contender's own doing.
    pub retake: bool,
}

struct Lane<'a> {
    contender: Contender<'a>,
    /// Seconds a call, as last seen.
    estimate: f64,
    /// Seconds a call in each round that it ran.
    rounds: Vec<f64>,
    running: bool,
}

impl Lane<'_> {
    /// The median of its rounds, or its only call.
    fn seconds(&self) -> f64 {
        if self.rounds.is_empty() { self.estimate } else { median(self.rounds.iter().copied()) }
    }

    /// Its time over `other`'s: the median of the rounds that both ran.
    fn over(&self, other: &Self) -> f64 {
        if self.rounds.is_empty() {
            return self.seconds() / other.seconds();
        }
        median(self.rounds.iter().zip(&other.rounds).map(|(own, other)| own / other))
    }
}

impl Timer {
    /// Checks the result of every contender, then times `subject` against `rivals`.
    ///
    /// A wrong result is an error if it is the subject's. A rival's is reported on standard error,
    /// and that rival is left out.
    pub fn race<'a>(&self, subject: Contender<'a>, rivals: Vec<Contender<'a>>) -> Result<Outcome> {
        let mut lanes = Vec::new();
        for mut contender in std::iter::once(subject).chain(rivals) {
            contender.workload.borrow_mut().reset();
            let estimate = contender.seconds_per_call(0, 1)?;
            let Contender { name, way, workload, .. } = &contender;
            match workload.borrow().check() {
                Ok(()) => {
                    lanes.push(Lane { contender, estimate, rounds: Vec::new(), running: true })
                }
                Err(error) if lanes.is_empty() => {
                    return Err(error.context(format!("{name} is WRONG")));
                }
                Err(error) => eprintln!("{name} ({way}) is WRONG and left out: {error}"),
            }
        }

        let quickest = lanes[1..].iter().map(|lane| lane.estimate).fold(f64::INFINITY, f64::min);
        for lane in &mut lanes[1..] {
            lane.running = lane.estimate < HOPELESS_SECONDS.max(2.0 * quickest);
        }
        // A first call is cold, so it says little about how many calls fill a turn.
        for lane in lanes.iter_mut().filter(|lane| lane.estimate < LONG_SECONDS) {
            lane.estimate = lane.contender.seconds_per_call(0, 1)?;
        }

        let start = Instant::now();
        let mut order: Vec<usize> = (0..lanes.len()).collect();
        let mut random = fastrand::Rng::with_seed(0);
        for round in 0..self.rounds {
            if round >= QUALIFYING_ROUNDS && start.elapsed() > self.budget {
                break;
            }
            if round == QUALIFYING_ROUNDS && !self.keep_all {
                cut(&mut lanes[1..]);
            }
            // Nobody always inherits the same predecessor's caches and clock speed.
            random.shuffle(&mut order);
            for &index in &order {
                if lanes[index].running {
                    self.take_turn(&mut lanes[index])?;
                }
            }
        }
        Ok(outcome(&lanes[0], &lanes[1..]))
    }

    fn take_turn(&self, lane: &mut Lane) -> Result<()> {
        // Spinning, because a core that has slept is slow for a while.
        let pause = Instant::now();
        while pause.elapsed() < self.settle {
            spin_loop();
        }
        let calls = (self.turn.as_secs_f64() / lane.estimate).round() as u32;
        for _ in 0..TRIES {
            let before = time_without_a_core();
            lane.estimate = lane.contender.seconds_per_call(calls.div_ceil(4), calls.max(1))?;
            let lost = time_without_a_core().saturating_sub(before).as_secs_f64();
            let length = lane.estimate * f64::from(calls.max(1));
            if !self.retake || length > LONG_SECONDS || lost < 0.05 * length {
                break;
            }
        }
        lane.rounds.push(lane.estimate);
        Ok(())
    }
}

/// How long this thread has so far been ready to run and kept waiting; zero except on Linux.
fn time_without_a_core() -> Duration {
    let statistics = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
    let nanoseconds = statistics.split(' ').nth(1).and_then(|field| field.parse().ok());
    Duration::from_nanos(nanoseconds.unwrap_or(0))
}

/// Goes by each rival's best round, so that a disturbance cannot put the fastest one out.
fn cut(rivals: &mut [Lane]) {
    let best_round = |lane: &Lane| lane.rounds.iter().copied().fold(f64::INFINITY, f64::min);
    let least = rivals.iter().map(best_round).fold(f64::INFINITY, f64::min);
    for lane in rivals {
        lane.running &= best_round(lane) < CUT * least;
    }
}

fn outcome(subject: &Lane, rivals: &[Lane]) -> Outcome {
    let finishers = rivals.iter().filter(|lane| lane.running);
    let leader = finishers.min_by(|x, y| x.over(subject).total_cmp(&y.over(subject)));
    let standing = |lane: &Lane| Standing {
        name: lane.contender.name.clone(),
        way: lane.contender.way.clone(),
        seconds: lane.seconds(),
        ratio: match leader {
            // Through the leader, or a few bad early rounds of the subject's would make a rival
            // that left the race its winner.
            Some(leader) if !lane.running => lane.over(leader) * leader.over(subject),
            _ => lane.over(subject),
        },
    };
    Outcome { seconds: subject.seconds(), rivals: rivals.iter().map(standing).collect() }
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The result of a race.
#[derive(Debug)]
pub struct Outcome {
    /// The subject's median time for a call.
    pub seconds: f64,
    pub rivals: Vec<Standing>,
}

/// How one rival did.
#[derive(Debug)]
pub struct Standing {
    pub name: String,
    pub way: String,
    /// Its median time for a call.
    pub seconds: f64,
    /// The median of its time over the subject's, round by round: above 1 the subject is faster.
    pub ratio: f64,
}

impl Outcome {
    /// The fastest rival.
    pub fn fastest(&self) -> Option<&Standing> {
        self.rivals.iter().min_by(|x, y| x.ratio.total_cmp(&y.ratio))
    }

    /// The fastest rival called `name`.
    pub fn of(&self, name: &str) -> Option<&Standing> {
        let named = self.rivals.iter().filter(|rival| rival.name == name);
        named.min_by(|x, y| x.ratio.total_cmp(&y.ratio))
    }

    /// As [`Self::of`], for a rival without which the race means nothing.
    pub fn required(&self, name: &str) -> Result<&Standing> {
        self.of(name).with_context(|| format!("{name} has no valid result"))
    }
}
