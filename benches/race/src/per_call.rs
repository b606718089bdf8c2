//! The table of the suites that make one call for each product.

use anyhow::Result;
use harness::{Bench, Case, Contender, Number, Operands, Outcome, Table, against};
use peers::Contested;
use std::cell::RefCell;

/// Races each of the selected shapes, or else `shapes`, and prints the nanoseconds for a product
/// of the subject and of `rivals`.
pub fn table(
    bench: &Bench,
    shapes: &[impl AsRef<str>],
    subject: &str,
    rivals: &[&str],
    race: impl Fn(&Case) -> Result<Outcome>,
) -> Result<()> {
    println!("Nanoseconds for a product. Bold: slower than the fastest other.\n");
    let cases = bench.cases(shapes)?;
    let mut titles = vec![Table::fitted("shape", cases.iter().map(|(text, _)| text.as_str()))];
    titles
        .extend([subject].iter().chain(rivals).chain(&["ratio"]).map(|name| format!("{name:>8}")));
    let table = Table::new(&titles);
    for (text, case) in cases {
        let outcome = race(&case)?;
        let nanoseconds = |seconds: f64| format!("{:.1}", 1e9 * seconds / case.shape.batch as f64);
        let mut cells = vec![text, nanoseconds(outcome.seconds)];
        cells.extend(rivals.iter().map(|name| {
            outcome.of(name).map_or("-".to_owned(), |rival| nanoseconds(rival.seconds))
        }));
        cells.push(against(outcome.fastest().map(|rival| rival.ratio), 1.0));
        table.row(&cells);
    }
    Ok(())
}

/// The routes of the peers in `names` that make one call for each product, one after another.
pub fn peers<'a, T: Number + Contested>(
    bench: &Bench,
    names: &[&str],
    operands: &'a RefCell<Operands<T>>,
) -> Vec<Contender<'a>> {
    let routes = T::routes(&bench.peers, &operands.borrow().shape).into_iter();
    let routes =
        routes.filter(|route| names.contains(&route.peer) && !route.way.ends_with("rayon"));
    routes.map(|route| Operands::peer(operands, route)).collect()
}
