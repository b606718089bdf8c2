//! Whether a contraction is gathered, and in which blocks.

use super::{
    Blocking, PerLoop,
    cost::{Estimate, Model},
};
use crate::{
    gemm::{Factor, select::even_block},
    machine::Machine,
    number::{Number, Stored},
    options::Isa,
    problem::contraction::{Contraction, Loop, Role},
};

/// The most that a thread's copies and sums take, but for the padding of their rows.
const MOST_SCRATCH_BYTES: f32 = (7 << 20) as f32;
/// Pieces longer than this are multiples of it, and so fill vectors and cache lines.
const GRAIN: usize = 8;
/// Blocks are looked for only where they could save this many cycles, since that takes time too.
const SEARCH_CYCLES: f32 = 10_000.0;
/// A small output has partial sums, for threads to share out: up to this many over all blocks, in at
/// most these bytes, and with so much work for each byte that adding them costs next to nothing.
const ENOUGH_TASKS: usize = 512;
const MOST_SUM_BYTES: usize = 2 << 20;
const CYCLES_PER_SUM_BYTE: f32 = 25.0;

struct Choice {
    lens: PerLoop,
    is_staged: bool,
    keeps_a: bool,
    cycles: f32,
}

impl<W: Number> Blocking<W> {
    /// Gives the contraction back if it is better off [as a product](Contraction::as_product).
    pub fn select<T: Factor<Wide = W>>(
        contraction: Contraction<W>,
        isa: Isa,
        machine: &Machine,
    ) -> Result<Self, Contraction<W>> {
        if contraction.lacks_product() || contraction.is_matrices() {
            return Err(contraction);
        }
        let loops = &contraction.loops;
        let (sizes, fmas) = ([size_of::<T>(), size_of::<W>()], if W::IS_COMPLEX { 2 } else { 1 });
        let reads_input = contraction.epilogue.reads_input();
        let model = Model::new(loops, machine, sizes, T::kernels(isa).lanes, fmas, reads_input);
        let sides = contraction.is_one_product().then(|| contraction.sides());
        let Some(choice) = choose(&model, loops, sides, <T as Stored>::IS_LANE, machine) else {
            return Err(contraction);
        };
        let Choice { lens, is_staged, keeps_a, cycles } = choice;
        let mut blocking =
            Self { contraction, lens, is_staged, order: alloc::vec![], partial_sums: 1, cycles };
        let [inner, outer] = if keeps_a { [Role::Col, Role::Row] } else { [Role::Row, Role::Col] };
        blocking.order = [inner, outer, Role::Batch]
            .into_iter()
            .flat_map(|role| blocking.loops_of(role))
            .collect();
        if is_staged {
            let (blocks, bytes) = (
                blocking.blocks(),
                blocking.blocks().saturating_mul(blocking.sums_len() * size_of::<W>()),
            );
            let affordable = (cycles / (CYCLES_PER_SUM_BYTE * bytes as f32)) as usize;
            let most = (ENOUGH_TASKS / blocks).min(MOST_SUM_BYTES / bytes).min(affordable);
            blocking.partial_sums = blocking.depth_blocks().min(most).max(1);
        }
        Ok(blocking)
    }
}

/// The best blocks, unless the strided product with these `sides` is better.
fn choose(
    model: &Model,
    loops: &[Loop],
    sides: Option<[Option<usize>; 4]>,
    holds_lanes: bool,
    machine: &Machine,
) -> Option<Choice> {
    let strided = sides.map(|sides| model.strided(sides));
    if strided.is_some_and(|cycles| cycles < model.floor() + SEARCH_CYCLES) {
        return None;
    }
    let staged = search(model, loops, true, machine).expect("a single element fits");
    let direct = holds_lanes.then(|| search(model, loops, false, machine)).flatten();
    let best = direct.filter(|direct| direct.cycles < staged.cycles).unwrap_or(staged);
    strided.is_none_or(|cycles| best.cycles < cycles).then_some(best)
}

/// Starts from one block, and halves whichever loop costs least for the memory that it frees, until
/// a block would fit L1. Returns the best blocks on that way.
fn search(model: &Model, loops: &[Loop], is_staged: bool, machine: &Machine) -> Option<Choice> {
    let (mut lens, mut best) = (model.whole(), None::<Choice>);
    let mut estimate = model.gathered(&lens, is_staged);
    loop {
        let Estimate { cycles, spill, scratch_bytes, keeps_a } = estimate;
        if scratch_bytes <= MOST_SCRATCH_BYTES {
            let cycles = cycles + if scratch_bytes > (machine.l2 / 2) as f32 { spill } else { 0.0 };
            if best.as_ref().is_none_or(|best| cycles < best.cycles) {
                best = Some(Choice { lens, is_staged, keeps_a, cycles });
            }
            if scratch_bytes <= machine.l1 as f32 {
                return best;
            }
        }
        let may_halve =
            |&index: &usize| lens[index] > 1 && (is_staged || loops[index].role != Role::Depth);
        let candidates = (0..loops.len()).filter(may_halve).map(|index| {
            let mut halved = lens;
            halved[index] = halve(lens[index], loops[index].axis.len);
            let next = model.gathered(&halved, is_staged);
            ((next.cycles - cycles) / (scratch_bytes - next.scratch_bytes).max(1.0), halved, next)
        });
        let Some((_, halved, next)) = candidates.min_by(|left, right| left.0.total_cmp(&right.0))
        else {
            return best;
        };
        (lens, estimate) = (halved, next);
    }
}

/// The length of near-equal pieces of `whole` that are about half of `len`, and less than all of it.
fn halve(len: usize, whole: usize) -> usize {
    let grain = if len > GRAIN + GRAIN / 2 { GRAIN } else { 1 };
    even_block(whole, len.div_ceil(2), grain).min(len - 1)
}
