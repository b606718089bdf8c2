//! How well each kind of operation fills machines that are not at hand, by simulation.

use alloc::{format, string::String, vec, vec::Vec};
use core::iter;

use fastrand::Rng;

use crate::{
    gemm::{
        schedule::{Engine, tasks},
        select::select,
    },
    machine::Machine,
    options::Isa,
    parallel::{Cut, Extent, Work, cut, simulation},
    problem::{Axis, Problem, Single, Strides},
};

/// 20 µs at 3 GHz: the least work for each thread of the calls that count.
const LEAST_CYCLES: f32 = 60_000.0;
const DRAWS: usize = 300;
/// Over the ideal time.
const MOST_SLOWNESS: f32 = 1.25;

type Floats = (f32, f32, f32);

/// Log-uniform.
fn side(random: &mut Rng, least: usize, most: usize) -> usize {
    (least as f64 * (most as f64 / least as f64).powf(random.f64())).round() as usize
}

/// Dense items in row-major order, with B transposed or not.
fn problem([items, m, n, k]: [usize; 4], transposed: bool) -> Problem<f32> {
    let [rows, cols, depth] = [m, n, k].map(|len| len as isize);
    let b = if transposed { [1, depth] } else { [cols, 1] };
    let mut problem = Single::new([m, n, k], [[depth, 1], b, [cols, 1]]).problem();
    problem.repeat_once(Axis {
        len: items,
        strides: Strides::in_place(rows * depth, depth * cols, rows * cols),
    });
    problem.orient();
    problem
}

/// The cycles on one core, and the cut.
fn dense(size: [usize; 4], transposed: bool, machine: &Machine, threads: usize) -> (f32, Cut) {
    let problem = problem(size, transposed);
    let strategy = select::<Floats>(&problem, Isa::Avx2, machine);
    let engine = Engine::Native(strategy, Default::default());
    (
        tasks::cycles(&problem),
        tasks::choose::<Floats>(&engine, &problem, [false, true], machine, threads).1,
    )
}

/// Each machine, with the speeds of its threads.
fn machines() -> impl Iterator<Item = (Machine, Vec<f32>)> {
    [4, 16, 64].into_iter().flat_map(|threads| {
        let uneven =
            Vec::from_iter((0..threads).map(|thread| if thread < threads / 2 { 1.0 } else { 0.5 }));
        [(Machine::ZEN_3, vec![1.0; threads]), (Machine::ZEN_3.with_two_kinds_of_core(), uneven)]
    })
}

/// The simulated time, over that of work which is shared out perfectly and repeats nothing.
fn slowness((cycles, cut): (f32, Cut), speeds: &[f32]) -> f32 {
    simulation::duration(&cut, speeds) * speeds.iter().sum::<f32>() / cycles
}

/// Holds calls to [`MOST_SLOWNESS`]: on 4, 16 and 64 threads, at least these percentages of them.
fn check(
    percentages: [usize; 3],
    draw: impl Fn(&mut Rng, &Machine, usize) -> (String, (f32, Cut)),
) {
    for ((machine, speeds), least) in
        machines().zip(percentages.into_iter().flat_map(|each| [each; 2]))
    {
        let (mut random, threads) = (Rng::with_seed(1), speeds.len());
        let slow = Vec::from_iter(
            iter::repeat_with(|| draw(&mut random, &machine, threads))
                .filter(|(_, (cycles, _))| *cycles >= LEAST_CYCLES * threads as f32)
                .take(DRAWS)
                .map(|(shape, call)| (shape, slowness(call, &speeds)))
                .filter(|&(_, slowness)| slowness > MOST_SLOWNESS),
        );
        assert!(100 * (DRAWS - slow.len()) >= least * DRAWS, "speeds {speeds:?}: {slow:.2?}");
    }
}

#[test]
fn dense_products() {
    check([90, 80, 60], |random, machine, threads| {
        let items = if random.bool() { 1 } else { side(random, 1, 3000) };
        let size = [items, side(random, 1, 4000), side(random, 1, 4000), side(random, 1, 100_000)];
        (format!("{size:?}"), dense(size, random.bool(), machine, threads))
    });
}

#[test]
fn a_few_items_with_long_sums() {
    for size in [[37, 120, 120, 2100], [55, 60, 64, 1500]] {
        for (machine, speeds) in machines().filter(|(_, speeds)| speeds.len() <= 16) {
            let slowness = slowness(dense(size, false, &machine, speeds.len()), &speeds);
            assert!(slowness <= MOST_SLOWNESS, "{size:?}, speeds {speeds:?}: {slowness}");
        }
    }
}

#[test]
fn equal_items() {
    check([100; 3], |random, machine, threads| {
        let len = side(random, 1000, 1 << 30);
        let work = Work::of_items(Extent { grain: 1024, ..Extent::new(len) }, len as f32 / 2.0);
        (format!("{len}"), (work.cycles, cut(work, machine, threads)))
    });
}

#[test]
#[cfg(feature = "math")]
fn attention() {
    use crate::{
        algorithms::attention::Blocking,
        problem::attention::AttentionViews,
        view::{TensorMut, TensorRef},
    };

    check([90, 80, 45], |random, machine, threads| {
        let [key_heads, group_size, keys] =
            [side(random, 1, 32), side(random, 1, 8), side(random, 16, 100_000)];
        let (tokens, dim) = (
            if random.bool() { 1 } else { side(random, 1, keys.min(2000)) },
            32 << random.usize(..3),
        );
        let view =
            |shape: &[usize]| TensorRef::new(&[0.0_f32], &[]).unwrap().broadcast(shape).unwrap();
        let (shape, cache) = ([key_heads * group_size, tokens, dim], view(&[key_heads, keys, dim]));
        let views = AttentionViews {
            queries: view(&shape),
            keys: cache,
            values: cache,
            mask: None,
            scale: None,
            is_causal: random.bool(),
        };
        let mut out = vec![0.0; shape.iter().product()];
        let attention = views.check(TensorMut::new(&mut out, &shape).unwrap()).unwrap();
        let work = Blocking::new(&attention, machine).work(&attention);
        (format!("{shape:?} on {key_heads} of {keys}"), (work.cycles, cut(work, machine, threads)))
    });
}

#[test]
#[cfg(feature = "mixed")]
fn quantised_weights() {
    use crate::gemm::schedule::narrow::{cut_narrow, narrow_work};
    use crate::{
        gemm::strategy::narrow,
        problem::{Coefficient, Encoding},
    };

    check([80, 50, 20], |random, machine, threads| {
        let size = [1, side(random, 1, 1000), side(random, 256, 30_000), 32 * side(random, 8, 400)];
        let (problem, bits) = (problem(size, false), 4 << random.usize(..2));
        let encoding = Encoding { bits, zero: 0, group: 32, scale: Coefficient::F16, offset: None };
        let strategy = narrow::Strategy::for_weights(&problem, encoding, random.bool(), Isa::Avx2);
        (
            format!("{size:?}, {}", strategy.name()),
            (
                narrow_work(&strategy, &problem).cycles,
                cut_narrow(&strategy, &problem, machine, threads).1,
            ),
        )
    });
}
