//! Permuted and broadcast views against the same work laid out contiguously.

use std::cell::RefCell;

use anyhow::Result;
use batchgemm::{Product, TensorMut, TensorRef};
use harness::{Bench, Contender, Operands, Placement, Table, against, speed};
use peers::Shape;

use crate::ours;

const BAR: f64 = 0.8;
/// Sequences, heads, tokens and the width of a head.
const ATTENTION: [[usize; 4]; 3] = [[8, 12, 32, 64], [2, 12, 128, 64], [1, 12, 512, 64]];
/// From (sequence, token, head, width) to (sequence, head, token, width).
const HEADS_FIRST: [usize; 4] = [0, 2, 1, 3];

pub fn run(bench: &Bench) -> Result<()> {
    println!("GFLOP/s. Bold: under {BAR} of the contiguous layout.\n");
    let table = Table::new(&[
        "product                                    ",
        "view",
        "contiguous",
        "   ratio",
    ]);
    let compare = |label: String, subject: Contender, dense: Shape| -> Result<()> {
        let contiguous = Operands::<f32>::new(dense);
        let outcome = bench
            .timer
            .race(subject, vec![ours::strided("contiguous", ours::native(bench), &contiguous)])?;
        let (rival, gigaflop) = (outcome.required("contiguous")?, dense.gigaflop());
        table.row(&[
            label,
            speed(gigaflop, outcome.seconds),
            speed(gigaflop, rival.seconds),
            against(rival.ratio, BAR),
        ]);
        Ok(())
    };
    let options = ours::native(bench);

    for sizes @ [sequences, heads, tokens, width] in ATTENTION {
        let (rows, square) =
            ([sequences, tokens, heads, width], [sequences, heads, tokens, tokens]);

        let dense =
            Shape { transpose_b: true, ..Shape::new(sequences * heads, tokens, tokens, width) };
        let operands = heads_inside_rows(dense, sizes, [true, true, false]);
        let scores = Contender::new("view", &operands, |operands| {
            let (queries, keys, scores) = operands.slices();
            let queries = TensorRef::new(queries, &rows)?.permuted(&HEADS_FIRST)?;
            let keys = TensorRef::new(keys, &rows)?.permuted(&HEADS_FIRST)?;
            Product::new(queries, keys.transposed())
                .options(options)
                .write_to(TensorMut::new(scores, &square)?)
        });
        compare(format!("scores, heads inside rows, {sizes:?}"), scores, dense)?;

        let dense = Shape::new(sequences * heads, tokens, width, tokens);
        let operands = heads_inside_rows(dense, sizes, [false, true, true]);
        let mix = Contender::new("view", &operands, |operands| {
            let (weights, values, out) = operands.slices();
            let values = TensorRef::new(values, &rows)?.permuted(&HEADS_FIRST)?;
            let out = TensorMut::new(out, &rows)?.permuted(&HEADS_FIRST)?;
            Product::new(TensorRef::new(weights, &square)?, values).options(options).write_to(out)
        });
        compare(format!("mix, heads inside rows, {sizes:?}"), mix, dense)?;
    }

    let (vectors, matrices, size) = (4096, 3, 64);
    let placement = Placement {
        lens: [matrices * size * size, vectors * matrices * size, vectors * matrices * size],
        misalignment: 0,
        offsets: Box::new(move |item| [item % matrices * size * size, item * size, item * size]),
    };
    let operands = RefCell::new(Operands::<f32>::placed(
        Shape::new(vectors * matrices, size, 1, size),
        placement,
    ));
    let broadcast = Contender::new("view", &operands, |operands| {
        let (a, b, c) = operands.slices();
        let columns = [vectors, matrices, size, 1];
        let product =
            Product::new(TensorRef::new(a, &[matrices, size, size])?, TensorRef::new(b, &columns)?);
        product.options(options).write_to(TensorMut::new(c, &columns)?)
    });
    // At its best the same work is three plain products, each with its vectors as the rows of A.
    let dense = Shape { transpose_b: true, ..Shape::new(matrices, vectors, size, size) };
    compare("(3, 64, 64) x (4096, 3, 64, 1)".to_owned(), broadcast, dense)
}

/// The operands of `dense`, those marked in `inside` stored as (sequence, token, head, width).
fn heads_inside_rows(
    dense: Shape,
    [_, heads, tokens, width]: [usize; 4],
    inside: [bool; 3],
) -> RefCell<Operands<f32>> {
    let storage = dense.storage();
    let offsets = move |item: usize| {
        let interleaved = (item / heads * tokens * heads + item % heads) * width;
        [0, 1, 2].map(|operand| {
            if inside[operand] { interleaved } else { item * storage[operand].batch_stride }
        })
    };
    let placement = Placement { offsets: Box::new(offsets), ..Placement::strided(&dense, 0) };
    let padding = inside.map(|inside| if inside { (heads - 1) * width } else { 0 });
    RefCell::new(Operands::placed(Shape { padding, ..dense }, placement))
}
