//! A call whose check is its own result on one thread, which any number of threads must repeat.

use std::cell::RefCell;
use std::convert::Infallible;

use anyhow::Result;
use batchgemm::{Error, Options, TensorMut};
use harness::Contender;
use peers::Blas;
use peers::narrow::Route;

use super::ladder::Ladder;
use crate::expected::Expected;
use crate::ours;

type Call<'a> = dyn Fn(Options, TensorMut<f32>) -> Result<(), Error> + 'a;

/// The same operation in the peers.
pub struct Counterpart<'a> {
    pub input: &'a [f32],
    pub route: &'a dyn Fn(Blas) -> Option<Route<f32, f32>>,
    /// Whether a peer computes the element at this position.
    pub writes: &'a dyn Fn(usize) -> bool,
    /// A peer may differ from us as two sums of this many terms do.
    pub terms: usize,
}

impl Counterpart<'_> {
    pub const NONE: Self = Self { input: &[], route: &|_| None, writes: &|_| true, terms: 0 };
}

/// Races `call`, which fills an output of `shape`.
pub fn race(
    ladder: &mut Ladder,
    label: &str,
    shape: &[usize],
    call: &Call<'_>,
    counterpart: Counterpart,
) -> Result<()> {
    let Counterpart { input, route, writes, terms } = counterpart;
    let unwritten = vec![f32::NAN; shape.iter().product()];
    let mut result = unwritten.clone();
    call(ours::native(ladder.bench).threads(1), TensorMut::new(&mut result, shape)?)?;

    let given =
        result.iter().enumerate().map(|(at, &right)| if writes(at) { f32::NAN } else { right });
    let near = Expected::new(given.collect(), result.clone(), terms);
    let equal = Expected::new(unwritten, result, 0);
    let ours = |options| {
        Contender::new("batchgemm", &equal, move |data| {
            call(options, TensorMut::new(&mut data.out, shape)?)
        })
    };
    ladder.race(label, ours, |peer| {
        Vec::from_iter(route(peer).map(|route| contender(&near, input, route)))
    })
}

fn contender<'a>(
    data: &'a RefCell<Expected<f32>>,
    input: &'a [f32],
    mut route: Route<f32, f32>,
) -> Contender<'a> {
    let way = route.way.clone();
    let contender = Contender::new("peer", data, move |data| {
        route.run(input, &mut data.out);
        Ok::<_, Infallible>(())
    });
    contender.way(&way)
}
