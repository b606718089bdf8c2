//! A contraction of more than two operands, as contractions of pairs in a greedy order.

use alloc::{format, string::String, vec::Vec};

use super::equation::{Label, Term};
use crate::{error::Error, view::MAX_RANK};

/// Two operands leave the list, and what `equation` makes of them joins its end.
pub(crate) struct Pair {
    /// In the list as it is by then. The first is the lesser.
    pub places: [usize; 2],
    pub equation: String,
    pub shape: Vec<usize>,
}

/// The label and the length of each axis of a tensor.
type Axes = Vec<(Label, usize)>;

fn has(axes: &Axes, label: Label) -> bool {
    axes.iter().any(|axis| axis.0 == label)
}

/// The operands that are left, and the result.
struct Network {
    operands: Vec<Axes>,
    output: Vec<Label>,
}

/// The steps of `text` on operands of these `shapes`, of which there are at least two.
pub(crate) fn pairs(text: &str, shapes: &[&[usize]]) -> Result<Vec<Pair>, Error> {
    let refuse = |fault| Error::Equation { equation: text.into(), fault };
    let mut network = Network::parse(text, shapes).map_err(refuse)?;
    let steps = (1..shapes.len()).map(|_| network.contract(network.best_pair()));
    let pairs: Vec<Pair> = steps.collect();
    match pairs.iter().find(|pair| pair.shape.len() > MAX_RANK) {
        Some(pair) => {
            Err(refuse(format!("its step {} has more than {MAX_RANK} axes", pair.equation)))
        }
        None => Ok(pairs),
    }
}

impl Network {
    fn parse(text: &str, shapes: &[&[usize]]) -> Result<Self, String> {
        let (inputs, output) = text.split_once("->").map_or((text, None), |(i, o)| (i, Some(o)));
        let named = inputs.split(',').count();
        if named != shapes.len() {
            return Err(format!("it names {named} operands, but there are {}", shapes.len()));
        }
        // Each label in order, with its length and how many axes have it.
        let mut seen = Vec::<(Label, usize, usize)>::new();
        let (mut operands, mut dots) = (Vec::new(), 0);
        for (number, (text, &shape)) in inputs.split(',').zip(shapes).enumerate() {
            let term = Term::parse(text)?;
            let own_dots = term.dotted(format_args!("operand {number}"), shape)?.len();
            let axes: Axes = term.labels(own_dots).zip(shape.iter().copied()).collect();
            for &(label, len) in &axes {
                let place = seen.partition_point(|other| other.0 < label);
                if seen.get(place).is_none_or(|other| other.0 != label) {
                    seen.insert(place, (label, len, 0));
                }
                let (_, known, uses) = &mut seen[place];
                let own =
                    axes.iter().find(|axis| axis.0 == label && axis.1 != len).map(|axis| axis.1);
                if let Some(other) =
                    own.or(Some(*known).filter(|&known| known != len && known != 1 && len != 1))
                {
                    let letter = if let Label::Letter(letter) = label { letter } else { '.' };
                    return Err(format!(
                        "{letter:?} has length {len} in operand {number}, but also {other}"
                    ));
                }
                (*known, *uses) = (if len == 1 { *known } else { len }, *uses + 1);
            }
            operands.push(axes);
            dots = dots.max(own_dots);
        }
        let Some(output) = output.map(Term::parse).transpose()? else {
            seen.retain(|&(label, _, uses)| uses == 1 || matches!(label, Label::Dots(_)));
            return Ok(Self { operands, output: seen.iter().map(|kept| kept.0).collect() });
        };
        if dots > 0 && output.dots.is_none() {
            return Err(
                "the \"...\" of the operands stands for axes, but the output has none".into()
            );
        }
        let output: Vec<Label> = output.labels(dots).collect();
        for (place, label) in output.iter().enumerate() {
            let is_new = !output[..place].contains(label) && seen.iter().any(|it| it.0 == *label);
            if let (false, Label::Letter(letter)) = (is_new, label) {
                return Err(format!("the output has {letter:?} twice, or no operand has it"));
            }
        }
        Ok(Self { operands, output })
    }

    /// The axes of a pair that the output or another operand still needs. The last has the output's.
    fn result(&self, pair: [usize; 2]) -> Axes {
        let axes = || pair.iter().flat_map(|&place| &self.operands[place]);
        let others = || self.operands.iter().enumerate().filter(|(place, _)| !pair.contains(place));
        let mut labels = if self.operands.len() == 2 { self.output.clone() } else { Vec::new() };
        for &(label, _) in axes() {
            let is_needed =
                self.output.contains(&label) || others().any(|(_, other)| has(other, label));
            if is_needed && !labels.contains(&label) {
                labels.push(label);
            }
        }
        let len =
            |label| axes().find(|axis| axis.0 == label && axis.1 != 1).map_or(1, |axis| axis.1);
        labels.into_iter().map(|label| (label, len(label))).collect()
    }

    /// The choice of `opt_einsum`'s greedy search. First come operands with the same labels. Then, of
    /// those that share a summed label, the pair that frees the most memory. Last come the smallest.
    fn best_pair(&self) -> [usize; 2] {
        let size = |axes: &Axes| axes.iter().map(|axis| axis.1 as f64).product::<f64>();
        let cost = |pair: [usize; 2]| {
            let (left, right) = (&self.operands[pair[0]], &self.operands[pair[1]]);
            let covers = |one: &Axes, other: &Axes| other.iter().all(|axis| has(one, axis.0));
            match left.iter().any(|axis| has(right, axis.0) && !self.output.contains(&axis.0)) {
                _ if covers(left, right) && covers(right, left) => (0, 0.0),
                true => (1, size(&self.result(pair)) - size(left) - size(right)),
                false => (2, size(left) + size(right)),
            }
        };
        let pairs =
            (1..self.operands.len()).flat_map(|right| (0..right).map(move |left| [left, right]));
        let best = pairs
            .map(|pair| (cost(pair), pair))
            .min_by(|(a, _), (b, _)| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        best.expect("two are left").1
    }

    fn contract(&mut self, places: [usize; 2]) -> Pair {
        let result = self.result(places);
        let [right, left] = [places[1], places[0]].map(|place| self.operands.remove(place));
        // The axes of `...` get letters that this step has no other use for.
        let is_free =
            |&letter: &char| left.iter().chain(&right).all(|axis| axis.0 != Label::Letter(letter));
        let letter = |&(label, _): &(Label, usize)| match label {
            Label::Letter(letter) => Some(letter),
            Label::Dots(from_end) => {
                ('A'..='Z').chain('a'..='z').filter(is_free).nth(from_end.unsigned_abs())
            }
        };
        let [a, b, c] =
            [&left, &right, &result].map(|axes| axes.iter().filter_map(letter).collect::<String>());
        let shape = result.iter().map(|axis| axis.1).collect();
        self.operands.push(result);
        Pair { places, equation: format!("{a},{b}->{c}"), shape }
    }
}
