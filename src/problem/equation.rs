//! Einstein's notation for two operands, as NumPy's `einsum` reads it.

use alloc::{format, string::String, vec::Vec};
use core::fmt::Display;

use crate::{
    error::{Error, Operand, Quoted},
    view::{
        MAX_RANK,
        geometry::{Strided, broadcast_shapes},
        validate,
    },
};

const FACTORS: [Operand; 2] = [Operand::A, Operand::B];

/// What an equation calls an axis. The order is that of an implicit output.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Label {
    /// One of the axes of `...`, which are aligned at their ends: the last is number -1.
    Dots(isize),
    Letter(char),
}

/// One loop of a contraction, and how A and B move along it.
#[derive(Clone, Copy, Debug)]
pub(super) struct Index {
    label: Label,
    pub len: usize,
    pub strides: [isize; 2],
    /// How many axes of A and B have its label.
    uses: usize,
}

/// An equation that fits its operands.
pub(super) struct Equation {
    /// In the order of the result's axes.
    pub kept: Vec<Index>,
    pub summed: Vec<Index>,
}

impl Equation {
    pub fn new(text: &str, operands: [Strided<'_>; 2]) -> Result<Self, Error> {
        let refuse = |fault| Error::Equation { equation: text.into(), fault };
        let (inputs, output) = text.split_once("->").map_or((text, None), |(i, o)| (i, Some(o)));
        let (a, b) = inputs.split_once(',').filter(|(_, b)| !b.contains(',')).ok_or_else(|| {
            refuse(format!("it must name two operands, but names {}", inputs.split(',').count()))
        })?;
        let terms = [Term::parse(a).map_err(refuse)?, Term::parse(b).map_err(refuse)?];
        let output = output.map(Term::parse).transpose().map_err(refuse)?;

        let mut dotted: [&[usize]; 2] = [&[]; 2];
        for (side, (shape, _)) in operands.into_iter().enumerate() {
            dotted[side] = terms[side].dotted(FACTORS[side], shape).map_err(refuse)?;
        }
        let (_, dots) = broadcast_shapes(dotted[0], dotted[1]).map_err(|axis| {
            let [a, b] = [0, 1].map(|side| (FACTORS[side], operands[side].0));
            validate::mismatch(b, terms[1].dots.unwrap_or(0) + axis, a)
        })?;

        let mut summed: Vec<Index> = Vec::with_capacity(2 * MAX_RANK);
        for side in 0..2 {
            for index in terms[side].indices(side, dotted[side].len(), operands[side])? {
                match summed.iter_mut().find(|known| known.label == index.label) {
                    Some(known) => known.broadcast(index)?,
                    None => summed.push(index),
                }
            }
        }
        let kept = match output {
            Some(term) => term.take_from(&mut summed, dots).map_err(refuse)?,
            None => {
                summed.sort_unstable_by_key(|index| index.label);
                let is_kept = |index: &mut Index| index.uses == 1 || index.letter().is_none();
                summed.extract_if(.., is_kept).collect()
            }
        };
        Ok(Self { kept, summed })
    }

    /// The shape of the result, which may have more axes than a view can.
    pub fn shape(&self) -> Vec<usize> {
        self.kept.iter().map(|index| index.len).collect()
    }
}

impl Index {
    fn letter(&self) -> Option<char> {
        match self.label {
            Label::Letter(letter) => Some(letter),
            Label::Dots(_) => None,
        }
    }

    /// Joins an index of A with that of B. Where a length is one, the stride is zero already.
    fn broadcast(&mut self, of_b: Self) -> Result<(), Error> {
        if self.len == 1 {
            self.len = of_b.len;
        } else if of_b.len != 1 && of_b.len != self.len {
            return Err(of_b.mismatch(Operand::B, self, Operand::A));
        }
        (self.strides[1], self.uses) = (of_b.strides[1], self.uses + of_b.uses);
        Ok(())
    }

    #[cold]
    fn mismatch(&self, operand: Operand, first: &Self, other: Operand) -> Error {
        let letter = self.letter().unwrap_or('.');
        Error::LetterLengths { letter, operand, len: self.len, other, other_len: first.len }
    }
}

/// The part of an equation that is about one tensor.
pub(super) struct Term<'a> {
    text: &'a str,
    letters: usize,
    /// How many letters come before the `...`, if there is one.
    pub dots: Option<usize>,
}

impl<'a> Term<'a> {
    pub fn parse(text: &'a str) -> Result<Self, String> {
        let (before, after) = text.split_once("...").map_or((text, None), |(b, a)| (b, Some(a)));
        let count = |part: &str| {
            part.chars().try_fold(0, |letters, symbol| match symbol {
                ' ' => Ok(letters),
                'a'..='z' | 'A'..='Z' => Ok(letters + 1),
                '.' => {
                    Err(format!("{} has a '.' that is not part of a single \"...\"", Quoted(text)))
                }
                _ => Err(format!("{symbol:?} is not a letter from a to z or A to Z")),
            })
        };
        let leading = count(before)?;
        let letters = leading + count(after.unwrap_or(""))?;
        Ok(Self { text, letters, dots: after.map(|_| leading) })
    }

    /// The part of `shape` that the `...` stands for.
    pub fn dotted<'s>(
        &self,
        operand: impl Display,
        shape: &'s [usize],
    ) -> Result<&'s [usize], String> {
        match (shape.len().checked_sub(self.letters), self.dots) {
            (Some(0), None) => Ok(&[]),
            (Some(rest), Some(start)) => Ok(&shape[start..start + rest]),
            _ => Err(format!(
                "{} names {} axes, but {operand} has shape {shape:?}",
                Quoted(self.text.trim()),
                self.letters
            )),
        }
    }

    /// One for each axis, where the `...` stands for `dots` of them.
    pub fn labels(&self, dots: usize) -> impl Iterator<Item = Label> {
        let letters = self.text.chars().filter(char::is_ascii_alphabetic).map(Label::Letter);
        let leading = self.dots.unwrap_or(0);
        let dots = (-(dots as isize)..0).map(Label::Dots);
        letters.clone().take(leading).chain(dots).chain(letters.skip(leading))
    }

    /// Those of A or of B. A letter that is repeated steps along all of its axes at once.
    fn indices(
        &self,
        side: usize,
        dots: usize,
        (shape, strides): Strided<'_>,
    ) -> Result<Vec<Index>, Error> {
        let mut indices: Vec<Index> = Vec::with_capacity(shape.len());
        for (axis, label) in self.labels(dots).enumerate() {
            let mut index = Index { label, len: shape[axis], strides: [0; 2], uses: 1 };
            index.strides[side] = strides[axis];
            match indices.iter_mut().find(|known| known.label == label) {
                None => indices.push(index),
                Some(known) if known.len == index.len => {
                    // Both strides are steps within the view's extent, which fits `isize`.
                    known.strides[side] += strides[axis];
                    known.uses += 1;
                }
                Some(known) => return Err(index.mismatch(FACTORS[side], known, FACTORS[side])),
            }
        }
        Ok(indices)
    }

    /// Takes the indices of an explicit output out of `all`.
    fn take_from(&self, all: &mut Vec<Index>, dots: usize) -> Result<Vec<Index>, String> {
        if dots > 0 && self.dots.is_none() {
            return Err(
                "the \"...\" of the operands stands for axes, but the output has none".into()
            );
        }
        let mut kept: Vec<Index> = Vec::with_capacity(MAX_RANK);
        for label in self.labels(dots) {
            match (all.iter().position(|index| index.label == label), label) {
                (Some(place), _) => kept.push(all.remove(place)),
                (None, Label::Letter(letter)) if kept.iter().any(|index| index.label == label) => {
                    return Err(format!("the output has {letter:?} more than once"));
                }
                (None, Label::Letter(letter)) => {
                    return Err(format!("the output has {letter:?}, but neither operand does"));
                }
                (None, Label::Dots(_)) => unreachable!("an operand has each of them, once"),
            }
        }
        Ok(kept)
    }
}
