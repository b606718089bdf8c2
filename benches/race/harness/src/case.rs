//! Shapes as the command line and `shapes.tsv` spell them.

use std::fmt;

use anyhow::{Context, Result, bail, ensure};
use peers::Shape;

/// A batch whose size is not given fills about this much: half of a small second-level cache.
const DEFAULT_BATCH_BYTES: usize = 256 << 10;
/// A large `Vec` starts this far past a cache line, after the header of its allocation.
const DEFAULT_MISALIGNMENT_BYTES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Precision {
    F32,
    F64,
}

impl Precision {
    pub fn bytes(self) -> usize {
        match self {
            Self::F32 => 4,
            Self::F64 => 8,
        }
    }
}

/// A shape with its element type and alignment.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Case {
    pub precision: Precision,
    pub shape: Shape,
    /// How many elements past a cache line's start the buffers begin.
    pub misalignment: usize,
}

impl Case {
    /// A case whose buffers start where a large `Vec`'s do.
    pub fn new(precision: Precision, shape: Shape) -> Self {
        Self { precision, shape, misalignment: DEFAULT_MISALIGNMENT_BYTES / precision.bytes() }
    }

    /// Reads fields such as `f32:512:16x16x16:NT:beta=1`, in any order. A size spelled `n` takes
    /// the value `size`.
    pub fn parse(text: &str, size: Option<usize>) -> Result<Self> {
        let mut case = Self::new(Precision::F32, Shape::cube(0, 0));
        for field in text.split(':') {
            case.set(field, size)
                .with_context(|| format!("cannot read '{field}' in '{text}' (see --help)"))?;
        }
        if !text.contains("misalign=") {
            case = Self::new(case.precision, case.shape);
        }
        let Shape { batch, m, n, k, .. } = &mut case.shape;
        ensure!(*m > 0, "'{text}' has no MxNxK (see --help)");
        if *batch == 0 {
            let item_bytes = (*m * *k + *k * *n + *m * *n) * case.precision.bytes();
            *batch = (DEFAULT_BATCH_BYTES / item_bytes).max(1);
        }
        Ok(case)
    }

    fn set(&mut self, field: &str, size: Option<usize>) -> Result<()> {
        let positive = |text: &str| match (text, size) {
            ("n", Some(size)) => Ok(size),
            _ => text.parse().map(std::num::NonZero::<usize>::get),
        };
        let shape = &mut self.shape;
        match field.split_once('=').unwrap_or((field, "")) {
            ("f32", "") => self.precision = Precision::F32,
            ("f64", "") => self.precision = Precision::F64,
            ("NN" | "NT" | "TN" | "TT", "") => {
                (shape.transpose_a, shape.transpose_b) =
                    (field.starts_with('T'), field.ends_with('T'));
            }
            ("shared", "") => shape.shared_b = true,
            ("alpha", value) => shape.alpha = value.parse()?,
            ("beta", value) => shape.beta = value.parse()?,
            ("pad", value) => shape.padding = [value.parse()?; 3],
            ("misalign", value) => self.misalignment = value.parse()?,
            _ => match field.split('x').collect::<Vec<_>>()[..] {
                [batch] => shape.batch = positive(batch)?,
                [m, n, k] => {
                    (shape.m, shape.n, shape.k) = (positive(m)?, positive(n)?, positive(k)?)
                }
                _ => bail!("sizes are written MxNxK"),
            },
        }
        Ok(())
    }
}

/// The text that [`Case::parse`] reads.
impl fmt::Display for Case {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Shape { batch, m, n, k, alpha, beta, padding: [pad, ..], .. } = self.shape;
        let [a, b] =
            [self.shape.transpose_a, self.shape.transpose_b].map(|yes| if yes { 'T' } else { 'N' });
        write!(out, "f{}:{batch}:{m}x{n}x{k}:{a}{b}", 8 * self.precision.bytes())?;
        let usual = Self::new(self.precision, self.shape).misalignment;
        let extras = [
            (self.shape.shared_b, "shared".to_owned()),
            (alpha != 1.0, format!("alpha={alpha}")),
            (beta != 0.0, format!("beta={beta}")),
            (pad != 0, format!("pad={pad}")),
            (self.misalignment != usual, format!("misalign={}", self.misalignment)),
        ];
        extras.iter().filter(|(shown, _)| *shown).try_for_each(|(_, field)| write!(out, ":{field}"))
    }
}

/// A drawn shape, a row of `shapes.tsv`, or a shape from the command line, whose class is empty.
#[derive(Clone, Debug)]
pub struct Listed {
    pub class: &'static str,
    /// Text that selects it: `class/name`, or the shape.
    pub label: String,
    pub case: Case,
}

impl Listed {
    /// Every row of `shapes.tsv`.
    fn all() -> Result<Vec<Self>> {
        let rows =
            include_str!("../../../shapes.tsv").lines().filter(|line| !line.starts_with('#'));
        rows.map(|row| {
            let [class, name, precision, batch, m, n, k, b, share] =
                row.split('\t').collect::<Vec<_>>()[..]
            else {
                bail!("'{row}' in shapes.tsv does not have nine columns");
            };
            let mut case = Case::parse(&format!("{precision}:{batch}:{m}x{n}x{k}:N{b}"), None)?;
            case.shape.shared_b = share == "1";
            Ok(Self { class, label: format!("{class}/{name}"), case })
        })
        .collect()
    }

    /// What `words` name, each a class of `shapes.tsv`, a `class/name` or a shape; with no words,
    /// every row.
    pub fn fixed(words: &[String]) -> Result<Vec<Self>> {
        Self::select(Self::all()?, words, |row, word| row.class == word || row.label == word)
    }

    /// For each word the rows of `all` that it names, or else the shape that it spells.
    pub(crate) fn select(
        all: Vec<Self>,
        words: &[String],
        is_named: fn(&Self, &str) -> bool,
    ) -> Result<Vec<Self>> {
        if words.is_empty() {
            return Ok(all);
        }
        let mut selected = Vec::new();
        for word in words {
            let before = selected.len();
            selected.extend(all.iter().filter(|row| is_named(row, word)).cloned());
            if selected.len() == before {
                ensure!(
                    word.contains(':') || word.starts_with(|first: char| first.is_ascii_digit()),
                    "'{word}' is not a suite, a shape, or a class or row of this suite (see --help)"
                );
                selected.push(Self {
                    class: "",
                    label: word.clone(),
                    case: Case::parse(word, None)?,
                });
            }
        }
        Ok(selected)
    }
}
