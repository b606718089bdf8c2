//! Machines that are not at hand, and how long their threads take over each kind of cut.

use alloc::{string::String, vec::Vec};
use core::iter;

use fastrand::Rng;

use crate::{
    gemm::{
        schedule::{Engine, tasks},
        select::select,
    },
    machine::Machine,
    options::Isa,
    parallel::{Extent, Work, cut, cut_among_teams, simulation},
    problem::Problem,
};

/// 20 µs at 3 GHz: the least work for each thread of the calls that count.
const LEAST_CYCLES: f32 = 60_000.0;
const DRAWS: usize = 200;
/// Over the ideal time, in which work is shared out perfectly and nothing is repeated.
pub const MOST_SLOWNESS: f32 = 1.25;

type Floats = (f32, f32, f32);

pub struct Cores {
    pub machine: Machine,
    pub speeds: Vec<f32>,
}

impl Cores {
    /// 4, 16 and 64 threads: equal ones, and then with every other one at half speed.
    pub fn all() -> impl Iterator<Item = Self> {
        let kinds = [(Machine::ZEN_3, 1.0), (Machine::ZEN_3.with_two_kinds_of_core(), 0.5)];
        [4, 16, 64].into_iter().flat_map(move |threads| {
            kinds.map(|(machine, slow)| Self { machine, speeds: [1.0, slow].repeat(threads / 2) })
        })
    }

    pub fn threads(&self) -> usize {
        self.speeds.len()
    }

    fn first(&self, threads: usize) -> Self {
        Self { machine: self.machine, speeds: self.speeds[..threads].to_vec() }
    }

    /// Of a call of these `cycles`, if it has enough work to count.
    pub fn slowness(&self, cycles: f32, duration: impl FnOnce() -> f32) -> Option<f32> {
        let counts = cycles >= LEAST_CYCLES * self.threads() as f32;
        counts.then(|| duration() * self.speeds.iter().sum::<f32>() / cycles)
    }

    pub fn slowness_of(&self, work: Work) -> Option<f32> {
        let cut = || cut(work, &self.machine, self.threads());
        self.slowness(work.cycles, || simulation::duration(&cut(), &self.speeds))
    }

    pub fn engine(&self, problem: &Problem<f32>) -> Engine<f32> {
        Engine::Native(select::<Floats>(problem, Isa::Avx2, &self.machine), Default::default())
    }

    /// The duration of a dense product.
    pub fn product(&self, problem: &Problem<f32>) -> f32 {
        let work = tasks::work::<Floats>(&self.engine(problem), problem);
        let cut = cut(work, &self.machine, self.threads());
        simulation::duration(&cut, &self.speeds)
    }

    /// The duration of `blocks` that take `cycles` together. A team shares out the `products` of its
    /// block and its `copies`, one after another.
    pub fn in_teams(
        &self,
        blocks: usize,
        cycles: f32,
        products: &[Problem<f32>],
        copies: &[Work],
    ) -> f32 {
        let work = Work::of_items(Extent::new(blocks), cycles);
        let (among_teams, team) = cut_among_teams(work, &self.machine, self.threads());
        if team == 1 {
            return simulation::duration(&among_teams, &self.speeds);
        }
        let cores = self.first(team);
        let products = products.iter().map(|each| [tasks::cycles(each), cores.product(each)]);
        let copies = copies.iter().map(|&each| {
            [each.cycles, simulation::duration(&cut(each, &self.machine, team), &cores.speeds)]
        });
        let [alone, shared] = products
            .chain(copies)
            .fold([0.0; 2], |sums, each| [sums[0] + each[0], sums[1] + each[1]]);
        simulation::duration(
            &among_teams,
            &[alone / shared / team as f32].repeat(among_teams.threads()),
        )
    }
}

/// Holds drawn calls to [`MOST_SLOWNESS`]: at least these percentages of them, on each of
/// [`Cores::all`].
pub fn check(percentages: [usize; 6], draw: impl Fn(&mut Rng, &Cores) -> (String, Option<f32>)) {
    for (cores, least) in Cores::all().zip(percentages) {
        let mut random = Rng::with_seed(1);
        let calls = iter::repeat_with(|| draw(&mut random, &cores))
            .filter_map(|(call, slowness)| Some((call, slowness?)));
        let slow =
            Vec::from_iter(calls.take(DRAWS).filter(|&(_, slowness)| slowness > MOST_SLOWNESS));
        assert!(100 * (DRAWS - slow.len()) >= least * DRAWS, "{:?}: {slow:.2?}", cores.speeds);
    }
}
