//! A call of any operation as plain data, so that it can be drawn and changed.

use std::{fmt, str::FromStr};

use anyhow::{Context, Result, ensure};
use fastrand::Rng;

pub const FAMILIES: &[&str] = &[
    "product",
    "contract",
    "chain",
    "sparse",
    #[cfg(feature = "math")]
    "lines",
    #[cfg(feature = "math")]
    "map",
    #[cfg(feature = "math")]
    "attention",
];

const PRODUCTS: [&str; 3] = ["bmk,bkn->bmn", "bmk,bkn->bmn", "bmk,kn->bmn"];
const CONTRACTIONS: [&str; 9] = [
    "aj,eijk->eiak",
    "ak,eijk->eija",
    "ai,eijk->eajk",
    "bhwjc,jc->bhwc",
    "nxyc,mxyc->nmxy",
    "bqhd,bkhd->bhqk",
    "aebf,dfce->abcd",
    "bda,dc->abc",
    "cad,dcb->ab",
];
const CHAINS: [&str; 2] = ["bmj,bjk,bkn->bmn", "mj,bjk,kn->bmn"];
const SPARSE: &str = "me,kn->mn";
const UNARY: &str = "abc->abc";
const BINARY: [&str; 3] = ["abc,abc->abc", "abc,c->abc", "abc,ab->abc"];
const ATTENTION: &str = "hqd,hkd,hkd->hqd";
/// The most steps of all loops together, and the most elements in an operand.
const MOST_WORK: f64 = 2e6;
const MOST_ELEMENTS: usize = 300_000;
/// With less, a call takes little longer than its checks.
const LEAST_WORK: f64 = 2e4;

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "math"), allow(dead_code))]
pub enum Operation {
    Product,
    Contract,
    Chain,
    /// Its first input holds the `e` entries in each row of a matrix of `m` by `k`.
    Sparse,
    /// These work along the axis of a letter.
    Softmax(char),
    LayerNorm(char),
    Sum(char),
    Max(char),
    Norm(char),
    Mul,
    Exp,
    Pow,
    Attention,
}

/// An operand's axes, each a letter, and the order in which they are stored.
#[derive(Clone, PartialEq)]
pub struct Operand {
    pub axes: String,
    pub stored: String,
}

impl Operand {
    pub fn new(axes: &str) -> Self {
        Self { axes: axes.to_owned(), stored: axes.to_owned() }
    }
}

#[derive(Clone, PartialEq)]
pub struct Call {
    pub operation: Operation,
    pub is_double: bool,
    pub lens: Vec<(char, usize)>,
    /// The factors, and then the bias if there is one.
    pub inputs: Vec<Operand>,
    pub output: Operand,
    pub adds_to_output: bool,
    pub has_bias: bool,
    /// Where the rows of the sparse matrix start, and the columns of its entries.
    pub pattern: [Vec<usize>; 2],
}

impl Call {
    pub fn draw(family: &str, rng: &mut Rng) -> Self {
        use Operation::*;
        let along = |rng: &mut Rng| {
            rng.choice([Softmax, LayerNorm, Sum, Max, Norm]).unwrap()(rng.char('a'..='c'))
        };
        let (operation, equation) = match family {
            "product" => (Product, rng.choice(PRODUCTS)),
            "contract" => (Contract, rng.choice(CONTRACTIONS)),
            "chain" => (Chain, rng.choice(CHAINS)),
            "sparse" => (Sparse, Some(SPARSE)),
            "lines" => (along(rng), Some(UNARY)),
            "map" => match rng.choice([Mul, Mul, Exp, Pow]).unwrap() {
                Exp => (Exp, Some(UNARY)),
                binary => (binary, rng.choice(BINARY)),
            },
            _ => (Attention, Some(ATTENTION)),
        };
        let (inputs, output) = equation.unwrap().split_once("->").unwrap();
        let mut letters: Vec<char> =
            inputs.chars().chain(output.chars()).filter(|&letter| letter != ',').collect();
        letters.sort_unstable();
        letters.dedup();
        let mut call = Self {
            operation,
            is_double: rng.u8(..3) == 0,
            lens: Vec::new(),
            inputs: inputs.split(',').map(Operand::new).collect(),
            output: Operand::new(output),
            adds_to_output: false,
            has_bias: false,
            pattern: Default::default(),
        };
        call.drop_reduced_axis();
        loop {
            // Log-uniform, up to a length that leaves room for the other axes.
            let longest = MOST_WORK.powf(2.0 / letters.len() as f64);
            call.lens =
                letters.iter().map(|&letter| (letter, longest.powf(rng.f64()) as usize)).collect();
            let fits = call
                .inputs
                .iter()
                .chain([&call.output])
                .all(|operand| call.len(operand) <= MOST_ELEMENTS);
            let is_sparse = operation != Sparse || call.side('e') < call.side('k');
            if fits && is_sparse && (LEAST_WORK..=MOST_WORK).contains(&call.work()) {
                return call.with_pattern();
            }
        }
    }

    /// The same, with one thing changed.
    pub fn neighbour(&self, rng: &mut Rng) -> Self {
        use Operation::*;
        loop {
            let mut call = self.clone();
            match (rng.u8(..6), &mut call.operation) {
                (0, Product | Contract | Chain | Sparse) => call.adds_to_output = true,
                (1, Product | Contract | Chain) => {
                    call.has_bias = true;
                    call.inputs.push(Operand::new(&self.output.axes[self.output.axes.len() - 1..]));
                }
                (2, Product) => call.operation = Contract,
                (2, Softmax(axis) | LayerNorm(axis) | Sum(axis) | Max(axis) | Norm(axis)) => {
                    *axis = rng.char('a'..='c');
                    call.drop_reduced_axis();
                }
                (3, _) => call.lens[rng.usize(..self.lens.len())].1 += 1,
                (4, _) => {
                    let operand =
                        call.inputs.iter_mut().chain([&mut call.output]).nth(
                            rng.usize(usize::from(self.operation == Sparse)..=self.inputs.len()),
                        );
                    let stored = &mut operand.unwrap().stored;
                    if let Some(inner) = stored.pop() {
                        stored.insert(stored.len().saturating_sub(1), inner);
                    }
                }
                _ => {}
            }
            if call != *self {
                return call.with_pattern();
            }
        }
    }

    fn drop_reduced_axis(&mut self) {
        if let Operation::Sum(axis) | Operation::Max(axis) | Operation::Norm(axis) = self.operation
        {
            self.output = Operand::new(&self.inputs[0].axes.replace(axis, ""));
        }
    }

    pub fn side(&self, letter: char) -> usize {
        self.lens.iter().find(|(name, _)| *name == letter).expect("the call has this axis").1
    }

    fn volume(&self, letters: &str) -> usize {
        letters.chars().map(|letter| self.side(letter)).product()
    }

    pub fn len(&self, operand: &Operand) -> usize {
        self.volume(&operand.axes)
    }

    /// Zero along an axis that it lacks.
    pub fn stride(&self, operand: &Operand, letter: char) -> usize {
        operand.stored.split_once(letter).map_or(0, |(_, inner)| self.volume(inner))
    }

    /// The steps of its innermost loops.
    pub fn work(&self) -> f64 {
        match self.operation {
            Operation::Chain => (self.volume("bmjk") + self.volume("bmkn")) as f64,
            Operation::Sparse => self.volume("men") as f64,
            _ => self.lens.iter().map(|&(_, len)| len as f64).product(),
        }
    }

    /// The elements that it has to move and its `neighbour` does not: an operand that is stored in another
    /// order, what its output has more, and the output if only it reads that.
    pub fn moves_beyond(&self, neighbour: &Self) -> usize {
        let pairs =
            self.inputs.iter().zip(&neighbour.inputs).chain([(&self.output, &neighbour.output)]);
        let of_pair = |(own, other): (&Operand, &Operand)| match own.axes == other.axes {
            true if own.stored != other.stored => self.len(own),
            true => 0,
            false => self.len(own).saturating_sub(neighbour.len(other)),
        };
        let reads_output = self.adds_to_output && !neighbour.adds_to_output;
        pairs.map(of_pair).sum::<usize>() + usize::from(reads_output) * self.len(&self.output)
    }

    /// A bound on the terms of a result, for its tolerance.
    pub fn terms(&self) -> usize {
        match self.operation {
            // A small deviation magnifies the rounding of the mean.
            Operation::LayerNorm(axis) => 64 + self.side(axis),
            Operation::Softmax(axis) => 4 + self.side(axis),
            Operation::Chain => 4 + self.volume("jk"),
            _ => 4 + self.work() as usize / self.len(&self.output),
        }
    }

    fn with_pattern(self) -> Self {
        if self.operation != Operation::Sparse {
            return self;
        }
        let ([m, k, e], mut rng) =
            (['m', 'k', 'e'].map(|letter| self.side(letter)), Rng::with_seed(0));
        let columns = (0..m * e).map(|entry| entry % e * k / e + rng.usize(..(k / e).max(1)));
        Self { pattern: [(0..=m).map(|row| row * e).collect(), columns.collect()], ..self }
    }
}

impl fmt::Display for Call {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inputs: Vec<_> = self.inputs.iter().map(|input| input.stored.as_str()).collect();
        let precision = if self.is_double { "f64" } else { "f32" };
        write!(
            out,
            "{:?} {precision} {}->{}",
            self.operation,
            inputs.join(","),
            self.output.stored
        )?;
        self.lens.iter().try_for_each(|(letter, len)| write!(out, " {letter}={len}"))?;
        out.write_str(if self.adds_to_output { " beta=1" } else { "" })
    }
}

/// The inverse of its `Display`.
impl FromStr for Call {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        use Operation::*;
        let words: Vec<_> = text.split_whitespace().collect();
        let [name, precision, equation, ref settings @ ..] = words[..] else {
            anyhow::bail!("'{text}' lacks an operation, a type or an equation");
        };
        let along =
            ('a'..='c').flat_map(|axis| [Softmax, LayerNorm, Sum, Max, Norm].map(|of| of(axis)));
        let operation = (along.chain([Product, Contract, Chain, Sparse, Mul, Exp, Pow, Attention]))
            .find(|operation| format!("{operation:?}") == name)
            .with_context(|| format!("'{name}' is no operation"))?;
        let (equations, factors): (&[&str], _) = match operation {
            Product => (&PRODUCTS, 2),
            Contract => (&[&PRODUCTS[..], &CONTRACTIONS].concat(), 2),
            Chain => (&CHAINS, 3),
            Sparse => (&[SPARSE], 2),
            Mul | Pow => (&BINARY, 2),
            Attention => (&[ATTENTION], 3),
            _ => (&[UNARY], 1),
        };
        let operands = |equation: &str| -> Vec<Operand> {
            equation.replace("->", ",").split(',').map(Operand::new).collect()
        };
        let mut inputs = operands(equation);
        let mut output = inputs.pop().context("the equation is empty")?;
        // The text gives the order in memory, and the drawn equation with these letters that of the axes.
        let has_letters = |given: &Operand, drawn: &Operand| {
            given.axes.len() == drawn.axes.len()
                && given.axes.chars().all(|axis| drawn.axes.contains(axis))
        };
        let drawn = (equations.iter().map(|equation| operands(equation)))
            .find(|drawn| {
                inputs
                    .iter()
                    .zip(&drawn[..factors])
                    .filter(|(given, drawn)| has_letters(given, drawn))
                    .count()
                    == factors
            })
            .with_context(|| format!("'{equation}' is not drawn for {name}"))?;
        inputs
            .iter_mut()
            .zip(&drawn[..factors])
            .for_each(|(given, drawn)| given.axes.clone_from(&drawn.axes));
        output.axes = drawn[factors].axes.replace(|axis| !output.stored.contains(axis), "");

        let sides = settings.iter().filter(|&&setting| setting != "beta=1").map(|setting| {
            let (letter, len) =
                setting.split_once('=').with_context(|| format!("'{setting}' is no length"))?;
            Ok((letter.parse()?, len.parse()?))
        });
        let lens: Vec<(char, usize)> = sides.collect::<Result<_>>()?;
        for letter in equation.chars().filter(char::is_ascii_lowercase) {
            ensure!(
                lens.iter().any(|&(name, len)| name == letter && len > 0),
                "'{letter}' has no length"
            );
        }
        let call = Self {
            operation,
            is_double: precision == "f64",
            lens,
            has_bias: inputs.len() > factors,
            inputs,
            output,
            adds_to_output: settings.contains(&"beta=1"),
            pattern: Default::default(),
        };
        Ok(call.with_pattern())
    }
}
