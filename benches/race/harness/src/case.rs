//! Shapes as the command line and `shapes.tsv` spell them.

use anyhow::{Context, Result, bail, ensure};
use peers::Shape;

/// A batch whose size is not given fills about this much: half of a small second-level cache.
const DEFAULT_BATCH_BYTES: usize = 256 << 10;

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
    /// Reads fields such as `f32:512:16x16x16:NT:beta=1`, in any order. A size spelled `n` takes
    /// the value `size`.
    pub fn parse(text: &str, size: Option<usize>) -> Result<Self> {
        let mut case =
            Self { precision: Precision::F32, shape: Shape::cube(0, 0), misalignment: 0 };
        for field in text.split(':') {
            case.set(field, size)
                .with_context(|| format!("cannot read '{field}' in '{text}' (see --help)"))?;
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

/// A row of `shapes.tsv`, or a shape from the command line, whose class is empty.
#[derive(Clone, Debug)]
pub struct Listed {
    pub class: &'static str,
    /// `class/name`, or the shape as it was written.
    pub label: String,
    pub case: Case,
}

impl Listed {
    /// Every row of `shapes.tsv`.
    pub fn all() -> Result<Vec<Self>> {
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

    /// What `words` name, each a class, a `class/name` or a shape; with no words, every row.
    pub fn select(words: &[String]) -> Result<Vec<Self>> {
        let all = Self::all()?;
        if words.is_empty() {
            return Ok(all);
        }
        let mut selected = Vec::new();
        for word in words {
            let before = selected.len();
            selected
                .extend(all.iter().filter(|row| row.class == word || row.label == *word).cloned());
            if selected.len() == before {
                ensure!(
                    word.contains(':') || word.starts_with(|first: char| first.is_ascii_digit()),
                    "'{word}' is not a suite, a class, a class/name of benches/shapes.tsv or a shape (see --help)"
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
