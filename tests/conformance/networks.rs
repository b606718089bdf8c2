//! Contractions of more than two operands.

use batchgemm::{Error, Plan, Product, Tensor, TensorRef, contract};
use proptest::prelude::any;

use crate::harness::{Dice, for_all};

fn of<'a>(equation: &'a str, views: &'a [TensorRef<'a, f64>]) -> Product<'a, f64> {
    contract(equation, views[0], views[1]).and(&views[2..])
}

fn integers(shape: &[usize], dice: &mut Dice) -> Tensor<f64> {
    let values = (0..shape.iter().product()).map(|_| dice.below(5) as f64 - 2.0);
    Tensor::from_vec(values.collect(), shape).unwrap()
}

#[test]
fn any_network_is_the_sum_over_all_of_its_letters() {
    for_all(300, any::<u64>(), |seed| {
        let dice = &mut Dice::new(seed);
        let lens = [0; 6].map(|_| dice.pick(&[1, 2, 2, 3, 3, 4]));
        let mut term = |_| Vec::from_iter((0..dice.below(4)).map(|_| dice.below(lens.len())));
        let terms = Vec::from_iter((0..3 + seed as usize % 4).map(&mut term));
        let mut kept = Vec::new();
        for letter in terms.concat() {
            if !kept.contains(&letter) && dice.below(3) == 0 {
                kept.insert(dice.below(kept.len() + 1), letter);
            }
        }
        let shape = |term: &Vec<usize>| Vec::from_iter(term.iter().map(|&letter| lens[letter]));
        let tensors = Vec::from_iter(terms.iter().map(|term| integers(&shape(term), dice)));
        let mut out = integers(&shape(&kept), dice);

        let mut expected = Vec::from_iter(out.as_slice().iter().map(|old| 3.0 * old));
        let used =
            [0, 1, 2, 3, 4, 5].map(|at| if terms.concat().contains(&at) { lens[at] } else { 1 });
        for mut count in 0..used.iter().product() {
            let digits = used.map(|len| {
                let digit = count % len;
                count /= len;
                digit
            });
            let place = |term: &[usize]| term.iter().fold(0, |at, &it| at * lens[it] + digits[it]);
            let factors = tensors.iter().zip(&terms).map(|(it, term)| it.as_slice()[place(term)]);
            expected[place(&kept)] -= factors.product::<f64>();
        }

        let spell =
            |term: &Vec<usize>| String::from_iter(term.iter().map(|&at| b"aBcxYz"[at] as char));
        let inputs = Vec::from_iter(terms.iter().map(spell)).join(",");
        let (equation, views) = (
            format!("{inputs}->{}", spell(&kept)),
            Vec::from_iter(tensors.iter().map(Tensor::view)),
        );
        assert_eq!(of(&equation, &views).shape().unwrap(), out.shape());
        of(&equation, &views).alpha(-1.0).beta(3.0).write_to(out.view_mut()).unwrap();
        assert_eq!(out.as_slice(), expected, "{equation} with {lens:?}");
    });
}

#[test]
fn dots_broadcast_and_the_output_may_be_implied() {
    let dice = &mut Dice::new(1);
    let tensors = [&[2, 1, 3, 4][..], &[5, 4, 2], &[2, 6]].map(|shape| integers(shape, dice));
    let views = tensors.each_ref().map(Tensor::view);
    let first = Product::new(views[0], views[1]).eval().unwrap();
    let expected = Product::new(&first, views[2]).eval().unwrap();
    for equation in ["...ij,...jk,kl->...il", "...ij, ...jk, kl"] {
        assert!(of(equation, &views).eval().unwrap() == expected, "{equation}");
    }
}

/// The orders are those of `opt_einsum.contract_path(..., optimize="greedy")`.
#[test]
fn the_route_shows_the_greedy_order() {
    let orders: [(&str, &[&[usize]], &str); 5] = [
        ("ij,jk,kl->il", &[&[2, 30], &[30, 40], &[40, 50]], "(1, 2) (0, 1)"),
        ("ij,jk,kl->il", &[&[50, 40], &[40, 30], &[30, 2]], "(0, 1) (0, 1)"),
        (
            "pi,qj,ijkl,rk,sl->pqrs",
            &[&[2, 6], &[3, 7], &[6, 7, 8, 9], &[4, 8], &[5, 9]],
            "(0, 2) (0, 3) (0, 2) (0, 1)",
        ),
        (
            "ab,bc,cd,de,ea->",
            &[&[2, 9], &[9, 3], &[3, 8], &[8, 5], &[5, 2]],
            "(2, 3) (0, 1) (0, 1) (0, 1)",
        ),
        ("ij,k,ij,jl->ikl", &[&[4, 5], &[7], &[4, 5], &[5, 3]], "(0, 2) (1, 2) (0, 1)"),
    ];
    for (equation, shapes, order) in orders {
        let tensors = Vec::from_iter(shapes.iter().map(|shape| Tensor::zeros(shape).unwrap()));
        let views = Vec::from_iter(tensors.iter().map(Tensor::view));
        let mut out = of(equation, &views).eval().unwrap();
        let route = of(equation, &views).route(&out.view_mut()).unwrap().to_string();
        assert!(route.ends_with(order), "{equation}: {route}");
    }
}

#[test]
fn refusals_name_the_cause_and_write_nothing() {
    let dice = &mut Dice::new(1);
    let tensors = [[2, 3], [3, 4], [4, 2]].map(|shape| integers(&shape, dice));
    let (views, before) = (tensors.each_ref().map(Tensor::view), integers(&[2, 2], dice));
    let mut out = before.clone();
    for (product, words) in [
        (of("ij,jk->ik", &views), "names 2 operands, but there are 3"),
        (of("ij,jk,jl->il", &views), "'j' has length 4 in operand 2, but also 3"),
        (of("ij,jk,kl->im", &views), "'m'"),
        (of("ij,jk,k->ik", &views), "operand 2"),
        (of("ij,jk,kl->ik", &views), "shape"),
        (Product::new(views[0], views[1]).and(&views[2..]), "must follow `contract`"),
    ] {
        let error = product.write_to(out.view_mut()).unwrap_err();
        assert!(error.to_string().contains(words), "{error}, and not {words}");
        assert!(out == before);
    }
    let plan = Plan::new(of("ij,jk,kl->il", &views), &out.view_mut());
    assert!(matches!(plan, Err(Error::Unsupported { .. })));
}
