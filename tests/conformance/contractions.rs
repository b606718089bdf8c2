//! Contractions: random ones, those that take each way through the blocks, and bad equations.

use std::cell::Cell;

use batchgemm::{BatchRule, Error, Operand, Plan, Tensor, TensorMut, TensorRef, contract};
use proptest::{collection::vec, prelude::*, sample::select};

use crate::harness::{
    Array, Case, DENSE, Dice, Einsum, Entry, F32, F64, Form, KINDS, Trimmings, Values, calls,
    check_calls, check_in_turn, compare_threads, for_all, hold, input_form, on_threads,
    output_form, trimmings, with_helpers,
};

fn shaped(equation: &str, shapes: [&[usize]; 2], forms: [Form; 3]) -> Option<Case> {
    let out = Einsum::new(equation, shapes)?.shape();
    let case = Case::shaped([shapes[0], shapes[1], &out], forms);
    Some(Case { equation: Some(equation.into()), ..case })
}

/// `lens` is like `"i=2 j=3"`.
pub fn contraction(equation: &str, lens: &str, forms: [Form; 3]) -> Case {
    let len = |letter| {
        let word = lens.split(' ').find(|word| word.starts_with(letter)).unwrap();
        word[2..].parse().unwrap()
    };
    let shapes: Vec<Vec<usize>> =
        equation.split([',', '-']).take(2).map(|term| term.chars().map(len).collect()).collect();
    shaped(equation, [&shapes[0], &shapes[1]], forms).unwrap()
}

/// How often A, B and the output have a letter.
const ROLES: [[usize; 3]; 18] = {
    let [batch, row, col, depth] = [[1, 1, 1], [1, 0, 1], [0, 1, 1], [1, 1, 0]];
    let [lone_a, lone_b, diagonal, trace] = [[1, 0, 0], [0, 1, 0], [2, 0, 1], [1, 2, 0]];
    [
        batch, batch, row, row, row, row, col, col, col, col, depth, depth, depth, depth, lone_a,
        lone_b, diagonal, trace,
    ]
};

#[derive(Clone, Debug)]
struct Recipe {
    /// The role and the length of each letter.
    letters: Vec<([usize; 3], usize)>,
    order: u64,
    forms: [Form; 3],
    trimmings: Trimmings,
}

impl Recipe {
    fn case(&self) -> Case {
        let mut dice = Dice::new(self.order);
        let terms = [0, 1, 2].map(|operand| {
            let mut term = Vec::new();
            for (letter, &(role, len)) in ('a'..).zip(&self.letters) {
                // Now and then B broadcasts along a letter that it shares.
                let len = if role[..2] == [1, 1] && operand == 1 && dice.below(12) == 0 {
                    1
                } else {
                    len
                };
                for _ in 0..role[operand] {
                    term.insert(dice.below(term.len() + 1), (letter, len));
                }
            }
            term.into_iter().unzip::<_, _, String, Vec<_>>()
        });
        let [(a, a_shape), (b, b_shape), (out, _)] = &terms;
        let case = shaped(&format!("{a},{b}->{out}"), [a_shape, b_shape], self.forms);
        self.trimmings.on(case.unwrap())
    }
}

/// With about `2^log_work` terms, spread over the letters in any proportion.
fn recipes(log_work: std::ops::Range<f64>) -> BoxedStrategy<Recipe> {
    let share = prop_oneof![1 => Just(None), 60 => (0.0..1.0_f64).prop_map(Some)];
    let letters = (vec((select(&ROLES), share), 0..9), log_work).prop_map(|(letters, log_work)| {
        let weight = |role: [usize; 3]| role[0].max(role[1]) as f64;
        let total: f64 =
            letters.iter().map(|&(role, share)| weight(role) * share.unwrap_or(0.5)).sum();
        let len = |share: f64| (log_work * share / (total + 1e-9)).min(9.0).exp2().round() as usize;
        Vec::from_iter(letters.into_iter().map(|(role, share)| (role, share.map_or(0, len))))
    });
    let fits = |letters: &Vec<([usize; 3], usize)>| {
        (0..2).all(|side| letters.iter().map(|(role, _)| role[side]).sum::<usize>() <= 8)
    };
    let forms = [input_form(), input_form(), output_form()];
    (letters.prop_filter("more than eight axes", fits), any::<u64>(), forms, trimmings())
        .prop_map(|(letters, order, forms, trimmings)| Recipe { letters, order, forms, trimmings })
        .boxed()
}

#[test]
fn small_exact_contractions_equal_the_reference() {
    hold(1500, recipes(0.0..12.0), Recipe::case, Values::Exact, usize::MAX);
}

#[test]
fn large_exact_contractions_equal_the_reference() {
    hold(150, recipes(12.0..18.0), Recipe::case, Values::Exact, 1);
}

#[test]
fn rounded_contractions_keep_the_error_bound() {
    hold(200, recipes(4.0..16.0), Recipe::case, Values::Rounding, 1);
}

/// Several blocks with a ragged last one along the rows, the columns, the sum and the batch, and
/// letters that are summed before the product. The last has partial sums. With three summed loops that no
/// order of a copy would merge, none is one product on any processor.
const GATHERED: [(&str, &str); 7] = [
    ("iajbk,kjic->cba", "a=61 b=67 c=5 i=7 j=3 k=4"),
    ("aibjk,kcjdi->cbda", "a=3 b=2 c=71 d=53 i=5 j=3 k=4"),
    ("aibjk,kjic->cab", "a=3 b=5 c=7 i=23 j=29 k=31"),
    ("iajbk,kcjid->cadb", "a=19 b=23 c=17 d=21 i=4 j=3 k=4"),
    ("ieajk,kjbei->bea", "a=5 b=3 e=1201 i=3 j=4 k=5"),
    ("xaibj,jycix->cba", "a=23 b=7 c=19 i=5 j=9 x=3 y=6"),
    ("iajk,kjib->ab", "a=9 b=13 i=31 j=29 k=37"),
];

#[test]
fn gathered_blocks_are_right_at_their_edges() {
    for (turn, (equation, lens)) in GATHERED.into_iter().enumerate() {
        let case = contraction(equation, lens, DENSE);
        let [a, b, mut out] =
            [&case.a, &case.b, &case.out].map(|it| Tensor::<f32>::zeros(&it.shape).unwrap());
        let route = Plan::new(contract(equation, &a, &b), &out.view_mut()).unwrap().route();
        assert!(route.to_string().contains("gathered blocks"), "{equation}: {route}");

        check_in_turn(&case.fenced().exact(), turn);
        let case =
            contraction(equation, lens, [1, 2, 3].map(|seed| Form::Scrambled(seed + turn as u64)));
        let last = [*case.out.shape.last().unwrap()];
        // Without an input, sums that lie across the output are turned into it, and finished there.
        check_in_turn(
            &case.clone().scaled(2.0, 0.0).with_bias(&last, Form::Dense).with_relu().exact(),
            turn,
        );
        check_in_turn(
            &case.scaled(2.0, -1.0).with_bias(&last, Form::Dense).with_relu().exact(),
            turn,
        );
    }
}

/// A batch is innermost in some operands only: a factor or the output is interleaved as the largest is, or is
/// taken out of that order, or the largest itself is.
const LYING_ACROSS: [(&str, &str); 7] = [
    ("nxyc,mxcy->nmxy", "c=2 m=9 n=6 x=21 y=2"),
    ("wjc,cj->wc", "c=37 j=7 w=41"),
    ("bwjc,jc->bcw", "b=9 c=61 j=4 w=59"),
    ("wjc,jc->cw", "c=3 j=27 w=50"),
    ("nxc,mxc->nmx", "c=3 m=23 n=4 x=29"),
    ("bdh,bkhd->bhk", "b=19 d=40 h=3 k=6"),
    ("qhd,kdh->hqk", "d=35 h=27 k=9 q=8"),
];

/// In each, something small keeps two loops of something large apart: an addend, the output, either factor,
/// or several of those, beside one product or gathered blocks. In the last a loop is too long to merge whole.
#[test]
fn small_operands_are_rearranged() {
    let cases = [
        ("ai,eijk->eajk", "a=6 e=9 i=9 j=25 k=2"),
        ("ai,eijk->eakj", "a=2 e=3 i=50 j=6 k=5"),
        ("eijk,ai->eakj", "a=1 e=2 i=23 j=8 k=17"),
        ("nxyc,mxyc->nmxy", "c=2 m=12 n=17 x=9 y=4"),
        ("ijab,cji->cab", "a=13 b=11 c=3 i=5 j=6"),
        ("cji,ijab->bac", "a=13 b=11 c=3 i=5 j=6"),
        ("iajbk,kjicd->cdba", "a=21 b=23 c=5 d=3 i=7 j=3 k=4"),
        ("ai,eijk->eajk", "a=1 e=35 i=1 j=66 k=5"),
    ];
    for (turn, (equation, lens)) in cases.into_iter().chain(LYING_ACROSS).enumerate() {
        for forms in [DENSE, [Form::Dense, Form::Dense, Form::Padded]] {
            let case = contraction(equation, lens, forms);
            let last = [*case.out.shape.last().unwrap()];
            let with_bias = case.clone().with_bias(&last, Form::Padded).with_relu();
            let with_input = case.clone().scaled(2.0, -1.0).with_input(&last, Form::Dense);
            for case in [with_bias.clone().scaled(2.0, -1.0), with_bias, with_input, case] {
                check_in_turn(&case.fenced().exact(), turn);
            }
        }
    }
}

/// Neither factor moves along `i`, so the copy of A has more loops than a view has axes.
#[test]
fn a_copy_of_nine_loops() {
    let a = Tensor::from_vec((0..256).map(|x| x as f32).collect(), &[2; 8]).unwrap();
    let ones = Tensor::from_vec(vec![1.0; 16], &[2, 2, 2, 2, 1]).unwrap();
    let b = ones.view().broadcast(&[2; 5]).unwrap();
    let found = contract("aebfcgdh,abcdi->efghi", &a, b).eval().unwrap();
    let once = contract("aebfcgdh,abcdi->efghi", &a, &ones).eval().unwrap();
    // The sixteen places whose letters e, f, g and h are zero.
    assert_eq!(once.as_slice()[0], (8 * (128 + 32 + 8 + 2)) as f32);
    assert_eq!(found.view(), once.view().broadcast(&[2; 5]).unwrap());
}

/// Gathering them would take several times as long as all of the product.
#[test]
fn what_is_one_product_of_short_rows_is_not_gathered() {
    let middle = [2, 3, 4, 6, 9, 10]
        .map(|side| ("aj,eijk->eiak", vec![side; 2], vec![2000 / side, side, side, side]));
    let depthwise = ("bhwijc,ijc->bhwc", vec![2, 14, 14, 3, 3, 64], vec![3, 3, 64]);
    for (equation, a, b) in middle.into_iter().chain([depthwise]) {
        let [a, b] = [a, b].map(|shape| Tensor::<f32>::zeros(&shape).unwrap());
        let product = contract(equation, &a, &b);
        let route = product.route(&product.eval().unwrap().view_mut()).unwrap();
        assert!(!route.kernel().contains("gathered"), "{equation}, {:?}: {route}", b.shape());
    }
}

#[test]
fn any_number_of_threads_gives_the_same_bits() {
    let compare = || {
        for (turn, (equation, lens)) in GATHERED.into_iter().enumerate() {
            let case = contraction(equation, lens, DENSE).scaled(3.0, 0.5);
            let kind = [&F32, &F64, KINDS[KINDS.len() - 1]][turn % 3];
            let values = if kind.is_integer() { Values::Exact } else { Values::Rounding };
            compare_threads(&case.filled(values, 1), kind, [Entry::WriteTo, Entry::Plan][turn % 2]);
        }
    };
    // The smallest are worth threads only while the helpers are awake.
    on_threads(8, || with_helpers(compare));
}

#[test]
fn threads_share_out_the_copy_of_what_lies_across() {
    for equation in ["bdh,bhd->bh", "bdh,dh->hb"] {
        let lens = if equation.ends_with("bh") { "b=150 d=41 h=67" } else { "b=4001 d=2 h=67" };
        let case = contraction(equation, lens, DENSE).filled(Values::Rounding, 1);
        on_threads(8, || with_helpers(|| compare_threads(&case, &F32, Entry::WriteTo)));
    }
}

/// The output is one block, so that only its sum can be shared.
#[test]
fn threads_share_out_a_long_sum() {
    let (equation, lens) = GATHERED[GATHERED.len() - 1];
    let case = contraction(equation, lens, DENSE).scaled(3.0, 0.5).filled(Values::Rounding, 1);
    on_threads(8, || with_helpers(|| compare_threads(&case, &F32, Entry::WriteTo)));
}

#[test]
fn any_text_gives_an_error_or_the_right_answer() {
    let usual = select(&["i", "j", "k", "K", "...", " "]);
    let piece = prop_oneof![30 => usual.prop_map(String::from), 1 => "[.,>\\-0_é\t\\PC]"];
    let term = || vec(piece.clone(), 0..4).prop_map(|pieces| pieces.concat());
    let text = prop_oneof![
        10 => (term(), term()).prop_map(|(a, b)| format!("{a},{b}")),
        10 => (term(), term(), term()).prop_map(|(a, b, out)| format!("{a},{b}->{out}")),
        1 => any::<String>(),
    ];
    let counts = [Cell::new(0), Cell::new(0)];
    for_all(6000, (text, any::<u64>()), |(equation, seed)| {
        // Mostly shapes that fit, so that the text decides.
        let (mut dice, mut terms) = (Dice::new(seed), equation.split([',', '-']));
        let [a, b] = [(); 2].map(|()| {
            let term = terms.next().unwrap_or("");
            let named = term.chars().filter(char::is_ascii_alphabetic).count().min(4);
            let rank =
                named + dice.below(if term.contains('.') { 5 } else { 1 }) + dice.below(20) / 19;
            Vec::from_iter((0..rank.min(8)).map(|_| dice.pick(&[2, 2, 2, 2, 2, 2, 2, 1, 1, 3, 0])))
        });
        let case = shaped(&equation, [&a, &b], DENSE);
        counts[usize::from(case.is_some())].update(|count| count + 1);
        match case {
            Some(case) => check_calls(&case.exact(), &[&F64], &calls(&[Entry::Eval])[..1]),
            None => {
                let [a, b] = [a, b].map(|shape| Tensor::<f64>::zeros(&shape).unwrap());
                assert!(contract(&equation, &a, &b).eval().is_err());
            }
        }
    });
    let [refused, accepted] = counts.map(Cell::into_inner);
    assert!(5 * accepted.min(refused) > accepted.max(refused), "{accepted} and {refused}");
}

#[test]
fn a_long_text_is_refused_or_read_to_its_end() {
    let x = TensorRef::new(&[1.0, 2.0], &[2]).unwrap();
    for piece in ["i", ",", "...", "->"] {
        for equation in
            [format!("{},i", piece.repeat(1 << 18)), format!("i,i->{}", piece.repeat(1 << 18))]
        {
            let error = contract(&equation, x, x).eval().unwrap_err();
            assert!(matches!(error, Error::Equation { .. }) && error.to_string().len() < 200);
        }
    }
    let spaced = format!("i{},i", " ".repeat(1 << 18));
    assert_eq!(contract(&spaced, x, x).eval().unwrap().as_slice(), [5.0]);
}

#[test]
fn a_refusal_names_its_cause_and_writes_nothing() {
    let ones = [1.0_f32; 12];
    let (a, b) =
        (TensorRef::new(&ones[..6], &[2, 3]).unwrap(), TensorRef::new(&ones, &[4, 3]).unwrap());
    let mut out = [7.0; 8];
    let mut refusal = |product: batchgemm::Product<f32>| {
        let error = product.write_to(TensorMut::new(&mut out, &[2, 4]).unwrap()).unwrap_err();
        assert_eq!(out, [7.0; 8]);
        error
    };
    for (equation, cause) in [
        ("ij,jk->ik", "'j' has length 4 in B, but 3 in A"),
        ("ii,kj->ik", "'i' has length 3 in A, but 2 in A"),
        ("ij->ij", "two operands, but names 1"),
        ("ij,kj,l->ik", "two operands, but names 3"),
        ("ijl,kj->ik", "\"ijl\" names 3 axes, but A has shape [2, 3]"),
        ("ij,k1->ik", "'1' is not a letter"),
        ("ij,kj->ii", "'i' more than once"),
        ("ij,kj->iz", "'z', but neither operand does"),
        ("...j,kj->k", "the output has none"),
        ("i..,kj->ik", "not part of a single \"...\""),
    ] {
        let message = refusal(contract(equation, a, b)).to_string();
        assert!(message.contains(cause), "{equation}: {message}");
    }
    let product = contract("ij,kj->ik", a, b);
    let shape = refusal(contract("ij,kj->ki", a, b));
    assert!(matches!(shape, Error::WrongShape { operand: Operand::Output, .. }), "{shape:?}");
    for product in [product.batch_rule(BatchRule::Cyclic), product.batch_invariant()] {
        assert!(matches!(refusal(product), Error::Unsupported { .. }));
    }
}

#[test]
fn sizes_beyond_memory_are_refused_and_empty_ones_cost_nothing() {
    let huge = 1 << (usize::BITS / 2 + 8);
    let view = |shape: &[usize]| {
        TensorRef::with_strides(&[1.0_f32], 0, shape, &[0; 8][..shape.len()]).unwrap()
    };
    assert!(contract("i,j", view(&[huge]), view(&[huge])).eval().is_err());
    assert!(contract("abcde,fghij", view(&[1; 5]), view(&[1; 5])).eval().is_err());
    let empty_sum = contract("ij,kj->", view(&[huge, 0]), view(&[huge, 0]));
    assert_eq!(empty_sum.eval().unwrap().as_slice(), [0.0]);
    let empty = contract("ij,k->j", view(&[huge, 0]), view(&[huge]));
    assert_eq!(empty.eval().unwrap().shape(), [0]);
}

#[test]
fn infinities_and_nan_reach_only_their_own_sums() {
    for (turn, special) in [f64::INFINITY, f64::NAN].into_iter().enumerate() {
        let mut case =
            contraction("aibjk,kcjid->cadb", "a=5 b=7 c=3 d=6 i=2 j=3 k=2", DENSE).exact();
        let Array { data, .. } = if turn == 0 { &mut case.a } else { &mut case.b };
        *data.last_mut().unwrap() = special.into();
        check_calls(&case, &[&F32, &F64], &calls(&[Entry::WriteTo]));
    }
}
