//! Generated kernels against static ones: the same bits, and no access outside the operands.
//!
//! A process has room for only so many kernels, and cannot go back to static ones. So each side is a
//! child, and the two report a checksum of every result.

use std::{
    env,
    hash::{DefaultHasher, Hash, Hasher},
};

use batchgemm::{Backend, Isa, Options, Plan, Product};

use crate::{
    environment::this_program,
    harness::{
        Call, Case, Dice, Entry, Expected, F32, F64, Form, Sample, Values, calls, check_calls,
        elements, setting, view, view_mut,
    },
};

/// Tells a child the seed of its cases.
const SEED: &str = "GENERATED_SEED";
/// With two types, these take about half of a process's room.
const CASES: usize = 200;
/// A sum this long may have several blocks, and a route does not tell whether those are generated.
const LONG_SUM: usize = 600;

/// One of the kinds of shape that the generator treats in a way of its own.
fn draw(dice: &mut Dice) -> Case {
    let kind = dice.below(25);
    let mut side = |low: usize, high: usize| low + dice.below(high + 1 - low);
    let size @ [items, m, n, _] = match kind {
        0..=3 => [side(1, 7), side(1, 13), side(2, 20), side(1, 14)],
        4 | 5 => [side(1, 3), side(1, 60), side(2, 140), side(1, 40)],
        6 => [side(1, 9), side(1, 4), side(2, 70), side(15, 140)],
        7 => [side(1, 5), side(1, 8), 16 * side(1, 8), 16 * side(1, 8)],
        8 => [side(1, 2), side(49, 70), side(60, 130), side(90, 135)],
        9 => [side(1, 2), side(1, 12), side(2, 34), side(80, 260)],
        10 => [1, side(1, 9), side(3072, 3900), side(1, 20)],
        11 => [1, side(1, 30), side(2, 20), side(LONG_SUM, 9000)],
        // These store their tiles in columns: of dot products, and down a transposed A.
        13 => [side(1, 3), side(32, 90), side(2, 6), side(60, 300)],
        14..=16 => [side(1, 5), side(4, 110), side(2, 13), side(3, 90)],
        // Several rows share a vector, and several items.
        17..=19 => [side(1, 9), side(2, 45), side(2, 8), side(1, 12)],
        20..=22 => [side(2, 40), side(1, 4), side(2, 4), side(1, 9)],
        // Partial sums go abreast.
        23 => [side(1, 2), side(1, 4), side(2, 16), side(9000, 30_000)],
        // These run in thin slabs.
        24 => [side(1, 3), side(32, 110), side(300, 700), side(1, 16)],
        _ => [1, side(380, 500), side(2, 40), side(1, 20)],
    };
    let [rows, columns] = [[Form::Dense, Form::Padded], [Form::Transposed, Form::PaddedTransposed]];
    let odd = [Form::Scrambled(dice.roll()), Form::Overlapping(dice.roll())];
    let padded = if kind >= 17 { 12 } else { 3 };
    let mut form = |kinds: &[[Form; 2]]| dice.pick(kinds)[usize::from(dice.below(padded) == 0)];
    let of_a = match kind {
        14..=16 => form(&[columns]),
        _ => form(&[rows, rows, rows, columns, odd]),
    };
    let forms = [of_a, form(&[rows, columns]), form(&[rows])];
    let addend = form(&[rows]);
    let case = if dice.below(8) == 0 { Case::layer(size, forms) } else { Case::batch(size, forms) };
    let mut case = case.scaled(dice.pick(&[1.0, 1.0, -0.3]), dice.pick(&[0.0, 0.0, 1.0, 0.7]));
    let shapes: [&[usize]; 4] = [&[items, m, n], &[n], &[m, 1], &[items, 1, n]];
    if case.beta.re != 0.0 && dice.below(3) == 0 {
        case = case.with_input(dice.pick(&shapes), addend);
    }
    if dice.below(4) == 0 {
        case = case.with_bias(dice.pick(&shapes), addend);
    }
    case.is_batch_invariant = kind == 9 && (case.alpha, case.beta) == (1.0.into(), 0.0.into());
    case.filled(Values::Rounding, dice.roll()).fenced()
}

fn is_generated<T: Sample>(case: &Case, options: Options) -> bool {
    let arrays = [Some(&case.a), Some(&case.b), case.input.as_ref(), case.bias.as_ref()];
    let buffers = arrays.map(|array| array.map(elements::<T>));
    let operand = |index: usize| Some(view(arrays[index]?, buffers[index].as_ref()?).unwrap());
    let mut product = Product::new(operand(0).unwrap(), operand(1).unwrap()).options(options);
    product = product.alpha(T::scalar(case.alpha)).beta(T::scalar(case.beta));
    product = operand(2).map_or(product, |input| product.input(input));
    product = operand(3).map_or(product, |bias| product.bias(bias));
    product = if case.is_batch_invariant { product.batch_invariant() } else { product };
    let mut out = elements::<T>(&case.out);
    Plan::new(product, &view_mut(&case.out, &mut out).unwrap()).unwrap().route().is_generated()
}

/// Prints a line for each case and type: whether its plan is generated, or a dash for a long sum, and then
/// the checksum.
fn report(seed: u64) {
    let mut dice = Dice::new(seed);
    let isa = if seed % 2 == 1 && Isa::Avx512.is_available() { Isa::Avx512 } else { Isa::Avx2 };
    let options = Options::new().backend(Backend::Native).isa(isa);
    for index in 0..CASES {
        let drawn = draw(&mut dice);
        // The plan comes first, so that the others find its kernel.
        let entries = [Entry::Plan, Entry::WriteTo, Entry::BlasStrided, Entry::RawGrouped];
        let entries = entries.into_iter().filter(|entry| entry.takes(&drawn));
        let calls: Vec<_> = entries.map(|entry| Call { entry, options }).collect();
        let ask: [fn(&Case, Options) -> bool; 2] = [is_generated::<f32>, is_generated::<f64>];
        for (kind, is_generated) in [&F32, &F64].into_iter().zip(ask) {
            let (case, mut checksum) = (drawn.held_as(kind), DefaultHasher::new());
            let expected = Expected::of(&case, kind);
            (kind.run)(&case, &calls, &mut |call, outcome, actual| {
                outcome.unwrap();
                assert_eq!(expected.fault(actual), None, "{}, {call:?}\n{case:#?}", kind.name);
                actual.iter().for_each(|value| value.re.to_bits().hash(&mut checksum));
            });
            let flag = match is_generated(&case, options) {
                true => '1',
                false if case.a.shape.last() >= Some(&LONG_SUM) => '-',
                false => '0',
            };
            let shapes = [&case.a.shape, &case.b.shape];
            println!("\n@{flag} {:x} of case {index}, {} {shapes:?}", checksum.finish(), kind.name);
        }
    }
}

#[test]
fn they_give_the_bits_of_the_static_kernels() {
    if let Ok(seed) = env::var(SEED) {
        return report(seed.parse().unwrap());
    }
    // Emulated vectors have no generated kernels.
    if !Isa::Avx2.is_available() || cfg!(batchgemm_emulate_avx512) {
        return;
    }
    let rounds = (4 * setting("CONFORMANCE_PERCENT", 100)).div_ceil(100);
    for seed in (0..rounds).map(|round| 1000 * setting("CONFORMANCE_SEED", 0) + round) {
        let [fixed, generated] = ["0", "1"].map(|switch| {
            let mut child = this_program();
            let test = "generated::they_give_the_bits_of_the_static_kernels";
            child.args(["--exact", "--nocapture", test]).env(SEED, seed.to_string());
            let output = child.env("BATCHGEMM_JIT", switch).output().unwrap();
            let [stdout, stderr] =
                [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
            assert!(output.status.success(), "seed {seed}, {}\n{stderr}", output.status);
            stdout
                .lines()
                .filter_map(|line| line.strip_prefix('@'))
                .map(str::to_owned)
                .collect::<Vec<_>>()
        });
        assert_eq!([fixed.len(), generated.len()], [2 * CASES; 2]);
        for (fixed, generated) in fixed.iter().zip(&generated) {
            assert_eq!(fixed[1..], generated[1..], "seed {seed}");
        }
        let count = |lines: &[String], flag| lines.iter().filter(|it| it.starts_with(flag)).count();
        assert_eq!(count(&fixed, '1'), 0);
        let [made, not_made] = ['1', '0'].map(|flag| count(&generated, flag));
        assert!(made > 3 * not_made, "only {made} were generated, and {not_made} were not");
    }
}

/// The longest copies of a panel, in each width of vector.
#[test]
fn the_copy_of_b_stays_in_its_room() {
    for (n, k) in
        [(7, 200), (8, 256), (12, 200), (16, 128), (16, 256), (32, 128), (41, 128), (100, 85)]
    {
        let case = Case::batch([2, 2, n, k], [Form::Dense, Form::Transposed, Form::Dense]);
        let case = Case { is_batch_invariant: true, ..case.exact() };
        check_calls(&case, &[&F32, &F64], &calls(&[Entry::Plan]));
    }
}
