//! Markdown tables, printed a row at a time so that a long run shows its progress.

/// A table whose header has been printed.
pub struct Table {
    /// Each column's width, and whether it holds text, which is aligned to the left.
    columns: Vec<(usize, bool)>,
}

impl Table {
    /// Prints the header. A title that ends in spaces makes a column of text as wide as itself;
    /// any other makes a column of numbers.
    pub fn new(titles: &[impl AsRef<str>]) -> Self {
        let titles: Vec<String> = titles.iter().map(|title| title.as_ref().to_owned()).collect();
        let table = Self {
            columns: titles
                .iter()
                .map(|title| (title.len().max(5), title.ends_with(' ')))
                .collect(),
        };
        table.row(&titles);
        let rule =
            |&(width, text): &(usize, bool)| "-".repeat(width - 1) + if text { "-" } else { ":" };
        table.row(&table.columns.iter().map(rule).collect::<Vec<_>>());
        table
    }

    /// The title of a column of text that is wide enough for `cells`.
    pub fn fitted<'a>(title: &str, cells: impl IntoIterator<Item = &'a str>) -> String {
        let width = cells.into_iter().map(str::len).fold(title.len() + 1, usize::max);
        format!("{title:width$}")
    }

    pub fn row(&self, cells: &[String]) {
        assert_eq!(cells.len(), self.columns.len());
        for (cell, &(width, text)) in cells.iter().zip(&self.columns) {
            if text { print!("| {cell:<width$} ") } else { print!("| {cell:>width$} ") }
        }
        println!("|");
    }
}

/// GFLOP/s, or a dash for a contender that did not run.
pub fn speed(gigaflop: f64, seconds: impl Into<Option<f64>>) -> String {
    seconds.into().map_or("-".to_owned(), |seconds| format!("{:.1}", gigaflop / seconds))
}

/// A ratio, or a dash.
pub fn ratio(ratio: impl Into<Option<f64>>) -> String {
    ratio.into().map_or("-".to_owned(), |ratio| format!("{ratio:.2}"))
}

/// A ratio, in bold if it is under `limit`.
pub fn against(value: impl Into<Option<f64>>, limit: f64) -> String {
    match value.into() {
        Some(value) if value < limit => format!("**{}**", ratio(value)),
        value => ratio(value),
    }
}

/// `None` if there are no values.
pub fn geometric_mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let logs: Vec<f64> = values.into_iter().map(f64::ln).collect();
    (!logs.is_empty()).then(|| (logs.iter().sum::<f64>() / logs.len() as f64).exp())
}
