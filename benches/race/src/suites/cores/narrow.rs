//! The products of feature `mixed`, with weights packed beforehand.

use anyhow::Result;
use batchgemm::{Gguf, Packed, Product, TensorMut, TensorRef, int8};
use harness::{Accuracy, Case, Contender, Layer, Number, Precision};
use peers::narrow::Blocks;
use peers::{Blas, Shape};

use super::ladder::Ladder;
use crate::suites::narrow::weights::{Dense, Quantized};

const SHAPES: [Shape; 2] = [Shape::new(1, 1, 4096, 4096), Shape::new(1, 128, 2048, 2048)];

pub fn int8(ladder: &mut Ladder) -> Result<()> {
    for shape @ Shape { m, n, k, .. } in SHAPES {
        let b = Dense::new(&shape, |rng| rng.i8(..));
        // Seven bits, or MKL's sums would saturate on a processor without VNNI.
        let case = Case::new(Precision::F32, shape);
        let layer = Layer::new(&case, |rng| rng.u8(..128), &b.values(), Accuracy::Exact);
        let weights = &int8::Packed::new(TensorRef::new(&b.elements, &[k, n])?)?;
        let ours = |options| {
            Contender::new("batchgemm", &layer, move |layer| {
                let (a, c) = layer.slices();
                let product = int8::Product::new(TensorRef::new(a, &[m, k])?, weights);
                product.options(options).write_to(TensorMut::new(c, &[m, n])?)
            })
        };
        let theirs = |peer: Blas| {
            let route = peer.mkl().map(|mkl| mkl.packed_int8(&shape, &b.elements));
            Vec::from_iter(route.map(|route| Layer::peer(&layer, peer.name, route)))
        };
        ladder.race(&format!("int8 {m}x{n}x{k}"), ours, theirs)?;
    }
    Ok(())
}

pub fn quantised(ladder: &mut Ladder) -> Result<()> {
    for shape @ Shape { m, n, k, .. } in SHAPES {
        let b = Quantized::new(&shape, Blocks::Q4K);
        let (values, weights) = (b.values()?, &Packed::from_gguf(Gguf::Q4_K, &b.bytes, [k, n])?);
        for (name, accuracy) in [("exact", Accuracy::F32), ("approximate", Accuracy::RoundedA)] {
            let layer =
                Layer::new(&Case::new(Precision::F32, shape), f32::random, &values, accuracy);
            let ours = |options| {
                Contender::new("batchgemm", &layer, move |layer| {
                    let (a, c) = layer.slices();
                    let product =
                        Product::mixed(TensorRef::new(a, &[m, k])?, weights).options(options);
                    let product = if accuracy == Accuracy::RoundedA {
                        product.approximate()
                    } else {
                        product
                    };
                    product.write_to(TensorMut::new(c, &[m, n])?)
                })
            };
            ladder.race(&format!("q4_k {m}x{n}x{k} {name}"), ours, |_| Vec::new())?;
        }
    }
    Ok(())
}
