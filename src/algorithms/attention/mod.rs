//! Attention with an online softmax, on the dense engine.
//!
//! Some queries of one group pass over the keys a block at a time. Each keeps its greatest score so
//! far, and the sums of its weights and of its weighted values, which shrink whenever that peak
//! grows. So only the scores of one strip of queries against one block ever exist.
//!
//! Few queries against many keys form several such partial sums, which threads may share out. They
//! are merged in the order of the keys, whoever formed them.

mod blocking;
mod cache;
mod few_keys;
mod matrix;
mod softmax;
mod sums;
mod visible;

use core::{ops::Range, slice};

pub(crate) use self::blocking::Blocking;
use self::{matrix::Kept, softmax::Pass, sums::Sums};
use crate::{
    error::Error,
    gemm::{Factor, Settings},
    heap::NoMemory,
    machine::Machine,
    number::Number,
    options::Isa,
    parallel::{
        self, Cut, Extent, Task,
        scratch::{Purpose, Room, Scratch, Shared, bytes_for},
    },
    problem::attention::{Attention, AttentionViews},
    simd::{float::Real, target::enter_with_fma},
    view::TensorMut,
};

/// Checks an attention, and writes all of `output` without reading it.
pub(crate) fn attend<T, K>(
    views: &AttentionViews<'_, T, K>,
    output: TensorMut<'_, T>,
    settings: Settings,
) -> Result<(), Error>
where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    let (attention, isa) = (&views.check(output)?, settings.isa());
    if views.scale.is_some_and(|scale| !scale.is_finite()) {
        return Err(Error::Unsupported { reason: "the scale of an attention must be finite" });
    }
    let scale = views.scale.unwrap_or(<T as Real>::narrow((attention.dim as f64).sqrt().recip()));
    if attention.groups == 0 {
        return Ok(());
    }
    let blocking = Blocking::new(attention, Machine::host());
    let (call, work) = (Call { attention, blocking, scale, isa }, blocking.work(attention));
    // The state of the passes would take most of a small stack.
    let bytes = blocking.heads
        * bytes_for::<T, 7>(softmax::buffer_lens(attention, &blocking, blocking.rows, isa))
        + bytes_for::<Attention<'_, T, K>, 1>([blocking.heads])
        + bytes_for::<Pass<'_, T, K>, 1>([blocking.heads])
        + bytes_for::<Kept<K>, 1>([2]);
    // SAFETY: settings name an instruction set of this processor, and the tasks cover the work once.
    unsafe {
        let threads = parallel::worth(work.cycles, settings.max_threads());
        let cut = (threads > 1).then(|| parallel::cut(work, Machine::host(), threads));
        let needs = (Purpose::Operands, bytes + bytes_for::<T, 2>(call.sum_lens(blocking.rows)));
        match cut {
            Some(cut) if cut.shares_out_sums() => call.in_partial_sums(&cut, bytes),
            Some(cut) => cut.run(needs, &|task, room| call.whole(task, room)),
            None => Scratch::take(needs.0, needs.1)
                .map(|mut scratch| call.whole(work.whole(), scratch.room())),
        }
    }
    .map_err(Error::from)
}

/// It is valid if the processor has `isa`.
struct Call<'a, T, K> {
    attention: &'a Attention<'a, T, K>,
    blocking: Blocking,
    scale: T,
    isa: Isa,
}

impl<T, K> Call<'_, T, K>
where
    T: Real + Number + Factor<Wide = T>,
    K: Factor<Wide = T>,
{
    /// Of the sums of an item's `rows` so far, and of the next partial sum.
    fn sum_lens(&self, rows: usize) -> [usize; 2] {
        let len = self.blocking.heads * sums::len(rows, self.attention.value_dim);
        [len, if self.blocking.partial_sums > 1 { len } else { 0 }]
    }

    /// Forms some partial sums of some `rows` of an `item`. `sums_of` tells where each lies, by its group's
    /// turn and its number, and `formed` hears of it.
    ///
    /// # Safety
    /// The call must be valid. The rows must be whole strips, and their sums be ours alone.
    #[inline(always)]
    unsafe fn form(
        &self,
        (item, rows, sums): (usize, Range<usize>, Range<usize>),
        (mut room, kept): (Room<'_>, &mut [Kept<K>; 2]),
        sums_of: impl Fn(usize, usize) -> Sums<T>,
        formed: impl Fn(&Attention<'_, T, K>, usize, usize),
    ) {
        let &Self { attention, ref blocking, scale, isa } = self;
        let [groups] = room.carve::<Attention<'_, T, K>, 1>([blocking.heads]);
        let [passes] = room.carve::<Pass<'_, T, K>, 1>([blocking.heads]);
        // SAFETY: the conditions are the same. Both buffers have room for each turn, and are written
        // before they are viewed.
        let passes = unsafe {
            for turn in 0..blocking.heads {
                groups.add(turn).write(blocking.group(attention, item * blocking.heads + turn));
                let (group, rows) = (&*groups.add(turn), (turn, rows.clone()));
                passes.add(turn).write(Pass::new(group, blocking, scale, rows, isa, &mut room));
            }
            slice::from_raw_parts(passes, blocking.heads).iter().enumerate()
        };
        for sum in sums {
            let Some((_, first)) = passes.clone().next() else { break };
            let keys = blocking.keys_of(sum, &first.group.seen);
            // SAFETY: likewise.
            unsafe {
                Pass::over(
                    passes.clone().map(|(turn, pass)| (pass, sums_of(turn, sum))),
                    (keys, blocking),
                    kept,
                )
            };
            passes.clone().for_each(|(turn, pass)| formed(pass.group, turn, sum));
        }
    }

    /// Computes the results of a task, from all keys.
    ///
    /// # Safety
    /// The call must be valid, and no other task may have those results.
    unsafe fn whole(&self, task: Task, mut room: Room<'_>) {
        let &Self { attention, ref blocking, isa, .. } = self;
        if blocking.has_few_keys {
            // SAFETY: the conditions are the same.
            return unsafe { self.query_by_query(task) };
        }
        let (kept, width, count) =
            (Kept::pair(&mut room), attention.value_dim, blocking.partial_sums);
        for item in task.part.items {
            for rows in blocking.rows_of(attention, task.part.rows.clone()) {
                let (mut room, first, len) = (room.reborrow(), rows.start, rows.len());
                // The first partial sum becomes the total.
                let starts = room.carve::<T, 2>(self.sum_lens(len));
                let sums_of = |turn: usize, sum: usize| {
                    Sums::new(
                        starts[sum.min(1)].wrapping_add(turn * sums::len(len, width)),
                        len,
                        width,
                    )
                };
                // SAFETY: these are whole strips, and each of the sums is written before it is read.
                unsafe {
                    self.form((item, rows, 0..count), (room, kept), sums_of, |group, turn, sum| {
                        if sum > 0 {
                            sums_of(turn, 0).merge(&sums_of(turn, sum), isa);
                        }
                        if sum + 1 == count {
                            sums_of(turn, 0).finish(group, first, isa);
                        }
                    });
                }
            }
        }
    }

    /// As [`Self::whole`], on few keys.
    unsafe fn query_by_query(&self, task: Task) {
        let &Self { attention, ref blocking, scale, isa } = self;
        // SAFETY: the conditions are the same, and an item is one group.
        unsafe {
            enter_with_fma(
                isa,
                #[inline(always)]
                |fma| {
                    for group in task.part.items.map(|item| blocking.group(attention, item)) {
                        for rows in blocking.rows_of(attention, task.part.rows.clone()) {
                            few_keys::attend(fma, &group, rows, scale);
                        }
                    }
                },
            );
        }
    }

    /// Computes all results, by a cut that shares out the sums. The passes of an item take `bytes`.
    ///
    /// # Safety
    /// The call must be valid.
    unsafe fn in_partial_sums(&self, cut: &Cut, bytes: usize) -> Result<(), NoMemory> {
        let &Self { attention, ref blocking, isa, .. } = self;
        let (all, width, count) = (attention.rows(), attention.value_dim, blocking.partial_sums);
        let (_scratch, shared) = Shared::new(attention.groups * count * sums::len(all, width))?;
        let sums_of = |group: usize, sum: usize| {
            Sums::new(shared.at((group * count + sum) * sums::len(all, width)), all, width)
        };
        cut.run((Purpose::Operands, bytes), &|Task { part, sums }, mut room| {
            let kept = Kept::pair(&mut room);
            for item in part.items {
                for rows in blocking.rows_of(attention, part.rows.clone()) {
                    let sums_of =
                        |turn, sum| sums_of(item * blocking.heads + turn, sum).of(rows.clone());
                    let task = (item, rows.clone(), sums.clone());
                    // SAFETY: these are whole strips, and no other task has these sums of them.
                    unsafe { self.form(task, (room.reborrow(), kept), sums_of, |_, _, _| ()) };
                }
            }
        })?;

        parallel::for_each(
            Extent::new(attention.groups * all),
            cut.work.merging,
            cut.threads(),
            &|rows| {
                for group in rows.start / all..rows.end.div_ceil(all) {
                    let rows =
                        rows.start.saturating_sub(group * all)..all.min(rows.end - group * all);
                    let total = sums_of(group, 0).of(rows.clone());
                    // SAFETY: the first round has written all sums, and no other task has these rows.
                    unsafe {
                        (1..count).for_each(|sum| {
                            total.merge(&sums_of(group, sum).of(rows.clone()), isa)
                        });
                        total.finish(&blocking.group(attention, group), rows.start, isa);
                    }
                }
            },
        );
        Ok(())
    }
}
