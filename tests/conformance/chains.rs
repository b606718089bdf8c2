//! Chains of three factors: random ones, those that take each kind of block, and refusals.

use batchgemm::{Chain, Error, InPlace, Operand, TensorMut, TensorRef};
use proptest::{collection::vec, prelude::*};

use crate::harness::{
    Alias, Array, Case, Entry, F32, F64, Form, Trimmings, Values, check_in_turn, hold, input_form,
    on_threads, output_form, same_bits, trimmings,
};

/// `sides` are the rows of A, B and C, and the columns of C.
fn shaped(batches: [&[usize]; 4], sides: [usize; 4], forms: [Form; 4]) -> Case {
    let [m, k, l, n] = sides;
    let matrices = [[m, k], [k, l], [l, n], [m, n]];
    let [a, b, c, out] =
        [0, 1, 2, 3].map(|i| Array::formed(&[batches[i], &matrices[i]].concat(), forms[i]));
    Case { c: Some(c), ..Case::new(a, b, out) }
}

/// With so many `items` of A, B and C.
pub fn chain(items: [usize; 3], sides: [usize; 4], form: Form) -> Case {
    let [a, b, c] = items;
    shaped([&[a], &[b], &[c], &[a.max(b).max(c)]], sides, [form; 4])
}

fn in_place(case: Case) -> Case {
    Case { b_alias: Some(Alias::Output), ..case }
}

#[derive(Clone, Debug)]
struct Recipe {
    /// The length of each axis, and the factors that move along it as bits.
    batch: Vec<(usize, u8)>,
    sides: [usize; 4],
    is_in_place: bool,
    forms: [Form; 4],
    trimmings: Trimmings,
}

impl Recipe {
    fn case(&self) -> Case {
        let [a, b, c, out] = [1, 2, 4, 7].map(|factor| {
            let len = |&(len, moves): &(usize, u8)| if moves & factor == 0 { 1 } else { len };
            Vec::from_iter(self.batch.iter().map(len))
        });
        let a = &a[a.iter().take_while(|&&len| len == 1).count()..];
        let [m, _, _, n] = self.sides;
        self.trimmings.on(match self.is_in_place {
            true => in_place(shaped([a, &out, &c, &out], [m, m, n, n], self.forms)),
            false => shaped([a, &b, &c, &out], self.sides, self.forms),
        })
    }
}

fn recipes() -> BoxedStrategy<Recipe> {
    let side = || prop_oneof![1 => Just(0), 5 => Just(1), 30 => 2..10_usize, 10 => 10..30_usize];
    let axis = (prop_oneof![1 => Just(0), 20 => 1..5_usize], 1..8_u8);
    let batch = prop_oneof![3 => vec(axis, 0..4), 1 => vec((5..70_usize, 1..8_u8), 1)];
    let mixed = [input_form(), input_form(), input_form(), output_form()];
    let forms = prop_oneof![6 => mixed, 1 => Just([Form::Interleaved; 4])];
    (batch, [side(), side(), side(), side()], prop::bool::weighted(0.3), forms, trimmings())
        .prop_map(|(batch, sides, is_in_place, forms, trimmings)| Recipe {
            batch,
            sides,
            is_in_place,
            forms,
            trimmings,
        })
        .boxed()
}

#[test]
fn exact_chains_equal_the_reference() {
    hold(1200, recipes(), Recipe::case, Values::Exact, usize::MAX);
}

#[test]
fn rounded_chains_keep_the_error_bound() {
    hold(300, recipes(), Recipe::case, Values::Rounding, 1);
}

/// Runs of small items with a remainder, interleaved ones, an intermediate that items share, whole
/// and in blocks of rows, and such blocks in both orders.
fn blocked() -> [Case; 8] {
    [
        in_place(chain([1, 2503, 1], [6; 4], Form::Dense))
            .with_input(&[6, 6], Form::Dense)
            .scaled(1.0, 1.0),
        in_place(chain([701; 3], [9; 4], Form::Transposed)).scaled(2.0, -1.0),
        in_place(chain([1, 8001, 8001], [3, 3, 4, 4], Form::Interleaved)),
        chain([1, 1, 1201], [5, 20, 7, 30], Form::Padded),
        chain([1, 1, 5], [1103, 9, 301, 11], Form::Dense),
        chain([1; 3], [1103, 2, 301, 1], Form::Dense).with_bias(&[1103, 1], Form::Dense),
        chain([1, 2, 1], [20_011, 3, 17, 19], Form::Dense).scaled(1.0, 2.0),
        chain([2, 1, 1], [19, 17, 3, 20_011], Form::Transposed).with_relu(),
    ]
}

#[test]
fn blocks_are_right_at_their_edges() {
    for (turn, case) in blocked().into_iter().enumerate() {
        check_in_turn(&case.fenced().exact(), turn);
    }
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    on_threads(8, || {
        let mostly_shared = chain([1, 1, 9], [60, 300, 50, 8], Form::Dense);
        let forms = [Form::Dense; 4];
        // The bias keeps the axes from merging.
        let two_axes = shaped([&[], &[], &[3, 2], &[3, 2]], [60, 300, 50, 8], forms)
            .with_bias(&[3, 1, 60, 8], Form::Dense);
        for case in [mostly_shared, two_axes] {
            same_bits(&case.filled(Values::Rounding, 1), &F64, Entry::WriteTo);
        }
        let mut cases = blocked();
        // Those that are too small to wake a thread.
        cases[4] = chain([1, 1, 5], [3301, 9, 101, 11], Form::Dense);
        cases[5] =
            chain([1; 3], [110_003, 2, 11, 1], Form::Dense).with_bias(&[110_003, 1], Form::Dense);
        for (turn, case) in cases.into_iter().take(7).enumerate() {
            same_bits(&case.filled(Values::Rounding, 1), [&F32, &F64][turn % 2], Entry::WriteTo);
        }
    });
}

/// With A and C that shift by one place, each element of the result comes from another's place.
#[test]
fn an_item_too_large_for_scratch_is_updated_in_place() {
    const SIDE: usize = 520;
    let shift =
        Vec::from_iter((0..SIDE * SIDE).map(|at| f64::from((at / SIDE + 1) % SIDE == at % SIDE)));
    let shift = TensorRef::new(&shift, &[SIDE, SIDE]).unwrap();
    let mut p = Vec::from_iter((0..SIDE * SIDE).map(|at| at as f64));
    let out = TensorMut::new(&mut p, &[SIDE, SIDE]).unwrap();
    Chain::new(shift, InPlace, shift.transposed()).write_to(out).unwrap();
    let source = |at: usize| ((at / SIDE + 1) % SIDE * SIDE + (at + 1) % SIDE) as f64;
    assert!(p.into_iter().eq((0..SIDE * SIDE).map(source)));
}

/// 300 times 300 is beyond `f16`, and 4097 has more digits than either type.
#[test]
#[cfg(feature = "half")]
fn half_floats_are_not_rounded_on_the_way() {
    use batchgemm::{Tensor, contract};

    use crate::harness::{Sample, native_engines};

    fn check<T: Sample<Scalar = f32>>() {
        let tensor = |values: &[f64], shape: &[usize]| {
            Tensor::from_vec(values.iter().map(|&x| T::from_value(x.into())).collect(), shape)
                .unwrap()
        };
        let [large, small, one] = [300.0, 1.0 / 1024.0, 1.0].map(|x| tensor(&[x], &[1, 1]));
        let (row, nearly_equal) =
            (tensor(&[64.0, 1.0], &[1, 2]), tensor(&[64.0, 64.0, 1.0, 0.0], &[2, 2]));
        let (difference, terms) =
            (tensor(&[1.0, -1.0], &[2, 1]), tensor(&[300.0; 1 << 18], &[64, 64, 64]));
        let expected = tensor(&[300.0 * 300.0 / 1024.0], &[1, 1]);
        for options in native_engines() {
            for chain in [
                Chain::new(&large, &large, &small),
                Chain::new(&small, &large, &large),
                Chain::new(&large, &large, &one).alpha(1.0 / 1024.0),
            ] {
                assert_eq!(chain.options(options).eval().unwrap(), expected, "{chain:?}");
            }
            assert_eq!(
                Chain::new(&row, &nearly_equal, &difference).options(options).eval().unwrap(),
                one
            );
            // In gathered blocks, and with axes that are summed before the product.
            for (equation, b) in
                [("ijk,kji->", terms.view()), ("ijk,->", large.view().reshaped(&[]).unwrap())]
            {
                let product = contract(equation, terms.view().permuted(&[1, 0, 2]).unwrap(), b);
                let found = product.alpha(0.5_f32.powi(28)).options(options).eval().unwrap();
                assert_eq!(found.as_slice(), expected.as_slice(), "{equation}");
            }
        }
    }
    check::<half::f16>();
    check::<half::bf16>();
}

#[test]
fn a_refusal_names_its_operand_and_writes_nothing() {
    let view = |shape: &[usize]| {
        TensorRef::with_strides(&[1.0_f32], 0, shape, &[0; 8][..shape.len()]).unwrap()
    };
    let (square, mut out) = (view(&[2, 2]), [7.0; 4]);
    for (chain, expected) in [
        (Chain::new(view(&[2]), square, square), Operand::A),
        (Chain::new(square, view(&[3, 2]), square), Operand::B),
        (Chain::new(square, square, view(&[3, 2])), Operand::C),
        (Chain::new(view(&[2, 2, 2]), square, view(&[3, 2, 2])), Operand::C),
        (Chain::new(square, square, view(&[2, 3])), Operand::Output),
        (Chain::new(view(&[3, 2]), InPlace, square), Operand::Output),
        (Chain::new(square, square, square).bias(view(&[3])), Operand::Bias),
    ] {
        let error = chain.write_to(TensorMut::new(&mut out, &[2, 2]).unwrap()).unwrap_err();
        let (Error::Rank { operand, .. }
        | Error::ShapeMismatch { operand, .. }
        | Error::WrongShape { operand, .. }) = error
        else {
            panic!("{error:?} for {chain:?}");
        };
        assert_eq!((operand, out), (expected, [7.0; 4]), "{error}");
    }
    assert!(matches!(Chain::new(square, InPlace, square).eval(), Err(Error::Unsupported { .. })));
}
