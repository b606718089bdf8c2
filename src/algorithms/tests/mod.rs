//! How well each kind of operation fills machines that are not at hand, by simulation.

mod cores;

use alloc::{format, vec, vec::Vec};

use fastrand::Rng;

use self::cores::{Cores, MOST_SLOWNESS, check};
use super::{chain, contraction::Blocking, sparse};
use crate::{
    gemm::schedule::{groups, tasks},
    options::Isa,
    parallel::{Extent, Task, Work, cut, simulation},
    problem::{
        Addends, Indices, Problem, ProductOptions, Right, ViewProduct,
        chain::ViewChain,
        sparse::{Compressed, SparseProduct},
    },
    view::{TensorMut, TensorRef},
};

/// Operands are never read, so all of them lie in one buffer of this many zeros.
const MOST_ELEMENTS: usize = 1 << 26;

/// Log-uniform.
fn side(random: &mut Rng, least: usize, most: usize) -> usize {
    (least as f64 * (most as f64 / least as f64).powf(random.f64())).round() as usize
}

fn view<'a>(zeros: &'a [f32], shape: &[usize]) -> Option<TensorRef<'a, f32>> {
    TensorRef::new(zeros, shape).ok()
}

fn dense(cores: &Cores, problem: &Problem<f32>) -> Option<f32> {
    cores.slowness(tasks::cycles(problem), || cores.product(problem))
}

#[test]
#[cfg_attr(not(x86_simd), ignore = "it models the AVX2 kernels")]
fn dense_products() {
    check([99, 96, 97, 88, 83, 75], |random, cores| {
        let items = if random.bool() { 1 } else { side(random, 1, 3000) };
        let size = [items, side(random, 1, 4000), side(random, 1, 4000), side(random, 1, 100_000)];
        (format!("{size:?}"), dense(cores, &Problem::row_major(size, random.bool())))
    });
}

#[test]
#[cfg_attr(not(x86_simd), ignore = "it models the AVX2 kernels")]
fn a_few_items_with_long_sums() {
    for size in [[37, 120, 120, 2100], [55, 60, 64, 1500]] {
        for cores in Cores::all().filter(|cores| cores.threads() <= 16) {
            let slowness = dense(&cores, &Problem::row_major(size, false)).unwrap();
            assert!(slowness <= MOST_SLOWNESS, "{size:?} on {:?}: {slowness}", cores.speeds);
        }
    }
}

#[test]
fn equal_items() {
    check([100; 6], |random, cores| {
        let len = side(random, 1000, 1 << 30);
        let work = Work::of_items(Extent { grain: 1024, ..Extent::new(len) }, len as f32 / 2.0);
        (format!("{len}"), cores.slowness_of(work))
    });
}

#[test]
#[cfg_attr(not(x86_simd), ignore = "it models the AVX2 kernels")]
fn grouped_products() {
    check([99, 100, 96, 94, 87, 75], |random, cores| {
        let (count, longest) = (side(random, 2, 1000), side(random, 8, 1000));
        let problems = Vec::from_iter((0..count).map(|_| {
            let size = [20, longest, longest, longest].map(|most| side(random, 1, most));
            Problem::row_major(size, false)
        }));
        let length = |index: usize| groups::length(&problems[index]);
        let duration = || {
            let (line, machine, threads) =
                (groups::Line::new(count, &length, 1).unwrap(), &cores.machine, cores.threads());
            let of_fraction = |fraction: groups::Fraction| {
                let problem = &problems[fraction.group];
                let engine = cores.engine(problem);
                let work = tasks::work::<(f32, f32, f32)>(&engine, problem);
                let tasks = line.tasks::<f32>(fraction, &engine, problem, machine, threads);
                tasks
                    .map(|task| simulation::cycles(&Work { sums: Extent::WHOLE, ..work }, task))
                    .sum::<f32>()
            };
            let of_task = |task: Task| {
                let (whole, ends) = line.within(task.part.items);
                let whole = whole
                    .filter(|&index| length(index) > 0)
                    .map(|index| tasks::cycles(&problems[index]));
                whole.chain(ends.into_iter().flatten().map(of_fraction)).sum()
            };
            let huge = (0..count)
                .filter(|&index| length(index) == 0)
                .map(|index| cores.product(&problems[index]));
            let shared = (line.work().cycles > 0.0).then(|| {
                simulation::duration_by(&cut(line.work(), machine, threads), &cores.speeds, of_task)
            });
            huge.chain(shared).sum()
        };
        (
            format!("{count} to {longest}"),
            cores.slowness(problems.iter().map(tasks::cycles).sum(), duration),
        )
    });
}

#[test]
#[cfg_attr(not(x86_simd), ignore = "it models the AVX2 kernels")]
fn sparse_products() {
    let (zeros, mut random) = (vec![0.0; MOST_ELEMENTS], Rng::with_seed(2));
    let arrays = Vec::from_iter((0..20).map(|_| {
        let shape @ [rows, cols] = [(); 2].map(|()| side(&mut random, 300, 30_000));
        let each = side(&mut random, 1, 200_000 / rows);
        let offsets = Vec::from_iter((0..=rows).map(|row| row * each));
        (shape, offsets, Vec::from_iter((0..rows * each).map(|_| random.usize(..cols))))
    }));
    let matrices = Vec::from_iter(arrays.iter().map(|(shape, offsets, columns)| {
        Compressed::new(
            *shape,
            Indices::Wide(offsets),
            Indices::Wide(columns),
            &zeros[..columns.len()],
        )
        .unwrap()
    }));
    check([71, 62, 70, 55, 60, 39], |random, cores| {
        let (sparse, transposed, cols) =
            (matrices[random.usize(..matrices.len())], random.bool(), side(random, 1, 2000));
        let [rows, depth] = [transposed, !transposed].map(|side| sparse.shape()[usize::from(side)]);
        let dense = view(&zeros, &[depth, cols]).unwrap();
        let product =
            SparseProduct { sparse, transposed, sparse_first: true, dense, alpha: 1.0, beta: 0.0 };
        let mut out = vec![0.0; MOST_ELEMENTS];
        let problem = product.check(TensorMut::new(&mut out, &[rows, cols]).unwrap()).unwrap();
        let work = sparse::work(&problem, Isa::Avx2);
        (
            format!("{rows}x{cols}x{depth}, {} entries, {transposed}", sparse.entries()),
            cores.slowness_of(work),
        )
    });
}

#[test]
#[cfg_attr(not(x86_simd), ignore = "it models the AVX2 kernels")]
fn chains() {
    let zeros = vec![0.0; MOST_ELEMENTS];
    check([99, 79, 79, 54, 69, 41], |random, cores| {
        let items = if random.bool() { 1 } else { side(random, 1, 100_000) };
        let size @ [m, j, k, n] = [(); 4].map(|()| side(random, 2, 2000));
        let slowness = || {
            let [a, b, c] =
                [[items, m, j], [items, j, k], [items, k, n]].map(|shape| view(&zeros, &shape));
            let (addends, options) = (Addends::NONE, ProductOptions::PLAIN);
            let views =
                ViewChain { a: a?, b: Some(b?), c: c?, addends, options, conjugate_c: false };
            let mut out = vec![0.0; MOST_ELEMENTS];
            let (chain, _) = views.check(TensorMut::new(&mut out, &[items, m, n]).ok()?).unwrap();
            let blocks = chain::Blocks::<f32>::new(&chain, &cores.machine);
            let products = chain.products(blocks.shape);
            match blocks.cycles_apart() {
                Some(cycles) => cores
                    .slowness(cycles, || cores.in_teams(blocks.count(), cycles, &products, &[])),
                None => cores.slowness(products.iter().map(tasks::cycles).sum(), || {
                    products.iter().map(|each| cores.product(each)).sum()
                }),
            }
        };
        (format!("{items} of {size:?}"), slowness())
    });
}

/// Those that are gathered. The others are dense products.
#[test]
#[cfg_attr(not(x86_simd), ignore = "it models the AVX2 kernels")]
fn contractions() {
    let zeros = vec![0.0; MOST_ELEMENTS];
    let equations =
        ["aebf,dfce->abcd", "bda,dc->abc", "ecbfa,fd->abcde", "cad,dcb->ab", "dbea,ec->abcd"];
    check([99, 96, 96, 80, 81, 52], |random, cores| {
        let (equation, lens) =
            (equations[random.usize(..equations.len())], [(); 6].map(|()| side(random, 4, 300)));
        let shapes = equation.split([',', '-', '>']).filter(|letters| !letters.is_empty());
        let shapes = Vec::from_iter(shapes.map(|letters| {
            Vec::from_iter(letters.bytes().map(|letter| lens[usize::from(letter - b'a')]))
        }));
        let slowness = || {
            let product =
                ViewProduct::new(view(&zeros, &shapes[0])?, Right::View(view(&zeros, &shapes[1])?));
            let mut out = vec![0.0; MOST_ELEMENTS];
            let contraction =
                product.contraction(equation, &TensorMut::new(&mut out, &shapes[2]).ok()?).unwrap();

            let blocking = Blocking::select::<f32>(contraction, Isa::Avx2, &cores.machine).ok()?;
            let ([m, n, k], cycles) = (blocking.shape(), blocking.cycles());
            let block = Problem::row_major([1, m, n, k], false);
            let copies = Vec::from_iter(blocking.copies());
            let blocks = blocking.blocks() * blocking.partial_sums;
            cores.slowness(cycles, || cores.in_teams(blocks, cycles, &[block], &copies))
        };
        (format!("{equation} of {lens:?}"), slowness())
    });
}

#[test]
#[cfg_attr(not(x86_simd), ignore = "it models the AVX2 kernels")]
#[cfg(feature = "math")]
fn attention() {
    use crate::{algorithms::attention::Blocking, problem::attention::AttentionViews};

    check([98, 94, 93, 84, 79, 54], |random, cores| {
        let [key_heads, group_size, keys] =
            [side(random, 1, 32), side(random, 1, 8), side(random, 16, 100_000)];
        let (tokens, dim) = (
            if random.bool() { 1 } else { side(random, 1, keys.min(2000)) },
            32 << random.usize(..3),
        );
        let view =
            |shape: &[usize]| TensorRef::new(&[0.0_f32], &[]).unwrap().broadcast(shape).unwrap();
        let (shape, cache) = ([key_heads * group_size, tokens, dim], view(&[key_heads, keys, dim]));
        let window = random.bool().then_some(usize::MAX);
        let views = AttentionViews { window, ..AttentionViews::new(view(&shape), cache, cache) };
        let mut out = vec![0.0; shape.iter().product()];
        let attention = views.check(TensorMut::new(&mut out, &shape).unwrap()).unwrap();
        let work = Blocking::new(&attention, &cores.machine).work(&attention);
        (format!("{shape:?} on {key_heads} of {keys}"), cores.slowness_of(work))
    });
}

#[test]
#[cfg(all(x86_simd, feature = "mixed"))]
fn quantised_weights() {
    use crate::{
        gemm::{
            family::narrow::x86::AVX2,
            schedule::narrow::{cut_narrow, narrow_work},
            strategy::narrow::Strategy,
        },
        problem::{Coefficient, Encoding},
    };

    check([98, 95, 85, 71, 67, 45], |random, cores| {
        let size = [1, side(random, 1, 1000), side(random, 256, 30_000), 32 * side(random, 8, 400)];
        let (problem, bits) = (Problem::row_major(size, false), 4 << random.usize(..2));
        let encoding = Encoding::new(bits, 0, 32, Coefficient::F16);
        let strategy = Strategy::for_weights(
            &problem,
            encoding,
            random.bool(),
            (Isa::Avx2, &AVX2),
            &cores.machine,
        );
        let cut = || cut_narrow(&strategy, &problem, &cores.machine, cores.threads()).1;
        let duration = || simulation::duration(&cut(), &cores.speeds);
        (
            format!("{size:?}, {}", strategy.name()),
            cores.slowness(narrow_work(&strategy, &problem).cycles, duration),
        )
    });
}
