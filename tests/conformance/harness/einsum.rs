//! Einstein's notation, read apart from the crate: what an equation means, or that it means nothing.

use std::collections::BTreeMap;

use super::Array;

/// An equation with each `...` spelled as digits, and its output stated.
pub struct Einsum {
    inputs: [Vec<char>; 2],
    output: Vec<char>,
    lens: BTreeMap<char, usize>,
}

/// The last `count` of the names of dotted axes.
fn digits(count: usize) -> &'static str {
    &"01234567"[8 - count..]
}

/// The letters of `term`, with `dots` digits for its `...`.
fn spell(term: &str, dots: usize) -> Option<Vec<char>> {
    let is_plain = term.replacen("...", "", 1).chars().all(|c| c == ' ' || c.is_ascii_alphabetic());
    is_plain.then(|| term.replacen("...", digits(dots), 1).replace(' ', "").chars().collect())
}

impl Einsum {
    pub fn new(equation: &str, shapes: [&[usize]; 2]) -> Option<Self> {
        let mut halves = equation.splitn(2, "->");
        let terms: [&str; 2] = Vec::from_iter(halves.next()?.split(',')).try_into().ok()?;
        let (mut inputs, mut lens, mut dots) = ([vec![], vec![]], BTreeMap::new(), 0);
        for ((input, term), shape) in inputs.iter_mut().zip(terms).zip(shapes) {
            let unnamed = shape.len().checked_sub(spell(term, 0)?.len())?;
            *input = spell(term, unnamed).filter(|letters| letters.len() == shape.len())?;
            dots = dots.max(unnamed);
            let mut own = BTreeMap::new();
            for (&letter, &len) in input.iter().zip(shape) {
                let known = lens.entry(letter).or_insert(1);
                if *own.entry(letter).or_insert(len) != len || ![1, len].contains(known) && len != 1
                {
                    return None;
                }
                *known = if len == 1 { *known } else { len };
            }
        }
        let count = |letters: &[char], letter| letters.iter().filter(|&&it| it == letter).count();
        let output = match halves.next() {
            Some(term) => spell(term, dots).filter(|_| dots == 0 || term.contains("..."))?,
            None => {
                let is_kept = |&it: &char| it.is_ascii_digit() || count(&inputs.concat(), it) == 1;
                lens.keys().copied().filter(is_kept).collect()
            }
        };
        let is_valid = output.iter().all(|&it| lens.contains_key(&it) && count(&output, it) == 1);
        (is_valid && output.len() <= 8).then_some(Self { inputs, output, lens })
    }

    pub fn shape(&self) -> Vec<usize> {
        self.output.iter().map(|letter| self.lens[letter]).collect()
    }

    /// How far A and B move for each element of the output, and for each term of a sum.
    pub fn offsets(&self, arrays: [&Array; 2]) -> [Vec<[isize; 2]>; 2] {
        let summed = self.lens.keys().filter(|letter| !self.output.contains(letter));
        [self.output.clone(), summed.copied().collect()].map(|letters| {
            letters.into_iter().fold(vec![[0; 2]], |offsets, letter| {
                let [a, b] = [0, 1].map(|side| {
                    let Array { shape, strides, .. } = arrays[side];
                    let moves =
                        |&axis: &usize| self.inputs[side][axis] == letter && shape[axis] != 1;
                    (0..shape.len()).filter(moves).map(|axis| strides[axis]).sum::<isize>()
                });
                let steps = 0..self.lens[&letter] as isize;
                let along = |[x, y]: [isize; 2]| steps.clone().map(move |i| [x + i * a, y + i * b]);
                offsets.into_iter().flat_map(along).collect()
            })
        })
    }
}
