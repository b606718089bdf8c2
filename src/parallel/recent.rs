//! A thread's last cuts. The search for one takes microseconds with many threads, and whoever makes a
//! call usually makes the same again.

use core::cell::Cell;

use super::{Cut, Work, float_mode::FloatMode};
use crate::machine::Machine;

/// A power of two.
const SLOTS: usize = 8;

/// A cut, and all else that it depends on: threads that cut the same work must agree.
type Slot = Cell<Option<(Cut, (Machine, usize, FloatMode))>>;

std::thread_local! {
    static RECENT: [Slot; SLOTS] = const { [const { Cell::new(None) }; SLOTS] };
}

/// The cut that is estimated to end soonest, on at most `threads`.
pub(crate) fn cut(work: Work, machine: &Machine, threads: usize) -> Cut {
    let hash = work.cycles.to_bits().wrapping_mul(0x9E37_79B9) >> (u32::BITS - SLOTS.ilog2());
    let asked = (*machine, threads, FloatMode::current());
    RECENT.with(|slots| match slots[hash as usize].get() {
        Some((cut, given)) if cut.work == work && given == asked => cut,
        _ => {
            let cut = super::cut::cut(work, machine, threads);
            slots[hash as usize].set(Some((cut, asked)));
            cut
        }
    })
}
