//! Every operation on 1, 2, 4, ... threads, beside MKL and OpenBLAS where they have it.

mod ladder;
#[cfg(feature = "math")]
mod math;
#[cfg(feature = "mixed")]
mod narrow;
mod products;
mod repeated;
mod report;

use anyhow::{Result, bail};
use harness::Bench;
use peers::BLAS_PEERS;

use self::ladder::Ladder;
use crate::ours;

type Family = fn(&mut Ladder) -> Result<()>;

/// Each family of this build, and the word that selects it.
const FAMILIES: &[(&str, Family)] = &[
    ("dense", products::dense),
    ("packed", products::packed),
    ("groups", products::groups),
    ("gram", products::gram),
    ("chain", products::chain),
    ("contract", products::contraction),
    ("sparse", products::sparse),
    // `attention` is a class of drawn shapes.
    #[cfg(feature = "math")]
    ("fused-attention", math::attention),
    #[cfg(feature = "math")]
    ("math", math::functions),
    #[cfg(feature = "mixed")]
    ("int8", narrow::int8),
    #[cfg(feature = "mixed")]
    ("quantised", narrow::quantised),
];

pub fn run(bench: &Bench) -> Result<()> {
    let (mut families, mut shapes) = (Vec::new(), Vec::new());
    for word in bench.selection_or(&Vec::from_iter(FAMILIES.iter().map(|(name, _)| name))) {
        match (FAMILIES.iter().find(|(name, _)| *name == word), word) {
            (Some((_, family)), _) => families.push(family),
            (None, "fused-attention" | "math") => bail!("{word} needs `--features math`"),
            (None, "int8" | "quantised") => bail!("{word} needs `--features mixed`"),
            (None, _) => shapes.extend(harness::drawn(&[word.into()], bench.seed, bench.shapes)?),
        }
    }

    let instruction_set = ours::instruction_set(bench)?;
    println!("Instruction set {instruction_set}. Shapes drawn with `--seed {}`.", bench.seed);
    bench.print_some_peers(|name| BLAS_PEERS.contains(&name));
    let mut ladder = Ladder::new(bench)?;
    shapes.iter().try_for_each(|row| products::strided(&mut ladder, &row.case))?;
    families.iter().try_for_each(|family| family(&mut ladder))?;
    ladder.finish();
    Ok(())
}
