//! Everything in the benchmark that does not depend on batchgemm: the command line, drawn shapes,
//! the turn-taking timer, checked random data, the machine's limits, tables and the plot.

mod blocks;
mod case;
mod chart;
mod cli;
mod commit;
mod draw;
mod layer;
mod limits;
mod number;
mod operands;
mod read;
mod table;
mod timer;

pub use blocks::random_blocks;
pub use case::{Case, Listed, Precision};
pub use chart::{Chart, Series};
pub use cli::{Bench, InstructionSet, Suite, main};
pub use draw::{draw_arguments, drawn};
pub use layer::{Accuracy, Layer};
pub use limits::{Limits, processor};
pub use number::Number;
pub use operands::{Operands, Placement};
pub use read::Reading;
pub use table::{Table, against, geometric_mean, ratio, speed};
pub use timer::{Contender, Outcome, Standing, Timer, Turn, Workload};
