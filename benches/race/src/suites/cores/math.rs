//! The operations of feature `math`.

use anyhow::Result;
use batchgemm::TensorRef;
use batchgemm::math::{self, Attention};

use super::ladder::Ladder;
use super::repeated::{self, Counterpart};
use crate::expected::random;

/// Heads, key heads, queries, keys and dimensions; and whether it is causal.
const ATTENTION: [([usize; 5], bool); 3] = [
    ([12, 12, 700, 700, 64], false),
    ([12, 12, 1000, 1000, 64], true),
    ([8, 2, 1, 60_000, 64], false),
];

pub fn attention(ladder: &mut Ladder) -> Result<()> {
    for ([heads, key_heads, queries, keys, dim], causal) in ATTENTION {
        let (shape, cache) = ([heads, queries, dim], [key_heads, keys, dim]);
        let [q, k, v] = [(shape, 1), (cache, 2), (cache, 3)]
            .map(|(shape, seed)| random::<f32>(shape.iter().product(), seed));
        let (k, v) = (TensorRef::new(&k, &cache)?, TensorRef::new(&v, &cache)?);
        let attention = Attention::new(TensorRef::new(&q, &shape)?, k, v);
        let (attention, note) =
            if causal { (attention.causal(), " causal") } else { (attention, "") };
        repeated::race(
            ladder,
            &format!("attention {heads}/{key_heads} {queries}x{keys}x{dim}{note}"),
            &shape,
            &|options, out| attention.options(options).write_to(out),
            Counterpart::NONE,
        )?;
    }
    Ok(())
}

pub fn functions(ladder: &mut Ladder) -> Result<()> {
    const SIDE: usize = 2000;
    const SQUARE: &[usize] = &[SIDE, SIDE];
    let input = &random(SIDE * SIDE, 1);
    let x = TensorRef::new(input, SQUARE)?;
    let label = |name| format!("{name} {SIDE}x{SIDE}");
    repeated::race(
        ladder,
        &label("exp"),
        SQUARE,
        &|options, out| math::exp(x).options(options).write_to(out),
        Counterpart {
            input,
            route: &|peer| Some(peer.mkl()?.exp(input.len())),
            terms: 1,
            ..Counterpart::NONE
        },
    )?;
    repeated::race(
        ladder,
        &label("2-norm"),
        &[],
        &|options, out| math::norm(x, 2.0).options(options).write_to(out),
        Counterpart {
            input,
            route: &|peer| Some(peer.norm(input.len())),
            terms: input.len(),
            ..Counterpart::NONE
        },
    )?;
    repeated::race(
        ladder,
        &label("column sums"),
        &[SIDE],
        &|options, out| math::sum(x).along(0).options(options).write_to(out),
        Counterpart::NONE,
    )?;
    repeated::race(
        ladder,
        &label("softmax"),
        SQUARE,
        &|options, out| math::softmax(x).options(options).write_to(out),
        Counterpart::NONE,
    )
}
