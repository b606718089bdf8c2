//! The square of a block-sparse matrix, as electronic-structure codes form it: a list of triples
//! `C[l] += A[i] B[j]`, in which `l` repeats.
//!
//! ```sh
//! cargo run --release --example block_sparse
//! ```

use std::collections::HashMap;

use batchgemm::{Error, Items, Plan, Product, Tensor, TensorRef};

/// The matrix has this many blocks a side, each of `SIDE` by `SIDE`.
const BLOCKS: usize = 40;
const SIDE: usize = 5;

/// The row and the column of a block.
type Place = (usize, usize);

fn main() -> Result<(), Error> {
    // Only blocks near the diagonal are stored, one after another.
    let everywhere = (0..BLOCKS).flat_map(|row| (0..BLOCKS).map(move |col| (row, col)));
    let places: Vec<Place> = everywhere.filter(|(row, col)| row.abs_diff(*col) <= 3).collect();
    let values = (0..places.len() * SIDE * SIDE).map(|index| (index as f64).sin()).collect();
    let matrix = Tensor::from_vec(values, &[places.len(), SIDE, SIDE])?;

    // Two blocks meet where the column of one is the row of the other. The triples may come in any order.
    let (mut i, mut j, mut l) = (Vec::new(), Vec::new(), Vec::new());
    let mut outputs = HashMap::<Place, usize>::new();
    for (left, &(row, inner)) in places.iter().enumerate() {
        for (right, &(_, col)) in places.iter().enumerate().filter(|(_, place)| place.0 == inner) {
            let next = outputs.len();
            i.push(left);
            j.push(right);
            l.push(*outputs.entry((row, col)).or_insert(next));
        }
    }

    // All of them in one call, on all cores, with the same bits for any number of those.
    let product = Product::new(&matrix, &matrix).items(Items::new().a(&i).b(&j).output(&l));
    let mut square = product.eval()?;

    let whole = dense(matrix.view(), places.iter().copied().zip(0..))?;
    let (found, expected) =
        (dense(square.view(), outputs.clone())?, Product::new(&whole, &whole).eval()?);
    assert!(found.as_slice().iter().zip(expected.as_slice()).all(|(x, y)| (x - y).abs() < 1e-12));

    // While the pattern stays, a plan keeps the sorted table. Alpha and beta apply once to each block
    // of the output, so this one takes the square away again.
    let plan = Plan::new(product.alpha(-1.0).beta(1.0), &square.view_mut())?;
    plan.run(matrix.as_slice(), matrix.as_slice(), square.as_mut_slice())?;
    assert!(square.as_slice().iter().all(|&rest| rest == 0.0));

    println!("{} triples into {} blocks, by {}", l.len(), outputs.len(), plan.route());
    Ok(())
}

/// The whole matrix, from the place of each of its `blocks`.
fn dense(
    blocks: TensorRef<f64>,
    places: impl IntoIterator<Item = (Place, usize)>,
) -> Result<Tensor<f64>, Error> {
    let mut whole = Tensor::zeros(&[BLOCKS * SIDE; 2])?;
    for ((row, col), block) in places {
        let [rows, cols] = [row, col].map(|index| index * SIDE..(index + 1) * SIDE);
        whole.view_mut().sliced(0, rows)?.sliced(1, cols)?.copy_from(blocks.selected(0, block)?)?;
    }
    Ok(whole)
}
