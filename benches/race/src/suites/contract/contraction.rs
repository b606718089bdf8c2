//! An equation and the lengths of its axes, as `contractions.tsv` and the command line spell them.

use std::collections::BTreeMap;
use std::num::NonZero;

use anyhow::{Context, Result, ensure};

pub struct Contraction<'a> {
    pub equation: &'a str,
    /// The letters of A, B and the output.
    pub terms: [&'a str; 3],
    pub lengths: BTreeMap<char, usize>,
}

impl<'a> Contraction<'a> {
    /// Reads text such as `ab,ibj->iaj:ab=2:i=512`. The lengths that it leaves open follow TCCG's
    /// rule for a largest tensor of about `elements`.
    pub fn parse(text: &'a str, elements: usize) -> Result<Self> {
        let (equation, _) = text.split_once(':').unwrap_or((text, ""));
        let (operands, out) = equation.split_once("->").context("an equation needs ->")?;
        let (a, b) = operands.split_once(',').context("an equation needs two operands")?;
        let terms = [a, b, out];
        let letters = terms.concat();
        ensure!(letters.chars().all(|x| x.is_ascii_alphabetic()), "axes are named by letters");

        let mut lengths: BTreeMap<_, _> =
            letters.chars().map(|letter| (letter, tccg_length(terms, letter, elements))).collect();
        for field in text.split(':').skip(1) {
            let (letters, length) = field.split_once('=').context("lengths are written ab=2")?;
            for letter in letters.chars() {
                *lengths
                    .get_mut(&letter)
                    .with_context(|| format!("there is no axis {letter}"))? =
                    length.parse::<NonZero<usize>>()?.get();
            }
        }
        Ok(Self { equation, terms, lengths })
    }

    /// The shapes of A, B and the output.
    pub fn shapes(&self) -> [Vec<usize>; 3] {
        self.terms.map(|term| term.chars().map(|letter| self.lengths[&letter]).collect())
    }

    pub fn gigaflop(&self) -> f64 {
        2e-9 * self.lengths.values().map(|&length| length as f64).product::<f64>()
    }

    /// The lengths, as [`Self::parse`] reads them.
    pub fn sizes(&self) -> String {
        let mut by_length = BTreeMap::<usize, String>::new();
        for (&letter, &length) in &self.lengths {
            by_length.entry(length).or_default().push(letter);
        }
        let fields = by_length.iter().map(|(length, letters)| format!("{letters}={length}"));
        fields.collect::<Vec<_>>().join(":")
    }
}

/// All axes are about equally long. One that is contiguous in any tensor goes up to a multiple of
/// 24, and the others to the nearest multiple of 4.
fn tccg_length(terms: [&str; 3], letter: char, elements: usize) -> usize {
    let rank = terms.iter().map(|term| term.len()).fold(1, usize::max);
    let even = (elements as f64).powf((rank as f64).recip());
    if terms.iter().any(|term| term.ends_with(letter)) {
        (even as usize).next_multiple_of(24)
    } else {
        // A tie goes down.
        4 * ((even / 4.0 - 0.5).ceil() as usize).max(1)
    }
}
