//! The table of speed-ups, and the summary of the calls that gain too little from threads.

use harness::{Table, against, ratio};

/// The least share of the best peer's speed-up that is not listed.
const SHARE_OF_PEER: f64 = 0.8;
/// The most time on several threads, over the time on one, that is not listed.
const SLOWDOWN: f64 = 1.05;

/// A library's time for a call, by its best route, on each number of threads.
pub struct Curve {
    pub name: &'static str,
    pub seconds: Vec<f64>,
}

impl Curve {
    fn speed_up(&self, rung: usize) -> f64 {
        self.seconds[0] / self.seconds[rung]
    }
}

pub struct Report {
    counts: Vec<usize>,
    table: Table,
    behind_a_peer: Vec<String>,
    slower_than_one: Vec<String>,
}

impl Report {
    pub fn new(counts: Vec<usize>) -> Self {
        println!("Under each number of threads: a library's speed-up over its own time on one.");
        println!("`over best` is our speed over that of the fastest peer there. Bold: we lose.\n");
        let mut titles = vec![format!("{:40}", "call"), "library   ".into(), "ms on one".into()];
        titles.extend(counts.iter().map(|count| format!("{count:8}")));
        let table = Table::new(&titles);
        Self { counts, table, behind_a_peer: Vec::new(), slower_than_one: Vec::new() }
    }

    /// Prints the rows of a call, and notes what the summary must say of it.
    pub fn add(&mut self, label: &str, ours: &Curve, peers: &[Curve]) {
        let rungs = 0..self.counts.len();
        let rows = std::iter::once((label, ours)).chain(peers.iter().map(|peer| ("", peer)));
        for (label, curve) in rows {
            let milliseconds = format!("{:.3}", 1e3 * curve.seconds[0]);
            let mut cells = vec![label.to_owned(), curve.name.to_owned(), milliseconds];
            cells.extend(rungs.clone().map(|rung| ratio(curve.speed_up(rung))));
            self.table.row(&cells);
        }

        let best =
            |rung: usize| peers.iter().min_by(|x, y| x.seconds[rung].total_cmp(&y.seconds[rung]));
        let over = |peer: &Curve, rung: usize| peer.seconds[rung] / ours.seconds[rung];
        if !peers.is_empty() {
            let mut cells = vec![String::new(), "over best".to_owned(), String::new()];
            cells.extend(rungs.map(|rung| against(best(rung).map(|peer| over(peer, rung)), 1.0)));
            self.table.row(&cells);
        }

        for (rung, threads) in self.counts.iter().enumerate().skip(1) {
            let (call, speed_up) = (format!("{label} on {threads} threads"), ours.speed_up(rung));
            let is_ahead = |peer: &&Curve| speed_up < SHARE_OF_PEER * peer.speed_up(rung);
            if let Some(peer) = best(rung).filter(is_ahead) {
                self.behind_a_peer.push(format!(
                    "{call}: {speed_up:.2} against {:.2} for {}, at {:.2} times its speed",
                    peer.speed_up(rung),
                    peer.name,
                    over(peer, rung),
                ));
            }
            if speed_up.recip() > SLOWDOWN {
                self.slower_than_one.push(format!("{call}: {:.2} times as long", speed_up.recip()));
            }
        }
    }

    pub fn summarise(&self) {
        list(&format!("Speed-ups under {SHARE_OF_PEER} of the best peer's"), &self.behind_a_peer);
        let percent = 100.0 * (SLOWDOWN - 1.0);
        list(&format!("More than {percent:.0}% slower than on one thread"), &self.slower_than_one);
    }
}

fn list(title: &str, lines: &[String]) {
    println!("\n{title}:{}", if lines.is_empty() { " none." } else { "\n" });
    lines.iter().for_each(|line| println!("- {line}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_summary_goes_by_the_fastest_peer_of_each_count() {
        let curve = |name, seconds: [f64; 3]| Curve { name, seconds: seconds.to_vec() };
        let peers = [curve("quick", [1.0, 0.9, 0.9]), curve("scaling", [4.0, 2.0, 0.8])];
        let mut report = Report::new(vec![1, 2, 4]);
        report.add("call", &curve("ours", [1.0, 1.04, 1.1]), &peers);
        assert_eq!(
            report.behind_a_peer,
            ["call on 4 threads: 0.91 against 5.00 for scaling, at 0.73 times its speed"]
        );
        assert_eq!(report.slower_than_one, ["call on 4 threads: 1.10 times as long"]);
    }
}
