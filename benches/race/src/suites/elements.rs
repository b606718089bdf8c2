//! Integers against a plain loop, the half types against f32, complex numbers against their
//! peers and against the real product.

use std::convert::Infallible;

use anyhow::Result;
use harness::{Bench, Operands, Outcome, Table, against, ratio, speed};
use peers::Shape;

use crate::ours;

pub fn run(bench: &Bench) -> Result<()> {
    println!("Billions of real operations a second. Bold: under its bar.\n");
    let table = Table::new(&[
        "product              ",
        "   ours",
        "against    ",
        "  theirs",
        "   ratio",
        "bar",
    ]);
    integers(bench, &table)?;
    #[cfg(feature = "half")]
    {
        halves::<half::f16>(bench, &table, "f16")?;
        halves::<half::bf16>(bench, &table, "bf16")?;
    }
    #[cfg(feature = "complex")]
    {
        complex::<num_complex::Complex32, f32>(bench, &table, "c32")?;
        complex::<num_complex::Complex64, f64>(bench, &table, "c64")?;
    }
    if !cfg!(all(feature = "half", feature = "complex")) {
        println!("\nAdd `--features half,complex` for the other types.");
    }
    Ok(())
}

fn report(
    table: &Table,
    element: &str,
    shape: Shape,
    operations: f64,
    outcome: &Outcome,
    bar: f64,
) {
    let (Shape { m, n, k, transpose_b, .. }, rival) = (shape, outcome.fastest());
    table.row(&[
        format!("{element} {m}x{n}x{k}{}", if transpose_b { ":NT" } else { "" }),
        speed(operations, outcome.seconds),
        rival.map_or("-".to_owned(), |rival| rival.name.clone()),
        speed(operations, rival.map(|rival| rival.seconds)),
        against(rival.map(|rival| rival.ratio), bar),
        ratio(bar),
    ]);
}

fn integers(bench: &Bench, table: &Table) -> Result<()> {
    let shape @ Shape { m, n, k, .. } = std::hint::black_box(Shape::cube(4, 64));
    let operands = Operands::<i32>::new(shape);
    // The best of the plain loops: its inner loop runs along rows, and the compiler vectorises it.
    let plain = ours::item_by_item("plain loop", &operands, |a, b, c| {
        for (a_row, c_row) in a.chunks(k).zip(c.chunks_mut(n)).take(m) {
            c_row.fill(0);
            for (a, b_row) in a_row.iter().zip(b.chunks(n)) {
                for (c, b) in c_row.iter_mut().zip(b_row) {
                    *c = c.wrapping_add(a.wrapping_mul(*b));
                }
            }
        }
        Ok::<_, Infallible>(())
    });
    let outcome =
        bench.timer.race(ours::strided("i32", ours::native(bench), &operands), vec![plain])?;
    report(table, "i32", shape, shape.gigaflop(), &outcome, 3.0);
    Ok(())
}

#[cfg(feature = "half")]
fn halves<T: ours::Benched>(bench: &Bench, table: &Table, name: &str) -> Result<()> {
    let row = Shape::new(1, 1, 4096, 4096);
    for (shape, bar) in
        [(Shape::cube(1, 256), 0.8), (row, 1.0), (Shape { transpose_b: true, ..row }, 1.0)]
    {
        let (half, single) = (Operands::<T>::new(shape), Operands::<f32>::new(shape));
        let subject = ours::strided(name, ours::native(bench), &half);
        let outcome =
            bench.timer.race(subject, vec![ours::strided("f32", ours::native(bench), &single)])?;
        report(table, name, shape, shape.gigaflop(), &outcome, bar);
    }
    Ok(())
}

#[cfg(feature = "complex")]
fn complex<T: ours::Benched + peers::Contested, Real: ours::Benched>(
    bench: &Bench,
    table: &Table,
    name: &str,
) -> Result<()> {
    let transposed = |shape| Shape { transpose_b: true, ..shape };
    let (row, few_rows) = (Shape::new(1, 1, 256, 256), Shape::new(1, 4, 256, 256));
    let (dot, cube) = (Shape::new(1, 1, 1, 16_384), Shape::cube);
    for shape in [cube(1, 256), row, transposed(row), few_rows, transposed(few_rows), dot]
        .into_iter()
        .chain([2, 3, 4, 8].map(|side| cube(1000, side)))
    {
        let (operands, real) = (Operands::<T>::new(shape), Operands::<Real>::new(shape));
        let subject = || ours::strided(name, ours::native(bench), &operands);
        let outcome = bench.timer.race(subject(), Operands::peers(&operands, &bench.peers))?;
        report(table, name, shape, 4.0 * shape.gigaflop(), &outcome, 1.0);
        let real = vec![ours::strided("real", ours::native(bench), &real)];
        report(
            table,
            name,
            shape,
            4.0 * shape.gigaflop(),
            &bench.timer.race(subject(), real)?,
            0.25,
        );
    }
    Ok(())
}
