//! Products of a matrix with its own transpose, and conjugated ones, against the general product.

use std::num::NonZero;

use anyhow::{Context, Result, bail};
use batchgemm::{Product, TensorMut, TensorRef};
use harness::{Bench, Contender, Table, against, speed};

use crate::expected::{Expected, random};
use crate::ours::{self, Benched};

/// The type and the shape of X.
const CASES: &[&str] = &[
    "f32:900x700",
    "f64:900x700",
    "c32:1000x4x4",
    "c32:64x16x16",
    "c32:256x256",
    "c64:1000x4x4",
    "c64:64x16x16",
    "c64:256x256",
];

pub fn run(bench: &Bench) -> Result<()> {
    println!("GFLOP/s, counted as for the general product on a copy of X. Bold: under 0.95.\n");
    let table = Table::new(&[
        "X                 ",
        "product ",
        "   ours",
        "general",
        "ratio",
        "kernel         ",
    ]);
    let types = ["f32", "f64", "c32", "c64"];
    for word in bench.selection_or(&types[..if cfg!(feature = "complex") { 4 } else { 2 }]) {
        if types.contains(&word) {
            let mut usual = CASES.iter().filter(|case| case.starts_with(word));
            usual.try_for_each(|case| measure(bench, &table, case))?;
        } else {
            measure(bench, &table, word)?;
        }
    }
    Ok(())
}

fn measure(bench: &Bench, table: &Table, case: &str) -> Result<()> {
    let unreadable = || format!("'{case}' is not TYPE:[ITEMSx]ROWSxCOLUMNS");
    let (element, sizes) = case.split_once(':').with_context(unreadable)?;
    let sizes = sizes.split('x').map(|size| size.parse().map(NonZero::<usize>::get));
    let shape = match sizes.collect::<Result<Vec<_>, _>>().with_context(unreadable)?[..] {
        [rows, columns] => [1, rows, columns],
        [items, rows, columns] => [items, rows, columns],
        _ => bail!(unreadable()),
    };
    let rows = Rows { bench, table, case, shape };
    match element {
        "f32" => rows.symmetric::<f32>(),
        "f64" => rows.symmetric::<f64>(),
        #[cfg(feature = "complex")]
        "c32" => rows.conjugated(num_complex::Complex32::conj),
        #[cfg(feature = "complex")]
        "c64" => rows.conjugated(num_complex::Complex64::conj),
        _ => bail!("{element} is none of f32, f64 and, with `--features complex`, c32 and c64"),
    }
}

/// The rows of the table for one X.
struct Rows<'a> {
    bench: &'a Bench,
    table: &'a Table,
    case: &'a str,
    shape: [usize; 3],
}

impl Rows<'_> {
    fn symmetric<T: Benched>(&self) -> Result<()> {
        let data = random::<T>(self.shape.iter().product(), 1);
        let copy = data.clone();
        let (x, y) = (TensorRef::new(&data, &self.shape)?, TensorRef::new(&copy, &self.shape)?);
        let [_, rows, columns] = self.shape;
        self.compare("X'X", [x, y].map(|b| Product::new(x.transposed(), b)), rows, 2.0)?;
        self.compare("XX'", [x, y].map(|b| Product::new(x, b.transposed())), columns, 2.0)
    }

    /// The general product is given a copy of X that is conjugated already.
    #[cfg(feature = "complex")]
    fn conjugated<T: Benched>(&self, conjugate: fn(&T) -> T) -> Result<()> {
        let [x, b] = [1, 2].map(|seed| random::<T>(self.shape.iter().product(), seed));
        let copy: Vec<T> = x.iter().map(conjugate).collect();
        let [x, copy, b] = [&x, &copy, &b].map(|data| TensorRef::new(data, &self.shape));
        let b = b?;
        let [plain, general] = [x?, copy?].map(|a| Product::new(a.transposed(), b));
        self.compare("X^H B", [plain.conjugate_a(), general], self.shape[1], 8.0)
    }

    /// Races the first product against the second. Each element is a sum of `depth` terms.
    fn compare<T: Benched>(
        &self,
        name: &str,
        products: [Product<T>; 2],
        depth: usize,
        flop_per_term: f64,
    ) -> Result<()> {
        let [special, general] = products.map(|product| product.options(ours::native(self.bench)));
        let mut result = general.eval()?;
        let route = special.route(&result.view_mut())?;
        let (shape, len) = (result.shape(), result.as_slice().len());
        let data = Expected::new(random(len, 3), result.as_slice().to_vec(), depth);
        let [subject, rival] = [(name, special), ("general", general)].map(|(name, product)| {
            Contender::new(name, &data, move |data| {
                product.write_to(TensorMut::new(&mut data.out, shape)?)
            })
        });
        let outcome = self.bench.timer.race(subject, vec![rival])?;
        let general = outcome.required("general")?;
        let gigaflop = flop_per_term * (len * depth) as f64 / 1e9;
        self.table.row(&[
            self.case.to_owned(),
            name.to_owned(),
            speed(gigaflop, outcome.seconds),
            speed(gigaflop, general.seconds),
            against(general.ratio, 0.95),
            route.kernel().to_owned(),
        ]);
        Ok(())
    }
}
