//! Random sparse products of small whole numbers, whose results are exact.

use std::collections::BTreeSet;

use anyhow::{Context, Result, bail, ensure};
use harness::Workload;

/// S is `m` by `k`, with `per_row` entries in each row. The free axis of D has length `n`.
#[derive(Clone, Copy)]
pub struct Shape {
    pub m: usize,
    pub n: usize,
    pub k: usize,
    per_row: usize,
}

impl Shape {
    pub fn parse(text: &str) -> Result<Self> {
        let sizes: Option<Vec<usize>> =
            text.split(['x', ':']).map(|size| size.parse().ok().filter(|&size| size > 0)).collect();
        let Some(&[m, n, k, per_row]) = sizes.as_deref() else {
            bail!("'{text}' is not MxNxK:E, such as 2000x64x2000:20 for 20 entries in each row");
        };
        ensure!(per_row <= k, "'{text}' has more entries in a row than columns");
        u32::try_from(m.saturating_mul(per_row).max(k)).context("the indices must fit u32")?;
        Ok(Self { m, n, k, per_row })
    }

    pub fn gigaflop(self) -> f64 {
        2e-9 * (self.m * self.per_row * self.n) as f64
    }
}

/// `S D`, `S' D`, `D S` and `D S'`.
#[derive(Clone, Copy)]
pub enum Form {
    SparseDense,
    TransposedDense,
    DenseSparse,
    DenseTransposed,
}

impl Form {
    /// Of D and of the output.
    pub fn shapes(self, Shape { m, n, k, .. }: Shape) -> [[usize; 2]; 2] {
        match self {
            Self::SparseDense => [[k, n], [m, n]],
            Self::TransposedDense => [[m, n], [k, n]],
            Self::DenseSparse => [[n, m], [n, k]],
            Self::DenseTransposed => [[n, k], [n, m]],
        }
    }

    /// The elements of D and of the output that entry `(row, col)` of S joins, at `free`.
    fn joins(self, Shape { m, n, k, .. }: Shape, [row, col, free]: [usize; 3]) -> [usize; 2] {
        match self {
            Self::SparseDense => [col * n + free, row * n + free],
            Self::TransposedDense => [row * n + free, col * n + free],
            Self::DenseSparse => [free * m + row, free * k + col],
            Self::DenseTransposed => [free * k + col, free * m + row],
        }
    }
}

pub struct Sparse {
    pub shape: Shape,
    pub form: Form,
    pub offsets: Vec<u32>,
    pub columns: Vec<u32>,
    pub values: Vec<f32>,
    pub dense: Vec<f32>,
    pub out: Vec<f32>,
}

impl Sparse {
    /// Each row's columns are sorted and distinct, as sprs demands.
    pub fn new(shape: Shape, form: Form) -> Self {
        let mut random = fastrand::Rng::with_seed(0);
        let mut columns = Vec::new();
        for _ in 0..shape.m {
            let mut row = BTreeSet::new();
            while row.len() < shape.per_row {
                row.insert(random.u32(..shape.k as u32));
            }
            columns.extend(row);
        }
        let [dense_len, out_len] = form.shapes(shape).map(|[rows, cols]| rows * cols);
        let mut numbers = |len| (0..len).map(|_| f32::from(random.i8(1..8))).collect();
        Self {
            shape,
            form,
            offsets: (0..=shape.m).map(|row| (row * shape.per_row) as u32).collect(),
            values: numbers(columns.len()),
            columns,
            dense: numbers(dense_len),
            out: vec![0.0; out_len],
        }
    }
}

impl Workload for Sparse {
    fn reset(&mut self) {
        self.out.fill(f32::NAN);
    }

    fn check(&self) -> Result<()> {
        let mut expected = vec![0.0; self.out.len()];
        for (entry, (&col, value)) in self.columns.iter().zip(&self.values).enumerate() {
            let row = entry / self.shape.per_row;
            for free in 0..self.shape.n {
                let [from, to] = self.form.joins(self.shape, [row, col as usize, free]);
                expected[to] += value * self.dense[from];
            }
        }
        match self.out.iter().zip(&expected).position(|(found, expected)| found != expected) {
            Some(at) => bail!("element {at} is {}, not {}", self.out[at], expected[at]),
            None => Ok(()),
        }
    }
}
